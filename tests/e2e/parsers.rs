//! Seeded property tests of the two parsers that stand alone, against the real tools.

#[path = "../../src/nvcc/depfile.rs"]
mod depfile;
#[allow(dead_code, reason = "only `parse` is tested here")]
#[path = "../../src/nvcc/dryrun.rs"]
mod dryrun;

use fastrand::Rng;

use crate::support::*;

fn soup(random: &mut Rng, pieces: &[&str]) -> String {
    (0..random.usize(1..8)).map(|_| pieces[random.usize(..pieces.len())]).collect()
}

#[test]
fn depfiles_give_back_the_names_that_gcc_and_nvcc_read() {
    let sandbox = Sandbox::new("depfiles");
    let mut random = Rng::with_seed(3);
    for (tool, pieces) in [
        ("gcc", &["a", " ", "#", "$", "\\", ":", "é", "%", "=", "'"][..]),
        ("nvcc", &["a", " ", "#", "$", ":", "é", "%"]),
    ] {
        let names: Vec<String> =
            (0..200).map(|n| format!("{n}{}.h", soup(&mut random, pieces))).collect();
        names.iter().for_each(|name| _ = sandbox.write(name, ""));
        sandbox.write(
            "all.cu",
            names.iter().map(|name| format!("#include \"{name}\"\n")).collect::<String>(),
        );
        let listed = match tool {
            "gcc" => depfile::from_compiler(
                &sandbox.run("gcc", &["-M", "-x", "c", "all.cu"]).ok().stdout,
            ),
            _ => depfile::from_nvcc(
                &sandbox.run(toolkit("13.0").nvcc, &["-M", "all.cu"]).ok().stdout,
            ),
        };
        assert_eq!(listed[listed.len() - names.len()..], names, "{tool}");
    }
    for _ in 0..5000 {
        let text = soup(&mut random, &["a", " ", "\\", "\n", "\r", ":", " : ", "$", "#", "é"]);
        assert!(
            depfile::from_compiler(&text)
                .iter()
                .chain(&depfile::from_nvcc(&text))
                .all(|file| !file.is_empty())
        );
    }
}

#[test]
fn an_accepted_dry_run_line_means_what_a_shell_would_take_it_to() {
    let mut random = Rng::with_seed(4);
    let pieces = [
        "a", " ", "\"b c\"", "'d\\'", "\\", "\"", "'", "$X", "\\$", "\"\\$\"", "\"\\a\"", "*", ";",
        "#", "é", "=", "~",
    ];
    let lines = (0..3000).map(|_| format!("show {}", soup(&mut random, &pieces)));
    let accepted: Vec<(String, Vec<String>)> = lines
        .filter_map(|line| {
            Some((line.clone(), dryrun::parse(&format!("#$ {line}")).ok()?.commands.pop()?))
        })
        .collect();
    assert!(accepted.len() > 300);
    let script: String = accepted.iter().map(|(line, _)| format!("{line}\n")).collect();
    let sandbox = Sandbox::new("dry-runs");
    let printed = sandbox
        .write(
            "script",
            format!("show() {{ for a; do printf '[%s]' \"$a\"; done; echo; }}\n{script}"),
        )
        .run("sh", &["script"])
        .ok()
        .stdout;
    assert_eq!(printed.lines().count(), accepted.len());
    for ((line, words), shell) in accepted.iter().zip(printed.lines()) {
        assert_eq!(
            words[1..].iter().map(|word| format!("[{word}]")).collect::<String>(),
            shell,
            "{line}"
        );
    }
}

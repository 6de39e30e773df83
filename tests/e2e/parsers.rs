//! Seeded property tests. `tests/fuzz` runs the same parsers under a fuzzer.

use fastrand::Rng;
use gpu_build::internal::{ArchList, Offer, cubin_kernels, depfile, dryrun, ptx, tables};
use gpu_build::{Arch, CudaVersion, Gpu, Inventory, Outcome};

use crate::support::*;

fn soup(random: &mut Rng, pieces: &[&str]) -> String {
    (0..random.usize(1..8)).map(|_| pieces[random.usize(..pieces.len())]).collect()
}

#[test]
fn the_reader_survives_damage_and_never_points_outside_the_file() {
    let sandbox = Sandbox::new("mutations");
    sandbox.write("k.cu", K);
    for output in ["fatbin", "cubin", "ptx", "static-lib"] {
        sandbox.compile("90a", &["k.cu", "--output", output]).ok();
    }
    let (mut random, mut read) = (Rng::with_seed(1), 0);
    for seed in snapshot(&sandbox.path("out")).into_values() {
        for _ in 0..1500 {
            let mut bytes = seed.clone();
            for _ in 0..random.usize(1..6) {
                // Headers are at the start, and an ELF file's tables at the end.
                let reach = [128, 1024, bytes.len()][random.usize(..3)].min(bytes.len());
                let at = if random.bool() {
                    random.usize(..reach)
                } else {
                    bytes.len() - 1 - random.usize(..reach)
                };
                let end = (at + random.usize(1..9)).min(bytes.len());
                bytes[at..end].fill([0, 0xff, 0x7f, random.u8(..)][random.usize(..4)]);
            }
            bytes.truncate(if random.u8(..8) == 0 {
                random.usize(..bytes.len())
            } else {
                bytes.len()
            });
            let _ = (cubin_kernels(&bytes), ptx::kernels(&bytes));
            let Ok(inventory) = Inventory::from_bytes(&bytes) else { continue };
            inventory.verdict(&gpu_build::Capability::new(9, 0).into(), "580".parse().ok());
            for image in inventory.modules.iter().flat_map(|module| &module.images) {
                assert!(image.payload.stored.end <= bytes.len() as u64);
                read += 1;
            }
        }
    }
    assert!(read > 1000, "{read}");
}

#[test]
fn a_list_without_ptx_serves_every_later_desktop_gpu() {
    let archs = gpu_build::internal::Toolkit::open(&toolkit("13.0").nvcc).unwrap().archs;
    let offer =
        Offer { version: CudaVersion::new(13, 0), archs: &archs, tegra: false, present: &[] };
    let (mut random, all) = (Rng::with_seed(2), Vec::from_iter(archs.iter().copied()));
    for _ in 0..500 {
        let chosen: Vec<Arch> =
            (0..random.usize(1..5)).map(|_| all[random.usize(..all.len())]).collect();
        let text: String = chosen
            .iter()
            .map(|arch| format!("{arch}{}", soup(&mut random, &[" ", ",", ";", "\t"])))
            .collect();
        let Ok(targets) = ArchList::parse(&text, "test").unwrap().resolve(&offer) else {
            assert!(text.contains('f'), "{text}");
            continue;
        };
        assert_eq!(targets.cubin, chosen.iter().copied().collect());
        assert_eq!(
            ArchList::parse(&targets.to_string(), "test")
                .unwrap()
                .resolve(&offer)
                .unwrap()
                .to_string(),
            targets.to_string()
        );
        let entry = |kind: u16, arch: &Arch| {
            let name = arch.to_string();
            let flags = if name.ends_with('a') {
                0x10_0000
            } else if name.ends_with('f') {
                0x20_0000
            } else {
                0
            };
            (
                kind,
                name.trim_end_matches(['a', 'f']).parse().unwrap(),
                (9, 0),
                flags,
                b"".as_slice(),
            )
        };
        let entries: Vec<_> = targets
            .cubin
            .iter()
            .map(|arch| entry(2, arch))
            .chain(targets.ptx.iter().map(|arch| entry(1, arch)))
            .collect();
        let inventory = Inventory::from_bytes(&made_fatbin(&entries, 0)).unwrap();
        let lowest = chosen
            .iter()
            .filter(|arch| !arch.to_string().ends_with(['a', 'f']))
            .map(|arch| arch.capability())
            .min();
        for chip in tables::chips()
            .iter()
            .filter(|chip| !chip.tegra && lowest.is_some_and(|lowest| chip.capability >= lowest))
        {
            assert_ne!(
                inventory.verdict(&chip.capability.into(), None).outcome,
                Outcome::Fails,
                "{text} on {}",
                chip.capability
            );
        }
    }
    let pieces = [
        "8",
        "0",
        ".",
        "a",
        "f",
        "+PTX",
        "-real",
        "sm_",
        "compute_",
        " ",
        ";",
        "RTX",
        "é",
        "99999999999",
        "all",
        "\"",
        "İ",
        "Ada",
    ];
    for _ in 0..1500 {
        let text = soup(&mut random, &pieces);
        let _ = text.parse::<Gpu>();
        if let Err(error) = ArchList::parse(&text, "here").and_then(|list| list.resolve(&offer)) {
            assert!(error.to_string().starts_with("here: "), "{error}");
        }
    }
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

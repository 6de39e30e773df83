use super::graph::{Folder, FollowUp, Program};
use super::*;
use crate::sys::env::Env;

pub fn shell(script: &str, inputs: &[&str], outputs: &[&str]) -> Step {
    let label = Label {
        group: "g".into(),
        subject: outputs.join(" "),
        action: "sh",
        target: None,
        part: None,
    };
    let names = |files: &[&str]| files.iter().map(|file| file.to_string()).collect();
    let (shell, flag) = if cfg!(windows) { ("cmd.exe", "/c") } else { ("/bin/sh", "-c") };
    let step = Step::new(label, Program::External(shell.into()));
    Step { args: names(&[flag, script]), inputs: names(inputs), outputs: names(outputs), ..step }
}

/// A script for either shell, which runs `commands` in `folder`.
fn inside(folder: &Folder, commands: &str) -> String {
    let commands = if cfg!(windows) { commands.replace("cat ", "type ") } else { commands.into() };
    format!("cd {}&& {commands}", folder.path.display())
}

/// One step for each word that the first step wrote, and one that joins their outputs.
fn parts(folder: &Folder) -> Result<Vec<Step>> {
    let text = std::fs::read_to_string(folder.join("list")).unwrap();
    let words = Vec::from_iter(text.split_whitespace());
    let write = |word: &&str| shell(&inside(folder, &format!("echo {word} >{word}")), &[], &[word]);
    let append = |word: &&str| format!("cat {word} >>joined");
    let appends = Vec::from_iter(words.iter().map(append)).join("&& ");
    let join = shell(&inside(folder, &appends), &words, &["joined"]);
    Ok(words.iter().map(write).chain([join]).collect())
}

#[test]
fn a_finished_step_adds_steps_which_are_cached_one_by_one() {
    let top = tempfile::tempdir().unwrap();
    let pool = Pool::new(Some(2), &Env::current());
    let store = Store::new(top.path(), u64::MAX);
    for (list, expected) in
        [("a b", "list out a b joined"), ("a b", ""), ("a c", "list out c joined")]
    {
        let folder = tempfile::tempdir_in(&top).unwrap();
        let graph = |_, _: &()| {
            let mut graph = Graph::new(folder.path().to_owned(), "out");
            let mut first =
                shell(&inside(&graph.folder, &format!("echo {list} >list")), &[], &["list"]);
            first.follow_up =
                Some(FollowUp { promises: vec!["joined".into()], plan: Arc::new(parts) });
            graph.steps = vec![
                first,
                shell(&inside(&graph.folder, "cat joined >out"), &["joined"], &["out"]),
            ];
            Ok((graph, ()))
        };
        let runner = Runner { root: top.path(), launcher: None, hidden_env: Vec::new() };
        let (finished, ()) =
            &Engine::new(&pool, &store, runner, "").run(&[()], &[], graph).unwrap()[0];
        let ran = finished.steps.iter().filter(|record| record.outcome != Provenance::Cached);
        assert_eq!(Vec::from_iter(ran.map(|r| r.step.label.subject.as_str())).join(" "), expected);
        let product = std::fs::read_to_string(&finished.product).unwrap();
        assert!(product.split_whitespace().eq(list.split(' ')), "{product}");
    }
}

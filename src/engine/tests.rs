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
    let step = Step::new(label, Program::External("/bin/sh".into()));
    Step { args: names(&["-c", script]), inputs: names(inputs), outputs: names(outputs), ..step }
}

/// One step for each word that the first step wrote, and one that joins their outputs.
fn parts(folder: &Folder) -> Result<Vec<Step>> {
    let text = std::fs::read_to_string(folder.join("list")).unwrap();
    let words = Vec::from_iter(text.split_whitespace());
    let cd = format!("cd {}", folder.arg(""));
    let parts = words.iter().map(|word| shell(&format!("{cd}; echo {word} >{word}"), &[], &[word]));
    let join = shell(&format!("{cd}; cat {} >joined", words.join(" ")), &words, &["joined"]);
    Ok(parts.chain([join]).collect())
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
            let cd = format!("cd {}", graph.folder.arg(""));
            let mut first = shell(&format!("{cd}; echo {list} >list"), &[], &["list"]);
            first.follow_up =
                Some(FollowUp { promises: vec!["joined".into()], plan: Arc::new(parts) });
            graph.steps =
                vec![first, shell(&format!("{cd}; xargs <joined >out"), &["joined"], &["out"])];
            Ok((graph, ()))
        };
        let runner = Runner { root: top.path(), launcher: None, hidden_env: Vec::new() };
        let (finished, ()) =
            &Engine::new(&pool, &store, runner, "").run(&[()], &[], graph).unwrap()[0];
        let ran = finished.steps.iter().filter(|record| record.outcome != Provenance::Cached);
        assert_eq!(Vec::from_iter(ran.map(|r| r.step.label.subject.as_str())).join(" "), expected);
        assert_eq!(std::fs::read_to_string(&finished.product).unwrap().trim(), list);
    }
}

use super::graph::{Folder, FollowUp, Program, Trial};
use super::refused::Refused;
use super::task::{Stop, Task};
use super::*;
use crate::sys::env::Env;

fn names(files: &[&str]) -> Vec<String> {
    files.iter().map(|file| file.to_string()).collect()
}

fn label(outputs: &[&str]) -> Label {
    Label { group: "g".into(), subject: outputs.join(" "), action: "sh", target: None, part: None }
}

pub fn shell(script: &str, inputs: &[&str], outputs: &[&str]) -> Step {
    let (shell, flag) = if cfg!(windows) { ("cmd.exe", "/c") } else { ("/bin/sh", "-c") };
    let step = Step::new(label(outputs), Program::External(shell.into()));
    Step { args: names(&[flag, script]), inputs: names(inputs), outputs: names(outputs), ..step }
}

pub fn on_trial() -> Option<Trial> {
    Some(Trial { refusal: Refused("failed".into()), accepts_log: None })
}

/// Writes its inputs and then `text`, or is refused if that is "no".
fn append(inputs: &[&str], text: &str, output: &str) -> Step {
    let task =
        Task::with("append", names(inputs), [output.into()], text.to_owned(), |own, files| {
            if own == "no" {
                return Err(Stop::Refused(Refused("said-no".into())));
            }
            let inputs = (0..files.inputs.len()).map(|input| files.read(input));
            files.write(
                0,
                [inputs.collect::<Result<Vec<_>>>()?.concat(), own.clone().into()].concat(),
            )
        });
    Step::new(label(&[output]), Program::Task(Arc::new(task)))
}

/// Runs a graph whose product is `out`. Returns that, and the outputs of the steps that ran.
fn run(top: &std::path::Path, steps: impl Fn(&Folder) -> Vec<Step> + Sync) -> Result<[String; 2]> {
    let pool = Pool::new(Some(2), &Env::current());
    let store = Store::new(top, u64::MAX);
    let folder = tempfile::tempdir_in(top).unwrap();
    let graph = |_, _: &()| {
        let graph = Graph::new(folder.path().to_owned(), "out");
        Ok((Graph { steps: steps(&graph.folder), ..graph }, ()))
    };
    let runner = Runner { root: top, launcher: None, hidden_env: Vec::new() };
    let (finished, ()) = &Engine::new(&pool, &store, runner, "").run(&[()], &[], graph)?[0];
    let ran = finished.steps.iter().filter(|record| record.outcome != Provenance::Cached);
    let ran = Vec::from_iter(ran.map(|record| record.step.label.subject.as_str())).join(" ");
    Ok([std::fs::read_to_string(&finished.product).unwrap(), ran])
}

#[test]
fn a_finished_step_adds_steps_which_are_cached_one_by_one() {
    let top = tempfile::tempdir().unwrap();
    for (list, expected) in [
        ("a b", ["ab!", "list out a b joined"]),
        ("a b", ["ab!", ""]),
        ("a c", ["ac!", "list out c joined"]),
    ] {
        let steps = |folder: &Folder| {
            let file = folder.join("list");
            // One step for each word of the list, and one that joins their outputs.
            let next = move || {
                let text = std::fs::read_to_string(&file).unwrap();
                let words = Vec::from_iter(text.split(' '));
                let each = words.iter().map(|word| append(&[], word, word));
                Ok(each.chain([append(&words, "", "joined")]).collect())
            };
            let follow_up = Some(FollowUp {
                promises: names(&["joined"]),
                next: Some(Arc::new(next)),
                fallback: Arc::new(|_| Ok(Vec::new())),
            });
            vec![Step { follow_up, ..append(&[], list, "list") }, append(&["joined"], "!", "out")]
        };
        assert_eq!(run(top.path(), steps).unwrap(), expected);
    }
}

#[test]
fn a_refusal_skips_the_steps_up_to_a_fallback_and_is_cached() {
    let top = tempfile::tempdir().unwrap();
    let fails = Step { trial: on_trial(), ..shell("exit 1", &[], &["first"]) };
    for (first, product, ran) in [
        (append(&[], "1", "first"), "123!", "first second third out"),
        (append(&[], "no", "first"), "said-no!", "first out third"),
        (fails, "failed!", "first out third"),
    ] {
        let follow_up = Some(FollowUp {
            promises: Vec::new(),
            next: None,
            fallback: Arc::new(|Refused(why)| Ok(vec![append(&[], why, "third")])),
        });
        let steps = [
            first,
            append(&["first"], "2", "second"),
            Step { follow_up, ..append(&["second"], "3", "third") },
            append(&["third"], "!", "out"),
        ];
        assert_eq!(run(top.path(), |_| steps.to_vec()).unwrap(), [product, ran]);
        assert_eq!(run(top.path(), |_| steps.to_vec()).unwrap(), [product, ""]);
    }
}

#[test]
fn a_refusal_that_reaches_a_product_is_an_error() {
    let top = tempfile::tempdir().unwrap();
    let error = run(top.path(), |_| vec![append(&[], "no", "out")]).unwrap_err();
    assert!(error.to_string().contains("no fallback: said-no"), "{error}");
}

#[cfg(unix)]
#[test]
fn a_common_step_runs_once_for_all_graphs_and_may_log_to_a_file() {
    let top = tempfile::tempdir().unwrap();
    let pool = Pool::new(Some(3), &Env::current());
    let store = Store::new(top.path(), u64::MAX);
    let graph = |index: usize, _: &()| {
        let graph = Graph::new(top.path().join(index.to_string()), "out");
        std::fs::create_dir(&graph.folder.path).unwrap();
        let mut step = shell("echo once >> runs; sleep 0.1; echo said", &[], &["out"]);
        step.caching.common = true;
        step.report.log_file = Some("out".into());
        Ok((Graph { steps: vec![step], ..graph }, ()))
    };
    let runner = Runner { root: top.path(), launcher: None, hidden_env: Vec::new() };
    let finished = Engine::new(&pool, &store, runner, "").run(&[(); 3], &[], graph).unwrap();
    assert_eq!(std::fs::read_to_string(top.path().join("runs")).unwrap(), "once\n");
    for (finished, ()) in finished {
        assert_eq!(std::fs::read_to_string(&finished.product).unwrap(), "said\n");
        assert_eq!(finished.steps[0].log, "");
    }
}

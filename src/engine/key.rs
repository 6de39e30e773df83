//! A step's key: a hash of everything that decides its outputs.

use std::path::Path;

use super::cause::Cause;
use super::graph::{Folder, Program, Step};
use crate::sys::digest::{Digest, SOURCE_HASH};

/// The parts of a key. Held against the last build's, they say why a step ran.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Fingerprint(pub Vec<(Cause, Digest)>);

impl Fingerprint {
    /// All that is known of a step before it runs. `inputs` stands for the content of its inputs.
    pub fn of(
        step: &Step,
        folder: &Folder,
        inputs: Digest,
        root: &Path,
        hash_tool: impl Fn(&Path) -> Option<Digest>,
    ) -> Self {
        let absent = Digest::of("absent");
        let tool = |path: &Path| hash_tool(path).unwrap_or(absent);
        let mut command = step.stable_args(folder);
        command.push(format!("{} outputs, on trial: {}", step.outputs.len(), step.trial.is_some()));
        let program = match &step.program {
            Program::External(path) => tool(path),
            Program::Task(task) => {
                // A task's key stands for its arguments, and `--explain` should call them so.
                command.push(task.key.to_string());
                Digest::of(task.name)
            }
        };
        let tools =
            Digest::of_all(step.depends_on.tools.iter().map(|path| tool(path)).chain([program]));
        let mut parts = vec![(Cause::Tool, tools), (Cause::CommandLine, Digest::of_all(command))];
        parts.extend_from_slice(&step.depends_on.facts);
        parts.push((Cause::OwnLogic, Digest::of(SOURCE_HASH)));
        for file in &step.depends_on.files {
            let content = Digest::of_file(&root.join(file)).unwrap_or(absent);
            parts.push((Cause::File(file.display().to_string()), content));
        }
        if folder.records_location {
            parts.push((Cause::PackageFolder, Digest::of(root.as_os_str().as_encoded_bytes())));
        }
        parts.push((Cause::Inputs, inputs));
        Self(parts)
    }

    pub fn with(&self, more: &[(Cause, Digest)]) -> Self {
        Self([&self.0, more].concat())
    }

    /// A file's name counts. The other causes are told apart by their order.
    pub fn key(&self) -> Digest {
        Digest::of_all(self.0.iter().flat_map(|(cause, digest)| match cause {
            Cause::File(name) => [name.as_bytes(), digest.as_ref()],
            _ => [&[], digest.as_ref()],
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::tests::{on_trial, shell};

    /// The key of a step that `change` was applied to, in a package and folder called `place`.
    fn key(place: &str, change: fn(&mut Step, &mut Folder, &Path)) -> Digest {
        let root = tempfile::Builder::new().prefix(place).tempdir().unwrap();
        let mut folder = Folder { path: Path::new("/tmp").join(place), records_location: false };
        let mut step = shell(&folder.arg("in"), &["in"], &["out"]);
        step.depends_on.files.push("options".into());
        std::fs::write(root.path().join("options"), "-O3").unwrap();
        change(&mut step, &mut folder, root.path());
        let hash_tool = |path: &Path| Some(Digest::of(path.to_str()?));
        Fingerprint::of(&step, &folder, Digest::of(&step.inputs[0]), root.path(), hash_tool).key()
    }

    #[test]
    fn all_that_decides_the_outputs_changes_the_key() {
        let keys = [
            key("a", |_, _, _| {}),
            key("a", |step, _, _| step.program = Program::External("other".into())),
            key("a", |step, _, _| step.depends_on.tools.push("libdevice".into())),
            key("a", |step, _, _| step.args.push("-G".into())),
            key("a", |step, folder, _| step.args[1] = folder.arg("renamed")),
            key("a", |step, _, _| step.inputs[0] = "other content".into()),
            key("a", |step, _, _| step.trial = on_trial()),
            key("a", |step, _, _| step.outputs.push("more".into())),
            key("a", |step, _, _| step.depends_on.facts.push((Cause::Variables, Digest::of("")))),
            key("a", |_, _, root| std::fs::write(root.join("options"), "-O0").unwrap()),
            key("a", |_, _, root| std::fs::remove_file(root.join("options")).unwrap()),
            key("a", |_, folder, _| folder.records_location = true),
            key("b", |_, folder, _| folder.records_location = true),
        ];
        assert_eq!(std::collections::BTreeSet::from(keys).len(), keys.len());
    }

    #[test]
    fn places_labels_and_ignored_names_do_not() {
        let plain = key("a", |_, _, _| {});
        assert_eq!(plain, key("b", |step, _, _| (step.label.action, step.cost) = ("other", 9)));
        let renamed = key("a", |step, folder, _| {
            (step.caching.ignores_names, step.args[1]) = (true, folder.arg("renamed"))
        });
        assert_eq!(renamed, key("a", |step, _, _| step.caching.ignores_names = true));
    }
}

//! The step that reads a source's interface from its preprocessed text for each target.

use std::collections::BTreeSet;
use std::fmt;

use super::front_end::{FrontEnd, NvccCommand};
use super::host_compiler::HostChecker;
use super::instances::FamilyQuery;
use super::source::{self, SourceText};
use super::{constants, device, host};
use crate::arch::Arch;
use crate::cpp::regions::Regions;
use crate::engine::graph::Folder;
use crate::engine::task::Task;
use crate::error::{Error, Result};
use crate::interface::{self, Interface, Role, TargetInterface};
use crate::plan::typing::BindingKeys;

/// The file that the task writes.
pub(super) const OUTPUT: &str = "interface.json";

#[derive(Clone)]
pub(super) struct ReadTypes {
    /// What messages call the source.
    pub subject: String,
    pub command: NvccCommand,
    pub passes: Vec<Pass>,
    /// Names and globs.
    pub constants: Vec<String>,
    pub selection: BindingKeys,
    pub families: Vec<FamilyQuery>,
    pub host_checker: Option<HostChecker>,
    /// For a C++ source, the file with its text as it is really compiled, which is not as CUDA.
    pub host_text: Option<String>,
}

/// One reading of the source: for a target, or for the host.
#[derive(Clone, Debug)]
pub(super) struct Pass {
    /// The file with its preprocessed text.
    pub text: String,
    pub arch: Arch,
    pub role: Role,
    /// Whether it is the text that the host compiler would get, with no `__CUDA_ARCH__`.
    pub is_host: bool,
}

/// This is the task's key.
impl fmt::Debug for ReadTypes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Every field is named here, so that a new one cannot be forgotten.
        let Self {
            subject,
            command,
            passes,
            constants,
            selection,
            families,
            host_checker,
            host_text,
        } = self;
        // The step has nvcc among its tools, and the variables that matter among its facts.
        // Where the package lies must not count.
        let NvccCommand { args, has_syntax_only, program: _, env: _, root: _ } = command;
        let wanted = (constants, selection, families);
        let fields = (subject, args, has_syntax_only, passes, wanted, host_checker, host_text);
        write!(f, "{fields:?}")
    }
}

impl ReadTypes {
    pub fn into_task(self) -> Task {
        let texts = self.passes.iter().map(|pass| &pass.text);
        let inputs = Vec::from_iter(texts.chain(&self.host_text).cloned());
        let task = Task::with("read-types", inputs, [OUTPUT.into()], self, |task, files| {
            files.write_json(0, &task.read(files.folder)?)
        });
        task.costing(1500)
    }

    fn read(&self, folder: &Folder) -> Result<Interface> {
        let each = self.read_passes(folder)?;
        let is_named = |name: &str| self.constants.iter().any(|pattern| pattern == name);
        interface::across_targets(each, is_named).map_err(|error| error.within(&self.subject))
    }

    /// A pass whose text is the same as an earlier one's is left out.
    fn read_passes(&self, folder: &Folder) -> Result<Vec<TargetInterface>> {
        let mut each = Vec::new();
        let mut seen = BTreeSet::new();
        for pass in &self.passes {
            let text = read_text(folder, &pass.text)?;
            let regions = Regions::new(&text);
            self.check_macros(&regions)?;
            let arch = self.constants_may_follow_target(pass, &regions).then_some(pass.arch);
            if !seen.insert((source::identity(&regions), pass.is_host, arch)) {
                continue;
            }
            let target =
                if pass.is_host { "the host".into() } else { format!("compute_{}", pass.arch) };
            let interface = self.read_pass(pass, &regions, folder)?;
            each.push(TargetInterface { target, role: pass.role, interface });
        }
        Ok(each)
    }

    /// The toolkit's own headers define macros, so a text with none has lost them all. MSVC's flag
    /// to keep them, `/d1PP`, is not documented, and may go.
    fn check_macros(&self, regions: &Regions<'_>) -> Result<()> {
        let has_macros = || regions.directives.iter().any(|line| line.text.starts_with("define"));
        if self.constants.is_empty() || has_macros() {
            return Ok(());
        }
        let message = format!("the host compiler does not list the macros of {}", self.subject);
        Err(Error::toolkit(message).help("use another version of it, or remove `constants`"))
    }

    fn constants_may_follow_target(&self, pass: &Pass, regions: &Regions<'_>) -> bool {
        !self.constants.is_empty()
            && constants::may_follow_target(
                &SourceText::new(regions, pass.is_host),
                &self.constants,
            )
    }

    fn read_pass(&self, pass: &Pass, regions: &Regions<'_>, folder: &Folder) -> Result<Interface> {
        let mut front_end = FrontEnd {
            command: &self.command,
            subject: &self.subject,
            source: &SourceText::new(regions, pass.is_host),
            folder: &folder.join("probes"),
            arch: pass.arch,
            selection: &self.selection,
            lowered: Default::default(),
            answers: Default::default(),
        };
        if !pass.is_host {
            return device::interface(&mut front_end, &self.constants, &self.families);
        }
        let real_text = self.host_text.as_ref().map(|file| read_text(folder, file)).transpose()?;
        host::interface(&mut front_end, self.host_checker.as_ref(), real_text)
    }
}

fn read_text(folder: &Folder, file: &str) -> Result<String> {
    Ok(String::from_utf8_lossy(&folder.read(file)?).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(change: fn(&mut ReadTypes)) -> String {
        let arch = "80".parse().unwrap();
        let mut task = ReadTypes {
            subject: "a.cu".into(),
            command: NvccCommand {
                program: "nvcc".into(),
                args: Vec::new(),
                env: Default::default(),
                root: "here".into(),
                has_syntax_only: true,
            },
            passes: vec![Pass { text: "0.i".into(), arch, role: Role::Adds, is_host: false }],
            constants: Vec::new(),
            selection: BindingKeys::default(),
            families: Vec::new(),
            host_checker: None,
            host_text: None,
        };
        change(&mut task);
        format!("{task:?}")
    }

    #[test]
    fn the_key_has_all_that_decides_the_interface_and_no_place() {
        let keys = [
            key(|_| {}),
            key(|task| task.subject = "b.cu".into()),
            key(|task| task.command.args.push("-std=c++20".into())),
            key(|task| task.command.has_syntax_only = false),
            key(|task| task.passes[0].arch = "90".parse().unwrap()),
            key(|task| task.passes[0].arch = "90a".parse().unwrap()),
            key(|task| task.passes[0].role = Role::Agrees),
            key(|task| task.passes[0].is_host = true),
            key(|task| task.constants.push("TILE".into())),
            key(|task| task.selection.bind.push("k".into())),
            key(|task| task.host_text = Some("host.i".into())),
        ];
        assert_eq!(BTreeSet::from_iter(&keys).len(), keys.len());
        assert_eq!(keys[0], key(|task| task.command.root = "there".into()));
    }
}

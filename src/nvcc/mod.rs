//! Turns a plan's compiles into graphs of steps, by asking nvcc what it would do.

pub mod alias;
pub mod compile;
pub mod depfile;
pub mod diagnostics;
pub mod dryrun;
pub mod group_inputs;
mod inputs;
pub mod invocation;
pub mod kernels;
mod link;
pub mod lower;
mod options_file;
pub mod passes;
pub mod preprocessor;
pub mod scope;
pub mod spills;
pub mod steps;
#[cfg(test)]
mod tests;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use self::alias::Aliases;
use self::steps::{StepTemplate, Tool};
use crate::arch::{Arch, ImageKind};
use crate::engine::cause::Cause;
use crate::engine::graph::{Folder, Graph, Step};
use crate::error::{Error, Result};
use crate::plan::{Context, GroupPlan, ModulePlan, Product};
use crate::sys::digest::Digest;
use crate::sys::process;
use crate::sys::text::choice;
use crate::toolkit::grammar::split_words;

/// Variables whose effect shows in nvcc's dry run.
pub(crate) const SEEN_IN_DRY_RUN: [&str; 11] = [
    "NVCC_PREPEND_FLAGS",
    "NVCC_APPEND_FLAGS",
    "PTXAS_FLAGS",
    "CUDAFE_FLAGS",
    "NVVM_FLAGS",
    "OCG_FLAGS",
    "NVLINK_FLAGS",
    "INCLUDES",
    "SYSTEM_INCLUDES",
    "LIBRARIES",
    "NVCC_CCBIN",
];
/// Variables that the tools read for themselves.
pub(crate) const READ_BY_TOOLS: [&str; 13] = [
    "NV_NVVM_VERSION",
    "LIBNVVM_NVVM_VERSION",
    "SOURCE_DATE_EPOCH",
    "GCC_EXEC_PREFIX",
    "COMPILER_PATH",
    "CCC_OVERRIDE_OPTIONS",
    "CPATH",
    "CPLUS_INCLUDE_PATH",
    "C_INCLUDE_PATH",
    "INCLUDE",
    "EXTERNAL_INCLUDE",
    "CL",
    "_CL_",
];

/// Who runs nvcc's steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    /// We do, as one graph.
    Graph,
    /// nvcc does, one file at a time: the reference.
    Nvcc,
}

impl Mode {
    pub fn from_env(env: &crate::sys::env::Env) -> Result<Self> {
        let chosen = env
            .get("GPU_BUILD_ENGINE")
            .map(|name| choice(&name, &[("graph", Self::Graph), ("nvcc", Self::Nvcc)]));
        chosen.unwrap_or(Ok(Self::Graph)).map_err(|error| error.within("GPU_BUILD_ENGINE"))
    }
}

/// One call of nvcc on one source.
#[derive(Clone, Copy)]
pub(crate) struct Job<'a> {
    pub group: &'a GroupPlan,
    pub module: &'a ModulePlan,
    pub product: Product,
}

impl Job<'_> {
    /// The images that its product must hold.
    pub fn images(&self) -> Vec<(ImageKind, Arch)> {
        let targets = &self.module.targets;
        match self.product {
            Product::Ptx(arch) => vec![(ImageKind::Ptx, arch)],
            Product::Cubin(arch) => vec![(ImageKind::Cubin, arch)],
            // The link makes the cubins. The PTX keeps later GPUs working, and names the kernels.
            Product::Object if self.module.options().lto => {
                let lto = targets.cubin.iter().map(|&arch| (ImageKind::Lto, arch));
                lto.chain(targets.archs().into_iter().map(|arch| (ImageKind::Ptx, arch))).collect()
            }
            _ => targets.images().collect(),
        }
    }
}

/// nvcc, set up for one build.
pub(crate) struct Nvcc<'a> {
    pub context: Context<'a>,
    aliases: &'a Aliases,
    mode: Mode,
    pub program: PathBuf,
    host: PathBuf,
    /// The package's name and version, which stand in for its folder in symbol names.
    package: &'a str,
    /// The folder of generated sources, whose path must not reach the output.
    generated: Option<&'a Path>,
    preprocessors: preprocessor::Preprocessors,
}

/// nvcc's arguments, and what it says that it would do with them.
pub(crate) struct Call {
    args: Vec<String>,
    dry_run: String,
}

impl<'a> Nvcc<'a> {
    pub fn new(
        context: Context<'a>,
        aliases: &'a Aliases,
        mode: Mode,
        package: &'a str,
        generated: Option<&'a Path>,
    ) -> Result<Self> {
        for name in SEEN_IN_DRY_RUN.iter().chain(&READ_BY_TOOLS) {
            context.env.track(name);
        }
        let program = aliases.program(&context.toolkit.nvcc)?;
        let host = aliases.program(&context.host.path)?;
        let preprocessors = Default::default();
        Ok(Self { context, aliases, mode, program, host, package, generated, preprocessors })
    }

    pub fn template(&self, group: &GroupPlan, subject: String, folder: &Folder) -> StepTemplate {
        let variables = READ_BY_TOOLS.map(|name| self.context.env.get(name).unwrap_or_default());
        StepTemplate {
            group: group.name.clone(),
            subject,
            source_size: 0,
            env: self.step_env(folder, &[]),
            variables: Digest::of_all(variables),
        }
    }

    /// The environment of a step in `folder`; tools put their own temporary files beside it.
    fn step_env(
        &self,
        folder: &Folder,
        set_by_nvcc: &[(String, String)],
    ) -> Arc<Vec<(OsString, OsString)>> {
        let mut env = self.context.host.env.clone();
        env.extend(set_by_nvcc.iter().map(|(name, value)| (name.into(), value.into())));
        let temp = folder.path.parent().unwrap_or(&folder.path);
        if self.context.platform.is_msvc() {
            env.extend(["TMP", "TEMP"].map(|name| (name.into(), temp.into())));
            // English, where that is installed. Other languages come in a code page.
            env.push(("VSLANG".into(), "1033".into()));
        } else {
            env.push(("TMPDIR".into(), temp.into()));
        }
        Arc::new(env)
    }

    /// Asks nvcc how it would make the graph's product with `args`.
    pub fn dry_run(
        &self,
        mut args: Vec<String>,
        template: &StepTemplate,
        graph: &Graph,
    ) -> Result<Call> {
        // Everything goes into the folder, under names that are the same on every run.
        let folder = graph.folder.path.display().to_string();
        let product = graph.folder.arg(&graph.products[0]);
        args.extend(["--keep", "--keep-dir", &folder, "-o", &product].map(String::from));
        let mut command = Command::new(&self.program);
        command
            .arg("--dryrun")
            .args(&args)
            .current_dir(self.context.root)
            .envs(template.env.iter().cloned());
        for name in self.context.env.blank() {
            command.env_remove(name);
        }
        let exit = process::run(command)?;
        if exit.status.success() {
            return Ok(Call { args, dry_run: exit.log });
        }
        let said = Vec::from_iter(exit.log.lines().filter(|line| !line.starts_with("#$ ")));
        Err(Error::compile(format!("nvcc refused the command for {}", template.subject))
            .with_diagnostics(said.join("\n"))
            .help("check `flags`, NVCC_PREPEND_FLAGS and NVCC_APPEND_FLAGS"))
    }

    /// The files that nvcc's arguments and its variables name.
    fn named_files(&self, args: &[String], folder: &Folder) -> Vec<PathBuf> {
        let values = SEEN_IN_DRY_RUN.iter().filter_map(|name| self.context.env.get(name));
        let words = Vec::from_iter(
            args.iter().cloned().chain(values.flat_map(|value| split_words(&value))),
        );
        let mut files = inputs::named_files(&words, &folder.arg(""), self.context.root);
        files.retain(|file| *file != self.host);
        files
    }

    /// On Windows, nvcc writes one path with either kind of slash, or with both.
    fn one_spelling(&self, text: &str) -> String {
        if self.context.platform.is_msvc() { text.replace('\\', "/") } else { text.to_owned() }
    }

    /// One step that runs nvcc itself. The dry run stands for all that nvcc adds to the arguments.
    pub fn whole(
        &self,
        tool: Tool,
        target: Option<String>,
        call: &Call,
        template: &StepTemplate,
        graph: &Graph,
    ) -> Step {
        let mut step = template.step(tool, self.program.clone(), target);
        let folder = self.one_spelling(&graph.folder.path.display().to_string());
        let in_package = self.one_spelling(&format!("\"{}/", self.context.root.display()));
        let anywhere =
            |line: &str| self.one_spelling(line).replace(&folder, "@").replace(&in_package, "\"");
        let commands = dryrun::command_lines(&call.dry_run).map(anywhere);
        step.depends_on.facts.push((Cause::Subcommands, Digest::of_all(commands)));
        step.depends_on.tools =
            self.context.toolkit.tools(&["nvcc", "cicc", "ptxas", "fatbinary", "cudafe++"]);
        step.depends_on.tools.push(self.host.clone());
        step.depends_on.files = self.named_files(&call.args, &graph.folder);
        step.args.clone_from(&call.args);
        step.inputs.clone_from(&graph.given);
        step.outputs.clone_from(&graph.products);
        step
    }
}

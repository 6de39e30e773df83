//! Turns a call into a graph of steps for each source. The steps are nvcc's own, word for word, so
//! the module id and `__FILE__` stay as nvcc has them.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use super::call::Call;
use super::reason::Reason;
use super::units::{self, Unit};
use super::{Context, NESTED};
use crate::arch::{Arch, CudaVersion};
use crate::engine::cause::Cause;
use crate::engine::graph::{Folder, Graph, Program};
use crate::engine::headers::HeaderScope;
use crate::error::Result;
use crate::nvcc::compile::{Compile, trial_assembly};
use crate::nvcc::dryrun::{self, Transcript, WhyPlain, value};
use crate::nvcc::lower::{find_program, is_syntax_check, lower};
use crate::nvcc::preprocessor::{Preprocessor, Preprocessors};
use crate::nvcc::scope::{CompileInputs, header_scope, host_command};
use crate::nvcc::steps::{StepTemplate, Tool, ToolSteps};
use crate::nvcc::{READ_BY_TOOLS, passes};
use crate::parts;
use crate::sys::digest::Digest;
use crate::sys::files::{children, resolve};
use crate::sys::process;

/// They change the host compiler's messages, which are cached with its outputs.
pub(super) const SHAPE_MESSAGES: [&str; 7] =
    ["LANG", "LANGUAGE", "LC_ALL", "LC_CTYPE", "LC_MESSAGES", "GCC_COLORS", "GCC_URLS"];

pub(super) struct Plan<'a> {
    pub dry_run: Transcript,
    pub sources: Vec<Planned<'a>>,
    /// Whether nvcc took the targets from this machine's GPUs.
    pub is_for_own_gpu: bool,
}

/// One source, as nvcc's own steps.
pub(super) struct Planned<'a> {
    pub unit: Unit<'a>,
    pub host_compiler: PathBuf,
    pub preprocessor: Preprocessor,
    pub steps: ToolSteps,
    release: CudaVersion,
    template: StepTemplate,
}

impl<'a> Plan<'a> {
    /// The steps keep their files under `work`.
    pub fn new(call: &Call<'a>, context: &Context<'_>, work: &Path) -> Result<Self, Reason> {
        let mut command = Command::new(context.nvcc);
        command.args(["--dryrun", "--keep", "--keep-dir"]).arg(work).env(NESTED, "1");
        // With threads, nvcc's commands would need a shell. The engine has its own.
        call.arguments.add_with_threads(1, &mut command);
        let exit = process::run(command)?;
        if !exit.status.success() {
            return Err(Reason::Refused);
        }
        let dry_run = dryrun::parse(&exit.log)?;
        let work = Folder { path: work.to_owned(), records_location: false };
        let preprocessors = Preprocessors::default();
        let mut sources = Vec::new();
        for unit in units::split(&dry_run, &call.sources, &work, &context.root)? {
            sources.push(Planned::new(unit, call, context, &preprocessors)?);
        }
        if sources.is_empty() {
            return Err(Reason::Refused);
        }
        let mut targets = call.arguments.values("--gpu-architecture");
        Ok(Self { dry_run, sources, is_for_own_gpu: targets.any(|name| name.contains("native")) })
    }
}

impl<'a> Planned<'a> {
    fn new(
        unit: Unit<'a>,
        call: &Call<'_>,
        context: &Context<'_>,
        preprocessors: &Preprocessors,
    ) -> Result<Self, Reason> {
        let Unit { source, folder, transcript, .. } = &unit;
        let root = &context.root;
        let mut command = host_command(transcript).ok_or(WhyPlain::NoOutput)?.clone();
        let host_compiler = find_program(&command[0], transcript, root).ok_or(Reason::Refused)?;
        command[0] = host_compiler.display().to_string();
        let preprocessor =
            preprocessors.ask(&command, source, root).ok_or(WhyPlain::NoIncludeFolders)?;
        let toolkit = toolkit_folders(transcript, &preprocessor);
        let scope = header_scope(source, &command, Some(&preprocessor), toolkit, &context.env);
        let libdevice = transcript.variable("NVVMIR_LIBRARY_DIR").unwrap_or_default();
        let inputs = CompileInputs {
            root,
            scope: Arc::new(HeaderScope { hides_links: true, ..scope }),
            host: Some(preprocessor.identity),
            libdevice: children(libdevice.as_ref()),
        };

        let template = template(&unit, context);
        let mut steps = lower(transcript, &template, &inputs, folder)?;
        let locale = SHAPE_MESSAGES.map(|name| context.env.get(name).unwrap_or_default());
        for (tool, step) in &mut steps {
            step.report.is_stderr = true;
            if matches!(tool, Tool::Preprocessor | Tool::HostCompiler) {
                step.depends_on.facts.push((Cause::Locale, Digest::of_all(&locale)));
            }
        }
        if let Some(depfile) = &unit.depfile {
            // Only a script around nvcc can ask for one without our seeing it.
            let style = call.depfile.as_ref().ok_or_else(|| Reason::Option("-MD".into()))?;
            let passes = steps.iter().filter(|(tool, _)| *tool == Tool::Preprocessor);
            let texts = passes.flat_map(|(_, step)| step.outputs.clone()).collect();
            let task = style.task(source, texts, depfile.made.to_owned());
            steps.push((Tool::Task, template.task(task, None).quiet()));
        }
        let release = release(&command).ok_or_else(|| dryrun::unknown(&command.join(" ")))?;
        Ok(Self { unit, host_compiler, preprocessor, steps, release, template })
    }

    pub fn graph(&self, in_parts: bool) -> Result<Graph> {
        let mut steps = self.steps.clone();
        if in_parts {
            self.check_all_ptx(&mut steps);
        }
        let folder = self.unit.folder.clone();
        let compile = Compile {
            steps: passes::apply(steps, &folder, self.release),
            folder,
            products: self.unit.outputs().map(|output| output.made.to_owned()).collect(),
            template: self.template.clone(),
            release: self.release,
        };
        if in_parts { parts::graph(compile, &[]) } else { Ok(compile.whole()) }
    }

    /// Has ptxas assemble each PTX that no cubin is made from, since parts are merged only then.
    fn check_all_ptx(&self, steps: &mut ToolSteps) {
        let Unit { transcript, folder, .. } = &self.unit;
        let Some(ptxas) = find_program("ptxas", transcript, &folder.path) else { return };
        steps.retain(|(tool, step)| !is_syntax_check(*tool, step));
        let of = |wanted: Tool| steps.iter().filter(move |it| it.0 == wanted).map(|it| &it.1);
        let mut checks = Vec::new();
        for cicc in of(Tool::Cicc) {
            let ptx = &cicc.outputs[0];
            if ptx.ends_with(".ptx")
                && !of(Tool::Ptxas).any(|ptxas| ptxas.inputs.contains(ptx))
                && let Some(Ok(arch)) = value(&cicc.args, "-arch").map(str::parse::<Arch>)
            {
                let is_relocatable = cicc.args.iter().any(|arg| arg == "--device-c");
                let check = trial_assembly(
                    &ptxas,
                    arch,
                    ptx.clone(),
                    is_relocatable,
                    &self.template,
                    folder,
                );
                // nvcc would not have shown its warnings.
                checks.push((Tool::Ptxas, check.quiet()));
            }
        }
        steps.extend(checks);
    }

    /// The programs and large files that its steps use.
    pub fn tools(&self) -> impl Iterator<Item = &PathBuf> {
        self.steps.iter().flat_map(|(_, step)| {
            let program = match &step.program {
                Program::External(program) => Some(program),
                Program::Task(_) => None,
            };
            program.into_iter().chain(&step.depends_on.tools)
        })
    }
}

fn template(unit: &Unit<'_>, context: &Context<'_>) -> StepTemplate {
    let set_by_nvcc = unit.transcript.env.iter();
    let mut env = Vec::from_iter(set_by_nvcc.map(|(name, value)| (name.into(), value.into())));
    env.push((OsString::from("TMPDIR"), OsString::from(&unit.folder.path)));
    env.push((NESTED.into(), "1".into()));
    // Debug information has the working folder as the shell spells it.
    let folder = unit.folder.records_location.then_some("PWD");
    let names = READ_BY_TOOLS.into_iter().chain(folder);
    StepTemplate {
        group: String::new(),
        subject: unit.source.to_owned(),
        source_size: context.root.join(unit.source).metadata().map_or(0, |file| file.len()),
        env: Arc::new(env),
        variables: Digest::of_all(names.map(|name| context.env.get(name).unwrap_or_default())),
    }
}

/// The folders of the toolkit's headers, under each name that the compiler may list them by.
fn toolkit_folders(transcript: &Transcript, preprocessor: &Preprocessor) -> Vec<PathBuf> {
    let searched = preprocessor.search.iter().chain(&preprocessor.duplicates).map(PathBuf::from);
    let own = searched.filter(|folder| folder.join("cuda_runtime.h").is_file());
    let bin = transcript.variable("_HERE_").map(PathBuf::from);
    own.flat_map(|folder| [resolve(&folder), folder]).chain(bin).collect()
}

/// nvcc tells the preprocessor its release.
fn release(command: &[String]) -> Option<CudaVersion> {
    let number = |name| value(command, name)?.parse().ok();
    Some(CudaVersion::new(number("-D__CUDACC_VER_MAJOR__")?, number("-D__CUDACC_VER_MINOR__")?))
}

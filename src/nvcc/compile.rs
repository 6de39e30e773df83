//! The graph for one compile: nvcc's own steps where they are understood, or else nvcc itself.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::lower::{CompileInputs, lower};
use super::preprocessor::Preprocessor;
use super::steps::{StepTemplate, Tool};
use super::{Call, Job, Mode, Nvcc, depfile, dryrun, invocation, kernels, parts, passes, spills};
use crate::arch::{Arch, ImageKind};
use crate::engine::graph::{Folder, Graph, Program, Step};
use crate::engine::headers::HeaderScope;
use crate::error::{IoContext, Result};
use crate::plan::{GroupPlan, ModulePlan, Product};
use crate::sys::files::children;
use crate::sys::platform::Platform;

/// What the caller should know about how a file is compiled.
#[derive(Debug, Default)]
pub(crate) struct Remarks {
    /// Why it went to plain nvcc, though the graph engine was asked for.
    pub fallback: Option<String>,
    /// nvcc's own warnings.
    pub warnings: String,
    /// The files that its flags name, some of which only nvcc itself reads.
    pub files: Vec<PathBuf>,
}

/// The steps of one call of nvcc.
type Steps = Vec<(Tool, Step)>;

/// Where a product lies in its source's folder. Several each have a folder of their own.
pub(crate) fn product_path(job: &Job<'_>, platform: &Platform) -> String {
    format!("{}{}", subfolder(job), invocation::product_file(job.product, platform))
}

fn subfolder(job: &Job<'_>) -> String {
    job.product
        .arch()
        .filter(|_| job.module.compiles.len() > 1)
        .map_or(String::new(), |arch| format!("{arch}/"))
}

impl Nvcc<'_> {
    /// The steps that make all of a source's products in `folder`. They are one graph, so that
    /// separate PTX or cubin files can share a front end too.
    pub fn compile(
        &self,
        group: &GroupPlan,
        module: &ModulePlan,
        folder: PathBuf,
    ) -> Result<(Graph, Remarks)> {
        let folder = Folder { path: folder, records_location: false };
        let mut all = Graph { folder, given: Vec::new(), steps: Vec::new(), products: Vec::new() };
        let (mut steps, mut remarks) = (Vec::new(), Remarks::default());
        for job in module.compiles.iter().map(|&product| Job { group, module, product }) {
            let (inside, product) =
                (subfolder(&job), invocation::product_file(job.product, self.context.platform));
            let mut graph = Graph::new(all.folder.join(&inside).components().collect(), product);
            if !inside.is_empty() {
                std::fs::create_dir_all(&graph.folder.path).cannot("create", &graph.folder.path)?;
            }
            let own = self.call(&job, &mut graph, &mut remarks)?;
            steps.extend(own.into_iter().map(|(tool, step)| (tool, step.moved_into(&inside))));
            all.products.extend(graph.products.iter().map(|file| format!("{inside}{file}")));
            all.folder.records_location |= graph.folder.records_location;
        }
        let release = self.context.toolkit.release();
        let steps = passes::apply(steps, &all.folder, release);
        let template = self.source_template(group, module, &all);
        all.steps = if module.options.incremental {
            parts::apply(steps, &template, &all.folder, release)
        } else {
            spills::measure_all(steps, &template, release)
        };
        Ok((all, remarks))
    }

    fn source_template(
        &self,
        group: &GroupPlan,
        module: &ModulePlan,
        graph: &Graph,
    ) -> StepTemplate {
        let source_size =
            self.context.root.join(&module.source).metadata().map_or(0, |file| file.len());
        StepTemplate {
            source_size,
            ..self.template(group, module.source.display().to_string(), graph)
        }
    }

    fn call(&self, job: &Job<'_>, graph: &mut Graph, remarks: &mut Remarks) -> Result<Steps> {
        let template = self.source_template(job.group, job.module, graph);
        let (source, args) = self.compile_args(job)?;
        let call = self.dry_run(args, &template, graph)?;
        remarks.files.extend(self.named_files(&call.args, &graph.folder));
        graph.folder.records_location = dryrun::command_lines(&call.dry_run)
            .flat_map(|line| line.split(' '))
            .any(records_location);

        let transcript = dryrun::parse(&call.dry_run);
        let inputs = self.compile_inputs(job, &source, &call);
        let own = (self.mode == Mode::Graph)
            .then(|| self.own_steps(transcript, &template, &inputs, graph));
        let mut steps = match own {
            Some(Ok((steps, warnings))) => {
                remarks.warnings += &warnings;
                steps
            }
            other => {
                remarks.fallback = other.and_then(Result::err);
                let target = job.product.arch().map(|arch| arch.to_string());
                let mut step = self.whole(Tool::Nvcc, target, &call, &template, graph);
                step.tools.extend_from_slice(&inputs.libdevice);
                let kept = call.dry_run.split(['"', '/']).filter(|name| name.ends_with(".ii"));
                let texts =
                    BTreeSet::from_iter(kept.chain([&*graph.products[0]]).map(String::from));
                inputs.track_headers(
                    &mut step,
                    &graph.folder,
                    "nvcc.d".into(),
                    depfile::from_nvcc,
                    Vec::from_iter(texts),
                );
                vec![(Tool::Nvcc, step)]
            }
        };
        if job.product != Product::HostObject {
            let ptx = ptx_files(job, graph, &source, &call.dry_run);
            let unmade = Vec::from_iter(
                ptx.values().filter(|f| !steps.iter().any(|(_, s)| s.outputs.contains(f))).cloned(),
            );
            // Plain nvcc leaves them in the folder.
            steps[0].1.outputs.extend(unmade);
            steps.extend(self.check_ptx(job, &ptx, &template, &graph.folder, remarks));
            steps.push((Tool::ListKernels, kernels::step(&template, ptx.into_values().collect())));
            graph.products.push(kernels::FILE.into());
        }
        Ok(steps)
    }

    pub(super) fn compile_inputs(
        &self,
        job: &Job<'_>,
        source: &str,
        call: &Call,
    ) -> CompileInputs<'_> {
        let (root, transcript) =
            (self.context.root, dryrun::parse(&call.dry_run).unwrap_or_default());
        let is_host = |words: &&Vec<String>| {
            matches!(Tool::of(words), Some(Tool::Preprocessor | Tool::HostCompiler))
        };
        let host_command = transcript.commands.iter().find(is_host);
        let preprocessor =
            host_command.and_then(|words| self.preprocessors.ask(words, source, root));
        let libdevice = transcript.variable("NVVMIR_LIBRARY_DIR").map(PathBuf::from);
        CompileInputs {
            root,
            scope: Arc::new(self.header_scope(
                job,
                source,
                host_command.unwrap_or(&call.args),
                preprocessor.as_ref(),
            )),
            host: preprocessor.map(|preprocessor| preprocessor.identity),
            libdevice: children(
                &libdevice.unwrap_or(self.context.toolkit.root().join("nvvm/libdevice")),
            ),
        }
    }

    /// `command` is the host compiler's, or else nvcc's.
    fn header_scope(
        &self,
        job: &Job<'_>,
        source: &str,
        command: &[String],
        preprocessor: Option<&Preprocessor>,
    ) -> HeaderScope {
        let own = || {
            job.module
                .options
                .include_folders()
                .map(|folder| folder.display().to_string())
                .collect()
        };
        let joined = command.iter().filter_map(|word| word.strip_prefix("-D"));
        let defines = joined
            .chain(dryrun::values(command, "-D"))
            .map(|d| format!("#define {}\n", d.replacen('=', " ", 1)));
        let toolkit =
            self.program.ancestors().nth(2).into_iter().chain([self.context.toolkit.root()]);
        // The toolkit's root may be a whole conda environment, with the user's libraries in it.
        let toolkit = toolkit.flat_map(|root| ["bin", "targets"].map(|folder| root.join(folder)));
        HeaderScope {
            source: source.to_owned(),
            folders: preprocessor.map_or_else(own, |preprocessor| preprocessor.search.clone()),
            forced: dryrun::values(command, "-include").map(str::to_owned).collect(),
            macros: defines
                .chain(preprocessor.map(|preprocessor| preprocessor.macros.clone()))
                .collect(),
            system: toolkit
                .chain(self.context.toolkit.include_dir())
                .chain(["/usr/include", "/usr/lib"].map(PathBuf::from))
                .collect(),
            clock_is_fixed: self.context.env.get("SOURCE_DATE_EPOCH").is_some(),
        }
    }

    /// The steps that nvcc would run and its warnings, or why we cannot run them ourselves.
    fn own_steps(
        &self,
        transcript: Result<dryrun::Transcript, String>,
        template: &StepTemplate,
        inputs: &CompileInputs<'_>,
        graph: &Graph,
    ) -> Result<(Steps, String), String> {
        if self.context.platform.is_msvc() {
            return Err("the graph engine does not drive MSVC".into());
        }
        let transcript = transcript?;
        inputs.host.ok_or("the host compiler does not list its include folders")?;
        let env = self.step_env(&graph.folder, &transcript.env);
        let steps =
            lower(&transcript, &StepTemplate { env, ..template.clone() }, inputs, &graph.folder)?;
        if steps.last().is_none_or(|(_, last)| !last.outputs.contains(&graph.products[0])) {
            return Err("its dry run does not end with the output".into());
        }
        Ok((steps, transcript.remarks))
    }

    /// Assembles each PTX that no cubin is made from. nvcc would ship it even if no driver could
    /// compile it.
    fn check_ptx(
        &self,
        job: &Job<'_>,
        files: &BTreeMap<Arch, String>,
        template: &StepTemplate,
        folder: &Folder,
        remarks: &mut Remarks,
    ) -> Steps {
        let (images, options, mut steps) = (job.images(), &job.module.options, Vec::new());
        let is_alone = |arch: Arch| {
            !images.iter().any(|&(kind, other)| kind != ImageKind::Ptx && other == arch)
        };
        for (&arch, ptx) in files.iter().filter(|(arch, _)| options.check_ptx && is_alone(**arch)) {
            let Some(ptxas) =
                self.context.toolkit.tool("ptxas").or_else(|| self.context.env.program("ptxas"))
            else {
                remarks.warnings += "the PTX was not checked, since there is no ptxas beside nvcc \
                                     or on PATH; `check-ptx = false` accepts that\n";
                break;
            };
            let mut args = vec![format!("-arch=sm_{arch}"), "-m64".into()];
            args.extend(options.rdc.then(|| "--compile-only".into()));
            args.extend([folder.arg(ptx), "-o".into(), folder.arg(&format!("check-{arch}.cubin"))]);
            let step = template.step(
                Tool::Ptxas,
                Program::External(ptxas),
                Some(arch.image(ImageKind::Ptx)),
            );
            steps.push((
                Tool::Ptxas,
                Step { args, inputs: vec![ptx.clone()], ignores_names: true, ..step },
            ));
        }
        steps
    }
}

/// The PTX file of each target.
fn ptx_files(job: &Job<'_>, graph: &Graph, source: &str, dry_run: &str) -> BTreeMap<Arch, String> {
    let stem = Path::new(source).file_stem().unwrap_or_default().to_string_lossy();
    let file = |arch: Arch| match job.product {
        Product::Ptx(_) => Some(graph.products[0].clone()),
        _ => [format!("{stem}.compute_{arch}.ptx"), format!("{stem}.ptx")]
            .into_iter()
            .find(|name| dry_run.contains(name.as_str())),
    };
    job.images().into_iter().filter_map(|(_, arch)| Some((arch, file(arch)?))).collect()
}

/// Whether this flag of cicc, ptxas or the host compiler puts paths and file times in the output.
fn records_location(word: &str) -> bool {
    let word = word.trim_matches(['"', '\'']);
    let is_debug_flag = word.strip_prefix("-g").is_some_and(|rest| {
        matches!(rest, "" | "1" | "2" | "3")
            || ["gdb", "dwarf", "line"].iter().any(|kind| rest.starts_with(kind))
    });
    is_debug_flag
        || ["-generate-line-info", "--generate-line-info", "-show-src", "--coverage"]
            .contains(&word)
}

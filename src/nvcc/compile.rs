//! The graph for one compile: nvcc's own steps where they are understood, or else nvcc itself.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::dryrun::WhyPlain;
use super::lower::{is_syntax_check, lower};
use super::scope::CompileInputs;
use super::steps::{StepTemplate, Tool, ToolSteps};
use super::{Call, Job, Mode, Nvcc, depfile, dryrun, invocation, kernels, passes, spills};
use crate::arch::{Arch, CudaVersion, ImageKind};
use crate::engine::cause::Cause;
use crate::engine::graph::{Folder, Graph, Step};
use crate::error::{IoContext, Result};
use crate::plan::{GroupPlan, ModulePlan, Product};
use crate::sys::digest::Digest;
use crate::sys::platform::Platform;
use crate::toolkit::grammar::{FLAG_VARIABLES, split_words};

/// The steps that make all of a source's products. They share a folder, so that separate PTX or
/// cubin files can share a front end too.
pub(crate) struct Compile {
    pub folder: Folder,
    pub products: Vec<String>,
    pub steps: ToolSteps,
    pub template: StepTemplate,
    pub release: CudaVersion,
}

impl Compile {
    /// The graph that compiles the file whole. `parts::graph` is the other way.
    pub fn whole(self) -> Graph {
        let steps = self.steps.into_iter().map(|(_, step)| step).collect();
        Graph { folder: self.folder, given: Vec::new(), steps, products: self.products }
    }

    /// Adds our own steps for each cubin. They read it under nvcc's name, so they also get the one
    /// that a file in parts ends with.
    fn after_ptxas(&mut self) {
        let mut added = ToolSteps::new();
        for (tool, step) in &mut self.steps {
            if *tool != Tool::Ptxas || step.outputs.len() != 1 {
                continue;
            }
            let tasks = [spills::measure(step, self.release)];
            for task in tasks.into_iter().flatten() {
                added.push((
                    Tool::Task,
                    self.template.task(task, step.label.target.clone()).quiet(),
                ));
            }
        }
        self.steps.extend(added);
    }
}

/// What the caller should know about how a file is compiled.
#[derive(Debug, Default)]
pub(crate) struct Remarks {
    /// Why it went to plain nvcc, though the graph engine was asked for.
    pub fallback: Option<WhyPlain>,
    /// nvcc's own warnings.
    pub warnings: String,
    /// The files that its flags name, some of which only nvcc itself reads.
    pub files: Vec<PathBuf>,
}

/// Where a product lies in its source's folder. Several each have a folder of their own.
pub(crate) fn product_path(job: &Job<'_>, platform: &Platform) -> String {
    format!("{}{}", subfolder(job), invocation::product_file(job.product, platform))
}

/// Empty, or a name with a slash after it.
fn subfolder(job: &Job<'_>) -> String {
    match job.product.arch() {
        Some(arch) if job.module.compiles.len() > 1 => format!("{arch}/"),
        _ => String::new(),
    }
}

impl Nvcc<'_> {
    /// Asks nvcc how it would make each product of `module` in `folder`. `epilogue` is C++ that
    /// follows the source.
    pub fn compile(
        &self,
        group: &GroupPlan,
        module: &ModulePlan,
        epilogue: &str,
        folder: PathBuf,
    ) -> Result<(Compile, Remarks)> {
        let folder = Folder { path: folder, records_location: false };
        let mut compile = Compile {
            template: self.source_template(group, module, &folder),
            folder,
            products: Vec::new(),
            steps: Vec::new(),
            release: self.context.toolkit.release(),
        };
        let mut remarks = Remarks::default();
        for &product in &module.compiles {
            self.add_call(&Job { group, module, product }, epilogue, &mut compile, &mut remarks)?;
        }
        compile.steps = passes::apply(compile.steps, &compile.folder, compile.release);
        compile.after_ptxas();
        Ok((compile, remarks))
    }

    fn source_template(
        &self,
        group: &GroupPlan,
        module: &ModulePlan,
        folder: &Folder,
    ) -> StepTemplate {
        let metadata = self.context.root.join(&module.source).metadata();
        let template = self.template(group, module.source.display().to_string(), folder);
        StepTemplate { source_size: metadata.map_or(0, |file| file.len()), ..template }
    }

    /// Adds the steps of one call of nvcc, which are planned in a folder of their own.
    fn add_call(
        &self,
        job: &Job<'_>,
        epilogue: &str,
        compile: &mut Compile,
        remarks: &mut Remarks,
    ) -> Result<()> {
        let subfolder = subfolder(job);
        let product = invocation::product_file(job.product, self.context.platform);
        // Collecting the components drops the slash at the end.
        let mut graph = Graph::new(compile.folder.join(&subfolder).components().collect(), product);
        if !subfolder.is_empty() {
            std::fs::create_dir_all(&graph.folder.path).cannot("create", &graph.folder.path)?;
        }
        let template = self.source_template(job.group, job.module, &graph.folder);
        let (source, args) = self.compile_args(job, epilogue)?;
        let call = self.dry_run(args, &template, &graph)?;
        remarks.files.extend(self.named_files(&call.args, &graph.folder));
        let mut words = dryrun::command_lines(&call.dry_run).flat_map(|line| line.split(' '));
        graph.folder.records_location = words.any(records_location);
        compile.folder.records_location |= graph.folder.records_location;

        let inputs = self.compile_inputs(job, &source, &call);
        let mut steps = Vec::new();
        if self.is_timed(&call) {
            let mut step = self.plain_step(job, &call, &template, &inputs, &graph);
            let now = Digest::of(format!("{:?}", std::time::SystemTime::now()));
            step.depends_on.facts.push((Cause::Unpredictable, now));
            steps.push((Tool::Nvcc, step));
            remarks.fallback = Some(WhyPlain::Timed);
        } else if self.mode == Mode::Graph {
            match self.own_steps(&call, &template, &inputs, &graph) {
                Ok((own, warnings)) => {
                    steps = own;
                    remarks.warnings += &warnings;
                }
                Err(why) => remarks.fallback = Some(why),
            }
        }
        if steps.is_empty() {
            steps.push((Tool::Nvcc, self.plain_step(job, &call, &template, &inputs, &graph)));
        }

        let has_device_code = job.product != Product::HostObject;
        let mut ptx = BTreeMap::new();
        if has_device_code {
            ptx = ptx_files(job, &graph, &source, &call.dry_run);
        }
        for file in ptx.values() {
            // Plain nvcc leaves it in the folder.
            if !steps.iter().any(|(_, step)| step.outputs.contains(file)) {
                steps[0].1.outputs.push(file.clone());
            }
        }
        steps.extend(self.check_ptx(job, &ptx, &template, &graph.folder, remarks));

        for (tool, step) in steps {
            compile.steps.push((tool, step.moved_into(&subfolder)));
        }
        compile.products.push(format!("{subfolder}{product}"));
        if has_device_code {
            let list = format!("{subfolder}{}", kernels::FILE);
            let ptx_files = ptx.values().map(|file| format!("{subfolder}{file}")).collect();
            let step = template.task(kernels::list(ptx_files, list.clone()), None);
            compile.steps.push((Tool::Task, step.quiet()));
            compile.products.push(list);
        }
        Ok(())
    }

    /// Whether nvcc is to write its times to a file. It does that itself, and its dry run hides it.
    fn is_timed(&self, call: &Call) -> bool {
        let variables = FLAG_VARIABLES.iter().filter_map(|name| self.context.env.get(name));
        let mut words =
            call.args.iter().cloned().chain(variables.flat_map(|all| split_words(&all)));
        words.any(|word| {
            let option = word.split('=').next().unwrap_or_default();
            ["--fdevice-time-trace", "-fdevice-time-trace", "--time", "-time"].contains(&option)
        })
    }

    /// The steps that nvcc would run and its warnings, or why we cannot run them ourselves.
    fn own_steps(
        &self,
        call: &Call,
        template: &StepTemplate,
        inputs: &CompileInputs<'_>,
        graph: &Graph,
    ) -> Result<(ToolSteps, String), WhyPlain> {
        if self.context.platform.is_msvc() {
            return Err(WhyPlain::Msvc);
        }
        let transcript = dryrun::parse(&call.dry_run)?;
        inputs.host.ok_or(WhyPlain::NoIncludeFolders)?;
        let env = self.step_env(&graph.folder, &transcript.env);
        let template = StepTemplate { env, ..template.clone() };
        let mut steps = lower(&transcript, &template, inputs, &graph.folder)?;
        // `check-ptx` is our own such check.
        steps.retain(|(tool, step)| !is_syntax_check(*tool, step));
        if steps.last().is_none_or(|(_, last)| !last.outputs.contains(&graph.products[0])) {
            return Err(WhyPlain::NoOutput);
        }
        Ok((steps, transcript.remarks))
    }

    /// The one step in which nvcc itself compiles the file.
    fn plain_step(
        &self,
        job: &Job<'_>,
        call: &Call,
        template: &StepTemplate,
        inputs: &CompileInputs<'_>,
        graph: &Graph,
    ) -> Step {
        let target = job.product.arch().map(|arch| arch.to_string());
        let mut step = self.whole(Tool::Nvcc, target, call, template, graph);
        step.depends_on.tools.extend_from_slice(&inputs.libdevice);
        // nvcc keeps its preprocessed texts in the folder, under the names in its dry run.
        let kept = call.dry_run.split(['"', '/']).filter(|name| name.ends_with(".ii"));
        let texts = BTreeSet::from_iter(kept.chain([graph.products[0].as_str()]));
        let texts = texts.into_iter().map(String::from).collect();
        inputs.track_headers(&mut step, &graph.folder, "nvcc.d".into(), depfile::from_nvcc, texts);
        step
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
    ) -> ToolSteps {
        let options = job.module.options();
        let mut unchecked = files.clone();
        for (kind, arch) in job.images() {
            if kind != ImageKind::Ptx {
                unchecked.remove(&arch);
            }
        }
        if !options.check_ptx || unchecked.is_empty() {
            return Vec::new();
        }
        let on_path = || self.context.env.program("ptxas");
        let Some(ptxas) = self.context.toolkit.tool("ptxas").or_else(on_path) else {
            remarks.warnings += "the PTX was not checked, since there is no ptxas beside nvcc or on \
                                 PATH; `check-ptx = false` accepts that\n";
            return Vec::new();
        };

        let check = |(arch, ptx)| trial_assembly(&ptxas, arch, ptx, options.rdc, template, folder);
        unchecked.into_iter().map(|file| (Tool::Ptxas, check(file))).collect()
    }
}

/// A ptxas that shows the file `ptx` to be valid. Its cubin is not kept.
pub(crate) fn trial_assembly(
    ptxas: &Path,
    arch: Arch,
    ptx: String,
    is_relocatable: bool,
    template: &StepTemplate,
    folder: &Folder,
) -> Step {
    let mut step = template.step(Tool::Ptxas, ptxas.to_owned(), Some(arch.image(ImageKind::Ptx)));
    step.args = vec![format!("-arch=sm_{arch}"), "-m64".into()];
    if is_relocatable {
        step.args.push("--compile-only".into());
    }
    let cubin = folder.arg(&format!("check-{arch}.cubin"));
    step.args.extend([folder.arg(&ptx), "-o".into(), cubin]);
    step.inputs = vec![ptx];
    step.caching.ignores_names = true;
    step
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
pub(crate) fn records_location(word: &str) -> bool {
    let word = word.trim_matches(['"', '\'']);
    let is_debug_flag = word.strip_prefix("-g").is_some_and(|rest| {
        matches!(rest, "" | "1" | "2" | "3")
            || ["gdb", "dwarf", "line"].iter().any(|kind| rest.starts_with(kind))
    });
    is_debug_flag
        || ["-generate-line-info", "--generate-line-info", "-show-src", "--coverage"]
            .contains(&word)
}

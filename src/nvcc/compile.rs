//! The graph for one compile: nvcc's own steps where they are understood, or else nvcc itself.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::lower::{CompileInputs, StepTemplate, Tool, lower};
use super::{Job, Mode, Nvcc, depfile, dryrun, invocation, kernels, passes};
use crate::arch::{Arch, ImageKind};
use crate::engine::graph::{Graph, Program, Step};
use crate::error::Result;
use crate::plan::Product;
use crate::sys::files::children;

/// What the user should know about how a file was compiled.
#[derive(Debug, Default)]
pub(crate) struct Remarks {
    /// Why it went to plain nvcc, though the graph engine was asked for.
    pub fallback: Option<String>,
    /// nvcc's own warnings.
    pub warnings: String,
}

impl Nvcc<'_> {
    /// The steps that make `job`'s product in `folder`.
    pub fn compile(&self, job: &Job<'_>, folder: PathBuf) -> Result<(Graph, Remarks)> {
        let (root, toolkit) = (self.context.root, self.context.toolkit);
        let mut graph =
            Graph::new(folder, invocation::product_file(job.product, self.context.platform));
        let mut template =
            self.template(job.group, job.module.source.display().to_string(), &graph);
        template.source_size =
            root.join(&job.module.source).metadata().map_or(0, |file| file.len());
        let (source, args) = self.compile_args(job)?;
        let call = self.dry_run(args, &template, &graph)?;
        graph.folder.records_location = dryrun::command_lines(&call.dry_run)
            .flat_map(|line| line.split(' '))
            .any(records_location);

        let transcript = dryrun::parse(&call.dry_run);
        let is_host = |words: &&Vec<String>| {
            matches!(Tool::of(words), Some(Tool::Preprocessor | Tool::HostCompiler))
        };
        let host_command =
            transcript.iter().flat_map(|transcript| &transcript.commands).find(is_host);
        let preprocessor =
            host_command.and_then(|words| self.preprocessors.ask(words, &source, root));
        let include =
            job.module.options.include_folders().map(|folder| folder.display().to_string());
        let libdevice = transcript.as_ref().ok().and_then(|t| t.variable("NVVMIR_LIBRARY_DIR"));
        let inputs = CompileInputs {
            root,
            source: &source,
            search: preprocessor
                .as_ref()
                .map_or_else(|| Arc::new(include.collect()), |p| p.search.clone()),
            host: preprocessor.map(|preprocessor| preprocessor.identity),
            libdevice: children(
                &libdevice.map_or(toolkit.root().join("nvvm/libdevice"), PathBuf::from),
            ),
        };

        let mut remarks = Remarks::default();
        if self.mode == Mode::Graph {
            match self.own_steps(transcript, &template, &inputs, &graph) {
                Ok((steps, warnings)) => (graph.steps, remarks.warnings) = (steps, warnings),
                Err(why) => remarks.fallback = Some(why),
            }
        }
        if graph.steps.is_empty() {
            let target = job.product.arch().map(|arch| arch.to_string());
            let mut step = self.whole(Tool::Nvcc, target, &call, &template, &graph);
            step.tools.extend_from_slice(&inputs.libdevice);
            inputs.track_headers(&mut step, &graph.folder, "nvcc.d".into(), depfile::from_nvcc);
            graph.steps.push(step);
        }
        if job.product != Product::HostObject {
            self.read_ptx(&mut graph, job, &template, &source, &call.dry_run);
        }
        Ok((graph, remarks))
    }

    /// The steps that nvcc would run and its warnings, or why we cannot run them ourselves.
    fn own_steps(
        &self,
        transcript: Result<dryrun::Transcript, String>,
        template: &StepTemplate,
        inputs: &CompileInputs<'_>,
        graph: &Graph,
    ) -> Result<(Vec<Step>, String), String> {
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
        Ok((
            passes::apply(steps, &graph.folder, self.context.toolkit.release()),
            transcript.remarks,
        ))
    }

    /// Adds the steps that read the PTX. One lists its kernels. Others assemble each PTX that no
    /// cubin is made from, which nvcc would ship even if no driver could compile it.
    fn read_ptx(
        &self,
        graph: &mut Graph,
        job: &Job<'_>,
        template: &StepTemplate,
        source: &str,
        dry_run: &str,
    ) {
        let (images, options) = (job.images(), &job.module.options);
        let stem = Path::new(source).file_stem().unwrap_or_default().to_string_lossy();
        let ptx_of = |arch: Arch| match job.product {
            Product::Ptx(_) => Some(graph.products[0].clone()),
            _ => [format!("{stem}.compute_{arch}.ptx"), format!("{stem}.ptx")]
                .into_iter()
                .find(|name| dry_run.contains(name.as_str())),
        };
        let files = images.iter().filter_map(|&(_, arch)| Some((arch, ptx_of(arch)?)));
        let files = std::collections::BTreeMap::from_iter(files);
        let ptxas = self.context.toolkit.tool("ptxas").filter(|_| options.check_ptx);
        for (&arch, ptx) in &files {
            if !graph.makes(ptx) {
                // Plain nvcc leaves it in the folder.
                graph.steps[0].outputs.push(ptx.clone());
            }
            let is_assembled =
                images.iter().any(|&(kind, other)| kind != ImageKind::Ptx && other == arch);
            let Some(ptxas) = ptxas.clone().filter(|_| !is_assembled) else { continue };
            let mut args = vec![format!("-arch=sm_{arch}"), "-m64".into()];
            args.extend(options.rdc.then(|| "--compile-only".into()));
            let cubin = graph.folder.arg(&format!("check-{arch}.cubin"));
            args.extend([graph.folder.arg(ptx), "-o".into(), cubin]);
            let target = Some(arch.image(ImageKind::Ptx));
            let step = template.step(Tool::Ptxas, Program::External(ptxas), target);
            graph.steps.push(Step { args, inputs: vec![ptx.clone()], ignores_names: true, ..step });
        }
        graph.steps.push(kernels::step(template, files.into_values().collect()));
        graph.products.push(kernels::FILE.into());
    }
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

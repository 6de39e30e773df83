//! Builds the graph for one command: nvcc's own steps where they are understood, or else nvcc.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use super::lower::{self, Basis, Tool};
use super::{Engine, Job, Nvcc, depfile, dryrun, invocation, kernels, passes};
use crate::arch::ImageKind;
use crate::engine::graph::{Discovery, Graph, Label, Step};
use crate::error::{Error, Result};
use crate::plan::Product;
use crate::sys::digest::Digest;
use crate::sys::files::write_if_changed;
use crate::sys::process;
use crate::sys::sync::Locked;

const OPTIONS_FILE: &str = "nvcc-options.txt";

impl Nvcc<'_> {
    pub(super) fn compile_graph(
        &self,
        job: &Job<'_>,
        label: Label,
        source: &str,
        mut args: Vec<String>,
        folder: PathBuf,
    ) -> Result<Graph> {
        let (root, platform) = (self.context.root, self.context.platform);
        let product = invocation::product_file(job.product, platform);
        args.extend(invocation::into_folder(&folder, product));
        let mut graph = Graph { folder, products: vec![product.to_owned()], ..Graph::default() };
        let text = self.dry_run(&mut graph, &mut args, &label)?;
        graph.located =
            dryrun::command_lines(&text).flat_map(|line| line.split(' ')).any(records_location);

        let transcript = dryrun::parse(&text);
        let commands = transcript.iter().flat_map(|transcript| &transcript.commands);
        let mut host_commands = commands.filter(|words| {
            matches!(Tool::of(words), Some(Tool::Preprocessor | Tool::HostCompiler))
        });
        let behaviour =
            host_commands.next().and_then(|words| self.prober.probe(words, source, root));
        let own_folders = || {
            Arc::new(
                job.module
                    .options
                    .include
                    .iter()
                    .map(|folder| folder.display().to_string())
                    .collect(),
            )
        };
        let basis = Basis {
            step: self.base_step(label, &graph.folder, &[]),
            discovery: Discovery {
                depfile: "nvcc.d".into(),
                parse: depfile::from_nvcc,
                source: source.to_owned(),
                search: behaviour
                    .as_ref()
                    .map_or_else(own_folders, |behaviour| Arc::clone(&behaviour.search)),
            },
            host_facts: Vec::from_iter(
                behaviour.as_ref().map(|behaviour| ("the host compiler", behaviour.identity)),
            ),
            libdevice: self
                .libdevice(transcript.as_ref().ok().and_then(|t| t.variable("NVVMIR_LIBRARY_DIR"))),
            source_size: std::fs::metadata(root.join(&job.module.source))
                .map_or(0, |metadata| metadata.len()),
            has_host_code: job.product == Product::Object,
        };

        let split = match transcript {
            _ if self.engine == Engine::Nvcc => Err(None),
            _ if platform.is_msvc() => Err(Some("the graph engine does not drive MSVC".to_owned())),
            Ok(_) if behaviour.is_none() => {
                Err(Some("the host compiler does not list its include folders".to_owned()))
            }
            Ok(transcript) => self.split(&mut graph, &transcript, &basis).map_err(Some),
            Err(why) => Err(Some(why)),
        };
        if let Err(why) = split {
            self.fallbacks.locked().extend(why.map(|why| (basis.step.label.subject.clone(), why)));
            args.extend(
                ["-MD", "-MT", "out", "-MF", &format!("{}nvcc.d", graph.prefix())]
                    .map(String::from),
            );
            let mut step = self.whole(
                &graph,
                basis.step(Tool::Nvcc, basis.step.label.target.clone()),
                args,
                &text,
            );
            step.tools.extend(basis.libdevice.iter().cloned());
            step.facts.extend(basis.host_facts.iter().copied());
            step.discovery = Some(basis.discovery.clone());
            graph.steps = vec![step];
        }
        let last = graph.steps.len() - 1;
        self.check_ptx(&mut graph, job, &basis, source, &text);
        if job.product != Product::HostObject {
            graph.steps[last].finish = Some(kernels::survey);
            graph.steps[last].outputs.push(kernels::FILE.into());
            graph.products.push(kernels::FILE.into());
        }
        Ok(graph)
    }

    pub(super) fn link_graph(
        &self,
        mut graph: Graph,
        label: Label,
        mut args: Vec<String>,
        product: &str,
        tools: Vec<PathBuf>,
    ) -> Result<Graph> {
        args.extend(invocation::into_folder(&graph.folder, product));
        graph.products.push(product.to_owned());
        let label = Label { action: Tool::Link.name(), ..label };
        let text = self.dry_run(&mut graph, &mut args, &label)?;
        let mut step = self.whole(&graph, self.base_step(label, &graph.folder, &[]), args, &text);
        step.tools.extend(tools);
        step.tools.extend(self.context.toolkit.tool("nvlink"));
        graph.steps.push(step);
        Ok(graph)
    }

    fn base_step(&self, label: Label, folder: &Path, set_by_nvcc: &[(String, String)]) -> Step {
        let facts = vec![("a variable that the compilers read", self.variables)];
        Step { label, env: self.step_env(folder, set_by_nvcc), facts, ..Step::default() }
    }

    /// What nvcc says it would do. Moves `args` to a file first if they are too long for Windows.
    fn dry_run(&self, graph: &mut Graph, args: &mut Vec<String>, label: &Label) -> Result<String> {
        if let Some(text) = invocation::options_file(args, self.context.platform) {
            write_if_changed(&graph.folder.join(OPTIONS_FILE), text)?;
            *args = vec!["--options-file".into(), format!("{}{OPTIONS_FILE}", graph.prefix())];
        }
        let mut command = Command::new(&self.program);
        command
            .arg("--dryrun")
            .args(&*args)
            .current_dir(self.context.root)
            .envs(self.step_env(&graph.folder, &[]).iter().cloned());
        self.context.env.blank().iter().for_each(|name| _ = command.env_remove(name));
        let exit = process::run(command)?;
        if exit.status.success() {
            return Ok(exit.log);
        }
        let said: Vec<&str> = exit.log.lines().filter(|line| !line.starts_with("#$ ")).collect();
        let error = Error::compile(format!("nvcc refused the command for {}", label.subject));
        Err(error
            .with_diagnostics(said.join("\n"))
            .help("check `flags`, NVCC_PREPEND_FLAGS and NVCC_APPEND_FLAGS"))
    }

    fn split(
        &self,
        graph: &mut Graph,
        transcript: &dryrun::Transcript,
        basis: &Basis,
    ) -> Result<(), String> {
        let step = self.base_step(basis.step.label.clone(), &graph.folder, &transcript.env);
        lower::add(graph, transcript, &Basis { step, ..basis.clone() }, self.context.root)?;
        if graph.steps.last().is_none_or(|last| !last.outputs.contains(&graph.products[0])) {
            return Err("its dry run does not end with the output".into());
        }
        passes::apply(graph, self.context.toolkit.release());
        self.remarks.locked().push(transcript.remarks.clone());
        Ok(())
    }

    /// `step`, completed to run nvcc itself. The dry run stands for all that nvcc adds to `args`.
    fn whole(&self, graph: &Graph, mut step: Step, args: Vec<String>, dry_run: &str) -> Step {
        let (prefix, root) = (graph.prefix(), self.context.root);
        let folder = graph.folder.display().to_string();
        let portable = |line: &str| {
            line.replace(&folder, "@").replace(&format!("\"{}/", root.display()), "\"")
        };
        step.facts.push((
            "what nvcc would run",
            Digest::of_all(dryrun::command_lines(dry_run).map(portable)),
        ));
        step.tools = ["nvcc", "cicc", "ptxas", "fatbinary", "cudafe++"]
            .iter()
            .filter_map(|name| self.context.toolkit.tool(name))
            .collect();
        step.tools.push(self.host.clone());
        step.files = lower::named_files(&args, &prefix, root);
        step.files.retain(|file| *file != self.host);
        (step.inputs, step.outputs) = (graph.given.clone(), graph.products.clone());
        Step { program: self.program.clone(), args, ..step }
    }

    /// Assembles each PTX that no cubin is made from: nvcc ships it unread, even if no driver could
    /// ever compile it.
    fn check_ptx(
        &self,
        graph: &mut Graph,
        job: &Job<'_>,
        basis: &Basis,
        source: &str,
        dry_run: &str,
    ) {
        let (images, options) = (job.images(), &job.module.options);
        let Some(ptxas) = self.context.toolkit.tool("ptxas").filter(|_| options.check_ptx) else {
            return;
        };
        let is_alone =
            |arch| !images.iter().any(|&(kind, other)| kind != ImageKind::Ptx && other == arch);
        let stem = Path::new(source).file_stem().unwrap_or_default().to_string_lossy();
        let prefix = graph.prefix();
        for &(_, arch) in images.iter().filter(|&&(_, arch)| is_alone(arch)) {
            let names = [format!("{stem}.compute_{arch}.ptx"), format!("{stem}.ptx")];
            let ptx = names
                .into_iter()
                .find(|name| dry_run.contains(name.as_str()) && job.product != Product::Ptx(arch));
            let ptx = ptx.unwrap_or_else(|| graph.products[0].clone());
            if graph.producer(&ptx).is_none() {
                graph.steps[0].outputs.push(ptx.clone());
            }
            let mut args = vec![format!("-arch=sm_{arch}"), "-m64".into()];
            args.extend(options.rdc.then(|| "--compile-only".into()));
            args.extend([
                format!("{prefix}{ptx}"),
                "-o".into(),
                format!("{prefix}check-{arch}.cubin"),
            ]);
            let step = basis.step(Tool::Ptxas, Some(arch.image(ImageKind::Ptx)));
            graph.steps.push(Step {
                program: ptxas.clone(),
                args,
                inputs: vec![ptx],
                nameless: true,
                ..step
            });
        }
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

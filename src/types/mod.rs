//! Reads a source's interface from the compiler, for typed bindings.
//!
//! It has a graph of its own, since the API follows the manifest's targets and not those that are
//! built. The source is preprocessed for each, and one step then questions the front end.

mod constants;
mod cuda;
mod describe;
mod entries;
mod host;
mod host_compiler;
mod lowered;
mod macros;
mod plain;
mod probe;
mod read;
mod source;
mod values;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use self::host_compiler::HostChecker;
use self::read::{Order, Pass, ReadTypes};
use crate::arch::ImageKind;
use crate::cpp::regions;
use crate::engine::cause::Cause;
use crate::engine::graph::{Graph, HeaderSearch, Step};
use crate::error::{Error, IoContext, Result};
use crate::interface::{Interface, Role};
use crate::nvcc::compile::Remarks;
use crate::nvcc::steps::Tool;
use crate::nvcc::{Job, Nvcc, invocation};
use crate::plan::typing::Typing;
use crate::plan::{GroupPlan, ModulePlan, Product};
use crate::settings::sources;

const FILE: &str = "interface.json";
const HOST_TEXT: &str = "host.i";

impl Nvcc<'_> {
    /// The steps that write the interface of `module` in `folder`.
    pub fn types(
        &self,
        group: &GroupPlan,
        module: &ModulePlan,
        typing: &Typing,
        folder: PathBuf,
    ) -> Result<(Graph, Remarks)> {
        let mut graph = Graph::new(folder, FILE);
        let job = Job { group, module, product: Product::Ptx(typing.highest) };
        let template = self.template(group, module.source.display().to_string(), &graph.folder);
        let (source, args) = self.compile_args(&job)?;
        let call = self.dry_run(args.clone(), &template, &graph)?;
        let inputs = self.compile_inputs(&job, &source, &call);
        let nvcc = self.whole(Tool::Nvcc, None, &call, &template, &graph);
        // Debug information would only slow the front end down.
        let is_shared = |arg: &String| {
            !(["-ptx", "-x=cu", "-G", "-lineinfo", &source].contains(&&**arg)
                || arg.starts_with("-gencode="))
        };
        let shared = Vec::from_iter(args.into_iter().filter(is_shared));

        let mut passes = Vec::from_iter(typing.targets.iter().map(|&(arch, role)| Pass {
            arch,
            role,
            is_host: false,
        }));
        passes.extend(typing.has_host_code.then_some(Pass {
            arch: typing.highest,
            role: Role::Adds,
            is_host: true,
        }));
        let preprocess = |mut args: Vec<String>, output: String, target: String| {
            args.extend(["-E".into(), "-o".into(), graph.folder.arg(&output)]);
            let label = template.step(Tool::TypesPreprocessor, self.program.clone(), Some(target));
            let mut step = Step {
                label: label.label,
                cost: label.cost,
                args,
                outputs: vec![output.clone()],
                transient: true,
                ..nvcc.clone()
            };
            // nvcc writes no depfile beside preprocessed text, but that names its own files.
            step.headers = Some(HeaderSearch {
                depfile: output.clone(),
                parse: regions::files,
                texts: vec![output],
                scope: Arc::clone(&inputs.scope),
            });
            step.facts.extend(inputs.host.map(|host| (Cause::HostCompiler, host)));
            step
        };
        let is_msvc = self.context.platform.is_msvc();
        let mut steps = Vec::new();
        for (index, pass) in passes.iter().enumerate() {
            let mut args = [&["-x=cu".into()], &shared[..]].concat();
            args.extend(invocation::gencode(&[(ImageKind::Ptx, pass.arch)]));
            args.extend(pass.is_host.then(|| "-Xcompiler=-U__CUDA_ARCH__".into()));
            args.extend(
                (!typing.constants.is_empty())
                    .then(|| if is_msvc { "-Xcompiler=/d1PP" } else { "-Xcompiler=-dD" }.into()),
            );
            args.push(source.clone());
            let target =
                if pass.is_host { "the host".into() } else { pass.arch.image(ImageKind::Ptx) };
            steps.push(preprocess(args, format!("{index}.i"), target));
        }
        let host_compiler = HostChecker::new(self.context.host.family, self.context.platform);
        let has_host_text =
            typing.has_host_code && host_compiler.is_some() && sources::is_host(&module.source);
        if has_host_text {
            let (_, mut args) = self.compile_args(&Job { product: Product::HostObject, ..job })?;
            args.retain(|arg| arg != "-c");
            steps.push(preprocess(args, HOST_TEXT.into(), "the host compiler".into()));
        }
        graph.steps = steps;

        let order = Order {
            passes,
            constants: typing.constants.clone(),
            has_syntax_only: self.context.toolkit.grammar.knows(probe::SYNTAX_ONLY),
            host_compiler,
            host_text: has_host_text.then(|| HOST_TEXT.into()),
        };
        let text = serde_json::to_string(&order).map_err(|cause| Error::io(cause.to_string()))?;
        let mut step = template.step(Tool::Nvcc, self.program.clone(), None);
        step.args = [text].into_iter().chain(shared).collect();
        step.inputs = graph.steps.iter().flat_map(|step| step.outputs.clone()).collect();
        step.env = Arc::new([&step.env[..], &[("PWD".into(), self.context.root.into())]].concat());
        step.tools = [self.program.clone()].into_iter().chain(nvcc.tools).collect();
        step.facts = nvcc.facts;
        step.facts.extend(inputs.host.map(|host| (Cause::HostCompiler, host)));
        let remarks = Remarks { files: nvcc.files.clone(), ..Remarks::default() };
        let step = Step { outputs: vec![FILE.into()], files: nvcc.files, ..step };
        let Step { label, program, cost, .. } =
            template.task(ReadTypes { order, nvcc: step.clone() }, None);
        graph.steps.push(Step { label, program, cost, ..step });
        Ok((graph, remarks))
    }
}

/// The interface that a finished graph has as its product.
pub(crate) fn load(product: &Path) -> Result<Interface> {
    serde_json::from_slice(&std::fs::read(product).cannot("read", product)?)
        .map_err(|cause| Error::io(cause.to_string()))
}

//! Reads a source's interface from the compiler, for typed bindings.
//!
//! It has a graph of its own, since the API follows the manifest's targets and not those that are
//! built. The source is preprocessed for each, and one step then questions the front end.
//!
//! | File | Job |
//! |---|---|
//! | `task.rs` | That step: it reads each target's text, and joins the results |
//! | `device.rs`, `host.rs`, `constants.rs` | What there is to bind |
//! | `template.rs`, `instances.rs`, `membership.rs` | Families: their templates, their instances, and their kernels |
//! | `epilogue.rs`, `lookup.rs` | The C++ that follows a source and names those instances |
//! | `describe.rs`, `records.rs`, `values.rs` | The types and values of those things, and what to ask next |
//! | `front_end.rs`, `host_compiler.rs` | Put questions to the two compilers |

mod angles;
mod constants;
mod cuda;
mod describe;
mod device;
mod enumerators;
mod epilogue;
mod facts;
mod front_end;
mod host;
mod host_compiler;
mod instances;
mod lookup;
pub mod lowered;
mod macros;
mod membership;
mod messages;
mod patterns;
mod plain;
mod question;
mod records;
mod selection;
mod source;
mod task;
mod template;
mod values;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use self::front_end::{NvccCommand, SYNTAX_ONLY};
use self::host_compiler::HostChecker;
pub(crate) use self::instances::{Instances, name_instances};
use self::task::{Pass, ReadTypes};
use self::template::{ReadTemplates, Template};
use crate::arch::{Arch, ImageKind};
use crate::cpp::regions;
use crate::engine::cause::Cause;
use crate::engine::graph::{Folder, Graph, HeaderSearch, Step};
use crate::engine::headers::HeaderScope;
use crate::error::{Error, IoContext, Result};
use crate::interface::Role;
use crate::nvcc::compile::Remarks;
use crate::nvcc::steps::{StepTemplate, Tool};
use crate::nvcc::{Job, Nvcc, invocation};
use crate::plan::typing::Typing;
use crate::plan::{GroupPlan, ModulePlan, Product};
use crate::settings::sources;

const HOST_TEXT: &str = "host.i";

/// The steps that write the interface of `module` in `folder`.
pub(crate) fn graph(
    nvcc: &Nvcc<'_>,
    group: &GroupPlan,
    module: &ModulePlan,
    typing: &Typing,
    instances: &Instances,
    folder: PathBuf,
) -> Result<(Graph, Remarks)> {
    let context = &nvcc.context;
    let mut graph = Graph::new(folder, task::OUTPUT);
    let job = Job { group, module, product: Product::Ptx(typing.highest) };
    let epilogue = format!("{}{}", instances.code, instances.probes);
    let preprocessor = Preprocessor::new(nvcc, &job, &epilogue, &graph)?;
    let Preprocessor { source, shared_args, template, compile, .. } = &preprocessor;

    let passes = passes(typing);
    for pass in &passes {
        let mut args = pass_args(pass, shared_args);
        if !typing.constants.is_empty() {
            // These keep the `#define` lines in the text.
            let flag = if context.platform.is_msvc() { "/d1PP" } else { "-dD" };
            args.push(format!("-Xcompiler={flag}"));
        }
        args.push(source.clone());
        let target = if pass.is_host { "the host".into() } else { pass.arch.image(ImageKind::Ptx) };
        graph.steps.push(preprocessor.step(args, &pass.text, target));
    }
    let host_checker = HostChecker::new(context.host.kind, context.platform);
    let mut host_text = None;
    if typing.has_host_code && host_checker.is_some() && sources::is_host(&module.source) {
        let (_, mut args) = nvcc.compile_args(&Job { product: Product::HostObject, ..job }, "")?;
        args.retain(|arg| arg != "-c");
        graph.steps.push(preprocessor.step(args, HOST_TEXT, "the host compiler".into()));
        host_text = Some(HOST_TEXT.into());
    }

    let task = ReadTypes {
        subject: template.subject.clone(),
        command: NvccCommand {
            program: nvcc.program.clone(),
            args: shared_args.clone(),
            env: Arc::clone(&template.env),
            root: context.root.into(),
            has_syntax_only: context.toolkit.grammar.knows(SYNTAX_ONLY),
        },
        passes,
        constants: typing.constants.clone(),
        selection: typing.selection.clone(),
        families: instances.families.clone(),
        host_checker,
        host_text,
    };
    let mut step = template.task(task.into_task(), None);
    step.depends_on.tools = [vec![nvcc.program.clone()], compile.depends_on.tools.clone()].concat();
    step.depends_on.facts.clone_from(&compile.depends_on.facts);
    step.depends_on.files.clone_from(&compile.depends_on.files);
    graph.steps.push(step);
    Ok((graph, Remarks { files: compile.depends_on.files.clone(), ..Remarks::default() }))
}

/// The steps that write the templates of a source's families in `folder`, as `arch` has them.
pub(crate) fn templates_graph(
    nvcc: &Nvcc<'_>,
    job: &Job<'_>,
    arch: Arch,
    folder: PathBuf,
) -> Result<Graph> {
    let mut graph = Graph::new(folder, template::OUTPUT);
    let preprocessor = Preprocessor::new(nvcc, job, "", &graph)?;
    let pass = Pass { text: template::INPUT.into(), arch, role: Role::Adds, is_host: false };
    let mut args = pass_args(&pass, &preprocessor.shared_args);
    args.push(preprocessor.source.clone());
    graph.steps.push(preprocessor.step(args, &pass.text, "its families".into()));
    let subject = preprocessor.template.subject.clone();
    let task = ReadTemplates { subject, names: job.module.families.keys().cloned().collect() };
    graph.steps.push(preprocessor.template.task(task.into_task(), None));
    Ok(graph)
}

/// The step that preprocesses a source for `arch` into `output`, and the template for those after it.
pub(crate) fn preprocess(
    nvcc: &Nvcc<'_>,
    job: &Job<'_>,
    arch: Arch,
    output: &str,
    graph: &Graph,
) -> Result<(Step, StepTemplate)> {
    let preprocessor = Preprocessor::new(nvcc, job, "", graph)?;
    let pass = Pass { text: output.into(), arch, role: Role::Adds, is_host: false };
    let mut args = pass_args(&pass, &preprocessor.shared_args);
    args.push(preprocessor.source.clone());
    Ok((preprocessor.step(args, output, arch.image(ImageKind::Ptx)), preprocessor.template))
}

/// What the families of `module` add to it. `product` is that of its `templates_graph`, and
/// `unique` a word that no other source has.
pub(crate) fn instances(product: &Path, module: &ModulePlan, unique: &str) -> Result<Instances> {
    let templates: Vec<Template> = load(product)?;
    let mut instances = Instances::default();
    for ((name, family), template) in module.families.iter().zip(templates) {
        let place = format!("the family `{name}` in {}", module.source.display());
        instances.add(family, template, unique).map_err(|error| error.within(place))?;
    }
    Ok(instances)
}

/// A compile's arguments without its input, product and target. Debug information goes too, since
/// it would only slow the front end down.
fn shared_args(mut args: Vec<String>, source: &str) -> Vec<String> {
    let dropped = ["-ptx", "-x=cu", "-G", "-lineinfo", source];
    args.retain(|arg| !dropped.contains(&arg.as_str()) && !arg.starts_with("-gencode="));
    args
}

fn passes(typing: &Typing) -> Vec<Pass> {
    let mut passes = Vec::new();
    for &(arch, role) in &typing.targets {
        let text = format!("{}.i", passes.len());
        passes.push(Pass { text, arch, role, is_host: false });
    }
    if typing.has_host_code {
        let text = format!("{}.i", passes.len());
        passes.push(Pass { text, arch: typing.highest, role: Role::Adds, is_host: true });
    }
    passes
}

fn pass_args(pass: &Pass, shared_args: &[String]) -> Vec<String> {
    let mut args = vec!["-x=cu".into()];
    args.extend_from_slice(shared_args);
    args.extend(invocation::gencode(&[(ImageKind::Ptx, pass.arch)]));
    if pass.is_host {
        args.push("-Xcompiler=-U__CUDA_ARCH__".into());
    }
    args
}

/// Makes the steps that preprocess one source.
struct Preprocessor {
    program: PathBuf,
    /// The source as nvcc gets it.
    source: String,
    shared_args: Vec<String>,
    /// The step in which nvcc would compile the source. It never runs, but the others depend on
    /// the same tools, files and facts as it would.
    compile: Step,
    template: StepTemplate,
    folder: Folder,
    scope: Arc<HeaderScope>,
}

impl Preprocessor {
    fn new(nvcc: &Nvcc<'_>, job: &Job<'_>, epilogue: &str, graph: &Graph) -> Result<Self> {
        let subject = job.module.source.display().to_string();
        let template = nvcc.template(job.group, subject, &graph.folder);
        let (source, args) = nvcc.compile_args(job, epilogue)?;
        let call = nvcc.dry_run(args.clone(), &template, graph)?;
        let inputs = nvcc.compile_inputs(job, &source, &call);
        let mut compile = nvcc.whole(Tool::Nvcc, None, &call, &template, graph);
        compile.depends_on.facts.extend(inputs.host.map(|host| (Cause::HostCompiler, host)));
        Ok(Self {
            program: nvcc.program.clone(),
            shared_args: shared_args(args, &source),
            source,
            compile,
            template,
            folder: graph.folder.clone(),
            scope: inputs.scope,
        })
    }

    fn step(&self, mut args: Vec<String>, output: &str, target: String) -> Step {
        args.extend(["-E".into(), "-o".into(), self.folder.arg(output)]);
        // nvcc writes no depfile beside preprocessed text, but that names its own files.
        let headers = HeaderSearch {
            depfile: output.into(),
            parse: regions::files,
            texts: vec![output.into()],
            scope: Arc::clone(&self.scope),
        };
        let Step { label, cost, .. } =
            self.template.step(Tool::TypesPreprocessor, self.program.clone(), Some(target));
        let mut step =
            Step { label, cost, args, outputs: vec![output.into()], ..self.compile.clone() };
        step.depends_on.headers = Some(headers);
        step.transient()
    }
}

/// What a finished graph has as its product.
pub(crate) fn load<T: serde::de::DeserializeOwned>(product: &Path) -> Result<T> {
    serde_json::from_slice(&std::fs::read(product).cannot("read", product)?)
        .map_err(|cause| Error::io(cause.to_string()))
}

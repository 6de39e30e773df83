//! The step that reads a source's interface from its preprocessed text for each target.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use serde::{Deserialize, Serialize};

use super::describe::Describer;
use super::entries::Entry;
use super::host_compiler::HostChecker;
use super::lowered::Lowered;
use super::probe::{Depth, FrontEnd, Stub};
use super::source::{self, SourceText};
use super::{constants, host};
use crate::arch::Arch;
use crate::cpp::regions::Regions;
use crate::device::symbol::{parts, readable};
use crate::engine::graph::{Folder, Step, Task};
use crate::error::{Error, IoContext, Result};
use crate::interface::{self, Bindable, Interface, Kernel, Role, Signature, Variable};
use crate::logic;
use crate::sys::digest::Digest;
use crate::sys::text::find;

/// Each round reaches the types behind one more pointer.
const MAX_ROUNDS: usize = 24;

/// The step's first argument.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Order {
    /// One for each of the step's inputs.
    pub passes: Vec<Pass>,
    /// Names and globs.
    pub constants: Vec<String>,
    /// Whether nvcc can stop after its front end.
    pub has_syntax_only: bool,
    pub host_compiler: Option<HostChecker>,
    /// For a C++ source, one more input: its text as it is compiled, which is not as CUDA.
    pub host_text: Option<String>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Pass {
    pub arch: Arch,
    pub role: Role,
    /// Whether it is the text that the host compiler would get, with no `__CUDA_ARCH__`.
    pub is_host: bool,
}

#[derive(Debug)]
pub(super) struct ReadTypes {
    pub order: Order,
    /// nvcc, with the arguments and files of this source.
    pub nvcc: Step,
}

impl Task for ReadTypes {
    fn name(&self) -> &'static str {
        "read-types"
    }

    fn cost(&self) -> u64 {
        1500
    }

    fn inputs(&self) -> Vec<String> {
        self.nvcc.inputs.clone()
    }

    fn outputs(&self) -> Vec<String> {
        self.nvcc.outputs.clone()
    }

    fn key(&self) -> Digest {
        *logic::OF_TYPES
    }

    fn run(&self, folder: &Folder) -> Result<String> {
        run(&self.order, &self.nvcc, folder)?;
        Ok(String::new())
    }
}

fn run(order: &Order, step: &Step, folder: &Folder) -> Result<()> {
    let bug = |cause: serde_json::Error| Error::io(cause.to_string());
    let (mut each, mut seen) = (Vec::new(), BTreeSet::new());
    let read = |input: &String| -> Result<String> {
        let bytes = fs::read(folder.join(input)).cannot("read", input.as_ref())?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    };
    for (pass, input) in order.passes.iter().zip(&step.inputs) {
        let text = read(input)?;
        let regions = Regions::new(&text);
        // A macro that is defined as the target shows that in no text.
        let is_by_target = !order.constants.is_empty()
            && regions
                .outside_toolkit()
                .iter()
                .any(|(_, text)| find(text.as_bytes(), b"__CUDA_ARCH").is_some());
        if !seen.insert((
            source::identity(&regions),
            pass.is_host,
            is_by_target.then_some(pass.arch),
        )) {
            continue;
        }
        let (source, work) = (SourceText::new(&regions, pass.is_host), folder.join("probes"));
        let (system, lowered, answers) = (&regions.system, Lowered::default(), BTreeMap::new());
        let mut front_end = FrontEnd {
            step,
            folder: &work,
            arch: pass.arch,
            system,
            global: source.global(),
            has_syntax_only: order.has_syntax_only,
            lowered,
            answers,
        };
        if pass.is_host {
            let real_text = order.host_text.as_ref().map(read).transpose()?;
            let compiler = order.host_compiler.as_ref();
            let found = host::functions(&source, &mut front_end, compiler, real_text)?;
            each.push(("the host".to_owned(), pass.role, found));
        } else {
            let found = device(&source, &mut front_end, &order.constants)?;
            each.push((format!("compute_{}", pass.arch), pass.role, found));
        }
    }
    let merged =
        interface::across_targets(each, |name| order.constants.iter().any(|named| named == name))
            .map_err(|error| error.within(&step.label.subject))?;
    let output = folder.join(&step.outputs[0]);
    fs::write(&output, serde_json::to_vec(&merged).map_err(bug)?).cannot("write", &output)
}

/// Calls `describe` until it asks nothing new.
pub(super) fn settle(
    source: &SourceText<'_>,
    front_end: &mut FrontEnd<'_>,
    stub: &Stub,
    describe: impl Fn(&mut Describer<'_>) -> Interface,
) -> Result<Interface> {
    let mut text = None;
    for round in 0.. {
        let mut describer = Describer::new(&front_end.lowered, &front_end.answers, !source.is_host);
        let described = describe(&mut describer);
        let Describer { types, questions, .. } = describer;
        if questions.is_empty() || round == MAX_ROUNDS {
            return Ok(Interface { types, ..described });
        }
        front_end.ask(
            text.get_or_insert_with(|| source.text(true, Vec::new())),
            &stub.typedefs,
            questions,
        )?;
    }
    Ok(Interface::default())
}

fn device(
    source: &SourceText<'_>,
    front_end: &mut FrontEnd<'_>,
    patterns: &[String],
) -> Result<Interface> {
    let text = source.text(false, Vec::new());
    let stub = front_end.lower(&text, Depth::Ptx)?.map_err(|log| front_end.fault(log))?;
    let constants = constants::find(source, front_end, patterns)?;
    let variables = unregistered(source, &front_end.lowered, &stub);
    settle(source, front_end, &stub, |describer| {
        let lowered = describer.lowered;
        let mut found = Interface { variables: variables.clone(), ..Interface::default() };
        for (symbol, (name, spellings)) in &stub.kernels {
            // A library's kernels are launched by its own host code.
            let Some(function) = lowered.kernels.get(symbol) else { continue };
            let signature = describer
                .signature(function.parameters.as_deref(), spellings)
                .and_then(|signature| checked(signature, stub.entries.get(symbol), describer));
            let [max_threads, min_blocks] =
                [0, 1].map(|at| function.launch_bounds.get(at).copied());
            found.kernels.insert(
                symbol.clone(),
                Kernel { name: name.clone(), signature, max_threads, min_blocks },
            );
        }
        for (symbol, name) in &stub.variables {
            let Some(variable) = lowered.variables.get(symbol) else { continue };
            let ty = match symbol.contains("_GLOBAL__N_") {
                true => Err("it is in an anonymous namespace, so its symbol differs between \
                             builds"
                    .into()),
                // The inner brackets are for a `__managed__` variable, which has no plain `decltype`.
                false => describer.value(&variable.ty, &format!("decltype(({name}))")),
            };
            found.variables.insert(
                symbol.clone(),
                Variable {
                    name: name.trim_start_matches(':').to_owned(),
                    ty,
                    is_constant: variable.is_constant,
                },
            );
        }
        constants::describe(&constants, describer, &mut found);
        found
    })
}

/// The instances of variable templates that the stub lacks, as CUDA 12.9's does some.
fn unregistered(
    source: &SourceText<'_>,
    lowered: &Lowered,
    stub: &Stub,
) -> BTreeMap<String, Variable> {
    const WHY: &str = "this toolkit does not tell the host about it; instantiate it explicitly";
    let templates = source.variable_templates();
    let mut all = BTreeMap::new();
    for (symbol, variable) in &lowered.variables {
        let words = parts(symbol);
        let is_instance = templates.iter().any(|item| words.iter().any(|word| item.has(word)));
        // `_ZZ` starts a function's own variable.
        if is_instance && !symbol.starts_with("_ZZ") && !stub.variables.contains_key(symbol) {
            let name = readable(symbol);
            let is_constant = variable.is_constant;
            all.insert(symbol.clone(), Variable { name, ty: Err(WHY.into()), is_constant });
        }
    }
    all
}

/// `signature`, if the kernel's code takes as many bytes for each parameter as Rust would pass.
/// A kernel has no `entry` if the compiler dropped it as unused.
fn checked(
    signature: Signature,
    entry: Option<&Entry>,
    describer: &Describer<'_>,
) -> Bindable<Signature> {
    let Some(Entry { parameters: sizes, .. }) = entry else { return Ok(signature) };
    if sizes.len() != signature.parameters.len() {
        return Err(format!("its compiled code takes {} parameters", sizes.len()));
    }
    for (index, ((_, ty), &compiled)) in signature.parameters.iter().zip(sizes).enumerate() {
        let declared = ty.layout(&describer.types).map_or(0, |layout| layout.size);
        if declared != compiled {
            return Err(readable(&format!(
                "its parameter {} is a `{ty}` of {declared} bytes, but its compiled code takes \
                 {compiled}",
                index + 1
            )));
        }
    }
    Ok(signature)
}

//! The step that reads a source's interface from its preprocessed text for each target.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use serde::{Deserialize, Serialize};

use super::describe::Describer;
use super::lowered::Lowered;
use super::probe::{BY_PLACE, FrontEnd, Stub};
use super::source::{self, Source, TWIN};
use crate::arch::Arch;
use crate::cpp::regions::Regions;
use crate::cpp::tokens;
use crate::engine::graph::{Folder, Step};
use crate::error::{Error, IoContext, Result};
use crate::interface::arrange::passes_as_c;
use crate::interface::{self, Bindable, Interface, Kernel, Role, Signature, Type, Variable};
use crate::sys::text::find;

/// Each round reaches the types behind one more pointer.
const MAX_ROUNDS: usize = 24;

/// The step's first argument.
#[derive(Serialize, Deserialize)]
pub(super) struct Order {
    /// One for each of the step's inputs.
    pub passes: Vec<Pass>,
    /// Names and globs.
    pub constants: Vec<String>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Pass {
    pub arch: Arch,
    pub role: Role,
    /// Whether it is the text that the host compiler would get, with no `__CUDA_ARCH__`.
    pub is_host: bool,
}

pub(super) fn run(step: &Step, folder: &Folder) -> Result<()> {
    let bug = |cause: serde_json::Error| Error::io(cause.to_string());
    let order: Order = serde_json::from_str(&step.args[0]).map_err(bug)?;
    let (mut each, mut seen) = (Vec::new(), BTreeSet::new());
    for (pass, input) in order.passes.iter().zip(&step.inputs) {
        let bytes = fs::read(folder.join(input)).cannot("read", input.as_ref())?;
        let text = String::from_utf8_lossy(&bytes);
        let regions = Regions::new(&text);
        // A macro that is defined as the target shows that in no text.
        let is_by_target = !order.constants.is_empty()
            && regions
                .outside_toolkit()
                .any(|(_, text)| find(text.as_bytes(), b"__CUDA_ARCH").is_some());
        if !seen.insert((
            source::identity(&regions),
            pass.is_host,
            is_by_target.then_some(pass.arch),
        )) {
            continue;
        }
        let (source, work) = (Source::new(&regions, pass.is_host), folder.join("probes"));
        let (system, lowered, answers) = (&regions.system, Lowered::default(), BTreeMap::new());
        let mut front_end = FrontEnd {
            step,
            folder: &work,
            arch: pass.arch,
            system,
            global: source.global(),
            lowered,
            answers,
        };
        each.push(match pass.is_host {
            true => ("the host".to_owned(), pass.role, host(&source, &mut front_end)?),
            false => (
                format!("compute_{}", pass.arch),
                pass.role,
                device(&source, &mut front_end, &order.constants)?,
            ),
        });
    }
    let merged =
        interface::across_targets(each, |name| order.constants.iter().any(|named| named == name))
            .map_err(|error| error.within(&step.label.subject))?;
    let output = folder.join(&step.outputs[0]);
    fs::write(&output, serde_json::to_vec(&merged).map_err(bug)?).cannot("write", &output)
}

/// Calls `describe` until it asks nothing new.
fn settle(
    source: &Source<'_>,
    front_end: &mut FrontEnd<'_>,
    stub: &Stub,
    describe: impl Fn(&mut Describer<'_>, &Lowered) -> Interface,
) -> Result<Interface> {
    let mut text = None;
    for round in 0.. {
        let mut describer = Describer::new(&front_end.lowered, &front_end.answers);
        let described = describe(&mut describer, &front_end.lowered);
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
    source: &Source<'_>,
    front_end: &mut FrontEnd<'_>,
    patterns: &[String],
) -> Result<Interface> {
    let stub =
        front_end.lower(&source.text(false, Vec::new()))?.map_err(|log| front_end.fault(log))?;
    let constants = constants(source, front_end, patterns)?;
    settle(source, front_end, &stub, |describer, lowered| {
        let mut found = Interface::default();
        for (symbol, (name, spellings)) in &stub.kernels {
            // A library's kernels are launched by its own host code.
            let Some(function) = lowered.kernels.get(symbol) else { continue };
            let signature = describer.signature(function.parameters.as_deref(), spellings);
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
        found.constants = constants
            .iter()
            .map(|(name, expression)| {
                (name.clone(), expression.clone().and_then(|text| describer.constant(&text)))
            })
            .collect();
        found
    })
}

/// The constants that `patterns` match, each with the C++ that gives its value.
fn constants(
    source: &Source<'_>,
    front_end: &FrontEnd<'_>,
    patterns: &[String],
) -> Result<BTreeMap<String, Bindable<String>>> {
    if patterns.is_empty() {
        return Ok(BTreeMap::new());
    }
    let is_named = |name: &str| patterns.iter().any(|pattern| pattern == name);
    let globs = Vec::from_iter(patterns.iter().flat_map(|pattern| glob::Pattern::new(pattern)));
    let fits = |name: &str| {
        globs.iter().any(|glob| {
            glob.matches(name) || name.rsplit("::").next().is_some_and(|last| glob.matches(last))
        })
    };
    let variables = source.constants();
    let is_other = |name: &&String| {
        source.mentions(name)
            && !variables.iter().any(|known| known.ends_with(&format!("::{name}")))
    };
    let names = variables.iter().filter(|name| fits(name)).chain(patterns.iter().filter(is_other));
    let mut all = BTreeMap::from_iter(names.map(|name| (name.clone(), Ok(name.clone()))));

    let (defines, macros) = source.macros();
    let macros = Vec::from_iter(
        macros
            .into_iter()
            .filter(|&(name, is_own)| is_named(name) || (is_own && fits(name)))
            .map(|(name, _)| name),
    );
    let values =
        if macros.is_empty() { Vec::new() } else { front_end.expand(&defines, &macros)? };
    for (name, value) in macros.into_iter().zip(values) {
        // Anything but one whole expression could derail the questions after it.
        let wrapped = format!("({value}) end");
        let tokens = tokens::all(&wrapped);
        let is_whole = tokens.len() > 3
            && tokens::after_group(&tokens, 0) == tokens.len() - 1
            && tokens::split_commas(tokens::inside(&tokens, 0)).len() == 1
            && !tokens.iter().any(|token| token.text == ";");
        all.insert(
            name.to_owned(),
            match is_whole {
                _ if value.contains(BY_PLACE) => {
                    Err("its value depends on where or when it is used".into())
                }
                true => Ok(value),
                false => Err("it is not one expression".into()),
            },
        );
    }
    Ok(all)
}

/// The front end describes only device code, so each host function gets a kernel as its twin.
fn host(source: &Source<'_>, front_end: &mut FrontEnd<'_>) -> Result<Interface> {
    let mut twins = source.host_functions();
    let mut stub = Stub::default();
    let mut why_none = "it takes `...`, or a type that CUDA's front end cannot describe";
    while twins.values().any(Option::is_some) {
        match front_end.lower(&source.text(true, twins.values().flatten().cloned().collect()))? {
            Ok(lowered) => {
                stub = lowered;
                break;
            }
            Err(log) => {
                // A message quotes its line. If it blames no twin, the text is not for this front end.
                let blamed = Vec::from_iter(
                    twins.keys().copied().filter(|name| log.contains(&format!("{TWIN}{name}("))),
                );
                if blamed.is_empty() {
                    why_none = "CUDA's front end cannot read the host code of its file";
                }
                twins
                    .iter_mut()
                    .filter(|(name, _)| blamed.is_empty() || blamed.contains(name))
                    .for_each(|(_, twin)| *twin = None);
            }
        }
    }
    settle(source, front_end, &stub, |describer, lowered| {
        let mut describe = |name: &str| {
            let twin = stub
                .kernels
                .iter()
                .find(|(_, (twin, _))| twin.rsplit_once(TWIN).is_some_and(|(_, own)| own == name));
            let (symbol, (_, spellings)) = twin.ok_or(why_none)?;
            let parameters =
                lowered.kernels.get(symbol).and_then(|function| function.parameters.as_deref());
            let mut parameters = describer.signature(parameters, spellings)?.parameters;
            let result = match parameters.remove(0) {
                (_, Type::Pointer { to, .. })
                    if *to != Type::Void || spellings[0].starts_with("void") =>
                {
                    *to
                }
                _ => return Err("its result could not be read".to_owned()),
            };
            let passes = |ty: &Type| passes_as_c(ty, &describer.types);
            match parameters.iter().all(|(_, ty)| passes(ty)) && passes(&result) {
                true => Ok(Signature { parameters, result }),
                false => Err("it takes or returns by value a type that Rust cannot pass as C++ \
                              does"
                    .into()),
            }
        };
        Interface {
            functions: twins.keys().map(|name| (name.to_string(), describe(name))).collect(),
            ..Interface::default()
        }
    })
}

//! The `extern "C"` host functions of a source.
//!
//! The front end describes only device code, so each function gets a kernel as its twin. The host
//! compiler has rules of its own, so it then checks what the front end said.

use std::collections::BTreeMap;

use super::describe::Describer;
use super::host_compiler::HostChecker;
use super::probe::{Answer, Depth, FrontEnd, Stub};
use super::read::settle;
use super::source::{HostFunction, SourceText, TWIN};
use crate::device::symbol::readable;
use crate::error::Result;
use crate::interface::arrange::passes_as_c;
use crate::interface::{Bindable, Definition, Interface, Signature, Type};

type Types = BTreeMap<String, Definition>;

/// A twin's symbol, and its parameters' types in C++.
type Twin<'a> = (&'a String, &'a Vec<String>);

/// `real_text` is what the host compiler gets, if that is not the text of `source`.
pub(super) fn functions(
    source: &SourceText<'_>,
    front_end: &mut FrontEnd<'_>,
    compiler: Option<&HostChecker>,
    real_text: Option<String>,
) -> Result<Interface> {
    let mut functions = source.host_functions();
    let stub = lower_twins(source, front_end, &mut functions)?;
    let twins =
        BTreeMap::from_iter(stub.kernels.iter().filter_map(|(symbol, (name, types))| {
            Some((name.rsplit_once(TWIN)?.1, (symbol, types)))
        }));
    let describe = |describer: &mut Describer<'_>| {
        let mut found = Interface::default();
        for (&name, function) in &functions {
            let signature = match (&function.twin, twins.get(name)) {
                (Err(why), _) => Err(why.clone()),
                (_, Some(&twin)) => signature(describer, twin),
                (_, None) => Err("CUDA's front end does not describe it".into()),
            };
            found.functions.insert(name.to_owned(), signature);
        }
        found
    };
    let mut found = settle(source, front_end, &stub, describe)?;
    let Some(compiler) = compiler.filter(|_| found.functions.values().any(Result::is_ok)) else {
        return Ok(found);
    };

    let callable = BTreeMap::from_iter(twins.iter().filter_map(|(&name, (_, types))| {
        Some((name, HostChecker::callable(&functions.get(name)?.path, types)))
    }));
    let text = real_text.unwrap_or_else(|| source.text(true, Vec::new()));
    let more = callable.values().cloned().collect();
    let answers = compiler.ask(front_end, &text, &stub.typedefs, more)?;
    let mut describer = Describer::new(&front_end.lowered, &answers, false);
    let real = describe(&mut describer).functions;
    let disputed = disputed(&found.types, &describer.types);
    for (name, function) in &mut found.functions {
        let Ok(signature) = &function else { continue };
        let culprit = signature.types().find_map(|ty| disputed.get(ty.leaf().name()?));
        let answer = callable.get(&**name).and_then(|question| answers.get(question));
        if let Some(culprit) = culprit {
            *function = Err(format!(
                "the host compiler lays `{}` out otherwise than CUDA's front end, as happens \
                 with `#ifdef __CUDACC__` or a flag such as -fshort-enums",
                readable(culprit)
            ));
        } else if real[name] != *function || !matches!(answer, Some(Answer::Numbers(_))) {
            *function = Err("the host compiler gives it other types than CUDA's front end, or \
                             another calling convention than C's"
                .into());
        }
    }
    found.types.retain(|name, _| !disputed.contains_key(name));
    Ok(found)
}

/// Has the front end read the twins. Each that it refuses is replaced by the reason.
fn lower_twins(
    source: &SourceText<'_>,
    front_end: &mut FrontEnd<'_>,
    functions: &mut BTreeMap<&str, HostFunction>,
) -> Result<Stub> {
    loop {
        let twins = Vec::from_iter(functions.values().flat_map(|function| function.twin.clone()));
        if twins.is_empty() {
            return Ok(Stub::default());
        }
        let log = match front_end.lower(&source.text(true, twins), Depth::FrontEnd)? {
            Ok(stub) => return Ok(stub),
            Err(log) => log,
        };
        // A message quotes its line. If it blames no twin, the text is not for this front end.
        let mut open = Vec::from_iter(functions.iter_mut().filter(|(_, own)| own.twin.is_ok()));
        let is_blamed = |name: &str| log.contains(&format!("{TWIN}{name}("));
        let why = if open.iter().any(|(name, _)| is_blamed(name)) {
            open.retain(|(name, _)| is_blamed(name));
            "it has a type that CUDA's front end cannot describe".to_owned()
        } else {
            let first = log.lines().find_map(|line| Some(line.split_once("error: ")?.1));
            format!(
                "CUDA's front end cannot read the host code of {} ({})",
                front_end.step.label.subject,
                first.unwrap_or("it gives no reason")
            )
        };
        for (_, function) in open {
            function.twin = Err(why.clone());
        }
    }
}

fn signature(describer: &mut Describer<'_>, (symbol, spellings): Twin<'_>) -> Bindable<Signature> {
    let lowered = describer.lowered;
    let parameters = lowered.kernels.get(symbol).and_then(|twin| twin.parameters.as_deref());
    let mut parameters = describer.signature(parameters, spellings)?.parameters.into_iter();
    let result = match parameters.next() {
        Some((_, Type::Pointer { to, .. }))
            if *to != Type::Void || spellings[0].starts_with("void") =>
        {
            *to
        }
        _ => return Err("its result could not be read".into()),
    };
    let signature = Signature { parameters: parameters.collect(), result };
    if let Some(ty) = signature.types().find(|ty| !passes_as_c(ty, &describer.types)) {
        let why =
            format!("it takes or returns `{ty}` by value, which Rust cannot pass as C++ does");
        return Err(readable(&why));
    }
    Ok(signature)
}

/// The types that the two compilers disagree on, and those that hold or point to one. Each comes
/// with the one that is at fault.
fn disputed(guessed: &Types, real: &Types) -> BTreeMap<String, String> {
    let mut users: BTreeMap<&String, Vec<&String>> = BTreeMap::new();
    let mut next = Vec::new();
    for (name, guess) in guessed {
        for used in guess.fields().iter().filter_map(|field| field.ty.leaf().name()) {
            users.entry(used).or_default().push(name);
        }
        let is_same = |real: &Definition| real.layout == guess.layout && real.shape == guess.shape;
        if !real.get(name).is_some_and(is_same) {
            next.push((name, name));
        }
    }
    let mut disputed = BTreeMap::new();
    while let Some((name, culprit)) = next.pop() {
        if !disputed.contains_key(name) {
            disputed.insert(name.clone(), culprit.clone());
            next.extend(users.get(name).into_iter().flatten().map(|&user| (user, culprit)));
        }
    }
    disputed
}

//! The `extern "C"` host functions of a source.
//!
//! The front end describes only device code, so each function gets a proxy: a kernel with its
//! types. The host compiler has rules of its own, so it then checks the answers.

use std::collections::BTreeMap;

use super::describe::Describer;
use super::front_end::{Depth, FrontEnd, Registered};
use super::host_compiler::HostChecker;
use super::question::Answer;
use super::source::{HostFunction, PROXY};
use crate::cpp::stub;
use crate::device::symbol::readable;
use crate::error::Result;
use crate::interface::arrange::passes_as_c;
use crate::interface::{Bindable, Definition, Interface, Reason, Signature, Type};

type Definitions = BTreeMap<String, Definition>;

/// The kernel that stands in for a host function.
struct Proxy<'a> {
    /// In its stable form.
    symbol: &'a str,
    kernel: &'a stub::Kernel,
}

/// `real_text` is what the host compiler gets, if that is not the front end's text.
pub(super) fn interface(
    front_end: &mut FrontEnd<'_>,
    checker: Option<&HostChecker>,
    real_text: Option<String>,
) -> Result<Interface> {
    let source = front_end.source;
    let mut functions = source.host_functions();
    let selection = front_end.selection;
    functions.retain(|name, function| selection.binds(name) || selection.binds(&function.path));
    let registered = lower_proxies(front_end, &mut functions)?;
    let mut proxies = BTreeMap::new();
    for (symbol, kernel) in &registered.kernels {
        if let Some((_, name)) = kernel.name.rsplit_once(PROXY) {
            proxies.insert(name, Proxy { symbol, kernel });
        }
    }
    let mut found = front_end.describe_fully(&registered.typedefs, |describer| Interface {
        functions: signatures(&functions, &proxies, describer),
        ..Interface::default()
    })?;
    let Some(checker) = checker else { return Ok(found) };
    if found.functions.values().all(Result::is_err) {
        return Ok(found);
    }

    // The same description again, from the host compiler's answers.
    let mut callable = BTreeMap::new();
    for (&name, proxy) in &proxies {
        if let Some(function) = functions.get(name) {
            callable.insert(name, HostChecker::callable(&function.path, &proxy.kernel.parameters));
        }
    }
    let text = real_text.unwrap_or_else(|| source.without_bodies(Vec::new()));
    let more = callable.values().cloned().collect();
    let answers = checker.ask(front_end, &text, &registered.typedefs, more)?;
    let mut describer = front_end.describer(&answers);
    let real = signatures(&functions, &proxies, &mut describer);

    let disputed = disputed(&found.types, &describer.types);
    for (name, function) in &mut found.functions {
        let Ok(signature) = &function else { continue };
        let culprit = signature.types().find_map(|ty| disputed.get(ty.leaf().name()?));
        let answer = callable.get(&**name).and_then(|question| answers.get(question));
        if let Some(culprit) = culprit {
            *function = Err(Reason::OtherHostLayout { ty: readable(culprit) });
        } else if ignoring_sign_of_char(&real[name]) != ignoring_sign_of_char(function)
            || !matches!(answer, Some(Answer::Numbers(_)))
        {
            *function = Err(Reason::OtherHostSignature);
        } else {
            function.clone_from(&real[name]);
        }
    }
    found.types.retain(|name, _| !disputed.contains_key(name));
    Ok(found)
}

/// `-funsigned-char` reaches only the host compiler, which is what builds host functions.
fn ignoring_sign_of_char(function: &Bindable<Signature>) -> Option<Vec<Type>> {
    let mut types = Vec::from_iter(function.as_ref().ok()?.types().cloned());
    types.iter_mut().for_each(Type::make_char_unsigned);
    Some(types)
}

fn signatures(
    functions: &BTreeMap<&str, HostFunction>,
    proxies: &BTreeMap<&str, Proxy<'_>>,
    describer: &mut Describer<'_>,
) -> BTreeMap<String, Bindable<Signature>> {
    let mut all = BTreeMap::new();
    for (&name, function) in functions {
        let signature = match (&function.proxy, proxies.get(name)) {
            (Err(why), _) => Err(why.clone()),
            (_, Some(proxy)) => signature(describer, proxy),
            (_, None) => Err(Reason::NotDescribed),
        };
        all.insert(name.to_owned(), signature);
    }
    all
}

/// Has the front end read the proxies. Each that it refuses is replaced by the reason.
fn lower_proxies(
    front_end: &mut FrontEnd<'_>,
    functions: &mut BTreeMap<&str, HostFunction>,
) -> Result<Registered> {
    loop {
        let proxies =
            Vec::from_iter(functions.values().flat_map(|function| function.proxy.clone()));
        if proxies.is_empty() {
            return Ok(Registered::default());
        }
        let text = front_end.source.without_bodies(proxies);
        let log = match front_end.lower(&text, Depth::FrontEnd)? {
            Ok(registered) => return Ok(registered),
            Err(log) => log,
        };
        // A message quotes its line. If it blames no proxy, the text is not for this front end.
        let mut open = Vec::from_iter(functions.iter_mut().filter(|(_, own)| own.proxy.is_ok()));
        let is_blamed = |name: &str| log.contains(&format!("{PROXY}{name}("));
        let why = if open.iter().any(|(name, _)| is_blamed(name)) {
            open.retain(|(name, _)| is_blamed(name));
            Reason::TypeNotDescribed
        } else {
            let first = log.lines().find_map(|line| Some(line.split_once("error: ")?.1));
            Reason::UnreadHostCode {
                source: front_end.subject.into(),
                message: first.unwrap_or("it gives no reason").into(),
            }
        };
        for (_, function) in open {
            function.proxy = Err(why.clone());
        }
    }
}

fn signature(describer: &mut Describer<'_>, proxy: &Proxy<'_>) -> Bindable<Signature> {
    let spellings = &proxy.kernel.parameters;
    let lowered = describer.lowered;
    let parameters = lowered.kernels.get(proxy.symbol).and_then(|own| own.parameters.as_deref());
    let mut parameters = describer.signature(parameters, spellings)?.parameters.into_iter();
    // The proxy's first parameter points to the result. A type that could not be read is `Void` too.
    let result = match parameters.next() {
        Some((_, Type::Pointer { to, .. }))
            if *to != Type::Void || spellings[0].starts_with("void") =>
        {
            *to
        }
        _ => return Err(Reason::UnreadResult),
    };
    let signature = Signature { parameters: parameters.collect(), result };
    if let Some(ty) = signature.types().find(|ty| !passes_as_c(ty, &describer.types)) {
        return Err(Reason::NotPassedAsC { ty: readable(&ty.to_string()) });
    }
    Ok(signature)
}

/// The types that the two compilers disagree on, and those that hold or point to one. Each comes
/// with the one that is at fault.
fn disputed(guessed: &Definitions, real: &Definitions) -> BTreeMap<String, String> {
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

//! The kernels, variables and constants of a source, for one target.

use std::collections::BTreeMap;

use super::constants;
use super::describe::Describer;
use super::front_end::{Depth, FrontEnd, Registered};
use super::instances::FamilyQuery;
use super::lowered::Lowered;
use super::membership::{self, KernelName};
use super::source::SourceText;
use crate::device::ptx::Entry;
use crate::device::symbol::{self, parts, readable};
use crate::error::Result;
use crate::interface::{Bindable, Interface, Kernel, Reason, Signature, Variable};

/// `patterns` are the group's `constants`.
pub(super) fn interface(
    front_end: &mut FrontEnd<'_>,
    patterns: &[String],
    families: &[FamilyQuery],
) -> Result<Interface> {
    let source = front_end.source;
    let text = source.with_instantiating_bodies();
    let mut registered = front_end.lower(&text, Depth::Ptx)?.map_err(|log| front_end.fault(log))?;
    let selection = front_end.selection;
    let is_in_family = |name: &str| {
        let path = KernelName::new(name).path;
        families.iter().any(|family| family.template.path() == path)
    };
    registered
        .kernels
        .retain(|_, kernel| selection.binds(&kernel.name) || is_in_family(&kernel.name));
    let constants = constants::find(source, front_end, patterns)?;
    let unregistered = unregistered(source, &front_end.lowered, &registered);
    front_end.describe_fully(&registered.typedefs, |describer| {
        let mut found = Interface {
            kernels: kernels(&registered, describer),
            variables: unregistered.clone(),
            ..Interface::default()
        };
        found.variables.extend(variables(&registered, describer));
        for family in families {
            membership::of_template(family, describer, &mut found);
        }
        membership::of_suffixes(&selection.suffixes, describer, &mut found);
        constants::describe(&constants, describer, &mut found);
        found
    })
}

fn kernels(registered: &Registered, describer: &mut Describer<'_>) -> BTreeMap<String, Kernel> {
    let mut all = BTreeMap::new();
    for (symbol, in_cpp) in &registered.kernels {
        // A library's kernels are launched by its own host code.
        let Some(lowered) = describer.lowered.kernels.get(symbol) else { continue };
        let signature = describer
            .signature(lowered.parameters.as_deref(), &in_cpp.parameters)
            .and_then(|signature| checked(signature, registered.entries.get(symbol), describer));
        let kernel = Kernel {
            name: in_cpp.name.clone(),
            signature,
            max_threads: lowered.launch_bounds.first().copied(),
            min_blocks: lowered.launch_bounds.get(1).copied(),
            with_enumerators: describer.with_enumerators(&in_cpp.name),
            families: Vec::new(),
            shared_memory: None,
        };
        all.insert(symbol.clone(), kernel);
    }
    all
}

fn variables(registered: &Registered, describer: &mut Describer<'_>) -> BTreeMap<String, Variable> {
    let mut all = BTreeMap::new();
    for (symbol, in_cpp) in &registered.variables {
        let Some(lowered) = describer.lowered.variables.get(symbol) else { continue };
        let ty = if symbol::is_anonymous(symbol) {
            Err(Reason::AnonymousNamespace)
        } else {
            // The inner brackets are for a `__managed__` variable, which has no plain `decltype`.
            describer.value(&lowered.ty, &format!("decltype(({}))", in_cpp.name))
        };
        let name = in_cpp.name.trim_start_matches(':').to_owned();
        all.insert(symbol.clone(), Variable { name, ty, is_constant: lowered.is_constant });
    }
    all
}

/// The instances of variable templates that the stub lacks, as CUDA 12.9's does some.
fn unregistered(
    source: &SourceText<'_>,
    lowered: &Lowered,
    registered: &Registered,
) -> BTreeMap<String, Variable> {
    let templates = source.variable_templates();
    let mut all = BTreeMap::new();
    for (symbol, variable) in &lowered.variables {
        let words = parts(symbol);
        let is_instance = templates.iter().any(|item| words.iter().any(|word| item.has(word)));
        if is_instance && !symbol::is_local(symbol) && !registered.variables.contains_key(symbol) {
            let name = readable(symbol);
            let is_constant = variable.is_constant;
            all.insert(
                symbol.clone(),
                Variable { name, ty: Err(Reason::Unregistered), is_constant },
            );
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
        return Err(Reason::ParameterCount { compiled: sizes.len() });
    }
    for (index, ((_, ty), &compiled)) in signature.parameters.iter().zip(sizes).enumerate() {
        let declared = ty.layout(&describer.types).map_or(0, |layout| layout.size);
        if declared != compiled {
            let ty = readable(&ty.to_string());
            return Err(Reason::ParameterSize { number: index + 1, ty, declared, compiled });
        }
    }
    Ok(signature)
}

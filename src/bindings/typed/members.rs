//! Names the kernels and variables of one source.

use std::collections::BTreeMap;

use super::names::{self, Name, Scope};
use super::types::Types;
use crate::interface::{Interface, Kernel, Type, Variable};
use crate::sys::text::join;

pub(super) struct NamedKernel<'a> {
    pub symbol: &'a str,
    pub kernel: &'a Kernel,
    pub method: Name,
    pub constant: Name,
    /// `None` if its parameters are not bound.
    pub pack: Option<Name>,
}

pub(super) struct NamedVariable<'a> {
    pub symbol: &'a str,
    pub variable: &'a Variable,
    pub ty: &'a Type,
    pub method: Name,
    pub constant: Name,
}

/// The scope has all the names that the source's type has so far.
pub(super) fn all<'a>(
    interface: &'a Interface,
    types: &Types,
) -> (Vec<NamedKernel<'a>>, Vec<NamedVariable<'a>>, Scope) {
    let mut members = Scope::new("load module function __IMAGES");
    let mut packs = Scope::new("u8");
    let mut kernels = Vec::new();
    for (symbol, kernel, base) in kernel_bases(interface, types) {
        let method = members.claim(symbol, &base);
        let constant = members.claim(symbol, &base.to_uppercase());
        let pack = kernel.signature.is_ok().then(|| packs.claim(symbol, &names::camel_case(&base)));
        kernels.push((symbol, kernel, method, constant, pack));
    }
    let mut variables = Vec::new();
    for (symbol, variable) in &interface.variables {
        let Ok(ty) = &variable.ty else { continue };
        let base = names::of_cpp(&variable.name);
        let method = members.claim(symbol, &base);
        let constant = members.claim(symbol, &base.to_uppercase());
        variables.push((symbol, variable, ty, method, constant));
    }

    let mut named_kernels = Vec::new();
    for (symbol, kernel, method, constant, pack) in kernels {
        let lasting = names::lasting(&names::of_cpp(&kernel.name), &[symbol]);
        named_kernels.push(NamedKernel {
            symbol,
            kernel,
            method: members.name(method, &lasting),
            constant: members.name(constant, &lasting.to_uppercase()),
            pack: pack.map(|pack| packs.name(pack, &lasting)),
        });
    }
    let mut named_variables = Vec::new();
    for (symbol, variable, ty, method, constant) in variables {
        let lasting = names::lasting(&names::of_cpp(&variable.name), &[symbol]);
        named_variables.push(NamedVariable {
            symbol,
            variable,
            ty,
            method: members.name(method, &lasting),
            constant: members.name(constant, &lasting.to_uppercase()),
        });
    }
    (named_kernels, named_variables, members)
}

/// Each kernel with its symbol, and what its short names are made from. Overloads get their
/// parameters' types.
fn kernel_bases<'a>(
    interface: &'a Interface,
    types: &Types,
) -> Vec<(&'a String, &'a Kernel, String)> {
    let mut counts: BTreeMap<&String, usize> = BTreeMap::new();
    for kernel in interface.kernels.values() {
        *counts.entry(&kernel.name).or_default() += 1;
    }
    let mut all = Vec::new();
    for (symbol, kernel) in &interface.kernels {
        let mut base = names::of_cpp(kernel.with_enumerators.as_ref().unwrap_or(&kernel.name));
        if counts[&kernel.name] > 1 {
            let parameters = kernel.signature.iter().flat_map(|signature| &signature.parameters);
            let words = join(parameters.map(|(_, ty)| types.words(ty)), " ");
            base = names::of_cpp(&format!("{base} {words}"));
        }
        all.push((symbol, kernel, base));
    }
    all.sort_by_cached_key(|(.., base)| base.clone());
    all
}

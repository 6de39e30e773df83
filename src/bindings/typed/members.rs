//! Names the kernels and variables of one source.

use std::collections::BTreeMap;

use proc_macro2::Ident;

use super::names::{self, Name, Scope};
use super::types::Types;
use crate::device::symbol::is_mangled;
use crate::interface::{Interface, Kernel, Type, Variable};
use crate::sys::text::join;

pub(super) struct NamedKernel<'a> {
    pub symbol: &'a str,
    pub kernel: &'a Kernel,
    pub method: Name,
    pub constant: Name,
    /// `None` if its parameters are not bound.
    pub pack: Option<Name>,
    /// Further names for those three, with enumerators in place of their numbers.
    pub enumerated: Option<Enumerated>,
}

pub(super) struct Enumerated {
    pub method: Ident,
    pub constant: Ident,
    pub pack: Ident,
}

impl NamedKernel<'_> {
    /// Its name in C++, for a doc comment.
    pub fn with_enumerators(&self) -> String {
        names::code(self.kernel.with_enumerators.as_ref().unwrap_or(&self.kernel.name))
    }
}

pub(super) struct NamedVariable<'a> {
    pub symbol: &'a str,
    pub variable: &'a Variable,
    pub ty: &'a Type,
    pub method: Name,
    pub constant: Name,
}

/// Programs rely on which item gets a contested short name, so the order of taking must stay.
/// The scope has all the names that the source's type has so far.
pub(super) fn all<'a>(
    interface: &'a Interface,
    types: &Types,
) -> (Vec<NamedKernel<'a>>, Vec<NamedVariable<'a>>, Scope) {
    let mut members = Scope::new("load module function __IMAGES");
    let mut packs = Scope::new("u8");
    let mut kernels = Vec::new();
    for (symbol, kernel, base) in kernel_bases(interface, types) {
        let method = members.take_for(symbol, &base);
        let constant = members.take_for(symbol, &base.to_uppercase());
        let pack =
            kernel.signature.is_ok().then(|| packs.take_for(symbol, &names::camel_case(&base)));
        kernels.push((symbol, kernel, method, constant, pack));
    }
    let mut variables = Vec::new();
    for (symbol, variable) in &interface.variables {
        let Ok(ty) = &variable.ty else { continue };
        let base = names::of_cpp(&variable.name);
        let method = members.take_for(symbol, &base);
        let constant = members.take_for(symbol, &base.to_uppercase());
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
            enumerated: None,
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
    add_enumerated(&mut named_kernels, &mut members, &mut packs);
    (named_kernels, named_variables, members)
}

/// These come last, and only where no other item wants them, so that they displace nothing.
fn add_enumerated(kernels: &mut [NamedKernel<'_>], members: &mut Scope, packs: &mut Scope) {
    let wishes = |named: &NamedKernel<'_>| {
        let base = names::of_cpp(named.kernel.with_enumerators.as_ref()?);
        Some([base.to_uppercase(), names::camel_case(&base), base])
    };
    let mut counts: BTreeMap<String, usize> = BTreeMap::new();
    for [_, pack, _] in kernels.iter().filter_map(wishes) {
        *counts.entry(pack.to_uppercase()).or_default() += 1;
    }
    for named in kernels {
        let Some([constant, pack, method]) = wishes(named) else { continue };
        let is_free =
            members.is_free(&method) && members.is_free(&constant) && packs.is_free(&pack);
        if is_free && counts[&pack.to_uppercase()] == 1 {
            named.enumerated = Some(Enumerated {
                method: members.take(&method),
                constant: members.take(&constant),
                pack: packs.take(&pack),
            });
        }
    }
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
        let mut base = names::of_cpp(&kernel.name);
        if counts[&kernel.name] > 1 {
            let parameters = kernel.signature.iter().flat_map(|signature| &signature.parameters);
            let words = join(parameters.map(|(_, ty)| types.words(ty)), " ");
            base = names::of_cpp(&format!("{base} {words}"));
        }
        all.push((symbol, kernel, base));
    }
    // An `extern "C"` kernel keeps its name even if another would be given the same.
    all.sort_by_cached_key(|(symbol, _, base)| (is_mangled(symbol), base.clone()));
    all
}

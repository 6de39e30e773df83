//! A function's parameters in Rust: their names, and how a launch takes and passes each.

use proc_macro2::{Ident, TokenStream};
use quote::quote;

use super::names::{self, Scope};
use super::types::Types;
use crate::interface::{Kernel, Signature, Type};

/// The names that a launch method's parameters cannot have.
pub(super) const RESERVED: &str = "stream config None Some Ok Err";

/// The source's names, and `arg0`, `arg1` and so on where it has none.
pub(super) fn parameter_names(signature: &Signature, reserved: &str) -> Vec<Ident> {
    let mut scope = Scope::new(reserved);
    let name = |(index, (name, _)): (usize, &(String, Type))| {
        scope.take(&if name.is_empty() { format!("arg{index}") } else { name.clone() })
    };
    signature.parameters.iter().enumerate().map(name).collect()
}

/// What errors call a kernel.
pub(super) fn label(kernel: &Kernel) -> String {
    names::tidy(kernel.with_enumerators.as_ref().unwrap_or(&kernel.name))
}

/// What a cudarc buffer of `ty` holds. It has device addresses as numbers.
pub(super) fn element(types: &Types, ty: &Type, leaf: Option<&TokenStream>) -> TokenStream {
    if let Type::Pointer { .. } = ty {
        quote!(u64)
    } else {
        types.with_leaf(ty, &quote!(super::types::), leaf)
    }
}

/// What a launch method takes for a kernel's parameter of type `ty`. `leaf` is a generic parameter
/// that stands for what `ty` is or points to.
pub(super) fn parameter_type(types: &Types, ty: &Type, leaf: Option<&TokenStream>) -> TokenStream {
    let Some((to, is_const)) = buffer(types, ty) else {
        return types.with_leaf(ty, &quote!(super::types::), leaf);
    };
    let element = element(types, to, leaf);
    match (*to == Type::Void && leaf.is_none(), is_const) {
        (true, true) => quote!(impl launch::AnyIn<'a>),
        (true, false) => quote!(impl launch::AnyOut<'a>),
        (false, true) => quote!(impl launch::In<'a, #element>),
        (false, false) => quote!(impl launch::Out<'a, #element>),
    }
}

/// What `ty` points to and whether that is `const`, unless it is no pointer or a mapped handle.
fn buffer<'t>(types: &Types, ty: &'t Type) -> Option<(&'t Type, bool)> {
    match ty {
        Type::Pointer { to, is_const } if !types.is_mapped(ty) => Some((to, *is_const)),
        _ => None,
    }
}

/// The statement that turns the parameter `name` into a tuple: what the kernel gets, then the
/// event to record after the launch.
pub(super) fn argument(types: &Types, name: &Ident, ty: &Type) -> TokenStream {
    match buffer(types, ty) {
        Some((_, true)) => quote!(let #name = launch::AnyIn::read(#name, stream);),
        Some((_, false)) => quote!(let #name = launch::AnyOut::write(#name, stream);),
        None => quote!(let #name = (#name, None);),
    }
}

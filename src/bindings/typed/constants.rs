//! The module `constants`.

use std::collections::{BTreeMap, BTreeSet};

use proc_macro2::{Ident, Literal, TokenStream};
use quote::quote;

use super::names::{self, Scope, code};
use super::{left_out, types};
use crate::error::{Error, Result};
use crate::interface::constants::{Constants, across_sources, last_part};
use crate::interface::{Constant, Interfaces, Scalar};
use crate::settings::Group;

pub(super) fn module(group: &Group, interfaces: &Interfaces) -> Result<TokenStream> {
    let all = across_sources(interfaces);
    check_patterns(group, interfaces, &all)?;
    let items = items(&all, &group.keys.constants);
    let notes = left_out(&all);
    Ok(quote! {
        /// The values that `constants` names, as the compiler worked them out.
        #notes
        pub mod constants { #(#items)* }
    })
}

/// A pattern must match something, and one that is a whole name must have a value.
fn check_patterns(group: &Group, interfaces: &Interfaces, all: &Constants<'_>) -> Result<()> {
    // A source that is off may be the one that has it.
    let is_whole = group.sources.iter().all(|source| interfaces.contains_key(&source.stem));
    for pattern in group.keys.constants.iter() {
        let glob = glob::Pattern::new(pattern).map_err(|cause| {
            Error::config(format!(
                "`constants` has `{pattern}`, which is not a valid glob: {}",
                cause.msg
            ))
        })?;
        let matches = |name: &&String| glob.matches(name) || glob.matches(last_part(name));
        let why = match all.get(pattern) {
            Some(Err(why)) => &why.to_string(),
            None if is_whole && !all.keys().any(matches) => {
                "no source has such a macro or constant"
            }
            _ => continue,
        };
        return Err(Error::config(format!("`constants` has `{pattern}`, but {why}"))
            .help("correct the source, or remove it from `constants`"));
    }
    Ok(())
}

/// Each constant, under each of its names.
fn items(all: &Constants<'_>, patterns: &[String]) -> Vec<TokenStream> {
    let mut scope = Scope::default();
    let mut claimed = Vec::new();
    for (&name, value) in all {
        let bare = name.trim_start_matches("::");
        let is_instance = name.contains('<');
        let whole = if is_instance { names::of_cpp(name) } else { bare.replace("::", "_") };
        // One that was asked for without its namespace keeps that name.
        let is_asked_for = !is_instance && patterns.iter().any(|one| one == last_part(name));
        let short = scope.claim(name, if is_asked_for { last_part(name) } else { &whole });
        let long = (is_asked_for && bare.contains("::")).then(|| scope.claim(name, &whole));
        claimed.push((name, value.as_ref().ok().copied(), whole, short, long));
    }
    // A name means the same whichever of them has it if they have one value, as after `using`.
    let mut values: BTreeMap<&Ident, Vec<Option<&Constant>>> = BTreeMap::new();
    for (_, value, _, short, long) in &claimed {
        for name in [short].into_iter().chain(long) {
            values.entry(name).or_default().push(*value);
        }
    }
    let is_clear = |name: &&Ident| values[*name].iter().all(|value| *value == values[*name][0]);

    let mut items = Vec::new();
    let mut defined = BTreeSet::new();
    for (name, value, whole, short, long) in &claimed {
        let Some(value) = value else { continue };
        let (ty, value) = constant(value);
        let lasting = scope.take(&names::lasting(whole, &[name]));
        let clear = Vec::from_iter([short].into_iter().chain(long).filter(is_clear));
        let doc = format!(" {} in the CUDA source. Its lasting name is `{lasting}`.", code(name));
        for own in clear.iter().filter(|own| defined.insert(**own)) {
            items.push(quote!(#[doc = #doc] pub const #own: #ty = #value;));
        }
        let attribute =
            if clear.is_empty() { quote!(#[doc = #doc]) } else { quote!(#[doc(hidden)]) };
        items.push(quote!(#attribute pub const #lasting: #ty = #value;));
        if !is_clear(&short) {
            items.push(names::hint(short, clear.first().unwrap_or(&&lasting)));
        }
    }
    items
}

/// Its Rust type and value.
fn constant(constant: &Constant) -> (TokenStream, TokenStream) {
    match *constant {
        Constant::Text(ref text) => (quote!(&str), quote!(#text)),
        Constant::Integer(Scalar::Bool, value) => {
            (quote!(bool), if value == 0 { quote!(false) } else { quote!(true) })
        }
        Constant::Integer(scalar, value) => {
            // A `char` is stored as its bits.
            let value = if scalar == Scalar::Char { i128::from(value as i8) } else { value };
            let digits = Literal::i128_unsuffixed(value);
            (types::scalar(scalar), quote!(#digits))
        }
        Constant::Float(size, bits) => {
            (types::scalar(Scalar::Float(size)), float(size, f64::from_bits(bits)))
        }
    }
}

fn float(size: u8, value: f64) -> TokenStream {
    let ty = types::scalar(Scalar::Float(size));
    let digits = match value {
        f64::INFINITY => return quote!(#ty::INFINITY),
        f64::NEG_INFINITY => return quote!(#ty::NEG_INFINITY),
        _ if value.is_nan() => return quote!(#ty::NAN),
        _ if size == 4 => Literal::f32_unsuffixed(value as f32),
        _ => Literal::f64_unsuffixed(value),
    };
    quote!(#digits)
}

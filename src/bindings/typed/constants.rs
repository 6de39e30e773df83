//! The module `constants`.

use proc_macro2::{Literal, TokenStream};
use quote::quote;

use super::names::{Scope, code};
use super::{left_out, types};
use crate::error::{Error, Result};
use crate::interface::constants::{across_sources, last_part};
use crate::interface::{Constant, Interfaces, Scalar};
use crate::settings::Group;

pub(super) fn module(group: &Group, interfaces: &Interfaces) -> Result<TokenStream> {
    let all = across_sources(interfaces);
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
            Some(Err(why)) => why,
            None if is_whole && !all.keys().any(matches) => {
                "no source has such a macro or constant"
            }
            _ => continue,
        };
        return Err(Error::config(format!("`constants` has `{pattern}`, but {why}"))
            .help("correct the source, or remove it from `constants`"));
    }
    let mut scope = Scope::default();
    let item = |(name, value): (&String, &&Constant)| {
        // One that was asked for without its namespace keeps that name.
        let last = last_part(name);
        let own = scope.take(&if group.keys.constants.iter().any(|named| named == last) {
            last.to_owned()
        } else {
            name.replace("::", "_")
        });
        let ((ty, value), doc) = (constant(value), format!(" {} in the CUDA source.", code(name)));
        quote!(#[doc = #doc] pub const #own: #ty = #value;)
    };
    let items = Vec::from_iter(
        all.iter().filter_map(|(name, value)| Some((*name, value.as_ref().ok()?))).map(item),
    );
    let notes = left_out(&all);
    Ok(quote! {
        /// The values that `constants` names, as the compiler worked them out.
        #notes
        pub mod constants { #(#items)* }
    })
}

/// Its Rust type and value.
fn constant(constant: &Constant) -> (TokenStream, TokenStream) {
    match *constant {
        Constant::Text(ref text) => (quote!(&str), quote!(#text)),
        Constant::Integer(Scalar::Bool, value) => {
            (quote!(bool), if value == 0 { quote!(false) } else { quote!(true) })
        }
        Constant::Integer(scalar, value) => {
            let (ty, digits) = (types::scalar(scalar), Literal::i128_unsuffixed(value));
            (ty, if scalar == Scalar::Char { quote!(#digits as u8 as _) } else { quote!(#digits) })
        }
        Constant::Float(size, bits) => {
            let (ty, value) = (types::scalar(Scalar::Float(size)), f64::from_bits(bits));
            let value = match value {
                f64::INFINITY => quote!(#ty::INFINITY),
                f64::NEG_INFINITY => quote!(#ty::NEG_INFINITY),
                _ if value.is_nan() => quote!(#ty::NAN),
                _ => {
                    let digits = if size == 4 {
                        Literal::f32_unsuffixed(value as f32)
                    } else {
                        Literal::f64_unsuffixed(value)
                    };
                    quote!(#digits)
                }
            };
            (ty, value)
        }
    }
}

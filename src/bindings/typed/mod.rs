//! The part of a group's module that `typed` adds.

mod names;
mod source;
mod types;

use std::collections::BTreeMap;

use proc_macro2::{Literal, TokenStream};
use quote::quote;

use self::names::{Scope, code};
use self::source::{Emitter, parameter_names};
use self::types::Types;
use super::model::GroupModel;
use crate::error::{Error, Result};
use crate::interface::{self, Bindable, Constant, Interfaces, Scalar, Signature, Type};
use crate::settings::{Group, Output, Typed};

pub(super) fn items(
    group: &Group,
    model: &GroupModel<'_>,
    interfaces: &Interfaces,
) -> Result<TokenStream> {
    let mut interfaces = interfaces.clone();
    let types = &Types::new(interface::across_sources(&mut interfaces));
    let for_cudarc = group.keys.typed == Some(Typed::Cudarc);
    let launches = for_cudarc && group.output != Output::StaticLib;
    let (mut type_names, mut pack_names, mut sources) =
        (Scope::default(), Scope::default(), Vec::new());
    for module in &model.modules {
        // The names are taken either way, so that they do not depend on which sources are on.
        let constant = &module.source.constant;
        let (name, packs) = (
            type_names.take(&names::camel_case(constant)),
            pack_names.take(&constant.to_lowercase()),
        );
        sources.extend(
            interfaces.get(&module.source.stem).map(|interface| {
                Emitter { module, interface, types, name, packs, launches }.emit()
            }),
        );
    }
    let (items, methods, packs) = (
        sources.iter().map(|s| &s.item),
        sources.iter().map(|s| &s.methods),
        sources.iter().map(|s| &s.packs),
    );
    let (type_module, constants) = (types.module(for_cudarc), constants(group, &interfaces)?);
    let ffi = (group.output == Output::StaticLib).then(|| ffi(&interfaces, types));
    let fault = |cause| Error::io(format!("the template for cudarc is not Rust: {cause}"));
    let launch = launches
        .then(|| include_str!("../../../templates/bindings/launch.rs.in").parse::<TokenStream>())
        .transpose()
        .map_err(fault)?;
    let imports = launches.then(|| {
        quote!(
            use ::cudarc::driver::{self, PushKernelArg};
            use ::std::sync::Arc;
            use super::launch;
        )
    });
    Ok(quote! {
        #(#items)*
        #type_module
        #constants
        #ffi
        /// For each source, a struct with the arguments of each kernel, for any loader to launch.
        pub mod args { #(#packs)* }
        #launch
        // Apart from the modules' constants, which a parameter of the same name would be matched with.
        mod methods { use super::gpu_info; #imports #(#methods)* }
    })
}

/// A line for a module's documentation on each thing that it lacks.
fn left_out<T>(all: &BTreeMap<&String, Bindable<T>>) -> TokenStream {
    let lines = all.iter().filter_map(|(name, item)| {
        Some(format!(" {} is left out: {}.", code(name), item.as_ref().err()?))
    });
    quote!(#(#[doc = ""] #[doc = #lines])*)
}

fn constants(group: &Group, interfaces: &Interfaces) -> Result<TokenStream> {
    let mut all: BTreeMap<&String, Bindable<(&Constant, &String)>> = BTreeMap::new();
    let mut differing = BTreeMap::new();
    for (stem, (name, value)) in interfaces
        .iter()
        .flat_map(|(stem, one)| one.constants.iter().map(move |entry| (stem, entry)))
    {
        match (all.get(name), value) {
            (Some(Ok((known, first))), Ok(value)) if *known != value => {
                _ = differing
                    .insert(name, format!("it is {known} in {first}, and {value} in {stem}"))
            }
            (Some(Ok(_)), _) => {}
            _ => {
                _ = all
                    .insert(name, value.as_ref().map(|value| (value, stem)).map_err(Clone::clone))
            }
        }
    }
    all.extend(differing.into_iter().map(|(name, why)| (name, Err(why))));
    let is_whole = group.sources.iter().all(|source| interfaces.contains_key(&source.stem));
    for pattern in group.keys.constants.iter() {
        let glob = glob::Pattern::new(pattern).map_err(|cause| {
            Error::config(format!(
                "`constants` has `{pattern}`, which is not a valid glob: {}",
                cause.msg
            ))
        })?;
        let matches = |name: &&String| {
            glob.matches(name) || name.rsplit("::").next().is_some_and(|last| glob.matches(last))
        };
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
    let item = |(name, (value, _)): (&String, &(&Constant, &String))| {
        // One that was asked for without its namespace keeps that name.
        let last = name.rsplit("::").next().unwrap_or(name);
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

fn ffi(interfaces: &Interfaces, types: &Types) -> TokenStream {
    let functions = interfaces.values().flat_map(|one| &one.functions);
    let all = BTreeMap::from_iter(functions.map(|(name, signature)| (name, signature.clone())));
    let (mut scope, path) = (Scope::default(), &quote!(super::types::));
    let item = |(symbol, signature): (&String, &Signature)| {
        let (name, names) = (scope.take(symbol), parameter_names(signature, ""));
        let parameters = signature.parameters.iter().map(|(_, ty)| types.rust(ty, path));
        let result = (signature.result != Type::Void)
            .then(|| types.rust(&signature.result, path))
            .into_iter();
        let (doc, link) = (
            format!(" The host function {}.", code(symbol)),
            (name != symbol).then(|| quote!(#[link_name = #symbol])),
        );
        quote!(#[doc = #doc] #link pub fn #name(#(#names: #parameters),*) #(-> #result)*;)
    };
    let items = Vec::from_iter(
        all.iter()
            .filter_map(|(name, signature)| Some((*name, signature.as_ref().ok()?)))
            .map(item),
    );
    let notes = left_out(&all);
    quote! {
        /// The `extern "C"` host functions that the group defines.
        #notes
        pub mod ffi { unsafe extern "C" { #(#items)* } }
    }
}

//! The part of a group's module that `typed` adds.

mod constants;
mod members;
mod names;
mod source;
mod types;

use std::collections::BTreeMap;
use std::path::Path;

use proc_macro2::TokenStream;
use quote::quote;

use self::names::{Scope, code};
use self::source::{Emitter, parameter_names};
use self::types::Types;
use super::model::GroupModel;
use crate::error::{Error, Result};
use crate::interface::{self, Bindable, Interfaces, Signature, Type};
use crate::settings::{Group, Output, SourceFile, Typed};

pub(super) fn items(
    group: &Group,
    model: &GroupModel<'_>,
    interfaces: &Interfaces,
) -> Result<TokenStream> {
    let mut interfaces = interfaces.clone();
    let definitions = interface::across_sources(&mut interfaces);
    let types = &Types::new(definitions, &interfaces);
    let for_cudarc = group.keys.typed == Some(Typed::Cudarc);
    let launches = for_cudarc && group.output != Output::StaticLib;
    let mut type_names = Scope::default();
    let mut pack_names = Scope::default();
    // The names are taken either way, so that they do not depend on which sources are on.
    let short_names = Vec::from_iter(model.modules.iter().map(|module| {
        type_names.take_for(&module.source.stem, &names::camel_case(&module.source.constant))
    }));
    let mut sources = Vec::new();
    for (module, short) in model.modules.iter().zip(short_names) {
        let SourceFile { stem, constant, .. } = module.source;
        // The same on Windows, and when another source comes to have this one's stem.
        let path = module.path.replace('\\', "/");
        let own_stem = Path::new(&path).file_stem().unwrap_or_default().to_string_lossy();
        let lasting = names::lasting(&names::camel_case(&names::valid(&own_stem)), &[&path]);
        let name = type_names.name(short, &lasting);
        let packs = pack_names.take(&constant.to_lowercase());
        if let Some(interface) = interfaces.get(stem) {
            sources.push(Emitter { module, interface, types, name, packs, launches }.emit());
        }
    }
    let (items, methods, packs) = (
        sources.iter().map(|s| &s.item),
        sources.iter().map(|s| &s.methods),
        sources.iter().map(|s| &s.packs),
    );
    let (type_module, constants) =
        (types.module(for_cudarc), constants::module(group, &interfaces)?);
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

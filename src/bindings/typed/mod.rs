//! The part of a group's module that `typed` adds.

mod constants;
mod cudarc;
mod elements;
mod families;
mod handles;
mod mapped;
mod members;
mod names;
mod parameters;
mod source;
mod types;

use std::collections::BTreeMap;
use std::path::Path;

use proc_macro2::{Ident, TokenStream};
use quote::quote;

use self::elements::Elements;
use self::handles::Handles;
use self::mapped::Mapped;
use self::names::{Scope, code};
use self::parameters::parameter_names;
use self::source::{Emitted, Emitter};
use self::types::Types;
use super::model::GroupModel;
use crate::error::{Error, Result};
use crate::interface::{self, Bindable, Interfaces, Signature, Type};
use crate::settings::{Group, Output};

pub(super) fn items(
    group: &Group,
    model: &GroupModel<'_>,
    interfaces: &Interfaces,
) -> Result<TokenStream> {
    let mut interfaces = interfaces.clone();
    let definitions = interface::across_sources(&mut interfaces);
    let rust_types = if group.lacks_crates { &BTreeMap::new() } else { &group.keys.types };
    let mapped = Mapped::new(rust_types, &interfaces)?;
    let types = &Types::new(definitions, &interfaces, mapped);
    let launches = group.launches();
    let elements = Elements::new(&interfaces, types);
    let mut handles = Handles::default();
    let sources = sources(model, &interfaces, types, launches, elements.as_ref(), &mut handles)?;
    let items = sources.iter().map(|source| &source.item);
    let methods = sources.iter().map(|source| &source.methods);
    let packs = sources.iter().map(|source| &source.packs);
    let type_module = types.module(group.uses_cudarc());
    let constants = constants::module(group, &interfaces)?;
    let ffi = (group.output == Output::StaticLib).then(|| ffi(&interfaces, types));
    let launch = if launches {
        Some(template(include_str!("../../../templates/bindings/launch.rs.in"))?)
    } else {
        elements.as_ref().map(|_| families::plain_launch_module())
    };
    let families = elements.map(|all| families::module(&all, &handles, launches)).transpose()?;
    let imports = launches.then(|| {
        quote!(
            use ::cudarc::driver;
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
        #families
        // Apart from the modules' constants, which a parameter of the same name would be matched with.
        mod methods { use super::gpu_info; #imports #(#methods)* }
    })
}

/// Names each source's type, and emits the sources that have an interface.
fn sources(
    model: &GroupModel<'_>,
    interfaces: &Interfaces,
    types: &Types,
    launches: bool,
    elements: Option<&Elements>,
    handles: &mut Handles,
) -> Result<Vec<Emitted>> {
    let mut type_names = Scope::new(if elements.is_some() { "Element" } else { "" });
    let mut pack_names = Scope::default();
    // Every source takes its names, so that they do not depend on which sources are on.
    let mut short_names = Vec::new();
    for module in &model.modules {
        let wanted = names::camel_case(&module.source.constant);
        short_names.push(type_names.claim(&module.source.stem, &wanted));
    }
    let mut sources = Vec::new();
    for (module, short) in model.modules.iter().zip(short_names) {
        let name = type_names.name(short, &lasting_name(&module.path));
        let packs = pack_names.take(&module.source.constant.to_lowercase());
        if let Some(interface) = interfaces.get(&module.source.stem) {
            sources.push(
                Emitter { module, interface, types, name, packs, launches, elements }
                    .emit(handles)?,
            );
        }
    }
    Ok(sources)
}

/// It is the same on Windows, and when another source comes to have this one's stem.
fn lasting_name(source: &str) -> String {
    let path = source.replace('\\', "/");
    let stem = Path::new(&path).file_stem().unwrap_or_default().to_string_lossy();
    names::lasting(&names::camel_case(&names::valid(&stem)), &[&path])
}

fn template(text: &str) -> Result<TokenStream> {
    let fault = |cause| Error::io(format!("a template of the bindings is not Rust: {cause}"));
    text.parse::<TokenStream>().map_err(fault)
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
    let symbols = Vec::from_iter(all.keys().map(|symbol| symbol.to_string()));
    let mut items = Vec::new();
    for ((symbol, signature), name) in all.iter().zip(names::of_each(&symbols)) {
        if let Ok(signature) = signature {
            items.push(host_function(&name, symbol, signature, types));
        }
    }
    let notes = left_out(&all);
    quote! {
        /// The `extern "C"` host functions that the group defines.
        #notes
        pub mod ffi { unsafe extern "C" { #(#items)* } }
    }
}

fn host_function(name: &Ident, symbol: &str, signature: &Signature, types: &Types) -> TokenStream {
    let rust = |ty: &Type| types.rust(ty, &quote!(super::types::));
    let doc = format!(" The host function {}.", code(symbol));
    let link = (name != symbol).then(|| quote!(#[link_name = #symbol]));
    let names = parameter_names(signature, "");
    let parameters = signature.parameters.iter().map(|(_, ty)| rust(ty));
    let result = rust(&signature.result);
    let result = (signature.result != Type::Void).then(|| quote!(-> #result));
    quote!(#[doc = #doc] #link pub fn #name(#(#names: #parameters),*) #result;)
}

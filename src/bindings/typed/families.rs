//! The generic method of each family, and the module `families` that it relies on.

use std::collections::BTreeMap;

use proc_macro2::{Ident, Literal, TokenStream};
use quote::quote;

use super::elements::Elements;
use super::handles::{Handle, Handles};
use super::members::NamedKernel;
use super::names::{self, Name, Scope, code};
use super::parameters::label;
use super::types::{Types, number, scalar};
use crate::error::{Error, Result};
use crate::interface::families::{self, Argument, BoundFamily, Instance, Leaf};
use crate::interface::{Interface, Scalar, Shape, Type};

/// Each kernel's place in its source, and its constant, by symbol.
type KernelsBySymbol<'a> = BTreeMap<&'a str, (usize, &'a Ident)>;

pub(super) fn module(
    elements: &Elements,
    handles: &Handles,
    launches: bool,
) -> Result<TokenStream> {
    let fixed = super::template(include_str!("../../../templates/bindings/families.rs.in"))?;
    let import = launches.then(|| {
        quote!(
            use super::launch;
        )
    });
    let implementations = elements.implementations();
    let handles = handles.definitions();
    Ok(quote! {
        pub use self::families::Element;
        /// What the methods of the group's families return.
        pub mod families { #import #fixed #implementations #(#handles)* }
    })
}

/// All of `launch` that there is without cudarc.
pub(super) fn plain_launch_module() -> TokenStream {
    quote! {
        /// What a family's look-up fails with.
        pub mod launch {
            /// Why a kernel was not found.
            #[derive(Clone, Debug, PartialEq, Eq)]
            #[non_exhaustive]
            pub enum Error {
                /// A family has no such instance. The text lists those that it has.
                NoInstance(::std::string::String),
            }
            impl ::core::fmt::Display for Error {
                fn fmt(&self, f: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {
                    let Self::NoInstance(text) = self;
                    f.write_str(text)
                }
            }
            impl ::std::error::Error for Error {}
        }
    }
}

/// The parts of a family's method that its arguments give.
#[derive(Default)]
struct Arguments {
    /// By their positions among all arguments.
    generics: BTreeMap<usize, Ident>,
    parameters: Vec<TokenStream>,
    /// Each as a number.
    key: Vec<TokenStream>,
    /// The values, in a form that has `Display`.
    shown: Vec<TokenStream>,
}

/// Writes the methods of one source's families.
pub(super) struct Methods<'a> {
    /// The source's type.
    pub source: &'a Ident,
    pub types: &'a Types,
    pub elements: &'a Elements,
    /// Whether it is loaded and launched with cudarc.
    pub launches: bool,
}

impl Methods<'_> {
    /// `names` are those that the source's type has already, and keeps.
    pub(super) fn all(
        &self,
        interface: &Interface,
        kernels: &[NamedKernel<'_>],
        names: &Scope,
        handles: &mut Handles,
    ) -> Result<Vec<TokenStream>> {
        let mut places = KernelsBySymbol::new();
        for (index, named) in kernels.iter().enumerate() {
            places.insert(named.symbol, (index, named.constant.own()));
        }
        let mut methods = Vec::new();
        let all = families::all(interface).0;
        let mut own_names = Scope::default();
        let claimed = Vec::from_iter(all.iter().map(|family| {
            own_names.claim(&identity(family), &names.first_free(&names::of_cpp(family.name)))
        }));
        for (family, short) in all.into_iter().zip(claimed) {
            let lasting = names::lasting(&names::of_cpp(family.name), &[&identity(&family)]);
            let name = own_names.name(short, &lasting);
            let table = self.table(&family, &places)?;
            let handle = self.launches.then(|| handles.for_family(&family, self.types));
            methods.push(self.method(&name, &family, &table, handle));
        }
        Ok(methods)
    }

    /// The family's instances, sorted for the search.
    fn table(
        &self,
        family: &BoundFamily<'_>,
        places: &KernelsBySymbol<'_>,
    ) -> Result<Vec<TokenStream>> {
        let as_number = |(_, argument): &(String, Argument)| match argument {
            Argument::Type(ty) => self.elements.number(ty, self.types),
            Argument::Value(_, value) => *value,
        };
        let mut sorted: BTreeMap<Vec<i128>, &Instance<'_>> = BTreeMap::new();
        for instance in &family.instances {
            let key = instance.member.arguments.iter().map(as_number).collect();
            if let Some(other) = sorted.insert(key, instance) {
                let [one, other] = [instance, other].map(|instance| label(instance.kernel));
                let name = family.name;
                return Err(Error::config(format!(
                    "`{one}` and `{other}` are one instance to Rust, so the family `{name}` \
                     cannot tell them apart"
                ))
                .help("leave one out, or give their types different ones in Rust"));
            }
        }
        let source = self.source;
        let mut rows = Vec::new();
        for (key, instance) in sorted {
            let key = key.into_iter().map(Literal::i128_unsuffixed);
            let label = label(instance.kernel);
            let (index, constant) = places[instance.symbol];
            let index = number(index as u64);
            let shared_memory = instance.kernel.shared_memory.unwrap_or(0);
            let positions =
                (0..family.leaves.len()).filter(|&at| family.leaves[at] == Leaf::Varying);
            let varying =
                positions.map(|at| self.types.rust(instance.leaf(at), &quote!(super::types::)));
            rows.push(quote! {
                super::families::Instance {
                    key: &[#(#key),*], label: #label, kernel: super::#source::#constant, index: #index,
                    shared_memory: #shared_memory, varying: &[#(super::families::Varying::of::<#varying>()),*],
                }
            });
        }
        Ok(rows)
    }

    fn arguments(&self, family: &BoundFamily<'_>) -> Arguments {
        let mut generic_names = Scope::new("Result");
        let mut value_names = Scope::new("__instance");
        let mut all = Arguments::default();
        for (position, (name, argument)) in family.instances[0].member.arguments.iter().enumerate()
        {
            let Argument::Value(ty, _) = argument else {
                let generic = generic_names.take(name);
                all.key.push(quote!(<#generic as super::families::sealed::Numbered>::__NUMBER));
                all.generics.insert(position, generic);
                continue;
            };
            let name = value_names.take(&name.to_lowercase());
            let rust = self.types.rust(ty, &quote!(super::types::));
            all.parameters.push(quote!(#name: #rust));
            let value = match self.enum_repr(ty).map(scalar) {
                // The enum may be the user's own, from `types`.
                Some(repr) => {
                    quote!(unsafe { ::core::mem::transmute_copy::<#rust, #repr>(&#name) })
                }
                None => quote!(#name),
            };
            all.key.push(quote!(#value as i128));
            all.shown.push(value);
        }
        all
    }

    fn enum_repr(&self, ty: &Type) -> Option<Scalar> {
        match self.types.definitions.get(ty.name()?)?.shape {
            Shape::Enum { repr, .. } => Some(repr),
            _ => None,
        }
    }

    fn method(
        &self,
        name: &Name,
        family: &BoundFamily<'_>,
        table: &[TokenStream],
        handle: Option<Handle>,
    ) -> TokenStream {
        let attribute = name.attribute();
        let name = name.own();
        let Arguments { generics: by_position, parameters, key, shown } = self.arguments(family);
        let generics = Vec::from_iter(by_position.values());
        let holes = |count: usize| vec!["{}"; count].join(", ");
        let turbofish = if generics.is_empty() {
            String::new()
        } else {
            format!("::<{}>", holes(generics.len()))
        };
        let call = format!("{name}{turbofish}({})", holes(shown.len()));
        let find = quote! {
            static __INSTANCES: &[super::families::Instance] = &[#(#table),*];
            let __instance = super::families::find(
                __INSTANCES,
                &[#(#key),*],
                ::core::format_args!(
                    #call #(, <#generics as super::families::sealed::Numbered>::__NAME)* #(, #shown)*
                ),
            ).map_err(super::launch::Error::NoInstance)?;
        };
        let doc = documentation(family);
        let Some(Handle { name: handle, arguments }) = handle else {
            return quote! {
                #doc #attribute
                pub fn #name<#(#generics: super::Element),*>(#(#parameters),*)
                    -> Result<gpu_info::Kernel, super::launch::Error>
                {
                    #find
                    Ok(__instance.kernel)
                }
            };
        };
        let used = arguments.iter().map(|position| &by_position[position]);
        quote! {
            #doc #attribute
            pub fn #name<#(#generics: super::Element),*>(&self #(, #parameters)*)
                -> Result<super::families::#handle<'_ #(, #used)*>, super::launch::Error>
            {
                #find
                Ok(super::families::#handle {
                    function: self.loaded.function(__instance.index, __instance.kernel)?,
                    instance: __instance,
                    types: ::core::marker::PhantomData,
                })
            }
        }
    }
}

/// What tells it from the other families of its source.
fn identity(family: &BoundFamily<'_>) -> String {
    let member = family.instances[0].member;
    match member.independent {
        Some(_) => format!("template {}", family.name),
        None => format!("{} with {} suffixes", family.name, member.arguments.len()),
    }
}

fn documentation(family: &BoundFamily<'_>) -> TokenStream {
    const SHOWN: usize = 32;
    let mut lines = vec![format!(" Finds an instance of the family {}:", code(family.name))];
    lines.push(String::new());
    for instance in family.instances.iter().take(SHOWN) {
        lines.push(format!(" - {}", code(&label(instance.kernel))));
    }
    if family.instances.len() > SHOWN {
        lines.push(format!(" - and {} more", family.instances.len() - SHOWN));
    }
    quote!(#(#[doc = #lines])*)
}

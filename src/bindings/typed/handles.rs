//! What a family's look-up returns: a type that launches. Families with one signature share it.

use std::collections::BTreeMap;

use proc_macro2::{Ident, TokenStream};
use quote::{format_ident, quote};

use super::names;
use super::parameters::{RESERVED, argument, parameter_names, parameter_type};
use super::types::Types;
use crate::interface::families::{BoundFamily, Leaf};

/// Each type's definition, by its name.
#[derive(Default)]
pub(super) struct Handles(BTreeMap<String, TokenStream>);

pub(super) struct Handle {
    pub name: Ident,
    /// For each of its generic types, the position of that argument in the family.
    pub arguments: Vec<usize>,
}

impl Handles {
    pub fn definitions(&self) -> impl Iterator<Item = &TokenStream> {
        self.0.values()
    }

    /// Its name is a hash of the signature, so a new family changes no other's.
    pub fn for_family(&mut self, family: &BoundFamily<'_>, types: &Types) -> Handle {
        let signature = family.instances[0].signature;
        let names = parameter_names(signature, RESERVED);
        let mut arguments = Vec::new();
        let mut varying = Vec::new();
        let mut parameters = Vec::new();
        let mut values = Vec::new();
        for ((leaf, (_, ty)), name) in family.leaves.iter().zip(&signature.parameters).zip(&names) {
            let generic = match leaf {
                Leaf::Fixed(_) => None,
                Leaf::Argument(index) => {
                    if !arguments.contains(index) {
                        arguments.push(*index);
                    }
                    arguments.iter().position(|known| known == index).map(element)
                }
                Leaf::Varying => {
                    varying.push(format_ident!("V{}", varying.len()));
                    varying.last().cloned()
                }
            };
            parameters.push(parameter_type(types, ty, generic.map(|name| quote!(#name)).as_ref()));
            values.push(argument(types, name, ty));
        }
        let name = names::lasting("Instance", &[&quote!(#(#parameters),*).to_string()]);
        let own = format_ident!("{name}");
        let elements = Vec::from_iter((0..arguments.len()).map(element));
        let check = (!varying.is_empty()).then(|| {
            quote!(self.instance.check(&[#(Varying::of::<#varying>()),*]).map_err(launch::Error::Argument)?;)
        });
        let launch = quote! {
            /// Launches it. `config` is a [`launch::Config`], or cudarc's `LaunchConfig`.
            ///
            /// # Safety
            /// The kernel must stay within its buffers, given `config` and these arguments.
            pub unsafe fn launch<'a #(, #varying: Copy + 'static)*>(
                &self,
                stream: &'a ::cudarc::driver::CudaStream,
                config: impl Into<launch::Config>,
                #(#names: #parameters),*
            ) -> Result<(), launch::Error> {
                #check
                #(#values)*
                unsafe {
                    self.function.launch(
                        self.instance.label, stream, config.into(), self.instance.shared_memory,
                        &[#(launch::pointer(&#names.0)),*], &[#(#names.1),*],
                    )
                }
            }
        };
        self.0.entry(name).or_insert_with(|| definition(&own, &elements, &launch));
        Handle { name: own, arguments }
    }
}

fn element(index: usize) -> Ident {
    format_ident!("T{index}")
}

fn definition(name: &Ident, elements: &[Ident], launch: &TokenStream) -> TokenStream {
    quote! {
        /// An instance that is ready to launch, of any family with this signature.
        #[derive(Clone, Copy)]
        pub struct #name<'k #(, #elements)*> {
            pub(super) function: &'k launch::Function,
            pub(super) instance: &'static Instance,
            pub(super) types: ::core::marker::PhantomData<fn(#(#elements),*)>,
        }
        impl<#(#elements),*> ::core::fmt::Debug for #name<'_ #(, #elements)*> {
            fn fmt(&self, f: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {
                f.write_str(self.instance.label)
            }
        }
        impl<'k #(, #elements: Element)*> #name<'k #(, #elements)*> {
            #launch
            /// Its symbol, and the images that have it.
            pub fn kernel(&self) -> Kernel { self.instance.kernel }
            /// cudarc's function, as for asking about occupancy.
            pub fn function(&self) -> &'k ::cudarc::driver::CudaFunction { &self.function.cudarc }
            /// The bytes of dynamic shared memory that a launch gets by default.
            pub fn shared_memory(&self) -> u32 { self.instance.shared_memory }
        }
    }
}

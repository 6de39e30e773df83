//! The methods that `typed = "cudarc"` adds to a source's type. What they call is in
//! `templates/bindings/launch.rs.in`.

use proc_macro2::{Ident, TokenStream};
use quote::quote;

use super::members::{NamedKernel, NamedVariable};
use super::names::code;
use super::parameters::{RESERVED, argument, element, label, parameter_names, parameter_type};
use super::types::{Types, number};
use crate::interface::{Signature, Type};

/// `module` is the constant that holds the source's device code.
pub(super) fn loading(module: &Ident) -> TokenStream {
    quote! {
        /// Loads the image that suits the context's GPU.
        pub fn load(context: &Arc<driver::CudaContext>) -> Result<Self, launch::Error> {
            Ok(Self { loaded: launch::Loaded::new(context, super::#module)? })
        }
        /// cudarc's module.
        pub fn module(&self) -> &Arc<driver::CudaModule> { &self.loaded.module }
        /// cudarc's function for one of its kernels, as for setting an attribute.
        pub fn function(&self, kernel: gpu_info::Kernel)
            -> Result<driver::CudaFunction, driver::DriverError>
        {
            self.loaded.look_up(kernel)
        }
    }
}

/// Writes the methods for one source's kernels and variables.
pub(super) struct Cudarc<'a> {
    pub types: &'a Types,
}

impl Cudarc<'_> {
    /// `index` is the kernel's place among those that the source's struct has loaded.
    pub(super) fn launcher(
        &self,
        named: &NamedKernel<'_>,
        index: usize,
        signature: &Signature,
    ) -> TokenStream {
        let kernel = named.kernel;
        let method = named.method.own();
        let attribute = named.method.attribute();
        let constant = named.constant.own();
        let names = parameter_names(signature, RESERVED);
        let mut types = Vec::new();
        let mut values = Vec::new();
        for (name, (_, ty)) in names.iter().zip(&signature.parameters) {
            types.push(parameter_type(self.types, ty, None));
            values.push(argument(self.types, name, ty));
        }
        let bounds = kernel
            .max_threads
            .map(|threads| format!(", in blocks of at most {threads} threads"))
            .unwrap_or_default();
        let label = label(kernel);
        let doc = format!(" Launches {}{bounds}.{}", code(&label), named.method.note());
        let index = number(index as u64);
        let shared_memory = kernel.shared_memory.unwrap_or(0);
        let head = quote! {
            <'a>(
                &self, stream: &'a driver::CudaStream, config: impl Into<launch::Config>,
                #(#names: #types),*
            ) -> Result<(), launch::Error>
        };
        let alias = named.method.alias().map(|alias| {
            quote! {
                #[doc(hidden)]
                pub unsafe fn #alias #head { unsafe { self.#method(stream, config, #(#names),*) } }
            }
        });
        quote! {
            #[doc = #doc]
            ///
            /// # Safety
            /// The kernel must stay within its buffers, given `config` and these arguments.
            #attribute
            pub unsafe fn #method #head {
                #(#values)*
                unsafe {
                    self.loaded.function(#index, Self::#constant)?.launch(
                        #label, stream, config.into(), #shared_memory,
                        &[#(launch::pointer(&#names.0)),*], &[#(#names.1),*],
                    )
                }
            }
            #alias
        }
    }

    /// The method that gives a view of a variable, under both of its names. `what` describes it.
    pub(super) fn accessors(&self, named: &NamedVariable<'_>, what: &str) -> TokenStream {
        let NamedVariable { ty, .. } = named;
        let constant = named.constant.own();
        let mut tokens = TokenStream::new();
        let element =
            element(self.types, if let Type::Array(inner, _) = ty { inner } else { ty }, None);
        let doc = format!("{what}{}", named.method.note());
        let attribute = named.method.attribute();
        let own = (quote!(#[doc = #doc] #attribute), named.method.own());
        let alias = named.method.alias().map(|alias| (quote!(#[doc(hidden)]), alias));
        for (attribute, method) in [own].into_iter().chain(alias) {
            tokens.extend(quote! {
                #attribute
                pub fn #method<'a>(&'a self, stream: &'a Arc<driver::CudaStream>)
                    -> Result<driver::CudaViewMut<'a, #element>, driver::DriverError>
                {
                    self.loaded.variable(Self::#constant.name(), stream)
                }
            });
        }
        tokens
    }
}

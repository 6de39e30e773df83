//! The methods that `typed = "cudarc"` adds to a source's type. What they call is in
//! `templates/bindings/launch.rs.in`.

use proc_macro2::{Ident, TokenStream};
use quote::quote;

use super::members::{NamedKernel, NamedVariable};
use super::names::code;
use super::source::{Emitter, parameter_names};
use super::types::number;
use crate::interface::{Signature, Type};

/// `module` is the constant that holds the source's device code.
pub(super) fn loading(module: &Ident) -> TokenStream {
    quote! {
        /// Loads the image that suits the context's GPU.
        pub fn load(context: &Arc<driver::CudaContext>) -> Result<Self, driver::DriverError> {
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

impl Emitter<'_> {
    /// `index` is the kernel's place among those that the source's struct has loaded.
    pub(super) fn launcher(
        &self,
        named: &NamedKernel<'_>,
        index: usize,
        signature: &Signature,
    ) -> TokenStream {
        let kernel = named.kernel;
        let method = named.method.own();
        let alias = named.method.alias();
        let attribute = named.method.alias_attribute(&kernel.name);
        let constant = named.constant.own();
        let names = parameter_names(signature, "stream config None Some Ok Err");
        let mut types = Vec::new();
        let mut values = Vec::new();
        for (name, (_, ty)) in names.iter().zip(&signature.parameters) {
            types.push(self.parameter_type(ty));
            values.push(argument(name, ty));
        }
        let bounds = kernel
            .max_threads
            .map(|threads| format!(", in blocks of at most {threads} threads"))
            .unwrap_or_default();
        let doc = format!(" Launches {}{bounds}.{}", code(&kernel.name), named.method.note());
        let index = number(index as u64);
        let parameters = quote! {
            &self, stream: &'a driver::CudaStream, config: driver::LaunchConfig, #(#names: #types),*
        };
        quote! {
            #[doc = #doc]
            ///
            /// # Safety
            /// The kernel must stay within its buffers, given `config` and these arguments.
            pub unsafe fn #method<'a>(#parameters) -> Result<(), driver::DriverError> {
                #(#values)*
                unsafe {
                    stream.launch_builder(self.loaded.function(#index, Self::#constant)?)
                        #(.arg(&#names.0))*
                        .launch(config)
                }?;
                Ok(())
            }
            #attribute
            pub unsafe fn #alias<'a>(#parameters) -> Result<(), driver::DriverError> {
                unsafe { self.#method(stream, config, #(#names),*) }
            }
        }
    }

    /// What a cudarc buffer of `ty` holds. It has device addresses as numbers.
    fn element(&self, ty: &Type) -> TokenStream {
        if let Type::Pointer { .. } = ty {
            quote!(u64)
        } else {
            self.types.rust(ty, &quote!(super::types::))
        }
    }

    /// What a launch method takes for a kernel's parameter of type `ty`.
    fn parameter_type(&self, ty: &Type) -> TokenStream {
        let Type::Pointer { to, is_const } = ty else {
            return self.types.rust(ty, &quote!(super::types::));
        };
        let element = self.element(to);
        match (&**to, is_const) {
            (Type::Void, true) => quote!(impl launch::AnyIn<'a>),
            (Type::Void, false) => quote!(impl launch::AnyOut<'a>),
            (_, true) => quote!(impl launch::In<'a, #element>),
            (_, false) => quote!(impl launch::Out<'a, #element>),
        }
    }

    /// The method that gives a view of a variable, under both of its names. `what` describes it.
    pub(super) fn accessors(&self, named: &NamedVariable<'_>, what: &str) -> TokenStream {
        let NamedVariable { variable, ty, .. } = named;
        let constant = named.constant.own();
        let mut tokens = TokenStream::new();
        let element = self.element(if let Type::Array(inner, _) = ty { inner } else { ty });
        let doc = format!("{what}{}", named.method.note());
        for (attribute, method) in [
            (quote!(#[doc = #doc]), named.method.own()),
            (named.method.alias_attribute(&variable.name), named.method.alias()),
        ] {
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

/// The statement that turns the parameter `name` into a tuple, whose first field the kernel gets.
fn argument(name: &Ident, ty: &Type) -> TokenStream {
    match ty {
        Type::Pointer { is_const: true, .. } => quote!(let #name = #name.read(stream);),
        Type::Pointer { is_const: false, .. } => quote!(let #name = #name.write(stream);),
        _ => quote!(let #name = (launch::Value(#name),);),
    }
}

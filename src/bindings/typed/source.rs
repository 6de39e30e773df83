//! One source's type, with its kernels and variables, and their argument packs.

use std::collections::BTreeMap;

use proc_macro2::{Ident, Literal, TokenStream};
use quote::{format_ident, quote};

use super::names::{self, Scope, code};
use super::types::{Types, number};
use crate::bindings::emit::option;
use crate::bindings::model::ModuleModel;
use crate::device::symbol::stable;
use crate::interface::{Interface, Kernel, Signature, Type};
use crate::sys::text::join;

/// What a source adds to its group's module, to the private module of impls, and to `args`.
pub(super) struct Emitted {
    pub item: TokenStream,
    pub methods: TokenStream,
    pub packs: TokenStream,
}

pub(super) struct Emitter<'a> {
    pub module: &'a ModuleModel<'a>,
    pub interface: &'a Interface,
    pub types: &'a Types,
    /// The names of its type, and of its module in `args`.
    pub name: Ident,
    pub packs: Ident,
    /// Whether it is loaded and launched with cudarc.
    pub launches: bool,
}

impl Emitter<'_> {
    pub fn emit(&self) -> Emitted {
        let Self { name, packs: pack_module, interface, .. } = self;
        let module = format_ident!("{}", self.module.source.constant);
        let built = BTreeMap::from_iter(
            self.module
                .kernels
                .iter()
                .enumerate()
                .map(|(index, (symbol, _))| (stable(symbol), index)),
        );
        let (mut members, mut pack_names) = (Scope::new("load module function"), Scope::new("u8"));
        let (mut items, mut packs) = (Vec::new(), Vec::new());
        for (index, (symbol, kernel, base)) in self.kernels().into_iter().enumerate() {
            let method = members.take(&base);
            let constant = members.take(&base.to_uppercase());
            let value = match built.get(symbol) {
                Some(&at) => {
                    let at = number(at as u64);
                    quote!(super::#module.kernels()[#at])
                }
                None => {
                    let absent = self.module.images.iter().map(|_| false);
                    quote!(gpu_info::Kernel {
                        name: #symbol, images: super::#module.images, present: &[#(#absent),*]
                    })
                }
            };
            let unbound = kernel
                .signature
                .as_ref()
                .err()
                .map(|why| format!(" It has no argument pack: {why}."))
                .unwrap_or_default();
            let doc = format!(" The kernel {}.{unbound}", code(&kernel.name));
            items.push(quote!(#[doc = #doc] pub const #constant: gpu_info::Kernel = #value;));
            let Ok(signature) = &kernel.signature else { continue };
            packs.push(self.pack(
                &pack_names.take(&names::camel_case(&base)),
                &constant,
                kernel,
                signature,
            ));
            items.extend(
                self.launches.then(|| self.launcher(&method, &constant, index, kernel, signature)),
            );
        }
        let mut notes = Vec::new();
        for (symbol, variable) in &interface.variables {
            let (base, space) = (
                names::of_cpp(&variable.name),
                if variable.is_constant { "__constant__" } else { "__device__" },
            );
            match &variable.ty {
                Ok(ty) => items.push(self.variable(
                    symbol,
                    &format!("The `{space}` variable {}", code(&variable.name)),
                    ty,
                    [&base, &base.to_uppercase()].map(|name| members.take(name)),
                )),
                Err(why) => notes
                    .push(format!(" The variable {} has no binding: {why}.", code(&variable.name))),
            }
        }
        let doc = format!(" The kernels and variables of {}.", code(&self.module.path));
        let count = number(interface.kernels.len() as u64);
        let (item, loading) = match self.launches {
            false => (quote!(pub enum #name {}), quote!()),
            true => (
                quote!(pub struct #name { loaded: launch::Loaded<#count> }),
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
                        self.loaded.module.load_function(kernel.name())
                    }
                },
            ),
        };
        let packs_doc = format!(" The arguments of each kernel of {}.", code(&self.module.path));
        Emitted {
            item: quote!(#[doc = #doc] #(#[doc = ""] #[doc = #notes])* #item),
            methods: quote!(impl super::#name { #loading #(#items)* }),
            packs: quote!(#[doc = #packs_doc] pub mod #pack_module { #(#packs)* }),
        }
    }

    /// Each kernel with its symbol and a name of its own. Overloads get their parameters' types.
    fn kernels(&self) -> Vec<(&String, &Kernel, String)> {
        let mut all = Vec::from_iter(
            self.interface
                .kernels
                .iter()
                .map(|(symbol, kernel)| (symbol, kernel, names::of_cpp(&kernel.name))),
        );
        let mut counts: BTreeMap<String, usize> = BTreeMap::new();
        all.iter().for_each(|(_, kernel, _)| *counts.entry(kernel.name.clone()).or_default() += 1);
        for (_, kernel, base) in all.iter_mut().filter(|(_, kernel, _)| counts[&kernel.name] > 1) {
            let types = kernel
                .signature
                .iter()
                .flat_map(|signature| &signature.parameters)
                .map(|(_, ty)| self.types.rust(ty, &quote!()));
            let words = join(types, " ")
                .replace("* mut", "ptr")
                .replace("* const", "const ptr")
                .replace(":: core :: ffi :: c_", "");
            *base = names::of_cpp(&format!("{base} {words}"));
        }
        // An `extern "C"` kernel keeps its name even if another would be given the same.
        all.sort_by_key(|(symbol, _, base)| (symbol.starts_with("_Z"), base.clone()));
        all
    }

    fn pack(
        &self,
        pack: &Ident,
        constant: &Ident,
        kernel: &Kernel,
        signature: &Signature,
    ) -> TokenStream {
        let (source, fields) = (&self.name, parameter_names(signature, ""));
        let types = signature
            .parameters
            .iter()
            .map(|(_, ty)| self.types.rust(ty, &quote!(super::super::types::)));
        let [threads, blocks] = [kernel.max_threads, kernel.min_blocks].map(|bound| {
            option(bound.map(|bound| {
                let bound = Literal::u32_unsuffixed(bound);
                quote!(#bound)
            }))
        });
        let (doc, count) = (
            format!(" The arguments of {}. Its pointers are device addresses.", code(&kernel.name)),
            number(fields.len() as u64),
        );
        quote! {
            #[doc = #doc] #[derive(Clone, Copy, Debug)]
            pub struct #pack { #(pub #fields: #types),* }
            impl #pack {
                /// The kernel that takes them.
                pub const KERNEL: super::super::gpu_info::Kernel = super::super::#source::#constant;
                /// The most threads in a block, from `__launch_bounds__`.
                pub const MAX_THREADS: ::core::option::Option<u32> = #threads;
                /// The fewest blocks on a multiprocessor, from `__launch_bounds__`.
                pub const MIN_BLOCKS: ::core::option::Option<u32> = #blocks;
                /// What `cuLaunchKernel` takes as `kernelParams`. They point into `self`.
                pub fn pointers(&mut self) -> [*mut ::core::ffi::c_void; #count] {
                    [#((&raw mut self.#fields).cast()),*]
                }
            }
        }
    }

    fn launcher(
        &self,
        method: &Ident,
        constant: &Ident,
        index: usize,
        kernel: &Kernel,
        signature: &Signature,
    ) -> TokenStream {
        let names = parameter_names(signature, "stream config None Some Ok Err");
        let (mut types, mut values) = (Vec::new(), Vec::new());
        for (name, (_, ty)) in names.iter().zip(&signature.parameters) {
            let Type::Pointer { to, is_const } = ty else {
                types.push(self.types.rust(ty, &quote!(super::types::)));
                values.push(quote!(let #name = (launch::Value(#name),);));
                continue;
            };
            let element = self.element(to);
            types.push(match (&**to, is_const) {
                (Type::Void, true) => quote!(impl launch::AnyIn<'a>),
                (Type::Void, false) => quote!(impl launch::AnyOut<'a>),
                (_, true) => quote!(impl launch::In<'a, #element>),
                (_, false) => quote!(impl launch::Out<'a, #element>),
            });
            values.push(if *is_const {
                quote!(let #name = #name.read(stream);)
            } else {
                quote!(let #name = #name.write(stream);)
            });
        }
        let bounds = kernel
            .max_threads
            .map(|threads| format!(", in blocks of at most {threads} threads"))
            .unwrap_or_default();
        let (doc, index) =
            (format!(" Launches {}{bounds}.", code(&kernel.name)), number(index as u64));
        quote! {
            #[doc = #doc]
            ///
            /// # Safety
            /// The kernel must stay within its buffers, given `config` and these arguments.
            pub unsafe fn #method<'a>(
                &self, stream: &'a driver::CudaStream, config: driver::LaunchConfig,
                #(#names: #types),*
            ) -> Result<(), driver::DriverError> {
                #(#values)*
                unsafe {
                    stream.launch_builder(self.loaded.function(#index, Self::#constant)?)
                        #(.arg(&#names.0))*
                        .launch(config)
                }?;
                Ok(())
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

    fn variable(
        &self,
        symbol: &str,
        what: &str,
        ty: &Type,
        [method, constant]: [Ident; 2],
    ) -> TokenStream {
        let (whole, doc) = (self.types.rust(ty, &quote!(super::types::)), format!(" {what}."));
        let element = self.element(if let Type::Array(inner, _) = ty { inner } else { ty });
        let view = self.launches.then(|| {
            quote! {
                #[doc = #doc]
                pub fn #method<'a>(&'a self, stream: &'a Arc<driver::CudaStream>)
                    -> Result<driver::CudaViewMut<'a, #element>, driver::DriverError>
                {
                    self.loaded.variable(Self::#constant.name(), stream)
                }
            }
        });
        quote! {
            #[doc = #doc]
            pub const #constant: gpu_info::Variable<#whole> =
                gpu_info::Variable { name: #symbol, ty: ::core::marker::PhantomData };
            #view
        }
    }
}

/// The source's names, and `arg0`, `arg1` and so on where it has none.
pub(super) fn parameter_names(signature: &Signature, reserved: &str) -> Vec<Ident> {
    let mut scope = Scope::new(reserved);
    let name = |(index, (name, _)): (usize, &(String, Type))| {
        scope.take(&if name.is_empty() { format!("arg{index}") } else { name.clone() })
    };
    signature.parameters.iter().enumerate().map(name).collect()
}

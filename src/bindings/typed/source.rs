//! One source's type, with its kernels and variables, and their argument packs.

use std::collections::BTreeMap;

use proc_macro2::{Ident, Literal, TokenStream};
use quote::{format_ident, quote};

use super::members::{self, NamedKernel, NamedVariable};
use super::names::{Name, Scope, code};
use super::types::{Types, number};
use crate::bindings::emit::option;
use crate::bindings::model::ModuleModel;
use crate::device::symbol::stable;
use crate::interface::{Interface, Signature, Type};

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
    pub name: Name,
    pub packs: Ident,
    /// Whether it is loaded and launched with cudarc.
    pub launches: bool,
}

impl Emitter<'_> {
    pub fn emit(&self) -> Emitted {
        let Self { packs: pack_module, interface, .. } = self;
        let name = self.name.own();
        let module = format_ident!("{}", self.module.source.constant);
        let built = self.module.kernels.iter().map(|built| (stable(&built.0), built));
        let built = BTreeMap::from_iter(built);
        let (kernels, variables) = members::all(interface, self.types);
        let mut items = Vec::new();
        let mut packs = Vec::new();
        for (index, named) in kernels.iter().enumerate() {
            items.push(self.constant(named, built.get(named.symbol).copied()));
            let (Ok(signature), Some(pack)) = (&named.kernel.signature, &named.pack) else {
                continue;
            };
            packs.push(self.pack(pack, named, signature));
            items.extend(self.launches.then(|| self.launcher(named, index, signature)));
        }
        items.extend(variables.iter().map(|named| self.variable(named)));
        let notes = interface.variables.values().filter_map(|variable| {
            let why = variable.ty.as_ref().err()?;
            Some(format!(" The variable {} has no binding: {why}.", code(&variable.name)))
        });
        let doc = format!(
            " The kernels and variables of {}.{}",
            code(&self.module.path),
            self.name.note()
        );
        let alias = self.name.type_alias(&self.module.path);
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
                        self.loaded.look_up(kernel)
                    }
                },
            ),
        };
        let packs_doc = format!(" The arguments of each kernel of {}.", code(&self.module.path));
        Emitted {
            item: quote!(#[doc = #doc] #(#[doc = ""] #[doc = #notes])* #item #alias),
            methods: quote! {
                impl super::#name {
                    const __IMAGES: &'static [gpu_info::Image] = super::#module.images;
                    #loading
                    #(#items)*
                }
            },
            packs: quote!(#[doc = #packs_doc] pub mod #pack_module { #(#packs)* }),
        }
    }

    /// `built` is the kernel's symbol in this build, and whether each image has it.
    fn constant(
        &self,
        named: &NamedKernel<'_>,
        built: Option<&(String, Vec<bool>)>,
    ) -> TokenStream {
        let NamedKernel { kernel, constant, .. } = named;
        let absent = (named.symbol.to_owned(), vec![false; self.module.images.len()]);
        let (symbol, present) = built.unwrap_or(&absent);
        let unbound = match &kernel.signature {
            Ok(_) => String::new(),
            Err(why) => format!(" It has no argument pack: {why}."),
        };
        let doc = format!(" The kernel {}.{unbound}{}", code(&kernel.name), constant.note());
        let own = constant.own();
        let alias = constant.alias();
        let attribute = constant.alias_attribute(&kernel.name);
        // rustc would go through all of the module's kernels for each constant that named them.
        quote! {
            #[doc = #doc]
            pub const #own: gpu_info::Kernel =
                gpu_info::Kernel { name: #symbol, images: Self::__IMAGES, present: &[#(#present),*] };
            #attribute pub const #alias: gpu_info::Kernel = Self::#own;
        }
    }

    fn pack(&self, name: &Name, named: &NamedKernel<'_>, signature: &Signature) -> TokenStream {
        let kernel = named.kernel;
        let pack = name.own();
        let alias = name.type_alias(&kernel.name);
        let constant = named.constant.own();
        let source = self.name.own();
        let fields = parameter_names(signature, "");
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
        let doc = format!(
            " The arguments of {}. Its pointers are device addresses.{}",
            code(&kernel.name),
            name.note()
        );
        let count = number(fields.len() as u64);
        quote! {
            #[doc = #doc] #[derive(Clone, Copy, Debug)]
            pub struct #pack { #(pub #fields: #types),* }
            #alias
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

    fn variable(&self, named: &NamedVariable<'_>) -> TokenStream {
        let NamedVariable { symbol, variable, ty, .. } = named;
        let space = if variable.is_constant { "__constant__" } else { "__device__" };
        let what = format!(" The `{space}` variable {}.", code(&variable.name));
        let whole = self.types.rust(ty, &quote!(super::types::));
        let constant = named.constant.own();
        let alias = named.constant.alias();
        let attribute = named.constant.alias_attribute(&variable.name);
        let doc = format!("{what}{}", named.constant.note());
        let mut tokens = quote! {
            #[doc = #doc]
            pub const #constant: gpu_info::Variable<#whole> =
                gpu_info::Variable { name: #symbol, ty: ::core::marker::PhantomData };
            #attribute pub const #alias: gpu_info::Variable<#whole> = Self::#constant;
        };
        if !self.launches {
            return tokens;
        }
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

/// The source's names, and `arg0`, `arg1` and so on where it has none.
pub(super) fn parameter_names(signature: &Signature, reserved: &str) -> Vec<Ident> {
    let mut scope = Scope::new(reserved);
    let name = |(index, (name, _)): (usize, &(String, Type))| {
        scope.take(&if name.is_empty() { format!("arg{index}") } else { name.clone() })
    };
    signature.parameters.iter().enumerate().map(name).collect()
}

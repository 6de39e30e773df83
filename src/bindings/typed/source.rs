//! One source's type, with its kernels and variables, and their argument packs.

use std::collections::BTreeMap;

use proc_macro2::{Ident, Literal, TokenStream};
use quote::{format_ident, quote};

use super::cudarc::{self, Cudarc};
use super::elements::Elements;
use super::families::Methods;
use super::handles::Handles;
use super::members::{self, NamedKernel, NamedVariable};
use super::names::{Name, code};
use super::parameters::{label, parameter_names};
use super::types::{Types, number};
use crate::bindings::emit::option;
use crate::bindings::model::ModuleModel;
use crate::device::symbol::stable;
use crate::error::Result;
use crate::interface::{Interface, Signature};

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
    /// `None` if the group has no family.
    pub elements: Option<&'a Elements>,
}

impl Emitter<'_> {
    pub fn emit(&self, handles: &mut Handles) -> Result<Emitted> {
        let Self { packs: pack_module, interface, .. } = self;
        let name = self.name.own();
        let module = format_ident!("{}", self.module.source.constant);
        let built = self.module.kernels.iter().map(|built| (stable(&built.0), built));
        let built = BTreeMap::from_iter(built);
        let (kernels, variables, names) = members::all(interface, self.types);
        let mut items = Vec::new();
        let mut packs = Vec::new();
        for (index, named) in kernels.iter().enumerate() {
            items.push(self.constant(named, built.get(named.symbol).copied()));
            let (Ok(signature), Some(pack)) = (&named.kernel.signature, &named.pack) else {
                continue;
            };
            packs.push(self.pack(pack, named, signature));
            if self.launches {
                items.push(Cudarc { types: self.types }.launcher(named, index, signature));
            }
        }
        items.extend(variables.iter().map(|named| self.variable(named)));
        if let Some(elements) = self.elements {
            let methods =
                Methods { source: name, types: self.types, elements, launches: self.launches };
            items.extend(methods.all(interface, &kernels, &names, handles)?);
        }
        let notes = interface.variables.values().filter_map(|variable| {
            let why = variable.ty.as_ref().err()?;
            Some(format!(" The variable {} has no binding: {why}.", code(&variable.name)))
        });
        let doc = format!(
            " The kernels and variables of {}.{}",
            code(&self.module.path),
            self.name.note()
        );
        let alias = self.name.companion();
        let count = number(interface.kernels.len() as u64);
        let item = if self.launches {
            quote!(pub struct #name { loaded: launch::Loaded<#count> })
        } else {
            quote!(pub enum #name {})
        };
        let loading = self.launches.then(|| cudarc::loading(&module));
        let packs_doc = format!(" The arguments of each kernel of {}.", code(&self.module.path));
        Ok(Emitted {
            item: quote!(#[doc = #doc] #(#[doc = ""] #[doc = #notes])* #item #alias),
            methods: quote! {
                impl super::#name {
                    const __IMAGES: &'static [gpu_info::Image] = super::#module.images;
                    #loading
                    #(#items)*
                }
            },
            packs: quote!(#[doc = #packs_doc] pub mod #pack_module { #(#packs)* }),
        })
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
        let doc = format!(" The kernel {}.{unbound}{}", code(&label(kernel)), constant.note());
        let own = constant.own();
        let attribute = constant.attribute();
        let alias = constant
            .alias()
            .map(|alias| quote!(#[doc(hidden)] pub const #alias: gpu_info::Kernel = Self::#own;));
        let host = option(self.module.host_functions.get(symbol).map(|function| {
            quote!({
                #[allow(clashing_extern_declarations)]
                unsafe extern "C" { #[link_name = #function] fn host(); }
                host
            })
        }));
        // rustc would go through all of the module's kernels for each constant that named them.
        quote! {
            #[doc = #doc] #attribute
            pub const #own: gpu_info::Kernel =
                gpu_info::Kernel {
                    name: #symbol, images: Self::__IMAGES, present: &[#(#present),*], host: #host
                };
            #alias
        }
    }

    fn pack(&self, name: &Name, named: &NamedKernel<'_>, signature: &Signature) -> TokenStream {
        let kernel = named.kernel;
        let pack = name.own();
        let alias = name.companion();
        let constant = named.constant.own();
        let source = self.name.own();
        let fields = parameter_names(signature, "");
        let types = signature
            .parameters
            .iter()
            .map(|(_, ty)| self.types.rust(ty, &quote!(super::super::types::)));
        let threads = launch_bound(kernel.max_threads);
        let blocks = launch_bound(kernel.min_blocks);
        let doc = format!(
            " The arguments of {}. Its pointers are device addresses.{}",
            code(&label(kernel)),
            name.note()
        );
        let count = number(fields.len() as u64);
        // A type from `types` need not have `Debug`.
        let is_own = !signature.types().any(|ty| self.types.holds_mapped(ty));
        let debug = is_own.then(|| quote!(, Debug));
        let shared_memory = kernel.shared_memory.map(|bytes| {
            quote! {
                /// The bytes of dynamic shared memory that `shared-memory` gives it.
                pub const SHARED_MEMORY: u32 = #bytes;
            }
        });
        quote! {
            #[doc = #doc] #[derive(Clone, Copy #debug)]
            pub struct #pack { #(pub #fields: #types),* }
            #alias
            impl #pack {
                #shared_memory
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

    fn variable(&self, named: &NamedVariable<'_>) -> TokenStream {
        let NamedVariable { symbol, variable, ty, .. } = named;
        let space = if variable.is_constant { "__constant__" } else { "__device__" };
        let what = format!(" The `{space}` variable {}.", code(&variable.name));
        let whole = self.types.rust(ty, &quote!(super::types::));
        let constant = named.constant.own();
        let attribute = named.constant.attribute();
        let alias = named.constant.alias().map(|alias| {
            quote!(#[doc(hidden)] pub const #alias: gpu_info::Variable<#whole> = Self::#constant;)
        });
        let doc = format!("{what}{}", named.constant.note());
        let mut tokens = quote! {
            #[doc = #doc] #attribute
            pub const #constant: gpu_info::Variable<#whole> =
                gpu_info::Variable { name: #symbol, ty: ::core::marker::PhantomData };
            #alias
        };
        if self.launches {
            tokens.extend(Cudarc { types: self.types }.accessors(named, &what));
        }
        tokens
    }
}

fn launch_bound(bound: Option<u32>) -> TokenStream {
    option(bound.map(Literal::u32_unsuffixed).map(|bound| quote!(#bound)))
}

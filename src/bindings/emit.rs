//! Spells a group's model as Rust tokens.

use proc_macro2::{Literal, TokenStream};
use quote::{format_ident, quote};

use super::Placement;
use super::model::{EmbeddedFile, FileId, GroupModel, ModuleModel};
use crate::arch::{Arch, ImageKind, Variant, tables};
use crate::device::fatbin::PLACEHOLDER;
use crate::settings::Output;

pub(super) fn option(value: Option<TokenStream>) -> TokenStream {
    value.map_or(quote!(None), |value| quote!(Some(#value)))
}

pub(super) fn pair(major: u32, minor: u32) -> TokenStream {
    let major = Literal::u32_unsuffixed(major);
    let minor = Literal::u32_unsuffixed(minor);
    quote!((#major, #minor))
}

pub(super) fn group(
    group: &GroupModel<'_>,
    placement: Placement,
    typed: Option<TokenStream>,
) -> TokenStream {
    let doc = format!(" The CUDA sources of the group `{}`.", group.name);
    let name = format_ident!("r#{}", group.name);
    let constants = group.modules.iter().map(|module| format_ident!("{}", module.source.constant));
    let modules = group.modules.iter().map(|model| module(model, group));
    let files = group.files.iter().enumerate();
    let statics = files.map(|(index, file)| embed(FileId(index), file, group.output, placement));
    let marker = Literal::byte_string(PLACEHOLDER);
    let length = PLACEHOLDER.len();
    let placeholder =
        group.is_skipped.then(|| quote!(#[used] static PLACEHOLDER: [u8; #length] = *#marker;));
    let load = (group.output == Output::StaticLib).then(|| load_libraries(group));
    // Typed bindings keep the source's own names.
    let lints = typed.is_some().then(|| {
        quote!(#[allow(
            non_camel_case_types, non_upper_case_globals, unsafe_code, missing_docs,
            missing_debug_implementations, improper_ctypes, private_interfaces, private_bounds
        )])
    });
    quote! {
        #[doc = #doc]
        #[allow(dead_code, unreachable_pub, unused_imports, non_snake_case)]
        #[allow(clippy::all, clippy::pedantic, clippy::nursery, clippy::restriction)]
        #lints
        pub mod #name {
            use super::gpu_info;

            /// Every module of the group.
            pub const fn modules() -> &'static [gpu_info::Module] {
                const MODULES: &[gpu_info::Module] = &[#(#constants),*];
                MODULES
            }

            #load
            #(#modules)*
            #typed

            mod data {
                use super::gpu_info::Aligned;
                #(#statics)*
                #placeholder
            }
        }
    }
}

fn load_libraries(group: &GroupModel<'_>) -> TokenStream {
    let refuse = |why: &str| {
        let message = format!("the group `{}` {why}", group.name);
        quote!(Err(gpu_info::LoadError(#message.as_bytes())))
    };
    let body = match &group.loader {
        Some(loader) => quote! {
            unsafe extern "C" {
                #[link_name = #loader]
                fn load() -> *const ::core::ffi::c_char;
            }
            let message = unsafe { load() };
            if message.is_null() {
                return Ok(());
            }
            Err(gpu_info::LoadError(unsafe { ::core::ffi::CStr::from_ptr(message) }.to_bytes()))
        },
        None if group.is_linked => quote!(Ok(())),
        None if group.is_skipped => refuse("was not compiled: GPU_BUILD_SKIP or DOCS_RS was set"),
        None => refuse("was left out of this build"),
    };
    // The loader is hidden from other shared libraries, so no copy of this code may end up in one.
    let attributes = group.loader.is_some().then(|| quote!(#[allow(unsafe_code)] #[inline(never)]));
    quote! {
        /// Opens the group's `lazy-libs`, and looks up each function that it uses. After `Ok`, no
        /// call can abort for lack of one. Any thread may call it, any number of times.
        ///
        /// # Errors
        /// If a library or a function is missing, or the group is not in this build.
        #attributes
        pub fn load_libraries() -> ::core::result::Result<(), gpu_info::LoadError> { #body }
    }
}

fn static_name(file: FileId) -> proc_macro2::Ident {
    format_ident!("FILE_{}", file.0)
}

fn embed(id: FileId, file: &EmbeddedFile, output: Output, placement: Placement) -> TokenStream {
    let name = static_name(id);
    let size = Literal::u64_unsuffixed(file.size);
    let path = format!("/{}", file.path.display());
    let path = quote!(concat!(env!("OUT_DIR"), #path));
    if output == Output::Ptx {
        return quote!(pub(super) static #name: &str = concat!(include_str!(#path), "\0"););
    }
    // By value and in NVIDIA's section, so that cuobjdump finds it in the final program.
    let section = (output == Output::Fatbin && placement == Placement::Section).then_some(quote! {
        #[allow(unsafe_code)]
        #[cfg_attr(target_os = "linux", unsafe(link_section = ".nv_fatbin"))]
        #[cfg_attr(target_os = "windows", unsafe(link_section = ".nv_fatb"))]
    });
    let used = (placement != Placement::IfUsed).then_some(quote!(#[used]));
    quote!(#used #section pub(super) static #name: Aligned<#size> = Aligned(*include_bytes!(#path));)
}

fn module(module: &ModuleModel<'_>, group: &GroupModel<'_>) -> TokenStream {
    let ModuleModel { source, path, targets, .. } = module;
    let constant = format_ident!("{}", source.constant);
    let name = &source.stem;
    let (bytes, ptx) = contents(module, group);
    let images = module.images.iter().map(|&(kind, arch, file)| {
        let target = arch.image(kind);
        let at = pair(arch.capability.major, arch.capability.minor);
        let reach = reach(kind, arch);
        let bytes = option(file.map(|file| bytes_of(file, group.output)));
        quote!(gpu_info::Image {
            target: #target, capability: #at, reach: gpu_info::Reach::#reach, bytes: #bytes
        })
    });
    let kernels = module.kernels.iter().map(|(symbol, present)| {
        quote!(gpu_info::Kernel { name: #symbol, images: IMAGES, present: &[#(#present),*], host: None })
    });
    let doc = format!(" The device code of `{}`.", path.replace('`', "'"));
    quote! {
        #[doc = #doc]
        pub const #constant: gpu_info::Module = {
            const IMAGES: &[gpu_info::Image] = &[#(#images),*];
            gpu_info::Module {
                name: #name, source: #path, targets: &[#(#targets),*], images: IMAGES,
                kernels: &[#(#kernels),*], bytes: #bytes, ptx: #ptx,
            }
        };
    }
}

/// What a module's `bytes()` and `ptx()` give: each is `Ok`, or `Err` with a message to panic with.
fn contents(module: &ModuleModel<'_>, group: &GroupModel<'_>) -> (TokenStream, TokenStream) {
    let constant = &module.source.constant;
    let is_ptx = group.output == Output::Ptx;
    let refuse = |why: &str| {
        let message = format!("{}::{constant} {why}", group.name);
        quote!(Err(#message))
    };
    let again = "GPU_BUILD_SKIP and DOCS_RS, and build again";
    let bytes = match (module.lowest.map(|file| bytes_of(file, group.output)), group.output) {
        (Some(bytes), _) => quote!(Ok(#bytes)),
        _ if group.is_skipped => {
            refuse(&format!("is a placeholder: the kernels were skipped. Unset {again}"))
        }
        (_, Output::StaticLib) => refuse("is linked into the program, so it has no bytes to load"),
        _ => refuse(
            "was left out: no target of this build can run it, or it lacks a feature. Ask \
             `supports` first",
        ),
    };
    let not_ptx = format!("gpu-build placeholder, not PTX: unset {again}\0");
    let ptx = match module.lowest.map(static_name) {
        Some(name) if is_ptx => quote!(Ok(data::#name)),
        Some(_) => refuse("is not PTX text: set `output = \"ptx\"`, or use `bytes`"),
        // Crates put PTX in constants, so a panic here would stop `cargo check` and `cargo doc`.
        None if is_ptx && group.is_skipped => quote!(Ok(#not_ptx)),
        None => bytes.clone(),
    };
    (bytes, ptx)
}

fn bytes_of(file: FileId, output: Output) -> TokenStream {
    let name = static_name(file);
    if output == Output::Ptx { quote!(data::#name.as_bytes()) } else { quote!(&data::#name.0) }
}

/// Which other GPUs an image runs on.
fn reach(kind: ImageKind, arch: Arch) -> TokenStream {
    match (kind, arch.variant) {
        (ImageKind::Ptx, Variant::Plain) => quote!(AllLater),
        _ if arch.variant == Variant::Specific || tables::is_tegra(arch.capability) => {
            quote!(Exact)
        }
        _ => quote!(Family),
    }
}

//! The key `types`: Rust types that stand in for generated ones.

use std::collections::BTreeMap;

use proc_macro2::{Literal, TokenStream};
use quote::quote;

use crate::device::symbol::readable;
use crate::error::{Error, Result};
use crate::interface::{Definition, Interfaces, Type, TypeLayout};
use crate::settings::values::RustType;

/// CUDA 13 aligns it to 128 bytes, but cudarc does so only with a `cuda-13…` feature. The driver
/// and the GPU need 64.
const TENSOR_MAP: (&str, u64) = ("CUtensorMap_st", 64);

pub(super) struct Mapped(Vec<Mapping>);

struct Mapping {
    cpp: String,
    ty: Type,
    rust: TokenStream,
}

impl Mapped {
    pub fn new(types: &BTreeMap<String, RustType>, interfaces: &Interfaces) -> Result<Self> {
        let mut mapped = Self(Vec::new());
        for (cpp, ty) in interfaces.values().flat_map(|interface| &interface.spellings) {
            // A prebuilt folder that is out of date may have others.
            let Some(RustType { path, .. }) = types.get(cpp) else { continue };
            if ty.leaf().name().is_none() || matches!(ty, Type::Array(..)) {
                return Err(Error::config(format!("`types` has `{cpp}`, which is just `{ty}`"))
                    .help("name a struct, a union, an enum, or a pointer to one"));
            }
            let rust = from_anywhere(path)?;
            match mapped.0.iter().find(|mapping| mapping.ty == *ty) {
                None => mapped.0.push(Mapping { cpp: cpp.clone(), ty: ty.clone(), rust }),
                Some(other) if other.rust.to_string() == rust.to_string() => {}
                Some(Mapping { cpp: other, .. }) => {
                    let message = format!("`types` has `{other}` and `{cpp}`, which are one type");
                    return Err(Error::config(message).help("remove one"));
                }
            }
        }
        Ok(mapped)
    }

    pub fn get(&self, ty: &Type) -> Option<&TokenStream> {
        self.0.iter().find(|mapping| mapping.ty == *ty).map(|mapping| &mapping.rust)
    }

    /// With this, a struct that holds a tensor map spells out its own padding and alignment.
    pub fn relax_tensor_map(&self, definitions: &mut BTreeMap<String, Definition>) {
        let (name, align) = TENSOR_MAP;
        if self.get(&Type::Named(name.into())).is_some()
            && let Some(Definition { layout: Some(layout), .. }) = definitions.get_mut(name)
        {
            layout.align = layout.align.min(align);
        }
    }

    /// For handles such as `cudaStream_t`, which have no definition of their own.
    pub fn assertions_for_pointers(&self) -> TokenStream {
        let pointers = self.0.iter().filter(|mapping| matches!(mapping.ty, Type::Pointer { .. }));
        let check = |Mapping { cpp, ty, rust }: &Mapping| {
            assertions(cpp, rust, ty.layout(&BTreeMap::new()))
        };
        pointers.map(check).collect()
    }
}

/// A path that means the same in every module, even beside a C++ type of the crate's name.
fn from_anywhere(path: &str) -> Result<TokenStream> {
    let starts_with_crate = path.split_once("::").is_some_and(|(first, _)| {
        !["", "crate"].contains(&first) && first.chars().all(|c| c.is_alphanumeric() || c == '_')
    });
    let tokens = super::template(path)?;
    Ok(if starts_with_crate { quote!(::#tokens) } else { tokens })
}

/// They fail to compile unless `rust` has the layout of the C++ type `symbol`.
pub(super) fn assertions(
    symbol: &str,
    rust: &TokenStream,
    layout: Option<TypeLayout>,
) -> TokenStream {
    let Some(TypeLayout { size, align }) = layout else { return TokenStream::new() };
    // The macro takes its message as a format.
    let name = readable(symbol).replace(['{', '}'], "");
    let size_fault = format!("`types` gives `{name}` a Rust type whose size is not {size}");
    let align_fault = format!("`types` gives `{name}` a Rust type whose alignment is not {align}");
    let fits = if symbol == TENSOR_MAP.0 { quote!(>=) } else { quote!(==) };
    let size = Literal::u64_unsuffixed(size);
    let align = Literal::u64_unsuffixed(align);
    quote! {
        const _: () = {
            ::core::assert!(::core::mem::size_of::<#rust>() == #size, #size_fault);
            ::core::assert!(::core::mem::align_of::<#rust>() #fits #align, #align_fault);
        };
    }
}

//! The module `types`.

use std::collections::BTreeMap;

use proc_macro2::{Ident, Literal, TokenStream};
use quote::{format_ident, quote};

use super::names::{Scope, code};
use crate::device::symbol::parts;
use crate::interface::arrange::{Arranged, Slot, arrange};
use crate::interface::{self, Definition, Layout, Scalar, Shape, Type};
use crate::sys::text::join;

/// A group's types, with their Rust names.
pub(super) struct Types {
    pub definitions: BTreeMap<String, Definition>,
    names: BTreeMap<String, Ident>,
}

pub(super) fn number(value: u64) -> Literal {
    Literal::u64_unsuffixed(value)
}

pub(super) fn scalar(scalar: Scalar) -> TokenStream {
    let name = format_ident!("{}", scalar.to_string());
    if scalar == Scalar::Char { quote!(::core::ffi::#name) } else { quote!(#name) }
}

impl Types {
    pub fn new(definitions: BTreeMap<String, Definition>) -> Self {
        let mut scope =
            Scope::new("bool str usize isize f32 f64 i8 i16 i32 i64 i128 u8 u16 u32 u64 u128");
        // A global type keeps its name even if another would be given the same.
        let mut order = Vec::from_iter(definitions.keys());
        order.sort_by_key(|name| name.starts_with("_Z") || name.contains('@'));
        let names = order
            .into_iter()
            .map(|name| (name.clone(), scope.take(&parts(name).join("_"))))
            .collect();
        Self { definitions, names }
    }

    /// `ty` as seen from where `path` leads to the module `types`.
    pub fn rust(&self, ty: &Type, path: &TokenStream) -> TokenStream {
        match ty {
            Type::Void => quote!(::core::ffi::c_void),
            Type::Scalar(own) => scalar(*own),
            Type::Pointer { to, is_const } => {
                let (to, kind) =
                    (self.rust(to, path), if *is_const { quote!(const) } else { quote!(mut) });
                quote!(*#kind #to)
            }
            Type::Array(inner, length) => {
                let (inner, length) = (self.rust(inner, path), number(*length));
                quote!([#inner; #length])
            }
            Type::Named(name) => {
                self.names.get(name).map_or(quote!(::core::ffi::c_void), |name| quote!(#path #name))
            }
        }
    }

    pub fn module(&self, for_cudarc: bool) -> TokenStream {
        let items = self.definitions.iter().map(|(symbol, definition)| {
            let (name, item) = (&self.names[symbol], self.item(symbol, definition));
            let traits = (for_cudarc && definition.layout.is_some()).then(|| {
                quote! {
                    unsafe impl ::cudarc::driver::DeviceRepr for #name {}
                    unsafe impl ::cudarc::driver::ValidAsZeroBits for #name {}
                }
            });
            quote!(#item #traits)
        });
        quote! {
            /// The structs, unions and enums that the group's kernels and functions take or point to.
            pub mod types { #(#items)* }
        }
    }

    fn item(&self, symbol: &str, definition: &Definition) -> TokenStream {
        let name = &self.names[symbol];
        let origin = code(&parts(symbol.split('@').next().unwrap_or(symbol)).join(" "));
        let reason = match &definition.shape {
            Shape::Opaque(reason) => reason,
            // The build's warning has the reason, which quotes the source.
            Shape::Unsettled(_) => "it has no one layout",
            _ => "its members overlap",
        };
        let opaque = format!(" {origin}, which is opaque: {reason}.");
        let Some(Layout { size, align }) = definition.layout else {
            return quote!(#[doc = #opaque] #[repr(C)] pub struct #name { _opaque: [u8; 0] });
        };
        let (size, align) = (number(size), number(align));
        let (item, offsets) = match (&definition.shape, arrange(definition, &self.definitions)) {
            (Shape::Enum { repr, values }, _) => {
                (enumeration(name, &origin, *repr, values), Vec::new())
            }
            (Shape::Record { bit_fields, .. }, Some(arranged)) => {
                self.record(symbol, &origin, &arranged, bit_fields)
            }
            _ => {
                let aligned = definition
                    .layout
                    .filter(|layout| layout.align > 1)
                    .map(|_| quote!(, align(#align)));
                (
                    quote! {
                        #[doc = #opaque] #[repr(C #aligned)] #[derive(Clone, Copy, Debug)]
                        pub struct #name { _opaque: [u8; #size] }
                    },
                    Vec::new(),
                )
            }
        };
        quote! {
            #item
            impl ::core::default::Default for #name {
                fn default() -> Self { unsafe { ::core::mem::zeroed() } }
            }
            const _: () = {
                ::core::assert!(::core::mem::size_of::<#name>() == #size);
                ::core::assert!(::core::mem::align_of::<#name>() == #align);
                #(#offsets)*
            };
        }
    }

    /// The item, and an assertion for each field's offset.
    fn record(
        &self,
        symbol: &str,
        origin: &str,
        arranged: &Arranged<'_>,
        bit_fields: &[String],
    ) -> (TokenStream, Vec<TokenStream>) {
        let (name, mut scope, mut fields, mut offsets) =
            (&self.names[symbol], Scope::default(), Vec::new(), Vec::new());
        for (index, slot) in arranged.slots.iter().enumerate() {
            let bytes = |count: u64| {
                self.rust(&Type::Array(Type::Scalar(Scalar::Unsigned(1)).into(), count), &quote!())
            };
            let (field, ty, doc) = match *slot {
                Slot::Field(field) => (
                    Some(field),
                    self.rust(&field.ty, &quote!()),
                    format!(" At offset {}.", field.offset),
                ),
                Slot::Bytes(field, size) => (
                    Some(field),
                    bytes(size),
                    format!(
                        " The bytes of a {}: Rust cannot pack that type as C++ does here.",
                        code(&self.rust(&field.ty, &quote!()).to_string())
                    ),
                ),
                Slot::Gap(size) if bit_fields.is_empty() => (None, bytes(size), " Padding.".into()),
                Slot::Gap(size) => (
                    None,
                    bytes(size),
                    format!(
                        " Padding, or some of the bit-fields {}, which Rust does not have.",
                        join(bit_fields.iter().map(|text| code(text)), ", ")
                    ),
                ),
            };
            let own = scope.take(&field.map_or(format!("_gap{index}"), |field| field.name.clone()));
            offsets.extend(field.map(|field| number(field.offset)).map(
                |offset| quote!(::core::assert!(::core::mem::offset_of!(#name, #own) == #offset);),
            ));
            fields.push(quote!(#[doc = #doc] pub #own: #ty));
        }
        let (packed, aligned) =
            (arranged.packed.map(number).into_iter(), arranged.aligned.map(number).into_iter());
        let repr = quote!(#[repr(C #(, packed(#packed))* #(, align(#aligned))*)]);
        if arranged.is_union {
            let (doc, shown) = (format!(" The union {origin}."), format!("{name} {{ .. }}"));
            let item = quote! {
                #[doc = #doc] #repr #[derive(Clone, Copy)]
                pub union #name { #(#fields),* }
                impl ::core::fmt::Debug for #name {
                    // An enum of the source could have any plainer name, and would then be a pattern.
                    fn fmt(&self, __formatter: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {
                        __formatter.write_str(#shown)
                    }
                }
            };
            return (item, offsets);
        }
        let is_comparable =
            |name: &String| match arrange(&self.definitions[name], &self.definitions) {
                Some(inner) => !inner.is_union,
                None => matches!(self.definitions[name].shape, Shape::Enum { .. }),
            };
        let compares = interface::held_by([&symbol.to_owned()], &self.definitions)
            .into_iter()
            .all(is_comparable)
            .then(|| quote!(, PartialEq));
        let doc = format!(" The struct {origin}.");
        (
            quote! {
                #[doc = #doc] #repr #[derive(Clone, Copy, Debug #compares)]
                pub struct #name { #(#fields),* }
            },
            offsets,
        )
    }
}

/// Device code may store any number in an enum, which a Rust enum could not hold.
fn enumeration(name: &Ident, origin: &str, repr: Scalar, values: &[(String, i128)]) -> TokenStream {
    let (mut scope, repr, doc) = (Scope::default(), scalar(repr), format!(" The enum {origin}."));
    let values = values.iter().map(|(symbol, value)| {
        let own = scope.take(&parts(symbol).pop().unwrap_or_default());
        let (doc, value) = (format!(" {value}."), Literal::i128_unsuffixed(*value));
        quote!(#[doc = #doc] pub const #own: Self = Self(#value);)
    });
    quote! {
        #[doc = #doc] #[repr(transparent)] #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub struct #name(pub #repr);
        impl #name { #(#values)* }
    }
}

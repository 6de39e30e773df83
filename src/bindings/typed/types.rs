//! The module `types`.

use std::collections::BTreeMap;

use proc_macro2::{Ident, Literal, TokenStream};
use quote::{format_ident, quote};

use super::mapped::{self, Mapped};
use super::names::{self, Name, Scope, code};
use crate::device::symbol::parts;
use crate::interface::arrange::{Arranged, Slot, arrange};
use crate::interface::{self, Definition, Interfaces, Scalar, Shape, Type, TypeLayout};
use crate::sys::text::join;

/// A group's types, with their Rust names.
pub(super) struct Types {
    pub definitions: BTreeMap<String, Definition>,
    names: BTreeMap<String, Name>,
    /// A type has a lasting name for each source that uses it. These are all but the first.
    aliases: Vec<(String, Ident)>,
    /// The types that have one name in different sources, each with that name.
    hints: Vec<(String, Ident)>,
    mapped: Mapped,
}

pub(super) fn number(value: u64) -> Literal {
    Literal::u64_unsuffixed(value)
}

pub(super) fn scalar(scalar: Scalar) -> TokenStream {
    let name = format_ident!("{}", scalar.to_string());
    quote!(#name)
}

impl Types {
    /// `interfaces` are those that `definitions` were gathered from.
    pub fn new(
        mut definitions: BTreeMap<String, Definition>,
        interfaces: &Interfaces,
        mapped: Mapped,
    ) -> Self {
        mapped.relax_tensor_map(&mut definitions);
        let mut scope =
            Scope::new("bool str usize isize f32 f64 i8 i16 i32 i64 i128 u8 u16 u32 u64 u128");
        // Where sources have different types of one name, each gets its source's stem after it.
        let mut first_stems = BTreeMap::new();
        let mut shared_names = BTreeMap::new();
        for (stem, interface) in interfaces {
            for key in interface.types.keys() {
                first_stems.entry(key.as_str()).or_insert(stem);
                if let Some(symbol) = key.strip_suffix(&format!("@{stem}")) {
                    shared_names.extend([(key.as_str(), symbol), (symbol, symbol)]);
                }
            }
        }
        let mut short = BTreeMap::new();
        let mut hints = Vec::new();
        for key in definitions.keys() {
            let mut wanted = parts(key).join("_");
            if let Some(&symbol) = shared_names.get(key.as_str()) {
                let shared = parts(symbol).join("_");
                wanted = format!("{shared}_{}", first_stems[key.as_str()]);
                hints.push((key.clone(), scope.claim(key, &shared)));
            }
            short.insert(key, scope.claim(key, &wanted));
        }
        let mut names: BTreeMap<String, Name> = BTreeMap::new();
        let mut aliases = Vec::new();
        for (stem, interface) in interfaces {
            for key in interface.types.keys() {
                let symbol = key.trim_end_matches(&format!("@{stem}"));
                let lasting = names::lasting(&parts(symbol).join("_"), &[stem, symbol]);
                match short.remove(key) {
                    Some(short) => {
                        names.insert(key.clone(), scope.name(short, &lasting));
                    }
                    None => aliases.push((key.clone(), scope.take(&lasting))),
                }
            }
        }
        Self { definitions, names, aliases, hints, mapped }
    }

    /// Whether the key `types` gives `ty` a Rust type.
    pub fn is_mapped(&self, ty: &Type) -> bool {
        self.mapped.get(ty).is_some()
    }

    /// Whether a value of `ty` is of such a type, or holds one.
    pub fn holds_mapped(&self, ty: &Type) -> bool {
        let is_mapped = |mut ty: &Type| {
            while let Type::Array(inner, _) = ty {
                ty = inner;
            }
            self.is_mapped(ty)
        };
        let held = interface::held_by(ty.held(), &self.definitions).into_iter();
        let mut fields = held.flat_map(|name| self.definitions[name].fields());
        is_mapped(ty) || fields.any(|field| is_mapped(&field.ty))
    }

    /// `ty` in words, as part of another item's short name.
    pub fn words(&self, ty: &Type) -> String {
        match ty {
            Type::Void => "void".into(),
            Type::Scalar(Scalar::Char | Scalar::UnsignedChar) => "char".into(),
            Type::Scalar(scalar) => scalar.to_string(),
            Type::Pointer { to, is_const: true } => format!("const ptr {}", self.words(to)),
            Type::Pointer { to, .. } => format!("ptr {}", self.words(to)),
            Type::Array(inner, length) => format!("{} {length}", self.words(inner)),
            Type::Named(key) => {
                self.names.get(key).map_or("void".into(), |name| name.short.to_string())
            }
        }
    }

    /// `ty` as seen from where `path` leads to the module `types`.
    pub fn rust(&self, ty: &Type, path: &TokenStream) -> TokenStream {
        self.with_leaf(ty, path, None)
    }

    /// The same, with `leaf` for what `ty` is, or is an array of or points to.
    pub fn with_leaf(
        &self,
        ty: &Type,
        path: &TokenStream,
        leaf: Option<&TokenStream>,
    ) -> TokenStream {
        if let Some(leaf) = leaf.filter(|_| ty.leaf() == ty) {
            return leaf.clone();
        }
        if let Some(rust) = self.mapped.get(ty) {
            return rust.clone();
        }
        match ty {
            Type::Void => quote!(::core::ffi::c_void),
            Type::Scalar(own) => scalar(*own),
            Type::Pointer { to, is_const } => {
                let to = self.with_leaf(to, path, leaf);
                if *is_const { quote!(*const #to) } else { quote!(*mut #to) }
            }
            Type::Array(inner, length) => {
                let inner = self.with_leaf(inner, path, leaf);
                let length = number(*length);
                quote!([#inner; #length])
            }
            Type::Named(key) => match self.names.get(key).map(Name::own) {
                Some(name) => quote!(#path #name),
                None => quote!(::core::ffi::c_void),
            },
        }
    }

    pub fn module(&self, for_cudarc: bool) -> TokenStream {
        let items = self.definitions.iter().map(|(symbol, definition)| {
            let name = self.names[symbol].own();
            if let Some(rust) = self.mapped.get(&Type::Named(symbol.clone())) {
                let doc = format!(" What `types` gives for {}.", code(&parts(symbol).join(" ")));
                let alias = self.names[symbol].companion();
                let checks = mapped::assertions(symbol, rust, definition.layout);
                return quote!(#[doc = #doc] pub type #name = #rust; #alias #checks);
            }
            let item = self.item(symbol, definition);
            let alias = self.names[symbol].companion();
            let traits = (for_cudarc && definition.layout.is_some()).then(|| {
                quote! {
                    unsafe impl ::cudarc::driver::DeviceRepr for #name {}
                    unsafe impl ::cudarc::driver::ValidAsZeroBits for #name {}
                }
            });
            quote!(#item #traits #alias)
        });
        let aliases = self.aliases.iter().map(|(key, alias)| {
            let own = self.names[key].own();
            quote!(#[doc(hidden)] pub use self::#own as #alias;)
        });
        let hints = self.hints.iter().map(|(key, name)| names::hint(name, self.names[key].own()));
        let handles = self.mapped.assertions_for_pointers();
        quote! {
            /// The structs, unions and enums that the group's kernels and functions take or point to.
            pub mod types { #(#items)* #(#aliases)* #(#hints)* #handles }
        }
    }

    fn item(&self, symbol: &str, definition: &Definition) -> TokenStream {
        let name = self.names[symbol].own();
        let note = self.names[symbol].note();
        let origin = code(&parts(symbol.split('@').next().unwrap_or(symbol)).join(" "));
        let reason = match &definition.shape {
            Shape::Opaque(reason) => &reason.to_string(),
            // The build's warning has the reason, which quotes the source.
            Shape::Unsettled(_) => "it has no one layout",
            _ => "its members overlap",
        };
        let opaque = format!(" {origin}, which is opaque: {reason}.{note}");
        let Some(TypeLayout { size, align }) = definition.layout else {
            return quote!(#[doc = #opaque] #[repr(C)] pub struct #name { _opaque: [u8; 0] });
        };
        let align_attribute =
            (align > 1).then(|| number(align)).map(|align| quote!(, align(#align)));
        let size = number(size);
        let align = number(align);
        let (item, offsets) = match (&definition.shape, arrange(definition, &self.definitions)) {
            (Shape::Enum { repr, values }, _) => {
                (enumeration(&self.names[symbol], &origin, *repr, values), Vec::new())
            }
            (Shape::Record { bit_fields, .. }, Some(arranged)) => {
                self.record(symbol, &origin, &arranged, bit_fields)
            }
            _ => {
                let item = quote! {
                    #[doc = #opaque] #[repr(C #align_attribute)] #[derive(Clone, Copy, Debug)]
                    pub struct #name { _opaque: [u8; #size] }
                };
                (item, Vec::new())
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
        let name = self.names[symbol].own();
        let note = self.names[symbol].note();
        let slots = arranged.slots.iter().enumerate();
        let wanted = Vec::from_iter(slots.map(|(index, slot)| match slot {
            Slot::Field(field) | Slot::Bytes(field, _) => field.name.clone(),
            // No member has such a name in C++.
            Slot::Gap(_) => format!(" gap{index}"),
        }));
        let mut fields = Vec::new();
        let mut offsets = Vec::new();
        for (slot, own) in arranged.slots.iter().zip(names::of_each(&wanted)) {
            if let Slot::Field(field) | Slot::Bytes(field, _) = slot {
                let offset = number(field.offset);
                offsets.push(quote! {
                    ::core::assert!(::core::mem::offset_of!(#name, #own) == #offset);
                });
            }
            fields.push(self.field(&own, slot, bit_fields));
        }
        let packed = arranged.packed.map(number).into_iter();
        let aligned = arranged.aligned.map(number).into_iter();
        let repr = quote!(#[repr(C #(, packed(#packed))* #(, align(#aligned))*)]);
        // A type from `types` need not have `Debug`.
        if arranged.is_union || self.holds_mapped(&Type::Named(symbol.to_owned())) {
            let keyword = if arranged.is_union { quote!(union) } else { quote!(struct) };
            let doc = format!(" The {keyword} {origin}.{note}");
            let shown = format!("{name} {{ .. }}");
            let item = quote! {
                #[doc = #doc] #repr #[derive(Clone, Copy)]
                pub #keyword #name { #(#fields),* }
                impl ::core::fmt::Debug for #name {
                    // An enum of the source could have any plainer name, and would then be a pattern.
                    fn fmt(&self, __formatter: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {
                        __formatter.write_str(#shown)
                    }
                }
            };
            return (item, offsets);
        }
        let compares = self.is_comparable(symbol).then(|| quote!(, PartialEq));
        let doc = format!(" The struct {origin}.{note}");
        let item = quote! {
            #[doc = #doc] #repr #[derive(Clone, Copy, Debug #compares)]
            pub struct #name { #(#fields),* }
        };
        (item, offsets)
    }

    fn field(&self, name: &Ident, slot: &Slot<'_>, bit_fields: &[String]) -> TokenStream {
        let rust = |ty: &Type| self.rust(ty, &quote!());
        let ty = match *slot {
            Slot::Field(field) => rust(&field.ty),
            Slot::Bytes(_, size) | Slot::Gap(size) => {
                rust(&Type::Array(Type::Scalar(Scalar::Unsigned(1)).into(), size))
            }
        };
        let doc = match slot {
            Slot::Field(field) => format!(" At offset {}.", field.offset),
            Slot::Bytes(field, _) => format!(
                " The bytes of a {}: Rust cannot pack that type as C++ does here.",
                code(&rust(&field.ty).to_string())
            ),
            Slot::Gap(_) if bit_fields.is_empty() => " Padding.".into(),
            Slot::Gap(_) => format!(
                " Padding, or some of the bit-fields {}, which Rust does not have.",
                join(bit_fields.iter().map(|text| code(text)), ", ")
            ),
        };
        quote!(#[doc = #doc] pub #name: #ty)
    }

    /// Whether it can derive `PartialEq`: it holds no union and nothing opaque.
    fn is_comparable(&self, symbol: &str) -> bool {
        let symbol = symbol.to_owned();
        interface::held_by([&symbol], &self.definitions).into_iter().all(|name| {
            let definition = &self.definitions[name];
            match arrange(definition, &self.definitions) {
                Some(arranged) => !arranged.is_union,
                None => matches!(definition.shape, Shape::Enum { .. }),
            }
        })
    }
}

/// Device code may store any number in an enum, which a Rust enum could not hold.
fn enumeration(name: &Name, origin: &str, repr: Scalar, values: &[(String, i128)]) -> TokenStream {
    let doc = format!(" The enum {origin}.{}", name.note());
    let name = name.own();
    let repr = scalar(repr);
    let wanted = values.iter().map(|(symbol, _)| parts(symbol).pop().unwrap_or_default());
    let values = names::of_each(&Vec::from_iter(wanted)).into_iter().zip(values);
    let values = values.map(|(own, (_, value))| {
        let doc = format!(" {value}.");
        let value = Literal::i128_unsuffixed(*value);
        quote!(#[doc = #doc] pub const #own: Self = Self(#value);)
    });
    quote! {
        #[doc = #doc] #[repr(transparent)] #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub struct #name(pub #repr);
        impl #name { #(#values)* }
    }
}

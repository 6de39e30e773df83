//! The types that have the trait `Element`, each with the number that instances are found by.

use std::collections::BTreeMap;

use proc_macro2::{Literal, TokenStream};
use quote::quote;

use super::types::Types;
use crate::interface::families::{self, Argument};
use crate::interface::{Interfaces, Type};

/// By their text in Rust, since `types` may give two C++ types the same one.
pub(super) struct Elements(BTreeMap<String, (i128, TokenStream)>);

fn in_rust(ty: &Type, types: &Types) -> TokenStream {
    types.rust(ty, &quote!(super::types::))
}

impl Elements {
    /// `None` if no source has a family.
    pub fn new(interfaces: &Interfaces, types: &Types) -> Option<Self> {
        let families = Vec::from_iter(interfaces.values().flat_map(|one| families::all(one).0));
        let mut all = BTreeMap::new();
        for instance in families.iter().flat_map(|family| &family.instances) {
            for (_, argument) in &instance.member.arguments {
                if let Argument::Type(ty) = argument {
                    let rust = in_rust(ty, types);
                    let next = all.len() as i128;
                    all.entry(rust.to_string()).or_insert((next, rust));
                }
            }
        }
        (!families.is_empty()).then_some(Self(all))
    }

    pub fn number(&self, ty: &Type, types: &Types) -> i128 {
        self.0[&in_rust(ty, types).to_string()].0
    }

    pub fn implementations(&self) -> TokenStream {
        let mut tokens = TokenStream::new();
        for (text, (number, rust)) in &self.0 {
            let number = Literal::i128_unsuffixed(*number);
            let name = text.replace(' ', "").replace("super::", "");
            let name = name.trim_start_matches("::");
            tokens.extend(quote! {
                impl Element for #rust {}
                impl sealed::Numbered for #rust {
                    const __NUMBER: i128 = #number;
                    const __NAME: &'static str = #name;
                }
            });
        }
        tokens
    }
}

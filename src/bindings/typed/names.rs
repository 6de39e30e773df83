//! Rust names for C++ ones: readable, valid, and unique where they stand.
//!
//! A short name is easy to read, but two items may want the same one, and a new item may then take
//! it from an old one. So each item also has a lasting name, which depends on nothing but itself.

use std::collections::{BTreeMap, BTreeSet};

use proc_macro2::{Ident, Span, TokenStream};
use quote::quote;

use crate::cpp::tokens;
use crate::sys::digest::Digest;

/// The names that are taken in one module, struct or list of parameters.
#[derive(Default)]
pub(super) struct Scope {
    /// Each name, and the item that has it. Those that we use ourselves have none.
    owners: BTreeMap<String, Option<String>>,
    /// The names that depend on which of two items came first.
    contested: BTreeSet<String>,
}

impl Scope {
    /// `reserved` has spaces between the names that we use there ourselves.
    pub fn new(reserved: &str) -> Self {
        let owners = reserved.split_whitespace().map(|name| (name.to_owned(), None)).collect();
        Self { owners, contested: BTreeSet::new() }
    }

    /// `name` as an identifier, with `_` after it for as long as it is taken.
    pub fn take(&mut self, name: &str) -> Ident {
        self.take_for(name, name)
    }

    /// The same, for an item that `owner` tells from all others.
    pub fn take_for(&mut self, owner: &str, name: &str) -> Ident {
        let mut name = valid(name);
        let mut is_displaced = false;
        loop {
            // These cannot be raw identifiers.
            let is_special = ["", "_", "self", "Self", "super", "crate"].contains(&&*name);
            match self.owners.get(&name) {
                None if !is_special => break,
                Some(Some(other)) if other != owner => {
                    is_displaced = true;
                    self.contested.insert(name.clone());
                }
                _ => {}
            }
            name.push('_');
        }
        if is_displaced {
            self.contested.insert(name.clone());
        }
        self.owners.insert(name.clone(), Some(owner.to_owned()));
        let is_keyword =
            name.len() <= 8 && (name == "gen" || syn::parse_str::<Ident>(&name).is_err());
        if is_keyword {
            Ident::new_raw(&name, Span::call_site())
        } else {
            Ident::new(&name, Span::call_site())
        }
    }

    pub fn is_free(&self, name: &str) -> bool {
        !self.owners.contains_key(&valid(name))
    }

    /// Whether two items have wanted this name, so far.
    pub fn is_contested(&self, name: &Ident) -> bool {
        self.contested.contains(name.to_string().trim_start_matches("r#"))
    }

    /// Both names of an item. Ask once every item has its short one.
    pub fn name(&mut self, short: Ident, lasting: &str) -> Name {
        Name { is_ambiguous: self.is_contested(&short), short, lasting: self.take(lasting) }
    }
}

pub(super) fn valid(name: &str) -> String {
    let name = name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    if name.starts_with(|c: char| c.is_ascii_digit()) { format!("_{name}") } else { name }
}

/// A name that no other item can come to have: `readable`, and a hash of what tells it from them.
pub(super) fn lasting(readable: &str, identity: &[&str]) -> String {
    format!("{readable}_h{}", &Digest::of_all(identity).short()[..8])
}

/// An item is defined under one of its two names, and the other is an alias.
pub(super) struct Name {
    pub short: Ident,
    pub lasting: Ident,
    /// Whether another item could be meant by the short name, which is then deprecated.
    pub is_ambiguous: bool,
}

impl Name {
    /// The one that it is defined under, and that generated code refers to.
    pub fn own(&self) -> &Ident {
        if self.is_ambiguous { &self.lasting } else { &self.short }
    }

    pub fn alias(&self) -> &Ident {
        if self.is_ambiguous { &self.short } else { &self.lasting }
    }

    /// The attribute of the alias. `origin` is the item's name in C++.
    pub fn alias_attribute(&self, origin: &str) -> TokenStream {
        if self.is_ambiguous { deprecation(origin, &self.lasting) } else { quote!(#[doc(hidden)]) }
    }

    /// The alias of a type.
    pub fn type_alias(&self, origin: &str) -> TokenStream {
        let own = self.own();
        let alias = self.alias();
        let attribute = self.alias_attribute(origin);
        // rustc ignores the deprecation of a `use`.
        if self.is_ambiguous {
            quote!(#attribute pub type #alias = #own;)
        } else {
            quote!(#attribute pub use self::#own as #alias;)
        }
    }

    /// A sentence for the item's documentation.
    pub fn note(&self) -> String {
        if self.is_ambiguous {
            String::new()
        } else {
            format!(" Its lasting name is `{}`.", self.lasting)
        }
    }
}

/// The attribute of a name that means `origin` only by chance.
pub(super) fn deprecation(origin: &str, better: &Ident) -> TokenStream {
    let note = format!(
        "this name fits several items, and now means {}; use `{better}`",
        code(origin.trim())
    );
    quote!(#[deprecated(note = #note)])
}

/// `A_OP` and `a_op` give `AOp`.
pub(super) fn camel_case(name: &str) -> String {
    let word = |word: &str| {
        word.get(..1).unwrap_or_default().to_uppercase()
            + &word.get(1..).unwrap_or_default().to_lowercase()
    };
    name.split('_').map(word).collect()
}

/// `ns::scale<float, (int)-3>` gives `ns_scale_float_neg3`.
pub(super) fn of_cpp(text: &str) -> String {
    let tokens = tokens::all(text);
    let mut words: Vec<String> = Vec::new();
    // What stands before the next number.
    let mut sign = "";
    let mut cast = String::new();
    let mut at = 0;
    while let Some(token) = tokens.get(at) {
        let digits = token.text.trim_end_matches(char::is_alphabetic);
        match token.text {
            "(" => {
                cast = tokens::spelled(tokens::inside(&tokens, at));
                at = tokens::after_group(&tokens, at) - 1;
            }
            "-" => sign = "neg",
            "*" => words.push("ptr".into()),
            "struct" | "enum" | "union" | "class" => {}
            "0" | "1" if cast == "bool" => words.push((token.text == "1").to_string()),
            word if token.is_word() && words.is_empty() => words.push(word.into()),
            word if token.is_word() => words.push(word.trim_start_matches('_').into()),
            _ if digits.parse::<u128>().is_ok() => {
                words.push(format!("{}{digits}", std::mem::take(&mut sign)))
            }
            _ => {}
        }
        at += 1;
    }
    words.join("_")
}

/// `k< ::H, (int)64, (bool)0> ` gives `k<H, 64, false>`.
pub(super) fn tidy(text: &str) -> String {
    let tokens = tokens::all(text);
    let mut tidy = String::new();
    let mut cast = String::new();
    let mut at = 0;
    while let Some(token) = tokens.get(at) {
        let follows_word = at > 0 && tokens[at - 1].is_word();
        match token.text {
            "(" => {
                cast = tokens::spelled(tokens::inside(&tokens, at));
                at = tokens::after_group(&tokens, at) - 1;
            }
            "::" if tidy.is_empty() || tidy.ends_with(['<', ' ']) => {}
            "," => tidy += ", ",
            "0" | "1" if cast == "bool" => tidy += &(token.text == "1").to_string(),
            word if token.is_word() && follows_word => tidy += &format!(" {word}"),
            other => tidy += other,
        }
        at += 1;
    }
    tidy
}

/// Users' text in a doc comment: as code, so that nothing in it is read as Markdown.
pub(super) fn code(text: &str) -> String {
    format!("`{}`", text.replace(|c: char| c == '`' || c.is_control(), "'"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::device::symbol::parts;

    #[test]
    fn names_stay_readable() {
        assert_eq!(
            of_cpp("ns::tb<(bool)1, ( ::ns::E)7, (int)-2, ::__half *, (unsigned int)4u> "),
            "ns_tb_true_7_neg2_half_ptr_4"
        );
        assert_eq!(
            tidy("ns::k< ::H, unsigned int, (int)-3, (bool)0> "),
            "ns::k<H, unsigned int, -3, false>"
        );
        let mangled = [
            "Params",
            "_ZN2ns2InE",
            "_Z3ArrI6__halfLi3EE",
            "_ZN12_GLOBAL__N_12AnE@b",
            "_Z1AIPKfLin12ELN2ns1EE7EE",
            "_ZN1PUt0_E",
        ];
        assert_eq!(
            mangled.map(|symbol| parts(symbol).join("_")),
            ["Params", "ns_In", "Arr_half_3", "An_b", "A_ptr_const_f32_neg_12_7", "P_unnamed0"]
        );
        let mut scope = Scope::new("load");
        assert_eq!(
            ["type", "self", "load", "a$b", "a_b", "2d"].map(|name| scope.take(name).to_string()),
            ["r#type", "self_", "load_", "a_b", "a_b_", "_2d"]
        );
    }

    #[test]
    fn only_a_name_that_two_items_want_is_contested() {
        let mut scope = Scope::new("load");
        let wishes = [("a", "K"), ("a", "K"), ("b", "load"), ("c", "type"), ("d", "type")];
        let names = wishes.map(|(owner, name)| scope.take_for(owner, name));
        assert_eq!(names.map(|name| scope.is_contested(&name)), [false, false, false, true, true]);
    }
}

//! Rust names for C++ ones: readable, valid, and unique where they stand.
//!
//! A short name is easy to read, but two items may want the same one. Then neither gets it, so a
//! new item never changes what a name means. Each item also has a lasting name, which depends on
//! nothing but itself.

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
    /// The names that several items want.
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
        let name = self.first_free(name);
        self.owners.insert(name.clone(), None);
        identifier(&name)
    }

    pub fn first_free(&self, name: &str) -> String {
        let mut name = unreserved(name);
        while self.owners.contains_key(&name) {
            name.push('_');
        }
        name
    }

    /// The short name of the item that `owner` tells from all others. `name` then says whether the
    /// item gets it.
    pub fn claim(&mut self, owner: &str, name: &str) -> Ident {
        let mut name = unreserved(name);
        loop {
            match self.owners.get(&name) {
                None => {
                    self.owners.insert(name.clone(), Some(owner.to_owned()));
                    return identifier(&name);
                }
                Some(Some(other)) if other != owner => {
                    self.contested.insert(name.clone());
                    return identifier(&name);
                }
                Some(_) => name.push('_'),
            }
        }
    }

    /// Whether two items have claimed this name, so far.
    pub fn is_contested(&self, name: &Ident) -> bool {
        self.contested.contains(&bare(name))
    }

    /// Both names of an item. Ask once every item has claimed its short one.
    pub fn name(&mut self, short: Ident, lasting: &str) -> Name {
        Name { is_contested: self.is_contested(&short), short, lasting: self.take(lasting) }
    }
}

/// A name for each of a list of distinct C++ names, such as a struct's fields.
pub(super) fn of_each(all: &[String]) -> Vec<Ident> {
    let mut scope = Scope::default();
    let claimed = Vec::from_iter(all.iter().map(|name| scope.claim(name, name)));
    let own = |(name, short): (&String, Ident)| {
        if scope.is_contested(&short) { scope.take(&lasting(name, &[name])) } else { short }
    };
    all.iter().zip(claimed).map(own).collect()
}

/// `name` as one that Rust allows, if only as a raw identifier.
fn unreserved(name: &str) -> String {
    let name = valid(name);
    match &*name {
        "" => "__".into(),
        "_" | "self" | "Self" | "super" | "crate" => format!("{name}_"),
        _ => name,
    }
}

fn identifier(name: &str) -> Ident {
    let is_keyword = name.len() <= 8 && (name == "gen" || syn::parse_str::<Ident>(name).is_err());
    if is_keyword {
        Ident::new_raw(name, Span::call_site())
    } else {
        Ident::new(name, Span::call_site())
    }
}

fn bare(name: &Ident) -> String {
    name.to_string().trim_start_matches("r#").to_owned()
}

pub(super) fn valid(name: &str) -> String {
    let name = name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    if name.starts_with(|c: char| c.is_ascii_digit()) { format!("_{name}") } else { name }
}

/// A name that no other item can come to have: `readable`, and a hash of what tells it from them.
pub(super) fn lasting(readable: &str, identity: &[&str]) -> String {
    format!("{readable}_h{}", &Digest::of_all(identity).short()[..8])
}

pub(super) struct Name {
    pub short: Ident,
    pub lasting: Ident,
    /// Whether another item wants the short name, which then does not exist.
    is_contested: bool,
}

impl Name {
    /// The one that it is defined under, and that generated code refers to.
    pub fn own(&self) -> &Ident {
        if self.is_contested { &self.lasting } else { &self.short }
    }

    /// Its lasting name, if that is a second one.
    pub fn alias(&self) -> Option<&Ident> {
        (!self.is_contested).then_some(&self.lasting)
    }

    /// For a method or an associated constant. With it, rustc's error suggests the lasting name.
    pub fn attribute(&self) -> Option<TokenStream> {
        let short = bare(&self.short);
        self.is_contested.then(|| quote!(#[doc(alias = #short)]))
    }

    /// What stands beside an item of a module: its alias, or a hint for its short name.
    pub fn companion(&self) -> TokenStream {
        let Self { short, lasting, .. } = self;
        if self.is_contested {
            hint(short, lasting)
        } else {
            quote!(#[doc(hidden)] pub use self::#short as #lasting;)
        }
    }

    /// A sentence for the item's documentation.
    pub fn note(&self) -> String {
        if self.is_contested {
            format!(" The name `{}` fits several items, so none has it.", self.short)
        } else {
            format!(" Its lasting name is `{}`.", self.lasting)
        }
    }
}

/// It defines nothing. But where a program uses the `contested` name, rustc's error shows this line.
pub(super) fn hint(contested: &Ident, own: &Ident) -> TokenStream {
    quote!(#[cfg(any())] pub use self::#own as #contested;)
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
        let names = wishes.map(|(owner, name)| scope.claim(owner, name));
        assert_eq!(names.map(|name| scope.is_contested(&name)), [false, false, false, true, true]);
        let fields = of_each(&["a$b", "a_b", "self"].map(String::from))
            .iter()
            .map(Ident::to_string)
            .collect::<Vec<_>>();
        assert!(fields[0].starts_with("a_b_h") && fields[1].starts_with("a_b_h"), "{fields:?}");
        assert!(fields[0] != fields[1] && fields[2] == "self_", "{fields:?}");
    }
}

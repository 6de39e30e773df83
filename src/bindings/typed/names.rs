//! Rust names for C++ ones: readable, valid, and unique where they stand.

use std::collections::BTreeSet;

use proc_macro2::{Ident, Span};

use crate::cpp::tokens;

/// The names that are taken in one module, struct or list of parameters.
#[derive(Default)]
pub(super) struct Scope(BTreeSet<String>);

impl Scope {
    /// `reserved` has spaces between the names that we use there ourselves.
    pub fn new(reserved: &str) -> Self {
        Self(reserved.split_whitespace().map(String::from).collect())
    }

    /// `name` as an identifier, with `_` after it for as long as it is taken.
    pub fn take(&mut self, name: &str) -> Ident {
        let mut name = name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        if name.starts_with(|c: char| c.is_ascii_digit()) {
            name.insert(0, '_');
        }
        // These cannot be raw identifiers.
        while ["", "_", "self", "Self", "super", "crate"].contains(&&*name)
            || !self.0.insert(name.clone())
        {
            name.push('_');
        }
        let is_keyword =
            name.len() <= 8 && (name == "gen" || syn::parse_str::<Ident>(&name).is_err());
        if is_keyword {
            Ident::new_raw(&name, Span::call_site())
        } else {
            Ident::new(&name, Span::call_site())
        }
    }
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
    let (tokens, mut words, mut at) = (tokens::all(text), Vec::<String>::new(), 0);
    let (mut sign, mut cast) = ("", String::new());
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
            word if token.is_word() => words
                .push(if words.is_empty() { word } else { word.trim_start_matches('_') }.into()),
            _ if digits.parse::<u128>().is_ok() => {
                words.push(format!("{}{digits}", std::mem::take(&mut sign)))
            }
            _ => {}
        }
        at += 1;
    }
    words.join("_")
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
}

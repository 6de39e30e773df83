//! The names of enums' values, where the lowered code does not give them.

use super::cuda;
use super::describe::Describer;
use super::membership::{KernelName, cast};
use super::question::{Answer, Question};
use crate::cpp::tokens::{self, after_group, inside, spelled};
use crate::device::symbol::parts;

impl Describer<'_> {
    /// A kernel's `name` with enumerators in place of their numbers, if it has any.
    pub fn with_enumerators(&mut self, name: &str) -> Option<String> {
        let spelling = KernelName::new(name);
        let mut has_enumerator = false;
        let mut arguments = Vec::new();
        for argument in &spelling.arguments {
            let enumerator = cast(argument).and_then(|(ty, number)| self.enumerator(&ty, number));
            has_enumerator |= enumerator.is_some();
            arguments.push(enumerator.unwrap_or_else(|| spelled(argument)));
        }
        has_enumerator.then(|| format!("{}<{}>", spelling.path, arguments.join(", ")))
    }

    fn enumerator(&mut self, ty: &str, number: i128) -> Option<String> {
        if ty.split(' ').all(|word| word == "long" || cuda::is_plain(word)) {
            return None;
        }
        let Answer::Name(name) = self.ask(Question::Name(ty.into()))? else { return None };
        let values = self.lowered.enums.get(name)?;
        let (symbol, _) = values.iter().find(|(_, value)| *value == Some(number))?;
        parts(symbol).pop()
    }

    /// The values of one of CUDA's own enums, for which the front end writes none. The names come
    /// from the text, and the compiler gives the number of each.
    pub fn cuda_enumerators(&mut self, name: &str, cpp: &str) -> Vec<(String, Option<i128>)> {
        let mut values = Vec::new();
        for enumerator in declared(self.text, name) {
            let number = self.integer(format!("{cpp}::{enumerator}"));
            values.extend(number.map(|number| (enumerator.to_owned(), Some(number.into()))));
        }
        values
    }
}

/// The words that start the entries of `enum NAME { … }` in `text`.
fn declared<'a>(text: &'a str, name: &str) -> Vec<&'a str> {
    for (at, _) in text.match_indices(name) {
        let line = &text[text[..at].rfind('\n').map_or(0, |end| end + 1)..at];
        let rest = &text[at + name.len()..];
        if !line.contains("enum ") || !line.ends_with(' ') {
            continue;
        }
        let Some(end) = rest.find(['}', ';']) else { continue };
        let tokens = tokens::all(&rest[..=end]);
        if tokens::text_at(&tokens, 0) != "{" {
            continue;
        }
        let body = inside(&tokens, 0);
        let mut names = Vec::new();
        let mut at = 0;
        while at < body.len() {
            if at == 0 || body[at - 1].text == "," {
                names.push(body[at].text);
            }
            at = after_group(body, at);
        }
        return names;
    }
    Vec::new()
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_enums_names_are_found_among_its_other_mentions() {
        let text = "enum E; enum EE { X };\nenum __attribute__((a)) E\n# 7 \"a.h\"\n\
            { A = (1 << 2), B __attribute__((deprecated(\"a, b\"))), C, };\nenum E f() { }";
        assert_eq!(super::declared(text, "E"), ["A", "B", "C"]);
    }
}

//! Hashes the functions of PTX.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;

use super::functions::{Function, neutral, with_callees};
use crate::device::ptx::words::is_symbol_byte;
use crate::device::ptx::{Event, Variable, walk};
use crate::sys::digest::Digest;

/// The callee of a call through a pointer. It uses every function whose address is taken.
const ANY_FUNCTION: &str = "*";

/// By symbol, for every function and variable.
pub fn of_ptx(text: &[u8]) -> BTreeMap<String, Digest> {
    let mut hasher = Hasher::default();
    walk(text, |event| match event {
        Event::Variable(variable) => hasher.add_variable(variable),
        Event::Start => hasher.start_function(),
        Event::Prototype(name) => hasher.add_prototype(name),
        Event::Line { code, depth } => hasher.add_line(code, depth),
        Event::End(name) => hasher.end_function(name),
    });
    hasher.finish()
}

#[derive(Default)]
struct Hasher {
    /// The functions and variables so far. PTX declares each before its first use.
    known: BTreeMap<String, Function>,
    variables: BTreeSet<String>,
    address_taken: BTreeSet<String>,
    /// The function that is being read: its text with neutral names, and the symbols in it.
    body: Vec<u8>,
    uses: BTreeSet<String>,
}

impl Hasher {
    /// A variable counts with its size if it is shared memory, and with the functions in its value.
    fn add_variable(&mut self, variable: Variable<'_>) {
        let uses = BTreeSet::from_iter(variable.refers_to);
        let known = uses.iter().filter(|name| self.known.contains_key(*name));
        self.address_taken.extend(known.cloned());
        self.variables.insert(variable.name.clone());
        let hash = Digest::of(variable.shared_size.unwrap_or_default());
        self.known.insert(variable.name, Function { hash, uses });
    }

    fn start_function(&mut self) {
        self.body.clear();
        self.uses.clear();
    }

    fn add_prototype(&mut self, name: &[u8]) {
        let empty = Function { hash: Digest::of(""), uses: BTreeSet::new() };
        self.known.entry(String::from_utf8_lossy(name).into_owned()).or_insert(empty);
    }

    fn add_line(&mut self, code: &[u8], depth: i32) {
        if !may_have_symbol(code, depth) {
            self.body.extend_from_slice(code);
            return;
        }
        for word in code.chunk_by(|&a, &b| is_symbol_byte(a) == is_symbol_byte(b)) {
            let word = String::from_utf8_lossy(word);
            self.body.extend_from_slice(neutral(&word).as_bytes());
            if word == "callprototype" {
                self.uses.insert(ANY_FUNCTION.into());
            } else if depth > 0 && self.known.contains_key(&*word) {
                if code.starts_with(b"mov.") {
                    self.address_taken.insert(word.to_string());
                }
                self.uses.insert(word.into_owned());
            }
        }
    }

    fn end_function(&mut self, name: &[u8]) {
        let function = Function { hash: Digest::of(&self.body), uses: take(&mut self.uses) };
        self.known.insert(String::from_utf8_lossy(name).into_owned(), function);
    }

    fn finish(mut self) -> BTreeMap<String, Digest> {
        let uses = &self.address_taken - &self.variables;
        self.known.insert(ANY_FUNCTION.into(), Function { hash: Digest::of(""), uses });
        with_callees(&self.known)
    }
}

/// Few lines have a symbol or a label, and only those need to be taken apart.
fn may_have_symbol(code: &[u8], depth: i32) -> bool {
    // cicc puts each call in braces of its own.
    let may_be_call = depth > 1;
    may_be_call || moves_a_name(code) || memchr::memchr2(b'_', b'$', code).is_some()
}

fn moves_a_name(code: &[u8]) -> bool {
    if !code.starts_with(b"mov.") {
        return false;
    }
    let operand = code.rsplit(|&byte| byte == b' ').next().unwrap_or_default();
    operand.first().is_some_and(u8::is_ascii_alphabetic)
}

#[cfg(test)]
mod tests {
    use super::of_ptx;

    #[test]
    fn an_edit_changes_the_hash_however_the_lines_are_broken() {
        for text in [
            ".visible .entry k(.param .u32 n)\n{\nBODY\n}\n",
            ".entry k(.param .u32 n) { BODY }\n",
            ".func (.reg .u32 r) f_(.reg .u32 a) { BODY }\n.entry k() { call (r), f_, (a); }\n",
        ] {
            let hash = |body: &str| of_ptx(text.replace("BODY", body).as_bytes())["k"];
            assert_ne!(hash("ret;"), hash("trap;"), "{text}");
        }
    }
}

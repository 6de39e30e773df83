//! Finds which of a module's names a piece of its PTX has.

use std::collections::BTreeSet;

use crate::device::ptx::statements::Statement;
use crate::device::ptx::words::is_name_byte;
use crate::sys::text::after_each;

/// Nearly all names start in one of a few ways, such as `_ZN`. So a few quick searches find them.
const START: usize = 3;

pub(super) struct Mentions<'a> {
    names: BTreeSet<&'a str>,
    starts: BTreeSet<&'a [u8]>,
}

impl<'a> Mentions<'a> {
    pub fn of(statements: &[Statement<'a>]) -> Self {
        let names = BTreeSet::from_iter(statements.iter().map(|statement| statement.name));
        let starts = names.iter().map(|name| &name.as_bytes()[..name.len().min(START)]).collect();
        Self { names, starts }
    }

    /// Its own name is among them. So may be one that it has only as an opcode, such as `add`.
    pub fn in_statement(&self, statement: &Statement<'_>) -> BTreeSet<&'a str> {
        // The comments before it may name anything.
        let text = &statement.text[statement.name_position()..];
        let mut found = BTreeSet::new();
        for start in &self.starts {
            for rest in after_each(text.as_bytes(), start) {
                let end = text.len() - rest.len();
                let at = end - start.len();
                if at == 0 || !is_name_byte(text.as_bytes()[at - 1]) {
                    let length = rest.iter().take_while(|&&byte| is_name_byte(byte)).count();
                    found.extend(text.get(at..end + length).and_then(|word| self.names.get(word)));
                }
            }
        }
        found
    }
}

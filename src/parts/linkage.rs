//! Chooses which of a part's functions go into the merged module, for a file with `rdc`.
//!
//! cicc emits every exported function whose body or blank a part has. The module takes each from the
//! first part in which the check compared it, with its name and its linkage.

use std::collections::{BTreeMap, BTreeSet};

use super::exports::Exports;
use super::mentions::Mentions;
use super::refusal::Refusal;
use super::renaming::{Roles, calls};
use crate::device::ptx::statements::{CiccModule, Kind, Statement};
use crate::sys::text::contains;

/// What cicc writes before a shared variable that it has moved into its only user.
const DEMOTED: &str = "\t// demoted variable\n\t";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Linkage {
    Local,
    Visible,
    Weak,
    Extern,
}

impl Linkage {
    /// A statement's linkage, and the rest of its first line.
    pub fn split<'a>(statement: &Statement<'a>) -> (Self, &'a str) {
        match statement.head.split_once(' ') {
            Some((".visible", rest)) => (Self::Visible, rest),
            Some((".weak", rest)) => (Self::Weak, rest),
            Some((".extern", rest)) => (Self::Extern, rest),
            _ => (Self::Local, statement.head),
        }
    }

    pub fn of(statement: &Statement<'_>) -> Self {
        Self::split(statement).0
    }
}

/// The exports of a file, as its parts are merged one by one.
pub(super) struct Linker<'a> {
    /// The summary of the whole file.
    whole: &'a str,
    exports: Exports<'a>,
    /// For each part, the names that the check compared with the whole file's.
    compared: Vec<BTreeSet<&'a str>>,
    /// The exported functions that the module has so far.
    defined: BTreeSet<String>,
}

impl<'a> Linker<'a> {
    /// From the summaries of the whole file and of its parts.
    pub fn new(whole: &'a str, parts: &'a [String]) -> Self {
        let exports = Exports::read(whole);
        let names = |part: &'a String| part.lines().filter_map(|line| line.split(' ').next());
        let parts = if exports.has_functions { parts } else { &[] };
        let compared = parts.iter().map(|part| names(part).collect()).collect();
        Self { whole, exports, compared, defined: BTreeSet::new() }
    }

    /// A part's PTX, if an exported function declares shared variables, with those before the
    /// function. Another part may have inlined it, and must use the same ones.
    pub fn with_shared_variables_outside(&self, part: &str) -> Option<String> {
        let holds_some = |statement: &Statement<'_>| {
            is_exported_function(statement) && contains(statement.text, DEMOTED)
        };
        let module = self.exports.has_functions.then(|| CiccModule::parse(part))??;
        module.statements.iter().find(|statement| holds_some(statement))?;
        let mut text = module.header.to_owned();
        for statement in &module.statements {
            if !holds_some(statement) {
                text += statement.text;
                continue;
            }
            let mut pieces = statement.text.split(DEMOTED);
            let mut function = pieces.next()?.to_owned();
            for piece in pieces {
                let (variable, rest) = piece.split_once('\n')?;
                text += &format!("{variable}\n");
                function += rest;
            }
            text += &function;
        }
        Some(text)
    }

    /// Drops the functions that the module does not need from the part with this index.
    pub fn select<'p>(&mut self, index: usize, statements: &mut Vec<Statement<'p>>) -> Roles<'p> {
        let temporaries = statements.iter().filter(|statement| self.is_temporary(statement));
        let temporaries = temporaries.map(|statement| statement.name).collect();
        let mut roles = Roles { temporaries, ..Roles::default() };
        let Some(compared) = self.compared.get(index) else { return roles };
        let functions = statements.iter().filter(|statement| statement.kind == Kind::Function);
        let functions = BTreeMap::from_iter(functions.map(|function| (function.name, *function)));
        // Such a function is a blank, or may have been optimised for one.
        let is_unchecked = |function: &Statement<'_>| {
            is_exported_function(function) && !compared.contains(function.name)
        };
        for function in functions.values().filter(|one| is_exported_function(one)) {
            if !is_unchecked(function) && self.defined.insert(function.name.to_owned()) {
                roles.exported.insert(function.name);
            }
        }

        let mentions = Mentions::of(statements);
        let mut mentioned = BTreeSet::new();
        let mut kept = roles.exported.clone();
        let mut next = statements.clone();
        next.retain(|statement| is_needed(statement, &kept, &mentioned));
        while let Some(user) = next.pop() {
            for name in mentions.in_statement(&user) {
                let function = functions.get(name);
                if function.is_some_and(is_unchecked) {
                    continue;
                }
                mentioned.insert(name);
                let Some(function) = function.filter(|_| !kept.contains(name)) else { continue };
                // ptxas fits a copy of a visible function to its callers' limit of registers, but
                // only within one module. It leaves a weak one as it is.
                let is_copy = Linkage::of(function) == Linkage::Visible && calls(user.text, name);
                if is_copy {
                    roles.copies.insert(name);
                }
                if is_copy || !is_exported_function(function) {
                    kept.insert(name);
                    next.push(*function);
                }
            }
        }
        statements.retain(|statement| is_needed(statement, &kept, &mentioned));
        roles
    }

    /// Whether it is a weak variable that cicc has named by a number, and that the source lacks.
    fn is_temporary(&self, statement: &Statement<'_>) -> bool {
        let is_counted = |(_, number): (&str, &str)| number.parse::<u32>().is_ok();
        statement.kind == Kind::Variable
            && Linkage::of(statement) == Linkage::Weak
            && statement.name.rsplit_once('$').is_some_and(is_counted)
            && !contains(self.whole, &format!("{} ", statement.name))
    }

    /// Once all parts are merged. `has_variable` says whether the module defines one.
    pub fn check(&self, has_variable: impl Fn(&str) -> bool) -> Result<(), Refusal> {
        let mut required = self.exports.required.iter();
        if let Some(name) =
            required.find(|name| !self.defined.contains(**name) && !has_variable(name))
        {
            return Err(Refusal::WholeDisagrees((*name).to_owned()));
        }
        // cicc removes the stores to shared memory that no code in its part reads, and the reverse.
        for &(function, variable) in &self.exports.shared {
            let parts = self.compared.iter().filter(|names| names.contains(variable));
            if self.defined.contains(function) && parts.count() > 1 {
                return Err(Refusal::SharedBehindExport(variable.to_owned()));
            }
        }
        Ok(())
    }
}

pub(super) fn is_exported_function(statement: &Statement<'_>) -> bool {
    statement.kind == Kind::Function && Linkage::of(statement) != Linkage::Local
}

fn is_needed(statement: &Statement<'_>, kept: &BTreeSet<&str>, mentioned: &BTreeSet<&str>) -> bool {
    match statement.kind {
        Kind::Function => kept.contains(statement.name),
        Kind::Prototype => mentioned.contains(statement.name),
        Kind::Kernel | Kind::Variable | Kind::Other => true,
    }
}

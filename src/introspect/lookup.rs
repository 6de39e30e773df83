//! Keeps the meaning of a template's head when a copy of it is compiled at the end of the source.
//!
//! C++ looks a default's names up where the template is declared. By the end of the source, a later
//! declaration may hide one of them.

use std::collections::BTreeMap;

use super::source::{PREFIX, SourceText};
use crate::cpp::items::Item;
use crate::cpp::tokens::{Token, after_group, inside, spelled, text_at};

/// The name of a template's parameter in our copies. Each declaration may give it another.
pub(super) fn positional_name(position: usize) -> String {
    format!("{PREFIX}parameter_{position}")
}

/// What one declaration of a template can see.
pub(super) struct Lookup<'s, 'a> {
    source: &'s SourceText<'a>,
    scope: &'s [&'a str],
    earlier: &'s [Item<'a>],
    later: &'s [Item<'a>],
    /// The positions of the template's parameters, by the names that they have there.
    parameters: BTreeMap<String, usize>,
}

impl<'s, 'a> Lookup<'s, 'a> {
    /// `index` is the declaration's place among the source's items.
    pub fn new(source: &'s SourceText<'a>, index: usize, names: Vec<String>) -> Self {
        Self {
            source,
            scope: &source.items[index].scope,
            earlier: &source.items[..index],
            later: &source.items[index + 1..],
            parameters: names.into_iter().zip(0..).collect(),
        }
    }

    /// `tokens` as they must be spelled at the end of the source. `Err` has a name for which no
    /// spelling is sure to keep its meaning.
    pub fn respelled(&self, tokens: &[Token<'a>]) -> Result<String, String> {
        let mut text = String::new();
        for (at, token) in tokens.iter().enumerate() {
            let before = at.checked_sub(1).map(|before| tokens[before]);
            if before.is_some_and(|before| before.end() != token.at) {
                text.push(' ');
            }
            let is_member =
                before.is_some_and(|before| matches!(before.text, "::" | "." | "->" | "template"));
            text += &match self.parameters.get(token.text) {
                _ if !token.is_word() => token.text.to_owned(),
                Some(&position) if !is_member => positional_name(position),
                _ if self.gains_overload(token.text) => return Err(token.text.into()),
                _ if is_member => token.text.to_owned(),
                _ => self.unhidden(token.text).ok_or(token.text)?,
            };
        }
        Ok(text)
    }

    /// `name`, with its namespace if a later declaration could hide it.
    fn unhidden(&self, name: &str) -> Option<String> {
        let earlier = Vec::from_iter(self.earlier.iter().filter(|item| self.declares(item, name)));
        let visible = earlier.iter().filter(|item| self.is_visible(item));
        let home = visible.map(|item| &item.scope).max_by_key(|scope| scope.len());
        // In the same namespace, a later declaration is of the same thing.
        let mut rivals = self.later.iter().filter(|item| self.declares(item, name));
        let is_hidden = rivals.any(|item| self.is_visible(item) && Some(&item.scope) != home);
        let is_directive = |item: &Item<'_>| item.has("using") && item.has("namespace");
        let directives = self.later.iter().any(|item| is_directive(item) && self.is_visible(item));
        let mut all = self.source.items.iter().filter(|item| self.declares(item, name));
        let may_be_imported = directives && all.any(|item| !self.is_visible(item));
        if !is_hidden && !may_be_imported {
            return Some(name.to_owned());
        }
        // An earlier `using namespace` may be what brought it here.
        let has_directive =
            self.earlier.iter().any(|item| is_directive(item) && self.is_visible(item));
        if has_directive && earlier.iter().any(|item| !self.is_visible(item)) {
            return None;
        }
        Some(String::from_iter(home?.iter().chain([&name]).map(|part| format!("::{part}"))))
    }

    fn is_visible(&self, item: &Item<'_>) -> bool {
        self.scope.starts_with(&item.scope)
    }

    /// Whether a function of this name gets another list of parameters after the template.
    fn gains_overload(&self, name: &str) -> bool {
        let tokens = &self.source.tokens;
        let signatures = |items: &'s [Item<'a>]| {
            let named =
                items.iter().filter(|item| item.name.is_some_and(|at| tokens[at].text == name));
            Vec::from_iter(named.filter_map(|item| {
                Some((&item.scope, spelled(inside(tokens, item.parameters.as_ref()?.start))))
            }))
        };
        let earlier = signatures(self.earlier);
        let is_overload = |later: &(&Vec<&str>, String)| {
            earlier.iter().any(|(scope, _)| *scope == later.0) && !earlier.contains(later)
        };
        signatures(self.later).iter().any(is_overload)
    }

    fn declares(&self, item: &Item<'_>, name: &str) -> bool {
        let tokens = &self.source.tokens;
        let is_scoped_enum = item.has("enum") && (item.has("class") || item.has("struct"));
        if is_scoped_enum {
            return item.has(name);
        }
        if item.name.is_some_and(|at| tokens[at].text == name) || item.reached_by.contains(&name) {
            return true;
        }
        // One declaration may have several names, as in `constexpr int A = 1, B = 2;`.
        let mut at = item.range.start;
        while item.reached_by.is_empty() && at < item.range.end {
            if tokens[at].text == name && matches!(text_at(tokens, at + 1), "=" | "{" | "[") {
                return true;
            }
            at = if item.has("enum") { at + 1 } else { after_group(tokens, at) };
        }
        false
    }
}

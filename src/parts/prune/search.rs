//! Follows names from a part's roots to all the declarations that it needs.

use std::collections::HashMap;
use std::ops::Range;

use super::super::bodies;
use super::conditions::{self, KINDS_OF_NAME, Name, NameId};
use super::outline::{DeclarationId, Outline};
use super::spelling;
use super::words::{IMPLICIT, Words};
use super::writer::Source;
use super::{Edit, Guess, Roots};
use crate::cpp::regions::is_inside;
use crate::cpp::tokens::{self, Token};

pub(super) struct Found {
    /// For each declaration.
    pub is_kept: Vec<bool>,
    /// For each name.
    pub is_named: Vec<bool>,
    pub edits: Vec<Edit>,
}

/// What each declaration's text says, with its body and with a blank. Parts share most of them.
#[derive(Default)]
pub(super) struct Readings(HashMap<(DeclarationId, bool), Reading>);

struct Reading {
    names: Vec<NameId>,
    new_names: Vec<Edit>,
    /// Each value of `__LINE__`, and its bytes.
    lines: Vec<(u32, Range<usize>)>,
}

struct Search<'s, 't, 'a> {
    outline: &'s mut Outline<'t, 'a>,
    readings: &'s mut Readings,
    source: &'s Source<'t, 'a>,
    roots: &'s Roots<'s, 'a>,
    blank: String,
    found: Found,
    /// The declarations that are kept, and the names that are used, but not yet followed.
    declarations: Vec<DeclarationId>,
    names: Vec<NameId>,
    /// The declarations to think of again once a name is used.
    waiting: HashMap<NameId, Vec<DeclarationId>>,
}

pub(super) fn search<'t, 'a>(
    outline: &mut Outline<'t, 'a>,
    readings: &mut Readings,
    source: &Source<'t, 'a>,
    roots: &Roots<'_, 'a>,
) -> Found {
    let blank = bodies::blank();
    let edits = roots.blanked.iter().map(|body| (body.clone(), blank.clone())).collect();
    let found = Found { is_kept: Vec::new(), is_named: Vec::new(), edits };
    let (declarations, names, waiting) = Default::default();
    let mut search =
        Search { outline, readings, source, roots, blank, found, declarations, names, waiting };
    search.start();
    loop {
        search.make_room();
        if let Some(index) = search.declarations.pop() {
            search.keep(index);
        } else if let Some(name) = search.names.pop() {
            search.use_name(name);
        } else {
            return search.found;
        }
    }
}

impl Search<'_, '_, '_> {
    fn start(&mut self) {
        let added = tokens::all(self.roots.added).into_iter().filter(Token::is_word);
        let added = added.map(|token| Name::Qualified(token.text));
        for name in added.chain(IMPLICIT.split_whitespace().map(Name::Outer)) {
            self.names.push(self.outline.id(name));
        }
        let Outline { all, tokens, count_at_namespace_scope, variables, .. } = &*self.outline;
        let outer = &all[..*count_at_namespace_scope];
        for &at in &self.roots.positions {
            let index = outer.partition_point(|one| tokens[one.span().end - 1].end() <= at);
            self.declarations.extend((index < outer.len()).then_some(index));
        }
        if self.roots.has_all_variables {
            self.declarations.extend(variables);
        }
        self.make_room();
        self.outline.always.clone().into_iter().for_each(|index| self.consider(index));
    }

    /// The outline grows as classes and bodies are read.
    fn make_room(&mut self) {
        self.found.is_kept.resize(self.outline.all.len(), false);
        self.found.is_named.resize(self.outline.declaring.len(), false);
    }

    fn keep(&mut self, index: DeclarationId) {
        if std::mem::replace(&mut self.found.is_kept[index], true) {
            return;
        }
        let key = (index, self.is_blank(index));
        let read = || Reading::new(self.outline, self.source, key);
        let reading = self.readings.0.entry(key).or_insert_with(read);
        self.names.extend(&reading.names);
        self.names.extend(self.outline.namespaces_of(index).iter().flat_map(|around| &around.all));
        self.found.edits.extend_from_slice(&reading.new_names);
        let unseen = reading.lines.iter().filter(|(line, _)| !self.roots.lines.contains(line));
        self.found.edits.extend(unseen.map(|(_, bytes)| (bytes.clone(), "0".into())));

        let members = self.outline.members(index);
        self.make_room();
        for member in members {
            let declaration = &self.outline.all[member];
            let is_named = declaration.names.iter().any(|&name| self.found.is_named[name]);
            if declaration.is_always_needed || is_named || self.is_root(member) {
                self.declarations.push(member);
            } else {
                for &name in &declaration.names {
                    self.waiting.entry(name).or_default().push(member);
                }
            }
        }
    }

    fn use_name(&mut self, name: NameId) {
        for name in name..(name + 1).next_multiple_of(KINDS_OF_NAME) {
            if !std::mem::replace(&mut self.found.is_named[name], true) {
                let mut reached = self.waiting.remove(&name).unwrap_or_default();
                reached.extend(&self.outline.declaring[name]);
                reached.into_iter().for_each(|index| self.consider(index));
            }
        }
    }

    /// For a declaration that is named.
    fn consider(&mut self, index: DeclarationId) {
        let namespaces = self.outline.namespaces_of(index).map_or(&[][..], |around| &around.closed);
        let mut conditions = namespaces.iter().chain(&self.outline.all[index].classes);
        match conditions.find(|&&name| !self.found.is_named[name]) {
            Some(&name) => self.waiting.entry(name).or_default().push(index),
            None if self.is_spare(index) => {}
            None => self.declarations.push(index),
        }
    }

    /// Whether it is a function that none of the part's code calls, and that is not all that declares
    /// its name. Code that is never instantiated, as behind an `if constexpr`, may have the name.
    fn is_spare(&self, index: DeclarationId) -> bool {
        let Outline { all, declaring, tokens, guess, .. } = &*self.outline;
        let own = &all[index];
        if *guess == Guess::Wide || own.class.is_some() || !self.is_blank(index) {
            return false;
        }
        let is_declared_elsewhere = conditions::defined_member(&own.item).is_some()
            || conditions::needs_template(tokens, &own.item);
        if is_declared_elsewhere || own.item.has("operator") {
            return true;
        }
        let [name] = own.names[..] else { return false };
        let is_sure_overload = |&other: &DeclarationId| {
            let (item, classes) = (&all[other].item, &all[other].classes);
            let is_overload = item.parameters.is_some() && item.scope == own.item.scope;
            is_overload && !self.is_blank(other) && (classes.is_empty() || self.is_root(other))
        };
        let overloads = Vec::from_iter(declaring[name].iter().copied().filter(is_sure_overload));
        let is_specialised = own.item.is_template(tokens)
            && overloads.iter().any(|&other| conditions::needs_template(tokens, &all[other].item));
        !overloads.is_empty() && !is_specialised
    }

    /// Whether it is a function whose body the part lacks.
    fn is_blank(&self, index: DeclarationId) -> bool {
        let declaration = &self.outline.all[index];
        declaration.item.body.as_ref().is_some_and(|body| {
            let at = self.outline.tokens[declaration.offset + body.start].at;
            is_inside(self.roots.blanked, at) || self.source.text[at..].starts_with(&self.blank)
        })
    }

    fn is_root(&self, index: DeclarationId) -> bool {
        let (span, tokens) = (self.outline.all[index].span(), self.outline.tokens);
        let positions = &self.roots.positions;
        let first = positions.partition_point(|&at| at < tokens[span.start].at);
        positions.get(first).is_some_and(|&at| at < tokens[span.end - 1].end())
    }
}

impl Reading {
    fn new<'a>(
        outline: &mut Outline<'_, 'a>,
        source: &Source<'_, 'a>,
        (index, is_blank): (DeclarationId, bool),
    ) -> Self {
        let declaration = &outline.all[index];
        let tokens = &outline.tokens[declaration.offset..];
        let item = &declaration.item;
        let words = Words::new(tokens, item, is_blank, |bytes| source.pragmas_in(bytes));
        let mut reading = Self { names: Vec::new(), new_names: Vec::new(), lines: Vec::new() };
        let names = match outline.guess {
            Guess::Wide => words.wide(),
            Guess::Narrow => words.narrow(|word| outline.is_of_class(index, word)),
        };
        if outline.guess == Guess::Narrow && source.is_own(tokens[item.range.start].at) {
            reading.new_names = spelling::new_names(&words, item);
            if let Some(body) = item.body.clone().filter(|_| !is_blank) {
                reading.lines = spelling::lines(&tokens[body]);
            }
        }
        reading.names.extend(names.into_iter().map(|name| outline.id(name)));
        reading.names.sort_unstable();
        reading.names.dedup();
        reading
    }
}

//! A file's declarations, with the names that make each of them needed.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;

use super::Guess;
use super::blocks::{Blocks, Namespaces};
use super::conditions::{self, Condition, KINDS_OF_NAME, Name, NameId};
use crate::cpp::items::{self, Item};
use crate::cpp::names::{self, Meaning};
use crate::cpp::tokens::Token;

/// A place in `Outline::all`.
pub(super) type DeclarationId = usize;

/// A declaration at namespace scope, or a member.
pub(super) struct Declaration<'a> {
    pub item: Item<'a>,
    /// The token that its item's ranges count from.
    pub offset: usize,
    pub is_always_needed: bool,
    /// Otherwise, one of these must be used.
    pub names: Vec<NameId>,
    /// And so must all of these.
    pub classes: Vec<NameId>,
    /// The class that it is a member of.
    pub class: Option<DeclarationId>,
    /// They are read once a part needs the class.
    members: Option<Members<'a>>,
}

struct Members<'a> {
    all: Range<DeclarationId>,
    /// Theirs, and those of the class's template parameters.
    names: HashSet<&'a str>,
}

pub(super) struct Outline<'t, 'a> {
    pub guess: Guess,
    pub tokens: &'t [Token<'a>],
    /// Those at namespace scope come first, in the order of the text.
    pub all: Vec<Declaration<'a>>,
    pub count_at_namespace_scope: usize,
    /// For each name, those at namespace scope that it may make needed.
    pub declaring: Vec<Vec<DeclarationId>>,
    /// Those that are needed without being named.
    pub always: Vec<DeclarationId>,
    /// The device variables, which are in the module even if nothing names them.
    pub variables: Vec<DeclarationId>,
    blocks: Blocks<'a>,
    words: HashMap<&'a str, usize>,
}

impl Declaration<'_> {
    /// Its tokens.
    pub fn span(&self) -> Range<usize> {
        self.offset + self.item.range.start..self.offset + self.item.range.end
    }
}

impl<'t, 'a> Outline<'t, 'a> {
    pub fn new(tokens: &'t [Token<'a>], guess: Guess) -> Self {
        let (items, blocks) = items::with_blocks(tokens);
        let mut outline = Self {
            guess,
            tokens,
            all: Vec::new(),
            count_at_namespace_scope: items.len(),
            declaring: Vec::new(),
            always: Vec::new(),
            variables: Vec::new(),
            blocks: Blocks::default(),
            words: HashMap::new(),
        };
        outline.blocks =
            Blocks::new(blocks, tokens, &items, guess, |name| outline.id(Name::Outer(name)));
        let end_of_namespaces = outline.declaring.len();
        for (index, item) in items.into_iter().enumerate() {
            if conditions::may_add_variable(tokens, &item) {
                outline.variables.push(index);
            }
            let condition = conditions::of_item(tokens, &item, guess);
            let mut declaration = outline.declaration(item, condition);
            // Of `std::list`, only the second word is what it declares.
            if guess == Guess::Narrow && declaration.names.last() >= Some(&end_of_namespaces) {
                declaration.names.retain(|&name| name >= end_of_namespaces);
            }
            outline.always.extend(declaration.is_always_needed.then_some(index));
            for &name in &declaration.names {
                outline.declaring[name].push(index);
            }
            outline.all.push(declaration);
        }
        for name in 0..outline.declaring.len() {
            if outline.declaring[name].len() > 1 && guess == Guess::Narrow {
                outline.set_imports_aside(name);
            }
            outline.keep_declared(name);
        }
        outline
    }

    pub fn id(&mut self, name: Name<'a>) -> NameId {
        let (word, kind) = match name {
            Name::Qualified(word) => (word, 0),
            Name::Outer(word) => (word, 1),
            Name::Member(word) => (word, 2),
        };
        let first = *self.words.entry(word).or_insert(self.declaring.len());
        if first == self.declaring.len() {
            self.declaring.resize(first + KINDS_OF_NAME, Vec::new());
        }
        first + kind
    }

    pub fn namespaces_of(&self, index: DeclarationId) -> Option<&Namespaces> {
        self.all[index].item.block.map(|block| &self.blocks.namespaces[block])
    }

    /// Whether a class around a declaration declares this word.
    pub fn is_of_class(&self, index: DeclarationId, word: &str) -> bool {
        let mut classes = std::iter::successors(self.all[index].class, |&one| self.all[one].class);
        classes
            .any(|class| self.all[class].members.as_ref().is_some_and(|m| m.names.contains(word)))
    }

    /// Those of a class. Any other declaration has none.
    pub fn members(&mut self, class: DeclarationId) -> Range<DeclarationId> {
        let Declaration { item, offset, members, .. } = &self.all[class];
        let Some(inside) = item.members.clone() else { return 0..0 };
        if let Some(members) = members {
            return members.all.clone();
        }
        let around = &self.tokens[*offset..];
        let head = names::all(around, item, item.range.start..inside.start).into_iter();
        let parameters = head.filter(|&(_, meaning)| meaning == Meaning::Local);
        let mut names = HashSet::from_iter(parameters.map(|(at, _)| around[at].text));

        let (first, offset, tokens) = (self.all.len(), offset + inside.start, &around[inside]);
        for mut item in items::all(tokens) {
            item.block = None;
            // In `using Scan = Scan<T>;` the second is not the member.
            let own = &tokens[item.range.clone()];
            let is_once =
                |name: &&&str| own.iter().filter(|token| token.text == **name).count() == 1;
            if !item.has("friend") {
                let declared = conditions::declared_names(&item).iter();
                names.extend(declared.filter(|name| item.body.is_some() || is_once(name)));
            }
            let condition = conditions::of_member(tokens, &item, self.guess);
            let member = self.declaration(item, condition);
            self.all.push(Declaration { offset, class: Some(class), ..member });
        }
        self.all[class].members = Some(Members { all: first..self.all.len(), names });
        first..self.all.len()
    }

    /// The tokens of the declarations that are kept, and of the blocks that they need, in order.
    pub fn stretches(&self, is_kept: &[bool], is_named: &[bool]) -> Vec<Range<usize>> {
        let kept =
            Vec::from_iter((0..self.count_at_namespace_scope).filter(|&index| is_kept[index]));
        let items = Vec::from_iter(kept.iter().map(|&index| &self.all[index].item));
        let mut stretches = self.blocks.stretches(self.tokens, &items, is_named);
        for index in kept {
            self.add_stretches(index, is_kept, &mut stretches);
        }
        stretches.retain(|stretch| !stretch.is_empty());
        stretches.sort_by_key(|stretch| stretch.start);
        stretches
    }

    /// Those of one declaration, which end at each member that is not kept.
    fn add_stretches(&self, index: DeclarationId, is_kept: &[bool], all: &mut Vec<Range<usize>>) {
        let mut rest = self.all[index].span();
        let mut next = vec![index];
        while let Some(one) = next.pop() {
            let Declaration { members, .. } = &self.all[one];
            if is_kept[one] {
                next.extend(members.iter().flat_map(|members| members.all.clone().rev()));
            } else {
                let left_out = self.all[one].span();
                all.push(rest.start..left_out.start);
                rest.start = left_out.end;
            }
        }
        all.push(rest);
    }

    fn declaration(&mut self, item: Item<'a>, condition: Condition<'a>) -> Declaration<'a> {
        let is_always_needed = matches!(condition, Condition::Always);
        let (names, classes) = match condition {
            Condition::Named { names, classes } => (names, classes),
            Condition::Always | Condition::Never => Default::default(),
        };
        let names = names.into_iter().map(|name| self.id(name)).collect();
        let classes = classes.into_iter().map(|class| self.id(Name::Outer(class))).collect();
        Declaration {
            item,
            offset: 0,
            is_always_needed,
            names,
            classes,
            class: None,
            members: None,
        }
    }

    /// Code finds a global name without a namespace's `using ::name;`, unless it names that namespace
    /// or another declaration there hides it. Headers such as `<cstdint>` have little else.
    fn set_imports_aside(&mut self, name: NameId) {
        let is_import = |&index: &DeclarationId| {
            conditions::imports_global_name(&self.tokens[self.all[index].span()])
        };
        let (imports, mut others): (Vec<_>, Vec<_>) =
            self.declaring[name].iter().copied().partition(is_import);
        let mut aside = Vec::new();
        for index in imports {
            let scope = &self.all[index].item.scope;
            let is_beside = |other: &DeclarationId| self.all[*other].item.scope == *scope;
            let is_hidden = others.iter().any(|other| is_beside(other) && !is_import(other));
            if is_hidden { others.push(index) } else { aside.push(index) }
        }
        self.declaring[name] = others;
        self.declaring[name - name % KINDS_OF_NAME].extend(aside);
    }

    /// If all of a namespace's overloads of a name waited for classes, it might stay undeclared. So
    /// the first of them does not wait.
    fn keep_declared(&mut self, name: NameId) {
        if self.declaring[name].iter().all(|&index| self.all[index].classes.is_empty()) {
            return;
        }
        let mut first_if_all_wait = BTreeMap::new();
        for &index in &self.declaring[name] {
            let Declaration { item, classes, .. } = &self.all[index];
            let is_overload = !item.has("operator") && conditions::defined_member(item).is_none();
            let first = first_if_all_wait.entry(&item.scope).or_insert(Some(index));
            *first = first.filter(|_| is_overload && !classes.is_empty());
        }
        for index in Vec::from_iter(first_if_all_wait.into_values().flatten()) {
            self.all[index].classes.clear();
        }
    }
}

//! A file's declarations, with the names that make each of them needed.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;

use super::Guess;
use super::conditions::{self, Condition, Name};
use crate::cpp::items::{self, Block, Item};
use crate::cpp::names::{self, Meaning};
use crate::cpp::tokens::Token;

/// A number for a `Name`.
pub(super) type NameId = usize;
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
    blocks: Vec<Block<'a>>,
    /// For each block.
    namespaces: Vec<Namespaces>,
    words: HashMap<&'a str, usize>,
}

/// The namespaces that a block lies in or opens.
#[derive(Clone, Default)]
pub(super) struct Namespaces {
    pub all: Vec<NameId>,
    /// Those whose names code must use, or lie in, to see into them.
    pub closed: Vec<NameId>,
    /// Whether it opens one for the first time, which says if it is `inline`.
    is_first: bool,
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
            blocks: Vec::new(),
            namespaces: Vec::new(),
            words: HashMap::new(),
        };
        outline.add_blocks(blocks, &items);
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
        (0..outline.declaring.len()).for_each(|name| outline.keep_declared(name));
        outline
    }

    /// A member's is one more than that of the same word as `Outer`.
    pub fn id(&mut self, name: Name<'a>) -> NameId {
        let (Name::Outer(word) | Name::Member(word)) = name;
        let outer = *self.words.entry(word).or_insert(self.declaring.len());
        if outer == self.declaring.len() {
            self.declaring.extend([Vec::new(), Vec::new()]);
        }
        outer + usize::from(matches!(name, Name::Member(_)))
    }

    pub fn namespaces_of(&self, index: DeclarationId) -> Option<&Namespaces> {
        self.all[index].item.block.map(|block| &self.namespaces[block])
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
        let is_needed_empty =
            |one: &Namespaces| one.is_first && one.all.iter().all(|&name| is_named[name]);
        let mut has_block = Vec::from_iter(self.namespaces.iter().map(is_needed_empty));
        let mut stretches = Vec::new();
        for index in (0..self.count_at_namespace_scope).filter(|&index| is_kept[index]) {
            self.all[index].item.block.into_iter().for_each(|block| has_block[block] = true);
            self.add_stretches(index, is_kept, &mut stretches);
        }
        for (index, block) in self.blocks.iter().enumerate().rev() {
            if has_block[index] {
                block.parent.into_iter().for_each(|parent| has_block[parent] = true);
                stretches.push(block.head.clone());
                stretches.extend(block.end.map(|brace| brace..brace + 1));
            }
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

    fn add_blocks(&mut self, blocks: Vec<Block<'a>>, items: &[Item<'a>]) {
        let used = |item: &Item<'a>| conditions::used_namespace(&self.tokens[item.range.clone()]);
        let mut open = HashSet::<&str>::from_iter(items.iter().filter_map(used));
        open.extend(blocks.iter().filter(|block| block.is_inline).flat_map(|block| &block.names));
        let mut seen = HashSet::new();
        for block in &blocks {
            let mut namespaces =
                block.parent.map_or_else(Namespaces::default, |at| self.namespaces[at].clone());
            for &name in &block.names {
                let id = self.id(Name::Outer(name));
                namespaces.all.push(id);
                if self.guess == Guess::Narrow && !open.contains(name) {
                    namespaces.closed.push(id);
                }
            }
            namespaces.is_first = !block.names.is_empty() && seen.insert(namespaces.all.clone());
            self.namespaces.push(namespaces);
        }
        self.blocks = blocks;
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

//! Reads one declaration, from left to right, stepping over whatever lies in brackets.

use std::collections::HashSet;

use super::Item;
use crate::cpp::tokens::{Token, after_angles, after_group, inside, split_commas, text_at};

/// Whether the brackets after this word are not a function's parameters.
pub fn is_attribute(word: &str) -> bool {
    matches!(
        word,
        "__attribute__"
            | "__attribute"
            | "__declspec"
            | "alignas"
            | "decltype"
            | "__decltype"
            | "__typeof__"
            | "__typeof"
            | "__pragma"
            | "requires"
    )
}

/// How far the declaration has been read.
#[derive(Clone, Copy, PartialEq)]
enum Stage {
    /// It may yet turn out to be anything.
    Head,
    /// After the `:` of a class or an enum.
    Bases,
    /// After braces that were not a function's, as in `struct S {} s;`. A name may still come.
    AfterBraces,
    /// After a function's parameters.
    Function,
    /// After `=`.
    Value,
}

pub(super) struct Reader<'r, 'a> {
    tokens: &'r [Token<'a>],
    /// The names of the classes so far, in this item and in earlier ones.
    classes: &'r mut HashSet<&'a str>,
    start: usize,
    /// The next token.
    at: usize,
    stage: Stage,
    item: Item<'a>,
    /// Where the head's last word is.
    last_word: Option<usize>,
    /// The last name with its qualifiers. A member is reached by its class's name too.
    path: Vec<&'a str>,
    next_word_is_class: bool,
    /// Where the word after the last `struct` or `class` is.
    class_name: Option<usize>,
    is_understood: bool,
    has_ended: bool,
}

impl<'r, 'a> Reader<'r, 'a> {
    pub fn new(tokens: &'r [Token<'a>], start: usize, classes: &'r mut HashSet<&'a str>) -> Self {
        Self {
            tokens,
            classes,
            start,
            at: start,
            stage: Stage::Head,
            item: Item::default(),
            last_word: None,
            path: Vec::new(),
            next_word_is_class: false,
            class_name: None,
            is_understood: true,
            has_ended: false,
        }
    }

    pub fn read(mut self) -> Item<'a> {
        while !self.has_ended && self.at < self.tokens.len() {
            self.at += 1;
            self.take(self.at - 1);
        }
        // Of a class or a variable, it may be all that puts a variable in the module.
        let instantiates = self.text(self.start) == "template" && self.text(self.start + 1) != "<";
        if !self.is_understood || (instantiates && self.item.parameters.is_none()) {
            self.item.reached_by.clear();
        }
        self.item.range = self.start..self.at;
        self.item
    }

    fn text(&self, at: usize) -> &'a str {
        text_at(self.tokens, at)
    }

    fn text_before(&self, at: usize) -> &'a str {
        at.checked_sub(1).map_or("", |before| self.text(before))
    }

    fn take(&mut self, here: usize) {
        use Stage::{AfterBraces, Bases, Function, Head, Value};
        match (self.tokens[here].text, self.stage) {
            (";", _) => self.semicolon(),
            ("}", _) => self.stop_before(here),
            ("{", Function) => self.function_braces(here),
            ("{", _) => self.other_braces(here),
            ("(", Head) => self.parameters(here),
            ("(" | "[", _) => self.at = after_group(self.tokens, here),
            ("<", Head | Bases | AfterBraces) => self.angles(here),
            // Unless it is between a template's arguments, a second declarator follows it.
            (",", Function | Value) => {
                self.is_understood &= matches!(self.text(self.start), "template" | "using");
            }
            (_, Bases | Function | Value) => {}
            (",", _) => self.keep_path(),
            ("=", _) => self.end_head(Value),
            (":", _) => self.end_head(Bases),
            ("operator", Head) => self.operator(here),
            (word, _) if is_attribute(word) && self.text(self.at) == "(" => self.attribute(word),
            _ => self.word(here),
        }
    }

    /// The name that was read last is one that the item declares.
    fn keep_path(&mut self) {
        let qualifiers = &self.path[..self.path.len().saturating_sub(1)];
        self.item.serves.extend(qualifiers.iter().filter(|name| self.classes.contains(*name)));
        self.item.reached_by.append(&mut self.path);
    }

    fn end_head(&mut self, next: Stage) {
        if self.stage == Stage::Head {
            self.item.name = self.last_word;
        }
        self.keep_path();
        self.stage = next;
    }

    fn angles(&mut self, open: usize) {
        let Some(end) = after_angles(self.tokens, open) else {
            self.is_understood = false;
            return;
        };
        self.at = end;
        let is_specialisation =
            self.class_name == open.checked_sub(1) && matches!(self.text(end), "{" | ":" | ";");
        if is_specialisation {
            let arguments = &self.tokens[open + 1..end - 1];
            self.serve_class_templates(arguments);
            if self.text(self.start + 2) == ">" {
                self.item.specialised_for = operand_classes(arguments, self.classes);
            }
        }
    }

    /// Only an instance of `C` matches a template's `C<T>`, and that is named somewhere.
    fn serve_class_templates(&mut self, list: &[Token<'a>]) {
        if self.text(self.start) != "template" {
            return;
        }
        for one in split_commas(list) {
            let declared = one.split(|token| token.text == "=").next().unwrap_or_default();
            let has_default = declared.len() < one.len();
            if !has_default && one.iter().any(|token| token.text == "<") {
                self.item.serves.extend(class_of(one, self.classes));
            }
        }
    }

    fn semicolon(&mut self) {
        // `using std::abs;` declares only its last word.
        if self.text(self.start) == "using" {
            self.path.drain(..self.path.len().saturating_sub(1));
            self.is_understood &= !self.item.has("enum");
        }
        self.keep_path();
        self.has_ended = true;
    }

    /// The block around the item ends before the item does.
    fn stop_before(&mut self, brace: usize) {
        self.at = brace;
        self.is_understood = false;
        self.has_ended = true;
    }

    fn function_braces(&mut self, open: usize) {
        self.at = after_group(self.tokens, open);
        // In a constructor, braces may also give a member its value.
        if !matches!(self.text(self.at), "," | "{" | "catch") {
            self.item.body = Some(open..self.at);
            self.has_ended = true;
        }
    }

    /// A class's members, an enum's values or a variable's value.
    fn other_braces(&mut self, open: usize) {
        self.at = after_group(self.tokens, open);
        let is_class = ["struct", "class", "union"].into_iter().any(|word| self.item.has(word));
        let is_definition = matches!(self.stage, Stage::Head | Stage::Bases);
        if is_definition && self.item.has("enum") {
            let values = split_commas(inside(self.tokens, open));
            self.item.reached_by.extend(values.iter().filter_map(|one| Some(one.first()?.text)));
            // In `A = 1 < B, C = 2 > D`, the comma would be missed.
            self.is_understood &= !values.concat().iter().any(|token| token.text == ">");
        } else if is_definition && is_class {
            self.item.members = Some(open + 1..(self.at - 1).max(open + 1));
        }
        if self.stage != Stage::Value {
            self.end_head(Stage::AfterBraces);
        }
        let has_one_name_at_most = self.text(self.at) == ";" || self.text(self.at + 1) == ";";
        let has_one_name_at_most = has_one_name_at_most || self.ends_with_an_attribute();
        self.is_understood &= has_one_name_at_most;
    }

    fn ends_with_an_attribute(&self) -> bool {
        is_attribute(self.text(self.at)) && self.text(after_group(self.tokens, self.at + 1)) == ";"
    }

    fn parameters(&mut self, open: usize) {
        self.at = after_group(self.tokens, open);
        if matches!(self.text(open + 1), "*" | "&") {
            return self.pointer_declarator(open);
        }
        // If more brackets follow, these held the name, as in `int (max)(int)`.
        self.is_understood &= !self.path.is_empty() && !matches!(self.text(self.at), "(" | "[");
        self.item.parameters = Some(open..self.at);
        self.serve_class_templates(inside(self.tokens, open));
        self.end_head(Stage::Function);
    }

    /// `(*name)` declares a pointer. `(*name(…))` declares a function that returns one.
    fn pointer_declarator(&mut self, open: usize) {
        let name = open + 2;
        let is_typedef = self.text(self.start) == "typedef" && self.text(name + 1) == ")";
        self.is_understood &= is_typedef;
        self.path = vec![self.text(name)];
        let is_function =
            self.text(open + 1) == "*" && self.text(name + 1) == "(" && self.tokens[name].is_word();
        if is_function {
            self.item.name = Some(name);
            self.item.parameters = Some(name + 1..after_group(self.tokens, name + 1));
            self.stage = Stage::Function;
        } else {
            self.stage = Stage::Value;
        }
    }

    fn operator(&mut self, here: usize) {
        self.item.words.push("operator");
        // The brackets of `operator()` are part of its name, so the search starts inside them.
        let end = self.tokens.len();
        let open = (here + 2..end).find(|&at| matches!(self.text(at), "(" | ";")).unwrap_or(end);
        let is_member = self.text_before(here) == "::";
        if !is_member {
            self.path.clear();
            self.item.reached_by.clear();
            self.item.reached_by.extend(operand_classes(inside(self.tokens, open), self.classes));
            self.serve_class_templates(inside(self.tokens, open));
            // The standard library's literals, such as `5ms`, are not for device code, so no word
            // reaches them.
            let quotes = self.text(here + 1);
            if quotes == "\"\"" && !self.text(here + 2).starts_with('_') {
                self.item.reached_by = vec![quotes];
            }
        }
        self.at = open;
        if self.text(open) == "(" {
            self.at = after_group(self.tokens, open);
            self.item.parameters = Some(open..self.at);
        }
        self.keep_path();
        self.is_understood &= !self.item.reached_by.is_empty() && self.item.parameters.is_some();
        self.stage = Stage::Function;
    }

    fn attribute(&mut self, word: &str) {
        self.is_understood &= word != "requires";
        if self.stage == Stage::Head {
            for token in inside(self.tokens, self.at) {
                if token.is_word() {
                    self.item.attributes.push(without_underscores(token.text));
                }
            }
        }
        self.at = after_group(self.tokens, self.at);
    }

    fn word(&mut self, here: usize) {
        let token = self.tokens[here];
        if self.stage == Stage::Head {
            self.item.words.push(token.text);
        }
        if !token.is_word() || token.text == "final" {
            return;
        }
        self.last_word = Some(here);
        match token.text {
            "enum" => self.path.clear(),
            // These have effects of their own.
            "namespace" | "static_assert" | "requires" => self.is_understood = false,
            "template" => {}
            "struct" | "class" | "union" => {
                self.path.clear();
                self.next_word_is_class = true;
            }
            name => self.name(name, here),
        }
    }

    fn name(&mut self, name: &'a str, here: usize) {
        if !matches!(self.text_before(here), "::" | "~") {
            self.path.clear();
        }
        self.path.push(name);
        // In `class a::B`, the class is `B`.
        if self.next_word_is_class && self.text(here + 1) != "::" {
            self.next_word_is_class = false;
            self.class_name = Some(here);
            // `typedef struct A B;` declares A too. In `struct A *f();` it is only used, if known.
            let is_new = self.classes.insert(name);
            if is_new || self.text(here + 1) != "*" {
                self.item.reached_by.push(name);
            }
        }
    }
}

fn without_underscores(word: &str) -> &str {
    word.strip_prefix("__").and_then(|rest| rest.strip_suffix("__")).unwrap_or(word)
}

/// An operator is not named where it is used, but the classes that it takes are named somewhere.
fn operand_classes<'a>(parameters: &[Token<'a>], classes: &HashSet<&'a str>) -> Vec<&'a str> {
    let each = split_commas(parameters).into_iter();
    each.filter_map(|parameter| class_of(parameter, classes)).collect()
}

/// The class that a parameter certainly has, with or without template arguments.
fn class_of<'a>(parameter: &[Token<'a>], classes: &HashSet<&'a str>) -> Option<&'a str> {
    let (before_arguments, after_arguments) =
        match parameter.iter().position(|token| token.text == "<") {
            Some(open) => (&parameter[..open], after_angles(parameter, open)?),
            None => (parameter, parameter.len()),
        };
    let class = before_arguments.iter().rposition(|token| classes.contains(token.text))?;
    // `enable_if<…>::type` could be anything.
    let is_only_a_scope =
        text_at(parameter, class + 1) == "::" || text_at(parameter, after_arguments) == "::";
    (!is_only_a_scope).then_some(parameter[class].text)
}

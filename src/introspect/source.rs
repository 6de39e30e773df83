//! Prepares a preprocessed source for the front end, and finds the names that are worth asking about.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;

use super::{angles, plain};
use crate::cpp;
use crate::cpp::items::{self, Item};
use crate::cpp::regions::Regions;
use crate::cpp::tokens::{Token, after_group, inside, spelled, split_commas};
use crate::interface::{Bindable, Reason};
use crate::sys::digest::Digest;

/// A kernel of this name takes a pointer to a host function's result, and then its parameters.
pub(super) const PROXY: &str = "gpu_build_function_";

/// What the names in the C++ that we add to a source start with.
pub(super) const PREFIX: &str = "gpu_build_";

/// A range of the text, and what replaces it.
pub(super) type Edit = (Range<usize>, String);

pub(super) struct SourceText<'a> {
    pub regions: &'a Regions<'a>,
    /// Whether it is the text that the host compiler would get.
    pub is_host: bool,
    /// What the front end is to get, before any edit. Its offsets are those of `regions`.
    base: Cow<'a, str>,
    pub tokens: Vec<Token<'a>>,
    pub items: Vec<Item<'a>>,
}

/// An `extern "C"` host function.
pub(super) struct HostFunction {
    /// Its name, with its namespaces.
    pub path: String,
    /// The edit that puts a kernel with the same types before it.
    pub proxy: Bindable<Edit>,
}

/// Something that may be a constant.
pub(super) struct ConstantName {
    /// With its namespaces.
    pub path: String,
    pub kind: ConstantKind,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum ConstantKind {
    Variable,
    /// A variable template.
    Template,
    Enumerator,
    /// `E::A`, where `A` alone names it too.
    Synonym,
}

impl ConstantName {
    fn new(scope: &[&str], own: &[&str], kind: ConstantKind) -> Self {
        Self { path: [scope, own].concat().join("::"), kind }
    }
}

/// A hash of all text but the toolkit's. Targets for which it is the same have the same interface.
pub(super) fn identity(regions: &Regions<'_>) -> Digest {
    Digest::of_all(regions.outside_toolkit().into_iter().map(|(_, text)| text))
}

impl<'a> SourceText<'a> {
    pub fn new(regions: &'a Regions<'a>, is_host: bool) -> Self {
        let tokens = regions.tokens();
        let base =
            if is_host { plain::without_cuda(regions.text).into() } else { regions.text.into() };
        let items = items::all(&angles::without_operators(&tokens));
        Self { regions, is_host, base, items, tokens }
    }

    /// How the text spells `__global__`.
    pub fn global(&self) -> &'static str {
        if cpp::regions::is_from_msvc(self.regions.text) {
            "__declspec(__global__)"
        } else {
            "__attribute__((global))"
        }
    }

    /// The text with its kernels' bodies emptied, which makes the front end quick. What is left
    /// still launches, and so instantiates, every kernel.
    pub fn with_instantiating_bodies(&self) -> String {
        // Any kernel may be what instantiates such a variable.
        let keeps_kernels = !self.variable_templates().is_empty();
        self.emptied(Vec::new(), |item, body| {
            keeps_kernels || !item.is_kernel() || body.iter().any(|token| token.text == "<<<")
        })
    }

    /// The text with `edits` made, and with only the bodies that a type may depend on.
    pub fn without_bodies(&self, edits: Vec<Edit>) -> String {
        self.emptied(edits, |_, _| false)
    }

    fn emptied(
        &self,
        mut edits: Vec<Edit>,
        keeps: impl Fn(&Item<'_>, &[Token<'_>]) -> bool,
    ) -> String {
        for item in &self.items {
            let Some(range) = item.body.clone() else { continue };
            let body = &self.tokens[range];
            if keeps(item, body) || item.needs_body() {
                continue;
            }
            let start = body[0].end();
            let end = body[body.len() - 1].at.max(start);
            edits.push((start..end, self.markers(start..end)));
        }
        // The front end takes no macros in a preprocessed text.
        for line in &self.regions.directives {
            if line.text.starts_with("define") || line.text.starts_with("undef") {
                edits.push((line.range.clone(), "\n".into()));
            }
        }
        cpp::rewrite(&self.base, edits)
    }

    /// The line markers in `range`. They must stay, since they say which file comes next.
    fn markers(&self, range: Range<usize>) -> String {
        let all = &self.regions.directives;
        let first = all.partition_point(|line| line.range.start < range.start);
        let within = all[first..].iter().take_while(|line| line.range.start < range.end);
        within.filter(|line| line.is_marker()).map(|line| format!("\n#{}\n", line.text)).collect()
    }

    /// The templates of `__device__`, `__constant__` and `__managed__` variables.
    pub fn variable_templates(&self) -> Vec<&Item<'a>> {
        self.items.iter().filter(|item| self.is_device_variable_template(item)).collect()
    }

    fn is_device_variable_template(&self, item: &Item<'_>) -> bool {
        let tokens = self.tokens[item.range.clone()].iter();
        let mut head = tokens.take_while(|token| token.text != "{");
        let is_space = |token: &Token<'_>| {
            matches!(token.text.trim_matches('_'), "device" | "constant" | "managed")
        };
        item.has("template") && item.parameters.is_none() && head.any(is_space)
    }

    /// The `extern "C"` host functions that it defines, by name.
    pub fn host_functions(&self) -> BTreeMap<&'a str, HostFunction> {
        let candidates = self.items.iter().filter(|item| is_exported_host_code(item));
        let all = Vec::from_iter(candidates.filter_map(|item| Some((self.full_name(item)?, item))));
        let mut functions = BTreeMap::new();
        // Only what says `extern "C"` is sure not to be an overload, so the types come from there.
        for (path, item) in all.iter().filter(|(_, item)| item.has_c_linkage) {
            let (Some(at), Some(parameters)) = (item.name, &item.parameters) else { continue };
            let name = self.tokens[at].text;
            let definition = if item.body.is_some() {
                item
            } else if functions.contains_key(name) {
                continue;
            } else {
                let found = all.iter().find(|(other, item)| other == path && item.body.is_some());
                let Some((_, definition)) = found else { continue };
                definition
            };
            // Its types are complete at the definition, but their names may mean nothing in
            // another namespace.
            let place = if definition.scope == item.scope { definition } else { item };
            let start = self.tokens[place.range.start].at;
            let proxy = self.proxy(item, at, parameters.start).map(|text| (start..start, text));
            functions.insert(name, HostFunction { path: path.join("::"), proxy });
        }
        functions
    }

    /// A kernel with the types of the function whose name and `(` are at these positions.
    fn proxy(&self, item: &Item<'_>, name: usize, open: usize) -> Bindable<String> {
        let own = spelled(inside(&self.tokens, open));
        if own.ends_with("...") {
            return Err(Reason::Variadic);
        }
        let mut parameters = format!("{} *", self.result(item, name));
        if !own.is_empty() && own != "void" {
            parameters += &format!(", {own}");
        }
        Ok(format!("{} void {PROXY}{}({parameters}) {{}} ", self.global(), self.tokens[name].text))
    }

    /// A function's name, after those of its namespaces or its class.
    pub fn full_name(&self, item: &Item<'a>) -> Option<Vec<&'a str>> {
        let name = item.name.filter(|_| item.parameters.is_some())?;
        let mut start = name;
        while start >= item.range.start + 2 && self.tokens[start - 1].text == "::" {
            start -= 2;
        }
        let own = self.tokens[start..=name].iter().step_by(2).map(|token| token.text);
        Some(item.scope.iter().copied().chain(own).collect())
    }

    /// The result type of the function whose name is at `name`.
    fn result(&self, item: &Item<'_>, name: usize) -> String {
        let head_end = item.body.as_ref().map_or(item.range.end - 1, |body| body.start);
        // What stands between its parameters and its body.
        let tail = item
            .parameters
            .as_ref()
            .and_then(|own| self.tokens.get(own.end..head_end))
            .unwrap_or_default();
        if let Some(arrow) = tail.iter().position(|token| token.text == "->") {
            return spelled(&tail[arrow + 1..]);
        }
        let mut kept = Vec::new();
        let mut at = item.range.start;
        while at < name {
            match self.tokens[at].text {
                "__attribute__" | "__declspec" => at = after_group(&self.tokens, at + 1) - 1,
                "[" => at = after_group(&self.tokens, at) - 1,
                "extern" | "\"C\"" => {}
                _ => kept.push(self.tokens[at]),
            }
            at += 1;
        }
        match tail.first() {
            // `int (*name(float))(int)` returns a pointer to a function.
            Some(next) if next.text == ")" => {
                format!("decltype(({} {})0)", spelled(&kept), spelled(tail))
            }
            _ => spelled(&kept),
        }
    }

    /// The names at namespace scope that may be constants.
    pub fn constants(&self) -> Vec<ConstantName> {
        let mut all = Vec::new();
        for item in self.items.iter().filter(|item| item.parameters.is_none()) {
            if item.has("enum") {
                all.extend(self.enumerators(item));
                continue;
            }
            let is_type = ["typedef", "using", "struct", "class"].iter().any(|word| item.has(word));
            let is_constant = item.has("constexpr") || item.has("const");
            let Some(first) = item.name.filter(|_| is_constant && !is_type) else { continue };
            let kind =
                if item.has("template") { ConstantKind::Template } else { ConstantKind::Variable };
            // One declaration may have several: `constexpr int A = 1, B = 2;`.
            for part in split_commas(&self.tokens[first..item.range.end]) {
                all.extend(
                    part.first().map(|name| ConstantName::new(&item.scope, &[name.text], kind)),
                );
            }
        }
        all.retain(|named| !named.path.contains(PREFIX));
        all
    }

    fn enumerators(&self, item: &Item<'_>) -> Vec<ConstantName> {
        let tokens = &self.tokens[item.range.clone()];
        let Some(open) = tokens.iter().position(|token| token.text == "{") else {
            return Vec::new();
        };
        let is_scoped = item.has("class") || item.has("struct");
        // Its own name is the last word before its underlying type.
        let head = tokens[..open].split(|token| token.text == ":").next().unwrap_or_default();
        let own = head.last().filter(|last| last.is_word() && last.text != "enum");
        let mut all = Vec::new();
        let mut at = open + 1;
        let end = after_group(tokens, open) - 1;
        // `split_commas` would take `A = 1 << 2, B = 8 >> 1` for a template's arguments.
        while at < end {
            let name = tokens[at];
            let is_first = at == open + 1 || tokens[at - 1].text == ",";
            let next = tokens[at + 1].text;
            if is_first && name.is_word() && matches!(next, "," | "=" | "}" | "[" | "__attribute__")
            {
                if !is_scoped {
                    all.push(ConstantName::new(
                        &item.scope,
                        &[name.text],
                        ConstantKind::Enumerator,
                    ));
                }
                let kind = if is_scoped { ConstantKind::Enumerator } else { ConstantKind::Synonym };
                all.extend(
                    own.map(|own| ConstantName::new(&item.scope, &[own.text, name.text], kind)),
                );
            }
            at = after_group(tokens, at);
        }
        all
    }

    /// Whether the identifier `word` is in the user's text.
    pub fn mentions(&self, word: &str) -> bool {
        self.tokens.iter().any(|token| token.text == word && token.is_word())
    }

    /// Where the user's text ends, and the C++ that we add to it starts.
    pub fn end(&self) -> usize {
        let ours = self.tokens.iter().find(|token| token.text.starts_with(PREFIX));
        ours.map_or(self.regions.text.len(), |token| token.at)
    }

    /// Whether any of the user's text lies in `range`.
    pub fn has_text(&self, range: Range<usize>) -> bool {
        let next = self.tokens.partition_point(|token| token.at < range.start);
        self.tokens.get(next).is_some_and(|token| token.at < range.end)
    }
}

/// Whether another object file could call it, if it is a function.
fn is_exported_host_code(item: &Item<'_>) -> bool {
    let local = ["static", "inline", "__inline__", "__inline", "constexpr", "template", "operator"];
    !item.is_kernel() && !item.is_device_only() && !local.iter().any(|word| item.has(word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn proxies_and_constants_are_found() {
        crate::testing::check_cases("source", |text| {
            let regions = Regions::new(text);
            let source = SourceText::new(&regions, false);
            let mut lines = String::new();
            for function in source.host_functions().into_values() {
                lines += &format!(
                    "{}: {:?}\n",
                    function.path,
                    function.proxy.map(|(_, text)| text).map_err(String::from)
                );
            }
            for named in source.constants() {
                lines += &format!("{}: {:?}\n", named.path, named.kind);
            }
            lines
        });
    }

    /// A system header may hold any part of a declaration, so the user's text may end anywhere.
    #[test]
    fn no_cut_through_a_text_panics() {
        let text = r#"namespace n { extern "C" { int (*f(int a[2]))(int) { return {}; } } }
            extern "C" auto g(int, ...) -> int; int g(int, ...) {} constexpr int A[] = {1}, B = 2;
            enum class E : int { X = 1 << 2, Y }; typedef enum { Z } T; void h() { k<<<1, 1>>>(); }
            template <class T> constexpr int v = 1; extern "C" int a::b(int) {} extern "C" int i("#;
        let marked = |own: &str| format!("# 1 \"a.cu\"\n{own}");
        for cut in 0..=text.len() {
            let (before, after) = text.split_at(cut);
            for own in [before, after, &format!("int i() {{}} {after}")] {
                let text = marked(own);
                let regions = Regions::new(&text);
                let source = SourceText::new(&regions, true);
                let proxies = source.host_functions().into_values().flat_map(|own| own.proxy);
                source.without_bodies(proxies.collect());
                source.constants();
            }
        }
        let text = marked(text);
        let regions = Regions::new(&text);
        let functions = SourceText::new(&regions, true).host_functions();
        assert_eq!(Vec::from_iter(functions.values().map(|own| &*own.path)), ["a::b", "n::f", "g"]);
    }
}

//! The direction of imports in `src/`, which docs/contributing.md promises.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fs;
use std::path::Path;

use proc_macro2::{Delimiter, TokenStream, TokenTree};

use crate::support::{REPO, files};

/// A path from the crate's root, such as `["arch", "list", "ArchList"]`.
type ItemPath = Vec<String>;

#[test]
fn imports_point_down_the_table() {
    let table = folders_in_table();
    for entry in fs::read_dir(Path::new(REPO).join("src")).unwrap() {
        let entry = entry.unwrap();
        let name = entry.file_name().into_string().unwrap();
        let needs_row = entry.path().is_dir() && name != "manual";
        assert_eq!(table.contains(&name), needs_row, "the row of {name} in docs/contributing.md");
    }

    let row = |module: &ItemPath| table.iter().position(|name| Some(name) == module.first());
    let mut upward = Vec::new();
    for (user, used) in imports() {
        if let (Some(from), Some(to)) = (row(&user), row(&used))
            && to < from
        {
            upward.push(format!("{} uses {}", user.join("/"), used.join("/")));
        }
    }
    assert!(upward.is_empty(), "against the table in docs/contributing.md: {upward:#?}");
}

#[test]
fn siblings_import_each_other_in_no_circle() {
    let mut graph: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    for (user, used) in imports() {
        // The paths part at two siblings. They never do for a module and one inside it.
        if let Some(fork) = user.iter().zip(&used).position(|(a, b)| a != b) {
            graph.entry(user[..=fork].join("/")).or_default().insert(used[..=fork].join("/"));
        }
    }
    let circles = BTreeSet::from_iter(graph.keys().filter_map(|start| circle(&graph, start)));
    let circles = Vec::from_iter(circles.iter().map(|members| members.join(" -> ")));
    assert!(circles.is_empty(), "these import each other in a circle: {circles:#?}");
}

/// The shortest way from `start` back to it, told from the member whose name sorts first.
fn circle<'a>(
    graph: &'a BTreeMap<String, BTreeSet<String>>,
    start: &'a str,
) -> Option<Vec<&'a str>> {
    let mut seen = BTreeSet::new();
    let mut ways = VecDeque::from([vec![start]]);
    while let Some(mut way) = ways.pop_front() {
        for next in graph.get(*way.last()?).into_iter().flatten() {
            if next == start {
                let first = (0..way.len()).min_by_key(|&at| way[at])?;
                way.rotate_left(first);
                return Some(way);
            }
            if seen.insert(next) {
                ways.push_back([&way[..], &[next.as_str()]].concat());
            }
        }
    }
    None
}

/// From the top down.
fn folders_in_table() -> Vec<String> {
    let page = fs::read_to_string(Path::new(REPO).join("docs/contributing.md")).unwrap();
    let rows = page.lines().skip_while(|line| !line.starts_with("| Under `src/`"));
    rows.take_while(|line| line.starts_with('|'))
        .filter_map(|row| Some(row.strip_prefix("| `")?.split_once("/`")?.0.to_owned()))
        .collect()
}

/// Each file's module, with each module that defines something which it names.
fn imports() -> BTreeSet<(ItemPath, ItemPath)> {
    let sources = sources();
    let mut imports = BTreeSet::new();
    for (module, source) in &sources {
        for path in &source.named {
            imports.insert((module.clone(), home(path, &sources)));
        }
    }
    assert!(imports.len() > sources.len(), "too few imports were found");
    imports
}

/// The module that defines `path`. A re-export is followed, since it would hide a circle.
fn home(path: &[String], sources: &BTreeMap<ItemPath, Source>) -> ItemPath {
    let length = (0..=path.len()).rfind(|&length| sources.contains_key(&path[..length])).unwrap();
    let (module, rest) = path.split_at(length);
    let is_origin = |used: &&ItemPath| used.last() == rest.first() && !used.starts_with(path);
    match sources[module].used.iter().find(is_origin) {
        Some(origin) => home(origin, sources),
        None => module.to_vec(),
    }
}

/// The paths in one file, apart from its unit tests.
#[derive(Default)]
struct Source {
    named: Vec<ItemPath>,
    /// Those in its top-level `use` lines.
    used: Vec<ItemPath>,
}

fn sources() -> BTreeMap<ItemPath, Source> {
    let root = Path::new(REPO).join("src");
    let mut texts = BTreeMap::new();
    for file in files(&root) {
        let Some(name) = file.strip_prefix(&root).unwrap().to_str().unwrap().strip_suffix(".rs")
        else {
            continue;
        };
        let module = match name {
            "lib" => Vec::new(),
            _ => Vec::from_iter(name.trim_end_matches("/mod").split('/').map(String::from)),
        };
        if !module.iter().any(|part| part == "tests") {
            texts.insert(module, fs::read_to_string(&file).unwrap());
        }
    }
    let modules = BTreeSet::from_iter(texts.keys().cloned());
    let mut sources = BTreeMap::new();
    for (module, text) in texts {
        let mut source = Source::default();
        source.read(text.parse().unwrap(), &module, &modules, true);
        sources.insert(module, source);
    }
    sources
}

impl Source {
    fn read(
        &mut self,
        tokens: TokenStream,
        module: &[String],
        modules: &BTreeSet<ItemPath>,
        is_top_level: bool,
    ) {
        let tokens = Vec::from_iter(tokens);
        let mut rest = &tokens[..];
        let mut is_after_use = false;
        while let Some(token) = rest.first() {
            let mut length = 1;
            match rest {
                [keyword, name, TokenTree::Group(body), ..] if is_word(keyword, "mod") => {
                    if !is_word(name, "tests") {
                        let inner = [module, &[name.to_string()]].concat();
                        self.read(body.stream(), &inner, modules, false);
                    }
                    length = 3;
                }
                [TokenTree::Group(group), ..] => self.read(group.stream(), module, modules, false),
                [TokenTree::Ident(_), after @ ..] if starts_with_colons(after) => {
                    let paths;
                    (paths, length) = path_tree(rest);
                    let ours = paths.iter().filter_map(|path| from_root(path, module, modules));
                    for path in ours {
                        if is_after_use && is_top_level {
                            self.used.push(path.clone());
                        }
                        self.named.push(path);
                    }
                }
                _ => {}
            }
            is_after_use = is_word(token, "use");
            rest = &rest[length..];
        }
    }
}

fn is_word(token: &TokenTree, word: &str) -> bool {
    matches!(token, TokenTree::Ident(ident) if ident == word)
}

fn is_sign(token: &TokenTree, sign: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == sign)
}

fn starts_with_colons(tokens: &[TokenTree]) -> bool {
    matches!(tokens, [first, second, ..] if is_sign(first, ':') && is_sign(second, ':'))
}

/// The paths in a leading `a::{b, c::d}`, and how many tokens it takes.
fn path_tree(tokens: &[TokenTree]) -> (Vec<Vec<String>>, usize) {
    match tokens {
        [TokenTree::Ident(name), after @ ..] if starts_with_colons(after) => {
            let (mut paths, length) = path_tree(&after[2..]);
            for path in &mut paths {
                path.insert(0, name.to_string());
            }
            (paths, length + 3)
        }
        [TokenTree::Ident(name), ..] => (vec![vec![name.to_string()]], 1),
        [TokenTree::Group(list), ..] if list.delimiter() == Delimiter::Brace => {
            let list = Vec::from_iter(list.stream());
            let items = list.split(|token| is_sign(token, ',')).filter(|item| !item.is_empty());
            (items.flat_map(|item| path_tree(item).0).collect(), 1)
        }
        _ => (vec![Vec::new()], 0),
    }
}

/// `path` as it is written in `module`. `None` if it starts with a type, an import or another crate.
fn from_root(path: &[String], module: &[String], modules: &BTreeSet<ItemPath>) -> Option<ItemPath> {
    let starts_at_child = modules.contains(&[module, &path[..1]].concat());
    if !starts_at_child && !["crate", "super", "self"].contains(&path[0].as_str()) {
        return None;
    }
    let mut whole = module.to_vec();
    for part in path {
        match part.as_str() {
            "crate" => whole.clear(),
            "super" => drop(whole.pop()),
            "self" => {}
            _ => whole.push(part.clone()),
        }
    }
    Some(whole)
}

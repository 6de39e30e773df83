//! Reads the heads of kernel templates from the preprocessed text.
//!
//! What is read here only shapes C++ that the compiler then gets, so a misreading does not compile.

use serde::{Deserialize, Serialize};

use super::angles;
use super::lookup::{Lookup, positional_name};
use super::source::{ConstantKind, SourceText};
use crate::cpp::items::Item;
use crate::cpp::tokens::{Token, after_angles, inside, spelled, split_commas, text_at};
use crate::engine::task::Task;
use crate::error::{Error, Result};
use crate::interface::constants::last_part;
use crate::sys::text::{join, nearest};

pub(super) const INPUT: &str = "source.i";
pub(super) const OUTPUT: &str = "templates.json";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Template {
    /// The namespaces around it.
    pub scope: Vec<String>,
    pub name: String,
    pub parameters: Vec<Parameter>,
    /// The positions of the kernel's own parameters whose types name none of the template's.
    pub independent: Vec<usize>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Parameter {
    /// Empty if it has none.
    pub name: String,
    /// Without its default.
    pub declaration: String,
    /// The same, and its default, as `Lookup::respelled` gives them.
    pub respelled: Result<String, String>,
    pub default: Option<Result<String, String>>,
    pub kind: ParameterKind,
    /// If its type seems to be an enum, the whole names of that enum's values.
    pub enumerators: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum ParameterKind {
    Type,
    Value,
    /// A template, or `Name N`, where `Name` may be a type or a concept.
    Other,
}

impl Template {
    pub fn path(&self) -> String {
        join(self.scope.iter().chain([&self.name]), "::")
    }
}

/// The step that finds the template of each family.
#[derive(Debug)]
pub(super) struct ReadTemplates {
    /// What messages call the source.
    pub subject: String,
    pub names: Vec<String>,
}

impl ReadTemplates {
    pub fn into_task(self) -> Task {
        Task::with("read-templates", [INPUT.into()], [OUTPUT.into()], self, |task, files| {
            files.write_json(0, &task.read(&files.read(0)?)?)
        })
    }

    fn read(&self, text: &[u8]) -> Result<Vec<Template>> {
        let text = String::from_utf8_lossy(text);
        let regions = crate::cpp::regions::Regions::new(&text);
        let source = SourceText::new(&regions, false);
        let mut templates = Vec::new();
        for name in &self.names {
            let place = format!("the family `{name}` in {}", self.subject);
            templates.push(find(&source, name).map_err(|error| error.within(place))?);
        }
        Ok(templates)
    }
}

/// The kernel template whose name, with its namespaces, is `path`.
pub(super) fn find(source: &SourceText<'_>, path: &str) -> Result<Template> {
    let items = source.items.iter().enumerate();
    let all = Vec::from_iter(items.filter_map(|(index, item)| Head::new(source, index, item)));
    let wanted = path.trim_start_matches("::");
    let heads = all.iter().filter(|head| head.path.join("::") == wanted);
    let mut declarations = heads.map(|head| head.read(source));
    let Some(mut template) = declarations.next() else {
        return Err(not_found(wanted, &all));
    };
    for later in declarations {
        template = redeclared(template, later)?;
    }
    if template.parameters.iter().any(|parameter| parameter.declaration.contains("...")) {
        return Err(Error::config("its template has a parameter pack")
            .help("call it from a kernel template that has none"));
    }
    let constants = source.constants();
    for parameter in template.parameters.iter_mut().filter(|one| one.kind != ParameterKind::Type) {
        let ty = parameter.declaration.trim_end_matches(&parameter.name).trim();
        let ty = last_part(ty.rsplit(' ').next().unwrap_or(ty));
        for named in constants.iter().filter(|named| named.kind != ConstantKind::Variable) {
            if named.path.rsplit("::").nth(1) == Some(ty) {
                parameter.enumerators.push(named.path.clone());
                parameter.kind = ParameterKind::Value;
            }
        }
    }
    Ok(template)
}

fn not_found(wanted: &str, all: &[Head<'_, '_>]) -> Error {
    let mut paths = Vec::from_iter(all.iter().map(|head| head.path.join("::")));
    paths.dedup();
    let same_name = paths.iter().find(|path| last_part(path) == last_part(wanted));
    let help = match same_name.map(String::as_str).or_else(|| nearest(wanted, &paths)) {
        Some(meant) => format!("did you mean `{meant}`?"),
        None if paths.is_empty() => "set `source` to the file that defines or includes it".into(),
        None => format!("its kernel templates are {}", paths.join(", ")),
    };
    Error::config("the source has no `__global__` template of that name").help(help)
}

/// A template is declared again: the later one has the names, and either may have a default.
fn redeclared(earlier: Template, mut later: Template) -> Result<Template> {
    let types = |template: &Template| {
        Vec::from_iter(template.parameters.iter().map(|one| one.kind == ParameterKind::Type))
    };
    if types(&earlier) != types(&later) {
        return Err(Error::config("several templates have that name").help("rename one"));
    }
    for (parameter, old) in later.parameters.iter_mut().zip(earlier.parameters) {
        let default = parameter.default.take().or(old.default.clone());
        if parameter.name.is_empty() {
            *parameter = old;
        }
        parameter.default = default;
    }
    Ok(later)
}

/// One declaration of a kernel's primary template.
struct Head<'t, 'a> {
    /// Its place among the source's items.
    index: usize,
    /// Its namespaces, then its name.
    path: Vec<&'a str>,
    parameters: Vec<&'t [Token<'a>]>,
    /// The kernel's own.
    arguments: &'t [Token<'a>],
}

impl<'t, 'a> Head<'t, 'a> {
    fn new(source: &'t SourceText<'a>, index: usize, item: &Item<'a>) -> Option<Self> {
        let name = item.name.filter(|_| item.is_kernel())?;
        let tokens = &source.tokens[item.range.start..name];
        let open = tokens.iter().position(|token| token.text == "template")? + 1;
        if text_at(tokens, open) != "<" || text_at(tokens, open + 1) == ">" {
            return None;
        }
        let masked = angles::without_operators(tokens);
        let mut parameters = Vec::new();
        let mut start = open + 1;
        for one in split_commas(masked.get(start..after_angles(&masked, open)? - 1)?) {
            parameters.push(&tokens[start..start + one.len()]);
            start += one.len() + 1;
        }
        let arguments = inside(&source.tokens, item.parameters.as_ref()?.start);
        Some(Self { index, path: source.full_name(item)?, parameters, arguments })
    }

    fn read(&self, source: &SourceText<'a>) -> Template {
        let split = Vec::from_iter(self.parameters.iter().map(|tokens| at_default(tokens)));
        let names = Vec::from_iter(split.iter().map(|(declaration, _)| name_of(declaration)));
        let lookup = Lookup::new(source, self.index, names.clone());
        let mut parameters = Vec::new();
        for (position, (name, (declaration, default))) in names.iter().zip(split).enumerate() {
            let added = if name.is_empty() { positional_name(position) } else { String::new() };
            parameters.push(Parameter {
                name: name.clone(),
                declaration: spelled(declaration),
                respelled: lookup.respelled(declaration).map(|text| format!("{text} {added}")),
                default: default.map(|tokens| lookup.respelled(tokens)),
                kind: kind_of(declaration),
                enumerators: Vec::new(),
            });
        }
        let is_parameter = |token: &Token<'_>| names.iter().any(|name| name == token.text);
        let own = split_commas(self.arguments);
        let independent = (0..own.len()).filter(|&at| !own[at].iter().any(is_parameter)).collect();
        let mut scope = Vec::from_iter(self.path.iter().map(|name| name.to_string()));
        Template { name: scope.pop().unwrap_or_default(), scope, parameters, independent }
    }
}

const NUMBERS: [&str; 8] = ["int", "long", "short", "char", "unsigned", "signed", "bool", "auto"];

/// A parameter's declaration, and its default.
fn at_default<'t, 'a>(tokens: &'t [Token<'a>]) -> (&'t [Token<'a>], Option<&'t [Token<'a>]>) {
    let mut end = 0;
    while end < tokens.len() && tokens[end].text != "=" {
        let is_angle = tokens[end].text == "<";
        end = if is_angle { after_angles(tokens, end).unwrap_or(end + 1) } else { end + 1 };
    }
    (&tokens[..end], tokens.get(end + 1..))
}

fn name_of(declaration: &[Token<'_>]) -> String {
    let is_keyword = |word: &str| NUMBERS.contains(&word) || matches!(word, "class" | "typename");
    match declaration {
        [.., before, last] if last.is_word() && before.text != "::" && !is_keyword(last.text) => {
            last.text.to_owned()
        }
        _ => String::new(),
    }
}

fn kind_of(declaration: &[Token<'_>]) -> ParameterKind {
    let is_number = |token: &Token<'_>| NUMBERS.contains(&token.text) || token.text.ends_with("_t");
    let is_plain = |token: &Token<'_>| token.is_word() || token.text == "::";
    let ty = &declaration[..declaration.len() - usize::from(!name_of(declaration).is_empty())];
    match ty {
        [only] if matches!(only.text, "class" | "typename") => ParameterKind::Type,
        _ if ty.iter().any(is_number) && ty.iter().all(is_plain) => ParameterKind::Value,
        _ => ParameterKind::Other,
    }
}

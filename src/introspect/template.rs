//! Reads the heads of kernel templates from the preprocessed text.
//!
//! What is read here only shapes C++ that the compiler then gets, so a misreading does not compile.

use serde::{Deserialize, Serialize};

use super::source::{Origin, SourceText};
use crate::cpp::items::Item;
use crate::cpp::tokens::{Token, after_angles, inside, spelled, split_commas, text_at};
use crate::engine::graph::{Folder, Task};
use crate::error::{Error, Result};
use crate::interface::constants::last_part;
use crate::sys::digest::Digest;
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
    pub default: Option<String>,
    pub is_type: bool,
    /// If its type seems to be an enum, the whole names of that enum's values.
    pub enumerators: Vec<String>,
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

impl Task for ReadTemplates {
    fn name(&self) -> &'static str {
        "read-templates"
    }

    fn inputs(&self) -> Vec<String> {
        vec![INPUT.into()]
    }

    fn outputs(&self) -> Vec<String> {
        vec![OUTPUT.into()]
    }

    fn key(&self) -> Digest {
        Digest::of(format!("{self:?}"))
    }

    fn run(&self, folder: &Folder) -> Result<String> {
        let text = String::from_utf8_lossy(&folder.read(INPUT)?).into_owned();
        let regions = crate::cpp::regions::Regions::new(&text);
        let source = SourceText::new(&regions, false);
        let mut templates = Vec::new();
        for name in &self.names {
            let place = format!("the family `{name}` in {}", self.subject);
            templates.push(find(&source, name).map_err(|error| error.within(place))?);
        }
        folder.write_json(OUTPUT, &templates)?;
        Ok(String::new())
    }
}

/// The kernel template whose name, with its namespaces, is `path`.
pub(super) fn find(source: &SourceText<'_>, path: &str) -> Result<Template> {
    let all = Vec::from_iter(source.items.iter().filter_map(|item| read(source, item)));
    let wanted = path.trim_start_matches("::");
    let mut declarations = all.iter().filter(|template| template.path() == wanted);
    let Some(mut template) = declarations.next().cloned() else {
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
    for parameter in template.parameters.iter_mut().filter(|parameter| !parameter.is_type) {
        let ty = parameter.declaration.trim_end_matches(&parameter.name).trim();
        let ty = last_part(ty.rsplit(' ').next().unwrap_or(ty));
        for named in constants.iter().filter(|named| named.origin != Origin::Variable) {
            if named.path.rsplit("::").nth(1) == Some(ty) {
                parameter.enumerators.push(named.path.clone());
            }
        }
    }
    Ok(template)
}

fn not_found(wanted: &str, all: &[Template]) -> Error {
    let mut paths = Vec::from_iter(all.iter().map(Template::path));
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
fn redeclared(earlier: Template, later: &Template) -> Result<Template> {
    let kinds = |template: &Template| Vec::from_iter(template.parameters.iter().map(|p| p.is_type));
    if kinds(&earlier) != kinds(later) {
        return Err(Error::config("several templates have that name").help("rename one"));
    }
    let mut merged = later.clone();
    for (parameter, old) in merged.parameters.iter_mut().zip(earlier.parameters) {
        let default = parameter.default.take().or(old.default.clone());
        if parameter.name.is_empty() {
            *parameter = old;
        }
        parameter.default = default;
    }
    Ok(merged)
}

/// `None` for anything but a kernel's primary template.
fn read(source: &SourceText<'_>, item: &Item<'_>) -> Option<Template> {
    let tokens = &source.tokens;
    let name = item.name.filter(|_| item.is_kernel())?;
    let open = (item.range.start..name).find(|&at| tokens[at].text == "template")? + 1;
    if text_at(tokens, open) != "<" || text_at(tokens, open + 1) == ">" {
        return None;
    }
    let head = tokens.get(open + 1..after_angles(tokens, open)? - 1)?;
    let parameters = Vec::from_iter(split_commas(head).into_iter().map(parameter));
    let is_parameter = |token: &Token<'_>| parameters.iter().any(|one| one.name == token.text);
    let own = split_commas(inside(tokens, item.parameters.as_ref()?.start));
    let independent = (0..own.len()).filter(|&at| !own[at].iter().any(is_parameter)).collect();
    let mut scope = Vec::from_iter(source.full_name(item)?.into_iter().map(String::from));
    Some(Template { name: scope.pop()?, scope, parameters, independent })
}

fn parameter(tokens: &[Token<'_>]) -> Parameter {
    const NOT_NAMES: [&str; 9] =
        ["class", "typename", "int", "long", "short", "char", "unsigned", "signed", "bool"];
    let mut end = 0;
    while end < tokens.len() && tokens[end].text != "=" {
        let is_angle = tokens[end].text == "<";
        end = if is_angle { after_angles(tokens, end).unwrap_or(end + 1) } else { end + 1 };
    }
    let head = &tokens[..end];
    let name = match head {
        [.., before, last] if last.is_word() && before.text != "::" => last.text,
        _ => "",
    };
    // `typename A::B N` is a value.
    let is_type = head.len() <= 2 && matches!(text_at(head, 0), "class" | "typename");
    Parameter {
        name: if NOT_NAMES.contains(&name) { String::new() } else { name.to_owned() },
        declaration: spelled(head),
        default: tokens.get(end + 1..).map(spelled),
        is_type,
        enumerators: Vec::new(),
    }
}

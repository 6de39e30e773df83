//! The C++ that follows a source, to have the compiler make its families' instances.

use std::collections::{BTreeMap, BTreeSet};

use super::source::PREFIX;
use super::template::{Parameter, Template};
use crate::cpp::tokens;
use crate::device::symbol;
use crate::error::{Error, Result};
use crate::interface::constants::last_part;
use crate::settings::Family;
use crate::settings::family::Combination;
use crate::sys::text::{join, nearest};

/// What a source's families add to it. The default adds nothing.
#[derive(Debug, Default)]
pub(crate) struct Instances {
    /// It instantiates the kernels.
    pub code: String,
    /// What `members.rs` asks about. Only the reading of types gets it.
    pub(super) probes: String,
    pub(super) families: Vec<Declared>,
}

/// A family, as the reading of types needs it.
#[derive(Clone, Debug)]
pub(super) struct Declared {
    pub template: Template,
    /// The positions of the template's parameters that Rust chooses an instance by.
    pub chosen: Vec<usize>,
    /// A class template with the kernel's parameters, which is incomplete for the instances that
    /// `with` lists. `None` if all instances count.
    pub unlisted: Option<String>,
    /// Another, whose member `BYTES` is the value of `shared-memory`.
    pub shared_memory: Option<String>,
}

pub(super) const BYTES: &str = "gpu_build_bytes";

impl Instances {
    /// The families' templates, with their namespaces.
    pub fn templates(&self) -> Vec<String> {
        self.families.iter().map(|family| family.template.path()).collect()
    }

    /// `unique` is a word that no other source in a program has.
    pub(super) fn add(&mut self, family: &Family, template: Template, unique: &str) -> Result<()> {
        check_parameters(family, &template)?;
        let mut lists = BTreeSet::new();
        for combination in family.combinations() {
            lists.insert(arguments(&template, &combination)?);
        }
        let name = &template.name;
        let head = join(template.parameters.iter().map(declaration), ", ");
        let qualified = |own: &str| {
            format!("::{}", join(template.scope.iter().map(String::as_str).chain([own]), "::"))
        };
        let mut probes = String::new();
        let mut unlisted = None;
        if !lists.is_empty() {
            // Unlike an explicit instantiation, an address needs no signature, and the source may
            // have the same instance already.
            let mut code = format!("extern const void *const {PREFIX}{name}_{unique}[] = {{\n");
            let class = format!("{PREFIX}family_{name}");
            probes += &format!("template <{head} > struct {class} {{}};\n");
            for list in &lists {
                code += &format!("(const void *){name}<{list} >,\n");
                probes += &format!("template <> struct {class}<{list} >;\n");
            }
            self.code += &within(&template.scope, &format!("{code}}};\n"));
            unlisted = Some(qualified(&class));
        }
        let mut shared_memory = None;
        if let Some(expression) = &family.shared_memory {
            let class = format!("{PREFIX}shared_memory_of_{name}");
            let member = format!("static constexpr long long {BYTES} = ({expression});");
            probes += &format!("template <{head} > struct {class} {{ {member} }};\n");
            shared_memory = Some(qualified(&class));
        }
        self.probes += &within(&template.scope, &probes);

        let is_chosen = |&at: &usize| {
            let name = &template.parameters[at].name;
            family.with.contains_key(name) || (family.with.is_empty() && !name.is_empty())
        };
        let chosen = (0..template.parameters.len()).filter(is_chosen).collect();
        self.families.push(Declared { template, chosen, unlisted, shared_memory });
        Ok(())
    }
}

/// Says which instances the symbols in a failure are. The front end names an instance by its
/// arguments, but ptxas only by its symbol.
pub(crate) fn name_instances<'a>(error: Error, all: impl Iterator<Item = &'a Instances>) -> Error {
    let templates = Vec::from_iter(all.flat_map(|one| &one.families).map(|one| &one.template));
    let words = error.diagnostics().split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let mut notes = String::new();
    for word in BTreeSet::from_iter(words.filter(|word| symbol::is_mangled(word))) {
        let path = symbol::path(word);
        let Some(template) = templates.iter().find(|one| one.path() == path) else { continue };
        // The kernel's result, `v`, follows the template's arguments.
        let Some((name, _)) = word.rsplit_once("Ev") else { continue };
        let arguments = symbol::parts(name).into_iter().skip(template.scope.len() + 1);
        notes += &format!("\n{word} is the instance {path}<{}>", join(arguments, ", "));
    }
    let diagnostics = format!("{}{notes}", error.diagnostics());
    error.with_diagnostics(diagnostics)
}

/// There, names mean what they mean to the template.
fn within(scope: &[String], code: &str) -> String {
    let open = join(scope.iter().map(|name| format!("namespace {name} {{\n")), "");
    format!("{open}{code}{}", "}\n".repeat(scope.len()))
}

fn declaration(parameter: &Parameter) -> String {
    match &parameter.default {
        Some(default) => format!("{} = {default}", parameter.declaration),
        None => parameter.declaration.clone(),
    }
}

fn check_parameters(family: &Family, template: &Template) -> Result<()> {
    let names = template.parameters.iter().map(|parameter| parameter.name.clone());
    let names = Vec::from_iter(names.filter(|name| !name.is_empty()));
    let Some(unknown) = family.with.keys().find(|key| !names.contains(key)) else { return Ok(()) };
    let meant = nearest(unknown, &names).map(|name| format!("did you mean `{name}`? "));
    Err(Error::config(format!("`with` has `{unknown}`, which is no parameter of the template"))
        .help(format!("{}its parameters are {}", meant.unwrap_or_default(), names.join(", "))))
}

/// The template's arguments for one instance, in the template's order.
fn arguments(template: &Template, combination: &Combination<'_>) -> Result<String> {
    let mut list = Vec::new();
    let mut earlier = BTreeMap::new();
    let mut given = 0;
    for parameter in &template.parameters {
        let argument = match (combination.get(parameter.name.as_str()), &parameter.default) {
            (Some(value), _) => {
                given = list.len() + 1;
                enumerator(parameter, value).unwrap_or(value).to_owned()
            }
            (None, Some(default)) => substituted(default, &earlier),
            (None, None) => {
                let declaration = &parameter.declaration;
                let message = format!("`with` lacks `{declaration}`, which has no default");
                return Err(Error::config(message).help("list its values"));
            }
        };
        let is_simple =
            parameter.is_type || !argument.contains(|c: char| "<>+*/&|^?,%".contains(c));
        let argument = if is_simple { argument } else { format!("({argument})") };
        earlier.insert(parameter.name.as_str(), argument.clone());
        list.push(argument);
    }
    // The compiler fills in the defaults at the end. Only those before a value must be spelled out.
    Ok(list[..given].join(", "))
}

/// The whole name of an enumerator that is given without its enum's.
fn enumerator<'a>(parameter: &'a Parameter, value: &str) -> Option<&'a str> {
    let mut fitting = parameter.enumerators.iter().filter(|path| last_part(path) == value);
    let first = fitting.next()?;
    // Of two enums with one name, the user must say which.
    fitting.next().is_none().then_some(first)
}

/// `default`, with the arguments of the `earlier` parameters that it names.
fn substituted(default: &str, earlier: &BTreeMap<&str, String>) -> String {
    let tokens = tokens::all(default);
    let mut edits = Vec::new();
    for (at, token) in tokens.iter().enumerate() {
        let is_member = at > 0 && matches!(tokens[at - 1].text, "::" | "." | "->");
        if let Some(argument) = earlier.get(token.text).filter(|_| !is_member) {
            let is_sum = argument.contains('-') && !argument.contains('<');
            let text = if is_sum { format!("({argument})") } else { argument.clone() };
            edits.push((token.at..token.end(), text));
        }
    }
    crate::cpp::rewrite(default, edits)
}

#[cfg(test)]
mod tests {
    use super::super::source::SourceText;
    use super::super::template;
    use super::*;
    use crate::cpp::regions::Regions;

    const SOURCE: &str = r#"# 1 "a.cu"
        namespace ns { enum class Mode { Fast, Slow };
        template <class, int N = 4, int = N * 2, Mode = Mode::Fast, class = void>
        __attribute__((global)) void k(int);
        template <class T, int N, int M, Mode MODE, class> __attribute__((global)) void k(int) {}
        template <> __attribute__((global)) void k<char>(int) {} }
        template <class... A> __declspec(__global__) void many(A...) {}"#;

    fn code(name: &str, family: Family) -> Result<String> {
        let regions = Regions::new(SOURCE);
        let template = template::find(&SourceText::new(&regions, false), name)?;
        let mut instances = Instances::default();
        instances.add(&family, template, "x")?;
        Ok(instances.code)
    }

    #[test]
    fn arguments_are_in_the_templates_order_with_the_defaults_between_them() {
        let family = Family::new().with("MODE", ["Slow"]).with("N", ["3 - 1"]).with("T", ["float"]);
        let code = code("ns::k", family).unwrap();
        assert!(code.contains("k<float, 3 - 1, ((3 - 1) * 2), ns::Mode::Slow >,"), "{code}");
    }

    #[test]
    fn a_symbol_in_a_failure_is_given_its_arguments() {
        let regions = Regions::new(SOURCE);
        let template = template::find(&SourceText::new(&regions, false), "ns::k").unwrap();
        let mut instances = Instances::default();
        instances.add(&Family::new(), template, "x").unwrap();
        let log = "ptxas error : Entry function '_ZN2ns1kIfLi128EEEvi' uses too much shared data";
        let error =
            name_instances(Error::compile("").with_diagnostics(log), [&instances].into_iter());
        assert!(error.diagnostics().ends_with("is the instance ns::k<f32, 128>"));
    }

    #[test]
    fn faults_name_their_cause() {
        for (name, parameter, expected) in [
            ("k", "T", "did you mean `ns::k`"),
            ("ns::k", "MOD", "its parameters are T, N, M, MODE"),
            ("ns::k", "N", "lacks `class T`"),
            ("many", "A", "parameter pack"),
        ] {
            let message = code(name, Family::new().with(parameter, [1])).unwrap_err().to_string();
            assert!(message.contains(expected), "{message}");
        }
    }
}

//! The C++ that follows a source, to have the compiler make its families' instances.

use std::collections::BTreeSet;

use super::epilogue::{self, Addresses};
use super::source::PREFIX;
use super::template::Template;
use crate::arch::Arch;
use crate::device::symbol;
use crate::error::{Error, Result};
use crate::settings::Family;
use crate::sys::text::{join, nearest};

/// What a source's families add to it. The default adds nothing.
#[derive(Debug, Default)]
pub(crate) struct Instances {
    /// It instantiates the kernels.
    pub code: String,
    /// What `membership.rs` asks about. Only the reading of types gets it.
    pub(super) probes: String,
    pub(super) families: Vec<FamilyQuery>,
    /// Whether `code` has a copy of a template's head, which must then be the same on all targets.
    pub copies_head: bool,
}

/// A family, as the reading of types needs it.
#[derive(Clone, Debug)]
pub(super) struct FamilyQuery {
    pub template: Template,
    /// The positions of the template's parameters that Rust chooses an instance by.
    pub chosen: Vec<usize>,
    /// A class template of a kernel's type and address, which is incomplete for the instances that
    /// `with` lists. `None` if all instances count.
    pub unlisted: Option<String>,
    /// A class template with the kernel's parameters, whose member `BYTES` is the value of `shared-memory`.
    pub shared_memory: Option<String>,
}

pub(super) const BYTES: &str = "gpu_build_bytes";

impl Instances {
    /// The families' templates, with their namespaces.
    pub fn templates(&self) -> Vec<String> {
        self.families.iter().map(|family| family.template.path()).collect()
    }

    /// Fails unless `other`, which was read for `arch`, names the same instances.
    pub fn check_same(&self, other: &Self, arch: Arch) -> Result<()> {
        if self.code == other.code {
            return Ok(());
        }
        let defaults = |family: &FamilyQuery| {
            Vec::from_iter(family.template.parameters.iter().map(|one| one.default.clone()))
        };
        let pairs = self.families.iter().zip(&other.families);
        let differing = pairs.filter(|(own, other)| defaults(own) != defaults(other));
        let names = join(differing.map(|(own, _)| format!(" `{}`", own.template.path())), ",");
        Err(Error::config(format!("the template{names} has another head for compute_{arch}"))
            .help("list in `with` each parameter whose default depends on the target"))
    }

    /// `unique` is a word that no other source in a program has.
    pub(super) fn add(&mut self, family: &Family, template: Template, unique: &str) -> Result<()> {
        check_parameters(family, &template)?;
        let name = &template.name;
        let qualified = |own: &str| {
            format!("::{}", join(template.scope.iter().map(String::as_str).chain([own]), "::"))
        };
        // It marks the end of the user's text, before any macro is hidden.
        if self.probes.is_empty() {
            self.probes += &format!("struct {PREFIX}probes;\n");
        }
        let mut probes = String::new();
        let mut unlisted = None;
        if !family.with.is_empty() {
            let addresses = Addresses::new(&template, family)?;
            self.copies_head |= addresses.copies_head();
            // Unlike an explicit instantiation, an address needs no signature, and the source may
            // have the same instance already.
            let mut code = addresses.declarations()?;
            code += &format!("extern const void *const {PREFIX}{name}_{unique}[] = {{\n");
            let class = format!("{PREFIX}family_{name}");
            probes +=
                &format!("template <class {PREFIX}type, {PREFIX}type> struct {class} {{}};\n");
            let combinations = family.combinations();
            for address in BTreeSet::from_iter(combinations.iter().map(|one| addresses.of(one))) {
                code += &format!("(const void *){address},\n");
                probes += &format!("template <> struct {};\n", listing(&class, &address));
            }
            if self.code.is_empty() {
                self.code += epilogue::PRELUDE;
            }
            self.code += &epilogue::beside(&template, &format!("{code}}};\n"));
            unlisted = Some(qualified(&class));
        }
        let mut shared_memory = None;
        if let Some(expression) = &family.shared_memory {
            let class = format!("{PREFIX}shared_memory_of_{name}");
            let head = join(template.parameters.iter().map(|one| &one.declaration), ", ");
            // In a cast, a macro that is a list is an error. In plain brackets it is its last value.
            let member =
                format!("static constexpr long long {BYTES} = decltype(0LL)({expression});");
            let definition = format!("template <{head} > struct {class} {{ {member} }};");
            probes += &epilogue::without_macros(&head, &definition);
            shared_memory = Some(qualified(&class));
        }
        self.probes += &epilogue::beside(&template, &probes);

        let is_chosen = |&at: &usize| {
            let name = &template.parameters[at].name;
            family.with.contains_key(name) || (family.with.is_empty() && !name.is_empty())
        };
        let chosen = (0..template.parameters.len()).filter(is_chosen).collect();
        self.families.push(FamilyQuery { template, chosen, unlisted, shared_memory });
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

/// The instance of `FamilyQuery::unlisted` for the kernel at `address`.
pub(super) fn listing(class: &str, address: &str) -> String {
    format!("{class}<decltype(+{address}), {address} >")
}

fn check_parameters(family: &Family, template: &Template) -> Result<()> {
    let names = template.parameters.iter().map(|parameter| parameter.name.clone());
    let names = Vec::from_iter(names.filter(|name| !name.is_empty()));
    let Some(unknown) = family.with.keys().find(|key| !names.contains(key)) else { return Ok(()) };
    let meant = nearest(unknown, &names).map(|name| format!("did you mean `{name}`? "));
    Err(Error::config(format!("`with` has `{unknown}`, which is no parameter of the template"))
        .help(format!("{}its parameters are {}", meant.unwrap_or_default(), names.join(", "))))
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
    fn the_compiler_gets_the_defaults_between_the_values() {
        let family = Family::new().with("MODE", ["Slow"]).with("N", ["3 - 1"]).with("T", ["float"]);
        let code = code("ns::k", family).unwrap().replace(PREFIX, "");
        for expected in [
            "template <int parameter_2  = parameter_1 * 2 > struct arguments_1_of_k",
            "arguments_0_of_k<float, (3 - 1) >::arguments_1_of_k< >::arguments_2_of_k<(ns::Mode::Slow) >",
        ] {
            assert!(code.contains(expected), "{code}");
        }
    }

    #[test]
    fn a_default_keeps_the_meaning_that_it_has_at_the_template() {
        let outer = "constexpr int P = 1;";
        let imported = "namespace a { constexpr int P = 1; } using namespace a;";
        let function = "constexpr int P(long);";
        for (before, after, expected) in [
            (outer, "", Ok("P")),
            (outer, "constexpr int P = 2;", Ok("::P")),
            (outer, "constexpr int Q = 2, P = 2;", Ok("::P")),
            (outer, "enum { P };", Ok("::P")),
            (outer, "enum class E { P }; namespace b { int P; }", Ok("P")),
            (outer, "namespace b { int P; } using namespace b;", Ok("::P")),
            (imported, "", Ok("P")),
            (imported, "constexpr int P = 2;", Err("P")),
            (function, "} constexpr int P(long) { return 1; } namespace n {", Ok("P")),
            (function, "} constexpr int P(int); namespace n {", Err("P")),
        ] {
            let text = format!(
                "# 1 \"a.cu\"\n{before} namespace n {{
                template <int B = P> __attribute__((global)) void k() {{}} {after} }}"
            );
            let regions = Regions::new(&text);
            let template = template::find(&SourceText::new(&regions, false), "n::k").unwrap();
            let default = template.parameters[0].default.as_ref().unwrap();
            assert_eq!(default.as_deref().map_err(String::as_str), expected, "{text}");
        }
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

//! Merges the PTX of a file's parts into one module.
//!
//! Variables are defined once, and so is a function whose address is taken. Each part keeps its
//! own copy of other functions, under a new name, since cicc fits those to their callers.
//! With `rdc`, `linkage.rs` says which functions other files can call. Those too are defined once.

use std::collections::{BTreeMap, BTreeSet};

use super::attributes::Attributes;
use super::bodies::LEFT_OUT;
use super::linkage::Linker;
use super::refusal::Refusal;
use super::renaming::{Renaming, Roles, is_a_value};
use crate::cpp::rewrite;
use crate::cpp::stub::Stub;
use crate::device::ptx::statements::{CiccModule, Kind, Statement};
use crate::device::ptx::words::is_name_byte;
use crate::sys::text::{contains, number_after};

/// The line before each part's own statements.
pub(super) const NEXT_PART: &str = "\n// gpu-build: next part\n";

/// Names inside a function that are numbered through the whole module.
const NUMBERED: [&str; 3] = ["$L__", "__local_depot", "prototype_"];

/// That of dynamic shared memory. With `rdc`, PTX may ask for less, and nvlink gives this.
const LEAST_ALIGNMENT: u32 = 16;

/// The symbols that the whole file has, in the source's order.
pub(super) struct Symbols {
    pub kernels: Vec<String>,
    pub variables: Vec<String>,
}

impl Symbols {
    /// Those that its host stub registers.
    pub fn of(stub: Stub) -> Self {
        Self {
            kernels: stub.kernels.into_iter().map(|kernel| kernel.symbol).collect(),
            variables: stub.variables.into_iter().map(|variable| variable.symbol).collect(),
        }
    }
}

#[derive(Default)]
struct Merged {
    /// What all parts may use: prototypes and variables.
    common: String,
    /// Each string's definition, with the position of the first kernel that uses it.
    strings: Vec<(Option<usize>, String)>,
    /// The parts' functions and kernels.
    code: String,
    kernels: BTreeSet<String>,
    /// Those of its arrays in dynamic shared memory.
    alignments: BTreeSet<Option<u32>>,
    /// Each name that is defined, and each that has a prototype, with its text to compare by.
    definitions: BTreeMap<String, String>,
    prototypes: BTreeMap<String, String>,
}

/// One module with every part's kernels.
pub(super) fn merge(
    parts: &[String],
    whole: &Symbols,
    attributes: &Attributes<'_>,
    mut linker: Linker<'_>,
) -> Result<String, Refusal> {
    let mut merged = Merged::default();
    for (index, part) in parts.iter().enumerate() {
        let rewritten = linker.with_shared_variables_outside(part);
        let module =
            CiccModule::parse(rewritten.as_ref().unwrap_or(part)).ok_or(Refusal::UnknownForm)?;
        if merged.common.is_empty() {
            merged.common += module.header;
        } else if !merged.common.starts_with(module.header) {
            return Err(Refusal::DifferentHeaders);
        }
        let mut statements = merged.without_other_parts_kernels(module.statements);
        let roles = linker.select(index, &mut statements);
        let mut kernels = statements.iter().filter(|statement| statement.kind == Kind::Kernel);
        if let Some(kernel) = kernels.find(|kernel| !attributes.confirm(kernel)) {
            return Err(Refusal::UnconfirmedAttributes(kernel.name.to_owned()));
        }
        merged.add(&statements, &roles, whole)?;
    }
    let expected = BTreeSet::from_iter(whole.kernels.iter().cloned());
    let odd_kernel = merged.kernels.symmetric_difference(&expected).next();
    let lost_variable = whole.variables.iter().find(|name| !merged.definitions.contains_key(*name));
    if let Some(name) = odd_kernel.or(lost_variable) {
        return Err(Refusal::WholeDisagrees(name.clone()));
    }
    linker.check(|name| merged.definitions.contains_key(name))?;
    // With nothing to join or drop, the text stays cicc's own.
    if let [only] = parts
        && !contains(only, LEFT_OUT)
    {
        return Ok(only.clone());
    }
    // Which of such arrays share an address depends on their order in the module.
    if merged.alignments.len() > 1 {
        return Err(Refusal::DynamicSharedAlignments);
    }
    // Machine code reaches strings through a table, so they must come in the whole file's order.
    merged.strings.sort_by_key(|(first_use, _)| *first_use);
    let strings = String::from_iter(merged.strings.into_iter().map(|(_, text)| text));
    Ok(merged.common + &strings + &merged.code)
}

impl Merged {
    fn without_other_parts_kernels<'a>(
        &mut self,
        mut statements: Vec<Statement<'a>>,
    ) -> Vec<Statement<'a>> {
        // A kernel that `layout.rs` did not recognise is in every part. Its copies were compared
        // as lowered code, and each calls its own part's functions, so any one of them will do.
        statements.retain(|statement| {
            statement.kind != Kind::Kernel
                || (!contains(statement.text, LEFT_OUT)
                    && self.kernels.insert(statement.name.to_owned()))
        });
        statements
    }

    fn add(
        &mut self,
        statements: &[Statement<'_>],
        roles: &Roles<'_>,
        whole: &Symbols,
    ) -> Result<(), Refusal> {
        self.code += NEXT_PART;
        let renaming = Renaming::new(statements, roles, &whole.variables);
        for statement in statements {
            let Statement { head, name, kind, .. } = *statement;
            let text = renaming.apply(statement);
            let is_only_here = match kind {
                Kind::Kernel => true,
                Kind::Function if roles.exported.contains(name) => true,
                _ => renaming.functions.contains_key(name),
            };
            // A variable may hold the address of the function that this part has a copy of.
            let is_of_a_copy = kind == Kind::Prototype && roles.copies.contains(name);
            if is_of_a_copy && self.is_new(statement, &renaming)? {
                self.common += statement.text;
            }
            if statement.is_dynamic_shared_memory() {
                let alignment = number_after(head, ".align ").and_then(|text| text.parse().ok());
                self.alignments.insert(alignment.max(Some(LEAST_ALIGNMENT)));
            }
            if contains(statement.text, LEFT_OUT) {
                return Err(Refusal::MissingBody(name.to_owned()));
            } else if is_only_here {
                self.code += &text;
            } else if !self.is_new(statement, &renaming)? {
                continue;
            } else if kind == Kind::Function || statement.is_shared_variable() {
                self.code += &text;
            } else if renaming.strings.contains_key(name) && !is_a_value(name, statements) {
                self.strings.push((first_use(name, statements, whole), text));
            } else {
                self.common += &text;
            }
        }
        Ok(())
    }

    /// Whether no earlier part has this statement. It is an error if one has another of its name.
    fn is_new(
        &mut self,
        statement: &Statement<'_>,
        renaming: &Renaming<'_>,
    ) -> Result<bool, Refusal> {
        let name = renaming.strings.get(statement.name).map_or(statement.name, String::as_str);
        let text = comparable(&rewrite(statement.text, renaming.string_edits(statement)));
        let known = match statement.kind {
            Kind::Prototype => &mut self.prototypes,
            _ => &mut self.definitions,
        };
        match known.get(name) {
            Some(earlier) if *earlier == text => Ok(false),
            Some(_) => Err(Refusal::PartsDisagree(name.to_owned())),
            None => {
                known.insert(name.to_owned(), text);
                Ok(true)
            }
        }
    }
}

/// The position in the source of the first kernel that uses a name. A function comes before all.
fn first_use(name: &str, statements: &[Statement<'_>], whole: &Symbols) -> Option<usize> {
    let users = statements.iter().filter(|statement| statement.uses(name));
    users.map(|user| whole.kernels.iter().position(|kernel| kernel == user.name)).min().flatten()
}

/// A statement without its comments, and with its labels numbered from its own start.
fn comparable(statement: &str) -> String {
    let mut text = String::new();
    let mut numbers = BTreeMap::new();
    for line in statement.lines() {
        let code = line.split("//").next().unwrap_or_default().trim();
        // Nearly all of a large table is one line, which has no label.
        if !NUMBERED.iter().any(|prefix| contains(code, prefix)) {
            text += code;
            continue;
        }
        let is_in_name = |c: char| u8::try_from(c).is_ok_and(is_name_byte);
        for piece in code.split_inclusive(|c: char| !is_in_name(c)) {
            let word = piece.trim_end_matches(|c: char| !is_in_name(c));
            if NUMBERED.iter().any(|prefix| word.starts_with(prefix)) {
                let next = numbers.len();
                text += &format!("#{}", numbers.entry(word).or_insert(next));
                text += &piece[word.len()..];
            } else {
                text += piece;
            }
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::digest::Digest;

    fn function(name: &str, body: &str) -> String {
        format!(".func {name}(\n)\n{{\n\t{body}\n}}\n")
    }

    fn kernel(name: &str, body: &str) -> String {
        format!(".visible .entry {name}(\n)\n{{\n\t{body}\n}}\n")
    }

    fn linked(
        parts: &[&[String]],
        kernels: &[&str],
        exports: &str,
        summaries: &[String],
    ) -> Result<String, Refusal> {
        let module =
            |part: &&[String]| format!(".version 9.0\n.address_size 64\n{}", part.concat());
        let kernels = kernels.iter().map(|name| name.to_string()).collect();
        let whole = Symbols { kernels, variables: vec![] };
        let linker = Linker::new(exports, summaries);
        merge(&Vec::from_iter(parts.iter().map(module)), &whole, &Attributes::Shown, linker)
    }

    fn merged(parts: &[&[String]], kernels: &[&str]) -> Result<String, Refusal> {
        linked(parts, kernels, "", &[])
    }

    #[test]
    fn an_exported_function_comes_from_the_first_part_in_which_it_was_compared() {
        let part = |own: &str, linkage: &str, body: &str, uses: &str| {
            [format!("{linkage} {}", function("f", body)), kernel(own, uses)]
        };
        for (linkage, copies) in [(".visible", 1), (".weak", 0)] {
            let parts = [
                part("a", linkage, "blank;", "ret;"),
                part("b", linkage, "// demoted variable\n\t.shared .b8 s[4];\n\treal;", "ret;"),
                part("c", linkage, "real;", "call f;\n\tmov.u64 %rd1, f;"),
            ];
            let parts = parts.each_ref().map(|part| &part[..]);
            let with = |summaries: [&str; 3]| {
                linked(&parts, &["a", "b", "c"], "f is exported", &summaries.map(String::from))
            };
            let text = with(["a 1", "f 1", "f 1"]).unwrap();
            assert_eq!(
                text.matches(&format!("\n.shared .b8 s[4];\n{linkage} .func f(")).count(),
                1
            );
            assert_eq!(text.matches("real;").count(), 1 + copies, "{text}");
            assert_eq!(text.matches("\n.func f$").count(), copies, "{text}");
            assert_eq!(text.matches("call f$").count(), copies, "{text}");
            assert!(text.contains("%rd1, f;") && !text.contains("blank"), "{text}");
            assert_eq!(with([""; 3]), Err(Refusal::WholeDisagrees("f".into())));
        }
    }

    #[test]
    fn a_function_is_renamed_only_where_it_is_a_symbol() {
        let body =
            "add.f32 %f1, %f1, %f2;\n\tcall.uni (retval0), \n\tadd, \n\t(\n\t);\n\tcall f32;";
        let part = [function("add", "ret;"), function("f32", "ret;"), kernel("k", body)];
        let text = merged(&[&part, &[]], &["k"]).unwrap();
        let suffix = &Digest::of("k").short()[..10];
        assert!(text.contains("\tadd.f32 %f1"), "{text}");
        for name in ["add", "f32"] {
            assert_eq!(text.matches(&format!("{name}${suffix}")).count(), 2, "{text}");
        }
    }

    #[test]
    fn parts_that_share_a_kernel_keep_their_own_functions() {
        let part = |own: &str, exponent: &str| {
            [function("pow", exponent), kernel("both", "call pow;"), kernel(own, "call pow;")]
        };
        let text =
            merged(&[&part("a", "two;"), &part("b", "three;")], &["both", "a", "b"]).unwrap();
        assert_eq!(text.matches(".entry both").count(), 1);
        let (first, second) = text.split_once("two;").unwrap().1.split_once(NEXT_PART).unwrap();
        let name = format!("pow${}", &Digest::of("b").short()[..10]);
        assert!(second.contains(&function(&name, "three;")), "{text}");
        assert!(second.contains(&format!("call {name};")) && !first.contains(&name), "{text}");
    }

    #[test]
    fn a_duplicate_is_dropped_only_if_it_is_equal() {
        let part = |own: &str, body: &str| [function("f", body), kernel(own, "mov.u64 %rd1, f;")];
        let first = part("a", "bra $L__BB0_1; // one");
        let text = merged(&[&first, &part("b", "bra $L__BB4_1; // two")], &["a", "b"]).unwrap();
        assert_eq!(text.matches(".func f(").count(), 1);
        let refusal = merged(&[&first, &part("b", "trap;")], &["a", "b"]).unwrap_err();
        assert_eq!(refusal, Refusal::PartsDisagree("f".into()));
    }

    #[test]
    fn dynamic_shared_arrays_must_have_one_alignment() {
        let part = |own: &str, alignment: u32| {
            [
                format!(".extern .shared .align {alignment} .b8 {own}_array[];\n"),
                kernel(own, "ret;"),
            ]
        };
        assert!(merged(&[&part("a", 4), &part("b", 16)], &["a", "b"]).is_ok());
        let refusal = merged(&[&part("a", 16), &part("b", 128)], &["a", "b"]).unwrap_err();
        assert_eq!(refusal, Refusal::DynamicSharedAlignments);
    }

    #[test]
    fn only_ciccs_own_names_are_taken_for_strings() {
        let names = ["$str", "$str$2", "__unnamed_1", "$strange", "__unnamed_one"];
        let part = names.map(|name| format!(".global .align 1 .b8 {name}[1];\n"));
        let text = merged(&[&part, &[kernel("k", "ret;")]], &["k"]).unwrap();
        let is_kept = |name| text.contains(&format!(" {name}["));
        assert_eq!(names.map(is_kept), [false, false, false, true, true]);
    }

    #[test]
    fn the_kernels_must_be_the_whole_files() {
        let refusal = merged(&[&[kernel("a", "ret;")]], &["a", "b"]).unwrap_err();
        assert_eq!(refusal, Refusal::WholeDisagrees("b".into()));
    }
}

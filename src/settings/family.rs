//! `families.NAME`: the instances of a kernel template.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::Path;

use serde::Deserialize;

use super::layer::Layer;
use crate::error::{Error, Result};
use crate::sys::text::{check_length, join};

const MAX_INSTANCES: u128 = 10_000;
const MAX_PARAMETERS: usize = 64;
const MAX_EXCEPTIONS: usize = 1000;
/// Bytes in one type or expression.
const MAX_CPP: usize = 4096;
/// Bytes in the arguments of all instances together.
const MAX_ARGUMENTS: u128 = 16 << 20;

/// A template's parameters by name, each with some values in C++.
type Values = BTreeMap<String, Vec<String>>;

/// One instance: a value for each parameter in `with`.
pub(crate) type Combination<'a> = BTreeMap<&'a str, &'a str>;

/// The instances of a kernel template; see [`crate::Build::family`].
///
/// ```no_run
/// let attention = gpu_build::Family::new()
///     .source("kernels/attention.cu")
///     .with("T", ["float", "__half"])
///     .with("BLOCK", [64, 128])
///     .except([("T", "float"), ("BLOCK", "128")])
///     .shared_memory("BLOCK * 256 * sizeof(T)");
/// gpu_build::Build::new().source("kernels").family("attention", attention).compile("math");
/// ```
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(try_from = "Written")]
#[must_use]
pub struct Family {
    pub(crate) source: Option<String>,
    pub(crate) with: Values,
    pub(crate) except: Vec<Values>,
    pub(crate) shared_memory: Option<String>,
}

impl Family {
    /// The instances that the group's one source has already.
    pub fn new() -> Self {
        Self::default()
    }

    /// The source that defines or includes the template.
    pub fn source(mut self, path: impl AsRef<Path>) -> Self {
        self.source = Some(path.as_ref().display().to_string());
        self
    }

    /// Adds values, in C++, for the template's parameter of this name. Every combination is built.
    pub fn with(
        mut self,
        parameter: &str,
        values: impl IntoIterator<Item = impl fmt::Display>,
    ) -> Self {
        let known = self.with.entry(parameter.to_owned()).or_default();
        known.extend(values.into_iter().map(|value| value.to_string().trim().to_owned()));
        self
    }

    /// Leaves out the combinations in which each of these parameters has the value beside it.
    pub fn except<'a>(
        mut self,
        pairs: impl IntoIterator<Item = (&'a str, impl fmt::Display)>,
    ) -> Self {
        let mut entry = Values::new();
        for (parameter, value) in pairs {
            let value = value.to_string().trim().to_owned();
            entry.entry(parameter.to_owned()).or_default().push(value);
        }
        self.except.push(entry);
        self
    }

    /// The bytes of dynamic shared memory that a launch gets by default: a C++ expression, which
    /// may name the template's parameters.
    pub fn shared_memory(mut self, expression: &str) -> Self {
        self.shared_memory = Some(expression.to_owned());
        self
    }

    pub(crate) fn check(&self) -> Result<()> {
        self.check_size()?;
        for (parameter, values) in &self.with {
            if values.is_empty() {
                return Err(Error::config(format!("`with` has no value for `{parameter}`")));
            }
            for value in values {
                check_one_value(parameter, value)?;
                check_cpp(value)?;
            }
        }
        let listed = self.distinct_values();
        for (parameter, values) in self.except.iter().flatten() {
            if values.is_empty() {
                return Err(Error::config(format!("`except` has no value for `{parameter}`")));
            }
            let is_listed = |value: &str| {
                listed.get(parameter.as_str()).is_some_and(|all| all.contains_key(value))
            };
            if let Some(value) = values.iter().find(|value| !is_listed(value)) {
                check_one_value(parameter, value)?;
                let message = format!("`except` has {parameter} = {value}, which `with` lacks");
                return Err(Error::config(message).help("spell it as in `with`"));
            }
        }
        if !self.except.is_empty() && !self.kept().contains(&true) {
            return Err(Error::config("`except` leaves no instance"));
        }
        self.shared_memory.as_deref().map_or(Ok(()), check_cpp)
    }

    fn check_size(&self) -> Result<()> {
        let fewer = "list fewer values, or make a parameter an argument of the kernel";
        if self.with.len() > MAX_PARAMETERS {
            let count = self.with.len();
            let message =
                format!("`with` has {count} parameters, and the limit is {MAX_PARAMETERS}");
            return Err(Error::config(message).help("gather some in a struct of traits"));
        }
        let counts = self.with.values().map(|values| values.len() as u128);
        let count = counts.fold(1, u128::saturating_mul);
        if count > MAX_INSTANCES {
            let message =
                format!("`with` has {count} combinations, and the limit is 10,000 instances");
            return Err(Error::config(message).help(fewer));
        }
        let longest = self.with.values().filter_map(|values| values.iter().map(String::len).max());
        if count * longest.sum::<usize>() as u128 > MAX_ARGUMENTS {
            return Err(Error::config("the arguments of its instances may take over 16 MiB")
                .help("give long types short names in the source"));
        }
        if self.except.len() > MAX_EXCEPTIONS {
            let count = self.except.len();
            let message = format!("`except` has {count} entries, and the limit is 1,000");
            return Err(Error::config(message)
                .help("an entry may list several values, as in `{ T = \"float\", N = [1, 2] }`"));
        }
        Ok(())
    }

    /// For each parameter, the number of each of its values.
    fn distinct_values(&self) -> BTreeMap<&str, BTreeMap<&str, usize>> {
        let mut all = BTreeMap::new();
        for (parameter, values) in &self.with {
            let numbers: &mut BTreeMap<_, _> = all.entry(parameter.as_str()).or_default();
            for value in values {
                let next = numbers.len();
                numbers.entry(value.as_str()).or_insert(next);
            }
        }
        all
    }

    /// Whether `except` leaves each combination in. A combination's index has the numbers of its
    /// values as digits, so an entry costs only as much as it matches.
    fn kept(&self) -> Vec<bool> {
        let listed = self.distinct_values();
        let mut kept = vec![true; listed.values().map(BTreeMap::len).product()];
        for entry in &self.except {
            let mut matched = vec![0];
            for (&parameter, numbers) in listed.iter().filter(|(_, numbers)| numbers.len() > 1) {
                let digits = match entry.get(parameter) {
                    Some(values) => {
                        let given = values.iter().filter_map(|value| numbers.get(value.as_str()));
                        Vec::from_iter(BTreeSet::from_iter(given.copied()))
                    }
                    None => Vec::from_iter(0..numbers.len()),
                };
                let mut longer = Vec::new();
                for start in matched {
                    longer.extend(digits.iter().map(|digit| start * numbers.len() + digit));
                }
                matched = longer;
            }
            for index in matched {
                kept[index] = false;
            }
        }
        kept
    }

    /// The instances to build, once `check` has passed. There are none without `with`.
    pub(crate) fn combinations(&self) -> Vec<Combination<'_>> {
        if self.with.is_empty() {
            return Vec::new();
        }
        let mut all = vec![Combination::new()];
        for (parameter, numbers) in self.distinct_values() {
            let mut values = Vec::from_iter(numbers.keys().copied());
            values.sort_by_key(|value| numbers[value]);
            let mut longer = Vec::new();
            for mut combination in all {
                for value in &values {
                    combination.insert(parameter, value);
                    longer.push(combination.clone());
                }
            }
            all = longer;
        }
        all.into_iter()
            .zip(self.kept())
            .filter(|(_, is_kept)| *is_kept)
            .map(|(one, _)| one)
            .collect()
    }
}

/// Refuses `"64, 128"`, which C++ would take for its last value, or for two arguments.
fn check_one_value(parameter: &str, value: &str) -> Result<()> {
    let items = outside_brackets(value);
    if items.len() == 1 {
        return Ok(());
    }
    let in_toml = |item: &str| {
        let is_bare = item.parse::<i64>().is_ok() || item.parse::<bool>().is_ok();
        if is_bare { item.to_owned() } else { format!("{item:?}") }
    };
    let list =
        join(items.into_iter().map(str::trim).filter(|item| !item.is_empty()).map(in_toml), ", ");
    Err(Error::config(format!("{parameter} = {value:?} is several values in one string"))
        .help(format!("write a list: {parameter} = [{list}]")))
}

/// `text`, split at the commas that are in no brackets and no character literal.
fn outside_brackets(text: &str) -> Vec<&str> {
    // A shift is no bracket. The compiler refuses the lists that other operators hide from this.
    let plain = text.replace("','", "' '").replace("<<", "  ");
    let mut items = Vec::new();
    let mut start = 0;
    let mut open = Vec::new();
    for (at, c) in plain.char_indices() {
        match c {
            '(' | '[' | '{' | '<' => open.push(c),
            // A `<` that is still open here was an operator.
            ')' | ']' | '}' => while open.pop() == Some('<') {},
            '>' => _ = open.pop_if(|last| *last == '<'),
            ',' if open.is_empty() => {
                items.push(&text[start..at]);
                start = at + 1;
            }
            _ => {}
        }
    }
    items.push(&text[start..]);
    items
}

/// Refuses text that would reach beyond its own place in the C++ that we generate.
pub(super) fn check_cpp(text: &str) -> Result<()> {
    check_length("the C++", text, MAX_CPP)?;
    let count = |bracket: char| text.matches(bracket).count();
    let is_balanced = count('(') == count(')') && count('[') == count(']');
    let ends_line = text.contains([';', '#']) || text.contains("//") || text.contains("/*");
    let has_control = text.contains(|c: char| c.is_control() && !c.is_whitespace());
    if text.trim().is_empty()
        || !is_balanced
        || ends_line
        || has_control
        || outside_brackets(text).len() > 1
    {
        return Err(Error::config(format!("{text:?} is not one C++ type or expression")));
    }
    Ok(())
}

#[derive(Deserialize)]
#[serde(
    deny_unknown_fields,
    rename_all = "kebab-case",
    expecting = "a table with `source`, `with`, `except` and `shared-memory`"
)]
struct Written {
    source: Option<String>,
    #[serde(default)]
    with: BTreeMap<String, WrittenValue>,
    #[serde(default)]
    except: Vec<BTreeMap<String, WrittenValue>>,
    shared_memory: Option<String>,
}

/// Numbers arrive as text.
#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a type, a number, a boolean, an enumerator, or a list")]
enum WrittenValue {
    Text(String),
    Bool(bool),
    List(Vec<WrittenValue>),
}

impl WrittenValue {
    fn into_cpp(self) -> Vec<String> {
        match self {
            Self::Text(text) => vec![in_cpp(&text)],
            Self::Bool(value) => vec![value.to_string()],
            Self::List(values) => values.into_iter().flat_map(Self::into_cpp).collect(),
        }
    }
}

/// TOML writes `1_024` and `0o17` where C++ has `1024` and `017`.
fn in_cpp(text: &str) -> String {
    let text = text.trim();
    let digits = text.trim_start_matches(['-', '+']);
    let is_number = digits.starts_with(|c: char| c.is_ascii_digit())
        && digits.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if is_number { text.replace('_', "").replace("0o", "0") } else { text.to_owned() }
}

impl TryFrom<Written> for Family {
    type Error = Error;

    fn try_from(written: Written) -> Result<Self> {
        let values = |table: BTreeMap<String, WrittenValue>| -> Values {
            table.into_iter().map(|(parameter, value)| (parameter, value.into_cpp())).collect()
        };
        let family = Self {
            source: written.source,
            with: values(written.with),
            except: written.except.into_iter().map(values).collect(),
            shared_memory: written.shared_memory.as_deref().map(in_cpp),
        };
        family.check()?;
        Ok(family)
    }
}

impl Layer for Family {
    fn layer(&mut self, top: &Self) {
        self.clone_from(top);
    }
}

impl Family {
    /// All that decides its instances, as prebuilt records hold it.
    pub(crate) fn recorded(&self) -> String {
        let table = |values: &Values| {
            join(values.iter().map(|(name, all)| format!("{name} = [{}]", all.join("; "))), ", ")
        };
        format!(
            "in {} with {} except {} shared-memory {}",
            self.source.as_deref().unwrap_or_default().replace('\\', "/"),
            table(&self.with),
            join(self.except.iter().map(table), " or "),
            self.shared_memory.as_deref().unwrap_or_default()
        )
    }
}

#[cfg(test)]
mod tests {
    use crate::settings::manifest::parse;
    use crate::sys::text::join;

    fn instances(body: &str) -> Result<Vec<String>, String> {
        let settings = parse(&format!("[package.metadata.gpu-build.families.k]\n{body}"));
        let settings = settings.map_err(|error| error.to_string())?;
        let all = settings.shared.families["k"].combinations();
        Ok(all.into_iter().map(|one| Vec::from_iter(one.into_values()).join(" ")).collect())
    }

    #[test]
    fn every_combination_is_listed_but_the_exceptions() {
        let body = "with = { T = ['int', 'A<1, 2>'], N = [1_024, -3], F = true }\n\
            except = [{ T = 'int', N = 1024 }]";
        assert_eq!(
            instances(body).unwrap(),
            ["true 1024 A<1, 2>", "true -3 int", "true -3 A<1, 2>"]
        );
    }

    #[test]
    fn an_exception_may_list_values_and_a_value_may_hold_commas() {
        let body = r#"with = { A = [1, 2, 2, 3], B = ["f(1 > 0, 2)", "','"], C = 0 }
            except = [{ A = [3, 1, 1], B = "','" }, { A = 2, C = 0 }]"#;
        assert_eq!(instances(body).unwrap(), ["1 f(1 > 0, 2) 0", "3 f(1 > 0, 2) 0"]);
    }

    #[test]
    fn faults_name_their_cause() {
        let ten = "[0, 1, 2, 3, 4, 5, 6, 7, 8, 9]";
        let most = format!("A = {ten}, B = {ten}, C = {ten}, D = {ten}");
        assert_eq!(instances(&format!("with = {{ {most} }}")).unwrap().len(), 10_000);
        for (body, expected) in [
            (&*format!("with = {{ {most}, E = [1, 2] }}"), "20000 combinations"),
            ("with = { T = [] }", "no value for `T`"),
            ("with = { T = 'int; int' }", "not one C++ type"),
            ("with = { N = [1] }\nexcept = [{ N = 2 }]", "N = 2, which `with` lacks"),
            ("with = { N = [1] }\nexcept = [{ M = 1 }]", "M = 1, which `with` lacks"),
            ("with = { N = [1] }\nexcept = [{ N = 1 }]", "leaves no instance"),
            ("with = { N = '64, 128' }", "N = [64, 128]"),
            ("with = { N = '1 << 4, 32 >> 1' }", r#"N = ["1 << 4", "32 >> 1"]"#),
            ("with = { T = ['int, A<1, 2>'] }", r#"T = ["int", "A<1, 2>"]"#),
            ("with = { N = [1, 2, 3] }\nexcept = [{ N = '1,2' }]", "N = [1, 2]"),
            ("with = { N = [1] }\nexcept = [{ M = [] }]", "no value for `M`"),
            ("shared-memory = '1, 2'", "not one C++ type"),
            (&format!("with = {{ T = '{}' }}", "a".repeat(5000)), "the limit is 4096"),
            (&format!("with = {{ {most}, T = '{}' }}", "a".repeat(2000)), "16 MiB"),
            (&join((0..65).map(|n| format!("with.P{n} = 1")), "\n"), "65 parameters"),
            (
                &format!("with = {{ {most} }}\nexcept = [{}]", "{ A = 1 },".repeat(1001)),
                "1001 entries",
            ),
            ("shared_memory = 1", "`shared-memory`"),
        ] {
            let message = instances(body).unwrap_err();
            assert!(message.contains(expected) && message.contains("Cargo.toml:"), "{message}");
        }
    }
}

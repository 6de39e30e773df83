//! Reads `[package.metadata.gpu-build]`, keeping each value's line for messages.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use toml::Spanned;
use toml::de::{DeTable, DeValue, ValueDeserializer};

use super::features::Features;
use super::keys::Table;
use super::layer::List;
use super::limits::{MAX_TEXT, MAX_VALUES};
use super::workspace::TABLE_NAMES;
use super::{GroupKeys, PackageKeys, Settings};
use crate::arch::ArchList;
use crate::error::{Error, IoContext, Result};
use crate::sys::text::{check_length, nearest};
use crate::sys::url;

type Value<'a> = Spanned<DeValue<'a>>;

/// The settings in the manifest at `path`.
pub fn read(path: &Path) -> Result<Settings> {
    parse(&std::fs::read_to_string(path).cannot("read", path)?)
}

pub fn parse(text: &str) -> Result<Settings> {
    let mut reader = Reader { text: text.trim_start_matches('\u{feff}'), keys: BTreeMap::new() };
    let document = DeTable::parse(reader.text)
        .map_err(|cause| Error::config(cause.to_string()).within("Cargo.toml"))?;
    let metadata = |name: &str| {
        document.get_ref().get("package")?.get_ref().get("metadata")?.get_ref().get(name)
    };
    if let Some((key, value)) = TABLE_NAMES[1..].iter().find_map(|k| Some((k, metadata(k)?))) {
        return Err(reader
            .fault(value, format!("unknown key `{key}`"))
            .help("did you mean `gpu-build`?"));
    }
    let features = Features {
        declared: features(document.get_ref()),
        optional: enabling_features(document.get_ref()),
        ..Features::default()
    };
    let Some(mut ours) = metadata("gpu-build").cloned() else {
        return Ok(Settings { features, ..Settings::default() });
    };
    reader.check_size(&ours)?;
    reader.check_keys("gpu-build", &ours, Table::Package)?;
    reader.prepare("gpu-build", &mut ours);
    // Each struct takes its own keys and passes over the other's. Only `archs` is in both.
    let shared = GroupKeys { archs: None, ..reader.deserialize(ours.clone())? };
    Ok(Settings { package: reader.deserialize(ours)?, shared, features })
}

fn entries<'v>(value: Option<&'v Value<'v>>) -> impl Iterator<Item = (&'v str, &'v Value<'v>)> {
    let table = value.and_then(|value| value.get_ref().as_table());
    table.into_iter().flatten().map(|(key, value)| (key.get_ref().as_ref(), value))
}

/// The package's features. An optional dependency is one too, unless a feature names it with `dep:`.
fn features(document: &DeTable<'_>) -> Vec<String> {
    let mut names = Vec::new();
    let mut named_with_dep = Vec::new();
    for (name, list) in entries(document.get("features")) {
        names.push(name.to_owned());
        for item in list.get_ref().as_array().into_iter().flatten() {
            named_with_dep.extend(item.get_ref().as_str().and_then(|it| it.strip_prefix("dep:")));
        }
    }
    for name in optional_dependencies(document) {
        if !named_with_dep.contains(&name) {
            names.push(name.to_owned());
        }
    }
    names
}

/// See `Features::optional`.
fn enabling_features(document: &DeTable<'_>) -> BTreeMap<String, Vec<String>> {
    let mut all = BTreeMap::new();
    for dependency in optional_dependencies(document) {
        // `NAME?/feature` does not turn it on.
        let enables = |item: &str| {
            item.strip_prefix("dep:").or_else(|| item.split('/').next()) == Some(dependency)
        };
        let mut features = vec![dependency.to_owned()];
        for (name, list) in entries(document.get("features")) {
            let items = list.get_ref().as_array().into_iter().flatten();
            if items.filter_map(|item| item.get_ref().as_str()).any(enables) {
                features.push(name.to_owned());
            }
        }
        all.insert(dependency.replace('-', "_"), features);
    }
    all
}

/// The entries of the tables with this name, for any platform.
fn dependency_entries<'v>(
    document: &'v DeTable<'v>,
    kind: &'static str,
) -> impl Iterator<Item = (&'v str, &'v Value<'v>)> {
    let platforms =
        entries(document.get("target")).filter_map(|(_, table)| table.get_ref().as_table());
    platforms.chain([document]).flat_map(move |table| entries(table.get(kind)))
}

fn optional_dependencies<'v>(document: &'v DeTable<'v>) -> Vec<&'v str> {
    let mut names = Vec::new();
    for kind in ["dependencies", "build-dependencies"] {
        for (name, dependency) in dependency_entries(document, kind) {
            let optional = dependency.get_ref().get("optional");
            if optional.and_then(|on| on.get_ref().as_bool()) == Some(true) {
                names.push(name);
            }
        }
    }
    names
}

pub struct Dependency {
    /// What Rust code calls it.
    pub name: String,
    pub package: String,
}

/// Those of the package's own code, in the manifest `text`.
pub fn dependencies(text: &str) -> Vec<Dependency> {
    let Ok(document) = DeTable::parse(text.trim_start_matches('\u{feff}')) else {
        return Vec::new();
    };
    let dependency = |(key, value): (&str, &Value<'_>)| {
        let renamed = value.get_ref().get("package").and_then(|name| name.get_ref().as_str());
        Dependency { name: key.replace('-', "_"), package: renamed.unwrap_or(key).to_owned() }
    };
    dependency_entries(document.get_ref(), "dependencies").map(dependency).collect()
}

struct Reader<'a> {
    text: &'a str,
    /// The key of the value at each offset.
    keys: BTreeMap<usize, String>,
}

impl<'a> Reader<'a> {
    fn line(&self, offset: usize) -> String {
        format!("Cargo.toml:{}", self.text.get(..offset).unwrap_or_default().split('\n').count())
    }

    /// The line and key of the value at `offset`.
    fn place(&self, offset: usize) -> String {
        let key = self.keys.range(..=offset).next_back().map_or("", |(_, key)| key);
        format!("{}: `{key}`", self.line(offset))
    }

    fn fault(&self, value: &Value<'_>, message: String) -> Error {
        Error::config(message).within(self.line(value.span().start))
    }

    fn entries<'v>(
        &self,
        key: &str,
        value: &'v Value<'v>,
    ) -> Result<Vec<(&'v str, &'v Value<'v>)>> {
        let found = value.get_ref().type_str();
        let fault = || self.fault(value, format!("`{key}` must be a table, not this {found}"));
        let table = value.get_ref().as_table().ok_or_else(fault)?;
        Ok(table.iter().map(|(key, value)| (key.get_ref().as_ref(), value)).collect())
    }

    /// Refuses a table past the limits, before anything reads its values.
    fn check_size(&self, table: &Value<'_>) -> Result<()> {
        let mut pending = vec![table];
        for _ in 0..=MAX_VALUES {
            let Some(value) = pending.pop() else { return Ok(()) };
            let placed = |error: Error| error.within(self.line(value.span().start));
            match value.get_ref() {
                DeValue::Table(table) => {
                    for (key, value) in table {
                        check_length("the key", key.get_ref(), MAX_TEXT).map_err(placed)?;
                        pending.push(value);
                    }
                }
                DeValue::Array(items) => pending.extend(items),
                _ => {
                    check_length("the value", &self.text[value.span()], MAX_TEXT).map_err(placed)?
                }
            }
        }
        let message = format!("[package.metadata.gpu-build] has more than {MAX_VALUES} values");
        Err(self.fault(table, message).help("use globs, or put long lists of macros in a header"))
    }

    /// Refuses a key that this kind of table does not take, and says which one was meant.
    fn check_keys(&self, name: &str, value: &Value<'_>, table: Table) -> Result<()> {
        let keys = |table| Vec::from_iter(PackageKeys::keys(table).chain(GroupKeys::keys(table)));
        let valid = keys(table);
        for (key, value) in self.entries(name, value)? {
            let is_in = |table| keys(table).iter().any(|known| known == key);
            let unknown = format!("unknown key `{key}`");
            let (message, help) = match (table, key) {
                (Table::Package, "kernels") | (Table::Group, "files") => {
                    let inner = if table == Table::Package { Table::Group } else { Table::File };
                    for (name, value) in self.entries(key, value)? {
                        self.check_keys(name, value, inner)?;
                    }
                    continue;
                }
                _ if is_in(table) => continue,
                (Table::Package, _) if is_in(Table::Group) => (
                    format!("`{key}` belongs to a group"),
                    "put it under [package.metadata.gpu-build.kernels.NAME]".into(),
                ),
                (Table::Group, _) if is_in(Table::Package) => (
                    format!("`{key}` applies to the whole package"),
                    "put it under [package.metadata.gpu-build]".into(),
                ),
                // TOML reads an unquoted `files.a.cu` as the table `cu` in the table `a`.
                (Table::File, _) if value.get_ref().is_table() => {
                    (unknown, format!("quote the name: files.\"{name}.{key}\""))
                }
                _ => match nearest(key, &valid) {
                    Some(meant) => (unknown, format!("did you mean `{meant}`?")),
                    None => (unknown, format!("the keys here are {}", valid.join(", "))),
                },
            };
            return Err(self.fault(value, message).help(help));
        }
        Ok(())
    }

    /// Readies a value for serde. Numbers become the text that was written, so that `min-arch = 80`
    /// and `toolkit = 12.10` work. A list of targets is paired with its line and key, since an
    /// error in it is found only once the toolkit is known.
    fn prepare(&mut self, key: &str, value: &mut Value<'a>) {
        let span = value.span();
        // An array's items have no key, so that a fault in one is reported under the array's.
        if !key.is_empty() {
            self.keys.insert(span.start, key.to_owned());
        }
        match value.get_mut() {
            DeValue::Table(table) => {
                for (key, value) in table.iter_mut() {
                    self.prepare(key.get_ref(), value);
                }
                return;
            }
            DeValue::Array(items) => {
                for item in items.iter_mut() {
                    self.prepare("", item);
                }
            }
            number @ (DeValue::Integer(_) | DeValue::Float(_)) => {
                *number = DeValue::String(self.text[span.clone()].into());
            }
            _ => {}
        }
        if ["archs", "dev-archs"].contains(&key) {
            let place = Spanned::new(span.clone(), DeValue::String(self.place(span.start).into()));
            *value =
                Spanned::new(span, DeValue::Array([value.clone(), place].into_iter().collect()));
        }
    }

    fn deserialize<T: Deserialize<'a>>(&self, value: Value<'a>) -> Result<T> {
        T::deserialize(ValueDeserializer::from(value)).map_err(|cause| {
            Error::config(url::hide_secrets(cause.message()))
                .within(self.place(cause.span().unwrap_or_default().start))
        })
    }
}

/// From the pair that `Reader::prepare` made.
impl<'de> Deserialize<'de> for ArchList {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (items, origin) = <(List<String>, String)>::deserialize(deserializer)?;
        let list = items.join(";").parse().map_err(serde::de::Error::custom)?;
        Ok(Self::from_origin(list, &origin))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table(body: &str) -> Result<Settings> {
        parse(&format!("[package]\nname = \"x\"\n[package.metadata.gpu-build]\n{body}"))
    }

    #[test]
    fn faults_name_their_line_and_the_fix() {
        for (body, expected) in [
            ("arch = \"80\"", ["Cargo.toml:4", "did you mean `archs`"]),
            ("\nmin_driver = 580", ["Cargo.toml:5", "`min-driver`"]),
            ("kernels.a.source = []", ["Cargo.toml:4", "`sources`"]),
            ("kernels.a.output = \"so\"", ["`output`", "`static-lib`"]),
            ("kernels.a.require = []", ["whole package", "[package.metadata.gpu-build]"]),
            ("rdc = \"yes\"", ["Cargo.toml:4", "`rdc`: invalid type"]),
            ("require = [\n\"A100\",\n\"RTX 6000\"]", ["Cargo.toml:6", "several GPUs"]),
            ("min-driver = 13.0", ["CUDA version", "580"]),
            ("archs = []", ["Cargo.toml:4", "empty"]),
            ("arch-defines = { old = \"A\" }", ["range of targets", "<80"]),
            ("kernels.a.files.k.cu.archs = 90", ["Cargo.toml:4", "files.\"k.cu\""]),
            ("kernels = [\"a.cu\"]", ["must be a table", "array"]),
        ] {
            let message = table(body).unwrap_err().to_string();
            assert!(expected.iter().all(|part| message.contains(part)), "{body}: {message}");
        }
    }

    #[test]
    fn input_past_a_limit_is_refused_in_a_short_message() {
        let long = |length: usize| "RTX ".repeat(length / 4);
        for (body, expected) in [
            (format!("'{}' = 1", long(1_000_000)), "the key that starts with \"RTX RTX"),
            (format!("'{}' = 1", long(60_000)), "unknown key"),
            (format!("require = '{}'", long(300_000)), "the limit is 65536"),
            (format!("require = '{}'", long(60_000)), "the limit is 256"),
            (format!("archs = '{}'", long(60_000)), "the limit is 4096"),
            (format!("output = '{}'", long(60_000)), "is not a valid value"),
            (format!("defines = [{}]", "'A',".repeat(20_000)), "more than 20000 values"),
            (format!("types.T = '{}u8'", "&".repeat(60_000)), "more than 32 parts"),
        ] {
            let message = table(&body).unwrap_err().to_string();
            assert!(message.contains(expected) && message.len() < 3000, "{expected}: {message}");
        }
    }

    #[test]
    fn every_listed_key_is_handled() {
        for (prefix, kind) in [
            ("", Table::Package),
            ("kernels.a.", Table::Group),
            ("kernels.a.files.b.", Table::File),
        ] {
            for key in PackageKeys::keys(kind).chain(GroupKeys::keys(kind)) {
                let message = table(&format!("{prefix}{key} = [[true]]")).unwrap_err().to_string();
                assert!(message.starts_with(&format!("Cargo.toml:4: `{key}`")), "{message}");
            }
        }
    }

    #[test]
    fn a_bom_crlf_and_bare_numbers_are_read() {
        let text = "\u{feff}[package.metadata.gpu-build]\r\narchs = [80, 8.6, \
                    \"90a\"]\r\nmin-driver = 580.65";
        let config = parse(text).unwrap();
        assert_eq!(config.package.min_driver.unwrap().to_string(), "R580");
        assert_eq!(config.package.archs.unwrap().origin, "Cargo.toml:2: `archs`");
    }
}

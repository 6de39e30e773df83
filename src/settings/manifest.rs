//! Reads `[package.metadata.gpu-build]`, keeping each value's line for messages.

use std::path::Path;
use std::str::FromStr;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::{Compress, Config, FileRule, Group, Limits, SourceSpec};
use crate::arch::ArchList;
use crate::error::{Error, IoContext, Result};
use crate::sys::text::{nearest, parse_size};
use crate::toolkit::discover::parse_requirement;

const PACKAGE_KEYS: &[&str] = &[
    "archs",
    "dev-archs",
    "require",
    "min-driver",
    "toolkit",
    "max-size",
    "export-include",
    "link-section",
    "kernels",
];
/// Valid in a group, and in the package's table as the default for every group.
const SHARED_KEYS: &[&str] = &[
    "exclude",
    "output",
    "min-arch",
    "min-toolkit",
    "include",
    "defines",
    "arch-defines",
    "flags",
    "host-flags",
    "rdc",
    "lto",
    "lineinfo",
    "device-debug",
    "check-ptx",
    "compress",
    "fast-compile",
    "split-compile",
    "cudart",
    "libs",
];
const GROUP_KEYS: &[&str] = &["sources", "archs", "files"];
const FILE_KEYS: &[&str] = &["archs", "min-arch", "defines", "flags"];

/// The settings in the manifest at `path`.
pub fn read(path: &Path) -> Result<Config> {
    parse(&std::fs::read_to_string(path).cannot("read", path)?)
}

pub(crate) fn parse(text: &str) -> Result<Config> {
    let text = text.trim_start_matches('\u{feff}');
    let document = DeTable::parse(text)
        .map_err(|cause| Error::config(cause.to_string()).within("Cargo.toml"))?;
    let mut config = Config::default();
    let metadata = |table: &str| {
        let value = document.get_ref().get(table)?.get_ref().get("metadata")?;
        Field { key: "metadata", value, text }.table().ok()
    };
    for field in metadata("package").unwrap_or_default() {
        match field.key {
            "gpu-build" => {
                field.table()?.iter().try_for_each(|field| package_key(&mut config, field))?
            }
            "gpu_build" | "gpubuild" => return Err(field.unknown(&["gpu-build"])),
            _ => {}
        }
    }
    Ok(config)
}

fn package_key(config: &mut Config, field: &Field<'_>) -> Result<()> {
    match field.key {
        "archs" => config.archs = Some(field.archs()?),
        "dev-archs" => config.dev_archs = Some(field.archs()?),
        "require" => {
            config.require = field.items()?.iter().map(Field::parse).collect::<Result<_>>()?
        }
        "min-driver" => config.min_driver = Some(field.parse()?),
        "toolkit" => config.toolkit = Some(field.convert(parse_requirement)?),
        "max-size" => config.max_size = Some(field.convert(parse_size)?),
        "export-include" => config.export_include = field.strings()?,
        "link-section" => config.link_section = Some(field.switch()?),
        "kernels" => {
            for table in field.table()? {
                let mut group = Group::default();
                table.table()?.iter().try_for_each(|field| group_key(&mut group, field))?;
                config.groups.insert(table.key.to_owned(), group);
            }
        }
        "sources" | "files" => {
            let error = field.fault(format!("`{}` belongs to a group", field.key));
            return Err(error.help("put it under [package.metadata.gpu-build.kernels.NAME]"));
        }
        _ => shared_key(&mut config.shared, field, PACKAGE_KEYS)?,
    }
    Ok(())
}

fn group_key(group: &mut Group, field: &Field<'_>) -> Result<()> {
    match field.key {
        "sources" => {
            group.sources = field.strings()?.into_iter().map(SourceSpec::Pattern).collect()
        }
        "archs" => group.limits.archs = Some(field.archs()?),
        "files" => group.files = field.table()?.iter().map(file_rule).collect::<Result<_>>()?,
        key if PACKAGE_KEYS.contains(&key) => {
            let error = field.fault(format!("`{key}` applies to the whole package"));
            return Err(error.help("put it under [package.metadata.gpu-build]"));
        }
        _ => shared_key(group, field, GROUP_KEYS)?,
    }
    Ok(())
}

fn shared_key(group: &mut Group, field: &Field<'_>, siblings: &[&str]) -> Result<()> {
    match field.key {
        "exclude" => group.exclude = field.strings()?,
        "output" => group.output = Some(field.parse()?),
        "min-arch" => group.limits.min_arch = Some(field.parse()?),
        "min-toolkit" => group.min_toolkit = Some(field.parse()?),
        "include" => group.include = field.strings()?,
        "defines" => group.defines = field.strings()?,
        "arch-defines" => {
            for entry in field.table()? {
                let range: super::ArchRange =
                    entry.key.parse().map_err(|e: Error| e.within(entry.place()))?;
                group
                    .arch_defines
                    .extend(entry.strings()?.into_iter().map(|define| (range.clone(), define)));
            }
        }
        "flags" => group.flags = field.strings()?,
        "host-flags" => group.host_flags = field.strings()?,
        "rdc" => group.rdc = Some(field.switch()?),
        "lto" => group.lto = Some(field.switch()?),
        "lineinfo" => group.lineinfo = Some(field.switch()?),
        "device-debug" => group.device_debug = Some(field.switch()?),
        "check-ptx" => group.check_ptx = Some(field.switch()?),
        "compress" => {
            group.compress = Some(match field.value.get_ref().as_bool() {
                Some(true) => Compress::Auto,
                Some(false) => Compress::None,
                None => field.parse()?,
            });
        }
        "fast-compile" => group.fast_compile = Some(field.parse()?),
        "split-compile" => {
            let threads =
                field.text()?.parse().map_err(|_| field.expected("a number of threads"))?;
            group.split_compile = Some(threads);
        }
        "cudart" => group.cudart = Some(field.parse()?),
        "libs" => group.libs = field.strings()?,
        _ => return Err(field.unknown(&[siblings, SHARED_KEYS].concat())),
    }
    Ok(())
}

fn file_rule(table: &Field<'_>) -> Result<FileRule> {
    let mut rule = FileRule {
        pattern: table.key.to_owned(),
        limits: Limits::default(),
        ..FileRule::default()
    };
    for field in table.table()? {
        match field.key {
            "archs" => rule.limits.archs = Some(field.archs()?),
            "min-arch" => rule.limits.min_arch = Some(field.parse()?),
            "defines" => rule.defines = field.strings()?,
            "flags" => rule.flags = field.strings()?,
            // TOML reads an unquoted `files.a.cu` as the table `cu` in the table `a`.
            part if field.table().is_ok() => {
                let quoted = format!("files.\"{}.{part}\"", table.key);
                return Err(field.unknown(FILE_KEYS).help(format!("quote the name: {quoted}")));
            }
            _ => return Err(field.unknown(FILE_KEYS)),
        }
    }
    Ok(rule)
}

/// One key and its value.
#[derive(Clone, Copy)]
struct Field<'a> {
    key: &'a str,
    value: &'a Spanned<DeValue<'a>>,
    text: &'a str,
}

impl<'a> Field<'a> {
    fn place(&self) -> String {
        let before = self.text.get(..self.value.span().start).unwrap_or_default();
        format!("Cargo.toml:{}", before.matches('\n').count() + 1)
    }

    fn fault(&self, message: String) -> Error {
        Error::config(message).within(self.place())
    }

    fn expected(&self, what: &str) -> Error {
        self.fault(format!(
            "`{}` must be {what}, not this {}",
            self.key,
            self.value.get_ref().type_str()
        ))
    }

    fn unknown(&self, valid: &[&str]) -> Error {
        self.fault(format!("unknown key `{}`", self.key)).help(match nearest(self.key, valid) {
            Some(key) => format!("did you mean `{key}`?"),
            None => format!("the keys here are {}", valid.join(", ")),
        })
    }

    /// The table's entries, in the order in which they were written.
    fn table(&self) -> Result<Vec<Self>> {
        let table = self.value.get_ref().as_table().ok_or_else(|| self.expected("a table"))?;
        let mut fields: Vec<Self> =
            table.iter().map(|(key, value)| Self { key: key.get_ref(), value, ..*self }).collect();
        fields.sort_by_cached_key(|field| field.value.span().start);
        Ok(fields)
    }

    /// An array's items; a single value counts as an array of one.
    fn items(&self) -> Result<Vec<Self>> {
        Ok(match self.value.get_ref().as_array() {
            Some(array) => array.iter().map(|value| Self { value, ..*self }).collect(),
            None => vec![*self],
        })
    }

    /// Numbers are taken as written, so that `min-arch = 80` and `toolkit = 13.0` work.
    fn text(&self) -> Result<&'a str> {
        match self.value.get_ref() {
            DeValue::String(text) => Ok(text),
            DeValue::Integer(_) | DeValue::Float(_) => {
                Ok(self.text.get(self.value.span()).unwrap_or_default())
            }
            _ => Err(self.expected("a string")),
        }
    }

    fn strings(&self) -> Result<Vec<String>> {
        self.items()?.iter().map(|item| item.text().map(str::to_owned)).collect()
    }

    fn switch(&self) -> Result<bool> {
        self.value.get_ref().as_bool().ok_or_else(|| self.expected("true or false"))
    }

    fn convert<T>(&self, convert: impl Fn(&str) -> Result<T>) -> Result<T> {
        convert(self.text()?)
            .map_err(|error| error.within(format!("{}: `{}`", self.place(), self.key)))
    }

    fn parse<T: FromStr<Err = Error>>(&self) -> Result<T> {
        self.convert(str::parse)
    }

    fn archs(&self) -> Result<ArchList> {
        ArchList::parse(&self.strings()?.join(";"), &format!("{}: `{}`", self.place(), self.key))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table(body: &str) -> Result<Config> {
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
            ("rdc = \"yes\"", ["Cargo.toml:4", "true or false"]),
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
    fn every_listed_key_is_handled() {
        for (prefix, keys) in [
            ("", PACKAGE_KEYS),
            ("", SHARED_KEYS),
            ("kernels.a.", GROUP_KEYS),
            ("kernels.a.files.b.", FILE_KEYS),
        ] {
            for key in keys {
                let message =
                    table(&format!("{prefix}{key} = 1979-05-27")).unwrap_err().to_string();
                assert!(message.contains("must be"), "{key}: {message}");
            }
        }
    }

    #[test]
    fn a_bom_crlf_and_bare_numbers_are_read() {
        let text = "\u{feff}[package.metadata.gpu-build]\r\narchs = [80, 8.6, \"90a\"]\r\nmin-driver = 580.65";
        let config = parse(text).unwrap();
        assert_eq!(config.min_driver.unwrap().to_string(), "R580");
        assert_eq!(config.archs.unwrap().origin, "Cargo.toml:2: `archs`");
    }
}

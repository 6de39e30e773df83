//! Makes the object whose stubs open a lazy library at the first call. Its text is in `templates/lazy`.
//!
//! rustc compiles it, since the user of a prebuilt library has no other compiler.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::OWNER_MARK;
use crate::error::{Error, IoContext, Result};
use crate::sys::env::Env;
use crate::sys::files::write_if_changed;
use crate::sys::platform::Platform;
use crate::sys::process::{ask, rustc};
use crate::sys::template::fill;
use crate::sys::text::join;

/// The section that lists a program's lazy libraries: each soname, then its functions, then an
/// empty string. Each string ends with a NUL.
pub const SECTION: &str = ".gpu_build_lazy";

/// A shared library that is opened at the first call. Prebuilt records hold it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LazyLibrary {
    pub soname: String,
    /// Those that the objects use, each with its symbol's version if it has one.
    pub functions: BTreeMap<String, Option<String>>,
}

/// The stubs of one group.
pub struct Stubs<'a> {
    pub group: &'a str,
    /// Letters and digits that no other group of any program has. Each symbol's name has them, so
    /// that no other code gets a stub in place of the library that it links.
    pub owner: &'a str,
    pub libraries: &'a [LazyLibrary],
}

impl Stubs<'_> {
    /// The suffix that turns each function's name into its stub's.
    pub fn suffixes(&self) -> impl Iterator<Item = (String, String)> {
        let names = self.libraries.iter().flat_map(|library| library.functions.keys());
        names.map(|name| (name.clone(), format!("{OWNER_MARK}{}", self.owner)))
    }

    /// The C function that loads every library. It returns null, or a message that is never freed.
    pub fn loader(&self) -> String {
        format!("gpu_build_load_libraries_{}", self.owner)
    }

    /// Works in `folder`.
    pub fn compile(&self, target: &Platform, env: &Env, folder: &Path) -> Result<Vec<u8>> {
        let name = format!("gpu_build_lazy_{}", self.owner);
        let source = folder.join(&name).with_extension("rs");
        let object = source.with_extension("o");
        write_if_changed(&source, self.source(target)?)?;
        let mut rustc = rustc(target, env);
        rustc.args(["--crate-type=lib", "--emit=obj", "-Copt-level=2", "-Cpanic=abort"]);
        // The assembly's own labels must be in the same object as the Rust that names them.
        rustc.args(["-Ccodegen-units=1", "-Crelocation-model=pic", "-Cforce-unwind-tables"]);
        ask(rustc.arg(&source).arg("-o").arg(&object)).map_err(|said| {
            Error::compile(format!("rustc cannot compile the stubs for `lazy-libs`: {said}"))
        })?;
        std::fs::read(&object).cannot("read", &object)
    }

    fn source(&self, target: &Platform) -> Result<String> {
        let mut names = Vec::new();
        let mut add_name = |name: &str| format!("Name({})", super::add_string(&mut names, name));
        let mut libraries = Vec::new();
        let mut functions = Vec::new();
        for library in self.libraries {
            let soname = add_name(&library.soname);
            for (name, version) in &library.functions {
                let version = version.as_ref().map_or("None".into(), |it| format!("Some(c{it:?})"));
                functions.push(format!("function({soname}, {}, {version})", add_name(name)));
            }
            add_name("");
            libraries.push(soname);
        }
        let values = [
            ("section", SECTION.to_owned()),
            ("names_size", names.len().to_string()),
            ("names", format!("b\"{}\"", names.escape_ascii())),
            ("library_count", libraries.len().to_string()),
            ("libraries", join(libraries, ", ")),
            ("function_count", functions.len().to_string()),
            ("functions", join(functions, ",\n")),
            ("assembly", format!("{:?}", self.assembly(target)?)),
            ("group", format!("c{:?}", self.group)),
        ];
        let values = Vec::from_iter(values.iter().map(|(name, value)| (*name, value.as_str())));
        Ok(fill(include_str!("../../templates/lazy/stubs.rs.in"), &values))
    }

    fn assembly(&self, target: &Platform) -> Result<String> {
        let mut entries = entry(&self.loader(), "loader");
        for (index, (name, suffix)) in self.suffixes().enumerate() {
            if name.contains(|c: char| !c.is_alphanumeric() && !"_$.".contains(c)) {
                return Err(Error::config(format!("no stub can have the name {name:?}"))
                    .help("move its library from `lazy-libs` to `libs`"));
            }
            entries += &entry(&(name + &suffix), &format!("stub {index}"));
        }
        let processor = if target.is_aarch64() {
            include_str!("../../templates/lazy/aarch64.s")
        } else {
            include_str!("../../templates/lazy/x86_64.s")
        };
        let common = include_str!("../../templates/lazy/common.s");
        Ok(fill(common, &[("processor", processor), ("entries", &entries)]))
    }
}

/// A function that the program's other objects can call, and that a shared library does not export.
fn entry(name: &str, body: &str) -> String {
    let name = format!("\"{name}\"");
    format!(
        ".globl {name}\n.hidden {name}\n.type {name}, @function\n.p2align 4\n{name}:\n\
         .cfi_startproc\n{body}\n.cfi_endproc\n.size {name}, . - {name}\n"
    )
}

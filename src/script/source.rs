//! What the build script's own source says about the features, variables and files that it may depend on.
//!
//! It errs on the side of too many: a needless feature costs one more run of `prebuild`, and a
//! needless variable matters only to a user who happens to set it.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Component, Path, PathBuf};

use proc_macro2::{TokenStream, TokenTree};

use crate::sys::files::{children, file_name};

const FEATURE_PREFIX: &str = "CARGO_FEATURE_";
/// These lie elsewhere in every build, and the fingerprint has the files under them.
const FOLDER_VARIABLES: [&str; 2] = ["OUT_DIR", "CARGO_MANIFEST_DIR"];

/// Words with which a script asks how it was itself compiled, and the variable that has the answer.
const CONDITIONS: [(&str, &str); 2] = [
    (
        "windows unix consts target_arch target_env target_family target_feature target_os \
         target_pointer_width",
        "HOST",
    ),
    ("debug_assertions", "PROFILE"),
];

#[derive(Default)]
pub(super) struct ScriptSource {
    pub files: Vec<PathBuf>,
    identifiers: BTreeSet<String>,
    /// Its string literals, those of them that follow `feature =`, and those that `var` takes.
    strings: BTreeSet<String>,
    tested_features: BTreeSet<String>,
    read_variables: BTreeSet<String>,
}

impl ScriptSource {
    /// Of the running script, whose package is in `root`.
    pub fn read(root: &Path) -> Self {
        let files = files_of_this_program(root).unwrap_or_else(|| vec![root.join("build.rs")]);
        let mut source = Self::default();
        for file in &files {
            // What `include_str!` read need not be Rust.
            let text = fs::read_to_string(file).unwrap_or_default();
            source.add(text.trim_start_matches('\u{feff}').parse().unwrap_or_default(), "");
        }
        Self { files, ..source }
    }

    /// `caller` is the word before the brackets that hold the tokens.
    fn add(&mut self, tokens: TokenStream, caller: &str) {
        let mut last_word = String::new();
        for token in tokens {
            match token {
                TokenTree::Group(group) => self.add(group.stream(), &last_word),
                TokenTree::Ident(word) => {
                    last_word = word.to_string();
                    self.identifiers.insert(last_word.clone());
                }
                TokenTree::Punct(sign) if sign.as_char() == '=' => {}
                TokenTree::Punct(_) => last_word.clear(),
                TokenTree::Literal(literal) => {
                    if let syn::Lit::Str(text) = syn::Lit::new(literal) {
                        self.tested_features.extend((last_word == "feature").then(|| text.value()));
                        let is_read = matches!(caller, "var" | "var_os");
                        self.read_variables.extend(is_read.then(|| text.value()));
                        self.strings.insert(text.value());
                    }
                }
            }
        }
    }

    /// Only with the builder can a script have settings of its own.
    pub fn uses_builder(&self) -> bool {
        self.identifiers.contains("Build")
    }

    pub fn uses_probe(&self) -> bool {
        self.identifiers.contains("probe") || self.identifiers.contains("try_probe")
    }

    /// Those of the `declared` features that may change the settings, in the script or in `manifest`.
    pub fn features(&self, manifest: &str, declared: &[String]) -> BTreeSet<String> {
        let own = self.strings.iter().filter(|_| self.uses_builder()).map(String::as_str);
        let is_in_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
        let words = own.chain([manifest]).flat_map(|text| text.split(|c| !is_in_name(c)));
        let words = BTreeSet::from_iter(words);
        // The script then makes up the variables' names, or reads the whole list.
        let may_be_any = words.contains(FEATURE_PREFIX) || words.contains("CARGO_CFG_FEATURE");
        let may_matter = |feature: &&String| {
            let variable = format!("{FEATURE_PREFIX}{}", feature.to_uppercase().replace('-', "_"));
            let is_tested = self.uses_builder() && self.tested_features.contains(*feature);
            may_be_any || is_tested || words.contains(variable.as_str())
        };
        declared.iter().filter(may_matter).cloned().collect()
    }

    /// The files that it may take settings from, and the folders that it may list for sources: those
    /// of the package that its strings name. They start at `root`.
    pub fn paths(&self, root: &Path) -> BTreeSet<PathBuf> {
        let texts = self.strings.iter().filter(|_| self.uses_builder());
        // A string may also be a line for Cargo, a glob, or a format.
        let names = texts.filter_map(|text| text.rsplit('=').next()?.split(['*', '{']).next());
        let is_input = |path: &PathBuf| {
            let is_inside = path.components().all(|part| matches!(part, Component::Normal(_)));
            let is_cargos = path.extension() == Some("rs".as_ref()) || path.starts_with("target");
            let name = file_name(path);
            is_inside && !is_cargos && !name.is_empty() && !name.starts_with("Cargo.")
        };
        let paths = names.map(|name| PathBuf::from(name.trim_start_matches("./")));
        paths.filter(|path| is_input(path) && root.join(path).exists()).collect()
    }

    /// The variables from which it may take settings: its strings that look like their names.
    pub fn variables(&self) -> BTreeSet<String> {
        let is_name = |text: &&String| {
            text.starts_with(|c: char| c.is_ascii_uppercase())
                && text.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_')
        };
        let is_covered = |name: &&String| {
            FOLDER_VARIABLES.contains(&name.as_str())
                || name.starts_with(FEATURE_PREFIX)
                || *name == "CARGO_CFG_FEATURE"
        };
        let names = self.strings.iter().filter(is_name).chain(&self.read_variables);
        let mut names = BTreeSet::from_iter(names.filter(|name| !is_covered(name)).cloned());
        for (words, variable) in CONDITIONS {
            if words.split(' ').any(|word| self.identifiers.contains(word)) {
                names.insert(variable.to_owned());
            }
        }
        if self.uses_builder() { names } else { BTreeSet::new() }
    }
}

/// From the list that rustc leaves beside a program. Its paths start at the workspace.
fn files_of_this_program(root: &Path) -> Option<Vec<PathBuf>> {
    let folder = std::env::current_exe().ok()?.parent()?.to_owned();
    let list = children(&folder).into_iter().find(|file| file.extension() == Some("d".as_ref()))?;
    let text = fs::read_to_string(list).ok()?;
    let names = text.lines().filter_map(|line| line.strip_suffix(':'));
    let names = Vec::from_iter(names.map(|name| name.replace("\\ ", " ")));
    let main = names.first()?;
    let holds_main = |top: &&Path| top.join(main).starts_with(root) && top.join(main).is_file();
    let workspace = root.ancestors().find(holds_main)?;
    let files = names.iter().map(|name| workspace.join(name));
    // `cargo package` rewrites the manifest, whose settings are compared by themselves.
    Some(
        files
            .filter(|file| !file.ends_with("Cargo.toml") && !file.ends_with("clippy.toml"))
            .collect(),
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::text::join;

    #[test]
    fn features_and_variables_count_where_they_can_reach_the_settings() {
        let declared = ["a", "b-c", "wide"].map(String::from);
        for (script, manifest, features, variables) in [
            (r#"#[cfg(feature = "a")] run(); var("TILE");"#, "features = ['wide']", "", ""),
            ("run();", "defines = 'W=${CARGO_FEATURE_B_C:-0}'", "b-c", ""),
            (r#"if cfg!(any(feature = "a")) { Build::new().compile("wide") }"#, "", "a", ""),
            (r#"Build::new(); var("CARGO_FEATURE_WIDE"); flag("TILE_2")"#, "", "wide", "TILE_2"),
            (r#"Build::new(); format!("CARGO_FEATURE_{x}"); var("OUT_DIR")"#, "", "a b-c wide", ""),
            (r#"Build::new(); env::var("tile"); cfg!(windows)"#, "", "", "HOST tile"),
        ] {
            let mut source = ScriptSource::default();
            source.add(script.parse().unwrap(), "");
            assert_eq!(join(source.features(manifest, &declared), " "), features, "{script}");
            assert_eq!(join(source.variables(), " "), variables, "{script}");
        }
    }
}

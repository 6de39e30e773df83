//! One run of a build script: check the inputs, pick an output, copy its files, and tell Cargo.

use std::path::{Path, PathBuf};

use crate::cargo::Directives;
use crate::digest::{hash, hash_text};
use crate::download::{self, Pin};
use crate::env::Env;
use crate::error::{Error, Result};
use crate::files::write_if_changed;
use crate::index::{self, INDEX_FILE, Node, TARGETS_MARK, TEXTS_FILE};
use crate::inputs::Comparison;
use crate::inputs::places::Places;
use crate::manifest::Manifest;
use crate::select::{self, Choice};
use crate::targets::rust_array;
use crate::watch::Watch;
use crate::workspace;

/// Set by `cargo gpu-build prebuild` to a package's name and, after a space, any text that is new.
/// That package then acts as for a user who has set nothing, and downloads nothing.
pub const CHECK_VARIABLE: &str = "GPU_BUILD_PREBUILD_CHECK";
/// Where `cargo gpu-build` finds a script's reports, from `OUT_DIR`.
const REPORT_PATH: &str = "gpu-build/reports.json";
/// Set for rustc by a script that wrote a report. Without it, one in `OUT_DIR` is a leftover.
pub const REPORT_VARIABLE: &str = "GPU_BUILD_HAS_REPORT";

/// Writes the bindings and the kernels to `OUT_DIR`, and returns the lines for Cargo.
pub fn serve(env: &Env<'_>) -> Result<String> {
    with_folder(env, &|folder| folder.serve()).map_err(|error| {
        let name = env.untracked_text("CARGO_PKG_NAME").unwrap_or_default();
        let compile = format!(
            "turn on the feature `from-source` of {name} to compile the kernels, which takes a \
             CUDA toolkit"
        );
        let help = match &error.help {
            Some(help) => format!("{help}. Or {compile}"),
            None => {
                format!("{compile}. Its authors refresh the folder with `cargo gpu-build prebuild`")
            }
        };
        error.within(&format!("the prebuilt kernels of {name} do not serve this build")).help(&help)
    })
}

/// Fails unless the index is current for every group of this build's variant.
pub fn check(env: &Env<'_>) -> Result<()> {
    with_folder(env, &|folder| {
        let variant = select::variant(folder.index, env)?;
        let groups = Vec::from_iter(variant.get("groups").entries().iter().map(|entry| entry.0));
        folder.compare(variant, &groups, &mut Watch::new(folder.out_dir))?;
        folder.texts()
    })
    .map(drop)
}

fn with_folder(env: &Env<'_>, work: &dyn Fn(&Folder<'_>) -> Result<String>) -> Result<String> {
    let from_cargo = |name: &str| {
        let fault = || Error::usage(format!("{name} is not set, so this is not a build script"));
        env.untracked(name).map(PathBuf::from).ok_or_else(fault)
    };
    let root = &from_cargo("CARGO_MANIFEST_DIR")?;
    let out_dir = &from_cargo("OUT_DIR")?;
    let manifest = &Manifest::read(root)?;
    let Some(name) = &manifest.folder else {
        return Err(Error::usage("Cargo.toml has no `prebuilt` key".to_owned()).help(
            "add `prebuilt = \"prebuilt\"` to [package.metadata.gpu-build], and run `cargo \
             gpu-build prebuild`",
        ));
    };
    let path = &root.join(name);
    let text = index::read(path)?;
    let document = index::parse(&text)?;
    let places = Places { root, env };
    work(&Folder { places, out_dir, manifest, path, index: Node::top(&document) })
}

/// A package's prebuilt folder, and the build that it is to serve.
struct Folder<'a> {
    places: Places<'a>,
    out_dir: &'a Path,
    manifest: &'a Manifest,
    path: &'a Path,
    index: Node<'a>,
}

impl Folder<'_> {
    fn serve(&self) -> Result<String> {
        let env = self.places.env;
        let checked = env.get(CHECK_VARIABLE).unwrap_or_default();
        let is_check = checked.split(' ').next() == env.untracked_text("CARGO_PKG_NAME").as_deref();
        let is_skipped = select::is_skipped(env)? && !is_check;
        let variant = select::variant(self.index, env)?;
        let selection = select::selection(variant, env)?;

        let mut directives = Directives::default();
        let mut watch = Watch::new(self.out_dir);
        let comparison = self.compare(variant, &selection.get("groups").texts(), &mut watch);
        let choice = if is_skipped {
            // Nothing of such a build runs, and docs.rs has none of the variables of a real one.
            if let Err(error) = comparison {
                directives.warn(&format!("the bindings may be out of date: {}", error.message));
                watch.give_up();
            }
            select::placeholders(selection)
        } else {
            comparison?;
            select::kernels(self.index, variant, selection, env, is_check)?
        };
        self.write(&choice, is_check, &mut directives)?;
        self.export_includes(variant, &mut directives)?;

        for path in watch.finish(&self.out_dir.join("gpu-build"))? {
            directives.add("rerun-if-changed", &path.to_string_lossy());
        }
        for name in env.tracked() {
            directives.add("rerun-if-env-changed", &name);
        }
        Ok(directives.into_text())
    }

    fn compare(&self, variant: Node<'_>, groups: &[&str], watch: &mut Watch) -> Result<()> {
        for file in [self.places.root.join("Cargo.toml"), self.path.join(INDEX_FILE)] {
            let hash = hash_text(&std::fs::read(&file).unwrap_or_default());
            watch.input(file, &hash);
        }
        watch.path(self.path.to_owned());
        if let Some(manifest) = workspace::check(self.places.root)? {
            watch.path(manifest);
        }
        let mut comparison = Comparison::new(self.places, self.path, watch);
        comparison.settings(self.index.get("settings"), &self.manifest.settings);
        comparison.variant(variant);
        for name in groups {
            comparison.group(variant.get("groups").get(name));
        }
        comparison.finish()?;
        // gpu-build refuses a group with any damaged file, so the authors hear of it from every user.
        for name in groups {
            for (file, hash) in variant.get("groups").get(name).get("stored").entries() {
                index::load(self.path, file, hash.text())?;
            }
        }
        Ok(())
    }

    fn write(
        &self,
        choice: &Choice<'_>,
        is_check: bool,
        directives: &mut Directives,
    ) -> Result<()> {
        let output = self.index.get("outputs").item(choice.output);
        let kernels = self.index.get("kernels");
        for (name, id) in output.get("artifacts").entries() {
            if !(is_check && kernels.item(id).get("hosted").is_set()) {
                write_if_changed(&self.out_dir.join(name), &self.load(kernels.item(id))?)?;
            }
        }
        let texts = self.texts()?;
        let text_of = |key: &str| {
            let mut text = String::new();
            for range in output.get(key).items() {
                if let [start, end] = range.numbers()[..] {
                    text += texts.get(start..end).unwrap_or_default();
                }
            }
            text
        };
        let mut bindings = text_of("bindings");
        if !choice.images.is_empty() {
            bindings = bindings.replacen(TARGETS_MARK, &rust_array(&choice.images), 1);
            directives.add("archs", &choice.images.join(" "));
        }
        write_if_changed(&self.out_dir.join("gpu_build.rs"), bindings.as_bytes())?;
        // The file's time tells the command that the script ran, so it is written even if it is the same.
        let _ = std::fs::remove_file(self.out_dir.join(REPORT_PATH));
        write_if_changed(&self.out_dir.join(REPORT_PATH), text_of("report").as_bytes())?;
        directives.add("rustc-env", &format!("{REPORT_VARIABLE}=1"));

        for line in output.get("directives").texts() {
            let (key, value) = line.split_once('=').unwrap_or_default();
            directives.add(key, value);
        }
        for warning in &choice.warnings {
            directives.warn(warning);
        }
        Ok(())
    }

    fn texts(&self) -> Result<String> {
        let bytes = index::load(self.path, TEXTS_FILE, self.index.get("texts").text())?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// The content of a fatbin, a cubin or PTX, wherever it is kept.
    fn load(&self, kernel: Node<'_>) -> Result<Vec<u8>> {
        let path = kernel.get("path").text();
        let recorded = kernel.get("sha256").text();
        let Some(name) = kernel.get("hosted").text_if_set() else {
            return index::load(self.path, path, recorded);
        };
        let size = kernel.get("size").number() as u64;
        let pin = Pin { name, size, is_intact: &|bytes| hash(bytes) == recorded };
        match download::fetch(&pin, self.manifest.url.as_deref(), self.places.env) {
            Ok((_, bytes)) => Ok(bytes),
            Err(error) => Err(error.within(path)),
        }
    }

    /// Dependants read `export-include` as `DEP_NAME_INCLUDE`.
    fn export_includes(&self, variant: Node<'_>, directives: &mut Directives) -> Result<()> {
        let mut folders = Vec::new();
        for name in variant.get("export-include").texts() {
            let folder = self.places.path(name).filter(|folder| folder.is_dir());
            folders.push(folder.ok_or_else(|| Error::new(format!("{name} is missing")))?);
        }
        if folders.is_empty() {
            return Ok(());
        }
        if self.places.env.untracked("CARGO_MANIFEST_LINKS").is_none() {
            return Err(Error::usage("`export-include` needs a `links` key".to_owned()));
        }
        let list = std::env::join_paths(folders)
            .map_err(|cause| Error::usage(format!("`export-include`: {cause}")))?;
        directives.add("include", &list.to_string_lossy());
        Ok(())
    }
}

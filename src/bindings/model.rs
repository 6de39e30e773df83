//! What the bindings say about a group, apart from how they spell it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::Places;
use crate::arch::{Arch, ImageKind};
use crate::pipeline::install::{GroupOutput, ModuleOutput};
use crate::settings::{Group, Output, SourceFile};
use crate::sys::files::file_name;

#[derive(Debug)]
pub(super) struct GroupModel<'a> {
    pub name: &'a str,
    pub output: Output,
    pub is_skipped: bool,
    /// Whether it is a static library that the program has.
    pub is_linked: bool,
    /// The C function that loads its lazy libraries.
    pub loader: Option<String>,
    pub modules: Vec<ModuleModel<'a>>,
    /// Each once: the sources of a device-linked fatbin share a file.
    pub files: Vec<EmbeddedFile>,
}

/// A position in `GroupModel::files`.
#[derive(Clone, Copy, Debug)]
pub(super) struct FileId(pub usize);

#[derive(Debug, PartialEq)]
pub(super) struct EmbeddedFile {
    /// From `OUT_DIR`.
    pub path: PathBuf,
    pub size: u64,
}

#[derive(Debug)]
pub(super) struct ModuleModel<'a> {
    pub source: &'a SourceFile,
    /// The source's path, as far as it is the same in every build.
    pub path: String,
    /// The names of its images, the lowest first, and the file that holds that one.
    pub targets: Vec<String>,
    pub lowest: Option<FileId>,
    /// In the order in which the driver prefers them.
    pub images: Vec<(ImageKind, Arch, Option<FileId>)>,
    /// Each kernel's symbol, and whether each image has it.
    pub kernels: Vec<(String, Vec<bool>)>,
    /// By a kernel's symbol, the host function that stands for it in a typed static library.
    pub host_functions: BTreeMap<String, String>,
}

impl<'a> GroupModel<'a> {
    pub fn new(
        group: &'a Group,
        output: &GroupOutput,
        is_skipped: bool,
        places: &Places<'_>,
    ) -> Self {
        let mut model = Self {
            name: &group.name,
            output: group.output,
            is_skipped,
            is_linked: output.library.is_some(),
            loader: output.additions.loader.clone(),
            modules: Vec::new(),
            files: Vec::new(),
        };
        let nothing = ModuleOutput::default();
        for (index, source) in group.sources.iter().enumerate() {
            let built = output.modules.get(index).unwrap_or(&nothing);
            let host_functions = output.additions.host_functions.get(&source.stem);
            model.add(source, built, host_functions.cloned().unwrap_or_default(), places);
        }
        model
    }

    fn add(
        &mut self,
        source: &'a SourceFile,
        built: &ModuleOutput,
        host_functions: BTreeMap<String, String>,
        places: &Places<'_>,
    ) {
        let mut images = Vec::from_iter(built.images.iter().map(|(kind, arch, file)| {
            (*kind, *arch, file.as_ref().map(|file| self.embed(file, places.out_dir)))
        }));
        let targets = images.iter().map(|&(kind, arch, _)| arch.image(kind)).collect();
        let lowest = images.first().and_then(|&(.., file)| file);
        images.sort_by_key(|&(kind, arch, _)| (kind, Reverse(arch)));
        let kernel = |symbol: &String| {
            let has =
                |arch| built.kernels.get(arch).is_some_and(|all| all.binary_search(symbol).is_ok());
            (symbol.clone(), images.iter().map(|(_, arch, _)| has(arch)).collect())
        };
        let symbols = BTreeSet::from_iter(built.kernels.values().flatten());
        let kernels = symbols.into_iter().map(kernel).collect();
        let path = &source.path;
        let is_own = path.is_relative() && !places.root.join(path).starts_with(places.out_dir);
        let path = if is_own { path.display().to_string() } else { file_name(path).to_owned() };
        self.modules.push(ModuleModel {
            source,
            path,
            targets,
            lowest,
            images,
            kernels,
            host_functions,
        });
    }

    fn embed(&mut self, file: &Path, out_dir: &Path) -> FileId {
        let path = file.strip_prefix(out_dir).unwrap_or(file);
        if let Some(index) = self.files.iter().rposition(|known| known.path == path) {
            return FileId(index);
        }
        let size = file.metadata().map_or(0, |metadata| metadata.len());
        self.files.push(EmbeddedFile { path: path.to_owned(), size });
        FileId(self.files.len() - 1)
    }
}

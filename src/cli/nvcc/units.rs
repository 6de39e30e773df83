//! Divides the commands of a call's dry run by source, and has each source's write into a folder of
//! its own. Nothing reaches the caller's files before all has succeeded.

use std::path::Path;

use super::reason::Reason;
use super::tool_options::suits_host;
use crate::arch::{Arch, ImageKind};
use crate::engine::graph::Folder;
use crate::nvcc::compile::records_location;
use crate::nvcc::dryrun::{self, Transcript, WRITE_DEPFILE, WhyPlain, value};
use crate::nvcc::steps::{Tool, runs_host_compiler};
use crate::pipeline::verify::ImageTarget;
use crate::sys::files::resolve;

/// What nvcc would do for one source.
pub(super) struct Unit<'a> {
    pub source: &'a str,
    pub folder: Folder,
    pub transcript: Transcript,
    pub product: Output,
    pub depfile: Option<Output>,
    /// The images that the product must hold.
    pub images: Vec<ImageTarget>,
}

/// A file that the caller gets.
pub(super) struct Output {
    /// Its name in the unit's folder.
    pub made: &'static str,
    /// Where the caller wants it.
    pub path: String,
}

/// `transcript` is of a call that keeps its temporary files in `work`.
pub(super) fn split<'a>(
    transcript: &Transcript,
    sources: &[&'a str],
    work: &Folder,
    root: &Path,
) -> Result<Vec<Unit<'a>>, Reason> {
    let mut units = Vec::new();
    let mut rest = &transcript.commands[..];
    for (index, &source) in sources.iter().enumerate() {
        let next = sources.get(index + 1);
        let end = next.and_then(|next| rest.iter().position(|words| reads(words, next)));
        let (own, others) = rest.split_at(end.unwrap_or(rest.len()));
        rest = others;
        if !own.first().is_some_and(|words| reads(words, source)) {
            return Err(WhyPlain::NoOutput.into());
        }
        let folder = Folder { path: work.join(index.to_string()), records_location: false };
        let moved = |word: &String| word.replace(&work.arg(""), &folder.arg(""));
        let commands = own.iter().map(|words| words.iter().map(moved).collect()).collect();
        let own = Transcript { env: transcript.env.clone(), commands, remarks: String::new() };
        units.push(Unit::new(source, folder, own)?);
    }
    for Output { path, .. } in units.iter().flat_map(Unit::outputs) {
        let is_stdout = path == "-";
        let is_source = sources.iter().any(|source| is_same(root, source, path));
        if is_stdout || is_source || !can_replace(&root.join(path)) {
            return Err(Reason::Output(path.clone()));
        }
    }
    Ok(units)
}

impl<'a> Unit<'a> {
    fn new(
        source: &'a str,
        mut folder: Folder,
        mut transcript: Transcript,
    ) -> Result<Self, Reason> {
        let commands = &mut transcript.commands;
        let depfile = commands.extract_if(.., |words| words[0] == WRITE_DEPFILE).last();
        let depfile = depfile.map(|words| Output { made: "out.d", path: words[1].clone() });
        for words in commands.iter().filter(|words| runs_host_compiler(words)) {
            if let Some(word) = words[1..].iter().find(|word| !suits_host(word)) {
                return Err(Reason::HostOption(word.clone()));
            }
        }
        let words = commands.iter().flatten();
        folder.records_location = words.map(String::as_str).any(records_location);
        let (last, product) = redirect_product(commands, &folder).ok_or(WhyPlain::NoOutput)?;
        let images = images(&commands[..=last])?;
        Ok(Self { source, folder, transcript, product, depfile, images })
    }

    /// In the order in which nvcc writes them.
    pub fn outputs(&self) -> impl Iterator<Item = &Output> {
        self.depfile.iter().chain([&self.product])
    }
}

/// Whether this command's input is `source`, which nvcc puts before `-o`.
fn reads(words: &[String], source: &str) -> bool {
    runs_host_compiler(words) && matches!(words, [.., input, _, _] if input == source)
}

/// Has the first command that writes outside `folder` write inside it. Returns its place too.
fn redirect_product(commands: &mut [Vec<String>], folder: &Folder) -> Option<(usize, Output)> {
    let prefix = folder.arg("");
    let (place, option, output) = commands.iter().enumerate().find_map(|(place, words)| {
        let (option, made) = match Tool::of(words)? {
            Tool::HostCompiler => ("-o", "out.o"),
            Tool::Fatbinary => ("--create", "out.fatbin"),
            Tool::Ptxas => ("-o", "out.cubin"),
            Tool::Cicc => ("-o", "out.ptx"),
            _ => return None,
        };
        let path = value(words, option).filter(|path| !path.starts_with(&prefix))?;
        Some((place, option, Output { made, path: path.to_owned() }))
    })?;
    let (own, later) = commands[place..].split_first_mut()?;
    let inside = folder.arg(output.made);
    match own.iter().position(|word| word == option) {
        Some(at) => own[at + 1].clone_from(&inside),
        None => {
            *own.iter_mut().find(|word| word.starts_with(option))? = format!("{option}={inside}")
        }
    }
    // Only a check of the PTX can follow.
    for words in later {
        *words.last_mut().filter(|input| **input == output.path)? = inside.clone();
    }
    Some((place, output))
}

/// The images that the last of these commands puts in its output.
fn images(commands: &[Vec<String>]) -> Result<Vec<ImageTarget>, WhyPlain> {
    let makes_images = |words: &&Vec<String>| {
        matches!(Tool::of(words), Some(Tool::Fatbinary | Tool::Ptxas | Tool::Cicc))
    };
    let words = commands.iter().rfind(makes_images).ok_or(WhyPlain::NoOutput)?;
    let lone = |kind| Some(vec![(kind, value(words, "-arch")?.parse::<Arch>().ok()?)]);
    let images = match Tool::of(words) {
        Some(Tool::Cicc) => lone(ImageKind::Ptx),
        Some(Tool::Ptxas) => lone(ImageKind::Cubin),
        _ => words
            .iter()
            .filter(|word| word.starts_with("--image"))
            .map(|word| image(word))
            .collect(),
    };
    images.ok_or_else(|| dryrun::unknown(&words.join(" ")))
}

/// Reads fatbinary's `--image3=kind=elf,sm=90a,file=k.cubin`.
fn image(option: &str) -> Option<ImageTarget> {
    let (kind, rest) = option.strip_prefix("--image3=kind=")?.split_once(",sm=")?;
    let kind = match kind {
        "elf" => ImageKind::Cubin,
        "ptx" => ImageKind::Ptx,
        "nvvm" => ImageKind::Lto,
        _ => return None,
    };
    Some((kind, rest.split_once(',')?.0.parse().ok()?))
}

/// Whether renaming a file to `path` does what writing to it would. That is not so for a link or for
/// `/dev/null`, and nvcc makes no folders.
pub(super) fn can_replace(path: &Path) -> bool {
    match path.symlink_metadata() {
        Ok(metadata) => metadata.is_file(),
        Err(_) => {
            let names_folder = path.as_os_str().as_encoded_bytes().ends_with(b"/");
            !names_folder && path.parent().is_some_and(Path::is_dir)
        }
    }
}

fn is_same(root: &Path, a: &str, b: &str) -> bool {
    let real = |path| resolve(&root.join(path));
    real(a) == real(b)
}

//! The packages of NVIDIA's that a wheel has pip install, from its `Requires-Dist`.

use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use super::nvidia::{Format, LibraryName};
use crate::error::{IoContext, Result};
use crate::sys::text::number_after;

/// The description, which can be long, follows the headers.
const MAX_HEADERS: u64 = 4 << 20;
/// The package whose extras stand for the others: `cuda-toolkit[cublas]`.
const TOOLKIT: &str = "cuda-toolkit";

#[derive(Debug, Default)]
pub struct Requirements(Vec<Requirement>);

#[derive(Debug)]
pub struct Requirement {
    /// In lower case and with hyphens, as pip compares names.
    pub name: String,
    own_extras: Vec<String>,
    versions: String,
    /// The extra of the wheel that asks for it, if only one does.
    pub extra: Option<String>,
    /// The system that it is limited to.
    format: Option<Format>,
}

impl Requirements {
    pub fn read(&mut self, metadata: &Path) -> Result<()> {
        let file = std::fs::File::open(metadata).cannot("read", metadata)?;
        for line in BufReader::new(file.take(MAX_HEADERS)).split(b'\n') {
            let line = line.cannot("read", metadata)?;
            if line.is_empty() || line == b"\r" {
                break;
            }
            let line = String::from_utf8_lossy(&line).to_lowercase();
            self.0.extend(line.strip_prefix("requires-dist:").map(Requirement::parse));
        }
        Ok(())
    }

    /// The requirement that installs `library`. One that needs no extra comes first.
    pub fn installing(&self, library: &LibraryName, format: Format) -> Option<&Requirement> {
        let fitting = self.0.iter().filter(|one| one.format.is_none_or(|own| own == format));
        fitting.filter(|one| one.installs(library)).min_by_key(|one| one.extra.is_some())
    }

    /// Whether any requirement has this package, in any version.
    pub fn has(&self, package: &str) -> bool {
        self.0.iter().any(|one| one.is_for(package))
    }
}

impl Requirement {
    /// Reads `name[extras] versions ; markers`, in lower case.
    fn parse(line: &str) -> Self {
        let (wanted, markers) = line.split_once(';').unwrap_or((line, ""));
        let wanted = wanted.replace(' ', "");
        let is_in_name = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        let (name, rest) = wanted.split_at(wanted.find(|c| !is_in_name(c)).unwrap_or(wanted.len()));
        let (extras, versions) =
            rest.strip_prefix('[').and_then(|rest| rest.split_once(']')).unwrap_or(("", rest));
        let markers = markers.replace(' ', "").replace('\'', "\"");
        let extra = markers.split_once("extra==\"").and_then(|(_, rest)| rest.split_once('"'));
        let format = match (markers.contains("==\"linux"), markers.contains("==\"win")) {
            (true, false) => Some(Format::Elf),
            (false, true) => Some(Format::Pe),
            _ => None,
        };
        Self {
            name: name.replace(['_', '.'], "-"),
            own_extras: extras.split(',').map(String::from).collect(),
            versions: versions.to_owned(),
            extra: extra.map(|(extra, _)| extra.to_owned()),
            format,
        }
    }

    /// Its name without any `-cu12`, and that number.
    fn split_name(&self) -> (&str, Option<u32>) {
        let split = self.name.rsplit_once("-cu");
        let split = split.and_then(|(name, major)| Some((name, Some(major.parse().ok()?))));
        split.unwrap_or((&self.name, None))
    }

    fn is_for(&self, package: &str) -> bool {
        let short = package.trim_start_matches("nvidia-").trim_start_matches("cuda-");
        let extra = if short == "runtime" { "cudart" } else { short };
        let has_extra = self.own_extras.iter().any(|own| own == extra || own == "all");
        self.split_name().0 == package || (self.name == TOOLKIT && has_extra)
    }

    /// The major release of CUDA. Packages with none in their names began with CUDA 13.
    fn cuda_major(&self) -> Option<u32> {
        if self.name != TOOLKIT {
            return self.split_name().1.or(Some(13));
        }
        number_after(&self.versions, "=")?.split('.').next()?.parse().ok()
    }

    fn installs(&self, library: &LibraryName) -> bool {
        let majors = self.cuda_major().zip(library.cuda_major());
        !library.is_renamed
            && library.family.package.is_some_and(|package| self.is_for(package))
            && majors.is_none_or(|(own, wanted)| own == wanted)
    }

    /// Where in site-packages it may put the libraries of `package`.
    pub fn folders(&self, package: &str) -> Vec<String> {
        let own = package.trim_start_matches("nvidia-").replace('-', "_");
        let shared = self.cuda_major().filter(|&major| major >= 13);
        let mut folders = Vec::from_iter(shared.map(|major| format!("nvidia/cu{major}/lib")));
        if shared.is_none() || self.split_name().1.is_some() {
            folders.push(format!("nvidia/{own}/lib"));
        }
        folders
    }
}

//! The index of a prebuilt folder: finished results, so that gpu-build-prebuilt works nothing out again.
//!
//! Each variant's build script adds to a `Draft`, which the command then writes into the folder.

pub mod format;
pub mod inputs;
mod texts;

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use gpu_build_prebuilt::shared;
use serde::{Deserialize, Serialize};

use self::format::{Index, KernelFile, Output};
use self::texts::Texts;
use super::record::Record;
use crate::error::{Error, IoContext, Result};
use crate::sys::digest::Digest;
use crate::sys::files::write_if_changed;

const DRAFT_FILE: &str = "index.json";

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Draft {
    pub index: Index,
    texts: Texts,
}

impl Draft {
    /// What the scripts have left in the folder `work` so far.
    pub fn load(work: &Path) -> Result<Self> {
        let Ok(json) = fs::read(work.join(DRAFT_FILE)) else { return Ok(Self::default()) };
        serde_json::from_slice(&json).map_err(|cause| {
            Error::input(format!("cannot read the index that the build script made: {cause}"))
                .help("install the cargo-gpu-build of the gpu-build version that the crate uses")
        })
    }

    pub fn save(&self, work: &Path) -> Result<()> {
        let json = serde_json::to_vec(self).map_err(|cause| Error::io(cause.to_string()))?;
        write_if_changed(&work.join(DRAFT_FILE), json)
    }

    /// Returns its position, which is that of an equal one if there is one.
    pub fn add_output(
        &mut self,
        bindings: &str,
        report: &str,
        directives: Vec<String>,
        artifacts: BTreeMap<String, usize>,
    ) -> usize {
        let (bindings, report) = (self.texts.add(bindings), self.texts.add(report));
        let output = Output { bindings, report, directives, artifacts };
        let outputs = &mut self.index.outputs;
        outputs.iter().position(|known| *known == output).unwrap_or_else(|| {
            outputs.push(output);
            outputs.len() - 1
        })
    }

    /// The same for `artifact`, which is a copy of one of the record's files.
    pub fn add_kernel(&mut self, artifact: &Path, record: &Record) -> Result<usize> {
        let bytes = fs::read(artifact).cannot("read", artifact)?;
        let hash = Digest::of(&bytes).to_string();
        let Some((file, _)) = record.files.iter().find(|(_, recorded)| **recorded == hash) else {
            let message = format!("{} is no file of the prebuilt folder", artifact.display());
            return Err(Error::verify(message).help("please report it"));
        };
        let path = format!("{}/{file}", record.name);
        let kernels = &mut self.index.kernels;
        Ok(kernels.iter().position(|known| known.path == path).unwrap_or_else(|| {
            let hosted = record.hosted.contains_key(file).then_some(hash);
            let size = bytes.len() as u64;
            kernels.push(KernelFile { path, sha256: shared::hash(&bytes), size, hosted });
            kernels.len() - 1
        }))
    }

    /// Writes its two files into the prebuilt `folder`. The index holds the other's hash, so half of
    /// a write serves nobody.
    #[cfg(feature = "cli")]
    pub fn publish(mut self, folder: &Path) -> Result<()> {
        self.index.texts = shared::hash(self.texts.all.as_bytes());
        let text = toml::to_string(&self.index).map_err(|cause| Error::io(cause.to_string()))?;
        let head =
            "# Written by `cargo gpu-build prebuild`, for gpu-build-prebuilt. Do not edit.\n";
        write_if_changed(&folder.join(shared::TEXTS_FILE), &self.texts.all)?;
        write_if_changed(
            &folder.join(shared::INDEX_FILE),
            format!("{head}{}", shared::with_checksum(&text)?),
        )
    }
}

//! A store of results by content, safe for any number of builds at once.
//!
//! Every file is written under a temporary name and renamed, and is checked against its hash
//! when read. So a damaged, half-written or evicted file is a miss, and no lock is needed.

mod evict;
mod records;

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::SystemTime;

pub(crate) use self::records::Outputs;
use crate::error::{IoContext, Result};
use crate::sys::digest::Digest;
use crate::sys::env::Env;
use crate::sys::files::{children, file_name, replace};
use crate::sys::text::parse_size;

/// Changes whenever a key or a record changes its meaning; older folders are then never read.
const VERSION_FOLDER: &str = "steps-v2";
const DEFAULT_LIMIT: u64 = 5_000_000_000;

/// A cache folder.
#[derive(Debug)]
pub struct Store {
    folder: PathBuf,
    /// The size that it is trimmed to, in bytes.
    pub limit: u64,
    /// A shared store that cannot be written to, but may have entries.
    read_only: Option<Box<Store>>,
    grew: AtomicBool,
    lost_writes: AtomicBool,
}

impl Store {
    /// The store in `folder`, which need not exist yet.
    pub(crate) fn new(folder: &Path, limit: u64) -> Self {
        Self {
            folder: folder.join(VERSION_FOLDER),
            limit,
            read_only: None,
            grew: AtomicBool::new(false),
            lost_writes: AtomicBool::new(false),
        }
    }

    /// The store that all builds share; `None` if it is switched off or has no place.
    pub fn shared(env: &Env) -> Result<Option<Self>> {
        let setting = |name: &str| env.untracked_text(name);
        let limit = setting("GPU_BUILD_CACHE_SIZE").map(|text| parse_size(&text)).transpose();
        let limit =
            limit.map_err(|error| error.within("GPU_BUILD_CACHE_SIZE"))?.unwrap_or(DEFAULT_LIMIT);
        let is_off = |value: &Path| {
            ["off", "0", "false", "no"]
                .iter()
                .any(|off| value.as_os_str().eq_ignore_ascii_case(off))
        };
        let folder = match env.path("GPU_BUILD_CACHE") {
            Some(value) if is_off(&value) => None,
            Some(folder) => std::path::absolute(folder).ok(),
            None => env.home().map(|home| home.join("cache")),
        };
        Ok(folder.map(|folder| Self::new(&folder, limit)))
    }

    /// The folder that the user knows it by.
    pub fn location(&self) -> &Path {
        self.folder.parent().unwrap_or(&self.folder)
    }

    /// Removes the entries of every version, and nothing else in the folder.
    pub fn clear(&self) -> Result<()> {
        let is_ours = |path: &PathBuf| {
            let version = file_name(path).strip_prefix("steps-v").unwrap_or_default();
            !version.is_empty() && version.bytes().all(|b| b.is_ascii_digit()) && path.is_dir()
        };
        let mut ours = children(self.location()).into_iter().filter(is_ours);
        ours.try_for_each(|path| fs::remove_dir_all(&path).cannot("remove", &path))
    }

    /// `shared` if it can be written to. Otherwise this store, which also reads from `shared`.
    pub(crate) fn unless_writable(self, shared: Option<Self>) -> Self {
        let readme =
            |file: &mut File| file.write_all(b"gpu-build's cache. It is safe to delete.\n");
        match shared {
            Some(shared) if replace(&shared.folder.join("README"), readme).is_ok() => shared,
            shared => Self { read_only: shared.map(Box::new), ..self },
        }
    }

    /// A warning if something could not be stored, as on a full disk.
    pub(crate) fn warning(&self) -> Option<String> {
        let (lost, folder) = (self.lost_writes.load(Ordering::Relaxed), self.location().display());
        lost.then(|| format!("could not write to the cache in {folder}; is its disk full?"))
    }

    /// The text stored under `key`.
    pub(crate) fn record(&self, key: Digest) -> Option<String> {
        let text = io::read_to_string(self.open("records", key)?).ok()?;
        let (checksum, body) = text.split_once('\n')?;
        (Digest::parse(checksum)? == Digest::of_all([key.as_ref(), body.as_bytes()]))
            .then(|| body.to_owned())
    }

    pub(crate) fn put_record(&self, key: Digest, body: &str) {
        let text = format!("{}\n{body}", Digest::of_all([key.as_ref(), body.as_bytes()]));
        self.account(replace(&self.path("records", key), |file| {
            file.write_all(text.as_bytes()).map(|()| text.len() as u64)
        }));
    }

    /// Stores the file at `path`, whose content has this digest.
    pub(crate) fn put_file(&self, digest: Digest, path: &Path) {
        self.account(replace(&self.path("files", digest), |file| {
            io::copy(&mut File::open(path)?, file)
        }));
    }

    /// Copies a stored file to `to`. False if it is missing or damaged.
    pub(crate) fn fetch(&self, digest: Digest, to: &Path) -> bool {
        let Some(mut stored) = self.open("files", digest) else { return false };
        let copy = |file: &mut File| match Digest::copy(&mut stored, file)? {
            (actual, _) if actual == digest => Ok(()),
            _ => Err(io::ErrorKind::InvalidData.into()),
        };
        replace(to, copy).is_ok()
    }

    /// Opens an entry, and marks it as just used.
    fn open(&self, kind: &str, digest: Digest) -> Option<File> {
        let path = self.path(kind, digest);
        let Ok(file) = File::options().read(true).write(cfg!(windows)).open(&path) else {
            return File::open(self.read_only.as_ref()?.path(kind, digest)).ok();
        };
        let _ = file.set_modified(SystemTime::now());
        Some(file)
    }

    fn path(&self, kind: &str, digest: Digest) -> PathBuf {
        let hex = digest.to_string();
        self.folder.join(kind).join(&hex[..1]).join(&hex[1..])
    }

    fn account(&self, written: io::Result<u64>) {
        match written {
            Ok(bytes) => self.note_growth(bytes),
            Err(_) => self.lost_writes.store(true, Ordering::Relaxed),
        }
    }
}

//! Fetches the files that a package keeps at its `prebuilt-url`.
//!
//! They lie in `<home>/prebuilt`, once for each machine. A file gets its name only once its hash is
//! right, and is checked again whenever it is read.

mod curl;
#[cfg(test)]
#[cfg(unix)]
mod tests;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use self::curl::{Failure, FailureKind};
use crate::env::Env;
use crate::error::{Error, Result};
use crate::files::write_if_changed;
use crate::network::{Network, is_offline};
use crate::url;

const MIRROR_VARIABLE: &str = "GPU_BUILD_PREBUILT_URL";
/// The pause before a retry doubles from the first of these up to the second.
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

/// What has failed in this process, by the address of a file or of a stalled server. A build may
/// ask several times, and should wait only once.
static FAILED: Mutex<Vec<(String, Failure)>> = Mutex::new(Vec::new());

/// A file as its package pins it.
pub struct Pin<'a> {
    /// Its name on the server, and among the downloads.
    pub name: &'a str,
    /// In bytes.
    pub size: u64,
    /// Whether some content has the recorded hash.
    pub is_intact: &'a dyn Fn(&[u8]) -> bool,
}

/// The address of a folder of files that are named by their hashes.
pub struct Server(String);

impl Server {
    /// Fails unless curl can take a file's name after `url`.
    pub fn parse(url: &str) -> Result<Self> {
        let url = url.trim();
        let scheme = url.split_once("://").map(|(scheme, _)| scheme.to_ascii_lowercase());
        if !matches!(scheme.as_deref(), Some("https" | "http" | "file")) || url.contains(['?', '#'])
        {
            let shown = url::public(url);
            return Err(Error::usage(format!("{shown:?} is not the URL of a folder"))
                .help("start it with https://, http:// or file://, and leave out any `?` or `#`"));
        }
        Ok(Self(url.trim_end_matches('/').replace(' ', "%20")))
    }

    fn url_of(&self, pin: &Pin<'_>) -> String {
        format!("{}/{}", self.0, pin.name)
    }

    fn get(&self, pin: &Pin<'_>, env: &Env<'_>) -> Result<Vec<u8>, Failure> {
        let is_local = self.0.to_ascii_lowercase().starts_with("file:");
        if !is_local && is_offline(env) {
            let cause = "it has not been fetched, and Cargo is offline".to_owned();
            return Err(Failure { kind: FailureKind::Other, cause });
        }
        let url = self.url_of(pin);
        let failed = || FAILED.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, failure)) = failed().iter().find(|(key, _)| *key == self.0 || *key == url) {
            return Err(failure.clone());
        }
        get_with_retries(&url, pin, env).inspect_err(|failure| {
            let key = if failure.kind == FailureKind::Stalled { &self.0 } else { &url };
            failed().push((key.clone(), failure.clone()));
        })
    }
}

fn get_with_retries(url: &str, pin: &Pin<'_>, env: &Env<'_>) -> Result<Vec<u8>, Failure> {
    let network = Network::from_env(env);
    let mut pause = FIRST_PAUSE;
    for _ in 0..network.retries {
        match curl::get(url, pin, &network, env) {
            Err(failure) if failure.kind == FailureKind::Transient => std::thread::sleep(pause),
            result => return result,
        }
        pause = LONGEST_PAUSE.min(pause * 2);
    }
    curl::get(url, pin, &network, env)
}

/// The place and the content of a file, fetched if need be. `url` is the package's `prebuilt-url`.
pub fn fetch(pin: &Pin<'_>, url: Option<&str>, env: &Env<'_>) -> Result<(PathBuf, Vec<u8>)> {
    let home = env.home().ok_or_else(|| {
        Error::usage("there is no home folder for downloads".to_owned()).help("set GPU_BUILD_HOME")
    })?;
    let folder = home.join("prebuilt");
    let path = folder.join(pin.name);
    let kept = || fs::read(&path).ok().filter(|bytes| (pin.is_intact)(bytes));
    if let Some(bytes) = kept() {
        return Ok((path, bytes));
    }
    let servers = servers(url, env)?;
    // The lock only saves a second download: the rename is safe without it.
    let lock = fs::create_dir_all(&folder).and_then(|()| File::create(path.with_extension("lock")));
    let lock = lock.map_err(|cause| Error::io("write to", &folder, &cause))?;
    let _ = lock.lock();
    if let Some(bytes) = kept() {
        return Ok((path, bytes));
    }
    let mut causes = Vec::new();
    let mut kinds = Vec::new();
    for server in servers {
        match server.get(pin, env) {
            Ok(bytes) => return write_if_changed(&path, &bytes).map(|()| (path, bytes)),
            Err(Failure { kind, cause }) => {
                let url = server.url_of(pin);
                causes.push(format!(
                    "{}: {}",
                    url::public(&url),
                    url::hide_secrets_of(&url, &cause)
                ));
                kinds.push(kind);
            }
        }
    }
    Err(Error::new(format!("cannot download {}", causes.join("; nor ")))
        .help(&advice(&kinds, &path)))
}

/// `path` is where the file belongs.
fn advice(failures: &[FailureKind], path: &Path) -> String {
    let by_hand = format!("get the file in another way and save it as {}", path.display());
    if failures.contains(&FailureKind::NoCurl) {
        format!("install curl, as with `apt-get install curl`, or {by_hand}")
    } else if failures.contains(&FailureKind::Certificate) {
        format!(
            "install your system's CA certificates, or set CARGO_HTTP_CAINFO to a file with the \
             server's authority, or {by_hand}"
        )
    } else {
        format!(
            "run `cargo gpu-build fetch` where the file can be reached, or set {MIRROR_VARIABLE} \
             to a mirror"
        )
    }
}

/// In the order in which they are tried.
fn servers(url: Option<&str>, env: &Env<'_>) -> Result<Vec<Server>> {
    let mut servers = Vec::new();
    if let Some(mirror) = env.get(MIRROR_VARIABLE) {
        servers.push(Server::parse(&mirror).map_err(|error| error.within(MIRROR_VARIABLE))?);
    }
    if let Some(url) = url {
        servers.push(Server::parse(url).map_err(|error| error.within("`prebuilt-url`"))?);
    }
    if servers.is_empty() {
        let message = "it is not in the package, which has no `prebuilt-url`".to_owned();
        return Err(
            Error::usage(message).help(&format!("set {MIRROR_VARIABLE} to where its files are"))
        );
    }
    Ok(servers)
}

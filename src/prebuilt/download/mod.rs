//! Fetches the files that a package keeps at its `prebuilt-url`, with the user's own curl.
//!
//! They lie in `<home>/prebuilt/<hash>`, once for each machine. A file gets that name only once its
//! hash is right, and is checked again whenever it is read.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Mutex;

use crate::error::{Error, IoContext, Result};
use crate::pinned::is_offline;
use crate::sys::digest::Digest;
use crate::sys::env::Env;
use crate::sys::files::Scratch;
use crate::sys::sync::Locked;
use crate::sys::url;

const MIRROR_VARIABLE: &str = "GPU_BUILD_PREBUILT_URL";
/// Cargo's own default for `CARGO_HTTP_TIMEOUT`.
const PATIENCE_SECONDS: u32 = 30;
/// In bytes a second. A server that is slower for all of that time has stalled.
const LOWEST_SPEED: &str = "1000";
const CURL_TIMED_OUT: i32 = 28;
const CURL_FILE_TOO_LARGE: i32 = 63;

/// What has failed in this process, by the address of a file or of a stalled server. A build asks
/// several times, and should wait only once.
static FAILED: Mutex<BTreeMap<String, String>> = Mutex::new(BTreeMap::new());

/// A file as its record pins it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pin {
    pub hash: Digest,
    pub size: u64,
}

/// The address of a folder of files that are named by their hashes.
pub(crate) struct Server(String);

impl Server {
    pub fn parse(url: &str) -> Result<Self> {
        let url = url.trim();
        let scheme = url.split_once("://").map(|(scheme, _)| scheme.to_ascii_lowercase());
        if !matches!(scheme.as_deref(), Some("https" | "http" | "file")) || url.contains(['?', '#'])
        {
            let shown = url::public(url);
            return Err(Error::config(format!("{shown:?} is not the URL of a folder"))
                .help("start it with https://, http:// or file://, and leave out any `?` or `#`"));
        }
        Ok(Self(url.trim_end_matches('/').replace(' ', "%20")))
    }

    fn is_local(&self) -> bool {
        self.0.to_ascii_lowercase().starts_with("file:")
    }

    /// Writes the file to `to`. `Err` names the address, and what went wrong.
    fn get(&self, pin: Pin, to: &Path, env: &Env) -> Result<(), String> {
        let url = format!("{}/{}", self.0, pin.hash);
        let failed_before =
            [&self.0, &url].iter().find_map(|key| FAILED.locked().get(*key).cloned());
        let cause = if !self.is_local() && is_offline(env) {
            "it has not been fetched, and Cargo is offline".to_owned()
        } else if let Some(cause) = failed_before {
            cause
        } else {
            let Err(failure) = curl(&url, pin, to, env) else { return Ok(()) };
            let (key, cause) = match failure {
                Failure::Stalled(cause) => (&self.0, cause),
                Failure::Other(cause) => (&url, cause),
            };
            FAILED.locked().insert(key.clone(), cause.clone());
            cause
        };
        Err(format!("{}: {}", url::public(&url), url::hide_secrets_of(&url, &cause)))
    }
}

/// The place and the content of a file, fetched if need be. `url` is the package's `prebuilt-url`.
pub(crate) fn fetch(pin: Pin, url: Option<&str>, env: &Env) -> Result<(PathBuf, Vec<u8>)> {
    let home = env.home().ok_or_else(|| {
        Error::config("there is no home folder for downloads").help("set GPU_BUILD_HOME")
    })?;
    let folder = home.join("prebuilt");
    let path = folder.join(pin.hash.to_string());
    let kept = || fs::read(&path).ok().filter(|bytes| Digest::of(bytes) == pin.hash);
    if let Some(bytes) = kept() {
        return Ok((path, bytes));
    }
    let servers = servers(url, env)?;
    let scratch = Scratch::new(&folder)?;
    // The lock only saves a second download: the rename is safe without it.
    let lock = File::create(path.with_extension("lock")).cannot("write to", &folder)?;
    let _ = lock.lock();
    if let Some(bytes) = kept() {
        return Ok((path, bytes));
    }
    let partial = scratch.path().join("download");
    let mut failures = Vec::new();
    for server in servers {
        match server.get(pin, &partial, env) {
            Ok(()) => {
                let bytes = fs::read(&partial).cannot("read", &partial)?;
                fs::rename(&partial, &path).cannot("create", &path)?;
                return Ok((path, bytes));
            }
            Err(failure) => failures.push(failure),
        }
    }
    Err(Error::io(format!("cannot download {}", failures.join("; nor "))).help(format!(
        "run `cargo gpu-build fetch` where the file can be reached, or set {MIRROR_VARIABLE} to a \
         mirror"
    )))
}

/// In the order in which they are tried.
fn servers(url: Option<&str>, env: &Env) -> Result<Vec<Server>> {
    let mut servers = Vec::new();
    if let Some(mirror) = env.get(MIRROR_VARIABLE) {
        servers.push(Server::parse(&mirror).map_err(|error| error.within(MIRROR_VARIABLE))?);
    }
    if let Some(url) = url {
        servers.push(Server::parse(url).map_err(|error| error.within("`prebuilt-url`"))?);
    }
    if servers.is_empty() {
        return Err(Error::config("it is not in the package, which has no `prebuilt-url`")
            .help(format!("set {MIRROR_VARIABLE} to where its files are")));
    }
    Ok(servers)
}

enum Failure {
    Stalled(String),
    Other(String),
}

fn curl(url: &str, pin: Pin, to: &Path, env: &Env) -> Result<(), Failure> {
    let io_failure = |cause: std::io::Error| Failure::Other(cause.to_string());
    let program = env.program("curl").ok_or(Failure::Other("curl is not on PATH".into()))?;
    let patience = env.untracked_text("CARGO_HTTP_TIMEOUT").and_then(|text| text.parse().ok());
    let patience = patience.filter(|&seconds| seconds > 0).unwrap_or(PATIENCE_SECONDS).to_string();
    let mut file = File::create(to).map_err(io_failure)?;
    let mut command = Command::new(program);
    command
        .args(["--fail", "--silent", "--show-error", "--globoff"])
        .args(["--location", "--proto-redir", "=http,https"])
        .args(["--connect-timeout", &patience, "--speed-time", &patience])
        .args(["--speed-limit", LOWEST_SPEED, "--max-filesize", &pin.size.to_string()])
        .args(["--output", "-", "--url", url]);
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().map_err(io_failure)?;
    // curl's own limit works only if the server states a length. One byte more shows an excess.
    let mut body = child.stdout.take().expect("it was piped").take(pin.size.saturating_add(1));
    let copied = Digest::copy(&mut body, &mut file);
    if !copied.as_ref().is_ok_and(|&(_, size)| size <= pin.size) {
        let _ = child.kill();
    }
    let exit = child.wait_with_output().map_err(io_failure)?;
    let (hash, size) = copied.map_err(io_failure)?;
    let said = String::from_utf8_lossy(&exit.stderr);
    let said = said.lines().next().map_or(exit.status.to_string(), str::to_owned);

    let recorded = pin.size;
    let cause = if size > recorded || exit.status.code() == Some(CURL_FILE_TOO_LARGE) {
        format!("it is larger than the recorded {recorded} bytes")
    } else if hash == pin.hash {
        return Ok(());
    } else if exit.status.code() == Some(CURL_TIMED_OUT) {
        return Err(Failure::Stalled(format!("the server stalled for {patience} s ({said})")));
    } else if size == 0 && !exit.status.success() {
        said
    } else if size < recorded {
        format!("it is cut short, at {size} of the recorded {recorded} bytes")
    } else {
        "it was altered: its hash is not the recorded one".to_owned()
    };
    Err(Failure::Other(cause))
}

#[cfg(test)]
#[cfg(unix)]
mod tests;

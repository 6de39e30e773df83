//! One request, with the user's own curl.

use std::io::{self, Read, Write};
use std::process::{Command, Output, Stdio};

use super::Pin;
use crate::env::Env;
use crate::network::Network;

/// In bytes a second. A server that is slower for all of the timeout has stalled.
const LOWEST_SPEED: u32 = 1000;

/// curl's exit statuses.
const HTTP_ERROR: i32 = 22;
const TIMED_OUT: i32 = 28;
/// The certificate is not trusted, or the list of authorities cannot be read.
const CERTIFICATE_ERRORS: [i32; 2] = [60, 77];
/// Those that Cargo retries: no name, no connection, or a broken one.
const TRANSIENT_ERRORS: [i32; 9] = [5, 6, 7, 16, 18, 35, 55, 56, 92];

#[derive(Clone)]
pub(super) struct Failure {
    pub kind: FailureKind,
    pub cause: String,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum FailureKind {
    NoCurl,
    Certificate,
    Stalled,
    /// The next try may succeed.
    Transient,
    Other,
}

pub(super) fn get(
    url: &str,
    pin: &Pin<'_>,
    network: &Network,
    env: &Env<'_>,
) -> Result<Vec<u8>, Failure> {
    let (body, exit) = run(&config(url, network), pin.size, env).map_err(|cause| {
        if cause.kind() == io::ErrorKind::NotFound {
            Failure { kind: FailureKind::NoCurl, cause: "curl is not on PATH".to_owned() }
        } else {
            Failure { kind: FailureKind::Other, cause: format!("cannot run curl: {cause}") }
        }
    })?;
    let (size, recorded) = (body.len() as u64, pin.size);
    if size == recorded && (pin.is_intact)(&body) {
        return Ok(body);
    }
    let log = String::from_utf8_lossy(&exit.stderr);
    let said = log.lines().find(|line| line.starts_with("curl: "));
    let said = said.map_or(exit.status.to_string(), str::to_owned);
    let kind = kind_of(exit.status.code().unwrap_or_default(), &said);
    let cause = if size > recorded {
        format!("it is larger than the recorded {recorded} bytes")
    } else if kind == FailureKind::Stalled {
        format!("the server stalled for {} s ({said})", network.timeout_seconds)
    } else if size == 0 && !exit.status.success() {
        said
    } else if size < recorded {
        format!("it is cut short, at {size} of the recorded {recorded} bytes")
    } else {
        "it was altered: its hash is not the recorded one".to_owned()
    };
    Err(Failure { kind, cause })
}

fn kind_of(status: i32, said: &str) -> FailureKind {
    let is_busy = || said.contains("error: 5") || said.contains("error: 429");
    match status {
        TIMED_OUT => FailureKind::Stalled,
        HTTP_ERROR if is_busy() => FailureKind::Transient,
        _ if TRANSIENT_ERRORS.contains(&status) => FailureKind::Transient,
        _ if CERTIFICATE_ERRORS.contains(&status) => FailureKind::Certificate,
        _ => FailureKind::Other,
    }
}

/// The options, as a file for curl's standard input: any user can read a command line, and an
/// address may hold a password.
fn config(url: &str, network: &Network) -> String {
    // The user's `.curlrc` still applies, for a proxy or a login. These undo what it could add to the body.
    let mut text = "no-include\nno-verbose\nwrite-out = \"\"\nretry = 0\n".to_owned();
    text += "fail\nsilent\nshow-error\ngloboff\nlocation\n";
    if !network.checks_revocation {
        text += "ssl-no-revoke\n";
    }
    let mut set = |option: &str, value: &str| {
        let value = value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
        text += &format!("{option} = \"{value}\"\n");
    };
    let timeout = network.timeout_seconds.to_string();
    set("proto-redir", "=http,https");
    set("connect-timeout", &timeout);
    set("speed-time", &timeout);
    set("speed-limit", &LOWEST_SPEED.to_string());
    if let Some(proxy) = &network.proxy {
        set("proxy", proxy);
    }
    if let Some(file) = &network.certificates {
        set("cacert", &file.to_string_lossy());
    }
    set("output", "-");
    set("url", url);
    text
}

/// Returns the body, which ends one byte past `limit` if it is too long. curl's own limit would
/// also apply to the page of a redirect or an error.
fn run(config: &str, limit: u64, env: &Env<'_>) -> io::Result<(Vec<u8>, Output)> {
    let mut command = Command::new("curl");
    command.args(["--config", "-"]);
    for name in ["PATH", "CURL_HOME"] {
        if let Some(value) = env.untracked(name) {
            command.env(name, value);
        }
    }
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn()?;
    // If curl ends without reading this, its own words say why.
    let _ = child.stdin.take().expect("it was piped").write_all(config.as_bytes());
    let mut body = Vec::new();
    let output = child.stdout.take().expect("it was piped");
    let read = output.take(limit.saturating_add(1)).read_to_end(&mut body);
    if read.is_err() || body.len() as u64 > limit {
        let _ = child.kill();
    }
    let exit = child.wait_with_output()?;
    read.map(|_| (body, exit))
}

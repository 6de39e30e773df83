//! What Cargo has been told about the network. A build script sees its variables, but not its
//! configuration files.

use std::path::PathBuf;

use crate::env::Env;

/// The options of `cargo` and `cargo run` whose value may be the next word.
const OPTIONS_WITH_VALUES: &str = "--bin --color --config --example --features --jobs \
    --lockfile-path --manifest-path --message-format --package --profile --target --target-dir \
    -C -F -Z -j -p";

/// Cargo's settings of these names, with its defaults.
pub struct Network {
    /// `net.retry`.
    pub retries: u32,
    /// `http.timeout`.
    pub timeout_seconds: u32,
    /// `http.proxy`.
    pub proxy: Option<String>,
    /// `http.cainfo`.
    pub certificates: Option<PathBuf>,
    /// `http.check-revoke`, which only Windows has.
    pub checks_revocation: bool,
}

impl Network {
    /// From the `CARGO_` variables.
    pub fn from_env(env: &Env<'_>) -> Self {
        let number = |name: &str| env.untracked_text(name)?.parse::<u32>().ok();
        // Cargo takes a relative path from where it was started, which is not where a script runs.
        let start = PathBuf::from(env.untracked("PWD").unwrap_or_default());
        Self {
            retries: number("CARGO_NET_RETRY").unwrap_or(3),
            timeout_seconds: number("CARGO_HTTP_TIMEOUT").filter(|&n| n > 0).unwrap_or(30),
            proxy: env.untracked_text("CARGO_HTTP_PROXY"),
            certificates: env.untracked("CARGO_HTTP_CAINFO").map(|path| start.join(path)),
            checks_revocation: env.untracked_text("CARGO_HTTP_CHECK_REVOKE").as_deref()
                != Some("false"),
        }
    }
}

/// Cargo tells a build script nothing of `--offline`, but on Linux its command line can be read.
pub fn is_offline(env: &Env<'_>) -> bool {
    #[cfg(unix)]
    let parent = std::fs::read(format!("/proc/{}/cmdline", std::os::unix::process::parent_id()));
    #[cfg(not(unix))]
    let parent: std::io::Result<Vec<u8>> = Ok(Vec::new());
    let is_script = env.untracked("OUT_DIR").is_some();
    env.untracked_text("CARGO_NET_OFFLINE").as_deref() == Some("true")
        || (is_script && has_offline_flag(&String::from_utf8_lossy(&parent.unwrap_or_default())))
}

/// The words of `command_line` end with NULs. Those after `--` are not Cargo's, and nor are those
/// from the first argument of `cargo run` on.
fn has_offline_flag(command_line: &str) -> bool {
    let mut subcommand = None;
    let mut words = command_line.split('\0').skip(1);
    while let Some(word) = words.next() {
        match word {
            "--offline" | "--frozen" => return true,
            "--" => break,
            _ if OPTIONS_WITH_VALUES.split(' ').any(|option| option == word) => {
                if matches!(words.next(), Some("net.offline=true" | "net.offline = true")) {
                    return true;
                }
            }
            _ if word.starts_with(['-', '+']) => {}
            _ if matches!(subcommand, Some("run" | "r")) => break,
            _ => subcommand = subcommand.or(Some(word)),
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flag_counts_only_if_it_is_cargos_own() {
        for (line, is_cargos) in [
            ("cargo build --offline", true),
            ("cargo --frozen run", true),
            ("cargo run --bin tool -p app --release --offline -- x", true),
            ("cargo test run filter --offline", true),
            ("cargo --config net.offline=true check", true),
            ("cargo run -- --offline", false),
            ("cargo test -- --frozen", false),
            ("cargo -q r input.txt --offline", false),
        ] {
            assert_eq!(has_offline_flag(&line.replace(' ', "\0")), is_cargos, "{line}");
        }
    }
}

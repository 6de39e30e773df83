//! Keeps nvcc's command line short enough for Windows.

use std::path::PathBuf;

use crate::error::Result;
use crate::sys::platform::Platform;

/// A wrapper script goes through cmd.exe, which takes 8191 characters. The rest is room for the
/// arguments that are added later.
const LONGEST: usize = 6000;

/// `args`; if they are too long, with an `--options-file` in place of those that are `movable`.
/// `save` stores that file's text, and returns its path.
pub(super) fn shorten(
    args: Vec<String>,
    platform: &Platform,
    movable: impl Fn(&str) -> bool,
    save: impl FnOnce(&str) -> Result<PathBuf>,
) -> Result<Vec<String>> {
    // Each may get a space and two quotes.
    let length: usize = args.iter().map(|arg| arg.len() + 3).sum();
    if !platform.is_msvc() || length <= LONGEST {
        return Ok(args);
    }
    let mut text = String::new();
    let mut kept = Vec::new();
    for arg in args {
        // In the file, nvcc keeps every backslash, but has no way to write these two things.
        let can_be_quoted = !arg.contains('"') && !arg.ends_with('\\');
        if movable(&arg) && can_be_quoted {
            text += &format!("\"{arg}\"\n");
        } else {
            kept.push(arg);
        }
    }
    kept.insert(0, format!("--options-file={}", save(&text)?.display()));
    Ok(kept)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_long_windows_command_goes_to_a_file() {
        let shorten = |count: usize, triple: &str| {
            let mut args = vec![r"-IC:\some folder".to_owned(); count];
            args.extend(["-c", "-DQUOTED=\"\""].map(String::from));
            let save = |text: &str| Ok(text.lines().next().unwrap().into());
            shorten(args, &Platform::new(triple), |arg| arg != "-c", save).unwrap()
        };
        assert_eq!(
            shorten(400, "x86_64-pc-windows-msvc"),
            [r#"--options-file="-IC:\some folder""#, "-c", "-DQUOTED=\"\""]
        );
        assert_eq!(shorten(10, "x86_64-pc-windows-msvc").len(), 12);
        assert_eq!(shorten(400, "x86_64-unknown-linux-gnu").len(), 402);
    }
}

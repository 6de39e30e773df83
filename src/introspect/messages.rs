//! What the front end's messages say about the questions that it was asked.

use std::collections::BTreeSet;

use crate::sys::process::Exit;

/// The file name that the questions' lines have in messages.
pub(super) const MARKER: &str = "gpu-build-questions";

/// Whether the compiler read its input to the end, and found fault with it. Any other failure
/// says nothing about the input, so it must not become an answer, which would be cached.
pub(super) fn is_refusal(exit: &Exit) -> bool {
    let is_verdict = |line: &str| {
        let after_count = line.trim_start_matches(|c: char| c.is_ascii_digit());
        // A crash or a full disk is counted too, but as a "catastrophic error".
        after_count.starts_with(" error detected in the compilation of")
            || after_count.starts_with(" errors detected in the compilation of")
            || line.contains("Formal parameter space overflowed")
    };
    exit.status.code().is_some_and(|code| code != 0)
        && !exit.ran_out_of_memory()
        && !exit.log.contains("died due to signal")
        && exit.log.lines().any(is_verdict)
}

/// The lines of the questions that `log` points to, from 1.
pub(super) fn blamed_lines(log: &str) -> BTreeSet<usize> {
    let number = |(at, _): (usize, &str)| {
        let digits = match log[at + MARKER.len()..].strip_prefix('(') {
            Some(rest) => rest.split(')').next()?,
            // An error inside a template says `at line 7 of FILE`.
            None => log[..at].trim_end_matches('"').strip_suffix(" of ")?.rsplit(' ').next()?,
        };
        digits.parse().ok()
    };
    log.match_indices(MARKER).filter_map(number).collect()
}

#[cfg(all(test, unix))]
mod tests {
    use std::os::unix::process::ExitStatusExt;
    use std::process::ExitStatus;

    use super::*;

    #[test]
    fn only_a_verdict_on_the_text_is_a_refusal() {
        let verdict = "a.cu(1): error: no\n\n2 errors detected in the compilation of \"a.cup\".\n";
        let crash = "1 catastrophic error detected in the compilation of \"a.cup\".";
        let failed = ExitStatus::from_raw(1 << 8);
        let killed = ExitStatus::from_raw(9);
        for (status, log, expected) in [
            (failed, verdict, true),
            (killed, verdict, false),
            (failed, "", false),
            (failed, "a.cu(1): error: no\nKilled\n", false),
            (failed, "a.cu(1): error: no\nSegmentation fault\n", false),
            (failed, "nvcc error   : 'cicc' died due to signal 11", false),
            (failed, crash, false),
        ] {
            assert_eq!(
                is_refusal(&Exit { status, log: log.into(), reached_time_limit: None }),
                expected,
                "{log}"
            );
        }
    }

    #[test]
    fn each_form_of_message_blames_its_line() {
        let log = format!(
            "{MARKER}(12): error\n at line 3 of {MARKER}\n at line 40 of \"{MARKER}\"\na.cu(5): error"
        );
        assert_eq!(Vec::from_iter(blamed_lines(&log)), [3, 12, 40]);
    }
}

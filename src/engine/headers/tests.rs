use std::fs;
use std::time::Duration;

use super::*;

/// A package whose `src/k.cu` includes `<lib/v.h>` and probes for `opt.h`, with `edits` written.
fn package(edits: &[(&str, &str)]) -> tempfile::TempDir {
    let root = tempfile::tempdir().unwrap();
    let source = "#include <lib/v.h>\n#if __has_include(\"opt.h\")\n#endif";
    for (name, text) in [("src/k.cu", source), ("second/lib/v.h", "1")].iter().chain(edits) {
        fs::create_dir_all(root.path().join(name).parent().unwrap()).unwrap();
        fs::write(root.path().join(name), text).unwrap();
    }
    root
}

fn state(root: &Path, since: Option<SystemTime>) -> Option<Vec<(Cause, Digest)>> {
    let reads = Reads::new(["src/k.cu", "second/lib/v.h"].map(String::from), "src/k.cu");
    let search = ["first", "second"].map(String::from);
    Some(HeaderTracker::new(root).state(&reads, &search, since)?.parts(false))
}

#[test]
fn the_state_changes_with_what_the_preprocessor_could_see_and_with_nothing_else() {
    let before = state(package(&[]).path(), None).unwrap();
    for (file, expected) in [
        ("second/lib/v.h", Some(Cause::File("second/lib/v.h".into()))),
        ("first/lib/v.h", Some(Cause::HeaderCandidates)),
        ("src/lib/v.h", Some(Cause::HeaderCandidates)),
        ("second/opt.h", Some(Cause::HeaderCandidates)),
        ("first/other.h", None),
        ("unsearched/opt.h", None),
    ] {
        let after = state(package(&[(file, "2")]).path(), None).unwrap();
        let changed = after.into_iter().find(|part| !before.contains(part));
        assert_eq!(changed.map(|(cause, _)| cause), expected, "{file}");
    }
}

#[test]
fn a_file_that_is_gone_or_was_saved_during_the_step_has_no_state() {
    let began = SystemTime::now();
    let root = package(&[]);
    assert!(state(root.path(), Some(began + Duration::from_secs(60))).is_some());
    assert_eq!(state(root.path(), Some(began)), None);
    fs::remove_file(root.path().join("second/lib/v.h")).unwrap();
    assert_eq!(state(root.path(), None), None);
}

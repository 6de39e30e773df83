//! `--compile-commands`: our entries, in a file that other tools write to as well.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::error::{Error, IoContext, Result};
use crate::sys::files::rewrite;

/// Puts the entries of the files `ours` into `path`, and keeps its entries for other sources.
pub fn merge(ours: &[PathBuf], path: &Path) -> Result<()> {
    let mut new = Vec::new();
    for file in ours {
        new.extend(read(file)?);
    }
    let old = read(path)?;
    let others = old.iter().filter(|entry| !new.iter().any(|own| own["file"] == entry["file"]));
    let all = Vec::from_iter(others.chain(&new).cloned());
    if all == old && path.exists() {
        return Ok(());
    }
    rewrite(path, format!("{:#}\n", Value::from(all)))
}

/// A file that cannot be read whole is an error, since writing it back would lose entries.
fn read(path: &Path) -> Result<Vec<Value>> {
    let bytes = match std::fs::read(path) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        other => other.cannot("read", path)?,
    };
    let fault = |what: String, fix: &str| {
        Error::input(format!("{} {what}", path.display())).help(format!("{fix}, or move it away"))
    };
    let text = str::from_utf8(&bytes)
        .map_err(|cause| fault(format!("is not UTF-8: {cause}"), "save it as UTF-8"))?;
    match text.trim_start_matches('\u{feff}').trim_end() {
        "" => Ok(Vec::new()),
        json => serde_json::from_str(json)
            .map_err(|cause| fault(format!("is not a list of commands: {cause}"), "mend it")),
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    const OTHER: &str = r#"[{"file": "café.c"}, {"file": "k.cu", "old": 1}]"#;

    fn merge_into(path: &Path) -> Result<Vec<Value>> {
        let ours = path.with_file_name("ours.json");
        fs::write(&ours, r#"[{"file": "k.cu"}]"#).unwrap();
        merge(&[ours], path).and_then(|()| read(path))
    }

    #[test]
    fn other_entries_are_kept_or_the_file_is_left_alone() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("all.json");
        fs::write(&path, format!("\u{feff}{OTHER}\r\n")).unwrap();
        let expected = ["café.c", "k.cu"].map(|file| serde_json::json!({ "file": file }));
        assert_eq!(merge_into(&path).unwrap(), expected);

        let latin_1 = Vec::from_iter(OTHER.chars().map(|c| c as u8));
        for (content, cause) in [(&latin_1[..], "not UTF-8"), (b"[{", "not a list")] {
            fs::write(&path, content).unwrap();
            assert!(merge_into(&path).unwrap_err().to_string().contains(cause));
            assert_eq!(fs::read(&path).unwrap(), content);
        }
    }

    #[cfg(unix)]
    #[test]
    fn a_link_stays_a_link_and_a_private_file_private() {
        use std::os::unix::fs::PermissionsExt;

        let folder = tempfile::tempdir().unwrap();
        let [link, target] = ["all.json", "cmake.json"].map(|name| folder.path().join(name));
        crate::sys::files::symlink("cmake.json".as_ref(), &link).unwrap();
        assert_eq!(merge_into(&link).unwrap().len(), 1);

        fs::write(&target, OTHER).unwrap();
        fs::set_permissions(&target, fs::Permissions::from_mode(0o600)).unwrap();
        assert_eq!(merge_into(&link).unwrap().len(), 2);
        assert!(link.is_symlink());
        assert_eq!(target.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
}

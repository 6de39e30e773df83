//! The manual's links, which must work on a git host and in rustdoc.

use std::fs;
use std::path::Path;

use crate::support::*;

const RUSTDOC_LINKS: &str = include_str!("../../src/manual/links.md");

#[test]
fn each_label_leads_to_one_heading_on_a_git_host_and_in_rustdoc() {
    let docs = Path::new(REPO).join("docs");
    for path in files(&docs) {
        let page = fs::read_to_string(&path).unwrap();
        let definitions = page.lines().filter_map(|line| line.strip_prefix('[')?.split_once("]: "));
        for (label, target) in definitions {
            let place = format!("[{label}] in {}", path.display());
            assert_eq!(target.replace(".md", ""), label, "{place} is not named for its target");
            let for_rustdoc = format!("[{label}]: crate::manual::{label}");
            assert!(
                RUSTDOC_LINKS.lines().any(|line| line == for_rustdoc),
                "{place}: add `{for_rustdoc}` to src/manual/links.md"
            );

            let (file, wanted) = target.split_once('#').unwrap_or((target, ""));
            let other = fs::read_to_string(docs.join(file)).expect(&place);
            let mut anchors = other.lines().filter(|line| line.starts_with('#')).map(anchor);
            assert!(wanted.is_empty() || anchors.any(|it| it == wanted), "{place} has no heading");
        }
    }
}

/// The anchor that git hosts and rustdoc give a heading.
fn anchor(heading: &str) -> String {
    let title = heading.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
    title.chars().filter(|&c| c.is_alphanumeric() || "-_".contains(c)).collect()
}

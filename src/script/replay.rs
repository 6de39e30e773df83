//! Repeats a build's result without looking at any tool, if nothing that it depends on has changed.
//!
//! Cargo cannot watch `src/` for new `.cu` files alone, so every Rust edit reruns the script.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::presentation::Presentation;
use crate::pipeline::Request;
use crate::pipeline::report::StepOutcome;
use crate::sys::digest::Digest;
use crate::sys::env::Env;
use crate::sys::files::write_if_changed;
use crate::sys::stamp::Stamp;

#[derive(Serialize, Deserialize)]
struct Saved {
    /// The variables and paths that the result depends on, and a hash of their state.
    variables: Vec<String>,
    paths: Vec<PathBuf>,
    state: String,
    presentation: Presentation,
}

pub(super) struct Replay<'a> {
    file: PathBuf,
    env: &'a Env,
    /// Covers the script itself, its settings and its list of sources.
    request: Digest,
    began: SystemTime,
}

impl<'a> Replay<'a> {
    pub fn new(request: &Request<'a>, folder: &Path) -> Self {
        let Request { package, groups, earlier, identity, env, root, .. } = *request;
        let script = std::env::current_exe().ok().and_then(|exe| Stamp::of(&exe));
        let text = format!(
            "{script:?} {identity} {root:?} {:?} {package:?} {groups:?} {earlier:?}",
            env.untracked("PATH")
        );
        let file = folder.join(format!(".replay-{}", groups[0].name));
        Self { file, env, request: Digest::of(text), began: SystemTime::now() }
    }

    pub fn load(&self) -> Option<Presentation> {
        let mut saved: Saved = serde_json::from_slice(&std::fs::read(&self.file).ok()?).ok()?;
        if self.state(&saved, None)? != saved.state {
            return None;
        }
        for name in &saved.variables {
            self.env.track(name);
        }
        let report = &mut saved.presentation.report;
        report.read_inventories().ok()?;
        for step in &mut report.steps {
            step.outcome = StepOutcome::Cached;
            step.reason = None;
            step.start_ms = 0;
            step.duration_ms = 0;
        }
        Some(saved.presentation)
    }

    /// `paths` is `None` for a result that no file's state can vouch for.
    pub fn save(&self, presentation: Presentation, paths: Option<Vec<PathBuf>>) -> Presentation {
        let _ = std::fs::remove_file(&self.file);
        let Some(paths) = paths else { return presentation };
        let mut saved =
            Saved { variables: self.env.tracked(), paths, state: String::new(), presentation };
        if let Some(state) = self.state(&saved, Some(self.began)) {
            saved.state = state;
            // Without the file, the next build is only slower.
            let _ = serde_json::to_vec(&saved).map(|json| write_if_changed(&self.file, json));
        }
        saved.presentation
    }

    /// `None` if an input changed after `since`, and so may have been read in either version.
    fn state(&self, saved: &Saved, since: Option<SystemTime>) -> Option<String> {
        let mut parts = vec![self.request.to_string()];
        parts.extend(saved.variables.iter().map(|name| format!("{:?}", self.env.untracked(name))));
        let outputs = saved.presentation.report.artifacts.iter();
        parts.extend(outputs.map(|artifact| format!("{:?}", Stamp::of(&artifact.path))));
        for path in &saved.paths {
            let entries = walkdir::WalkDir::new(path)
                .follow_links(true)
                .sort_by_file_name()
                .into_iter()
                .flatten();
            let is_rust = |entry: &walkdir::DirEntry| {
                entry.depth() > 0 && entry.path().extension() == Some("rs".as_ref())
            };
            for entry in entries.filter(|entry| entry.file_type().is_file() && !is_rust(entry)) {
                let stamp = Stamp::of(entry.path())
                    .filter(|stamp| since.is_none_or(|time| stamp.predates(time)))?;
                parts.push(format!("{:?} {stamp:?}", entry.path()));
            }
        }
        Some(Digest::of_all(parts).to_string())
    }
}

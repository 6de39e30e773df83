//! Repeats a build's result without looking at any tool, if nothing that it depends on has changed.
//!
//! Cargo cannot watch `src/` for new `.cu` files alone, so every Rust edit reruns the script.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::presentation::Presentation;
use crate::pipeline::Request;
use crate::pipeline::namespace::Partners;
use crate::pipeline::report::StepOutcome;
use crate::sys::digest::Digest;
use crate::sys::env::Env;
use crate::sys::files::write_if_changed;
use crate::sys::stamp::Stamp;

#[derive(Serialize, Deserialize)]
struct Saved {
    /// The variables that the result depends on.
    variables: Vec<String>,
    /// A hash of the request, of those variables and of the artifacts' stamps.
    state: String,
    presentation: Presentation,
}

pub(super) struct Replay<'a> {
    file: PathBuf,
    env: &'a Env,
    /// Covers the script itself, its settings, its sources and the libraries that share its symbols.
    request: Digest,
}

impl<'a> Replay<'a> {
    pub fn new(request: &Request<'a>, folder: &Path) -> Self {
        let Request { package, groups, earlier, identity, env, root, .. } = *request;
        let script = std::env::current_exe().ok().and_then(|exe| Stamp::of(&exe));
        let Partners { exported, own } = Partners::of(request);
        let partners = Vec::from_iter(exported.iter().chain(&own).map(|file| Stamp::of(file)));
        let text = format!(
            "{script:?} {identity} {root:?} {:?} {package:?} {groups:?} {earlier:?} {partners:?}",
            env.untracked("PATH")
        );
        let file = folder.join(format!(".replay-{}", groups[0].name));
        Self { file, env, request: Digest::of(text) }
    }

    pub fn load(&self) -> Option<Presentation> {
        let mut saved: Saved = serde_json::from_slice(&std::fs::read(&self.file).ok()?).ok()?;
        let snapshot = saved.presentation.snapshot.as_ref()?;
        if self.state(&saved.variables, &saved.presentation) != saved.state
            || !snapshot.holds(self.env)
        {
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

    pub fn save(&self, presentation: Presentation) -> Presentation {
        let _ = std::fs::remove_file(&self.file);
        let variables = self.env.tracked();
        let saved = Saved { state: self.state(&variables, &presentation), variables, presentation };
        // Without the file, the next build is only slower.
        let _ = serde_json::to_vec(&saved).map(|json| write_if_changed(&self.file, json));
        saved.presentation
    }

    fn state(&self, variables: &[String], presentation: &Presentation) -> String {
        let mut parts = vec![self.request.to_string()];
        parts.extend(variables.iter().map(|name| format!("{:?}", self.env.untracked(name))));
        let outputs = presentation.report.artifacts.iter();
        parts.extend(outputs.map(|artifact| format!("{:?}", Stamp::of(&artifact.path))));
        Digest::of_all(parts).to_string()
    }
}

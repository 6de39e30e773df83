//! Remembers whole calls, so that a repeated one needs no dry run and no question to the compiler.
//!
//! It is only a quicker way to what the engine would find. So where the answers of those two programs
//! could change with no file to show it, nothing is remembered, and they are asked each time.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::Context;
use super::call::Call;
use super::plan::{Plan, SHAPE_MESSAGES};
use super::units::can_replace;
use crate::engine::StepRecord;
use crate::engine::headers::HeaderTracker;
use crate::engine::headers::snapshot::{self, Snapshot};
use crate::engine::reads::Reads;
use crate::engine::store::Store;
use crate::nvcc::{READ_BY_TOOLS, SEEN_IN_DRY_RUN};
use crate::sys::digest::{Digest, SOURCE_HASH};
use crate::sys::files::{file_name, resolve};

/// What a call left. Its record is this as a line of JSON, then a snapshot.
#[derive(Serialize, Deserialize)]
pub(super) struct Memory {
    /// Each with the hash of its content, which the store has.
    pub files: Vec<(Digest, String)>,
    pub messages: String,
}

impl Memory {
    pub fn save(&self, key: Digest, snapshot: &Snapshot<'_>, store: &Store) {
        if let Ok(line) = serde_json::to_string(self) {
            store.put_record(key, &format!("{line}\n{}", snapshot.text()));
        }
    }
}

/// Puts the files of an equal, earlier call in place, and returns its messages.
pub(super) fn replay(call: &Call<'_>, context: &Context<'_>, store: &Store) -> Option<String> {
    let record = store.record(key(call, context))?;
    let (line, snapshot) = record.split_once('\n')?;
    let Memory { files, messages } = serde_json::from_str(line).ok()?;
    let put_in_place = |(digest, path): &(Digest, String)| {
        let path = context.root.join(path);
        can_replace(&path) && store.fetch(*digest, &path)
    };
    (snapshot::holds(snapshot, &context.root) && files.iter().all(put_in_place)).then_some(messages)
}

/// A hash of all that is known of a call without running anything.
pub(super) fn key(call: &Call<'_>, context: &Context<'_>) -> Digest {
    let Context { nvcc, root, env, is_incremental, .. } = context;
    let names = [&SEEN_IN_DRY_RUN[..], &READ_BY_TOOLS, &SHAPE_MESSAGES].concat();
    let names = names.into_iter().chain(["PATH", "LD_LIBRARY_PATH", "PWD"]);
    let variables = names.map(|name| env.untracked(name).unwrap_or_default().as_encoded_bytes());
    // The module id is a hash of the source's real path.
    let sources = call.sources.iter().map(|source| resolve(&root.join(source)));
    let paths = [nvcc.to_path_buf(), root.clone()].into_iter().chain(sources);
    let options = call.arguments.options_files.iter().flat_map(|file| Digest::of_file(file));
    Digest::of_all([
        Digest::of(format!("a call of nvcc, by {SOURCE_HASH}, in parts: {is_incremental}")),
        Digest::of_all(call.arguments.given().iter().map(|word| word.as_encoded_bytes())),
        Digest::of_all(variables),
        Digest::of_all(paths.map(|path| path.into_os_string().into_encoded_bytes())),
        Digest::of_all(options),
    ])
}

/// The files that decided a call's `steps`, which began when the engine was `started`. `None` if
/// files do not tell the whole story.
pub(super) fn snapshot<'a>(
    plan: &Plan<'_>,
    steps: &[StepRecord],
    headers: &'a HeaderTracker,
    context: &Context<'_>,
    started: SystemTime,
) -> Option<Snapshot<'a>> {
    if steps.iter().any(|record| record.doubt.is_some()) || !is_predictable(plan, context) {
        return None;
    }
    let reads = Vec::from_iter(steps.iter().filter_map(|record| record.reads.clone()));
    let preprocessors = || plan.sources.iter().map(|source| &source.preprocessor);
    let search = preprocessors().flat_map(|it| it.search.clone()).collect();
    let times_count = plan.sources.iter().any(|source| source.unit.folder.records_location);
    let mut snapshot = Snapshot::of_headers(headers, &reads, &search, times_count, started)?;

    let read = Reads::all_paths(&reads);
    for file in steps.iter().flat_map(|record| &record.step.depends_on.files) {
        if !read.contains(file.to_str()?) {
            snapshot.watch(file, started)?;
        }
    }
    for folder in preprocessors().flat_map(|it| it.search.iter().chain(&it.duplicates)) {
        snapshot.watch_target(folder)?;
    }
    for tool in tools(plan, context)? {
        snapshot.watch(&tool, context.began)?;
    }
    Some(snapshot)
}

/// False if nvcc or the host compiler is behind a wrapper, or looks at the machine's hardware.
fn is_predictable(plan: &Plan<'_>, context: &Context<'_>) -> bool {
    let is_compiler = |path: &Path| {
        let real = resolve(path);
        let names = ["gcc", "g++", "c++", "-cc", "clang"];
        names.iter().any(|name| file_name(&real).contains(name)) && is_binary(&real)
    };
    let mut words = plan.dry_run.commands.iter().flatten();
    is_binary(context.nvcc)
        && plan.sources.iter().all(|source| is_compiler(&source.host_compiler))
        && !words.any(|word| word.starts_with("-m") && word.contains("native"))
        && !plan.is_for_own_gpu
}

fn is_binary(program: &Path) -> bool {
    let mut start = [0; 4];
    File::open(program).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start == *b"\x7fELF"
}

/// The programs and their own files, with each place on `PATH` where another could appear.
fn tools(plan: &Plan<'_>, context: &Context<'_>) -> Option<BTreeSet<PathBuf>> {
    let profile = Path::new(plan.dry_run.variable("_HERE_")?).join("nvcc.profile");
    let mut paths = BTreeSet::from([context.nvcc.to_owned(), profile]);
    for source in &plan.sources {
        paths.extend(source.tools().chain(&source.preprocessor.installation).cloned());
        let programs = source.unit.transcript.commands.iter().map(|words| &words[0]);
        for name in programs.filter(|name| !name.contains('/')) {
            let folders = std::env::split_paths(plan.dry_run.variable("PATH")?);
            paths.extend(folders.map(|folder| folder.join(name)));
        }
    }
    Some(paths)
}

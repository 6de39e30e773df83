//! Gets one step's outputs: from the cache, from another step, or by running it.

use std::fs;
use std::path::Path;
use std::time::SystemTime;

use super::cause::Cause;
use super::graph::{Folder, Program, Shortcut, Step, StepId};
use super::headers::{Doubt, HeaderTracker, Reads};
use super::key::Fingerprint;
use super::launch::Runner;
use super::store::{Outputs, Store};
use crate::error::{Error, IoContext, Result};
use crate::sys::digest::Digest;
use crate::sys::stamp::Stamp;
use crate::sys::text::find;

/// What all workers share.
pub(super) struct Resolver<'a> {
    pub store: &'a Store,
    pub runner: Runner<'a>,
    pub headers: HeaderTracker,
}

/// A step whose inputs are in its folder.
pub(super) struct Attempt<'a> {
    pub step: &'a Step,
    pub folder: &'a Folder,
    /// Stands for the content of its inputs.
    pub inputs: Digest,
    /// The shortcuts whose files turned out equal.
    pub donors: Vec<Donor>,
    /// Whether nothing else is running.
    pub alone: bool,
}

/// The step that a shortcut copies from.
pub(super) struct Donor {
    pub shortcut: Shortcut,
    pub id: StepId,
    /// Its outputs' names and what it printed, if it has finished.
    pub result: Option<(Vec<String>, String)>,
}

pub(super) enum Attempted {
    Cached(Resolved),
    Made(Made),
    WaitFor(StepId),
    OutOfMemory,
}

/// Outputs that are in the folder, but not yet in the cache.
pub(super) struct Made {
    pub outputs: Outputs,
    pub origin: Origin,
    command: Fingerprint,
    began: SystemTime,
    /// False if a file that it names changed while it ran.
    cacheable: bool,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Origin {
    Cache,
    Copied(StepId),
    Ran,
    /// Its key was in the cache, but it is transient and a later step needs its outputs.
    Remade,
}

pub(super) struct Resolved {
    pub fingerprint: Fingerprint,
    pub outputs: Outputs,
    pub reads: Option<Reads>,
    pub doubt: Option<Doubt>,
    pub origin: Origin,
}

impl Resolver<'_> {
    pub fn fingerprint(&self, step: &Step, folder: &Folder, inputs: Digest) -> Fingerprint {
        let hash_tool = |tool: &Path| self.headers.tool(tool, self.store);
        Fingerprint::of(step, folder, inputs, self.runner.root, hash_tool)
    }

    /// The cache's record for a step. Its files are not fetched.
    pub fn look_up(&self, step: &Step, folder: &Folder, command: &Fingerprint) -> Option<Resolved> {
        let load = |fingerprint: Fingerprint, reads: Option<Reads>| {
            let outputs = self.store.outputs(fingerprint.key())?;
            Some(Resolved { fingerprint, outputs, reads, doubt: None, origin: Origin::Cache })
        };
        let Some(search) = &step.headers else { return load(command.clone(), None) };
        self.store.read_sets(command.key()).find_map(|reads| {
            let state = self.headers.state(&reads, &search.scope.folders, None)?;
            load(command.with(&state.parts(folder.records_location)), Some(reads))
        })
    }

    /// Copies a step's outputs from the cache. False if one is missing.
    pub fn fetch(&self, step: &Step, folder: &Folder, outputs: &Outputs) -> bool {
        let mut files = step.outputs.iter().zip(&outputs.digests);
        files.all(|(name, digest)| self.store.fetch(*digest, &folder.join(name)))
    }

    /// `announce` is called if a program has to run.
    pub fn attempt(&self, attempt: Attempt<'_>, announce: &dyn Fn()) -> Result<Attempted> {
        let Attempt { step, folder, inputs, donors, alone } = attempt;
        let root = self.runner.root;
        let stamps = || Vec::from_iter(step.files.iter().map(|file| Stamp::of(&root.join(file))));
        let (stamps_before, command) = (stamps(), self.fingerprint(step, folder, inputs));
        let mut origin = match self.look_up(step, folder, &command) {
            Some(_) if step.transient => Origin::Remade,
            Some(hit) if self.fetch(step, folder, &hit.outputs) => {
                return Ok(Attempted::Cached(hit));
            }
            _ => Origin::Ran,
        };

        let began = SystemTime::now();
        let lacks = |file: &String, text: &str| {
            fs::read(folder.join(file)).is_ok_and(|bytes| find(&bytes, text.as_bytes()).is_none())
        };
        let is_allowed = |Donor { shortcut, .. }: &Donor| {
            shortcut.unless.is_none_or(|text| shortcut.when_equal.iter().all(|p| lacks(&p.0, text)))
        };
        let log = match (donors.into_iter().find(is_allowed), &step.program) {
            (Some(Donor { id, result: None, .. }), _) => return Ok(Attempted::WaitFor(id)),
            (Some(Donor { id, result: Some((files, log)), shortcut }), _) => {
                copy_outputs(&files, step, folder, &shortcut)?;
                origin = Origin::Copied(id);
                log
            }
            (None, Program::Builtin(run)) => run(step, folder).map(|()| String::new())?,
            (None, Program::Report(run)) => run(step, folder)?,
            (None, Program::Task(task)) => task.run(folder)?,
            (None, Program::External(program)) => {
                announce();
                match self.runner.run(program, step, folder, alone)? {
                    Some(log) => log,
                    None => return Ok(Attempted::OutOfMemory),
                }
            }
        };
        let hash = |name: &String| {
            Digest::of_file(&folder.join(name)).cannot("read the compiler's output", name.as_ref())
        };
        let digests = step.outputs.iter().map(hash).collect::<Result<_>>()?;
        let cacheable = stamps() == stamps_before;
        let outputs = Outputs { digests, log };
        Ok(Attempted::Made(Made { outputs, origin, command, began, cacheable }))
    }

    /// Completes the key with the headers that the step read, and stores its outputs.
    pub fn save(&self, step: &Step, folder: &Folder, made: Made) -> Result<Resolved> {
        let Made { outputs, origin, command, began, mut cacheable } = made;
        let (mut fingerprint, mut reads, mut doubt) = (command.clone(), None, None);
        if let Some(search) = &step.headers {
            let depfile = folder.join(&search.depfile);
            let text = fs::read(&depfile).cannot("read", &depfile)?;
            let mut listed = (search.parse)(&String::from_utf8_lossy(&text));
            listed.retain(|path| !Path::new(path).starts_with(&folder.path));
            doubt = self.headers.audit(&mut listed, &search.scope);
            let texts = search.texts.iter().chain(step.inputs.iter().filter(|_| !step.transient));
            for text in texts.filter_map(|name| fs::read(folder.join(name)).ok()) {
                doubt = doubt.max(search.scope.audit_output(&text, began));
            }
            let reads = reads.insert(Reads::new(listed, &search.scope.source));
            let state = || self.headers.state(reads, &search.scope.folders, Some(began));
            let parts = match doubt.map_or_else(state, |_| None) {
                Some(state) => {
                    self.store.put_read_set(command.key(), reads);
                    state.parts(folder.records_location)
                }
                None => {
                    cacheable = false;
                    // The time keeps any later build from matching a key that is made from this one.
                    vec![(Cause::Unpredictable, Digest::of(format!("{began:?}")))]
                }
            };
            fingerprint = command.with(&parts);
        }
        if cacheable {
            let files = step.outputs.iter().zip(&outputs.digests).filter(|_| !step.transient);
            files.for_each(|(name, digest)| self.store.put_file(*digest, &folder.join(name)));
            self.store.put_outputs(fingerprint.key(), &outputs);
        }
        Ok(Resolved { fingerprint, outputs, reads, doubt, origin })
    }
}

fn copy_outputs(from: &[String], step: &Step, folder: &Folder, shortcut: &Shortcut) -> Result<()> {
    let mut rewrite = shortcut.rewrite.as_ref();
    for (from, to) in from.iter().zip(&step.outputs) {
        let (from, to) = (folder.join(from), folder.join(to));
        let mut content = fs::read(&from).cannot("read", &from)?;
        if let Some((old, new)) = rewrite.take() {
            let fault = || Error::compile(format!("{}: its input lacks {old:?}", step.label));
            let at = find(&content, old.as_bytes()).ok_or_else(fault)?;
            content = [&content[..at], new.as_bytes(), &content[at + old.len()..]].concat();
        }
        fs::write(&to, content).cannot("write", &to)?;
    }
    Ok(())
}

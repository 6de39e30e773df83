//! Gets one step's outputs: from the cache, from another step, or by running it.

use std::fs;
use std::ops::Range;
use std::path::Path;
use std::sync::Mutex;
use std::time::SystemTime;

use super::Ended;
use super::cause::Cause;
use super::graph::{Folder, HeaderSearch, Program, Shortcut, Step, StepId};
use super::headers::{Doubt, HeaderTracker};
use super::key::Fingerprint;
use super::launch::{Ending, Runner};
use super::reads::Reads;
use super::store::{Outputs, Store};
use super::task::Stop;
use crate::error::{Error, IoContext, Result};
use crate::sys::digest::Digest;
use crate::sys::stamp::Stamp;
use crate::sys::text::find;

/// What all workers share.
pub(super) struct Resolver<'a> {
    pub store: &'a Store,
    pub runner: Runner<'a>,
    pub headers: HeaderTracker,
    pub ended: Mutex<Vec<Ended>>,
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
    pub obtained: Obtained,
    command: Fingerprint,
    ran: Range<SystemTime>,
    /// False if a file that it names changed while it ran.
    cacheable: bool,
}

/// How a step's outputs were obtained.
#[derive(Clone, Copy, Debug)]
pub(super) enum Obtained {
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
    pub obtained: Obtained,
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
            Some(Resolved { fingerprint, outputs, reads, doubt: None, obtained: Obtained::Cache })
        };
        let Some(search) = &step.depends_on.headers else { return load(command.clone(), None) };
        self.store.read_sets(command.key()).find_map(|reads| {
            let state = self.headers.state(&reads, &search.scope.folders, None)?;
            load(command.with(&state.parts(folder.records_location)), Some(reads))
        })
    }

    /// Copies a step's outputs from the cache. False if one is missing.
    pub fn fetch(&self, step: &Step, folder: &Folder, outputs: &Outputs) -> bool {
        let mut files = step.outputs.iter().zip(outputs.digests.iter().flatten());
        files.all(|(name, digest)| self.store.fetch(*digest, &folder.join(name)))
    }

    /// `announce` is called if a program has to run.
    pub fn attempt(&self, attempt: Attempt<'_>, announce: &dyn Fn()) -> Result<Attempted> {
        let Attempt { step, folder, inputs, donors, alone } = attempt;
        let stamps_before = self.stamps(step);
        let command = self.fingerprint(step, folder, inputs);
        let mut obtained = Obtained::Ran;
        if let Some(hit) = self.look_up(step, folder, &command) {
            if step.caching.transient && hit.outputs.refusal().is_none() {
                obtained = Obtained::Remade;
            } else if self.fetch(step, folder, &hit.outputs) {
                return Ok(Attempted::Cached(hit));
            }
        }

        let began = SystemTime::now();
        let donor = donors.into_iter().find(|donor| is_allowed(&donor.shortcut, folder));
        let ending = match (donor, &step.program) {
            (Some(Donor { id, result: None, .. }), _) => return Ok(Attempted::WaitFor(id)),
            (Some(Donor { id, result: Some((files, log)), shortcut }), _) => {
                copy_outputs(&files, step, folder, &shortcut)?;
                obtained = Obtained::Copied(id);
                Ending::Succeeded(log)
            }
            (None, Program::Task(task)) => match task.run(folder) {
                Ok(log) => Ending::Succeeded(log),
                Err(Stop::Refused(why)) => Ending::Refused(why),
                Err(Stop::Failed(error)) => return Err(error),
            },
            (None, Program::External(program)) => {
                announce();
                self.runner.run(program, step, folder, alone)?
            }
        };
        let ran = began..SystemTime::now();
        let outputs = match ending {
            Ending::Succeeded(log) => Outputs { digests: Ok(hash_outputs(step, folder)?), log },
            Ending::Refused(why) => Outputs::refused(why),
            Ending::OutOfMemory => return Ok(Attempted::OutOfMemory),
        };
        let cacheable = self.stamps(step) == stamps_before;
        Ok(Attempted::Made(Made { outputs, obtained, command, ran, cacheable }))
    }

    /// How the files that a step names stand now.
    fn stamps(&self, step: &Step) -> Vec<Option<Stamp>> {
        step.depends_on.files.iter().map(|file| Stamp::of(&self.runner.root.join(file))).collect()
    }

    /// Completes the key with the headers that the step read, and stores its outputs.
    pub fn save(&self, step: &Step, folder: &Folder, made: Made) -> Result<Resolved> {
        let Made { outputs, obtained, command, ran, mut cacheable } = made;
        let mut resolved =
            Resolved { fingerprint: command.clone(), outputs, reads: None, doubt: None, obtained };
        if let Some(search) = &step.depends_on.headers {
            // A refused step's list may be cut short. Its fallback reads the same headers.
            let (reads, doubt) = match resolved.outputs.refusal() {
                Some(_) => (Reads::new([], &search.scope.source), None),
                None => self.audited_reads(step, search, folder, &ran)?,
            };
            let state = match doubt {
                None => self.headers.state(&reads, &search.scope.folders, Some(ran.start)),
                Some(_) => None,
            };
            if let Some(state) = state {
                self.store.put_read_set(command.key(), &reads);
                resolved.fingerprint = command.with(&state.parts(folder.records_location));
            } else {
                cacheable = false;
                // The time keeps any later build from matching a key that is made from this one.
                let unique = Digest::of(format!("{ran:?}"));
                resolved.fingerprint = command.with(&[(Cause::Unpredictable, unique)]);
            }
            resolved.reads = Some(reads);
            resolved.doubt = doubt;
        }
        if cacheable {
            if !step.caching.transient {
                for (name, digest) in
                    step.outputs.iter().zip(resolved.outputs.digests.iter().flatten())
                {
                    self.store.put_file(*digest, &folder.join(name));
                }
            }
            self.store.put_outputs(resolved.fingerprint.key(), &resolved.outputs);
        }
        Ok(resolved)
    }

    /// The files that a step read, and any reason to think that more than those decide its outputs.
    fn audited_reads(
        &self,
        step: &Step,
        search: &HeaderSearch,
        folder: &Folder,
        ran: &Range<SystemTime>,
    ) -> Result<(Reads, Option<Doubt>)> {
        let depfile = folder.join(&search.depfile);
        let text = fs::read(&depfile).cannot("read", &depfile)?;
        let mut listed = (search.parse)(&String::from_utf8_lossy(&text));
        listed.retain(|path| !Path::new(path).starts_with(&folder.path));
        let mut doubt = self.headers.audit(&mut listed, &search.scope);
        if search.scope.hides_links {
            listed.extend(self.headers.other_paths(&listed, &search.scope));
        }

        // The host compiler's text with its macros expanded is among its inputs.
        for name in search.texts.iter().chain(&step.inputs) {
            if let Ok(text) = folder.read(name) {
                doubt = doubt.max(search.scope.audit_output(&text, ran));
            }
        }
        Ok((Reads::new(listed, &search.scope.source), doubt))
    }
}

fn hash_outputs(step: &Step, folder: &Folder) -> Result<Vec<Digest>> {
    let hash = |name: &String| {
        Digest::of_file(&folder.join(name)).cannot("read the compiler's output", name.as_ref())
    };
    step.outputs.iter().map(hash).collect()
}

/// Whether the compared files lack the text that would rule the shortcut out.
fn is_allowed(shortcut: &Shortcut, folder: &Folder) -> bool {
    let Some(text) = shortcut.unless else { return true };
    let lacks_it =
        |file: &str| folder.read(file).is_ok_and(|bytes| find(&bytes, text.as_bytes()).is_none());
    shortcut.when_equal.iter().all(|(own, _)| lacks_it(own))
}

fn copy_outputs(from: &[String], step: &Step, folder: &Folder, shortcut: &Shortcut) -> Result<()> {
    for (index, (from, to)) in from.iter().zip(&step.outputs).enumerate() {
        let mut content = folder.read(from)?;
        if index == 0
            && let Some((old, new)) = &shortcut.rewrite
        {
            let fault = || Error::compile(format!("{}: its input lacks {old:?}", step.label));
            let at = find(&content, old.as_bytes()).ok_or_else(fault)?;
            content = [&content[..at], new.as_bytes(), &content[at + old.len()..]].concat();
        }
        folder.write(to, content)?;
    }
    Ok(())
}

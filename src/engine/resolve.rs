//! Settles the steps of one graph: from the cache, from a shortcut, or by running them.

use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;
use std::path::Path;
use std::sync::Mutex;
use std::time::{Duration, SystemTime};

use super::graph::{Graph, Label, Shortcut, Step};
use super::key::{self, Fingerprint, Outputs};
use super::schedule::Turn;
use super::{Executor, Finished, Outcome, StepRecord, launch};
use crate::engine::headers::Reads;
use crate::error::{Error, IoContext, Result};
use crate::sys::digest::Digest;
use crate::sys::stamp::Stamp;
use crate::sys::sync::Locked;
use crate::sys::text::after_each;

pub(super) struct Run {
    pub graph: Graph,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    files: BTreeMap<String, Known>,
    records: BTreeMap<usize, StepRecord>,
    unremembered: BTreeMap<usize, Fresh>,
}

impl State {
    /// Lets later steps use the outputs. `sources` is mixed into their keys.
    fn publish(&mut self, step: &Step, outputs: &Outputs, sources: Option<Digest>) {
        for (name, &content) in step.outputs.iter().zip(&outputs.digests) {
            let identity = sources.map_or(content, |sources| Digest::of_all([content, sources]));
            self.files.insert(name.clone(), Known { content, identity });
        }
    }
}

/// Outputs that were just made, and are not in the cache yet.
struct Fresh {
    command: Fingerprint,
    outputs: Outputs,
    began: SystemTime,
    span: Range<Duration>,
    /// The outcome, where the history need not explain it.
    origin: Option<Outcome>,
    /// False if a file changed while the step ran, or if it read one that we cannot know.
    trusted: bool,
}

#[derive(Clone, Copy)]
struct Known {
    content: Digest,
    /// What later keys use. It differs from `content` where a later step looks at the sources too.
    identity: Digest,
}

/// A step's result, wherever it came from.
struct Settled {
    fingerprint: Fingerprint,
    outputs: Outputs,
    reads: Option<Reads>,
}

impl Run {
    /// Tries to take the whole graph from the cache, which needs none of its intermediate files.
    pub fn start(executor: &Executor<'_>, graph: Graph) -> Result<Self> {
        let mut given = BTreeMap::new();
        for name in &graph.given {
            let path = graph.folder.join(name);
            let content = Digest::of_file(&path).cannot("read", &path)?;
            given.insert(name.clone(), Known { content, identity: content });
        }
        let run =
            Self { graph, state: Mutex::new(State { files: given.clone(), ..State::default() }) };
        let now = executor.started.elapsed();
        let recall = |(index, step): (usize, &Step)| {
            let hit = run.lookup(executor, step, &run.fingerprint(executor, step));
            hit.map(|hit| run.settle(executor, index, hit, Outcome::Cached, now..now)).is_some()
        };
        let fetch = |name: &String| {
            let known = run.state.locked().files.get(name).copied();
            known.is_some_and(|known| {
                executor.store.fetch(known.content, &run.graph.folder.join(name))
            })
        };
        if !(run.graph.steps.iter().enumerate().all(recall) && run.graph.products.iter().all(fetch))
        {
            *run.state.locked() = State { files: given, ..State::default() };
            fs::create_dir_all(&run.graph.folder).cannot("create", &run.graph.folder)?;
        }
        Ok(run)
    }

    pub fn is_complete(&self) -> bool {
        self.state.locked().records.len() == self.graph.steps.len()
    }

    pub fn finish(self) -> Finished {
        let records = std::mem::take(&mut self.state.locked().records);
        let shown = |(index, record): &(usize, StepRecord)| {
            !self.graph.steps[*index].quiet || matches!(record.outcome, Outcome::Ran(_))
        };
        let steps = records.into_iter().filter(shown).map(|(_, record)| record).collect();
        Finished { graph: self.graph, steps }
    }

    /// Settles one step whose inputs are in the folder.
    pub fn advance(
        &self,
        executor: &Executor<'_>,
        index: usize,
        alone: bool,
        announce: &dyn Fn(&Label),
    ) -> Result<Turn> {
        let (step, start) = (&self.graph.steps[index], executor.started.elapsed());
        let stamps =
            || Vec::from_iter(step.files.iter().map(|file| Stamp::of(&executor.root.join(file))));
        let (stamps_before, command) = (stamps(), self.fingerprint(executor, step));
        let hit = self.lookup(executor, step, &command);
        let only_needed = hit.is_some() && step.transient;
        let fetch = |(name, digest): (&String, &Digest)| {
            executor.store.fetch(*digest, &self.graph.folder.join(name))
        };
        if let Some(hit) = hit.filter(|hit| {
            !step.transient && step.outputs.iter().zip(&hit.outputs.digests).all(fetch)
        }) {
            self.settle(executor, index, hit, Outcome::Cached, start..executor.started.elapsed());
            return Ok(Turn::Done);
        }

        let began = SystemTime::now();
        let (log, donor) = match step.shortcuts.iter().find(|shortcut| self.applies(shortcut)) {
            Some(shortcut) => {
                let donor = self.state.locked().records.get(&shortcut.from).cloned();
                let Some(donor) = donor else { return Ok(Turn::After(shortcut.from)) };
                self.derive(step, shortcut)?;
                (donor.log, Some(donor.label))
            }
            None => {
                announce(&step.label);
                let Some(log) = launch::execute(&self.graph, executor, step, alone)? else {
                    return Ok(Turn::Alone);
                };
                (log, None)
            }
        };
        let hash = |name: &String| {
            Digest::of_file(&self.graph.folder.join(name))
                .cannot("read the compiler's output", name.as_ref())
        };
        let outputs =
            Outputs { digests: step.outputs.iter().map(hash).collect::<Result<_>>()?, log };

        let origin = match donor {
            Some(label) => Some(Outcome::Shared(label)),
            None => only_needed.then(|| Outcome::Ran("a later step needs its text".into())),
        };
        let is_settled = |text| step.inputs.iter().all(|file| self.lacks(file, text));
        let trusted = stamps() == stamps_before && step.volatile_if.is_none_or(is_settled);
        let span = start..executor.started.elapsed();
        let fresh = Fresh { command, outputs, began, span, origin, trusted };
        if self.is_remembered_later(step) {
            let mut state = self.state.locked();
            state.publish(step, &fresh.outputs, None);
            state.unremembered.insert(index, fresh);
        } else {
            self.store(executor, index, fresh)?;
        }
        Ok(Turn::Done)
    }

    /// Hashing a preprocessor's headers takes as long as it does, and no later step has to wait.
    pub fn is_remembered_later(&self, step: &Step) -> bool {
        step.transient && !self.graph.located
    }

    /// Does what `advance` put off.
    pub fn remember(&self, executor: &Executor<'_>, index: usize) -> Result<()> {
        let fresh = self.state.locked().unremembered.remove(&index);
        fresh.map_or(Ok(()), |fresh| self.store(executor, index, fresh))
    }

    fn store(&self, executor: &Executor<'_>, index: usize, fresh: Fresh) -> Result<()> {
        let step = &self.graph.steps[index];
        let Fresh { command, outputs, began, span, origin, mut trusted } = fresh;
        let (mut fingerprint, mut reads) = (command.clone(), None);
        if let Some(discovery) = &step.discovery {
            let depfile = self.graph.folder.join(&discovery.depfile);
            let listed = (discovery.parse)(&String::from_utf8_lossy(
                &fs::read(&depfile).cannot("read", &depfile)?,
            ));
            let found = Reads::new(
                listed.into_iter().filter(|path| !Path::new(path).starts_with(&self.graph.folder)),
                &discovery.source,
            );
            match executor.observer.observe(&found, &discovery.search, Some(began)) {
                Some(observation) => {
                    key::save_read_set(executor.store, &command, &found);
                    fingerprint = command.with(&observation, self.graph.located);
                }
                None => {
                    // No later build can match this, nor a key that is made from it.
                    fingerprint.add(
                        "a file that was just saved, or uses the clock,",
                        Digest::of(format!("{began:?}")),
                    );
                    trusted = false;
                }
            }
            reads = Some(found);
        }
        if trusted {
            for (name, digest) in
                step.outputs.iter().zip(&outputs.digests).filter(|_| !step.transient)
            {
                executor.store.put_file(*digest, &self.graph.folder.join(name));
            }
            outputs.save(executor.store, fingerprint.key());
        }
        let explained = || Outcome::Ran(executor.history.explain(&step.label, &fingerprint));
        let outcome = origin.unwrap_or_else(explained);
        self.settle(executor, index, Settled { fingerprint, outputs, reads }, outcome, span);
        Ok(())
    }

    /// What is known of a step before it runs.
    fn fingerprint(&self, executor: &Executor<'_>, step: &Step) -> Fingerprint {
        let absent = Digest::of("absent");
        let mut fingerprint = Fingerprint::default();
        let tools = std::iter::once(&step.program).chain(&step.tools);
        let tools =
            tools.map(|tool| executor.observer.tool(tool, executor.store).unwrap_or(absent));
        fingerprint.add("the tool", Digest::of_all(tools));
        let shape = format!("{} {}", step.outputs.len(), step.finish.is_some());
        fingerprint.add(
            "the command line",
            Digest::of_all(step.stable_args(&self.graph.prefix()).iter().chain([&shape])),
        );
        step.facts.iter().for_each(|(name, digest)| fingerprint.add(*name, *digest));
        for file in &step.files {
            fingerprint.add(
                file.to_string_lossy(),
                Digest::of_file(&executor.root.join(file)).unwrap_or(absent),
            );
        }
        if self.graph.located {
            fingerprint.add(
                "the package's folder",
                Digest::of(executor.root.as_os_str().as_encoded_bytes()),
            );
        }
        let state = self.state.locked();
        let inputs = step
            .inputs
            .iter()
            .map(|name| state.files.get(name).map_or(absent, |known| known.identity));
        fingerprint.add("its input", Digest::of_all(inputs));
        fingerprint
    }

    fn lookup(
        &self,
        executor: &Executor<'_>,
        step: &Step,
        command: &Fingerprint,
    ) -> Option<Settled> {
        let load = |fingerprint: Fingerprint, reads: Option<Reads>| {
            Some(Settled {
                outputs: Outputs::load(executor.store, fingerprint.key(), step)?,
                fingerprint,
                reads,
            })
        };
        let Some(discovery) = &step.discovery else { return load(command.clone(), None) };
        key::read_sets(executor.store, command).find_map(|reads| {
            let observation = executor.observer.observe(&reads, &discovery.search, None)?;
            load(command.with(&observation, self.graph.located), Some(reads))
        })
    }

    fn settle(
        &self,
        executor: &Executor<'_>,
        index: usize,
        settled: Settled,
        outcome: Outcome,
        span: Range<Duration>,
    ) {
        let step = &self.graph.steps[index];
        if !step.quiet {
            executor.history.note(&step.label, &settled.fingerprint);
        }
        let sources =
            (self.graph.located && step.discovery.is_some()).then(|| settled.fingerprint.key());
        let mut state = self.state.locked();
        state.publish(step, &settled.outputs, sources);
        let (start, duration) = (span.start, span.end - span.start);
        let (label, log) = (step.label.clone(), settled.outputs.log);
        state.records.insert(
            index,
            StepRecord { label, outcome, start, duration, log, reads: settled.reads },
        );
    }

    fn applies(&self, shortcut: &Shortcut) -> bool {
        let content =
            |name: &String| self.state.locked().files.get(name).map(|known| known.content);
        let pairs = || shortcut.when_equal.iter();
        pairs().all(|(a, b)| content(a).is_some() && content(a) == content(b))
            && shortcut.unless.is_none_or(|text| pairs().all(|(name, _)| self.lacks(name, text)))
    }

    fn lacks(&self, file: &str, text: &str) -> bool {
        let bytes = fs::read(self.graph.folder.join(file));
        bytes.is_ok_and(|bytes| after_each(&bytes, text.as_bytes()).next().is_none())
    }

    fn derive(&self, step: &Step, shortcut: &Shortcut) -> Result<()> {
        for (index, (from, to)) in
            self.graph.steps[shortcut.from].outputs.iter().zip(&step.outputs).enumerate()
        {
            let (from, to) = (self.graph.folder.join(from), self.graph.folder.join(to));
            let mut content = fs::read(&from).cannot("read", &from)?;
            if let Some((old, new)) = shortcut.rewrite.as_ref().filter(|_| index == 0) {
                let rest = after_each(&content, old.as_bytes()).next();
                let rest = rest.ok_or_else(|| {
                    Error::compile(format!("{}: its input lacks {old:?}", step.label))
                })?;
                content =
                    [&content[..content.len() - rest.len() - old.len()], new.as_bytes(), rest]
                        .concat();
            }
            fs::write(&to, content).cannot("write", &to)?;
        }
        Ok(())
    }
}

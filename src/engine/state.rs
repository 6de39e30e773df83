//! How far one graph has come. Only the scheduling thread touches this.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::graph::{Folder, Graph, Step, StepId};
use super::refused::Refused;
use super::resolve::{Donor, Resolved, Resolver};
use super::store::Outputs;
use crate::error::{IoContext, Result};
use crate::sys::digest::Digest;

#[derive(Clone)]
pub(super) struct GraphState {
    pub folder: Arc<Folder>,
    pub products: Vec<String>,
    steps: Vec<Arc<Step>>,
    /// The step that makes each file, or whose follow-up will.
    producers: BTreeMap<String, StepId>,
    /// The outputs of the steps that have ended.
    files: BTreeMap<String, Result<FileState, Refused>>,
}

#[derive(Clone, Copy)]
struct FileState {
    content: Digest,
    /// What later keys use. It also covers the sources if later steps record their locations.
    identity: Digest,
}

impl GraphState {
    pub fn new(graph: Graph) -> Result<Self> {
        let Graph { folder, given, steps, products } = graph;
        let mut files = BTreeMap::new();
        for name in given {
            let content = Digest::of_file(&folder.join(&name)).cannot("read", name.as_ref())?;
            files.insert(name, Ok(FileState { content, identity: content }));
        }
        let mut state = Self {
            folder: folder.into(),
            products,
            steps: Vec::new(),
            producers: BTreeMap::new(),
            files,
        };
        state.add(steps);
        Ok(state)
    }

    pub fn add(&mut self, steps: Vec<Step>) -> Vec<StepId> {
        let mut ids = Vec::new();
        for step in steps {
            let id = StepId(self.steps.len());
            let promised = step.follow_up.iter().flat_map(|follow_up| &follow_up.promises);
            for file in step.outputs.iter().chain(promised) {
                self.producers.insert(file.clone(), id);
                // A fallback makes the outputs of a step that was refused.
                self.files.remove(file);
            }
            self.steps.push(step.into());
            ids.push(id);
        }
        ids
    }

    pub fn ids(&self) -> Vec<StepId> {
        (0..self.steps.len()).map(StepId).collect()
    }

    pub fn step(&self, id: StepId) -> &Arc<Step> {
        &self.steps[id.0]
    }

    /// The steps whose outputs this one still lacks.
    pub fn blockers(&self, id: StepId) -> Vec<StepId> {
        let missing = self.step(id).needs().filter(|file| !self.files.contains_key(*file));
        missing.filter_map(|file| self.producers.get(file).copied()).collect()
    }

    fn file(&self, name: &str) -> Option<FileState> {
        self.files.get(name)?.as_ref().ok().copied()
    }

    /// Why one of these files was not made, if one was not.
    pub fn refusal_among(&self, names: &[String]) -> Option<&Refused> {
        names.iter().find_map(|name| self.files.get(name)?.as_ref().err())
    }

    pub fn inputs(&self, id: StepId) -> Digest {
        let known = self.step(id).inputs.iter().filter_map(|name| self.file(name));
        Digest::of_all(known.map(|file| file.identity))
    }

    /// `log` gives what a finished step printed.
    pub fn donors(&self, id: StepId, log: impl Fn(StepId) -> Option<String>) -> Vec<Donor> {
        let content = |name: &String| self.file(name).map(|file| file.content);
        let equal = |(a, b): &(String, String)| content(a).is_some() && content(a) == content(b);
        let shortcuts = self.step(id).shortcuts.iter().filter(|s| s.when_equal.iter().all(equal));
        let donors = shortcuts.filter_map(|shortcut| {
            let id = *self.producers.get(&shortcut.from)?;
            let result = log(id).map(|log| (self.step(id).outputs.clone(), log));
            Some(Donor { shortcut: shortcut.clone(), id, result })
        });
        donors.collect()
    }

    /// Lets later steps use a step's outputs. `key` is its own, if that is known yet.
    pub fn publish(&mut self, id: StepId, outputs: &Outputs, key: Option<Digest>) {
        let step = &self.steps[id.0];
        let sources =
            key.filter(|_| self.folder.records_location && step.depends_on.headers.is_some());
        for (index, name) in step.outputs.iter().enumerate() {
            let file = outputs.digests.as_ref().map_err(Refused::clone).map(|digests| {
                let content = digests[index];
                let identity =
                    sources.map_or(content, |sources| Digest::of_all([content, sources]));
                FileState { content, identity }
            });
            self.files.insert(name.clone(), file);
        }
    }

    /// The finished graph, if the cache has all of it. No intermediate file is fetched.
    pub fn recall(&self, resolver: &Resolver<'_>) -> Option<(Self, Vec<(StepId, Resolved)>)> {
        let folder = &self.folder;
        let mut state = self.clone();
        let mut hits = Vec::new();
        let mut stack = Vec::from_iter(self.ids().into_iter().rev());
        while !stack.is_empty() {
            // It is not always the top one: a follow-up may need what a later step makes.
            let next = stack.iter().rposition(|&id| state.has_inputs_of(id))?;
            let id = stack.remove(next);
            let step = Arc::clone(state.step(id));
            let refusal = match state.refusal_among(&step.inputs).cloned() {
                Some(why) => {
                    state.publish(id, &Outputs::refused(why.clone()), None);
                    Some(why)
                }
                None => {
                    let hit = state.recall_step(id, resolver)?;
                    let refusal = hit.outputs.refusal().cloned();
                    hits.push((id, hit));
                    refusal
                }
            };
            let added = state.add(step.plan_follow_up(refusal.as_ref()).ok()?);
            stack.extend(added.into_iter().rev());
        }
        for name in &self.products {
            if !resolver.store.fetch(state.file(name)?.content, &folder.join(name)) {
                return None;
            }
        }
        Some((state, hits))
    }

    /// Its outputs are fetched only if later steps are planned from them.
    fn recall_step(&mut self, id: StepId, resolver: &Resolver<'_>) -> Option<Resolved> {
        let step = self.step(id);
        let command = resolver.fingerprint(step, &self.folder, self.inputs(id));
        let hit = resolver.look_up(step, &self.folder, &command)?;
        let is_read = step.follow_up.as_ref().is_some_and(|follow_up| follow_up.next.is_some());
        if is_read && !resolver.fetch(step, &self.folder, &hit.outputs) {
            return None;
        }
        self.publish(id, &hit.outputs, Some(hit.fingerprint.key()));
        Some(hit)
    }

    fn has_inputs_of(&self, id: StepId) -> bool {
        self.step(id).inputs.iter().all(|file| self.files.contains_key(file))
    }
}

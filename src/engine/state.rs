//! How far one graph has come. Only the scheduling thread touches this.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::graph::{Folder, Graph, Step, StepId};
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
    files: BTreeMap<String, FileState>,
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
            files.insert(name, FileState { content, identity: content });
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
                // If it is made anew, its readers must wait for that.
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

    pub fn inputs(&self, id: StepId) -> Digest {
        let known = self.step(id).inputs.iter().filter_map(|name| self.files.get(name));
        Digest::of_all(known.map(|file| file.identity))
    }

    /// `log` gives what a finished step printed.
    pub fn donors(&self, id: StepId, log: impl Fn(StepId) -> Option<String>) -> Vec<Donor> {
        let content = |name: &String| self.files.get(name).map(|file| file.content);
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
        let sources = key.filter(|_| self.folder.records_location && step.headers.is_some());
        for (name, &content) in step.outputs.iter().zip(&outputs.digests) {
            let identity = sources.map_or(content, |sources| Digest::of_all([content, sources]));
            self.files.insert(name.clone(), FileState { content, identity });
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
            let command = resolver.fingerprint(&step, folder, state.inputs(id));
            let hit = resolver.look_up(&step, folder, &command)?;
            if let Some(follow_up) = &step.follow_up {
                if !resolver.fetch(&step, folder, &hit.outputs) {
                    return None;
                }
                let added = state.add((follow_up.plan)(folder).ok()?);
                stack.extend(added.into_iter().rev());
            }
            state.publish(id, &hit.outputs, Some(hit.fingerprint.key()));
            hits.push((id, hit));
        }
        for name in &self.products {
            if !resolver.store.fetch(state.files.get(name)?.content, &folder.join(name)) {
                return None;
            }
        }
        Some((state, hits))
    }

    fn has_inputs_of(&self, id: StepId) -> bool {
        self.step(id).inputs.iter().all(|file| self.files.contains_key(file))
    }
}

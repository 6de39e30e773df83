//! Turns a list of stages into steps. Those after an `or_else` are planned only once the steps
//! before it have ended, so they can depend on what those found, such as the number of parts.

use std::sync::Arc;

use super::refusal::Refusal;
use crate::engine::graph::{FollowUp, Planner, Step};
use crate::engine::refused::Refused;
use crate::error::Result;

/// `T` is what all its stages know.
pub(super) struct Sequence<T> {
    subject: Arc<T>,
    /// The files that other steps wait for, and that no planned step makes yet.
    promises: Vec<String>,
    links: Vec<Link<T>>,
}

enum Link<T> {
    Stage(fn(&T) -> Result<Vec<Step>>),
    Fallback(fn(&T, Refusal) -> Vec<Step>),
}

impl<T: Send + Sync + 'static> Sequence<T> {
    pub fn promising(promises: Vec<String>, subject: T) -> Self {
        Self { subject: Arc::new(subject), promises, links: Vec::new() }
    }

    pub fn then(mut self, stage: fn(&T) -> Result<Vec<Step>>) -> Self {
        self.links.push(Link::Stage(stage));
        self
    }

    /// Waits for the last step so far. If that or a step that it needs is refused, `fallback` makes
    /// the promised files.
    pub fn or_else(mut self, fallback: fn(&T, Refusal) -> Vec<Step>) -> Self {
        self.links.push(Link::Fallback(fallback));
        self
    }

    /// The steps up to the first `or_else`. The last of them plans the rest.
    pub fn plan(self) -> Result<Vec<Step>> {
        let promises = self.promises.clone();
        Arc::new(self).plan_from(0, promises)
    }

    fn plan_from(self: Arc<Self>, start: usize, mut promises: Vec<String>) -> Result<Vec<Step>> {
        let mut steps: Vec<Step> = Vec::new();
        for (index, link) in self.links.iter().enumerate().skip(start) {
            match *link {
                Link::Stage(stage) => steps.extend(stage(&self.subject)?),
                Link::Fallback(fallback) => {
                    promises.retain(|file| !steps.iter().any(|step| step.outputs.contains(file)));
                    if let Some(last) = steps.last_mut() {
                        last.follow_up = Some(self.follow_up(index + 1, promises, fallback));
                    }
                    break;
                }
            }
        }
        Ok(steps)
    }

    /// `rest` is the place of the first link that is not planned yet.
    fn follow_up(
        self: &Arc<Self>,
        rest: usize,
        promises: Vec<String>,
        fallback: fn(&T, Refusal) -> Vec<Step>,
    ) -> FollowUp {
        let (sequence, left) = (Arc::clone(self), promises.clone());
        let next: Arc<Planner> =
            Arc::new(move || Arc::clone(&sequence).plan_from(rest, left.clone()));
        let subject = Arc::clone(&self.subject);
        FollowUp {
            promises,
            next: (rest < self.links.len()).then_some(next),
            fallback: Arc::new(move |why: &Refused| Ok(fallback(&subject, Refusal::read(why)?))),
        }
    }
}

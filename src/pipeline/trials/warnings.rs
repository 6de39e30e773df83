//! Which sources may have earned a warning of the front end that stands for lost code.
//!
//! The warning alone does not tell: a flag or a pragma can hide it, and a system header never gets one.

use std::collections::BTreeSet;

use super::{Trials, Unit};
use crate::engine::StepRecord;
use crate::engine::reads::Reads;
use crate::sys::text::contains;
use crate::toolkit::grammar::Argument;

pub(super) struct Warning {
    pub number: &'static str,
    /// Its other names in a flag or a pragma.
    pub tags: &'static [&'static str],
    /// Whether a file, before it is preprocessed, has text that could earn it.
    pub may_be_earned_by: fn(&str) -> bool,
}

impl Warning {
    fn is_named_in(&self, text: &str) -> bool {
        contains(text, self.number) || self.tags.iter().any(|tag| contains(text, tag))
    }
}

impl Trials<'_, '_> {
    pub(super) fn suspects<'u>(&self, units: &[Unit<'u>], warning: &Warning) -> Vec<Unit<'u>> {
        if units.is_empty() {
            return Vec::new();
        }
        let files = self.suspect_files(warning);
        let is_a_sign = |record: &StepRecord| {
            let mut read = record.reads.iter().flat_map(Reads::paths);
            record.log.contains(&format!("#{}", warning.number))
                || (!files.is_empty() && read.any(|path| files.contains(path)))
        };
        let signs = self.steps.iter().filter(|record| is_a_sign(record));
        let sources = BTreeSet::from_iter(signs.map(|record| &record.step.label.subject));
        let hides_it = |flag: &Argument| {
            flag.is("--disable-warnings")
                || warning.is_named_in(&flag.text)
                || (flag.text.starts_with("-Xcudafe") && flag.text.contains("-w"))
        };
        let is_suspect = |unit: &Unit<'_>| {
            sources.contains(&unit.module.source.display().to_string())
                || self.flags(unit).iter().any(hides_it)
        };
        units.iter().copied().filter(is_suspect).collect()
    }

    /// Those outside the toolkit that the build read, and that could earn the warning or hide it.
    fn suspect_files(&self, warning: &Warning) -> BTreeSet<String> {
        let reads = BTreeSet::from_iter(self.steps.iter().flat_map(|record| &record.reads));
        let reads = Vec::from_iter(reads.into_iter().cloned());
        let paths = Reads::all_paths(&reads);
        let search = self.steps.iter().find_map(|record| record.step.depends_on.headers.as_ref());
        // A flag may lead to the toolkit's headers by another path, as CMake's `-isystem` does.
        let beside_runtime =
            Vec::from_iter(paths.iter().filter_map(|path| path.strip_suffix("cuda_runtime.h")));
        let is_the_toolkits = |path: &str| {
            search.is_some_and(|search| search.scope.is_system(path))
                || beside_runtime.iter().any(|start| !start.is_empty() && path.starts_with(start))
        };
        let is_suspect = |path: &&str| {
            let bytes = std::fs::read(self.nvcc.context.root.join(path)).unwrap_or_default();
            let text = String::from_utf8_lossy(&bytes);
            (warning.may_be_earned_by)(&text)
                || (contains(&text, "diag_suppress") && warning.is_named_in(&text))
        };
        let others = paths.iter().copied().filter(|path| !is_the_toolkits(path));
        others.filter(is_suspect).map(String::from).collect()
    }
}

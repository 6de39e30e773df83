//! Trial compiles, which find what the real ones left out in silence. Their output is only read.
//!
//! Each check first looks for a cheap sign, then reads the source's preprocessed text, and only
//! then pays for the compiler. So most builds run no trial.

mod externs;
mod own_targets;
mod tile;
mod warnings;

use std::collections::BTreeMap;
use std::path::Path;

pub(super) use self::own_targets::{image_for, own_target};
use super::verified::Verified;
use crate::arch::{Arch, Gpu};
use crate::cpp::regions::Regions;
use crate::engine::graph::Graph;
use crate::engine::task::Task;
use crate::engine::{Engine, StepRecord};
use crate::error::{IoContext, Result};
use crate::introspect::{self, Instances};
use crate::nvcc::{Job, Nvcc};
use crate::plan::{GroupPlan, ModulePlan, Options, Product};
use crate::sys::text::join;
use crate::toolkit::grammar::Argument;

const PREPROCESSED: &str = "all.i";
const OWN_TEXT: &str = "own.i";

pub(super) struct Trials<'a, 'e> {
    pub nvcc: &'a Nvcc<'a>,
    pub engine: &'a mut Engine<'e>,
    /// Each trial gets a folder under this one.
    pub work: &'a Path,
    /// What their families add to sources, by group and stem.
    pub instances: &'a BTreeMap<(&'a str, &'a str), Instances>,
    /// Those of the real compiles. The trials add theirs.
    pub steps: &'a mut Vec<StepRecord>,
}

/// A source with device code, for one target.
#[derive(Clone, Copy)]
struct Unit<'a> {
    group: &'a GroupPlan,
    module: &'a ModulePlan,
    arch: Arch,
}

impl<'a> Unit<'a> {
    /// The source of `file`, for its highest target.
    fn of(file: &Verified<'a>) -> Option<Self> {
        let module = file.module?;
        Some(Self { group: file.group, module, arch: *module.targets.archs().last()? })
    }

    fn for_each_target(self) -> impl Iterator<Item = Self> {
        self.module.targets.archs().into_iter().map(move |arch| Self { arch, ..self })
    }

    fn is_same_source(&self, other: &Self) -> bool {
        std::ptr::eq(self.module, other.module)
    }
}

/// Whether a trial keeps its group's choice of separate compilation.
#[derive(Clone, Copy, PartialEq)]
enum Rdc {
    AsConfigured,
    On,
}

impl Trials<'_, '_> {
    /// Fails if `files` lack code that their sources have. Adds the kernels that they would have
    /// for the own targets of the `required` GPUs.
    pub fn run(&mut self, files: &mut [Verified<'_>], required: &[Gpu]) -> Result<()> {
        let mut sources = Vec::from_iter(files.iter().filter_map(Unit::of));
        sources.dedup_by(|a, b| a.is_same_source(b));
        tile::check(self, &sources)?;
        externs::check(self, &sources)?;
        own_targets::add_kernels(self, &sources, required, files)
    }

    /// All that nvcc is told for a source, apart from what we add.
    fn flags(&self, unit: &Unit<'_>) -> Vec<Argument> {
        let context = &self.nvcc.context;
        let words = Vec::from_iter(unit.module.options().other_flags().map(String::from));
        let own = context.toolkit.grammar.parse(&words).unwrap_or_default();
        context.toolkit.grammar.effective(&own, context.root, context.env)
    }

    /// The preprocessed text of each, without the toolkit's headers.
    fn own_texts(&mut self, units: &[Unit<'_>]) -> Result<Vec<String>> {
        let nvcc = self.nvcc;
        let texts = self.products(units, |&Unit { group, module, arch }, folder| {
            let mut graph = Graph::new(folder.to_owned(), OWN_TEXT);
            let job = Job { group, module, product: Product::Ptx(arch) };
            let (step, template) = introspect::preprocess(nvcc, &job, arch, PREPROCESSED, &graph)?;
            graph.steps.extend([step, template.task(keep_own_text(), None)]);
            Ok(graph)
        })?;
        Ok(texts.iter().map(|text| String::from_utf8_lossy(text).into_owned()).collect())
    }

    fn ptx(&mut self, units: &[Unit<'_>], rdc: Rdc) -> Result<Vec<Vec<u8>>> {
        let Self { nvcc, instances, .. } = *self;
        self.products(units, |&Unit { group, module, arch }, folder| {
            let options = Options {
                rdc: module.options().rdc || rdc == Rdc::On,
                check_ptx: false,
                ..Options::clone(module.options())
            };
            let module = module.compiled_as(Product::Ptx(arch), options);
            let added = instances.get(&(&*group.name, &*module.stem));
            let epilogue = added.map_or("", |instances| &instances.code);
            Ok(nvcc.compile(group, &module, epilogue, folder.to_owned())?.0.whole())
        })
    }

    /// Runs a graph for each unit, and returns the content of its product.
    fn products(
        &mut self,
        units: &[Unit<'_>],
        make_graph: impl Fn(&Unit<'_>, &Path) -> Result<Graph> + Sync,
    ) -> Result<Vec<Vec<u8>>> {
        // The number of steps so far keeps these folders apart from those of earlier trials.
        let (work, round) = (self.work, self.steps.len());
        let results = self.engine.run(units, &[], |index, unit| {
            Ok((make_graph(unit, &work.join(format!("trial-{round}-{index}")))?, ()))
        })?;
        let mut products = Vec::new();
        for (finished, ()) in results {
            products.push(std::fs::read(&finished.product).cannot("read", &finished.product)?);
            self.steps.extend(finished.steps);
        }
        Ok(products)
    }
}

fn keep_own_text() -> Task {
    Task::new("keep-own-text", [PREPROCESSED.into()], [OWN_TEXT.into()], |files| {
        let bytes = files.read(0)?;
        let text = String::from_utf8_lossy(&bytes);
        let stretches = Regions::new(&text).outside_toolkit();
        files.write(0, join(stretches.into_iter().map(|(_, text)| text), "\n"))
    })
}

/// Each stretch of `text` that has `word` in it, from the `;`, `{` or `}` before it through the next.
fn statements_with<'a>(text: &'a str, word: &'a str) -> impl Iterator<Item = &'a str> {
    const ENDS: [char; 3] = [';', '{', '}'];
    crate::sys::text::after_each(text.as_bytes(), word.as_bytes()).map(move |rest| {
        let at = text.len() - rest.len();
        let start = text[..at].rfind(ENDS).map_or(0, |end| end + 1);
        let end = text[at..].find(ENDS).map_or(text.len(), |end| at + end + 1);
        &text[start..end]
    })
}

/// Whether preprocessed text has what a macro such as `__device__` becomes, under gcc or MSVC.
fn has_attribute(statement: &str, name: &str) -> bool {
    statement.contains(&format!("(({name}))")) || statement.contains(&format!("(__{name}__)"))
}

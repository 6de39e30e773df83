//! The first half of a build, in order: survey, decide, load what is stored, and set up the rest.

use super::request::{Goal, Request};
use super::supply::{Decision, Survey, Tools, Verdict, decide};
use crate::arch::CudaVersion;
use crate::error::Result;
use crate::pinned;
use crate::plan::link::Search;
use crate::plan::{Context, GroupOutline, GroupPlan, Outline, Plan, typing};
use crate::prebuilt::runtime::Runtime;
use crate::prebuilt::{Miss, Policy, Records, Served, stage};
use crate::settings::Group;
use crate::toolkit::catalog::Catalog;

/// Where one group's kernels come from.
pub(crate) enum Supply {
    /// It has none in this build: it is left out, or only its types are wanted.
    Off,
    /// From the prebuilt folder.
    Stored(Box<Served>),
    Compile,
}

/// A request with its tools found and its compiles planned.
pub(crate) struct Planned<'a> {
    pub request: Request<'a>,
    pub plan: Plan,
    /// One for each group, in the plan's order.
    pub supplies: Vec<Supply>,
    /// `None` if the prebuilt folder has all that is needed.
    tools: Option<Tools>,
    /// That of the tools, or else of the toolkit that made the folder.
    pub release: CudaVersion,
    /// Set if there are no tools, and the program links CUDA's libraries all the same.
    pub runtime: Option<Runtime>,
    pub records: Records,
}

impl Planned<'_> {
    /// `None` if there are no tools.
    pub fn context(&self) -> Option<Context<'_>> {
        self.tools.as_ref().map(|tools| self.request.context(tools))
    }

    /// Where libraries are looked for. `None` if the program links none.
    pub fn library_search(&self) -> Option<Search<'_>> {
        if let Some(context) = self.context() {
            return Some(Search::of_toolkit(&context));
        }
        let Runtime { folders, release, .. } = self.runtime.clone()?;
        let Request { target: platform, env, .. } = self.request;
        Some(Search { folders, release, platform, env, compiler: None })
    }

    /// Each group's plan, with its supply.
    pub fn groups(&self) -> impl Iterator<Item = (&GroupPlan, &Supply)> {
        self.plan.groups.iter().zip(&self.supplies)
    }

    /// What the prebuilt folder gives the group of this name, if it comes from there.
    pub fn stored(&self, name: &str) -> Option<&Served> {
        match self.groups().find(|(group, _)| group.name == name)? {
            (_, Supply::Stored(served)) => Some(served),
            _ => None,
        }
    }
}

impl<'a> Request<'a> {
    /// Needs a toolkit only if the prebuilt folder is not enough.
    pub fn plan(self) -> Result<Planned<'a>> {
        let mut survey = Survey::new(&self)?;
        loop {
            let decision = decide(&self, &survey)?;
            match self.load(&decision, &survey) {
                Ok(supplies) => return self.complete(decision, supplies, survey),
                // Only a download can show that a hosted file is not to be had.
                Err(miss) => survey.candidates.insert(miss.group, Err(miss.reason)),
            };
        }
    }

    /// What the toolkit that made the prebuilt folder offered, if this request needs no other.
    pub fn prebuilt_catalog(&self) -> Result<Option<Catalog>> {
        if self.for_prebuilt().folder()?.is_none() {
            return Ok(None);
        }
        let decision = decide(self, &Survey::new(self)?).ok();
        Ok(decision.filter(|decision| !decision.needs_tools).map(|decision| decision.catalog))
    }

    /// If this request prefers an older toolkit to the prebuilt folder, one that does not. It is
    /// for when that toolkit turns out to be unable to compile the sources.
    pub fn without_older_toolkit(&self) -> Option<Self> {
        if self.goal != Goal::Build(Policy::Auto) || self.package.prebuilt.is_none() {
            return None;
        }
        Survey::new(self).ok()?.older_release()?;
        Some(Self { goal: Goal::Build(Policy::FolderFirst), ..*self })
    }

    /// Reads or downloads the files of the stored groups. `Err` is the first that fails.
    fn load(&self, decision: &Decision, survey: &Survey<'_>) -> Result<Vec<Supply>, Box<Miss>> {
        let mut supplies = Vec::new();
        for (group, verdict) in decision.outline.groups.iter().zip(&decision.verdicts) {
            supplies.push(match (verdict, &survey.candidates[&group.name]) {
                (Verdict::Off, _) => Supply::Off,
                (Verdict::Stored(choice), Ok(candidate)) => {
                    let served = candidate.serve(choice, group, &self.for_prebuilt());
                    let miss = |reason| Box::new(Miss { group: group.name.clone(), reason });
                    Supply::Stored(Box::new(served.map_err(miss)?))
                }
                _ => Supply::Compile,
            });
        }
        Ok(supplies)
    }

    /// Turns the outline into a plan.
    fn complete(
        self,
        decision: Decision,
        supplies: Vec<Supply>,
        survey: Survey<'_>,
    ) -> Result<Planned<'a>> {
        let Decision { outline, verdicts, catalog, needs_tools, runtime } = decision;
        let Outline { selection, groups: outlines, covered, mut warnings } = outline;
        let Survey { records, machine, tools, .. } = survey;
        let tools = tools.ok().filter(|_| needs_tools);

        let mut groups = Vec::new();
        for ((outline, verdict), group) in outlines.into_iter().zip(verdicts).zip(self.groups) {
            let is_compiled = matches!(verdict, Verdict::Compile(_));
            let outline = match verdict {
                Verdict::Stored(choice) => {
                    warnings.extend(choice.warnings);
                    warnings.extend(machine.driver_warning(choice.made_by));
                    outline.with_images(choice.modules.iter().map(|module| &*module.images))
                }
                Verdict::Compile(miss) if !miss.reason.is_expected() => {
                    warnings.push(format!("{miss}; compiling it"));
                    outline
                }
                _ => outline,
            };
            let reads_types = group.is_typed()
                && !group.is_off()
                && group.keys.min_toolkit <= Some(catalog.release)
                && (is_compiled || !records.has_types(group));
            // Any other group may have settings that this toolkit would refuse, and needs no headers.
            groups.push(match tools.as_ref().filter(|_| is_compiled || reads_types) {
                Some(tools) => self
                    .for_nvcc(outline, group, reads_types, tools, &mut warnings)
                    .map_err(|error| group.fault(error))?,
                None => GroupPlan::without_nvcc(outline),
            });
        }
        let plan = Plan { selection, groups, covered, warnings };
        let release = catalog.release;
        Ok(Planned { request: self, plan, supplies, tools, release, runtime, records })
    }

    /// Fetches the group's pinned headers, and works out what nvcc is told.
    fn for_nvcc(
        &self,
        outline: GroupOutline,
        group: &Group,
        reads_types: bool,
        tools: &Tools,
        warnings: &mut Vec<String>,
    ) -> Result<GroupPlan> {
        let Self { package, root, env, .. } = *self;
        let typings = if reads_types {
            let catalog = tools.toolkit.catalog();
            typing::of_group(&outline, package, group, root, &self.lists(&catalog), warnings)?
        } else {
            vec![None; outline.modules.len()]
        };
        outline.check_platform(self.target)?;
        let headers = pinned::fetch_all(&group.keys, root, env)?;
        let published = (self.goal == Goal::Prebuild)
            .then(|| stage::without_own_paths(&self.for_prebuilt(), group, self.host));
        let group = published.as_ref().unwrap_or(group);
        GroupPlan::for_nvcc(outline, typings, package, group, &headers, &self.context(tools))
    }

    fn context(&self, tools: &'a Tools) -> Context<'a> {
        let Self { env, root, target: platform, debug, .. } = *self;
        Context { toolkit: &tools.toolkit, host: &tools.compiler, platform, env, root, debug }
    }
}

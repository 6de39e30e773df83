//! The first half of a build: where each group's kernels come from, and with which tools.

use super::request::Request;
use crate::arch::CudaVersion;
use crate::error::{Error, Result};
use crate::pinned;
use crate::plan::targets::Lists;
use crate::plan::{self, Context, GroupPlan, Plan};
use crate::prebuilt::{Miss, Policy, Records, Served};
use crate::settings::{Cudart, Group};
use crate::sys::text::join;
use crate::toolkit::catalog::Catalog;
use crate::toolkit::host::HostCompiler;
use crate::toolkit::{Toolkit, discover};

/// Where one group's kernels come from.
pub(crate) enum Supply {
    /// It has none in this build: it is left out, or only its types are wanted.
    Off,
    /// From the prebuilt folder.
    Stored(Served),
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
    pub records: Records,
}

struct Tools {
    toolkit: Toolkit,
    compiler: HostCompiler,
}

/// Whether the prebuilt folder is enough for a request.
enum Folder {
    Suffices {
        plan: Plan,
        supplies: Vec<Supply>,
        release: CudaVersion,
    },
    /// The list may be empty, as when a toolkit is needed only for a library to link.
    Lacks(Vec<Miss>),
}

impl Planned<'_> {
    /// `None` if there are no tools.
    pub fn context(&self) -> Option<Context<'_>> {
        self.tools.as_ref().map(|tools| self.request.context(tools))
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
    /// Looks for a toolkit only if the prebuilt folder is not enough.
    pub fn plan(self) -> Result<Planned<'a>> {
        let records = self.open_records()?;
        match self.try_folder(&records)? {
            Folder::Suffices { plan, supplies, release } => {
                Ok(Planned { request: self, plan, supplies, tools: None, release, records })
            }
            Folder::Lacks(misses) => {
                self.check_policy(&misses)?;
                let tools = self.find_tools().map_err(|error| explain(error, &misses))?;
                self.plan_with(tools, records)
            }
        }
    }

    /// What the toolkit that made the prebuilt folder offered, if this request needs no other.
    pub fn prebuilt_catalog(&self) -> Result<Option<Catalog>> {
        let records = self.open_records()?;
        Ok(match self.try_folder(&records)? {
            Folder::Suffices { .. } => records.catalog(),
            Folder::Lacks(_) => None,
        })
    }

    fn open_records(&self) -> Result<Records> {
        if self.goal.policy() == Policy::Off {
            return Ok(Records::default());
        }
        Records::open(&self.for_prebuilt(), self.groups)
    }

    fn try_folder(&self, records: &Records) -> Result<Folder> {
        let Some(catalog) = records.catalog() else {
            let mut misses = records.misses();
            if self.goal.policy() == Policy::Require && misses.is_empty() {
                // The error must say which groups would be compiled, and that takes a plan. Our
                // tables of targets stand in for a toolkit.
                let mut plan = self.outline(&self.lists(&Catalog::from_tables()))?;
                (_, misses) = choose_supplies(&mut plan, records);
            }
            return Ok(Folder::Lacks(misses));
        };
        // The folder is for every platform, so `all-major` means what it meant when it was made.
        let lists = Lists { tegra: false, ..self.lists(&catalog) };
        let mut plan = match self.outline(&lists) {
            Ok(plan) => plan,
            Err(error) => return Ok(Folder::Lacks(vec![records.miss_for_all(error.message)])),
        };
        let (supplies, misses) = choose_supplies(&mut plan, records);
        let release = catalog.release;
        let mut groups = self.groups.iter().zip(&plan.groups);
        if !misses.is_empty()
            || groups.any(|(group, planned)| needs_toolkit(group, planned, records, release))
        {
            return Ok(Folder::Lacks(misses));
        }
        Ok(Folder::Suffices { plan, supplies, release })
    }

    /// The folder may still serve some groups, so this asks it again, with the toolkit's targets.
    fn plan_with(self, tools: Tools, records: Records) -> Result<Planned<'a>> {
        let catalog = tools.toolkit.catalog();
        let release = catalog.release;
        let lists = self.lists(&catalog);
        let mut plan = self.outline(&lists)?;
        let (supplies, misses) = choose_supplies(&mut plan, &records);
        self.check_policy(&misses)?;
        for miss in misses.iter().filter(|miss| !miss.is_expected) {
            plan.warnings.push(format!("{miss}; compiling it"));
        }

        let context = self.context(&tools);
        for (index, group) in self.groups.iter().enumerate() {
            let fault = |error| group.fault(error);
            let is_compiled = matches!(supplies[index], Supply::Compile);
            let has_types =
                group.is_typed() && !group.is_off() && group.keys.min_toolkit <= Some(release);
            if has_types && (is_compiled || records.types(group).is_none()) {
                plan.add_typing(index, self.package, group, self.root, &lists).map_err(fault)?;
            }
            // Any other group may have settings that this toolkit would refuse, and needs no headers.
            if is_compiled || plan.groups[index].reads_types() {
                plan.groups[index].check_platform(self.target).map_err(fault)?;
                let headers = pinned::fetch_all(&group.keys, self.root, self.env).map_err(fault)?;
                plan.add_options(index, self.package, group, &headers, &context).map_err(fault)?;
            }
        }
        Ok(Planned { request: self, plan, supplies, tools: Some(tools), release, records })
    }

    fn outline(&self, lists: &Lists<'_>) -> Result<Plan> {
        let mut plan =
            plan::outline(self.package, self.groups, self.fallbacks(), self.root, lists)?;
        if !self.goal.makes_kernels() {
            plan.drop_compiles();
        }
        Ok(plan)
    }

    /// Fails if something would be compiled, and the user has forbidden that.
    fn check_policy(&self, misses: &[Miss]) -> Result<()> {
        if misses.is_empty() || self.goal.policy() != Policy::Require {
            return Ok(());
        }
        let message = format!("GPU_BUILD_PREBUILT is `require`, and {}", join(misses, "\n"));
        Err(Error::config(message).help(format!("unset it to compile the kernels. {REFRESH}")))
    }

    fn find_tools(&self) -> Result<Tools> {
        let toolkit = discover::find(self.env, self.package.toolkit.as_ref().map(|r| &r.0))?;
        // The flags may name the host compiler. A fault in them is reported later, with its group.
        let words =
            Vec::from_iter(self.groups.iter().flat_map(|group| group.keys.flags.iter().cloned()));
        let own_flags = toolkit.grammar.parse(&words).unwrap_or_default();
        let flags = toolkit.grammar.effective(&own_flags, self.root, self.env);
        let compiler = HostCompiler::find(&toolkit, self.nvcc_platform(), self.env, &flags)?;
        Ok(Tools { toolkit, compiler })
    }

    fn context(&self, tools: &'a Tools) -> Context<'a> {
        let Self { env, root, target: platform, debug, .. } = *self;
        Context { toolkit: &tools.toolkit, host: &tools.compiler, platform, env, root, debug }
    }
}

/// Also returns why the folder does not serve those that are compiled. The plan of a stored group
/// is changed to name the images that it gets.
fn choose_supplies(plan: &mut Plan, records: &Records) -> (Vec<Supply>, Vec<Miss>) {
    let mut supplies = Vec::new();
    let mut misses = Vec::new();
    for group in &mut plan.groups {
        if !group.is_built() {
            supplies.push(Supply::Off);
            continue;
        }
        match records.serve(group, &plan.selection) {
            Ok(served) => supplies.push(Supply::Stored(served)),
            Err(miss) => {
                supplies.push(Supply::Compile);
                misses.push(miss);
            }
        }
    }
    (supplies, misses)
}

/// Whether a group needs a toolkit even with nothing to compile. `release` made the folder.
fn needs_toolkit(
    group: &Group,
    planned: &GroupPlan,
    records: &Records,
    release: CudaVersion,
) -> bool {
    if group.is_off() {
        return false;
    }
    let links_runtime = group.keys.cudart.is_some_and(|mode| mode != Cudart::None);
    let links_libraries = planned.is_built() && (links_runtime || !group.keys.libs.is_empty());
    let lacks_types = group.is_typed() && records.types(group).is_none();
    // A newer toolkit on this machine might build what the folder's could not.
    let wants_newer = group.keys.min_toolkit > Some(release);
    links_libraries || lacks_types || wants_newer
}

const REFRESH: &str = "The package's authors refresh the folder with `cargo gpu-build prebuild`";

/// Adds why tools were needed to the error that says that there are none.
fn explain(mut error: Error, misses: &[Miss]) -> Error {
    if misses.iter().all(|miss| miss.is_expected) {
        return error;
    }
    error.message =
        format!("{}\nCompiling instead is not possible: {}", join(misses, "\n"), error.message);
    let compile = error.help.take().unwrap_or_default();
    error.help(format!(
        "to use the prebuilt kernels, undo that difference. {REFRESH}. To compile, {compile}"
    ))
}

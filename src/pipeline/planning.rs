//! The first half of a build: where each group's kernels come from, and with which tools.

use std::collections::BTreeSet;

use super::request::Request;
use crate::arch::CudaVersion;
use crate::error::{Error, ErrorKind, Result};
use crate::pinned;
use crate::plan::targets::Lists;
use crate::plan::{self, Context, GroupPlan, Plan};
use crate::prebuilt::runtime::{self, Runtime};
use crate::prebuilt::{Miss, Policy, Recipient, Records, Served, Toolkits};
use crate::settings::{Cudart, Group};
use crate::sys::text::join;
use crate::toolkit::Toolkit;
use crate::toolkit::catalog::Catalog;
use crate::toolkit::host::HostCompiler;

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

struct Tools {
    toolkit: Toolkit,
    compiler: HostCompiler,
}

/// Whether the prebuilt folder is enough for a request.
enum Folder {
    Suffices(Box<WithoutTools>),
    /// The list may be empty, as when a toolkit is needed only for a library to link.
    Lacks(Vec<Miss>),
}

struct WithoutTools {
    plan: Plan,
    supplies: Vec<Supply>,
    release: CudaVersion,
    runtime: Option<Runtime>,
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
    /// Needs a toolkit only if the prebuilt folder is not enough.
    pub fn plan(self) -> Result<Planned<'a>> {
        let records = self.open_records()?;
        let toolkits = self.toolkits();
        let recipient = self.recipient(&toolkits);
        let misses = match self.try_folder(&records, &recipient)? {
            Folder::Suffices(found) => return Ok(self.plan_without(*found, records, &recipient)),
            Folder::Lacks(misses) => misses,
        };
        let error = match self.find_tools(&toolkits) {
            Ok(tools) => {
                self.check_policy(&misses)?;
                return self.plan_with(tools, records, &recipient);
            }
            Err(error) => error,
        };
        let recipient =
            Recipient { cannot_compile: error.kind() == ErrorKind::Toolkit, ..recipient };
        match self.try_folder(&records, &recipient)? {
            Folder::Suffices(found) => Ok(self.plan_without(*found, records, &recipient)),
            Folder::Lacks(misses) => {
                let error = explain(error, &misses);
                if misses.iter().any(|miss| miss.refusal.fix.is_none()) {
                    self.check_policy(&misses)?;
                }
                Err(error)
            }
        }
    }

    /// What the toolkit that made the prebuilt folder offered, if this request needs no other.
    pub fn prebuilt_catalog(&self) -> Result<Option<Catalog>> {
        let records = self.open_records()?;
        let toolkits = self.toolkits();
        let suffices = |cannot_compile| -> Result<bool> {
            let recipient = Recipient { cannot_compile, ..self.recipient(&toolkits) };
            Ok(matches!(self.try_folder(&records, &recipient)?, Folder::Suffices(_)))
        };
        let catalog = records.catalog();
        let is_used = suffices(false)?
            || (catalog.is_some() && self.find_tools(&toolkits).is_err() && suffices(true)?);
        Ok(catalog.filter(|_| is_used))
    }

    fn open_records(&self) -> Result<Records> {
        if self.goal.policy() == Policy::Off {
            return Ok(Records::default());
        }
        Records::open(&self.for_prebuilt(), self.groups, Some(self.target))
    }

    fn toolkits(&self) -> Toolkits<'a> {
        Toolkits::new(self.env, self.package.toolkit.as_ref().map(|versions| &versions.0))
    }

    fn recipient(&self, toolkits: &'a Toolkits<'a>) -> Recipient<'a> {
        let Self { env, target, host, .. } = *self;
        Recipient { env, target, host, toolkits, cannot_compile: false }
    }

    fn try_folder(&self, records: &Records, recipient: &Recipient<'_>) -> Result<Folder> {
        let Some(catalog) = records.catalog() else {
            let mut misses = records.misses();
            if self.goal.policy() == Policy::Require && misses.is_empty() {
                // The error must say which groups would be compiled, and that takes a plan. Our
                // tables of targets stand in for a toolkit.
                let mut plan = self.outline(&self.lists(&Catalog::from_tables()))?;
                (_, misses) = choose_supplies(&mut plan, records, recipient);
            }
            return Ok(Folder::Lacks(misses));
        };
        // The folder is for every platform, so `all-major` means what it meant when it was made.
        let lists = Lists { tegra: false, ..self.lists(&catalog) };
        let mut plan = match self.outline(&lists) {
            Ok(plan) => plan,
            Err(error) => return Ok(Folder::Lacks(vec![records.miss_for_all(error.message)])),
        };
        let (supplies, misses) = choose_supplies(&mut plan, records, recipient);
        let release = catalog.release;
        if !misses.is_empty()
            || self.groups.iter().any(|group| needs_toolkit(group, records, release))
        {
            return Ok(Folder::Lacks(misses));
        }
        let mut runtime = library_runtime(&supplies);
        let mut groups = self.groups.iter().zip(&plan.groups);
        if runtime.is_none() && groups.any(|(group, planned)| links_libraries(group, planned)) {
            // Device code suits any runtime, so a toolkit's is taken wherever there is one.
            if recipient.cannot_compile {
                runtime = runtime::find(release, recipient).ok();
            }
            if runtime.is_none() {
                return Ok(Folder::Lacks(misses));
            }
        }
        Ok(Folder::Suffices(Box::new(WithoutTools { plan, supplies, release, runtime })))
    }

    fn plan_without(
        self,
        found: WithoutTools,
        records: Records,
        recipient: &Recipient<'_>,
    ) -> Planned<'a> {
        let WithoutTools { mut plan, supplies, release, runtime } = found;
        add_warnings(&mut plan, &supplies, recipient);
        Planned { request: self, plan, supplies, tools: None, release, runtime, records }
    }

    /// The folder may still serve some groups, so this asks it again, with the toolkit's targets.
    fn plan_with(
        self,
        tools: Tools,
        records: Records,
        recipient: &Recipient<'_>,
    ) -> Result<Planned<'a>> {
        let catalog = tools.toolkit.catalog();
        let release = catalog.release;
        let lists = self.lists(&catalog);
        let mut plan = self.outline(&lists)?;
        let (supplies, misses) = choose_supplies(&mut plan, &records, recipient);
        add_warnings(&mut plan, &supplies, recipient);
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
        Ok(Planned {
            request: self,
            plan,
            supplies,
            tools: Some(tools),
            release,
            runtime: None,
            records,
        })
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

    fn find_tools(&self, toolkits: &Toolkits<'_>) -> Result<Tools> {
        let toolkit = toolkits.required()?.clone();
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
fn choose_supplies(
    plan: &mut Plan,
    records: &Records,
    recipient: &Recipient<'_>,
) -> (Vec<Supply>, Vec<Miss>) {
    let mut supplies = Vec::new();
    let mut misses = Vec::new();
    for group in &mut plan.groups {
        if !group.is_built() {
            supplies.push(Supply::Off);
            continue;
        }
        match records.serve(group, &plan.selection, recipient) {
            Ok(served) => supplies.push(Supply::Stored(Box::new(served))),
            Err(miss) => {
                supplies.push(Supply::Compile);
                misses.push(miss);
            }
        }
    }
    (supplies, misses)
}

/// What the user should know of the groups that are served.
fn add_warnings(plan: &mut Plan, supplies: &[Supply], recipient: &Recipient<'_>) {
    for supply in supplies {
        if let Supply::Stored(served) = supply {
            plan.warnings.extend_from_slice(&served.warnings);
            plan.warnings.extend(recipient.toolkits.driver_warning(served.toolkit.release));
        }
    }
}

/// The runtime that was found for a static library that is served.
fn library_runtime(supplies: &[Supply]) -> Option<Runtime> {
    supplies.iter().find_map(|supply| match supply {
        Supply::Stored(served) => Some(served.library.as_ref()?.runtime.clone()),
        _ => None,
    })
}

/// Whether the group's keys ask for one of CUDA's libraries.
fn links_libraries(group: &Group, planned: &GroupPlan) -> bool {
    let links_runtime = group.keys.cudart.is_some_and(|mode| mode != Cudart::None);
    planned.is_built() && (links_runtime || !group.keys.libs.is_empty())
}

/// Whether a group needs a toolkit even with nothing to compile. `release` made the folder.
fn needs_toolkit(group: &Group, records: &Records, release: CudaVersion) -> bool {
    if group.is_off() {
        return false;
    }
    let lacks_types = group.is_typed() && records.types(group).is_none();
    // A newer toolkit on this machine might build what the folder's could not.
    let wants_newer = group.keys.min_toolkit > Some(release);
    lacks_types || wants_newer
}

const REFRESH: &str = "The package's authors refresh the folder with `cargo gpu-build prebuild`";

/// Adds why tools were needed to the error that says that there are none.
fn explain(mut error: Error, misses: &[Miss]) -> Error {
    if misses.iter().all(|miss| miss.is_expected) {
        return error;
    }
    let fixes: Option<BTreeSet<&String>> =
        misses.iter().map(|miss| miss.refusal.fix.as_ref()).collect();
    if let Some(fixes) = fixes {
        return Error::toolkit(join(misses, "\n")).help(join(fixes, ". Also "));
    }
    error.message =
        format!("{}\nCompiling instead is not possible: {}", join(misses, "\n"), error.message);
    let compile = error.help.take().unwrap_or_default();
    error.help(format!(
        "to use the prebuilt kernels, undo that difference. {REFRESH}. To compile, {compile}"
    ))
}

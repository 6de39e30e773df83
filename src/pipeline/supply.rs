//! Decides where each group's kernels come from: the prebuilt folder, or the compiler.
//!
//! `Survey` holds all that was learnt of the folder and the machine. `decide` works on that alone:
//! it downloads nothing and writes nothing.

use std::collections::{BTreeMap, BTreeSet};

use super::request::Request;
use crate::arch::CudaVersion;
use crate::error::{Error, ErrorKind, Result};
use crate::plan::targets::Lists;
use crate::plan::{GroupOutline, Outline, Work};
use crate::prebuilt::runtime::{self, Runtime};
use crate::prebuilt::{
    Candidate, Choice, Compiling, Machine, Miss, Policy, Reason, Records, choose,
};
use crate::settings::{Cudart, Group};
use crate::sys::text::join;
use crate::toolkit::Toolkit;
use crate::toolkit::catalog::Catalog;
use crate::toolkit::host::HostCompiler;

const REFRESH: &str = "The package's authors refresh the folder with `cargo gpu-build prebuild`";

pub(super) struct Tools {
    pub toolkit: Toolkit,
    pub compiler: HostCompiler,
}

/// What the prebuilt folder and this machine have for a request.
pub(super) struct Survey<'a> {
    pub records: Records,
    /// For each group of the request, by name.
    pub candidates: BTreeMap<String, Result<Candidate, Reason>>,
    pub machine: Machine<'a>,
    pub tools: Result<Tools>,
    /// Without tools, a CUDA runtime that suits the folder's kernels.
    lone_runtime: Option<Runtime>,
}

pub(super) struct Decision {
    pub outline: Outline,
    /// One for each group, in the outline's order.
    pub verdicts: Vec<Verdict>,
    /// That of the tools, or of the toolkit that made the folder.
    pub catalog: Catalog,
    pub needs_tools: bool,
    /// Set if it needs no tools, and the program links CUDA's libraries all the same.
    pub runtime: Option<Runtime>,
}

/// What is to become of one group.
pub(super) enum Verdict {
    Off,
    Stored(Choice),
    Compile(Miss),
}

impl<'a> Survey<'a> {
    pub fn new(request: &Request<'a>) -> Result<Self> {
        let package = request.for_prebuilt();
        let records = match request.goal.policy() {
            Policy::Off => Records::default(),
            _ => Records::open(&package, request.groups, Some(request.target))?,
        };
        let pin = request.package.toolkit.as_ref().map(|versions| &versions.0);
        let machine = Machine::survey(request.env, request.target, request.host, pin);
        let tools = machine.toolkit.clone().and_then(|toolkit| Tools::with(toolkit, request));
        let mut candidates = BTreeMap::new();
        for group in request.groups {
            candidates.insert(group.name.clone(), records.candidate(&package, group, &machine));
        }
        let made_by = records.catalog().filter(|_| is_impossible(&tools));
        let lone_runtime =
            made_by.and_then(|made_by| runtime::find(made_by.release, &machine).ok());
        Ok(Self { records, candidates, machine, tools, lone_runtime })
    }

    /// The release of the tools, if it is of an older major one than the folder's. Its driver may
    /// be too.
    pub fn older_release(&self) -> Option<CudaVersion> {
        let own = self.tools.as_ref().ok()?.toolkit.release();
        (own.major < self.records.catalog()?.release.major).then_some(own)
    }
}

impl Tools {
    fn with(toolkit: Toolkit, request: &Request<'_>) -> Result<Self> {
        let Request { groups, root, env, .. } = *request;
        // The flags may name the host compiler. A fault in them is reported later, with its group.
        let words =
            Vec::from_iter(groups.iter().flat_map(|group| group.keys.flags.iter().cloned()));
        let own_flags = toolkit.grammar.parse(&words).unwrap_or_default();
        let flags = toolkit.grammar.effective(&own_flags, root, env);
        let compiler = HostCompiler::find(&toolkit, request.nvcc_platform(), env, &flags)?;
        Ok(Self { toolkit, compiler })
    }
}

/// Any other fault, such as a variable that does not parse, is the user's to mend.
fn is_impossible(tools: &Result<Tools>) -> bool {
    tools.as_ref().is_err_and(|error| error.kind() == ErrorKind::Toolkit)
}

/// The folder alone if that is enough, and else the tools for what it lacks.
pub(super) fn decide(request: &Request<'_>, survey: &Survey<'_>) -> Result<Decision> {
    let policy = request.goal.policy();
    let older_release = survey.older_release().filter(|_| policy == Policy::Auto);
    let compiling = older_release.map_or(Compiling::Possible, Compiling::Preferred);
    match (folder_alone(request, survey)?, &survey.tools) {
        (Ok(stored), Ok(tools)) if older_release.is_some() => {
            let compiled = with_tools(request, survey, tools, compiling).ok();
            Ok(compiled.filter(|compiled| builds_the_same(compiled, &stored)).unwrap_or(stored))
        }
        (Ok(stored), _) => Ok(stored),
        (Err(misses), Ok(tools)) => {
            check_policy(policy, &misses)?;
            with_tools(request, survey, tools, compiling)
        }
        (Err(misses), Err(no_tools)) => {
            if misses.iter().any(|miss| miss.reason.fix().is_none()) {
                check_policy(policy, &misses)?;
            }
            Err(explain(no_tools.clone(), &misses))
        }
    }
}

/// The inner `Err` has the groups that the folder does not serve. There may be none, as when a
/// toolkit is needed only for a library to link.
fn folder_alone(request: &Request<'_>, survey: &Survey<'_>) -> Result<Result<Decision, Vec<Miss>>> {
    let Survey { records, tools, .. } = survey;
    let compiling = if is_impossible(tools) { Compiling::Impossible } else { Compiling::Possible };
    let Some(catalog) = records.catalog() else {
        let stale = records.misses();
        if request.goal.policy() != Policy::Require || !stale.is_empty() {
            return Ok(Err(stale));
        }
        // The error must say which groups would be compiled, and that takes an outline. Our tables of
        // targets stand in for a toolkit.
        let outline = outline_for(request, &request.lists(&Catalog::from_tables()))?;
        return Ok(Err(misses(&verdicts(&outline, survey, compiling))));
    };
    // The folder is for every platform, so `all-major` means what it meant when it was made.
    let outline = match outline_for(request, &Lists { tegra: false, ..request.lists(&catalog) }) {
        Ok(outline) => outline,
        Err(error) => return Ok(Err(vec![records.miss_for_all(Reason::List(error))])),
    };
    let verdicts = verdicts(&outline, survey, compiling);
    let misses = misses(&verdicts);
    let needs_toolkit = |group| needs_toolkit(group, records, catalog.release);
    if !misses.is_empty() || request.groups.iter().any(needs_toolkit) {
        return Ok(Err(misses));
    }
    let mut built = outline.groups.iter().filter(|group| group.is_built());
    let of_library =
        built.find_map(|group| survey.candidates[&group.name].as_ref().ok()?.runtime());
    let mut runtime = of_library.cloned();
    let mut groups = request.groups.iter().zip(&outline.groups);
    if runtime.is_none() && groups.any(|(group, outline)| links_libraries(group, outline)) {
        // Device code suits any runtime, so a toolkit's is taken wherever there is one.
        let Some(lone) = &survey.lone_runtime else { return Ok(Err(misses)) };
        runtime = Some(lone.clone());
    }
    Ok(Ok(Decision { outline, verdicts, catalog, needs_tools: false, runtime }))
}

/// The toolkit gives the lists their meaning, and the folder may still serve some groups.
fn with_tools(
    request: &Request<'_>,
    survey: &Survey<'_>,
    tools: &Tools,
    compiling: Compiling,
) -> Result<Decision> {
    let catalog = tools.toolkit.catalog();
    let outline = outline_for(request, &request.lists(&catalog))?;
    let verdicts = verdicts(&outline, survey, compiling);
    check_policy(request.goal.policy(), &misses(&verdicts))?;
    Ok(Decision { outline, verdicts, catalog, needs_tools: true, runtime: None })
}

fn outline_for(request: &Request<'_>, lists: &Lists<'_>) -> Result<Outline> {
    let Request { package, groups, root, goal, .. } = *request;
    let work = if goal.makes_kernels() { Work::Kernels } else { Work::TypesOnly };
    Outline::new(package, groups, work, request.fallbacks(), root, lists)
}

fn verdicts(outline: &Outline, survey: &Survey<'_>, compiling: Compiling) -> Vec<Verdict> {
    let verdict = |group: &GroupOutline| {
        if !group.is_built() {
            return Verdict::Off;
        }
        let candidate = survey.candidates[&group.name].as_ref().map_err(Clone::clone);
        match candidate
            .and_then(|candidate| choose(candidate, group, &outline.selection, compiling))
        {
            Ok(choice) => Verdict::Stored(choice),
            Err(reason) => Verdict::Compile(Miss { group: group.name.clone(), reason }),
        }
    };
    outline.groups.iter().map(verdict).collect()
}

fn misses(verdicts: &[Verdict]) -> Vec<Miss> {
    let miss = |verdict: &Verdict| match verdict {
        Verdict::Compile(miss) => Some(miss.clone()),
        _ => None,
    };
    verdicts.iter().filter_map(miss).collect()
}

/// Whether no source is left out of one that the other builds, as `min-toolkit` may cause.
fn builds_the_same(one: &Decision, other: &Decision) -> bool {
    let left_out = |decision: &Decision| {
        let modules = decision.outline.groups.iter().flat_map(|group| &group.modules);
        Vec::from_iter(modules.map(|module| !module.is_built()))
    };
    left_out(one) == left_out(other)
}

/// Whether the group's keys ask for one of CUDA's libraries.
fn links_libraries(group: &Group, outline: &GroupOutline) -> bool {
    let links_runtime = group.keys.cudart.is_some_and(|mode| mode != Cudart::None);
    outline.is_built() && (links_runtime || !group.keys.libs.is_empty())
}

/// Whether a group needs a toolkit even with nothing to compile. `release` made the folder.
fn needs_toolkit(group: &Group, records: &Records, release: CudaVersion) -> bool {
    if group.is_off() {
        return false;
    }
    let lacks_types = group.is_typed() && !records.has_types(group);
    // A newer toolkit on this machine might build what the folder's could not.
    let wants_newer = group.keys.min_toolkit > Some(release);
    lacks_types || wants_newer
}

/// Fails if something would be compiled, and the user has forbidden that.
fn check_policy(policy: Policy, misses: &[Miss]) -> Result<()> {
    if misses.is_empty() || policy != Policy::Require {
        return Ok(());
    }
    let message = format!("GPU_BUILD_PREBUILT is `require`, and {}", join(misses, "\n"));
    Err(Error::config(message).help(format!("unset it to compile the kernels. {REFRESH}")))
}

/// Adds why tools were needed to the error that says that there are none.
fn explain(mut error: Error, misses: &[Miss]) -> Error {
    if misses.iter().all(|miss| miss.reason.is_expected()) {
        return error;
    }
    let fixes: Option<BTreeSet<String>> = misses.iter().map(|miss| miss.reason.fix()).collect();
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

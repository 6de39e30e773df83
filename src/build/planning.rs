//! The first half of a build: which groups are prebuilt, which are compiled, and with what.

use std::collections::BTreeMap;

use super::Request;
use crate::arch::CudaVersion;
use crate::error::{Error, Result};
use crate::plan::targets::Lists;
use crate::plan::{self, Context, Plan};
use crate::prebuilt::{self, Miss, Policy, Records, Served};
use crate::settings::{Cudart, Group};
use crate::sys::platform::Platform;
use crate::sys::text::join;
use crate::toolkit::catalog::Catalog;
use crate::toolkit::host::HostCompiler;
use crate::toolkit::{Toolkit, discover};

/// A request with its tools found and its compiles planned.
pub(crate) struct Planned<'a> {
    pub request: Request<'a>,
    pub plan: Plan,
    /// `None` if the prebuilt folder has all that is needed.
    pub tools: Option<Tools>,
    /// That of the tools, or else of the toolkit that made the folder.
    pub release: CudaVersion,
    pub records: Records,
    /// The groups that come from the folder.
    pub served: BTreeMap<String, Served>,
}

pub(crate) struct Tools {
    pub toolkit: Toolkit,
    pub compiler: HostCompiler,
}

impl<'a> Request<'a> {
    pub fn plan(self) -> Result<Planned<'a>> {
        let (records, misses) = match self.plan_without_tools()? {
            Ok(planned) => return Ok(planned),
            Err(unserved) => unserved,
        };
        let required = |misses: &[Miss]| match misses {
            [_, ..] if self.prebuilt == Policy::Require => Err(Error::config(format!(
                "GPU_BUILD_PREBUILT is `require`, and {}",
                join(misses, "\n")
            ))
            .help(format!("unset it to compile the kernels. {REFRESH}"))),
            _ => Ok(()),
        };
        required(&misses)?;
        let tools = self.find_tools().map_err(|error| explain(error, &misses))?;
        let catalog = tools.toolkit.catalog();
        let mut plan = self.outline(&self.lists(&catalog))?;
        if self.types_only {
            plan.warnings.clear();
            plan.groups
                .iter_mut()
                .flat_map(|group| &mut group.modules)
                .for_each(|module| module.compiles.clear());
        }
        let (served, misses) = records.serve(&mut plan);
        required(&misses)?;
        plan.warnings.extend(
            misses
                .iter()
                .filter(|miss| !miss.is_expected)
                .map(|miss| format!("{miss}; compiling it")),
        );
        for (index, group) in self.groups.iter().enumerate() {
            let is_compiled = plan.groups[index].is_built() && !served.contains_key(&group.name);
            let can_read = group.is_typed()
                && !group.is_off()
                && group.keys.min_toolkit <= Some(catalog.release);
            if can_read && (is_compiled || records.types(group).is_none()) {
                plan.add_typing(index, self.package, group, self.root, &self.lists(&catalog))
                    .map_err(|error| group.fault(error))?;
            }
            // A group that is left out may have settings that this toolkit would refuse.
            if is_compiled || plan.groups[index].reads_types() {
                plan.add_options(index, self.package, group, &self.context(&tools))
                    .map_err(|error| group.fault(error))?;
            }
        }
        Ok(Planned {
            request: self,
            plan,
            release: catalog.release,
            tools: Some(tools),
            records,
            served,
        })
    }

    /// The plan, if the prebuilt folder has all that it needs. If not, what the folder lacks.
    pub fn plan_without_tools(self) -> Result<Result<Planned<'a>, (Records, Vec<Miss>)>> {
        let records = match self.prebuilt {
            Policy::Off => Records::default(),
            _ => Records::open(&self.for_prebuilt(), self.groups)?,
        };
        let Some(catalog) =
            records.first().filter(|_| !self.types_only).map(|record| record.toolkit.catalog())
        else {
            let mut misses = records.misses();
            if self.prebuilt == Policy::Require && misses.is_empty() {
                // The reasons are those of a plan, and the tables stand in for a toolkit.
                misses = records.serve(&mut self.outline(&self.lists(&Catalog::from_tables()))?).1;
            }
            return Ok(Err((records, misses)));
        };
        // The folder is for every platform, so `all-major` means what it meant when it was made.
        let mut plan = match self.outline(&Lists { tegra: false, ..self.lists(&catalog) }) {
            Ok(plan) => plan,
            Err(error) => {
                let miss = Miss {
                    group: join(records.groups.keys(), "`, `"),
                    reason: error.message,
                    is_expected: false,
                };
                return Ok(Err((records, vec![miss])));
            }
        };
        let (served, misses) = records.serve(&mut plan);
        let needs_toolkit = |(group, planned): (&Group, &plan::GroupPlan)| {
            let links = !group.keys.libs.is_empty()
                || group.keys.cudart.is_some_and(|mode| mode != Cudart::None);
            let lacks_types = group.is_typed() && records.types(group).is_none();
            (links && planned.is_built())
                || (!group.is_off()
                    && (lacks_types || group.keys.min_toolkit > Some(catalog.release)))
        };
        if !misses.is_empty() || self.groups.iter().zip(&plan.groups).any(needs_toolkit) {
            return Ok(Err((records, misses)));
        }
        Ok(Ok(Planned {
            request: self,
            plan,
            tools: None,
            release: catalog.release,
            records,
            served,
        }))
    }

    pub fn for_prebuilt(&self) -> prebuilt::Package<'a> {
        prebuilt::Package {
            keys: self.package,
            root: self.root,
            generated: self.generated,
            env: self.env,
        }
    }

    pub fn lists(&self, catalog: &'a Catalog) -> Lists<'a> {
        let Self { env, debug, variables_win, .. } = *self;
        Lists { catalog, env, tegra: self.target.is_aarch64(), debug, variables_win }
    }

    fn outline(&self, lists: &Lists<'_>) -> Result<Plan> {
        plan::outline(self.package, self.groups, &self.earlier.covered, self.root, lists)
    }

    fn find_tools(&self) -> Result<Tools> {
        let toolkit = discover::find(self.env, self.package.toolkit.as_ref().map(|r| &r.0))?;
        let flags =
            Vec::from_iter(self.groups.iter().flat_map(|group| group.keys.flags.iter().cloned()));
        let flags = toolkit.grammar.parse(&flags).unwrap_or_default();
        let flags = toolkit.grammar.effective(&flags, self.root, self.env);
        let compiler = HostCompiler::find(&toolkit, self.nvcc_platform(), self.env, &flags)?;
        Ok(Tools { toolkit, compiler })
    }

    /// Device code alone can go into a program for any platform. If CUDA has no host code for
    /// that one, nvcc compiles for this machine.
    pub(super) fn nvcc_platform(&self) -> &'a Platform {
        if self.target.no_host_code().is_some() { self.host } else { self.target }
    }

    pub fn context(&self, tools: &'a Tools) -> Context<'a> {
        let Self { env, root, target: platform, debug, .. } = *self;
        Context { toolkit: &tools.toolkit, host: &tools.compiler, platform, env, root, debug }
    }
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

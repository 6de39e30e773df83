//! Which targets a source's typed bindings are read for.

use super::Plan;
use super::targets::{self, Lists};
use crate::arch::Arch;
use crate::error::Result;
use crate::interface::Role;
use crate::settings::{Group, Output, PackageKeys, sources};
use crate::toolkit::catalog::Catalog;

#[derive(Debug)]
pub(crate) struct Typing {
    /// Empty for host code.
    pub targets: Vec<(Arch, Role)>,
    /// The target that host code counts as.
    pub highest: Arch,
    pub has_host_code: bool,
    pub constants: Vec<String>,
}

impl Plan {
    /// Has the types of the group at `index` read, for the manifest's targets whatever is built.
    pub fn add_typing(
        &mut self,
        index: usize,
        package: &PackageKeys,
        group: &Group,
        root: &std::path::Path,
        lists: &Lists<'_>,
    ) -> Result<()> {
        let (tables, offered) = (Catalog::from_tables(), &lists.catalog.archs);
        let by_source = group.keys_by_source(root, lists.env)?;
        for ((module, source), own) in
            self.groups[index].modules.iter_mut().zip(&group.sources).zip(&by_source)
        {
            let declared = |catalog| -> Result<_> {
                let lists =
                    Lists { catalog, tegra: false, debug: false, variables_win: false, ..*lists };
                Ok(targets::select(package, &lists)?
                    .limited(own.as_ref().unwrap_or(&group.keys), &lists)?
                    .0
                    .archs())
            };
            // A variable may have replaced a list that this toolkit or this machine cannot meet.
            let mut declared =
                declared(lists.catalog).or_else(|_| declared(&tables)).unwrap_or_default();
            for absent in declared.iter().filter(|arch| !offered.contains(arch)) {
                self.warnings.push(format!(
                    "the typed bindings lack what only the target {absent} has, since CUDA {} \
                     cannot build for it",
                    lists.catalog.release
                ));
            }
            declared.retain(|arch| offered.contains(arch));
            let built = module.targets.archs();
            let declared = if declared.is_empty() { built.clone() } else { declared };
            let is_c = module.source.extension().is_some_and(|extension| extension == "c");
            let Some(&highest) = declared.last().filter(|_| !source.is_off && !is_c) else {
                continue;
            };
            let roles = declared
                .iter()
                .map(|&arch| (arch, Role::Adds))
                .chain(built.difference(&declared).map(|&arch| (arch, Role::Agrees)));
            let targets = roles.filter(|_| !sources::is_host(&module.source)).collect();
            let has_host_code = group.output == Output::StaticLib;
            module.typing = Some(Typing {
                targets,
                highest,
                has_host_code,
                constants: group.keys.constants.to_vec(),
            });
        }
        Ok(())
    }
}

//! Which targets a source's typed bindings are read for.

use std::collections::{BTreeMap, BTreeSet};

use super::outline::{GroupOutline, ModuleOutline};
use super::targets::{self, Lists};
use crate::arch::Arch;
use crate::error::Result;
use crate::interface::Role;
use crate::settings::{Group, GroupKeys, Output, PackageKeys, sources};
use crate::toolkit::catalog::Catalog;

#[derive(Clone, Debug)]
pub(crate) struct Typing {
    /// Empty for host code.
    pub targets: Vec<(Arch, Role)>,
    /// The target that host code counts as.
    pub highest: Arch,
    pub has_host_code: bool,
    pub constants: Vec<String>,
    pub selection: BindingKeys,
}

/// The keys of these names.
#[derive(Clone, Debug, Default)]
pub(crate) struct BindingKeys {
    pub bind: Vec<String>,
    pub opaque: Vec<String>,
    pub suffixes: BTreeMap<String, String>,
    /// Only their names in C++.
    pub types: Vec<String>,
}

/// How each source's types are read: for the manifest's targets, whatever is built.
pub(crate) fn of_group(
    outline: &GroupOutline,
    package: &PackageKeys,
    group: &Group,
    root: &std::path::Path,
    lists: &Lists<'_>,
    warnings: &mut Vec<String>,
) -> Result<Vec<Option<Typing>>> {
    let offered = &lists.catalog.archs;
    let by_source = group.keys_by_source(root, lists.env)?;
    let mut typings = Vec::new();
    for ((module, source), own_keys) in outline.modules.iter().zip(&group.sources).zip(&by_source) {
        let keys = own_keys.as_ref().unwrap_or(&group.keys);
        let declared = declared_archs(package, keys, lists);
        for absent in declared.difference(offered) {
            warnings.push(format!(
                "the typed bindings lack what only the target {absent} has, since CUDA {} cannot \
                 build for it",
                lists.catalog.release
            ));
        }
        let is_c = module.source.extension().is_some_and(|extension| extension == "c");
        let typing = Typing::new(module, group, &declared & offered);
        typings.push(typing.filter(|_| !source.is_off && !is_c));
    }
    Ok(typings)
}

impl Typing {
    /// `None` if the source has no target at all.
    fn new(module: &ModuleOutline, group: &Group, declared: BTreeSet<Arch>) -> Option<Self> {
        let built = module.targets.archs();
        let declared = if declared.is_empty() { built.clone() } else { declared };
        let mut targets = Vec::new();
        if !sources::is_host(&module.source) {
            targets.extend(declared.iter().map(|&arch| (arch, Role::Adds)));
            targets.extend(built.difference(&declared).map(|&arch| (arch, Role::Agrees)));
        }
        Some(Self {
            targets,
            highest: *declared.last()?,
            has_host_code: group.output == Output::StaticLib,
            constants: group.keys.constants.to_vec(),
            selection: BindingKeys {
                bind: group.keys.bind.to_vec(),
                opaque: group.keys.opaque.to_vec(),
                suffixes: group.keys.suffixes.clone(),
                types: group.keys.types.keys().cloned().collect(),
            },
        })
    }
}

/// The targets that the manifest gives a source, whatever variables and the profile say.
fn declared_archs(package: &PackageKeys, keys: &GroupKeys, lists: &Lists<'_>) -> BTreeSet<Arch> {
    let select = |catalog: &Catalog| -> Result<_> {
        let lists = Lists { catalog, tegra: false, debug: false, variables_win: false, ..*lists };
        let (targets, _) = targets::select(package, &lists)?.limited(keys, &lists)?;
        Ok(targets.archs())
    };
    // A variable may have replaced a list that this toolkit or this machine cannot meet.
    select(lists.catalog).or_else(|_| select(&Catalog::from_tables())).unwrap_or_default()
}

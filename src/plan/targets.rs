//! How the package's list, a list from the environment and a group's limits meet.

use std::collections::BTreeSet;

use gpu_build_prebuilt::shared;

use crate::arch::{Arch, ArchList, ImageKind, Targets};
use crate::error::{Error, Result};
use crate::settings::{Group, GroupKeys, PackageKeys};
use crate::sys::env::Env;
use crate::toolkit::catalog::Catalog;
use crate::toolkit::gpus::{self, ListFailure};

/// What decides the meaning of a list, and which list applies.
#[derive(Clone, Copy)]
pub(crate) struct Lists<'a> {
    pub catalog: &'a Catalog,
    pub env: &'a Env,
    /// Whether `all` and `all-major` include Jetson parts.
    pub tegra: bool,
    pub debug: bool,
    /// Whether a list in the environment wins over the configured one.
    pub variables_win: bool,
}

impl Lists<'_> {
    fn resolve(&self, list: &ArchList) -> Result<Targets> {
        self.catalog.targets(list, self.tegra, self.env)
    }
}

/// The package's targets, and where they came from.
#[derive(Debug)]
pub(crate) struct Selection {
    pub targets: Targets,
    pub origin: String,
    pub source: ListSource,
    pub warning: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ListSource {
    /// The manifest, the builder or the default: a group's own `archs` replace it.
    Package,
    /// `dev-archs`: it narrows a group's own `archs`.
    Development,
    /// A variable: it narrows a group's own `archs`.
    Environment,
}

/// The list that the environment sets for every crate, if any.
pub(crate) fn from_environment(env: &Env) -> Result<Option<ArchList>> {
    let Some((name, text)) = env.share(shared::list_variable) else { return Ok(None) };
    let list = ArchList::parse(&text, name)?;
    Ok(Some(if name == "CUDAARCHS" { list.for_cmake() } else { list }))
}

/// Whether a list that may apply says `native`, so that the targets depend on this machine's GPUs.
pub(crate) fn uses_native(package: &PackageKeys, groups: &[Group], debug: bool, env: &Env) -> bool {
    let outside = from_environment(env).unwrap_or_default();
    let mut lists = vec![outside.as_ref(), package.archs.as_ref()];
    lists.push(package.dev_archs.as_ref().filter(|_| debug));
    for group in groups {
        lists.push(group.keys.archs.as_ref());
        lists.extend(group.keys.files.0.iter().map(|(_, keys)| keys.archs.as_ref()));
    }
    lists.into_iter().flatten().any(ArchList::wants_native)
}

pub(crate) fn select(config: &PackageKeys, lists: &Lists<'_>) -> Result<Selection> {
    let package = config.archs.clone().unwrap_or_else(ArchList::all_major);
    let outside = if lists.variables_win { from_environment(lists.env)? } else { None };
    let mut warning = None;
    let (list, source) = match (outside, &config.dev_archs) {
        (Some(list), _) => (list, ListSource::Environment),
        (None, Some(dev)) if lists.debug => {
            let mut list = dev.clone();
            if dev.wants_native() && lacks_usable_gpu(lists, &mut warning) {
                let lowest = lists.resolve(&package)?.archs().first().copied();
                list = lowest.map_or(package, |lowest| dev.with_native(lowest));
            }
            (list, ListSource::Development)
        }
        _ => (package, ListSource::Package),
    };
    Ok(Selection { targets: lists.resolve(&list)?, origin: list.origin, source, warning })
}

/// Whether this machine has no GPU that `native` could mean. Sets `warning` if the cause is news.
fn lacks_usable_gpu(lists: &Lists<'_>, warning: &mut Option<String>) -> bool {
    let present = match gpus::present(lists.env) {
        Ok(present) => present,
        Err(failure @ ListFailure::DriverMismatch(_)) => {
            let error = Error::from(failure);
            *warning = Some(format!("`native` is the lowest of `archs` for now, since {error}"));
            return true;
        }
        // On a machine with no GPU, nvidia-smi may fail too, and that needs no warning.
        Err(_) => return true,
    };
    // If no driver stated the GPU, the machine may only build for others, so an old GPU is no fault.
    for gpu in &present {
        if gpu.is_inferred && !lists.catalog.archs.contains(&Arch::plain(gpu.capability)) {
            *warning = Some(format!(
                "`native` is the lowest of `archs`, since CUDA {} cannot build for this machine's \
                 {}; `cargo gpu-build doctor` says what can",
                lists.catalog.release, gpu.name
            ));
            return true;
        }
    }
    present.is_empty()
}

impl Selection {
    /// The targets of code that is restricted to `own` targets and to `min` and above.
    pub(super) fn narrowed(&self, own: Option<Targets>, min: Option<Arch>) -> Targets {
        let mut targets = match own {
            None => self.targets.clone(),
            Some(own) if self.source == ListSource::Package => own,
            Some(own) => within(&self.targets, &own),
        };
        if let Some(min) = min {
            targets.cubin.retain(|arch| arch.capability() >= min.capability());
            targets.ptx.retain(|arch| arch.capability() >= min.capability());
        }
        targets.completed()
    }

    /// The targets under `limits`, with the GPUs that the limits themselves rule out.
    pub(super) fn limited(
        &self,
        limits: &GroupKeys,
        lists: &Lists<'_>,
    ) -> Result<(Targets, Scope)> {
        let own = limits.archs.as_ref().map(|list| lists.resolve(list)).transpose()?;
        Ok((self.narrowed(own.clone(), limits.min_arch), Scope { own, min: limits.min_arch }))
    }
}

/// The GPUs that a group or file is meant for.
#[derive(Clone, Debug, Default)]
pub(crate) struct Scope {
    own: Option<Targets>,
    min: Option<Arch>,
}

impl Scope {
    pub fn includes(&self, gpu: crate::arch::Capability) -> bool {
        self.min.is_none_or(|min| gpu >= min.capability())
            && self.own.as_ref().is_none_or(|own| own.serve(gpu))
    }
}

/// For each wanted target: the group's own `a` or `f` target for that GPU if it has one, or else
/// the wanted target if the group builds for a plain target at or below it.
fn within(wanted: &Targets, own: &Targets) -> Targets {
    let declared = own.archs();
    let fit = |target: &Arch| {
        let gpu = target.capability();
        let special =
            declared.iter().rfind(|arch| !arch.is_plain() && arch.runs_on(ImageKind::Cubin, gpu));
        let portable = declared.iter().any(|arch| arch.is_plain() && arch.capability() <= gpu);
        special.copied().or(portable.then_some(*target))
    };
    let map = |archs: &BTreeSet<Arch>| archs.iter().filter_map(fit).collect();
    Targets { cubin: map(&wanted.cubin), ptx: map(&wanted.ptx), literal: wanted.literal }
}

//! What a build script can learn before it compiles.

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use super::cargo::{Directives, Script, is_skipped};
use crate::arch::{Arch, CudaVersion};
use crate::error::Result;
use crate::plan::targets;
use crate::prebuilt::order::Order;
use crate::settings::Group;
use crate::sys::env::Env;
use crate::sys::sync::Locked;
use crate::toolkit::catalog::Catalog;
use crate::toolkit::discover;

/// The toolkit and the targets that a build of the manifest would use; see [`crate::probe`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Probe {
    release: Option<CudaVersion>,
    root: Option<PathBuf>,
    targets: Vec<Arch>,
}

impl Probe {
    /// The toolkit's major and minor version. For prebuilt kernels it is that of the toolkit that
    /// made them. `None` if the kernels are skipped, or all are off and there is no toolkit.
    pub fn toolkit_version(&self) -> Option<(u32, u32)> {
        self.release.map(|release| (release.major, release.minor))
    }

    /// The folder above nvcc's `bin`; `None` if the build uses no toolkit.
    pub fn toolkit_root(&self) -> Option<&Path> {
        self.root.as_deref()
    }

    /// The package's targets, the lowest first. A group may have fewer.
    pub fn targets(&self) -> &[Arch] {
        &self.targets
    }
}

/// The release that the script was told, if it has asked.
static ANSWERED: Mutex<Option<Option<CudaVersion>>> = Mutex::new(None);

/// A warning if the script was told of another release than the one that made its kernels.
pub(super) fn correction(release: CudaVersion) -> Option<String> {
    let told = ANSWERED.locked().filter(|&told| told != Some(release))?;
    let told = told.map_or("no toolkit".into(), |told| format!("CUDA {told}"));
    Some(format!(
        "`probe()` gave {told}, but these kernels are from CUDA {release}: it sees only the manifest. Move the script's settings there"
    ))
}

pub(crate) fn run() -> Result<Probe> {
    let env = &Env::current();
    let script = Script::from_env(env)?;
    let settings = script.settings()?;
    // The script may yet make the sources, or name them in code.
    let groups = settings.groups(&script.root, env).unwrap_or_default();
    let earlier = Default::default();
    let request = script.request(&settings, &groups, env, &earlier)?;
    let is_off = !groups.is_empty() && groups.iter().all(Group::is_off);
    let is_skipped = is_skipped(env)?
        || Order::from_env(env)?.is_some_and(|order| !order.compiles(&script.root));
    let recorded = if is_skipped { None } else { request.prebuilt_catalog()? };
    let toolkit = if is_skipped || recorded.is_some() {
        None
    } else {
        match discover::find(env, settings.package.toolkit.as_ref().map(|r| &r.0)) {
            // Settings that the script makes in code may yet let the prebuilt folder serve.
            Err(_) if is_off || settings.package.prebuilt.is_some() => None,
            found => Some(found?),
        }
    };
    let catalog = recorded.or(toolkit.as_ref().map(|toolkit| toolkit.catalog()));
    let select = |catalog: &Catalog| targets::select(&settings.package, &request.lists(catalog));
    let targets = match &catalog {
        Some(catalog) if !is_off => select(catalog)?.targets,
        // Nothing is compiled, so a list that cannot be met is no fault.
        _ => select(&Catalog::from_tables()).map(|selection| selection.targets).unwrap_or_default(),
    };
    let mut directives = Directives::default();
    for file in
        toolkit.iter().flat_map(|toolkit| toolkit.watched_files()).chain(["Cargo.toml".into()])
    {
        directives.add("rerun-if-changed", file.display());
    }
    directives.print(env);
    *ANSWERED.locked() = Some(catalog.as_ref().map(|catalog| catalog.release));
    let root = toolkit.map(|toolkit| toolkit.root().to_owned());
    Ok(Probe {
        release: catalog.map(|catalog| catalog.release),
        root,
        targets: Vec::from_iter(targets.archs()),
    })
}

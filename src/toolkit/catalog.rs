//! The targets that a toolkit offers. A list can be resolved against this with no toolkit at hand.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::{gpus, installed};
use crate::arch::{Arch, ArchList, CudaVersion, Supported, Targets, Variant, tables};
use crate::error::{Error, Result};
use crate::sys::env::Env;

#[derive(Clone, Debug)]
pub(crate) struct Catalog {
    pub release: CudaVersion,
    pub archs: BTreeSet<Arch>,
    /// The toolkit's program that lists the visible GPUs.
    pub device_query: Option<PathBuf>,
}

impl Catalog {
    /// Every target in our tables, for a build that compiles nothing.
    pub fn from_tables() -> Self {
        let variants = [Variant::Plain, Variant::Family, Variant::Specific];
        let archs = tables::chips()
            .iter()
            .flat_map(|chip| variants.map(|variant| Arch { capability: chip.capability, variant }));
        Self { release: installed::DEFAULT, archs: archs.collect(), device_query: None }
    }

    /// What `list` means. `tegra` is whether `all` and `all-major` include Jetson parts.
    pub fn targets(&self, list: &ArchList, tegra: bool, env: &Env) -> Result<Targets> {
        let explain = |error: Error| {
            let help = format!(
                "{}; or name the targets instead",
                error.help.as_deref().unwrap_or_default()
            );
            error.within(format!("{}: `native` needs a GPU", list.origin)).help(help)
        };
        let present = if list.wants_native() {
            gpus::visible(self.device_query.as_deref(), env).map_err(explain)?
        } else {
            Vec::new()
        };
        list.resolve(&Supported {
            version: self.release,
            archs: &self.archs,
            tegra,
            present: &present,
        })
    }
}

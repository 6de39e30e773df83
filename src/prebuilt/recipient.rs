//! The build that the folder is asked to serve, and the machine that it runs on.

use std::cell::OnceCell;

use semver::VersionReq;

use crate::arch::CudaVersion;
use crate::device::compat::Driver;
use crate::error::Result;
use crate::sys::env::Env;
use crate::sys::platform::Platform;
use crate::toolkit::{Toolkit, discover};

#[derive(Clone, Copy)]
pub(crate) struct Recipient<'a> {
    pub env: &'a Env,
    pub target: &'a Platform,
    pub host: &'a Platform,
    pub toolkits: &'a Toolkits<'a>,
    /// Set once compiling is known to be impossible. The folder then serves where it is second best.
    pub cannot_compile: bool,
}

/// This machine's toolkits, which are looked for at most once.
pub(crate) struct Toolkits<'a> {
    env: &'a Env,
    /// The manifest's `toolkit`.
    pin: Option<&'a VersionReq>,
    required: OnceCell<Result<Toolkit>>,
    unpinned: OnceCell<Option<Toolkit>>,
}

impl<'a> Toolkits<'a> {
    pub fn new(env: &'a Env, pin: Option<&'a VersionReq>) -> Self {
        Self { env, pin, required: OnceCell::new(), unpinned: OnceCell::new() }
    }

    /// The one that would compile this package.
    pub fn required(&self) -> Result<&Toolkit> {
        let found = self.required.get_or_init(|| discover::find(self.env, self.pin));
        found.as_ref().map_err(Clone::clone)
    }

    /// That one, or else one that the manifest does not admit.
    pub fn any(&self) -> Option<&Toolkit> {
        let unpinned = || self.pin.and_then(|_| discover::find(self.env, None).ok());
        self.required().ok().or_else(|| self.unpinned.get_or_init(unpinned).as_ref())
    }

    /// People often have the newest toolkit that their driver takes, so a newer one's code may fail.
    pub fn driver_warning(&self, made_by: CudaVersion) -> Option<String> {
        let own = self.any()?.release();
        (own < made_by).then(|| driver_warning(made_by, own))
    }
}

fn driver_warning(made_by: CudaVersion, own: CudaVersion) -> String {
    let need = match Driver::for_major(made_by.major).filter(|_| own.major < made_by.major) {
        Some(driver) => format!("{driver} or later"),
        None => format!("one for CUDA {made_by}, on a GPU that runs their PTX"),
    };
    format!(
        "the prebuilt kernels are from CUDA {made_by}, and need a newer driver than your CUDA \
         {own} does: {need}. Set GPU_BUILD_PREBUILT=off to compile them with yours"
    )
}

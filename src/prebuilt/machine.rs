//! The machine that wants the folder's kernels.

use semver::VersionReq;

use crate::arch::CudaVersion;
use crate::device::compat::Driver;
use crate::error::Result;
use crate::sys::env::Env;
use crate::sys::platform::Platform;
use crate::toolkit::{Toolkit, discover};

pub(crate) struct Machine<'a> {
    pub env: &'a Env,
    pub target: &'a Platform,
    pub host: &'a Platform,
    /// The one that would compile this package.
    pub toolkit: Result<Toolkit>,
    /// If there is none, one that the manifest does not admit.
    other_toolkit: Option<Toolkit>,
}

impl<'a> Machine<'a> {
    /// Looks for its toolkits. `pin` is the manifest's `toolkit`.
    pub fn survey(
        env: &'a Env,
        target: &'a Platform,
        host: &'a Platform,
        pin: Option<&VersionReq>,
    ) -> Self {
        let toolkit = discover::find(env, pin);
        let other_toolkit =
            pin.filter(|_| toolkit.is_err()).and_then(|_| discover::find(env, None).ok());
        Self { env, target, host, toolkit, other_toolkit }
    }

    pub fn any_toolkit(&self) -> Option<&Toolkit> {
        self.toolkit.as_ref().ok().or(self.other_toolkit.as_ref())
    }

    /// People often have the newest toolkit that their driver takes, so a newer one's code may fail.
    pub fn driver_warning(&self, made_by: CudaVersion) -> Option<String> {
        let own = self.any_toolkit()?.release();
        let need = match Driver::for_major(made_by.major).filter(|_| own.major < made_by.major) {
            Some(driver) => format!("{driver} or later"),
            None => format!("one for CUDA {made_by}, on a GPU that runs their PTX"),
        };
        (own < made_by).then(|| {
            format!(
                "the prebuilt kernels are from CUDA {made_by}, and need a newer driver than your \
                 CUDA {own} does: {need}. Set GPU_BUILD_PREBUILT=off to compile them with yours"
            )
        })
    }
}

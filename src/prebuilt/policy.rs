//! Whether the user wants prebuilt kernels.

use crate::error::Result;
use crate::sys::env::Env;
use crate::sys::text::choice;

/// What `GPU_BUILD_PREBUILT` asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Policy {
    /// Use the folder where it fits, unless the toolkit is of an older major release.
    Auto,
    /// Use it even then. No word asks for this: it follows when that toolkit fails.
    FolderFirst,
    Off,
    /// Never compile.
    Require,
}

impl Policy {
    pub fn from_env(env: &Env) -> Result<Self> {
        let words = [("auto", Self::Auto), ("off", Self::Off), ("require", Self::Require)];
        let chosen =
            env.get("GPU_BUILD_PREBUILT").map_or(Ok(Self::Auto), |word| choice(&word, &words));
        chosen.map_err(|error| error.within("GPU_BUILD_PREBUILT"))
    }
}

//! The tools and the surroundings that every part of a plan depends on.

use std::path::Path;

use crate::sys::env::Env;
use crate::sys::platform::Platform;
use crate::toolkit::Toolkit;
use crate::toolkit::host::HostCompiler;

/// What a plan is made for.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub toolkit: &'a Toolkit,
    pub host: &'a HostCompiler,
    pub platform: &'a Platform,
    pub env: &'a Env,
    /// The package's folder, in which every command runs.
    pub root: &'a Path,
    pub debug: bool,
}

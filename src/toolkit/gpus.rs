//! The GPUs of this machine. Only `native` and `doctor` ask.

use std::process::Command;

use crate::arch::Capability;
use crate::device::compat::Driver;
use crate::sys::env::Env;
use crate::sys::process::ask;

/// A GPU that the driver reports.
#[derive(Debug)]
pub struct Present {
    /// Its product name.
    pub name: String,
    /// Its compute capability.
    pub capability: Capability,
    /// The driver.
    pub driver: Option<Driver>,
}

/// What nvidia-smi lists; nothing if it is missing or fails.
pub fn present(env: &Env) -> Vec<Present> {
    let query = ["--query-gpu=compute_cap,driver_version,name", "--format=csv,noheader"];
    let listing = env.program("nvidia-smi").and_then(|smi| ask(Command::new(smi).args(query)).ok());
    let gpu = |line: &str| {
        let mut fields = line.splitn(3, ',').map(str::trim);
        let (capability, driver) = (fields.next()?.parse().ok()?, fields.next()?.parse().ok());
        Some(Present { capability, driver, name: fields.next()?.to_owned() })
    };
    listing.unwrap_or_default().lines().filter_map(gpu).collect()
}

pub(crate) fn capabilities(env: &Env) -> Vec<Capability> {
    present(env).iter().map(|gpu| gpu.capability).collect()
}

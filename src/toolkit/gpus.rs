//! The GPUs of this machine. Only `native` and `doctor` ask.

use std::path::Path;
use std::process::Command;

use crate::arch::{Arch, Capability};
use crate::device::compat::Driver;
use crate::error::{Error, Result};
use crate::sys::env::Env;
use crate::sys::process::ask;
use crate::sys::text::join;

const MISMATCH: &str = "version mismatch";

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

/// What nvidia-smi lists. With no such program there is no GPU; if it fails, the error quotes it.
pub fn present(env: &Env) -> Result<Vec<Present>> {
    let gpu = |line: &str| {
        let mut fields = line.splitn(3, ',').map(str::trim);
        let (capability, driver) = (fields.next()?.parse().ok()?, fields.next()?.parse().ok());
        Some(Present { capability, driver, name: fields.next()?.to_owned() })
    };
    Ok(query("compute_cap,driver_version,name", env)?.lines().filter_map(gpu).collect())
}

/// Whether the driver's parts are of two versions, as after an update with no reboot.
pub fn is_mismatch(error: &Error) -> bool {
    error.message.contains(MISMATCH)
}

fn query(fields: &str, env: &Env) -> Result<String> {
    let Some(smi) = env.program("nvidia-smi") else { return Ok(String::new()) };
    ask(Command::new(smi).arg(format!("--query-gpu={fields}")).arg("--format=csv,noheader"))
        .map_err(|said| {
            let fix = match said.contains(MISMATCH) {
                true => {
                    "the driver was updated, and the kernel still has the old one: reboot, or \
                     reload the nvidia modules"
                }
                false => "check that the driver is installed and loaded",
            };
            Error::config(format!("nvidia-smi cannot list the GPUs: {}", join(said.lines(), "; ")))
                .help(fix)
        })
}

/// The GPUs that a CUDA program would see here. If that is none, it is all of them.
pub(crate) fn visible(device_query: Option<&Path>, env: &Env) -> Result<Vec<Capability>> {
    let all = Vec::from_iter(present(env)?.iter().map(|gpu| gpu.capability));
    let are_alike = all.iter().all(|gpu| *gpu == all[0]);
    let Some(list) = (!are_alike).then(|| env.get("CUDA_VISIBLE_DEVICES")).flatten() else {
        return Ok(all);
    };
    // CUDA may number the GPUs otherwise than nvidia-smi does, so its own answer comes first.
    let answer = device_query.and_then(|tool| ask(&mut Command::new(tool)).ok());
    let targets = answer
        .iter()
        .flat_map(|answer| answer.split([',', ' ', '\n']))
        .flat_map(str::parse::<Arch>);
    let mut visible = Vec::from_iter(targets.map(Arch::capability).filter(|gpu| all.contains(gpu)));
    if visible.is_empty() {
        let index = |entry: &str| match entry.trim_start_matches("MIG-").split('/').next()? {
            uuid if uuid.starts_with("GPU-") => {
                query("uuid", env).ok()?.lines().position(|line| line.contains(uuid))
            }
            number => number.parse().ok(),
        };
        // CUDA stops at the first entry that names no GPU.
        visible.extend(list.split(',').map_while(|entry| all.get(index(entry.trim())?)));
    }
    Ok(if visible.is_empty() { all } else { visible })
}

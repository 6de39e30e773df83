//! The GPUs of this machine. Only `native` and `doctor` ask.

use std::path::Path;
use std::process::Command;

use super::jetson;
use crate::arch::{Arch, Capability, Gpu};
use crate::device::compat::Driver;
use crate::error::{Error, Result};
use crate::sys::env::Env;
use crate::sys::process::ask;
use crate::sys::text::join;

/// Why this machine's GPUs could not be listed. The first two have what nvidia-smi said.
#[derive(Debug)]
pub enum ListFailure {
    /// The driver's parts are of two versions, as after an update with no reboot.
    DriverMismatch(String),
    Other(String),
    /// An old nvidia-smi gave only this name, and our tables lack it.
    UnknownName(String),
}

impl From<ListFailure> for Error {
    fn from(failure: ListFailure) -> Self {
        let quote = |said| Self::config(format!("nvidia-smi cannot list the GPUs: {said}"));
        match failure {
            ListFailure::DriverMismatch(said) => quote(said).help(
                "the driver was updated, and the kernel still has the old one: reboot, or reload \
                 the nvidia modules",
            ),
            ListFailure::Other(said) => {
                quote(said).help("check that the driver is installed and loaded")
            }
            ListFailure::UnknownName(name) => Self::config(format!(
                "nvidia-smi gives no compute capability for `{name}`, and the name does not tell it"
            ))
            .help("update the driver"),
        }
    }
}

/// A GPU that the driver reports.
#[derive(Debug)]
pub struct LocalGpu {
    /// Its product name.
    pub name: String,
    /// Its compute capability.
    pub capability: Capability,
    /// The driver.
    pub driver: Option<Driver>,
    /// Whether the capability comes from our tables, since no driver stated it.
    pub is_inferred: bool,
}

/// What nvidia-smi lists, or else a Jetson's own GPU. If nvidia-smi fails, the error quotes it.
pub fn present(env: &Env) -> Result<Vec<LocalGpu>, ListFailure> {
    present_under(Path::new("/"), env)
}

fn present_under(root: &Path, env: &Env) -> Result<Vec<LocalGpu>, ListFailure> {
    let listed = listed(env);
    if listed.as_ref().is_ok_and(|gpus| !gpus.is_empty()) {
        return listed;
    }
    let Some((name, capability)) = jetson::gpu(root) else { return listed };
    Ok(vec![LocalGpu { name: name.to_owned(), capability, driver: None, is_inferred: true }])
}

fn listed(env: &Env) -> Result<Vec<LocalGpu>, ListFailure> {
    let table = match query("compute_cap,driver_version,name", env) {
        // An old nvidia-smi refuses that field by its name. It is left empty, then.
        Err(ListFailure::Other(said)) if said.contains("compute_cap") => {
            join(query("driver_version,name", env)?.lines().map(|row| format!(",{row}")), "\n")
        }
        other => other?,
    };
    let mut gpus = Vec::new();
    for row in table.lines() {
        let fields = Vec::from_iter(row.splitn(3, ',').map(str::trim));
        let [stated, driver, name] = fields[..] else { continue };
        let stated = stated.parse::<Capability>().ok();
        gpus.push(LocalGpu {
            name: name.to_owned(),
            capability: stated.map_or_else(|| capability_of(name), Ok)?,
            driver: driver.parse().ok(),
            is_inferred: stated.is_none(),
        });
    }
    Ok(gpus)
}

fn capability_of(name: &str) -> Result<Capability, ListFailure> {
    let gpu = name.parse::<Gpu>().map_err(|_| ListFailure::UnknownName(name.to_owned()))?;
    Ok(gpu.capability())
}

fn query(fields: &str, env: &Env) -> Result<String, ListFailure> {
    let Some(smi) = env.program("nvidia-smi") else { return Ok(String::new()) };
    ask(Command::new(smi).arg(format!("--query-gpu={fields}")).arg("--format=csv,noheader"))
        .map_err(|said| join(said.lines(), "; "))
        .map_err(|said| {
            if said.contains("version mismatch") {
                ListFailure::DriverMismatch(said)
            } else {
                ListFailure::Other(said)
            }
        })
}

/// The GPUs that a CUDA program would see here. If that is none, it is all of them.
pub(crate) fn visible(device_query: Option<&Path>, env: &Env) -> Result<Vec<Capability>> {
    let all = Vec::from_iter(present(env)?.iter().map(|gpu| gpu.capability));
    let are_alike = all.iter().all(|gpu| *gpu == all[0]);
    if are_alike {
        return Ok(all);
    }
    let Some(list) = env.get("CUDA_VISIBLE_DEVICES") else {
        return Ok(all);
    };
    // CUDA may number the GPUs otherwise than nvidia-smi does, so its own answer comes first.
    let mut visible = device_query.map(ask_cuda).unwrap_or_default();
    visible.retain(|gpu| all.contains(gpu));
    if visible.is_empty() {
        // CUDA stops at the first entry that names no GPU.
        visible.extend(list.split(',').map_while(|entry| all.get(index_of(entry.trim(), env)?)));
    }
    Ok(if visible.is_empty() { all } else { visible })
}

/// The GPUs that the toolkit's own program lists. There are none if it fails.
fn ask_cuda(device_query: &Path) -> Vec<Capability> {
    let answer = ask(&mut Command::new(device_query)).unwrap_or_default();
    answer.split([',', ' ', '\n']).flat_map(str::parse::<Arch>).map(Arch::capability).collect()
}

/// nvidia-smi's number for an entry of `CUDA_VISIBLE_DEVICES`: `1`, `GPU-…` or `MIG-GPU-…/1/0`.
fn index_of(entry: &str, env: &Env) -> Option<usize> {
    let gpu = entry.trim_start_matches("MIG-").split('/').next()?;
    if gpu.starts_with("GPU-") {
        return query("uuid", env).ok()?.lines().position(|line| line.contains(gpu));
    }
    gpu.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_jetson_needs_no_nvidia_smi() {
        let root = tempfile::tempdir().unwrap();
        let env = Env::from_pairs([("PATH", root.path())]);
        assert!(present_under(root.path(), &env).unwrap().is_empty());
        let compatible = root.path().join("proc/device-tree/compatible");
        crate::sys::files::write_if_changed(&compatible, "nvidia,tegra234\0").unwrap();
        let found = present_under(root.path(), &env).unwrap();
        assert_eq!(found[0].capability, Capability::new(8, 7));
    }
}

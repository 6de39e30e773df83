//! The variables by which other tools choose their targets.

use gpu_build_prebuilt::shared::ASSUMED_VARIABLE;

use crate::arch::{Arch, ArchList, Capability, Targets};
use crate::error::Result;
use crate::plan::targets::from_environment;
use crate::sys::env::Env;
use crate::sys::platform::Platform;
use crate::sys::text::join;
use crate::toolkit::{Toolkit, gpus};

/// cudaforge's and bindgen_cuda's. It holds one target.
const COMPUTE_CAP: &str = "CUDA_COMPUTE_CAP";
const TORCH_LIST: &str = "TORCH_CUDA_ARCH_LIST";

/// The oldest with bfloat16 and asynchronous copies, which much published code needs.
const WITHOUT_GPU: &str = "80";

type Values = Vec<(&'static str, String)>;

/// The variables, and what the user should know about them. `arch` is the flag's values.
pub fn variables(
    arch: &[String],
    toolkit: &Toolkit,
    env: &Env,
) -> Result<(Values, Option<String>)> {
    let resolve =
        |list: &ArchList| toolkit.catalog().targets(list, Platform::host().is_aarch64(), env);
    if arch.is_empty() {
        return in_place_of_a_gpu(resolve, env);
    }
    let list = arch.join(" ");
    let targets = resolve(&ArchList::parse(&list, "--arch")?)?;
    let one = lowest(&targets);
    let note = (targets.archs().len() > 1)
        .then(|| format!("{COMPUTE_CAP} holds one target, so crates that read it get {one}"));
    let values = vec![
        ("GPU_BUILD_ARCHS", list),
        (COMPUTE_CAP, one),
        ("CUDAARCHS", for_cmake(&targets)),
        (TORCH_LIST, for_torch(&targets)),
    ];
    Ok((values, note))
}

/// Some tools ask the driver for their target, and fail if there is none. They get the list of the
/// user's other variables, or else a Jetson's own GPU, or else our default.
fn in_place_of_a_gpu(
    resolve: impl Fn(&ArchList) -> Result<Targets>,
    env: &Env,
) -> Result<(Values, Option<String>)> {
    let lacks_cap =
        env.get(COMPUTE_CAP).is_none() || env.get(COMPUTE_CAP) == env.get(ASSUMED_VARIABLE);
    let lacks_list = env.get(TORCH_LIST).is_none();
    let present =
        if lacks_cap || lacks_list { gpus::present(env).unwrap_or_default() } else { Vec::new() };
    if present.iter().any(|gpu| !gpu.is_inferred) {
        return Ok((Vec::new(), None));
    }
    let torchs = || Some(ArchList::parse(&env.get(TORCH_LIST)?, TORCH_LIST));
    let list = match from_environment(env).transpose().or_else(torchs) {
        Some(list) => list,
        None => {
            let own = present.first().map(|gpu| gpu.capability.to_string());
            ArchList::parse(own.as_deref().unwrap_or(WITHOUT_GPU), "the default")
        }
    };
    // A list that we cannot read, or that this toolkit cannot build, is left to the tool that it is for.
    let Ok(targets) = list.and_then(|list| resolve(&list)) else { return Ok((Vec::new(), None)) };

    let mut values = Values::new();
    values.extend(lacks_list.then(|| (TORCH_LIST, for_torch(&targets))));
    if !lacks_cap {
        return Ok((values, None));
    }
    let one = lowest(&targets);
    let note = format!("no driver names a GPU, so {COMPUTE_CAP} is {one}; --arch sets it");
    values.extend([(COMPUTE_CAP, one.clone()), (ASSUMED_VARIABLE, one)]);
    Ok((values, Some(note)))
}

/// Without an `a` or `f`: bindgen_cuda takes only a number, and cudaforge adds its own.
fn lowest(targets: &Targets) -> String {
    join(targets.archs().first().map(|arch| arch.number()), "")
}

/// Such as `80-real;90`.
fn for_cmake(targets: &Targets) -> String {
    let spell = |arch: Arch| match (targets.cubin.contains(&arch), targets.ptx.contains(&arch)) {
        (true, true) => arch.to_string(),
        (true, false) => format!("{arch}-real"),
        (false, _) => format!("{arch}-virtual"),
    };
    join(targets.archs().into_iter().map(spell), ";")
}

/// Such as `8.0;9.0+PTX`. PyTorch has no way to ask for PTX alone.
fn for_torch(targets: &Targets) -> String {
    let spell = |arch: Arch| {
        let Capability { major, minor } = arch.capability();
        let name = arch.to_string();
        let variant = name.trim_start_matches(|c: char| c.is_ascii_digit());
        format!("{major}.{minor}{variant}{}", if targets.ptx.contains(&arch) { "+PTX" } else { "" })
    };
    join(targets.archs().into_iter().map(spell), ";")
}

//! Advice for code that its target cannot run.

use crate::arch::{Arch, Capability, Variant};
use crate::sys::text::{join, number_after};

const SIGNS: [&str; 5] = [
    "not supported on .target",
    "requires .target",
    "cannot be compiled for architecture",
    "only supported for",
    "requires sm_",
];

/// Instructions that only `a` and `f` targets have, by ptxas's words for them, with the major
/// versions of the GPUs that run them. The first match counts.
const SPECIAL: [(&str, &[u32]); 10] = [
    ("wgmma", &[9]),
    ("tcgen05", &[10, 11]),
    ("redux.f32", &[10]),
    ("mma with block scale", &[12]),
    ("FP6/FP4 floating point type", &[12]),
    (".e2m1x2", &[10, 11, 12]),
    (".e2m3x2", &[10, 11, 12]),
    (".e3m2x2", &[10, 11, 12]),
    (".ue8m0x2", &[10, 11, 12]),
    ("setmaxnreg", &[9, 10, 11, 12]),
];

const SET_APART: &str = "Move the file to a group with its own `archs` or `min-arch`, set those \
                         for it under `files`, or guard the code with `#if __CUDA_ARCH__`";

pub(super) fn advice(text: &str) -> Option<String> {
    let refusals = text.lines().filter(|line| SIGNS.iter().any(|sign| line.contains(sign)));
    let refusals = join(refusals, "\n");
    if refusals.is_empty() {
        return None;
    }
    let special = SPECIAL.iter().find(|(words, _)| refusals.contains(words));
    let stated = ["requires .target sm_", "requires sm_"]
        .iter()
        .find_map(|marker| number_after(&refusals, marker));
    Some(match (special, stated, refused_target(&refusals)) {
        (Some((_, majors)), _, Some(target)) if can_unlock(target, majors) => {
            format!("this code needs the target {} in place of {target}", unlocking(target))
        }
        (Some((_, majors)), _, target) => {
            let needed = join(majors.iter().map(|major| format!("{major}0a")), " or ");
            let lacking = target.map_or(String::new(), |target| {
                format!("no target for a GPU of compute capability {} has it: ", target.capability)
            });
            format!("{lacking}this code needs the target {needed}. {SET_APART}")
        }
        (None, Some(number), _) => {
            format!("this code needs the target {number} or a later one. {SET_APART}")
        }
        (None, None, Some(target))
            if target.variant != Variant::Specific && has_variants(target) =>
        {
            let specific = Arch { variant: Variant::Specific, ..target };
            format!(
                "try the target {specific}, which has all that this GPU can do. If that fails \
                 too, the code is for other GPUs. {SET_APART}"
            )
        }
        (None, None, _) => format!("this code is for other GPUs than that target's. {SET_APART}"),
    })
}

fn refused_target(refusals: &str) -> Option<Arch> {
    let (_, rest) = refusals.split_once("'sm_")?;
    rest.split('\'').next()?.parse().ok()
}

fn has_variants(target: Arch) -> bool {
    target.capability.major >= 9
}

fn can_unlock(target: Arch, majors: &[u32]) -> bool {
    target.variant != Variant::Specific && majors.contains(&target.capability.major)
}

/// The targets for the same GPU that have more instructions.
fn unlocking(target: Arch) -> String {
    let specific = Arch { variant: Variant::Specific, ..target };
    let family =
        Arch { capability: Capability::new(target.capability.major, 0), variant: Variant::Family };
    let has_family = target.capability.major >= 10
        && family.runs_on(crate::arch::ImageKind::Cubin, target.capability);
    if target.is_plain() && has_family {
        format!("{specific} or {family}")
    } else {
        specific.to_string()
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;
    use crate::sys::process::ask;

    const CVT: &str = "cvt.rn.satfinite.e2m1x2.f32 b, f, f;";
    const MMA: &str = "mma.sync.aligned.m16n8k32.row.col.kind::f8f6f4.f32.e2m1.e2m1.f32 \
                       {f,f,f,f}, {r,r,r,r}, {r,r}, {f,f,f,f};";
    const SCALED: &str = "mma.sync.aligned.m16n8k64.row.col.kind::mxf4.block_scale.f32.e2m1.e2m1\
                          .f32.ue8m0 {f,f,f,f}, {r,r,r,r}, {r,r}, {f,f,f,f}, r, {0,0}, r, {0,0};";
    const REGISTERS: &str = "setmaxnreg.inc.sync.aligned.u32 64;";

    #[test]
    fn the_advice_is_for_the_gpu_that_was_asked_for_and_ptxas_accepts_it() {
        let ptxas = crate::testing::toolkit().tool("ptxas").unwrap();
        let folder = tempfile::tempdir().unwrap();
        let assemble = |instruction: &str, target: &str| {
            let ptx = format!(
                ".version 9.0\n.target sm_{target}\n.address_size 64\n.entry k() {{ .reg .b8 b; \
                 .reg .b16 h; .reg .f32 f; .reg .b32 r; .reg .pred p; {instruction} }}"
            );
            std::fs::write(folder.path().join("k.ptx"), ptx).unwrap();
            let args = [&format!("-arch=sm_{target}"), "k.ptx"];
            ask(Command::new(&ptxas).args(args).current_dir(folder.path()))
        };
        let same_gpu = "in place of";
        let other_gpu = "no target for a GPU";
        for (instruction, asked, advised, words) in [
            (CVT, "121", "121a or 120f", same_gpu),
            (CVT, "103", "103a or 100f", same_gpu),
            (CVT, "110", "110a or 110f", same_gpu),
            (CVT, "90a", "100a or 110a or 120a", other_gpu),
            ("cvt.rn.satfinite.e2m3x2.f32 h, f, f;", "120", "120a or 120f", same_gpu),
            ("cvt.rn.satfinite.e3m2x2.f32 h, f, f;", "100", "100a or 100f", same_gpu),
            ("cvt.rz.ue8m0x2.f32 h, f, f;", "121", "121a or 120f", same_gpu),
            (MMA, "121", "121a or 120f", same_gpu),
            (SCALED, "121", "121a or 120f", same_gpu),
            (SCALED, "100f", "120a", other_gpu),
            (REGISTERS, "90", "90a", same_gpu),
            (REGISTERS, "120", "120a or 120f", same_gpu),
            ("tcgen05.fence::before_thread_sync;", "103", "103a or 100f", same_gpu),
            ("tcgen05.fence::before_thread_sync;", "121", "100a or 110a", other_gpu),
            ("wgmma.fence.sync.aligned;", "120", "90a", other_gpu),
            ("redux.sync.min.f32 f, f, 0xff;", "103", "103a or 100f", same_gpu),
            ("elect.sync r|p, 0xff;", "80", "90", "or a later one"),
            ("ldmatrix.sync.aligned.m16n16.x1.trans.b8 {r,r}, [r];", "121", "121a", "try"),
        ] {
            let said = advice(&assemble(instruction, asked).unwrap_err()).unwrap();
            assert!(said.contains(&format!("the target {advised}")), "{instruction} {said}");
            assert!(said.contains(words), "{instruction} {said}");
            for target in advised.split(" or ") {
                assemble(instruction, target).unwrap();
            }
        }
    }
}

//! The rule for which stored image serves a target.

use super::conditions::ArchSteps;
use crate::arch::{Arch, ImageKind};

/// An image's kind and target, such as `sm_80` or `compute_90`.
pub(crate) type Target = (ImageKind, Arch);

/// What a build takes in place of the very image that it asks for.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tolerance {
    /// PTX for a cubin, which the driver then compiles.
    pub other_kind: bool,
    /// A lower target's image, even if the sources give that target other code.
    pub other_code: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum NoImage {
    NoneRuns,
    /// This one runs, but the sources tell its target from the one that was asked for.
    OtherCode(Target),
}

/// The best of the `stored` images for the one that is `asked` for.
pub(crate) fn choose_image(
    stored: &[Target],
    asked: Target,
    steps: &ArchSteps,
    tolerance: Tolerance,
) -> Result<Target, NoImage> {
    let (asked_kind, asked_arch) = asked;
    let runs = |&(kind, arch): &Target| {
        // An `a` or `f` target has instructions that no other has, so only the same will do for it.
        (kind == asked_kind || tolerance.other_kind)
            && (arch == asked_arch || asked_arch.is_plain())
            && arch.runs_on(kind, asked_arch.capability())
    };
    // The kind that was asked for is best, then the very target, and then the highest.
    let rank = |&(kind, arch): &Target| (kind == asked_kind, arch == asked_arch, arch);
    let best = stored.iter().copied().filter(runs).max_by_key(rank).ok_or(NoImage::NoneRuns)?;
    if !tolerance.other_code && steps.separate(best.1.number() * 10, asked_arch.number() * 10) {
        return Err(NoImage::OtherCode(best));
    }
    Ok(best)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn image(name: &str) -> Target {
        let kind = if name.starts_with("sm_") { ImageKind::Cubin } else { ImageKind::Ptx };
        (kind, name.parse().unwrap())
    }

    #[test]
    fn a_lower_target_serves_only_with_the_same_code() {
        let stored = ["sm_80", "sm_90", "sm_100f", "compute_90"].map(image);
        let at = |step| ArchSteps::At([step].into());
        let exact = Tolerance { other_kind: false, other_code: false };
        let jit = Tolerance { other_kind: true, ..exact };
        let any = Tolerance { other_code: true, ..jit };
        let other_code = |name| Err(NoImage::OtherCode(image(name)));
        for (asked, steps, tolerance, expected) in [
            ("sm_86", at(890), exact, Ok("sm_80")),
            ("sm_89", at(890), exact, other_code("sm_80")),
            ("sm_89", at(800), exact, Ok("sm_80")),
            ("sm_89", at(890), any, Ok("sm_80")),
            ("sm_86", ArchSteps::Everywhere, exact, other_code("sm_80")),
            ("sm_90", ArchSteps::Everywhere, exact, Ok("sm_90")),
            ("sm_103", at(900), exact, Ok("sm_100f")),
            ("sm_120", at(900), exact, Err(NoImage::NoneRuns)),
            ("sm_120", at(900), jit, Ok("compute_90")),
            ("sm_120", at(1000), jit, other_code("compute_90")),
            ("sm_90a", at(0), any, Err(NoImage::NoneRuns)),
            ("sm_75", at(0), any, Err(NoImage::NoneRuns)),
        ] {
            let chosen = choose_image(&stored, image(asked), &steps, tolerance);
            assert_eq!(chosen, expected.map(image), "{asked} {steps:?}");
        }
    }
}

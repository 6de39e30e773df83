//! Seeded property tests of lists. `tests/fuzz` runs the same parser under a fuzzer.

use fastrand::Rng;

use super::*;
use crate::arch::CudaVersion;
use crate::device::compat::Outcome;
use crate::device::fatbin::{Image, Inventory, Module};
use crate::testing::{soup, toolkit};

#[test]
fn a_target_that_only_nvcc_knows_is_accepted() {
    let archs = ["90", "140", "140a"].iter().map(|arch| arch.parse().unwrap()).collect();
    let supported = Supported {
        version: CudaVersion::new(15, 0),
        archs: &archs,
        tegra: false,
        present: &[Capability::new(14, 0)],
    };
    for list in ["90 140", "all-major", "90 native"] {
        let targets = ArchList::parse(list, "test").unwrap().resolve(&supported).unwrap();
        assert_eq!(targets.to_string(), "sm_90 sm_140 compute_90 compute_140");
    }
}

#[test]
fn a_list_without_ptx_serves_every_later_desktop_gpu() {
    let archs = toolkit().archs;
    let supported =
        Supported { version: CudaVersion::new(13, 0), archs: &archs, tegra: false, present: &[] };
    let resolve = |text: &str| ArchList::parse(text, "here")?.resolve(&supported);
    let mut random = Rng::with_seed(2);
    let all = Vec::from_iter(archs.iter().copied());
    for _ in 0..500 {
        let chosen =
            Vec::from_iter((0..random.usize(1..5)).map(|_| all[random.usize(..all.len())]));
        let spaced = |arch| format!("{arch}{}", soup(&mut random, &[" ", ",", ";", "\t"]));
        let text: String = chosen.iter().map(spaced).collect();
        let Ok(targets) = resolve(&text) else {
            assert!(text.contains('f'), "{text}");
            continue;
        };
        assert_eq!(targets.cubin, chosen.iter().copied().collect());
        assert_eq!(resolve(&targets.to_string()).unwrap().to_string(), targets.to_string());
        let images = targets.images().map(|(kind, arch)| Image::plain(kind, arch, 0..0));
        let module = Module { images: images.collect(), ..Default::default() };
        let inventory = Inventory { modules: vec![module], placeholder: false };
        let lowest = chosen.iter().filter(|arch| arch.is_plain()).min();
        for gpu in tables::non_tegra().filter(|&gpu| lowest.is_some_and(|l| gpu >= l.capability)) {
            let outcome = inventory.verdict(&gpu.into(), None).outcome;
            assert_ne!(outcome, Outcome::Fails, "{text} on {gpu}");
        }
    }
    let pieces =
        "8|0|.|a|f|+PTX|-real|sm_|compute_| |;|RTX|é|99999999999|all|\"|İ|Ada|GA102 [|]|/|=|；";
    for _ in 0..1500 {
        let text = soup(&mut random, &Vec::from_iter(pieces.split('|')));
        let _ = text.parse::<Gpu>();
        if let Err(error) = resolve(&text) {
            assert!(error.to_string().starts_with("here: "), "{error}");
        }
    }
}

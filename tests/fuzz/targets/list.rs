#![no_main]

use gpu_build::fuzzing::{ArchList, Supported};
use gpu_build::{CudaVersion, Driver, Gpu};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let _ = (text.parse::<Gpu>(), text.parse::<Driver>());
    let archs = ["75", "80", "87", "90", "90a", "100", "100f", "120"]
        .iter()
        .flat_map(|arch| arch.parse())
        .collect();
    let supported =
        Supported { version: CudaVersion::new(13, 0), archs: &archs, tegra: false, present: &[] };
    if let Ok(targets) = ArchList::parse(text, "fuzz").and_then(|list| list.resolve(&supported)) {
        assert!(targets.cubin.iter().chain(&targets.ptx).all(|arch| archs.contains(arch)));
        targets.hole_warning();
    }
});

//! Predictions, on made inventories.

use crate::support::*;

/// Builds an inventory from names such as `sm_90a`, `compute_80@9.5` and `sm_80+zstd`.
fn made(images: &str) -> Vec<u8> {
    let entry = |name: &str| {
        let (name, zstd) = name.strip_suffix("+zstd").map_or((name, 0), |name| (name, 0x8000));
        let (name, version) = name.split_once('@').unwrap_or((name, "1.7"));
        let (kind, arch) = name.split_once('_').unwrap();
        let variant = if arch.ends_with('a') {
            0x10_0000
        } else if arch.ends_with('f') {
            0x20_0000
        } else {
            0
        };
        let (major, minor) = version.split_once('.').unwrap();
        let version = (major.parse().unwrap(), minor.parse().unwrap());
        (
            if kind == "sm" { 2 } else { 1 },
            arch.trim_end_matches(['a', 'f']).parse().unwrap(),
            version,
            variant | zstd,
            b"".as_slice(),
        )
    };
    images
        .split(" | ")
        .flat_map(|module| made_fatbin(&module.split(' ').map(entry).collect::<Vec<_>>(), 0))
        .collect()
}

#[test]
fn the_drivers_rules() {
    for (images, gpu, driver, expected, says) in [
        ("sm_75 compute_75@6.4", "RTX 3080", "", "jit compute_75", "only through PTX"),
        ("sm_61 sm_75", "RTX 3080", "", "fails 209", "add 86"),
        ("sm_80 sm_86", "8.9", "", "cubin sm_86", "may pick sm_80"),
        ("sm_86", "A100", "", "fails 209", "add 80"),
        ("sm_100f@1.8", "10.7", "", "cubin sm_100f", ""),
        ("sm_100a@1.8", "B300", "", "fails 209", ""),
        ("compute_100f@9.0", "12.0", "", "fails 209", ""),
        ("compute_120f@9.0", "GB10", "", "jit compute_120f", ""),
        ("sm_80", "Jetson AGX Orin", "", "fails 209", "unconfirmed"),
        ("sm_80 compute_80@8.2", "Orin", "", "jit compute_80", "13.2"),
        ("sm_87@1.8", "Orin", "", "cubin sm_87", "JetPack 7.2"),
        ("sm_87", "RTX 4090", "", "fails 209", ""),
        ("sm_100f@1.8", "10.1", "", "fails 209", ""),
        ("sm_80 compute_80@8.8", "A100", "535", "cubin sm_80", ""),
        ("sm_80 compute_80@8.8", "H100", "535", "fails 222", "CUDA 12.2 or older"),
        ("sm_80@1.8 compute_80@9.0", "H100", "535", "fails 222", "Some(\"build with CUDA 12.2"),
        ("compute_80@9.0", "RTX 5090", "535", "fails", "update the driver to R580"),
        ("sm_80", "RTX 5090", "535", "fails", "R570 or later, and add 120"),
        ("compute_80@8.0", "A100", "", "jit compute_80", "build the cubin sm_80"),
        ("compute_80@8.0", "H100", "527.41", "jit compute_80", ""),
        ("sm_80@1.8", "A100", "570", "fails 35", "R580"),
        ("sm_80+zstd", "A100", "535", "fails", "zstd"),
        ("sm_80+zstd", "A100", "550", "cubin sm_80", ""),
        ("compute_80@8.2", "RTX 5090", "550", "fails", "too new"),
        ("sm_61", "GTX 1080", "590", "fails", "too old"),
        ("sm_90 | sm_80 compute_80@8.2", "H100", "", "jit compute_80", "1 of 2 modules"),
        ("sm_90 | sm_80", "H100", "", "fails 209", "1 of 2 modules"),
        ("sm_86", "A10G", "", "cubin sm_86", "unconfirmed"),
        ("compute_80@9.9", "H100", "700", "jit compute_80", "newer than these tables"),
    ] {
        let inventory = gpu_build::Inventory::from_bytes(&made(images)).unwrap();
        let verdict = inventory.verdict(&gpu.parse().unwrap(), driver.parse().ok());
        let detail = verdict.image.clone().or(verdict.driver_error.map(|error| error.to_string()));
        assert_eq!(
            format!("{} {}", verdict.outcome, detail.unwrap_or_default()).trim(),
            expected,
            "{images} on {gpu}"
        );
        assert!(format!("{verdict:?}").contains(says), "{verdict:?}");
    }
}

#[test]
fn a_cuda_10_binary_runs_on_an_rtx_3080_only_through_ptx() {
    let sandbox = Sandbox::new("verify");
    sandbox.write("old", made("sm_60 sm_75 compute_75@6.4"));
    let verdict = &sandbox
        .cli(&["verify", "old", "--gpu", "rtx3080", "--driver", "R580", "--json"])
        .ok()
        .json()["verdicts"][0];
    assert_eq!(
        [&verdict["gpu"], &verdict["outcome"], &verdict["image"]],
        ["rtx3080", "jit", "compute_75"]
    );
    assert!(verdict["driver_error"].is_null());
    sandbox.cli(&["verify", "--deny-jit", "--gpu", "rtx3080", "old"]).exits(1).says(&[
        "only through PTX",
        "--deny-jit forbids",
        "add 86",
    ]);
    sandbox.cli(&["verify", "--gpu", "A100", "absent"]).exits(2).says(&["a file that exists"]);
    sandbox.cli(&["verify", "old"]).ok().says(&["Kepler", "Pascal", "Blackwell", "Jetson"]);
    sandbox.cli(&["verify", "old", "--gpu", "GTX 970"]).exits(1).says(&["error 209", "12.9"]);
    sandbox
        .cli(&["verify", "old", "--gpu", "RTX 5000"])
        .exits(2)
        .says(&["RTX 5000 Ada", "RTX A5000"]);
    sandbox.cli(&["verify", "old", "--driver", "12.4"]).exits(2).says(&["CUDA version", "550"]);
}

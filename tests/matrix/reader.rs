//! Our reader against cuobjdump.

use std::path::Path;
use std::process::Command;

use gpu_build::Inventory;

use crate::support::*;

/// The names of the images that cuobjdump finds.
fn listed(toolkit: &Toolkit, file: &Path) -> Vec<String> {
    let is_cubin = file.extension().is_some_and(|extension| extension == "cubin");
    let mut cuobjdump = Command::new(toolkit.tool("cuobjdump").unwrap());
    cuobjdump.arg(if is_cubin { "-lelf" } else { "-all" }).arg(file);
    let text = Ran::of(cuobjdump).ok().stdout;
    if is_cubin {
        return text.lines().map(|line| line.rsplit('.').nth(1).unwrap().to_owned()).collect();
    }
    let name = |entry: &str| {
        let prefixes = [("elf", "sm"), ("ptx", "compute"), ("nvvm", "lto")];
        let (_, prefix) = prefixes.iter().find(|(kind, _)| entry.starts_with(kind))?;
        Some(format!("{prefix}_{}", entry.split_once("arch = sm_")?.1.lines().next()?))
    };
    let entries = text.split("Fatbin ").skip(1).filter(|entry| !entry.starts_with("concatenated"));
    entries.map(|entry| name(entry).unwrap()).collect()
}

#[track_caller]
pub fn assert_agrees(toolkit: &Toolkit, file: &Path) {
    let mut inventory = Inventory::read(file).unwrap();
    inventory.modules.retain(|module| !module.in_data);
    let ours = inventory.modules.iter().flat_map(|module| &module.images);
    let mut both = [ours.map(|image| image.name()).collect(), listed(toolkit, file)];
    both.iter_mut().for_each(|images| images.sort());
    assert!(!both[0].is_empty());
    assert_eq!(both[0], both[1], "{}", file.display());
}

#[test]
fn every_kind_of_artifact_from_every_toolkit() {
    for release in crate::RELEASES {
        let (sandbox, toolkit) = (Sandbox::new("reader"), toolkit(release));
        sandbox.cuda(release).write("k.cu", K);
        let archs =
            if release == "12.2" { "90a compute_75" } else { "sm_80 90a+PTX 100f+PTX sm_120" };
        let mut forms = vec![
            vec!["--compress", "none"],
            vec!["--compress", "speed"],
            vec!["--compress", "auto"],
        ];
        forms.extend(
            (release == "13.5").then(|| vec!["--compress", "size", "--", "--concat", "-lineinfo"]),
        );
        for form in forms {
            let built = sandbox.compile(archs, &[&["k.cu"], &form[..]].concat()).ok();
            // 12.2's cuobjdump refuses uncompressed PTX, which a later one reads.
            let is_refused = release == "12.2" && form[1] == "none";
            assert_eq!(built.stderr.contains("not checked with cuobjdump"), is_refused);
            let judge = crate::support::toolkit(if is_refused { "12.9" } else { release });
            assert_agrees(&judge, &sandbox.path("out/k.fatbin"));
            let json = sandbox.cli(&["inspect", "out/k.fatbin", "--kernels", "--json"]).ok().json();
            assert!(
                json["modules"][0]["images"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .all(|image| image["kernels"][0]["name"] == "k"),
                "{release} {form:?}"
            );
        }
        sandbox.compile("90a", &["k.cu", "--output", "cubin"]).ok();
        assert_agrees(&toolkit, &sandbox.path("out/k.cubin"));
        sandbox.compile("80", &["k.cu", "--output", "static-lib", "--lto"]).ok();
        assert_agrees(&toolkit, &sandbox.path("out/libkernels.a"));
        assert_agrees(&toolkit, &toolkit.lib_dir().join("libcudadevrt.a"));
    }
}

#[test]
fn curand() {
    assert_agrees(&toolkit("13.5"), &crate::tool("curand/nvidia/cu13/lib/libcurand.so.10"));
}

#[test]
fn a_cubin_needs_the_first_driver_of_the_release_that_made_it() {
    let sandbox = Sandbox::new("cubin-release");
    for (release, archs, gpu, needs) in [
        ("13.5", "80-real", "A100", "R580"),
        ("13.0", "120a", "RTX 5090", "R580"),
        ("12.9", "120a", "RTX 5090", "R570"),
        ("12.9", "70-real", "V100", "R525"),
        ("12.2", "80-real", "A100", "R525"),
    ] {
        for (file, args) in [
            ("out/k.cubin", &["--output", "cubin", "--rdc"][..]),
            ("out/k.fatbin", &["--compress", "speed"]),
            ("out/libkernels.a", &["--output", "static-lib"]),
        ] {
            sandbox.cuda(release).write("k.cu", K).compile(archs, &[&["k.cu"], args].concat()).ok();
            let verify = |more: &[&str]| {
                sandbox.cli(&[&["verify", file, "--json", "--gpu", gpu], more].concat())
            };
            assert_eq!(
                verify(&[]).ok().json()["verdicts"][0]["min_driver"],
                needs,
                "{release} {file}"
            );
            let older = (needs[1..].parse::<u32>().unwrap() - 10).to_string();
            verify(&["--driver", &older]).exits(1);
        }
    }
}

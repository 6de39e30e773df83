//! The crate in `crate/`, which uses every manifest key, public function and generated item.

use std::path::Path;

use crate::support::*;

#[test]
fn a_crate_written_for_the_first_release_builds_and_runs() {
    let sandbox = Sandbox::new("released");
    for (name, content) in snapshot(&Path::new(REPO).join("tests/released/crate")) {
        sandbox.write(name.to_str().unwrap().trim_end_matches(".in"), content);
    }
    sandbox.replace("Cargo.toml", "{{repository}}", REPO);
    sandbox.write("Cargo.lock", std::fs::read(format!("{REPO}/Cargo.lock")).unwrap());
    sandbox.set("HEADERS", "include").cargo(&["run", "-q"]).ok().says(&["all is as released"]);

    let lines = sandbox.cargo(&["build", "--message-format=json"]).ok().stdout;
    let script = lines.lines().rfind(|line| line.contains("build-script-executed")).unwrap();
    let script: serde_json::Value = serde_json::from_str(script).unwrap();
    let out_dir = Path::new(script["out_dir"].as_str().unwrap());
    for file in [
        "gpu_build.rs",
        "gpu-build/math/saxpy.fatbin",
        "gpu-build/text/saxpy.ptx",
        "gpu-build/lone/saxpy.sm_86.cubin",
        "gpu-build/linked/linked.fatbin",
        "gpu-build/libreleased_host.a",
        "gpu-build/reports.json",
    ] {
        assert!(out_dir.join(file).is_file(), "{file}");
    }
    // Cargo hands these to dependants as DEP_RELEASED_*.
    let directives = sandbox.text(out_dir.with_file_name("output"));
    for line in ["include=/", "archs=sm_80 compute_80", "toolkit_version=13.0", "toolkit_root=/"] {
        assert!(directives.contains(&format!("\ncargo:{line}")), "{line}");
    }
}

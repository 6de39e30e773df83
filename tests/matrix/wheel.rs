//! The Python example.

use std::path::Path;

use crate::support::*;

#[test]
fn the_wheel_passes_verify_and_holds_no_path_of_this_machine() {
    let sandbox = Sandbox::new("wheel");
    sandbox.link(crate::tool("conda/bin/maturin"), "bin/maturin");
    sandbox.path_first("bin").unset("CARGO_NET_OFFLINE");
    let script = Path::new(REPO).join("examples/python-wheel/build-wheel");
    sandbox.run(script, &["--locked", "--out", sandbox.path("dist").to_str().unwrap()]).ok();
    let wheel = files(&sandbox.path("dist")).remove(0).display().to_string();
    sandbox.cli(&["verify", &wheel, "--gpu", "A100", "H100", "--deny-jit"]).ok();

    sandbox.run("python3", &["-m", "zipfile", "-e", &wheel, "site"]).ok();
    for (name, content) in snapshot(&sandbox.path("site")) {
        for folder in
            [Path::new(REPO), &home(), &sandbox.top, &std::env::home_dir().unwrap().join("")]
        {
            let text = String::from_utf8_lossy(&content);
            assert!(
                !text.contains(folder.to_str().unwrap()),
                "{} has {}",
                name.display(),
                folder.display()
            );
        }
    }
    let import = "import gpu_squares; print(gpu_squares.squares([]))";
    assert_eq!(
        sandbox.set("PYTHONPATH", "site").run("python3", &["-c", import]).ok().stdout,
        "[]\n"
    );
}

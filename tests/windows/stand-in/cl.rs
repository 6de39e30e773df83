//! Stands in for Microsoft's cl.exe, lib.exe and link.exe, by the name that it is copied to.
//!
//! The variable `ZIG` names zig.exe, which holds clang-cl and lld.

use std::env;
use std::process::{Command, ExitCode};

const VERSION: &str = "19.44.35207";

fn main() -> ExitCode {
    let own_path = env::current_exe().expect("a program has a path");
    let own_name = own_path.file_stem().unwrap_or_default().to_ascii_lowercase();
    let args = Vec::from_iter(env::args_os().skip(1));
    let mut zig = Command::new(env::var_os("ZIG").expect("ZIG names zig.exe"));
    if own_name == "lib" {
        zig.arg("lib");
    } else if own_name == "link" {
        zig.arg("lld-link");
    } else if args.iter().all(|arg| arg == "-?" || arg == "/?") {
        // nvcc and cc learn the version from the banner.
        eprintln!("Microsoft (R) C/C++ Optimizing Compiler Version {VERSION} for x64 (stand-in)");
        return ExitCode::SUCCESS;
    } else {
        zig.args(["clang", "--driver-mode=cl", "-w"]);
        zig.arg(format!("-fms-compatibility-version={VERSION}"));
        // cl.exe keeps the unused static that registers a fatbin, and writes `#line` markers.
        zig.args(["-Xclang", "-fkeep-persistent-storage-variables"]);
        zig.args(["-Xclang", "-fuse-line-directives"]);
        zig.args(["-U__clang__", "-U__clang_major__", "-U__llvm__"]);
    }
    // Under Wine, zig cannot write to the handles that nvcc redirects, so its text passes here.
    let output = zig.args(args).output().expect("zig.exe starts");
    std::io::copy(&mut &output.stdout[..], &mut std::io::stdout()).expect("stdout is open");
    std::io::copy(&mut &output.stderr[..], &mut std::io::stderr()).expect("stderr is open");
    if output.status.success() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

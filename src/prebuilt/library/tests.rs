//! Each reason for which an archive does not suit a machine.

use std::path::Path;

use super::fit;
use crate::prebuilt::Machine;
use crate::prebuilt::library_platform::LibraryPlatform;
use crate::prebuilt::runtime;
use crate::prebuilt::toolset::Toolset;
use crate::sys::env::Env;
use crate::sys::files::write_if_changed;
use crate::sys::platform::Platform;

const LINUX: &str = "x86_64-unknown-linux-gnu";
const WINDOWS: &str = "x86_64-pc-windows-msvc";

/// Asks `question` of a Linux machine that builds for `triple`, and has no toolkit.
fn ask<T>(triple: &str, variables: &[(&str, &str)], question: impl Fn(&Machine<'_>) -> T) -> T {
    let env = &Env::from_pairs([("NVCC", "/absent")].iter().chain(variables).copied());
    question(&Machine::survey(env, &Platform::new(triple), &Platform::new(LINUX), None))
}

/// A runtime whose header says `number`.
fn runtime_in(root: &Path, library: &str, number: u32) {
    write_if_changed(&root.join(library), "").unwrap();
    let header = format!("#define CUDART_VERSION  {number}\r\n");
    write_if_changed(&root.join("include/cuda_runtime_api.h"), header).unwrap();
}

#[test]
fn a_runtime_has_the_same_major_release_and_no_earlier_minor_one() {
    let home = tempfile::tempdir().unwrap();
    for (folder, library, number) in [
        (format!("12.9/{LINUX}"), "lib/libcudart_static.a", 12090),
        (format!("13.0/{LINUX}"), "lib/libcudart_static.a", 13000),
        (format!("13.2/{LINUX}"), "lib/libcudart.so.13", 13020),
        (format!("13.1/{WINDOWS}"), "lib/x64/cudart_static.lib", 13010),
    ] {
        runtime_in(&home.path().join("runtimes").join(folder), library, number);
    }
    let variables = [("GPU_BUILD_HOME", home.path().to_str().unwrap())];
    for (made_by, triple, expected) in [
        ("12.2", LINUX, "12.9"),
        ("13.0", LINUX, "13.2"),
        ("13.2", LINUX, "13.2"),
        ("13.0", WINDOWS, "13.1"),
        ("13.5", LINUX, "cargo gpu-build toolkit install 13.5 --runtime-only"),
        ("14.0", LINUX, "cargo gpu-build toolkit install 14.0 --runtime-only"),
        (
            "12.9",
            WINDOWS,
            &format!("cargo gpu-build toolkit install 12.9 --runtime-only --target {WINDOWS}"),
        ),
    ] {
        let found =
            ask(triple, &variables, |machine| runtime::find(made_by.parse().unwrap(), machine));
        let answer = match found {
            Ok(runtime) => runtime.release.to_string(),
            Err(refusal) => refusal.fix().unwrap().split('`').nth(1).unwrap().to_owned(),
        };
        assert_eq!(answer, expected);
    }
}

#[test]
fn a_variable_cannot_slip_another_runtime_in() {
    let home = tempfile::tempdir().unwrap();
    let at = |name: &str| home.path().join(name);
    runtime_in(&at("runtimes/13.0").join(LINUX), "lib/libcudart_static.a", 13000);
    runtime_in(&at("old"), "lib/libcudart.so.12", 12090);
    write_if_changed(&at("bare/lib/libcudart_static.a"), "").unwrap();
    for (variable, folder, says) in [
        ("GPU_BUILD_LIB_DIRS", "old/lib", "is that of 12.9"),
        ("LIBRARY_PATH", "old/lib", "is that of 12.9"),
        ("GPU_BUILD_LIB_DIRS", "bare/lib", "tells which that is"),
    ] {
        let folder = at(folder);
        let variables = [
            ("GPU_BUILD_HOME", home.path().to_str().unwrap()),
            (variable, folder.to_str().unwrap()),
        ];
        let found =
            ask(LINUX, &variables, |machine| runtime::find("13.0".parse().unwrap(), machine));
        let refusal = found.unwrap_err();
        assert!(refusal.to_string().contains(says) && refusal.fix().is_none(), "{refusal:?}");
    }
}

#[test]
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
fn flags_and_missing_symbols_are_named() {
    let library = |needs: &[&str]| crate::prebuilt::record::StoredLibrary {
        lazy: Vec::new(),
        archive: String::new(),
        members: Default::default(),
        // As in a record of format 1.
        host_flags: vec!["-fcf-protection".into()],
        needs: needs.iter().map(|name| name.to_string()).collect(),
        toolset: None,
    };
    let common = ["memcpy", "stderr", "_Unwind_Resume", "_ZSt4cout", "__gxx_personality_v0"];
    let hardened = "-O2 -g -Wall -fcf-protection -D_FORTIFY_SOURCE=2 -mno-omit-leaf-frame-pointer \
        -Wp,-U_FORTIFY_SOURCE,-D_FORTIFY_SOURCE=3 -Wp,-D_GLIBCXX_ASSERTIONS -fno-plt";
    let lacks = "it needs __isoc99999_strtol, which this system's C and C++ libraries lack";
    for (needs, flags, expected) in [
        (&common[..], hardened, Ok(())),
        (
            &common,
            "-Ofast -Wp,-DN=1",
            Err(
                "CPPFLAGS or CXXFLAGS has `-Ofast -Wp,-DN=1`, and it was compiled with no such flag",
            ),
        ),
        (&["memcpy", "__isoc99999_strtol"], "", Err(lacks)),
    ] {
        let answer =
            ask(LINUX, &[("CXXFLAGS", flags)], |machine| fit::check_fit(&library(needs), machine));
        assert_eq!(answer.map_err(|reason| reason.to_string()), expected.map_err(String::from));
    }
}

#[test]
fn microsofts_objects_need_their_own_c_runtime_and_no_older_toolset() {
    let name = |triple: &str| {
        LibraryPlatform::of(&Platform { triple: triple.into(), crt_static: true }).record_name("g")
    };
    assert_eq!(name(LINUX), "g.x86_64-unknown-linux-gnu");
    assert_eq!(name(WINDOWS), "g.x86_64-pc-windows-msvc+crt-static");
    assert!(
        LibraryPlatform::parse("X86_64-pc-windows-msvc+crt-static").unwrap().platform().crt_static
    );
    assert!(LibraryPlatform::parse("x86_64-linux-gnu").is_err());

    let toolset = |version: &str| {
        Toolset::of(Path::new(&format!("/VC/Tools/MSVC/{version}/bin/Hostx64/x64/cl.exe")))
    };
    let made = toolset("14.44.35207");
    assert!(fit::check_toolset(made, toolset("14.44.1")).is_ok());
    assert!(fit::check_toolset(made, toolset("14.50.35717")).is_ok());
    assert!(
        fit::check_toolset(made, toolset("14.9.1")).unwrap_err().to_string().contains("older 14.9")
    );
}

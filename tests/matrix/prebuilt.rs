//! Prebuilt static libraries, with other runtimes, compilers and processors.

use crate::support::*;

const LIBRARY: &str = "prebuilt = \"prebuilt\"\narchs = \"90-real\"\noutput = \"static-lib\"\n\
    prebuilt-platforms = [\"x86_64-unknown-linux-gnu\"]\n";
const MAIN: &str = r#"extern "C" { fn runtime() -> i32; fn compiled_by() -> i32; }
    fn main() { unsafe { println!("runtime {}, compiled by {}", runtime(), compiled_by()) } }"#;
const VERSIONS: &str = r#"extern "C" int runtime() { int n; cudaRuntimeGetVersion(&n); return n; }
    extern "C" int compiled_by() { return CUDART_VERSION; }"#;

#[test]
fn a_prebuilt_library_links_only_with_a_runtime_that_suits_it() {
    let sandbox = Sandbox::new("prebuilt-runtimes");
    let groups = "[kernels.host]\nsources = \"k.cu\"\nrdc = true\n\
        [kernels.device]\nsources = \"d.cu\"\noutput = \"fatbin\"";
    sandbox.package(&format!("{LIBRARY}{groups}"), MAIN).write("k.cu", format!("{K}{VERSIONS}"));
    sandbox.write("d.cu", K).cli(&["prebuild"]).ok().never_says("warning");

    let newer = sandbox.cuda("13.5").cargo(&["run"]).ok().never_says("warning:");
    newer.says(&["runtime 13050, compiled by 13000"]);
    sandbox.cuda("12.9").cargo(&["run"]).ok().says(&[
        "is that of 12.9; compiling it",
        "`device`: they are from CUDA 13.0, and need a newer driver than your CUDA 12.9 does; compiling",
        "runtime 12090, compiled by 12090",
    ]);
    sandbox.without_toolkit().add_runtime("12.9");
    sandbox.cargo(&["run"]).exits(101).says(&["is that of 12.9", "install 13.0 --runtime-only"]);

    let install = ["toolkit", "install", "13.0", "--runtime-only", "--with"];
    sandbox.cli(&[&install[..], &["cublas"]].concat()).exits(2).says(&["only driver-stub"]);
    sandbox.cli(&[&install[..], &["driver-stub"]].concat()).ok();
    // The program then links the driver, and so starts only where there is one.
    sandbox.replace("Cargo.toml", "rdc = true", "rdc = true\nlibs = \"cuda\"");
    let linked = sandbox.cargo(&["build", "-v"]).ok();
    linked.says(&["runtimes/13.0/x86_64-unknown-linux-gnu/lib/stubs"]);
    sandbox.replace("Cargo.toml", "\nlibs = \"cuda\"", "");
    sandbox.cargo(&["run"]).ok().says(&["runtime 13000, compiled by 13000"]);
    let installed = snapshot(&sandbox.top.join("home/runtimes/13.0"));
    assert!(installed.values().map(Vec::len).sum::<usize>() < 5_000_000);
    sandbox.cli(&["toolkit", "remove", "13.0"]).ok();
    let listed = sandbox.cli(&["toolkit", "list", "--json"]).ok().json();
    assert_eq!(listed["runtimes"][0]["release"], "12.9");
    sandbox.cargo(&["run"]).exits(101).says(&["--runtime-only"]);
}

#[test]
fn an_older_major_toolkit_compiles_if_it_can() {
    let sandbox = Sandbox::new("prebuilt-older");
    let source = format!("#if CUDART_VERSION < 12090\n#error too old\n#endif\n{K}");
    let main = "fn main() { println!(\"{:?}\", kernels::K.targets()); }";
    sandbox.package("prebuilt = \"prebuilt\"\narchs = \"90-real\"", main).write("src/k.cu", source);
    sandbox.cli(&["prebuild"]).ok();
    let made_by = |release: &str| {
        let built = sandbox.cuda(release).build().ok().json();
        built["builds"][0]["artifacts"][0]["prebuilt"]["toolkit"].clone()
    };
    assert_eq!(made_by("12.9"), serde_json::Value::Null);
    assert_eq!(made_by("12.2"), "13.0.88");
}

#[test]
fn an_archive_from_a_newer_gcc_leads_to_a_compile() {
    let sandbox = Sandbox::new("prebuilt-gcc");
    let source = "#include <new>\nextern \"C\" int runtime() { return 1; }\n\
        void (*volatile hook)();\n\
        extern \"C\" int compiled_by() noexcept { try { if (hook) hook(); } catch (int) {} return __GNUC__; }";
    sandbox
        .package(&format!("{LIBRARY}[kernels.host]\nsources = \"k.cu\""), MAIN)
        .write("k.cu", source);
    sandbox.set("CXX", crate::tool("gcc-14/bin/x86_64-conda-linux-gnu-g++"));
    sandbox.cli(&["prebuild"]).ok().says(&["__cxa_call_terminate (CXXABI_1.3.15)"]);

    let own: u32 = sandbox.run("g++", &["-dumpversion"]).ok().stdout.trim().parse().unwrap();
    let ran = sandbox.unset("CXX").cargo(&["run"]).ok();
    if own < 14 {
        ran.says(&["it needs __cxa_call_terminate", "compiling it", &format!("compiled by {own}")]);
    } else {
        ran.says(&["compiled by 14"]);
    }
}

#[test]
fn a_platform_is_added_by_cross_compiling_and_kept_without_the_compiler() {
    let sandbox = Sandbox::new("prebuilt-arm");
    let platforms = LIBRARY.replace("x86_64", "aarch64");
    let groups = "rdc = true\n[kernels.host]\nsources = \"k.cu\"\n[kernels.nested]\nsources = \"n.cu\"\n\
        features = \"nested\"";
    let features = "[features]\nnested = []\n[workspace]";
    sandbox.member("", &sandbox.name, features, &format!("{platforms}{groups}"));
    sandbox.write("src/main.rs", MAIN).write("k.cu", format!("{K}{VERSIONS}"));
    sandbox.write(
        "n.cu",
        "__global__ void child() {}\n__global__ void parent() { child<<<1, 1>>>(); }",
    );
    sandbox
        .cli(&["prebuild"])
        .ok()
        .says(&["holds a copy of CUDA's device runtime"])
        .never_says("cargo package");
    let folder = snapshot(&sandbox.path("prebuilt"));
    assert_eq!(folder.len(), 3, "two records and one archive");
    assert!(
        !sandbox.text("prebuilt/host.aarch64-unknown-linux-gnu.gpu-build.json").contains("\"/usr")
    );
    sandbox.set("CXX_aarch64_unknown_linux_gnu", "/absent").cli(&["prebuild"]).ok();
    assert!(snapshot(&sandbox.path("prebuilt")) == folder);

    sandbox
        .without_toolkit()
        .cargo(&["check"])
        .exits(101)
        .says(&["and not for x86_64-unknown-linux-gnu"]);
    // This toolchain has the standard library for aarch64.
    let target = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("arm");
    sandbox.set("RUSTC", crate::tool("rust/bin/rustc")).set("CARGO_TARGET_DIR", &target);
    sandbox.set("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER", program("aarch64-linux-gnu-gcc"));
    let arm = "--target=aarch64-unknown-linux-gnu";
    sandbox.cli(&["toolkit", "install", "13.0", "--runtime-only", arm]).ok();
    sandbox.cargo(&["build", arm]).ok();
    let exe = target.join("aarch64-unknown-linux-gnu/debug/prebuilt-arm");
    let qemu = ["-L", "/usr/aarch64-linux-gnu", exe.to_str().unwrap()];
    sandbox.run(program("qemu-aarch64"), &qemu).ok().says(&["runtime 13000, compiled by 13000"]);
}

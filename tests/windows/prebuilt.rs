//! Folders that were prebuilt on Windows.

use crate::support::*;

#[test]
fn a_windows_archive_serves_with_only_the_runtime() {
    let metadata = "prebuilt = \"prebuilt\"\narchs = \"80-real\"\noutput = \"static-lib\"\n\
        prebuilt-platforms = [\"x86_64-pc-windows-msvc\", \"x86_64-unknown-linux-gnu\"]\n\
        [kernels.host]\nsources = [\"kernels/k.cu\", \"kernels/extra.cu\"]\n\
        files.\"extra.cu\".features = \"extra\"";
    let main = r#"extern "C" { fn long_size() -> i32; }
        fn main() { println!("{:?} {}", host::K.targets(), unsafe { long_size() }); }"#;
    let sandbox = Sandbox::new("prebuilt-archive");
    sandbox.member("", &sandbox.name, "[features]\nextra = []\n[workspace]", metadata);
    sandbox.write("src/main.rs", format!("{INCLUDE}{main}"));
    sandbox.write(
        "kernels/k.cu",
        format!("{K}extern \"C\" int long_size() {{ return sizeof(long); }}"),
    );
    sandbox.write("kernels/extra.cu", K.replace(" k(", " extra("));
    sandbox.cli(&["prebuild"]).ok().says(&["`host.x86_64-unknown-linux-gnu` is missing"]);
    assert!(
        sandbox.path("prebuilt/host.x86_64-pc-windows-msvc/prebuilt_archive_host.lib").is_file()
    );
    let record = sandbox.text("prebuilt/host.x86_64-pc-windows-msvc.gpu-build.json");
    assert!(!record.contains("Visual Studio"), "the record names this machine's headers");

    sandbox.without_toolkit().cargo(&["build"]).exits(101).says(&["install 13.0 --runtime-only"]);
    sandbox.add_runtime("13.0");
    // Without the feature, the one object is archived anew. With it, the archive is taken whole.
    for features in ["--features=", "--features=extra"] {
        sandbox.cargo(&["run", features]).ok().never_says("warning:").says(&[r#"["sm_80"] 4"#]);
    }
}

#[test]
fn the_light_package_serves_and_notices_an_edit() {
    let sandbox = Sandbox::new("prebuilt-light");
    let main = r#"fn main() { println!("{:?}", kernels::K.targets()); }"#;
    sandbox.light_package("", "archs = \"80-real\"\ntyped = true\ninclude = \"include\"", main);
    sandbox.write("kernels/k.cu", format!("#include <v.h>\n{USE}"));
    sandbox.write("include/v.h", "#define V 1\n").cli(&["prebuild"]).ok();
    sandbox.without_toolkit().cargo(&["run"]).ok().says(&[r#"["sm_80"]"#]);
    sandbox.write("include/v.h", "#define V 2\n");
    sandbox.cargo(&["build"]).exits(101).says(&["include/v.h has changed"]);
}

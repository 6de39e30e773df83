//! The build command's verdict on its final files.

use super::*;

#[test]
fn final_files_are_judged_whole() {
    let sandbox = Sandbox::new("program-build");
    let keys = "archs = \"80\"\noutput = \"static-lib\"\ncudart = \"shared\"\nkeep-unused = false";
    sandbox.member("kernels", "kernels", "", keys);
    let launch = "__global__ void k() {}\nextern \"C\" int launch() { k<<<1, 1>>>(); return 0; }";
    sandbox.write("kernels/src/k.cu", launch);
    sandbox.write("kernels/src/host.cu", "extern \"C\" int host() { return 0; }");
    sandbox.write(
        "kernels/src/lib.rs",
        "extern \"C\" { pub fn host() -> i32; pub fn launch() -> i32; }",
    );
    let extra = "[workspace]\nexclude = [\"kernels\"]\n[dependencies]\nkernels.path = \"kernels\"";
    sandbox.member("", "program-build", extra, "archs = \"80\"\nmin-driver = 580");
    sandbox.write("src/unused.cu", K).write("src/lib.rs", "pub use kernels::*;");
    let calls = |name: &str| {
        sandbox.write("src/main.rs", format!("fn main() {{ unsafe {{ kernels::{name}() }}; }}"))
    };

    calls("host").cli(&["--lib"]).ok().says(&["nothing was linked"]).never_says("dropped");
    sandbox.cli(&[]).ok().never_says("dropped");

    let ran = calls("launch").cli(&["--gpu", "A100"]).ok().says(&["libcudart.so.13", "R580"]);
    let (_, rest) = ran.stdout.split_once("set LD_LIBRARY_PATH=").expect(&ran.stdout);
    sandbox.unset("LD_LIBRARY_PATH").run(sandbox.exe(), &[]).exits(127);
    sandbox.set("LD_LIBRARY_PATH", rest.lines().next().unwrap()).run(sandbox.exe(), &[]).ok();

    sandbox.replace("Cargo.toml", "[workspace]", "[lib]\ncrate-type = [\"cdylib\"]\n[workspace]");
    let imports = |link: &str, name: &str| {
        let call = format!("#[no_mangle] pub unsafe extern \"C\" fn f() {{ {name}() }}");
        sandbox.write("src/lib.rs", format!("{link} extern \"C\" {{ fn {name}(); }}\n{call}"))
    };
    let unlinked = imports("", "cuTensorMapEncodeTiled").cli(&["--lib"]).exits(1);
    unlinked.says(&["uses cuTensorMapEncodeTiled, which nothing provides", "`libs = [\"cuda\"]`"]);

    link(&sandbox, "stub/libcuda.so", "void cuLaunchHostFunc_v2() {}", "-Wl,-soname,libcuda.so.1");
    sandbox.set("LIBRARY_PATH", sandbox.path("stub"));
    let ran = imports("#[link(name = \"cuda\")]", "cuLaunchHostFunc_v2").cli(&["--lib", "--json"]);
    let json =
        ran.exits(1).says(&["`min-driver` is R580", "needs driver R590, for the call of"]).json();
    assert_eq!(libraries(&json["files"][0]["needs"]), ["libcuda.so.1 start driver"]);
    assert_eq!(json["success"], false);
}

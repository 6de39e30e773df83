//! Verdicts on whole programs. Small C libraries under NVIDIA's names stand in for those that the
//! toolkit lacks, and the system's loader says what is right.

mod build;
mod device_code;
mod packages;

use serde_json::{Value, json};

use crate::support::*;

const CUBLAS: &str = "int cublasCreate_v2(void) { return 0; }";
const CALLS_CUBLAS: &str = "int cublasCreate_v2(void); int f(void) { return cublasCreate_v2(); }";
const CALLS_F: &str = "int f(void); int main(void) { return f(); }";

/// Compiles and links C. An output that is named like a library is one, with that soname.
fn link(sandbox: &Sandbox, output: &str, source: &str, flags: &str) {
    let name = output.rsplit('/').next().unwrap();
    let kind = if name.contains(".so") { format!("-shared -Wl,-soname,{name}") } else { "".into() };
    let line = format!("link.c -fPIC -o {output} {kind} -Wl,--allow-shlib-undefined {flags}");
    sandbox.write("link.c", source).write(output, "");
    sandbox.run("cc", &Vec::from_iter(line.split_whitespace())).ok();
}

fn verify(sandbox: &Sandbox, line: &str) -> Ran {
    sandbox.cli(&Vec::from_iter(["verify"].into_iter().chain(line.split(' '))))
}

/// Each library as `name when source`.
fn libraries(needs: &Value) -> Vec<String> {
    let words =
        |one: &Value| ["name", "when", "source"].map(|key| one[key].as_str().unwrap().to_owned());
    needs["libraries"].as_array().unwrap().iter().map(|one| words(one).join(" ")).collect()
}

fn needs(sandbox: &Sandbox, file: &str) -> Value {
    verify(sandbox, &format!("{file} --json")).ok().json()["needs"].clone()
}

#[test]
fn a_library_ships_exactly_if_the_loader_finds_it_after_a_move() {
    let sandbox = Sandbox::new("program-loader");
    sandbox.unset("LD_LIBRARY_PATH");
    link(&sandbox, "made/lib/deep/libcublas.so.13", CUBLAS, "");
    let rpath = |path: &str| format!("-Wl,--disable-new-dtags,-rpath,{path}");
    let runpath = |path: &str| format!("-Wl,--enable-new-dtags,-rpath,{path}");
    let both = "$ORIGIN/../lib:${ORIGIN}/../lib/deep";
    let absolute = sandbox.path("made/lib/deep").display().to_string();
    for (of_program, of_library, ships, says) in [
        (runpath("$ORIGIN/../lib"), runpath("$ORIGIN/deep"), true, "as ../lib/deep/libcublas"),
        (rpath(both), String::new(), true, "it ships"),
        (runpath(both), String::new(), false, "does not ship"),
        (rpath(both), runpath("$ORIGIN"), false, "does not ship"),
        (rpath("$ORIGIN/../lib"), runpath(&absolute), false, "does not move with the program"),
    ] {
        let flags = format!("made/lib/deep/libcublas.so.13 {of_library}");
        link(&sandbox, "made/lib/libf.so", CALLS_CUBLAS, &flags);
        link(&sandbox, "made/bin/app", CALLS_F, &format!("made/lib/libf.so {of_program}"));
        let source = if ships { "shipped" } else { "machine" };
        let expected =
            [format!("libcublas.so.13 start {source}"), "libcuda.so.1 first_call driver".into()];
        assert_eq!(libraries(&needs(&sandbox, "made/bin/app")), expected);
        verify(&sandbox, "made/bin/app").ok().says(&[says, "R580 or later"]);

        std::fs::rename(sandbox.path("made"), sandbox.path("moved")).unwrap();
        sandbox.run(sandbox.path("moved/bin/app"), &[]).exits(if ships { 0 } else { 127 });
        // In a folder, the library is judged as the program loads it.
        let files = verify(&sandbox, "moved --json").ok().json()["files"].clone();
        let library = files.as_array().unwrap().iter().find(|file| file["path"] == "lib/libf.so");
        assert_eq!(libraries(&library.unwrap()["needs"]), expected);
        std::fs::rename(sandbox.path("moved"), sandbox.path("made")).unwrap();
    }

    // `$ORIGIN` is where the program really is, and a library beside it is not found by itself.
    link(&sandbox, "made/lib/libf.so", CALLS_CUBLAS, "made/lib/deep/libcublas.so.13");
    link(&sandbox, "made/bin/app", CALLS_F, &format!("made/lib/libf.so {}", rpath(both)));
    sandbox.link(sandbox.path("made/bin/app"), "alias");
    sandbox.run(sandbox.path("alias"), &[]).ok();
    assert_eq!(libraries(&needs(&sandbox, "alias"))[0], "libcublas.so.13 start shipped");
    link(&sandbox, "made/lib/deep/libg.so", CALLS_CUBLAS, "made/lib/deep/libcublas.so.13");
    verify(&sandbox, "made/lib/deep/libg.so").ok().says(&["no run path with $ORIGIN leads"]);

    sandbox.write("made/lib/deep/libcublas.so.13", "version https://git-lfs");
    verify(&sandbox, "made/bin/app").exits(2).says(&["libcublas.so.13", "no shared library"]);
    let whole = sandbox.read("made/bin/app");
    sandbox.write("cut", &whole[..whole.len() - 1]);
    verify(&sandbox, "cut").exits(2).says(&["cut: the ELF file is damaged or cut short"]);
}

#[test]
fn the_newest_function_decides_the_driver_and_a_symbol_that_nothing_provides_is_a_fault() {
    let sandbox = Sandbox::new("program-symbols");
    let names = ["cuInit", "cuCtxCreate_v4", "cuStreamGetDevice_ptsz", "cuFromTheFuture"];
    link(&sandbox, "libcuda.so.1", &names.map(|name| format!("void {name}() {{}}")).concat(), "");
    let calls = |name: &str, attribute: &str| {
        format!("void cuInit(), {name}() {attribute}; void f() {{ cuInit(); {name}(); }}")
    };
    for (name, attribute, driver, doubt) in [
        ("cuCtxCreate_v4", "", json!("R555"), None),
        ("cuStreamGetDevice_ptsz", "", json!("R570"), None),
        (
            "cuCtxCreate_v4",
            "__attribute__((weak))",
            Value::Null,
            Some("R555, if the program uses it"),
        ),
        ("cuFromTheFuture", "", Value::Null, Some("cuFromTheFuture is not in these tables")),
    ] {
        link(&sandbox, "libf.so", &calls(name, attribute), "libcuda.so.1");
        let needs = needs(&sandbox, "libf.so");
        assert_eq!(libraries(&needs), ["libcuda.so.1 start driver"]);
        assert_eq!(needs["min_driver"], driver, "{name}");
        let ran = verify(&sandbox, "libf.so --gpu A100 --driver 550");
        match doubt {
            None => ran.exits(1).says(&[&format!("the call of {name} in libf.so needs driver")]),
            Some(doubt) => ran.ok().says(&["unknown", doubt]),
        };
    }

    let load = |file: &str| {
        sandbox.run("python3", &["-c", &format!("import ctypes; ctypes.CDLL('./{file}')")])
    };
    link(&sandbox, "libf.so", &calls("cuTensorMapEncodeTiled", ""), "");
    load("libf.so").exits(1).says(&["undefined symbol"]);
    verify(&sandbox, "libf.so").exits(1).says(&["cuTensorMapEncodeTiled", "`libs = [\"cuda\"]`"]);
    // A library that we cannot see may bring it in.
    link(&sandbox, "libtorch.so", "", "");
    link(&sandbox, "libf.so", &calls("cuMemAlloc_v2", ""), "-Wl,--no-as-needed libtorch.so");
    verify(&sandbox, "libf.so")
        .ok()
        .says(&["doubt: libf.so uses cuInit, cuMemAlloc_v2", "libtorch"]);

    // One release's library under another's name has the symbol, in the wrong version.
    let cublas = |major: u32| {
        sandbox.write("versions", format!("libcublas.so.{major} {{ global: *; }};"));
        link(&sandbox, "libcublas.so.12", CUBLAS, "-Wl,--version-script,versions");
    };
    cublas(12);
    link(&sandbox, "libf.so", CALLS_CUBLAS, "libcublas.so.12 -Wl,-rpath,$ORIGIN");
    load("libf.so").ok();
    verify(&sandbox, "libf.so --driver 535").ok();
    cublas(13);
    load("libf.so").exits(1).says(&["version"]);
    verify(&sandbox, "libf.so").exits(1).says(&["cublasCreate_v2, which libcublas.so.12 lacks"]);
}

#[test]
fn libraries_that_are_opened_later_are_listed() {
    let sandbox = Sandbox::new("program-dlopen");
    // What cudarc's loader leaves in a program, with nothing between the strings.
    let cudarc = "Unable to dynamically load the /r/cudarc-0.19.10/src/driver/sys/mod.rs\
                  cuInitcuCtxGetDevice_v2Missing/r/cudarc-0.19.10/src/cublaslt/sys/mod.rs";
    let lazy = r"libcublas.so.13\0cublasCreate_v2\0\0\0\0libcuda.so.1\0cuLaunchHostFunc_v2\0";
    for (section, text, expected, driver, says) in [
        (
            ".rodata",
            cudarc,
            &["libcublasLt.so first_call machine", "libcuda.so.1 first_call driver"][..],
            Value::Null,
            "cuCtxGetDevice_v2 in libf.so needs driver R580, if the program uses it",
        ),
        (
            ".rodata",
            r"cannot open libcufft.so.12.\0libcufft.so\0libcurl.so.4",
            &["libcufft.so.12 maybe machine"],
            Value::Null,
            "libcufft.so.12 needs driver R580, if",
        ),
        (
            ".rodata",
            r"libcuda.so\0// Based on NVVM\n//\n\n.version 8.4\n.target sm_80\n.address_size 64\n",
            &["libcuda.so.1 maybe driver"],
            Value::Null,
            "PTX 8.4 for sm_80 outside any fatbin. That was not judged, and needs driver R550",
        ),
        (
            ".gpu_build_lazy",
            lazy,
            &["libcublas.so.13 first_call machine", "libcuda.so.1 first_call driver"],
            json!("R590"),
            "opened at the first call from libf.so",
        ),
    ] {
        let source =
            format!("__attribute__((section(\"{section}\"))) const char t[] = \"{text}\";");
        link(&sandbox, "libf.so", &source, "-s");
        let needs = needs(&sandbox, "libf.so");
        assert_eq!(libraries(&needs), expected);
        assert_eq!(needs["min_driver"], driver);
        verify(&sandbox, "libf.so --markdown report.md").ok().says(&[says]);
    }
    assert!(
        sandbox.text("report.md").contains("| library | libcublas.so.13 | opened at the first")
    );
    link(&sandbox, "libf.so", "int f;", "");
    verify(&sandbox, "libf.so").exits(2).says(&["no CUDA device code"]);
}

#[test]
fn diff_shows_and_denies_a_new_need() {
    let sandbox = Sandbox::new("program-diff");
    link(&sandbox, "nvidia/libcublas.so.12", CUBLAS, "");
    link(&sandbox, "nvidia/libcuda.so.1", "void cuInit() {} void cuCtxCreate_v4() {}", "");
    let calls = |name: &str| format!("void {name}(); void g() {{ {name}(); }}");
    link(&sandbox, "old.so", &calls("cuInit"), "nvidia/libcuda.so.1");
    let (source, all) =
        (calls("cuCtxCreate_v4") + CALLS_CUBLAS, "nvidia/libcuda.so.1 nvidia/libcublas.so.12");
    link(&sandbox, "new.so", &source, all);
    let diff =
        |line: &str| sandbox.cli(&Vec::from_iter(["diff"].into_iter().chain(line.split(' '))));

    diff("old.so new.so").ok().says(&["It now needs driver R555", "It now needs libcublas.so.12"]);
    let json = diff("old.so new.so --deny needs --json").exits(1).json();
    assert_eq!(json["new_needs"][0]["cause"], "the call of cuCtxCreate_v4 in new.so");
    assert_eq!(json["new_needs"][1]["what"], "libcublas.so.12");
    assert_eq!(json["min_driver"]["new"], "R555");
    diff("new.so old.so --deny needs,lost").ok().never_says("now needs");
    link(&sandbox, "broken.so", &source, "nvidia/libcuda.so.1");
    diff("new.so broken.so --deny needs")
        .exits(1)
        .says(&["cublasCreate_v2, which nothing provides"]);
}

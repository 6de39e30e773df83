//! The commands' flags, exit statuses and JSON.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::support::*;

/// The lines of a listing, as a command and its words.
fn listed(listing: &str) -> impl Iterator<Item = (&str, &str)> {
    let lines = rows(listing).map(|row| row[0].split_once(':').unwrap());
    lines.flat_map(|(command, words)| words.split_whitespace().map(move |word| (command, word)))
}

/// Every field in `value`, in the form of json-fields.txt.
fn fields(path: &str, value: &Value) -> BTreeSet<String> {
    let (kind, inner) = match value {
        Value::Null => ("null", Vec::new()),
        Value::Bool(_) => ("bool", Vec::new()),
        Value::Number(_) => ("number", Vec::new()),
        Value::String(_) => ("text", Vec::new()),
        Value::Array(items) => ("list", items.iter().map(|v| (format!("{path}[]"), v)).collect()),
        Value::Object(map) => {
            ("map", map.iter().map(|(k, v)| (format!("{path}.{k}"), v)).collect())
        }
    };
    let own = format!("{}={kind}", path.trim_start_matches('.'));
    inner.iter().flat_map(|(path, value)| fields(path, value)).chain([own]).collect()
}

#[test]
fn every_flag_is_still_there() {
    let sandbox = Sandbox::new("released-flags");
    for (command, flag) in listed(include_str!("flags.txt")) {
        let args = Vec::from_iter(command.split_whitespace().chain(["--help"]));
        let help = sandbox.cli(&args).ok().stdout;
        assert!(help.split([' ', ',', '\n']).any(|word| word == flag), "{command} {flag}");
    }
    for aliases in ["archs 80", "cache clean", "cache show", "build --archs 80 --help"] {
        sandbox.cli(&Vec::from_iter(["gpu-build"].into_iter().chain(aliases.split(' ')))).ok();
    }
}

#[test]
fn every_json_field_and_exit_status_is_still_there() {
    let sandbox = Sandbox::new("released-json");
    let late = "#if __CUDA_ARCH__ >= 900\n__global__ void late() { int unused; }\n#endif\n";
    sandbox.package("archs = \"80 90\"\nmin-arch = 80", "fn main() {}");
    sandbox.write("src/k.cu", format!("{K}{late}")).write("bad.cu", "?");
    // No released nvcc prints this line, which sends a file to plain nvcc.
    let odd = "\"$@\" || exit; [ \"$1\" != --dryrun ] || echo '#$ a | b' >&2";
    let odd = sandbox.script("nvcc", &format!("'{}' {odd}", toolkit("13.0").nvcc.display()));

    let run = |line: &str, code: i32| sandbox.cli(&Vec::from_iter(line.split(' '))).exits(code);
    let outputs = [
        ("build", run("--json", 0)),
        ("compile", {
            sandbox.set("NVCC", odd);
            run("compile src/k.cu --arch 80,90 --out-dir out --json", 0)
        }),
        ("diff", {
            run("compile src/k.cu --arch 80 --out-dir old", 0);
            run("diff old/k.fatbin out/k.fatbin --json", 0)
        }),
        ("archs", run("archs 80 --json", 0)),
        ("inspect", run("inspect out/k.fatbin --kernels --json", 0)),
        ("verify", run("verify out/k.fatbin --gpu T4 A100 B200 --json", 1)),
        ("programs", {
            let runtime = std::fs::read(toolkit("13.0").lib_dir().join("libcudart.so.13"));
            sandbox
                .write("ship/libcudart.so.13", runtime.unwrap())
                .write("cuda.c", "void cuCtxCreate_v4() {}");
            let calls = "cudaFree(), cuCtxCreate_v4(), cufftPlan1d()";
            sandbox.write("f.c", format!("void {calls}; void f() {{ {calls}; }}"));
            let link = |line: &str| sandbox.run("cc", &Vec::from_iter(line.split(' '))).ok();
            link("-shared cuda.c -o libcuda.so.1");
            link("-shared f.c libcuda.so.1 ship/libcudart.so.13 -Wl,-rpath,$ORIGIN -o ship/f.so");
            run("verify ship --json", 1)
        }),
        ("needs", run("diff old/k.fatbin ship --deny needs --json", 1)),
        ("doctor", sandbox.cli(&["doctor", "--json"])),
        ("toolkit", run("toolkit list --json", 0)),
        ("cache", run("cache --json", 0)),
    ];
    for (command, field) in listed(include_str!("json-fields.txt")) {
        let (_, ran) = outputs.iter().find(|(name, _)| *name == command).unwrap();
        assert!(fields("", &ran.json()).contains(field), "{command}: {field}");
    }
    assert_eq!([&outputs[0].1.json()["schema"], &outputs[1].1.json()["schema"]], [1, 1]);

    sandbox.cuda("13.0");
    for (line, code) in [
        ("--gpu T4", 1),
        ("--arch 8", 2),
        ("compile bad.cu --arch 80 --out-dir out", 1),
        ("compile absent.cu --out-dir out", 2),
        ("archs 70", 2),
        ("inspect bad.cu", 2),
        ("verify out/k.fatbin", 0),
        ("verify out/k.fatbin --gpu B200 --deny-jit", 1),
        ("verify out/k.fatbin --gpu A100 --deny-missing", 1),
        ("verify out/k.fatbin --gpu A100 --driver 570", 1),
        ("verify out/k.fatbin --gpu nonesuch", 2),
        ("doctor --gpu K80", 1),
        ("toolkit remove 11.0", 2),
        ("init 1st", 2),
        ("completions bash", 0),
    ] {
        run(line, code);
    }
}

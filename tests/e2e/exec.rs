//! `exec` and `env`: the variables, the folder that they name, and the command's ending.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::Stdio;

use serde_json::Value;

use crate::support::*;

/// With a home of its own, and an nvidia-smi that lists `gpus`.
fn sandbox(name: &str, gpus: &str) -> Sandbox {
    let sandbox = Sandbox::without_cuda_headers(name);
    sandbox.script("smi/nvidia-smi", &format!("echo '{gpus}'"));
    sandbox.own_home().path_first("smi").unset("TORCH_CUDA_ARCH_LIST");
    sandbox
}

fn variables(sandbox: &Sandbox, flags: &[&str]) -> Value {
    sandbox.cli(&[&["env", "--json"], flags].concat()).ok().json()
}

fn path(variables: &Value, name: &str) -> PathBuf {
    variables[name].as_str().unwrap().into()
}

#[test]
fn programs_link_and_run_with_bare_wheels_and_never_load_the_stub() {
    let sandbox = sandbox("exec-link", "");
    let root = sandbox.wheels_in("venv");
    let runtime = "#include <stdio.h>\nint cudaRuntimeGetVersion(int *);\n\
                   int main() { int v; cudaRuntimeGetVersion(&v); printf(\"runtime %d\", v); }";
    let driver = "#define CUDA_API_PER_THREAD_DEFAULT_STREAM\n#include <cuda.h>\n\
                  int main() { return cuMemcpyHtoD(0, 0, 0) + cuLinkDestroy(0); }";
    sandbox
        .set("NVCC", root.join("bin/nvcc"))
        .write("runtime.c", runtime)
        .write("driver.c", driver);
    sandbox.exec("cc runtime.c -lcudart -o runtime; ./runtime").ok().says(&["runtime 13000"]);
    let linked = sandbox.exec("cc driver.c -I$CUDA_HOME/include -lcuda -o driver; ldd driver");
    linked.ok().says(&["libcuda.so.1"]).never_says("stubs");
    assert!(!root.join("lib64").exists(), "the toolkit is not ours to change");

    // What cc, cudarc, find_cuda_helper and PyTorch look for.
    let facade = path(&variables(&sandbox, &[]), "CUDA_PATH");
    let cc = format!("targets/{}-linux/lib/libcudart_static.a", std::env::consts::ARCH);
    for file in [&cc, "lib64/stubs/libcuda.so", "lib/libcudart.so", "include/cuda.h", "bin/nvlink"]
    {
        assert!(facade.join(file).is_file(), "{file}");
    }
    sandbox.exec("test $(command -v nvcc) = $NVCC; nvcc --version").ok().says(&["release 13.0"]);

    fs::rename(root.join("lib/libcudart.so.13"), root.join("lib/libcurand.so.10")).unwrap();
    sandbox.exec("ls $CUDA_HOME/lib64").ok().says(&["libcurand.so\n"]).never_says("libcudart.so");
}

#[test]
fn the_variables_are_the_same_when_nested_or_evaluated_twice() {
    let sandbox = sandbox("exec-env", "");
    sandbox.set("GPU_BUILD_HOME", sandbox.top.join("it's \"$(x)\" `y`\n\\é"));
    sandbox.set("LD_LIBRARY_PATH", "/mine").set("GB", BIN);
    let first = variables(sandbox.set("TORCH_CUDA_ARCH_LIST", "8.9"), &[]);
    assert!(first["LD_LIBRARY_PATH"].as_str().unwrap().ends_with("/lib64:/mine"));
    let twice = r#"eval "$("$GB" env)"; eval "$("$GB" env)"; exec env -0"#;
    let nested = [BIN, "exec", BIN, "exec", "env", "-0"];
    for ran in [sandbox.run("sh", &["-ec", twice]), sandbox.run(nested[0], &nested[1..])] {
        let set = ran.ok().never_says("warning").stdout;
        for (name, value) in first.as_object().unwrap() {
            let pair = format!("{name}={}", value.as_str().unwrap());
            assert!(set.split('\0').any(|other| other == pair), "{pair}");
        }
    }
    let kept = sandbox.set("CUDACXX", "/bin/true").cli(&["env", "--json"]).says(&["CUDACXX stays"]);
    assert_eq!(kept.json()["CUDACXX"], Value::Null);
    let same = variables(sandbox.set("CUDACXX", toolkit("13.0").nvcc), &[]);
    assert_eq!(same["CUDACXX"], first["NVCC"]);
}

#[test]
fn targets_are_assumed_only_with_no_gpu_and_no_word_from_the_user() {
    let names = ["CUDA_COMPUTE_CAP", "TORCH_CUDA_ARCH_LIST", "CUDAARCHS", "GPU_BUILD_ARCHS"];
    let targets = |sandbox: &Sandbox, flags: &[&str]| {
        let all = variables(sandbox, flags);
        names.map(|name| all[name].as_str().unwrap_or("-").to_owned())
    };
    let sandbox = sandbox("exec-targets", "");
    assert_eq!(targets(&sandbox, &[]), ["80", "8.0+PTX", "-", "-"]);
    sandbox.exec("true").ok().says(&["CUDA_COMPUTE_CAP is 80", "--arch"]);
    assert_eq!(
        targets(&sandbox, &["--arch", "A100 90a"]),
        ["80", "8.0+PTX;9.0a", "80;90a-real", "A100 90a"]
    );
    sandbox.cli(&["env", "--arch", "70"]).exits(2);
    for (name, value, expected) in [
        ("CUDAARCHS", "90", ["90", "9.0+PTX", "-", "-"]),
        ("TORCH_CUDA_ARCH_LIST", "8.9", ["89", "-", "-", "-"]),
        ("CUDA_COMPUTE_CAP", "86", ["-", "8.6+PTX", "-", "-"]),
    ] {
        assert_eq!(targets(sandbox.set(name, value), &[]), expected);
        sandbox.unset(name);
    }
    sandbox.script("smi/nvidia-smi", "echo '9.0, 580.65.06, NVIDIA H100'");
    assert_eq!(targets(&sandbox, &[]), ["-"; 4]);
}

#[test]
fn our_own_builds_inside_see_the_real_toolkit_and_keep_their_targets() {
    let sandbox = sandbox("exec-own", "");
    sandbox.write("k.cu", K).set("CUDAARCHS", "86;90");
    let compile = ["compile", "k.cu", "--json", "--out-dir", "out"];
    let outside = sandbox.cli(&compile).ok().json();
    let images = sandbox.images("out/k.fatbin");
    let inside = sandbox.cli(&[&["exec", BIN], &compile[..]].concat());
    assert_eq!(inside.steps("ran"), NONE);
    assert_eq!(inside.json()["builds"][0]["toolkit"], outside["builds"][0]["toolkit"]);
    assert_eq!(sandbox.images("out/k.fatbin"), images);
}

#[test]
fn the_folder_outlives_the_command_and_follows_its_upgrade() {
    let sandbox = sandbox("exec-folder", "");
    sandbox.run("cp", &[BIN, "old"]).ok();
    let made = std::thread::scope(|scope| {
        let run = || sandbox.run(sandbox.path("old"), &["exec", "nvcc", "--version"]).ok();
        [(); 4].map(|()| scope.spawn(run)).map(|thread| thread.join().unwrap())
    });
    made.into_iter().for_each(|ran| _ = ran.says(&["release 13.0"]).never_says("warning"));
    let nvcc = path(&sandbox.run(sandbox.path("old"), &["env", "--json"]).json(), "NVCC");
    fs::remove_file(sandbox.path("old")).unwrap();
    sandbox.unset("GPU_BUILD_CACHE").cli(&["cache", "clear"]).ok();
    sandbox.write("k.cu", K).link(&nvcc, "cuda-compiler");
    sandbox.run(sandbox.path("cuda-compiler"), &["-cubin", "-arch=sm_86", "k.cu"]).ok();
    assert_eq!(sandbox.images("k.cubin"), ["sm_86"]);

    assert_eq!(path(&variables(&sandbox, &[]), "NVCC"), nvcc);
    let modified = |path: &str| fs::metadata(path).unwrap().modified().unwrap();
    assert_eq!(modified(nvcc.to_str().unwrap()), modified(BIN));
}

#[test]
fn the_last_line_counts_the_calls_of_an_inner_exec_too() {
    let sandbox = sandbox("exec-summary", "9.0, 580.65.06, NVIDIA H100");
    let calls = "nvcc -cubin k.cu; nvcc -cubin k.cu; nvcc --version";
    let ran = sandbox.write("k.cu", K).cli(&["exec", "--explain", BIN, "exec", "sh", "-ec", calls]);
    let said = ran.ok().says(&["compiled k.cu", "passed on "]).stderr;
    let summary = "nvcc: 3 calls, 1 hit, 1 compiled, 1 passed on\n";
    assert!(said.starts_with(summary) && said.ends_with(summary), "{said}");
}

#[test]
fn a_wrapper_that_looks_for_nvcc_is_run_once() {
    let sandbox = sandbox("exec-wrapper", "");
    let wrapper = sandbox.script("wrapper", "echo wrapped >&2; exec nvcc \"$@\"");
    sandbox.path_first(toolkit("13.0").root().join("bin")).set("NVCC", &wrapper);
    let ran = sandbox.exec("nvcc --version").ok().says(&["release 13.0"]);
    assert_eq!(ran.stderr.matches("wrapped").count(), 1);
    let nvcc = path(&variables(&sandbox, &[]), "NVCC");
    fs::remove_file(wrapper).unwrap();
    sandbox.run(nvcc, &["--version"]).exits(2).says(&["is gone"]);
}

#[test]
fn exec_ends_as_its_command_does_and_passes_signals_on() {
    let sandbox = sandbox("exec-status", "");
    assert_eq!(sandbox.exec("echo out; exit 37").exits(37).stdout, "out\n");
    sandbox.cli(&["exec", "no-such-program"]).exits(127).says(&["no-such-program"]);
    sandbox.write("data", "").cli(&["exec", "./data"]).exits(126);
    let killed = sandbox.command(BIN, &["exec", "sh", "-c", "kill -USR1 $$"]).output().unwrap();
    assert_eq!(killed.status.signal(), Some(10));

    let script = "trap 'exit 42' TERM; echo ready; while :; do sleep 0.05; done";
    let mut command = sandbox.command(BIN, &["exec", "sh", "-c", script]);
    let mut exec = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    BufReader::new(exec.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
    sandbox.run("sh", &["-c", &format!("kill {}", exec.id())]).ok();
    assert_eq!(exec.wait().unwrap().code(), Some(42));
}

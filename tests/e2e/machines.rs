//! The machines that people really have. Layouts that cannot be installed here are links to 13.0.

use std::fs;

use crate::support::*;
use crate::toolkits::bare;

const TOOLS: [&str; 6] = ["ptxas", "fatbinary", "cudafe++", "nvlink", "cuobjdump", "crt"];
const CALLS_RUNTIME: &str =
    "extern \"C\" int version() { return CUDART_VERSION + 0 * cudaGetLastError(); }";
const PRINTS_VERSION: &str =
    "extern \"C\" { fn version() -> i32; }\nfn main() { print!(\"{}\", unsafe { version() }); }";

/// Puts a real nvcc under `root`, with links to these of its toolkit's parts.
fn install(sandbox: &Sandbox, root: &str, tools: &[&str], parts: &[&str]) {
    let real = toolkit("13.0");
    let tools = tools.iter().map(|tool| format!("bin/{tool}"));
    for part in tools.chain(parts.iter().map(|part| part.to_string())) {
        sandbox.link(real.root().join(&part), format!("{root}/{part}"));
    }
    let profile = real.nvcc.with_file_name("nvcc.profile");
    fs::create_dir_all(sandbox.path(root).join("bin")).unwrap();
    let args = [real.nvcc.to_str().unwrap(), profile.to_str().unwrap(), &format!("{root}/bin")];
    sandbox.run("cp", &args).ok();
}

#[test]
fn conda_names_the_host_compiler_in_a_variable_of_nvcc() {
    let sandbox = Sandbox::new("conda-ccbin");
    let compiler = sandbox.script("conda-c++", "exec g++ -DFROM_CONDA \"$@\"");
    sandbox.write("k.cu", "static_assert(FROM_CONDA);").set("NVCC_CCBIN", program("g++"));
    sandbox.set("NVCC_PREPEND_FLAGS", format!(" -ccbin={}", compiler.display()));
    sandbox
        .compile("80", &["k.cu", "--output", "static-lib", "--rdc"])
        .ok()
        .never_says("redefinition");
}

#[test]
fn nix_joins_the_parts_in_a_tree_of_links() {
    let sandbox = Sandbox::new("nix");
    install(&sandbox, "store/cuda_nvcc", &TOOLS, &["nvvm"]);
    sandbox.link(toolkit("13.0").root().join("lib"), "merged/lib");
    for header in fs::read_dir(toolkit("13.0").root().join("include")).unwrap().flatten() {
        sandbox.link(header.path(), format!("merged/include/{}", header.file_name().display()));
    }
    sandbox.link("../../store/cuda_nvcc/bin/nvcc", "merged/bin/nvcc");
    sandbox.package("archs = \"80\"\noutput = \"static-lib\"", PRINTS_VERSION);
    let probe = "#if __has_include(<later.h>)\n#error a library was installed\n#endif\n";
    sandbox.write("src/v.cu", format!("#include <cuda/std/cstdint>\n{probe}{CALLS_RUNTIME}"));
    sandbox.unset("NVCC").set("CUDA_HOME", sandbox.path("merged"));
    assert_eq!(sandbox.cargo(&["run", "-q"]).ok().stdout, "13000");
    // `symlinkJoin` links every file.
    for name in TOOLS.iter().chain(&["nvcc.profile", "../nvvm"]) {
        sandbox.link(sandbox.path("store/cuda_nvcc/bin").join(name), format!("merged/bin/{name}"));
    }
    sandbox.replace("src/v.cu", "+ 0 *", "+ 1 + 0 *");
    assert_eq!(sandbox.cargo(&["run", "-q"]).ok().stdout, "13001");
    sandbox.write("merged/include/later.h", "");
    sandbox.cargo(&["build"]).exits(101).says(&["a library was installed"]);
}

#[test]
fn the_hpc_sdk_keeps_its_libraries_beside_cuda() {
    let sandbox = Sandbox::new("hpc-sdk");
    install(&sandbox, "sdk/25.9/cuda/13.0", &TOOLS, &["nvvm", "include", "lib"]);
    let math = "sdk/25.9/math_libs/13.0";
    for (folder, name) in [(format!("{math}/lib64"), "cublas"), ("module".into(), "nccl")] {
        sandbox.write(format!("{folder}/l.c"), format!("int {name}() {{ return 1; }}"));
        let library = format!("{folder}/lib{name}.so");
        sandbox.run("gcc", &["-shared", &format!("{folder}/l.c"), "-o", &library]).ok();
    }
    sandbox.write(
        format!("{math}/include/cublas_v2.h"),
        "extern \"C\" int cublas();\nextern \"C\" int nccl();",
    );
    sandbox.package(
        "archs = \"80\"\noutput = \"static-lib\"\nlibs = [\"cublas\", \"nccl\"]",
        PRINTS_VERSION,
    );
    sandbox.write(
        "src/v.cu",
        "#include <cublas_v2.h>\nextern \"C\" int version() { return cublas() + nccl(); }",
    );
    sandbox
        .set("NVCC", sandbox.path("sdk/25.9/cuda/13.0/bin/nvcc"))
        .set("LIBRARY_PATH", sandbox.path("module"));
    assert_eq!(sandbox.cargo(&["run", "-q"]).ok().stdout, "2");
}

#[test]
fn debian_keeps_ptxas_apart_and_no_check_is_skipped_silently() {
    let sandbox = Sandbox::new("debian");
    install(&sandbox, "usr/lib/nvidia-cuda-toolkit", &[], &["nvvm", "include"]);
    sandbox.link(toolkit("13.0").tool("ptxas").unwrap(), "usr/bin/ptxas");
    bare(&sandbox);
    sandbox.set("NVCC", sandbox.path("usr/lib/nvidia-cuda-toolkit/bin/nvcc")).write("h.cu", HOPPER);
    sandbox.compile("80", &["h.cu", "--output", "ptx"]).exits(1).says(&["wgmma"]);
    fs::remove_file(sandbox.path("usr/bin/ptxas")).unwrap();
    sandbox.compile("80", &["h.cu", "--output", "ptx"]).ok().says(&["the PTX was not checked"]);
}

#[test]
fn a_broken_driver_is_quoted_and_hidden_gpus_are_left_out() {
    let sandbox = Sandbox::new("nvidia-smi");
    // There is no GPU here to answer, and no driver to break.
    let mismatch = "Failed to initialize NVML: Driver/library version mismatch";
    sandbox.script("bin/nvidia-smi", &format!("echo '{mismatch}'; exit 18"));
    sandbox.path_first("bin").cli(&["archs", "native"]).exits(2).says(&[mismatch, "reboot"]);
    sandbox
        .cli(&["doctor"])
        .exits(1)
        .says(&[mismatch, "fix: the driver was updated"])
        .never_says("no GPU is");

    let listing = "case $1 in *uuid) echo GPU-aa11; echo GPU-bb22;; *) echo '7.5, 580, T4'; echo '8.9, 580, L4';; esac";
    sandbox.script("bin/nvidia-smi", listing);
    for (visible, cubins) in [("", "75 89"), ("1", "89"), ("0,7,1", "75"), ("GPU-bb", "89")] {
        let listed = sandbox.set("CUDA_VISIBLE_DEVICES", visible).cli(&["archs", "native"]).ok();
        listed.says(&[&format!("cubin  {cubins}\n")]);
    }
}

#[test]
fn an_old_driver_has_its_gpu_found_by_name_and_no_advice_leads_to_cuda_11() {
    let sandbox = Sandbox::without_cuda_headers("old-nvidia-smi");
    // No such driver can be installed here.
    let with_gpu = |name: &str| {
        let refusal = "echo 'Field \"compute_cap\" is not a valid field to query.'; exit 2";
        let answers =
            format!("case $1 in *compute_cap*) {refusal};; *) echo '470.82.01, {name}';; esac");
        sandbox.script("bin/nvidia-smi", &answers);
    };
    sandbox.path_first("bin");
    with_gpu("Tesla T4");
    sandbox.cli(&["archs", "native"]).ok().says(&["cubin  75\n"]);
    let advice = ["R470 cannot run code from CUDA 13.0", "update the driver"];
    sandbox.cli(&["doctor"]).exits(1).says(&advice).never_says("install 11");
    with_gpu("Graphics Device");
    sandbox.cli(&["archs", "native"]).exits(2).says(&["`Graphics Device`", "name the targets"]);
    // JetPack's nvidia-smi has the field, and may leave it empty.
    sandbox.script("bin/nvidia-smi", "echo '[N/A], 540.4.0, Orin (nvgpu)'");
    sandbox.cli(&["archs", "native"]).ok().says(&["cubin  87\n"]);

    with_gpu("Tesla K80");
    sandbox.package("archs = \"80\"\ndev-archs = \"native\"", "fn main() {}").write("src/k.cu", K);
    sandbox.build().ok().says(&["CUDA 13.0 cannot build for this machine's Tesla K80"]);

    // As with a home folder on a cluster: the same files, and another GPU.
    with_gpu("Tesla T4");
    sandbox.write("src/other.rs", "").cargo(&["build"]).ok();
    assert_eq!(sandbox.images(&sandbox.exe()), ["compute_75", "sm_75"]);
    with_gpu("NVIDIA L4");
    sandbox.build().ok();
    assert_eq!(sandbox.images(&sandbox.exe()), ["compute_89", "sm_89"]);
}

#[test]
fn another_path_reruns_nothing_where_it_gives_no_other_toolkit() {
    let sandbox = Sandbox::without_cuda_headers("editor-path");
    sandbox
        .package("archs = \"80\"\ntoolkit = \"=13.0.88\"", "fn main() {}")
        .write("kernels/k.cu", K);
    sandbox.unset("NVCC").build().ok();
    assert!(sandbox.path_first("editor").build().is_fresh());
    sandbox.path_first(toolkit("13.0").root().join("bin")).write("kernels/k.cu", "").build().ok();
    assert!(sandbox.path_first("terminal").build().is_fresh());
}

#[test]
fn a_cache_that_cannot_be_written_to_is_still_read() {
    let sandbox = Sandbox::without_cuda_headers("read-only-cache");
    sandbox.write("k.cu", K).compile("80", &["k.cu"]).ok();
    // Permissions do not stop root, but nobody can replace a folder by a file.
    let readme =
        files(&sandbox.top.join("cache")).into_iter().find(|file| file.ends_with("README"));
    fs::remove_file(readme.as_ref().unwrap()).and(fs::create_dir(readme.unwrap())).unwrap();
    let before = files(&sandbox.top.join("cache"));
    assert_eq!(sandbox.compile("80 90", &["k.cu"]).ran("cicc"), ["k.cu compute_90"]);
    assert_eq!(files(&sandbox.top.join("cache")), before);
}

#[test]
fn a_pip_whose_python_is_gone_is_named() {
    let sandbox = Sandbox::new("broken-pip");
    sandbox.script("bare/pip", "echo 'bad interpreter: /gone/python' >&2; exit 126");
    // Windows' launcher does not exist here. This one goes on to a real pip, which finds no such release.
    let launcher = format!("PATH='{}' exec python3 \"$@\"", std::env::var("PATH").unwrap());
    let launcher = sandbox.script("py", &launcher);
    bare(&sandbox);
    sandbox
        .unset("MAMBA_EXE")
        .cli(&["toolkit", "install"])
        .exits(2)
        .says(&["bare/pip does not work: bad interpreter"]);
    sandbox.link(launcher, "bare/py");
    sandbox.cli(&["toolkit", "install", "13.99"]).exits(1).says(&["bare/py could not install"]);
}

#[test]
fn a_rust_edit_replays_the_last_build_and_a_new_source_does_not() {
    let sandbox = Sandbox::without_cuda_headers("replay");
    let counter = format!(
        "echo >>'{}'; exec '{}' \"$@\"",
        sandbox.path("../calls").display(),
        toolkit("13.0").nvcc.display()
    );
    let nvcc = sandbox.script("../nvcc", &counter);
    sandbox.set("NVCC", nvcc).package("archs = \"80\"", "fn main() {}").write("kernels/k.cu", K);
    sandbox.write("kernels/gone.cu", K).cargo(&["build"]).ok();
    let calls = sandbox.write("../calls", "").write("src/other.rs", "").cargo(&["build"]).ok();
    assert_eq!(sandbox.text("../calls"), "", "{calls:?}");
    let replayed = sandbox.write("src/other.rs", "").build();
    assert!(!replayed.is_fresh() && replayed.steps("ran").is_empty() && sandbox.build().is_fresh());

    let artifact = |index: usize| {
        replayed.json()["builds"][0]["artifacts"][index]["path"].as_str().unwrap().to_owned()
    };
    fs::remove_file(sandbox.path("kernels/gone.cu")).unwrap();
    assert_eq!(sandbox.write("src/new.cu", K).build().ran("cicc"), ["src/new.cu compute_80"]);
    assert_eq!([0, 1].map(|index| fs::exists(artifact(index)).unwrap()), [false, true]);

    let older = sandbox.write("../older.cu", K.replace(" k(", " unpacked("));
    older.run("touch", &["-d", "2001-01-01", "../older.cu"]).ok();
    older.run("cp", &["-p", "../older.cu", "kernels/k.cu"]).ok();
    assert_eq!(sandbox.build().ran("cicc"), ["kernels/k.cu compute_80"]);
    assert!(sandbox.unpacked(&sandbox.exe()).contains("unpacked") && sandbox.build().is_fresh());

    sandbox.replace("Cargo.toml", "[workspace]", "[workspace.metadata.gpu-build]\nrdc = true");
    sandbox.cargo(&["build"]).exits(101).says(&["[workspace.metadata.gpu-build] cannot apply"]);
}

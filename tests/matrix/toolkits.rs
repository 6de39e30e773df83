//! What differs between toolkits and their layouts.

use crate::support::*;

#[test]
fn a_crate_follows_its_toolkit_through_every_release() {
    let sandbox = Sandbox::new("each-toolkit");
    let main = "extern \"C\" { fn version() -> i32; }\nfn main() { println!(\"{} {:?} {}\", unsafe { version() }, gpu_info::TOOLKIT_VERSION, module::K.bytes().len() > 0); }";
    sandbox.write("src/k.cu", K).write("host.cu", "__global__ void g() {}\nextern \"C\" int version() { g<<<1, 1>>>(); return CUDART_VERSION; }").unset("NVCC");
    sandbox.package("", main);
    for (release, cudart) in
        crate::RELEASES.into_iter().zip(["static", "shared", "shared", "static"])
    {
        let groups = format!(
            "[kernels.module]\nsources = \"src\"\n[kernels.host]\nsources = \"host.cu\"\noutput = \"static-lib\"\ncudart = \"{cudart}\""
        );
        let built = sandbox
            .settings(&format!("archs = \"80\"\ntoolkit = \"~{release}\"\n{groups}"))
            .build();
        assert_eq!(built.ran("cicc").len(), 2);
        assert_eq!(built.json()["files"][0]["checked_by"], "cuobjdump");
        let (major, minor) = release.split_once('.').unwrap();
        sandbox
            .run(sandbox.exe(), &[])
            .ok()
            .says(&[&format!("{major}0{minor}0 Some(({major}, {minor})) true")]);
    }
}

#[test]
fn turning_a_link_to_an_older_toolkit_rebuilds() {
    let sandbox = Sandbox::without_cuda_headers("turned-link");
    let link = sandbox.path("../cuda");
    sandbox.package("archs = \"80\"", "fn main() {}").write("src/k.cu", K);
    sandbox.unset("NVCC").set("CUDA_HOME", &link);
    for release in ["13.5", "13.0", "12.9", "12.2"] {
        let _ = std::fs::remove_file(&link);
        sandbox.link(toolkit(release).root(), &link);
        let built = sandbox.build().ok().json();
        assert!(built["builds"][0]["toolkit"]["version"].as_str().unwrap().starts_with(release));
    }
}

#[test]
fn the_list_and_the_driver_are_held_against_the_toolkit() {
    let sandbox = Sandbox::without_cuda_headers("against");
    sandbox.package("", "fn main() {}").write("src/k.cu", K);
    for (release, metadata, code, says) in [
        (
            "12.2",
            "archs = \"120\"",
            2,
            &["Cargo.toml:9: `archs`", "needs 12.8 or later", "toolkit install 12.8"][..],
        ),
        (
            "13.5",
            "archs = \"80\"\nrequire = \"H100\"\nmin-driver = \"580\"",
            1,
            &["PTX 9.5", "add 90", "CUDA 13.0"],
        ),
        (
            "13.5",
            "archs = \"80 90\"\nrequire = \"H100\"\nmin-driver = \"580\"",
            0,
            &["only GPUs with a cubin"],
        ),
        (
            "13.5",
            "archs = \"80 90\"\nmin-driver = \"580\"\nflags = [\"--concat\", \"--compress-mode=size\"]",
            1,
            &["remove --concat"],
        ),
        (
            "12.9",
            "archs = \"80\"\nmin-driver = \"535\"\nflags = \"--compress-mode=size\"",
            1,
            &["zstd", "R550"],
        ),
        (
            "12.9",
            "archs = \"70\"\nrequire = \"V100\"\nmin-driver = \"535\"\ncompress = true",
            0,
            &["sm_70"],
        ),
        ("13.5", "archs = \"107\"", 0, &["sm_107"]),
    ] {
        sandbox.cuda(release).settings(metadata).cli(&[]).exits(code).says(says);
    }
}

#[test]
fn a_tile_kernel_that_nvcc_leaves_out_is_named() {
    let sandbox = Sandbox::new("tile");
    let tile = "#ifndef WITHOUT\n__tile_global__ void tiled(float *p) { *p = 1; }\n#endif\n";
    sandbox.cuda("13.5").write("k.cu", format!("{tile}{K}"));
    let compile = |output: &str, flags: &str| {
        sandbox.compile("90", &["k.cu", "--output", output, "--", "-std=c++20", flags])
    };
    for (output, flags) in [("fatbin", "--enable-tile"), ("ptx", "-O2"), ("static-lib", "-w")] {
        compile(output, flags).exits(1).says(&["k.cu defines the tile kernel `tiled`"]);
    }
    compile("fatbin", "--enable-tile -DWITHOUT").ok();
}

#[test]
fn nvvm_of_another_release_is_named() {
    let sandbox = Sandbox::new("mixed");
    let old = toolkit("13.0");
    for part in ["include", "bin/ptxas", "bin/fatbinary", "bin/nvcc.profile"] {
        sandbox.link(old.root().join(part), format!("cuda/{part}"));
    }
    sandbox.link(toolkit("13.5").root().join("nvvm"), "cuda/nvvm");
    sandbox.write("k.cu", K).run("cp", &[old.nvcc.to_str().unwrap(), "cuda/bin"]).ok();
    for archs in ["80", "compute_80"] {
        sandbox
            .set("NVCC", "cuda/bin/nvcc")
            .compile(archs, &["k.cu"])
            .exits(1)
            .says(&["from CUDA 13.0", "nvvm is from CUDA 13.5"]);
    }
}

#[test]
fn a_driver_api_program_links_against_the_stub_and_never_loads_it() {
    let sandbox = Sandbox::without_cuda_headers("stub");
    let main = "extern \"C\" { fn cuInit(flags: u32) -> i32; }\nfn main() { println!(\"status {}\", unsafe { cuInit(0) }); }";
    sandbox.package("archs = \"80\"\nlibs = [\"cuda\"]", main).write("src/k.cu", K);
    let has_driver =
        sandbox.run("gcc", &["-print-file-name=libcuda.so"]).ok().stdout.starts_with('/');
    sandbox.build().exits(if has_driver { 0 } else { 2 }).says(if has_driver {
        &[]
    } else {
        &["cuda-driver-dev", "GPU_BUILD_LIB_DIRS"]
    });
    sandbox.cuda("12.9").build().ok();
    sandbox
        .run("readelf", &["-d", &sandbox.exe()])
        .ok()
        .says(&["libcuda.so.1"])
        .never_says("stubs");
    // 34 is what the stub answers.
    sandbox.cargo(&["run", "-q"]).never_says("status 34").says(&[if has_driver {
        "status"
    } else {
        "libcuda.so.1: cannot open"
    }]);
}

#[test]
fn clang_is_a_host_compiler_within_the_toolkits_limit() {
    let sandbox = Sandbox::new("clang");
    sandbox.write("k.cu", K).set("CXX", program("clang++-19"));
    let built = sandbox.compile("80", &["k.cu", "--output", "static-lib"]);
    assert_eq!(built.ran("host-compile"), ["k.cu"]);
    sandbox
        .cuda("12.2")
        .compile("80", &["k.cu"])
        .exits(2)
        .says(&["clang 19", "takes up to clang 16"]);
    sandbox.link(program("clang++-19"), "first/c++");
    sandbox
        .unset("CXX")
        .path_first("first")
        .compile("80", &["k.cu"])
        .ok()
        .says(&["too new", "instead"]);
}

#[test]
fn a_pin_wins_over_the_systems_variable_and_path_is_watched_if_it_matters() {
    let sandbox = Sandbox::without_cuda_headers("pin-wins");
    let used = |ran: Ran| {
        ran.ok().json()["builds"][0]["toolkit"]["version"].as_str().unwrap()[..4].to_owned()
    };
    sandbox.package("archs = \"80\"\ntoolkit = \"~12.9\"", "fn main() {}").write("kernels/k.cu", K);
    sandbox.set("CUDA_PATH", toolkit("13.0").root()).build().exits(2).says(&["NVCC"]);
    assert_eq!(used(sandbox.unset("NVCC").build().says(&["CUDA_PATH is passed over"])), "12.9");

    sandbox.unset("CUDA_PATH").settings("archs = \"80\"");
    for release in ["13.5", "12.2"] {
        assert_eq!(used(sandbox.path_first(toolkit(release).root().join("bin")).build()), release);
    }
}

#[test]
fn the_limit_on_clang_is_read_from_its_own_block_of_the_header() {
    let sandbox = Sandbox::without_cuda_headers("clang-limit");
    sandbox.cuda("13.5").write("k.cu", K);
    // Neither version can be installed here.
    for (version, code) in [(22, 0), (23, 2)] {
        let script =
            format!("[ \"$1\" = -dumpversion ] && echo {version} || exec clang++-19 \"$@\"");
        sandbox.set("CXX", sandbox.script("clang++", &script)).compile("80", &["k.cu"]).exits(code);
    }
}

#[test]
fn uv_installs_a_toolkit_and_another_processors_runtime() {
    let sandbox = Sandbox::new("uv");
    sandbox.link(crate::tool("conda/bin/uv"), "only/uv");
    let python =
        sandbox.run("python3", &["-c", "import sys; print(sys.executable, end='')"]).ok().stdout;
    // uv does not read pip's settings, which may name a mirror.
    let index = sandbox.run("python3", &["-m", "pip", "config", "get", "global.index-url"]).stdout;
    let index = std::env::var("PIP_INDEX_URL").unwrap_or(index);
    if !index.trim().is_empty() {
        sandbox.set("UV_DEFAULT_INDEX", index.trim());
    }
    sandbox.set("UV_PYTHON", python).set("UV_NATIVE_TLS", "1").set("UV_NO_CACHE", "1");
    sandbox
        .set("PATH", sandbox.path("only"))
        .set("GPU_BUILD_HOME", sandbox.path("home"))
        .unset("NVCC");
    sandbox.cli(&["toolkit", "install", "13.0", "--target", "aarch64-unknown-linux-gnu"]).ok();
    assert!(
        sandbox
            .path("home/toolkits/13.0/nvidia/cu13/cross/aarch64/lib/libcudart_static.a")
            .is_file()
    );
}

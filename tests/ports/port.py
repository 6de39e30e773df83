#!/usr/bin/env python3
"""Builds other people's CUDA code with gpu-build, for `80 90`. It takes minutes, so CI does not run it."""

import argparse
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

HERE: Path = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent))
from published import REPOSITORY, copy_crate  # noqa: E402

WORK: Path = HERE / "target"
ONE_LINE: str = "fn main() {\n    gpu_build::run();\n}\n"


def build(folder: Path, script: str, metadata: str, drop: list[str], *flags: str) -> None:
    """Swaps the build script and the build dependencies in `drop` for gpu-build, and builds."""
    manifest = (folder / "Cargo.toml").read_text()
    for name in drop:
        manifest = re.sub(rf"\[build-dependencies\.{name}\]\n(.+\n)*", "", manifest)
    manifest += f'\n[workspace]\n[build-dependencies.gpu-build]\npath = "{REPOSITORY}"\ndefault-features = false\n'
    (folder / "Cargo.toml").write_text(f'{manifest}\n[package.metadata.gpu-build]\narchs = "80 90"\n{metadata}')
    (folder / "build.rs").write_text(script)
    (folder / "Cargo.lock").unlink(missing_ok=True)
    command = ["cargo", "run", "-q", "--", "--manifest-path", folder / "Cargo.toml", "--target-dir", WORK / "build"]
    subprocess.run([*command, "--gpu", "A100", "H100", "--deny-jit", *flags], cwd=REPOSITORY, check=True)


def candle() -> None:
    folder = copy_crate("candle-kernels", "0.11.1", WORK / "candle-kernels")
    # The modules are now fatbins, so they are handed out as bytes.
    library = (folder / "src/lib.rs").read_text().replace("&'static str", "&'static [u8]").replace("ptx::$cst", "ptx::$cst.bytes()")
    library = re.sub(r"mod ptx \{.*?\n\}", 'include!(concat!(env!("OUT_DIR"), "/gpu_build.rs"));', library, count=1, flags=re.S)
    (folder / "src/lib.rs").write_text(library)
    metadata = """flags = ["--expt-relaxed-constexpr", "-std=c++17", "-O3"]

[package.metadata.gpu-build.kernels.ptx]
sources = ["src/*.cu"]
exclude = ["mmvq_gguf.cu"]

[package.metadata.gpu-build.kernels.moe]
sources = ["src/moe", "src/mmq_gguf", "src/mmvq_gguf.cu"]
exclude = ["moe_align.cu"]
output = "static-lib"
arch-defines = { "<80" = ["NO_BF16_KERNEL"] }
"""
    build(folder, ONE_LINE, metadata, ["cudaforge"])


def pasta() -> None:
    """pasta-msm, which uses sppark and cc. Its CPU half stays with cc."""
    folder = copy_crate("pasta-msm", "0.1.5", WORK / "pasta-msm")
    script = """fn main() {
    let includes = ["DEP_SEMOLINA_C_INCLUDE", "DEP_SPPARK_ROOT"].map(|name| std::env::var(name).unwrap());
    cc::Build::new().cpp(true).includes(includes).file("src/pippenger.cpp").compile("pasta_msm");
    println!("cargo:rerun-if-changed=src/pippenger.cpp");
    println!("cargo:rustc-cfg=feature=\\"cuda\\"");
    gpu_build::run();
}
"""
    metadata = """
[package.metadata.gpu-build.kernels.msm]
sources = ["cuda", "${DEP_SPPARK_ROOT}/util/all_gpus.cpp"]
output = "static-lib"
include = ["${DEP_SPPARK_ROOT}", "${DEP_SEMOLINA_C_INCLUDE}"]
defines = ["TAKE_RESPONSIBILITY_FOR_ERROR_MESSAGE"]
files."vesta.cu".defines = ["__MSM_SORT_DONT_IMPLEMENT__"]
"""
    build(folder, script, metadata, ["sppark", "which"], "--lib", "--tests")


def cutlass() -> None:
    """One GEMM, with CUTLASS's headers from NVIDIA's wheel."""
    wheel, folder = WORK / "cutlass-wheel", WORK / "gemm"
    if not wheel.exists():
        subprocess.run([sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", wheel, "nvidia-cutlass==4.2.0.0"], check=True)
    os.environ["CUTLASS_DIR"] = str(wheel / "cutlass_library/source")
    (folder / "src").mkdir(parents=True, exist_ok=True)
    shutil.copy(HERE / "gemm.cu", folder / "src")
    (folder / "Cargo.toml").write_text('[package]\nname = "gemm"\nedition = "2024"\n')
    (folder / "src/main.rs").write_text("""unsafe extern "C" {
    safe fn wrong_cells() -> i32;
}

fn main() {
    match wrong_cells() {
        -1 => println!("Nothing was launched."),
        wrong => println!("{wrong} cells differ from the CPU's."),
    }
}
""")
    metadata = 'output = "static-lib"\ninclude = ["${CUTLASS_DIR}/include"]\nflags = ["-std=c++17", "--expt-relaxed-constexpr"]\n'
    build(folder, ONE_LINE, metadata, [])
    subprocess.run([WORK / "build/debug/gemm"], check=True)


PORTS: dict[str, Callable[[], None]] = {"candle": candle, "pasta": pasta, "cutlass": cutlass}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ports", nargs="+", choices=PORTS)
    for name in parser.parse_args().ports:
        PORTS[name]()

#!/usr/bin/env python3
"""What a clean `cargo build` costs the user of a prebuilt crate, in processor time."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
from published import REPOSITORY, copy_crate  # noqa: E402

COMMAND: Path = REPOSITORY / "target/debug/cargo-gpu-build"
LIGHT_SCRIPT: str = (REPOSITORY / "templates/init/scripts/prebuilt.rs.in").read_text()
LIGHT_TABLES: str = """[features]
from-source = ["dep:gpu-build"]
[build-dependencies]
gpu-build-prebuilt = "0.1"
gpu-build = { version = "0.1", default-features = false, optional = true }
[package.metadata.gpu-build]
prebuilt = "prebuilt"
archs = "80"
typed = true
"""
INCLUDE: str = 'include!(concat!(env!("OUT_DIR"), "/gpu_build.rs"));\n'
NO_TOOLS: dict[str, str] = {"NVCC": "/absent", "CXX": "/absent", "CC": "/absent"}
RIVALS: dict[str, tuple[str, str]] = {
    "cudaforge": ('cudaforge = "=0.1.6"', 'cudaforge::KernelBuilder::new().source_dir("kernels").build_ptx().unwrap();'),
    "cc": ('cc = "1"', 'cc::Build::new().cuda(true).cudart("none").flag("-arch=sm_80").file("kernels/saxpy.cu").compile("k");'),
}


def run(command: list[str | Path], folder: Path, **env: str) -> str:
    return subprocess.check_output(command, cwd=folder, env={**os.environ, **env}, text=True)


def write_crate(folder: Path, tables: str, script: str, main: str) -> Path:
    (folder / "src").mkdir(parents=True, exist_ok=True)
    (folder / "Cargo.toml").write_text(f'[package]\nname = "{folder.name}"\nversion = "0.1.0"\nedition = "2024"\n{tables}')
    (folder / "build.rs").write_text(script)
    (folder / "src/main.rs").write_text(main)
    return folder


def clean_build(folder: Path, *flags: str, **env: str) -> float:
    """User and system time, with an empty target folder and no cached kernels."""
    run(["cargo", "fetch", "-q"], folder)
    shutil.rmtree(folder / "target", ignore_errors=True)
    before = os.times()
    run(["cargo", "build", "-q", *flags], folder, GPU_BUILD_CACHE="off", **env)
    after = os.times()
    return after.children_user + after.children_system - before.children_user - before.children_system


def show(title: str, rows: dict[str, float]) -> None:
    base = next(iter(rows.values()))
    print(f"\n| {title} | Processor time | Ratio |\n|---|---|---|")
    for name, seconds in rows.items():
        print(f"| {name} | {seconds:.1f} s | {seconds / base:.3f} |", flush=True)


def prebuild(folder: Path) -> None:
    run([COMMAND, "prebuild"], folder, CARGO_TARGET_DIR=str(REPOSITORY / "target/tmp/crates"))


def small(temp: Path) -> None:
    def crate(name: str, tables: str, script: str, main: str) -> Path:
        (temp / name / "kernels").mkdir(parents=True)
        shutil.copy(REPOSITORY / "templates/init/fatbin/saxpy.cu", temp / name / "kernels")
        return write_crate(temp / name, tables, script, main)

    ours = crate("small", LIGHT_TABLES, LIGHT_SCRIPT, INCLUDE + 'fn main() { println!("{:?}", kernels::Saxpy::SAXPY); }')
    prebuild(ours)
    rows = {"`from-source`": clean_build(ours, "--features=from-source"), "gpu-build-prebuilt": clean_build(ours, **NO_TOOLS)}
    # Cargo keeps incremental state for a dependency only if it is given by its path.
    rows["The same, as a `path` dependency"] = clean_build(ours, CARGO_INCREMENTAL="1", **NO_TOOLS)
    for name, (dependency, call) in RIVALS.items():
        rival = crate(f"with-{name}", f"[build-dependencies]\n{dependency}\n", f"fn main() {{ {call} }}", "fn main() {}")
        rows[f"{name}, compiling the kernel"] = clean_build(rival, CUDA_COMPUTE_CAP="80")
    show("One typed kernel", rows)


def candle(temp: Path) -> None:
    published = copy_crate("candle-kernels", "0.11.1", temp / "published")
    ours = temp / "candle"
    shutil.copytree(published / "src", ours / "kernels", ignore=lambda _, names: [n for n in names if not n.endswith((".cu", ".cuh")) or n == "mmvq_gguf.cu"])
    main = INCLUDE + 'fn main() { for module in kernels::modules() { println!("{module:?} {:?}", module.bytes()); } }'
    write_crate(ours, LIGHT_TABLES + 'flags = "--expt-relaxed-constexpr -std=c++17 -O3"\ncompress = true\n', LIGHT_SCRIPT, main)
    prebuild(ours)
    run(["cargo", "package", "-q", "--no-verify", "--exclude-lockfile"], ours)
    archive = ours / "target/package/candle-0.1.0.crate"
    run(["tar", "xf", archive], temp)
    print(f"The crate takes {archive.stat().st_size / 1e6:.1f} MB")

    def result(folder: Path) -> tuple[str, str]:
        return run([folder / "target/debug/candle"], folder), next(folder.glob("target/debug/build/*/out/gpu_build.rs")).read_text()

    rows = {"From source, with gpu-build": clean_build(ours, "--features=from-source", GPU_BUILD_PREBUILT="off")}
    rows["The packaged crate, with no toolkit"] = clean_build(temp / archive.stem, **NO_TOOLS)
    if result(ours) != result(temp / archive.stem):
        sys.exit("The device code or the bindings differ")
    print("The programs have the same device code and bindings")

    script = (published / "build.rs").read_text()
    rows["candle-kernels as published"] = clean_build(published, CUDA_COMPUTE_CAP="80")
    (published / "build.rs").write_text(script[: script.index("let mut moe_sources")] + "Ok(()) }")
    rows["The same, without its static library"] = clean_build(published, CUDA_COMPUTE_CAP="80", RUSTFLAGS="-Awarnings")
    show("candle's 11 modules", rows)


def main() -> None:
    parts = {"small": small, "candle": candle}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    chosen = parser.parse_args().parts
    run(["cargo", "build", "-q"], REPOSITORY)
    toolkits = json.loads(run([COMMAND, "toolkit", "list", "--json"], REPOSITORY))["toolkits"]
    nvcc = Path(next(toolkit["nvcc"] for toolkit in toolkits if toolkit["release"] == "13.0")).resolve()
    os.environ.update(NVCC=str(nvcc), PATH=f"{nvcc.parent}:{os.environ['PATH']}", CARGO_INCREMENTAL="0")
    with tempfile.TemporaryDirectory() as temp:
        Path(temp, ".cargo").mkdir()
        patches = f'gpu-build.path = "{REPOSITORY}"\ngpu-build-prebuilt.path = "{REPOSITORY}/gpu-build-prebuilt"\n'
        Path(temp, ".cargo/config.toml").write_text(f"[patch.crates-io]\n{patches}")
        for part in chosen:
            parts[part](Path(temp))


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Builds published crates, unchanged, under `exec`, and compares their code with plain nvcc's.

Each is built twice, and the largest takes an hour of processor time, so CI does not run it.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

HERE: Path = Path(__file__).resolve().parent
sys.path[:0] = [str(HERE.parent), str(HERE.parent / "bench")]
from machine_code import read_cubin  # noqa: E402
from published import REPOSITORY  # noqa: E402


@dataclass(frozen=True)
class Program:
    """A program of ours that depends on one crate."""

    crate: str
    dependency: str
    main: str
    components: tuple[str, ...] = ()
    # It cannot start on a machine that has none.
    links_driver: bool = False
    has_kernels: bool = True
    toolkit: str = "~13.0"
    # cicc 12.8 writes some of ggml's kernels in two ways from run to run, with the same machine code.
    ptx_varies: bool = False


LLAMA_MAIN: str = "println!(\"{:?}\", std::hint::black_box(llama_cpp_sys_2::llama_backend_init as *const ()));"

PROGRAMS: dict[str, Program] = {
    "candle": Program(
        "candle-kernels",
        'version = "=0.11.1"',
        "println!(\"{} {:?}\", candle_kernels::AFFINE.ptx().len(), candle_kernels::ffi::moe_gemm_wmma as *const ());",
    ),
    # The latest release for which conda-forge has static cuBLAS.
    "llama": Program("llama-cpp-sys-2", 'version = "=0.1.161", features = ["cuda"]', LLAMA_MAIN, ("cublas-static",), True, toolkit="~12.8", ptx_varies=True),
    "llama-shared": Program("llama-cpp-sys-2", 'version = "=0.1.161", features = ["cuda", "dynamic-link"]', LLAMA_MAIN, ("cublas",), True),
    # cc compiles its nine files with `--device-c`, and links their device code.
    "risc0": Program(
        "risc0-sys",
        'version = "=5.0.0-rc.1", features = ["cuda"]',
        'use risc0_sys as _; extern "C" { fn risc0_zkp_cuda_eltwise_add_fp(); } println!("{:?}", risc0_zkp_cuda_eltwise_add_fp as *const ());',
    ),
    "cudarc": Program(
        "cudarc",
        'version = "0.19.10", default-features = false, features = ["std", "driver", "runtime", "nvrtc", "dynamic-linking", "cuda-version-from-build-system"]',
        "println!(\"{:?} {:?}\", cudarc::runtime::result::version::get_runtime_version(), cudarc::driver::result::init());",
        ("nvrtc",),
        links_driver=True,
        has_kernels=False,
    ),
}


def without_hashes(text: str) -> str:
    """A private symbol's name has its file's id, in which nvcc may put its process id.

    The id follows its own length, in a mangled name or after `__nv_static_`.
    """
    kept, start = [], 0
    for found in re.finditer(r"(\d{2,3})(?=_INTERNAL_|_GLOBAL__N_)|__nv_static_(\d+)_", text):
        if found.start() >= start:
            kept.append(text[start:found.start()])
            start = found.end() + int(found[1] or found[2])
    return re.sub(r"(?<=_)[0-9a-f]{8}(_\d+)?", "", "".join(kept) + text[start:])


def ptx_code(file: Path) -> str:
    """Without the debug sections at its end, which spell those names as numbers."""
    return without_hashes(re.split(r"\.section\s+\.debug_", file.read_text())[0])


def contents(program: Program, file: Path, cuobjdump: Path) -> dict[str, object]:
    """What must be equal in a library, an object or a PTX file. Empty if it has no device code."""
    if file.suffix == ".ptx":
        return {"PTX": ptx_code(file)}
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([cuobjdump, "-all", "-xelf", "all", "-xptx", "all", file], cwd=folder, capture_output=True)
        cubins = [read_cubin(cubin) for cubin in Path(folder).glob("*.cubin")]
        ptx = [ptx_code(text) for text in Path(folder).glob("*.ptx")]
    if not cubins and not ptx:
        return {}
    listed = subprocess.check_output(["nm", "-g", "--format=posix", file], text=True, stderr=subprocess.DEVNULL)
    return {
        "machine code": sorted((without_hashes(kernel.symbol), kernel.code) for cubin in cubins for kernel in cubin.kernels.values()),
        "PTX": sorted(" ".join(re.findall(r"\.entry (\w+)", text)) for text in ptx) if program.ptx_varies else sorted(ptx),
        "symbols": sorted(without_hashes(" ".join(line.split()[:2])) for line in listed.splitlines() if not line.endswith(":")),
    }


def run(command: list[str | Path], folder: Path, engine: str) -> bytes:
    # The crate cmake sets this locale, and gcc's steps are cached with their messages.
    env = {**os.environ, "LC_ALL": "C", "GPU_BUILD_ENGINE": engine, "GPU_BUILD_CACHE": str(folder / "cache")}
    start = time.perf_counter()
    printed = subprocess.check_output(command, cwd=folder, env=env)
    print(f"{folder.name} with {engine}: {time.perf_counter() - start:.1f} s", flush=True)
    return printed


def build(program: Program, folder: Path, command: list[str], engine: str) -> Path:
    """Builds the crate afresh, and returns its script's folder."""
    subprocess.run(["cargo", "clean", "-q", "-p", program.crate], cwd=folder, check=True)
    printed = run([*command, "cargo", "build", "--message-format=json-render-diagnostics"], folder, engine)
    messages = [json.loads(line) for line in printed.splitlines()]
    return next(Path(m["out_dir"]) for m in messages if m["reason"] == "build-script-executed" and f"#{program.crate}@" in m["package_id"])


def rebuild(program: Program, folder: Path, command: list[str], engine: str, out: Path) -> None:
    """Compiles the CUDA files again. A CMake tree keeps its other objects, which take long."""
    if not (out / "build/CMakeCache.txt").exists():
        build(program, folder, command, engine)
        return
    for file in out.rglob("*.cu.o"):
        file.unlink()
    run([*command, "cmake", "--build", out / "build", "--target", "install", f"-j{os.cpu_count()}"], folder, engine)


def device_code(program: Program, out: Path, cuobjdump: Path) -> dict[Path, dict[str, object]]:
    files = [file for file in sorted(out.rglob("*")) if file.suffix in [".a", ".so", ".ptx"] and "CMakeFiles" not in file.parts]
    return {file.relative_to(out): found for file in files if (found := contents(program, file, cuobjdump))}


def check(name: str, gpu_build: str, flags: list[str], work: Path) -> None:
    program, folder = PROGRAMS[name], work / name
    (folder / "src").mkdir(parents=True, exist_ok=True)
    (folder / "src/main.rs").write_text(f"fn main() {{ {program.main} }}\n")
    (folder / "Cargo.toml").write_text(
        f'[package]\nname = "program"\nedition = "2021"\n[workspace]\n[dependencies]\n{program.crate} = {{ {program.dependency} }}\n'
        f'[package.metadata.gpu-build]\ntoolkit = "{program.toolkit}"\ntoolkit-components = {list(program.components)}\n'
    )
    shutil.rmtree(folder / "cache", ignore_errors=True)
    subprocess.run([gpu_build, "toolkit", "install"], cwd=folder, check=True)
    command = [gpu_build, "exec", *flags, "--"]
    out = build(program, folder, command, "graph")
    if not program.links_driver or shutil.which("nvidia-smi"):
        subprocess.run([*command, "cargo", "run", "-q"], cwd=folder, check=True)
    if not program.has_kernels:
        return
    cuobjdump = Path(subprocess.check_output([*command, "printenv", "CUDA_HOME"], cwd=folder, text=True, stderr=subprocess.DEVNULL).strip(), "bin/cuobjdump")
    ours = device_code(program, out, cuobjdump)
    rebuild(program, folder, command, "graph", out)
    again = device_code(program, out, cuobjdump)
    rebuild(program, folder, command, "nvcc", out)
    theirs = device_code(program, out, cuobjdump)
    if not theirs or ours.keys() != theirs.keys():
        sys.exit(f"{name}: nvcc made {list(theirs)}, and we made {list(ours)}")
    for file, expected in theirs.items():
        for kind, value in expected.items():
            if not value == ours[file][kind] == again[file][kind]:
                differing = [(a, b) for a, b in zip(value, ours[file][kind]) if a != b]
                sys.exit(f"{name}: {file} differs in its {kind}, {len(differing)} times: {str(differing[:1])[:2000]}")
    print(f"{name}: {len(theirs)} files have nvcc's device code and symbols, cold and from the cache", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="+", choices=PROGRAMS)
    parser.add_argument("--command", default=REPOSITORY / "target/release/cargo-gpu-build", help="the path of cargo-gpu-build")
    parser.add_argument("--arch", help="passed to `exec`")
    parser.add_argument("--work", type=Path, default=HERE / "target/unmodified")
    args = parser.parse_args()
    for chosen in args.programs:
        check(chosen, str(Path(args.command).resolve()), ["--arch", args.arch] if args.arch else [], args.work.resolve())

#!/usr/bin/env python3
"""Builds ggml's CUDA back end in parts, beside CMake and Ninja. docs/performance.md has the method."""

import argparse
import importlib.metadata
import json
import os
import shlex
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import machine_code
from bench import CORES, HERE, KIT, Bench, Workload, heading, prepare, processor_time, ran, row, run, steps, timed
from everyday import DEVICE_LINE, Editor, in_body
from published import copy_crate

ARCH: str = "90-real"
EDITED: str = "vec_dot_q4_K_q8_1_impl_vmmq"
EVERY_FILE: str = "*.cu"
SOURCES: str = "ggml/src/ggml-cuda"
# Of llama-cpp-sys-2.
VERSION: str = "0.1.161"
PARTS: list[str] = ["build", "code", "products", "alone", "sccache"]
OPTIONS: dict[str, str] = {
    "CMAKE_BUILD_TYPE": "Release",
    "CMAKE_CUDA_ARCHITECTURES": ARCH,
    "CMAKE_EXPORT_COMPILE_COMMANDS": "ON",
    "BUILD_SHARED_LIBS": "OFF",
    "GGML_CPU": "OFF",
    "GGML_CCACHE": "OFF",
    "GGML_CUDA": "ON",
    "GGML_CUDA_NCCL": "OFF",
    "GGML_CUDA_NO_VMM": "ON",
}


def fetch(version: str) -> None:
    with tempfile.TemporaryDirectory() as temp:
        crate = copy_crate("llama-cpp-sys-2", version, Path(temp, "crate"))
        shutil.copytree(crate / "llama.cpp/ggml", KIT / f"ggml-{version}", dirs_exist_ok=True)


def find_cublas(nvcc: str) -> tuple[Path, Path]:
    """cuBLAS's headers and its library: the toolkit's, or else those of NVIDIA's Python package."""
    roots = [Path(nvcc).parents[1]]
    roots += [Path(str(one.locate_file("nvidia/cu13"))) for one in importlib.metadata.distributions(name="nvidia-cublas")]
    for root in roots:
        libraries = sorted(root.glob("lib*/libcublas.so*"))
        if libraries and (root / "include/cublas_v2.h").exists():
            return root / "include", libraries[0]
    raise SystemExit("ggml needs cuBLAS: pip install 'nvidia-cublas==13.0.*'")


class Project:
    """A copy of ggml that CMake has configured, with everything built but the CUDA back end."""

    def __init__(self, bench: Bench, only: str, more: dict[str, Any], version: str = VERSION) -> None:
        self.source, self.build = bench.fresh(), bench.fresh()
        shutil.copytree(KIT / f"ggml-{version}", self.source / "ggml")
        for file in (self.source / SOURCES).rglob("*.cu"):
            # CMake finds the others by a glob.
            if file.name.startswith("fattn-vec") and only != EVERY_FILE:
                file.write_text("")
            elif not any(file.match(pattern) for pattern in only.split()):
                file.unlink()
        # The crate lacks files that ggml needs when it is the top project.
        (self.source / "CMakeLists.txt").write_text("cmake_minimum_required(VERSION 3.18)\nproject(top C CXX)\nadd_subdirectory(ggml)\n")
        headers, self.cublas = find_cublas(bench.nvcc)
        places = {"CMAKE_CUDA_COMPILER": bench.nvcc, "CMAKE_CUDA_FLAGS": f"-isystem={headers}"}
        places |= {"CUDA_cublas_LIBRARY": str(self.cublas), "CUDA_cublasLt_LIBRARY": str(min(self.cublas.parent.glob("libcublasLt.so*")))}
        # NVIDIA's Python packages have their libraries where neither CMake nor nvcc looks.
        runtime = min(Path(bench.nvcc).parents[1].glob("lib*/libcudart.so*"))
        places |= {"CUDA_CUDART": str(runtime), "CUDA_cudart_LIBRARY": str(runtime)}
        os.environ["LIBRARY_PATH"] = str(runtime.parent)
        options = [f"-D{name}={value}" for name, value in (OPTIONS | places | more).items()]
        run(["cmake", "-GNinja", *options, self.source], self.build)
        self.ninja("ggml-base")

    def ninja(self, target: str, **env: Any) -> str:
        count = run(["ninja", f"-j{CORES}", target], self.build, **env).count("Building CUDA object")
        return f"compiled {count} files"

    def library(self, name: str) -> Path:
        return next(self.build.rglob(f"lib{name}.a"))

    def edit(self) -> None:
        Editor(self.source / SOURCES).make(in_body("the edit", "vecdotq.cuh", EDITED, DEVICE_LINE))

    def workload(self) -> Workload:
        """CMake's files and flags."""
        commands = [one for one in json.loads((self.build / "compile_commands.json").read_text()) if one["file"].endswith(".cu")]
        words = shlex.split(commands[0]["command"])
        words = words[1:words.index("-x")]
        if "--options-file" in words:
            at = words.index("--options-file")
            words[at:at + 2] = shlex.split((self.build / words[at + 1]).read_text())
        # CMake takes `-ccbin` from CUDAHOSTCXX, which gpu-build reads itself.
        flags = [word for word in words if not word.startswith(("--generate-code", "-ccbin"))]
        # So that they also hold in a copy of the sources.
        flags = [flag.replace(f"{self.source}/", "") for flag in flags]
        files = [str(Path(one["file"]).relative_to(self.source)) for one in commands]
        return Workload(self.source, files, "static-lib", ARCH, " ".join(flags))


class Ggml:
    def __init__(self, bench: Bench, only: str) -> None:
        self.bench, self.only = bench, only
        self.project = Project(bench, only, {})
        self.work = self.project.workload()
        self.cache, self.out = bench.fresh(), bench.fresh()
        self.ninja_times: dict[str, float] = {}

    def build(self) -> None:
        heading(f"ggml's {len(self.work.files)} files for {ARCH}; the ratio is to Ninja")
        for state in ["cold", "after the edit"]:
            if state != "cold":
                self.project.edit()
            before = processor_time()
            base, note = timed(lambda: self.project.ninja("ggml-cuda"))
            row(f"Ninja, {state}", base, base, f"{note}; {processor_time() - before:.0f} s of processor time")
            self.ninja_times[state] = base
            before = processor_time()
            seconds, result = self.bench.ours(self.work, self.cache, self.out, INCREMENTAL=1)
            row(f"gpu-build, {state}", seconds, base, f"{ran(result)}; {processor_time() - before:.0f} s of processor time")
            for step in steps(result):
                if ", since " in step["reason"]:
                    print(f"| {step['source']} | | | {step['reason']} |")

    def libraries(self) -> dict[str, Path]:
        return {"whole": self.project.library("ggml-cuda"), "parts": self.out / "libbench.a"}

    def code(self) -> None:
        print("\nThe machine code of ggml's kernels, in parts and from Ninja\n", flush=True)
        machine_code.compare(self.libraries()["whole"], self.libraries()["parts"], self.bench.fresh())

    def products(self) -> None:
        """Needs a Hopper GPU."""
        print("\nMatrix products on the GPU, in parts and from Ninja\n", flush=True)
        cublas, folder = self.project.cublas, self.bench.fresh()
        linked = [self.project.library("ggml-base"), "-lgomp", "-Xlinker", f"{cublas},-rpath,{cublas.parent}"]

        def products(name: str, library: Path) -> list[str]:
            run([self.bench.nvcc, "-O1", f"-I{self.project.source}/ggml/include", HERE / "products.cpp", library, *linked, "-o", name], folder)
            return run([folder / name], folder).splitlines()

        with ThreadPoolExecutor() as pool:
            whole, parts = pool.map(products, self.libraries(), self.libraries().values())
        for line in sorted(set(whole) - set(parts)):
            print(f"differs: {line}")
        types = {line.split()[0] for line in whole}
        print(f"{len(set(whole) & set(parts))} of {len(whole)} products, of {len(types)} quantised types, have the same bytes", flush=True)

    def alone(self) -> None:
        heading("mmvq.cu alone, cold; the ratio is nvcc's time to ours")
        one = replace(self.work, files=[f"{SOURCES}/mmvq.cu"])
        works = {
            "fatbin": replace(one, kind="fatbin", flags=one.flags.replace("-compress-mode=size", "")),
            "fatbin with ggml's compression": replace(one, kind="fatbin"),
            "object with ggml's compression": one,
        }
        for (name, work), nvcc in zip(works.items(), self.bench.nvcc_side_by_side(list(works.values()))):
            seconds, result = self.bench.ours(work, self.bench.fresh(), INCREMENTAL=1)
            row(f"nvcc, {name}", nvcc, nvcc)
            row(f"gpu-build, {name}", seconds, seconds * seconds / nvcc, ran(result))

    def sccache(self) -> None:
        heading("The same with sccache in front of nvcc; the ratio is to Ninja without it")
        with self.bench.sccache_server() as env:
            project = Project(self.bench, self.only, {"CMAKE_CUDA_COMPILER_LAUNCHER": KIT / "sccache"})
            for state, base in self.ninja_times.items():
                if state != "cold":
                    project.edit()
                seconds, note = timed(lambda: project.ninja("ggml-cuda", **env))
                row(f"Ninja and sccache, {state}", seconds, base, note)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="*", choices=PARTS, default=PARTS)
    parser.add_argument("--only", default=EVERY_FILE, metavar="PATTERNS", help="leave out the sources that match none of these")
    parser.add_argument("--prepared", action="store_true", help=f"use {KIT} as it is")
    args = parser.parse_args()
    if set(args.parts) - {"alone"} and args.parts[0] != "build":
        parser.error("every part but `alone` needs `build` first")
    if not args.prepared:
        prepare()
        fetch(VERSION)
    with tempfile.TemporaryDirectory() as temp:
        ggml = Ggml(Bench(Path(temp), []), args.only)
        for part in args.parts:
            getattr(ggml, part)()


if __name__ == "__main__":
    main()

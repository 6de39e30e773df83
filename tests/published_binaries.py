#!/usr/bin/env python3
"""Holds the libraries that `verify` lists for published binaries against what the loader asks for.

Usage: tests/published_binaries.py CARGO_GPU_BUILD [FOLDER]

It needs x86-64 Linux with no CUDA and no driver, and downloads about 300 MB of wheels with pip.
FOLDER keeps them for the next run. It prints a table, and exits with 1 if a row differs.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import Any

# A wheel, and the file in it. embed-anything is built with candle.
BINARIES: list[tuple[str, str]] = [
    ("bitsandbytes==0.48.2", "bitsandbytes/libbitsandbytes_cuda118.so"),
    ("bitsandbytes==0.48.2", "bitsandbytes/libbitsandbytes_cuda130.so"),
    ("ctranslate2==4.6.0", "ctranslate2/_ext.*.so"),
    ("cuda-bindings==13.5.1", "cuda/bindings/_internal/runtime.*.so"),
    ("cupy-cuda12x==13.6.0", "cupy_backends/cuda/libs/cublas.*.so"),
    ("embed-anything-gpu==0.7.2", "embed_anything/_embed_anything.*.so"),
    ("jax-cuda12-plugin==0.10.2", "jax_cuda12_plugin/_solver.so"),
    ("nvidia-cufile==1.20.1.14", "nvidia/cu13/lib/libcufile_rdma.so.1"),
    ("nvidia-nvjpeg==13.3.2.43", "nvidia/cu13/lib/libnvjpeg.so.13"),
    ("pynvvideocodec==3.0.0", "PyNvVideoCodec/PyNvVideoCodec_130.*.so"),
    ("torchvision==0.24.0", "torchvision/_C.so"),
    ("torchvision==0.24.0", "torchvision/image.so"),
]


def unpack(requirement: str, folder: Path) -> Path:
    unpacked = folder / requirement
    if not unpacked.exists():
        with tempfile.TemporaryDirectory(dir=folder) as partial:
            download = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps"]
            subprocess.run([*download, "--only-binary=:all:", "-d", partial, requirement], check=True)
            with zipfile.ZipFile(next(Path(partial).glob("*.whl"))) as wheel:
                wheel.extractall(Path(partial, "files"))
            Path(partial, "files").rename(unpacked)
    return unpacked


def missing_for_the_loader(binary: Path) -> set[str]:
    """In this mode the loader runs none of the file's code."""
    variables = {"LD_TRACE_LOADED_OBJECTS": "1", "PATH": os.defpath}
    traced = subprocess.check_output(["/lib64/ld-linux-x86-64.so.2", binary], env=variables, text=True)
    return set(re.findall(r"(\S+) => not found", traced))


def cell(names: set[str]) -> str:
    return ", ".join(sorted(names)) or "-"


def compare(command: str, binary: Path) -> tuple[list[str], bool]:
    """The table's cells, and whether the two lists agree."""
    report = subprocess.check_output([command, "verify", binary, "--json"])
    needs: dict[str, Any] = json.loads(report)["needs"]
    absent = [library for library in needs["libraries"] if library["source"] != "shipped"]
    at_start = {library["name"] for library in absent if library["when"] == "start"}
    later = {library["name"] for library in absent} - at_start
    # Libraries that are not NVIDIA's are named in a doubt.
    doubted = set(re.split(r"[,\s]+", " ".join(needs["doubts"]))) - at_start - later
    asked = missing_for_the_loader(binary)
    runtimes = {f"{one['release'] or one['major']} {one['linkage']}" for one in needs["runtimes"]}
    cells = [cell(at_start), cell(asked - doubted), cell(later), cell(runtimes), needs["min_driver"] or "-"]
    return cells, at_start == asked - doubted


def main(command: str, folder: Path) -> int:
    print("| Wheel | File | We list | The loader asks for | Opened later | Runtime | Driver | Same |")
    print("|---" * 8 + "|")
    status = 0
    for requirement, pattern in BINARIES:
        binary = next(unpack(requirement, folder).glob(pattern))
        cells, agree = compare(command, binary)
        print("|", " | ".join([requirement, binary.name, *cells, "yes" if agree else "NO"]), "|")
        status |= not agree
    return status


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as temporary:
        kept = Path(sys.argv[2] if len(sys.argv) == 3 else temporary).resolve()
        kept.mkdir(parents=True, exist_ok=True)
        sys.exit(main(sys.argv[1], kept))

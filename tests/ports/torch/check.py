#!/usr/bin/env python3
"""Builds a PyTorch extension twice under `exec`, and runs it. It needs PyTorch, Ninja and a GPU."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE: Path = Path(__file__).resolve().parent


def build_and_run(folder: str) -> None:
    """What any user of PyTorch's builder writes. It knows nothing of gpu-build."""
    import torch
    from torch.utils.cpp_extension import load

    load("scale", [str(HERE / "scale.cu")], build_directory=folder, is_python_module=False)
    values = torch.arange(1000, dtype=torch.float32, device="cuda")
    if not torch.equal(torch.ops.gpu_build_example.scale(values, 2.5), values * 2.5):
        sys.exit("the kernel's result is wrong")


def check(command: str) -> None:
    with tempfile.TemporaryDirectory() as top:
        folder = Path(top, "build")
        env = {**os.environ, "GPU_BUILD_CACHE": f"{top}/cache"}
        for expected in ["0 hits, 1 compiled", "1 hit, 0 compiled"]:
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            start = time.perf_counter()
            line = [command, "exec", "--explain", "--", sys.executable, __file__, "--inside", str(folder)]
            ran = subprocess.run(line, env=env, stderr=subprocess.PIPE, text=True)
            if ran.returncode or expected not in ran.stderr:
                sys.exit(f"{ran.stderr}\nFAIL: expected status 0 and `{expected}`")
            print(f"PASS in {time.perf_counter() - start:.1f} s: {ran.stderr.splitlines()[-1]}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--command", default="cargo-gpu-build", help="the path of cargo-gpu-build")
    parser.add_argument("--inside", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.inside:
        build_and_run(args.inside)
    else:
        check(args.command)

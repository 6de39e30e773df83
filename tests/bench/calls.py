#!/usr/bin/env python3
"""Times calls of the nvcc that `exec` supplies, beside the real one and sccache. docs/performance.md has the method."""

import argparse
import json
import shutil
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

from bench import CORES, KIT, Bench, Workload, heading, prepare, processor_time, row, run, timed

# nvcc and ours take turns, since the speed of a shared machine drifts.
ROUNDS: int = 3


def variables(bench: Bench, *flags: str) -> dict[str, str]:
    """Those of `exec`, with an empty cache."""
    cache = str(bench.fresh())
    printed = run([KIT / "cargo-gpu-build", "env", "--json", *flags], bench.temp, GPU_BUILD_CACHE=cache)
    return json.loads(printed) | {"GPU_BUILD_CACHE": cache}


def clean_build(work: Workload, program: list[Any], env: dict[str, Any]) -> tuple[float, str]:
    """One call for each file, as a build script makes them: the largest first, one for each core."""
    out = work.folder / "out"
    shutil.rmtree(out, ignore_errors=True)
    out.mkdir()
    files = sorted(work.files, key=lambda file: -(work.folder / file).stat().st_size)
    # sccache takes a cubin, but no fatbin.
    mode = "-cubin" if len(work.gencode()) == 1 else "-fatbin"
    commands = [[*program, mode, *work.gencode(), *work.flags.split(), file, "-o", out / f"{file}.o"] for file in files]
    before = processor_time()
    with ThreadPoolExecutor(CORES) as pool:
        seconds, _ = timed(lambda: list(pool.map(lambda command: run(command, work.folder, **env), commands)))
    return seconds, f"{processor_time() - before:.2f} s of processor time"


def compare(bench: Bench, archs: str, with_sccache: bool) -> None:
    heading(f"candle's 11 modules for {archs}; cold is the median of {ROUNDS}, and warm of 5")
    work = replace(bench.candle_kernels(), archs=archs)
    # A file that has only just been written is not trusted by its time.
    time.sleep(2)
    rounds = []
    for _ in range(ROUNDS):
        env = variables(bench)
        rounds.append((clean_build(work, [bench.nvcc], {}), clean_build(work, [env["NVCC"]], env)))
    theirs, ours = (sorted(runs) for runs in zip(*rounds))
    base = theirs[ROUNDS // 2][0]
    for name, runs in [("nvcc", theirs), ("exec, cold", ours)]:
        seconds, note = runs[ROUNDS // 2]
        row(name, seconds, base, f"{runs[0][0]:.1f} to {runs[-1][0]:.1f} s; {note}")

    def warm(name: str, program: list[Any], env: dict[str, Any]) -> None:
        row(f"{name}, warm", statistics.median(clean_build(work, program, env)[0] for _ in range(5)), base)

    warm("exec", [env["NVCC"]], env)
    if with_sccache:
        with bench.sccache_server() as server:
            program = [KIT / "sccache", bench.nvcc]
            seconds, note = clean_build(work, program, server)
            row("sccache, cold, once", seconds, base, note)
            warm("sccache", program, server)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prepared", action="store_true", help=f"use {KIT} as it is")
    if not parser.parse_args().prepared:
        prepare()
    with tempfile.TemporaryDirectory() as temp:
        bench = Bench(Path(temp), [])
        compare(bench, "80-real", with_sccache=True)
        compare(bench, "80 86 89-real", with_sccache=False)


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Times everyday edits to three projects, in parts and by their own tools. docs/performance.md has the method."""

import argparse
import shutil
import statistics
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import calls
import everyday
import ggml
from bench import CORES, KIT, Bench, Workload, highest, prepare, processor_time, ran, run, steps, timed
from everyday import Edit, Editor, Undo
from published import copy_crate

PARTS: list[str] = ["ggml", "exec", "upgrade", "candle", "openvm"]
COMPILERS: set[str] = {"cc1plus", "cicc", "cudafe++", "ptxas"}
# Of llama-cpp-sys-2.
VERSION: str = "0.1.154"
NEWER: str = "0.1.155"


class Ninja:
    """Its time depends on which file was edited and not on how, so each file is timed once."""

    def __init__(self, project: ggml.Project) -> None:
        self.project = project
        self.cold = timed(lambda: project.ninja("ggml-cuda"))[0]
        self.times: dict[str, float] = {}

    def after_edit(self, file: str) -> float:
        if file not in self.times:
            headers = run(["ninja", "-t", "deps"], self.project.build).splitlines()
            reaches_all = sum(line.endswith(f"/{file}") for line in headers) == len(self.project.workload().files)
            self.times[file] = self.cold if reaches_all else self.rebuild(file)
        return self.times[file]

    def rebuild(self, file: str) -> float:
        (self.project.source / ggml.SOURCES / file).touch()
        return timed(lambda: self.project.ninja("ggml-cuda"))[0]


class Nvcc:
    """nvcc on each source that includes the edited file, all at once, and then the device link."""

    def __init__(self, bench: Bench, works: list[Workload]) -> None:
        self.bench, self.out = bench, bench.fresh()
        self.sources = [(work, file) for work in works for file in work.files]
        self.cold = timed(lambda: self.compile(self.sources))[0]
        self.headers = [self.nvcc(work, "-M", file).split() for work, file in self.sources]
        self.times: dict[str, float] = {}

    def nvcc(self, work: Workload, *args: Any) -> str:
        return run([self.bench.nvcc, *work.gencode(), *work.flags.split(), *args], work.folder)

    def compile(self, sources: list[tuple[Workload, str]]) -> None:
        def one(work: Workload, file: str) -> None:
            self.nvcc(work, work.mode(), file, "-o", self.out / f"{Path(file).stem}.o")

        with ThreadPoolExecutor(CORES) as pool:
            list(pool.map(one, *zip(*sources)))
        if (work := sources[0][0]).rdc:
            self.nvcc(work, "-dlink", *self.out.glob("*.o"), "-o", self.bench.fresh() / "linked.o")

    def after_edit(self, file: str) -> float:
        if file not in self.times:
            reached = [source for source, headers in zip(self.sources, self.headers) if any(Path(header).match(file) for header in headers)]
            self.times[file] = timed(lambda: self.compile(reached))[0]
        return self.times[file]


class Ours:
    """gpu-build with `incremental`, and a cache of its own."""

    def __init__(self, bench: Bench) -> None:
        self.bench, self.cache = bench, bench.fresh()

    def build(self, works: list[Workload]) -> tuple[float, str]:
        before = processor_time()
        with ThreadPoolExecutor() as pool:
            seconds, results = timed(lambda: list(pool.map(lambda work: self.bench.ours(work, self.cache, INCREMENTAL=1)[1], works)))
        result = {"report": {"steps": [step for one in results for step in steps(one)]}}
        refusals = {f"{Path(step['source']).name}: {step['reason']}" for step in steps(result) if ", since " in step["reason"]}
        return seconds, "; ".join([f"{processor_time() - before:.0f} s of processor time", ran(result), *sorted(refusals)])


def running_compilers() -> int:
    def is_one(process: Path) -> bool:
        try:
            _, name, state = (process / "stat").read_text().split()[:3]
            return name.strip("()") in COMPILERS and state != "Z"
        except OSError:
            return False

    return sum(map(is_one, Path("/proc").glob("[0-9]*")))


def edits_heading(title: str, rival: str) -> None:
    print(f"\n{title}, {CORES} cores\n\n| Edit | File | {rival} | gpu-build | Gain | |\n|---|---|---|---|---|---|", flush=True)


def gain_row(name: str, file: str, theirs: float, ours: tuple[float, str]) -> float:
    seconds, note = ours
    print(f"| {name} | {Path(file).name} | {theirs:.1f} s | {seconds:.1f} s | {theirs / seconds:.2f} | {note} |", flush=True)
    return theirs / seconds


def compare(rival: Ninja | Nvcc, build: Callable[[], tuple[float, str]], editor: Editor, edits: list[Edit | Undo]) -> None:
    gain_row("Cold", "", rival.cold, build())
    gains = []
    for edit in edits:
        editor.make(edit)
        gains.append(gain_row(edit.name, edit.file, rival.after_edit(edit.file), build()))
    print(f"\nThe median edit gains {statistics.median(gains):.2f}, and the worst {min(gains):.2f}", flush=True)


class Projects:
    def __init__(self, bench: Bench, only: str) -> None:
        self.bench, self.only = bench, only
        self.ninja: Ninja | None = None
        # An upgrade after the edits need not build the older version again.
        self.ours_on_ggml = Ours(bench)

    def copy(self, work: Workload) -> Workload:
        return replace(work, folder=Path(shutil.copytree(work.folder, self.bench.fresh() / "copy")))

    def ggml_with_ninja(self) -> Ninja:
        self.ninja = self.ninja or Ninja(ggml.Project(self.bench, self.only, {}, VERSION))
        return self.ninja

    def ggml(self) -> None:
        ninja, ours = self.ggml_with_ninja(), self.ours_on_ggml
        work = self.copy(ninja.project.workload())
        edits_heading(f"ggml's {len(work.files)} files for {ggml.ARCH}", "Ninja")
        compare(ninja, lambda: ours.build([work]), Editor(work.folder / ggml.SOURCES), everyday.GGML)

    def exec(self) -> None:
        """ggml's own build, with our nvcc. Ninja's default is two jobs more than there are cores."""
        ninja, env = self.ggml_with_ninja(), calls.variables(self.bench, "--incremental")
        project = ggml.Project(self.bench, self.only, {"CMAKE_CUDA_COMPILER": env["NVCC"]}, VERSION)

        def build() -> tuple[float, str]:
            command = [KIT / "cargo-gpu-build", "exec", "--incremental", "--", "ninja", "ggml-cuda"]
            most, (seconds, _) = highest(running_compilers, lambda: timed(lambda: run(command, project.build, GPU_BUILD_CACHE=env["GPU_BUILD_CACHE"])))
            return seconds, f"at most {most} compilers at once"

        edits_heading("ggml under Ninja and `exec --incremental`", "Ninja alone")
        gain_row("Cold", "", ninja.cold, build())
        project.edit()
        gain_row("A device helper's body", "vecdotq.cuh", ninja.after_edit("vecdotq.cuh"), build())
        for file in project.build.rglob("*.cu.o"):
            file.unlink()
        gain_row("The objects are deleted", "", ninja.cold, build())

    def upgrade(self) -> None:
        """Cargo unpacks each version into a new folder, where Ninja starts cold. It is timed on the older."""
        ninja, ours = self.ggml_with_ninja(), self.ours_on_ggml
        edits_heading("An upgrade of llama-cpp-sys-2", "Ninja")
        ours.build([self.copy(ninja.project.workload())])
        gain_row(f"From {VERSION} to {NEWER}", "", ninja.cold, ours.build([ggml.Project(self.bench, self.only, {}, NEWER).workload()]))

    def candle(self) -> None:
        modules = replace(self.bench.candle_kernels(), archs="90-real")
        works = [modules, replace(modules, files=["mmvq_gguf.cu"], kind="static-lib")]
        self.beside_nvcc("candle's 11 modules and mmvq_gguf.cu, for 90", works, everyday.CANDLE)

    def openvm(self) -> None:
        folder = KIT / "openvm-backend/cuda"
        files = sorted(str(file.relative_to(folder)) for file in folder.glob("src/logup_zerocheck/*.cu"))
        # It defines a table that they read.
        files.append("src/batch_ntt_small.cu")
        flags = f"-std=c++17 --expt-relaxed-constexpr -Iinclude -I{KIT}/openvm-common/include"
        work = self.copy(Workload(folder, files, "static-lib", "90-real", flags, rdc=True))
        self.beside_nvcc(f"{len(files)} files of openvm-cuda-backend with rdc, for 90", [work], everyday.OPENVM)

    def beside_nvcc(self, title: str, works: list[Workload], edits: list[Edit | Undo]) -> None:
        nvcc, ours = Nvcc(self.bench, works), Ours(self.bench)
        edits_heading(title, "nvcc")
        compare(nvcc, lambda: ours.build(works), Editor(works[0].folder), edits)


def fetch() -> None:
    for version in [VERSION, NEWER]:
        ggml.fetch(version)
    for name in ["backend", "common"]:
        copy_crate(f"openvm-cuda-{name}", "2.0.1", KIT / f"openvm-{name}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="*", choices=PARTS, default=PARTS)
    parser.add_argument("--only", default=ggml.EVERY_FILE, metavar="PATTERNS", help="leave out ggml's sources that match none of these")
    parser.add_argument("--prepared", action="store_true", help=f"use {KIT} as it is")
    args = parser.parse_args()
    if not args.prepared:
        prepare()
        fetch()
    with tempfile.TemporaryDirectory() as temp:
        projects = Projects(Bench(Path(temp), []), args.only)
        for part in args.parts:
            getattr(projects, part)()


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Times gpu-build against other ways to drive nvcc. docs/performance.md has the method."""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

HERE: Path = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent))
from published import REPOSITORY, copy_crate  # noqa: E402

KIT: Path = HERE / "target" / "kit"
OTHER: Path = KIT / "other"
CORES: int = len(os.sched_getaffinity(0))
RIVALS: list[str] = ["nvcc", "nvcc-threads", "cc", "cudaforge", "sccache"]
PARTS: list[str] = ["candle", "cub", "tiny", "many", "dependency", "inspect", "threads", "parts", "scaling", "files", "typed", "prebuilt", "diff"]


@dataclass(frozen=True)
class Workload:
    folder: Path
    files: list[str]
    kind: str = "fatbin"
    archs: str = "80 86 89 90 100 120"
    flags: str = ""
    rdc: bool = False

    def mode(self) -> str:
        if self.rdc:
            return "-dc"
        return "-fatbin" if self.kind == "fatbin" else "-c"

    def gencode(self) -> list[str]:
        archs = self.archs.split()
        cubins = [f"-gencode=arch=compute_{a},code=sm_{a}" for a in (arch.removesuffix("-real") for arch in archs)]
        if archs[-1].endswith("-real"):
            return cubins
        return cubins + [f"-gencode=arch=compute_{archs[-1]},code=compute_{archs[-1]}"]


def run(command: list[Any], cwd: Path, **env: Any) -> str:
    variables = {**os.environ, **{name: str(value) for name, value in env.items()}}
    done = subprocess.run([str(word) for word in command], cwd=cwd, env=variables, capture_output=True, text=True)
    if done.returncode:
        said = [line for line in (done.stdout + done.stderr).splitlines() if "error" in line.lower() or "fatal" in line]
        raise RuntimeError(f"{Path(command[0]).name} failed: {(said or [done.stderr])[0][:200]}")
    return done.stdout


def timed(action: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = action()
    return time.perf_counter() - start, result


def processor_time() -> float:
    times = os.times()
    return times.children_user + times.children_system


def row(name: str, seconds: float, base: float, note: str = "") -> None:
    print(f"| {name} | {seconds:.3f} s | {seconds / base:.4f} | {note} |", flush=True)


def heading(title: str) -> None:
    print(f"\n{title}, {CORES} cores\n\n| Method | Time | Ratio | |\n|---|---|---|---|", flush=True)


def prepare_revision(revision: str) -> None:
    """Builds another revision's programs into the kit, for the part `beside`."""
    checkout = HERE / "target" / "checkout"
    checkout.mkdir(parents=True, exist_ok=True)
    run(["sh", "-c", 'git archive "$0" | tar -xC "$1"', revision, checkout], REPOSITORY)
    run(["cargo", "build", "--release"], checkout)
    run(["cargo", "build"], checkout / "tests/bench")
    OTHER.mkdir(parents=True, exist_ok=True)
    shutil.copy(checkout / "target/release/cargo-gpu-build", OTHER)
    shutil.copy(checkout / "tests/bench/target/debug/contestants", OTHER)


def prepare() -> None:
    """Gathers all that needs Cargo or the network, so that the rest can run on another machine."""
    KIT.mkdir(parents=True, exist_ok=True)
    run(["cargo", "build", "--release"], REPOSITORY)
    run(["cargo", "build"], HERE)
    shutil.copy(REPOSITORY / "target/release/cargo-gpu-build", KIT)
    shutil.copy(HERE / "target/debug/contestants", KIT)
    copy_crate("candle-kernels", "0.11.1", KIT / "candle")
    with tempfile.TemporaryDirectory() as temp:
        shutil.copytree(copy_crate("mistralrs-quant", "0.8.1", Path(temp, "quant")) / "kernels", KIT / "quant", dirs_exist_ok=True)
    if sccache := shutil.which("sccache"):
        shutil.copy(sccache, KIT)


class Bench:
    def __init__(self, temp: Path, rivals: list[str]) -> None:
        self.temp, self.rivals = temp, rivals
        (temp / "k.cu").write_text('extern "C" __global__ void k(float *p) { *p = 1; }\n')
        command = [KIT / "cargo-gpu-build", "compile", "k.cu", "--arch=80", "--out-dir=.", "--json"]
        toolkit = json.loads(run(command, temp, GPU_BUILD_CACHE="off"))["builds"][0]["toolkit"]
        self.nvcc: str = toolkit["nvcc"]
        os.environ.update(NVCC=self.nvcc, PATH=f"{Path(self.nvcc).parent}:{os.environ['PATH']}")
        print(f"CUDA {toolkit['version']}")

    def fresh(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.temp))

    def helper(self, name: str, work: Workload, flags: list[str], out: Path | None = None, **env: Any) -> str:
        flag_text = " ".join([work.flags, *flags])
        command = [KIT / "contestants", name, work.kind, out or self.fresh(), CORES, work.archs, flag_text, *work.files]
        return run(command, work.folder, NUM_JOBS=CORES, **({"RDC": 1} if work.rdc else {}), **env)

    def ours(self, work: Workload, cache: Path, out: Path | None = None, **env: Any) -> tuple[float, dict[str, Any]]:
        seconds, text = timed(lambda: self.helper("gpu-build", work, [], out, GPU_BUILD_CACHE=cache, **env))
        return seconds, json.loads(text)

    def calls(self, work: Workload, program: list[Any], forms: list[list[str]], **env: Any) -> None:
        """One call for each file and form, the largest file first, as many at once as there are cores."""
        files = sorted(work.files, key=lambda file: -(work.folder / file).stat().st_size)
        commands = [[*program, *form, *work.flags.split(), file, "-o", self.fresh() / "out.o"] for file in files for form in forms]
        with ThreadPoolExecutor(CORES) as pool:
            list(pool.map(lambda command: run(command, work.folder, **env), commands))

    def per_file(self, work: Workload, flags: list[str]) -> None:
        self.calls(work, [self.nvcc], [[*flags, *work.gencode()]])

    def nvcc_side_by_side(self, works: list[Workload]) -> list[float]:
        """nvcc's time for each of a few single files. It uses one core, so they run at once."""
        with ThreadPoolExecutor(max(CORES // 4, 1)) as pool:
            return list(pool.map(lambda work: timed(lambda: self.per_file(work, [work.mode()]))[0], works))

    @contextmanager
    def sccache_server(self) -> Iterator[dict[str, Path]]:
        """A server with an empty cache. Yields the variables that lead to it."""
        env = {"SCCACHE_DIR": self.fresh(), "SCCACHE_SERVER_UDS": self.fresh() / "socket"}
        run([KIT / "sccache", "--start-server"], self.temp, **env)
        try:
            yield env
        finally:
            run([KIT / "sccache", "--stop-server"], self.temp, **env)

    def sccache(self, work: Workload, base: float) -> None:
        # sccache fails on a fatbin with several targets, so it gets each image singly, unpacked.
        singly = [["-ptx" if "code=compute" in flag else "-cubin", flag] for flag in work.gencode()]
        forms = singly if work.kind == "fatbin" else [["-c", *work.gencode()]]
        with self.sccache_server() as env:
            for state in ["cold", "warm"]:
                seconds, _ = timed(lambda: self.calls(work, [KIT / "sccache", self.nvcc], forms, **env))
                row(f"sccache, {state}", seconds, base)

    def compare(self, title: str, work: Workload) -> tuple[Path, float]:
        heading(title)
        cache, mode = self.fresh(), work.mode()
        cold, result = self.ours(work, cache)
        row("gpu-build, cold", cold, cold, ran(result))
        source, arch = longest_chain(result)
        alone = replace(work, files=[source], archs=arch)
        row("the longest chain, alone", timed(lambda: self.per_file(alone, [mode]))[0], cold, f"{source} for {arch}")
        second = replace(work, folder=Path(shutil.copytree(work.folder, self.fresh() / "second")))
        time.sleep(0.1)
        warm, result = self.ours(second, cache)
        row("gpu-build, second checkout", warm, cold, ran(result))
        threads = ["--threads", str(CORES)]
        actions: dict[str, Callable[[], Any]] = {
            "nvcc": lambda: self.per_file(work, [mode]),
            "nvcc-threads": lambda: self.per_file(work, [mode, *threads]),
            "cc": lambda: self.helper("cc", work, [*work.gencode(), f"--threads={CORES}"]),
            "cudaforge": lambda: self.helper("cudaforge", work, [*work.gencode()[1:], f"--threads={CORES}"]),
        }
        for name in self.rivals:
            try:
                if name in actions:
                    row(name, timed(actions[name])[0], cold)
                else:
                    self.sccache(work, cold)
            except (RuntimeError, FileNotFoundError) as error:
                print(f"| {name} | - | - | {error} |", flush=True)
        return cache, cold

    def candle_kernels(self) -> Workload:
        folder = Path(shutil.copytree(KIT / "candle/src", self.fresh() / "candle"))
        files = sorted(file.name for file in folder.glob("*.cu") if file.name != "mmvq_gguf.cu")
        return Workload(folder, files, flags="--expt-relaxed-constexpr -std=c++17 -O3")

    def beside(self) -> None:
        """candle's kernels with the revision that --beside named, and with this one."""
        heading("candle-kernels beside another revision; warm is a second checkout, median of 15")
        work, second, kits = self.candle_kernels(), self.candle_kernels(), {"other": OTHER, "this": KIT}
        caches, outputs = {name: self.fresh() for name in kits}, {name: self.fresh() for name in kits}

        def build(name: str, folder: Path) -> float:
            command = [kits[name] / "contestants", "gpu-build", work.kind, outputs[name], CORES, work.archs, work.flags]
            return timed(lambda: run([*command, *work.files], folder, GPU_BUILD_CACHE=caches[name]))[0]

        time.sleep(2)
        cold = [build(name, work.folder) for name in kits]
        rounds = [[build(name, second.folder) for name in kits] for _ in range(15)]
        for state, times in [("cold", cold), ("warm", [statistics.median(times) for times in zip(*rounds)])]:
            for name, seconds in zip(kits, times):
                row(f"{name}, {state}", seconds, times[0])
        same = [file.read_bytes() == (outputs["other"] / file.name).read_bytes() for file in outputs["this"].iterdir()]
        print(f"\n{sum(same)} of {len(same)} fatbins have the same bytes")

    def candle(self) -> None:
        work = self.candle_kernels()
        cache, cold = self.compare("candle-kernels", work)
        seconds, result = self.ours(replace(work, archs=f"75 {work.archs}"), cache)
        others = [s for s in steps(result) if s["tool"] in ("cicc", "ptxas") and not s["target"].endswith("_75")]
        row("gpu-build, target 75 added", seconds, cold, f"{ran(result)}; {len(others)} cicc or ptxas for other targets")
        header = work.folder / "cuda_utils.cuh"
        header.write_text("// A comment that moves every line.\n" + header.read_text())
        seconds, result = self.ours(work, cache)
        row("gpu-build, comment added to a header", seconds, cold, ran(result))

    def cub(self) -> None:
        folder = Path(shutil.copytree(HERE / "cub", self.fresh() / "cub"))
        files = sorted(file.name for file in folder.glob("*.cu"))
        self.compare("CUB and Thrust, static library", Workload(folder, files, "static-lib", flags="-std=c++17 -O3"))

    def tiny(self) -> None:
        heading("One tiny kernel, cold, median of 15")
        work = Workload(self.temp, ["k.cu"], archs="80")
        command = [KIT / "cargo-gpu-build", "compile", "k.cu", "--arch=80", "--out-dir"]
        actions: dict[str, Callable[[], Any]] = {
            "nvcc": lambda: run([self.nvcc, "-fatbin", *work.gencode(), "k.cu", "-o", self.fresh() / "k"], self.temp),
            "cargo gpu-build compile": lambda: run([*command, self.fresh()], self.temp, GPU_BUILD_CACHE=self.fresh()),
            "gpu-build, unoptimised": lambda: self.ours(work, self.fresh()),
        }
        rounds = [[timed(action)[0] for action in actions.values()] for _ in range(15)]
        medians = [statistics.median(times) for times in zip(*rounds)]
        for name, seconds in zip(actions, medians):
            row(name, seconds, medians[0])

    def many(self) -> None:
        heading("Many tiny kernels, warm, median of 3")
        folder, cache, base = self.fresh(), self.fresh(), 0.0
        for index in range(200):
            (folder / f"k{index}.cu").write_text(f'extern "C" __global__ void k{index}(int *p) {{ *p = {index}; }}\n')
        time.sleep(0.1)
        for count in (20, 200):
            work = Workload(folder, [f"k{index}.cu" for index in range(count)], archs="80")
            cold, *warm = [self.ours(work, cache) for _ in range(4)]
            seconds = statistics.median(seconds for seconds, _ in warm)
            base = base or seconds
            peak = max(result["peak_kb"] for _, result in [cold, *warm]) / 1000
            row(f"{count} files", seconds, base, f"{ran(warm[0][1])}; own peak memory {peak:.0f} MB")

    def dependency(self) -> None:
        heading("Compiling the helper as a build dependency, median of 5")
        lines = {"cudaforge": 'cudaforge = "=0.1.6"', "gpu-build": f'gpu-build = {{ path = "{REPOSITORY}", default-features = false }}'}
        folders = [self.fresh() for _ in lines]
        for folder, line in zip(folders, lines.values()):
            (folder / "Cargo.toml").write_text(f'[package]\nname = "user"\nedition = "2021"\n[lib]\npath = "lib.rs"\n[build-dependencies]\n{line}\n')
            (folder / "build.rs").write_text("fn main() {}\n")
            (folder / "lib.rs").touch()
            run(["cargo", "fetch"], folder)

        def build(folder: Path) -> float:
            shutil.rmtree(folder / "target", ignore_errors=True)
            # Cargo compiles a published dependency without incremental state.
            return timed(lambda: run(["cargo", "build", "--target-dir=target"], folder, CARGO_INCREMENTAL=0))[0]

        # Taking turns spreads the machine's slow spells over both.
        rounds = [[build(folder) for folder in folders] for _ in range(5)]
        medians = [statistics.median(times) for times in zip(*rounds)]
        for name, seconds in zip(lines, medians):
            row(name, seconds, medians[0])

    def threads(self) -> None:
        heading("candle-kernels, cold, in parts and by nvcc with --threads")
        work = self.candle_kernels()
        seconds, result = self.ours(work, self.fresh(), INCREMENTAL=1)
        row("gpu-build, in parts", seconds, seconds, ran(result))
        row("nvcc-threads", timed(lambda: self.per_file(work, ["-fatbin", "--threads", str(CORES)]))[0], seconds)

    def parts(self) -> None:
        heading("candle-kernels, cold, whole and in parts, median of 3")
        work, modes = self.candle_kernels(), {"whole": {}, "in parts": {"INCREMENTAL": 1}}

        def build(env: dict[str, int]) -> tuple[float, float, int]:
            before = processor_time()
            peak, (seconds, _) = peak_memory(lambda: self.ours(work, self.fresh(), **env))
            return seconds, processor_time() - before, peak

        rounds, base = [[build(env) for env in modes.values()] for _ in range(3)], 0.0
        for name, runs in zip(modes, zip(*rounds)):
            seconds, busy, peak = (statistics.median(figures) for figures in zip(*runs))
            base, each = base or seconds, ", ".join(f"{seconds:.1f}" for seconds, _, _ in runs)
            row(name, seconds, base, f"{each} s; {busy:.0f} s of processor time; {peak / 1e6:.0f} MB at peak")

    def scaling(self) -> None:
        """Shows whether the cores are whole ones, which bounds what parts can gain."""
        heading("Copies of one compile at once, median of 3; the ratio is to one alone")
        work, base = replace(self.candle_kernels(), archs="90"), 0.0
        for count in sorted({1, CORES // 2, CORES} - {0}):
            copies = replace(work, files=["cast.cu"] * count)
            seconds = statistics.median(timed(lambda: self.per_file(copies, ["-fatbin"]))[0] for _ in range(3))
            base = base or seconds
            row(f"{count} at once", seconds, base, f"the work of {count * base / seconds:.1f} cores")

    def files(self) -> None:
        heading("Each file alone for one target, cold, in parts; the ratio is to the file whole")
        candle = replace(self.candle_kernels(), archs="80")
        flags = "-std=c++17 -O3 --expt-relaxed-constexpr --expt-extended-lambda --use_fast_math"
        quant = Workload(KIT / "quant", [], "static-lib", "80", flags)
        sources = [(candle, file) for file in candle.files if file != "quantized.cu"]
        sources += [(quant, str(file.relative_to(quant.folder))) for file in sorted(quant.folder.glob("*/*.cu")) if "dummy" not in file.name]
        for work, file in sources:
            one = replace(work, files=[file])
            whole, (seconds, result) = self.ours(one, self.fresh())[0], self.ours(one, self.fresh(), INCREMENTAL=1)
            row(file, seconds, whole, f"{sum(step['tool'] == 'cicc' for step in steps(result))} cicc")

    def package(self, more: str) -> Path:
        """A crate with candle's kernels."""
        work = self.candle_kernels()
        dependency = f'[build-dependencies]\ngpu-build = {{ path = "{REPOSITORY}", default-features = false }}'
        settings = f'archs = "{work.archs}"\nflags = "{work.flags}"\n{more}\nkernels.all.sources = {json.dumps(work.files)}'
        (work.folder / "Cargo.toml").write_text(f'[package]\nname = "bench"\nedition = "2024"\n[lib]\npath = "lib.rs"\n{dependency}\n[package.metadata.gpu-build]\n{settings}\n')
        (work.folder / "build.rs").write_text("fn main() { gpu_build::run() }\n")
        (work.folder / "lib.rs").touch()
        return work.folder

    def script(self, package: Path, cache: Path, **env: Any) -> float:
        """Times the build script, with an empty OUT_DIR."""
        triple = "x86_64-unknown-linux-gnu"
        cargo = {"CARGO_MANIFEST_DIR": package, "CARGO_PKG_NAME": "bench", "CARGO_PKG_VERSION": "0.0.0", "OUT_DIR": self.fresh()}
        cargo |= {"TARGET": triple, "HOST": triple, "PROFILE": "release", "NUM_JOBS": CORES, "GPU_BUILD_CACHE": cache}
        return timed(lambda: run([KIT / "contestants", "script"], package, **cargo, **env))[0]

    def typed(self) -> None:
        heading("candle-kernels' build script, with typed bindings")
        cache, cold = self.fresh(), self.script(self.package(""), self.fresh())
        row("untyped, cold", cold, cold)
        for state in ["cold", "second checkout"]:
            row(f"typed, {state}", self.script(self.package('typed = "cudarc"'), cache), cold)

    def prebuilt(self) -> None:
        heading("candle-kernels' build script, with a prebuilt folder")
        package, cache = self.package('prebuilt = "prebuilt"'), self.fresh()
        cold = self.script(package, cache, GPU_BUILD_PREBUILT="off")
        row("compiling, cold", cold, cold)
        run([KIT / "cargo-gpu-build", "prebuild"], package, GPU_BUILD_CACHE=cache, CARGO_TARGET_DIR=self.fresh())
        size = sum(file.stat().st_size for file in (package / "prebuilt").rglob("*") if file.is_file())
        packed = len(subprocess.check_output(["tar", "-cz", "prebuilt"], cwd=package))
        seconds = statistics.median(self.script(package, cache, GPU_BUILD_PREBUILT="require") for _ in range(5))
        row("from the folder, median of 5", seconds, cold, f"the folder takes {size / 1e6:.1f} MB, and {packed / 1e6:.1f} MB gzipped")

    def curand(self, version: str) -> Path:
        folder = self.fresh()
        run([sys.executable, "-m", "pip", "install", "--no-deps", "--target", folder, f"nvidia-curand=={version}"], folder)
        return folder / "nvidia/cu13/lib/libcurand.so.10"

    def diff(self) -> None:
        libraries = [self.curand("10.4.0.*"), self.curand("10.4.1.*")]
        heading(f"Comparing two releases of libcurand.so ({' and '.join(f'{file.stat().st_size / 1e6:.0f} MB' for file in libraries)}), median of 3")
        theirs = statistics.median(timed(lambda: [run(["cuobjdump", "-res-usage", file], self.temp) for file in libraries])[0] for _ in range(3))
        rounds = [peak_memory(lambda: timed(lambda: run([KIT / "cargo-gpu-build", "diff", *libraries], self.temp))) for _ in range(3)]
        row("cuobjdump -res-usage on both", theirs, theirs)
        row("diff", statistics.median(seconds for _, (seconds, _) in rounds), theirs, f"{max(peak for peak, _ in rounds) / 1e6:.0f} MB at peak")

    def inspect(self) -> None:
        heading("Listing libcurand.so, median of 9")
        folder, library = self.fresh(), self.curand("10.4.*")
        ours = [KIT / "cargo-gpu-build", "inspect", library]
        commands = [ours, ["cuobjdump", "-lelf", "-lptx", library]]
        commands += [[OTHER / "cargo-gpu-build", *ours[1:]]] * OTHER.exists()
        rounds = [[timed(lambda: run(command, folder))[0] for command in commands] for _ in range(9)]
        own, theirs, *other = (statistics.median(times) for times in zip(*rounds))
        # An address space this small bounds its memory from above.
        run(["sh", "-c", 'ulimit -v 24000; exec "$@"', "sh", *ours], folder)
        row("inspect", own, own, "runs within 24 MB of address space")
        row("cuobjdump -lelf -lptx", theirs, own)
        for seconds in other:
            row("inspect, other revision", seconds, own)


def resident(process: int) -> int:
    """The bytes in memory of a process and all under it."""
    try:
        children = [int(child) for file in Path(f"/proc/{process}/task").glob("*/children") for child in file.read_text().split()]
        return int(Path(f"/proc/{process}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") + sum(map(resident, children))
    except OSError:
        return 0


def peak_memory(action: Callable[[], Any]) -> tuple[int, Any]:
    """The most that the programs of `action` hold together."""
    own = resident(os.getpid())
    return highest(lambda: resident(os.getpid()) - own, action)


def highest(measure: Callable[[], int], action: Callable[[], Any]) -> tuple[int, Any]:
    """The highest of 20 measurements a second, while `action` runs."""
    samples, done = [0], threading.Event()

    def sample() -> None:
        while not done.wait(0.05):
            samples.append(measure())

    threading.Thread(target=sample).start()
    try:
        result = action()
    finally:
        done.set()
    return max(samples), result


def steps(result: dict[str, Any]) -> list[dict[str, Any]]:
    return [step for step in result["report"]["steps"] if step["outcome"] == "ran"]


def ran(result: dict[str, Any]) -> str:
    counts = Counter(step["tool"] for step in steps(result))
    return "ran " + (", ".join(f"{count} {tool}" for tool, count in counts.items()) or "nothing")


def longest_chain(result: dict[str, Any]) -> tuple[str, str]:
    """The source and target whose steps took longest."""
    chains: Counter[tuple[str, str]] = Counter()
    for step in steps(result):
        if step["tool"] in ("cicc", "ptxas"):
            chains[step["source"], step["target"].split("_")[1]] += step["duration_ms"]
    return chains.most_common(1)[0][0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="*", choices=[*PARTS, "beside"], default=PARTS)
    parser.add_argument("--rivals", nargs="*", choices=RIVALS, default=RIVALS)
    parser.add_argument("--prepared", action="store_true", help=f"use {KIT} as it is")
    parser.add_argument("--beside", metavar="REVISION", help="also build this revision, for the part `beside`")
    args = parser.parse_args()
    if args.beside:
        prepare_revision(args.beside)
    if not args.prepared:
        prepare()
    with tempfile.TemporaryDirectory() as temp:
        bench = Bench(Path(temp), args.rivals)
        for part in args.parts:
            getattr(bench, part)()


if __name__ == "__main__":
    main()

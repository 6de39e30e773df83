#!/usr/bin/env python3
"""Measures how the costs of typed bindings grow with a source. docs/performance.md has the method."""

import argparse
import os
import resource
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

REPOSITORY: Path = Path(__file__).resolve().parents[2]
SMALL: int = 200
LARGE: int = 2000
LIMIT: float = 13.0


@dataclass(frozen=True)
class Case:
    name: str
    # The text of one item, from its number.
    item: Callable[[int], str]
    # What the bindings must say of that item, so that a build which drops it is not taken for a quick one.
    trace: Callable[[int], str]
    keys: str = ""
    times_rustc: bool = False
    # The keys that list that many items, where the source does not hold them.
    listing: Callable[[int], str] | None = None


def family(count: int) -> str:
    return f'families.k.with = {{ T = ["float", "int"], N = {list(range(count // 2))} }}\nfamilies.k.shared-memory = "N * sizeof(T)"'


TEMPLATE: str = "template <class T, int N> __global__ void k(T *p) {}"


CASES: dict[str, Case] = {
    "kernels": Case(
        "rustc on the bindings of that many kernels",
        lambda n: f'extern "C" __global__ void k{n}(float *p, int n) {{}}',
        lambda n: f"pub struct K{n}",
        times_rustc=True,
    ),
    "instances": Case(
        "A family of that many instances",
        lambda n: "" if n else TEMPLATE,
        lambda n: f'"k<int, {n // 2}>"',
        listing=family,
    ),
    "instances-rustc": Case(
        "rustc on the bindings of that family",
        lambda n: "" if n else TEMPLATE,
        lambda n: f'"k<int, {n // 2}>"',
        times_rustc=True,
        listing=family,
    ),
    "references": Case(
        "Structs with a reference member",
        lambda n: f'struct S{n} {{ int &r; }};\nextern "C" __global__ void k{n}(S{n} *p) {{}}',
        lambda n: f"pub struct S{n}",
    ),
    "macros": Case(
        "A glob over macros that are not constant",
        lambda n: f"#define M_{n} (threadIdx.x + unknown{n})",
        lambda n: f"`M_{n}` is left out",
        keys='constants = ["M_*"]',
    ),
}


def processor_time(command: list[str], folder: Path, variables: dict[str, str]) -> float:
    """Runs `command`, and returns the seconds that it and all its children computed for."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run(command, cwd=folder, env={**os.environ, **variables}, capture_output=True, text=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    if done.returncode:
        sys.exit(f"{command[0]} failed:\n{done.stderr}")
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def write_crate(folder: Path, keys: str) -> None:
    (folder / "src").mkdir(parents=True, exist_ok=True)
    (folder / "Cargo.toml").write_text(
        '[package]\nname = "growth"\nversion = "0.1.0"\nedition = "2024"\n[workspace]\n'
        f"[build-dependencies]\ngpu-build = {{ path = '{REPOSITORY}', default-features = false }}\n"
        f'[package.metadata.gpu-build]\narchs = "80"\ntyped = true\n{keys}\n'
    )
    if (folder / "build.rs").exists():
        # A new one would be compiled again, and that would be counted.
        return
    (folder / "build.rs").write_text("fn main() { gpu_build::run(); }\n")
    (folder / "src/lib.rs").write_text("")
    shutil.copy(REPOSITORY / "Cargo.lock", folder)


def build(folder: Path, target: Path, source: str) -> float:
    """The crate does not include the bindings, so this is nearly all the build script's time."""
    (folder / "src/k.cu").write_text(source + "\n__global__ void always() {}\n")
    variables = {"CARGO_TARGET_DIR": str(target), "GPU_BUILD_CACHE": "off"}
    return processor_time(["cargo", "check"], folder, variables)


def measure(case: Case, count: int, folder: Path, target: Path) -> float:
    if case.listing:
        write_crate(folder, case.listing(count))
    seconds = build(folder, target, "\n".join(case.item(n) for n in range(count)))
    bindings = max(target.glob("debug/build/growth-*/out/gpu_build.rs"), key=lambda path: path.stat().st_mtime)
    if case.trace(count - 1) not in bindings.read_text():
        sys.exit(f"{bindings} lacks {case.trace(count - 1)}")
    if not case.times_rustc:
        return seconds
    rustc = ["rustc", "--edition=2024", "--crate-type=lib", "--emit=metadata", str(bindings)]
    return processor_time(rustc, folder, {"OUT_DIR": str(bindings.parent)})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--target-dir", type=Path, default=REPOSITORY / "tests/bench/target/growth")
    args = parser.parse_args()
    target: Path = args.target_dir.resolve()
    print(f"| Case | {SMALL:,} | {LARGE:,} | Ratio |\n|---|---|---|---|", flush=True)
    too_steep: list[str] = []
    with tempfile.TemporaryDirectory() as temp:
        folder = Path(temp)
        for case in (CASES[name] for name in args.cases):
            write_crate(folder, case.keys)
            # Cargo compiles the build script here, where it is not counted.
            build(folder, target, case.item(0))
            small = measure(case, SMALL, folder, target)
            large = measure(case, LARGE, folder, target)
            print(f"| {case.name} | {small:.2f} s | {large:.2f} s | {large / small:.1f} |", flush=True)
            if large / small > LIMIT:
                too_steep.append(case.name)
    if too_steep:
        sys.exit(f"more than {LIMIT:g} times the cost: {'; '.join(too_steep)}")


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Prebuilds mistralrs-quant, hosts it on loopback, and builds its packaged crate with only the runtime."""

import functools
import json
import os
import re
import resource
import subprocess
import sys
import tempfile
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from port import HERE, REPOSITORY, WORK, copy_crate, swap, without_rust

TRIPLE: str = "x86_64-unknown-linux-gnu"
COMMAND: Path = REPOSITORY / "target/debug/cargo-gpu-build"
BUILD: list[str] = ["cargo", "build", "--release", "--features=cuda", "--message-format=json-render-diagnostics"]


def run(command: list[str | Path], folder: Path, **env: str) -> str:
    return subprocess.check_output(command, cwd=folder, env={**os.environ, **env}, text=True)


def script_seconds(folder: Path, **env: str) -> float:
    """The CPU time of one run of the build script and all that it starts, into an empty OUT_DIR."""
    messages = [json.loads(line) for line in run(BUILD, folder, GPU_BUILD_SKIP="1").splitlines()]
    scripts = [m for m in messages if m.get("target", {}).get("kind") == ["custom-build"]]
    script = next(m["filenames"][0] for m in scripts if "mistralrs-quant" in m["package_id"])
    cargo = {"TARGET": TRIPLE, "HOST": TRIPLE, "PROFILE": "release", "CARGO_CFG_FEATURE": "cuda"}
    package = {"CARGO_MANIFEST_DIR": str(folder), "CARGO_PKG_NAME": "mistralrs-quant", "CARGO_PKG_VERSION": "0.8.1"}
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    with tempfile.TemporaryDirectory() as out:
        run([script], folder, OUT_DIR=out, **cargo, **package, **env)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def program_symbols(folder: Path, **env: str) -> list[str]:
    """Builds and starts a program that refers to every C function of the libraries."""
    (folder / "src/main.rs").unlink(missing_ok=True)
    messages = [json.loads(line) for line in run(BUILD, folder, **env).splitlines()]
    out = [m["out_dir"] for m in messages if m["reason"] == "build-script-executed"][-1]
    listed = run(["nm", "-g", "--defined-only", *Path(out).glob("gpu-build/*.a")], folder)
    names = sorted(set(re.findall(r" T ([^_]\w*)", listed)))
    declarations = "".join(f"fn {name}();" for name in names)
    uses = "".join(f"std::hint::black_box({name} as *const ());" for name in names)
    source = f'use mistralrs_quant as _; extern "C" {{ {declarations} }} fn main() {{ {uses} }}'
    (folder / "src/main.rs").write_text(source)
    manifest = folder / "Cargo.toml"
    manifest.write_text(manifest.read_text() + '\n[[bin]]\nname = "program"\npath = "src/main.rs"\n')
    program = [json.loads(line).get("executable") for line in run(BUILD, folder, **env).splitlines()][-2]
    run([program], folder)
    return sorted(line.split(maxsplit=2)[-1] for line in run(["nm", program], folder).splitlines())


def compare(folder: Path, temp: Path) -> None:
    """`folder` holds the port."""
    uploads = temp / "uploads"
    server = ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(SimpleHTTPRequestHandler, directory=uploads))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    keys = f'prebuilt = "prebuilt"\nprebuilt-platforms = ["{TRIPLE}"]\nprebuilt-url = "http://127.0.0.1:{server.server_port}"\n'
    path = f'path = "{REPOSITORY}"\n'
    table = "[package.metadata.gpu-build]\n"
    manifest = folder / "Cargo.toml"
    manifest.write_text(manifest.read_text().replace(table, table + keys).replace(path, path + 'version = "0.1"\n'))
    for reserved in ["Cargo.toml.orig", ".cargo_vcs_info.json"]:
        (folder / reserved).unlink(missing_ok=True)

    cold = script_seconds(folder, GPU_BUILD_PREBUILT="off")
    run([COMMAND, "prebuild", "--features=cuda", "--upload-dir", uploads], folder)
    run(["cargo", "package", "--no-verify", "--allow-dirty", "--exclude-lockfile", "--target-dir", temp], folder)
    crate = temp / "package/mistralrs-quant-0.8.1.crate"
    run(["tar", "xf", crate], temp)
    packaged = temp / crate.stem
    manifest = packaged / "Cargo.toml"
    dependency = "[build-dependencies.gpu-build]\n"
    manifest.write_text(manifest.read_text().replace(dependency, dependency + path) + "\n[workspace]\n")
    (packaged / "Cargo.lock").write_text((folder / "Cargo.lock").read_text())

    user = {"GPU_BUILD_HOME": str(temp / "home"), "NVCC": "/absent", "CXX": "/absent"}
    run([COMMAND, "toolkit", "install", "13.0", "--runtime-only"], temp, **user)
    served = script_seconds(packaged, **user)
    ours = program_symbols(packaged, **user)
    theirs = program_symbols(folder, GPU_BUILD_PREBUILT="off")
    hosted = sum(file.stat().st_size for file in uploads.iterdir())
    print(f"The crate takes {crate.stat().st_size} B, and the hosted files {hosted} B")
    print(f"CPU time of the script: {cold:.1f} s compiled, {served:.2f} s prebuilt ({served / cold:.2%})")
    if ours != theirs:
        sys.exit(f"These symbols differ: {set(ours) ^ set(theirs)}")
    print(f"The programs have the same {len(ours)} symbols")


if __name__ == "__main__":
    subprocess.run(["cargo", "build"], cwd=REPOSITORY, check=True)
    port = without_rust(copy_crate("mistralrs-quant", "0.8.1", WORK / "quant-prebuilt"))
    metadata = "compress = true\n" + (HERE / "mistralrs-quant/metadata.toml").read_text()
    swap(port, (HERE / "mistralrs-quant/build.rs.in").read_text(), metadata, ["cudaforge"], "80")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.update(CARGO_TARGET_DIR=str(WORK / "build"), GPU_BUILD_CACHE=f"{scratch}/cache")
        compare(port, Path(scratch))

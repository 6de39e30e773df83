#!/usr/bin/env python3
"""A cuBLAS call through a lazy stub against a linked one: the medians of one program that has both.

It needs a toolkit with cuBLAS. Without a GPU, it measures only the function that needs none.
"""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

SOURCES: Path = Path(__file__).resolve().parent / "lazy"
REPOSITORY: Path = SOURCES.parents[2]
# The loops are C++, which is optimised in every profile.
MANIFEST: str = f"""[package]
name = "lazy-calls"
edition = "2024"
[workspace]
[build-dependencies]
gpu-build = {{ path = '{REPOSITORY}', default-features = false }}
[package.metadata.gpu-build]
archs = "80"
output = "static-lib"
kernels.lazy = {{ sources = "calls.cpp", defines = "LOOPS=lazy_loops", lazy-libs = "cublas" }}
kernels.linked = {{ sources = "calls.cpp", defines = "LOOPS=linked_loops", libs = "cublas" }}
"""


def main() -> None:
    with tempfile.TemporaryDirectory() as temp:
        crate = Path(temp)
        (crate / "src").mkdir()
        (crate / "Cargo.toml").write_text(MANIFEST)
        (crate / "build.rs").write_text("fn main() { gpu_build::run(); }")
        shutil.copy(REPOSITORY / "Cargo.lock", crate)
        shutil.copy(SOURCES / "calls.cpp", crate)
        shutil.copy(SOURCES / "main.rs.in", crate / "src/main.rs")
        env = {**os.environ, "CARGO_TARGET_DIR": str(REPOSITORY / "target/tmp/crates")}
        subprocess.run(["cargo", "run", "-q"], cwd=crate, env=env, check=True)


if __name__ == "__main__":
    main()

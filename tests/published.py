"""Copies of published crates, for the scripts that try gpu-build on other people's code."""

import json
import shutil
import subprocess
import tempfile
from pathlib import Path

REPOSITORY: Path = Path(__file__).resolve().parent.parent


def copy_crate(name: str, version: str, to: Path) -> Path:
    """Downloads a crate through Cargo, without building it, and copies it to `to`."""
    with tempfile.TemporaryDirectory() as folder:
        manifest = Path(folder, "Cargo.toml")
        manifest.write_text(
            '[package]\nname = "fetch"\nedition = "2021"\n[lib]\npath = "lib.rs"\n'
            f'[dependencies]\n{name} = "={version}"\n'
        )
        command = ["cargo", "metadata", "--format-version=1", "--manifest-path", str(manifest)]
        packages = json.loads(subprocess.check_output(command))["packages"]
    source = next(Path(p["manifest_path"]).parent for p in packages if p["name"] == name)
    shutil.rmtree(to, ignore_errors=True)
    shutil.copytree(source, to)
    return to

"""The build backend for pip: it hands the work to `cargo xtask dist`."""

from __future__ import annotations

import re
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path


def build_wheel(wheel_directory: str, config_settings: object = None, metadata_directory: object = None) -> str:
    """Builds the wheel into a folder, and gives its name."""
    if shutil.which("cargo") is None:
        raise SystemExit("Building Striate needs Rust's cargo. Install Rust, or install Striate from a wheel.")
    with tempfile.TemporaryDirectory() as out:
        subprocess.run(["cargo", "xtask", "dist", "--out", out], check=True)
        wheel = next(Path(out).glob("*.whl"))
        shutil.move(str(wheel), wheel_directory)
    return wheel.name


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    """Packs the source tree, without what was built in it, into a folder, and gives the archive's name."""
    version = re.findall(r'^version = "(.*)"', Path("Cargo.toml").read_text(), re.MULTILINE)[0]
    release = f"striate-{version}"
    with tempfile.TemporaryDirectory() as scratch:
        info = Path(scratch, "PKG-INFO")
        info.write_text(f"Metadata-Version: 2.2\nName: striate\nVersion: {version}\n")
        with tarfile.open(Path(sdist_directory, f"{release}.tar.gz"), "w:gz") as archive:
            for entry in [info, *sorted(Path().iterdir())]:
                if entry is info or entry.name not in {".git", "dist", "target", "PKG-INFO"}:
                    archive.add(entry, f"{release}/{entry.name}")
    return f"{release}.tar.gz"

"""scikit-build-core, and then auditwheel, so that every wheel carries the libraries it needs.

auditwheel renames the libraries that it copies in, so they cannot clash with a framework's. Ours
are in the wheel already, and keep their sonames.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from scikit_build_core import build
from scikit_build_core.build import (
    build_sdist,
    get_requires_for_build_sdist,
    get_requires_for_build_wheel,
)

__all__ = [
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_sdist",
    "get_requires_for_build_wheel",
]


def build_wheel(
    wheel_directory: str,
    config_settings: dict[str, Any] | None = None,
    metadata_directory: str | None = None,
) -> str:
    # CMake's own choice, not the one that Python was built with, lets ccache reuse make's objects.
    if shutil.which("c++"):
        os.environ.setdefault("CXX", "c++")
    with tempfile.TemporaryDirectory() as scratch:
        plain = Path(scratch) / build.build_wheel(scratch, config_settings, metadata_directory)
        repaired = Path(scratch) / "repaired"
        repair = [sys.executable, "-m", "auditwheel", "repair", "--wheel-dir", str(repaired)]
        subprocess.run([*repair, str(plain)], check=True)
        [wheel] = repaired.iterdir()
        shutil.move(wheel, Path(wheel_directory) / wheel.name)
        return wheel.name

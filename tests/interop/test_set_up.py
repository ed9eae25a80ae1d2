"""The set-up names what it needs, and leans on nothing that happens to be installed."""

import ast
import importlib.metadata
import os
import re
import subprocess
import sys

from support.programs import ROOT


def test_each_python_module_that_is_imported_is_pinned():
    listing = ["git", "ls-files", "--cached", "--others", "--exclude-standard", "*.py"]
    names = subprocess.check_output(listing, cwd=ROOT, text=True).split()
    paths = [ROOT / name for name in names if (ROOT / name).is_file()]
    imported = set()
    for node in (node for path in paths for node in ast.walk(ast.parse(path.read_text()))):
        if isinstance(node, ast.Import):
            imported |= {alias.name.split(".")[0] for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and node.level == 0:
            imported.add(node.module.split(".")[0])
    ours = {name for path in paths for name in (path.stem, path.parent.name)}

    pinned = set(re.findall(r"(?m)^([\w-]+)==", (ROOT / "requirements-dev.txt").read_text()))
    providers = importlib.metadata.packages_distributions()
    assert {
        module
        for module in imported - ours - sys.stdlib_module_names
        if not any(each.replace("_", "-") in pinned for each in providers.get(module, []))
    } == set()


def test_packages_are_chosen_after_the_lists_are_updated(tmp_path):
    """On a made-up system that has no package, and no lists until it is told to fetch them."""
    programs = {
        "apt-cache": "test -e lists",
        "apt-get": 'if [ "$1" = update ]; then touch lists; else echo "$@" >asked; fi',
        "dpkg-query": "false",
        "sudo": 'exec "$@"',
    }
    for name, body in programs.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    env = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    subprocess.check_output(
        [ROOT / "scripts/install-packages", "build", "lint"], cwd=tmp_path, env=env
    )
    assert {"clang-tidy-22", "make"} <= set((tmp_path / "asked").read_text().split())

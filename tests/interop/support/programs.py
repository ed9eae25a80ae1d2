"""Where the built programs are, and how to run them."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
BUILD = ROOT / "build"
BIN = BUILD / "bin"
CORPUS = ROOT.parent / "shared" / "corpus"
PLANTED = ROOT.parent / "shared" / "planted"

needs_planted = pytest.mark.skipif(
    not PLANTED.is_dir(), reason="the traces with planted faults are not beside the checkout"
)
needs_corpus = pytest.mark.skipif(
    not CORPUS.is_dir(), reason="the corpus of recorded files is not beside the checkout"
)


@dataclass(frozen=True)
class Scenario:
    directory: Path
    span_times: list
    """(start_ns, duration_ns) of each finished span, sorted."""


def run(*arguments, **options):
    return subprocess.run(
        [BIN / "stepscope", *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
        **options,
    )


def stepscope(*arguments, **options):
    """The output of a command that must succeed."""
    done = run(*arguments, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def stepscope_json(*arguments, **options):
    return json.loads(stepscope(*arguments, "--format", "json", **options))


def error_of(*arguments, **options):
    """The message of a command that must fail."""
    done = run(*arguments, **options)
    assert done.returncode == 2, done.stdout + done.stderr
    return done.stderr

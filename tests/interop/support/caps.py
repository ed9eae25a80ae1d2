"""Runs things under a cap on memory and CPU time, so that a cost with no bound fails a test."""

import functools
import inspect
import os
import subprocess
import sys
from pathlib import Path

from support.programs import BIN

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
MEMORY = GIB
CPU_SECONDS = 30


def prefix(memory=MEMORY):
    """The words to put before a command. Memory that is reserved and not yet used counts too."""
    return ["prlimit", f"--data={memory}", f"--cpu={CPU_SECONDS}", "--core=0", "--"]


def run(*command, memory=MEMORY, **options):
    """A process that must end by itself, and not by a signal."""
    done = subprocess.run(
        [*prefix(memory), *map(str, command)],
        capture_output=True,
        text=True,
        timeout=600,
        check=False,
        **options,
    )
    assert done.returncode >= 0, f"killed by signal {-done.returncode}\n{done.stderr}"
    return done


def accepted(*arguments, **options):
    """The output of a stepscope command that must succeed."""
    done = run(BIN / "stepscope", *arguments, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def refused(*arguments, **options):
    """The message of a stepscope command that must fail."""
    done = run(BIN / "stepscope", *arguments, **options)
    assert done.returncode == 2, done.stdout[:1000] + done.stderr
    return done.stderr


def in_capped_python(test=None, *, memory=MEMORY):
    """Has a test run in a Python process of its own. Its arguments must survive repr()."""
    if test is None:
        return functools.partial(in_capped_python, memory=memory)

    @functools.wraps(test)
    def start(**arguments):
        module = Path(inspect.getfile(test))
        call = f"import {module.stem} as tests; tests.{test.__name__}.__wrapped__(**{arguments!r})"
        # Each of OpenBLAS's threads reserves memory.
        env = os.environ | {"PYTHONPATH": str(module.parent), "OPENBLAS_NUM_THREADS": "1"}
        done = run(sys.executable, "-c", call, memory=memory, env=env)
        assert done.returncode == 0, done.stderr

    return start

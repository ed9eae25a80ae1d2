"""Python programs that need a process of their own."""

import subprocess
import sys
import textwrap
from pathlib import Path

COMMAND = Path(sys.executable).with_name("stepscope")


def run_script(source, *before, python=sys.executable):
    """Its output. It must end well, and is run from a file, after the words of `before`."""
    path = Path("script.py")
    path.write_text(textwrap.dedent(source))
    command = [*map(str, before), python, path]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout

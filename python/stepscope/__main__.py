"""The `stepscope` command, which is a native program inside the package."""

import os
import signal
import sys
from typing import NoReturn

__all__ = ["main"]


def main() -> NoReturn:
    # Python ignores these, and the program and its children would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    program = os.path.join(os.path.dirname(__file__), "bin", "stepscope")
    os.execv(program, ["stepscope", *sys.argv[1:]])


if __name__ == "__main__":
    main()

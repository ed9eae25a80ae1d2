"""Processes that serve, for as long as a test needs them."""

import contextlib
import json
import socket
import subprocess
import time
from dataclasses import dataclass

from support.programs import BIN


@dataclass(frozen=True)
class Job:
    grpc: str
    metrics: str
    process: subprocess.Popen


@contextlib.contextmanager
def running(*command, **options):
    """A process with pipes, which is killed at the end if it still runs."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(list(map(str, command)), **pipes | options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def job(**options):
    """programs/job.cc, stepping every 2 ms with its known metrics."""
    with running(BIN / "job", "serve", **options) as process:
        yield Job(*process.stdout.readline().split(), process)


@contextlib.contextmanager
def served(*arguments, **options):
    """A command that is given --serve."""
    with running(BIN / "stepscope", *arguments, "--format", "json", **options) as process:
        addresses = json.loads(process.stdout.readline())
        yield Job(addresses["grpc_address"], addresses["metrics_address"], process)


@contextlib.contextmanager
def refusing_address():
    """An address that refuses connections. Its port is held, so that no other test can get it."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


def eventually(value, seconds=60):
    """The first true result of value()."""
    end = time.monotonic() + seconds
    while not (result := value()):
        assert time.monotonic() < end, "it did not happen in time"
        time.sleep(0.05)
    return result

import contextlib
import signal

import pytest

import stepscope


@pytest.fixture(autouse=True)
def in_an_empty_directory_with_no_session(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    with contextlib.suppress(stepscope.errors.ProfilerNotRunningError):
        stepscope.profiler.stop()


@pytest.fixture(autouse=True)
def with_ctrl_c():
    """A shell starts a job in the background with SIGINT ignored, and Python leaves it so."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)

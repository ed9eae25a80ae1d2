"""The core and the server in one process with other copies of gRPC and protobuf."""

import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from support.frameworks import USES
from support.programs import BUILD


def must_pass(*command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("ours_first", [True, False], ids=["ours first", "theirs first"])
@pytest.mark.parametrize("framework", USES)
def test_in_python(framework, ours_first):
    library = str(BUILD / "lib/libjob.so")
    ours = f"import ctypes; assert ctypes.CDLL({library!r}).CaptureFromSelf() == 0"
    order = [ours, USES[framework]] if ours_first else [USES[framework], ours]
    must_pass(sys.executable, "-c", "\n".join(order * 2))


@pytest.mark.parametrize("ours_first", [True, False], ids=["ours first", "theirs first"])
def test_linked_with_libtensorflow_framework(ours_first, tmp_path):
    tensorflow = Path(find_spec("tensorflow").origin).parent
    (tmp_path / "main.cc").write_text(
        """extern "C" int CaptureFromSelf();
           extern "C" void* TF_NewStatus();
           int main() { return TF_NewStatus() == nullptr || CaptureFromSelf(); }"""
    )
    ours = [
        BUILD / "lib" / name for name in ("libjob.so", "libstepscope-server.so", "libstepscope.so")
    ]
    theirs = [tensorflow / "libtensorflow_framework.so.2"]
    libraries = ours + theirs if ours_first else theirs + ours
    rpath = f"-Wl,--no-as-needed,-rpath,{BUILD / 'lib'}:{tensorflow}"
    must_pass("c++", tmp_path / "main.cc", "-o", tmp_path / "main", rpath, *libraries)
    must_pass(tmp_path / "main")


def test_the_server_needs_no_shared_grpc_or_protobuf():
    needed = subprocess.check_output(["ldd", BUILD / "lib/libstepscope-server.so"], text=True)
    assert "libstepscope.so" in needed
    assert not [name for name in ("grpc", "libgpr", "protobuf") if name in needed]

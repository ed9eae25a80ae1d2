"""The installed copy, used as another project would use it."""

import os
import re
import shutil
import subprocess

import pytest
from support import xprof_tools
from support.programs import BUILD, ROOT

EXAMPLE = ROOT / "examples" / "quickstart"
STRICT = ["-std=c99", "-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Werror"]


def output(*command, **options):
    return subprocess.check_output(list(map(str, command)), text=True, **options)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """Moved after installing, so that no absolute path can help."""
    directory = tmp_path_factory.mktemp("install")
    output("cmake", "--install", BUILD, "--prefix", directory / "first")
    return (directory / "first").rename(directory / "moved")


@pytest.fixture(scope="module")
def libdir(prefix):
    return next(prefix.rglob("libstepscope.so")).parent


def test_the_example_builds_with_find_package(prefix, tmp_path):
    source = shutil.copytree(EXAMPLE, tmp_path / "source")
    output("cmake", "-G", "Ninja", "-S", source, "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}")
    output("cmake", "--build", tmp_path)
    output(tmp_path / "quickstart", tmp_path / "logs")
    assert len(xprof_tools.steps(tmp_path / "logs")) == 5
    assert xprof_tools.op_stats(tmp_path / "logs")["dense1"]["occurrences"] == 5


def test_the_c_example_builds_as_strict_c99_with_pkg_config(libdir, tmp_path):
    env = os.environ | {"PKG_CONFIG_PATH": str(libdir / "pkgconfig")}
    found = output("pkg-config", "--cflags", "--libs", "stepscope", env=env).split()
    flags = [*STRICT, "-Wstrict-prototypes", f"-Wl,-rpath,{libdir}", *found]
    output("cc", ROOT / "examples/c/example.c", "-o", tmp_path / "example", *flags)
    assert "app_rows_total 160" in output(tmp_path / "example", tmp_path / "run.json")
    assert '"forward"' in (tmp_path / "run.json").read_text()


def test_the_command_finds_its_libraries(prefix, tmp_path):
    assert "1 step" in output(prefix / "bin/stepscope", "demo", "--steps", 1, cwd=tmp_path)
    assert str(BUILD) not in output("ldd", prefix / "bin/stepscope")


def test_the_core_links_nothing_that_could_clash_with_a_framework(libdir):
    needed = re.findall(r"NEEDED\s+([\w+-]+)", output("objdump", "-p", libdir / "libstepscope.so"))
    assert {name for name in needed if not name.startswith("ld-")} <= {
        "libc",
        "libgcc_s",
        "libm",
        "libstdc++",
        "libz",
    }


def test_the_libraries_export_only_our_symbols(libdir):
    for library in libdir.glob("libstepscope*.so"):
        symbols = output("nm", "-DCj", "--defined-only", library).splitlines()
        assert symbols
        if library.name == "libstepscope-inject.so":
            assert sorted(symbols) == ["InitializeInjection", "InitializeInjectionNvtx2"]
            continue

        assert [
            name
            for name in symbols
            if not re.search("stepscope::|^stepscope_", name) or "::proto::" in name
        ] == []

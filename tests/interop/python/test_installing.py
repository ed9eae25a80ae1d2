"""Each way of installing, outside the checkout, and then the main job."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.manual import PAGES
from support.programs import ROOT
from support.scripts import COMMAND, run_script

import stepscope

EXTENSION = """
#include <stepscope/span.h>
extern "C" void Work() { STEPSCOPE_SPAN("native"); }
"""


def output(*command, **options):
    return subprocess.check_output(list(map(str, command)), text=True, **options)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A git repository of the files as they are now."""
    directory = tmp_path_factory.mktemp("repository")
    for name in output("git", "ls-files", "-z", "-co", "--exclude-standard", cwd=ROOT).split("\0"):
        if (ROOT / name).is_file():
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(ROOT / name, directory / name)
    git = ["git", "-C", directory, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in [
        ["init", "-qb", "main"],
        ["add", "."],
        ["commit", "-qm", "All", "--no-gpg-sign"],
    ]:
        output(*git, *command)
    return directory


def install_and_use(*what):
    """Into a new environment, which has nothing else, not even NumPy."""
    output(sys.executable, "-m", "venv", "--without-pip", "env")
    python = Path("env/bin/python").absolute()
    # With the flags of the build that is here already, ccache has the objects.
    env = os.environ | {"CMAKE_ARGS": os.environ.get("CMAKE_FLAGS", "")}
    output(sys.executable, "-m", "pip", "--python", python, "install", "--quiet", *what, env=env)
    [sample] = PAGES["README"].blocks_in("python")
    assert "steps of train" in run_script(sample.text, python=python)
    assert "forward" in output("env/bin/stepscope", "report", "run.json")
    assert "3 steps" in output("env/bin/stepscope", "demo", "--steps", 3)
    assert output("env/bin/stepscope", "--version") == f"stepscope {stepscope.__version__}\n"
    assert "'forward'" in output(python, "-c", "import stepscope as s; print(s.load('run.json'))")


def test_the_wheel_carries_the_libraries_that_it_needs():
    [wheel] = (ROOT / "dist").glob("stepscope-*.whl")
    install_and_use("--no-index", wheel)
    [package] = Path("env").absolute().glob("lib/*/site-packages/stepscope")
    found = output("ldd", package / "bin/stepscope", *package.glob("*.so"))
    from_the_system = {
        name
        for name, path in re.findall(r"(\S+?)\.so\S* => (\S+)", found)
        if not path.startswith(str(package.parent))
    }
    assert from_the_system <= {"libc", "libgcc_s", "libm", "libstdc++", "libz"}


def test_pip_installs_from_git(repository):
    install_and_use(f"git+file://{repository}")


@pytest.mark.parametrize("how", ["cmake", "flags"])
def test_an_extension_records_into_pythons_session(how):
    Path("extension.cc").write_text(EXTENSION)
    if how == "cmake":
        Path("CMakeLists.txt").write_text("""
            cmake_minimum_required(VERSION 3.16)
            project(extension CXX)
            find_package(stepscope REQUIRED)
            add_library(extension MODULE extension.cc)
            target_link_libraries(extension PRIVATE stepscope::stepscope)""")
        output("cmake", "-GNinja", ".", f"-Dstepscope_DIR={stepscope.cmake_dir()}")
        output("ninja")
    else:
        flags = [f"-I{stepscope.include_dir()}", f"-L{stepscope.library_dir()}", "-lstepscope"]
        output("c++", "-shared", "-fPIC", "extension.cc", "-o", "libextension.so", *flags)
    # With no path to the library, it is found by its soname once the package has loaded it.
    imports = ["import ctypes; extension = ctypes.CDLL('./libextension.so')", "import stepscope"]
    printed = run_script(f"""
        {"; ".join(imports if how == "cmake" else imports[::-1])}
        with stepscope.profiler.Profile() as profile, stepscope.span("python"):
            extension.Work()
        spans = profile.trace.spans()
        print(*spans["name"], *spans["depth"])
    """)
    assert printed == "python native 0 1\n"


def test_fetch_content_builds_the_core_with_no_heavy_dependency(repository):
    shutil.copy(ROOT / "examples/c/example.c", ".")
    [sample] = PAGES["building"].blocks_in("cmake")
    Path("CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.22)
        project(app C CXX)
        add_executable(app example.c)
        install(TARGETS app)
        {sample.text.replace("<url>", f"file://{repository}")}""")
    absent = "CLI11 CUDAToolkit Eigen3 fmt nlohmann_json PkgConfig Protobuf simdjson StaticGrpc"
    without = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in absent.split()]

    def installed_with(option, prefix):
        """The objects are the same for every option, so only the first call compiles."""
        output("cmake", "-GNinja", "--no-warn-unused-cli", "-B", "build", option, *without)
        output("cmake", "--build", "build")
        output("cmake", "--install", "build", "--prefix", Path(prefix).absolute())
        return {path.name for path in Path(prefix).rglob("*") if path.is_file()}

    assert installed_with("-Wno-dev", "default") == {"app"}
    assert "app_rows_total 160" in output("build/app", "run.json")
    assert "5 steps" in output(COMMAND, "report", "run.json")

    assert installed_with("-DSTEPSCOPE_STATIC=ON", "static") == {"app"}
    assert "stepscope" not in output("ldd", "static/bin/app")
    # The program never calls the flight recorder, which the linker must keep all the same.
    env = os.environ | {"STEPSCOPE_FLIGHT_PATH": "ring"}
    assert "app_rows_total 160" in output("static/bin/app", "run.json", env=env)
    assert "5 steps" in output(COMMAND, "report", "ring")

    assert {"app", "libstepscope.so", "span.h"} <= installed_with("-DSTEPSCOPE_INSTALL=ON", "all")


def test_the_changelog_has_this_version():
    assert f"\n## {stepscope.__version__}\n" in (ROOT / "CHANGELOG.md").read_text()

"""Who may include what, and where a folder's names are."""

import re
import subprocess

import pytest
from support.programs import ROOT

# The table of folders in the docs is the rule.
TABLE = re.findall(r"^\| (\d) \|(.*?)\|", (ROOT / "docs/architecture.md").read_text(), re.M)
ROWS = {folder: int(row) for row, cell in TABLE for folder in re.findall(r"`(\w+)/`", cell)}

PUBLIC = {f"stepscope/{path.name}": path for path in ROOT.glob("*/include/stepscope/*.h")}

# The C++ library's own headers have no ending.
STANDARD = re.compile(r"[a-z_]+|std(bool|def|int)\.h")


def includes(path):
    return re.findall(r'^\s*#\s*include\s*([<"])(.+?)[>"]', path.read_text(), re.M)


def folder_of(header):
    """Of a header of ours as it is included. It has no row if the header is someone else's."""
    return PUBLIC[header].relative_to(ROOT).parts[0] if header in PUBLIC else header.split("/")[0]


def test_each_folder_that_is_built_has_a_row():
    built = {path.parent.name for path in ROOT.glob("*/CMakeLists.txt")}
    assert built - {"benchmarks", "examples", "tests"} == ROWS.keys()


@pytest.mark.parametrize("folder", ROWS)
def test_a_folder_includes_only_itself_and_those_below(folder):
    allowed = {folder} | {other for other, row in ROWS.items() if row < ROWS[folder]}
    sources = [path for path in (ROOT / folder).rglob("*") if path.suffix in (".h", ".cc", ".in")]
    assert sources
    assert not [
        f"{path.relative_to(ROOT)} includes {header}"
        for path in sources
        for bracket, header in includes(path)
        if (bracket == '"' or folder_of(header) in ROWS) and folder_of(header) not in allowed
    ]


def test_a_public_header_includes_only_public_and_standard_ones():
    assert PUBLIC
    assert not [
        f"{name} includes {header}"
        for name, path in PUBLIC.items()
        for _, header in includes(path)
        if header not in PUBLIC and not STANDARD.fullmatch(header)
    ]


@pytest.mark.parametrize("folder", ROWS)
def test_a_folder_defines_names_only_in_its_own_internal_namespace(folder):
    """A public header may declare a lower folder's type that it only points to."""
    sources = [path for path in (ROOT / folder).rglob("*") if path.suffix in (".h", ".cc", ".in")]
    block = re.compile(r"^namespace (?:stepscope::)?internal(\S*) \{$(.*?)^\}", re.M | re.S)
    assert not [
        f"{path.relative_to(ROOT)} opens internal{inner}"
        for path in sources
        for inner, body in block.findall(path.read_text())
        if not f"{inner}::".startswith(f"::{folder}::")
        if not re.fullmatch(r"(\s|(struct|class) \w+;)*", body)
    ]


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ('#include "low/shared.h"', None),
        ("#include <stepscope/low.h>", None),
        ("#include <vector>", None),
        ('#include "low/private.h"', "which low/ does not share"),
        ("#  include <low/private.h>  // why", "which low/ does not share"),
        ('#include "beside/shared.h"', "top/ does not use beside/"),
        ('#include "stepscope/beside.h"', "top/ does not use beside/"),
        ('#include "../low/private.h"', "top/ does not use ../"),
    ],
)
def test_the_build_refuses_a_header_that_a_folder_may_not_use(line, problem, tmp_path):
    files = {
        "low/include/stepscope/low.h": "",
        "beside/include/stepscope/beside.h": "",
        "top/deep/code.cc": f"{line}\n",
        "rules": """declare_folder(low "" "other.h;shared.h")
                    declare_folder(middle "low" "")
                    declare_folder(beside "" "shared.h")
                    declare_folder(top "middle" "")""",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    script = ROOT / "cmake/CheckIncludes.cmake"
    command = ["cmake", f"-DROOT={tmp_path}", f"-DRULES={tmp_path}/rules", "-P", script]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode != 0) == bool(problem), done.stderr
    assert (problem or "") in " ".join(done.stderr.split())


def test_only_one_file_registers_fork_handlers():
    sources = [path for folder in ROWS for path in (ROOT / folder).rglob("*.cc")]
    registering = [path for path in sources if "pthread_atfork" in path.read_text()]
    assert registering == [ROOT / "base/forks.cc"]

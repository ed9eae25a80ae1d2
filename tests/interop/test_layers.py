"""Who may include what. All headers are on every include path, so the build does not check it."""

import re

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

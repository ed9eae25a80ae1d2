"""The links, files, flags, variables and C++ names that the manual names all exist."""

import functools
import re
import subprocess

import pytest
from support.manual import PAGES
from support.programs import ROOT, stepscope

FOREIGN_FLAGS = {"--exclude", "--install"}  # auditwheel's and CMake's

each_page = pytest.mark.parametrize("page", PAGES.values(), ids=PAGES.keys())


@functools.cache
def files():
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    names = subprocess.check_output(listing, cwd=ROOT, text=True).split("\0")
    return [name for name in names if (ROOT / name).is_file()]


@functools.cache
def words_in(pattern):
    """Of the files whose paths match, other than the manual and this test."""
    names = [name for name in files() if re.search(pattern, name)]
    names = [name for name in names if not re.search(r"\.md$|test_docs|/manual", name)]
    texts = ((ROOT / name).read_text(errors="ignore") for name in names)
    return {word for text in texts for word in re.findall(r"\w+", text)}


@functools.cache
def flags_by_command():
    commands = re.findall(r"(?m)^  ([a-z]+) ", stepscope("--help"))
    assert "report" in commands
    return {each: set(flags_in(stepscope(each, "--help"))) for each in commands}


def flags_in(text):
    return re.findall(r"(?<![\w-])--[a-z][\w-]*", text)


def code_of(page):
    """Its spans of code and its commands, some of which test_docs.py cannot run."""
    commands = [line for block in page.blocks_in("sh", "console") for line, _ in block.commands()]
    return page.code_spans + commands


@each_page
def test_links_resolve(page):
    for link in page.links:
        if link.startswith("https://"):
            continue
        path, _, anchor = link.partition("#")
        target = (page.path.parent / path).resolve() if path else page.path
        assert target.exists(), link
        assert not anchor or anchor in PAGES[target.stem].anchors, link


def test_the_readme_leads_to_every_page():
    linked = {(ROOT / link.partition("#")[0]).stem for link in PAGES["README"].links}
    assert set(PAGES) - linked == {"README"}


@each_page
def test_files_exist(page):
    tops = "|".join({re.escape(name.split("/")[0]) for name in files() if "/" in name})
    source = r"[\w/.-]+\.(?:h|cc|cu|txt)\b"
    path = re.compile(rf"(?<![\w/.-])((?:{tops})/[\w/.-]*|{source})")
    named = {name for code in code_of(page) for name in path.findall(code)} - {"main.cc"}
    # Documents name a file by its whole path or by the end of it.
    present = "".join(f"/{name}/\n" for name in files())
    assert {name for name in named if f"/{name.rstrip('/')}/" not in present} == set()


@each_page
def test_flags_exist(page):
    ours = flags_by_command()
    scripts = [name for name in files() if re.match(r"(scripts|benchmarks|examples)/.*\.py", name)]
    anywhere = FOREIGN_FLAGS.union(*ours.values())
    anywhere.update(*(flags_in((ROOT / name).read_text()) for name in scripts))
    for code in page.code_spans:
        command = code.removeprefix("stepscope ").split()[0]
        assert set(flags_in(code)) <= ours.get(command, anywhere), code


@each_page
def test_make_targets_exist(page):
    targets = re.findall(r"(?m)^([a-z-]+):", (ROOT / "Makefile").read_text())
    named = {name for code in code_of(page) for name in re.findall(r"^make ([a-z-]+)", code)}
    assert named <= set(targets)


@each_page
def test_our_variables_are_read(page):
    """Those of the environment and of CMake, and macros."""
    named = set(re.findall(r"\bSTEPSCOPE_\w+", page.path.read_text()))
    assert named - words_in(".") == set()


@each_page
def test_the_cxx_names_are_public(page):
    """Calls, and names with `::` in them."""
    cxx = re.compile(r"\b([A-Z][a-z]\w+)(?:\(|::(\w+))|stepscope::([A-Z]\w+)")
    named = {name for code in page.code_spans for found in cxx.findall(code) for name in found}
    where = "." if page is PAGES["architecture"] else "/include/|^python/stepscope/"
    assert named - words_in(where) - {""} == set()

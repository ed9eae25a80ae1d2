"""The manual is true: its samples run as they are shown, and what it names exists.

Each page runs in a directory of its own, which has the files of support/manual_inputs.py.

| Language  | The block is                                                                 |
| `sh`      | Commands, one a line                                                         |
| `console` | Commands after `$ `, each followed by lines of its output                    |
| `c`       | A program                                                                    |
| `cpp`     | A program if it has a `main`, or else statements that continue the page's     |
| `python`  | Statements that continue the page's                                          |

Anything else must be in NOT_RUN.
"""

import contextlib
import functools
import json
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys

import pytest
from support import jobs, manual_inputs
from support.manual import PAGES
from support.programs import BUILD

# A whole command, or the start of a block in another language, and why it is not run here.
NOT_RUN = {
    r"make( [\w=/.-]+)*": "it builds or tests the project, which is how this test came to run",
    r"scripts/install-packages [a-z ]+": "it changes the system, and `make test` has run it",
    r"\.venv/bin/pytest [\w/.]+": "`make test` runs those tests",
    r"scripts/check_gpu.py \w+": "test_gpu.py runs it",
    r"python3 -m venv \S+|source \S+|pip install \.": "python/test_installing.py installs with pip",
    r"pip install tensorboard xprof": "requirements-dev.txt has both",
    r"tensorboard --logdir \S+": "it serves until it is stopped, and test_xprof.py looks at it",
    r"cmake -B build -Dstepscope_DIR=.*": "python/test_installing.py builds an extension so",
    r"include\(FetchContent\)": "python/test_installing.py builds this very block",
    r"your code, runtime/.*|\| header \|.*": "it is a diagram",
    r"\[stateful\] Name.*": "it is a grammar",
}

# What is changed in a command before it runs. No host but this one is ever named.
SUBSTITUTIONS = {
    r"^make demo$": "build/bin/stepscope demo --logdir build/demo",
    r"/dev/shm/": "./",
    r"\bpython ": f"{shlex.quote(sys.executable)} ",
    r"--watch": "--watch --count 1",
    r"--duration \d+s": "--duration 1s",
}

# Their output has measured times, so only its words are compared.
LIVE_PAGES = {"flight-recorder", "serving"}

STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Werror"]
LIBRARIES = ["stepscope-analysis", "stepscope-model", "stepscope-runtime", "stepscope-server"]


def is_excused(line):
    return any(re.fullmatch(pattern, line) for pattern in NOT_RUN)


def is_program(block):
    return block.language == "c" or (block.language == "cpp" and "int main(" in block.text)


def is_fragment(block):
    return block.language == "cpp" and not is_program(block)


class Terminal(contextlib.ExitStack):
    """A reader's shell. What it starts in the background ends with it."""

    def __init__(self, directory, home):
        super().__init__()
        self.directory = directory
        self.env = {name: value for name, value in os.environ.items() if "STEPSCOPE" not in name}
        self.env |= {"HOME": str(home), "COLUMNS": "100", "no_proxy": "*"}
        self._addresses = {}
        (directory / "build").mkdir()
        for name in ("bin", "cmake_install.cmake"):
            (directory / "build" / name).symlink_to(BUILD / name)

    def run(self, *command):
        """Its output and errors, as they came."""
        done = subprocess.run(
            list(map(str, command)),
            cwd=self.directory,
            env=self.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=300,
            check=False,
        )
        is_verdict = done.returncode == 1 and done.stdout.startswith("slower")
        assert done.returncode == 0 or is_verdict, f"{command}\n{done.stdout}"
        return done.stdout

    def type(self, line):
        for pattern, replacement in SUBSTITUTIONS.items():
            line = re.sub(pattern, replacement, line)
        if is_excused(line):
            return ""
        if line.startswith("export "):
            variables = self.run("bash", "-ec", f"{line}; env -0").split("\0")[:-1]
            self.env = dict(variable.split("=", 1) for variable in variables)
            return ""
        if line.endswith("&"):
            self._serve(line.removesuffix("&"))
            return ""
        assert "://" not in line, "only addresses that this test serves may be used"
        line = re.sub(r"[\w.-]+:\d{2,5}\b|\b90\d\d\b", self._stand_in, line)
        printed = self.run("bash", "-eo", "pipefail", "-c", line)
        for written in re.findall(r" (?:-o|--logdir|>) (\S+)", line):
            assert (self.directory / written).exists(), f"{line}\n{printed}"
        return printed

    def _serve(self, line):
        """Starts a server on free ports, which then stand for those that the line names."""
        ports = dict(re.findall(r"--(serve|metrics) (\d+)", line))
        assert ports, "only a server may run in the background"
        line = re.sub(r"--(serve|metrics) \d+", r"--\1 127.0.0.1:0", line)
        command = ["bash", "-c", f"exec env {line} --format json"]
        server = self.enter_context(jobs.running(*command, cwd=self.directory, env=self.env))
        bound = json.loads(server.stdout.readline())
        for flag, port in ports.items():
            address = bound["grpc_address" if flag == "serve" else "metrics_address"]
            self._addresses |= {port: address.rpartition(":")[2], f"localhost:{port}": address}

    def _stand_in(self, address):
        if address[0] not in self._addresses:
            assert re.match(r"host\d:", address[0]), f"nothing has been started at {address[0]}"
            self._addresses[address[0]] = self.enter_context(jobs.job()).grpc
        return self._addresses[address[0]]

    def compile(self, source, program, libraries, *flags):
        ask = functools.partial(self.run, "pkg-config", *libraries)
        found = ask("--cflags", "--libs").split()
        libdir = ask("--variable=libdir").split()[0]
        compiler = "cc" if source.endswith(".c") else "c++"
        self.run(compiler, source, "-o", program, *flags, *found, f"-Wl,-rpath,{libdir}")


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    directory = tmp_path_factory.mktemp("inputs")
    manual_inputs.write_all(directory)
    return directory


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The terminal of somebody who has installed stepscope as the README says."""
    [block] = [block for block in PAGES["README"].blocks if "cmake --install" in block.text]
    home = tmp_path_factory.mktemp("home")
    terminal = Terminal(home, home)
    for command, _ in block.commands():
        terminal.type(command)
    return terminal


def as_lambda(definition):
    return f"const auto {definition[1]} = []{definition[2]};"


@pytest.fixture(scope="module")
def fragments(installed):
    """One program for all pages, since each compilation takes seconds. It takes a page's name."""
    headers = [f"#include <stepscope/{name}>" for name in manual_inputs.CXX_CONTEXT_HEADERS]
    headers += [f"#include <{name}>" for name in ("fstream", "iostream", "string_view")]
    body = []
    for name, page in PAGES.items():
        blocks = list(filter(is_fragment, page.blocks))
        body += [f'if (page == "{name}") {{', manual_inputs.CXX_CONTEXTS.get(name, "")]
        for block in blocks:
            include = re.compile(r"^#include .*", re.MULTILINE)
            headers += include.findall(block.text)
            text = include.sub("", block.text)
            text = re.sub(r"(?ms)^void (\w+)(\(.*?^\})", as_lambda, text)
            path, line = block.where.split(":")
            # Each block is inside the one before, so it may use that one's names or hide them.
            body += ["{", f'#line {int(line) + 1} "{path}"', text]
        body.append("}" * (len(blocks) + 1))
    main = ["int main(int, char** argv) {", "const std::string_view page = argv[1];", *body, "}"]
    (installed.directory / "fragments.cc").write_text("\n".join(headers + main))
    installed.compile("fragments.cc", "fragments", LIBRARIES, "-std=c++20")
    return installed.directory / "fragments"


def run_program(terminal, block):
    """Leaves the source as main.c or main.cc, for the page's own commands."""
    source = "main.c" if block.language == "c" else "main.cc"
    (terminal.directory / source).write_text(block.text)
    if block.language == "c":
        library, flags = "stepscope", ["-std=c99", "-Wstrict-prototypes"]
    elif "<stepscope/session.h>" in block.text:
        library, flags = "stepscope-runtime", ["-std=c++20"]
    else:
        library = "stepscope-server" if "<stepscope/server.h>" in block.text else "stepscope"
        flags = ["-std=c++17"]
    terminal.compile(source, "program", [library], *flags, *STRICT)
    return terminal.run("./program")


def without_figures(line):
    line = line.replace(f" on {socket.gethostname()})", " on example)")
    return " ".join(re.sub(r"\d[\d.,]*( ([num]?s|[KMG]iB)\b)?", "N", line).split())


def assert_shows(printed, shown, normalize):
    """The lines that are shown are among those printed, in their order."""
    remaining = map(normalize, printed.splitlines())
    for line in shown:
        assert normalize(line) in remaining, f"this is shown:\n{line}\nbut it printed:\n{printed}"


@pytest.mark.parametrize("name", [name for name, page in PAGES.items() if page.blocks])
def test_the_samples_run(name, inputs, installed, request, tmp_path):
    page = PAGES[name]
    shutil.copytree(inputs, tmp_path, dirs_exist_ok=True)
    normalize = without_figures if name in LIVE_PAGES else str.rstrip
    with Terminal(tmp_path, tmp_path) as terminal:
        terminal.env = installed.env
        if any(map(is_fragment, page.blocks)):
            print(terminal.run(request.getfixturevalue("fragments"), name))
        if statements := [block.text for block in page.blocks_in("python")]:
            print(terminal.run(sys.executable, "-c", "\n".join(statements)))
        for block in page.blocks:
            print(f"--- {block.where}")
            if is_program(block):
                printed = run_program(terminal, block)
                print(printed)
                assert_shows(printed, re.findall(r"// prints: (.*)", block.text), normalize)
            elif block.language in ("sh", "console"):
                for command, shown in block.commands():
                    printed = terminal.type(command)
                    print(f"$ {command}\n{printed}")
                    assert_shows(printed, shown, normalize)
            elif block.language not in ("cpp", "python"):
                assert is_excused(block.text.splitlines()[0]), f"nothing runs {block.where}"


def test_every_excuse_is_needed():
    lines = []
    for page in PAGES.values():
        lines += [block.text.splitlines()[0] for block in page.blocks]
        lines += [line for block in page.blocks_in("sh", "console") for line, _ in block.commands()]
    assert [each for each in NOT_RUN if not any(re.fullmatch(each, line) for line in lines)] == []

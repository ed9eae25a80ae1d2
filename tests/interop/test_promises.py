"""What has been released keeps working. promises/ lists it, one promise to a line.

A header, or a name in C, C++ or Python, is promised only once the manual has shown it.
"""

import dis
import functools
import gzip
import inspect
import json
import os
import re
import subprocess
import sys
import typing
import urllib.error
import urllib.request
from pathlib import Path

import grpc
import numpy
import pytest
from support import events, headers, jobs, kineto, shown, wire
from support.programs import BIN, BUILD, ROOT, stepscope_json
from support.programs import stepscope as command
from support.text_graphs import FLOAT, dims, floats, node

import stepscope

LISTS = Path(__file__).parent / "promises"
SWITCH = "STEPSCOPE_PROMISES"
FAKE_WORKLOAD = BUILD / "lib/libfake_workload.so"

needs_gpu_build = pytest.mark.skipif(
    not FAKE_WORKLOAD.exists(), reason="built without the CUDA toolkit"
)


def check(name, found, lists=LISTS, *, offered=None, due=None):
    """Fails if a promised line is not among `found`, or a line that is `due` is not promised.

    With the switch at `add`, it promises what is `offered`. At `replace`, it also forgets the
    lines that are gone. By default all that is found is offered, and all that is offered is due.
    """
    path, found = lists / f"{name}.txt", set(found)
    offered = found if offered is None else found & set(offered)
    due = offered if due is None else offered & set(due)
    promised = set(path.read_text().splitlines()) if path.exists() else set()
    if switch := os.environ.get(SWITCH):
        promised = offered | (promised & found if switch == "replace" else promised)
        path.write_text("".join(f"{line}\n" for line in sorted(promised)))

    def fail_for(lines, problem):
        if lines:
            pytest.fail("\n  ".join([problem, *sorted(lines)]), pytrace=False)

    again = ".venv/bin/pytest tests/interop/test_promises.py"
    fail_for(
        promised - found,
        f"These are promised in {path.name}, and are gone. Users rely on them: bring them back. "
        f"(To break the promise, run {SWITCH}=replace {again})",
    )
    fail_for(
        due - promised,
        f"These are new. Make them private, or promise them with: {SWITCH}=add {again}",
    )


def test_the_switch_forgets_only_when_forced(tmp_path, monkeypatch):
    def listed_after(switch, found):
        monkeypatch.setenv(SWITCH, switch)
        check("list", found, tmp_path)
        return (tmp_path / "list.txt").read_text()

    assert listed_after("add", "ba") == "a\nb\n"
    with pytest.raises(pytest.fail.Exception, match=r"are new.*\n  c$"):
        listed_after("", "abc")
    for switch in ("", "add"):
        with pytest.raises(pytest.fail.Exception, match=r"are gone.*\n  b$"):
            listed_after(switch, "a")
    assert listed_after("replace", "a") == "a\n"


def test_only_what_is_offered_is_promised_and_it_stays_so(tmp_path, monkeypatch):
    for switch, offered in [("add", "a"), ("", "a"), ("replace", "")]:
        monkeypatch.setenv(SWITCH, switch)
        check("list", "ab", tmp_path, offered=offered)
        assert (tmp_path / "list.txt").read_text() == "a\n"
    monkeypatch.delenv(SWITCH)
    with pytest.raises(pytest.fail.Exception, match=r"are gone.*\n  a$"):
        check("list", "b", tmp_path, offered="")
    with pytest.raises(pytest.fail.Exception, match=r"are new.*\n  b$"):
        check("list", "abc", tmp_path, offered="bc", due="b")


# C and C++.


def test_a_name_is_shown_by_code_that_can_reach_it(tmp_path):
    (tmp_path / "a.h").write_text("""namespace stepscope {
        struct Result { int size; int spare; };
        struct Other { int size; };
        Result Measure();
        void Unlisted();
    }""")
    (tmp_path / "README.md").write_text("Unlisted is prose.\n\n```cpp\nMeasure().size;\n```\n")
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs/architecture.md").write_text("`Unlisted()` and `Other`")
    texts = shown.code_by_page(tmp_path, shown.CXX)
    names = shown.cxx_names(headers.public_names(tmp_path / "a.h"), texts)
    assert names == {"stepscope::Measure", "stepscope::Result::size"}


def test_headers():
    installed = Path(stepscope.include_dir())
    found = (str(path.relative_to(installed)) for path in installed.rglob("*.h"))
    check("headers", found, offered=shown.headers(shown.code_by_page(ROOT, shown.CXX)))


def test_names_in_headers():
    """A word may be in the manual by chance, so only a sample makes a name due, and no member."""
    declared = headers.names_under(ROOT)
    offered = shown.cxx_names(declared, shown.code_by_page(ROOT, shown.CXX))
    used = shown.cxx_names(declared, shown.code_by_page(ROOT, shown.CXX, only_samples=True))
    check("names", declared, offered=offered, due=[n for n in used if not shown.owners_of(n)])


def test_c_functions():
    """Other languages bind these by their symbols, so each is promised."""
    listing = ["nm", "-Dj", "--defined-only", BUILD / "lib/libstepscope.so"]
    symbols = subprocess.check_output(listing, text=True).split()
    check("c-functions", (symbol for symbol in symbols if symbol.startswith("stepscope_")))


# Python.


def parameters_of(name, function):
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):  # it is native
        return
    for place, each in enumerate(each for each in parameters if each.name != "self"):
        if each.kind == each.VAR_KEYWORD and "Unpack" in str(each.annotation):
            [options] = typing.get_args(typing.get_type_hints(function)[each.name])
            yield from (f"{name}({key}=)" for key in options.__annotations__)
        elif each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            yield f"{name}({'*' if each.kind == each.VAR_POSITIONAL else '**'})"
        else:
            keyword = "_" if each.kind == each.POSITIONAL_ONLY else each.name
            if each.kind != each.KEYWORD_ONLY:
                yield from {f"{name}({keyword}) at {place}", f"{name}(_) at {place}"}
            if each.default is not each.empty or each.kind == each.KEYWORD_ONLY:
                yield f"{name}({keyword}=)"


def members_of(value):
    if inspect.ismodule(value):
        own = [key for key, each in vars(value).items() if inspect.isclass(each)]
        return {key: getattr(value, key) for key in getattr(value, "__all__", own)}
    members = {}
    for base in reversed(value.__mro__):
        if base.__module__.startswith("stepscope"):
            members |= vars(base)
    for method in [each for each in members.values() if inspect.isfunction(each)]:
        stores = (each for each in dis.get_instructions(method) if each.opname == "STORE_ATTR")
        members |= {each.argval: None for each in stores if each.argval not in members}
    return {
        key: each
        for key, each in members.items()
        if key in ("__init__", "__enter__", "__call__") or not key.startswith("_")
    }


def python_names(name, value):
    yield name
    if inspect.ismodule(value) or inspect.isclass(value):
        for key, member in members_of(value).items():
            yield from python_names(f"{name}.{key}", member)
    elif inspect.isfunction(value):
        yield from parameters_of(name, value)


def test_python(inputs):
    trace = stepscope.load(inputs / "rich.json").trace
    tables = {"spans": trace.spans(args=True)}
    tables |= {name: getattr(trace, name)() for name in ("instants", "counters", "allocations")}
    columns = [f"stepscope.Trace.{name}()[{key!r}]" for name in tables for key in tables[name]]
    results = {"report": stepscope.report(trace), "diff": stepscope.diff(trace, trace)}
    methods = [
        f"stepscope.{name}().{key}" for name in results for key in members_of(type(results[name]))
    ]
    methods = [method for method in methods if not method.endswith("__")]
    found = [*python_names("stepscope", stepscope), *columns, *methods]
    offered = shown.python_lines(found, shown.code_by_page(ROOT, shown.PYTHON))
    # As in C++, a name is due only if a sample uses it and a module itself holds it.
    used = shown.python_lines(found, shown.code_by_page(ROOT, shown.PYTHON, only_samples=True))
    due = [line for line in used if re.fullmatch(r"stepscope(\.[a-z]+)?\.\w+", line)]
    check("python", found, offered=offered, due=due)


# The command.


def flags_of(name):
    text = command(*name.split()[1:], "--help")
    yield name
    for spellings, kind in re.findall(r"^ {2,4}(-\S+)(?: (\S+))?", text, re.MULTILINE):
        choices = re.findall(r"[\w-]+", kind.partition("=")[0]) if "|" in kind else []
        for flag in spellings.split(","):
            yield f"{name} {flag}"
            yield from (f"{name} {flag} {choice}" for choice in choices)
    if columns := re.search(r"--select \S+\s+(.*)", text):
        yield from (f"{name} --select {column}" for column in columns[1].split(", "))
    for subcommand in re.findall(r"^  (\w+)", text.partition("Subcommands:")[2], re.MULTILINE):
        yield from flags_of(f"{name} {subcommand}")


def test_commands():
    check("commands", flags_of("stepscope"))


def quoted_in_the_source(pattern, *folders):
    return {
        found
        for folder in folders
        for path in (ROOT / folder).rglob("*")
        if path.suffix in (".cc", ".h", ".py")
        for found in re.findall(f'"({pattern})"', path.read_text())
    }


def test_environment_variables():
    folders = [path.parents[1] for path in ROOT.glob("*/include/stepscope")] + [
        "cli",
        "python/stepscope",
    ]
    check("environment", quoted_in_the_source("STEPSCOPE_[A-Z_]+", *folders))


# The server.


def scrape(address, path):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        return opener.open(f"http://{address}{path}", timeout=60).read()
    except urllib.error.HTTPError:
        return None


def has_method(address, method):
    try:
        wire.call(address, method, b"")
    except grpc.RpcError as error:
        return error.code() != grpc.StatusCode.UNIMPLEMENTED
    return True


def test_routes():
    paths = quoted_in_the_source(r"/[\w.]+", "service")
    methods = sorted(quoted_in_the_source(r"[A-Z]\w+", "proto"))
    with jobs.job() as job:
        routes = [f"GET {path}" for path in paths if scrape(job.metrics, path)]
        routes += [f"gRPC {method}" for method in methods if has_method(job.grpc, method)]
    check("routes", routes)


def test_built_in_metrics():
    folders = ["monitoring", "profiler", "runtime"]
    check("metrics", quoted_in_the_source(r"/(?:stepscope|process)/\w+/?\w+", *folders))


# JSON.


def key_paths(value, path):
    if isinstance(value, list):
        for item in value:
            yield from key_paths(item, f"{path}[]")
    elif isinstance(value, dict):
        for key, item in value.items():
            inner = f"{path}.{key}".replace(".children[].children", ".children")
            yield inner
            yield from key_paths(item, inner) if key != "labels" else ()


def check_keys(name, *outputs):
    check(f"json-{name}", (path for output in outputs for path in key_paths(output, "")))


def training(cost, own_span):
    """Twelve steps, of which one is slow, and one of each other thing that a report lists."""
    made = []
    for i in range(12):
        start, extra = 10_000 * i, 5000 if i == 8 else 0
        made += [
            events.step(i, start, 400 + cost + extra),
            events.span("dense/MatMul:MatMul", start, cost + extra),
            events.span("gradient_tape/dense/MatMul:MatMul", start + cost + extra, 200),
            events.span(own_span, start + cost + extra + 200, 100),
        ]
    block = {"Device Type": 0, "Device Id": -1, "Addr": 64, "Bytes": 8, "Total Allocated": 8}
    request = {"name": "request", "cat": "async", "id": 1}
    return [
        *made,
        {"ph": "i", "name": "[memory]", "ts": 5, "args": block},
        {"ph": "i", "name": "mark", "ts": 5},
        {"ph": "C", "name": "depth", "ts": 5, "args": {"value": 1}},
        {"ph": "b", "ts": 5, **request},
        {"ph": "e", "ts": 9, **request},
        {"ph": "B", "name": "ProfilerStep#12", "ts": 120_000},
        {"ph": "i", "name": "mark", "ts": 200_000},
    ]


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    directory = tmp_path_factory.mktemp("inputs")
    events.write(directory / "rich.json", training(1000, "old"))
    events.write(directory / "slower.json", training(3000, "new"))
    kineto.write_gpu_trace(directory / "gpu.json")
    graph = node("VariableV2", "layer/w", dtype=FLOAT, shape=f"shape {{ {dims([2])} }}")
    graph += floats("x", [256, 256]) + node("MatMul", "layer/product", "x", "x", T=FLOAT)
    (directory / "graph").write_text(graph + node("Relu", "y", "layer/product", T=FLOAT))
    return directory


def test_json_of_the_trace_commands(inputs):
    of = functools.partial(stepscope_json, cwd=inputs)
    check_keys(
        "report",
        of("report", "rich.json", "--tree"),
        of("report", "gpu.json", "--group-by", "device"),
    )
    check_keys("explain", of("explain", "rich.json"))
    check_keys("diff", of("diff", "--base", "slower.json", "--new", "rich.json"))
    check_keys("convert", of("convert", "rich.json", "-o", "converted.json"))


def beside_the_report(output):
    """A report's own tables have rows or not, as the run goes."""
    tables = [key for key, value in output.items() if isinstance(value, list)]
    return output | dict.fromkeys([*tables, *output.keys() & {"explain"}])


def test_json_of_the_runtimes_commands(inputs):
    of = functools.partial(stepscope_json, cwd=inputs)
    check_keys("ops", of("ops"))
    check("ops", (op["name"] for op in of("ops")["ops"]))
    check_keys("demo", beside_the_report(of("demo", "--steps", 1)))
    check_keys("run", beside_the_report(of("run", "graph", "--fetch", "y", "--logdir", "logs")))
    with jobs.running(BIN / "stepscope", "demo", "--serve", 0, "--format", "json") as process:
        check_keys("serve", json.loads(process.stdout.readline()))

    [event_file] = (inputs / "logs").glob("events.*")
    stack = {1: {2: 7, 6: 1, 7: 1}}
    log = wire.encode({1: {1: "layer/product", 4: stack}, 2: {1: 1, 2: "train.py"}})
    (inputs / "op_log").write_bytes(log)
    model = ["model", "graph", "--run-metadata", event_file, "--op-log", "op_log"]
    views = [of(*model, "--view", view) for view in ("scope", "op", "graph", "code")]
    check_keys("model", *views, of(*model, "--advise"))


BUSY_JOB = """
import stepscope, time
from stepscope import monitoring
count = monitoring.Counter("/count", "").get_cell()
gauge = monitoring.IntGauge("/gauge", "").get_cell()
sizes = monitoring.Sampler("/sizes", monitoring.ExplicitBuckets([1]), "").get_cell()
server = stepscope.profiler.Server(metrics=0)
print(server.address, server.metrics_address, flush=True)
while True:
    with stepscope.step("train"), stepscope.span("work"):
        count.increase_by(1), gauge.set(1), sizes.add(1), time.sleep(0.002)
"""


def window_with(tables, address):
    def window():
        figures = stepscope_json("monitor", address, "--level", 2, "--duration", "200ms")
        return figures if all(figures[table] for table in tables) else None

    return jobs.eventually(window)


def test_json_of_the_live_commands(tmp_path):
    with jobs.running(sys.executable, "-c", BUSY_JOB) as process:
        address, metrics_address = process.stdout.readline().split()
        tables = ["steps_by_name", "spans", "counters", "gauges", "samplers"]
        check_keys("monitor", window_with(tables, address))
        check_keys("metrics", json.loads(scrape(metrics_address, "/metrics.json")))
        capture = ["capture", address, "--duration", "1s", "-o", tmp_path / "t.json"]
        check_keys("capture", beside_the_report(stepscope_json(*capture)))


@needs_gpu_build
def test_json_of_a_monitored_gpu():
    with jobs.running(BIN / "job", "serve", FAKE_WORKLOAD) as process:
        address = process.stdout.readline().split()[0]
        check_keys("monitor-gpu", {"devices": window_with(["devices"], address)["devices"]})


# Files that users keep. Those in promises/files/ are from the first release: never make them again.

KEPT = LISTS / "files"


def timeline(path):
    """A Chrome trace's events, as Python's own parser reads them."""
    text = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    listed = json.loads(text)["traceEvents"]
    return [each for each in listed if each["ph"] != "M" and each.get("cat") != "stepscope.warning"]


@pytest.mark.parametrize(
    "name",
    [
        "killed.stepscope.gz",
        "killed.json.gz",
        "killed.xplane.pb",
        "killed.trace.pb",
        "triggered.stepscope.gz",
        "gpu.stepscope.gz",
    ],
)
def test_a_kept_trace_opens_whole(name, tmp_path):
    """Beside each is the JSON that the same release made of it."""
    command("convert", KEPT / name, "-o", tmp_path / "now.json")
    then, now = (
        timeline(KEPT / f"{name.partition('.')[0]}.json.gz"),
        timeline(tmp_path / "now.json"),
    )
    keys = ["ph", "name", "ts", "dur"] + ([] if name.endswith(".pb") else ["cat", "args"])

    def facts(trace):
        flows = "sf" if name.endswith(".pb") else ""  # these formats hold less of them
        kept = (event for event in trace if event["ph"] not in flows)
        return sorted(
            json.dumps([event.get(key) for key in keys], sort_keys=True) for event in kept
        )

    assert len(then) > 10
    assert facts(now) == facts(then)
    assert stepscope_json("report", KEPT / name)["dropped"] == 0


def test_a_kept_profile_and_checkpoint_open_whole(tmp_path):
    report = stepscope_json("model", KEPT / "model.profile")
    assert (report["total_params"], report["total_float_ops"]) == (4, 16)
    assert report["total_exec_micros"] > 0

    graph = node("VariableV2", "w", dtype=FLOAT, shape=f"shape {{ {dims([2, 2])} }}")
    (tmp_path / "graph").write_text(graph)
    command("run", "graph", "--restore", KEPT / "model", "--fetch", "w=w.npy", cwd=tmp_path)
    assert numpy.load(tmp_path / "w.npy").tolist() == [[1, 2], [3, 4]]

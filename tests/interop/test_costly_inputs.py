"""Small inputs that would cost without bound if any step of the way were careless with them."""

import pytest
from support import caps, events
from support.caps import GIB, MIB, accepted, refused
from support.events import span, step
from support.programs import BIN
from support.text_graphs import FLOAT, body_node, dims, floats, function, nested_calls, node

N = 30_000

TRACES = {
    "deep": lambda: [span(f"n{i}", i, 2 * (N - i)) for i in range(N)],
    "never ended": lambda: [{"ph": "B", "name": "a", "ts": i} for i in range(N)],
    "threads": lambda: [span("a", 10 * i, 5, tid=i) for i in range(N)],
    "ranks": lambda: [step(i % 3, i % 3 * 100, 10, pid=i // 3) for i in range(N)],
    "arguments": lambda: [span("a", 0, 1, args={f"k{i}": i for i in range(3 * N)})],
    "long names": lambda: [span(part * 3 * N, 0, 5) for part in ("a/", "a::", "<", "gradients/")],
}


@pytest.mark.parametrize("name", TRACES)
def test_an_odd_trace_is_answered(name, tmp_path):
    trace = events.write(tmp_path / "t.json", TRACES[name]())
    accepted("report", trace, "--tree")
    accepted("explain", trace, "--format", "html")
    accepted("convert", trace, "-o", tmp_path / "t.xplane.pb")


def test_a_declared_shape_of_very_many_axes(tmp_path):
    graph = node("Placeholder", "n0", dtype=FLOAT, shape=f"shape {{ {dims([1] * N)} }}")
    graph += "".join(node("Neg", f"n{i + 1}", f"n{i}", T=FLOAT) for i in range(N // 5))
    (tmp_path / "graph").write_text(graph)
    assert "unknown shapes" in accepted("model", tmp_path / "graph", memory=128 * MIB)


def test_endless_recursion(tmp_path):
    twice = function("f", "b:y:0", body_node("f", "a", "x"), body_node("f", "b", "a:y:0"))
    (tmp_path / "graph").write_text(floats("x") + node("f", "y", "x") + f"library {{ {twice} }}")
    assert "calls may nest only" in refused("run", tmp_path / "graph", "--target", "y")
    assert "recursive" in accepted("model", tmp_path / "graph", "--select", "float_ops")


def test_calls_that_double_at_each_level(tmp_path):
    (tmp_path / "graph").write_text(nested_calls(40, calls_each=2, name="c" * 1000))
    run = ["run", tmp_path / "graph", "--target", "y", "--level", 1, "--max-mib", 1]
    assert "may have only 500000 nodes" in refused(*run, memory=3 * GIB)


def test_steps_that_each_hold_all_the_later_ones(tmp_path):
    def nested(count):
        return events.write(tmp_path / "t", (step(i, i, 2 * (count - i)) for i in range(count)))

    accepted("diff", "--base", nested(1999), "--new", tmp_path / "t")
    assert "over 1000 steps" in refused("explain", nested(2000))


@pytest.mark.parametrize(
    "command",
    [
        ["report", "--format", "json", "--tree"],
        ["explain", "--format", "html"],
        ["convert", "-o", "out.json.gz"],
    ],
    ids=lambda command: command[0],
)
def test_running_out_of_memory_is_an_error(command, tmp_path):
    events.write(tmp_path / "t.json", (span(f"n{i}x", 10 * i, 5) for i in range(N)))
    failures = []
    for mib in (round(7 * 1.2**i) for i in range(24)):
        done = caps.run(BIN / "stepscope", *command, "t.json", memory=mib * MIB, cwd=tmp_path)
        if done.returncode == 0:
            break
        failures.append((done.returncode, done.stderr))
        assert [path.name for path in tmp_path.iterdir()] == ["t.json"]
    assert done.returncode == 0
    assert set(failures) == {(2, "stepscope: error: out of memory\n")}

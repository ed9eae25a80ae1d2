"""`stepscope model` on runs that TensorFlow 1.14 recorded, beside what its tfprof said of them."""

import json

import pytest
from support.programs import CORPUS, error_of, needs_corpus, stepscope, stepscope_json
from support.tfprof import flags_for, table_of

pytestmark = needs_corpus

MODELS = sorted(path.name for path in CORPUS.glob("tfprof/*")) or ["none"]


@pytest.fixture(params=MODELS)
def folder(request):
    return CORPUS / "tfprof" / request.param


@pytest.fixture
def expected(folder):
    return json.loads((folder / "expected.json").read_text())


def inputs(folder, op_log=True):
    log = ["--op-log", folder / "op_log.pb"] if op_log else []
    return ["model", folder / "graph.pb", "--run-metadata", folder / "run_meta.pb", *log]


def rows_below(row):
    for child in row["children"]:
        yield child
        yield from rows_below(child)


@pytest.mark.parametrize("op_log", [True, False])
def test_figures_are_tfprofs(folder, expected, op_log):
    scopes = stepscope_json(*inputs(folder, op_log))
    for key in ["total_params", "total_float_ops", "total_exec_micros", "total_requested_bytes"]:
        assert scopes[key] == expected[key], key

    keys = {key for figures in expected["by_node"].values() for key in figures}
    for row in rows_below(scopes["root"]):
        figures = expected["by_node"].pop(row["name"], {})
        assert {key: row[key] for key in keys} == dict.fromkeys(keys, 0) | figures, row["name"]
    assert not expected["by_node"]

    ops = stepscope_json(*inputs(folder, op_log), "--view=op", "--max-depth=10000")
    rows = {r["name"]: r | {"nodes": len(r["graph_nodes"])} for r in ops["root"]["children"]}
    assert rows.keys() == expected["by_op_type"].keys()
    for op, figures in expected["by_op_type"].items():
        assert {key: rows[op][key] for key in figures} == figures, op


def test_figures_without_a_run(folder, expected):
    static = stepscope_json("model", folder / "graph.pb")
    assert static["total_float_ops"] == expected["total_float_ops_without_run_meta"]
    assert static["total_params"] == expected["total_params"]
    trainable = stepscope_json(*inputs(folder), "--preset=params")
    assert trainable["total_params"] == expected["total_trainable_params"]


def test_tables_and_advice_are_tfprofs(folder, expected, tmp_path):
    advice = stepscope(*inputs(folder), "--advise", "--save-profile", tmp_path / "profile")
    assert advice == (folder / "advise.txt").read_text()
    for name, options in expected["options"].items():
        text = stepscope(*inputs(folder), *flags_for(options))
        assert table_of(text) == table_of((folder / name).read_text()), name
        assert stepscope("model", tmp_path / "profile", *flags_for(options)) == text, name


@pytest.mark.parametrize(
    "pair", [("small_model", "cnn_rnn_train"), ("cnn_rnn_train", "small_model")]
)
def test_a_run_of_another_graph_is_refused(pair):
    graph, run = (CORPUS / "tfprof" / name for name in pair)
    message = error_of("model", graph / "graph.pb", "--run-metadata", run / "run_meta.pb")
    assert "is from another graph" in message

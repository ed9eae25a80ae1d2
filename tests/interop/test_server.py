"""Our server, as TensorFlow's and XProf's clients and bare gRPC see it."""

import struct
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
import tensorflow as tf
from support import jobs, wire, xprof_tools
from support.browser import tensorboard
from support.programs import run, stepscope_json
from xprof.convert import _pywrap_profiler_plugin as xprof_client


@pytest.fixture(scope="module")
def job():
    with jobs.job() as started:
        yield started


def names_in(path):
    return {row["name"] for row in stepscope_json("report", path)["rows"]}


def test_tensorflows_client_captures_what_xprof_can_use(job, tmp_path):
    tf.profiler.experimental.client.trace(job.grpc, str(tmp_path), 400)
    assert len(xprof_tools.steps(tmp_path)) > 5
    assert xprof_tools.op_stats(tmp_path)["dense/MatMul"]["occurrences"] > 5


def test_tensorflows_client_monitors(job):
    brief = tf.profiler.experimental.client.monitor(job.grpc, 200)
    assert "per second" in brief
    assert "MatMul" not in brief
    detailed = tf.profiler.experimental.client.monitor(job.grpc, 200, 2)
    assert "dense/MatMul:MatMul" in detailed
    assert "/app/requests{route=/predict}" in detailed


def test_tensorboards_capture_button(job, tmp_path):
    with tensorboard(tmp_path) as origin:
        url = f"{origin}/data/plugin/profile/capture_profile?service_addr={job.grpc}&duration=300"
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        assert opener.open(url, data=b"", timeout=120).status == 200
    assert "train" in names_in(tmp_path)


def test_xprofs_continuous_profiling(job, tmp_path):
    xprof_client.start_continuous_profiling(job.grpc)
    jobs.eventually(lambda: b"train" in wire.call(job.grpc, "GetSnapshot", {}).get(8, b""))
    xprof_client.get_snapshot(job.grpc, str(tmp_path))
    xprof_client.stop_continuous_profiling(job.grpc)
    assert "train" in names_in(next(tmp_path.rglob("*.xplane.pb")))
    with pytest.raises(grpc.RpcError, match="NOT_FOUND"):
        wire.call(job.grpc, "GetSnapshot", {})


def test_each_kind_of_client_gets_its_form_and_nothing_is_written(job, tmp_path):
    paths = {5: str(tmp_path), 6: "session", 7: "host"}
    modern = {4: {5: 1, 2: 2, 9: 200, 10: str(tmp_path)}} | paths
    assert set(wire.call(job.grpc, "Profile", modern)) == {6}
    assert set(wire.call(job.grpc, "Profile", modern | {9: 1})) == {8}
    tensorflow_1 = wire.call(job.grpc, "Profile", {1: 200} | paths)
    assert set(tensorflow_1) == {3, 6}
    assert list(tmp_path.iterdir()) == []
    (tmp_path / "trace").write_bytes(tensorflow_1[3])
    assert "train" in names_in(tmp_path / "trace")


def test_terminate_ends_only_its_own_capture_and_the_monitor_runs_beside_it(job):
    with ThreadPoolExecutor() as threads:
        capture = threads.submit(wire.call, job.grpc, "Profile", {1: 100_000, 6: "mine", 9: 1})
        assert stepscope_json("monitor", job.grpc, "--duration", "500ms", "--level", 2)["spans"]
        assert wire.call(job.grpc, "Terminate", {1: "another"}) == {}
        with pytest.raises(grpc.RpcError, match="busy"):
            wire.call(job.grpc, "Profile", {1: 1})
        wire.call(job.grpc, "Terminate", {1: "mine"})
        assert b"train" in capture.result(timeout=60)[8]


def test_a_start_time_is_waited_for_unless_the_clocks_must_disagree(job, tmp_path):
    start = time.time_ns() + 300_000_000
    wire.call(job.grpc, "Profile", {1: 1, 4: {8: start}})
    assert time.time_ns() > start
    reply = wire.call(job.grpc, "Profile", {1: 200, 9: 1, 4: {8: 2**64 - 1}})
    (tmp_path / "trace").write_bytes(reply[8])
    assert "began at once" in run("report", tmp_path / "trace").stdout


def test_monitor_result_agrees_with_our_own_field(job):
    reply = wire.call(job.grpc, "Monitor", {1: 200, 2: 1})
    result, steps = wire.decode(reply[10]), wire.decode(wire.decode(reply[1000])[6])
    mean, least, most = (struct.unpack("<d", struct.pack("<Q", result[n]))[0] for n in (4, 5, 6))
    assert result[1] == 3
    assert 2 <= least <= mean <= most
    assert (least, most) == (steps[6] / 1e6, steps[7] / 1e6)


@pytest.mark.parametrize(
    ("method", "request_", "status"),
    [
        ("Profile", b"\xff\xff\xff", "INVALID_ARGUMENT"),
        ("Profile", {1: 2**64 - 1}, "INVALID_ARGUMENT"),
        ("Profile", {}, "INVALID_ARGUMENT"),
        ("Monitor", {1: 1, 2: 3}, "INVALID_ARGUMENT"),
        ("Monitor", {9: "x" * 2**21}, "RESOURCE_EXHAUSTED"),
        ("NoSuchMethod", {}, "UNIMPLEMENTED"),
    ],
    ids=["garbage", "endless", "no time", "level", "too large", "method"],
)
def test_bad_requests_are_refused(job, method, request_, status):
    with pytest.raises(grpc.RpcError, match=status):
        wire.call(job.grpc, method, request_)
    assert job.process.poll() is None

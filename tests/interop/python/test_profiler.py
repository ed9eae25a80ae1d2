"""Sessions, the flight recorder, metrics, the server and the client."""

import os
import pickle
import signal
import threading
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import pytest
from support import wire, xprof_tools
from support.jobs import eventually, refusing_address
from support.scripts import run_script

import stepscope
from stepscope import client, errors, monitoring, profiler


@pytest.fixture
def server():
    """This process's, while a thread takes steps."""
    done = threading.Event()

    def work():
        while not done.is_set():
            with stepscope.step("serve"), stepscope.span("handle"):
                time.sleep(0.002)

    worker = threading.Thread(target=work)
    worker.start()
    with profiler.start_server(0, metrics=0) as running:
        yield running
    done.set()
    worker.join()


def test_a_session_saves_itself_or_gives_its_bytes():
    with pytest.raises(profiler.ProfilerNotRunningError):
        profiler.stop()
    profiler.start("logs")
    with pytest.raises(profiler.ProfilerAlreadyRunningError):
        profiler.start()
    for i in range(3):
        with stepscope.step("train", i), stepscope.span("dense:MatMul"):
            time.sleep(0.001)
    trace = profiler.stop()
    assert len(xprof_tools.steps(Path("logs"))) == 3
    trace.save(Path("t.xplane.pb"))
    assert Path("t.xplane.pb").read_bytes() == bytes(trace)
    assert stepscope.report(pickle.loads(pickle.dumps(trace)))["spans"] == 6
    assert b'"dense:MatMul"' in trace.to_bytes("json")


def test_a_trace_that_cannot_be_saved_is_not_lost():
    Path("file").touch()
    with (
        pytest.raises(stepscope.Error) as raised,
        profiler.Profile("file/logs"),
        stepscope.span("kept"),
    ):
        pass
    assert list(raised.value.trace.spans()["name"]) == ["kept"]


@pytest.mark.parametrize("name", ["client", "errors", "monitoring", "profiler", "runtime"])
def test_a_module_lists_all_that_it_defines_for_users(name):
    module = getattr(stepscope, name)
    own = {
        key
        for key, value in vars(module).items()
        if getattr(value, "__module__", None) == module.__name__ and not key.startswith("_")
    }
    assert own <= set(module.__all__) <= vars(module).keys()


def test_each_code_has_a_class():
    assert {getattr(errors, name).code for name in errors.__all__} == set(range(1, 17))
    with pytest.raises(errors.NotFoundError, match="missing") as raised:
        stepscope.load(os.fsdecode(b"missing\xff.json"))
    assert raised.value.code == 5


def test_the_flight_recorder_saves_a_slow_span():
    options = {"slow_spans": {"query": 0.05}, "save_directory": "saves", "after": 0}
    with profiler.FlightRecorder("app.stepscope", bytes=1 << 20, **options) as recorder:
        with stepscope.span("query"):
            time.sleep(0.06)
        assert list(recorder.snapshot(last=10).spans()["name"]) == ["query"]
        [saved] = eventually(lambda: recorder.saves().files)
        assert recorder.path == str(Path("app.stepscope").absolute())
    assert "query" in stepscope.report(saved)["triggers"][0]
    with pytest.raises(errors.FailedPreconditionError):
        recorder.snapshot()


def test_metrics_have_tensorflows_names():
    requests = monitoring.Counter("/py/requests", "Requests.", "route", "code")
    requests.get_cell("/a", "200").increase_by(2)
    assert requests.get_cell("/a", "200").value() == 2
    for kind, value in [("Int", -3), ("Float", 0.5), ("Bool", True), ("String", "é")]:
        cell = getattr(monitoring, f"{kind}Gauge")(f"/py/{kind}", "").get_cell()
        cell.set(value)
        assert (cell.value(), type(cell.value())) == (value, type(value))
    names = {metric["name"] for metric in monitoring.collect()}
    assert "/py/String" in names, "its cell holds it"
    assert "/py/Int" not in names

    latency = monitoring.Sampler("/py/ms", monitoring.ExponentialBuckets(1, 2, 3), "").get_cell()
    for sample in [0.5, 3, 100]:
        latency.add(sample)
    histogram = latency.value()
    assert (histogram.num, histogram.sum, histogram.bucket) == (3, 103.5, [1, 0, 1, 1])
    assert 'py_requests_total{route="/a",code="200"} 2' in monitoring.prometheus_text()

    for call, error in [
        (lambda: requests.get_cell("/a"), errors.InvalidArgumentError),
        (lambda: requests.get_cell("/a", 200), TypeError),
        (lambda: requests.get_cell("/a", "200").increase_by(-1), errors.InvalidArgumentError),
        (lambda: latency.add(float("nan")), errors.InvalidArgumentError),
        (lambda: monitoring.Counter("/py/requests", ""), errors.AlreadyExistsError),
        (lambda: monitoring.ExponentialBuckets(1, 1, 3), errors.InvalidArgumentError),
    ]:
        with pytest.raises(error):
            call()


def test_the_client_waits_without_the_gil(server):
    assert "handle" in client.monitor(server.address, 300, level=2)
    with refusing_address() as absent, pytest.warns(UserWarning, match=absent):
        trace = client.trace(f"grpc://{server.address},{absent}", "logs", 300)
    assert stepscope.report(trace)["steps"]["count"] >= 3
    assert stepscope.report("logs")["spans"] == stepscope.report(trace)["spans"]
    with pytest.raises(errors.NotFoundError, match="flight recorder"):
        client.trace(server.port, last_ms=100)
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    assert b'name="serve"' in direct.open(f"http://{server.metrics_address}/metrics").read()


def test_a_server_may_write_into_the_log_directory_and_a_bad_trace_costs_no_other(server):
    def write_a_bad_trace(request, _context):
        root, session, host = (wire.decode(request)[field].decode() for field in (5, 6, 7))
        assert Path(root).is_relative_to(Path("logs").absolute())
        Path(root, session).mkdir(parents=True, exist_ok=True)
        Path(root, session, f"{host}.xplane.pb").write_bytes(b"no trace")
        return b""

    methods = {"Profile": grpc.unary_unary_rpc_method_handler(write_a_bad_trace)}
    handler = grpc.method_handlers_generic_handler("tensorflow.ProfilerService", methods)
    other = grpc.server(ThreadPoolExecutor(1), [handler])
    address = f"127.0.0.1:{other.add_insecure_port('127.0.0.1:0')}"
    other.start()
    try:
        with pytest.warns(UserWarning, match=f"{address} sent a trace that cannot be read"):
            trace = client.trace([address, server.address], "logs", 300)
    finally:
        other.stop(0).wait()
    assert "handle" in trace.spans()["name"]


@pytest.mark.parametrize(
    "call", [client.monitor, lambda *given: client.trace(given[0], None, given[1])]
)
def test_the_client_answers_ctrl_c(call, server):
    threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        call(server.address, 590_000)


def test_the_interpreter_exits_well_whatever_is_under_way():
    run_script("""
        import threading, time, stepscope
        from stepscope import client, profiler

        def forever(work):
            def loop():
                while True:
                    try:
                        work()
                    except stepscope.Error:
                        pass
            threading.Thread(target=loop, daemon=True).start()

        server, recorder = profiler.start_server(), profiler.FlightRecorder()
        profiler.start()
        profiler.record_gc()
        forever(lambda: client.monitor(server.address, 50))
        forever(lambda: stepscope.explain(recorder.snapshot()))
        forever(stepscope.step("spin")(lambda: time.sleep(0.001)))
        forever(lambda: stepscope.span("text", value=threading.current_thread())(int)())
        forever(lambda: stepscope.instant("text", value=threading.current_thread()))
        stepscope.span("left open").__enter__()
        time.sleep(0.5)
    """)


def test_a_forked_child_is_refused_its_parents_threads_and_exits():
    run_script("""
        import os, sys, numpy, stepscope
        from stepscope import client, errors, profiler, runtime

        float_type = 'attr { key: "%s" value { type: DT_FLOAT } }'
        graph = b'''node { name: "x" op: "Placeholder" %s }
                    node { name: "y" op: "MatMul" input: "x" input: "x" %s }'''
        graph %= ((float_type % "dtype").encode(), (float_type % "T").encode())
        feeds = {"x": numpy.ones((512, 512))}
        session, server = runtime.Session(graph, intra_op_threads=2), profiler.start_server()
        session.run("y", feeds)
        if os.fork() != 0:
            sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
        for call in [lambda: session.run("y", feeds), lambda: client.monitor(server.address, 10)]:
            try:
                sys.exit(f"it gave {call()}")
            except errors.FailedPreconditionError:
                pass
        session = runtime.Session(graph, intra_op_threads=2)
        assert session.run("y", feeds)[0, 0] == 512
    """)


def test_import_loads_only_the_core():
    loaded = run_script("""
        import sys, stepscope
        with stepscope.profiler.Profile() as profile, stepscope.span("a"):
            stepscope.monitoring.Counter("/a", "").get_cell().increase_by(1)
        profile.trace.save("t.json")
        print(open("/proc/self/maps").read(), *sys.modules)
    """)
    assert "libstepscope.so" in loaded
    assert not [
        name for name in ["libstepscope-", "protobuf", "numpy", "asyncio"] if name in loaded
    ]

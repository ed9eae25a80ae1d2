"""`capture`, `monitor` and `--serve`, against our server and the frameworks' own."""

import json
import os
import pty
import signal
import ssl
import subprocess
import sys
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import pytest
from support import jobs, wire
from support.programs import BIN, ROOT, error_of, run, stepscope, stepscope_json
from xprof.convert import raw_to_tool_data

LOOPBACK_ONLY = [
    "unshare",
    "--map-root-user",
    "--net",
    sys.executable,
    ROOT / "scripts/loopback_only.py",
]


@pytest.fixture(scope="module")
def job():
    with jobs.job() as started:
        yield started


@pytest.fixture
def ended_address():
    with jobs.refusing_address() as address:
        yield address


def test_monitor_gives_the_windows_figures(job):
    figures = stepscope_json("monitor", job.grpc, "--duration", "300ms", "--level", 2)
    assert figures["steps_per_second"] == pytest.approx(
        figures["steps"] / figures["window_us"] * 1e6
    )
    assert 2000 <= figures["min_us"] <= figures["p50_us"] <= figures["p99_us"] <= figures["max_us"]
    assert figures["pid"] == job.process.pid
    assert figures["spans"][0]["name"] == "dense/MatMul:MatMul"
    assert {"name": "/app/model", "value": "<b>v2</b> *final*"} in figures["gauges"]


def test_watch_prints_a_line_of_json_for_each_window(job):
    lines = stepscope(
        "monitor", job.grpc, "--watch", "--count", 3, "--duration", "20ms", "--format", "json"
    )
    assert [json.loads(line)["pid"] for line in lines.splitlines()] == [job.process.pid] * 3


def test_watch_redraws_a_terminal_until_ctrl_c(job):
    ours, theirs = pty.openpty()
    with jobs.running(
        BIN / "stepscope", "monitor", job.grpc, "--watch", "--duration", "50ms", stdout=theirs
    ) as watch:
        os.close(theirs)
        screen = b""
        while screen.count(b"\x1b[H") < 3 or "█".encode() not in screen:
            screen += os.read(ours, 4096)
        watch.send_signal(signal.SIGINT)
        assert watch.wait(timeout=60) == 0
    os.close(ours)


def test_many_hosts_start_together_and_a_failure_costs_only_its_own(job, ended_address, tmp_path):
    with jobs.job() as other:
        hosts = [f"{job.grpc},{other.grpc}", ended_address]
        done = run(
            "capture",
            *hosts,
            "--duration",
            "300ms",
            "--logdir",
            tmp_path,
            "-o",
            tmp_path / "all.json",
        )
    assert done.returncode == 2
    assert f"{ended_address} is unreachable" in done.stderr
    assert "1 of 3 hosts failed" in done.stderr
    files = sorted(tmp_path.glob("plugins/profile/*/*.xplane.pb"))
    assert len(files) == 2
    overview, _ = raw_to_tool_data.xspace_to_tool_data(
        list(map(str, files)), "overview_page", {"use_saved_result": False}
    )
    assert json.loads(overview)[1]["rows"]
    each = sum(stepscope_json("report", file)["spans"] for file in files)
    assert stepscope_json("report", tmp_path / "all.json")["spans"] == each > 0


def test_a_failed_capture_leaves_no_file(ended_address, tmp_path):
    assert "unreachable" in error_of("capture", ended_address, "-o", tmp_path / "t.json")
    assert "not an address" in error_of("capture", "nonsense", "-o", tmp_path / "t.json")
    assert list(tmp_path.iterdir()) == []


def test_a_killed_client_frees_the_profiler(job, tmp_path):
    def is_busy():
        return (
            "is busy"
            in run("capture", job.grpc, "--duration", "1ms", "-o", tmp_path / "t.json").stderr
        )

    def hold():
        with jobs.running(
            BIN / "stepscope", "capture", job.grpc, "--duration", "5m", "-o", tmp_path / "t.json"
        ):
            time.sleep(0.3)
            return is_busy()

    jobs.eventually(hold)
    jobs.eventually(lambda: not is_busy())


def test_last_fetches_the_past_of_a_recorder_from_the_environment(job, tmp_path):
    assert "no flight recorder" in error_of(
        "capture", job.grpc, "--last", "1s", "-o", tmp_path / "t.json"
    )
    with jobs.job(env=os.environ | {"STEPSCOPE_FLIGHT_BYTES": "2M"}) as flying:
        time.sleep(0.8)
        report = stepscope_json(
            "capture", flying.grpc, "--last", "300ms", "-o", tmp_path / "t.json"
        )
    assert report["steps"]["count"] > 0
    assert report["duration_us"] < 700_000


@pytest.mark.parametrize("command", ["demo", "run"])
def test_serve_keeps_running_until_it_is_interrupted(command, tmp_path):
    (tmp_path / "graph.pbtxt").write_text('node { name: "nothing" op: "NoOp" }')
    model = ["graph.pbtxt", "--target", "nothing"] if command == "run" else []
    with jobs.served(command, *model, "--serve", "0", cwd=tmp_path) as served:
        window = [served.grpc, "--duration", "100ms"]
        jobs.eventually(lambda: stepscope_json("monitor", *window)["steps"] > 1)
        jobs.eventually(
            lambda: stepscope_json("capture", *window, "-o", tmp_path / "t.json")["spans"]
        )
        assert "in use" in error_of("demo", "--serve", served.grpc, cwd=tmp_path)
        served.process.terminate()
        assert served.process.wait(timeout=60) == 0


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    """Self-signed certificates, and a token as an editor on Windows saves it."""
    directory = tmp_path_factory.mktemp("keys")
    for name in ("server", "client", "stranger"):
        command = f"""openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2
            -subj /CN={name} -addext subjectAltName=IP:127.0.0.1
            -keyout {name}.key -out {name}.crt"""
        subprocess.run(command.split(), cwd=directory, check=True, capture_output=True)
    (directory / "token").write_text("\ufeffsecret\r\n")
    return directory


def test_mutual_tls_with_a_token(keys):
    def identity(name):
        return ["--tls-cert", f"{name}.crt", "--tls-key", f"{name}.key"]

    token, trust = ["--token-file", "token"], ["--tls-ca", "server.crt"]
    serve = [
        "--serve",
        "0",
        "--metrics",
        "0",
        *identity("server"),
        "--tls-ca",
        "client.crt",
        *token,
    ]
    with jobs.served("demo", *serve, cwd=keys) as served:
        monitor = ["monitor", served.grpc, "--duration", "10ms"]
        assert "CPU" in stepscope(*monitor, *trust, *identity("client"), *token, cwd=keys)
        for wrong in (
            token,
            [*trust, *token],
            [*trust, *identity("client")],
            [*trust, *identity("stranger"), *token],
            ["--tls-ca", "stranger.crt", *identity("client"), *token],
        ):
            assert "refused" in error_of(*monitor, *wrong, cwd=keys)

        context = ssl.create_default_context(cafile=keys / "server.crt")

        def scrape(headers):
            opener = urllib.request.build_opener(
                urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context)
            )
            return opener.open(
                urllib.request.Request(f"https://{served.metrics}/metrics", headers=headers)
            ).read()

        with pytest.raises(OSError):  # noqa: PT011, as the handshake can fail in several ways
            scrape({"Authorization": "Bearer secret"})
        context.load_cert_chain(keys / "client.crt", keys / "client.key")
        assert b"process_threads" in scrape({"Authorization": "Bearer secret"})
        with pytest.raises(urllib.error.HTTPError, match="401"):
            scrape({})
    mismatch = ["--tls-cert", "server.crt", "--tls-key", "client.key"]
    assert "key is not" in error_of("demo", "--serve", "0", *mismatch, cwd=keys)


def test_a_server_that_keeps_the_file_is_an_error_that_names_it(tmp_path):
    requests = []
    profile = grpc.unary_unary_rpc_method_handler(
        lambda request, _: requests.append(wire.decode(request)) or b""
    )
    handler = grpc.method_handlers_generic_handler(
        "tensorflow.ProfilerService", {"Profile": profile}
    )
    server = grpc.server(ThreadPoolExecutor(1), [handler])
    address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    try:
        message = error_of("capture", address, "-o", tmp_path / "t.json")
        assert "does not implement Monitor" in error_of("monitor", address)
    finally:
        server.stop(0).wait()
    root, session, host = (requests[0][field].decode() for field in (5, 6, 7))
    assert f"{root}/{session}/{host}.xplane.pb" in message
    assert list(tmp_path.iterdir()) == []


def in_loopback_namespace(*command, **options):
    if subprocess.run([*LOOPBACK_ONLY, "true"], capture_output=True, check=False).returncode != 0:
        pytest.skip("this listens on every interface, and no network namespace can be made here")
    return subprocess.run(
        [*LOOPBACK_ONLY, *command],
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
        **options,
    )


@pytest.mark.parametrize("framework", ["tensorflow", "jax"])
def test_capture_from_a_frameworks_own_server(framework, tmp_path):
    """Two captures start at once. Whichever comes second finds the server busy."""
    script = """for address in localhost:9012 9012; do
        (cd $(mktemp -dp .) && $0 capture $address --duration 3s -o trace.json --logdir logs) &
        done; wait"""
    server = [sys.executable, Path(__file__).parent / "programs/framework_server.py", framework]
    done = in_loopback_namespace(*server, "sh", "-c", script, BIN / "stepscope", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert done.stderr.count(":9012 is busy") == 1
    [winner] = [path.parent for path in tmp_path.glob("*/trace.json")]
    for trace in ("trace.json", "logs"):
        assert "framework work" in [
            row["name"] for row in stepscope_json("report", winner / trace)["rows"]
        ]
    assert list(tmp_path.rglob("stepscope-capture-*")) == []


def test_another_address_is_served_only_when_told_to(tmp_path):
    script = """$0 demo --serve 0.0.0.0:9012; $0 demo --serve 0.0.0.0:9012 --insecure |
        { read serving; $0 monitor 9012 --duration 10ms; kill -INT 0; }"""
    done = in_loopback_namespace(
        "sh", "-c", script, BIN / "stepscope", cwd=tmp_path, start_new_session=True
    )
    assert "other machines could reach 0.0.0.0:9012" in done.stderr
    assert "resident" in done.stdout

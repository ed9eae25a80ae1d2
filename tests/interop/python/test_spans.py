"""Spans and steps from Python."""

import asyncio
import concurrent.futures
import gc
import inspect
import pickle
import random
import threading
import time
import weakref

import numpy as np
import pandas as pd
import pytest
from support.scripts import COMMAND, run_script

import stepscope
from stepscope import errors, profiler, span, step


def recorded(work, **options):
    with profiler.Profile(**options) as profile:
        work()
    assert profile.trace.warnings == []
    return pd.DataFrame(profile.trace.spans(args=True))


def run_async(coroutine):
    """On a thread of its own, as Playwright keeps a loop running on this one."""
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        return pool.submit(asyncio.run, coroutine).result()


def outline(spans):
    return ["  " * row.depth + row.name for row in spans.itertuples()]


def test_spans_nest_and_keep_their_arguments_types():
    class Unprintable:
        def __str__(self):
            raise RuntimeError

    given = {"i": -1, "f": 0.5, "b": True, "s": "é", "name": np.int32(4), "h": np.float32(2)}
    odd = {"huge": 10**30, "shape": (2, 3), "none": None, "odd": Unprintable(), "u": "\ud800"}

    def work():
        with step("train", 7), span("load", **given, **odd) as load:
            load.set_metadata(rows=3)
            with span("too detailed", 3):
                pass

    spans = recorded(work)
    assert outline(spans) == ["train", "  load"]
    assert list(spans.role) == ["step", "plain"]
    assert set(spans.thread) == {"MainThread"}
    assert spans.args[0] == {"step_num": 7}
    texts = {"huge": str(10**30), "shape": "(2, 3)", "none": "None", "odd": "(unprintable)"}
    assert spans.args[1] == given | texts | {"u": "\\ud800", "rows": 3}
    assert [type(spans.args[1][key]) for key in given] == [int, float, bool, str, int, float]


def test_an_exception_ends_the_span_and_passes_on():
    def work():
        with pytest.raises(KeyError), span("lookup"):
            raise KeyError

    assert list(recorded(work).args) == [{"exception": "KeyError"}]


def test_decorators_fit_each_kind_of_function():
    @span
    def factorial(n):
        """Its own words."""
        return 1 if n == 0 else n * factorial(n - 1)

    @span("batches")
    def batches():
        try:
            yield (yield 1)
        except KeyError:
            yield "caught"

    @step("request")
    async def handle():
        await asyncio.sleep(0.02)
        return [item async for item in stream()]

    @span("stream")
    async def stream():
        yield 1

    def work():
        assert factorial(1) == 1
        generator = batches()
        assert [next(generator), generator.send(2), generator.throw(KeyError())] == [1, 2, "caught"]
        time.sleep(0.2)
        generator.close()
        assert [run_async(handle()) for _ in range(2)] == [[1], [1]]

    spans = recorded(work)
    name = factorial.__qualname__
    assert (
        outline(spans)
        == [name, f"  {name}"] + ["batches"] * 4 + ["request", "  stream", "  stream"] * 2
    )
    assert spans[spans.name == "batches"].duration_ns.sum() < 0.2e9
    requests = spans[spans.name == "request"]
    assert requests.duration_ns.min() >= 0.019e9
    assert [args["step_num"] for args in requests.args] == [0, 1]
    assert factorial.__doc__ == "Its own words."
    assert inspect.iscoroutinefunction(handle)


def test_one_span_object_serves_many_threads():
    shared = span("shared")
    everyone = threading.Barrier(8)

    def worker():
        for _ in range(50):
            with shared:
                everyone.wait()
                with span("inner"):
                    pass

    def work():
        threads = [threading.Thread(target=worker, name=f"worker {i}") for i in range(8)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()

    by_thread = dict(list(recorded(work).groupby("thread")))
    assert sorted(by_thread) == [f"worker {i}" for i in range(8)]
    assert all(outline(spans) == ["shared", "  inner"] * 50 for spans in by_thread.values())


def test_the_spans_of_each_asyncio_task_nest_by_themselves():
    rng = random.Random(0)

    async def request(number):
        with span("request", number=number):
            await asyncio.sleep(rng.random() / 100)
            with span("query", number=number):
                await asyncio.sleep(rng.random() / 100)

    async def serve():
        for wave in range(2):
            await asyncio.gather(*(request(1000 * wave + i) for i in range(1000)))

    spans = recorded(lambda: run_async(serve()))
    assert outline(spans) == ["request", "  query"] * 2000
    numbers = [args["number"] for args in spans.args]
    assert numbers[::2] == numbers[1::2]
    assert spans.track.nunique() == 1000


def test_explain_finds_the_slow_one_among_concurrent_tasks():
    """The slow one waits for a multiple of what the others took, however busy the machine is."""

    async def request(number, wait):
        with step("request", number), span("query"):
            await wait

    async def outlast(others, start):
        await others
        await asyncio.sleep(4 * (time.monotonic() - start))

    async def serve():
        start = time.monotonic()
        others = asyncio.gather(*(request(i, asyncio.sleep(0.1)) for i in range(10) if i != 6))
        await asyncio.sleep(0)  # a slow step that began first would be taken for warm-up
        await request(6, outlast(others, start))

    with profiler.Profile() as profile:
        run_async(serve())
    worst = stepscope.explain(profile.trace)["slow_steps"][0]
    assert (worst["step"], worst["causes"][0]["name"]) == (6, "query")


def test_a_span_may_outlive_its_session_or_be_dropped_while_open():
    with span("before"):
        profiler.start()
    span("dropped").__enter__()
    with span("after"):
        spans = profiler.stop().spans()
    assert dict(zip(spans["name"], spans["unfinished"], strict=True)) == {
        "dropped": False,
        "after": True,
    }


def test_a_step_takes_tensorflows_keyword_and_survives_pickling():
    def work():
        with pickle.loads(pickle.dumps(step("train", step_num=100, done=np.bool_(True)))):
            pass

    [args] = recorded(work).args
    assert args == {"step_num": 100, "done": True}
    assert args["done"] is True


def test_steps_with_endless_names_take_bounded_memory():
    run_script("""
        import sys, stepscope

        def take(name):
            with stepscope.step(name):
                pass

        for i in range(20_000):
            take("train")
            take(f"request {i}")
        before = sys.getallocatedblocks()
        for i in range(20_000):
            take(f"other request {i}")
        assert sys.getallocatedblocks() - before < 1000
        with stepscope.profiler.Profile() as profile:
            take("train")
        assert list(profile.trace.spans(args=True)["args"]) == [{"step_num": 20_000}]
    """)


def test_ctrl_c_in_an_arguments_str_is_not_lost():
    class Interrupted:
        def __str__(self):
            raise KeyboardInterrupt

    def work():
        with span("load", value=Interrupted()):
            for _ in range(100):
                time.sleep(0.01)

    with pytest.raises(KeyboardInterrupt):
        recorded(work)


def test_a_cycle_through_an_argument_is_collected():
    class Layer:
        def __init__(self):
            self.span = span("layer", owner=self)

    layer = weakref.ref(Layer())
    gc.collect()
    assert layer() is None


def test_collector_pauses_are_spans_on_request():
    def work():
        with span("outer"):
            gc.collect()

    assert outline(recorded(work)) == ["outer"]
    profiler.record_gc()
    try:
        spans = recorded(work)
    finally:
        profiler.record_gc(False)
    [full] = [args for args in spans[spans.name == "python.gc"].args if args["generation"] == 2]
    assert "collected" in full


def test_instants_and_counters():
    with profiler.Profile() as profile:
        stepscope.instant("miss", name="key", size=3)
        stepscope.counter("depth", 2)
        stepscope.counter("depth", np.float32(2.5))
    assert list(profile.trace.instants()["args"]) == [{"name": "key", "size": 3}]
    assert list(profile.trace.counters()["value"]) == [2, 2.5]


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda: span(), TypeError),
        (lambda: span(b"bytes"), TypeError),
        (lambda: span("a", 4), ValueError),
        (lambda: span("a")(3), TypeError),
        (lambda: span(dict), TypeError),
        (lambda: stepscope.Trace(None), TypeError),
        (lambda: span.__new__(span), TypeError),
        (lambda: step("a", 1.5), TypeError),
        (lambda: step("a", 2**70), OverflowError),
        (lambda: stepscope.counter("a", "text"), TypeError),
        (lambda: profiler.start(level=7), errors.InvalidArgumentError),
        (lambda: profiler.start(max_bytes=-1), errors.InvalidArgumentError),
        (lambda: profiler.start(lvel=1), TypeError),
        (lambda: profiler.start("a\0b"), ValueError),
        (lambda: profiler.FlightRecorder(slow_step=float("nan")), errors.InvalidArgumentError),
        (lambda: profiler.start_server("nowhere"), errors.InvalidArgumentError),
    ],
)
def test_bad_arguments_raise(call, error):
    with pytest.raises(error):
        call()
    assert not stepscope.is_recording()


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_record_covers_workers(method):
    script = f"""
        import multiprocessing, stepscope

        @stepscope.span("decode")
        def decode(item):
            return item

        def produce(queue):
            for item in range(5):
                queue.put(decode(item))

        if __name__ == "__main__":
            context = multiprocessing.get_context({method!r})
            queue = context.Queue()
            with stepscope.span("main"):
                workers = [context.Process(target=produce, args=[queue]) for _ in range(2)]
                [worker.start() for worker in workers]
                for _ in range(10):
                    with stepscope.step("train"):
                        queue.get()
                [worker.join() for worker in workers]
    """
    run_script(script, COMMAND, "record", "--no-gpu", "--buffer", "2M", "-o", "t.json", "--")
    columns = stepscope.load("t.json")
    spans = pd.DataFrame(columns)
    assert dict(spans.name.value_counts()) == {"main": 1, "train": 10, "decode": 10}
    assert spans.process.nunique() == 3
    assert columns.trace.warnings == []

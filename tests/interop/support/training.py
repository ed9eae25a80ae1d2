"""Writes the trace of a made-up training job, as PyTorch would."""

import json
import random


def write_run(path, *, steps=30, stalls=(), attention=1.0, seed=0, rank=None, save="checkpoint"):
    """In the steps of `stalls`, the span called `save` takes five steps' time."""
    rng = random.Random(seed)
    events, now = [], 0

    def span(name, micros=0, inside=(), category="user_annotation"):
        nonlocal now
        start = now
        now += round(micros * rng.uniform(0.97, 1.03)) + 2
        for each in inside:
            span(*each)
        event = {"name": name, "cat": category, "ph": "X", "ts": start, "dur": now - start}
        events.append(event | {"pid": 1, "tid": 1})

    for step in range(steps):
        parts = [
            ("next_batch", 700),
            ("attention", 0, [("aten::bmm", 3000 * attention, (), "cpu_op")]),
            ("mlp", 0, [("aten::addmm", 2500, (), "cpu_op"), ("aten::gelu", 800, (), "cpu_op")]),
            ("backward", 0, [("aten::mm", 3000, (), "cpu_op")]),
        ]
        span(f"ProfilerStep#{step}", 0, parts + [(save, 50_000)] * (step in stalls))
        level = {"bytes": (200 + step % 2 * 50) << 20}
        events.append({"name": "rss", "ph": "C", "ts": now, "pid": 1, "args": level})
    about = {} if rank is None else {"distributedInfo": {"rank": rank}}
    path.write_text(json.dumps(about | {"traceEvents": events}))
    return path

"""Chrome trace events, for traces that a test makes up."""

import json


def span(name, ts, dur, **more):
    return {"ph": "X", "name": name, "ts": ts, "dur": dur, **more}


def step(number, ts, dur, **more):
    return span(f"ProfilerStep#{number}", ts, dur, **more)


def write(path, events):
    path.write_text(json.dumps(list(events)))
    return path

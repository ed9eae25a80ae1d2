"""Asks TensorFlow's tfprof and `stepscope model` the same question."""

from dataclasses import dataclass
from pathlib import Path

import tensorflow as tf
from tensorflow.core.profiler import tfprof_output_pb2
from tensorflow.python.profiler import model_analyzer, tfprof_logger
from tensorflow.python.util import _pywrap_tfprof

from support.programs import stepscope

v1 = tf.compat.v1
Builder = v1.profiler.ProfileOptionBuilder


def table_of(text):
    return text.split("Profile:\n", 1)[1]


def flags_for(options):
    """tfprof's options under its own names."""
    values = {name: ",".join(v) if isinstance(v, list) else v for name, v in options.items()}
    values.pop("output", None)
    words = []
    for name, value in values.items():
        is_switch = isinstance(value, bool)
        words += [f"--{name}={str(value).lower()}"] if is_switch else [f"--{name}", value]
    return words


def result_message(view, data):
    is_multi = view in ("op", "code")
    kind = tfprof_output_pb2.MultiGraphNodeProto if is_multi else tfprof_output_pb2.GraphNodeProto
    return kind.FromString(data)


def traced(session, fetches, feeds=None):
    metadata = v1.RunMetadata()
    options = v1.RunOptions(trace_level=v1.RunOptions.FULL_TRACE)
    session.run(fetches, feeds, options=options, run_metadata=metadata)
    return metadata


@dataclass
class Recorded:
    """A graph, its runs and its op log, as files."""

    directory: Path
    steps: int

    @classmethod
    def of(cls, graph, runs, directory):
        log = tfprof_logger.merge_default_with_oplog(graph, run_meta=runs[0] if runs else None)
        (directory / "op_log.pb").write_bytes(log.SerializeToString())
        graph_def = graph.as_graph_def(add_shapes=True)
        (directory / "graph.pb").write_bytes(graph_def.SerializeToString())
        for step, run in enumerate(runs):
            (directory / f"run{step}.pb").write_bytes(run.SerializeToString())
        return cls(directory, len(runs))

    @property
    def without_log(self):
        runs = [f"--run-metadata={self.directory}/run{i}.pb" for i in range(self.steps)]
        return [self.directory / "graph.pb", *runs]

    @property
    def inputs(self):
        return [*self.without_log, "--op-log", self.directory / "op_log.pb"]

    def load_into_tfprof(self):
        graph, log = ((self.directory / name).read_bytes() for name in ("graph.pb", "op_log.pb"))
        _pywrap_tfprof.NewProfiler(graph, log)
        for step in range(self.steps):
            run = (self.directory / f"run{step}.pb").read_bytes()
            _pywrap_tfprof.AddStep(step, graph, run, log)


def ask_tfprof(view, options, directory):
    """The table and the message from the profiler that is loaded."""
    path = directory / "tfprof.txt"
    request = model_analyzer._build_options(options | {"output": f"file:outfile={path}"})
    data = _pywrap_tfprof.Profile(view, request.SerializeToString())
    return table_of(path.read_text()), result_message(view, data)


def ask_stepscope(inputs, view, options, directory):
    path = directory / "result.pb"
    text = stepscope("model", *inputs, "--view", view, *flags_for(options), "--proto", path)
    return table_of(text), result_message(view, path.read_bytes())

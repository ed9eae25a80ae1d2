"""Fuzzes each parser for some CPU time. `make fuzz` calls this; it exits 1 if it finds a fault.

What a run learns stays in build/fuzz/corpus for the next one, and an input that finds a fault is
left in build/fuzz/faults. Once the fault is fixed, such an input belongs in tests/fuzz/inputs.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
WORK = ROOT / "build" / "fuzz"
MOST_CRASHES = 8

# The string literals in these folders are the words that each target's fuzzer knows.
SOURCES = {
    "chrome_json": ["importers"],
    "xspace": ["importers"],
    "tf_trace": ["importers"],
    "run_metadata": ["importers"],
    "recording": [],
    "rpc": [],
    "npy": ["runtime/tensors/npy.cc"],
    "checkpoint": [],
    "graph": ["graph"],
    "kernels": ["graph/ops"],
    "saved_model": ["graph"],
    "model": ["analysis/model", "graph/cost"],
    "settings": ["base", "graph"],
}


@dataclass
class Outcome:
    seconds: float = 0
    runs: int = 0
    edges: int = 0
    faults: dict[str, str] = field(default_factory=dict)


def write_dictionary(target: str) -> Path:
    files = [f for p in SOURCES[target] for f in [ROOT / p, *(ROOT / p).rglob("*")] if f.is_file()]
    literal = re.compile(r'"[\w#:./<>| -]{1,40}"', re.ASCII)
    words = {word for f in files for word in literal.findall(f.read_text())}
    path = WORK / f"{target}.dict"
    path.write_text("\n".join(sorted(words | {'"\\x0c"'})))
    return path


def run_once(target: str, seconds: float, outcome: Outcome) -> bool:
    """Until the time is up or an input finds a fault. Returns whether one did."""
    corpus, faults = WORK / "corpus" / target, WORK / "faults" / target
    corpus.mkdir(parents=True, exist_ok=True)
    faults.mkdir(parents=True, exist_ok=True)
    command = [WORK / "bin/fuzzer", corpus, WORK / "seeds" / target, *HERE.glob(f"inputs/{target}")]
    command += [f"-max_total_time={seconds + 1:.0f}", "-timeout=20", "-malloc_limit_mb=512"]
    command += ["-max_len=32768", "-print_final_stats=1", "-entropic_scale_per_exec_time=1"]
    command += [f"-dict={write_dictionary(target)}", f"-artifact_prefix={faults}/"]
    with tempfile.TemporaryDirectory(dir="/dev/shm") as scratch, tempfile.TemporaryFile() as output:
        settings = {
            "STEPSCOPE_FUZZ_TARGET": target,
            "TMPDIR": scratch,
            "ASAN_OPTIONS": "quarantine_size_mb=32:malloc_context_size=2:handle_abort=1",
            "UBSAN_OPTIONS": "print_stacktrace=1",
        }
        with subprocess.Popen(command, stderr=output, env=os.environ | settings) as fuzzer:
            _, status, usage = os.wait4(fuzzer.pid, 0)
        output.seek(0)
        log = output.read().decode(errors="replace")
    outcome.seconds += usage.ru_utime + usage.ru_stime
    outcome.runs += sum(map(int, re.findall(r"number_of_executed_units: (\d+)", log)))
    outcome.edges = max([outcome.edges, *map(int, re.findall(r" cov: (\d+)", log))])
    if status == 0:
        return False
    cause = re.search(r"It is not so.*|what\(\).*|Assertion.*|SUMMARY.*", log)
    saved = re.search(r"Test unit written to (.*)", log)
    where = saved[1] if saved else f"{faults}/failure"
    Path(f"{where}.log").write_text(log)
    outcome.faults.setdefault(cause[0] if cause else "the fuzzer failed", where)
    return True


def fuzz(target: str, seconds: float) -> Outcome:
    outcome, crashes = Outcome(), 0
    while outcome.seconds < seconds and crashes < MOST_CRASHES:
        crashes += run_once(target, seconds - outcome.seconds, outcome)
    lines = [f"{target:<13} {outcome.seconds:>6.0f} {outcome.runs:>11,} {outcome.edges:>7,}"]
    lines += [f"  {cause}\n    {where}" for cause, where in outcome.faults.items()]
    print("\n".join(lines), flush=True)
    return outcome


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=SOURCES, help="fuzz just this target")
    parser.add_argument("--seconds", type=float, default=300, help="of CPU time for each target")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    arguments = parser.parse_args()
    if not (WORK / "seeds").exists():
        subprocess.run([sys.executable, HERE / "seeds.py", WORK / "seeds"], check=True)
    print(f"{'target':<13} {'CPU s':>6} {'inputs':>11} {'edges':>7}", flush=True)
    with ThreadPoolExecutor(arguments.jobs) as pool:
        outcomes = list(pool.map(lambda t: fuzz(t, arguments.seconds), arguments.only or SOURCES))
    return int(any(outcome.faults for outcome in outcomes))


if __name__ == "__main__":
    sys.exit(main())

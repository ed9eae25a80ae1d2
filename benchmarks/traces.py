"""Writes large Chrome traces to read."""

import random
from pathlib import Path


def write_steps(path: Path, events: int) -> None:
    """Steps of 99 ops on 8 threads, each written as it ends. About 110 bytes an event."""
    rng = random.Random(0)
    now = 1_700_000_000_000_000_000

    def event(name: str, thread: int, start: int) -> str:
        duration = now - start
        return (
            f'{{"name":"{name}","cat":"cpu_op","ph":"X","ts":{start // 1000}.{start % 1000:03},'
            f'"dur":{duration // 1000}.{duration % 1000:03},"pid":4242,"tid":{thread}}},\n'
        )

    with path.open("w") as file:
        file.write('{"traceEvents":[\n')
        for step in range(events // 100):
            start, thread = now, 5000 + step % 8
            lines = []
            for op in range(99):
                op_start = now = now + 500
                now += rng.getrandbits(17)
                lines.append(event(f"layer_{op}/MatMul", thread, op_start))
            file.write("".join(lines) + event("train", thread, start))
        file.write("{}]}\n")


def write_nest(path: Path, depth: int) -> None:
    """Spans that each lie inside the one before."""
    with path.open("w") as file:
        file.write("[")
        for i in range(depth):
            file.write(f'{{"name":"f{i % 100}","ph":"X","ts":{i},"dur":{2 * (depth - i)}}},\n')
        file.write("{}]\n")


def write_job(path: Path, steps: int, rank: int = 0, with_arguments: bool = False) -> None:
    """Marked steps of 100 events on two threads. In every 50th, one op of rank 0 stalls."""
    rng = random.Random(rank)
    now, serial = 0, 0

    def event(name: str, thread: int, start: int) -> str:
        nonlocal serial
        serial += 1
        arguments = f',"args":{{"External id":{serial},"Input Dims":[[64,512],[512,512]]}}'
        return (
            f'{{"name":"{name}","cat":"cpu_op","ph":"X","ts":{start},"dur":{now - start},'
            f'"pid":4242,"tid":{thread}{arguments * with_arguments}}},\n'
        )

    with path.open("w") as file:
        file.write(f'{{"distributedInfo":{{"rank":{rank}}},"traceEvents":[\n')
        for step in range(steps):
            start, lines = now, []
            stall, late = 20_000 * (step % 50 == 49), rank == 0
            for op in range(98):
                op_start = now
                now += 40 + rng.getrandbits(5) + stall * (late and op == 7)
                lines.append(event(f"layer_{op}/MatMul", 1 + op % 4 // 3, op_start))
            op_start = now
            now += 100 + stall * (not late)
            lines.append(event("gloo:all_reduce", 2, op_start))
            file.write("".join(lines) + event(f"ProfilerStep#{step}", 1, start))
        file.write("{}]}\n")

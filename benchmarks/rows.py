"""How a benchmark is measured, and its row in the table."""

import operator
import os
import statistics
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

COMPARISONS = {"<=": operator.le, ">=": operator.ge}

Figures = dict[str, float]

COLUMNS = "{:<42} {:>13}  {:<24} {:>13} {:>8}  {:<8} {}"
HEADING = COLUMNS.format("", "Ours", "Peer", "Its figure", "Measured", "Target", "").rstrip()


@dataclass(frozen=True)
class Row:
    what: str
    value: float | None = None
    target: tuple[str, float] | None = None
    peer: str = ""
    ours: str = ""
    theirs: str = ""
    why_skipped: str = ""

    @property
    def verdict(self) -> str:
        if self.value is None:
            return "skipped"
        if self.target is None:
            return ""
        return "met" if COMPARISONS[self.target[0]](self.value, self.target[1]) else "MISSED"

    def __str__(self) -> str:
        value = "" if self.value is None else f"{self.value:.2f}"
        target = f"{self.target[0]} {self.target[1]:.3g}" if self.target else ""
        verdict = self.verdict + (self.why_skipped and f": {self.why_skipped}")
        cells = self.what, self.ours, self.peer, self.theirs, value, target, verdict
        return COLUMNS.format(*cells).rstrip()


@dataclass(frozen=True)
class Peer:
    """What we are measured beside, in the same run: another tool, a floor, or a smaller input."""

    name: str
    unit: str

    def cost(self, what: str, ours: float, theirs: float, most: float | None = None) -> Row:
        """Ours over theirs, where less is better."""
        return self._row(what, ours, theirs, ours / theirs, ("<=", most) if most else None)

    def rate(self, what: str, ours: float, theirs: float, least: float | None = None) -> Row:
        """Ours over theirs, where more is better."""
        return self._row(what, ours, theirs, ours / theirs, (">=", least) if least else None)

    def speedup(self, what: str, ours: float, theirs: float, least: float | None = None) -> Row:
        """Their time over ours."""
        return self._row(what, ours, theirs, theirs / ours, (">=", least) if least else None)

    def _row(
        self, what: str, ours: float, theirs: float, value: float, target: tuple[str, float] | None
    ) -> Row:
        our_text, their_text = (f"{figure:.4g} {self.unit}" for figure in (ours, theirs))
        return Row(what, value, target, self.name, our_text, their_text)


def measure(*command: str | Path, env: dict[str, str] | None = None) -> Figures:
    """Runs a program that prints lines of "name value"."""
    done = subprocess.run(
        command, capture_output=True, text=True, env=os.environ | (env or {}), check=False
    )
    if done.returncode != 0:
        sys.exit(f"{command} failed:\n{done.stderr}")
    return {name: float(value) for name, value in map(str.split, done.stdout.splitlines())}


def usage_of(*command: str | Path) -> Figures:
    """The CPU time and peak memory of a whole program."""
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as child:
        _, status, usage = os.wait4(child.pid, 0)
    if status != 0:
        sys.exit(f"{command} failed")
    return {"seconds": usage.ru_utime + usage.ru_stime, "peak_mib": usage.ru_maxrss / 1024}


def medians(runs: Sequence[Figures]) -> Figures:
    return {name: statistics.median(run[name] for run in runs) for name in runs[0]}

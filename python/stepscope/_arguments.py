"""Checks that several modules share."""

from __future__ import annotations

import os

from .errors import InvalidArgumentError

Path = str | os.PathLike[str]


def path_bytes(path: Path | None) -> bytes:
    """Empty for None."""
    encoded = b"" if path is None else os.fsencode(path)
    if b"\0" in encoded:
        raise InvalidArgumentError(f"the path {path!r} has a null character")
    return encoded


def path_text(path: Path | None) -> str:
    return os.fsdecode(path_bytes(path))


def whole_units(name: str, value: float, units_each: int = 1) -> int:
    """A length of time, in a smaller unit."""
    if not 0 <= value * units_each <= 1e18:
        raise InvalidArgumentError(f"{name} must be a length of time, not {value!r}")
    return round(value * units_each)

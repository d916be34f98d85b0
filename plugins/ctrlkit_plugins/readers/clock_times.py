"""Converts between seconds and clock times such as 01:02:03.400."""

from typing import Any

MILLISECONDS_PER_SECOND, SEXAGESIMAL_BASE = 1000, 60


def parse_clock_time(time: Any) -> float:
    """Return the seconds in `time`. Raise ValueError unless it is a finite, non-negative clock time."""
    total_seconds = 0.0
    for part in str(time).replace(",", ".").split(":"):
        total_seconds = SEXAGESIMAL_BASE * total_seconds + float(part)
    if not 0 <= total_seconds < float("inf"):
        raise ValueError(f"invalid clock time {time!r}")
    return total_seconds


def format_clock_time(time: float) -> str:
    whole_seconds, milliseconds = divmod(round(time * MILLISECONDS_PER_SECOND), MILLISECONDS_PER_SECOND)
    hours, minutes = divmod(whole_seconds // SEXAGESIMAL_BASE, SEXAGESIMAL_BASE)
    return f"{hours:02}:{minutes:02}:{whole_seconds % SEXAGESIMAL_BASE:02}.{milliseconds:03}"

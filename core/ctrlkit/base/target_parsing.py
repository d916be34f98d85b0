"""Parses a target as the user wrote it: a number, a bound, a range or a list of terms."""

import math
import re
from typing import NamedTuple

_NUMBER = r"(-?(?:\d{1,3}(?:,\d{3})+|\d*\.?\d+(?:e[+-]?\d{1,2})?))"
_UNIT = r"\s*(?P<unit>%|[a-z]*)(?: of the (?:source|document|text|original))?"
_RANGE = re.compile(rf"(?:between |from )?{_NUMBER}\s*%?\s*(?:-|–|to|and|\.\.)\s*{_NUMBER}{_UNIT}")
_SINGLE = re.compile(rf"([a-z <>=≤≥~]*?)\s*(?:grade )?{_NUMBER}{_UNIT}")
_RELATIONS = {
    "about": ("", "about", "around", "roughly", "approximately", "~"),
    "exactly": ("exactly", "exact", "="),
    "at most": ("at most", "no more than", "up to", "max", "maximum", "<=", "≤"),
    "under": ("under", "below", "less than", "fewer than", "<"),
    "at least": ("at least", "no less than", "no fewer than", "min", "minimum", ">=", "≥"),
    "over": ("over", "above", "more than", ">"),
}
STRICT_BOUND_EPSILON = 1e-6
"""The offset that makes a bound exclusive: "under 60" is "at most 60 - epsilon"."""


class Bounds(NamedTuple):
    low: float
    high: float
    unit: str
    is_approximate: bool = False


def parse_bounds(raw_target: object) -> Bounds:
    """Parse `60`, `exactly 60`, `at most 3 sentences`, `50-70`, `[50, 70]` or `10%`.

    Raises:
        ValueError: `raw_target` has none of these forms, or is a range whose lower bound exceeds its upper bound.
    """
    if isinstance(raw_target, list | tuple) and len(raw_target) == 2:
        raw_target = f"{raw_target[0]} to {raw_target[1]}"
    normalized = " ".join(str(raw_target).casefold().split())
    if match := _RANGE.fullmatch(normalized):
        low, high = (float(number.replace(",", "")) for number in match.group(1, 2))
        if low > high:
            raise ValueError(f"invalid range {raw_target!r}: lower bound {low:g} is greater than upper bound {high:g}")
        return Bounds(low, high, match["unit"])
    match = _SINGLE.fullmatch(normalized)
    relation = match and next((name for name, phrases in _RELATIONS.items() if match[1] in phrases), None)
    if not match or not relation:
        raise ValueError(f"cannot read '{raw_target}'. Write a number, 'at most 60', 'at least 60' or '50-70'")
    value = float(match[2].replace(",", ""))
    low, high = {
        "at most": (-math.inf, value),
        "under": (-math.inf, value - STRICT_BOUND_EPSILON),
        "at least": (value, math.inf),
        "over": (value + STRICT_BOUND_EPSILON, math.inf),
    }.get(relation, (value, value))
    return Bounds(low, high, match["unit"], is_approximate=relation == "about")


def parse_terms(raw_target: object) -> tuple[str, ...]:
    """Parse a list of terms, or split a string at the commas and semicolons outside parentheses.

    Raises:
        ValueError: `raw_target` is not a string, a number or a list of them, or has no terms.
    """
    parts = (
        raw_target if isinstance(raw_target, list | tuple) else re.split(r"[,，;](?!\d{3}|[^()]*\))", str(raw_target))
    )
    if not isinstance(raw_target, str | int | float | list | tuple) or not all(
        isinstance(part, str | int | float) for part in parts
    ):
        raise ValueError("expected a text or a list of texts")
    if not (terms := tuple(filter(None, (str(part).strip() for part in parts)))):
        raise ValueError("it is empty")
    return terms

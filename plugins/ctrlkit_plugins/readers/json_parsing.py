"""JSON parsing with a fixed nesting limit, and errors that name the position."""

import json
import re
from collections import Counter
from itertools import accumulate
from typing import Any

from ctrlkit import DocumentError

MAX_JSON_DEPTH = 100
_STRING_OR_SCALAR = re.compile(r'(?:"(?:[^"\\]++|\\.?)*+"?|[^"\[\]{}]++)++', re.DOTALL)
_DEPTH_CHANGES = {"[": 1, "{": 1, "]": -1, "}": -1}


def parse_json(text: str) -> Any:
    """Parse `text`, allowing raw control characters in strings.

    Raises:
        DocumentError: `text` is invalid, repeats a key, or is nested deeper than `MAX_JSON_DEPTH`.
    """
    if _exceeds_max_depth(text):
        raise DocumentError(f"the JSON is nested too deep: the limit is {MAX_JSON_DEPTH} levels")
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        line = f"line {error.lineno}, " if "\n" in text.strip() else ""
        raise DocumentError(f"not valid JSON at {line}column {error.colno}: {error.msg}") from None
    except ValueError:
        raise DocumentError("the JSON holds an integer with too many digits") from None


def _exceeds_max_depth(text: str) -> bool:
    if text.count("[") + text.count("{") <= MAX_JSON_DEPTH:
        return False
    depths = accumulate(map(_DEPTH_CHANGES.__getitem__, _STRING_OR_SCALAR.sub("", text)))
    return any(map(MAX_JSON_DEPTH.__lt__, depths))


def _build_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(mapping := dict(pairs)) < len(pairs):
        raise DocumentError(f"the key '{Counter(key for key, _ in pairs).most_common(1)[0][0]}' is given twice")
    return mapping


def _parse_constant(name: str) -> float | None:
    """Data frames export a missing value as NaN."""
    return None if name == "NaN" else float(name)


_DECODER = json.JSONDecoder(strict=False, object_pairs_hook=_build_object, parse_constant=_parse_constant)

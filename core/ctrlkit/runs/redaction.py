"""Masks the words that a target bans from a summary, in the source text that a result carries beside it."""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import regex

from ctrlkit.base.document import Sentence
from ctrlkit.base.errors import blame
from ctrlkit.base.text import Span
from ctrlkit.draft import BaseAttribute, Draft, Task
from ctrlkit.kinds.result import Result

MASK = "█"
SOURCE_FIELDS = ("quotes", "evidence", "owner", "due")
"""The fields of a result's sentence that are copied from the source."""
WINDOW_TOKENS = 100
"""Text is tested in overlapping windows, so that the cost is linear. A phrase of half this length is still found."""
_WORD_BOUNDARY = regex.compile(r"(?w)\b")


class Redactor:
    """Text is banned if an attribute that does not constrain the length rejects it as a summary."""

    def __init__(self, task: Task) -> None:
        self._task, empty = task, Draft(task)
        self._attributes: list[BaseAttribute] = []
        for attribute, *_ in task.goals.values():
            with blame(attribute):
                if (
                    type(attribute).allows is not BaseAttribute.allows
                    and not attribute.room(empty)
                    and attribute.allows(empty)
                ):
                    self._attributes.append(attribute)

    def redact_result(self, result: Result, *, include_targets: bool) -> None:
        """Mask in place. The summary is left as it was measured, and spans stay valid."""
        for sentence in result.sentences:
            sentence.update({key: self.redact_value(sentence[key]) for key in SOURCE_FIELDS if key in sentence})
        result.detail = self.redact_value(result.detail)
        if include_targets:
            result.targets, result.notes = self.redact_value([result.targets, result.notes])

    def redact_value(self, value: Any) -> Any:
        """Return a copy of a JSON value, with the banned words in its strings masked."""
        if isinstance(value, dict):
            return {key: self.redact_value(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.redact_value(item) for item in value]
        if not isinstance(value, str) or not self._is_banned(value):
            return value
        characters = list(value)
        for start, end in self._find_banned_spans(value):
            characters[start:end] = MASK * (end - start)
        return "".join(characters)

    def _is_banned(self, text: str) -> bool:
        draft = Draft(self._task, (Sentence(text),))
        for attribute in self._attributes:
            with blame(attribute):
                if not attribute.allows(draft):
                    return True
        return False

    def _find_banned_spans(self, text: str) -> Iterator[Span]:
        boundaries = sorted({0, len(text), *(match.start() for match in _WORD_BOUNDARY.finditer(text))})
        tokens = [(start, end) for start, end in pairwise(boundaries) if any(map(str.isalnum, text[start:end]))]
        for first in range(0, len(tokens), WINDOW_TOKENS // 2):
            window = tokens[first : first + WINDOW_TOKENS]
            while window and self._is_banned(text[window[0][0] : window[-1][1]]):
                first_index, last_index = self._bisect_first_banned_run(text, window)
                yield window[first_index][0], window[last_index][1]
                window = window[first_index + 1 :]

    def _bisect_first_banned_run(self, text: str, tokens: list[Span]) -> tuple[int, int]:
        """Return the first and last index of the shortest banned run of `tokens` that ends earliest."""
        last_index = bisect_left(tokens, True, key=lambda token: self._is_banned(text[tokens[0][0] : token[1]]))
        end = tokens[last_index][1]
        banned_count = bisect_left(tokens, True, hi=last_index + 1, key=lambda t: not self._is_banned(text[t[0] : end]))
        return max(0, banned_count - 1), last_index

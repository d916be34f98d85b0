"""Removes hard line wrapping."""

from collections import Counter
from itertools import pairwise

import regex

from ctrlkit.toolkit import is_closed
from ctrlkit_plugins.readers.config import WRAPPING
from ctrlkit_plugins.readers.conversations.inline_turns import is_dated, parse_line
from ctrlkit_plugins.readers.conversations.layout import Line
from ctrlkit_plugins.readers.conversations.speaker_labels import is_field, is_name_like
from ctrlkit_plugins.readers.conversations.timestamps import AFTER_NAME, match_timestamp

_BLOCK_MARKER = regex.compile(r"\s*(?:(?:[-*•|]|#+|\d+[.)])\s|>|[-=]{3})")


def unwrap_lines(text: str) -> str:
    """Replace the line breaks of wrapped lines with spaces, which preserves all offsets."""
    lines = text.split("\n")
    lengths = sorted(len(line.rstrip()) for line in lines if _can_wrap(line))
    width = lengths[-1 - int(WRAPPING.max_outlier_fraction * len(lengths))] if lengths else 0
    if len(lines) < 2 or width not in WRAPPING.widths:
        return text
    parsed_lines = {line: parse_line(Line(0, line.strip())) for line in lines}
    labels = Counter(parsed_lines[line].label for line in lines)
    header_names = {line: match["name"] for line in lines if (match := match_timestamp(AFTER_NAME, line.strip()))}
    header_counts = Counter(header_names.values())

    def is_wrapped(line: str, following: str) -> bool:
        parsed, is_header = parsed_lines[following], header_counts[header_names.get(following, "")] > 1
        following = following.strip()
        if not following or len(line.rstrip()) > WRAPPING.max_width_ratio * width or line.startswith("#"):
            return False
        label, timestamp = parsed.label, parsed.timestamp
        starts_turn = label and (labels[label] > 1 or is_field(label) or (is_closed(line) and is_name_like(label)))
        is_full = len(line.rstrip()) + 1 + len(following.split()[0]) > WRAPPING.min_width_ratio * width
        has_timestamp = timestamp and (
            timestamp[0] == following or timestamp["bracket"] or is_dated(timestamp) or parsed_lines[line].timestamp
        )
        return is_full and not (starts_turn or is_header or has_timestamp or _BLOCK_MARKER.match(following))

    pairs = list(pairwise(lines))
    wrap_flags = [is_wrapped(*pair) for pair in pairs]
    # Text with one sentence per line also has full lines, but none continues in lower case.
    if not any(
        is_joined and not is_closed(line) and following.lstrip()[0].islower()
        for is_joined, (line, following) in zip(wrap_flags, pairs, strict=True)
    ):
        return text
    separators = [" " if is_joined else "\n" for is_joined in wrap_flags]
    return "".join(line + separator for line, separator in zip(lines, [*separators, ""], strict=True))


def _can_wrap(line: str) -> bool:
    parts = line.split()
    is_long = len(line) > 2 * WRAPPING.widths.stop
    return len(parts) > 1 and (is_long or max(map(len, parts)) <= WRAPPING.max_word_characters)

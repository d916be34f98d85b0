"""Removes the loops in which a speech recognizer repeats one phrase, typically during silence."""

from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise

import regex

from ctrlkit.toolkit import Block, Span
from ctrlkit_plugins.readers.conversations.config import RECORDINGS
from ctrlkit_plugins.readers.conversations.layout import blank_spans

_TOKEN = regex.compile(r"\S+")


def remove_loops(text: str, blocks: Sequence[Block]) -> tuple[str, tuple[Block, ...]]:
    """Blank all but the first occurrence of each looped phrase, within consecutive turns of one speaker.

    Returns:
        The text, of unchanged length, and the blocks that still have content.
    """
    spans: list[Span] = []
    runs = groupby(blocks, lambda block: (block.kind, block.speaker or block.span))
    for turns in (list(run) for (kind, _), run in runs if kind == "turn"):
        tokens = " ".join(text[slice(*turn.span)] for turn in turns).split()
        if loops := list(find_loops(tokens)):
            token_spans = [match.span() for turn in turns for match in _TOKEN.finditer(text, *turn.span)]
            spans += [span for start, end in loops for span in token_spans[start:end]]
    text = blank_spans(text, spans)
    return text, tuple(block for block in blocks if text[slice(*block.span)].strip())


def find_loops(tokens: Sequence[str]) -> Iterator[Span]:
    """Find the index ranges of `tokens` that only repeat the phrase before them."""
    last_indices: dict[tuple[str, ...], int] = {}
    scanned_until = 0
    for index, bigram in enumerate(pairwise(tokens)):
        period = index - last_indices.get(bigram, index)
        last_indices[bigram] = index
        if not 0 < period <= RECORDINGS.max_phrase_words or index - period < scanned_until:
            continue
        start, end = index, index
        while start - period > scanned_until and tokens[start - 1] == tokens[start - 1 - period]:
            start -= 1
        while end < len(tokens) and tokens[end] == tokens[end - period]:
            end += 1
        repeat_count = 1 + (end - start) // period
        phrase = " ".join(tokens[start - period : start])
        loop_bytes = repeat_count * (len(phrase.encode(errors="replace")) + 1)
        if repeat_count >= RECORDINGS.min_loop_repeats and loop_bytes >= RECORDINGS.min_loop_bytes:
            scanned_until = start + (repeat_count - 1) * period
            if any(map(str.isalpha, phrase)):
                yield start, scanned_until

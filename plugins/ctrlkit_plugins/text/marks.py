"""Renders block structure as plain-text markup."""

import attrs

from ctrlkit import Document, Sentence
from ctrlkit.toolkit import Block

UNKNOWN_SPEAKER = "Someone"


def format_block_prefix(block: Block) -> str:
    """Return the speaker label, or the heading, list or row marker, that precedes the block's text."""
    if block.speaker:
        return f"{block.speaker}: "
    if block.kind == "heading":
        return f"{'#' * max(1, block.level)} "
    if block.kind == "item":
        return f"{'  ' * (block.level - 1)}- "
    return "| " if block.kind == "row" else ""


def format_prompt_prefix(document: Document, block: Block) -> str:
    """Like `format_block_prefix`, but among labelled turns an unlabelled one gets `UNKNOWN_SPEAKER`."""
    is_unlabelled = block.kind == "turn" and document.speakers and not block.speaker
    return f"{UNKNOWN_SPEAKER}: " if is_unlabelled else format_block_prefix(block)


def mark_as_items(sentences: tuple[Sentence, ...]) -> tuple[Sentence, ...]:
    return tuple(attrs.evolve(sentence, is_item=True) for sentence in sentences)

"""The state that the policy `write` keeps in each draft."""

from typing import NamedTuple

import attrs

from ctrlkit import Message, Sentence


class Part(NamedTuple):
    """One part of a summary, which has its own evidence."""

    prompt: Message
    copy_bias_text: str
    """The text whose n-grams get a logit bias. It is empty for no bias."""
    quotations: tuple[Sentence, ...]
    """The quotable sentences of the evidence, in descending score order."""


@attrs.frozen
class GenerationState:
    parts: tuple[Part, ...] = ()
    item_count: int = 0
    """The number of leading sentences that are a form's items. The prose follows them."""
    is_quotable: bool = False
    """Whether quotations are candidates from the start, and not only after generation fails."""
    part_index: int = 0
    part_start_index: int = 0
    """The index in `Draft.sentences` of the current part's first sentence."""
    retry_count: int = 0
    """The number of `DROP` repairs since the last generated sentence."""
    is_model_finished: bool = False
    """Whether the last completion ended without starting another sentence."""

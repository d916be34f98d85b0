"""The nested options of the policy `revise`."""

import attrs
from attrs.validators import ge, gt

from ctrlkit import Document, option
from ctrlkit_plugins.text.counting import clamp
from ctrlkit_plugins.text.word_budget import compute_default_length


@attrs.frozen
class CopyControl:
    """An integral controller of the factor by which `source_bias` is scaled along a path."""

    neutral_scale: float = option(0.8, "the initial scale, which offsets the effect of repeat_penalty", ge(0))
    max_scale: float = option(1.2, "the upper limit of the scale", ge(0))
    points_per_unit: float = option(15.0, "the deficit of copied words, in percent, that adds 1 to the scale", gt(0))
    token_share: float = option(0.75, "the bias of any source token, relative to one that continues a phrase", ge(0))

    def update_scale(self, scale: float, copy_deficit: float) -> float:
        """Return a child's scale, given its parent's and the sum of `Attribute.copying` over the adjusted targets."""
        return round(clamp(scale + copy_deficit / self.points_per_unit, 0.0, self.max_scale), 2)


@attrs.frozen
class DecodingConfig:
    tokens_per_word: float = option(2.0, "the token limit for each word of the target length", gt(0))
    spare_tokens: int = option(80, "added to the token limit", ge(0))
    max_retries: int = option(3, "of the first prompt, if its completion has no usable sentence", ge(0))
    retry_temperature: float = option(0.7, "of those retries", ge(0))

    def compute_max_tokens(self, document: Document, target_words: float | None) -> int:
        """Without `target_words`, the limit allows twice the default length."""
        return round(self.tokens_per_word * (target_words or 2 * compute_default_length(document))) + self.spare_tokens

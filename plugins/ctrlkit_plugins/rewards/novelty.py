"""Vetoes redundant sentences."""

import attrs
from attrs.validators import ge, le

from ctrlkit import Draft, Reward, Veto, option
from ctrlkit_plugins.text.evidence import build_inverted_index
from ctrlkit_plugins.text.lexical import extract_content_stems
from ctrlkit_plugins.text.prose import is_repetition


@attrs.define
class Novelty(Reward):
    """Vetoes a sentence that repeats the earlier ones, or adds nothing from the source to them."""

    least_new: float = option(0.45, "the minimum share of a sentence's content words that are new", ge(0), le(1))
    min_source_words: int = option(2, "the minimum number of new content words that are in the source", ge(0))
    max_overlap: float = option(0.7, "the maximum share of an earlier sentence's content words reused", ge(0), le(1))

    def veto(self, draft: Draft) -> Veto | None:
        prose = [sentence for sentence in draft.sentences if not sentence.is_item]
        if all(sentence.support is not None for sentence in prose):
            return None  # A quotation that repeats another's words may be its retraction.
        texts = [sentence.text for sentence in prose]
        redundant = tuple(s for i, s in enumerate(prose) if i and self._is_redundant(draft, s.text, texts[:i]))
        return Veto(f"this adds nothing new: {redundant[0].text}", redundant) if redundant else None

    def _is_redundant(self, draft: Draft, text: str, earlier_texts: list[str]) -> bool:
        stems, *earlier_stems = (set(extract_content_stems(each)) for each in (text, *earlier_texts))
        new_stems = stems.difference(*earlier_stems)
        return (
            len(new_stems) < self.least_new * len(stems)
            or len(new_stems & build_inverted_index(draft.task.document).keys()) < self.min_source_words
            or any(len(e) > self.min_source_words and len(stems & e) > self.max_overlap * len(e) for e in earlier_stems)
            or is_repetition(text, " ".join(earlier_texts))
        )

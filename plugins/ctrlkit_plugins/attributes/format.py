"""Format: the layout of a summary."""

from collections.abc import Mapping, Sequence

import attrs
from attrs.validators import ge, gt

from ctrlkit import Attribute, Document, Draft, Room, Sentence, Target, option
from ctrlkit.toolkit import is_closed, suggest
from ctrlkit_plugins.text.counting import clamp, count_draft_words
from ctrlkit_plugins.text.marks import mark_as_items
from ctrlkit_plugins.text.speakers import find_contributors
from ctrlkit_plugins.text.titles import SUMMARY, translate_title

FORMATS = ("paragraph", "bullets", "headline", "minutes", "speakers")
FORM_NAMES = ("minutes", "speakers")
"""The formats that need a `Form`. The others only arrange a policy's sentences."""


@attrs.define
class Format(Attribute):
    """A paragraph, bullets, a headline, minutes, or a line for each speaker. It measures violations of the format."""

    label = "format"
    numeric = False
    input_kind = "choice"
    tolerance: float = attrs.field(default=0.0, init=False)
    headline_words: int = option(10, "the target length of a headline", gt(0))
    max_headline_words: int = option(16, "the maximum length of a headline", gt(0))
    max_stop_bias: float = option(5.0, "the maximum logit bias of a headline's full stop", ge(0))
    minutes_prose_words: int = option(60, "the length of the paragraph in minutes that have no length target", gt(0))

    def get_choices(self) -> Mapping[str, str]:
        return {name: name for name in FORMATS}

    @classmethod
    def claims_column(cls, cell: object) -> bool:
        """A column named "format" may instead hold file types, such as "pdf"."""
        return str(cell).strip().casefold() in FORMATS

    def parse(self, asked: object) -> Target:
        if (name := str(asked).strip().casefold()) not in FORMATS:
            raise ValueError(f"unknown format '{asked}'. {suggest(name, FORMATS)}")
        return Target(0, 0, terms=(name,))

    def fit(self, target: Target, document: Document) -> Target:
        """For a form, store the language of its section titles in `Target.unit`."""
        if target.terms == ("speakers",) and not document.speakers:
            raise ValueError("this document has no speakers; a transcript has lines such as 'Name: text'")
        return attrs.evolve(target, unit=document.language) if self.form(target) else target

    def _get_format(self, draft: Draft) -> str:
        return draft.task.goals[self.name].target.terms[0]

    def measure(self, draft: Draft) -> float:
        if self._get_format(draft) == "headline":
            return max(0, len(draft.sentences) - 1) + max(0, count_draft_words(draft) - self.max_headline_words)
        if self._get_format(draft) == "speakers":
            return len(set(find_contributors(draft.task)) - {sentence.speaker for sentence in draft.sentences})
        return 0

    def allows(self, draft: Draft) -> bool:
        return self._get_format(draft) != "headline" or not self.measure(draft)

    def room(self, draft: Draft) -> Room | None:
        if self._get_format(draft) != "headline":
            return None
        return Room(0, 0, 0) if draft.sentences else Room(1, self.headline_words, self.max_headline_words)

    def steer(self, draft: Draft, pieces: Sequence[str]) -> Sequence[float] | None:
        if self._get_format(draft) != "headline":
            return None
        bias = clamp(count_draft_words(draft) - self.headline_words + 2, 0, self.max_stop_bias)
        return [bias if is_closed(piece) else 0.0 for piece in pieces]

    def usual_words(self, target: Target) -> float | None:
        return self.minutes_prose_words if target.terms == ("minutes",) else None

    def form(self, target: Target) -> str | None:
        return target.terms[0] if target.terms[0] in FORM_NAMES else None

    def arrange(self, target: Target, sentences: tuple[Sentence, ...]) -> tuple[Sentence, ...]:
        if target.terms == ("bullets",):
            return mark_as_items(sentences)
        if target.terms == ("headline",):
            return tuple(attrs.evolve(sentence, text=sentence.text.rstrip(".")) for sentence in sentences)
        if target.terms == ("minutes",):
            title = translate_title(target.unit, SUMMARY)
            return tuple(attrs.evolve(sentence, section=sentence.section or title) for sentence in sentences)
        return sentences

    def instruction(self, target: Target, value: float | None = None) -> str:
        if target.terms == ("headline",):
            return (
                f"Write it as a headline: one sentence of at most {self.headline_words + 2} words, with the main news."
            )
        if target.terms == ("bullets",):
            return "Give each main point a sentence that stands by itself."
        return "Say what was discussed, and what came of it." if self.form(target) else "Write one paragraph."

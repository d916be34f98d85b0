"""Length: how many words, characters or sentences a summary has."""

import math
from collections.abc import Mapping, Sequence
from typing import ClassVar

import attrs
from attrs.validators import ge, le

from ctrlkit import Attribute, Document, Draft, Room, Sentence, Target, option
from ctrlkit.toolkit import is_closed
from ctrlkit_plugins.text.config import LENGTHS
from ctrlkit_plugins.text.counting import clamp, count_draft_words, count_words
from ctrlkit_plugins.text.marks import mark_as_items
from ctrlkit_plugins.text.word_budget import compute_default_length, is_budget_exhausted

CHARACTERS_PER_WORD = 6
SENTENCE_UNITS = ("sentences", "bullets")
SENTENCE_TOLERANCE = 0.49
"""Below one half, so that a count of sentences is met exactly."""
MAX_WORD_RATIOS = {"sentences": 3.0, "bullets": 3.0, "characters": 1.3}
"""The ratio of a unit's largest plausible word count to its typical one."""
PRESET_UNIT = "default length"
PRESET_RATIOS = {"short": 0.5, "normal": 1.0, "long": 1.8}


@attrs.define
class Length(Attribute):
    """The length in words, or in characters, sentences, bullets or percent of the source if the target says so."""

    label = "length"
    limits = (1, math.inf)
    units: ClassVar[Mapping[str, str]] = {
        **dict.fromkeys(("", "w", "word", "words"), "words"),
        **dict.fromkeys(("char", "chars", "character", "characters"), "characters"),
        **dict.fromkeys(("sentence", "sentences"), "sentences"),
        **dict.fromkeys(("bullet", "bullets", "point", "points"), "bullets"),
        **dict.fromkeys(("%", "percent"), "%"),
    }
    tolerance: float = option(2.0, "the deviation from a bare number that counts as met, in words", ge(0))
    relative_tolerance: float = option(0.03, "that deviation as a share of the target; the larger applies", ge(0))
    preset_tolerance: float = option(0.2, "the half-width of a preset's range, as a share of its length", ge(0), le(1))
    preset_extra_words: int = option(5, "added to the upper bound of that range", ge(0))
    min_fill: float = option(0.7, "with only a maximum, the share of it at which a summary may end", ge(0), le(1))
    stop_bias: float = option(4.5, "the logit bias of a full stop at the target length", ge(0))
    stop_bias_slope: float = option(3.0, "the decrease of that bias per word below the target", ge(0))
    early_stop_penalty: float = option(4.0, "the logit penalty of a full stop that leaves too few words", ge(0))

    def get_choices(self) -> Mapping[str, str]:
        return {name: name for name in PRESET_RATIOS}

    def parse(self, asked: object) -> Target:
        if ratio := PRESET_RATIOS.get(str(asked).strip().casefold()):
            return Target(ratio, ratio, unit=PRESET_UNIT)
        try:
            target = self.read(asked)
        except ValueError as error:
            raise ValueError(f"{error}. Presets: {', '.join(PRESET_RATIOS)}") from None
        if target.unit != "%":
            return super().parse(asked)
        if target.high <= 0 or target.low > 100:
            raise ValueError(f"'{asked}' is impossible: a summary is between 0% and 100% of its source")
        return target

    def fit(self, target: Target, document: Document) -> Target:
        if target.unit == PRESET_UNIT:
            aim = min(target.low * compute_default_length(document), document.word_count)
            min_words, max_words = (round((1 + sign * self.preset_tolerance) * aim) for sign in (-1, 1))
            return Target(min_words, max_words + self.preset_extra_words, unit="words")
        if not target.tolerance:
            return target
        words_per_unit = _get_words_per_unit(target.unit, document)
        tolerance = SENTENCE_TOLERANCE if target.unit in SENTENCE_UNITS else self.tolerance / words_per_unit
        return attrs.evolve(target, tolerance=max(tolerance, self.relative_tolerance * target.low))

    def measure(self, draft: Draft) -> float:
        goal = draft.task.goals.get(self.name)
        unit = goal.target.unit if goal else "words"
        if unit in SENTENCE_UNITS:
            return len(draft.sentences)
        if unit == "characters":
            return len(draft.text)
        titles = {sentence.section for sentence in draft.arranged if sentence.section}
        word_count = count_draft_words(draft) + sum(map(count_words, titles))
        return 100 * word_count / draft.task.document.word_count if unit == "%" else word_count

    def _measure_cached(self, draft: Draft) -> float:
        """`values` for one draft, without its batching overhead. A search needs each draft's length several times."""
        if self.name not in draft.measures:
            draft.measures[self.name] = self.measure(draft)
        return draft.measures[self.name]

    def arrange(self, target: Target, sentences: tuple[Sentence, ...]) -> tuple[Sentence, ...]:
        return mark_as_items(sentences) if target.unit == "bullets" else sentences

    def estimate(self, draft: Draft, value: float) -> float:
        target = draft.task.goals[self.name].target
        return value if is_budget_exhausted(draft, self.room(draft)) else max(value, target.low)

    def allows(self, draft: Draft) -> bool:
        return self._measure_cached(draft) <= draft.task.goals[self.name].target.ceiling

    def room(self, draft: Draft) -> Room:
        target, length = draft.task.goals[self.name].target, self._measure_cached(draft)
        min_length = target.low - target.tolerance if target.low > -math.inf else self.min_fill * target.high
        max_length = target.high + target.tolerance
        if target.unit in SENTENCE_UNITS and max_length < math.inf:
            min_length, max_length = math.ceil(min_length), math.floor(max_length)
        rate = _get_words_per_unit(target.unit, draft.task.document)
        max_rate = MAX_WORD_RATIOS.get(target.unit, 1) * rate
        return Room(rate * (min_length - length), rate * (target.aim - length), max_rate * (max_length - length))

    def steer(self, draft: Draft, pieces: Sequence[str]) -> Sequence[float] | None:
        """Favour a full stop at the target length, and penalize one that leaves too few words for another sentence."""
        target, word_budget = draft.task.goals[self.name].target, self.room(draft)
        if target.unit in SENTENCE_UNITS or word_budget.aim > LENGTHS.min_sentence_words + 1:
            return None
        # Under a maximum or inside a range, stopping before the aim misses nothing.
        min_bias = -self.early_stop_penalty if target.tolerance else 0
        bias = clamp(self.stop_bias - self.stop_bias_slope * word_budget.aim, min_bias, self.stop_bias)
        bias = -self.early_stop_penalty if word_budget.least > 0 else bias
        return [bias if is_closed(piece) else 0.0 for piece in pieces]

    def instruction(self, target: Target, value: float | None = None) -> str:
        unit = "percent of the text's length" if target.unit == "%" else target.unit
        if value is None and target.unit == "bullets":
            return f"Write {target} sentences, each with a different main point."
        if value is None or target.met(value):
            return f"Write {target} {unit}."
        change = "longer by adding details from the text" if value < target.aim else "shorter by leaving out details"
        return f"It has {value:.0f} {unit} but needs {target}. Make it {change}."


def _get_words_per_unit(unit: str, document: Document) -> float:
    rates = {"characters": 1 / CHARACTERS_PER_WORD, "%": document.word_count / 100}
    return LENGTHS.words_per_sentence if unit in SENTENCE_UNITS else rates.get(unit, 1)

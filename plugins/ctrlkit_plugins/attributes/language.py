"""Language. Unless the policy writes in it directly, the finished summary is translated."""

from collections.abc import Mapping, Sequence
from itertools import batched

import attrs
from attrs.validators import ge, gt

from ctrlkit import (
    Attribute,
    Backbone,
    Completion,
    Document,
    DocumentError,
    Draft,
    Message,
    Policy,
    Request,
    Sentence,
    Target,
    option,
)
from ctrlkit.toolkit import derive_seed, is_closed, status
from ctrlkit_plugins.text.counting import count_words
from ctrlkit_plugins.text.languages import (
    LANGUAGE_NAMES,
    detect_language,
    find_language_code,
    get_language_name,
    is_detectable,
)
from ctrlkit_plugins.text.templates import enclose_text
from ctrlkit_plugins.text.titles import translate_title
from ctrlkit_plugins.text.word_budget import get_length_goals, select_nearest_combination, trim_to_max_length

PROMPT_VARIANTS = ("", " Be as brief as you can, but leave nothing out.")
TOKENS_PER_WORD, EXTRA_TOKENS = 4, 20


@attrs.define
class Language(Attribute):
    """The summary's language, by name or code. It measures 1 if another language is detected."""

    label = "language"
    numeric = False
    input_kind = "choice"
    tolerance: float = attrs.field(default=0.0, init=False)
    backbone: Backbone | None = option(None, "translates; by default, the recipe's")
    candidates: int = option(4, "the translations sampled per sentence, if there is a length target", gt(0))
    temperature: float = option(0.7, "the sampling temperature after the greedy translation of each prompt", ge(0))
    max_length_ratio: float = option(1.6, "the maximum word count ratio of a sentence and its translation", ge(1))
    extra_words: int = option(3, "the words allowed beyond that ratio", ge(0))

    def is_available(self, policy: Policy) -> bool:
        return self.backbone is not None

    def get_choices(self) -> Mapping[str, str]:
        return LANGUAGE_NAMES

    @classmethod
    def claims_column(cls, cell: object) -> bool:
        """A column named "language" may instead describe the document."""
        code = find_language_code(str(cell))
        return code in LANGUAGE_NAMES or (code is not None and str(cell).strip().casefold() != code)

    def parse(self, asked: object) -> Target:
        if not (code := find_language_code(str(asked))):
            raise ValueError(f"unknown language '{asked}'; give a name such as German, or a code such as de")
        return Target(0, 0, terms=(code,)) if is_detectable(code) else Target(terms=(code,))

    def get_language(self, target: Target) -> str:
        return target.terms[0]

    def fit(self, target: Target, document: Document) -> Target:
        if not self.backbone and target.terms != (document.language,):
            raise ValueError("translating needs a language model, and this recipe has none; use 'default'")
        return target

    def instruction(self, target: Target, value: float | None = None) -> str:
        return f"Write in {get_language_name(target.terms[0])}."

    def measure(self, draft: Draft) -> float:
        return int((detect_language(draft.text),) != draft.task.goals[self.name].target.terms)

    def finish(self, summary: Draft) -> Draft:
        task, (code,) = summary.task, summary.task.goals[self.name].target.terms
        if not self.backbone or code == task.document.language:
            return summary
        count = self.candidates if get_length_goals(task) else len(PROMPT_VARIANTS)
        requests = [(task, self._build_request(summary, s, code, i)) for s in summary.sentences for i in range(count)]
        with status("Translating"):
            batches = batched(self.backbone.generate(requests), count)
        translations = [self._parse_translations(*pair, code) for pair in zip(summary.sentences, batches, strict=True)]
        return trim_to_max_length(attrs.evolve(summary, sentences=select_nearest_combination(task, translations)))

    def _build_request(self, summary: Draft, sentence: Sentence, code: str, sample_index: int) -> Request:
        prompt = (
            f"{enclose_text('summary', summary.text)}\n\nTranslate this sentence of the summary into "
            f"{get_language_name(code)}, and give the translation alone."
            f"{PROMPT_VARIANTS[sample_index % len(PROMPT_VARIANTS)]}\n\n{sentence.text}"
        )
        return Request(
            (Message("user", prompt),),
            TOKENS_PER_WORD * count_words(sentence.text) + EXTRA_TOKENS,
            temperature=0.0 if sample_index < len(PROMPT_VARIANTS) else self.temperature,
            seed=derive_seed(summary.task.seed, sentence.text, sample_index),
        )

    def _parse_translations(self, sentence: Sentence, completions: Sequence[Completion], code: str) -> list[Sentence]:
        texts = dict.fromkeys(each.text for each in completions if each.finish == "stop" and each.text)
        if not (valid_texts := [text for text in texts if self._is_valid_translation(sentence.text, text)]):
            raise DocumentError(f"the model gave no faithful translation of: {sentence.text}")
        section = sentence.section and translate_title(code, sentence.section)
        return [attrs.evolve(sentence, text=text, section=section) for text in valid_texts]

    def _is_valid_translation(self, original: str, translation: str) -> bool:
        """Whether it is complete, of a similar length, and has the same digits, in any order or grouping."""
        min_words, max_words = sorted(map(count_words, (original, translation)))
        return (
            "\n" not in translation
            and (is_closed(translation) or not is_closed(original))
            and max_words <= self.max_length_ratio * min_words + self.extra_words
            and sorted(filter(str.isdigit, translation)) == sorted(filter(str.isdigit, original))
        )

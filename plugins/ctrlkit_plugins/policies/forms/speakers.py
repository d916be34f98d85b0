"""Speakers: one item for each speaker."""

import attrs
from attrs.validators import ge, gt, le

from ctrlkit import Backbone, Document, Sentence, Task, option
from ctrlkit_plugins.citing.layouts import Section
from ctrlkit_plugins.policies.forms.form import Form
from ctrlkit_plugins.policies.forms.item_generation import ItemPrompt, generate_items, render_item_instructions
from ctrlkit_plugins.policies.quotes import is_informative, quote_sentence
from ctrlkit_plugins.rankers.focus import Focus
from ctrlkit_plugins.text.counting import count_words
from ctrlkit_plugins.text.evidence import get_spans, retrieve_sentences, select_top_sentences
from ctrlkit_plugins.text.speakers import find_contributors
from ctrlkit_plugins.text.word_budget import compute_expected_words, get_length_goals, select_nearest_combination


@attrs.define
class Speakers(Form):
    """One item for each contributing speaker, from that speaker's own sentences."""

    has_prose, is_exclusive = False, True
    item_words: int = option(25, "the length of an item if there is no length target", gt(0))
    evidence_words: int = option(220, "the maximum number of a speaker's words in the prompt", gt(0))
    candidates: int = option(3, "the completions generated for each speaker", gt(0))
    temperature: float = option(0.6, "the sampling temperature of every completion but the first", ge(0))
    min_support: float = option(0.6, "the minimum probability that the model gives its own item", ge(0), le(1))
    quotations: int = option(6, "the quotations to select from if no generated item passes", gt(0))

    def build_sections(self, task: Task) -> list[Section]:
        description = "one entry that starts with this person's name and gives their main points"
        return [Section(name, description, is_list=True, speaker=name) for name in find_contributors(task)]

    def items(self, task: Task, focus: Focus, backbone: Backbone | None) -> list[Sentence]:
        document, evidence = task.document, dict[str, list[int]]()
        for name in find_contributors(task):
            if indices := [i for i, s in enumerate(document.sentences) if s.speaker == name and focus.scores[i]]:
                evidence[name] = select_top_sentences(document, indices, focus.scores, self.evidence_words)
        generated = self._generate_items(backbone, task, evidence) if backbone and evidence else []
        candidate_lists = (
            [item for item in generated if item.speaker == name] or self._quote_sentences(document, indices)
            for name, indices in evidence.items()
        )
        return list(select_nearest_combination(task, list(filter(None, candidate_lists))))

    def _generate_items(self, backbone: Backbone, task: Task, evidence: dict[str, list[int]]) -> list[Sentence]:
        """Return the supported candidates: for each speaker, those within the length first, by descending support."""
        document, targets = task.document, render_item_instructions(task, include_speakers=False)
        length = round(compute_expected_words(task) / len(evidence)) if get_length_goals(task) else self.item_words
        style = f"Use short, plain sentences, and add nothing. {targets}".strip()
        prompts = [
            ItemPrompt(indices, f"In about {length} words, what was {name}'s main point? {style}", name, 2 * length)
            for name, indices in evidence.items()
        ]
        temperatures, candidates = [0.0] + [self.temperature] * (self.candidates - 1), []
        item_lists = generate_items(backbone, task, prompts, temperatures, max_sentences=2 + length // self.item_words)
        for name, items in zip(evidence, item_lists, strict=True):
            for text, support in sorted(items, key=lambda item: (count_words(item.text) > length, -item.support)):
                indices = (i for i in retrieve_sentences(document, text) if document.sentences[i].speaker == name)
                if support >= self.min_support and (spans := get_spans(document, indices)):
                    candidates.append(Sentence(text, spans[0], name, tuple(sorted(spans)), support, is_item=True))
        return candidates

    def _quote_sentences(self, document: Document, indices: list[int]) -> list[Sentence]:
        informative = [index for index in indices if is_informative(document.sentences[index].text)] or indices
        quotes = (quote_sentence(document, index) for index in informative[: self.quotations])
        return [attrs.evolve(quote, is_item=True) for quote in quotes if quote]

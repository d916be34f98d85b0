"""Digest: lists the contradictions between the documents of a multi-document summary."""

import heapq
from collections import Counter
from collections.abc import Sequence

import attrs
from attrs.validators import ge, gt, le

from ctrlkit import Backbone, Device, Document, Location, Sentence, Task, option
from ctrlkit.toolkit import Span
from ctrlkit_plugins.citing.layouts import Section, localize_sections
from ctrlkit_plugins.models.hub import get_model_versions
from ctrlkit_plugins.policies.forms.form import Form
from ctrlkit_plugins.rankers.focus import Focus
from ctrlkit_plugins.text.evidence import build_inverted_index, get_spans
from ctrlkit_plugins.text.lexical import extract_content_stems
from ctrlkit_plugins.text.titles import DISAGREEMENTS, translate_title

SECTION = Section(
    "disagreements",
    "each point on which the documents contradict each other, naming both documents and what each says. The other "
    "entries take no side on it",
    DISAGREEMENTS,
    is_list=True,
)


@attrs.define
class Digest(Form):
    """Quotes both sides of each contradiction between the documents, and excludes those sentences from the prose."""

    model: Location = option("cross-encoder/nli-deberta-v3-base", "a classifier with a 'contradiction' label")
    least: float = option(0.9, "the minimum probability of contradiction, in both directions", ge(0), le(1))
    device: Device = option(Device("auto"), "by default, the recipe's")
    max_items: int = option(5, "the maximum number of contradictions listed", ge(0))
    max_sentences: int = option(400, "the top-scoring sentences for which similar ones are retrieved", gt(0))
    max_postings: int = option(200, "the sentences retrieved for each of their words", gt(0))
    max_pairs: int = option(200, "the maximum number of sentence pairs classified", gt(0))
    min_overlap: float = option(0.5, "a pair's minimum shared words, as a share of the longer", ge(0), le(1))
    min_shared_words: int = option(2, "the minimum number of those words", ge(0))

    def versions(self) -> dict[str, str]:
        return get_model_versions(self.model)

    def applies(self, task: Task) -> bool:
        return len(task.document.members) > 1

    def items(self, task: Task, focus: Focus, backbone: Backbone | None) -> list[Sentence]:
        document, source = task.document, task.document.sentences
        if not (pairs := self._find_similar_pairs(document, focus.scores)):
            return []
        from ctrlkit_plugins.models.encoders.entailment import load_entailment_classifier

        texts = [(source[a].text, source[b].text) for pair in pairs for a, b in (pair, pair[::-1])]
        probabilities = load_entailment_classifier(self.model, self.device).compute_contradiction(texts)
        contradictions, used_indices = [], set[int]()
        for pair, forward, backward in zip(pairs, probabilities[::2], probabilities[1::2], strict=True):
            if min(forward, backward) >= self.least and used_indices.isdisjoint(pair):
                contradictions.append(pair)
                used_indices.update(pair)
        if len(contradictions) > self.max_items:
            task.notes.append(f"The sources disagree on {len(contradictions) - self.max_items} more points.")
        return [_quote_pair(document, pair) for pair in contradictions[: self.max_items]]

    def build_sections(self, task: Task) -> list[Section]:
        return localize_sections(task, SECTION)

    def disputed(self, items: Sequence[Sentence]) -> set[Span]:
        return {span for item in items for span in item.spans}

    def _find_similar_pairs(self, document: Document, scores: Sequence[float]) -> list[tuple[int, int]]:
        """Return index pairs from different documents that share most of their words, in descending score order."""
        postings, pairs = build_inverted_index(document), dict[tuple[int, int], None]()

        def extract_words(index: int) -> set[str]:
            return set(filter(str.isalpha, extract_content_stems(document.sentences[index].text)))

        for index in heapq.nlargest(self.max_sentences, (i for i, s in enumerate(scores) if s), key=scores.__getitem__):
            stems, member = extract_words(index), _get_member_name(document, index)
            shared_counts = Counter(i for stem in sorted(stems) for i in postings[stem][: self.max_postings])
            for other, count in shared_counts.items():
                if count < self.min_shared_words or not scores[other] or _get_member_name(document, other) == member:
                    continue
                if count >= self.min_overlap * max(len(stems), len(extract_words(other))):
                    pairs[min(index, other), max(index, other)] = None
        return list(pairs)[: self.max_pairs]


def _get_member_name(document: Document, index: int) -> str:
    start, _ = document.sentences[index].span or (0, 0)
    return document.member_at(start)[1]


def _quote_pair(document: Document, indices: tuple[int, int]) -> Sentence:
    text = " ".join(f"{_get_member_name(document, index)}: “{document.sentences[index].text}”" for index in indices)
    spans, title = tuple(get_spans(document, indices)), translate_title(document.language, DISAGREEMENTS)
    return Sentence(text, spans[0], spans=spans, support=1.0, is_item=True, section=title)

"""Mixins for components that compare texts by sentence embeddings, and that retrieve evidence for a claim."""

from collections.abc import Sequence
from typing import NamedTuple

import attrs

from ctrlkit import Device, Document, Location, option, remembered
from ctrlkit_plugins.models.hub import get_model_versions
from ctrlkit_plugins.text import evidence
from ctrlkit_plugins.text.counting import count_words
from ctrlkit_plugins.text.evidence import DEFAULT_RETRIEVAL, RetrievalConfig, get_context_window, render_excerpt
from ctrlkit_plugins.text.lexical import extract_content_stems
from ctrlkit_plugins.text.structure import build_sentence_contexts


class Evidence(NamedTuple):
    sentence_indices: list[int]
    """The retrieved sentences, the best first."""
    excerpt: str
    """Those sentences and their context, rendered for a prompt."""


@attrs.define(slots=False, kw_only=True)
class EmbedderMixin:
    embedder: Location | None = option(
        "sentence-transformers/all-MiniLM-L6-v2", "the embedding model for English; null matches by words alone"
    )
    multilingual_embedder: Location = option(
        "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", "the embedding model for other languages"
    )
    device: Device = option(Device("auto"), "by default, the recipe's")

    def versions(self) -> dict[str, str]:
        return get_model_versions(self.embedder or "", self.multilingual_embedder)

    def select_embedder(self, document: Document, *, is_translated: bool = False) -> str | None:
        """Return the model, or None if embeddings are off. Set `is_translated` for a query in another language."""
        is_english = document.language == "en" and not is_translated
        return self.embedder and (self.embedder if is_english else self.multilingual_embedder)

    def compute_similarities(self, document: Document, query: str, *, is_translated: bool = False) -> Sequence[float]:
        """Return the cosine similarity of each sentence to `query`, or an empty sequence if embeddings are off."""
        model = self.select_embedder(document, is_translated=is_translated)
        return _compute_similarities(model, self.device, query, document) if model else ()


@remembered
def _compute_similarities(model: str, device: str, query: str, document: Document) -> Sequence[float]:
    from ctrlkit_plugins.models.encoders.embedder import embed_document, embed_sentences

    return list((embed_document(model, device, document) @ embed_sentences(model, [query], device)[0]).tolist())


@attrs.define(slots=False, kw_only=True)
class Retriever(EmbedderMixin):
    """Retrieves evidence by shared terms, number values and embedding similarity."""

    retrieval: RetrievalConfig = option(DEFAULT_RETRIEVAL, "the weights and limits of evidence retrieval")

    def retrieve_sentences(self, document: Document, claim: str, *, is_translated: bool = False) -> list[int]:
        """Return the indices of the sentences that match `claim`, the best first. The list may be empty."""
        similarities = self.compute_similarities(document, claim, is_translated=is_translated)
        return evidence.retrieve_sentences(document, claim, similarities, self.retrieval)

    def retrieve_evidence(self, document: Document, claim: str, max_words: int) -> Evidence:
        """Retrieve sentences and add their context. `max_words` limits an excerpt of prose, not of a transcript."""
        indices = self.retrieve_sentences(document, claim)
        if indices and document.speakers:
            return Evidence(indices, render_excerpt(document, self._add_turn_context(document, claim, indices)))
        return Evidence(indices, render_excerpt(document, _add_prose_context(document, indices, max_words)))

    def _add_turn_context(self, document: Document, claim: str, indices: list[int]) -> list[int]:
        """Return the context window that best covers `claim`, and the `indices` that follow it or cover other stems."""
        claim_stems, config = set(extract_content_stems(claim)), self.retrieval

        def find_shared_stems(window: list[int]) -> set[str]:
            return claim_stems & {stem for i in window for stem in extract_content_stems(document.sentences[i].text)}

        windows = (get_context_window(document, i, config.turn_words_before, config.turn_words_after) for i in indices)
        best = max(windows, key=lambda w: sum(evidence.compute_idf(document, s) for s in sorted(find_shared_stems(w))))
        covered = find_shared_stems(best)
        distant = [i for i in indices if i not in best and (i > best[0] or find_shared_stems([i]) - covered)]
        return best + distant[: config.max_distant_sentences]


def _add_prose_context(document: Document, indices: list[int], max_words: int) -> set[int]:
    """Return the first two `indices`, and as many of the others, their lead-ins and their neighbours as fit."""
    neighbours = [other for i in indices for other in (build_sentence_contexts(document)[i].lead_in, i - 1, i + 1)]
    selected, total_words = set[int](), 0
    for index in dict.fromkeys([*indices, *neighbours]):
        if index is not None and 0 <= index < len(document.sentences):
            word_count = count_words(document.sentences[index].text)
            if total_words + word_count <= max_words or index in indices[:2]:
                selected.add(index)
                total_words += word_count
    return selected

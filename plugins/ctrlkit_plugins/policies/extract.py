"""ALCO's policy: each action selects a source sentence and appends its rewrite, or stops."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import accumulate, batched
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import attrs
from attrs.validators import ge, gt, optional

from ctrlkit import STOP, Action, Device, Document, Draft, Move, Sentence, Task, TrainablePolicy, UsageError, option
from ctrlkit.toolkit import Steps
from ctrlkit_plugins.backbones.rewriting import RewriterBackbone
from ctrlkit_plugins.models.alco.checkpoint import REWRITER_PARTS, Checkpoint
from ctrlkit_plugins.models.hub import get_model_versions
from ctrlkit_plugins.policies.rewrites import find_repetitive_indices, is_valid_rewrite, rerank_rewrites
from ctrlkit_plugins.rankers.focus import compute_relevances
from ctrlkit_plugins.text.counting import count_words
from ctrlkit_plugins.text.prose import strip_dateline
from ctrlkit_plugins.text.word_budget import compute_expected_words, get_length_goals, trim_to_max_length

if TYPE_CHECKING:
    from torch import Tensor

    from ctrlkit_plugins.models.alco.pointer import PointerNetwork
    from ctrlkit_plugins.models.alco.sentence_encoders import DocumentInputs

MAX_BATCH_MEMORY_ROWS = 8000
MAX_LENGTH_RATIO = 1.5
"""A draft must stop past this multiple of its length target. A beam would otherwise extend it to the document's end."""
MIN_POOL_SIZE = 4
PRIOR_EXPONENT = 0.1
"""The extractor's priors span many orders of magnitude, and would otherwise outweigh a sentence's relevance."""


class EncodedDocument(NamedTuple):
    sentences: list[Sentence]
    inputs: "DocumentInputs"
    memory: "Tensor"


class ExtractionState(NamedTuple):
    """A draft's state. The indexes are those of `document.sentences`."""

    document: EncodedDocument
    selected_indexes: tuple[int, ...] = ()
    candidate_indexes: frozenset[int] | None = None
    """The sentences that may be selected, or None for all."""

    @property
    def selected_rows(self) -> list[int]:
        """Rows of the extractor's memory, whose row 0 is the stop action."""
        return [index + 1 for index in self.selected_indexes]


def get_source_sentences(document: Document) -> list[Sentence]:
    return list(map(strip_dateline, document.sentences))


@attrs.define(slots=False)
class Extract(TrainablePolicy):
    """ALCO's extractor and abstractor."""

    generations_per_move = 0
    checkpoint: Path | None = option(None, "an output directory of alco-train; by default, the bundled checkpoint")
    rewrite: bool = option(True, "shorten each sentence with the abstractor; false only extracts")
    rerank_beams: int = option(3, "beams for a sentence that repeats earlier bigrams; 1 disables reranking", ge(1))
    top_k: int | None = option(None, "limit each step to this many of the most probable sentences", optional(gt(0)))
    pool: float | None = option(
        None, "limit the candidates to the best sentences, with this multiple of the summary's words", optional(ge(1))
    )
    source_order: bool = option(False, "sort the sentences by source position; false keeps the order of selection")
    max_sentences: int = option(40, "the maximum number of sentences in a summary", gt(0))
    device: Device = option(Device("auto"), "by default, the recipe's")

    @cached_property
    def _network(self) -> "PointerNetwork":
        from ctrlkit_plugins.models.alco.pointer import load_extractor

        checkpoint = Checkpoint(self.checkpoint)
        return load_extractor(checkpoint, self.device, checkpoint.compute_digest("extractor"))

    def ready(self) -> None:
        Checkpoint(self.checkpoint).load_architecture()

    def versions(self) -> dict[str, str]:
        checkpoint = Checkpoint(self.checkpoint)
        if not checkpoint.compute_digest("extractor"):
            return {}
        architecture = checkpoint.load_architecture()
        return get_model_versions(architecture.model, architecture.rewriter) | {
            part: checkpoint.compute_digest(part) for part in ("extractor", "abstractor")
        }

    def start(self, tasks: Sequence[Task]) -> list[Draft]:
        import torch

        sources = [get_source_sentences(task.document) for task in tasks]
        inputs = [self._network.prepare_inputs([sentence.text for sentence in source]) for source in sources]
        with torch.no_grad():
            documents = map(EncodedDocument, sources, inputs, self._network.encode_documents(inputs))
        states = map(ExtractionState, documents)
        drafts = [Draft(task, partial=True, state=state) for task, state in zip(tasks, states, strict=True)]
        if self.pool:
            for draft, priors in zip(drafts, self.actions(drafts), strict=True):
                draft.state = draft.state._replace(candidate_indexes=_select_candidates(draft, priors, self.pool))
        return drafts

    def actions(self, drafts: Sequence[Draft]) -> Sequence[Mapping[Action, float]]:
        partial_drafts = [draft for draft in drafts if draft.partial]
        max_row_count = max((len(draft.state.document.memory) for draft in partial_drafts), default=1)
        batches = batched(partial_drafts, max(1, MAX_BATCH_MEMORY_ROWS // max_row_count))
        priors = (draft_priors for batch in batches for draft_priors in self._compute_priors(batch))
        return [next(priors) if draft.partial else {} for draft in drafts]

    def _compute_priors(self, drafts: Sequence[Draft]) -> list[dict[Action, float]]:
        import torch

        memories, rows = [d.state.document.memory for d in drafts], [d.state.selected_rows for d in drafts]
        with torch.no_grad():
            log_probabilities, _ = self._network.score_actions(memories, rows, self.top_k)
        last_steps = log_probabilities[range(len(drafts)), list(map(len, rows))].exp().tolist()
        return [
            {STOP: 1.0} if self._is_stop_forced(draft) else _map_rows_to_actions(step, draft.state.candidate_indexes)
            for step, draft in zip(last_steps, drafts, strict=True)
        ]

    def _is_stop_forced(self, draft: Draft) -> bool:
        return len(draft.state.selected_indexes) >= self.max_sentences or any(
            attribute.measure(draft) > MAX_LENGTH_RATIO * target.high
            for attribute, target, _ in get_length_goals(draft.task).values()
        )

    def apply(self, moves: Sequence[Move]) -> list[Draft]:
        selections = [(move.draft, move.action) for move in moves if move.action != STOP]
        rewrites = (candidates[0] for candidates in self._rewrite_sentences(selections, beam_count=1))
        return [
            Draft(draft.task, draft.sentences, state=draft.state)
            if action == STOP
            else Draft(
                draft.task,
                (*draft.sentences, next(rewrites)),
                partial=True,
                state=draft.state._replace(selected_indexes=(*draft.state.selected_indexes, action)),
            )
            for draft, action, *_ in moves
        ]

    def _rewrite_sentences(self, selections: Sequence[tuple[Draft, Any]], beam_count: int) -> list[list[Sentence]]:
        """For each draft and sentence index, return the valid rewrites or, if there are none, the source sentence."""
        sources = [(draft.task, draft.state.document.sentences[index]) for draft, index in selections]
        if not self.rewrite:
            return [[sentence] for _, sentence in sources]
        abstractor = RewriterBackbone(Checkpoint(self.checkpoint), "abstractor", self.device, beam_count)
        rewrites = abstractor.rewrite_sentences([(task, sentence.text) for task, sentence in sources])
        return [
            [attrs.evolve(sentence, text=text) for text in texts if is_valid_rewrite(text, sentence.text)] or [sentence]
            for (_, sentence), texts in zip(sources, rewrites, strict=True)
        ]

    def finish(self, drafts: Sequence[Draft]) -> list[Draft]:
        # A draft with targets is not reranked, because other rewrites could miss the targets that the search met.
        rerankable = [draft for draft in drafts if self.rewrite and self.rerank_beams > 1 and not draft.task.goals]
        # Beam search is slow, so it runs only on a sentence that repeats an earlier one.
        repetitive = [(draft, index) for draft in rerankable for index in find_repetitive_indices(draft.sentences)]
        selections = [(draft, draft.state.selected_indexes[index]) for draft, index in repetitive]
        alternatives = dict(zip(repetitive, self._rewrite_sentences(selections, self.rerank_beams), strict=True))
        finished = []
        for draft in drafts:
            candidates = [[s, *alternatives.get((draft, index), [])] for index, s in enumerate(draft.sentences)]
            finished.append(trim_to_max_length(attrs.evolve(draft, sentences=rerank_rewrites(candidates))))
        return list(map(_sort_by_source_order, finished)) if self.source_order else finished

    def parameters(self) -> Mapping[str, Any]:
        if self.pool:
            raise UsageError("the extractor is trained on all sentences; set policy.pool=null")
        if "_private_network" not in vars(self):  # The cached network is shared with other users of the checkpoint.
            self._network = vars(self)["_private_network"] = self._network.copy()
        return dict(self._network.named_parameters())

    def replay(self, episodes: Sequence[Draft]) -> list[Steps]:
        from ctrlkit_plugins.models.alco.pointer import STOP_ROW

        inputs = {episode.task: episode.state.document.inputs for episode in episodes}
        rows = [[*episode.state.selected_rows, STOP_ROW] for episode in episodes]
        with self._network.enable_lstm_gradients():
            memories = dict(zip(inputs, self._network.encode_documents(list(inputs.values())), strict=True))
            replayed = self._network.replay_episodes([memories[episode.task] for episode in episodes], rows, self.top_k)
        return [
            _mask_last_step(steps) if self._is_stop_forced(episode) else steps
            for steps, episode in zip(replayed, episodes, strict=True)
        ]

    def save(self, directory: Path) -> None:
        source, destination = Checkpoint(self.checkpoint), Checkpoint(directory)
        for part in REWRITER_PARTS:
            if source.get_path(part).exists():
                destination.save_tensors(part, source.load_tensors(part))
        destination.save_tensors("extractor", self._network.state_dict())
        destination.save_config(source.load_architecture())


def _sort_by_source_order(draft: Draft) -> Draft:
    # Trimming to a maximum length may have dropped the last sentences.
    indexed = zip(draft.state.selected_indexes, draft.sentences, strict=False)
    return attrs.evolve(draft, sentences=tuple(sentence for _, sentence in sorted(indexed, key=itemgetter(0))))


def _map_rows_to_actions(priors: Sequence[float], candidate_indexes: frozenset[int] | None) -> dict[Action, float]:
    return {
        row - 1 if row else STOP: prior
        for row, prior in enumerate(priors)
        if prior and (not row or candidate_indexes is None or row - 1 in candidate_indexes)
    }


def _select_candidates(draft: Draft, priors: Mapping[Any, float], word_ratio: float) -> frozenset[int]:
    """Rewriting dominates the cost of a search, so only the sentences with the best prior and relevance are tried."""
    sentences, relevances = draft.state.document.sentences, compute_relevances(draft.task).values()
    ranked = sorted(priors, key=lambda i: -(priors[i] ** PRIOR_EXPONENT) * math.prod(row[i] for row in relevances))
    cumulative_words = accumulate(count_words(sentences[index].text) for index in ranked)
    max_words = word_ratio * compute_expected_words(draft.task)
    return frozenset(ranked[: max(MIN_POOL_SIZE, sum(total <= max_words for total in cumulative_words))])


def _mask_last_step(steps: Steps) -> Steps:
    """A forced stop has probability 1, so it gives the actor no gradient."""
    mask = steps.entropies.new_ones(len(steps.entropies))
    mask[-1] = 0
    return Steps(steps.log_probabilities * mask, steps.values, steps.entropies * mask)

"""Generates a summary one sentence at a time, with an assistant prefix and a logits processor."""

from collections.abc import Mapping, Sequence
from itertools import islice

import attrs

from ctrlkit import STOP, Action, Backbone, Completion, DocumentError, Draft, Move, Request, Sentence, Veto, sentences
from ctrlkit.toolkit import Nudge, is_closed, join, status
from ctrlkit_plugins.policies.actions import DROP, Candidate, build_candidate_weights, normalize_priors
from ctrlkit_plugins.policies.completion_parsing import MAX_TOKENS_PER_WORD, extract_complete_sentences
from ctrlkit_plugins.policies.writing.config import GenerationConfig
from ctrlkit_plugins.policies.writing.guide import SentenceGuide
from ctrlkit_plugins.policies.writing.state import GenerationState
from ctrlkit_plugins.text.config import LENGTHS
from ctrlkit_plugins.text.counting import clamp, count_draft_words, count_remaining_generations, count_words
from ctrlkit_plugins.text.word_budget import compute_expected_words, compute_word_budget, get_length_goals, is_allowed

USE_FALLBACK = "quote the source"
"""The action of handing the task to the fallback policy."""


@attrs.frozen
class Quotation:
    """The action of appending a source sentence."""

    sentence: Sentence

    def __str__(self) -> str:
        return "quote"


@attrs.frozen
class IncrementalGenerator:
    """Lists and applies the actions of drafts whose state is a `GenerationState`."""

    backbone: Backbone
    candidate_count: int
    temperature: float
    config: GenerationConfig

    def list_actions(self, draft: Draft) -> Mapping[Action, float]:
        """Return the priors of the next sentence's candidates, and of the fallback actions."""
        if not draft.partial:
            return {}
        config, state, prose, word_budget = self.config, draft.state, _get_prose(draft), compute_word_budget(draft)
        if prose and (word_budget.least <= 0 or word_budget.most < config.min_remaining_words or _is_finished(draft)):
            return {STOP: 1.0}
        can_sample = state.retry_count <= config.max_retries
        weights = build_candidate_weights(self._list_sample_indices(draft, word_budget.aim)) if can_sample else {}
        # With no length target, stopping is better than appending quotations to generated prose.
        must_quote = not can_sample and (get_length_goals(draft.task) or not prose)
        if (state.is_quotable or must_quote) and state.retry_count <= config.max_retries + 1:
            weights |= dict.fromkeys(self._list_quotations(draft, word_budget.most), config.fallback_weight)
        if draft.sentences or state.retry_count:
            weights[STOP if draft.sentences else USE_FALLBACK] = config.fallback_weight
        return normalize_priors(weights)

    def _list_sample_indices(self, draft: Draft, remaining_words: float) -> range:
        """Divide the generation budget among the remaining sentences. A retry skips the greedy candidate."""
        ratio = 1 if remaining_words > self.config.last_sentence_words else self.config.last_sentence_ratio
        budget_share = count_remaining_generations(draft.task) / max(1, remaining_words / LENGTHS.words_per_sentence)
        first_index = 1 if draft.state.retry_count else 0
        return range(first_index, first_index + max(1, int(min(round(ratio * self.candidate_count), budget_share))))

    def _list_quotations(self, draft: Draft, max_words: float) -> list[Quotation]:
        """Return the best quotations that fit in `max_words` and keep the source's order."""
        last_span = max((sentence.span for sentence in _get_prose(draft) if sentence.span), default=(-1, -1))
        pool = draft.state.parts[draft.state.part_index].quotations
        eligible = (Quotation(s) for s in pool if s.span > last_span and count_words(s.text) <= max_words)
        return list(islice(eligible, self.config.quotations.candidates))

    def apply_moves(self, moves: Sequence[Move]) -> dict[Move, Draft]:
        """Apply `moves`, generating all candidates in one batch.

        Raises:
            DocumentError: A prompt overflows the backbone's context.
        """
        requests = {m: self._build_request(m.draft, m.action, m.seed) for m in moves if isinstance(m.action, Candidate)}
        with status(_format_status([move.draft for move in requests]) if requests else ""):
            completions = self.backbone.generate([(move.draft.task, request) for move, request in requests.items()])
        pairs = zip(requests.items(), completions, strict=True)
        drafts = {move: _append_completion(move.draft, request, completion) for (move, request), completion in pairs}
        return {move: drafts.get(move) or _apply_non_generating_move(move) for move in moves}

    def _build_request(self, draft: Draft, candidate: Candidate, seed: int) -> Request:
        config, state = self.config, draft.state
        prompt, copy_bias_text, _ = state.parts[state.part_index]
        min_words = 0 if _get_prose(draft) else config.first_sentence_words
        word_budget = compute_word_budget(draft)
        max_words = clamp(word_budget.most + config.overshoot_words, min_words, config.max_sentence_words)
        copy_biases = {1: config.unigram_copy_bias, 2: config.bigram_copy_bias} if copy_bias_text else {}
        return Request(
            (prompt,),
            max_tokens=round(MAX_TOKENS_PER_WORD * max_words),
            temperature=self.temperature if candidate.sample_index else 0.0,
            top_p=config.top_p,
            seed=seed,
            opening=join([sentence.text for sentence in draft.sentences[state.part_start_index :]]),
            nudges=tuple(Nudge(copy_bias_text, context_size, bias) for context_size, bias in copy_biases.items()),
            guide=SentenceGuide(draft, max_words, config),
        )


def _format_status(drafts: Sequence[Draft]) -> str:
    """Every requester in a batch sees the status, so it has counts only if the batch has one task."""
    if len({draft.task for draft in drafts}) > 1:
        return "Writing"
    progress = f"{count_draft_words(drafts[0])} of {compute_expected_words(drafts[0].task):.0f} words"
    return f"Writing sentence {len(_get_prose(drafts[0])) + 1}: {progress}"


def _get_prose(draft: Draft) -> tuple[Sentence, ...]:
    return draft.sentences[draft.state.item_count :]


def _is_finished(draft: Draft) -> bool:
    """Whether the model has ended its completion, and every length target is met."""
    goals = get_length_goals(draft.task).values()
    return draft.state.is_model_finished and all(target.met(attribute.measure(draft)) for attribute, target, _ in goals)


def _apply_non_generating_move(move: Move) -> Draft:
    """Apply `STOP`, a `Quotation` or `DROP`, which returns to the parent draft and counts a retry."""
    draft = move.draft
    if move.action == STOP:
        return Draft(draft.task, draft.sentences, state=draft.state, key=(draft.text, STOP))
    if isinstance(move.action, Quotation):
        return _append_sentences(draft, [move.action.sentence], is_model_finished=draft.state.is_model_finished)
    parent = draft.parent or draft
    state = attrs.evolve(parent.state, retry_count=parent.state.retry_count + 1)
    return Draft(draft.task, parent.sentences, partial=True, state=state, key=(parent.text, DROP, state.retry_count))


def _append_completion(draft: Draft, request: Request, completion: Completion) -> Draft:
    if completion.finish == "overflow":
        raise DocumentError("the evidence does not fit in the model's context; lower policy.evidence_words")
    document = draft.task.document
    text, *following = sentences(completion.text.removeprefix(request.opening), document.language) or [""]
    is_complete = is_closed(text) and (following or completion.finish == "stop")
    texts = extract_complete_sentences(Completion(text), document) if is_complete else []
    generated = [Sentence(each, likelihood=completion.likelihood) for each in texts]
    return _append_sentences(draft, generated, is_model_finished=not following)


def _append_sentences(parent: Draft, new_sentences: list[Sentence], *, is_model_finished: bool) -> Draft:
    draft = Draft(parent.task, (*parent.sentences, *new_sentences), partial=True, state=parent.state)
    if not new_sentences:
        draft.veto = Veto("no whole sentence fitted")
    elif not is_allowed(draft):
        draft.veto = Veto("it breaks a target's limit")
    else:
        draft.key = draft.text, parent.state.retry_count
        draft.state = _advance_state(draft, is_model_finished=is_model_finished)
    return draft


def _advance_state(draft: Draft, *, is_model_finished: bool) -> GenerationState:
    """Start the next part if the current one has used its share of the words, or the model has ended it."""
    # A quotation keeps the retry count, so the model is not sampled again in this part.
    state: GenerationState = draft.state if draft.sentences[-1].span else attrs.evolve(draft.state, retry_count=0)
    progress = (count_draft_words(draft) + LENGTHS.words_per_sentence / 2) / compute_expected_words(draft.task)
    next_index = state.part_index + 1
    if next_index < len(state.parts) and (is_model_finished or progress * len(state.parts) >= next_index):
        return attrs.evolve(state, part_index=next_index, part_start_index=len(draft.sentences), retry_count=0)
    return attrs.evolve(state, is_model_finished=is_model_finished)

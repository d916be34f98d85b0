"""An extractive policy: it selects whole source sentences, and uses no language model."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import attrs
from attrs.validators import ge, gt, le

from ctrlkit import STOP, Action, Document, Draft, Move, NoSummaryError, Policy, Ranker, Sentence, Task, option
from ctrlkit_plugins.policies.actions import normalize_priors
from ctrlkit_plugins.policies.forms.form import Form, collect_form_items, has_form, is_question
from ctrlkit_plugins.policies.quotes import is_informative, quote_sentence
from ctrlkit_plugins.rankers.central import Central
from ctrlkit_plugins.rankers.focus import Focus, compute_focus
from ctrlkit_plugins.rankers.reversals import find_reversals
from ctrlkit_plugins.text.counting import count_words
from ctrlkit_plugins.text.lexical import extract_content_stems
from ctrlkit_plugins.text.word_budget import add_shortfall_note, compute_word_budget, is_allowed


class SentenceCandidate(NamedTuple):
    quotes: Mapping[int, Sentence]
    """A sentence and any that reverse it, by source index. They are selected together."""
    score: float
    word_count: int
    stems: frozenset[str]
    conflicts: frozenset[int] = frozenset()
    """The indices of the candidates that selecting this one removes."""


@attrs.frozen
class SelectionState:
    """A draft's form items, and its remaining candidates and selected sentences by source index."""

    items: tuple[Sentence, ...]
    candidates: Mapping[int, SentenceCandidate]
    selected: Mapping[int, Sentence]

    def build_draft(self, task: Task) -> Draft:
        indices = tuple(sorted(self.selected))
        return Draft(task, (*self.items, *(self.selected[i] for i in indices)), partial=True, state=self, key=indices)


@attrs.define
class Compose(Policy):
    """Extractive: it only quotes whole source sentences, in order, each with its speaker and any later reversal."""

    generations_per_move = 0
    ranker: Ranker = option(attrs.Factory(Central), "by default, the recipe's, or else central")
    floor: float = option(0.04, "a sentence's minimum score, as a fraction of the best", ge(0), le(1))
    offers: int = option(30, "the number of top-scoring sentences that the search selects from", gt(0))
    forms: list[Form] = option(attrs.Factory(list), "the forms that it supports, such as minutes")
    max_sentence_words: int = option(120, "a longer sentence is not quoted", gt(0))
    search_words: int = option(150, "the words chosen by search; the rest are greedy, so cost is linear", gt(0))
    max_overlap: float = option(0.65, "the content word overlap above which two sentences are duplicates", ge(0), le(1))
    overshoot: float = option(0.15, "the share of the missing words by which it may exceed a soft target", ge(0))

    def writes(self, form: str) -> bool:
        return has_form(self.forms, form)

    def start(self, tasks: Sequence[Task]) -> list[Draft]:
        return [self._start_draft(task) for task in tasks]

    def _start_draft(self, task: Task) -> Draft:
        items, focus, has_prose = collect_form_items(self.forms, task, compute_focus(self.ranker, task), None)
        items = _append_reversals(task, items)
        return self._build_initial_state(task, items, focus).build_draft(task) if has_prose else Draft(task, items)

    def _build_initial_state(self, task: Task, items: tuple[Sentence, ...], focus: Focus) -> SelectionState:
        """Select the best sentences greedily until `search_words` remain, and make the next best the candidates."""
        document, (scores, _, key_indices) = task.document, focus
        remaining_words = compute_word_budget(Draft(task, items)).aim
        # The threshold falls to 0 as the target nears half the document, so that the length can be reached.
        threshold = self.floor * max(0.0, 1 - 2 * remaining_words / document.word_count)
        ranked = sorted((i for i, score in enumerate(scores) if score > threshold), key=lambda i: -scores[i])
        candidates, selected, seen_stems = dict[int, SentenceCandidate](), dict[int, Sentence](), set[frozenset[str]]()
        reversal_indices = {index for indices in find_reversals(document).values() for index in indices}
        for index in _filter_informative_sentences(document, dict.fromkeys([*key_indices, *ranked]), remaining_words):
            if len(candidates) == self.offers + len(key_indices):
                break
            text, quotes = document.sentences[index].text, _quote_with_reversals(document, index)
            if (
                not quotes
                or count_words(quotes[index].text) > self.max_sentence_words
                or any(item.span == quotes[index].span for item in items)
                or (stems := frozenset(extract_content_stems(text))) in seen_stems
                or (index in reversal_indices and not is_informative(text))
                or not is_allowed(Draft(task, tuple(quotes.values())))
            ):
                continue
            seen_stems.add(stems)
            word_count = sum(count_words(quote.text) for i, quote in quotes.items() if i not in selected)
            if remaining_words - word_count > self.search_words:
                # Reversals are inserted first, so that `popitem` never leaves a decision without them.
                selected.update(reversed(quotes.items()))
                remaining_words -= word_count
            elif index not in selected:
                candidates[index] = SentenceCandidate(quotes, scores[index], word_count, stems)
        while selected and not is_allowed(SelectionState(items, candidates, selected).build_draft(task)):
            selected.popitem()
        if not (candidates or selected or items):
            raise NoSummaryError(self._explain_empty_selection(task, ranked))
        candidates = {i: c._replace(conflicts=self._find_conflicts(c, candidates)) for i, c in candidates.items()}
        return SelectionState(items, candidates, selected)

    def _find_conflicts(self, candidate: SentenceCandidate, others: Mapping[int, SentenceCandidate]) -> frozenset[int]:
        stems, ratio = candidate.stems, self.max_overlap
        duplicates = (i for i, c in others.items() if len(stems & c.stems) > ratio * min(len(stems), len(c.stems)))
        return frozenset([*candidate.quotes, *duplicates])

    def _explain_empty_selection(self, task: Task, indices: Sequence[int]) -> str:
        if not indices:
            return f"the document has no sentence of substance{' for these targets' if task.goals else ''}"
        if all(count_words(task.document.sentences[index].text) > self.max_sentence_words for index in indices):
            return f"the document has no sentence of up to {self.max_sentence_words} words; does it lack punctuation?"
        targets = ", ".join(f"{name}: {goal.asked}" for name, goal in task.goals.items())
        return f"no whole sentence fits the targets ({targets})" if targets else "the document has no whole sentence"

    def actions(self, drafts: Sequence[Draft]) -> Sequence[Mapping[Action, float]]:
        return [self._list_actions(draft) if draft.partial else {} for draft in drafts]

    def _list_actions(self, draft: Draft) -> dict[Action, float]:
        candidates, word_budget = draft.state.candidates, compute_word_budget(draft)
        max_words = word_budget.most + self.overshoot * max(0.0, word_budget.least) if word_budget.aim > 0 else 0
        indices = [index for index, candidate in candidates.items() if candidate.word_count <= max_words]
        # An overlong summary is better than an empty one, or than one that omits a reversed decision.
        if not draft.sentences:
            indices += [index for index, candidate in candidates.items() if not indices or len(candidate.quotes) > 1]
        weights: dict[Action, float] = {index: candidates[index].score for index in indices}
        if draft.sentences:
            scores = weights.values() or [1]
            weights[STOP] = max(scores) if word_budget.least <= 0 else min(scores) / 2
        return normalize_priors(weights)

    def apply(self, moves: Sequence[Move]) -> list[Draft]:
        return [_apply_action(move.draft, move.action) for move in moves]

    def finish(self, drafts: Sequence[Draft]) -> list[Draft]:
        for draft in drafts:
            if is_question(draft.task):
                draft.task.notes.append(
                    "These are the sentences nearest the question. Nothing has checked that they answer it."
                )
            add_shortfall_note(draft)
        return list(drafts)


def _apply_action(draft: Draft, action: Any) -> Draft:
    """Add the candidate at index `action`. If the action is `STOP`, or would break a hard limit, end the draft."""
    state: SelectionState = draft.state
    if action != STOP:
        chosen = state.candidates[action]
        candidates = {index: other for index, other in state.candidates.items() if index not in chosen.conflicts}
        child = SelectionState(state.items, candidates, {**state.selected, **chosen.quotes}).build_draft(draft.task)
        if is_allowed(child):
            return child
    return Draft(draft.task, draft.sentences, state=state, key=(draft.key, STOP))


def _quote_with_reversals(document: Document, index: int) -> dict[int, Sentence]:
    """Quote a sentence and those that reverse it, by index. The result is empty if any cannot be quoted."""
    indices = [index, *find_reversals(document).get(index, ())]
    quotes = {i: quote for i in indices if (quote := quote_sentence(document, i))}
    return quotes if len(quotes) == len(indices) else {}


def _append_reversals(task: Task, items: Sequence[Sentence]) -> tuple[Sentence, ...]:
    """Extend each item that quotes a reversed sentence with its reversals, or drop it if that breaks a hard limit."""
    document = task.document
    if not (indices_by_span := {document.sentences[index].span: index for index in find_reversals(document)}):
        return tuple(items)
    kept: list[Sentence] = []
    for item in items:
        if item.span in indices_by_span:
            if not (quotes := _quote_with_reversals(document, indices_by_span[item.span])):
                continue
            reversals = [s for s in list(quotes.values())[1:] if s.span and s.span not in item.spans]
            spans = (*(item.spans or filter(None, [item.span])), *(s.span for s in reversals if s.span))
            item = attrs.evolve(item, text=" ".join(s.text for s in (item, *reversals)), spans=spans)
        if is_allowed(Draft(task, (*kept, item))):
            kept.append(item)
    return tuple(kept)


def _filter_informative_sentences(document: Document, indices: Collection[int], target_words: float) -> Collection[int]:
    """Keep only the informative sentences, unless they have fewer than twice `target_words`."""
    informative = [index for index in indices if is_informative(document.sentences[index].text)]
    word_count = sum(count_words(document.sentences[index].text) for index in informative)
    return informative if word_count >= 2 * target_words else indices

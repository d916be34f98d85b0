"""The default method for a capable model: it reads everything and writes the whole summary, with citations."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property

import attrs
from attrs.validators import ge, gt

from ctrlkit import (
    Action,
    Backbone,
    Completion,
    DocumentError,
    Draft,
    Move,
    NoSummaryError,
    Policy,
    Ranker,
    Request,
    Sentence,
    Task,
    option,
)
from ctrlkit.toolkit import status
from ctrlkit_plugins.citing.context import ContextLimit, estimate_tokens, generate_within_context
from ctrlkit_plugins.citing.edits import apply_edits, build_edit_prompt, list_editable_indices, parse_edits
from ctrlkit_plugins.citing.entries import order_sentences, parse_json
from ctrlkit_plugins.citing.layouts import ANSWER, PROSE, OutputFormat
from ctrlkit_plugins.citing.passages import add_context, get_cited_passages, remove_passage_numbers, render_passages
from ctrlkit_plugins.citing.requirements import (
    compute_miss_cost,
    describe_missed_goals,
    find_missed_goals,
    select_wordings,
)
from ctrlkit_plugins.citing.retrieval import Retriever
from ctrlkit_plugins.policies.actions import DROP, Candidate, build_candidate_weights, normalize_priors
from ctrlkit_plugins.policies.drafting import summary_prompt
from ctrlkit_plugins.policies.drafting.notes import read_source
from ctrlkit_plugins.policies.forms.digest import Digest
from ctrlkit_plugins.policies.forms.form import Form, collect_form_items, has_form, is_question, select_forms
from ctrlkit_plugins.policies.forms.minutes import Minutes
from ctrlkit_plugins.policies.forms.speakers import Speakers
from ctrlkit_plugins.policies.forms.template import Template
from ctrlkit_plugins.policies.quotes import quote_sentence
from ctrlkit_plugins.rankers.central import Central
from ctrlkit_plugins.rankers.focus import compute_focus
from ctrlkit_plugins.text.config import LENGTHS
from ctrlkit_plugins.text.counting import count_remaining_generations
from ctrlkit_plugins.text.templates import enclose_text
from ctrlkit_plugins.text.word_budget import (
    add_shortfall_note,
    compute_word_budget,
    get_length_goals,
    is_allowed,
    trim_to_max_length,
)

ACCEPT, REVISE = "accept the correction", "revise"
REVISION_INSTRUCTION = "Change as little as you can, and keep every sentence true to the source."


@attrs.frozen
class DraftState(OutputFormat):
    form_items: tuple[Sentence, ...] = ()
    """The items of forms that have no sections. The model does not edit these."""
    retry_count: int = 0
    """The requests so far beyond the first draft and its audit: rounds of notes, retries and revisions."""
    translated_titles: dict[str, str] = attrs.Factory(dict)


@attrs.define(slots=False)
class DraftPolicy(Retriever, Policy):
    """A capable model reads the whole document and writes the whole summary at once, citing its passages."""

    name = "draft"
    backbone: Backbone = option(attrs.NOTHING, "by default, the recipe's")
    instruction: str = option(summary_prompt.INSTRUCTION, "the prompt's criteria for a summary; the targets follow it")
    candidates: int = option(1, "the number of first drafts that the searcher selects from", gt(0))
    temperature: float = option(0.6, "the sampling temperature of every candidate but the first, and of a retry", ge(0))
    max_revisions: int = option(2, "the maximum number of further requests for a target or a veto", ge(0))
    forms: list[Form] = option(attrs.Factory(list), "plugins' forms; the built-in ones need not be listed")
    ranker: Ranker = option(attrs.Factory(Central), "for plugins' forms and quotations; by default, the recipe's")

    @cached_property
    def _forms(self) -> list[Form]:
        return list({form.name: form for form in (Template(), Minutes(), Speakers(), Digest(), *self.forms)}.values())

    def writes(self, form: str) -> bool:
        return has_form(self._forms, form)

    def start(self, tasks: Sequence[Task]) -> list[Draft]:
        return [self._start_draft(task) for task in tasks]

    def _start_draft(self, task: Task) -> Draft:
        # The model writes in the requested language, so there is nothing to translate afterwards.
        for name, (attribute, target, _) in list(task.late_goals.items()):
            if attribute.get_language(target):
                task.goals[name] = task.late_goals.pop(name)
        forms = sorted(select_forms(self._forms, task), key=lambda form: not form.is_exclusive)
        sections = [section for form in forms for section in form.build_sections(task)]
        if not any(form.is_exclusive and form.build_sections(task) for form in forms):
            sections.insert(0, ANSWER if is_question(task) else PROSE)
        if not (item_forms := [form for form in forms if not form.build_sections(task)]):
            return Draft(task, partial=True, state=DraftState(sections))
        items, _, has_prose = collect_form_items(item_forms, task, compute_focus(self.ranker, task), self.backbone)
        state = DraftState(sections, form_items=items, retry_count=0 if has_prose else self.max_revisions)
        return Draft(task, items, partial=has_prose, state=state)

    def cost(self, action: Action) -> int:
        return int(action not in (ACCEPT, DROP))

    def actions(self, drafts: Sequence[Draft]) -> Sequence[Mapping[Action, float]]:
        return [self._list_actions(draft) for draft in drafts]

    def _list_actions(self, draft: Draft) -> dict[Action, float]:
        if draft.partial:
            count = 1 if draft.parent else self.candidates
            return normalize_priors(build_candidate_weights(range(count)))
        # Each rewrite by a weak model adds false claims, so it gets one only for a hard limit.
        needs_revision = not is_allowed(draft) if draft.state.is_plain_text else bool(find_missed_goals(draft))
        return {REVISE: 1.0} if needs_revision and self._can_revise(draft) else {}

    def _can_revise(self, draft: Draft) -> bool:
        return count_remaining_generations(draft.task) > 0 and draft.state.retry_count < self.max_revisions

    def repairs(self, draft: Draft) -> Mapping[Action, float]:
        if draft.veto and draft.veto.correction is not None:
            return {ACCEPT: 1.0}
        if self._can_revise(draft):
            return {REVISE: 1.0}
        return {DROP: 1.0} if draft.veto and draft.veto.sentences else {}

    def apply(self, moves: Sequence[Move]) -> list[Draft]:
        tasks = {move: move.draft.task for move in moves if self.cost(move.action)}
        with status("Drafting" if tasks else ""):
            completions = generate_within_context(self.backbone, tasks, lambda *pair: [self._build_request(*pair)])
        return [self._apply_move(move, *completions.get(move, [])) for move in moves]

    def _build_request(self, move: Move, limit: ContextLimit) -> Request:
        draft, task, sections = move.draft, move.draft.task, move.draft.state.sections
        veto_feedback = f"A check objects: {draft.veto.reason}\n\n" if draft.veto else ""
        is_edit = move.action == REVISE and not draft.state.is_plain_text
        if is_edit:
            indices = list_editable_indices(draft)
            prompt = build_edit_prompt(draft, indices, veto_feedback + REVISION_INSTRUCTION, fixes_targets=True)
        elif draft.state.is_plain_text:
            changes = describe_missed_goals(draft)
            feedback = f"Improve this earlier summary:\n{enclose_text('summary', draft.text)}\n{veto_feedback}{changes}"
            feedback = feedback if move.action == REVISE else ""
            prompt = summary_prompt.build_plain_prompt(task, sections, self.instruction, feedback)
        else:
            prompt = summary_prompt.build_summary_prompt(task, sections, self.instruction)
        budget = prompt.get_source_budget(limit)
        source = _render_cited_passages(draft) if is_edit and not _needs_new_content(draft) else []
        if not source or estimate_tokens(source) > budget:
            source = read_source(self.backbone, self, draft, budget).entries
        if draft.state.is_plain_text:
            source = list(map(remove_passage_numbers, source))
        is_repeated = draft.state.retry_count > draft.state.is_plain_text or move.action not in (Candidate(0), REVISE)
        return prompt.build_request(source, limit, temperature=self.temperature * is_repeated, seed=move.seed)

    def _apply_move(self, move: Move, completion: Completion | None = None) -> Draft:
        draft, task, veto = move.draft, move.draft.task, move.draft.veto
        if completion is None:
            assert veto
            remaining = tuple(sentence for sentence in draft.sentences if sentence not in veto.sentences)
            return self._create_draft(task, remaining if veto.correction is None else veto.correction, draft.state)
        if completion.finish == "refused":
            raise DocumentError("the model or its provider refused to summarize this document")
        if not draft.parent:
            return self._parse_first_draft(draft, completion)
        if move.action == REVISE and not draft.state.is_plain_text:
            sentences = apply_edits(draft, parse_edits(draft, list_editable_indices(draft), completion, self) or [])
        else:
            sentences = self._parse_sentences(draft, completion)
            sentences = _trim_to_targets(task, sentences) if len(draft.state.sections) == 1 else sentences
        if sentences and move.action == REVISE and not veto:
            sentences = min(draft.sentences, sentences, key=lambda each: compute_miss_cost(task, each))
        sentences = sentences or draft.sentences
        return self._create_draft(task, sentences, attrs.evolve(draft.state, retry_count=draft.state.retry_count + 1))

    def _parse_first_draft(self, root: Draft, completion: Completion) -> Draft:
        task, payload = root.task, parse_json(completion)
        summary_prompt.check_is_covered(task, payload)
        note_round_count = read_source(self.backbone, self, root, math.inf).round_trip_count
        titles = summary_prompt.parse_translated_titles(task, root.state.sections, payload)
        state = attrs.evolve(root.state, retry_count=note_round_count, translated_titles=titles)
        draft = self._create_draft(task, self._parse_sentences(root, completion), state)
        if summary_prompt.has_failed_format(draft, payload) and self._can_revise(draft):
            return attrs.evolve(draft, partial=True, state=attrs.evolve(state, is_plain_text=True))
        return draft

    def _parse_sentences(self, parent: Draft, completion: Completion) -> tuple[Sentence, ...]:
        task, sections = parent.task, parent.state.sections
        if not (wordings := summary_prompt.parse_sections(task, sections, completion, self)):
            return ()
        if completion.finish == "length" and not get_length_goals(task):
            task.notes.append("The model reached its token limit, so the summary may lack its last points.")
        entries = select_wordings(task, [*wordings, *([item] for item in parent.state.form_items)])
        return order_sentences(task, sections, entries)

    def _create_draft(self, task: Task, sentences: tuple[Sentence, ...], state: DraftState) -> Draft:
        """A draft with no sentence is partial, so that it is written again. With no retry left, it is an error."""
        draft = Draft(task, sentences, state=state)
        draft.partial = not sentences and self._can_revise(draft)
        if not sentences and not draft.partial:
            raise NoSummaryError("the model gave no summary that the document supports")
        return draft

    def finish(self, drafts: Sequence[Draft]) -> list[Draft]:
        return [self._finish_draft(draft) for draft in drafts]

    def _finish_draft(self, draft: Draft) -> Draft:
        """Add notes, and delete sentences only if the draft violates a hard limit after all revisions."""
        task, sentence_count = draft.task, len(draft.sentences)
        template_sections = (section for section in draft.state.sections if section.is_list is None)
        if empty_titles := [s.title for s in template_sections if not any(map(s.has_sentence, draft.sentences))]:
            task.notes.append(f"The document has nothing for: {', '.join(map(str, empty_titles))}.")
        draft = summary_prompt.translate_titles(draft, draft.state.translated_titles)
        if not is_allowed(draft):
            if allowed := tuple(sentence for sentence in draft.sentences if is_allowed(Draft(task, (sentence,)))):
                draft = trim_to_max_length(attrs.evolve(draft, sentences=allowed))
                dropped_count = sentence_count - len(draft.sentences)
                task.notes.append(
                    f"{dropped_count} of {sentence_count} sentences are left out, to keep to the targets."
                )
            else:
                draft = attrs.evolve(draft, sentences=(self._select_quotation(task),))
                task.notes.append(
                    "No sentence that the model wrote fits the targets, so the summary quotes the source."
                )
        add_shortfall_note(draft)
        return draft

    def _select_quotation(self, task: Task) -> Sentence:
        scores = compute_focus(self.ranker, task).scores
        quotations = (quote_sentence(task.document, i) for i in sorted(range(len(scores)), key=lambda i: -scores[i]))
        if quotation := next((s for s in quotations if s and is_allowed(Draft(task, (s,)))), None):
            return quotation
        raise NoSummaryError("no sentence, written or quoted, fits the targets")


def _trim_to_targets(task: Task, sentences: tuple[Sentence, ...]) -> tuple[Sentence, ...]:
    """Return the longest prefix with the smallest length error. A weak model ignores the requested length."""

    def compute_size_error(prefix: tuple[Sentence, ...]) -> tuple[bool, float]:
        word_budget = compute_word_budget(draft := Draft(task, prefix))
        is_within_limits = all(goal.attribute.allows(draft) for goal in get_length_goals(task).values())
        return not is_within_limits, max(0, word_budget.least, -word_budget.most)

    if not get_length_goals(task):
        return sentences
    return min((sentences[:count] for count in range(len(sentences), 0, -1)), key=compute_size_error, default=())


def _needs_new_content(draft: Draft) -> bool:
    """Whether a revision must add or correct something, and cannot only reword or shorten what is there."""
    missed_goals = find_missed_goals(draft)
    lacks_words = bool(missed_goals) and compute_word_budget(draft).least > LENGTHS.words_per_sentence
    return bool(draft.veto) or lacks_words or any(goal.target.terms for goal, _ in missed_goals)


def _render_cited_passages(draft: Draft) -> list[str]:
    document = draft.task.document
    cited = {passage for sentence in draft.sentences for passage in get_cited_passages(document, sentence)}
    passages = add_context(document, cited) if compute_word_budget(draft).least > 0 else cited
    return render_passages(document, passages)

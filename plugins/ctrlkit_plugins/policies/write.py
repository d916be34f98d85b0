"""The default policy for a small local model: it generates one sentence at a time, steered by the targets."""

import heapq
import math
from collections.abc import Mapping, Sequence
from functools import cached_property

import attrs
from attrs.validators import ge, gt

from ctrlkit import (
    Action,
    Backbone,
    Document,
    DocumentError,
    Draft,
    Message,
    Move,
    NoSummaryError,
    Policy,
    Ranker,
    Sentence,
    TargetError,
    Task,
    UsageError,
    Veto,
    option,
)
from ctrlkit.toolkit import is_closed
from ctrlkit_plugins.policies.actions import DROP, Candidate
from ctrlkit_plugins.policies.compose import Compose
from ctrlkit_plugins.policies.forms.form import Form, collect_form_items, has_form, is_question
from ctrlkit_plugins.policies.quotes import quote_sentence
from ctrlkit_plugins.policies.writing.config import GenerationConfig
from ctrlkit_plugins.policies.writing.generator import USE_FALLBACK, IncrementalGenerator
from ctrlkit_plugins.policies.writing.prompts import PromptTemplates
from ctrlkit_plugins.policies.writing.state import GenerationState, Part
from ctrlkit_plugins.rankers.central import Central
from ctrlkit_plugins.rankers.focus import Focus, compute_focus
from ctrlkit_plugins.rankers.passages import Passages, Selector
from ctrlkit_plugins.text.counting import is_majority
from ctrlkit_plugins.text.evidence import render_excerpt
from ctrlkit_plugins.text.languages import LANGUAGE_NAMES
from ctrlkit_plugins.text.lexical import extract_content_stems
from ctrlkit_plugins.text.word_budget import add_shortfall_note, compute_word_budget, get_length_goals


@attrs.define(slots=False)
class Write(Policy):
    """A local model generates the summary one sentence at a time, with logit biases from the targets."""

    backbone: Backbone = option(attrs.NOTHING, "by default, the recipe's")
    ranker: Ranker = option(attrs.Factory(Central), "by default, the recipe's, or else central")
    candidates: int = option(8, "the candidates generated for each sentence; the last sentence gets more", gt(0))
    temperature: float = option(0.6, "the sampling temperature of all but the first, greedy candidate", ge(0))
    evidence_words: int = option(2400, "the maximum number of source words in one prompt", gt(0))
    languages: list[str] = option(
        attrs.Factory(lambda: list(LANGUAGE_NAMES)), "the ISO codes that the model supports; other documents are quoted"
    )
    prompts: PromptTemplates = option(attrs.Factory(PromptTemplates), "whole, narrow, narrow_speech and answer")
    forms: list[Form] = option(attrs.Factory(list), "the forms that it supports, such as minutes")
    selector: Selector = option(attrs.Factory(Passages), "selects the evidence from the ranked sentences")
    fallback: Policy | None = option(None, "the policy used if generation fails; by default, compose")
    generation: GenerationConfig = option(GenerationConfig(), "decoding, retry and quotation parameters")

    @cached_property
    def _fallback_policy(self) -> Policy:
        return self.fallback or Compose(self.ranker, forms=self.forms)

    @cached_property
    def _generator(self) -> IncrementalGenerator:
        if not self.backbone.get_capabilities().logits_processor:
            raise UsageError(
                f"the policy 'write' needs a logits processor, which the backbone '{self.backbone.name}' does not "
                "support; use policy=draft"
            )
        return IncrementalGenerator(self.backbone, self.candidates, self.temperature, self.generation)

    def writes(self, form: str) -> bool:
        return has_form(self.forms, form)

    def start(self, tasks: Sequence[Task]) -> list[Draft]:
        return [self._start_draft(task) for task in tasks]

    def _start_draft(self, task: Task) -> Draft:
        for name, (attribute, target, raw_target) in task.late_goals.items():
            if attribute.get_language(target) not in (None, task.document.language, *self.languages):
                language_names = ", ".join(LANGUAGE_NAMES.get(code, code) for code in self.languages)
                raise TargetError(
                    f"targets.{name}: the model does not write '{raw_target}'. Choose from: {language_names}; "
                    "or use policy=draft with a model that does"
                )
        if task.document.language not in self.languages:
            return self._fallback_policy.start([task])[0]
        items, focus, has_prose = collect_form_items(self.forms, task, compute_focus(self.ranker, task), self.backbone)
        if not has_prose or (items and not any(focus.scores)):
            return Draft(task, items, state=GenerationState(item_count=len(items)))
        word_count = min(max(1.0, compute_word_budget(Draft(task, items)).aim), task.document.word_count)
        parts, is_quotable = self._build_parts(task, focus, word_count), self._is_quotable(task, word_count)
        state = GenerationState(parts, len(items), is_quotable, part_start_index=len(items))
        return Draft(task, items, partial=True, state=state)

    def _build_parts(self, task: Task, focus: Focus, word_count: float) -> tuple[Part, ...]:
        """Select the evidence and render the prompt for each part of a summary of `word_count` words."""
        config, parts = self.generation, []
        evidence_ratio = config.answer_evidence_ratio if is_question(task) else 1
        part_count = math.ceil(word_count / config.part_words)
        selections = self.selector.select(task, focus, evidence_ratio * word_count, part_count, self.evidence_words)
        # Each part's prompt states its own length, so the whole summary's length targets are left out.
        goals = [g for name, g in task.goals.items() if len(selections) == 1 or name not in get_length_goals(task)]
        instructions = [goal.attribute.instruction(goal.target) for goal in goals]
        for indices in selections:
            excerpt = render_excerpt(task.document, indices)
            part_words = (config.narrow_length_ratio if focus.narrow else 1) * (word_count / len(selections))
            prompt = self.prompts.render_prompt(task, excerpt, part_words, instructions, is_narrow=focus.narrow)
            quotations = self._select_quotations(task.document, focus, indices)
            # In a summary of a whole document, a copy bias makes the model reproduce its first sentences.
            parts.append(Part(Message("user", prompt), excerpt if focus.narrow else "", quotations))
        return tuple(parts)

    def _is_quotable(self, task: Task, word_count: float) -> bool:
        """Whether the source is short and mostly complete sentences. Among fragments, those are seldom salient."""
        config, document = self.generation.quotations, task.document
        max_ratio = config.transcript_ratio if document.speakers else config.prose_ratio
        is_short = document.word_count <= max_ratio * word_count and not is_question(task)
        return is_short and is_majority(is_closed(sentence.text) for sentence in document.sentences)

    def _select_quotations(self, document: Document, focus: Focus, indices: list[int]) -> tuple[Sentence, ...]:
        config, scores = self.generation.quotations, focus.scores
        texts = {i: document.sentences[i].text for i in indices if scores[i] >= config.min_score}
        lengths = range(config.min_content_words, config.max_content_words + 1)
        eligible = (i for i, text in texts.items() if is_closed(text) and len(extract_content_stems(text)) in lengths)
        top_indices = heapq.nlargest(config.pool_size, eligible, key=scores.__getitem__)
        quotes = (quote_sentence(document, index) for index in top_indices)
        return tuple(attrs.evolve(quote, likelihood=config.likelihood) for quote in quotes if quote)

    def cost(self, action: Action) -> int:
        return int(isinstance(action, Candidate))

    def actions(self, drafts: Sequence[Draft]) -> Sequence[Mapping[Action, float]]:
        return [
            self._generator.list_actions(d) if _is_generated(d) else self._fallback_policy.actions([d])[0]
            for d in drafts
        ]

    def repairs(self, draft: Draft) -> Mapping[Action, float]:
        return {DROP: 1.0} if _is_generated(draft) and draft.partial else {}

    def apply(self, moves: Sequence[Move]) -> list[Draft]:
        drafts = self._generator.apply_moves([m for m in moves if _is_generated(m.draft) and m.action != USE_FALLBACK])
        return [drafts.get(move) or self._apply_fallback_move(move) for move in moves]

    def _apply_fallback_move(self, move: Move) -> Draft:
        if move.action != USE_FALLBACK:
            return self._fallback_policy.apply([move])[0]
        try:
            return self._fallback_policy.start([move.draft.task])[0]
        except DocumentError as error:
            return Draft(move.draft.task, veto=Veto(str(error)))

    def finish(self, drafts: Sequence[Draft]) -> list[Draft]:
        for draft in drafts:
            if not draft.sentences:
                raise NoSummaryError("no whole sentence, written or quoted, fits the targets and passes the checks")
            if draft.task.document.language not in self.languages:
                draft.task.notes.append("The model does not write this language, so the summary quotes the source.")
            elif not _is_generated(draft):
                draft.task.notes.append("No written sentence was good enough, so the summary quotes the source.")
            add_shortfall_note(draft)
        return list(drafts)


def _is_generated(draft: Draft) -> bool:
    """Whether `draft` belongs to the generator, and not to the fallback policy."""
    return isinstance(draft.state, GenerationState)

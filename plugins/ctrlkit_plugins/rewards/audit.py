"""A model reads a whole summary against its source once, and corrects it."""

from collections.abc import Sequence

import attrs

from ctrlkit import Backbone, Completion, Draft, Request, Reward, Task, Veto, option, remembered
from ctrlkit.toolkit import status
from ctrlkit_plugins.citing.context import ContextLimit, estimate_tokens, generate_within_context
from ctrlkit_plugins.citing.edits import Edit, apply_edits, build_edit_prompt, list_editable_indices, parse_edits
from ctrlkit_plugins.citing.layouts import get_output_format
from ctrlkit_plugins.citing.passages import (
    Passage,
    add_context,
    get_cited_passages,
    index_passages_by_sentence,
    render_passages,
    split_passages,
)
from ctrlkit_plugins.citing.requirements import compute_miss_cost
from ctrlkit_plugins.citing.retrieval import Retriever
from ctrlkit_plugins.text.counting import count_remaining_generations

INSTRUCTION = (
    "Check each sentence against the source. It is at fault if the source does not support all of it; if it has a "
    "wrong name, number, speaker or owner; if it drops a condition, doubt or attribution; if it gives a proposal as a "
    "decision; if a later passage changes it; if it repeats another entry; or if its passages are not the ones that "
    "support it. Correct a faulty sentence, and delete it only if nothing of it can stay. Do not edit for style."
)
COVERAGE_INSTRUCTION = (
    " If a point that the reader must have is missing, add it, in place of a lesser one if the length is fixed."
)
EXCERPT_INSTRUCTION = " You see only part of the source and of the summary, so add nothing."


@attrs.define
class AuditLog:
    drafts: set[Draft] = attrs.Factory(set)
    supported_texts: set[str] = attrs.Factory(set)


@attrs.define(slots=False)
class Audit(Retriever, Reward):
    """Checks a whole summary against its source in one request. Its veto carries the corrected summary."""

    backbone: Backbone = option(attrs.NOTHING, "by default, the recipe's")
    instruction: str = option(INSTRUCTION, "what counts as a fault")

    @remembered
    def _get_log(self, _: Task) -> AuditLog:
        return AuditLog()

    def veto_batch(self, drafts: Sequence[Draft]) -> list[Veto | None]:
        index_groups: dict[Draft, list[list[int]]] = {}

        def build_requests(draft: Draft, limit: ContextLimit) -> list[Request]:
            index_groups[draft], requests = self._build_requests(draft, limit)
            return requests

        tasks = {draft: draft.task for draft in drafts if self._needs_audit(draft)}
        with status("Auditing" if tasks else ""):
            completions = generate_within_context(self.backbone, tasks, build_requests)
        return [self._build_veto(d, index_groups[d], completions[d]) if d in tasks else None for d in drafts]

    def _needs_audit(self, draft: Draft) -> bool:
        """A draft is audited once: not while it is partial, and not again after it has been corrected or revised."""
        task = draft.task
        if draft.partial or not list_editable_indices(draft) or self._get_log(task).drafts.intersection(draft.path):
            return False
        if get_output_format(draft).is_plain_text:
            return False  # A model that cannot cite reports false errors.
        if count_remaining_generations(task) <= 0:
            task.notes.append(f"A draft was not audited, since budget={task.budget} was used up.")
            return False
        return True

    def _build_requests(self, draft: Draft, limit: ContextLimit) -> tuple[list[list[int]], list[Request]]:
        """One request with the whole source if it fits. Otherwise, groups of sentences with their own passages."""
        document, indices = draft.task.document, list_editable_indices(draft)
        prompt = build_edit_prompt(draft, indices, self.instruction + COVERAGE_INSTRUCTION, fixes_targets=True)
        source, budget = render_passages(document, split_passages(document)), prompt.get_source_budget(limit)
        if estimate_tokens(source) <= budget:
            return [indices], [prompt.build_request(source, limit)]
        groups: list[tuple[list[int], set[Passage]]] = []
        for index in indices:
            passages = self._collect_passages(draft, index, budget)
            if groups and estimate_tokens(p.text for p in groups[-1][1] | passages) <= budget:
                groups[-1] = [*groups[-1][0], index], groups[-1][1] | passages
            else:
                groups.append(([index], passages))
        requests = []
        for group, passages in groups:
            prompt = build_edit_prompt(draft, group, self.instruction + EXCERPT_INSTRUCTION, fixes_targets=False)
            requests.append(prompt.build_request(render_passages(document, passages), limit))
        return [group for group, _ in groups], requests

    def _collect_passages(self, draft: Draft, index: int, budget: float) -> set[Passage]:
        """Return a sentence's cited passages, and as far as they fit those that may qualify or reverse it."""
        document, sentence = draft.task.document, draft.sentences[index]
        similar = self.retrieve_sentences(document, sentence.text)
        cited = set(get_cited_passages(document, sentence))
        related = cited | {index_passages_by_sentence(document)[other] for other in similar}
        candidates = add_context(document, related), add_context(document, cited) | related, related
        return next((passages for passages in candidates if estimate_tokens(p.text for p in passages) <= budget), cited)

    def _build_veto(self, draft: Draft, index_groups: list[list[int]], completions: list[Completion]) -> Veto | None:
        log, edits = self._get_log(draft.task), list[Edit]()
        log.drafts.add(draft)
        for indices, completion in zip(index_groups, completions, strict=True):
            if (group_edits := parse_edits(draft, indices, completion, self)) is None:
                draft.task.notes.append("The model's audit was malformed, so a sentence with no support is unchecked.")
                continue
            edits += group_edits
            faulty_indices = {edit.sentence_index for edit in group_edits if edit.problem}
            log.supported_texts.update(draft.sentences[i].text for i in indices if i not in faulty_indices)
        # Edits that correct no error are applied only if they reduce the miss cost.
        fixes = [edit for edit in edits if edit.problem]
        candidates = apply_edits(draft, fixes), apply_edits(draft, edits)
        correction = min(candidates, key=lambda sentences: compute_miss_cost(draft.task, sentences))
        if correction == draft.sentences:
            return None
        faulty = tuple(draft.sentences[edit.sentence_index] for edit in fixes if edit.sentence_index is not None)
        return Veto("; ".join(edit.problem for edit in fixes) or "it misses a target", faulty, correction)

    def annotate(self, drafts: Sequence[Draft]) -> list[Draft]:
        return [self._annotate_draft(draft) for draft in drafts]

    def _annotate_draft(self, draft: Draft) -> Draft:
        task = draft.task
        if get_output_format(draft).is_plain_text:
            task.notes.append("The model could not cite its passages, so the evidence is retrieved and not audited.")
        texts = self._get_log(task).supported_texts
        sentences = (attrs.evolve(s, support=1.0) if s.text in texts else s for s in draft.sentences)
        return attrs.evolve(draft, sentences=tuple(sentences))

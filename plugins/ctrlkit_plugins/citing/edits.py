"""Builds the prompt for edits of a draft's sentences, and parses and applies them. Other sentences are unchanged."""

import json
from collections.abc import Collection, Sequence
from typing import NamedTuple

from ctrlkit import Completion, Draft, Sentence
from ctrlkit_plugins.citing import entries
from ctrlkit_plugins.citing.config import TOKENS
from ctrlkit_plugins.citing.context import Prompt
from ctrlkit_plugins.citing.layouts import describe_sections, get_output_format
from ctrlkit_plugins.citing.passages import get_cited_passages
from ctrlkit_plugins.citing.requirements import (
    describe_missed_goals,
    is_sized_by_words,
    list_requirements,
    select_wordings,
)
from ctrlkit_plugins.citing.retrieval import Retriever
from ctrlkit_plugins.text.counting import count_draft_words, count_words
from ctrlkit_plugins.text.prose import is_repetition
from ctrlkit_plugins.text.templates import enclose_text
from ctrlkit_plugins.text.word_budget import compute_expected_words, get_length_goals

NEW_SENTENCE = 0


class Edit(NamedTuple):
    sentence_index: int | None
    """The index of the sentence to replace, or None to add one."""
    problem: str
    """The error that the edit corrects. It is empty for an edit that only serves a target."""
    wordings: list[Sentence]
    """Empty to delete the sentence."""


def build_edit_prompt(draft: Draft, indices: Collection[int], instruction: str, *, fixes_targets: bool) -> Prompt:
    """Build the prompt that requests a JSON list of edits.

    Args:
        indices: The sentences that the prompt lists, and that may be edited.
        instruction: The criteria for an edit.
        fixes_targets: Whether the prompt also reports each missed target.
    """
    task, sections = draft.task, get_output_format(draft).sections
    has_alternatives = is_sized_by_words(task)
    entry_fields = entries.build_entry_fields(sections, has_alternatives=has_alternatives)
    section_field = {"section": {"type": "string", "enum": [s.key for s in sections]}} if len(sections) > 1 else {}
    fields = {"sentence": entries.INTEGER, "problem": entries.STRING} | section_field | entry_fields
    schema = entries.build_object_schema({"edits": entries.build_list_schema(fields)})
    changes = describe_missed_goals(draft) if fixes_targets else ""
    parts = [
        f"This summary of the source cites its passages. The request was: {' '.join(list_requirements(task))}",
        f"Its sections:\n{describe_sections(sections)}" if section_field else "",
        enclose_text("summary", "\n".join(_render_sentence(draft, i, show_size=has_alternatives) for i in indices)),
        instruction,
        f"A program found that it misses a target, so also edit it for this: {changes}" if changes else "",
        "Keep its length as it is." if get_length_goals(task) and not changes else "",
        'Reply with JSON alone: {"edits": [...]}, with no edit for a sentence that can stay. An edit has "sentence" '
        f'(the number of the one to replace, or {NEW_SENTENCE} to add one), "problem" (what is false or missing, in a '
        f"few words; empty if the edit is only for a target), {'"section", ' * bool(section_field)}"
        f"{entries.describe_entry_fields(entry_fields)}. An empty text deletes the sentence.",
    ]
    word_count = max(count_draft_words(draft), compute_expected_words(task))
    max_tokens = TOKENS.edit_base + round(TOKENS.edit_per_word * word_count)
    return Prompt("\n\n".join(filter(None, parts)), json.dumps(schema), max_tokens)


def _render_sentence(draft: Draft, index: int, *, show_size: bool) -> str:
    sentence, sections = draft.sentences[index], get_output_format(draft).sections
    section_index = entries.find_section_index(sections, sentence)
    section = f"({sections[section_index].key}) " if 1 < len(sections) > section_index else ""
    numbers = [passage.number for passage in get_cited_passages(draft.task.document, sentence)]
    return f"{index + 1}. {section}{sentence.text} {numbers}" + (f" ({count_words(sentence.text)} words)" * show_size)


def parse_edits(
    draft: Draft, indices: Collection[int], completion: Completion, retriever: Retriever
) -> list[Edit] | None:
    """Return the valid edits of the sentences at `indices`, or None if the completion is no list of edits."""
    payload, sections = entries.parse_json(completion), get_output_format(draft).sections
    raw_edits = payload.get("edits") if isinstance(payload, dict) else None
    if not isinstance(raw_edits, list) or completion.finish != "stop":
        return None
    edits = []
    for raw_edit in (e for e in raw_edits if isinstance(e, dict) and isinstance(e.get("text"), str)):
        number = next(iter(entries.parse_integers(raw_edit.get("sentence"))), NEW_SENTENCE)
        if (index := None if number == NEW_SENTENCE else number - 1) is not None and index not in indices:
            continue
        section_index = (
            0 if index is None else entries.find_section_index(sections, draft.sentences[index]) % len(sections)
        )
        section = next((s for s in sections if s.key == raw_edit.get("section")), sections[section_index])
        wordings = entries.parse_entry(draft.task, section, raw_edit, retriever)
        if index is None and wordings and not wordings[0].is_item:
            # A weak model numbers from 0, so its correction would duplicate the sentence that it rewords.
            index = next((i for i in indices if is_repetition(wordings[0].text, draft.sentences[i].text)), None)
            index = None if index is None or draft.sentences[index].is_item else index
        if wordings or (index is not None and not entries.get_text(raw_edit, "text")):
            edits.append(Edit(index, entries.get_text(raw_edit, "problem"), wordings))
    return edits


def apply_edits(draft: Draft, edits: Sequence[Edit]) -> tuple[Sentence, ...]:
    """Several edits of one sentence replace it together, which splits it."""
    wordings: list[list[Sentence]] = []
    for index, sentence in [*enumerate(draft.sentences), (None, None)]:
        matches = [edit for edit in edits if edit.sentence_index == index]
        wordings += [[sentence]] if sentence and not matches else [e.wordings for e in matches if e.wordings]
    return entries.order_sentences(draft.task, get_output_format(draft).sections, select_wordings(draft.task, wordings))


def list_editable_indices(draft: Draft) -> list[int]:
    """A sentence that has its `support` already is a quotation, or was checked by the form that gave it."""
    return [index for index, sentence in enumerate(draft.sentences) if sentence.support is None]

"""Condenses a document that is longer than a model's context into cited notes, a window at a time."""

import json
import math
from collections.abc import Sequence
from typing import NamedTuple

from ctrlkit import Backbone, DocumentError, Draft, Request, Task, remembered
from ctrlkit.toolkit import status
from ctrlkit_plugins.citing import entries
from ctrlkit_plugins.citing.config import NOTE_TAKING
from ctrlkit_plugins.citing.context import ContextLimit, Prompt, estimate_tokens, generate_within_context
from ctrlkit_plugins.citing.layouts import PROSE, Section, describe_sections, get_output_format
from ctrlkit_plugins.citing.passages import get_cited_passages, render_passages, split_passages
from ctrlkit_plugins.citing.requirements import list_requirements
from ctrlkit_plugins.citing.retrieval import Retriever
from ctrlkit_plugins.policies.drafting.summary_prompt import parse_sections
from ctrlkit_plugins.text.counting import count_remaining_generations

NOTES = Section("notes", "", is_list=True)
NOTES_HEADER = "Notes on a long source, in its order. Each starts with the numbers of the passages that support it."


class RenderedSource(NamedTuple):
    entries: list[str]
    round_trip_count: int
    """How many rounds of notes were taken."""


@remembered
def _get_levels(task: Task) -> list[list[str]]:
    """Return the document's passages, followed by each round of notes so far."""
    return [render_passages(task.document, split_passages(task.document))]


def read_source(backbone: Backbone, retriever: Retriever, draft: Draft, token_budget: float) -> RenderedSource:
    """Return the whole document if it fits `token_budget`, and otherwise notes on all of it that do.

    Raises:
        DocumentError: The notes are missing, do not shrink the source, or would exceed the generation budget.
    """
    levels = _get_levels(draft.task)
    while estimate_tokens(levels[-1]) > token_budget:
        notes = _take_notes(backbone, retriever, draft, levels[-1], token_budget)
        if estimate_tokens(notes) >= estimate_tokens(levels[-1]):
            raise DocumentError("the model's notes on this document do not fit its context; give it a longer one")
        levels.append(notes)
    return RenderedSource(levels[-1], len(levels) - 1)


def _take_notes(
    backbone: Backbone, retriever: Retriever, draft: Draft, source: list[str], token_budget: float
) -> list[str]:
    task, sections = draft.task, get_output_format(draft).sections

    def build_requests(_: Task, limit: ContextLimit) -> list[Request]:
        window_tokens = _build_notes_prompt(task, sections, NOTE_TAKING.max_count).get_source_budget(limit)
        windows = _split_windows(source, window_tokens)
        if len(windows) >= count_remaining_generations(task):
            raise DocumentError(f"reading this document takes {len(windows)} generations, and budget={task.budget}")
        note_count = int(min(token_budget, limit.token_count / 2) / NOTE_TAKING.tokens_per_note / len(windows))
        prompt = _build_notes_prompt(task, sections, min(max(note_count, NOTE_TAKING.min_count), NOTE_TAKING.max_count))
        return [prompt.build_request(window, limit) for window in windows]

    with status("Taking notes"):
        completions = generate_within_context(backbone, {task: task}, build_requests)[task]
    notes = []
    for index, completion in enumerate(completions, 1):
        part = f"part {index} of {len(completions)} of the document"
        if (wordings := parse_sections(task, [NOTES], completion, retriever)) is None:
            raise DocumentError(f"the model gave no notes on {part}")
        if completion.finish == "length":
            task.notes.append(f"The model's notes on {part} reached the token limit, and may miss its end.")
        for note, *_ in wordings:
            passages = get_cited_passages(task.document, note)
            member = f" (document {task.document.member_at(passages[0].span[0])[1]})" if task.document.members else ""
            notes.append(f"{[passage.number for passage in passages]}{member} {note.text}")
    return [NOTES_HEADER, *dict.fromkeys(notes)]


def _build_notes_prompt(task: Task, sections: Sequence[Section], note_count: int) -> Prompt:
    fields = entries.build_entry_fields([NOTES], has_alternatives=False)
    schema = entries.build_object_schema({NOTES.key: entries.build_list_schema(fields)})
    parts = [
        "This is one part of a long source. A summary of the whole will be written from notes alone, to this request: "
        + " ".join(list_requirements(task, include_size=False)),
        "" if list(sections) == [PROSE] else f"Its sections:\n{describe_sections(sections)}",
        f"Take at most {note_count} notes, in order, on what matters most for it. Each is one sentence that stands by "
        "itself, names who said or must do a thing, keeps each number, condition and doubt, and says whether a thing "
        "was proposed, decided or reversed.",
        f'Reply with JSON alone: {{"{NOTES.key}": [...]}}, which is empty if nothing here bears on the request. A note '
        f"is an object with {entries.describe_entry_fields(fields)}.",
    ]
    max_tokens = NOTE_TAKING.completion_margin * NOTE_TAKING.tokens_per_note * note_count
    return Prompt("\n\n".join(filter(None, parts)), json.dumps(schema), max_tokens)


def _split_windows(source: Sequence[str], token_budget: float) -> list[list[str]]:
    """Split into windows of about equal size. An entry that is longer than a window is split too, and loses nothing."""
    max_characters = max(1, int(token_budget))
    pieces = [
        (f"{entry.partition('] ')[0]}] " if start else "") + entry[start : start + max_characters]
        for entry in source
        for start in range(0, len(entry), max_characters)
    ]
    total_tokens = estimate_tokens(pieces)
    target_tokens = min(token_budget, NOTE_TAKING.window_margin * total_tokens / math.ceil(total_tokens / token_budget))
    windows, window_tokens = [list[str]()], 0
    for piece in pieces:
        if windows[-1] and window_tokens + estimate_tokens([piece]) > target_tokens:
            overlap = windows[-1][-NOTE_TAKING.overlap_entries :]
            windows.append(overlap if estimate_tokens(overlap) < target_tokens / 4 else [])
            window_tokens = estimate_tokens(windows[-1])
        windows[-1].append(piece)
        window_tokens += estimate_tokens([piece])
    return windows

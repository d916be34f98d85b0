"""Applies a user's edits to a result, and measures its targets again."""

from collections.abc import Sequence
from typing import NamedTuple

import attrs

from ctrlkit.base.document import Document, Sentence
from ctrlkit.base.errors import InputError
from ctrlkit.draft import Draft, measure
from ctrlkit.kinds.reader import Record
from ctrlkit.kinds.result import Result, ResultSentence
from ctrlkit.recipes.recipe import Recipe
from ctrlkit.runs.pipeline import build_measured_result, compute_fingerprint, make_task, render_summary
from ctrlkit.runs.redaction import Redactor
from ctrlkit.runs.speakers import RenamedDocument


class SentenceEdit(NamedTuple):
    """A sentence to keep: its index in `Result.sentences`, and its new text, or None if it is unchanged."""

    sentence_index: int
    text: str | None = None


def edit_result(
    recipe: Recipe,
    record: Record,
    result: Result,
    edits: Sequence[SentenceEdit] | None,
    *,
    redact_targets: bool = False,
) -> Result:
    """Return a copy of `result` with only the sentences of `edits`, in their order, and its targets measured again.

    A reworded sentence keeps its evidence spans, and loses `support`, which was computed for its former text.

    Args:
        record: The request that `result` was made for.
        edits: None keeps every sentence unchanged.
        redact_targets: Whether banned words are masked where the result repeats its targets.

    Raises:
        InputError: `result` was not made for `record` or was modified, or an edit is invalid.
    """
    task = make_task(recipe, record)
    task.goals |= task.late_goals
    if result.fingerprint != compute_fingerprint(record):
        raise InputError("the result was made for another document, or for other targets or speakers")

    def build_draft(rows: Sequence[ResultSentence]) -> Draft:
        return Draft(task, tuple(_restore_sentence(row, task.document) for row in rows))

    if render_summary(build_draft(result.sentences)) != result.summary:
        raise InputError("the result's sentences differ from its summary; pass it unchanged, with the edits beside it")
    edited = attrs.evolve(result)
    if edits is not None and (rows := _apply_edits(result.sentences, edits)) != result.sentences:
        measure([summary := build_draft(rows)])
        notes = [note if note in task.notes else f"Before editing: {note}" for note in result.notes]
        edited = attrs.evolve(
            build_measured_result(summary),
            sentences=rows,
            notes=[*notes, *_describe_edits(rows, len(result.sentences))],
            usage=result.usage,
            fingerprint=result.fingerprint,
        )
    Redactor(task).redact_result(edited, include_targets=redact_targets)
    return edited


def _apply_edits(rows: list[ResultSentence], edits: Sequence[SentenceEdit]) -> list[ResultSentence]:
    indices = {edit.sentence_index for edit in edits}
    if not edits or len(indices) < len(edits) or not indices.issubset(range(len(rows))):
        raise InputError(f"expected one or more distinct sentence indices, from 0 to {len(rows) - 1}")
    return [_reword_sentence(rows[index], text) for index, text in edits]


def _reword_sentence(row: ResultSentence, text: str | None) -> ResultSentence:
    if text is None or text.split() == row.text.split():
        return row
    if not text.strip():
        raise InputError("an edited sentence is empty; omit it to remove it")
    kept = {key: value for key, value in row.items() if key not in ("owner", "due")}
    # A quotation has no `evidence`, since its text was its evidence.
    evidence = {"evidence": row.evidence or row.text} if row.span else {}
    return ResultSentence(kept | evidence, text=" ".join(text.split()), support=None, edited=True)


def _restore_sentence(row: ResultSentence, document: Document) -> Sentence:
    """Rebuild what attributes measure. The speaker is that of the block in which the row's `span` starts."""
    original = document.original if isinstance(document, RenamedDocument) else document
    blocks = zip(original.blocks, document.blocks, strict=True)
    speakers = (block.speaker for old, block in blocks if row.span and old.span[0] <= row.span[0] < old.span[1])
    return Sentence(
        row.text, speaker=next(speakers, None), is_item=row.is_item, section=row.section, owner=row.owner, due=row.due
    )


def _describe_edits(rows: list[ResultSentence], former_count: int) -> list[str]:
    notes = [
        f"Sentence {number} was edited by hand, and is not verified against the source."
        for number, row in enumerate(rows, 1)
        if row.is_edited
    ]
    if removed_count := former_count - len(rows):
        notes.append(f"{removed_count} of {former_count} sentences {'was' if removed_count == 1 else 'were'} removed.")
    return notes

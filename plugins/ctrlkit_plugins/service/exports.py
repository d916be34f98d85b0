"""Edited results, and their rendering by the registered writers. These functions run as jobs."""

import io

from ctrlkit import Recipe, Result, Writer
from ctrlkit.toolkit import SentenceEdit, blame, edit_result
from ctrlkit_plugins.service.capabilities import reject_path_targets
from ctrlkit_plugins.service.schemas import RevisionRequest


def revise_result(recipe: Recipe, body: RevisionRequest, *, redact_targets: bool = False) -> Result:
    record = body.request.build_record()
    reject_path_targets(recipe, record.targets)
    edits = None if body.sentences is None else [SentenceEdit(kept.index, kept.text) for kept in body.sentences]
    result = Result(**body.result.model_dump(exclude_unset=True))
    return edit_result(recipe, record, result, edits, redact_targets=redact_targets)


def export_result(recipe: Recipe, body: RevisionRequest, writer_class: type[Writer]) -> bytes:
    """Return the file that the command would write for the edited result, with the recipe's options for its writer."""
    writer = recipe.writer if type(recipe.writer) is writer_class else writer_class()
    writer.ready()
    result = revise_result(recipe, body, redact_targets=not writer.writes_rows)
    with io.TextIOWrapper(buffer := io.BytesIO(), "utf-8", "replace", newline="") as file:
        with blame(writer):
            writer.write([result], file)
        file.flush()
        return buffer.getvalue()

"""The trace file: a JSON line for each search, with every node of its tree."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from ctrlkit.base.console import show
from ctrlkit.base.document import Sentence
from ctrlkit.base.errors import UsageError
from ctrlkit.base.files import STDIN, replacing
from ctrlkit.draft import Action, Draft
from ctrlkit.driver import Search
from ctrlkit.kinds.result import Result, serialize_json_line
from ctrlkit.recipes.recipe import Recipe
from ctrlkit.runs.outputs import check_is_not_input, check_writable, has_content, lock_output
from ctrlkit.runs.record import get_record_path, read_record
from ctrlkit.runs.redaction import Redactor

_ESCAPED_CHARACTER = re.compile(r"\\(?:[nrt]|x[0-9a-f]{2}|u[0-9a-f]{4})")


def serialize_search(search: Search) -> dict[str, Any]:
    """Return the trace of `search`, with excluded words masked. A node's `parent` is an index into `nodes`."""
    indices = {node: index for index, node in enumerate(search.tree.nodes if search.tree else ())}
    nodes = [
        {
            "index": index,
            "parent": node.parent and indices[node.parent],
            "depth": node.depth,
            "action": _format_action(node.draft.action),
            "prior": float(node.draft.prior),
            "text": node.draft.text,
            "partial": node.draft.partial,
            "value": node.value,
            "rewards": _get_reward_terms(node.draft),
            "measures": node.draft.measures,
            "visits": node.visits,
            "checked": node.vetted,
            "veto": node.draft.veto and node.draft.veto.reason,
        }
        for node, index in indices.items()
    ]
    trace = {"chosen": search.chosen and indices.get(search.chosen), "error": search.error and str(search.error)}
    return {"id": search.task.id, **Redactor(search.task).redact_value(trace | {"nodes": nodes})}


def _format_action(action: Action) -> str | None:
    if isinstance(action, Sentence):
        return action.text
    # In a `repr`, an escape such as \n joins the next word, which the redactor would then miss.
    return action if isinstance(action, str | None) else _ESCAPED_CHARACTER.sub(" ", str(action))


def _get_reward_terms(draft: Draft) -> dict[str, float]:
    """Return the score of each reward by name. A repeated name gets a suffix, as in `sum#2`."""
    terms, counts = {}, Counter[str]()
    for reward, score in draft.scores.values():
        counts[reward.name] += 1
        terms[reward.name if counts[reward.name] == 1 else f"{reward.name}#{counts[reward.name]}"] = score
    return terms


def check_trace_path(recipe: Recipe, *, overwrite: bool) -> None:
    """Raise UsageError unless the recipe's `trace` is unset, is a new file, or belongs to the run at its output."""
    if not (path := recipe.trace):
        return
    if recipe.training:
        raise UsageError("trace records the searches of a run that summarizes, and this recipe has 'training'")
    if str(path) == STDIN or (path.exists() and not path.is_file()):
        raise UsageError(f"trace: {path} is not a file")
    output_names = [f"{recipe.output}{suffix}" for suffix in ("", ".rows.jsonl", ".run.yaml") if recipe.output]
    if path.resolve() in (Path(name).resolve() for name in output_names):
        raise UsageError(f"trace: {path} is also a file of the output; choose another path")
    check_is_not_input(recipe, path)
    check_writable(path)
    stored = read_record(get_record_path(recipe.output)) if recipe.output else None
    if has_content(path) and not overwrite and not (stored and stored["record"].get("trace") == str(path.resolve())):
        raise UsageError(f"{path} exists, and is not this run's trace. Move it away, or choose another path.")


def write_traces(
    recipe: Recipe, results: Iterator[Result], is_finished: Callable[[str], bool] = bool, finished_count: int = 0
) -> Iterator[Result]:
    """Yield `results`, after moving the `trace` of each to the recipe's trace file, if it has one.

    Args:
        is_finished: Whether an earlier run stored a result for this document id. Only those keep their line.
        finished_count: The number of such documents.
    """
    if not (path := recipe.trace):
        yield from results
        return
    with lock_output(path):
        with replacing(path, like=recipe.output) as temporary_path, temporary_path.open("wb") as file:
            kept_count = 0
            for line in _read_finished_lines(path, is_finished) if finished_count and path.exists() else ():
                file.write(line)
                kept_count += 1
        if kept_count < finished_count:
            show(f"{path} lacks {finished_count - kept_count} documents, which an earlier run did not trace.")
        with path.open("a", encoding="utf-8", newline="") as text_file:
            for result in results:
                if result.trace:
                    print(serialize_json_line(result.trace), file=text_file, flush=True)
                    result.trace = {}
                yield result


def _read_finished_lines(path: Path, is_finished: Callable[[str], bool]) -> Iterator[bytes]:
    """Yield the lines of finished documents. A last line that an interruption cut off has no line break."""
    with path.open("rb") as file:
        for line_number, line in enumerate(file, 1):
            try:
                if line.endswith(b"\n") and line.strip() and is_finished(json.loads(line)["id"]):
                    yield line
            except (ValueError, LookupError, TypeError, AttributeError):
                raise UsageError(f"{path}:{line_number}: this is not a line of a trace. Delete the line.") from None

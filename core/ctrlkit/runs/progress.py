"""The command's output during a run. Summaries go to standard output, and all else to standard error."""

import sys
from collections.abc import Iterator
from textwrap import shorten
from typing import Any

from tqdm import tqdm

from ctrlkit.base.console import format_achieved, number, show, table
from ctrlkit.kinds.result import Result, origin
from ctrlkit.runs.runner import Run

_VERDICTS = {True: "yes", False: "NO", None: "-"}
MAX_DOCUMENTS_WITH_TABLES = 20
MAX_EVIDENCE_CHARACTERS = 100
_TERMINAL_BAR_OPTIONS: dict[str, Any] = {"mininterval": 0.1}
_LOG_BAR_OPTIONS: dict[str, Any] = {"mininterval": 30, "delay": 30}


def _format_target_table(result: Result) -> str:
    rows = [
        (name, raw_target, format_achieved(raw_target, achieved), _VERDICTS[met])
        for name, raw_target, achieved, met in result.target_rows()
    ]
    lines = [table([("target", "asked", "achieved", "met"), *rows])] if rows else []
    return "\n".join(lines + [f"  {note}" for note in result.notes])


def _format_evidence_list(result: Result) -> str:
    """Format the time or source document of each sentence that has one, and the evidence of each list item."""
    cited = [
        (f"{position}.", origin(sentence), shorten(sentence.evidence or sentence.text, MAX_EVIDENCE_CHARACTERS))
        for position, sentence in enumerate(result.sentences, 1)
        if origin(sentence) or (sentence.is_item and sentence.evidence)
    ]
    return f"\n{table(cited)}\n" if cited else ""


def report_results(run: Run, label: str = "", *, summaries: bool = False) -> Iterator[Result]:
    """Yield a run's results, while printing its progress, errors and targets."""
    shows_tables = summaries or (
        not label and (run.total or MAX_DOCUMENTS_WITH_TABLES + 1) <= MAX_DOCUMENTS_WITH_TABLES
    )
    bar_options = _TERMINAL_BAR_OPTIONS if sys.stderr.isatty() else _LOG_BAR_OPTIONS
    with tqdm(run, label or None, run.total, unit="doc", leave=False, **bar_options) as bar:
        for count, result in enumerate(bar, 1):
            if result.error is not None:
                show(f"{result.id}: {result.error}")
            elif shows_tables and count > run.resumed_count:
                if run.total != 1 and (run.total or result.id != "stdin"):
                    show(f"\n# {result.id}" if count > 1 else f"# {result.id}", sys.stdout if summaries else None)
                if summaries:
                    show(result.summary, sys.stdout)
                if summaries and (cited := _format_evidence_list(result)):
                    show(cited)
                if targets := _format_target_table(result):
                    show(targets)
            yield result


def report_statistics(run: Run) -> None:
    statistics = run.statistics
    if statistics.done_count + statistics.failed_count > 1 or run.recipe.output:
        resumed = f" ({run.resumed_count} by an earlier run)" if run.resumed_count else ""
        location = f" Results are in {run.recipe.output}" if run.recipe.output else ""
        show(f"\n{statistics.done_count} summarized{resumed}, {statistics.failed_count} failed.{location}")
    if statistics.miss_counts:
        counts = (
            f"{name} in {count} of {statistics.done_count}" if statistics.done_count > 1 else name
            for name, count in statistics.miss_counts.items()
        )
        show(f"Not met: {', '.join(counts)}.")
    if run.recipe.metrics and (means := statistics.compute_means(run.recipe)):
        show(table((name, number(value)) for name, value in means.items()))

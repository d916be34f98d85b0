"""The pluggy hooks that a plugin may implement. For a `firstresult` hook, the built-in plugin is called last."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import pluggy

from ctrlkit.base.component import Component
from ctrlkit.base.document import Document
from ctrlkit.base.text import Span
from ctrlkit.kinds.comparison import Comparison
from ctrlkit.kinds.metric import Estimate
from ctrlkit.kinds.reader import Record
from ctrlkit.kinds.result import Result
from ctrlkit.recipes.subcommand import Subcommand
from ctrlkit.recipes.upgrade import Upgrade

ENTRY_POINT_GROUP = "ctrlkit"
hookspec = pluggy.HookspecMarker(ENTRY_POINT_GROUP)
hookimpl = pluggy.HookimplMarker(ENTRY_POINT_GROUP)


@hookspec
def ctrlkit_components() -> Iterable[type[Component] | ModuleType] | None:
    """Return the plugin's component classes, or modules that define them. The default is the plugin's own modules."""


@hookspec
def ctrlkit_recipes() -> Iterable[Path] | None:
    """Return the plugin's recipe files. Each is registered under its file name without the suffix."""


@hookspec
def ctrlkit_subcommands() -> Iterable[Subcommand] | None:
    """Return the subcommands that the plugin adds to `ctrl-run`."""


@hookspec
def ctrlkit_upgrade(recipe: Mapping[str, Any]) -> Iterable[Upgrade] | None:
    """Return the migrations for a recipe that uses options which the plugin has removed.

    Args:
        recipe: The recipe's plain values, with `extends` and the overrides merged.
    """


@hookspec(firstresult=True)
def ctrlkit_document(record: Record) -> Document | None:
    """Parse the text of `record` into a structured document, or return None if its layout is unknown."""


@hookspec(firstresult=True)
def ctrlkit_locate(document: Document, sentence: str) -> Span | None:
    """Return the evidence span in `document` for a summary `sentence` that has none."""


@hookspec
def ctrlkit_figures(
    estimates: Mapping[str, Mapping[str, Estimate]], comparison: Comparison
) -> Mapping[str, bytes] | None:
    """Return the content of files to write beside a comparison's table, by file name.

    Args:
        estimates: The mean and interval of each field, by recipe label and then by field name.
        comparison: The estimates with all other statistics.
    """


@hookspec(firstresult=True)
def ctrlkit_workers(
    work: Callable[[list[Record]], list[Result]],
    batches: Iterator[list[Record]],
    count: int,
    files: Sequence[ModuleType],
) -> Iterator[list[Result]] | None:
    """Run `work` on each of `batches` in worker processes, and yield the results in any order.

    Args:
        work: A picklable function that returns the result of each record of a batch.
        batches: The records to process. It is lazy, and may read the input.
        count: The number of workers.
        files: The modules of plugins that are not installed, which must be sent to the workers.
    Returns:
        An iterator with a list of results for each finished batch, or None to defer to another plugin.
    """

"""Registers the built-in components and recipes, through the same hooks as any plugin."""

import pkgutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from ctrlkit import Document, Record, Result, hookimpl
from ctrlkit.toolkit import Comparison, Span, Subcommand, Upgrade
from ctrlkit_plugins import plots, upgrades, workers
from ctrlkit_plugins.backbones import huggingface, ollama, server
from ctrlkit_plugins.readers import plain_text
from ctrlkit_plugins.service.command import SERVE
from ctrlkit_plugins.text.locating import find_source_span
from ctrlkit_plugins.writers.comparison_tables import render_comparison_files

_PACKAGE_DIRECTORY = Path(__file__).parent
# A wheel has the recipes inside this package, and a checkout has them at its root.
RECIPES_DIRECTORY = (
    _PACKAGE_DIRECTORY / "recipes"
    if (_PACKAGE_DIRECTORY / "recipes").is_dir()
    else _PACKAGE_DIRECTORY.parents[1] / "recipes"
)
COMPONENT_PACKAGES = (
    "policies policies.forms attributes rewards aggregators searchers rankers trainers readers writers metrics".split()
)


@hookimpl
def ctrlkit_components() -> Iterable[ModuleType]:
    yield from (huggingface, ollama, server)
    for package in COMPONENT_PACKAGES:
        for module in pkgutil.iter_modules([str(_PACKAGE_DIRECTORY.joinpath(*package.split(".")))]):
            yield import_module(f"{__package__}.{package}.{module.name}")


@hookimpl
def ctrlkit_recipes() -> Iterable[Path]:
    return RECIPES_DIRECTORY.rglob("*.yaml")


@hookimpl
def ctrlkit_subcommands() -> Iterable[Subcommand]:
    return [SERVE]


@hookimpl
def ctrlkit_upgrade(recipe: Mapping[str, Any]) -> Iterable[Upgrade]:
    return upgrades.find_upgrades(recipe)


@hookimpl(trylast=True)
def ctrlkit_document(record: Record) -> Document:
    return plain_text.parse_text(record)


@hookimpl(trylast=True)
def ctrlkit_locate(document: Document, sentence: str) -> Span | None:
    return find_source_span(document, sentence)


@hookimpl
def ctrlkit_figures(comparison: Comparison) -> Mapping[str, bytes]:
    return render_comparison_files(comparison) | {"plot.png": plots.plot_error_against_cost(comparison)}


@hookimpl(trylast=True)
def ctrlkit_workers(
    work: workers.BatchFunction, batches: Iterator[list[Record]], count: int, files: Sequence[ModuleType]
) -> Iterator[list[Result]]:
    return workers.map_on_ray(work, batches, count, files)

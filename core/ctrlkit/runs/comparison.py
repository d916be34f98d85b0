"""Runs several recipes and seeds on the same input, and writes their tables and plots."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ctrlkit.attribute import Alignment
from ctrlkit.base.errors import UsageError
from ctrlkit.base.files import STDIN, replacing
from ctrlkit.draft import derive_seed
from ctrlkit.kinds.comparison import COST_FIELDS, Comparison
from ctrlkit.kinds.result import Result
from ctrlkit.recipes.loader import load
from ctrlkit.recipes.recipe import Recipe, VariantLabel
from ctrlkit.runs.api import check_run, train_recipe
from ctrlkit.runs.estimation import Scores, estimate_differences, estimate_means
from ctrlkit.runs.outputs import check_unmodified, compute_file_digest, get_default_output
from ctrlkit.runs.runner import Run, get_numeric_fields

MAX_FILE_STEM_LENGTH = 100


class _FinishedRun(NamedTuple):
    label: VariantLabel
    run: Run
    scores_by_id: dict[str, Scores]


def compare(
    recipe: str | Path | Recipe | None,
    *overrides: str,
    overwrite: bool = False,
    watch: Callable[[Run, str], Iterable[Result]] = lambda run, _: run,
    **settings: Any,
) -> Comparison:
    """Run a recipe that has `compare`, `sweep` or `seeds`. Its output directory gets each run, the tables and a plot.

    Args:
        recipe: A recipe from `load`, or its name or path. `overrides` and `settings` are those of `load`.
        overwrite: Whether to replace the stored runs instead of resuming them.
        watch: Wraps the iteration of each run, given its label, as to show progress.

    Raises:
        UsageError: The recipe is not a comparison, or one of its runs cannot start.
    """
    if isinstance(recipe, Recipe) and (overrides or settings):
        raise UsageError("this recipe is already loaded; pass overrides to load()")
    recipe = recipe if isinstance(recipe, Recipe) else load(recipe, *overrides, **settings)
    if not recipe.variants:
        raise UsageError("this recipe has none of 'compare', 'sweep' and 'seeds'")
    prepare_variants(recipe, overwrite=overwrite)
    runs_by_row: dict[str, list[_FinishedRun]] = defaultdict(list)
    for label in recipe.variant_labels:
        variant = recipe.variants[label.run]
        if variant.training:
            train_recipe(variant, overwrite=overwrite)
            continue
        run = Run(variant.with_sample(), overwrite=overwrite, warm_up=True)
        results = (result for result in watch(run, label.run) if result.error is None)
        runs_by_row[label.row].append(_FinishedRun(label, run, {r.id: get_numeric_fields(r) for r in results}))
    comparison = _compute_statistics(runs_by_row)
    if recipe.output and comparison.documents:
        files = {"table.md": comparison.table().encode()}
        for plugin_files in recipe.registry.hook.ctrlkit_figures(estimates=comparison.estimates, comparison=comparison):
            files |= plugin_files
        _write_files(recipe.output, files, overwrite=overwrite)
    return comparison


def prepare_variants(recipe: Recipe, *, overwrite: bool) -> None:
    """Give each run its own output and trace paths, and raise UsageError unless all of them can start."""
    for label, variant in recipe.variants.items():
        if STDIN in map(str, variant.input):
            raise UsageError("a comparison reads its input more than once, so it cannot be standard input")
        stem = _build_file_stem(label, recipe.variants)
        if variant.training:
            variant.output = recipe.output / stem if recipe.output else get_default_output(stem)
        else:
            variant.output = recipe.output and recipe.output / f"{stem}.jsonl"
        variant.trace = recipe.trace and recipe.trace / f"{stem}.trace.jsonl"
        check_run(variant, overwrite=overwrite)


def _build_file_stem(label: str, all_labels: Iterable[str]) -> str:
    def build_slug(text: str) -> str:
        return re.sub(r"[^\w=.-]+", "-", text).strip("-.").casefold()[:MAX_FILE_STEM_LENGTH]

    slug = build_slug(label)
    is_unique = sum(build_slug(other) == slug for other in all_labels) == 1
    return slug if slug and is_unique else f"{slug}-{derive_seed(label):x}"


def _compute_statistics(runs_by_row: Mapping[str, Sequence[_FinishedRun]]) -> Comparison:
    id_sets = [set(finished.scores_by_id) for runs in runs_by_row.values() for finished in runs]
    common_ids = sorted(set.intersection(*id_sets)) if id_sets else []
    scores = {row: [[r.scores_by_id[id_] for id_ in common_ids] for r in runs] for row, runs in runs_by_row.items()}
    estimates, deviations, differences, sweeps = {}, {}, {}, defaultdict(list)
    directions: dict[str, bool] = {}
    for index, (row, runs) in enumerate(runs_by_row.items()):
        estimates[row], deviations[row] = estimate_means(scores[row], runs[0].run.recipe.metrics)
        if index and (difference := estimate_differences(scores[row], next(iter(scores.values())))):
            differences[row] = difference
        sweeps[runs[0].label.entry].append(row)
        directions |= _get_field_directions(runs[0].run.recipe, estimates[row])
    return Comparison(
        estimates=estimates,
        failed={row: sum(r.run.statistics.failed_count for r in runs) for row, runs in runs_by_row.items()},
        documents=len(common_ids),
        differences=differences,
        standard_deviations=deviations,
        seed_counts={row: len(runs) for row, runs in runs_by_row.items()},
        is_higher_better=directions,
        sweeps=dict(sweeps),
    )


def _get_field_directions(recipe: Recipe, fields: Iterable[str]) -> dict[str, bool]:
    """Return whether a higher value is better, for each of `fields` that has a direction."""
    directions = dict.fromkeys(recipe.registry.get_components_by_name(Alignment), True)
    directions |= dict.fromkeys(COST_FIELDS, False)
    for metric in recipe.metrics:
        directions |= {field: higher for field in fields if (higher := metric.is_higher_better(field)) is not None}
    return {field: directions[field] for field in fields if field in directions}


def _write_files(directory: Path, files: Mapping[str, bytes], *, overwrite: bool) -> None:
    """Write each file with its digest beside it, by which a later run detects that the user has edited it."""
    for name, content in files.items():
        path, digest_path = directory / name, directory / f".{name}.sha256"
        with replacing(path) as temporary_path:
            temporary_path.write_bytes(content)
            if not overwrite:
                stored_digest = digest_path.read_text() if digest_path.exists() else None
                check_unmodified(path, compute_file_digest(temporary_path), stored_digest)
        digest_path.write_text(compute_file_digest(path))

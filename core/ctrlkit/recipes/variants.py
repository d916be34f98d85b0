"""Expands the keys `compare`, `sweep` and `seeds` into the layers of each run of a comparison."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from itertools import islice, product
from pathlib import Path
from typing import NamedTuple

from ctrlkit.base.errors import RecipeError
from ctrlkit.recipes.build import parse_number
from ctrlkit.recipes.layers import drop_keys, select_keys
from ctrlkit.recipes.recipe import VariantLabel
from ctrlkit.recipes.settings import Setting, get_non_null_items, merge_settings

MAX_VARIANTS = 200
COMPARISON_KEYS = ("compare", "sweep", "seeds")
DIRECTORY_KEYS = ("output", "trace")
"""In a comparison these name directories, in which each run gets a file."""


class Variant(NamedTuple):
    label: VariantLabel
    layers: list[Setting]


def expand_variants(
    layers: Sequence[Setting], recipe_name: str, read_layers: Callable[[Setting], list[Setting]]
) -> list[Variant]:
    """Return each run of a comparison, or nothing if `layers` are a single recipe.

    Args:
        recipe_name: The label of a recipe that has `seeds` alone.
        read_layers: Returns the layers of the recipe that a `compare` entry names.
    Raises:
        RecipeError: One of the keys is malformed, two runs have the same label, or there are over `MAX_VARIANTS`.
    """
    entries = _parse_compare(_merge_key(layers, "compare"))
    if not (entries or _parse_sweep(layers) or _parse_seeds(layers)):
        return []
    shared = [drop_keys(layer, "compare", *DIRECTORY_KEYS) for layer in layers]
    bases = {label: _read_entry_layers(entry, shared, read_layers) for label, entry in entries.items()}
    bases = bases or {"" if _parse_sweep(layers) else recipe_name: shared}
    all_variants = (variant for label, base in bases.items() for variant in _expand_grid(label, base))
    variants = list(islice(all_variants, MAX_VARIANTS + 1))
    if len(variants) > MAX_VARIANTS:
        raise RecipeError([f"{layers[0].location}: a comparison is limited to {MAX_VARIANTS} runs"])
    _check_unique([variant.label.run for variant in variants], layers[0])
    return variants


def _merge_key(layers: Sequence[Setting], key: str) -> Setting:
    merged = reduce(merge_settings, (select_keys(layer, key) for layer in layers))
    setting: Setting = merged.value.get(key, merged.with_value(None))
    return setting


def _check_unique(labels: Sequence[str], setting: Setting) -> None:
    if duplicates := [label for label, count in Counter(labels).items() if count > 1]:
        problem = f"two runs have the label '{duplicates[0]}'; remove one, or label them in a 'compare' mapping"
        raise RecipeError([f"{setting.location}: {problem}"])


def _parse_compare(setting: Setting) -> dict[str, Setting]:
    if not isinstance(setting.value, list):
        return get_non_null_items(setting, "compare")
    names = [(item.value.get("extends") if isinstance(item.value, dict) else None) or item for item in setting.value]
    labels = [Path(str(name.name or f"recipe {number}")).stem for number, name in enumerate(names, 1)]
    _check_unique(labels, setting)
    return dict(zip(labels, setting.value, strict=True))


def _read_entry_layers(
    entry: Setting, shared: Sequence[Setting], read_layers: Callable[[Setting], list[Setting]]
) -> list[Setting]:
    items = dict(entry.value) if isinstance(entry.value, dict) else {"extends": entry}
    parent = items.pop("extends", items.pop("name", None))
    layers = [*(read_layers(parent) if parent else []), *shared, entry.with_value(items)]
    if _merge_key(layers, "compare").value is not None:
        raise RecipeError([f"{entry.location}: compare: an entry may have 'sweep' and 'seeds', but not 'compare'"])
    return layers


def _parse_sweep(layers: Sequence[Setting]) -> list[list[tuple[str, Setting]]]:
    """Return an axis for each swept key path. It has a label and a layer for each value."""
    axes = []
    for key_path, item in get_non_null_items(_merge_key(layers, "sweep"), "sweep").items():
        values = item.value if isinstance(item.value, list) else [item]
        if not values:
            raise RecipeError([f"{item.location}: sweep.{key_path}: expected at least one value"])
        if key_path.partition(".")[0] in (*COMPARISON_KEYS, *DIRECTORY_KEYS, "extends"):
            raise RecipeError([f"{item.location}: sweep: '{key_path}' cannot be swept"])
        if key_path == "seed" and _parse_seeds(layers):
            raise RecipeError([f"{item.location}: sweep: 'seed' cannot be swept together with 'seeds'"])
        names = [value.name if isinstance(value.value, dict) else None for value in values]
        texts = [n if n and names.count(n) == 1 else value.to_plain() for n, value in zip(names, values, strict=True)]
        labels = [f"{key_path.rpartition('.')[-1]}={text}" for text in texts]
        axes.append([(label, value.nest_under(key_path)) for label, value in zip(labels, values, strict=True)])
    return axes


def _parse_seeds(layers: Sequence[Setting]) -> list[tuple[int, Setting]]:
    """Return each seed with the layer that sets it."""
    setting = _merge_key(layers, "seeds")
    try:
        if not isinstance(setting.value, list | None):
            raise ValueError("expected a list of seeds, such as [0, 1, 2]")
        return [(int(parse_number(int, item.to_plain())), item.nest_under("seed")) for item in setting.value or ()]
    except ValueError as error:
        raise RecipeError([f"{setting.location}: seeds: {error}"]) from None


def _expand_grid(entry_label: str, layers: Sequence[Setting]) -> Iterator[Variant]:
    base_layers, seeds = [drop_keys(layer, *COMPARISON_KEYS) for layer in layers], _parse_seeds(layers)
    for point in product(*_parse_sweep(layers)):
        label = VariantLabel(entry_label, " ".join(text for text, _ in point))
        point_layers = [*base_layers, *(layer for _, layer in point)]
        seeded = [Variant(label._replace(seed=seed), [*point_layers, layer]) for seed, layer in seeds]
        yield from seeded or [Variant(label, point_layers)]

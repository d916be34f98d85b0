"""Merges a recipe's layers: the files that it extends, its own file, arguments and overrides, in that order.

The keys `model` and `by_backbone` are resolved here, so no `Recipe` or run record holds them.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from pathlib import Path
from typing import NamedTuple

from ctrlkit.base.errors import RecipeError
from ctrlkit.kinds.backbone import Backbone
from ctrlkit.recipes.registry import Registry
from ctrlkit.recipes.settings import Setting, merge_settings

UNPREFIXED_MODEL_BACKBONE = "huggingface"
OTHER_BACKBONES = "other"
"""The key of the `by_backbone` entry for a backbone that no other entry names."""
UNCONDITIONAL_KEYS = {"extends", "compare", "sweep", "seeds", "model", "by_backbone"}


class MergedLayers(NamedTuple):
    setting: Setting
    model: Setting | None
    """The last `model` in the layers."""
    conditional_layers: list[Setting]
    """The entries of `by_backbone` that were merged in."""


def select_keys(layer: Setting, *keys: str) -> Setting:
    return layer.with_value({key: item for key, item in layer.value.items() if key in keys})


def drop_keys(layer: Setting, *keys: str) -> Setting:
    return layer.with_value({key: item for key, item in layer.value.items() if key not in keys})


def merge_layers(layers: Sequence[Setting], registry: Registry) -> MergedLayers:
    """Merge `layers`, lowest precedence first. A `by_backbone` entry ranks just above the layer that holds it."""
    models = [model for layer in layers if (model := _get_item(layer, "model"))]
    layers = [part for layer in layers for part in _expand_model(layer, registry)]
    backbone = reduce(merge_settings, (select_keys(layer, "backbone") for layer in layers)).value.get("backbone")
    backbone_names = _get_backbone_names(backbone, registry)
    ordered, conditional_layers = [], []
    for index, layer in enumerate(layers):
        entries = _parse_entries(layer, registry)
        later_layers = layers[index + 1 :]
        names = [name for name in backbone_names if name in entries] or [OTHER_BACKBONES] * bool(backbone_names)
        # Naming an entry's policy selects that entry, whatever the backbone, since the two belong together.
        names += [
            name for name, entry in entries.items() if any(_has_policy_of(entry, later) for later in later_layers)
        ]
        selected = [
            entries[name]
            for name in dict.fromkeys(names)
            if name in entries and not any(_is_entry_cancelled(later, name, entries[name]) for later in later_layers)
        ]
        ordered += [drop_keys(layer, "by_backbone"), *selected]
        conditional_layers += selected
    return MergedLayers(reduce(merge_settings, ordered), models[-1] if models else None, conditional_layers)


def _get_item(layer: Setting, key: str) -> Setting | None:
    item: Setting | None = layer.value.get(key)
    return item if item and item.value is not None else None


def _expand_model(layer: Setting, registry: Registry) -> Iterator[Setting]:
    """Replace `model` by a `backbone` layer below `layer`, so that the layer's own backbone options apply to it."""
    if model := _get_item(layer, "model"):
        backbone_name, model_name = _parse_model(model, registry)
        if (own_backbone := _get_item(layer, "backbone")) and (
            not isinstance(own_backbone.value, dict)
            or "model" in own_backbone.value
            or own_backbone.name not in (None, backbone_name)
        ):
            raise RecipeError([f"{model.location}: 'model' and 'backbone' both set the model; give only one"])
        backbone = model.with_value({"name": model.with_value(backbone_name), "model": model.with_value(model_name)})
        yield layer.with_value({"backbone": backbone})
    yield drop_keys(layer, "model")


def _parse_model(model: Setting, registry: Registry) -> tuple[str, str]:
    """Split `[BACKBONE:]NAME` into the backbone's name and the model's."""
    if not isinstance(model.value, str | Path) or not (text := str(model.value).strip()):
        expected = "a hub name, a directory or BACKBONE:NAME; a mapping or an object goes in 'backbone'"
        raise RecipeError([f"{model.location}: model: expected {expected}"])
    backbones = registry.get_components_by_name(Backbone)
    prefix, separator, name = text.partition(":")
    if separator and prefix in backbones:
        if not name.strip():
            raise RecipeError([f"{model.location}: model: expected a model's name after '{prefix}:'"])
        return prefix, name.strip()
    # A hub name holds no colon, but a path may.
    if separator and not (Path(text).is_absolute() or (model.base_directory / text).is_dir()):
        problem = f"'{text}' is read as BACKBONE:NAME, and '{prefix}' is not a backbone"
        raise RecipeError([f"{model.location}: model: {problem}. {registry.suggest_name(prefix, backbones)}"])
    return UNPREFIXED_MODEL_BACKBONE, text


def _get_backbone_names(backbone: Setting | None, registry: Registry) -> list[str]:
    """Return the names of the backbone's class and of its base classes, base classes first."""
    if backbone is None:
        return []
    if isinstance(backbone.value, Backbone):
        backbone_class: type | None = type(backbone.value)
    else:
        backbone_class = registry.get_components_by_name(Backbone).get(str(backbone.name))
    bases: Iterable[type] = reversed(backbone_class.__mro__) if backbone_class else ()
    return list(dict.fromkeys(base.name for base in bases if issubclass(base, Backbone)))


def _parse_entries(layer: Setting, registry: Registry) -> dict[str, Setting]:
    """Return the validated entries of the layer's `by_backbone`, by backbone name."""
    if not (by_backbone := _get_item(layer, "by_backbone")):
        return {}
    if not isinstance(by_backbone.value, dict):
        raise RecipeError([f"{by_backbone.location}: by_backbone: expected a mapping of backbone names to settings"])
    entries: dict[str, Setting] = {name: item for name, item in by_backbone.value.items() if item.value is not None}
    for name, entry in entries.items():
        try:
            if name != OTHER_BACKBONES:
                registry.find_component(Backbone, name)
            if not isinstance(entry.value, dict):
                raise ValueError("expected a mapping of recipe keys, such as {searcher: follow}")
            if reserved := sorted(entry.value.keys() & UNCONDITIONAL_KEYS):
                raise ValueError(f"'{reserved[0]}' cannot depend on the backbone")
        except ValueError as error:
            raise RecipeError([f"{entry.location}: by_backbone.{name}: {error}"]) from None
    return entries


def _is_entry_cancelled(layer: Setting, backbone_name: str, entry: Setting) -> bool:
    """Whether `layer` unsets an earlier layer's `entry`, or names a policy other than the entry's."""
    if by_backbone := layer.value.get("by_backbone"):
        own_entry = by_backbone.value.get(backbone_name) if isinstance(by_backbone.value, dict) else by_backbone
        if own_entry and own_entry.value is None:
            return True
    policy = _get_item(layer, "policy")
    return bool(policy and policy.name is not None and not _has_policy_of(entry, layer))


def _has_policy_of(entry: Setting, layer: Setting) -> bool:
    policy, entry_policy = _get_item(layer, "policy"), _get_item(entry, "policy")
    return bool(policy and entry_policy and policy.name is not None and entry_policy.name == policy.name)

"""Builds one `Recipe` from its merged settings, and validates the constraints between its components."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ctrlkit.attribute import Attribute
from ctrlkit.base.component import Device, get_option_fields
from ctrlkit.base.errors import suggest
from ctrlkit.hooks import Reward, Searcher
from ctrlkit.kinds.backbone import Backbone
from ctrlkit.kinds.ranker import Ranker
from ctrlkit.kinds.writer import Writer
from ctrlkit.recipes.build import INVALID, ObjectBuilder
from ctrlkit.recipes.recipe import FROM_REFERENCE, Recipe
from ctrlkit.recipes.registry import Registry
from ctrlkit.recipes.settings import Setting, get_non_null_items, merge_settings, merge_unmatched_items

RECORD_FORMAT = 2
STRUCTURAL_KEYS = {
    "extends": "the name or path of a recipe whose values this one overrides",
    "model": "the language model: a hub name, a directory, or BACKBONE:NAME such as ollama:qwen3:8b",
    "by_backbone": "settings that apply only if the backbone has this name, or is a subclass of that backbone",
    "compare": "labelled recipes, each a name or a mapping, to run on the same input",
    "sweep": "key paths, each with the values to run",
    "seeds": "seeds to run, such as [0, 1, 2]; the table reports the mean and standard deviation",
}
"""The keys that the loader resolves, which no `Recipe` holds, with their help text."""


def build_recipe(setting: Setting, registry: Registry, problems: list[str], *, is_runnable: bool = True) -> Recipe:
    """Build a recipe, and append its validation errors to `problems`. If there are any, the result is unusable.

    Args:
        is_runnable: Whether it needs a policy and a searcher, which the top level of a comparison does not.
    """
    items: dict[str, Setting] = dict(merge_unmatched_items(setting).value)
    builder, absent = ObjectBuilder(registry, problems, is_record="record" in items), setting.with_value(None)
    items |= _infer_writer_name(items, registry)
    option_names = [field.name for field in get_option_fields(Recipe)]
    for key in [key for key in items if key not in option_names]:
        is_target = key in registry.get_components_by_name(Attribute)
        valid_keys = {*STRUCTURAL_KEYS, *option_names} - {key}
        hint = f"Targets go under 'targets': targets.{key}" if is_target else suggest(key, valid_keys)
        builder.add_problem(items.pop(key), "", f"unknown key '{key}'. {hint}")
    if "device" in items and items["device"].value is not None:
        builder.shared[Device] = builder.build_value(Device, items["device"], "device")
    for kind in (Backbone, Ranker):
        builder.shared[kind] = builder.build_value(kind | None, items.get(kind.kind, absent), kind.kind)
    builder.attributes = _build_attributes(builder, items.get("attributes", absent))
    targets = _build_targets(builder, items.get("targets", absent))
    prebuilt: dict[str, Any] = {"attributes": builder.attributes, "targets": targets}
    prebuilt |= {"backbone": builder.shared[Backbone], "ranker": builder.shared[Ranker]}
    recipe = builder.build_instance(Recipe, setting.with_value(items), "", **prebuilt)
    if is_runnable:
        _check_component_constraints(builder, setting.with_value(get_non_null_items(setting.with_value(items), "")))
    if recipe is INVALID:
        return Recipe()
    if recipe.record.get("format", RECORD_FORMAT) not in range(1, RECORD_FORMAT + 1):
        builder.add_problem(items["record"], "record", "this run was stored by a newer ctrlkit; upgrade to open it")
    recipe.registry = registry
    return recipe  # type: ignore[no-any-return]


def _infer_writer_name(items: Mapping[str, Setting], registry: Registry) -> dict[str, Setting]:
    """Options such as `writer.source=true` need no `name` if the output's suffix selects the writer."""
    writer, output = items.get("writer"), items.get("output")
    if not (writer and output and isinstance(writer.value, dict) and writer.name is None):
        return {}
    suffix = Path(str(output.value)).suffix.casefold()
    names = [name for name, cls in registry.get_components_by_name(Writer).items() if suffix in cls.suffixes]
    return {"writer": merge_settings(writer.with_value(names[-1]), writer)} if names else {}


def _build_attributes(builder: ObjectBuilder, setting: Setting) -> dict[str, Attribute]:
    if isinstance(setting.value, list):
        listed_attributes = builder.build_value(list[Attribute], setting, "attributes")
        return {} if listed_attributes is INVALID else {attribute.name: attribute for attribute in listed_attributes}
    attributes = {}
    for name, item in get_non_null_items(setting, "attributes").items():
        if isinstance(item.value, dict):
            item = item.with_value({"name": item.with_value(name)} | item.value)
        if (attribute := builder.build_value(Attribute, item, f"attributes.{name}")) is not INVALID:
            attributes[attribute.name] = attribute
    return attributes


def _build_targets(builder: ObjectBuilder, setting: Setting) -> dict[str, Any]:
    """Validate each target, add its attribute to `builder.attributes`, and return the raw values by name."""
    targets = get_non_null_items(setting, "targets")
    for name, item in targets.items():
        attribute = builder.attributes.get(name) or builder.build_value(Attribute, item.with_value(name), "targets")
        try:
            if attribute is not INVALID:
                builder.attributes[name] = attribute
                if attribute.is_path(item.value):
                    targets[name] = item = item.with_value(str(item.resolve_path()))
                if item.value != FROM_REFERENCE or not attribute.numeric:
                    attribute.parse(item.to_plain())
        except ValueError as error:
            builder.add_problem(item, f"targets.{name}", error)
    return {name: item.to_plain() for name, item in targets.items()}


def _check_component_constraints(builder: ObjectBuilder, recipe: Setting) -> None:
    items = recipe.value
    for key in ("policy",) if "training" in items else ("policy", "searcher"):
        if key not in items:
            builder.add_problem(recipe, "", f"'{key}' is missing; give one, or add 'extends: default'")
    has_reference = "training" in items or ("oracle" in items and builder.build_value(bool, items["oracle"], "oracle"))
    for component, setting, key_path in builder.built_components:
        if isinstance(component, Reward) and component.needs_reference and not has_reference:
            problem = f"'{component.name}' reads the reference summary, which search must not see"
            builder.add_problem(setting, key_path, f"{problem}; for an upper bound, set 'oracle: true'")
        if isinstance(component, Searcher) and component.needs_reward and "reward" not in items:
            builder.add_problem(setting, key_path, f"'{component.name}' needs a 'reward'")

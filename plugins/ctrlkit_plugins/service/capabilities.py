"""What the registry offers to clients: attributes, file types and export formats."""

import math
import mimetypes
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

from ctrlkit import Attribute, Recipe, TargetError, Writer
from ctrlkit.toolkit import get_description, list_readable_suffixes


def describe_capabilities(recipe: Recipe, max_upload_bytes: int) -> dict[str, Any]:
    return {
        "version": version("ctrlkit"),
        "attributes": [_describe_attribute(recipe, name, a) for name, a in _collect_attributes(recipe).items()],
        "max_upload_bytes": max_upload_bytes,
        "file_types": list_readable_suffixes(recipe),
        "export_formats": [
            {"name": name, "suffix": cls.suffixes[0], "media_type": get_media_type(cls), "help": get_description(cls)}
            for name, cls in collect_writers(recipe).items()
        ],
    }


def collect_writers(recipe: Recipe) -> dict[str, type[Writer]]:
    return {name: cls for name, cls in sorted(recipe.registry.get_components_by_name(Writer).items()) if cls.suffixes}


def get_media_type(writer_class: type[Writer]) -> str:
    return mimetypes.guess_type(f"summary{writer_class.suffixes[0]}")[0] or "application/octet-stream"


def reject_path_targets(recipe: Recipe, targets: Mapping[str, Any]) -> None:
    """Raise `TargetError` if a target would make its attribute read a file. Only the recipe's own targets may."""
    attributes: dict[str, Attribute | type[Attribute]] = {
        **recipe.registry.get_components_by_name(Attribute),
        **recipe.attributes,
    }
    for name, value in targets.items():
        values = [value, *value] if isinstance(value, list) else [value]
        if name in attributes and any(map(attributes[name].is_path, values)):
            raise TargetError(f"targets.{name}: a request cannot name a file; send the file's text as the value")


def _collect_attributes(recipe: Recipe) -> dict[str, Attribute]:
    """Return the attributes that a request can use: those whose required options the recipe provides."""
    attributes = {}
    # A copy of the recipe, since `attribute` adds each instance to the recipe's components.
    recipe_copy = recipe.changed()
    for name in sorted({*recipe.registry.get_components_by_name(Attribute), *recipe.attributes}):
        try:
            attributes[name] = recipe_copy.attribute(name)
        except (TypeError, ValueError):
            continue
    return attributes


def _describe_attribute(recipe: Recipe, name: str, attribute: Attribute) -> dict[str, Any]:
    minimum, maximum = (limit if math.isfinite(limit) else None for limit in attribute.limits)
    default = recipe.targets.get(name)
    return {
        "name": name,
        "help": get_description(type(attribute)),
        "kind": attribute.input_kind or ("number" if attribute.numeric else "text"),
        "available": bool(recipe.policy and attribute.is_available(recipe.policy)),
        "choices": [
            {"value": value, "label": label}
            for value, label in attribute.get_choices().items()
            if _is_form_supported(recipe, attribute.form(attribute.parse(value)))
        ],
        "units": list(dict.fromkeys(filter(None, attribute.units.values()))),
        "minimum": minimum,
        "maximum": maximum,
        "default": None if attribute.is_path(default) else default,
    }


def _is_form_supported(recipe: Recipe, form: str | None) -> bool:
    return not form or bool(recipe.policy and recipe.policy.writes(form))

"""Serializes objects to the plain settings that would build them."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import attrs

from ctrlkit.attribute import Attribute
from ctrlkit.base.component import Component, get_option_fields
from ctrlkit.recipes.fields import get_shared_options


def unbuild(
    value: Any, *, incidental: bool = True, defaults: bool = True, shared: Mapping[Any, Any] | None = None
) -> Any:
    """Return the JSON-compatible settings that would build `value`.

    Args:
        incidental: Whether to include options that cannot affect results.
        defaults: Whether to include options that have their default value.
        shared: A recipe's `shared` values. A component omits them, so that an override of one still reaches it.
    """
    unbuild_nested = partial(unbuild, incidental=incidental, defaults=defaults, shared=shared)

    def unbuild_child(item: Any) -> Any:
        return item.name if isinstance(item, Attribute) else unbuild_nested(item)

    if isinstance(value, Component) or attrs.has(type(value)):
        fields = [f for f in get_option_fields(type(value)) if incidental or not f.metadata.get("incidental")]
        fields = [f for f in fields if defaults or not _is_default(f, getattr(value, f.name))]
        if shared and isinstance(value, Component):
            shared_options = get_shared_options(type(value), shared)
            fields = [
                f for f in fields if f.alias not in shared_options or shared_options[f.alias] != getattr(value, f.name)
            ]
        name_item = {"name": value.name} if isinstance(value, Component) else {}
        return name_item | {f.alias: unbuild_child(getattr(value, f.name)) for f in fields}
    if isinstance(value, Mapping):
        return {str(key): unbuild_nested(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(unbuild_child, value))
    if isinstance(value, str | Path):
        return str(value)
    return value if isinstance(value, int | float | None) else f"<{type(value).__qualname__}>"


def _is_default(field: "attrs.Attribute[Any]", value: Any) -> bool:
    default: Any = field.default
    if hasattr(default, "factory"):
        return not default.takes_self and bool(default.factory() == value)
    return bool(default == value)

"""The types of a component's options."""

import types
import typing
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import attrs

from ctrlkit.base.component import get_option_fields


@cache
def get_field_types(cls: type) -> dict[str, Any]:
    hints = typing.get_type_hints(cls)
    return {field.name: hints.get(field.name, field.type or Any) for field in get_option_fields(cls)}


def get_union_members(hint: Any) -> tuple[Any, ...]:
    """Return the members of a union type, or `hint` alone."""
    return typing.get_args(hint) if typing.get_origin(hint) in (typing.Union, types.UnionType) else (hint,)


def is_output_path(field: "attrs.Attribute[Any]", value: object) -> bool:
    """Whether the run writes to `value`. An `incidental` path cannot affect results, so it is not an input."""
    return isinstance(value, Path) and bool(field.metadata.get("incidental"))


def get_shared_options(cls: type, shared: Mapping[Any, Any]) -> dict[str, Any]:
    """Return the value in `shared` for each option of `cls` whose type is one of its keys."""
    option_types = {
        str(field.alias): get_union_members(get_field_types(cls)[field.name])[0] for field in get_option_fields(cls)
    }
    return {key: value for key, hint in option_types.items() if (value := shared.get(hint))}

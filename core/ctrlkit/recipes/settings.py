"""A recipe's raw values, each with its source location. Scalars stay strings until a field gives their type."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs

from ctrlkit.base.errors import RecipeError

_CANONICAL_NUMBER = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d*[1-9]|\.0)?")


@attrs.frozen
class Setting:
    """A node of a parsed recipe.

    Args:
        value: A dict or list of settings, a scalar, or a Python object.
        location: The file and line, or the override, that error messages name.
        base_directory: The directory that paths in `value` are relative to.
        is_quoted: Whether a string stays one even if it looks like a number.
        from_file: Whether a recipe file gave the value, so that someone other than the user may have written it.
        is_unmatched: Whether this list item holds options that were addressed to a component that the list lacks.
    """

    value: Any
    location: str
    base_directory: Path = Path()
    is_quoted: bool = False
    from_file: bool = False
    is_unmatched: bool = False

    @classmethod
    def from_plain(cls, value: Any, location: str) -> "Setting":
        if isinstance(value, Mapping):
            value = {str(key): cls.from_plain(item, location) for key, item in value.items()}
        elif isinstance(value, list | tuple):
            value = [cls.from_plain(item, location) for item in value]
        return cls(value, location, is_quoted=True)

    def to_plain(self) -> Any:
        """Convert to Python values. Only a number in canonical form is parsed, so `no` and `007` stay strings."""
        if isinstance(self.value, dict):
            return {key: item.to_plain() for key, item in self.value.items()}
        if isinstance(self.value, list):
            return [item.to_plain() for item in self.value]
        if isinstance(self.value, str) and not self.is_quoted and _CANONICAL_NUMBER.fullmatch(self.value):
            return float(self.value) if "." in self.value else int(self.value)
        return self.value

    def with_value(self, value: Any) -> "Setting":
        return attrs.evolve(self, value=value)

    def nest_under(self, key_path: str) -> "Setting":
        """Return nested mappings that hold this setting at the dotted `key_path`."""
        setting = self
        for key in reversed(key_path.split(".")):
            setting = self.with_value({key: setting})
        return setting

    @property
    def name(self) -> Any:
        """The component's name. A component is written as its name, or as a mapping with a `name`."""
        if isinstance(self.value, dict):
            return self.value["name"].value if "name" in self.value else None
        return self.value

    def resolve_path(self) -> Path:
        # Unlike Path.expanduser, this leaves an unknown user's `~name` as it is, and does not raise.
        return self.base_directory / os.path.expanduser(str(self.value))  # noqa: PTH111


def get_items(setting: Setting) -> dict[str, Setting]:
    """Return the items of a mapping, or none for null. Any other value raises ValueError."""
    if setting.value is not None and not isinstance(setting.value, dict):
        raise ValueError(f"expected a mapping of names to values, not {setting.to_plain()!r}")
    return setting.value or {}


def get_non_null_items(setting: Setting, key_path: str) -> dict[str, Setting]:
    """Like `get_items` without the null items, but raises a `RecipeError` that names `key_path`."""
    try:
        return {key: item for key, item in get_items(setting).items() if item.value is not None}
    except ValueError as error:
        raise RecipeError([f"{setting.location}: {key_path}: {error}"]) from None


def merge_settings(base: Setting | None, override: Setting) -> Setting:
    """Merge mappings key by key. Naming the same component keeps its options, and naming another drops them.

    Raises:
        RecipeError: `override` sets options of a Python object, or has a key that selects no single list item.
    """
    if base and isinstance(base.value, dict) and isinstance(override.value, str) and override.value == base.name:
        return base
    if base is None or not isinstance(override.value, dict):
        return override
    if isinstance(base.value, list):
        return _merge_list_items(base, override)
    if "name" in override.value and override.name != base.name:
        return override
    if isinstance(base.value, str):
        base = base.with_value({"name": base})
    if attrs.has(type(base.value)):
        raise RecipeError([f"{override.location}: cannot change the options of a Python object"])
    if not isinstance(base.value, dict):
        return override
    merged_items = {key: merge_settings(base.value.get(key), item) for key, item in override.value.items()}
    return base.with_value(base.value | merged_items)


def _merge_list_items(base: Setting, override: Setting, *, keep_unmatched: bool = True) -> Setting:
    """Merge a mapping into a list. Each key is an index, or the name of an item's component.

    With `keep_unmatched`, options for a name that the list lacks are appended, for an `Upgrade` to migrate.
    """
    items = list(base.value)
    for key, item in override.value.items():
        indices = [index for index, base_item in enumerate(items) if key in (str(index), base_item.name)]
        if len(indices) == 1:
            items[indices[0]] = merge_settings(items[indices[0]], item)
        elif keep_unmatched and not indices and isinstance(item.value, dict) and "name" not in item.value:
            items.append(attrs.evolve(item, value={"name": item.with_value(key)} | item.value, is_unmatched=True))
        else:
            problem = f"'{key}' does not select exactly one of this list's items, 0 to {len(items) - 1}"
            raise RecipeError([f"{item.location}: {problem}"])
    return base.with_value(items)


def merge_unmatched_items(setting: Setting) -> Setting:
    """After the upgrades, merge each unmatched item into the item of its name, or raise RecipeError."""
    if isinstance(setting.value, dict):
        return setting.with_value({key: merge_unmatched_items(item) for key, item in setting.value.items()})
    if not isinstance(setting.value, list):
        return setting
    merged = setting.with_value([item for item in setting.value if not item.is_unmatched])
    for item in (item for item in setting.value if item.is_unmatched):
        merged = _merge_list_items(merged, item.with_value({str(item.name): item}), keep_unmatched=False)
    return merged.with_value([merge_unmatched_items(item) for item in merged.value])

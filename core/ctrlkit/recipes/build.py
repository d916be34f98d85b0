"""Builds objects from settings according to their fields' type hints, and collects all validation errors."""

import math
import typing
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import attrs

from ctrlkit.attribute import Attribute
from ctrlkit.base.component import Component, FromFile, Location, get_option_fields
from ctrlkit.base.errors import suggest
from ctrlkit.base.files import STDIN
from ctrlkit.hooks import Aggregator, Reward
from ctrlkit.recipes.fields import get_field_types, get_shared_options, get_union_members, is_output_path
from ctrlkit.recipes.output_paths import check_confined
from ctrlkit.recipes.registry import Registry
from ctrlkit.recipes.settings import Setting, get_items, merge_settings
from ctrlkit.recipes.unbuild import unbuild

INVALID: Any = object()
"""The result of building a setting that has a problem."""
AUTO = "auto"


@attrs.define
class ObjectBuilder:
    """Converts settings to typed values.

    Args:
        problems: The list that validation errors are appended to.
        shared: The default for a field of each type, such as the recipe's backbone.
        attributes: The configured attributes, which are reused wherever a reward names one.
        built_components: Each component built so far, with its setting and key path.
        is_record: Whether the settings are a run record. Its output paths are ignored if they are not confined.
    """

    registry: Registry
    problems: list[str]
    shared: dict[Any, Any] = attrs.Factory(dict)
    attributes: dict[str, Attribute] = attrs.Factory(dict)
    built_components: list[tuple[Component, Setting, str]] = attrs.Factory(list)
    is_record: bool = False

    def add_problem(self, setting: Setting, key_path: str, problem: object) -> Any:
        """Record a validation error, and return `INVALID`."""
        self.problems.append(": ".join(filter(None, [setting.location, key_path, str(problem)])))
        return INVALID

    def build_value(self, hint: Any, setting: Setting, key_path: str) -> Any:
        """Convert `setting` to the type `hint`, or add a problem and return `INVALID`."""
        members = get_union_members(hint)
        if setting.value is None and type(None) in members:
            return None
        members = tuple(member for member in members if member is not type(None))
        if len(members) > 1:
            trial_builder = attrs.evolve(self, problems=[], built_components=[])
            matching = (m for m in members if trial_builder.build_value(m, setting, key_path) is not INVALID)
            return self.build_value(next(matching, members[0]), setting, key_path)
        try:
            return self._build_non_union(members[0], setting, key_path)
        except ValueError as error:
            return self.add_problem(setting, key_path, error)

    def _build_non_union(self, hint: Any, setting: Setting, key_path: str) -> Any:
        origin, arguments = typing.get_origin(hint) or hint, typing.get_args(hint) or [Any]
        if hint in (Any, object):
            return setting.to_plain()
        if origin in (list, tuple, Sequence):
            settings = setting.value if isinstance(setting.value, list) else [] if setting.value is None else [setting]
            items = [self.build_value(arguments[0], item, f"{key_path}.{index}") for index, item in enumerate(settings)]
            return INVALID if any(item is INVALID for item in items) else tuple(items) if origin is tuple else items
        if origin in (dict, Mapping):
            values = {k: self.build_value(arguments[-1], v, f"{key_path}.{k}") for k, v in get_items(setting).items()}
            return INVALID if any(value is INVALID for value in values.values()) else values
        if isinstance(hint, type) and issubclass(hint, Component):
            return self._build_component(hint, setting, key_path)
        if attrs.has(origin) and not isinstance(setting.value, hint):
            return self.build_instance(hint, setting, key_path)
        return _parse_scalar(hint, setting)

    def _build_component(self, kind: type[Component], setting: Setting, key_path: str) -> Any:
        component = setting.value
        if not isinstance(component, kind):
            if setting.name is None and kind in self.registry.get_components_by_name(kind).values():
                setting = merge_settings(setting.with_value(kind.name), setting.with_value(get_items(setting)))
            if not isinstance(setting.name, str):
                hint = suggest("", self.registry.get_components_by_name(kind))
                raise ValueError(f"expected a {kind.kind}'s name, or a mapping with 'name'. {hint}")
            items = dict(setting.value) if isinstance(setting.value, dict) else {"name": setting}
            try:
                cls = self.registry.find_component(kind, setting.name)
            except ValueError as error:
                return self.add_problem(items["name"], key_path, error)
            del items["name"]
            if kind is Reward and issubclass(cls, Attribute):
                if items:
                    raise ValueError(f"an attribute's options go under attributes.{cls.name}")
                if cls.name in self.attributes:
                    return self.attributes[cls.name]
            if (component := self.build_instance(cls, setting.with_value(items), key_path)) is INVALID:
                return INVALID
        if kind is Reward and isinstance(component, Aggregator) and not component.rewards:
            raise ValueError(f"'{component.name}' needs 'rewards' to combine")
        parts = component.parts() if component is setting.value else [component]
        self.built_components += [(part, setting, key_path) for part in parts]
        return component

    def build_instance(self, cls: type, setting: Setting, key_path: str, **prebuilt: Any) -> Any:
        """Instantiate the attrs class `cls` from a mapping of its fields, of which `prebuilt` are already values."""
        fields = {str(field.alias): field for field in get_option_fields(cls)}
        values, problem_count = dict(prebuilt), len(self.problems)
        for key, item in get_items(setting).items():
            if key not in fields:
                self.add_problem(item, key_path, f"unknown option '{key}'. {suggest(key, fields)}")
            elif key not in prebuilt:
                values[key] = self._build_field(cls, fields[key], item, f"{key_path}.{key}".lstrip("."))
        shared_options = get_shared_options(cls, self.shared)
        values |= {key: value for key, value in shared_options.items() if values.get(key, AUTO) == AUTO}
        for key, field in fields.items():
            if key not in values and field.default is attrs.NOTHING:
                values[key] = self.add_problem(setting, key_path, f"'{key}' is missing")
        if len(self.problems) > problem_count or any(value is INVALID for value in values.values()):
            return INVALID
        try:
            return cls(**values)
        except Exception as error:
            return self.add_problem(setting, key_path, _format_error(error))

    def _build_field(self, cls: type, field: "attrs.Attribute[Any]", setting: Setting, key_path: str) -> Any:
        hint = get_field_types(cls)[field.name]
        if isinstance(setting.value, dict) and attrs.has(type(field.default)) and type(field.default) is hint:
            setting = merge_settings(Setting.from_plain(unbuild(field.default), setting.location), setting)
        value = self.build_value(hint, setting, key_path)
        try:
            if is_output_path(field, value) and setting.from_file:
                check_confined(value)
        except (ValueError, OSError) as error:
            if self.is_record and field.default is None:
                return None
            argument = f"--{key_path} {value}" if key_path in ("output", "trace") else f"{key_path}={value}"
            problem = f"a recipe file may write only below the working directory, and to no hidden path, but {error}"
            return self.add_problem(setting, key_path, f"{problem}. To allow it, pass {argument}")
        try:
            if field.validator and not field.converter and value is not INVALID and value is not None:
                field.validator(None, field, value)
        except ValueError as error:
            return self.add_problem(setting, key_path, _format_error(error))
        except (AttributeError, TypeError):
            pass  # A validator that reads other fields runs again when the instance is built.
        return value


def _format_error(error: Exception) -> str:
    return str(error.args[0]) if isinstance(error, ValueError) and error.args else f"{type(error).__name__}: {error}"


def _parse_scalar(hint: Any, setting: Setting) -> Any:
    value = setting.value
    if value is None:
        raise ValueError("a value is missing")
    if isinstance(value, dict | list):
        raise ValueError("expected a single value; put text with a colon or brackets in quotes")
    if typing.get_origin(hint) is Literal:
        choices = {str(choice): choice for choice in typing.get_args(hint)}
        if str(value) not in choices:
            raise ValueError(f"unknown value '{value}'. {suggest(str(value), choices)}")
        return choices[str(value)]
    if hint is bool:
        try:
            return attrs.converters.to_bool(str(value))
        except ValueError:
            raise ValueError(f"expected true or false, not '{value}'") from None
    if hint in (int, float):
        return parse_number(hint, value)
    if hint in (Path, Location, str) and not isinstance(value, str | Path | int | float):
        raise ValueError(f"expected a string, not a {type(value).__name__}")
    if hint in (Path, Location):
        path = setting.resolve_path().absolute()
        if hint is Location:
            return str(path) if path.exists() else str(value)
        return Path(value) if str(value) == STDIN else path
    return (FromFile if setting.from_file else str)(value) if hint is str else value


def parse_number(number_type: type, value: Any) -> float:
    """Convert `value` to a finite `number_type`, which is int or float, or raise ValueError."""
    try:
        number = float(value)
    except (TypeError, ValueError):
        number = math.nan
    if not math.isfinite(number) or (number_type is int and not number.is_integer()):
        raise ValueError(f"expected {'a whole number' if number_type is int else 'a number'}, not '{value}'")
    return int(number) if number_type is int else number

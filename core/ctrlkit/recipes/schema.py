"""Builds the JSON Schema of recipe files, for completion and validation in an editor."""

import typing
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import attrs

from ctrlkit.attribute import Attribute
from ctrlkit.base.component import Component, get_option_fields
from ctrlkit.recipes.catalog import get_description
from ctrlkit.recipes.fields import get_field_types, get_union_members
from ctrlkit.recipes.recipe import Recipe
from ctrlkit.recipes.recipe_builder import STRUCTURAL_KEYS
from ctrlkit.recipes.registry import Registry

_JSON_TYPES = {bool: "boolean", int: "integer", float: "number", type(None): "null"}


class SchemaBuilder:
    """No key is required, since a recipe may inherit any value."""

    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._definitions: dict[str, Any] = {}

    def build_recipe_schema(self) -> dict[str, Any]:
        schema = self._build_object_schema(Recipe)
        properties, attributes = schema["properties"], self._registry.get_components_by_name(Attribute)
        properties |= {key: {"description": text} for key, text in STRUCTURAL_KEYS.items()}
        properties["extends"] |= {"type": "string", "examples": sorted(self._registry.recipes)}
        targets = {name: {"description": get_description(cls)} for name, cls in attributes.items()}
        attribute_options = {name: self._build_component_schema(cls) for name, cls in attributes.items()}
        properties["targets"] |= {"properties": targets, "additionalProperties": False}
        properties["attributes"] |= {"properties": attribute_options, "additionalProperties": False}
        header = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "ctrlkit recipe"}
        return header | schema | {"definitions": self._definitions}

    def _build_object_schema(self, cls: type) -> dict[str, Any]:
        types = get_field_types(cls)
        properties = {
            field.alias: self._build_type_schema(types[field.name]) | {"description": field.metadata.get("help", "")}
            for field in get_option_fields(cls)
        }
        return {"type": "object", "properties": properties, "additionalProperties": False}

    def _build_component_schema(self, cls: type[Component]) -> dict[str, Any]:
        schema = self._build_object_schema(cls)
        schema["properties"]["name"] = {"const": cls.name}
        return schema | {"description": get_description(cls)}

    def _build_type_schema(self, hint: Any) -> dict[str, Any]:
        origin, arguments = typing.get_origin(hint) or hint, typing.get_args(hint)
        if len(get_union_members(hint)) > 1:
            return {"anyOf": [self._build_type_schema(member) for member in arguments]}
        if origin is Literal:
            return {"enum": list(arguments)}
        if origin in (list, tuple, Sequence):
            item = self._build_type_schema((arguments or [Any])[0])
            return {"anyOf": [{"type": "array", "items": item}, item]}
        if origin in (dict, Mapping):
            return {"type": "object", "additionalProperties": self._build_type_schema((arguments or [Any])[-1])}
        if isinstance(hint, type) and issubclass(hint, Component):
            return self._build_kind_reference(hint)
        if attrs.has(origin):
            return self._build_object_schema(hint)
        return {} if hint in (Any, object) else {"type": _JSON_TYPES.get(hint, "string")}

    def _build_kind_reference(self, kind: type[Component]) -> dict[str, Any]:
        if kind.__name__ not in self._definitions:
            self._definitions[kind.__name__] = {}  # Rewards nest, and this placeholder ends the recursion.
            components = self._registry.get_components_by_name(kind)
            schemas = map(self._build_component_schema, components.values())
            self._definitions[kind.__name__] = {"anyOf": [{"enum": sorted(components)}, *schemas]}
        return {"allOf": [{"$ref": f"#/definitions/{kind.__name__}"}]}

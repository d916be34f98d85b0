"""Parses recipe files and overrides into settings, with limits on size, depth and alias expansion."""

from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import Any

import attrs
import yaml

from ctrlkit.base.errors import DocumentError, RecipeError
from ctrlkit.base.text_encoding import decode
from ctrlkit.recipes.settings import Setting

MAX_BYTES = 1_000_000
MAX_DEPTH = 40
MAX_VALUES = 20_000
_STANDARD_TAG_PREFIX = "tag:yaml.org,2002:"


def parse_overrides(overrides: Sequence[str], problems: list[str]) -> list[Setting]:
    """Return a layer for each override. `model=` is first, so `backbone.option=` applies to it in either order."""
    layers = [_parse_override(override, problems) for override in overrides]
    return sorted(layers, key=lambda layer: "model" not in layer.value)


def _parse_override(override: str, problems: list[str]) -> Setting:
    """Parse `key.path=value`. The value is YAML if it starts with a bracket or brace, and otherwise a string."""
    key_path, separator, value = override.partition("=")
    location = f"override '{key_path}'"
    if not separator or not all(key_path.split(".")):
        raise RecipeError([f"cannot read '{override}': an override is key.path=value"])
    if value.startswith(("[", "{")):
        return _YamlParser(location, Path(), problems, is_file=False).parse_text(value).nest_under(key_path)
    return Setting(None if value in ("", "null") else value, location).nest_under(key_path)


def parse_file(path: Path, problems: list[str]) -> Setting:
    """Parse a recipe file. A fatal error raises `RecipeError`, and any other is appended to `problems`."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise DocumentError(f"a recipe is limited to {MAX_BYTES:,} bytes")
        setting = _YamlParser(str(path), path.parent.absolute(), problems).parse_text(decode(data))
    except (OSError, DocumentError) as error:
        raise RecipeError([f"{path}: {getattr(error, 'strerror', error)}"]) from error
    if setting.value is None:
        raise RecipeError([f"{setting.location}: not a recipe: it is empty"])
    if not isinstance(setting.value, dict):
        reason = "it must be a mapping, with keys such as 'extends' or 'policy'"
        raise RecipeError([f"{setting.location}: not a recipe: {reason}"])
    return setting


@attrs.define
class _YamlParser:
    source_name: str
    base_directory: Path
    problems: list[str]
    is_file: bool = True
    _value_counter: Iterator[int] = attrs.field(factory=count, init=False)

    def parse_text(self, text: str) -> Setting:
        try:
            # Editors and web pages turn spaces into no-break spaces, which YAML does not accept as indentation.
            node = yaml.compose(text.replace("\xa0", " "), yaml.SafeLoader)
        except yaml.MarkedYAMLError as error:
            reason = "indent with spaces, not tabs" if "'\\t'" in str(error.problem) else error.problem
            raise RecipeError([f"{self._format_location(error.problem_mark)}: not valid YAML: {reason}"]) from error
        except yaml.YAMLError as error:
            raise RecipeError([f"{self.source_name}: not valid YAML: {str(error).splitlines()[0]}"]) from error
        except RecursionError:
            raise RecipeError([f"{self.source_name}: nested more than {MAX_DEPTH} deep"]) from None
        return self._convert_node(node, node.start_mark, 0) if node else Setting(None, self.source_name)

    def _format_location(self, mark: Any) -> str:
        return f"{self.source_name}:{mark.line + 1}" if mark and self.is_file else self.source_name

    def _convert_node(self, node: yaml.Node, mark: Any, depth: int) -> Setting:
        location = self._format_location(mark)
        if depth > MAX_DEPTH:
            raise RecipeError([f"{location}: nested more than {MAX_DEPTH} deep"])
        if next(self._value_counter) > MAX_VALUES:
            raise RecipeError([f"{location}: more than {MAX_VALUES:,} values once its aliases are expanded"])
        if not node.tag.removeprefix(_STANDARD_TAG_PREFIX).isalnum():
            self.problems.append(f"{location}: a recipe takes no tags such as {node.tag}; name a registered component")
        if isinstance(node, yaml.ScalarNode):
            value = None if node.tag.endswith(":null") else node.value
            return Setting(value, location, self.base_directory, is_quoted=bool(node.style), from_file=self.is_file)
        if isinstance(node, yaml.SequenceNode):
            elements = [self._convert_node(child, child.start_mark, depth + 1) for child in node.value]
            return Setting(elements, location, self.base_directory)
        items: dict[str, Setting] = {}
        for key_node, value_node in node.value:
            key = str(key_node.value) if isinstance(key_node, yaml.ScalarNode) else "?"
            item = self._convert_node(value_node, key_node.start_mark, depth + 1)
            if key in items:
                self.problems.append(f"{item.location}: '{key}' is given twice, first at {items[key].location}")
            items[key] = item
        if "<<" in items and isinstance(items["<<"].value, dict):
            items = items.pop("<<").value | items
        return Setting(items, location, self.base_directory)

"""Lists the registered recipes and components, and prints a recipe for editing."""

import inspect
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from pathlib import Path
from textwrap import indent
from typing import Any

import attrs
import yaml

from ctrlkit.base.component import get_option_fields
from ctrlkit.base.errors import UsageError
from ctrlkit.base.text_encoding import decode
from ctrlkit.recipes.loader import find_recipe_file
from ctrlkit.recipes.registry import Registry
from ctrlkit.recipes.settings import Setting, merge_settings
from ctrlkit.recipes.unbuild import unbuild
from ctrlkit.recipes.yaml_parsing import parse_overrides


def get_description(cls: type) -> str:
    """Return the first paragraph of the docstring of `cls`, as one line."""
    return " ".join(inspect.cleandoc(cls.__doc__ or "").split("\n\n")[0].split())


def format_catalog(registry: Registry, query: str = "") -> str:
    """List recipes and components with their options, grouped by kind.

    Args:
        query: A kind, which may be in the plural, or the name of a recipe or component. Empty lists everything.

    Raises:
        UsageError: `query` matches nothing.
    """
    items = list(_describe_items(registry))
    sections: dict[str, list[str]] = {}
    for kind, name, text in items:
        if not query or query.casefold() in (name.casefold(), kind, f"{kind}s", re.sub("y$", "ies", kind)):
            sections.setdefault(kind, []).append(text)
    if not sections:
        hint = registry.suggest_name(query, {word for kind, name, _ in items for word in (kind, name)})
        kinds = ", ".join(dict.fromkeys(kind for kind, _, _ in items))
        raise UsageError(f"--list: unknown kind or name '{query}'. {hint.partition('Choose from')[0]}Kinds: {kinds}.")
    return "\n\n".join("\n".join([kind, *texts]) for kind, texts in sections.items())


def _describe_items(registry: Registry) -> Iterator[tuple[str, str, str]]:
    """Yield the kind, name and catalog text of each recipe and component."""
    for name, (path, *_) in sorted(registry.recipes.items()):
        comments = [line[1:].strip() for line in path.read_text("utf-8").splitlines() if line.startswith("#")]
        yield "recipe", name, f"  {name}: {next((c for c in comments if c and not c.startswith('ctrl-run')), '')}"
    kinds = list(dict.fromkeys(cls.kind for cls, _ in registry.entries))
    for cls, package in sorted(registry.entries, key=lambda entry: (kinds.index(entry[0].kind), entry[0].name)):
        lines = [f"  {cls.name} [{package}]: {get_description(cls)}"]
        lines += [
            f"      {f.alias}{_format_default(f)}   {f.metadata.get('help', '')}".rstrip()
            for f in get_option_fields(cls)
        ]
        yield cls.kind, cls.name, "\n".join(lines)


def _format_default(field: "attrs.Attribute[Any]") -> str:
    if field.default is attrs.NOTHING or isinstance(field.default, attrs.Factory):  # type: ignore[arg-type]
        return ""
    default = unbuild(field.default)
    return f" = {json.dumps(default) if isinstance(default, bool | None) else repr(default)}"


def copy_recipe(name: str, overrides: Sequence[str], settings: Mapping[str, Any], registry: Registry) -> str:
    """Return the text of a recipe file that runs like `name` with `overrides` and `settings`.

    Without either, it is the original text with its input path made absolute. Otherwise it extends the original,
    which keeps the overrides' precedence over `by_backbone`, and quotes the original in a comment.
    """
    path = find_recipe_file(Setting(name, "recipe"), registry)
    text = decode(path.read_bytes())
    layers = [Setting.from_plain(settings, "argument"), *parse_overrides(overrides, [])]
    if changes := reduce(merge_settings, layers).to_plain():
        base = {"extends": str(path.resolve()) if Path(name).is_file() else name}
        quoted_text = indent(text, "#   ", lambda _: True)
        return f"{yaml.safe_dump(base | changes, sort_keys=False, allow_unicode=True)}\n# It extends:\n{quoted_text}"
    return re.sub(
        r"(?<=input: )[\w./-]+$", lambda match: json.dumps(str((path.parent / match[0]).resolve())), text, flags=re.M
    )

"""The record of a run: the resolved recipe and the versions that it used. It lets the run resume or be repeated."""

import platform
import shlex
from collections.abc import Iterator, Mapping
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import yaml

from ctrlkit.base.errors import UsageError
from ctrlkit.base.files import replacing
from ctrlkit.base.versions import code_version, get_package_name
from ctrlkit.recipes.recipe import Recipe
from ctrlkit.recipes.recipe_builder import RECORD_FORMAT
from ctrlkit.recipes.unbuild import unbuild

_RECORDED_PACKAGES = (
    "ctrlkit",
    "torch",
    "transformers",
    "tokenizers",
    "sentencex",
    "sacremoses",
    "rouge-score",
    "bert-score",
)
OVERWRITE_HINT = "Choose another output, or pass --overwrite to replace it."


def collect_versions(recipe: Recipe) -> dict[str, dict[str, str]]:
    """Return the versions that `recipe` uses, by name, in the groups "packages", "models" and "code"."""
    components = list(recipe.components())
    component_types = {type(component) for component in components}
    packages = {"python": platform.python_version()}
    plugin_packages = (package for cls, package in recipe.registry.entries if cls in component_types)
    for package in (*_RECORDED_PACKAGES, *plugin_packages):
        with suppress(metadata.PackageNotFoundError):
            packages[package] = packages.get(package) or metadata.version(package)
    parsers = [hook.function for hook in recipe.registry.hook.ctrlkit_document.get_hookimpls()]
    owners: dict[str, object] = {
        _get_code_name(owner): owner for owner in (*(base for cls in component_types for base in cls.__mro__), *parsers)
    }
    # A local plugin's helper modules define no component, but affect results as much.
    for plugin in recipe.registry.local_plugins:
        names = {module.__name__.partition(".")[0] for module in plugin.modules}
        if names & owners.keys():
            owners = {name: SimpleNamespace(__module__=name) for name in names} | owners
    return {
        "packages": packages,
        "models": {name: version for component in components for name, version in component.versions().items()},
        "code": {name: code_version(owners[name]) for name in sorted(owners.keys() - {"builtins", "abc", "typing"})},
    }


def _get_code_name(owner: Any) -> str:
    return f"__main__.{owner.__qualname__}" if get_package_name(owner) == "__main__" else get_package_name(owner)


def get_record_path(output: Path) -> Path:
    return output.with_name(f"{output.name}.run.yaml")


def write_record(recipe: Recipe, path: Path, outputs: Mapping[str, str], like: Path | None = None) -> None:
    """Write the run record to `path` atomically.

    Args:
        outputs: The digest of each file that the run has rendered, by file name.
        like: A file whose permissions a new record gets.
    """
    plugins = [str(plugin.path) for plugin in recipe.registry.local_plugins]
    resolved = unbuild(recipe, shared=recipe.shared) | {"sample": None, "output": None, "trace": None}
    resolved["record"] = {
        "format": RECORD_FORMAT,
        **collect_versions(recipe),
        "plugins": plugins,
        "outputs": dict(outputs),
        "trace": recipe.trace and str(recipe.trace.resolve()),
    }
    command = shlex.join(["ctrl-run", path.name, *(part for plugin in plugins for part in ("--plugin", plugin))])
    heading = f"# To repeat this run: {''.join(filter(str.isprintable, command))} --output <new path>\n"
    with replacing(path, like) as temporary:
        temporary.write_text(heading + yaml.safe_dump(resolved, sort_keys=False, allow_unicode=True), "utf-8")


def read_record(path: Path) -> dict[str, Any] | None:
    """Parse the run record at `path`. Return None if it is unreadable or is not a record."""
    with suppress(OSError, ValueError, yaml.YAMLError, LookupError, TypeError):
        stored: dict[str, Any] = yaml.safe_load(path.read_text("utf-8"))
        if isinstance(stored["record"]["models"], dict):
            return stored
    return None


def check_same_run(recipe: Recipe, output: Path, record: Path) -> None:
    """Raise `UsageError` unless `record` shows that `output` has the settings, models and code of `recipe`."""
    if not (stored := read_record(record)):
        raise UsageError(f"{output} exists, and is not a run that can be resumed. {OVERWRITE_HINT}")
    new = unbuild(recipe, incidental=False, shared=recipe.shared)
    non_default = unbuild(recipe, incidental=False, defaults=False, shared=recipe.shared)
    changed = list(_find_changed_keys(stored, new, non_default))
    changed += ["a method that this release has changed"] if recipe.registry.collect_upgrades(stored) else []
    current = collect_versions(recipe)
    for group, label in (("models", "the model"), ("code", "the code of")):
        recorded = stored["record"].get(group, {})
        changed += [
            f"{label} {name}" for name, version in current[group].items() if str(recorded.get(name, version)) != version
        ]
    if changed:
        raise UsageError(f"{output} holds a run with other settings ({', '.join(changed)}). {OVERWRITE_HINT}")


def _find_changed_keys(old: Any, new: Any, non_default: Any, path: str = "") -> Iterator[str]:
    """Yield the key paths at which `new` differs from `old`. `non_default` is `new` without its default values.

    Incidental options, which only `old` has, are ignored. So are options that `old` lacks and that have their default.
    """
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        old, new, non_default = dict(enumerate(old)), dict(enumerate(new)), dict(enumerate(non_default or ()))
    if isinstance(old, dict) and isinstance(new, dict) and old.get("name") == new.get("name"):
        non_default = non_default or {}
        for key in new | old if path in (".targets", ".attributes", ".speakers") else new:
            if key in old or key in non_default:
                yield from _find_changed_keys(old.get(key), new.get(key), non_default.get(key), f"{path}.{key}")
    elif old != new:
        yield path.lstrip(".")

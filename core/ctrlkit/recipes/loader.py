"""Loads a recipe by name or path: reads its layers, merges the overrides, and builds each of its runs."""

from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from pathlib import Path
from types import ModuleType
from typing import Any

from ctrlkit.attribute import Attribute
from ctrlkit.base.console import show
from ctrlkit.base.errors import RecipeError, UsageError
from ctrlkit.kinds.backbone import Backbone
from ctrlkit.recipes.layers import drop_keys, merge_layers, select_keys
from ctrlkit.recipes.recipe import Recipe
from ctrlkit.recipes.recipe_builder import build_recipe
from ctrlkit.recipes.registry import Registry, get_installed_registry
from ctrlkit.recipes.settings import Setting, merge_settings
from ctrlkit.recipes.variants import COMPARISON_KEYS, DIRECTORY_KEYS, expand_variants
from ctrlkit.recipes.yaml_parsing import parse_file, parse_overrides


def load(
    recipe: str | Path | None = "default", *overrides: str, plugins: Iterable[object] = (), **settings: Any
) -> Recipe:
    """Read and validate a recipe, without loading any model.

    Args:
        recipe: A built-in recipe's name or a file's path. None builds it from `overrides` and `settings` alone.
        overrides: Strings of the form `key.path=value`.
        plugins: Modules, component classes, or Python files and directories, whose components the recipe may name.
        settings: Top-level values, which may hold component instances.

    Raises:
        RecipeError: The recipe is invalid. It lists every problem that was found.
        UsageError: A plugin fails to load.
    """
    return load_for_targets((), recipe, overrides, plugins, settings)


def load_for_targets(
    request_targets: Iterable[str],
    recipe: str | Path | None,
    overrides: Sequence[str],
    plugins: Iterable[object] | Registry,
    settings: Mapping[str, Any],
) -> Recipe:
    """`load`, for a caller that knows the names of its request's targets, which may be the only use of `model`.

    Args:
        request_targets: Those names. The other arguments and the errors are those of `load`.
        plugins: As for `load`, or a registry that is already built.
    """
    if not isinstance(recipe, str | Path | None) or not all(isinstance(override, str) for override in overrides):
        raise UsageError("recipe must be a name or a path, and each override a string such as 'targets.length=60'")
    registry = plugins if isinstance(plugins, Registry) else _build_registry(plugins)
    loader = _RecipeLoader(registry, request_targets)
    file_layers = loader.read_layers(Setting(str(recipe), "recipe")) if recipe else []
    layers = [*file_layers, Setting.from_plain(settings, "argument"), *parse_overrides(overrides, loader.problems)]
    loaded_recipe = loader.load_layers(layers, Path(recipe or "recipe").stem)
    if loader.problems:
        raise RecipeError([*loader.problems, *([] if registry.explicit_plugins else _list_plugin_hints(file_layers))])
    if loader.upgrade_notes:
        notes = "".join(f"\n  {note}" for note in loader.upgrade_notes)
        show(f"This recipe was written for an earlier ctrlkit, and runs with these changes:{notes}")
    return loaded_recipe


def _build_registry(plugins: Iterable[object]) -> Registry:
    plugins = [plugins] if isinstance(plugins, str | Path | type | ModuleType) else list(plugins)
    return Registry(plugins) if plugins else get_installed_registry()


def _list_plugin_hints(layers: Sequence[Setting]) -> list[str]:
    """A run record lists its plugin paths, but they are only imported if the user passes them."""
    record = next((layer.value["record"].to_plain() for layer in reversed(layers) if "record" in layer.value), None)
    paths = record.get("plugins") if isinstance(record, dict) else None
    return [f"This run also used: --plugin {path}" for path in paths] if isinstance(paths, list) else []


def find_recipe_file(name: Setting, registry: Registry, excluded_paths: Iterable[Path] = ()) -> Path:
    """Return the file at the path `name` or, failing that, the registered recipe of that name.

    Args:
        excluded_paths: The files that extend this one, so that a file may extend the built-in recipe of its own name.
    Raises:
        RecipeError: No recipe has this name, several do, or the recipe extends itself.
    """
    path = name.resolve_path()
    if path.is_file() and path.resolve() not in excluded_paths:
        return path
    paths = registry.recipes.get(str(name.value), [])
    if len(paths) > 1:
        raise RecipeError([f"{name.location}: duplicate recipe name '{name.value}': {' and '.join(map(str, paths))}"])
    if not paths and path.is_file():
        raise RecipeError([f"{name.location}: '{name.value}' extends itself"])
    if not paths:
        hint = registry.suggest_name(path.stem, registry.recipes)
        raise RecipeError([f"{name.location}: there is no file or built-in recipe '{name.value}'. {hint}"])
    return paths[0]


class _RecipeLoader:
    """Collects the problems and upgrade notes of a recipe and all its variants."""

    def __init__(self, registry: Registry, request_targets: Iterable[str]) -> None:
        self.registry = registry
        self.problems: list[str] = []
        self.upgrade_notes: dict[str, None] = {}
        self._request_targets = list(request_targets)
        self._model: Setting | None = None

    def read_layers(self, name: Setting, child_paths: tuple[Path, ...] = ()) -> list[Setting]:
        """Return the files that a recipe extends, base first, and then the recipe itself."""
        path = find_recipe_file(name, self.registry, child_paths)
        if path.resolve() in child_paths:
            raise RecipeError([f"{name.location}: '{name.value}' extends itself"])
        setting = parse_file(path, self.problems)
        parent = setting.value.get("extends")
        bases = self.read_layers(parent, (*child_paths, path.resolve())) if parent and parent.value is not None else []
        # A problem of the whole recipe is reported at the file that the user named.
        return [setting.with_value(layer.value) for layer in (*bases, drop_keys(setting, "extends"))]

    def load_layers(self, layers: Sequence[Setting], recipe_name: str) -> Recipe:
        """Build a single recipe, or a comparison with its `variants`."""
        if variants := expand_variants(layers, recipe_name, self.read_layers):
            directories = reduce(merge_settings, (select_keys(layer, *DIRECTORY_KEYS) for layer in layers))
            recipe = build_recipe(directories, self.registry, self.problems, is_runnable=False)
            for label, variant_layers in variants:
                recipe.variants[label.run] = self._build_merged_recipe(variant_layers)
                recipe.variant_labels.append(label)
        else:
            recipe = self._build_merged_recipe([drop_keys(layer, *COMPARISON_KEYS) for layer in layers])
        runs = recipe.variants.values() or [recipe]
        if self._model and not self.problems and not any(map(self._has_backbone, runs)):
            self.problems.append(
                f"{self._model.location}: model: nothing in this recipe or its targets uses a language model, so "
                f"'{self._model.value}' would have no effect. Remove it, or use a recipe such as 'default'"
            )
        return recipe

    def _build_merged_recipe(self, layers: Sequence[Setting]) -> Recipe:
        setting, model, conditional_layers = merge_layers(layers, self.registry)
        self._model = model or self._model
        for upgrade in self.registry.collect_upgrades(setting.to_plain()):
            setting = upgrade.apply_to(setting)
            self.upgrade_notes[upgrade.note] = None
        problems: list[str] = []
        recipe = build_recipe(setting, self.registry, problems)
        self.problems += problems
        for layer in conditional_layers:
            if keys := ", ".join(key for key in layer.value if any(f": {key}" in problem for problem in problems)):
                self.problems.append(
                    f"{layer.location}: for this backbone, by_backbone sets {keys}; by_backbone=null unsets it"
                )
        return recipe

    def _has_backbone(self, recipe: Recipe) -> bool:
        """Whether a component holds a backbone. An attribute counts only if it has a target."""
        names = [name for name in self._request_targets if name in self.registry.get_components_by_name(Attribute)]
        targeted = recipe.changed(attributes={name: recipe.attribute(name) for name in (*recipe.targets, *names)})
        return any(isinstance(component, Backbone) for component in targeted.components())

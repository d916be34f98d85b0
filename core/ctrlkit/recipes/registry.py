"""Discovers components, recipes and subcommands through pluggy."""

import inspect
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import attrs
import pluggy

from ctrlkit.base.component import Component
from ctrlkit.base.errors import UsageError, suggest
from ctrlkit.recipes import hookspecs
from ctrlkit.recipes.hookspecs import ENTRY_POINT_GROUP
from ctrlkit.recipes.local_plugins import LocalPlugin, import_local_plugin
from ctrlkit.recipes.subcommand import Subcommand
from ctrlkit.recipes.upgrade import Upgrade


class RegistryEntry(NamedTuple):
    component: type[Component]
    package: str


class Registry:
    """The components, recipes and hooks of the installed plugins and of `plugins`.

    Args:
        plugins: Modules, component classes, or paths of Python files and directories.
        hooks_only: Whether to skip components and recipes, whose imports are most of the start-up time.

    Raises:
        UsageError: One of `plugins` fails to load, registers nothing or repeats a name. An installed plugin that
            fails is only listed in `load_errors`.
    """

    def __init__(self, plugins: Iterable[object] = (), *, hooks_only: bool = False) -> None:
        self._manager = pluggy.PluginManager(ENTRY_POINT_GROUP)
        self._manager.add_hookspecs(hookspecs)
        self._hooks_only = hooks_only
        self.entries: list[RegistryEntry] = []
        self.recipes: dict[str, list[Path]] = {}
        self.load_errors: dict[str, str] = {}
        self.explicit_plugins: list[object] = []
        for entry_point in entry_points(group=ENTRY_POINT_GROUP):
            package = entry_point.dist.name if entry_point.dist else entry_point.name
            try:
                self._register_parts([entry_point.load()], package)
            except (Exception, SystemExit) as error:
                self.load_errors[package] = f"{type(error).__name__}: {error}"
        for plugin in plugins:
            self._register_explicit_plugin(plugin)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle only the explicit plugins. A worker discovers the installed ones itself."""
        return Registry, (self.explicit_plugins,)

    @property
    def hook(self) -> pluggy.HookRelay:
        return self._manager.hook

    @property
    def local_plugins(self) -> list[LocalPlugin]:
        return [plugin for plugin in self.explicit_plugins if isinstance(plugin, LocalPlugin)]

    @property
    def files(self) -> list[ModuleType]:
        """The modules of the local plugins, which a worker on another machine cannot import."""
        return list(dict.fromkeys(module for plugin in self.local_plugins for module in plugin.modules))

    def _register_explicit_plugin(self, plugin: Any) -> None:
        known_duplicates, label = self.find_duplicates(), getattr(plugin, "__name__", plugin)
        try:
            if isinstance(plugin, str | Path):
                plugin = import_local_plugin(Path(plugin).absolute(), self.local_plugins)
            if isinstance(plugin, LocalPlugin):
                self._register_parts(plugin.modules, plugin.path.resolve().name)
            else:
                self._register_parts([plugin], getattr(plugin, "__module__", None) or plugin.__name__)
        except (Exception, SystemExit) as error:
            raise UsageError(f"the plugin {label} failed to load: {type(error).__name__}: {error}") from error
        self.explicit_plugins.append(plugin)
        if duplicates := [message for message in self.find_duplicates() if message not in known_duplicates]:
            raise UsageError("\n".join(duplicates))

    def _register_parts(self, parts: Sequence[Any], package: str) -> None:
        """Register the modules or classes that form one plugin."""
        earlier_parts = list(self._manager.get_plugins())
        new_parts = [part for part in parts if not self._manager.is_registered(part)]
        for part in new_parts:
            self._manager.register(part, f"{package} {id(part)}")
        try:
            self._manager.check_pending()
            if not self._hooks_only:
                self._collect_components_and_recipes(new_parts, earlier_parts, package)
            if not any(self._manager.get_hookcallers(part) or _list_components(part) for part in parts):
                raise ValueError(
                    "it registers nothing. Define a subclass of a hook such as ctrlkit.Searcher, with a public name "
                    "and all its abstract methods, or mark a function with @ctrlkit.hookimpl"
                )
        except BaseException:
            for part in new_parts:
                self._manager.unregister(part)
            raise

    def _collect_components_and_recipes(self, parts: Sequence[Any], other_parts: Sequence[Any], package: str) -> None:
        def call_hook(name: str) -> list[Any]:
            results: list[Any] = self._manager.subset_hook_caller(name, other_parts)()
            return results

        sources = [source for result in call_hook("ctrlkit_components") or [parts] for source in result]
        components = dict.fromkeys(cls for source in sources for cls in _list_components(source))
        recipe_paths = dict.fromkeys(Path(path) for result in call_hook("ctrlkit_recipes") for path in result)
        for cls in components:
            if not (_is_component(cls) and hasattr(cls, "kind")):
                raise TypeError(f"{cls!r} is not a subclass of one of ctrlkit's hooks")
            if any(isinstance(value, type(attrs.field())) for value in vars(cls).values()):
                raise TypeError(f"{cls.__name__} has options, so it needs @attrs.define above it")
        registered = {entry.component for entry in self.entries}
        self.entries += [RegistryEntry(cls, package) for cls in components if cls not in registered]
        for path in recipe_paths:
            self.recipes.setdefault(path.stem, []).append(path)

    def collect_upgrades(self, recipe: Mapping[str, Any]) -> list[Upgrade]:
        return [upgrade for result in self.hook.ctrlkit_upgrade(recipe=recipe) for upgrade in result]

    def collect_subcommands(self) -> dict[str, Subcommand]:
        """Return the subcommands by name. Of two with one name, the later plugin's wins."""
        return {command.name: command for result in reversed(self.hook.ctrlkit_subcommands()) for command in result}

    def get_components_by_name[Kind: Component](self, kind: type[Kind]) -> dict[str, type[Kind]]:
        """Return the registered subclasses of `kind`, by name."""
        return {cls.name: cls for cls, _ in self.entries if issubclass(cls, kind)}

    def find_component[Kind: Component](self, kind: type[Kind], name: str) -> type[Kind]:
        """Return the subclass of `kind` that is registered as `name`.

        Raises:
            ValueError: No such component is registered, or several are.
        """
        if duplicate := self._describe_duplicate(_get_namespace(kind), name):
            raise ValueError(duplicate)
        if name not in (components := self.get_components_by_name(kind)):
            raise ValueError(f"unknown {kind.kind} '{name}'. {self.suggest_name(name, components)}")
        return components[name]

    def suggest_name(self, unknown_name: str, valid_names: Iterable[str]) -> str:
        """Build a hint. A name of another kind is not a misspelling, so the hint then gives that kind."""
        kinds = [cls.kind for cls, _ in self.entries if cls.name == unknown_name]
        kinds += ["recipe"] if unknown_name in self.recipes else []
        hint = f"That is the name of the {kinds[0]} '{unknown_name}'. " if kinds else ""
        return hint + suggest("" if kinds else unknown_name, valid_names) + self.describe_load_errors()

    def describe_load_errors(self) -> str:
        return "".join(
            f" The plugin '{package}' failed to load ({error})." for package, error in self.load_errors.items()
        )

    def find_duplicates(self) -> list[str]:
        """Return an error message for each name that several components have."""
        names = dict.fromkeys((_get_namespace(cls), cls.name) for cls, _ in self.entries)
        return [message for namespace, name in names if (message := self._describe_duplicate(namespace, name))]

    def _describe_duplicate(self, namespace: str, name: str) -> str | None:
        packages = [package for cls, package in self.entries if cls.name == name and _get_namespace(cls) == namespace]
        return f"duplicate {namespace} name '{name}', from {' and '.join(packages)}" if len(packages) > 1 else None


@cache
def get_installed_registry() -> Registry:
    """Return the registry of the installed plugins alone."""
    return Registry()


def _get_namespace(cls: type[Component]) -> str:
    """Aggregators and attributes are rewards, so the three kinds share a namespace."""
    return "reward" if cls.kind in ("aggregator", "attribute") else cls.kind


def _is_component(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, Component)


def _list_components(source: Any) -> list[Any]:
    """Return a class itself, or the public concrete components that a module defines or imports from a submodule."""
    if isinstance(source, type):
        return [source]
    return [
        cls
        for name, cls in vars(source).items()
        if _is_component(cls)
        and not name.startswith("_")
        and f"{cls.__module__}.".startswith(f"{source.__name__}.")
        and not inspect.isabstract(cls)
    ]

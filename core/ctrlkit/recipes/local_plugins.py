"""Imports a plugin that is not installed: a Python file with the modules beside it, or a directory."""

import importlib
import importlib.util
import inspect
import pkgutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

FILE_MODULE_PREFIX = "ctrlkit_plugin_"
_local_module_names: set[str] = set()
"""The keys of `sys.modules` that local plugins have set. Each load replaces them, so it sees edited files."""


class LocalPlugin(NamedTuple):
    """`modules` are those that `path` names, followed by the modules below `import_root` that they import."""

    path: Path
    import_root: Path
    modules: list[ModuleType]


def import_local_plugin(path: Path, earlier_plugins: Sequence[LocalPlugin]) -> LocalPlugin:
    """Import the plugin at the absolute `path`.

    Args:
        path: A Python file, a package, or a directory of Python files.
        earlier_plugins: The other local plugins of the same registry. Those in the same directory share modules.

    Raises:
        ValueError: `path` is neither a Python file nor a directory.
    """
    if not path.exists():
        raise ValueError("no such file or directory")
    location = path.resolve()
    if location.is_file() and location.suffix != ".py":
        raise ValueError("it is not a Python file")
    import_root = next(d for d in (location, *location.parents) if d.is_dir() and not (d / "__init__.py").is_file())
    shared_modules = [m for plugin in earlier_plugins if plugin.import_root == import_root for m in plugin.modules]
    with _prioritize_imports(import_root, shared_modules):
        known_names = set(sys.modules)
        try:
            modules = [_import_file(file, import_root) for file in _list_module_files(location)]
        finally:
            imported = {
                name: module
                for name, module in list(sys.modules.items())
                if name not in known_names and _is_imported_from(module, import_root)
            }
            _local_module_names.update(imported)
    used_modules = {inspect.getmodule(value) for module in modules for value in vars(module).values()}
    modules += [*imported.values(), *(module for module in shared_modules if module in used_modules)]
    return LocalPlugin(path, import_root, list(dict.fromkeys(modules)))


def _list_module_files(location: Path) -> list[Path]:
    """Return `location` or, for a directory, its public modules and packages, without tests and build scripts."""
    if location.is_file():
        return [location]
    files = [location / "__init__.py"]
    for module in pkgutil.iter_modules([str(location)]):
        if not module.name.startswith(("_", "test_")) and module.name not in ("conftest", "setup", "tests"):
            files.append(location / module.name / "__init__.py" if module.ispkg else location / f"{module.name}.py")
    return [file for file in files if file.is_file()]


@contextmanager
def _prioritize_imports(import_root: Path, shared_modules: Sequence[ModuleType]) -> Iterator[None]:
    """Put `import_root` first on `sys.path` for the block, and last afterwards, for imports inside functions."""
    displaced = {name: sys.modules.pop(name) for name in _local_module_names & sys.modules.keys()}
    sys.modules.update({name: module for name, module in displaced.items() if module in shared_modules})
    sys.path.insert(0, str(import_root))
    importlib.invalidate_caches()
    # Cached bytecode would hide an edit made within the same second.
    saved_flag, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        yield
    finally:
        sys.dont_write_bytecode = saved_flag
        sys.path.remove(str(import_root))
        if str(import_root) not in sys.path:
            sys.path.append(str(import_root))
        for name, module in displaced.items():
            sys.modules.setdefault(name, module)


def _import_file(file: Path, import_root: Path) -> ModuleType:
    *package_names, stem = file.relative_to(import_root).with_suffix("").parts
    if package_names:
        module = importlib.import_module(".".join([*package_names, stem]).removesuffix(".__init__"))
        if not _is_imported_from(module, import_root):
            raise ValueError(f"the package name '{package_names[0]}' is in use by another module; rename the directory")
        return module
    if stem in _local_module_names and _is_imported_from(sys.modules.get(stem), import_root):
        return sys.modules[stem]
    # The prefix lets the file have the name of an installed module.
    spec = importlib.util.spec_from_file_location(FILE_MODULE_PREFIX + stem, file)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    exec(compile(file.read_bytes(), file, "exec"), vars(module))
    if not _is_installed_name(stem, import_root):
        sys.modules[stem] = module  # A sibling that imports this file gets the same classes.
    return module


def _is_installed_name(name: str, import_root: Path) -> bool:
    """Whether `name` is imported already, or could be from outside `import_root`."""
    other_paths = [entry for entry in sys.path if Path(entry).resolve() != import_root]
    return name in sys.modules or name in sys.builtin_module_names or bool(PathFinder.find_spec(name, other_paths))


def _is_imported_from(module: object, import_root: Path) -> bool:
    """Whether `import_root` is the entry of `sys.path` that `module` came from. A virtual environment in it is not."""
    if not isinstance(module, ModuleType) or not (file := vars(module).get("__file__")):
        return False
    top_level_name = module.__name__.partition(".")[0].removeprefix(FILE_MODULE_PREFIX)
    return Path(file) == import_root / f"{top_level_name}.py" or Path(file).is_relative_to(import_root / top_level_name)

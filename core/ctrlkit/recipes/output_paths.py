"""Confines the paths that a recipe file can make a run write, since someone other than the user may have written it."""

import os
from collections.abc import Iterator
from pathlib import Path


def check_confined(path: Path) -> None:
    """Raise ValueError unless all that a run may write at `path` is below the working directory, and not hidden.

    A run also writes beside `path` (its record, rows and lock) and, if `path` is a directory, below it. A symbolic link
    in any of these locations could redirect a write, so its target must pass the same test.
    """
    if reason := _find_violation(path):
        raise ValueError(f"{path} {reason}")
    for link in filter(Path.is_symlink, _list_affected_paths(path)):
        if reason := _find_violation(link):
            raise ValueError(f"{link} is a symbolic link whose target {reason}")


def _find_violation(path: Path) -> str | None:
    # Path.resolve raises on a loop of links before Python 3.13.
    resolved, working_directory = Path(os.path.realpath(path)), Path.cwd().resolve()
    if not resolved.is_relative_to(working_directory):
        return "is outside the working directory"
    # Hidden files configure and run other programs: .git/hooks, .github/workflows, .bashrc.
    hidden = [part for part in resolved.relative_to(working_directory).parts if part.startswith(".")]
    return f"has the hidden name '{hidden[0]}' in its path" if hidden else None


def _list_affected_paths(path: Path) -> Iterator[Path]:
    for location in dict.fromkeys([path, Path(os.path.realpath(path))]):
        if location.parent.is_dir():
            yield from (sibling for sibling in location.parent.iterdir() if _is_side_file(sibling, location))
    directories, visited = [path], set[Path]()
    while directories:
        if (directory := directories.pop()).is_dir() and directory.resolve() not in visited:
            visited.add(directory.resolve())
            entries = list(directory.iterdir())
            yield from entries
            directories += entries


def _is_side_file(candidate: Path, path: Path) -> bool:
    return candidate.name.removeprefix(".").casefold().startswith(f"{path.name.casefold()}.")

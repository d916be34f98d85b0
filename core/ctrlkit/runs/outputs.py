"""Output file guards: a lock against concurrent runs, and checks against overwriting the user's files."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ctrlkit.base.errors import UsageError
from ctrlkit.base.files import STDIN
from ctrlkit.recipes.output_paths import check_confined
from ctrlkit.recipes.recipe import Recipe
from ctrlkit.runs.inputs import find_sources


def compute_file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def has_content(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > 0


def check_unmodified(path: Path, *digests: str | None) -> None:
    """Raise `UsageError` if `path` is non-empty and its SHA-256 digest is none of `digests`."""
    if has_content(path) and compute_file_digest(path) not in digests:
        raise UsageError(
            f"{path} has been edited, or was not written by this run. Move it away and the same command writes it "
            "again, or pass --overwrite to start afresh."
        )


def check_writable(path: Path) -> None:
    """Raise `UsageError` unless this process can create or replace the file `path`."""
    directory = next(parent for parent in path.absolute().parents if parent.exists())
    if not directory.is_dir() or not os.access(directory, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
        raise UsageError(f"{path}: cannot write there")


def check_is_not_input(recipe: Recipe, *paths: Path) -> None:
    """Raise `UsageError` if one of `paths`, which the run writes, is an input file of `recipe`."""
    input_paths = [Path(source.location) for source in find_sources(recipe) if source.location != STDIN]
    for path in filter(Path.exists, paths):
        if any(map(path.samefile, input_paths)):
            raise UsageError(f"{path} is also an input of this run; choose another output")


def get_default_output(name: str) -> Path:
    """Return `name` in the working directory. The user did not choose it, so it is confined like a recipe file's.

    Raises:
        UsageError: The path is hidden, or a symbolic link redirects it outside the working directory.
    """
    try:
        check_confined(path := Path.cwd() / name)
    except ValueError as error:
        raise UsageError(f"{error}; pass --output to choose where to write") from None
    return path


@contextmanager
def lock_output(path: Path) -> Iterator[None]:
    """Hold an exclusive lock on the output `path`. The operating system releases it if this process dies.

    Raises:
        UsageError: Another run holds the lock, or the block raised an `OSError` other than `BrokenPipeError`.
    """
    from filelock import FileLock, Timeout

    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(lock := path.with_name(f".{path.name}.lock"), blocking=False):
            try:
                yield
            finally:
                # Unlink before release, so that filelock detects another process's lock on this inode as stale.
                # On Windows, filelock removes the file itself.
                with suppress(OSError):
                    lock.unlink()
    except Timeout:
        raise UsageError(f"another run is writing to {path}") from None
    except BrokenPipeError:
        raise
    except OSError as error:
        reason = f"{error.filename or path}: {error.strerror or error}"
        raise UsageError(f"{reason}. What was finished is kept, and the same command resumes.") from error

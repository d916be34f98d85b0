"""Error messages with the install command for a missing optional dependency."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from ctrlkit.base.errors import UsageError


@contextmanager
def extra(name: str) -> Iterator[None]:
    """Convert a `ModuleNotFoundError` in the block to a `UsageError` that says to install the extra `name`."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise UsageError(
            f"this needs the '{error.name}' library. In ctrlkit's directory, run: pip install \".[{name}]\""
        ) from error


def require(module: str, name: str) -> None:
    """Raise `UsageError` if `module`, of the extra `name`, is not installed. The module is not imported."""
    with extra(name):
        if not find_spec(module):
            raise ModuleNotFoundError(name=module)

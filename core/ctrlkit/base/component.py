"""The base of everything that a recipe can name."""

import re
from collections.abc import Iterator
from typing import Any, ClassVar, NewType

import attrs

Location = NewType("Location", str)
"""A hub name, or a local directory. In a recipe, the directory is relative to that recipe."""
Device = NewType("Device", str)
"""Where a model runs. An option of this type that is left at "auto" gets the recipe's `device`."""


class FromFile(str):
    """A text option as a recipe file gave it. Someone other than the user may have written it."""


def option(default: Any, help: str, *checks: Any, incidental: bool = False) -> Any:
    """Declare a component's option as an attrs field.

    Args:
        default: The default value, or `attrs.NOTHING` for a required option.
        help: The description shown in the catalog and the JSON schema.
        checks: attrs validators.
        incidental: Whether the option cannot affect results, so that a run resumes even if it has changed.
    """
    metadata = {"help": help, "incidental": incidental}
    return attrs.field(default=default, validator=list(checks) or None, metadata=metadata)


class Component:
    """An attrs class whose fields are its options. Building one must be cheap: load models on first use.

    `name` is what a recipe calls it. It defaults to the class name in snake case.
    """

    name: ClassVar[str]
    kind: ClassVar[str]

    def __init_subclass__(cls) -> None:
        if "name" not in vars(cls):
            cls.name = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", cls.__name__).lower()

    def parts(self) -> Iterator["Component"]:
        """Yield this component and all those nested in its options."""
        yield self
        for field in get_option_fields(type(self)):
            value = getattr(self, field.name)
            for nested in value if isinstance(value, list | tuple) else [value]:
                if isinstance(nested, Component):
                    yield from nested.parts()

    def ready(self) -> None:
        """Raise UsageError if a run could not start, as for a missing file or library. It loads no model."""

    def versions(self) -> dict[str, str]:
        """Return the version of each model that this component uses, for the run record."""
        return {}


def get_option_fields(cls: type) -> list["attrs.Attribute[Any]"]:
    return [field for field in attrs.fields(cls) if field.init] if attrs.has(cls) else []

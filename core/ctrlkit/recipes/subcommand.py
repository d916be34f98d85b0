"""A subcommand that a plugin adds to `ctrl-run`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from typing import TYPE_CHECKING

import attrs

if TYPE_CHECKING:
    from ctrlkit.recipes.recipe import Recipe


@attrs.frozen
class Subcommand:
    """`ctrl-run NAME [RECIPE] [key.path=value ...]`, which also takes `--model` and `--plugin`.

    Every `ctrl-run` command imports the module that defines it, so import slow libraries inside `run`.

    Args:
        name: The first argument of `ctrl-run` that selects it.
        help: One line for `ctrl-run --help`.
        run: Gets the loaded recipe and the parsed arguments, and returns the exit status. A `CtrlkitError` that it
            raises is printed without a traceback.
        add_arguments: Adds its own options to the parser.
        default_recipe: The recipe to load if the command line names none.
    """

    name: str
    help: str
    run: Callable[["Recipe", Namespace], int]
    add_arguments: Callable[[ArgumentParser], None] | None = None
    default_recipe: str = "default"

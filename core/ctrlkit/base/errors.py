"""Errors that reach the user as a message, without a traceback."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

MIN_SUGGESTION_SIMILARITY = 0.7


class CtrlkitError(Exception):
    """Base of every error that ctrlkit raises on purpose."""


class UsageError(CtrlkitError):
    """A fatal error for the run: a bad recipe, an unreadable input, a model that does not load."""


class RecipeError(UsageError):
    """Every problem found in a recipe."""

    def __init__(self, problems: Iterable[str]) -> None:
        self.problems = list(dict.fromkeys(problems))
        super().__init__(self.problems)

    def __str__(self) -> str:
        return "\n".join(self.problems)


class DocumentError(CtrlkitError):
    """One document cannot be summarized. The run continues with the others."""


class InputError(DocumentError):
    """The document is unreadable, empty or too long."""


class TargetError(DocumentError):
    """A target or a speaker's name is malformed, conflicts with another, or does not apply to the document."""


class UnanswerableError(TargetError):
    """The document does not answer the question that was asked of it."""


class NoSummaryError(DocumentError):
    """The search found no draft that passed the checks."""


class BackboneError(DocumentError):
    """The language model or its server failed on a request for this document."""


class ComponentError(DocumentError):
    """A component raised an unexpected exception, which is the `__cause__`, or returned an invalid value."""


def suggest(wrong: str, valid: Iterable[str]) -> str:
    """Build a hint that lists the `valid` names, and suggests the one most similar to `wrong` if any is close."""
    names = sorted(valid)
    nearest = get_close_matches(wrong.casefold(), names, n=1, cutoff=MIN_SUGGESTION_SIMILARITY)
    nearest += [name for name in names if wrong and wrong.casefold() in name.casefold().replace("-", "_").split("_")]
    choices = f"Choose from: {', '.join(names)}." if names else "There are none to choose from."
    return f"Did you mean '{nearest[0]}'? {choices}" if nearest else choices


def wrap_component_error(component: object, error: Exception) -> CtrlkitError:
    """Wrap `error` in a `ComponentError` that names `component`. A `CtrlkitError` is returned unchanged."""
    if isinstance(error, CtrlkitError):
        return error
    component_type = type(component)
    name = getattr(component_type, "name", component_type.__name__)
    wrapped = ComponentError(f"'{name}' ({component_type.__module__}) raised {type(error).__name__}: {error}")
    wrapped.__cause__ = error
    return wrapped


@contextmanager
def blame(component: object) -> Iterator[None]:
    """Re-raise any exception but a `CtrlkitError` as a `ComponentError` that names `component`."""
    try:
        yield
    except CtrlkitError:
        raise
    except Exception as error:
        raise wrap_component_error(component, error) from error

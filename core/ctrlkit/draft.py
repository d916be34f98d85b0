"""The data that hooks exchange: a task and its goals, drafts of its summary, and moves between drafts."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from typing import Any, ClassVar, NamedTuple

import attrs

from ctrlkit.base.component import Component
from ctrlkit.base.document import Document, Sentence, render_markdown
from ctrlkit.base.memoization import CacheOwner
from ctrlkit.base.text import sentences
from ctrlkit.target import Target

Action = Hashable
STOP = "stop"
SEED_BYTES = 4


def derive_seed(*parts: object) -> int:
    """Hash the `repr` of `parts` to a 31-bit seed, which is the same in every process and batch."""
    return int.from_bytes(hashlib.blake2b(repr(parts).encode(), digest_size=SEED_BYTES).digest()) >> 1


@attrs.define
class Usage:
    """A task's backbone usage, including the requests that a cache served."""

    generations: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0


class Room(NamedTuple):
    """A draft's remaining word budget: the minimum before it may end, the ideal count, and the maximum."""

    least: float
    aim: float
    most: float


class ContentSelection:
    """Optional methods of an attribute that decide which parts of the source a summary covers."""

    def relevance(self, task: "Task") -> Sequence[float] | None:
        """Score the relevance of the document's sentences to the target.

        Returns:
            A score from 0 to 1 for each sentence, where 0 excludes it, or None to leave the selection unchanged.

        Raises:
            DocumentError: No sentence is relevant.
        """
        return None

    def speakers(self, target: Target) -> tuple[str, ...]:
        """Return the speakers whose statements the summary must report."""
        return ()


class LimitControl:
    """Optional methods of an attribute that constrain a draft's length or impose a hard limit."""

    def allows(self, draft: "Draft") -> bool:
        """Return False if `draft` violates a hard limit that no further sentence could fix, such as a maximum."""
        return True

    def room(self, draft: "Draft") -> Room | None:
        """Return the word budget that the target leaves for the rest of `draft`, or None if it sets none."""
        return None

    def usual_words(self, target: Target) -> float | None:
        """Return the default word count of the summary's prose, which applies if no target has a `room`."""
        return None


class WordingControl:
    """Optional methods of an attribute that influence the words that a model generates."""

    def steer(self, draft: "Draft", pieces: Sequence[str]) -> Sequence[float] | None:
        """Compute logit biases for the next token. It is called at every decoding step, so it must be fast.

        Args:
            draft: The draft so far, whose last sentence is being generated.
            pieces: The text of each candidate token. One that starts a word starts with a space.

        Returns:
            A bias for each of `pieces`, or None for no bias.
        """
        return None

    def copying(self, draft: "Draft") -> float:
        """Return how many percentage points more of its wording a revision of `draft` should copy from the source."""
        return 0.0

    def get_language(self, target: Target) -> str | None:
        """Return the ISO 639-1 code of the summary's language, or None if the target does not set it."""
        return None


class Presentation:
    """Optional methods of an attribute that give a summary its structure, or transform the finished text."""

    def form(self, target: Target) -> str | None:
        """Return the name of a form, such as minutes, that the policy must support, or None."""
        return None

    def arrange(self, target: Target, sentences: tuple[Sentence, ...]) -> tuple[Sentence, ...]:
        """Return `sentences` in the requested structure, such as a list. This must be idempotent."""
        return sentences

    def finish(self, summary: "Draft") -> "Draft":
        """Transform the finished summary, as by translating it. Overriding this excludes the target from the search."""
        return summary


class BaseAttribute(Component, ContentSelection, LimitControl, WordingControl, Presentation, ABC):
    """The interface through which policies and drafts use an attribute. To write an attribute, subclass `Attribute`.

    The abstract methods score and measure drafts. The optional methods that guide a policy are in the base classes.
    """

    numeric: ClassVar[bool] = True
    """Whether the target is a number, which can also be measured on a reference."""
    is_measured: ClassVar[bool] = True
    """If false, a result reports None as the achieved value."""
    label: ClassVar[str] = ""
    """Its name in prompts and seeds, if not `name`. It is inherited, so renaming a class changes no summary."""
    tolerance: float

    @abstractmethod
    def __call__(self, drafts: Sequence["Draft"]) -> list[float]: ...

    @abstractmethod
    def measure(self, draft: "Draft") -> float: ...

    @abstractmethod
    def values(self, drafts: Sequence["Draft"]) -> list[float]: ...

    @abstractmethod
    def estimate(self, draft: "Draft", value: float) -> float: ...

    @abstractmethod
    def closeness(self, target: Target, value: float) -> float: ...

    def conflict(self, task: "Task") -> str | None:
        """Return the reason why this attribute's target conflicts with the task's others, or None."""
        return None

    def instruction(self, target: Target, value: float | None = None) -> str:
        """Return the prompt sentence that requests `target`.

        Args:
            value: The measurement of the summary to be revised, or None for a first prompt.
        """
        label = (self.label or self.name).replace("_", " ")
        if value is None or target.met(value):
            return f"The summary's {label} should be {target}."
        direction = "Raise" if value < target.aim else "Lower"
        return f"The summary's {label} is {round(value, 1):g}. {direction} it to {target}."


class Goal(NamedTuple):
    attribute: BaseAttribute
    target: Target
    asked: Any = None


@attrs.define(eq=False)
class Task(CacheOwner):
    """One document and the targets of its summary.

    `reference` is set only in training and in oracle recipes. `notes` go to the user with the result.
    `budget` is its maximum number of generations. A hook caches per-task values with `remembered`.
    """

    id: str
    document: Document
    goals: dict[str, Goal] = attrs.Factory(dict)
    reference: str | None = None
    seed: int = 0
    budget: int | None = None
    usage: Usage = attrs.Factory(Usage)
    notes: list[str] = attrs.Factory(list)
    late_goals: dict[str, Goal] = attrs.Factory(dict)
    """The goals whose attribute overrides `finish`. They are added to `goals` after the search."""


class Veto(NamedTuple):
    """The reason why a draft is rejected. `sentences` are the faulty ones, unless the whole draft is.

    `correction` is the reward's corrected version of all the draft's sentences, which a policy may accept as a repair.
    """

    reason: str
    sentences: tuple[Sentence, ...] = ()
    correction: tuple[Sentence, ...] | None = None


@attrs.define(eq=False)
class Draft:
    """A summary, or with `partial` the beginning of one.

    `state` is the policy's own. Drafts of a task with the same `key` merge into one node.
    The driver fills in `parent`, `action`, that action's `prior`, whether it was the `first_choice`, and `final`.
    It sets `veto` when a reward rejects the draft. A policy may also set it, for a move that failed.
    """

    task: Task = attrs.field(repr=False)
    sentences: tuple[Sentence, ...] = ()
    partial: bool = False
    state: Any = attrs.field(default=None, repr=False)
    key: Hashable = None
    parent: "Draft | None" = attrs.field(default=None, repr=False)
    action: Action = None
    prior: float = 1.0
    final: bool = False
    veto: Veto | None = None
    first_choice: bool = False
    measures: dict[str, float] = attrs.field(factory=dict, init=False, repr=False)
    scores: dict[int, tuple[Component, float]] = attrs.field(factory=dict, init=False, repr=False)

    @classmethod
    def of(cls, task: Task, text: str, state: Any = None) -> "Draft":
        """Build a complete draft by splitting `text` into sentences."""
        return cls(task, tuple(map(Sentence, sentences(text))), state=state)

    @property
    def text(self) -> str:
        return render_markdown(self.arranged)

    @property
    def arranged(self) -> tuple[Sentence, ...]:
        """The sentences in display order: prose first, then as each attribute's `arrange` structures them."""
        arranged = tuple(sorted(self.sentences, key=lambda sentence: sentence.is_item))
        for attribute, target, _ in self.task.goals.values():
            arranged = attribute.arrange(target, arranged)
        return arranged

    @property
    def path(self) -> list["Draft"]:
        """The drafts from the root to this one."""
        return [*self.parent.path, self] if self.parent else [self]


class Move(NamedTuple):
    """An action on a draft. Any randomness in applying it must come from `seed`."""

    draft: Draft
    action: Action
    seed: int = 0
    prior: float = 1.0
    first_choice: bool = False


def measure(drafts: Sequence[Draft], *, bounded_only: bool = False) -> None:
    """Fill in `draft.measures` for each target of each draft, in one batch per attribute.

    Args:
        bounded_only: Skip targets without bounds, which cannot be met or missed.
    """
    batches: dict[str, tuple[BaseAttribute, list[Draft]]] = {}
    for draft in drafts:
        for name, (attribute, target, _) in draft.task.goals.items():
            if target.bounded or not bounded_only:
                batches.setdefault(name, (attribute, []))[1].append(draft)
    for attribute, batch in batches.values():
        attribute.values(batch)


def meets_targets(draft: Draft) -> bool:
    """Whether `draft` has at least one bounded target, and meets all of them."""
    measure([draft], bounded_only=True)
    verdicts = [target.met(draft.measures[name]) for name, (_, target, _) in draft.task.goals.items() if target.bounded]
    return bool(verdicts) and all(verdicts)

"""The four hooks. A policy proposes, a reward scores, an aggregator combines rewards, a searcher selects."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import attrs

from ctrlkit.base.component import Component
from ctrlkit.base.errors import ComponentError, blame
from ctrlkit.draft import Action, Draft, Move, Task, Veto
from ctrlkit.tree import Node, Tree


class Policy(Component, ABC):
    """Writes drafts. Each method gets a batch that spans documents, and returns one item for each."""

    kind = "policy"
    generations_per_move: ClassVar[int] = 1
    """The number of generations that a move takes from the budget. With 0, moves are exempt from it."""

    @abstractmethod
    def start(self, tasks: Sequence[Task]) -> list[Draft]:
        """Return the root draft of each task, in order.

        Args:
            tasks: The documents with their goals. Work that all drafts of a task share belongs here.
        Raises:
            DocumentError: A task cannot be summarized. Only that task fails.
        """

    @abstractmethod
    def actions(self, drafts: Sequence[Draft]) -> Sequence[Mapping[Action, float]]:
        """List the actions that may be applied to each draft.

        Returns:
            For each draft, in order, hashable actions with priors that sum to 1. A draft with none is final.
        """

    @abstractmethod
    def apply(self, moves: Sequence[Move]) -> list[Draft]:
        """Apply each move's action to its draft, which must not be modified.

        Args:
            moves: Drafts and their actions. Any randomness must come from each move's `seed`.
        Returns:
            A new draft for each move, in order.
        """

    def writes(self, form: str) -> bool:
        """Whether this policy supports the form named `form`."""
        return False

    def cost(self, action: Action) -> int:
        """Return the number of generations that `action` takes from the budget."""
        return self.generations_per_move

    def repairs(self, draft: Draft) -> Mapping[Action, float]:
        """Return the actions that replace those of a vetoed draft, with priors. With none, it is never expanded."""
        return {}

    def finish(self, drafts: Sequence[Draft]) -> list[Draft]:
        """Post-process the chosen drafts. Targets are measured afterwards."""
        return list(drafts)


class Steps(NamedTuple):
    """Tensors with an entry for each move of an episode."""

    log_probabilities: Any
    values: Any
    entropies: Any


class TrainablePolicy(Policy):
    """A policy whose priors come from parameters. This is all that a trainer such as A2C needs."""

    @abstractmethod
    def parameters(self) -> Mapping[str, Any]:
        """Return the trainable tensors, by name."""

    @abstractmethod
    def replay(self, episodes: Sequence[Draft]) -> list[Steps]:
        """Recompute the steps along the path of each final draft, with gradients."""

    @abstractmethod
    def save(self, directory: Path, /) -> None:
        """Write a checkpoint to `directory`."""


class Reward(Component):
    """Scores a whole draft; higher is better. Override `score`, or `score_batch` if a model is involved.

    It may also, or instead, override `veto` or `veto_batch`. One that only vetoes scores every draft 1.
    """

    kind = "reward"
    needs_reference: ClassVar[bool] = False

    @property
    def normalized(self) -> bool:
        """Whether scores lie between 0 and 1, as `geometric` and `min` require."""
        return True

    def score(self, draft: Draft) -> float:
        """Return a finite score for `draft`, which may be partial or empty. It must not depend on the batch."""
        if type(self).score_batch is not Reward.score_batch:
            return self.score_batch([draft])[0]
        if not self.may_veto:
            raise NotImplementedError("a reward must override score or score_batch")
        return 1.0

    def score_batch(self, drafts: Sequence[Draft]) -> list[float]:
        """Return the score of each of `drafts`, in order. They may belong to different tasks."""
        return [self.score(draft) for draft in drafts]

    @property
    def may_veto(self) -> bool:
        return type(self).veto is not Reward.veto or type(self).veto_batch is not Reward.veto_batch

    def veto(self, draft: Draft) -> Veto | None:
        """Return a `Veto` to reject `draft`. A partial draft is checked only once selected, so this may be slow."""
        return None if type(self).veto_batch is Reward.veto_batch else self.veto_batch([draft])[0]

    def veto_batch(self, drafts: Sequence[Draft]) -> list[Veto | None]:
        """Return a `Veto` or None for each of `drafts`, in order. They may belong to different tasks."""
        return [self.veto(draft) for draft in drafts]

    def annotate(self, drafts: Sequence[Draft]) -> list[Draft]:
        """Return the finished summaries with fields such as `spans` and `support` set on their sentences."""
        return list(drafts)

    def __call__(self, drafts: Sequence[Draft]) -> list[float]:
        """Score `drafts`, caching each score in `draft.scores`. A non-finite score raises `ComponentError`."""
        if unscored := [draft for draft in drafts if id(self) not in draft.scores]:
            with blame(self):
                for draft, value in zip(unscored, self.score_batch(unscored), strict=True):
                    draft.scores[id(self)] = self, require_finite(self, value)
        return [draft.scores[id(self)][1] for draft in drafts]


@attrs.define(slots=False)
class Aggregator(Reward, ABC):
    """Combines numbers into one. Given `rewards`, it is itself a reward, so formulas nest."""

    kind = "aggregator"
    rewards: list[Reward] = attrs.field(factory=list, metadata={"help": "the rewards to combine"})

    @abstractmethod
    def combine(self, values: Sequence[float]) -> float:
        """Combine `values` into one finite number. It must be pure, and non-decreasing in each value.

        Args:
            values: The scores of one draft, in the order of `rewards`, or any others that a component combines.
        """

    @property
    def normalized(self) -> bool:
        return all(reward.normalized for reward in self.rewards)

    def check(self, inputs: Sequence[Reward]) -> None:
        """Raise ValueError if the scores of these rewards cannot be combined."""

    def __attrs_post_init__(self) -> None:
        if self.rewards:
            self.check(self.rewards)

    def score_batch(self, drafts: Sequence[Draft]) -> list[float]:
        return [self.combine(values) for values in zip(*(reward(drafts) for reward in self.rewards), strict=True)]


class Searcher(Component, ABC):
    """Expands the tree of one task and selects a node. It may await nothing but the tree."""

    kind = "searcher"
    needs_reward: ClassVar[bool] = False

    @abstractmethod
    async def search(self, tree: Tree) -> Node:
        """Expand `tree` with `tree.grow`, and select the summary. Any randomness must come from `tree.random`.

        Returns:
            A node of `tree`, usually `tree.best()`.
        """


def require_finite(component: Component, value: float) -> float:
    if not math.isfinite(value):
        raise ComponentError(f"'{component.name}' ({type(component).__module__}) returned {value}")
    return value if isinstance(value, int) else float(value)

"""The search tree of one task, as a searcher sees it."""

import math
import random
from collections.abc import Callable, Generator, Hashable, Iterable, Mapping
from itertools import islice

import attrs

from ctrlkit.draft import Action, Draft, Move, derive_seed, meets_targets


@attrs.define(eq=False)
class Node:
    """A draft, its reward, and the actions open to it with their priors."""

    draft: Draft
    value: float
    actions: Mapping[Action, float]
    parent: "Node | None" = attrs.field(default=None, repr=False)
    children: list["Node"] = attrs.field(factory=list, repr=False)
    depth: int = 0
    seed: int = 0
    vetted: bool = False
    """Whether the veto checks have run on this node."""
    visits: int = 0
    """How often the searcher has visited this node, if it counts visits. A trace reports it."""

    def likeliest(self, count: int | None = None) -> list[Action]:
        """Return the `count` actions with the highest priors, or all of them, in descending order."""
        return sorted(self.actions, key=lambda action: -self.actions[action])[:count]


@attrs.frozen
class ExpansionRequest:
    """Awaited by `Tree.grow`. The driver responds with a node for each move."""

    parents: list[Node]
    moves: list[Move]

    def __await__(self) -> Generator["ExpansionRequest", list[Node], list[Node]]:
        return (yield self)


@attrs.frozen
class VetoCheckRequest:
    """Awaited by `Tree.vet`. The driver runs the rewards' veto checks on `nodes`."""

    nodes: list[Node]

    def __await__(self) -> Generator["VetoCheckRequest", list[Node], list[Node]]:
        return (yield self)


class Tree:
    """The nodes of one task's search, and its generation budget.

    Args:
        root: The node of the policy's first draft.
        cost: Returns the number of generations that an action needs.
    """

    def __init__(self, root: Node, cost: Callable[[Action], int]) -> None:
        self.root = root
        self.task = root.draft.task
        self.nodes = [root]
        self.random = random.Random(self.task.seed)
        self._get_cost = cost
        self._reserved_generations = self.task.usage.generations
        self._sample_counts: dict[tuple[Node, Action], int] = {}
        self._nodes_by_key: dict[Hashable, Node] = {}
        self._first_unchecked_index = 0

    @property
    def generations_left(self) -> float:
        if self.task.budget is None:
            return math.inf
        return max(0, self.task.budget - max(self._reserved_generations, self.task.usage.generations))

    def affords(self, action: Action) -> bool:
        """Whether the remaining generation budget covers `action`."""
        return self._get_cost(action) <= self.generations_left

    @property
    def solved(self) -> bool:
        """Whether a complete summary in the tree meets every target."""
        while self._first_unchecked_index < len(self.nodes):
            draft = self.nodes[self._first_unchecked_index].draft
            if not draft.partial and not draft.veto and meets_targets(draft):
                return True
            self._first_unchecked_index += 1
        return False

    def best(self, *, prefer_solved: bool = False) -> Node:
        """Return the complete, unvetoed summary with the highest value.

        If there is none, fall back to a partial draft, then to an empty one, then to a vetoed one.

        Args:
            prefer_solved: Choose only among summaries that meet every target, if any does.
        """
        allowed = [node for node in self.nodes if not node.draft.veto]
        complete = [node for node in allowed if not node.draft.partial]
        if prefer_solved and self.solved:
            complete = [node for node in complete if meets_targets(node.draft)]
        nonempty = [node for node in allowed if node.draft.sentences]
        return max(complete or nonempty or allowed or self.nodes, key=lambda node: node.value)

    async def vet(self, nodes: Iterable[Node], max_count: int | None = None) -> list[Node]:
        """Run veto checks on `nodes` in order, until enough have passed.

        Args:
            nodes: Candidates, in order of preference. A node is checked at most once.
            max_count: How many must pass before the rest are skipped. None checks them all.

        Returns:
            The nodes that no reward vetoed, in their original order.
        """
        remaining, passed = iter(nodes), list[Node]()
        while batch := list(islice(remaining, None if max_count is None else max_count - len(passed))):
            if unchecked := [node for node in dict.fromkeys(batch) if not node.vetted]:
                await VetoCheckRequest(unchecked)
            passed += [node for node in batch if not node.draft.veto]
        return passed

    async def grow(self, moves: Iterable[tuple[Node, Action]]) -> list[Node]:
        """Apply each action to its node, after running the nodes' pending veto checks. No other action is applied.

        Args:
            moves: Pairs of a parent node and one of its actions. Repeating a pair draws a new sample.

        Returns:
            A child for each move, in order. A move that exceeds the budget is skipped. If the check vetoes a parent,
            its `actions` become its repairs, and the parent itself is returned in place of the child, or skipped if
            it has none. To choose among the repairs directly, call `vet` before reading `actions`.

        Raises:
            ValueError: An action is not in its node's `actions`.
        """
        requested_moves = list(moves)
        for node, action in requested_moves:
            if action not in node.actions:
                raise ValueError(f"{action!r} is not one of this node's actions")
        await self.vet(node for node, _ in requested_moves)
        outcomes: list[tuple[Node, Move | None]] = []
        for node, action in requested_moves:
            if action in node.actions and self.affords(action):
                self._reserved_generations = max(self._reserved_generations, self.task.usage.generations)
                self._reserved_generations += self._get_cost(action)
                outcomes.append((node, self._build_move(node, action)))
            elif node.actions and action not in node.actions:
                outcomes.append((node, None))
        parents, applied = [node for node, move in outcomes if move], [move for _, move in outcomes if move]
        children = iter(await ExpansionRequest(parents, applied) if applied else ())
        return [next(children) if move else node for node, move in outcomes]

    def _build_move(self, node: Node, action: Action) -> Move:
        sample_count = self._sample_counts[node, action] = self._sample_counts.get((node, action), 0) + 1
        seed, prior = derive_seed(node.seed, action, sample_count), node.actions[action]
        return Move(node.draft, action, seed, prior, first_choice=prior == max(node.actions.values()))

    def add(self, node: Node) -> Node:
        """Attach and return `node`, or return the existing node with the same `draft.key`. The driver calls this."""
        if (
            node.draft.key is not None
            and (duplicate := self._nodes_by_key.setdefault(node.draft.key, node)) is not node
        ):
            return duplicate
        if node.parent:
            node.parent.children.append(node)
        self.nodes.append(node)
        return node

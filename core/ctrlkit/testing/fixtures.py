"""The documents, drafts and minimal hooks on which the contract checks run."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from ctrlkit.base.document import Sentence
from ctrlkit.base.errors import DocumentError
from ctrlkit.draft import STOP, Action, Draft, Move, Task
from ctrlkit.hooks import Policy, Reward, Searcher
from ctrlkit.kinds.reader import Record
from ctrlkit.recipes.recipe import Recipe
from ctrlkit.runs.pipeline import make_task
from ctrlkit.tree import Node, Tree

DOCUMENTS = (
    "The town will reopen its library in June. A flood destroyed 12,000 books last year. "
    "The repairs were paid for by a grant from Elderbrook. Will the cafe open too? The council has not decided that.",
    "Finance: The budget for the new light is 240,000 euros.\nMarketing: We should launch the light in September.\n"
    "Finance: The tooling will cost 70,000 euros of that budget.\nMarketing: Commuters want a battery that lasts "
    "all week.",
)
DRAFT_SHAPES = ((1, False), (3, False), (2, True), (0, True))
"""The sentence count of each test draft, and whether it is partial."""
MAX_EXTRACTED_SENTENCES = 3


def build_tasks(targets: Mapping[str, Any] | None = None) -> list[Task]:
    """Return a short article and a short meeting, with `targets`."""
    return [make_task(Recipe(), Record(index, text, targets=targets or {})) for index, text in enumerate(DOCUMENTS)]


def build_drafts(tasks: Sequence[Task]) -> list[Draft]:
    """Return complete, partial and empty drafts of each task."""
    return [
        Draft(task, tuple(task.document.sentences[:sentence_count]), is_partial, final=not is_partial)
        for task in tasks
        for sentence_count, is_partial in DRAFT_SHAPES
    ]


class GreedyDescent(Searcher):
    """Follows the highest prior, until a final draft or a tree of `max_nodes`."""

    def __init__(self, max_nodes: int) -> None:
        self._max_nodes = max_nodes

    async def search(self, tree: Tree) -> Node:
        node = tree.root
        for _ in range(self._max_nodes - 1):
            if not node.actions:
                break
            original_sentences = node.draft.sentences
            (child,) = await tree.grow([(node, node.likeliest()[0])])
            if node.draft.sentences != original_sentences:
                raise DocumentError("apply must not modify the draft of a move")
            node = child
        return node


class ExtractivePolicy(Policy):
    """Appends up to three source sentences, at one generation each. It fails a task at its `max_nodes`-th move."""

    def __init__(self, max_nodes: int) -> None:
        self._max_nodes, self._move_counts = max_nodes, Counter[Task]()

    def start(self, tasks: Sequence[Task]) -> list[Draft]:
        return [Draft(task, partial=True) for task in tasks]

    def actions(self, drafts: Sequence[Draft]) -> Sequence[Mapping[Action, float]]:
        return [{action: 1 / len(actions) for action in actions} for actions in map(self._list_actions, drafts)]

    @staticmethod
    def _list_actions(draft: Draft) -> list[Action]:
        if not draft.partial:
            return []
        unused = [sentence for sentence in draft.task.document.sentences if sentence not in draft.sentences]
        if len(draft.sentences) == MAX_EXTRACTED_SENTENCES or not unused:
            return [STOP]
        return [*unused, STOP] if draft.sentences else [*unused]

    def apply(self, moves: Sequence[Move]) -> list[Draft]:
        self._move_counts.update(move.draft.task for move in moves)
        if any(self._move_counts[move.draft.task] >= self._max_nodes for move in moves):
            raise DocumentError(
                f"the tree grew past max_nodes={self._max_nodes}. A searcher needs a limit of its own, because "
                "tree.generations_left is infinite if the recipe has no budget"
            )
        return [
            Draft(draft.task, (*draft.sentences, action), partial=True)
            if isinstance(action, Sentence)
            else Draft(draft.task, draft.sentences)
            for draft, action, *_ in moves
        ]


class BrevityReward(Reward):
    def score(self, draft: Draft) -> float:
        return 1 / (1 + len(draft.text))

"""Monte Carlo tree search with PUCT, as in PACO."""

import math
from collections import Counter
from collections.abc import Iterable
from itertools import cycle, islice
from typing import Literal

import attrs
from attrs.validators import ge, gt

from ctrlkit import Action, Node, Reward, Searcher, Tree, option
from ctrlkit.toolkit import meets_targets


def compute_puct_constant(parent_visits: int, c_init: float, c_base: float) -> float:
    """c_puct = log((N(s) + c_base + 1) / c_base) + c_init."""
    return math.log((parent_visits + c_base + 1) / c_base) + c_init


def compute_exploration_bonus(prior: float, visits: int, parent_visits: int, c_puct: float) -> float:
    """U(s, a) = c_puct * P(s, a) * sqrt(N(s)) / (1 + N(s, a)).

    Args:
        prior: P(s, a), the policy's prior of the action.
        visits: N(s, a), the visit count of the edge.
        parent_visits: N(s), the visit count of the node that the edge leaves.
        c_puct: The weight of exploration against Q(s, a).
    """
    return c_puct * prior * math.sqrt(parent_visits) / (1 + visits)


@attrs.define
class NodeStatistics:
    """The search's record of one evaluated node. Its visit count is `Node.visits`."""

    leaf_value: float
    """V(s): the node's reward or, for a partial draft, that of its rollout."""
    value_sum: float = 0.0
    max_value: float = -math.inf
    action_counts: Counter[Action] = attrs.Factory(Counter)
    """How often each action has been applied to the node."""
    is_exhausted: bool = False
    """Neither the node nor any descendant can be expanded."""


type TreeStatistics = dict[Node, NodeStatistics]


@attrs.define
class MCTS(Searcher):
    """Select by PUCT, expand and back up; then return the best node of the whole tree."""

    needs_reward = True
    width: int = option(5, "children per expansion; with fewer actions, some are sampled again", gt(0))
    simulations: int = option(20, "the maximum expansion count; the recipe's budget may end the search sooner", gt(0))
    c_init: float = option(1.25, "PUCT's exploration constant", ge(0))
    c_base: float = option(19652.0, "the visit count over which the exploration constant grows", gt(0))
    stop_early: bool = option(True, "stop as soon as a summary meets every target")
    widening: Literal["untried", "resample"] = option(
        "untried", "expand a node again while it has untried actions; or resample them without limit, by their priors"
    )
    backup: Literal["best_child", "each_child", "max"] = option(
        "best_child", "Q is the mean over each expansion's best child, the mean over all new nodes, or their maximum"
    )
    normalize_values: bool = option(True, "scale Q to the tree's range of rewards, so that c_init suits any reward")
    final_reward: Reward | None = option(None, "selects the result among all nodes; by default, the recipe's reward")

    async def search(self, tree: Tree) -> Node:
        statistics = {tree.root: NodeStatistics(tree.root.value, is_exhausted=not tree.root.actions)}
        _back_up([tree.root], tree.root.value, statistics)
        for _ in range(self.simulations):
            if statistics[tree.root].is_exhausted or not tree.generations_left or (self.stop_early and tree.solved):
                break
            await self._expand_path(tree, self._select_path(tree, statistics), statistics)
        return self._select_result(tree)

    def _select_path(self, tree: Tree, statistics: TreeStatistics) -> list[Node]:
        """Return the nodes from the root to the one that is to be expanded."""
        values = [node.value for node in tree.nodes] if self.normalize_values else [0.0, 1.0]
        min_value, value_range = min(values), (max(values) - min(values)) or 1.0
        path = [tree.root]
        while statistics[node := path[-1]].action_counts:
            scores = {
                successor: (q_value - min_value) / value_range + bonus
                for successor, (q_value, bonus) in self._score_edges(node, statistics).items()
            }
            if (successor := max(scores, key=scores.__getitem__)) is node:
                break
            path.append(successor)
        return path

    def _score_edges(self, node: Node, statistics: TreeStatistics) -> dict[Node, tuple[float, float]]:
        """Return Q and U of each edge of an expanded node, by the node that it leads to.

        The edge to `node` itself stands for expanding it again. Its Q is the node's own value.
        """
        action_counts = statistics[node].action_counts
        # The paper's N(s) is the sum over the node's edges, which excludes the node's own evaluation.
        parent_visits = node.visits - (self.backup == "each_child")
        c_puct = compute_puct_constant(parent_visits, self.c_init, self.c_base)
        edges = {}
        for child in node.children:
            if not (child_statistics := statistics[child]).is_exhausted:
                mean_value = child_statistics.value_sum / child.visits
                prior = child.draft.prior / action_counts[child.draft.action]
                edges[child] = (
                    child_statistics.max_value if self.backup == "max" else mean_value,
                    compute_exploration_bonus(prior, child.visits, parent_visits, c_puct),
                )
        if bonuses := [
            compute_exploration_bonus(node.actions[action], action_counts[action], parent_visits, c_puct)
            for action in self._list_open_actions(node, action_counts)
        ]:
            edges[node] = statistics[node].leaf_value, max(bonuses)
        return edges

    def _list_open_actions(self, node: Node, action_counts: Counter[Action]) -> list[Action]:
        return [action for action in node.actions if self.widening == "resample" or not action_counts[action]]

    async def _expand_path(self, tree: Tree, path: list[Node], statistics: TreeStatistics) -> None:
        """Add children to the last node of `path`, evaluate them, and back up their values."""
        leaf = path[-1]
        await tree.vet([leaf])
        action_counts = statistics[leaf].action_counts
        # A rollout may have created a child already.
        rollout_actions = [child.draft.action for child in leaf.children if child not in statistics]
        actions = [a for a in self._select_actions(tree, leaf, action_counts) if a not in rollout_actions]
        action_counts.update(actions + rollout_actions)
        await tree.grow((leaf, action) for action in actions)
        children = [child for child in leaf.children if child not in statistics]
        values = [end.value for end in await _roll_out(tree, children)]
        for child, value in zip(children, values, strict=True):
            statistics[child] = NodeStatistics(value, is_exhausted=not child.actions)
            _back_up([*path, child] if self.backup == "each_child" else [child], value, statistics)
        if self.backup != "each_child":
            _back_up(path, max(values, default=leaf.value), statistics)
        for node in reversed(path):
            has_open_action = bool(self._list_open_actions(node, statistics[node].action_counts))
            statistics[node].is_exhausted = not has_open_action and all(
                statistics[child].is_exhausted for child in node.children
            )

    def _select_actions(self, tree: Tree, leaf: Node, action_counts: Counter[Action]) -> list[Action]:
        """Return at most `width` actions for one expansion. Among equal priors, the tree's least used come first."""
        tree_counts = Counter(node.draft.action for node in tree.nodes)
        ranked = sorted(self._list_open_actions(leaf, action_counts), key=lambda a: (-leaf.actions[a], tree_counts[a]))
        if self.widening == "untried":
            return list(islice(ranked if action_counts else cycle(ranked), self.width))
        # Sample counts stay proportional to the priors: each sample goes to the highest P(s, a) / (1 + N(s, a)).
        samples = [(action, action_counts[action] + count) for count in range(self.width) for action in ranked]
        samples.sort(key=lambda sample: -leaf.actions[sample[0]] / (1 + sample[1]))
        return [action for action, _ in samples[: self.width]]

    def _select_result(self, tree: Tree) -> Node:
        candidates = [node for node in tree.nodes if not node.draft.partial and not node.draft.veto]
        if not (self.final_reward and candidates):
            return tree.best(prefer_solved=self.stop_early)
        if self.stop_early and tree.solved:
            candidates = [node for node in candidates if meets_targets(node.draft)]
        scores = self.final_reward([node.draft for node in candidates])
        return candidates[scores.index(max(scores))]


def _back_up(nodes: Iterable[Node], value: float, statistics: TreeStatistics) -> None:
    """N(s, a) += 1 and W(s, a) += `value`, on the edge into each of `nodes`."""
    for node in nodes:
        node.visits += 1
        statistics[node].value_sum += value
        statistics[node].max_value = max(statistics[node].max_value, value)


async def _roll_out(tree: Tree, nodes: list[Node]) -> list[Node]:
    """Complete each partial draft by the actions with the highest priors, and return the last node of each rollout."""
    ends = list(nodes)
    while True:
        await tree.vet(end for end in ends if end.draft.partial)
        open_indices = [index for index, end in enumerate(ends) if end.draft.partial and end.actions]
        leaf_indices = [index for index in open_indices if not ends[index].children]
        grown = await tree.grow((ends[index], ends[index].likeliest(1)[0]) for index in leaf_indices)
        if not open_indices or len(grown) < len(leaf_indices):
            return ends
        grown_by_index = dict(zip(leaf_indices, grown, strict=True))
        for index in open_indices:
            ends[index] = grown_by_index.get(index) or ends[index].children[0]

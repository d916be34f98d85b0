"""Random rollouts."""

import attrs
from attrs.validators import gt

from ctrlkit import Node, Searcher, Tree, option


@attrs.define
class Sample(Searcher):
    """Sample actions from the priors, along several paths at once, and return the best node."""

    rollouts: int = option(1, "the number of paths from the root", gt(0))
    stop_early: bool = option(True, "stop as soon as a summary meets every target")

    async def search(self, tree: Tree) -> Node:
        leaves = [tree.root] * self.rollouts
        while leaves and not (self.stop_early and tree.solved):
            moves = [
                (leaf, tree.random.choices(list(leaf.actions), list(leaf.actions.values()))[0])
                for leaf in leaves
                if leaf.actions
            ]
            await tree.vet(leaves)
            # A leaf that was just vetoed takes its repair with the highest prior.
            leaves = await tree.grow(
                (leaf, action)
                for leaf, sampled in moves
                for action in ([sampled] if sampled in leaf.actions else leaf.likeliest(1))
            )
        return tree.best(prefer_solved=self.stop_early)

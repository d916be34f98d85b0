"""Beam search and greedy search."""

import attrs
from attrs.validators import ge, gt, optional

from ctrlkit import STOP, Node, Searcher, Tree, option
from ctrlkit.toolkit import meets_targets


@attrs.define
class Beam(Searcher):
    """Expand the `width` best drafts of each level, and return the best node."""

    needs_reward = True
    width: int = option(4, "the number of drafts kept on each level", gt(0))
    branching: int | None = option(
        None, "the number of actions tried on each draft, by prior; by default, all", optional(gt(0))
    )
    stop_early: bool = option(True, "stop as soon as a summary meets every target")
    retries: int = option(
        0, "the maximum number of times that a level is resampled if it can only end in a missed target", ge(0)
    )

    async def search(self, tree: Tree) -> Node:
        beam, level, retries = [tree.root], list[Node](), self.retries
        while beam and not (self.stop_early and tree.solved):
            await tree.vet(beam)
            level += await tree.grow((node, action) for node in beam for action in node.likeliest(self.branching))
            ranked = sorted((node for node in dict.fromkeys(level) if node.actions), key=lambda node: -node.value)
            # A draft that already meets its targets is stopped, whether or not it enters the beam.
            stoppable = await tree.vet(
                (node for node in ranked if STOP in node.actions and meets_targets(node.draft)), self.width
            )
            await tree.grow((node, STOP) for node in stoppable)
            passed = await tree.vet(ranked, self.width)
            if retries and passed and not stoppable and all(node.likeliest() == [STOP] for node in passed):
                retries -= 1
            else:
                # Vetoed drafts, whose actions are repairs, enter the beam only if no draft passed.
                beam, level = passed or [node for node in ranked if node.actions][: self.width], []
        return tree.best(prefer_solved=self.stop_early)


@attrs.define
class Greedy(Beam):
    """Beam search of width 1: try every action, and continue from the best child."""

    width: int = attrs.field(default=1, init=False)

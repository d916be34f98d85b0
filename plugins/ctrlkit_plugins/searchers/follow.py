"""No search: the policy decides."""

import attrs

from ctrlkit import Node, Searcher, Tree


@attrs.define
class Follow(Searcher):
    """Apply the action with the highest prior until the draft is final. It needs no reward."""

    async def search(self, tree: Tree) -> Node:
        node = tree.root
        while True:
            await tree.vet([node])  # The actions of a vetoed draft are its repairs.
            if not (children := await tree.grow((node, action) for action in node.likeliest(1))):
                return node
            (node,) = children

"""Assigns KV cache slots to tokens, so that a prefix which several prompts share is stored and encoded once."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

ROOT = -1
"""The parent slot of a prompt's first token."""


class Token(NamedTuple):
    """A token to run through the model. `row` is the index of a sequence whose path holds it."""

    id: int
    position: int
    slot: int
    row: int


class Allocation(NamedTuple):
    """The slots of one trie at the start of a decoding call."""

    retained_slots: list[int]
    """The former slot of each token that stays cached, by its new slot."""
    paths: list[list[int]]
    """For each row, the slot of each token of its prompt but the last."""
    prefill_tokens: list[Token]
    """The tokens of those paths that are not cached yet, each after its parent."""
    max_new_tokens: Sequence[int]

    @property
    def max_slot_count(self) -> int:
        return len(self.retained_slots) + len(self.prefill_tokens) + sum(self.max_new_tokens)


class PrefixTrie:
    """The cached tokens of one document's prompts and completions. Slots are consecutive from 0."""

    def __init__(self) -> None:
        self._children: dict[tuple[int, int], int] = {}
        self._slot_count = 0
        self._last_slots: list[int] = []

    def allocate_prompt_slots(self, prompts: Sequence[Sequence[int]], max_new_tokens: Sequence[int]) -> Allocation:
        """Start a row for each prompt, and evict the branches that none of them uses.

        A prompt's last token is left for the first decoding step, which needs its logits.
        """
        prefixes = [tuple(prompt[:-1]) for prompt in prompts]
        first_rows: dict[tuple[int, ...], int] = {}
        path_rows = [first_rows.setdefault(prefix, row) for row, prefix in enumerate(prefixes)]
        cached_paths = {row: list(self._match_prefix(prefix)) for prefix, row in first_rows.items()}
        retained_slots = sorted(set().union(*cached_paths.values()))
        new_slots = self._compact_slots(retained_slots)
        paths = {row: [new_slots[slot] for slot in path] for row, path in cached_paths.items()}
        prefill_tokens = []
        for row, path in paths.items():
            for position, token_id in enumerate(prefixes[row][len(path) :], len(path)):
                slot = self._children.setdefault((path[-1] if path else ROOT, token_id), self._slot_count)
                if slot == self._slot_count:
                    prefill_tokens.append(Token(token_id, position, slot, row))
                    self._slot_count += 1
                path.append(slot)
        self._last_slots = [paths[row][-1] if paths[row] else ROOT for row in path_rows]
        return Allocation(retained_slots, [paths[row] for row in path_rows], prefill_tokens, max_new_tokens)

    def append_tokens(self, inputs: Mapping[int, tuple[int, int]]) -> list[Token]:
        """Extend each row of `inputs` by its (token id, position). Rows that are equal so far share a slot."""
        new_slots: dict[tuple[int, int], int] = {}
        tokens = []
        for row, (token_id, position) in inputs.items():
            if (edge := (self._last_slots[row], token_id)) not in new_slots:
                new_slots[edge] = self._slot_count
                self._children.setdefault(edge, self._slot_count)
                self._slot_count += 1
            self._last_slots[row] = new_slots[edge]
            tokens.append(Token(token_id, position, new_slots[edge], row))
        return tokens

    def _match_prefix(self, token_ids: Sequence[int]) -> Iterator[int]:
        slot = ROOT
        for token_id in token_ids:
            if (slot := self._children.get((slot, token_id), ROOT)) == ROOT:
                return
            yield slot

    def _compact_slots(self, retained_slots: list[int]) -> dict[int, int]:
        """Drop every other slot, and return the new slot of each former one."""
        new_slots = {old: new for new, old in enumerate(retained_slots)} | {ROOT: ROOT}
        self._children = {
            (new_slots[parent], token_id): new_slots[slot]
            for (parent, token_id), slot in self._children.items()
            if slot in new_slots
        }
        self._slot_count = len(retained_slots)
        return new_slots

"""The KV caches: one for each document under `MaskedRunner`, and one pool for all documents under `PooledRunner`."""

import mmap

import torch
from torch import Tensor

from ctrlkit_plugins.models.decoding.prefix_trie import Allocation

SPARE_SLOT_COUNT = 512
SLOT_STEP = 128
"""Attention reads whole buffers, which grow by this much: a slice would be copied, and a new shape is a new kernel."""


def round_up_slots(slot_count: int) -> int:
    return slot_count + -slot_count % SLOT_STEP


def _reserve_memory(like: Tensor, element_count: int) -> Tensor:
    """On the CPU, anonymous pages: they cost nothing until they are written, and go back to the system when freed."""
    if not like.is_cpu:
        return like.new_empty(element_count)
    return torch.frombuffer(mmap.mmap(-1, element_count * like.itemsize, access=mmap.ACCESS_COPY), dtype=like.dtype)


class StateBuffer:
    """One layer's keys or values. It widens inside memory reserved once, since ever larger copies fragment the heap."""

    def __init__(self, like: Tensor) -> None:
        self._memory = like.new_empty(0)
        self.states = like[:, :, :0]

    def write_states(self, start_slot: int, states: Tensor, max_slot_count: int) -> Tensor:
        _, head_count, token_count, head_size = states.shape
        if self.states.shape[2] != (width := round_up_slots(start_slot + token_count)):
            cached = self.states[:, :, :start_slot].clone()
            if len(self._memory) < head_count * width * head_size:
                reserved_slots = round_up_slots(max_slot_count) + SPARE_SLOT_COUNT
                self._memory = _reserve_memory(states, head_count * reserved_slots * head_size)
            self.states = self._memory[: head_count * width * head_size].view(1, head_count, width, head_size)
            self.states[:, :, :start_slot], self.states[:, :, start_slot:] = cached, 0
        self.states[:, :, start_slot : start_slot + token_count] = states
        return self.states


class PrefixKVCache:
    """The keys and values of one trie. `visible[row, slot]` is true if the slot is on the row's path."""

    def __init__(self) -> None:
        self._layers: dict[int, list[StateBuffer]] = {}
        self.visible = torch.zeros(0, 0, dtype=torch.bool)

    def apply_allocation(self, allocation: Allocation) -> None:
        retained = allocation.retained_slots
        unmoved_count = sum(old == new for new, old in enumerate(retained))
        sources = torch.tensor(retained[unmoved_count:], dtype=torch.long)
        for buffers in self._layers.values():
            for buffer in buffers:
                buffer.states[:, :, unmoved_count : len(retained)] = buffer.states[:, :, sources]
        self.visible = torch.zeros(len(allocation.paths), allocation.max_slot_count, dtype=torch.bool)
        for row, path in enumerate(allocation.paths):
            self.visible[row, path] = True

    def write_layer(self, layer_index: int, start_slot: int, *states: Tensor) -> list[Tensor]:
        """Store a layer's new keys and values from `start_slot` on, and return all its keys and values."""
        if layer_index not in self._layers:
            self._layers[layer_index] = list(map(StateBuffer, states))
        pairs = zip(self._layers[layer_index], states, strict=True)
        return [buffer.write_states(start_slot, state, self.visible.shape[1]) for buffer, state in pairs]


class KVPool:
    """Each layer's keys and values, of shape (slot_count, kv_head_count, head_size)."""

    def __init__(self, slot_count: int) -> None:
        self.slot_count = slot_count
        self._layers: dict[int, list[Tensor]] = {}

    def grow_to(self, slot_count: int) -> None:
        for layer in self._layers.values():
            layer[:] = [torch.cat([old, old.new_empty(slot_count - len(old), *old.shape[1:])]) for old in layer]
        self.slot_count = slot_count

    def write_layer(self, layer_index: int, slots: Tensor, *states: Tensor) -> list[Tensor]:
        """Store a layer's new keys and values, and return all its keys and values."""
        if layer_index not in self._layers:
            self._layers[layer_index] = [new.new_empty(self.slot_count, *new.shape[1:]) for new in states]
        return [pool.index_copy_(0, slots, new) for pool, new in zip(self._layers[layer_index], states, strict=True)]

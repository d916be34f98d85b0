"""The runner for one CUDA device: one KV pool for all documents, one attention call a layer, and CUDA graphs."""

import math
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from transformers import AttentionInterface

from ctrlkit_plugins.models.decoding.attention_kernel import AttentionBatch, attend_to_paths
from ctrlkit_plugins.models.decoding.kv_cache import KVPool
from ctrlkit_plugins.models.decoding.model_runner import ModelRunner, TokensByTrie
from ctrlkit_plugins.models.decoding.prefix_trie import Allocation, PrefixTrie

ATTENTION_NAME = "ctrlkit_pooled"
PREFILL_CHUNK_TOKENS = 4096
MIN_PADDED_TOKENS, MAX_GRAPH_TOKENS = 8, 512
"""A pass of up to `MAX_GRAPH_TOKENS` is padded to a power of two. In a larger one, launching kernels costs little."""
MIN_POOL_SLOTS, MIN_PATH_ENTRIES = 4096, 1 << 20
GROWTH_FACTOR = 1.25
PADDING_COLUMN = (0, 0, 0, 0, 0, 1)
"""The input of a padding token. Pool slot 0 and entry 0 of the paths are reserved for it."""
CAPTURABLE_MODEL_TYPES = ("llama", "smollm3", "qwen2", "qwen3")
"""Another architecture may read a tensor on the host, which a CUDA graph cannot capture."""
FUSIBLE_NORMS = ("LlamaRMSNorm", "SmolLM3RMSNorm", "Qwen2RMSNorm", "Qwen3RMSNorm")
"""These compute the same function as `nn.RMSNorm`, in seven kernels instead of one."""

Indices = NDArray[np.int64]


def compute_attention(
    module: Any, query: Tensor, key: Tensor, value: Tensor, _mask: object, **options: Any
) -> tuple[Tensor, None]:
    if key.shape != value.shape or query.stride(-1) != 1:
        raise NotImplementedError("the attention kernel needs contiguous heads, of one size for keys and values")
    batch: AttentionBatch = options["attention_batch"]
    queries, *new_states = (states[0].transpose(0, 1) for states in (query, key, value))
    keys, values = options["kv_pool"].write_layer(module.layer_idx, batch.pool_slots, *new_states)
    scale = options.get("scaling") or 1 / math.sqrt(query.shape[-1])
    return attend_to_paths(queries, keys, values, batch, scale)[None], None


AttentionInterface.register(ATTENTION_NAME, compute_attention)


class CapturedPass(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: Tensor
    logits: Tensor


class PooledRunner(ModelRunner):
    """Paths and positions are tensors that the kernel reads, so one graph serves any documents of any lengths."""

    def __init__(self, model: Any) -> None:
        super().__init__(model, ATTENTION_NAME)
        _fuse_norms(model)
        self._use_graphs = model.device.type == "cuda" and model.config.model_type in CAPTURABLE_MODEL_TYPES
        self._pool = KVPool(MIN_POOL_SLOTS)
        self._pool_slots: dict[PrefixTrie, Indices] = {}
        """The pool slot of each slot of a trie."""
        self._paths = torch.zeros(MIN_PATH_ENTRIES, dtype=torch.long, device=model.device)
        self._path_starts: dict[PrefixTrie, Indices] = {}
        self._graphs: dict[tuple[int, bool], CapturedPass] = {}
        self._warm_shapes: set[tuple[int, bool]] = set()

    def retain_caches(self, tries: Collection[PrefixTrie]) -> None:
        self._pool_slots = {trie: slots for trie, slots in self._pool_slots.items() if trie in tries}
        if not tries:
            self._pool, self._graphs, self._warm_shapes = KVPool(MIN_POOL_SLOTS), {}, set()

    def start_batch(self, allocations: Mapping[PrefixTrie, Allocation]) -> None:
        self._assign_pool_slots(allocations)
        paths, entry_count = [np.zeros(1, np.int64)], 1
        self._path_starts = {}
        for trie, allocation in allocations.items():
            starts, last_path = [], None
            for path, max_new_tokens in zip(allocation.paths, allocation.max_new_tokens, strict=True):
                if path is not last_path:  # The candidates for one prompt share one list.
                    last_path, prompt_slots = path, self._pool_slots[trie][path]
                starts.append(entry_count)
                paths += [prompt_slots, np.zeros(max_new_tokens, np.int64)]
                entry_count += len(path) + max_new_tokens
            self._path_starts[trie] = np.array(starts)
        if entry_count > len(self._paths):
            self._paths, self._graphs = self._paths.new_zeros(int(GROWTH_FACTOR * entry_count)), {}
        self._paths[:entry_count].copy_(torch.from_numpy(np.concatenate(paths)))

    def _assign_pool_slots(self, allocations: Mapping[PrefixTrie, Allocation]) -> None:
        """Retained tokens keep their pool slots, so compacting a trie copies no keys or values."""
        for trie, allocation in allocations.items():
            self._pool_slots[trie] = self._pool_slots.get(trie, np.zeros(0, np.int64))[allocation.retained_slots]
        used_slots = np.concatenate([[0], *self._pool_slots.values()])
        new_counts = {trie: a.max_slot_count - len(a.retained_slots) for trie, a in allocations.items()}
        if (slot_count := len(used_slots) + sum(new_counts.values())) > self._pool.slot_count:
            self._graphs = {}  # They hold the addresses of the former pool.
            self._pool.grow_to(int(GROWTH_FACTOR * slot_count))
        free_slots = np.delete(np.arange(self._pool.slot_count), used_slots)
        for trie, new_count in new_counts.items():
            self._pool_slots[trie] = np.concatenate([self._pool_slots[trie], free_slots[:new_count]])
            free_slots = free_slots[new_count:]

    def compute_logits(self, prefill_tokens: TokensByTrie, last_tokens: TokensByTrie) -> Tensor:
        if any(prefill_tokens.values()):
            columns = self._build_columns(prefill_tokens)
            for start in range(0, columns.shape[1], PREFILL_CHUNK_TOKENS):
                self._run_pass(columns[:, start : start + PREFILL_CHUNK_TOKENS], is_prefill=True)
        columns = self._build_columns(last_tokens)
        return self._run_pass(columns, is_prefill=False)[: columns.shape[1]]

    def _build_columns(self, tokens_by_trie: TokensByTrie) -> Indices:
        """A column for each token: its id, position, pool slot and path start."""
        parts = []
        for trie, tokens in tokens_by_trie.items():
            if tokens:
                ids, positions, slots, rows = zip(*tokens, strict=True)
                parts.append([ids, positions, self._pool_slots[trie].take(slots), self._path_starts[trie].take(rows)])
        return np.concatenate(parts, axis=1, dtype=np.int64)

    def _run_pass(self, columns: Indices, *, is_prefill: bool) -> Tensor:
        token_count = columns.shape[1]
        is_small = token_count <= MAX_GRAPH_TOKENS
        # Even a large pass has a multiple of `MIN_PADDED_TOKENS`: Triton compiles again for each alignment of a row.
        step = max(MIN_PADDED_TOKENS, 1 << (token_count - 1).bit_length() if is_small else 0)
        padded = np.tile(np.array(PADDING_COLUMN, np.int64)[:, None], token_count + -token_count % step)
        padded[:, :token_count] = np.vstack([columns, *_find_runs(columns[-1])])
        inputs, shape = torch.from_numpy(padded), (padded.shape[1], is_prefill)
        with torch.cuda.device_of(self._paths):
            # A shape's first pass compiles kernels and allocates the pool, which a graph cannot capture.
            if not (self._use_graphs and is_small and shape in self._warm_shapes):
                self._warm_shapes.add(shape)
                return self._run_model(inputs.to(self._paths.device), is_prefill=is_prefill)
            if shape not in self._graphs:
                self._graphs[shape] = self._capture_pass(inputs.to(self._paths.device), is_prefill=is_prefill)
            captured = self._graphs[shape]
            captured.inputs.copy_(inputs)
            captured.graph.replay()
            return captured.logits

    def _capture_pass(self, inputs: Tensor, *, is_prefill: bool) -> CapturedPass:
        graph, shared_memory = torch.cuda.CUDAGraph(), next((c.graph.pool() for c in self._graphs.values()), None)
        with torch.cuda.graph(graph, pool=shared_memory):
            return CapturedPass(graph, inputs, self._run_model(inputs, is_prefill=is_prefill))

    def _run_model(self, inputs: Tensor, *, is_prefill: bool) -> Tensor:
        ids, positions, pool_slots, path_starts, run_offsets, run_lengths = inputs
        self._paths.index_copy_(0, path_starts + positions, pool_slots)
        batch = AttentionBatch(positions, pool_slots, path_starts, run_offsets, run_lengths, self._paths, is_prefill)
        logits: Tensor = self.model(
            input_ids=ids[None],
            position_ids=positions[None],
            use_cache=False,
            logits_to_keep=1 if is_prefill else 0,
            attention_batch=batch,
            kv_pool=self._pool,
        ).logits[0]
        return logits


def _find_runs(path_starts: Indices) -> tuple[Indices, Indices]:
    """Return each token's offset in its run of equal `path_starts`, and the length of that run."""
    run_starts = np.flatnonzero(np.diff(path_starts, prepend=-1))
    lengths = np.diff(run_starts, append=len(path_starts))
    return np.arange(len(path_starts)) - run_starts.repeat(lengths), lengths.repeat(lengths)


def _fuse_norms(model: nn.Module) -> None:
    layers: dict[str, Any] = {name: m for name, m in model.named_modules() if type(m).__name__ in FUSIBLE_NORMS}
    for name, layer in layers.items():
        fused = nn.RMSNorm(layer.weight.shape, layer.variance_epsilon, device="meta")
        fused.weight = layer.weight
        model.set_submodule(name, fused)

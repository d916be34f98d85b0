# mypy: disable-error-code="no-untyped-def, untyped-decorator"
"""Causal attention in which each token finds its keys and values through a path of pool slots, in Triton.

The kernels' parameters have no annotations, because Triton reads an annotation as a type of its own.
"""

from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

MIN_TILE_SIZE = 16
"""The smallest side that `tl.dot` accepts."""
PREFILL_TILE_QUERIES = 64
KEY_TILE_BYTES = 16_384
"""With this much for a tile of keys, the kernel fits the 99 KB of shared memory that consumer GPUs give a block."""
TARGET_PROGRAM_COUNT, MAX_SPLIT_COUNT = 512, 32
"""A decoding step with few rows splits each path among several programs, so that it fills the GPU."""


class AttentionBatch(NamedTuple):
    """The tokens of one forward pass. Every tensor but `paths` has the shape (token_count,)."""

    positions: Tensor
    pool_slots: Tensor
    path_starts: Tensor
    """A token sees the pool slots `paths[path_start : path_start + position + 1]`."""
    run_offsets: Tensor
    """A token's index in its run, which is consecutive tokens at consecutive positions of one path."""
    run_lengths: Tensor
    paths: Tensor
    is_prefill: bool
    """If false, every run has one token."""


@triton.jit(do_not_specialize=["query_token_stride", "query_head_stride"])
def _attend_to_paths(
    queries,
    keys,
    values,
    outputs,
    log_sums,
    paths,
    positions,
    path_starts,
    run_offsets,
    run_lengths,
    scale,
    query_token_stride,
    query_head_stride,
    KV_HEAD_COUNT: tl.constexpr,
    GROUP_SIZE: tl.constexpr,
    HEAD_SIZE: tl.constexpr,
    SPLIT_COUNT: tl.constexpr,
    TILE_QUERIES: tl.constexpr,
    TILE_KEYS: tl.constexpr,
    TILE_FEATURES: tl.constexpr,
):
    """One program handles a tile of a run's tokens, the query heads of one key head, and one split of the path."""
    first_token, kv_head, split = tl.program_id(0), tl.program_id(1), tl.program_id(2)
    tile_tokens = TILE_QUERIES // GROUP_SIZE
    run_offset = tl.load(run_offsets + first_token)
    if run_offset % tile_tokens == 0:
        token_count = tl.minimum(tl.load(run_lengths + first_token) - run_offset, tile_tokens)
        first_position = tl.load(positions + first_token)
        path = paths + tl.load(path_starts + first_token)
        token_offsets = tl.arange(0, TILE_QUERIES) // GROUP_SIZE
        heads = kv_head * GROUP_SIZE + tl.arange(0, TILE_QUERIES) % GROUP_SIZE
        tokens, features = first_token + token_offsets, tl.arange(0, TILE_FEATURES)
        is_query, is_feature = token_offsets < token_count, features[None, :] < HEAD_SIZE
        query_offsets = tokens * query_token_stride + heads * query_head_stride
        query = tl.load(queries + query_offsets[:, None] + features[None, :], is_query[:, None] & is_feature, 0.0)

        # The online softmax of FlashAttention. The maximum starts finite, so that an empty split gives no NaN.
        max_score = tl.full([TILE_QUERIES], -1e30, tl.float32)
        weight_sum = tl.zeros([TILE_QUERIES], tl.float32)
        output = tl.zeros([TILE_QUERIES, TILE_FEATURES], tl.float32)
        path_length = first_position + token_count
        split_length = tl.cdiv(path_length, SPLIT_COUNT * TILE_KEYS) * TILE_KEYS
        for start in range(split * split_length, tl.minimum(path_length, (split + 1) * split_length), TILE_KEYS):
            key_positions = start + tl.arange(0, TILE_KEYS)
            is_key = key_positions < path_length
            slots = tl.load(path + key_positions, is_key, 0)
            offsets = ((slots * KV_HEAD_COUNT + kv_head) * HEAD_SIZE)[:, None] + features[None, :]
            key = tl.load(keys + offsets, is_key[:, None] & is_feature, 0.0)
            value = tl.load(values + offsets, is_key[:, None] & is_feature, 0.0)
            scores = tl.dot(query, tl.trans(key), input_precision="ieee") * scale
            is_visible = key_positions[None, :] <= (first_position + token_offsets)[:, None]
            scores = tl.where(is_visible, scores, float("-inf"))
            new_max_score = tl.maximum(max_score, tl.max(scores, 1))
            decay, weights = tl.exp(max_score - new_max_score), tl.exp(scores - new_max_score[:, None])
            weight_sum = weight_sum * decay + tl.sum(weights, 1)
            output = output * decay[:, None] + tl.dot(weights.to(value.dtype), value, input_precision="ieee")
            max_score = new_max_score

        weight_sum = tl.maximum(weight_sum, 1e-30)
        rows = (tokens * KV_HEAD_COUNT * GROUP_SIZE + heads) * SPLIT_COUNT + split
        output_offsets = rows[:, None] * HEAD_SIZE + features[None, :]
        tl.store(outputs + output_offsets, output / weight_sum[:, None], is_query[:, None] & is_feature)
        if SPLIT_COUNT > 1:
            tl.store(log_sums + rows, max_score + tl.log(weight_sum), is_query)


@triton.jit
def _merge_splits(
    partial_outputs, log_sums, outputs, HEAD_SIZE: tl.constexpr, SPLIT_COUNT: tl.constexpr, TILE_FEATURES: tl.constexpr
):
    """One program averages the splits of one head of one token, each weighted by its softmax denominator."""
    row, features = tl.program_id(0), tl.arange(0, TILE_FEATURES)
    splits = row * SPLIT_COUNT + tl.arange(0, SPLIT_COUNT)
    log_sum = tl.load(log_sums + splits)
    weights = tl.exp(log_sum - tl.max(log_sum, 0))
    parts = tl.load(partial_outputs + splits[:, None] * HEAD_SIZE + features[None, :], features[None, :] < HEAD_SIZE)
    merged = tl.sum(parts * weights[:, None], 0) / tl.sum(weights, 0)
    tl.store(outputs + row * HEAD_SIZE + features, merged, features < HEAD_SIZE)


def attend_to_paths(queries: Tensor, keys: Tensor, values: Tensor, batch: AttentionBatch, scale: float) -> Tensor:
    """Compute attention for all tokens of `batch`, whose own keys and values are already in the pool.

    Args:
        queries: Of shape (token_count, head_count, head_size), contiguous in the last dimension.
        keys: The pool, contiguous, of shape (slot_count, kv_head_count, head_size). `values` has the same shape.
        scale: The factor of each dot product, before the softmax.
    Returns:
        A contiguous tensor with the shape of `queries`.
    """
    (token_count, head_count, head_size), kv_head_count = queries.shape, keys.shape[1]
    group_size = head_count // kv_head_count
    tile_features = max(MIN_TILE_SIZE, triton.next_power_of_2(head_size))
    tile_queries = max(PREFILL_TILE_QUERIES if batch.is_prefill else MIN_TILE_SIZE, triton.next_power_of_2(group_size))
    tile_keys = max(MIN_TILE_SIZE, min(PREFILL_TILE_QUERIES, KEY_TILE_BYTES // (tile_features * keys.itemsize)))
    programs_per_path = max(1, TARGET_PROGRAM_COUNT // (token_count * kv_head_count))
    split_count = 1 if batch.is_prefill else min(MAX_SPLIT_COUNT, triton.next_power_of_2(programs_per_path))
    outputs = partial_outputs = log_sums = queries.new_empty(queries.shape)
    if split_count > 1:
        log_sums = queries.new_empty((token_count, head_count, split_count), dtype=torch.float32)
        partial_outputs = log_sums.new_empty((*log_sums.shape, head_size))
    sizes = {"HEAD_SIZE": head_size, "SPLIT_COUNT": split_count, "TILE_FEATURES": tile_features}
    _attend_to_paths[token_count, kv_head_count, split_count](
        *(queries, keys, values, partial_outputs, log_sums),
        *(batch.paths, batch.positions, batch.path_starts, batch.run_offsets, batch.run_lengths),
        *(scale, queries.stride(0), queries.stride(1)),
        **sizes,
        KV_HEAD_COUNT=kv_head_count,
        GROUP_SIZE=group_size,
        TILE_QUERIES=tile_queries,
        TILE_KEYS=tile_keys,
        num_stages=2,
    )
    if split_count > 1:
        _merge_splits[token_count * head_count,](partial_outputs, log_sums, outputs, **sizes)
    return outputs

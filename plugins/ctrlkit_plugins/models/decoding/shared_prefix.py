"""Decodes many completions over one KV cache of the text that their prompts share."""

from collections.abc import Hashable, Iterator, Mapping, Sequence

from torch import Tensor

from ctrlkit_plugins.models.decoding.decoder import Decoder
from ctrlkit_plugins.models.decoding.model_runner import ModelRunner
from ctrlkit_plugins.models.decoding.prefix_trie import PrefixTrie
from ctrlkit_plugins.models.decoding.sampler import sample_next_tokens
from ctrlkit_plugins.models.decoding.sequence import SequenceState


class SharedPrefixDecoder(Decoder[PrefixTrie]):
    """Decodes all sequences of all documents as one batch."""

    def __init__(self, runner: ModelRunner) -> None:
        super().__init__(PrefixTrie)
        self.runner = runner

    def clear_caches(self) -> None:
        super().clear_caches()
        self.runner.retain_caches(())

    def _decode_groups(self, groups: Mapping[Hashable, Sequence[SequenceState]]) -> None:
        self.runner.retain_caches(set(self.caches.values()))
        by_trie = {self.caches[key]: sequences for key, sequences in groups.items()}
        allocations = {
            trie: trie.allocate_prompt_slots([s.prompt for s in sequences], [s.max_new_tokens for s in sequences])
            for trie, sequences in by_trie.items()
        }
        self.runner.start_batch(allocations)
        prefill_tokens = {trie: allocation.prefill_tokens for trie, allocation in allocations.items()}
        while unfinished := [s for sequences in by_trie.values() for s in sequences if not s.finish]:
            last_tokens = {trie: trie.append_tokens(_get_last_tokens(sequences)) for trie, sequences in by_trie.items()}
            sample_next_tokens(unfinished, self.runner.compute_logits(prefill_tokens, last_tokens))
            prefill_tokens = {}


def _get_last_tokens(sequences: Sequence[SequenceState]) -> dict[int, tuple[int, int]]:
    """Return the id and position of the last token of each unfinished row."""
    return {
        row: ((sequence.tokens or sequence.prompt)[-1], len(sequence.prompt) + len(sequence.tokens) - 1)
        for row, sequence in enumerate(sequences)
        if not sequence.finish
    }


def force_tokens(runner: ModelRunner, sequences: Sequence[Sequence[int]], step_count: int) -> Iterator[Tensor]:
    """Feed the last `step_count` tokens of each sequence as decoding steps, and yield the logits of each step."""
    trie, prompts = PrefixTrie(), [sequence[: len(sequence) - step_count + 1] for sequence in sequences]
    allocation = trie.allocate_prompt_slots(prompts, [step_count] * len(prompts))
    runner.start_batch({trie: allocation})
    for step in range(step_count):
        positions = [len(prompt) - 1 + step for prompt in prompts]
        last_tokens = trie.append_tokens({row: (sequences[row][i], i) for row, i in enumerate(positions)})
        yield runner.compute_logits({} if step else {trie: allocation.prefill_tokens}, {trie: last_tokens})

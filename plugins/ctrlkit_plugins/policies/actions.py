"""The actions that the policies `write` and `draft` share. An action's `repr` is hashed into its move's seed."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from ctrlkit import Action

DROP = "drop what failed"


class Candidate(NamedTuple):
    """The action of requesting a completion. Candidate 0 is decoded greedily, and the others are sampled."""

    sample_index: int

    def __repr__(self) -> str:
        return f"Attempt(number={self.sample_index})"  # Pinned: changing it changes every seed.

    def __str__(self) -> str:
        return f"sample {self.sample_index}" if self.sample_index else "likeliest"


def build_candidate_weights(sample_indices: Iterable[int]) -> dict[Action, float]:
    return {Candidate(index): 1.0 if index else 2.0 for index in sample_indices}


def normalize_priors(weights: Mapping[Action, float]) -> dict[Action, float]:
    total = sum(weights.values())
    return {action: weight / total for action, weight in weights.items()}

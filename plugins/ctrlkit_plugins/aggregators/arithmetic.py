"""Sums, products and means."""

import math
from collections.abc import Sequence
from statistics import fmean

import attrs
from attrs.validators import deep_iterable, ge

from ctrlkit import Aggregator, Reward, option


@attrs.define
class Sum(Aggregator):
    """The sum."""

    @property
    def normalized(self) -> bool:
        return False

    def combine(self, values: Sequence[float]) -> float:
        return math.fsum(values)


@attrs.define
class Product(Aggregator):
    """The product."""

    def combine(self, values: Sequence[float]) -> float:
        return math.prod(values)


@attrs.define
class Weighted(Aggregator):
    """A weighted mean. With `decay`, the weight of the k-th value from the last is scaled by exp(-decay * k)."""

    weights: list[float] = option(attrs.Factory(list), "one for each reward; equal by default", deep_iterable(ge(0)))
    decay: float = option(0.0, "the rate at which the weights of earlier values fall", ge(0))

    def check(self, inputs: Sequence[Reward]) -> None:
        if self.weights and (len(self.weights) != len(self.rewards) or not any(self.weights)):
            raise ValueError(f"'weights' needs one number for each of the {len(self.rewards)} 'rewards', not all 0")

    def combine(self, values: Sequence[float]) -> float:
        base_weights = self.weights or [1.0] * len(values)
        weights = [weight * math.exp(-self.decay * age) for age, weight in enumerate(reversed(base_weights))]
        return fmean(values[::-1], weights)


class NormalizedAggregator(Aggregator):
    """An aggregator that compares its inputs, and so requires each to score from 0 to 1."""

    def check(self, inputs: Sequence[Reward]) -> None:
        if unnormalized := [f"'{reward.name}'" for reward in inputs if not reward.normalized]:
            raise ValueError(
                f"'{self.name}' needs scores between 0 and 1, which {' and '.join(unnormalized)} cannot promise. "
                "Use 'weighted' or 'sum', or combine the attributes with 'each_target'"
            )


@attrs.define
class Geometric(NormalizedAggregator):
    """The geometric mean, which favours balance."""

    def combine(self, values: Sequence[float]) -> float:
        if min(values) < 0:
            raise ValueError(f"a geometric mean cannot take the negative score {min(values)}")
        return math.prod(math.pow(value, 1 / len(values)) for value in values)


@attrs.define
class Min(NormalizedAggregator):
    """The minimum."""

    def combine(self, values: Sequence[float]) -> float:
        return min(values)

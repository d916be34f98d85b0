"""Scores a draft by its probability under the policy."""

import math
from statistics import fmean

import attrs

from ctrlkit import Draft, Reward


@attrs.define
class Likelihood(Reward):
    """The geometric mean of a draft's token probabilities or, if those are unknown, of its actions' priors."""

    def score(self, draft: Draft) -> float:
        probabilities = [sentence.likelihood for sentence in draft.sentences if sentence.likelihood] or [
            step.prior for step in draft.path if step.parent and step.sentences != step.parent.sentences
        ]
        return math.exp(fmean(map(math.log, probabilities))) if probabilities and draft.sentences else 0.0

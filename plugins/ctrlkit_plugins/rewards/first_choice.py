"""Scores a draft's agreement with its policy's priors."""

from statistics import fmean

import attrs

from ctrlkit import Draft, Reward


@attrs.define
class FirstChoice(Reward):
    """The share of a draft's sentences that came from the policy's highest-prior action.

    Greedy decoding covers the main points, whereas the other rewards favour a safe sentence, often a copied detail.
    This reward offsets that bias.
    """

    def score(self, draft: Draft) -> float:
        final_sentences = set(draft.sentences)
        steps = [d for d in draft.path if d.parent and (final_sentences & set(d.sentences)) - set(d.parent.sentences)]
        return fmean([step.first_choice for step in steps] or [0])

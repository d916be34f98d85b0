"""Penalizes missed targets, in complete and partial drafts."""

import math
from collections.abc import Sequence

import attrs
from attrs.validators import ge

from ctrlkit import Alignment, Attribute, Draft, Reward, option
from ctrlkit.toolkit import Goal
from ctrlkit_plugins.text.counting import count_draft_words
from ctrlkit_plugins.text.word_budget import compute_expected_words, compute_word_budget, is_budget_exhausted


@attrs.define
class WithinTargets(Reward):
    """Penalizes each target's deviation, in tolerances. The penalty is logarithmic, so no target dominates."""

    weight: float = option(0.5, "the penalty for missing by about two tolerances", ge(0))
    precision: float = option(0.5, "the weight of a deviation inside the tolerance", ge(0))
    skip: list[str] = option(attrs.Factory(list), "the attributes that other rewards score")
    miss_cost: float = option(0.25, "the fixed cost of missing an approximate target", ge(0))
    bound_miss_cost: float = option(1.0, "the fixed cost of missing a bound or an exact target", ge(0))
    term_cost: float = option(3.0, "the cost of each term at fault, as in include and exclude", ge(0))
    shortfall_cost: float = option(2.0, "the cost of ending early, per unused share of the word budget", ge(0))
    progress_exponent: float = option(2.0, "a partial draft's cost scales with this power of its progress", ge(0))

    @property
    def normalized(self) -> bool:
        return False

    def score_batch(self, drafts: Sequence[Draft]) -> list[float]:
        costs = {draft: 0.0 if draft.partial else self._compute_shortfall_cost(draft) for draft in drafts}
        attributes = {name: goal.attribute for draft in drafts for name, goal in draft.task.goals.items()}
        for name, attribute in attributes.items():
            if isinstance(attribute, Alignment) and type(attribute).relevance is not Attribute.relevance:
                continue  # It acts through evidence selection.
            targeted = [draft for draft in drafts if name in draft.task.goals and name not in self.skip]
            for draft, value in zip(targeted, attribute.values(targeted), strict=True):
                costs[draft] += self._compute_goal_cost(draft, draft.task.goals[name], value)
        return [-self.weight * costs[draft] for draft in drafts]

    def _compute_shortfall_cost(self, draft: Draft) -> float:
        """Penalize ending far below a maximum length, which misses no target."""
        return self.shortfall_cost * max(0.0, compute_word_budget(draft).least) / compute_expected_words(draft.task)

    def _compute_goal_cost(self, draft: Draft, goal: Goal, value: float) -> float:
        attribute, target, _ = goal
        if not target.bounded:
            return 1 - attribute.closeness(target, value)
        if target.terms:
            return self.term_cost * target.deviation(value)
        deviation = target.deviation(attribute.estimate(draft, value) if draft.partial else value)
        inside = min(deviation, target.tolerance)
        outside = deviation - inside
        cost = math.log1p((self.precision * inside + outside) / (target.tolerance or attribute.tolerance or 1))
        if outside:
            cost += self.miss_cost if target.tolerance else self.bound_miss_cost
        if not draft.partial or is_budget_exhausted(draft, compute_word_budget(draft)):
            return cost
        # Later sentences can still correct a partial draft's deviation.
        progress = min(1.0, count_draft_words(draft) / compute_expected_words(draft.task))
        return math.pow(progress, self.progress_exponent) * cost

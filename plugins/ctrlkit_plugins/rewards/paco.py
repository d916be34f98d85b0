"""The two terms of PACO's local reward, and its heuristic value."""

from collections.abc import Sequence
from statistics import fmean

import attrs
from attrs.validators import ge, gt

from ctrlkit import Alignment, Backbone, Draft, Message, Request, Reward, option
from ctrlkit.toolkit import measure
from ctrlkit_plugins.text.requests import MAX_ANSWER_TOKENS
from ctrlkit_plugins.text.templates import build_placeholder_validator, render_template


@attrs.define
class InverseDeviation(Reward):
    """alpha / (mean deviation + epsilon), over the numeric targets."""

    alpha: float = option(1.0, "the weight of this term", ge(0))
    epsilon: float = option(1.0, "keeps the score finite at a deviation of 0", gt(0))

    @property
    def normalized(self) -> bool:
        return self.alpha <= self.epsilon

    def score_batch(self, drafts: Sequence[Draft]) -> list[float]:
        measure(drafts, bounded_only=True)
        return [
            self.alpha / (fmean(_compute_deviations(draft) or [0]) + self.epsilon) if draft.sentences else 0.0
            for draft in drafts
        ]


def _compute_deviations(draft: Draft) -> list[float]:
    return [
        target.deviation(attribute.estimate(draft, draft.measures[name]) if draft.partial else draft.measures[name])
        for name, (attribute, target, _) in draft.task.goals.items()
        if not isinstance(attribute, Alignment)
    ]


@attrs.define
class MeanAlignment(Reward):
    """mean alignment / beta, over the targets to be maximized, such as topic and speaker."""

    beta: float = option(1.0, "the inverse weight of this term", gt(0))

    @property
    def normalized(self) -> bool:
        return self.beta >= 1

    def score_batch(self, drafts: Sequence[Draft]) -> list[float]:
        measure(drafts)
        alignments = [
            [d.measures[n] for n, goal in d.task.goals.items() if isinstance(goal.attribute, Alignment)] for d in drafts
        ]
        return [fmean(values or [0]) / self.beta for values in alignments]


@attrs.define
class Heuristic(Reward):
    """The model's own probability that a summary can still be revised to meet every target."""

    backbone: Backbone = option(attrs.NOTHING, "by default, the recipe's")
    prompt: str = option(
        "$document\n\nA summary of the text above:\n$summary\n\nIts requirements: $targets\n"
        "Can further edits make the summary meet all of them? Answer Yes or No.",
        "the question to the model",
        build_placeholder_validator("document", "summary", "targets", required="summary"),
    )

    def score_batch(self, drafts: Sequence[Draft]) -> list[float]:
        measure(drafts)
        completions = self.backbone.generate([(draft.task, self._build_request(draft)) for draft in drafts])
        return [completion.probabilities[0] if completion.probabilities else 0.0 for completion in completions]

    def _build_request(self, draft: Draft) -> Request:
        targets = " ".join(
            goal.attribute.instruction(goal.target, draft.measures[n]) for n, goal in draft.task.goals.items()
        )
        prompt = render_template(self.prompt, document=draft.task.document.text, summary=draft.text, targets=targets)
        return Request((Message("user", prompt),), max_tokens=MAX_ANSWER_TOKENS, choices=("Yes", "No"))

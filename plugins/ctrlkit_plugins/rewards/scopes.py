"""Wrappers that set the scope of a reward: sentences, final drafts, a path, or every target."""

from collections.abc import Sequence

import attrs

from ctrlkit import Aggregator, Draft, Reward, Sentence, Task, option, remembered, sentences
from ctrlkit.toolkit import measure
from ctrlkit_plugins.aggregators.arithmetic import Weighted


@attrs.define
class PerSentence(Reward):
    """Sums a reward over sentences. Each is a draft of its own, whose reference is the sentence with its index."""

    reward: Reward = option(attrs.NOTHING, "the reward of one sentence")

    @property
    def normalized(self) -> bool:
        return False

    def score_batch(self, drafts: Sequence[Draft]) -> list[float]:
        groups = [
            [_get_sentence_draft(s, _get_sentence_task(index, draft.task)) for index, s in enumerate(draft.sentences)]
            for draft in drafts
        ]
        # One batch scores them all, and the calls below read the cached scores.
        self.reward(list(dict.fromkeys(sentence_draft for group in groups for sentence_draft in group)))
        return [sum(self.reward(group)) for group in groups]


@remembered
def _get_sentence_task(sentence_index: int, task: Task) -> Task:
    """Return the task with one sentence of its reference, or an empty one if `sentence_index` is past its end."""
    if not task.reference:
        return task
    return attrs.evolve(task, reference="".join(sentences(task.reference)[sentence_index : sentence_index + 1]))


@remembered
def _get_sentence_draft(sentence: Sentence, task: Task) -> Draft:
    """Memoized, so that a sentence which several drafts share is scored once."""
    return Draft(task, (sentence,))


@attrs.define
class OnStop(Reward):
    """Scores final drafts only; all others get 0."""

    reward: Reward = option(attrs.NOTHING, "the reward of a final draft")

    @property
    def normalized(self) -> bool:
        return self.reward.normalized

    def score_batch(self, drafts: Sequence[Draft]) -> list[float]:
        scores = iter(self.reward([draft for draft in drafts if draft.final]))
        return [next(scores) if draft.final else 0.0 for draft in drafts]


@attrs.define
class AlongPath(Reward):
    """Aggregates a reward over a draft and its ancestors, oldest first."""

    reward: Reward = option(attrs.NOTHING, "the reward of each draft on the path")
    aggregator: Aggregator = option(attrs.Factory(lambda: Weighted(decay=0.5)), "by default, weighted with decay 0.5")

    def __attrs_post_init__(self) -> None:
        self.aggregator.check([self.reward])

    @property
    def normalized(self) -> bool:
        return self.reward.normalized and self.aggregator.normalized

    def score_batch(self, drafts: Sequence[Draft]) -> list[float]:
        self.reward(drafts)
        return [self.aggregator.combine(self.reward(draft.path)) for draft in drafts]


@attrs.define
class EachTarget(Reward):
    """Aggregates the scores, each from 0 to 1, of the attributes that have a target."""

    aggregator: Aggregator = option(attrs.Factory(Weighted), "by default, the mean")

    def __attrs_post_init__(self) -> None:
        self.aggregator.check([])

    @property
    def normalized(self) -> bool:
        return self.aggregator.normalized

    def score_batch(self, drafts: Sequence[Draft]) -> list[float]:
        measure(drafts)
        scores = [[goal.attribute([draft])[0] for goal in draft.task.goals.values()] for draft in drafts]
        return [self.aggregator.combine(values) if values else 1.0 for values in scores]

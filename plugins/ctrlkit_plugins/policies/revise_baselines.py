"""The variants of the policy `revise` that serve as PACO's baselines."""

import re
from collections.abc import Sequence

import attrs
from attrs.validators import gt

from ctrlkit import Action, Draft, Message, Move, Request, Task, option
from ctrlkit.toolkit import Nudge, measure
from ctrlkit_plugins.policies.revise import ChatState, Revise, list_adjustments
from ctrlkit_plugins.policies.revising.prompts import describe_changes
from ctrlkit_plugins.text.templates import render_template


@attrs.define
class ReviseJointly(Revise):
    """The joint-iterative baseline: each revision adjusts every attribute."""

    def _list_actions(self, draft: Draft) -> Sequence[Action]:
        return ["all"] if draft.task.goals else []

    def _list_adjusted_names(self, move: Move) -> list[str]:
        return list(move.draft.task.goals)


@attrs.define
class PlanImplicitly(ReviseJointly):
    """Implicit self-planning: the model is told to choose an order, and to make every change in one completion."""

    def _render_revision_prompt(self, draft: Draft, adjusted_names: list[str]) -> str:
        return render_template(self.prompts.think, change=describe_changes(draft, adjusted_names), keep="")


@attrs.define
class PlanExplicitly(Revise):
    """Explicit self-planning: the model lists the attributes to adjust, and its list is followed in order."""

    max_plan_tokens: int = option(48, "the token limit of the list", gt(0))

    def start(self, tasks: Sequence[Task]) -> list[Draft]:
        drafts = super().start(tasks)
        measure(drafts)
        targeted = [draft for draft in drafts if draft.task.goals]
        completions = self.backbone.generate([(draft.task, self._build_plan_request(draft)) for draft in targeted])
        for draft, completion in zip(targeted, completions, strict=True):
            actions_by_label = {action.label: action for action in list_adjustments(draft.task)}
            labels = re.findall("|".join(map(re.escape, actions_by_label)), completion.text.casefold())
            draft.state = attrs.evolve(draft.state, plan=tuple(actions_by_label[label] for label in labels))
        return drafts

    def _build_plan_request(self, draft: Draft) -> Request:
        labels = ", ".join(action.label for action in list_adjustments(draft.task))
        change = describe_changes(draft, list(draft.task.goals))
        message = Message("user", render_template(self.prompts.plan, change=change, names=labels))
        return Request((*draft.state.messages, message), max_tokens=self.max_plan_tokens, opening="1. Adjust the")

    def _list_actions(self, draft: Draft) -> Sequence[Action]:
        return list(draft.state.plan[:1])


@attrs.define
class Resample(Revise):
    """For best-of-N: each move samples the first prompt again, with no history and no logit bias."""

    def _list_actions(self, draft: Draft) -> Sequence[Action]:
        return [] if draft.parent else ["sample"]

    def _advance_state(self, move: Move) -> ChatState:
        return self._create_state(move.draft.task)

    def _build_nudges(self, move: Move, state: ChatState) -> tuple[Nudge, ...]:
        return ()

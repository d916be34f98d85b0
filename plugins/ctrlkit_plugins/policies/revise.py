"""PACO's policy, in which every draft is a whole summary and every move adjusts one attribute."""

import math
import random
from collections.abc import Mapping, Sequence

import attrs
from attrs.validators import ge, gt, le, lt, optional

from ctrlkit import (
    Action,
    Backbone,
    Completion,
    DocumentError,
    Draft,
    Message,
    Move,
    Policy,
    Request,
    Sentence,
    Task,
    option,
)
from ctrlkit.toolkit import Nudge, derive_seed, measure, show
from ctrlkit_plugins.policies.completion_parsing import extract_complete_sentences
from ctrlkit_plugins.policies.revising.config import CopyControl, DecodingConfig
from ctrlkit_plugins.policies.revising.prompts import PromptTemplates, describe_changes, describe_targets
from ctrlkit_plugins.policies.revising.refusals import RefusalCheck
from ctrlkit_plugins.text.templates import render_template
from ctrlkit_plugins.text.word_budget import compute_expected_words, get_length_goals


@attrs.frozen(repr=False)
class Adjust:
    """The action of adjusting one target. Its `repr` feeds its seed, so it is `label`, which survives a renaming."""

    name: str
    label: str

    def __repr__(self) -> str:
        return repr(self.label)

    def __str__(self) -> str:
        return self.name


def list_adjustments(task: Task) -> list[Adjust]:
    return [Adjust(name, goal.attribute.label or name) for name, goal in task.goals.items()]


@attrs.frozen
class ChatState:
    """A draft's state: the messages that produced it, its scale of `source_bias`, and any planned actions."""

    messages: tuple[Message, ...]
    copy_scale: float
    plan: tuple[Adjust, ...] = ()


@attrs.define
class Revise(Policy):
    """PACO: prompt with all targets, then prompt again, with the history, to adjust one attribute."""

    backbone: Backbone = option(attrs.NOTHING, "by default, the recipe's")
    prompts: PromptTemplates = option(attrs.Factory(PromptTemplates), "prompt templates and assistant prefixes")
    depth: int = option(5, "the maximum revision count along a path", ge(0))
    history: int | None = option(None, "earlier summaries in a revision's prompt; by default, all", optional(gt(0)))
    max_kept_share: float = option(
        0.0, "a revision continues a prefix of its parent, whose share of the words is uniform up to this", ge(0), lt(1)
    )
    prior_smoothing: float | None = option(
        None, "if set, an action's prior is proportional to this plus its attribute's shortfall", optional(gt(0))
    )
    temperature: float = option(0.5, "of revisions; the first summary is greedy", ge(0))
    top_p: float = option(0.9, "of revisions", gt(0), le(1))
    repeat_penalty: float = option(3.0, "the logit penalty of a token that would copy an earlier summary", ge(0))
    source_bias: float = option(2.0, "the logit bias of a token that copies the source, before copy_control", ge(0))
    early_end_penalty: float = option(4.0, "the logit penalty of ending a revision below the target length", ge(0))
    stop_at_length: bool = option(True, "end a completion with the sentence that comes nearest the target length")
    copy_control: CopyControl = option(attrs.Factory(CopyControl), "how adjustments scale source_bias")
    decoding: DecodingConfig = option(attrs.Factory(DecodingConfig), "token limits, and retries of the first prompt")
    refusal_check: RefusalCheck = option(attrs.Factory(RefusalCheck), "detects refusals that a backbone does not mark")
    _reported_options: set[str] = attrs.field(init=False, factory=set, eq=False, repr=False)

    def start(self, tasks: Sequence[Task]) -> list[Draft]:
        drafts: dict[Task, Draft] = {}
        pending = list(tasks)
        # A completion may exceed its token limit, or a maximum length, without ending a sentence.
        for retry_count in range(self.decoding.max_retries + 1):
            states = [self._create_state(task, self.prompts.retry if retry_count else "") for task in pending]
            requests = [(task, self._build_request(task, state)) for task, state in zip(pending, states, strict=True)]
            if retry_count:
                temperature = self.decoding.retry_temperature
                requests = [
                    (task, attrs.evolve(request, temperature=temperature, seed=derive_seed(task.seed, retry_count - 1)))
                    for task, request in requests
                ]
            for task, state, completion in zip(pending, states, self._generate_summaries(requests), strict=True):
                _validate_first_completion(completion)
                drafts[task] = self._parse_draft(task, state, completion)
            pending = [t for t in pending if not drafts[t].sentences and t.usage.generations < (t.budget or math.inf)]
        return [drafts[task] for task in tasks]

    def actions(self, drafts: Sequence[Draft]) -> Sequence[Mapping[Action, float]]:
        if self.prior_smoothing:
            measure(drafts)
        return [self._compute_priors(draft) if len(draft.path) <= self.depth else {} for draft in drafts]

    def apply(self, moves: Sequence[Move]) -> list[Draft]:
        measure([move.draft for move in moves])
        tasks, states = [move.draft.task for move in moves], [self._advance_state(move) for move in moves]
        requests = zip(tasks, map(self._build_revision_request, moves, states), strict=True)
        drafts = map(self._parse_draft, tasks, states, self._generate_summaries(list(requests)))
        # A revision with no usable sentence leaves the summary unchanged.
        return [
            draft if draft.sentences else Draft(draft.task, move.draft.sentences, state=move.draft.state)
            for draft, move in zip(drafts, moves, strict=True)
        ]

    def finish(self, drafts: Sequence[Draft]) -> list[Draft]:
        if not all(draft.sentences for draft in drafts):
            raise DocumentError("the model's completion has no whole sentence within the target length")
        return list(drafts)

    def build_first_messages(self, task: Task, suffix: str = "") -> tuple[Message, ...]:
        """Return the messages that request a summary with all of the task's targets, followed by `suffix`."""
        targets = describe_targets(task, list(task.goals))
        prompt = render_template(self.prompts.first, document=task.document.text, targets=targets)
        system_messages = [Message("system", self.prompts.system)] if self.prompts.system else []
        return *system_messages, Message("user", f"{prompt} {suffix}" if suffix else prompt)

    def _list_actions(self, draft: Draft) -> Sequence[Action]:
        return list_adjustments(draft.task)

    def _list_adjusted_names(self, move: Move) -> list[str]:
        return [str(move.action)]

    def _compute_priors(self, draft: Draft) -> dict[Action, float]:
        """An attribute's shortfall is 1 minus its `closeness` to the target, so it is on one scale for all of them."""
        weights = dict.fromkeys(self._list_actions(draft), 1.0)
        for action in weights:
            if self.prior_smoothing and isinstance(action, Adjust):
                attribute, target, _ = draft.task.goals[action.name]
                weights[action] = self.prior_smoothing + 1 - attribute.closeness(target, draft.measures[action.name])
        total_weight = math.fsum(weights.values())
        return {action: weight / total_weight for action, weight in weights.items()}

    def _render_revision_prompt(self, draft: Draft, adjusted_names: list[str]) -> str:
        kept_names = [
            name
            for name, goal in draft.task.goals.items()
            if name not in adjusted_names and goal.target.met(draft.measures[name]) is not False
        ]
        change, keep = describe_changes(draft, adjusted_names), describe_targets(draft.task, kept_names)
        return render_template(self.prompts.revise, change=change, keep=keep)

    def _create_state(self, task: Task, suffix: str = "") -> ChatState:
        return ChatState(self.build_first_messages(task, suffix), self.copy_control.neutral_scale)

    def _advance_state(self, move: Move) -> ChatState:
        """Return the state whose last message requests `move`."""
        draft, names = move.draft, self._list_adjusted_names(move)
        messages = [*draft.state.messages, Message("user", self._render_revision_prompt(draft, names))]
        if self.history:
            first_summary_index = [message.role for message in messages].index("assistant")
            del messages[first_summary_index : -2 * self.history]
        copy_deficit = sum(draft.task.goals[name].attribute.copying(draft) for name in names)
        copy_scale = self.copy_control.update_scale(draft.state.copy_scale, copy_deficit)
        return ChatState(tuple(messages), copy_scale, draft.state.plan[1:])

    def _build_request(self, task: Task, state: ChatState) -> Request:
        target_words = compute_expected_words(task) if get_length_goals(task) else None
        return Request(
            state.messages,
            max_tokens=self.decoding.compute_max_tokens(task.document, target_words),
            opening=self.prompts.render_assistant_prefix(task),
            enough_words=round(target_words) if target_words and self.stop_at_length else None,
        )

    def _build_revision_request(self, move: Move, state: ChatState) -> Request:
        request = self._build_request(move.draft.task, state)
        return attrs.evolve(
            request,
            temperature=self.temperature,
            top_p=self.top_p,
            seed=move.seed,
            opening=max(request.opening, self._sample_kept_prefix(move), key=len),
            nudges=self._build_nudges(move, state),
        )

    def _sample_kept_prefix(self, move: Move) -> str:
        """Return the first words of the parent summary. Keeping them keeps a child's measures near its parent's."""
        capabilities = self.backbone.get_capabilities()
        # Without `repeat_penalty`, which needs a logits processor, the model would continue with the parent's text.
        if not (capabilities.assistant_prefix and capabilities.logits_processor):
            return ""
        parent_words = [word for sentence in move.draft.sentences for word in sentence.text.split()]
        # The sampler draws from `move.seed` itself, so this draw needs another seed to be independent.
        kept_share = random.Random(derive_seed(move.seed)).uniform(0, self.max_kept_share)
        word_count = min(len(parent_words), compute_expected_words(move.draft.task))
        return " ".join(parent_words[: int(kept_share * word_count)])

    def _build_nudges(self, move: Move, state: ChatState) -> tuple[Nudge, ...]:
        """Without these logit biases, a small model responds to any revision prompt with a copy of its last summary."""
        task, capabilities = move.draft.task, self.backbone.get_capabilities()
        # Where `repeat_penalty` is not applied, no part of `source_bias` has to offset it.
        unused_scale = 0.0 if capabilities.logits_processor else self.copy_control.neutral_scale
        bias = self.source_bias * (state.copy_scale - unused_scale)
        has_end_penalty = self.stop_at_length and bool(get_length_goals(task))
        named_nudges = [
            ("repeat_penalty", Nudge(" ".join(draft.text for draft in move.draft.path), 2, -self.repeat_penalty)),
            ("source_bias", Nudge(task.document.text, 0, self.copy_control.token_share * bias)),
            ("source_bias for phrases", Nudge(task.document.text, 2, bias)),
            ("early_end_penalty", Nudge("", 0, -self.early_end_penalty * has_end_penalty)),
        ]
        nudges = []
        for option_name, nudge in named_nudges:
            if nudge.bias and (capabilities.logits_processor or (capabilities.logit_bias and not nudge.context)):
                nudges.append(nudge)
            elif nudge.bias and option_name not in self._reported_options:
                self._reported_options.add(option_name)
                show(f"The backbone '{self.backbone.name}' cannot apply policy.{option_name}, so it has no effect")
        return tuple(nudges)

    def _generate_summaries(self, requests: Sequence[tuple[Task, Request]]) -> list[Completion]:
        return self.refusal_check.mark_refusals(self.backbone, requests, self.backbone.generate(requests))

    def _parse_draft(self, task: Task, state: ChatState, completion: Completion) -> Draft:
        """Return the completion's longest allowed prefix of sentences or, with `stop_at_length`, the nearest one."""
        sentences = tuple(map(Sentence, extract_complete_sentences(completion, task.document)))
        goals = get_length_goals(task).values()
        prefixes = (Draft(task, sentences[:count]) for count in range(len(sentences), 0, -1))
        candidates = [draft for draft in prefixes if all(goal.attribute.allows(draft) for goal in goals)]
        if self.stop_at_length:
            candidates.sort(key=lambda d: sum(goal.target.deviation(goal.attribute.measure(d)) for goal in goals))
        draft = candidates[0] if candidates else Draft(task)
        messages = (*state.messages, Message("assistant", draft.text or completion.text))
        draft.state = attrs.evolve(state, messages=messages)
        return draft


def _validate_first_completion(completion: Completion) -> None:
    if completion.finish == "overflow":
        raise DocumentError("the document does not fit in the model's context; the 'default' recipe takes any length")
    if completion.finish == "refused":
        raise DocumentError("the model refused to summarize this document")

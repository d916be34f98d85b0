"""The component kind that produces a summary's list items."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

from ctrlkit import Backbone, Component, Draft, Sentence, Target, TargetError, Task
from ctrlkit.toolkit import Span
from ctrlkit_plugins.citing.layouts import ANSWER_FORM, Section
from ctrlkit_plugins.rankers.focus import Focus
from ctrlkit_plugins.text.word_budget import compute_word_budget, get_length_goals, is_allowed


class Form(Component, ABC):
    """Produces the items of a structured summary. An attribute requests it by returning its name from `form`."""

    kind = "form"
    has_prose: ClassVar[bool] = True
    """Whether the policy adds prose to the items."""
    is_exclusive: ClassVar[bool] = False
    """Whether it defines the layout of the whole summary. At most one such form may apply to a task."""
    max_item_share: ClassVar[float] = 0.7
    """The share of a length target that the items may use. The rest is reserved for the prose."""

    def applies(self, task: Task) -> bool:
        """Whether the form is used for `task`. By default, one of the task's targets must request it by name."""
        return self.name in get_form_targets(task)

    @abstractmethod
    def items(self, task: Task, focus: Focus, backbone: Backbone | None) -> list[Sentence]:
        """Produce the items, in order. Any that would violate a hard limit are then dropped.

        Args:
            focus: The score of each source sentence for this task.
            backbone: The language model. If it is None, the items must be quotations.

        Returns:
            Sentences with `is_item`, `spans` and `support` set.

        Raises:
            DocumentError: The form does not apply to this document.
        """

    def build_sections(self, task: Task) -> list[Section]:
        """Return the sections that the model fills under the policy `draft`. If there are none, `items` is used."""
        return []

    def disputed(self, items: Sequence[Sentence]) -> set[Span]:
        """Return the spans of the source sentences that the prose must not use, given this form's `items`."""
        return set()


class FormOutput(NamedTuple):
    items: tuple[Sentence, ...]
    focus: Focus
    """The focus for the prose, in which disputed sentences score 0."""
    has_prose: bool


def get_form_targets(task: Task) -> dict[str, Target]:
    """Return the targets that request a form, by the form's name."""
    return {name: target for attribute, target, _ in task.goals.values() if (name := attribute.form(target))}


def is_question(task: Task) -> bool:
    return ANSWER_FORM in get_form_targets(task)


def has_form(forms: Sequence[Form], name: str) -> bool:
    return name == ANSWER_FORM or any(form.name == name for form in forms)


def select_forms(forms: Sequence[Form], task: Task) -> list[Form]:
    """Return the forms that apply to `task`. Raise TargetError if more than one of them is exclusive."""
    selected = [form for form in forms if form.applies(task)]
    if len(names := [form.name for form in selected if form.is_exclusive]) > 1:
        raise TargetError(f"conflicting targets: {' and '.join(names)} each define the summary's sections")
    return selected


def collect_form_items(forms: Sequence[Form], task: Task, focus: Focus, backbone: Backbone | None) -> FormOutput:
    """Collect the items of each form that applies to `task`, and drop those that do not fit its targets."""
    forms = select_forms(forms, task)
    has_prose = all(form.has_prose for form in forms)
    kept, item_count, disputed_spans = list[Sentence](), 0, set[Span]()
    for form in forms:
        items = form.items(task, focus, backbone)
        item_count += len(items)
        disputed_spans |= form.disputed(items)
        reserves_words = has_prose and get_length_goals(task)
        prose_words = (1 - form.max_item_share) * compute_word_budget(Draft(task)).aim
        for item in items:
            draft = Draft(task, (*kept, item))
            if is_allowed(draft) and (not reserves_words or compute_word_budget(draft).most >= prose_words):
                kept.append(item)
    if len(kept) < item_count:
        task.notes.append(f"{item_count - len(kept)} of {item_count} items are left out, to keep to the targets.")
    pairs = zip(task.document.sentences, focus.scores, strict=True)
    scores = [0.0 if sentence.span in disputed_spans else score for sentence, score in pairs]
    key_indices = [index for index in focus.key_sentences if scores[index]]
    return FormOutput(tuple(kept), Focus(scores, focus.narrow, key_indices), has_prose)

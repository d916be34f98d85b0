"""Extracts the due dates of action items."""

from collections.abc import Sequence

import attrs

from ctrlkit import Backbone, Sentence, Task
from ctrlkit_plugins.policies.forms.item_generation import truncate_to_budget
from ctrlkit_plugins.text.lexical import extract_content_stems
from ctrlkit_plugins.text.requests import FewShot, filter_confirmed
from ctrlkit_plugins.text.titles import ACTIONS, translate_title

MAX_DATE_TOKENS = 14
EXTRACTION_EXAMPLES = {
    "I'll ring the plumber on Tuesday morning.": "on Tuesday morning",
    "Can you check the June invoices?": "None",
    "Okay, so before the next meeting, um, Kim will draft it.": "before the next meeting",
    "If that works, then I can update the page.": "None",
}
EXTRACTION_INSTRUCTION = "Copy the words that say when the task is to be done. Write None if there are none."
EXTRACTION_PROMPT = FewShot("due", EXTRACTION_INSTRUCTION, EXTRACTION_EXAMPLES)
VALIDATION_PROMPT = FewShot(
    "times",
    "Answer Yes if the words tell a time, a date or a deadline, and No if they do not.",
    {"in the shared folder": "No", "tomorrow": "Yes", "as well": "No", "by the middle of autumn": "Yes"},
)


def is_action_item(item: Sentence) -> bool:
    return translate_title("en", item.section or "") == ACTIONS


def add_due_dates(backbone: Backbone, task: Task, items: Sequence[Sentence]) -> list[Sentence]:
    """Set `due` on each action item, if its source sentence contains a date that the model confirms."""
    action_items = truncate_to_budget(task, list(dict.fromkeys(filter(is_action_item, items))))
    sources = {item: " ".join(task.document.text[slice(*item.span)].split()) for item in action_items if item.span}
    requests = [(task, EXTRACTION_PROMPT.build_request(text, MAX_DATE_TOKENS)) for text in sources.values()]
    lines = (completion.text.partition("\n")[0].strip('."“” ') for completion in backbone.generate(requests))
    dates = {item: d for item, d in zip(sources, lines, strict=True) if d and d.casefold() in sources[item].casefold()}
    confirmed = filter_confirmed(backbone, task, VALIDATION_PROMPT, dates)
    return [_set_due_date(item, dates[item]) if item in confirmed else item for item in items]


def _set_due_date(item: Sentence, due: str) -> Sentence:
    is_in_text = set(extract_content_stems(due)) <= set(extract_content_stems(item.text))
    return attrs.evolve(item, due=due, text=item.text if is_in_text else f"{item.text.removesuffix('.')} ({due}).")

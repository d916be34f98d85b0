"""The sections and output format of a summary that a capable model writes."""

from collections.abc import Sequence
from typing import NamedTuple

import attrs

from ctrlkit import Draft, Sentence, Task
from ctrlkit_plugins.text.titles import translate_title

ANSWER_FORM = "answers"
"""The form that a question requests. It has no items, so every policy that has forms supports it."""


class Section(NamedTuple):
    key: str
    """The key in the model's JSON."""
    description: str
    title: str | None = None
    is_list: bool | None = False
    """If None, the model decides for each entry."""
    has_owners: bool = False
    speaker: str | None = None

    def has_sentence(self, sentence: Sentence) -> bool:
        return sentence.section == self.title and self.speaker in (None, sentence.speaker)


PROSE = Section("summary", "the summary, one entry for each sentence")
ANSWER = PROSE._replace(
    description="one entry for each sentence: the direct answer first (the latest, if it changed), then only the "
    "details and conditions that bear on it"
)


@attrs.frozen
class OutputFormat:
    """The part of a draft's state that a policy shares with the reward `audit`."""

    sections: Sequence[Section] = (PROSE,)
    is_plain_text: bool = False
    """The model failed to produce cited JSON, so it writes plain text, whose evidence is retrieved."""


def get_output_format(draft: Draft) -> OutputFormat:
    return draft.state if isinstance(draft.state, OutputFormat) else OutputFormat()


def get_summary_language(task: Task) -> str:
    """Return the ISO 639-1 code of the language that a target requests, or else of the document's."""
    codes = (attribute.get_language(target) for attribute, target, _ in (task.goals | task.late_goals).values())
    return next(filter(None, codes), task.document.language)


def localize_sections(task: Task, *sections: Section) -> list[Section]:
    return [s._replace(title=s.title and translate_title(get_summary_language(task), s.title)) for s in sections]


def describe_sections(sections: Sequence[Section]) -> str:
    return "\n".join(f'- "{section.key}": {section.description.rstrip(".")}.' for section in sections)

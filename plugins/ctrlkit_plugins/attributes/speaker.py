"""Speaker: whose words a summary reports."""

from collections.abc import Sequence
from difflib import get_close_matches
from statistics import fmean

import attrs

from ctrlkit import Document, Draft, Target, Task, words
from ctrlkit_plugins.attributes.aligned import BertAlignment
from ctrlkit_plugins.text.evidence import retrieve_sentences
from ctrlkit_plugins.text.prose import join_names


@attrs.define
class Speaker(BertAlignment):
    """Whose words to report. It measures BERTScore against their turns, or the share of sentences based on those."""

    label = "speaker"
    input_kind = "speakers"

    def fit(self, target: Target, document: Document) -> Target:
        if not document.speakers:
            raise ValueError("this document has no speakers; a transcript has lines such as 'Name: text'")
        names = [_resolve_speaker(name, document.speakers) for name in target.terms]
        return attrs.evolve(target, terms=tuple(dict.fromkeys(names)))

    def get_references(self, target: Target, document: Document) -> Sequence[str]:
        return [document.said_by(target.terms)]

    def measure_without_bertscore(self, draft: Draft) -> float:
        document, names = draft.task.document, draft.task.goals[self.name].target.terms
        best_matches = (retrieve_sentences(document, sentence.text)[:1] for sentence in draft.sentences)
        return fmean(any(document.sentences[index].speaker in names for index in indices) for indices in best_matches)

    def relevance(self, task: Task) -> Sequence[float]:
        return [float(s.speaker in task.goals[self.name].target.terms) for s in task.document.sentences]

    def speakers(self, target: Target) -> tuple[str, ...]:
        return target.terms

    def instruction(self, target: Target, value: float | None = None) -> str:
        return f"Report {'' if value is None else 'only '}what {join_names(target.terms)} said."


def _resolve_speaker(name: str, speakers: list[str]) -> str:
    """Return the speaker called `name`, or the only one whose name has all its words. Otherwise raise ValueError."""
    if name in speakers:
        return name
    exact_matches = [speaker for speaker in speakers if words(speaker) == words(name)]
    matches = exact_matches or [other for other in speakers if words(name) and set(words(name)) <= set(words(other))]
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise ValueError(f"'{name}' could be {' or '.join(matches)}")
    hint = "".join(f" Did you mean '{suggestion}'?" for suggestion in get_close_matches(name, speakers, n=1))
    raise ValueError(f"'{name}' does not speak in this document.{hint} The speakers are: {', '.join(speakers)}")

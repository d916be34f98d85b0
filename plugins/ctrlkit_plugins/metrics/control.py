"""Metrics of how closely summaries meet their targets."""

from collections.abc import Sequence
from statistics import fmean

import attrs

from ctrlkit import Alignment, Draft, Metric
from ctrlkit_plugins.attributes.topic import Topic
from ctrlkit_plugins.text.lexical import extract_content_stems, extract_stems


@attrs.define
class Mad(Metric):
    """The absolute deviation from each numeric target, and their total. Its mean over a run is the MAD."""

    def score(self, summaries: Sequence[Draft], references: Sequence[str | None]) -> list[dict[str, float]]:
        rows = [
            {
                f"{name}_mad": goal.target.deviation(summary.measures[name])
                for name, goal in summary.task.goals.items()
                if goal.attribute.numeric
            }
            for summary in summaries
        ]
        return [row | {"total_mad": sum(row.values())} if row else row for row in rows]

    def is_higher_better(self, field: str) -> bool | None:
        return False if field.endswith("_mad") else None


@attrs.define
class Alignments(Metric):
    """The score of each alignment target, such as topic and speaker. Higher is better."""

    name = "alignment"

    def score(self, summaries: Sequence[Draft], references: Sequence[str | None]) -> list[dict[str, float]]:
        return [
            {
                name: summary.measures[name]
                for name, goal in summary.task.goals.items()
                if isinstance(goal.attribute, Alignment)
            }
            for summary in summaries
        ]


@attrs.define
class Steering(Metric):
    """Term overlap: percent of the topic's words in the summary, and of its content words that the speakers used."""

    def score(self, summaries: Sequence[Draft], references: Sequence[str | None]) -> list[dict[str, float]]:
        return [_compute_term_overlap(summary) for summary in summaries]

    def is_higher_better(self, field: str) -> bool | None:
        return field in ("topic_words", "speaker_words") or None


def _compute_term_overlap(summary: Draft) -> dict[str, float]:
    document, summary_stems, matches = summary.task.document, extract_stems(summary.text), {}
    for attribute, target, _ in summary.task.goals.values():
        if isinstance(attribute, Topic):
            topic = " ".join(target.terms)
            topic_stems = extract_content_stems(topic) or extract_stems(topic)
            matches["topic_words"] = [stem in summary_stems for stem in topic_stems]
        if speakers := attribute.speakers(target):
            spoken_stems = set(extract_content_stems(document.said_by(speakers)))
            name_stems = extract_stems(" ".join(document.speakers))
            content_stems = [stem for stem in extract_content_stems(summary.text) if stem not in name_stems]
            matches["speaker_words"] = [stem in spoken_stems for stem in content_stems]
    return {field: 100 * fmean(is_match) for field, is_match in matches.items() if is_match}

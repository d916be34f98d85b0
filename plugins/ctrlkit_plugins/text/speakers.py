"""Finds the speakers who contributed to a conversation."""

from collections import Counter

from ctrlkit import Task, remembered
from ctrlkit_plugins.text.config import CONTENT
from ctrlkit_plugins.text.lexical import extract_content_stems


@remembered
def find_contributors(task: Task) -> list[str]:
    """Return the speakers that a target names, or else every speaker with enough content words."""
    if named_speakers := [name for attribute, target, _ in task.goals.values() for name in attribute.speakers(target)]:
        return named_speakers
    word_counts = Counter[str | None]()
    for sentence in task.document.sentences:
        word_counts[sentence.speaker] += len(extract_content_stems(sentence.text))
    threshold = min(CONTENT.min_contributor_words, CONTENT.min_contributor_share * word_counts.total())
    return [name for name in task.document.speakers if word_counts[name] >= threshold]

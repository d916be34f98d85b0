"""Extracts the complete sentences of a completion."""

import re

from ctrlkit import Completion, Document, sentences
from ctrlkit_plugins.text.prose import ANNOTATION_PATTERN, is_complete_sentence, is_repetition

MAX_TOKENS_PER_WORD = 3
"""Converts a word limit to a `max_tokens` that suffices in every supported language."""
_MARKUP_PATTERN = re.compile(rf"^[ \t]*(?:[-*•]|\d+[.)])[ \t]+|^#+ .*$|\*\*|{ANNOTATION_PATTERN.pattern}", re.M)
_PREAMBLE_PATTERN = re.compile(
    r"^(?:sure[,!.] )?(?:here(?:'s| is| are)\b[^:\n]*|[\w ]{0,20}\b(?:summary|tl;dr)\b[^:\n.]{0,30}):\s*", re.I | re.M
)
_META_COMMENT_PATTERN = re.compile(
    r"^(?:I (?:have |'ve )?(?:condensed|rewr|summari|kept|removed|made|hope)|Let me know|Note:)|\b(?:this|the"
    r"|my) (?:\w+ )?summary\b"
    r"|\b\d+ words\b|\bper 100\b|\b(?:the|this) (?:original )?text\b",
    re.I,
)


def extract_complete_sentences(completion: Completion, document: Document) -> list[str]:
    """Return the sentences, without preambles, markup, transcript lines, meta-comments, repeats or a truncated one."""
    lines = _PREAMBLE_PATTERN.sub("", _MARKUP_PATTERN.sub("", completion.text)).splitlines()
    prose = "\n".join(line for line in lines if line.partition(":")[0].strip() not in document.speakers)
    kept: list[str] = []
    candidates = sentences(prose, document.language)
    # Some models omit the full stop of their last sentence.
    if candidates and completion.finish == "stop" and candidates[-1][-1].isalnum():
        candidates[-1] += "."
    if completion.finish == "length":  # "It cost 2." may be a truncation of "It cost 2.4 million."
        candidates = candidates[:-1]
    for sentence in candidates:
        is_meta_comment = _META_COMMENT_PATTERN.search(sentence) and sentence not in document.text
        if is_complete_sentence(sentence) and not is_meta_comment and not is_repetition(sentence, " ".join(kept)):
            kept.append(sentence)
    return kept

"""The ranker's features. Their names are keys of `ranker.json`, and each takes time linear in the text."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from ctrlkit import Document
from ctrlkit.toolkit import is_closed, terms
from ctrlkit_plugins.text.evidence import build_inverted_index, compute_idf
from ctrlkit_plugins.text.lexical import PRONOUNS, extract_content_stems
from ctrlkit_plugins.text.prose import ANNOTATION_PATTERN
from ctrlkit_plugins.text.structure import build_sentence_contexts

LEAD_SENTENCE_COUNT = 3
SMOOTHING_COUNT = 2
"""Added to the denominator of a mean over words, so that a short sentence has no extreme value."""
NEIGHBOUR_COUNT = 8
EDGE_FRACTION = 0.1
"""The fraction of sentences that counts as the start of a document, and as its end."""
MIN_COST_WORDS = 8
PREFIX_LENGTH = 5
"""A word's prefix approximates its stem, in any language."""
PUNCTUATION_VALUE = 0.5
URL_PATTERN = re.compile(r"(?:https?://|www\.)\S+")
URL_PLACEHOLDER = "[link]"
DIGITS_TO_ZERO = str.maketrans("123456789", "0" * 9)


class SentenceFeatures(NamedTuple):
    dense: dict[str, float]
    """Every sentence has the same names, in the same order."""
    lexical: dict[str, float]


def compute_features(document: Document) -> list[SentenceFeatures]:
    """Compute the features of each of `document.sentences`."""
    tokens = [terms(sentence.text) or [""] for sentence in document.sentences]
    stem_sets = [frozenset(extract_content_stems(sentence.text)) for sentence in document.sentences]
    positions = _compute_positions(document)
    groups = zip(
        _compute_position_features(document, positions),
        _compute_overlap_features(document, stem_sets, positions),
        _compute_surface_features(document, tokens, stem_sets),
        _extract_lexical_features(document, tokens),
        strict=True,
    )
    return [SentenceFeatures(position | overlap | surface, lexical) for position, overlap, surface, lexical in groups]


def _compute_positions(document: Document) -> list[float]:
    """Return the geometric mean of the counts of statements before each sentence, in its section and its document."""
    positions, document_count, section_count, member = [], 0, 0, None
    for sentence, context in zip(document.sentences, build_sentence_contexts(document), strict=True):
        if sentence.span and document.members and (current := document.member_at(sentence.span[0])) != member:
            document_count, section_count, member = 0, 0, current
        positions.append(math.sqrt((1 + document_count) * (1 + section_count)) - 1)
        if context.block.kind == "heading":
            section_count = 0
        elif context.block.kind != "field" and (is_closed(sentence.text) or context.block.kind != "paragraph"):
            document_count, section_count = document_count + 1, section_count + 1
    return positions


def _compute_position_features(document: Document, positions: Sequence[float]) -> Iterator[dict[str, float]]:
    contexts, sentence_count = build_sentence_contexts(document), len(document.sentences)
    section_sizes = Counter(context.headings for context in contexts if context.block.kind != "heading")
    sections, seen_counts = list(section_sizes) or [()], Counter[tuple[int, ...]]()
    has_sections = len(sections) > 1
    for index, (context, position) in enumerate(zip(contexts, positions, strict=True)):
        block, section = context.block, context.headings
        section_index, section_size = seen_counts[section], section_sizes[section] or 1
        seen_counts[section] += block.kind != "heading"
        yield {
            "is_first": position == 0,
            "earliness": 1 / (1 + position),
            "log_position": math.log1p(position),
            "share_of_way": index / sentence_count,
            "is_near_start": index < EDGE_FRACTION * sentence_count,
            "is_near_end": index >= (1 - EDGE_FRACTION) * sentence_count,
            "unsectioned_log_position": 0 if has_sections else math.log1p(position),
            "unsectioned_relative_position": 0 if has_sections else index / sentence_count,
            "section_log_position": math.log1p(section_index),
            "section_relative_position": section_index / section_size,
            "section_log_size": math.log1p(section_size),
            "is_section_start": section_index == 0,
            "is_section_end": section_index == section_size - 1,
            "is_in_first_section": section == sections[0],
            "is_in_last_section": section == sections[-1],
            "is_block_start": index == 0 or contexts[index - 1].block != block,
            "is_block_end": index + 1 == sentence_count or contexts[index + 1].block != block,
            "is_item": block.kind == "item",
            "is_nested_item": block.kind == "item" and block.level > 1,
            "is_row": block.kind == "row",
            "is_field": block.kind == "field",
            "is_turn": block.kind == "turn",
        }


def _compute_overlap_features(
    document: Document, stem_sets: Sequence[frozenset[str]], positions: Sequence[float]
) -> Iterator[dict[str, float]]:
    """Measure each sentence's stems against the whole document, its lead, its headings and nearby sentences."""
    postings, contexts = build_inverted_index(document), build_sentence_contexts(document)
    idfs = {stem: compute_idf(document, stem) for stem in postings}
    frequencies = {stem: math.log(len(postings[stem])) / math.log(2 + len(stem_sets)) for stem in postings}
    # This is 0 for a stem that occurs once, and low for one that occurs everywhere.
    tf_idfs = {stem: frequencies[stem] * idfs[stem] for stem in postings}
    speaker_counts = {stem: len({document.sentences[i].speaker for i in postings[stem]}) - 1 for stem in postings}
    singleton_stems = {stem for stem in postings if len(postings[stem]) == 1}
    centroid = {stem: tf_idfs[stem] * idfs[stem] for stem in postings}
    centroid_norm = math.hypot(*tf_idfs.values()) or 1
    mean_tf_idfs = [_compute_mean(tf_idfs, stems) for stems in stem_sets]
    is_lead = [position < LEAD_SENTENCE_COUNT for position in positions]
    lead_counts = Counter(stem for index, stems in enumerate(stem_sets) if is_lead[index] for stem in stems)
    heading_indexes = [index for index, context in enumerate(contexts) if context.block.kind == "heading"]
    all_heading_stems = frozenset().union(*(stem_sets[index] for index in heading_indexes))
    title_stems = next((stem_sets[index] for index in heading_indexes if index < LEAD_SENTENCE_COUNT), frozenset())
    for index, (stems, context) in enumerate(zip(stem_sets, contexts, strict=True)):
        stem_count, start, end = len(stems) + SMOOTHING_COUNT, max(0, index - NEIGHBOUR_COUNT), index + NEIGHBOUR_COUNT
        new_stems = frozenset([stem for stem in stems if postings[stem][0] == index])
        continued_stems = set().union(*[stems & later for later in stem_sets[index + 1 : end]])
        heading_stems = stem_sets[context.headings[-1]] if context.headings else frozenset()
        stem_norm = math.hypot(*sorted(map(idfs.__getitem__, stems))) + SMOOTHING_COUNT
        yield {
            "word_frequency": _compute_mean(frequencies, stems),
            "word_worth": mean_tf_idfs[index],
            "introduces_frequent_words": math.fsum(map(frequencies.__getitem__, new_stems)) / stem_count,
            "new_share": len(new_stems) / stem_count,
            "shared_with_opening": sum([lead_counts[stem] > is_lead[index] for stem in stems]) / stem_count,
            "neighbours_worth": math.fsum(mean_tf_idfs[start:end]) / len(mean_tf_idfs[start:end]),
            "speakers_of_its_words": _compute_mean(speaker_counts, stems) / max(1, len(document.speakers)),
            "centroid_cosine": math.fsum(map(centroid.__getitem__, stems)) / centroid_norm / stem_norm,
            "singleton_fraction": len(stems & singleton_stems) / stem_count,
            "continued_fraction": len(continued_stems) / stem_count,
            "topic_start_fraction": len(continued_stems.difference(*stem_sets[start:index])) / stem_count,
            "title_overlap": len(stems & title_stems) / (len(title_stems) + SMOOTHING_COUNT),
            "heading_overlap": len(stems & heading_stems) / (len(heading_stems) + SMOOTHING_COUNT),
            "all_headings_overlap": len(stems & all_heading_stems) / stem_count,
        }


def _compute_mean(values: Mapping[str, float], stems: frozenset[str]) -> float:
    return math.fsum(map(values.__getitem__, stems)) / (len(stems) + SMOOTHING_COUNT)


def _compute_surface_features(
    document: Document, tokens: Sequence[list[str]], stem_sets: Sequence[frozenset[str]]
) -> Iterator[dict[str, float]]:
    text_counts = Counter(sentence.text for sentence in document.sentences)
    log_lengths = [0.0, *(math.log(len(sentence_tokens)) for sentence_tokens in tokens), 0.0]
    for index, (sentence, context) in enumerate(
        zip(document.sentences, build_sentence_contexts(document), strict=True)
    ):
        text, words, stem_count = sentence.text, tokens[index], len(stem_sets[index])
        raw_words, is_unclosed = text.split(), not is_closed(text)
        yield {
            "constant": 1,
            "log_words": log_lengths[index + 1],
            "log_words_squared": log_lengths[index + 1] ** 2,
            "log_cost": math.log(max(len(raw_words), MIN_COST_WORDS)),
            "log_stem_count": math.log1p(stem_count),
            "previous_log_words": log_lengths[index],
            "next_log_words": log_lengths[index + 2],
            "content_share": stem_count / len(words),
            "mean_word_length": sum(map(len, words)) / (len(words) + SMOOTHING_COUNT),
            "symbol_fraction": 1 - (sum(map(str.isalpha, text)) + len(raw_words) - 1) / len(text),
            "capitals": 0
            if document.language == "de"
            else sum([w[0].isupper() for w in raw_words[1:]]) / len(raw_words),
            "has_digit": any(map(str.isdigit, text)),
            "has_quotation": any(mark in text for mark in '"“„«'),
            "is_question": text.endswith("?"),
            "is_unclosed": is_unclosed,
            "is_fragment": is_unclosed and context.block.kind != "item",
            "is_duplicate": text_counts[text] > 1,
            "starts_in_lower_case": text[0].islower(),
            "opens_with_pronoun": words[0] in PRONOUNS,
            "stutters": sum(map(str.__eq__, words, words[1:])) / len(words),
        }


def _extract_lexical_features(document: Document, tokens: Sequence[list[str]]) -> Iterator[dict[str, float]]:
    """Words, their prefixes ("*"), the first word ("^"), punctuation, and prefixes of the heading's words ("#")."""
    for index, context in enumerate(build_sentence_contexts(document)):
        original = document.sentences[index].text
        text = URL_PATTERN.sub(URL_PLACEHOLDER, ANNOTATION_PATTERN.sub("", original)).translate(DIGITS_TO_ZERO)
        words = tokens[index] if text == original else terms(text) or [""]
        prefixes = {f"{word[:PREFIX_LENGTH]}*" for word in words if len(word) >= PREFIX_LENGTH}
        heading_words = tokens[context.headings[-1]] if context.headings else ()
        heading_prefixes = {f"#{word[:PREFIX_LENGTH]}" for word in heading_words if word.isalpha()}
        marks = [character for character in set(text) if not character.isalnum() and character != " "]
        # Each group has about unit norm, so that a long sentence or heading is not favoured.
        yield (
            dict.fromkeys([*words, f"^{words[0]}"], (len(words) + SMOOTHING_COUNT) ** -0.5)
            | dict.fromkeys(prefixes, (len(prefixes) + SMOOTHING_COUNT) ** -0.5)
            | dict.fromkeys(heading_prefixes, max(1, len(heading_prefixes)) ** -0.5)
            | dict.fromkeys(marks, PUNCTUATION_VALUE)
        )

"""Converts source sentences to quotations that can stand alone in a summary."""

from ctrlkit import Document, Sentence
from ctrlkit.toolkit import is_closed
from ctrlkit_plugins.text.config import CONTENT
from ctrlkit_plugins.text.lexical import extract_content_stems
from ctrlkit_plugins.text.prose import ANNOTATION_PATTERN, HONORIFIC_PATTERN, strip_dateline
from ctrlkit_plugins.text.structure import COLONS, build_sentence_contexts


def quote_sentence(document: Document, index: int) -> Sentence | None:
    """Quote the sentence at `index`, prefixed with its speaker or its lead-in.

    Returns:
        None for a heading, a lead-in, the continuation of another sentence, or an item of an overlong lead-in.
    """
    source, (block, _, lead_in_index) = document.sentences, build_sentence_contexts(document)[index]
    is_header = block.kind in ("heading", "field") or (block.kind == "row" and block.level)
    is_continuation = index and HONORIFIC_PATTERN.search(source[index - 1].text)
    if is_header or is_continuation or source[index].text.endswith(COLONS):
        return None
    last_index = index
    # An honorific such as "Gov." ends no sentence, even at the end of a line.
    while HONORIFIC_PATTERN.search(source[last_index].text) and last_index + 1 < len(source):
        last_index += 1
    parts = [strip_dateline(sentence) for sentence in source[index : last_index + 1]]
    spans = [part.span for part in parts if part.span]
    span = spans[0][0], spans[-1][1]
    text = " ".join(ANNOTATION_PATTERN.sub("", " ".join(part.text for part in parts)).split())
    lead_in = None if lead_in_index is None else source[lead_in_index]
    if not text or (lead_in and len(lead_in.text.split()) > CONTENT.max_lead_in_words):
        return None
    if lead_in:
        text = _label_cells(lead_in.text, text) if block.kind == "row" else f"{lead_in.text.rstrip(':：.')}: {text}"
    if block.speaker or (block.kind == "turn" and document.speakers):
        text = f"{block.speaker}: “{text}”" if block.speaker else f"“{text}”"
    elif not is_closed(text):
        is_lowercase = text.split()[0].isalpha() and text.split()[0].islower()
        text = f"{text[0].upper() if is_lowercase else text[0]}{text[1:].rstrip(',;')}."
    evidence_spans = (lead_in.span, span) if lead_in and lead_in.span else (span,)
    return Sentence(text, span, block.speaker, evidence_spans, support=1.0)


def is_informative(text: str) -> bool:
    """Whether `text` is a statement with enough distinct content words, and not a question or a backchannel."""
    return len(set(extract_content_stems(text))) >= CONTENT.min_informative_words and not text.endswith("?")


def _label_cells(header: str, row: str) -> str:
    names, cells = ([cell.strip() for cell in text.split("|")] for text in (header, row))
    if len(names) != len(cells):
        return row
    return "; ".join(f"{name}: {cell}" if name else cell for name, cell in zip(names, cells, strict=True) if cell)

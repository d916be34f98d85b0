"""Replaces a transcript's speaker labels with real names."""

from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from operator import itemgetter
from typing import Any

import attrs
import regex

from ctrlkit.attribute import Attribute
from ctrlkit.base.document import Block, Document
from ctrlkit.base.errors import TargetError
from ctrlkit.base.memoization import remembered
from ctrlkit.kinds.reader import Record
from ctrlkit.kinds.result import Result
from ctrlkit.recipes.recipe import parse_speakers
from ctrlkit.target import Target

OffsetMap = Sequence[tuple[int, int]]
"""Corresponding offsets of two texts, sorted. The texts differ only just before each pair."""


@attrs.define(eq=False, slots=False, kw_only=True)
class RenamedDocument(Document):
    """Has the real names in its text as well as its blocks, so that a policy that reads either sees them."""

    original: Document = attrs.field(repr=False)
    original_offsets: OffsetMap = attrs.field(repr=False)
    renames: frozenset[tuple[str, str]]
    """Each label with its name. In a combined document, a label may have a different name in each member."""


def rename_speakers(
    document: Document, record: Record, defaults: Mapping[str, str | None], *, strict: bool
) -> Document:
    """Return `document` with its speakers renamed, or itself if no label is renamed.

    Args:
        document: The text of `record`, as read.
        record: The request. Its own `speakers`, and those of its members, override `defaults`.
        defaults: The recipe's names, by label.
        strict: Whether a label in `defaults` that the document lacks is an error, as the record's own always is.
    """
    if not (defaults or record.speakers or any(member.speakers for member in record.members)):
        return document
    shared = _match_labels(defaults, document.speakers, strict=strict)
    shared |= _match_labels(record.speakers, document.speakers, strict=True)
    member_ids = [document.member_at(block.span[0])[1] if document.members else None for block in document.blocks]
    names: dict[str | None, dict[str, str]] = {}
    for member in (member for member in record.members if member.speakers):
        blocks = (block for block, member_id in zip(document.blocks, member_ids, strict=True) if member_id == member.id)
        labels = dict.fromkeys(block.speaker for block in blocks if block.speaker)
        names[member.id] = shared | _match_labels(member.speakers, labels, strict=True)
    block_names = tuple(
        names.get(member_id, shared).get(block.speaker or "")
        for block, member_id in zip(document.blocks, member_ids, strict=True)
    )
    return _build_renamed_document(block_names, document) if any(block_names) else document


def _match_labels(speakers: object, labels: Iterable[str], *, strict: bool) -> dict[str, str]:
    """Return the names by the document's own spelling of each label, which may differ in case."""
    try:
        requested = parse_speakers(speakers)
    except ValueError as error:
        raise TargetError(f"speakers: {error}") from None
    names: dict[str, str] = {}
    for label, name in requested.items():
        matches = [label] if label in labels else [known for known in labels if known.casefold() == label.casefold()]
        if strict and not matches:
            known = f"Its speakers are: {', '.join(labels)}" if labels else "It has no speakers"
            raise TargetError(f"speakers: '{label}' does not speak in this document. {known}")
        names |= dict.fromkeys(matches, name)
    return names


@remembered
def _build_renamed_document(block_names: tuple[str | None, ...], document: Document) -> RenamedDocument:
    """`block_names` has each block's new speaker, or None. A label is replaced only in the text before its block."""
    named_blocks = list(zip(document.blocks, block_names, strict=True))
    parts, offsets, previous_end = [], [(0, 0)], 0
    for block, name in sorted(named_blocks, key=lambda pair: pair[0].span):
        if name and (match := _find_label(document.text, previous_end, block)):
            old_offset, new_offset = offsets[-1]
            parts += [document.text[old_offset : match.start()], name]
            offsets.append((match.end(), new_offset + match.start() - old_offset + len(name)))
        previous_end = max(previous_end, block.span[1])

    def shift_offset(offset: int) -> int:
        return _map_offset(offsets, offset)

    values: dict[str, Any] = {
        field.alias: getattr(document, field.name) for field in attrs.fields(Document) if field.init
    }
    values |= {
        "text": "".join(parts) + document.text[offsets[-1][0] :],
        "blocks": tuple(
            block._replace(
                span=(shift_offset(block.span[0]), shift_offset(block.span[1])), speaker=name or block.speaker
            )
            for block, name in named_blocks
        ),
        "cues": tuple(attrs.evolve(cue, offset=shift_offset(cue.offset)) for cue in document.cues),
        "members": tuple((shift_offset(offset), member_id) for offset, member_id in document.members),
        "page_starts": tuple(start._replace(offset=shift_offset(start.offset)) for start in document.page_starts),
    }
    renames = frozenset((block.speaker, name) for block, name in named_blocks if block.speaker and name)
    original_offsets = [(new_offset, old_offset) for old_offset, new_offset in offsets]
    return RenamedDocument(**values, original=document, original_offsets=original_offsets, renames=renames)


def _find_label(text: str, start: int, block: Block) -> regex.Match[str] | None:
    """Find the last whole occurrence of the block's speaker between `start` and the block."""
    label = r"\s+".join(map(regex.escape, (block.speaker or "").split()))
    # A numeric label is no part of a timestamp such as 0:01:02.
    pattern = rf"(?ri)(?<![^\W_]|\d[:.]){label}(?![^\W_]|[:.]\d)"
    return regex.search(pattern, text, pos=start, endpos=max(start, block.span[0]))


def _map_offset(offsets: OffsetMap, offset: int) -> int:
    index = bisect_right(offsets, offset, key=itemgetter(0))
    source, target = offsets[index - 1]
    # An offset inside a replaced label stays inside its replacement.
    return min([target + offset - source, *(following for _, following in offsets[index : index + 1])])


def resolve_speaker_labels(attribute: Attribute, target: Target, document: Document) -> Target:
    """Replace each label that `target` names as a speaker by its real name. A real name is never taken for a label."""
    if not isinstance(document, RenamedDocument):
        return target
    labels = {term.casefold() for term in attribute.speakers(target)} - {name.casefold() for name in document.speakers}
    terms = []
    for term in target.terms:
        names = sorted(name for label, name in document.renames if label.casefold() == term.casefold())
        terms += names if names and term.casefold() in labels else [term]
    return attrs.evolve(target, terms=tuple(terms))


def restore_offsets(result: Result, document: Document) -> None:
    """Make the spans of `result` offsets into the text as it was read."""
    if not isinstance(document, RenamedDocument):
        return
    starts, original_starts = ({name: start for start, name in d.members} for d in (document, document.original))

    def restore_span(span: list[int], source: Any) -> list[int]:
        start, original_start = starts.get(source, 0), original_starts.get(source, 0)
        return [_map_offset(document.original_offsets, start + bound) - original_start for bound in span]

    for sentence in result.sentences:
        sentence["span"] = sentence["span"] and restore_span(sentence["span"], sentence.get("source"))
        sentence["spans"] = [restore_span(span, sentence.get("source")) for span in sentence["spans"]]
        for other in sentence.other_spans:
            other["span"][:] = restore_span(other["span"], other["source"])
    if result.detail:
        result.detail |= {"document": document.original.text, "offsets": original_starts}

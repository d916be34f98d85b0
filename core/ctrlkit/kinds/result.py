"""The result of a run for one document."""

import json
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple, cast

import attrs

from ctrlkit.base.document import Document, Sentence
from ctrlkit.base.text import Span
from ctrlkit.draft import Draft
from ctrlkit.tree import Node, Tree

MAX_SHOWN_NODES = 400
SUPPORT_DECIMALS = 3
_JSON_ESCAPES = {code: f"\\u{code:04x}" for code in (*range(0x7F, 0xA0), 0x2028, 0x2029)}
"""JSON allows these characters unescaped, but they are terminal control codes, or line breaks for some tools."""


class TargetRow(NamedTuple):
    name: str
    asked: str
    achieved: float | None
    met: bool | None


class _Key[Value]:
    """A read-only attribute that returns the item `key` of a mapping, or `default` if it is absent."""

    def __init__(self, key: str, default: Any = None) -> None:
        self._key, self._default = key, default

    def __get__(self, mapping: Mapping[str, Any] | None, owner: type) -> Value:
        return cast(Value, self if mapping is None else mapping.get(self._key, self._default))


class ResultSentence(dict[str, Any]):
    """A sentence of a result. It is the `dict` of a result row, with a typed attribute for each key.

    A key that does not apply is absent from the dict, and its attribute is None, false or empty.
    """

    text = _Key[str]("text")
    span = _Key[Sequence[int] | None]("span")
    """The start and end offsets of the best evidence in the source."""
    spans = _Key[Sequence[Sequence[int]]]("spans", ())
    quotes = _Key[Sequence[str]]("quotes", ())
    """The source text of each of `spans`, and then of each of `other_spans`."""
    pages = _Key[Sequence[int | None]]("pages", ())
    support = _Key[float | None]("support")
    """The probability that the evidence entails the sentence, or None if it was not checked."""
    evidence = _Key[str | None]("evidence")
    """The source text of `span`, unless the sentence quotes it."""
    time = _Key[Sequence[str] | None]("time")
    """The start and end timestamps of `span`."""
    source = _Key[str | None]("source")
    """In a combined summary, the id of the document that the offsets refer to."""
    other_spans = _Key[Sequence[Mapping[str, Any]]]("other_spans", ())
    """In a combined summary, the evidence in other documents than `source`, each with its `source` and `span`."""
    section = _Key[str | None]("section")
    owner = _Key[str | None]("owner")
    due = _Key[str | None]("due")
    is_item = _Key[bool]("item", False)
    is_edited = _Key[bool]("edited", False)
    """Whether a user changed the text after it was checked."""


def _convert_sentences(rows: Iterable[Mapping[str, Any]]) -> list[ResultSentence]:
    return [ResultSentence(row) for row in rows]


@attrs.define
class Result:
    """A summary with the outcome of each target, or an `error`. Its JSON form is a row of a results file."""

    id: str
    summary: str = ""
    targets: dict[str, Any] = attrs.Factory(dict)
    achieved: dict[str, float | None] = attrs.Factory(dict)
    met: dict[str, bool | None] = attrs.Factory(dict)
    sentences: list[ResultSentence] = attrs.field(factory=list, converter=_convert_sentences)
    notes: list[str] = attrs.Factory(list)
    scores: dict[str, float] = attrs.Factory(dict)
    usage: dict[str, float] = attrs.Factory(dict)
    fingerprint: str = attrs.field(default="", repr=False)
    detail: dict[str, Any] = attrs.field(factory=dict, repr=False)
    error: str | None = None
    trace: dict[str, Any] = attrs.field(factory=dict, init=False, repr=False, eq=False)
    """The search tree, until the run has written it to the trace file. It is no part of the row."""

    def row(self) -> dict[str, Any]:
        if self.error is not None:
            return {"id": self.id, "error": self.error}
        optional = {"notes", "scores", "detail", "error"}
        fields = attrs.asdict(self, recurse=False, filter=attrs.filters.exclude("trace"))
        return {key: value for key, value in fields.items() if value or key not in optional}

    def json(self) -> str:
        return serialize_json_line(self.row())

    def sections(self) -> list[tuple[str | None, bool, list[ResultSentence]]]:
        """Group consecutive `sentences`, and return each group with its section and whether it is a list."""
        runs = groupby(self.sentences, lambda sentence: (sentence.section, sentence.is_item))
        return [(section, is_list, list(sentences)) for (section, is_list), sentences in runs]

    def target_rows(self) -> list[TargetRow]:
        """Return each target's requested value as text, with its outcome."""
        texts = {
            name: ", ".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
            for name, value in self.targets.items()
        }
        return [TargetRow(name, text, self.achieved[name], self.met[name]) for name, text in texts.items()]


def serialize_json_line(value: object) -> str:
    line = json.dumps(value, ensure_ascii=False, default=str)
    # A lone surrogate has no UTF-8 form.
    return line.translate(_JSON_ESCAPES).encode(errors="backslashreplace").decode()


def origin(sentence: dict[str, Any]) -> str:
    """Format the source document's id and the start time of a result's sentence, omitting what is unknown."""
    start = sentence.get("time", [""])[0]
    whole_seconds = start[: -len(".000")] if start[-len(".000") :].startswith(".") else start
    return ", ".join(filter(None, [sentence.get("source"), whole_seconds]))


def serialize_sentence(sentence: Sentence, document: Document) -> ResultSentence:
    """Serialize a summary's sentence with its evidence spans, as a result row has it."""
    best_span = sentence.span
    offset, source = document.member_at(best_span[0]) if best_span and document.members else (0, None)
    spans = [
        span
        for span in sentence.spans or filter(None, [best_span])
        if not source or document.member_at(span[0])[1] == source
    ]
    other_spans = [span for span in sentence.spans if span not in spans]
    pages = [document.get_page(start) for start, _ in (*spans, *other_spans)]
    row = {
        "text": sentence.text,
        "span": best_span and [bound - offset for bound in best_span],
        "spans": [[bound - offset for bound in span] for span in spans],
        "quotes": [_extract_quote(document, span) for span in (*spans, *other_spans)],
        "support": sentence.support and round(sentence.support, SUPPORT_DECIMALS),
    }
    best_quote = _extract_quote(document, best_span) if best_span else ""
    optional_fields = {
        "time": list((best_span and document.times(best_span)) or ()),
        "pages": pages if any(pages) else None,
        "evidence": None if best_quote in sentence.text else best_quote,
        "item": sentence.is_item,
        "section": sentence.section,
        "owner": sentence.owner,
        "due": sentence.due,
        "source": source,
        "other_spans": [_serialize_member_span(document, span) for span in other_spans],
    }
    return ResultSentence(row | {name: value for name, value in optional_fields.items() if value})


def _serialize_member_span(document: Document, span: Span) -> dict[str, Any]:
    offset, source = document.member_at(span[0])
    return {"source": source, "span": [bound - offset for bound in span]}


def _extract_quote(document: Document, span: Span) -> str:
    """Return the text of `span`, with each run of whitespace collapsed to a space."""
    return " ".join(document.text[slice(*span)].split())


def serialize_tree(tree: Tree, chosen: Node) -> dict[str, Any]:
    """Serialize up to `MAX_SHOWN_NODES`, parents first: the chosen path, then expanded nodes, then the best leaves."""
    on_path = set(chosen.draft.path)
    inner = sorted((node for node in tree.nodes if node.children), key=lambda node: (node.depth, -node.value))
    leaves = sorted((node for node in tree.nodes if not node.children), key=lambda node: -node.value)
    shown = set(sorted([*inner, *leaves], key=lambda node: node.draft not in on_path)[:MAX_SHOWN_NODES])
    indices = {node: index for index, node in enumerate(node for node in tree.nodes if node in shown)}
    nodes = [
        {"parent": node.parent and indices[node.parent], "value": node.value, "chosen": node is chosen}
        | _serialize_draft(node.draft)
        for node in indices
    ]
    return {"nodes": nodes, "size": len(tree.nodes)}


def _serialize_draft(draft: Draft) -> dict[str, Any]:
    return {
        "action": None if draft.action is None else str(draft.action),
        "text": draft.text,
        "rewards": [[reward.name, value] for reward, value in draft.scores.values()],
        "measures": draft.measures,
        "veto": draft.veto and draft.veto.reason,
    }

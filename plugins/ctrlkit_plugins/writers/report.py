"""The HTML report writer."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple, TextIO

import attrs

from ctrlkit import Result, ResultSentence, Writer, option
from ctrlkit.toolkit import Span, number, origin, remove_control_characters
from ctrlkit_plugins.writers.formatting import (
    TARGET_COLUMNS,
    format_target_rows,
    list_quotes,
    split_blocks,
)


@attrs.define
class Html(Writer):
    """One self-contained page: the summary, its targets, and each sentence linked to the evidence that it cites."""

    suffixes = (".html", ".htm")
    source: bool = option(False, "also embed the whole source, and the search tree, whose drafts quote it")

    @property
    def needs_detail(self) -> bool:  # type: ignore[override]
        return self.source

    def write(self, results: Iterable[Result], file: TextIO) -> None:
        import jinja2

        environment = jinja2.Environment(
            loader=jinja2.PackageLoader(__package__, ""), autoescape=True, trim_blocks=True, lstrip_blocks=True
        )
        environment.filters |= {
            "format_number": number,
            "format_origin": origin,
            "format_target_rows": format_target_rows,
            "list_quotes": list_quotes,
            "nest_nodes": _nest_nodes,
            "split_blocks": split_blocks,
            "split_source": _split_source,
        }
        template = environment.get_template("report.html")
        chunks = template.generate(results=results, show_source=self.source, target_columns=TARGET_COLUMNS)
        file.writelines(map(remove_control_characters, chunks))


class _SourceSegment(NamedTuple):
    """`anchors` are the 1-based indices of the sentences whose best evidence span starts with this segment."""

    text: str
    is_evidence: bool
    anchors: list[int]


def _split_source(result: Result) -> Iterator[_SourceSegment]:
    """Split the source at every boundary of an evidence span."""
    text = result.detail["document"]
    spans_by_index = {
        index: _get_absolute_spans(result, sentence)
        for index, sentence in enumerate(result.sentences, 1)
        if sentence.span
    }
    spans = [span for sentence_spans in spans_by_index.values() for span in sentence_spans]
    for start, end in pairwise(sorted({0, len(text), *(offset for span in spans for offset in span)})):
        is_evidence = any(span_start <= start and end <= span_end for span_start, span_end in spans)
        anchors = [index for index, (best_span, *_) in spans_by_index.items() if best_span[0] == start]
        yield _SourceSegment(text[start:end], is_evidence, anchors)


def _get_absolute_spans(result: Result, sentence: ResultSentence) -> list[Span]:
    """Return the evidence spans, best first, as offsets into the concatenation of all source documents."""
    offsets = result.detail.get("offsets", {})
    spans = [(sentence.source, span) for span in (sentence.span, *sentence.spans) if span]
    spans += [(other["source"], other["span"]) for other in sentence.other_spans]
    return [(offsets.get(source, 0) + start, offsets.get(source, 0) + end) for source, (start, end) in spans]


def _nest_nodes(nodes: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Return a list of the root alone. Each node gets `children`, and `open` if it is on the chosen node's path."""
    nested: list[dict[str, Any]] = [node | {"children": [], "open": node["chosen"]} for node in nodes]
    for node in reversed(nested[1:]):
        parent = nested[node["parent"]]
        parent["children"].insert(0, node)
        parent["open"] |= node["open"]
    return nested[:1]

"""The Word writer."""

from collections.abc import Iterable
from typing import TextIO

import attrs

from ctrlkit import Result, Writer, option
from ctrlkit.toolkit import join, origin, require
from ctrlkit_plugins.text.languages import detect_language, find_language_code
from ctrlkit_plugins.writers.formatting import TARGET_COLUMNS, format_target_rows, list_quotes, split_blocks
from ctrlkit_plugins.writers.word_builder import Fragment, WordBuilder

EVIDENCE_COLUMNS = ("No.", "Quotation", "Location")
EVIDENCE_COLUMN_SHARES = (0.08, 0.72, 0.2)
TARGET_COLUMN_SHARES = (0.2, 0.42, 0.18, 0.2)


@attrs.define
class Docx(Writer):
    """A Word document: each summary with heading and list styles, then its linked evidence and its targets."""

    suffixes = (".docx",)
    is_binary = True
    evidence: bool = option(True, "number the sentences, and append the quotations that support them")

    def ready(self) -> None:
        require("docx", "files")

    def write(self, results: Iterable[Result], file: TextIO) -> None:
        builder = WordBuilder()
        for result_index, result in enumerate(results):
            builder.add_heading(Fragment(result.id), level=1, starts_page=result_index > 0)
            if result.error is not None:
                builder.add_paragraph([Fragment(f"Failed: {result.error}")])
                continue
            bookmarks = {
                index: f"evidence_{result_index + 1}_{index}"
                for index, sentence in enumerate(result.sentences, 1)
                if self.evidence and list_quotes(sentence)
            }
            _add_summary(builder, result, bookmarks)
            _add_evidence(builder, result, bookmarks)
            if rows := format_target_rows(result):
                builder.add_heading(Fragment("Targets"), level=2)
                builder.add_table(TARGET_COLUMNS, TARGET_COLUMN_SHARES, [[[Fragment(c)] for c in row] for row in rows])
            if result.notes:
                builder.add_heading(Fragment("Notes"), level=2)
            for note in result.notes:
                builder.add_paragraph([Fragment(note)], is_item=True)
        file.buffer.write(builder.serialize())


def _detect_summary_language(result: Result) -> str:
    """Return the requested language unless that target was missed, and otherwise the detected one."""
    requested = result.targets.get("language") if result.met.get("language") is not False else None
    code = find_language_code(str(requested)) if requested else None
    return code or detect_language(join([sentence.text for sentence in result.sentences]))


def _add_summary(builder: WordBuilder, result: Result, bookmarks: dict[int, str]) -> None:
    """`bookmarks` names the evidence row of each cited sentence, by its 1-based index."""
    language = _detect_summary_language(result)
    for block in split_blocks(result):
        if block.heading:
            builder.add_heading(Fragment(block.heading, language), level=2)
        paragraphs: list[list[Fragment]] = []
        for index, sentence in enumerate(block.sentences, block.start):
            if block.is_list or not paragraphs:
                paragraphs.append([])
            elif _needs_space_after(result.sentences[index - 2].text):
                paragraphs[-1].append(Fragment(" ", language))
            paragraphs[-1].append(Fragment(sentence.text, language))
            if index in bookmarks:
                label = f"[{index}, edited]" if sentence.is_edited else f"[{index}]"
                paragraphs[-1].append(Fragment(label, language, link=bookmarks[index]))
        for fragments in paragraphs:
            builder.add_paragraph(fragments, is_item=block.is_list)


def _needs_space_after(text: str) -> bool:
    return len(join([text, text])) > 2 * len(text)


def _add_evidence(builder: WordBuilder, result: Result, bookmarks: dict[int, str]) -> None:
    if not bookmarks:
        return
    language = detect_language(" ".join(quote for sentence in result.sentences for quote, _ in list_quotes(sentence)))
    rows = []
    for index, bookmark in bookmarks.items():
        sentence = result.sentences[index - 1]
        quotes = list_quotes(sentence)
        location = "; ".join(filter(None, dict.fromkeys([origin(sentence), *(quote.location for quote in quotes)])))
        quote_fragments = [Fragment(quote, language) for quote, _ in quotes]
        rows.append([[Fragment(str(index), bookmark=bookmark)], quote_fragments, [Fragment(location)]])
    column_count = len(EVIDENCE_COLUMNS) - (not any(row[-1][0].text for row in rows))
    builder.add_heading(Fragment("Evidence"), level=2)
    builder.add_table(
        EVIDENCE_COLUMNS[:column_count], EVIDENCE_COLUMN_SHARES[:column_count], [row[:column_count] for row in rows]
    )

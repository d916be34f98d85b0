"""Plain text and Markdown writers."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import TextIO

import attrs

from ctrlkit import Result, ResultSentence, Writer
from ctrlkit.toolkit import escape_markdown, remove_control_characters, table
from ctrlkit_plugins.writers.formatting import (
    TARGET_COLUMNS,
    append_origin,
    format_target_rows,
    list_quotes,
    split_blocks,
)


@attrs.define
class Text(Writer):
    """Plain text: the summaries alone, with underlined headings. Each has its id as a title if there are several."""

    suffixes = (".txt",)

    def write(self, results: Iterable[Result], file: TextIO) -> None:
        remaining = iter(results)
        head = list(islice(remaining, 2))
        separator = ""
        for result in chain(head, remaining):
            title = [_underline_heading(result.id, "=")] if len(head) > 1 else []
            file.write(separator + remove_control_characters("\n\n".join([*title, *_render_text(result)])) + "\n")
            separator = "\n\n"


def _render_text(result: Result) -> Iterator[str]:
    if result.error is not None:
        yield f"Failed: {result.error}"
    for block in split_blocks(result):
        if block.heading:
            yield _underline_heading(block.heading, "-")
        yield "\n".join(f"- {line}" if block.is_list else line for line in block.format_lines())


def _underline_heading(heading: str, character: str) -> str:
    line = " ".join(heading.split())
    return f"{line}\n{character * len(line)}"


@attrs.define
class Markdown(Writer):
    """Each summary, followed by its evidence and its table of targets."""

    suffixes = (".md", ".markdown")

    def write(self, results: Iterable[Result], file: TextIO) -> None:
        for result in results:
            file.writelines(f"{part}\n\n" for part in _render_markdown(result))


def _render_markdown(result: Result) -> Iterator[str]:
    yield f"## {escape_markdown(result.id)}"
    if result.error is not None:
        yield escape_markdown(f"Failed: {result.error}")
    for block in split_blocks(result):
        if block.heading:
            yield f"### {escape_markdown(block.heading)}"
        yield "\n".join(f"- {line}" if block.is_list else line for line in map(escape_markdown, block.format_lines()))
    if cited_sentences := [sentence for sentence in result.sentences if sentence.evidence]:
        yield "### Evidence"
        yield "\n".join(map(_render_evidence_item, cited_sentences))
    if rows := format_target_rows(result):
        yield table([list(map(escape_markdown, row)) for row in [TARGET_COLUMNS, *rows]], markdown=True)
    yield from (f"> {escape_markdown(note)}" for note in result.notes)


def _render_evidence_item(sentence: ResultSentence) -> str:
    quotes = (f"“{text}” ({location})" if location else f"“{text}”" for text, location in list_quotes(sentence))
    return f"- {escape_markdown(append_origin(sentence))} ← {escape_markdown('; '.join(quotes))}"

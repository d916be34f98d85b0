"""Console output: messages and tables."""

import io
import re
import sys
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from textwrap import indent
from typing import TextIO

from tqdm import tqdm

BIDI_OVERRIDES = (*range(0x202A, 0x202F), *range(0x2066, 0x206A))
"""The code points that reorder the text after them on display, so that it reads differently from what it is."""
_CONTROLS: dict[int, str | None] = {code: " " for code in [*range(0x20), *range(0x7F, 0xA0)] if chr(code) not in "\t\n"}
_CONTROLS |= dict.fromkeys(BIDI_OVERRIDES)
# After the inline marks and block marks: the starts of GitHub's automatic links.
_MARKDOWN_SYNTAX = re.compile(r"[\\`*_\[\]<>{}|&#~$]|^[-+=]|:(?=//)|(?<=\bwww)\.", re.IGNORECASE)


def remove_control_characters(text: str) -> str:
    """Replace control characters other than tab and newline with spaces, and drop bidirectional overrides."""
    return text.replace("\r\n", "\n").translate(_CONTROLS)


def escape_markdown(text: str) -> str:
    """Return `text` as one line that Markdown renders literally."""
    escaped = _MARKDOWN_SYNTAX.sub(r"\\\g<0>", " ".join(remove_control_characters(text).split()))
    return re.sub(r"^(\d+)([.)])(?= |$)", r"\1\\\2", escaped)


def has_markdown_syntax(text: str) -> bool:
    """Whether a Markdown renderer would show `text` as anything but itself. "R&D costs $5" has no such syntax."""
    if escape_markdown(text) == text:
        return False
    from markdown_it import MarkdownIt

    tokens = MarkdownIt().enable("strikethrough").parse(text)
    inline = [(child.type, child.content) for token in tokens for child in token.children or ()]
    return inline != [("text", text)]


class SanitizedStream(io.TextIOBase):
    """Wraps a text stream, and removes control characters from what is written to it."""

    def __init__(self, file: TextIO) -> None:
        self._file = file

    def write(self, text: str) -> int:
        self._file.write(remove_control_characters(text))
        self._file.flush()
        return len(text)


def show(text: str, file: TextIO | None = None) -> None:
    """Print to `file` (default: stderr) without control characters, and without corrupting the progress bar."""
    file = file or sys.stderr
    with tqdm.external_write_mode(file) if sys.stderr.isatty() else nullcontext():
        print(remove_control_characters(text), file=file, flush=True)


def table(rows: Iterable[Sequence[str]], *, markdown: bool = False) -> str:
    """Aligned columns for a terminal, or Markdown with the first row as its header."""
    from tabulate import tabulate

    if markdown:
        return tabulate(rows, "firstrow", "github", disable_numparse=True)
    return indent(tabulate(rows, tablefmt="plain", disable_numparse=True), "  ")


def number(value: float) -> str:
    """Format `value` with three decimals if its magnitude is between 0 and 1, and otherwise with at most two."""
    return f"{value:.3f}" if 0 < abs(value) < 1 else f"{round(value, 2) + 0:.10g}"


def format_achieved(raw_target: str, achieved: float | None) -> str:
    """A target with no number in it, such as a format, measures its violations. A count of 0 is left blank."""
    if achieved is None:
        return "unmeasured"
    return number(achieved) if achieved or any(map(str.isdigit, raw_target)) else ""

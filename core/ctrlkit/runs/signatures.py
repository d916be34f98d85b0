"""Detects a file whose content is in another format than its suffix says."""

import re
from pathlib import Path
from typing import NamedTuple

from ctrlkit.base.errors import DocumentError
from ctrlkit.base.files import Source

HEAD_BYTES = 1024
CHECKED_SUFFIXES = frozenset(
    [
        "",
        *".txt .text .log .md .html .htm .csv .tsv .json .jsonl .vtt .srt .eml .pdf .docx .pptx .xlsx .parquet".split(),
    ]
)
"""Other suffixes belong to plugins, whose formats may be based on XML or HTML."""


class Signature(NamedTuple):
    pattern: bytes
    format_name: str
    remedy: str
    suffixes: tuple[str, ...] = ()
    """The suffixes under which this content is expected."""


SIGNATURES = (
    Signature(rb"\{\\rtf\d", "an RTF document", "save it as .docx or as plain text"),
    Signature(rb"%PDF-\d", "a PDF", "give it the suffix .pdf, or set reader=pdf", (".pdf",)),
    Signature(rb"%!PS", "a PostScript file", "convert it to PDF"),
    Signature(
        rb"(?i:(?:<\?xml[^>]*>\s*)?(?:<!--[^>]*>\s*)*<(?:!doctype\s+html|html)[\s>])",
        "an HTML page",
        "give it the suffix .html, or set reader=html",
        (".html", ".htm", ".md"),
    ),
    Signature(rb"<\?xml\s", "an XML file", "export it as text, or set reader=text", (".html", ".htm")),
)


def check_signature(source: Source) -> None:
    """Raise DocumentError if `source` starts with the signature of a format that its suffix does not name."""
    if source.suffix not in CHECKED_SUFFIXES:
        return
    if Path(source.location).is_file():
        with source.open() as file:
            head = file.read(HEAD_BYTES)
    else:
        # A pipe can be read only once, and only a reader of whole files uses the cached `data`.
        head = b"" if source.suffix else source.data[:HEAD_BYTES]
    # Deleting NUL bytes and byte order marks makes the ASCII signatures match in UTF-16 too.
    head = head.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n")
    signature = next((signature for signature in SIGNATURES if re.match(signature.pattern, head)), None)
    if signature and source.suffix not in signature.suffixes:
        raise DocumentError(f"this is {signature.format_name}; {signature.remedy}")

"""Bytes to text. chardet detects the encoding; input that it could misread is an error."""

import re

from ctrlkit.base.errors import DocumentError

ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp874", "cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257", "cp1258"),
    *("iso8859-2", "koi8-r", "cp866", "gb18030", "big5", "cp932", "euc-jp", "iso2022_jp_2", "cp949"),
)
"""The candidates. Rare code pages are left out, because they outscore Windows-1252 on nearly ASCII text."""
MIN_NON_ASCII_BYTES = 4
"""Fewer bytes do not distinguish another code page from Windows-1252."""
DECLARED_CONFIDENCE, TIE_RATIO = 0.9, 0.999
HTML_HEAD_BYTES, SAMPLE_BYTES = 4096, 200_000
_ASCII_BYTES = bytes(range(128))
_NON_ASCII_BYTE = re.compile(rb"[\x80-\xff]")
_UTF8_IN_LATIN_WORD = re.compile(rb"[a-z](?:\xc3[\x9f-\xbf]|\xe2\x80[\x93-\xa6])[ -~]")


def decode(data: bytes, *, is_html: bool = False) -> str:
    """Decode `data`, and convert line endings to LF. With `is_html`, the page may declare any encoding."""
    encoding = detect_encoding(data, is_html=is_html)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line_number = error.object[: error.start].decode(encoding, "replace").count("\n") + 1
        raise DocumentError(f"line {line_number}: {describe_invalid_bytes(encoding)}") from None
    if "\0" in text:
        raise DocumentError("this is a binary file, not text: it contains NUL bytes")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def describe_invalid_bytes(encoding: str) -> str:
    name = encoding.upper().removesuffix("-SIG")
    return f"the text is not valid {name}: the file is truncated or mixes encodings; save it as UTF-8"


def detect_encoding(data: bytes, *, is_html: bool = False) -> str:
    """Return the codec name for `data`, which may be the first part of a file.

    Raises:
        DocumentError: `data` is binary, or its encoding is ambiguous.
    """
    import chardet

    is_declared = is_html and b"charset" in data[:HTML_HEAD_BYTES].lower()
    detected, *other_candidates = chardet.detect_all(
        data.replace(b"\x1b[", b"  "),  # chardet counts ANSI escape codes as binary data.
        ignore_threshold=True,
        max_bytes=len(data) + 1,
        include_encodings=None if is_declared else ENCODINGS,
        prefer_superset=is_declared,
        compat_names=False,
    )
    if not (encoding := detected["encoding"]):
        raise DocumentError(f"this is a binary file of type {detected['mime_type']}, not text")
    if encoding.startswith("utf"):
        return encoding
    if encoding == "ascii" or _contains_utf8(data):
        return "utf-8"
    non_ascii = data.translate(None, _ASCII_BYTES)
    rivals = [
        candidate["encoding"] or encoding
        for candidate in other_candidates
        if encoding != "cp1252" and candidate["confidence"] >= TIE_RATIO * detected["confidence"]
    ]
    if len(non_ascii) < MIN_NON_ASCII_BYTES and detected["confidence"] < DECLARED_CONFIDENCE:
        rivals.append("cp1252")
    for rival in rivals:
        if data.decode(rival, "replace") != data.decode(encoding, "replace"):
            raise DocumentError(f"the encoding is ambiguous: it may be {encoding} or {rival}; save the file as UTF-8")
    return encoding


def _contains_utf8(data: bytes) -> bool:
    """Whether `data` is UTF-8 with invalid bytes in it, which any code page would garble."""
    start = first.start() if (first := _NON_ASCII_BYTE.search(data)) else 0
    sample = data[start : start + SAMPLE_BYTES].decode(errors="replace")
    invalid_count = sample.count("\ufffd")
    valid_count = len(sample) - len(sample.encode("ascii", "ignore")) - invalid_count
    return valid_count > invalid_count or bool(_UTF8_IN_LATIN_WORD.search(data))

"""What a media container states about its own length, by which a truncated file is recognized."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import IO, Any

import av

from ctrlkit import DocumentError

RIFF_HEADER_BYTES = 8
RIFF_PLACEHOLDER_SIZES = (2**31, 2**32)
"""A recorder that cannot seek back to its header states a size near one of these."""
RIFF_PLACEHOLDER_TOLERANCE = 2**17
RIFF_MAX_MISSING_BYTES = 4096
"""Some programs miscount the headers."""
OGG_CAPTURE_PATTERN = b"OggS\0"
OGG_HEADER_BYTES = 27
OGG_MAX_PAGE_BYTES = OGG_HEADER_BYTES + 255 + 255 * 255


def read_declared_duration(file: IO[bytes], container: Any) -> float:
    """Return the seconds that the header of `file` states, or 0 if it states none. `container` is open on `file`."""
    seconds, stream = float((container.duration or 0) / av.time_base), container.streams.best("audio")
    match container.format.name.partition(",")[0]:
        case "aiff" | "flac" | "matroska" | "mov":
            return seconds
        case "caf":
            return float(stream.frames * stream.time_base)
        case "mp3" if seconds * (stream.codec_context.bit_rate or 0) / 8 > container.size:
            # Without a Xing header, `seconds` is an estimate from the size and the bit rate, which cannot exceed it.
            return seconds
        case "asf":
            # FFmpeg discards a duration that does not fit the file's size, which it cannot know without `seek`.
            with _rewind_file(file), av.open(SimpleNamespace(read=file.read), "r", "asf") as header:
                return float((header.duration or 0) / av.time_base)
    return 0.0


def validate_file_size(file: IO[bytes], container: Any) -> None:
    """Raise `DocumentError` if a RIFF or Ogg file ends before its last chunk or page does."""
    if container.format.name == "ogg" and _has_partial_ogg_page(file):
        raise DocumentError("the file is truncated: its last Ogg page is incomplete")
    with _rewind_file(file):
        header = file.read(RIFF_HEADER_BYTES)
    size = RIFF_HEADER_BYTES + int.from_bytes(header[4:], "little")
    is_placeholder = any(abs(size - value) <= RIFF_PLACEHOLDER_TOLERANCE for value in RIFF_PLACEHOLDER_SIZES)
    if header.startswith(b"RIFF") and not is_placeholder and size > container.size + RIFF_MAX_MISSING_BYTES:
        raise DocumentError(f"the file is truncated: it has {container.size:,} of its {size:,} bytes")


def _has_partial_ogg_page(file: IO[bytes]) -> bool:
    """Ogg states no total length, and live recorders omit its end-of-stream flag, so only the last page can tell."""
    with _rewind_file(file):
        file.seek(max(0, file.seek(0, io.SEEK_END) - OGG_MAX_PAGE_BYTES))
        _, pattern, remainder = file.read().rpartition(OGG_CAPTURE_PATTERN)
    if not pattern:
        return False
    if len(page := pattern + remainder) < OGG_HEADER_BYTES:
        return True
    body_start = OGG_HEADER_BYTES + page[OGG_HEADER_BYTES - 1]
    return len(page) < body_start + sum(page[OGG_HEADER_BYTES:body_start])


@contextmanager
def _rewind_file(file: IO[bytes]) -> Iterator[None]:
    """Start the block at offset 0, and restore the position after it."""
    position = file.tell()
    file.seek(0)
    try:
        yield
    finally:
        file.seek(position)

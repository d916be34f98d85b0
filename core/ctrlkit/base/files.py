"""Size-limited reading of input files, and atomic writing of output files."""

import gzip
import io
import os
import re
import shutil
import sys
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import IO, Any

import attrs

from ctrlkit.base.errors import DocumentError
from ctrlkit.base.text_encoding import decode, describe_invalid_bytes, detect_encoding

MEGABYTE = 10**6
MAX_FILE_BYTES = 200 * MEGABYTE
MAX_LINE_CHARACTERS = 30_000_000
ENCODING_SAMPLE_BYTES = 8 * MEGABYTE
STDIN = "-"
OWNER_ONLY_MODE = 0o600
_UNDECODED_BYTE = re.compile("[\udc80-\udcff]")


@attrs.define(slots=False)
class Source:
    """A file to read, perhaps gzipped, or standard input. `name` is what results and messages call it."""

    location: str
    name: str
    targets: Mapping[str, Callable[[object], bool]] = attrs.Factory(dict)
    """For each attribute, whether a cell in a column of its name is a target."""

    @property
    def suffix(self) -> str:
        return Path(self.location.casefold().removesuffix(".gz")).suffix

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        try:
            if self.location == STDIN:
                yield sys.stdin.buffer
            else:
                opener: Any = gzip.open if self.location.casefold().endswith(".gz") else open
                with opener(self.location, "rb") as file:
                    yield file
        except (OSError, EOFError, zlib.error) as error:
            raise DocumentError(f"cannot read it: {getattr(error, 'strerror', None) or error}") from error

    @cached_property
    def data(self) -> bytes:
        with self.open() as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise DocumentError(f"it is larger than the limit of {MAX_FILE_BYTES // MEGABYTE} MB, uncompressed")
        if not data:
            raise DocumentError("the file is empty")
        return data

    def text(self) -> str:
        return decode(self.data)

    def lines(self) -> Iterator[str | DocumentError]:
        """Stream each line with its ending, or why it cannot be read.

        The encoding is detected on the first `ENCODING_SAMPLE_BYTES`. Standard input must be UTF-8.
        """
        with self.open() as file:
            head = b"" if self.location == STDIN else file.read(ENCODING_SAMPLE_BYTES)
            encoding = detect_encoding(head) if head else "utf-8-sig"
            buffer = io.BufferedReader(_PrefixedStream(head, file)) if head else file
            stream = io.TextIOWrapper(buffer, encoding, "surrogateescape")
            try:
                while line := stream.readline(MAX_LINE_CHARACTERS):
                    if len(line) == MAX_LINE_CHARACTERS:
                        while line and not line.endswith("\n"):
                            line = stream.readline(MAX_LINE_CHARACTERS)
                        yield DocumentError(f"it is longer than the limit of {MAX_LINE_CHARACTERS:,} characters")
                    elif line.isascii() or not _UNDECODED_BYTE.search(line):
                        yield line
                    else:
                        yield DocumentError(describe_invalid_bytes(encoding))
            except UnicodeDecodeError:
                raise DocumentError(describe_invalid_bytes(encoding)) from None


class _PrefixedStream(io.RawIOBase):
    """`prefix`, then the remainder of `file`, which need not be seekable."""

    def __init__(self, prefix: bytes, file: IO[bytes]) -> None:
        self._prefix, self._file = io.BytesIO(prefix), file

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._prefix.read(len(buffer)) or self._file.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


@contextmanager
def replacing(path: Path, like: Path | None = None) -> Iterator[Path]:
    """Yield a temporary path, which atomically replaces `path` if the block exits without an error.

    Args:
        path: The destination. An existing file keeps its permissions, and a symbolic link is followed.
        like: A file whose permissions are copied if `path` does not exist.
    """
    path = path.resolve()
    temporary = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        if permission_source := next(filter(Path.is_file, [path, like or path]), None):
            temporary.touch(OWNER_ONLY_MODE)
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        if permission_source:
            shutil.copymode(permission_source, temporary)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)

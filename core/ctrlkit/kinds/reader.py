"""Readers: a file in, records out."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

import attrs

from ctrlkit.base.component import Component
from ctrlkit.base.document import Block, Cue, PageStart
from ctrlkit.base.files import Source


@attrs.frozen
class Record:
    """A request as it was read. One with an empty id is numbered. One that could not be read has an `error`."""

    id: str = attrs.field(converter=str)
    document: str = ""
    reference: str | None = None
    targets: Mapping[str, Any] = attrs.Factory(dict)
    cues: tuple[Cue, ...] = ()
    notes: tuple[str, ...] = ()
    error: str | None = None
    blocks: tuple[Block, ...] = ()
    """The document's structure, if the file had one. Without it, the text's own layout is read."""
    members: tuple["Record", ...] = ()
    """The records that it combines, if any."""
    page_starts: tuple[PageStart, ...] = ()
    """The offsets in `document` at which the page changes, if the file has pages."""
    speakers: Mapping[str, str] = attrs.Factory(dict)
    """Real names for the document's speaker labels, by label."""


class Reader(Component, ABC):
    """Turns a file into records. Raise DocumentError for a file that cannot be read."""

    kind = "reader"
    suffixes: ClassVar[tuple[str, ...]] = ()
    """The file suffixes for which this reader is selected, if the recipe names no reader."""
    reads_files: ClassVar[bool] = True
    """False if its options specify the data, so that it needs no `input`."""

    @abstractmethod
    def read(self, source: Source) -> Iterator[Record]:
        """Yield the records of `source`. A record with `error` set fails alone.

        Raises:
            DocumentError: The whole file is unreadable.
        """

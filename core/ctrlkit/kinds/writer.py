"""Writers: results in, a file out."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import ClassVar, TextIO

from ctrlkit.base.component import Component
from ctrlkit.kinds.result import Result


class Writer(Component, ABC):
    """Renders results. Files are written once a run has finished, from its stored rows."""

    kind = "writer"
    suffixes: ClassVar[tuple[str, ...]] = ()
    needs_detail: ClassVar[bool] = False
    """Whether results should carry their document and search tree."""
    writes_rows: ClassVar[bool] = False
    """Whether its file is each result's `json()` on a line, so that it can serve as the run's store."""
    is_binary: ClassVar[bool] = False
    """Whether it writes to `file.buffer`. It then needs an output file."""

    @abstractmethod
    def write(self, results: Iterable[Result], file: TextIO) -> None:
        """Render `results` to `file`."""

"""Training examples in SQLite, so that memory use is independent of the corpus size."""

import hashlib
import json
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import batched, islice
from pathlib import Path
from typing import Any

from tqdm import tqdm

from ctrlkit.toolkit import derive_seed, unbuild

STAGE_HASH_LENGTH = 12
COMPLETE = -1
"""The value of SQLite's `user_version` once a store is filled. Before that, it is the count of converted items."""
Example = tuple[Any, bytes]
"""JSON-serializable fields, and serialized tensors."""


class ExampleStore:
    """An indexable store of examples. It is filled once, and an interrupted fill resumes.

    Args:
        path: The SQLite file. If it is complete, `items` is not read.
        items: The inputs, in an order that is the same in every run.
        convert: Returns the examples of one item.
        chunk_size: Items for each transaction, which is the most that an interruption loses.
    """

    def __init__(
        self, path: Path, items: Iterable[Any], convert: Callable[[Any], Iterable[Example]], chunk_size: int = 64
    ) -> None:
        self.path, self._chunk_size = path, chunk_size
        self._connection = sqlite3.connect(path)
        self._connection.execute("CREATE TABLE IF NOT EXISTS examples (fields TEXT, tensors BLOB)")
        (item_count,) = self._connection.execute("PRAGMA user_version").fetchone()
        if item_count != COMPLETE:
            self._insert_items(islice(items, item_count, None), convert, item_count)

    def _insert_items(self, items: Iterable[Any], convert: Callable[[Any], Iterable[Example]], item_count: int) -> None:
        progress_bar = tqdm(
            items, self.path.stem.split("-")[0], initial=item_count, unit="doc", leave=False, disable=None
        )
        for chunk in batched(progress_bar, self._chunk_size):
            rows = [(json.dumps(fields), tensors) for item in chunk for fields, tensors in convert(item)]
            item_count += len(chunk)
            with self._connection:
                self._connection.execute("BEGIN")
                self._connection.executemany("INSERT INTO examples VALUES (?, ?)", rows)
                self._connection.execute(f"PRAGMA user_version = {item_count}")
        self._connection.execute(f"PRAGMA user_version = {COMPLETE}")

    def __len__(self) -> int:
        return int(self._connection.execute("SELECT max(rowid) FROM examples").fetchone()[0] or 0)

    def __getitem__(self, index: int) -> Example:
        if not (row := self._connection.execute("SELECT * FROM examples WHERE rowid = ?", [index + 1]).fetchone()):
            raise IndexError(index)
        return json.loads(row[0]), row[1]

    def __iter__(self) -> Iterator[Example]:
        return map(self.__getitem__, range(len(self)))

    def sample_batch(self, step: int, batch_size: int, seed: int, max_examples: int | None = None) -> list[Example]:
        """Return the batch of training step `step`. It depends only on the arguments, so a resumed run repeats it.

        Args:
            max_examples: Sample only from this many leading examples.
        """
        count, start = min(len(self), max_examples or len(self)), step * batch_size
        positions = (divmod(offset, count) for offset in range(start, start + min(batch_size, count)))
        return [self[int(_build_permutation(count, derive_seed(seed, epoch))[index])] for epoch, index in positions]

    def iterate_batches(self, batch_size: int, max_examples: int | None = None) -> Iterator[list[Example]]:
        return map(list, batched(islice(self, max_examples), batch_size))


@lru_cache(maxsize=2)
def _build_permutation(count: int, seed: int) -> Sequence[int]:
    import numpy

    return numpy.random.default_rng(seed).permutation(count)  # type: ignore[return-value]


def build_stage_name(stage: str, *dependencies: object) -> str:
    """Return a file stem, `stage` and a hash, that changes with any non-incidental setting of `dependencies`."""
    digest = hashlib.sha256(json.dumps(unbuild(dependencies, incidental=False)).encode()).hexdigest()
    return f"{stage}-{digest[:STAGE_HASH_LENGTH]}"

"""A run on disk: its rows, appended as they finish, and the file that is rendered from them."""

import json
import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from ctrlkit.base.errors import UsageError
from ctrlkit.base.files import replacing
from ctrlkit.kinds.reader import Record
from ctrlkit.kinds.result import Result
from ctrlkit.kinds.writer import Writer
from ctrlkit.recipes.recipe import Recipe
from ctrlkit.runs.outputs import (
    check_is_not_input,
    check_unmodified,
    check_writable,
    compute_file_digest,
    has_content,
    lock_output,
)
from ctrlkit.runs.pipeline import compute_fingerprint
from ctrlkit.runs.record import OVERWRITE_HINT, check_same_run, get_record_path, read_record, write_record

_ROW_PREFIX = b'{"id": "'
_SYNC_INTERVAL_SECONDS = 1.0


class ResultStore:
    """JSONL results are their own store. Other formats are rendered from a JSONL file beside them."""

    def __init__(self, recipe: Recipe, output: Path, writer: Writer) -> None:
        self.recipe, self.output, self.writer = recipe, output, writer
        self.rows_path = output if writer.writes_rows else output.with_name(f"{output.name}.rows.jsonl")
        self.record_path = get_record_path(output)
        self.finished_count = self._added_count = 0
        self._targets: set[str] = set()
        self._output_digest: str | None = None
        self._last_sync_time = time.monotonic()

    def check_output(self, *, overwrite: bool) -> None:
        """Raise UsageError unless the output is new, or belongs to this run."""
        if self.output.exists() and not self.output.is_file():
            raise UsageError(f"{self.output} is not a file; without --output, results go to standard output")
        check_is_not_input(self.recipe, self.output, self.rows_path)
        check_writable(self.output)
        if overwrite:
            return
        if has_content(self.record_path) and not read_record(self.record_path):
            raise UsageError(f"{self.record_path} exists, and is not the record of a run. {OVERWRITE_HINT}")
        if has_content(self.output) or has_content(self.rows_path):
            for result in self.read_results() if self.rows_path.exists() and self.record_path.exists() else ():
                self._register_targets(result)
            check_same_run(self.recipe, self.output, self.record_path)
        if self.rows_path != self.output and (self._read_recorded_digest() or not has_content(self.rows_path)):
            check_unmodified(self.output, self._read_recorded_digest())

    def _read_recorded_digest(self) -> str | None:
        stored = read_record(self.record_path)
        return stored["record"].get("outputs", {}).get(self.output.name) if stored else None

    def _register_targets(self, result: Result) -> bool:
        """Add the attributes of a row's targets to the recipe, for their versions. Return whether any is new."""
        new_targets = result.targets.keys() - self._targets
        self._targets |= new_targets
        for name in new_targets:
            with suppress(ValueError, TypeError):
                self.recipe.attribute(name)
        return bool(new_targets)

    @contextmanager
    def open_output(self, *, overwrite: bool = False) -> Iterator[None]:
        """Lock the output and index its finished rows. Render it if the block exits without an error."""
        check_writable(self.output)
        with lock_output(self.output), ExitStack() as stack:
            self.check_output(overwrite=overwrite)
            self._output_digest = (
                compute_file_digest(self.output) if overwrite and self.output.exists() else self._read_recorded_digest()
            )
            if overwrite or not self.rows_path.exists():
                with replacing(self.rows_path, like=self.output) as temporary:
                    temporary.write_bytes(b"")
            self._index = stack.enter_context(closing(sqlite3.connect("")))
            self._index.executescript(
                "PRAGMA cache_size = -500; CREATE TABLE done (id BLOB PRIMARY KEY, fingerprint, seen)"
            )
            self._keep_finished_rows()
            self._write_record()
            self._file = stack.enter_context(self.rows_path.open("ab", buffering=0))
            yield
            os.fsync(self._file.fileno())
            # A record of format 1 has no digest, so its output is rewritten only if there are new rows.
            needs_render = self._output_digest or self._added_count or not has_content(self.output)
            if self.rows_path != self.output and needs_render:
                self._render_output()
            self._write_record()

    def _render_output(self) -> None:
        with replacing(self.output, like=self.rows_path) as temporary:
            with temporary.open("w", encoding="utf-8", errors="replace", newline="") as file:
                self.writer.write(self.read_results(), file)
            check_unmodified(self.output, self._output_digest, rendered := compute_file_digest(temporary))
        self._output_digest = rendered

    def _write_record(self) -> None:
        outputs = (
            {self.output.name: self._output_digest} if self._output_digest and self.rows_path != self.output else {}
        )
        write_record(self.recipe, self.record_path, outputs, like=self.rows_path)

    def _keep_finished_rows(self) -> None:
        """Index the finished rows, and drop the failed ones and a half-written last line."""
        needs_rewrite = False
        for line, result in self._read_rows():
            needs_rewrite |= not line.endswith(b"\n")
            if result and result.error is None:
                self._index.execute(
                    "INSERT OR REPLACE INTO done VALUES (?, ?, 0)", (_encode_id(result.id), result.fingerprint)
                )
                self.finished_count += 1
            else:
                needs_rewrite = True
        if needs_rewrite:
            with replacing(self.rows_path) as temporary, temporary.open("wb") as file:
                file.writelines(
                    line.rstrip(b"\n") + b"\n" for line, row in self._read_rows() if row and row.error is None
                )

    def _read_rows(self) -> Iterator[tuple[bytes, Result | None]]:
        with self.rows_path.open("rb") as file:
            for line_number, line in enumerate(file, 1):
                try:
                    yield line, Result(**json.loads(line)) if line.strip() else None
                except (ValueError, TypeError) as error:
                    has_row_prefix = line.startswith(_ROW_PREFIX) or _ROW_PREFIX.startswith(line.rstrip(b"\0"))
                    if isinstance(error, ValueError) and has_row_prefix and not line.endswith(b"\n"):
                        yield line, None
                        return
                    raise UsageError(
                        f"{self.rows_path}:{line_number}: this is not a row of results. Delete the line. "
                        f"{OVERWRITE_HINT}"
                    ) from None

    def read_results(self) -> Iterator[Result]:
        return (result for _, result in self._read_rows() if result)

    def is_finished(self, id_: str) -> bool:
        """Whether an earlier run stored a result for the document `id_`."""
        return bool(self._index.execute("SELECT 1 FROM done WHERE id = ?", [_encode_id(id_)]).fetchall())

    def has_result(self, record: Record) -> bool:
        """Whether `record` has a stored result. Raises UsageError if that result is for different content."""
        if not self.finished_count:
            return False
        self._index.execute("UPDATE done SET seen = 1 WHERE id = ?", [_encode_id(record.id)])
        stored = self._index.execute("SELECT fingerprint FROM done WHERE id = ?", [_encode_id(record.id)]).fetchall()
        if stored and stored[0][0] != compute_fingerprint(record):
            raise UsageError(
                f"the document '{record.id}' has changed since it was summarized. "
                f"To redo it alone, delete its row from {self.rows_path}. {OVERWRITE_HINT}"
            )
        return bool(stored)

    def check_no_orphaned_rows(self) -> None:
        """Raise UsageError if `has_result` was never called for a stored row, unless `limit` shortened the input."""
        if not self.recipe.limit and (orphan := self._index.execute("SELECT id FROM done WHERE NOT seen").fetchone()):
            raise UsageError(
                f"{self.rows_path} also has rows for documents that are no longer in the input, such as "
                f"'{orphan[0].decode()}'. {OVERWRITE_HINT}"
            )

    def append_result(self, result: Result) -> None:
        # After the first result, the models are on disk, so their versions are known.
        if self._register_targets(result) or not self._added_count:
            self._write_record()
        self._added_count += 1
        line = memoryview(f"{result.json()}\n".encode())
        while line:
            line = line[self._file.write(line) :]
        if time.monotonic() - self._last_sync_time > _SYNC_INTERVAL_SECONDS:
            os.fsync(self._file.fileno())
            self._last_sync_time = time.monotonic()


def _encode_id(id_: str) -> bytes:
    return id_.encode(errors="backslashreplace")

"""Office Open XML files (Word, Excel and PowerPoint), which are zip archives of XML parts."""

import io
import posixpath
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import unquote

from ctrlkit import DocumentError, Source
from ctrlkit.toolkit import extra

MEGABYTE = 10**6
MAX_UNPACKED_BYTES = 200 * MEGABYTE
_OLE_SIGNATURE = b"\xd0\xcf\x11\xe0"


def open_office_file(source: Source) -> io.BytesIO:
    """Return the bytes of `source` as a file.

    Raises:
        DocumentError: It is encrypted, is not a zip archive, or unpacks to more than `MAX_UNPACKED_BYTES`.
    """
    if source.data.startswith(_OLE_SIGNATURE):
        raise DocumentError("the file is locked with a password, or is in the old Office format; save an unlocked copy")
    file = io.BytesIO(source.data)
    try:
        unpacked_bytes = sum(entry.file_size for entry in zipfile.ZipFile(file).infolist())
    except zipfile.BadZipFile:
        raise DocumentError(f"the file is damaged, or is not a {source.suffix} file") from None
    if unpacked_bytes > MAX_UNPACKED_BYTES:
        raise DocumentError(f"the archive unpacks to more than the limit of {MAX_UNPACKED_BYTES // MEGABYTE} MB")
    return file


class OfficePackage:
    """Parses parts on demand, so a part that is never requested may be missing or damaged."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._entries = {_normalize_name(entry.filename): entry for entry in archive.infolist()}

    def list_relationships(self, name: str) -> Iterator[tuple[str, str, str]]:
        """Yield the id, type and target of each relationship from the part `name` to an existing part.

        The package itself has the name "".
        """
        directory, base_name = posixpath.split(name)
        relationships = self.parse_part(posixpath.join(directory, "_rels", f"{base_name}.rels"))
        for relationship in () if relationships is None else relationships:
            if (target := _normalize_name(posixpath.join(directory, relationship.get("Target", "")))) in self._entries:
                yield relationship.get("Id", ""), relationship.get("Type", "").rpartition("/")[2], target

    def find_related_part(self, name: str, relationship_type: str) -> str | None:
        return next((target for _, kind, target in self.list_relationships(name) if kind == relationship_type), None)

    def parse_part(self, name: str | None) -> Any:
        """Return the root element of the part `name`, or None if there is no such part."""
        from lxml import etree

        if name not in self._entries:
            return None
        parser = etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True)
        return etree.fromstring(self._archive.read(self._entries[name]).lstrip(), parser)


@contextmanager
def open_package(source: Source, format_name: str) -> Iterator[OfficePackage]:
    """Open `source`. A zip, XML or value error in the block becomes a `DocumentError` that names `format_name`."""
    with extra("files"):
        from lxml import etree

    try:
        with zipfile.ZipFile(open_office_file(source)) as archive:
            yield OfficePackage(archive)
    except (etree.XMLSyntaxError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise DocumentError(f"the file is damaged, or is not {format_name}: {error}") from None


def _normalize_name(name: str) -> str:
    return posixpath.normpath(unquote(name).replace("\\", "/")).lstrip("/").casefold()

"""Loads the XML of a Word file. Parts that hold no text are never opened, so they may be missing or damaged."""

from typing import Any, NamedTuple

from ctrlkit import Source
from ctrlkit_plugins.readers.archives import open_package

W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
M = "{http://schemas.openxmlformats.org/officeDocument/2006/math}"
_STRICT_NAMESPACES = {
    "{http://purl.oclc.org/ooxml/wordprocessingml/main}": W,
    "{http://purl.oclc.org/ooxml/officeDocument/math}": M,
}


class WordPackage(NamedTuple):
    document: Any
    styles: dict[str, Any]
    note_parts: list[Any]
    """The root elements of the footnotes and the endnotes."""


def load_package(source: Source) -> WordPackage:
    """Parse the parts that hold text, converting Strict names to the Transitional namespaces."""
    with open_package(source, "a Word document") as package:
        main_name = package.find_related_part("", "officeDocument") or "word/document.xml"
        names = [
            main_name,
            package.find_related_part(main_name, "styles") or "word/styles.xml",
            *(package.find_related_part(main_name, kind) for kind in ("footnotes", "endnotes")),
        ]
        document, styles, *note_parts = (_convert_strict_part(package.parse_part(name)) for name in names)
        if document is None or document.find(f"{W}body") is None:
            raise ValueError("it has no document body")
    by_id = {} if styles is None else {style.get(f"{W}styleId"): style for style in styles.iter(f"{W}style")}
    return WordPackage(document, by_id, [part for part in note_parts if part is not None])


def _convert_strict_part(root: Any) -> Any:
    if root is not None and root.tag.startswith(tuple(_STRICT_NAMESPACES)):
        for element in root.iter("{*}*"):
            element.tag = _convert_strict_name(element.tag)
            element.attrib.update({_convert_strict_name(key): value for key, value in element.items()})
    return root


def _convert_strict_name(name: str) -> str:
    namespace, brace, local_name = name.rpartition("}")
    return _STRICT_NAMESPACES.get(namespace + brace, namespace + brace) + local_name

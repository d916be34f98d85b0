"""The visible text of a Word paragraph."""

from collections.abc import Iterator
from typing import Any

from ctrlkit_plugins.readers.outline import REDACTION_MARK, format_superscript, merge_redaction_marks
from ctrlkit_plugins.readers.word_parts.equations import format_equation
from ctrlkit_plugins.readers.word_parts.package import M, W

_HIDING_PROPERTIES = ("vanish", "strike", "dstrike")
_FALSE_VALUES = (None, "0", "false", "off")
_CHARACTERS = {f"{W}tab": "\t", f"{W}ptab": "\t", f"{W}br": "\n", f"{W}cr": "\n", f"{W}noBreakHyphen": "-"}
_SYMBOL_FONT = dict(zip("abgdDelmpsSW£³±´¸¹»°®-", "αβγδΔελμπσΣΩ≤≥±×÷≠≈°→−", strict=True))
"""The characters of the Symbol font that running text uses, by the Latin-1 character with the same code."""
_WHITE, _BLACK = "FFFFFF", "000000"
_HIGHLIGHTS = {"black": _BLACK, "white": _WHITE, "red": "FF0000", "yellow": "FFFF00", "blue": "0000FF"}


def get_property(property_sources: list[Any], path: str, attribute: str = "val") -> str | None:
    """Return `attribute` (default: "true") of the first element at `path` in `property_sources`, or None."""
    qualified = W + path.replace("/", f"/{W}")
    match = next((element for holder in property_sources if (element := holder.find(qualified)) is not None), None)
    return None if match is None else str(match.get(W + attribute, "true"))


class RunReader:
    def __init__(self, document: Any, styles: dict[str, Any]) -> None:
        self.note_references = set[tuple[str, str]]()
        """The tag and id of each footnote or endnote reference in the visible text that has been read."""
        self._styles = styles
        has_backdrop = document.find(f"{W}background") is not None or document.xpath("//*[@behindDoc='1']")
        self._page_color = None if has_backdrop else _WHITE

    def list_style_chain(self, element: Any, path: str) -> list[Any]:
        """Return `element`, then its style, whose id is at `path`, and the styles that it is based on."""
        chain, style = [element], self._styles.get(get_property([element], path) or "")
        while style is not None and style not in chain:
            chain.append(style)
            style = self._styles.get(get_property([style], "basedOn") or "")
        return chain

    def read_paragraph(self, paragraph: Any) -> str:
        text, paragraph_chain = "", self.list_style_chain(paragraph, "pPr/pStyle")

        def read_run(run: Any) -> str:
            property_sources = [*self.list_style_chain(run, "rPr/rStyle"), *paragraph_chain[1:]]
            if any(get_property(property_sources, f"rPr/{name}") not in _FALSE_VALUES for name in _HIDING_PROPERTIES):
                return ""
            run_text = "".join(map(_read_run_child, run))
            if color := self._find_color_matching_background(property_sources, paragraph_chain):
                return REDACTION_MARK if color != _WHITE and run_text.strip() else " " * run_text[-1:].isspace()
            references = run.iterchildren(f"{W}footnoteReference", f"{W}endnoteReference")
            self.note_references.update((reference.tag, reference.get(f"{W}id")) for reference in references)
            is_superscript = get_property(property_sources, "rPr/vertAlign") == "superscript"
            return format_superscript(run_text, text) if is_superscript else run_text

        for element in _list_runs(paragraph):
            text += format_equation(element, read_run)
        text = merge_redaction_marks(text)
        return "" if text.strip() == REDACTION_MARK else text

    def _find_color_matching_background(self, property_sources: list[Any], paragraph_chain: list[Any]) -> str | None:
        """Return the color of a run if its background has the same one."""
        color = (get_property(property_sources, "rPr/color") or "auto").upper()
        if (highlight := get_property(property_sources, "rPr/highlight")) not in (None, "none"):
            color = _BLACK if color == "AUTO" else color
            return color if color == _HIGHLIGHTS.get(highlight or "") else None
        # Word makes the automatic color contrast with any shading.
        return color if color != "AUTO" and color == self._find_shading(property_sources, paragraph_chain) else None

    def _find_shading(self, property_sources: list[Any], paragraph_chain: list[Any]) -> str | None:
        """Return the color behind a run, or None if it is unknown."""
        cells = list(paragraph_chain[0].iterancestors(f"{W}tc"))
        for shaded, path in ((property_sources, "rPr/shd"), (paragraph_chain, "pPr/shd"), (cells, "tcPr/shd")):
            if get_property(shaded, path) not in (None, "clear", "nil", "true"):
                return None  # A pattern mixes two colors.
            if (fill := get_property(shaded, path, "fill")) not in (None, "auto", "true"):
                return str(fill).upper()
        for container in paragraph_chain[0].iterancestors(f"{W}tbl", f"{W}txbxContent"):
            table, *styles = self.list_style_chain(container, "tblPr/tblStyle")
            is_shaded = get_property([table], "tblPr/shd") or any(s.find(f".//{W}shd") is not None for s in styles)
            if container.tag != f"{W}tbl" or is_shaded:
                return None
        return self._page_color


def _list_runs(parent: Any) -> Iterator[Any]:
    """Yield the runs and equations of a paragraph, without those of the text boxes that it anchors."""
    for child in parent:
        if child.tag in (f"{W}r", f"{M}oMath", f"{M}oMathPara"):
            yield child
            yield from child.iterfind(f"{W}ruby/{W}rubyBase/{W}r")
        elif child.tag != f"{W}pPr":
            yield from _list_runs(child)


def _read_run_child(element: Any) -> str:
    if element.tag in (f"{W}t", f"{M}t"):
        return element.text or ""
    if element.tag == f"{W}sym" and element.get(f"{W}font") == "Symbol":
        hex_code = element.get(f"{W}char", "").upper()
        return next((text for code, text in _SYMBOL_FONT.items() if hex_code.endswith(f"{ord(code):02X}")), "")
    return _CHARACTERS.get(element.tag, "")

"""DrawingML properties and text, which shapes, tables, charts and SmartArt share."""

from collections.abc import Container, Iterable
from functools import cache
from typing import Any

from ctrlkit_plugins.readers.outline import format_superscript
from ctrlkit_plugins.readers.word_parts.equations import format_equation

TRUE_VALUES, FALSE_VALUES = ("1", "true"), ("0", "false")
_FILL_TAGS = tuple(f"{{*}}{kind}Fill" for kind in ("no", "solid", "grad", "blip", "patt", "grp"))


@cache
def _qualify_path(path: str) -> str:
    return "/".join(step and f"{{*}}{step}" for step in path.split("/")).replace("{*}.", ".")


def find_elements(element: Any, path: str) -> list[Any]:
    """Return the elements at `path`, whose steps are local names. `element` may be None."""
    return [] if element is None else list(element.iterfind(_qualify_path(path)))


def find_element(element: Any, path: str) -> Any:
    return None if element is None else element.find(_qualify_path(path))


def get_attribute(element: Any, path: str, name: str, default: str = "") -> str:
    return default if (child := find_element(element, path)) is None else str(child.get(name, default))


def get_relationship_id(element: Any, local_name: str) -> str:
    return next((value for key, value in element.items() if key.endswith(f"/relationships}}{local_name}")), "")


def find_fill(property_elements: Iterable[Any]) -> Any:
    """Return the first fill among the children of `property_elements`, which may be None."""
    fills = (fill for element in property_elements if element is not None for fill in element.iterchildren(*_FILL_TAGS))
    return next(fills, None)


def get_opaque_color(fill: Any) -> str | None:
    """Return the RGB value or theme name of a solid, unmodified color. Return None for any other fill."""
    if fill is None or not fill.tag.endswith("}solidFill") or len(fill) != 1 or len(fill[0]):
        return None
    return str(fill[0].get("val", "")).casefold()


def read_paragraph(paragraph: Any, background_colors: Container[str] = ()) -> str:
    """Return the text of `paragraph`, without runs that are struck, transparent, or in one of `background_colors`."""
    text = ""
    for child in paragraph.iterchildren("{*}r", "{*}fld", "{*}br", "{*}m"):
        properties = find_element(child, "rPr")
        if child.tag.endswith("}br"):
            text += "\n"
        elif child.tag.endswith("}m"):
            text += format_equation(child, _read_run)
        elif _is_visible(properties, background_colors):
            is_raised = get_attribute(child, "rPr", "baseline", "0")[:1] not in "-0"
            text += format_superscript(_read_run(child), text) if is_raised else _read_run(child)
    return text


def read_text_body(body: Any) -> str:
    return " ".join(read_paragraph(paragraph) for paragraph in find_elements(body, ".//p"))


def _read_run(run: Any) -> str:
    return str(run.findtext("{*}t", ""))


def _is_visible(properties: Any, background_colors: Container[str]) -> bool:
    if properties is None:
        return True
    if properties.get("strike", "noStrike") != "noStrike":
        return False
    if find_element(properties, "ln/solidFill") is not None or find_element(properties, "highlight") is not None:
        return True
    is_transparent = find_element(properties, "noFill") is not None
    is_transparent |= get_attribute(properties, "solidFill/*/alpha", "val") in ("0", "0%")
    return not is_transparent and get_opaque_color(find_fill([properties])) not in background_colors

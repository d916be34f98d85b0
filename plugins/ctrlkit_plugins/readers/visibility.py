"""Removes the hidden elements of a web page."""

import re
from contextlib import suppress
from functools import lru_cache
from typing import Any

NON_CONTENT_SELECTOR = (
    "head, script, style, template, noscript, svg, iframe, button, select, textarea, del, s, strike, rt, rp, "
    "annotation, annotation-xml, [hidden]:not([hidden=until-found])"
)
HIDING_CLASSES = frozenset("hidden d-none sr-only visually-hidden screen-reader-text".split())
"""Conventional class names, for saved pages whose external style sheets are unavailable."""
HIDING_VALUES = {"display": "none", "visibility": "hidden", "opacity": "0", "text-decoration": "line-through"}
_OFFSETS = ("left", "top", "text-indent")
_PROPERTIES = {*HIDING_VALUES, *_OFFSETS, "font-size"}
_SHOWN_WHEN_WIDE = re.compile(r"(?:\w\w:|\bd-\w\w-)(?:block|flex|grid|inline)")
_OFF_SCREEN = re.compile(r"\s*-(?:\d{4,}px|\d{3,}r?em)")
_INLINE_COLORS = ("color", "background", "background-color", "background-image")


def remove_hidden_nodes(page: Any) -> None:
    remove_nodes([*page.css(NON_CONTENT_SELECTOR), *_find_hidden_by_style(page), *_find_background_colored(page)])


def remove_nodes(nodes: list[Any]) -> None:
    for node in nodes:
        if node.tag not in ("html", "body"):  # A page that is hidden entirely is assumed to be shown by a script.
            node.decompose(recursive=False)


def _find_hidden_by_style(page: Any) -> list[Any]:
    """Return the elements that CSS hides. Later rules override earlier ones, and inline styles override all."""
    import tinycss2
    from selectolax.lexbor import SelectolaxError

    styles: dict[int, tuple[Any, dict[str, str]]] = {}

    def apply_declarations(nodes: list[Any], declarations: dict[str, str]) -> None:
        for node in nodes:
            styles.setdefault(node.mem_id, (node, {}))[1].update(declarations)

    for node in page.css("[class]"):
        classes = node.attributes["class"] or ""
        if HIDING_CLASSES.intersection(classes.split()) and not _SHOWN_WHEN_WIDE.search(classes):
            apply_declarations([node], {"display": "none"})
    for sheet in page.css("style:not([media=print])"):
        for rule in tinycss2.parse_stylesheet(sheet.text(), skip_comments=True, skip_whitespace=True):
            declarations = _parse_declarations(rule.content) if rule.type == "qualified-rule" else {}
            if _PROPERTIES.intersection(declarations):
                with suppress(SelectolaxError):
                    apply_declarations(page.css(tinycss2.serialize(rule.prelude)), declarations)
    for node in page.css("[style]"):
        apply_declarations([node], _parse_inline_style(node.attributes["style"] or ""))
    return [node for node, style in styles.values() if _is_hidden(node, style)]


def _parse_declarations(style: Any) -> dict[str, str]:
    import tinycss2

    items = (item for item in tinycss2.parse_blocks_contents(style) if item.type == "declaration")
    values = {item.lower_name.removesuffix("-line"): item.value for item in items}
    names = (name for name in values if name in _PROPERTIES or name in _INLINE_COLORS)
    return {name: tinycss2.serialize(values[name]).casefold() for name in names}


_parse_inline_style = lru_cache(maxsize=1024)(_parse_declarations)


def _is_hidden(node: Any, style: dict[str, str]) -> bool:
    # E-mail layouts give a container no font size, and its children one of their own.
    has_no_size = style.get("font-size", "").strip(" pxemt%") == "0" and next(node.iter(), None) is None
    is_off_screen = any(_OFF_SCREEN.match(style.get(name, "")) for name in _OFFSETS)
    has_hiding_value = any(value in style.get(name, "").split() for name, value in HIDING_VALUES.items())
    return has_no_size or is_off_screen or has_hiding_value


def _find_background_colored(page: Any) -> list[Any]:
    """Return the elements whose inline color is that of their background, where no style sheet could change either."""
    from tinycss2.color4 import parse_color

    has_backdrop = page.css_first("link[rel~=stylesheet], [style*=absolute], [background]") or any(
        "background" in sheet.text() or "@import" in sheet.text() for sheet in page.css("style")
    )
    matches, backgrounds = [], dict[int, str | None]()
    for node in page.css("[style*=color i]"):
        color = parse_color(_parse_inline_style(node.attributes["style"] or "").get("color", ""))
        background = _get_own_background(node) if has_backdrop else _find_background(node, backgrounds)
        if color is None or not background or color != parse_color(background):
            continue
        # A descendant may have a color of its own.
        if all(other.mem_id == node.mem_id for other in node.css("a, font, [style], [class], [bgcolor]")):
            matches.append(node)
    return matches


def _get_own_background(node: Any) -> str | None:
    style = _parse_inline_style(node.attributes.get("style") or "")
    declared = [style.get(name) for name in ("background-image", "background", "background-color")]
    return next(filter(None, [*declared, node.attributes.get("bgcolor")]), None)


def _find_background(node: Any, cache: dict[int, str | None]) -> str | None:
    """Return the background of `node` or of its nearest ancestor that has one. `cache` is keyed by `mem_id`."""
    visited, background = [], None
    while node and node.is_element_node and not background:
        visited.append(node.mem_id)
        background, node = cache.get(node.mem_id) or _get_own_background(node), node.parent
    cache.update(dict.fromkeys(visited, background := background or "white"))
    return background

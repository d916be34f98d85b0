"""The visible shapes of a slide, with the properties that they inherit from its layout and master."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from ctrlkit_plugins.readers.slide_parts.drawing import (
    TRUE_VALUES,
    find_element,
    find_elements,
    find_fill,
    get_attribute,
    get_opaque_color,
)
from ctrlkit_plugins.readers.slide_parts.reading_order import Box

TITLE_TYPES = ("title", "ctrTitle")
FOOTER_TYPES = ("ftr", "hdr", "dt", "sldNum")
DEFAULT_FONT_SIZE = 1800
"""In hundredths of a point."""
_SHAPE_TAGS = ("{*}sp", "{*}cxnSp", "{*}pic", "{*}graphicFrame", "{*}grpSp", "{*}AlternateContent")
_BULLET_TAGS = ("{*}buNone", "{*}buChar", "{*}buAutoNum", "{*}buBlip")


class Shape(NamedTuple):
    element: Any
    box: Box
    placeholder_type: str
    """Empty for a shape that is not a placeholder."""
    ancestors: list[Any]
    """The placeholders that it inherits from: the layout's, then the master's."""
    group: Any
    """Its outermost group element, or None."""

    def find_fill(self) -> Any:
        return find_fill(find_element(element, "spPr") for element in (self.element, *self.ancestors))

    def is_filled(self) -> bool:
        if (fill := self.find_fill()) is not None:
            return not fill.tag.endswith("}noFill")
        has_style_fill = get_attribute(self.element, "style/fillRef", "idx", "0") != "0"
        return has_style_fill or self.element.tag.endswith(("}pic", "}graphicFrame"))


class Slide:
    """`layout`, `master` and `theme` are root elements, or None if their parts are missing."""

    def __init__(self, root: Any, layout: Any, master: Any, theme: Any, bounds: Box) -> None:
        self._root, self._layout, self._master, self._theme, self._bounds = root, layout, master, theme, bounds
        self._shapes = [shape for shape in self._list_shapes(root) if shape.box.intersects(bounds)]
        self._filled_shapes = [(index, shape) for index, shape in enumerate(self._shapes) if shape.is_filled()]
        self._template_shapes = [
            shape
            for template in (master, layout)
            for shape in self._list_shapes(template)
            if not shape.placeholder_type and shape.is_filled()
        ]

    def list_visible_shapes(self) -> Iterator[tuple[Shape, set[str]]]:
        """Yield each shape that no opaque rectangle covers, with the names of its background's color, if known."""
        animated_ids = {target.get("spid") for target in find_elements(self._root, "timing//spTgt")}
        covers = [
            (index, shape.box)
            for index, shape in self._filled_shapes
            if get_opaque_color(shape.find_fill())
            and get_attribute(shape.element, "spPr/prstGeom", "prst") == "rect"
            and get_attribute(shape.element, "spPr/xfrm", "rot", "0") == "0"
            and animated_ids.isdisjoint(get_attribute(e, "*/cNvPr", "id") for e in (shape.element, shape.group))
        ]
        for index, shape in enumerate(self._shapes):
            if not any(cover_index > index and box.contains(shape.box) for cover_index, box in covers):
                yield shape, self._find_background_colors(shape, index)

    def has_bullet(self, shape: Shape, paragraph: Any) -> bool:
        properties = self._list_paragraph_properties(shape, paragraph)
        bullet = next((bullet for element in properties for bullet in element.iterchildren(*_BULLET_TAGS)), None)
        return bullet is not None and not bullet.tag.endswith("}buNone")

    def get_font_size(self, shape: Shape, paragraph: Any) -> int:
        defaults = (get_attribute(e, "defRPr", "sz") for e in self._list_paragraph_properties(shape, paragraph))
        return int(get_attribute(paragraph, "r/rPr", "sz") or next(filter(None, defaults), DEFAULT_FONT_SIZE))

    def _list_paragraph_properties(self, shape: Shape, paragraph: Any) -> list[Any]:
        """Return the paragraph's own properties, then those that it inherits, in order of precedence."""
        level = f"lvl{int(get_attribute(paragraph, 'pPr', 'lvl', '0')) + 1}pPr"
        properties = [find_element(paragraph, "pPr")]
        properties += [find_element(e, f"txBody/lstStyle/{level}") for e in (shape.element, *shape.ancestors)]
        if shape.placeholder_type:
            style = "titleStyle" if shape.placeholder_type in TITLE_TYPES else "bodyStyle"
            properties.append(find_element(self._master, f"txStyles/{style}/{level}"))
        return [element for element in properties if element is not None]

    def _find_background_colors(self, shape: Shape, index: int) -> set[str]:
        below = [*self._template_shapes, *(other for other_index, other in self._filled_shapes if other_index <= index)]
        if backdrop := next((other for other in reversed(below) if other.box.intersects(shape.box)), None):
            is_uniform = backdrop is shape or backdrop.box.contains(shape.box)
            color = get_opaque_color(backdrop.find_fill()) if is_uniform else None
            return self._list_color_names(color)
        backgrounds = [bg for part in (self._root, self._layout, self._master) for bg in find_elements(part, "cSld/bg")]
        if not backgrounds:
            return set()
        color = get_opaque_color(find_fill([find_element(backgrounds[0], "bgPr")]))
        reference = find_element(backgrounds[0], "bgRef")
        # The index 1001 is the theme's first background style.
        if reference is not None and reference.get("idx") == "1001" and not find_elements(reference, "*/*"):
            color = get_attribute(reference, "*", "val").casefold()
        return self._list_color_names(color)

    def _list_color_names(self, color: str | None) -> set[str]:
        """Return `color`, and its RGB value if it is a color of the theme that the slide does not remap."""
        if not color:
            return set()
        is_remapped = any(find_elements(part, "clrMapOvr/overrideClrMapping") for part in (self._root, self._layout))
        name = get_attribute(self._master, "clrMap", color, color) if color.isidentifier() and not is_remapped else ""
        definition = find_element(self._theme, f"themeElements/clrScheme/{name}/*") if name.isidentifier() else None
        return (
            {color} if definition is None else {color, definition.get("lastClr", definition.get("val", "")).casefold()}
        )

    def _list_shapes(self, root: Any) -> Iterator[Shape]:
        for tree in find_elements(root, "cSld/spTree"):
            yield from self._walk_group(tree, (1, 1, 0, 0), None)

    def _walk_group(self, parent: Any, transform: tuple[float, ...], group: Any) -> Iterator[Shape]:
        """Yield leaf shapes, back to front. `transform` has the x and y scales and offsets to slide coordinates."""
        for element in parent.iterchildren(*_SHAPE_TAGS):
            if get_attribute(element, "*/cNvPr", "hidden") in TRUE_VALUES:
                continue
            if element.tag.endswith("}AlternateContent"):
                for choice in element[:1]:
                    yield from self._walk_group(choice, transform, group)
                continue
            placeholder = find_element(element, "*/nvPr/ph")
            ancestors = [] if placeholder is None else self._find_ancestors(placeholder)
            frames = (frame for e in (element, *ancestors) for p in ("xfrm", "*/xfrm") for frame in find_elements(e, p))
            frame = next(frames, None)
            box = _read_box(frame, "off", "ext", transform) or self._bounds
            if not element.tag.endswith("}grpSp"):
                yield Shape(
                    element, box, "" if placeholder is None else placeholder.get("type", "obj"), ancestors, group
                )
            else:
                child_transform = _fit_box(inner, box) if (inner := _read_box(frame, "chOff", "chExt")) else transform
                yield from self._walk_group(element, child_transform, element if group is None else group)

    def _find_ancestors(self, placeholder: Any) -> list[Any]:
        """A layout's placeholder is matched by index or else by type, and a master's by type."""
        kind = _get_master_type(placeholder)
        in_layout, in_master = (
            [other for other in find_elements(part, "cSld/spTree/sp/*/nvPr/ph") if _get_master_type(other) == kind]
            for part in (self._layout, self._master)
        )
        by_index = [other for other in in_layout if other.get("idx") == placeholder.get("idx")]
        return [next(other.iterancestors("{*}sp")) for other in [*(by_index or in_layout)[:1], *in_master[:1]]]


def _get_master_type(placeholder: Any) -> str:
    kind = str(placeholder.get("type"))
    return "title" if kind in TITLE_TYPES else kind if kind in FOOTER_TYPES else "body"


def _read_box(frame: Any, offset_tag: str, size_tag: str, transform: tuple[float, ...] = (1, 1, 0, 0)) -> Box | None:
    if find_element(frame, offset_tag) is None:
        return None
    x_scale, y_scale, x_offset, y_offset = transform
    left, top = (float(get_attribute(frame, offset_tag, name, "0")) for name in ("x", "y"))
    width, height = (float(get_attribute(frame, size_tag, name, "0")) for name in ("cx", "cy"))
    left, top = left * x_scale + x_offset, top * y_scale + y_offset
    return Box(left, top, left + width * x_scale, top + height * y_scale)


def _fit_box(inner: Box, outer: Box) -> tuple[float, ...]:
    """Return the transform that maps `inner` onto `outer`."""
    x_scale = (outer.right - outer.left) / (inner.right - inner.left) if inner.right > inner.left else 1
    y_scale = (outer.bottom - outer.top) / (inner.bottom - inner.top) if inner.bottom > inner.top else 1
    return x_scale, y_scale, outer.left - inner.left * x_scale, outer.top - inner.top * y_scale

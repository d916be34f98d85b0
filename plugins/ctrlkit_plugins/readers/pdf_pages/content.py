"""The characters, graphics and annotations of a page, in PDF page coordinates, and renderings of them."""

import ctypes
import math
import sys
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pypdfium2
from numpy.typing import NDArray
from pypdfium2 import raw

from ctrlkit_plugins.readers.pdf_pages.config import FRAGMENTS, VISIBILITY
from ctrlkit_plugins.readers.pdf_pages.geometry import Box

Boxes = NDArray[np.float64]
"""Shape (count, 4): left, bottom, right, top."""
Pixels = NDArray[np.uint8]
"""Shape (height, width, 3), in RGB."""
Mask = NDArray[np.bool_]

# Called once per character. With a plain address as its output parameter, it writes straight into an array.
_write_character_box = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p)(
    ctypes.cast(raw.FPDFText_GetLooseCharBox, ctypes.c_void_p).value or 0
)


class PageObject(NamedTuple):
    handle: Any
    kind: int
    box: Box


class Placement(NamedTuple):
    """A character's origin on its baseline, the baseline's unit vector, and its font size on the page."""

    origin: complex
    direction: complex
    font_size: float


def get_address(handle: Any) -> int:
    return ctypes.addressof(handle.contents) if handle else 0


class BitmapPool:
    """Reuses the memory of renderings from page to page, since allocating it takes longer than rendering text."""

    def __init__(self) -> None:
        self._buffers: dict[str, ctypes.Array[ctypes.c_ubyte]] = {}

    def make_bitmap(self, slot: str, width: int, height: int, **options: Any) -> Any:
        """Return a four-channel bitmap, which is valid until the next call with the same `slot`."""
        if len(self._buffers.get(slot, ())) != 4 * width * height:
            self._buffers[slot] = (ctypes.c_ubyte * (4 * width * height))()
        return pypdfium2.PdfBitmap.new_native(width, height, buffer=self._buffers[slot], **options)


class PageContent:
    """`text` and `boxes` have one entry per character. They include the spaces and line breaks that PDFium infers."""

    def __init__(self, page: Any, bitmaps: BitmapPool) -> None:
        self.page, self.text_page, self._bitmaps = page, page.get_textpage(), bitmaps
        page.set_rotation(0)  # Renderings must have the orientation of the coordinates.
        self.box = Box(*page.get_bbox())
        area = max(1, self.box.width * self.box.height)
        self.scale = min(VISIBILITY.pixels_per_point, math.sqrt(VISIBILITY.max_pixels / area))
        self.objects = list(_list_objects(page.raw, raw.FPDFPage_CountObjects, raw.FPDFPage_GetObject, None))
        self.text: str = self.text_page.get_text_range(errors="replace")
        if len(self.text) != (count := self.text_page.count_chars()):
            codes = (raw.FPDFText_GetUnicode(self.text_page, index) for index in range(count))
            self.text = "".join(chr(min(code, sys.maxunicode)) for code in codes)
        rectangles = np.zeros((count, 4), np.float32)
        handle, start = get_address(self.text_page.raw), rectangles.ctypes.data
        for index, address in enumerate(range(start, start + rectangles.nbytes, 4 * rectangles.itemsize)):
            _write_character_box(handle, index, address)
        self.boxes: Boxes = np.nan_to_num(rectangles[:, [0, 3, 2, 1]]).astype(np.float64)
        self.is_space: Mask = np.fromiter(map(str.isspace, self.text), bool, count)

    def get_objects(self, kind: int) -> list[PageObject]:
        return [item for item in self.objects if item.kind == kind]

    def get_text_object(self, index: int) -> Any:
        return raw.FPDFText_GetTextObject(self.text_page.raw, index)

    def get_fill_color(self, index: int) -> list[int]:
        """Return the RGBA color of the character at `index`."""
        channels = [ctypes.c_uint() for _ in "RGBA"]
        raw.FPDFText_GetFillColor(self.text_page.raw, index, *channels)
        return [channel.value for channel in channels]

    def get_placement(self, index: int) -> Placement:
        x, y, matrix, handle = ctypes.c_double(), ctypes.c_double(), raw.FS_MATRIX(), self.text_page.raw
        raw.FPDFText_GetCharOrigin(handle, index, x, y)
        raw.FPDFText_GetMatrix(handle, index, matrix)
        scale = abs(matrix.a * matrix.d - matrix.b * matrix.c) / (math.hypot(matrix.a, matrix.b) or 1)
        font_size, direction = abs(raw.FPDFText_GetFontSize(handle, index)) * scale, complex(matrix.a, matrix.b) or 1
        return Placement(complex(x.value, y.value), direction / abs(direction), font_size)

    def _list_annotations(self) -> Iterator[Any]:
        for index in range(raw.FPDFPage_GetAnnotCount(self.page)):
            yield (annotation := raw.FPDFPage_GetAnnot(self.page, index))
            raw.FPDFPage_CloseAnnot(annotation)

    def list_annotation_types(self) -> list[int]:
        return [raw.FPDFAnnot_GetSubtype(annotation) for annotation in self._list_annotations()]

    def get_annotation_boxes(self, subtype: int) -> list[Box]:
        """Return the areas that annotations of `subtype` mark."""
        boxes, quad, rectangle = [], raw.FS_QUADPOINTSF(), raw.FS_RECTF()
        for annotation in self._list_annotations():
            if raw.FPDFAnnot_GetSubtype(annotation) == subtype:
                corners = []
                for quad_index in range(raw.FPDFAnnot_CountAttachmentPoints(annotation)):
                    raw.FPDFAnnot_GetAttachmentPoints(annotation, quad_index, quad)
                    corners.append(((quad.x1, quad.x2, quad.x3, quad.x4), (quad.y1, quad.y2, quad.y3, quad.y4)))
                raw.FPDFAnnot_GetRect(annotation, rectangle)
                whole = (rectangle.left, rectangle.right), (rectangle.bottom, rectangle.top)
                boxes += [Box(min(xs), min(ys), max(xs), max(ys)) for xs, ys in corners or [whole]]
        return boxes

    @cached_property
    def rules(self) -> list[Box]:
        """Thin horizontal and vertical paths."""
        paths = (item.box for item in self.get_objects(raw.FPDF_PAGEOBJ_PATH))
        return [box for box in paths if min(box.width, box.height) <= FRAGMENTS.max_rule_points]

    @cached_property
    def backdrop(self) -> Pixels:
        """The page without its text."""
        return self.render_without(self.get_objects(raw.FPDF_PAGEOBJ_TEXT), "backdrop")

    @cached_property
    def image_coverage(self) -> float:
        """The fraction of the page that images cover."""
        covered = np.zeros((100, 100), bool)
        origin, size = np.tile(self.box[:2], 2), np.tile([self.box.width, self.box.height], 2)
        for image in self.get_objects(raw.FPDF_PAGEOBJ_IMAGE):
            left, bottom, right, top = np.rint(100 * ((image.box - origin) / size).clip(0, 1)).astype(int)
            covered[bottom:top, left:right] = True
        return float(covered.mean())

    def render_without(self, objects: Sequence[PageObject], slot: str, *, draw_annotations: bool = True) -> Pixels:
        """Render the page without `objects`. The result is overwritten by the next rendering into `slot`."""
        for item in objects:
            raw.FPDFPageObj_SetIsActive(item.handle, False)
        bitmap = self.page.render(
            scale=self.scale,
            draw_annots=draw_annotations,
            rev_byteorder=True,
            prefer_bgrx=True,
            bitmap_maker=partial(self._bitmaps.make_bitmap, slot),
        )
        for item in objects:
            raw.FPDFPageObj_SetIsActive(item.handle, True)
        pixels: Pixels = bitmap.to_numpy()[:, :, :3]
        return pixels

    def convert_to_pixels(self, boxes: Boxes) -> Boxes:
        """Convert `boxes` to left, top, right, bottom in a rendering."""
        height, width, _ = self.backdrop.shape
        origin, scale = (self.box.left, self.box.top), (width / self.box.width, -height / self.box.height)
        pixel_boxes: Boxes = (boxes[:, [0, 3, 2, 1]] - origin * 2) * (scale * 2)
        return pixel_boxes

    def crop_pixels(self, pixels: Pixels, box: Box) -> NDArray[np.int16]:
        """Return the pixels of `box`, in shape (count, 3). It is empty only if `box` is off the page."""
        x_scale, y_scale = pixels.shape[1] / self.box.width, pixels.shape[0] / self.box.height
        rows = _make_slice((self.box.top - box.top) * y_scale, (self.box.top - box.bottom) * y_scale)
        columns = _make_slice((box.left - self.box.left) * x_scale, (box.right - self.box.left) * x_scale)
        return pixels[rows, columns].reshape(-1, 3).astype(np.int16)


def _make_slice(start: float, end: float) -> slice:
    """Round to whole pixels, outwards if the range is as thin as a stroke."""
    first, last = (math.floor(start), math.floor(end) + 1) if end - start < 2 else (round(start), round(end))
    return slice(max(first, 0), max(last, 0))


def find_centered_in(boxes: Boxes, areas: Sequence[Box]) -> Mask:
    """Return which of `boxes` have their center in one of `areas`."""
    x, y = (boxes[:, 0] + boxes[:, 2]) / 2, (boxes[:, 1] + boxes[:, 3]) / 2
    is_inside = np.zeros(len(boxes), bool)
    for area in areas:
        is_inside |= (area.left <= x) & (x <= area.right) & (area.bottom <= y) & (y <= area.top)
    return is_inside


def _list_objects(parent: Any, count_objects: Any, get_object: Any, transform: Any) -> Iterator[PageObject]:
    """Yield the objects of a page or form in drawing order. `transform` maps a form's coordinates to the page's."""
    left, bottom, right, top = (ctypes.c_float() for _ in range(4))
    for index in range(count_objects(parent)):
        handle = get_object(parent, index)
        if (kind := raw.FPDFPageObj_GetType(handle)) == raw.FPDF_PAGEOBJ_FORM:
            yield PageObject(handle, kind, Box(0, 0, 0, 0))
            raw.FPDFPageObj_GetMatrix(handle, raw_matrix := raw.FS_MATRIX())
            matrix = pypdfium2.PdfMatrix.from_raw(raw_matrix)
            matrix = matrix.multiply(transform) if transform else matrix
            yield from _list_objects(handle, raw.FPDFFormObj_CountObjects, raw.FPDFFormObj_GetObject, matrix)
        elif raw.FPDFPageObj_GetBounds(handle, left, bottom, right, top):
            bounds = left.value, bottom.value, right.value, top.value
            yield PageObject(handle, kind, Box(*(transform.on_rect(*bounds) if transform else bounds)))

"""The cells of a worksheet as Excel displays them."""

from collections.abc import Callable, Iterator
from typing import Any

WHITE = "FFFFFF"
MAX_COLUMN_COUNT = 16384
_WHITE_AND_BLACK_THEMES = {0: WHITE, 1: "000000"}


class VisibleCells:
    """Iterates over the numbered rows of a read-only openpyxl sheet, without hidden rows, columns and cells.

    Args:
        sheet: The worksheet.
        is_column_name: Selects the texts that are read even in a white font, since a table style may fill a header.
    """

    def __init__(self, sheet: Any, is_column_name: Callable[[str], object]) -> None:
        self._sheet, self._is_column_name = sheet, is_column_name
        self._invisible_styles: dict[int, bool] = {}
        self.hidden_row_count = 0

    def __iter__(self) -> Iterator[tuple[int, list[Any]]]:
        from openpyxl.worksheet._reader import WorkSheetParser

        # A read-only sheet's `iter_rows` discards the dimensions that this parser collects.
        workbook = self._sheet.parent
        with self._sheet._get_source() as file:
            parser = WorkSheetParser(
                file,
                self._sheet._shared_strings,
                data_only=True,
                epoch=workbook.epoch,
                date_formats=workbook._date_formats,
                timedelta_formats=workbook._timedelta_formats,
            )
            hidden_columns = None
            for row_number, cells in parser.parse():
                if hidden_columns is None:
                    hidden_columns = _find_hidden_columns(parser.column_dimensions)
                cells = [cell for cell in cells if cell["value"] is not None and cell["column"] not in hidden_columns]
                if _is_hidden(parser.row_dimensions.pop(str(row_number), {}), "ht"):
                    self.hidden_row_count += bool(cells)
                    continue
                values = {cell["column"]: self._get_displayed_value(cell) for cell in cells}
                column_count = min(max(values, default=0), MAX_COLUMN_COUNT)
                yield row_number, [values.get(column) for column in range(1, column_count + 1)]

    def _get_displayed_value(self, parsed_cell: dict[str, Any]) -> Any:
        from openpyxl.cell.read_only import ReadOnlyCell
        from openpyxl.utils.escape import unescape

        cell, style_id = ReadOnlyCell(self._sheet, **parsed_cell), parsed_cell["style_id"]
        if style_id not in self._invisible_styles:
            self._invisible_styles[style_id] = _is_invisible(cell)
        if self._invisible_styles[style_id] and not self._is_column_name(str(cell.value)):
            return None
        if cell.data_type == "n" and cell.value and "%" in cell.number_format:  # A cell typed as 10% holds 0.1.
            return f"{cell.value * 100:g}%"
        return unescape(cell.value) if isinstance(cell.value, str) else cell.value


def _is_hidden(dimension: dict[str, str], size_key: str) -> bool:
    return dimension.get("hidden") in ("1", "true") or float(dimension.get(size_key, 1)) == 0


def _find_hidden_columns(dimensions: dict[str, dict[str, str]]) -> set[int]:
    return {
        column
        for dimension in dimensions.values()
        if _is_hidden(dimension, "width")
        for column in range(
            int(dimension["min"]), min(int(dimension.get("max", dimension["min"])), MAX_COLUMN_COUNT) + 1
        )
    }


def _is_invisible(cell: Any) -> bool:
    """Whether the cell's number format displays nothing, or its font has the color of its background."""
    if cell.number_format.replace('""', "").replace(" ", "") == ";;;":
        return True
    fill_type = getattr(cell.fill, "patternType", "gradient")
    if fill_type not in (None, "solid"):
        return False
    background = _resolve_color(cell.fill.fgColor) if fill_type else (WHITE, 0)
    return _resolve_color(cell.font.color) == background


def _resolve_color(color: Any) -> tuple[str, float]:
    """Return the color's RGB value or theme index, and its tint."""
    from openpyxl.styles.colors import COLOR_INDEX

    if color is None or color.type == "auto":
        return "000000", 0
    if color.type == "theme":
        return _WHITE_AND_BLACK_THEMES.get(color.theme, f"theme {color.theme}"), color.tint
    if color.type == "indexed":
        is_in_palette = color.indexed < len(COLOR_INDEX)
        return COLOR_INDEX[color.indexed][2:] if is_in_palette else f"system {color.indexed}", color.tint
    return color.rgb[2:].upper(), color.tint

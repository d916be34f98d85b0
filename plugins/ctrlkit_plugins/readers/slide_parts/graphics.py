"""Adds the text of tables, charts and SmartArt to an outline."""

import re
from collections import defaultdict
from typing import Any

from ctrlkit_plugins.readers.outline import Outline
from ctrlkit_plugins.readers.slide_parts.drawing import TRUE_VALUES, find_element, find_elements, read_text_body
from ctrlkit_plugins.readers.table_grid import Cell, TableGrid, parse_span

MAX_CHART_POINTS = 60
"""The values of a chart with a longer series are omitted."""
MAX_LIST_LEVEL = 9


def add_table(outline: Outline, table: Any) -> None:
    grid, rows = TableGrid(), find_elements(table, "tr")
    for index, row in enumerate(rows):
        cells = [
            Cell(read_text_body(cell), parse_span(cell.get("gridSpan")), is_merged_up=cell.get("vMerge") in TRUE_VALUES)
            for cell in find_elements(row, "tc")
            if cell.get("hMerge") not in TRUE_VALUES
        ]
        is_header = index == 0 and len(rows) > 1
        outline.add_row(grid.expand_row(cells, is_header=is_header), is_header=is_header)


def add_chart(outline: Outline, chart: Any) -> bool:
    """Add the chart's title, and its cached values as a table with a row per category.

    Returns:
        Whether the values were added. They are not if a series is longer than `MAX_CHART_POINTS`, or has no cache.
    """
    outline.add_block("paragraph", _read_title(find_element(chart, "chart/title")))
    category_title, value_title = (
        _read_title(find_element(chart, f"chart/plotArea/{axis}/title")) for axis in ("catAx", "valAx")
    )
    header, rows = [category_title], dict[tuple[int, str], dict[int, str]]()
    for column, series in enumerate(find_elements(chart, ".//ser")):
        name = " ".join(value.text or "" for value in find_elements(series, "tx//v"))
        header.append(f"{name} ({value_title})" if name and value_title else name or value_title)
        categories = _read_points(series, "cat") or _read_points(series, "xVal")
        values = _read_points(series, "val") or _read_points(series, "yVal")
        if len(values) > MAX_CHART_POINTS:
            return False
        for index, value in values.items():
            rows.setdefault((index, categories.get(index, "")), {})[column] = value
    outline.add_row(header if rows else (), is_header=True)
    for (_, category), cells in sorted(rows.items()):
        outline.add_row([category, *(cells.get(column, "") for column in range(len(header) - 1))], is_header=False)
    return bool(rows)


def add_smart_art(outline: Outline, data: Any) -> None:
    """Add the nodes of a diagram's data model as a nested list."""
    points = {point.get("modelId"): point for point in find_elements(data, "ptLst/pt")}
    children = defaultdict(list)
    for connection in sorted(find_elements(data, "cxnLst/cxn"), key=lambda element: int(element.get("srcOrd", 0))):
        if connection.get("type", "parOf") == "parOf":
            children[connection.get("srcId")].append(connection.get("destId"))
    stack = [(point_id, 0) for point_id, point in points.items() if point.get("type") == "doc"]
    while stack:
        point_id, level = stack.pop()
        if (point := points.pop(point_id, None)) is not None:
            outline.add_block("item", read_text_body(point), level=min(max(level, 1), MAX_LIST_LEVEL))
            stack += [(child_id, level + 1) for child_id in reversed(children[point_id])]


def _read_title(title: Any) -> str:
    return read_text_body(find_element(title, "tx")) or " ".join(v.text or "" for v in find_elements(title, "tx//v"))


def _read_points(series: Any, tag: str) -> dict[int, str]:
    """Return the formatted values by point index. A category with several levels is prefixed with its outer ones."""
    source = find_element(series, tag)
    number_format = "" if source is None else source.findtext(".//{*}formatCode", "")
    labels, *outer_levels = (
        {
            int(point.get("idx", 0)): _format_value(point.findtext("{*}v", ""), point.get("formatCode", number_format))
            for point in find_elements(level, ".//pt")
        }
        for level in find_elements(source, ".//lvl") or [source]
    )
    for outer in outer_levels if len(labels) <= MAX_CHART_POINTS else ():
        for index, label in labels.items():
            labels[index] = f"{outer.get(max((i for i in outer if i <= index), default=0), '')} {label}"
    return labels


def _format_value(text: str, number_format: str) -> str:
    from openpyxl.styles.numbers import is_date_format
    from openpyxl.utils.datetime import from_excel

    try:
        if number_format and is_date_format(number_format):
            return str(from_excel(float(text))).removesuffix(" 00:00:00")
        is_percentage = "%" in re.sub(r'"[^"]*"|\\.', "", number_format)
        return f"{float(text) * 100:.4g}%" if is_percentage else f"{float(text):.12g}" if number_format else text
    except (ValueError, OverflowError):
        return text

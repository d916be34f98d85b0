"""The plot of a comparison."""

import io
import math
from itertools import cycle, product

from ctrlkit.toolkit import COST_FIELDS, Comparison, Estimate, list_fields

FIGURE_SIZE_INCHES, DOTS_PER_INCH = (10, 4), 110
MARKERS, COLOR_COUNT = "os^Dv", 10
MISSING_ESTIMATE = Estimate(math.nan, math.nan, math.nan)


def plot_error_against_cost(comparison: Comparison) -> bytes:
    """Return a PNG of `total_mad`, or else of the first field, against each cost. A line joins a sweep's points."""
    from matplotlib.figure import Figure

    fields = list_fields(comparison.estimates)
    error_field = "total_mad" if "total_mad" in fields else fields[0]
    # A sweep without `compare` has no entry name, so each of its points gets a legend item.
    series = {label: [label] for label in comparison.sweeps.get("", ())} or comparison.sweeps
    figure = Figure(figsize=FIGURE_SIZE_INCHES, layout="constrained")
    for axes, cost_field in zip(figure.subplots(1, len(COST_FIELDS), sharey=True), COST_FIELDS, strict=True):
        handles = []
        for (name, labels), (marker, color) in zip(series.items(), cycle(product(MARKERS, range(COLOR_COUNT)))):
            costs = [comparison.estimates[label][cost_field].mean for label in labels]
            errors = [comparison.estimates[label].get(error_field, MISSING_ESTIMATE) for label in labels]
            bars = [[max(0, e.mean - e.low) for e in errors], [max(0, e.high - e.mean) for e in errors]]
            handles.append(axes.errorbar(costs, [e.mean for e in errors], bars, fmt=f"{marker}-C{color}", capsize=2))
            for label, cost, error in zip(labels, costs, errors, strict=True):
                point_label = _escape_mathtext(label.removeprefix(name).strip())
                axes.annotate(point_label, (cost, error.mean), (4, 4), textcoords="offset points", size="x-small")
        axes.set(xlabel=f"{cost_field} per document", ylabel=_escape_mathtext(error_field))
    figure.legend(handles, list(map(_escape_mathtext, series)), loc="outside right upper")
    figure.savefig(buffer := io.BytesIO(), format="png", dpi=DOTS_PER_INCH)
    return buffer.getvalue()


def _escape_mathtext(text: str) -> str:
    return text.replace("$", r"\$")

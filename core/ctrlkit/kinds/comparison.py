"""The statistics of several recipes on the same documents."""

from collections.abc import Mapping

import attrs

from ctrlkit.base.console import escape_markdown, table
from ctrlkit.kinds.metric import Estimate

COST_FIELDS = ("generations", "seconds")
type EstimateTable = Mapping[str, Mapping[str, Estimate]]


@attrs.frozen
class Comparison:
    """Statistics by recipe label and then by field name, over the documents that every run summarized.

    Args:
        estimates: The mean over documents and seeds, with its 95% interval.
        failed: The number of failed documents, summed over seeds.
        documents: The number of documents that the statistics cover.
        differences: Each later recipe minus the first, paired by document.
        standard_deviations: The sample standard deviation of the per-seed means. Empty for a recipe with one seed.
        seed_counts: The number of runs of each recipe.
        is_higher_better: The direction of each field that has one.
        sweeps: The labels of the recipes that each `compare` entry expands to.
    """

    estimates: dict[str, dict[str, Estimate]]
    failed: dict[str, int]
    documents: int
    differences: dict[str, dict[str, Estimate]]
    standard_deviations: dict[str, dict[str, float]]
    seed_counts: dict[str, int]
    is_higher_better: dict[str, bool]
    sweeps: dict[str, list[str]]

    @property
    def means_caption(self) -> str:
        counts = " or ".join(map(str, sorted(set(self.seed_counts.values()))))
        seeds = f" and {counts} seeds, ± the standard deviation over seeds" if counts != "1" else ""
        return f"Means over {self.documents} document{'s' * (self.documents != 1)}{seeds}"

    def format_number(self, field: str, value: float) -> str:
        """Format `value` with the number of decimals that suits the largest mean of `field`."""
        magnitude = max(abs(row[field].mean) for row in self.estimates.values() if field in row)
        return f"{value:z.{3 if magnitude < 1 else 2 if magnitude < 100 else 1}f}"

    def table(self) -> str:
        """Render the means and then the differences in Markdown."""
        rows = self._build_rows(self.estimates, self.standard_deviations)
        for row, failed_count in zip(rows, ["failed", *self.failed.values()], strict=True):
            row.append(str(failed_count))
        text = f"{self.means_caption}, with 95% bootstrap intervals.\n\n{table(rows, markdown=True)}\n"
        if self.differences:
            differences = table(self._build_rows(self.differences, {}), markdown=True)
            text += f"\nDifferences from the first recipe, paired by document.\n\n{differences}\n"
        return text

    def _build_rows(self, estimates: EstimateTable, deviations: Mapping[str, Mapping[str, float]]) -> list[list[str]]:
        fields = list_fields(estimates)
        rows = [["recipe", *(field.replace("|", r"\|") for field in fields)]]
        for label, row in estimates.items():
            cells = [self._format_cell(f, row[f], deviations.get(label, {}).get(f)) if f in row else "" for f in fields]
            rows.append([escape_markdown(label), *cells])
        return rows

    def _format_cell(self, field: str, estimate: Estimate, deviation: float | None) -> str:
        mean, low, high = (self.format_number(field, value) for value in estimate)
        text = mean if deviation is None else f"{mean} ± {self.format_number(field, deviation)}"
        return text if field in COST_FIELDS or low == high else f"{text} ({low} to {high})"


def list_fields(estimates: EstimateTable) -> list[str]:
    """Return the field names of all rows, with the costs last."""
    return sorted(dict.fromkeys(field for row in estimates.values() for field in row), key=COST_FIELDS.__contains__)

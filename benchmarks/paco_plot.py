"""Plots summed error against budget, and prints it with paired differences, from the traces of `paco-budget`.

python benchmarks/paco_plot.py runs/budget paco-budget.png

These searchers' choices do not depend on the budget, so a smaller budget's tree is a prefix of the traced nodes.
Every target must be a number, as those measured on a reference are.
"""

import argparse
import json
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from ctrlkit.runs.estimation import bootstrap_mean

LABELS = ("paco", "greedy", "beam", "joint-iterative")
MIN_BUDGET, TABLE_BUDGETS = 8, (8, 16, 26, 40, 64)

type Row = dict[str, Any]


def read_successful_rows(path: Path) -> dict[str, Row]:
    return {row["id"]: row for row in map(json.loads, path.read_bytes().splitlines()) if not row.get("error")}


def compute_error(result: Row, trace: Row, budget: int) -> float:
    """Return the summed deviation of the node that the search would have returned at `budget`."""
    retry_count = result["usage"]["generations"] - len(trace["nodes"])
    node = max(trace["nodes"][: max(1, budget - retry_count)], key=lambda node: node["value"])
    targets = {name: target for name, target in result["targets"].items() if isinstance(target, int | float)}
    return sum(abs(node["measures"][name] - target) for name, target in targets.items())


def format_estimate(values: list[float]) -> str:
    return "{:.1f} ({:.1f} to {:.1f})".format(*bootstrap_mean(values))


def main(run_directory: str, image_path: str) -> None:
    results = {label: read_successful_rows(Path(run_directory, f"{label}.jsonl")) for label in LABELS}
    traces = {label: read_successful_rows(Path(run_directory, f"{label}.trace.jsonl")) for label in LABELS}
    ids = sorted(set.intersection(*map(set, [*results.values(), *traces.values()])))
    budgets = range(MIN_BUDGET, max(row["usage"]["generations"] for row in results["paco"].values()) + 1)
    errors = {
        label: {b: [compute_error(results[label][id_], traces[label][id_], b) for id_ in ids] for b in budgets}
        for label in LABELS
    }
    differences = {
        label: {b: [e - paco for e, paco in zip(errors[label][b], errors["paco"][b], strict=True)] for b in budgets}
        for label in LABELS[1:]
    }
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    error_axes, difference_axes = figure.subplots(1, 2)
    for index, label in enumerate(LABELS):
        error_axes.plot(budgets, [sum(errors[label][b]) / len(ids) for b in budgets], label=label, color=f"C{index}")
        if label in differences:
            means, lows, highs = zip(*map(bootstrap_mean, differences[label].values()), strict=True)
            difference_axes.plot(budgets, means, color=f"C{index}")
            difference_axes.fill_between(budgets, lows, highs, color=f"C{index}", alpha=0.15, linewidth=0)
    error_axes.set(xlabel="budget (generations)", title=f"summed error, mean of {len(ids)} requests", ylim=0)
    error_axes.legend()
    difference_axes.axhline(0, color="C0")
    difference_axes.set(xlabel="budget (generations)", title="baseline less paco, with paired 95% intervals")
    figure.savefig(image_path, dpi=100)
    for budget in (budget for budget in TABLE_BUDGETS if budget in budgets):
        cells = [f"{label} {format_estimate(errors[label][budget])}" for label in LABELS]
        cells += [f"{label} less paco {format_estimate(differences[label][budget])}" for label in differences]
        print(f"budget {budget}", *cells, sep="\n  ")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run_directory", help="the output and trace directory of the comparison")
    parser.add_argument("image_path")
    main(**vars(parser.parse_args()))

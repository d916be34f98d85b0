"""Plots length, W-Over% and R-AVG against rho, from the runs of alco-table.yaml.

python benchmarks/alco_plot.py runs/alco-table docs/methods/alco-rho.png
"""

import json
import sys
from pathlib import Path
from statistics import fmean

from matplotlib.figure import Figure

LABELS = {"words": "words per summary", "w_over": "W-Over%", "r_avg": "R-AVG"}


def main(results_directory: str, image_path: str) -> None:
    paths = {float(path.stem.removeprefix("rho-")): path for path in Path(results_directory).glob("rho-*.jsonl")}
    runs = {rho: [json.loads(line)["scores"] for line in paths[rho].read_bytes().splitlines()] for rho in sorted(paths)}
    figure = Figure(figsize=(9, 2.8), layout="constrained")
    for axes, (name, label) in zip(figure.subplots(1, len(LABELS)), LABELS.items(), strict=True):
        axes.plot(list(runs), [fmean(row[name] for row in rows) for rows in runs.values()], marker="o")
        axes.set(xlabel="rho", title=label)
    figure.savefig(image_path, dpi=90)


if __name__ == "__main__":
    main(*sys.argv[1:])

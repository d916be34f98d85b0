"""Writes learning curves as TensorBoard events, JSON and a plot."""

import json
from pathlib import Path

from tensorboardX import SummaryWriter

from ctrlkit.toolkit import replacing

FLUSH_SECONDS = 5
PANEL_WIDTH, PLOT_HEIGHT, DOTS_PER_INCH = 3.6, 5, 80
Curve = list[dict[str, float]]
"""For each validation: `step`, `validation`, and the mean training `loss` since the previous one."""


def open_event_writer(output_directory: Path, stage: str) -> SummaryWriter:
    """Start an empty TensorBoard run for `stage`. The caller logs a resumed stage's history again.

    Earlier events are deleted, because they can be from steps after the saved state, or from other settings.
    """
    log_directory = output_directory.resolve() / "tensorboard" / stage
    for path in log_directory.glob("events.out.tfevents.*"):
        path.unlink()
    # `purge_step` makes a running TensorBoard discard the events that it has already loaded.
    return SummaryWriter(str(log_directory), purge_step=0, flush_secs=FLUSH_SECONDS)


def write_curve(output_directory: Path, stage: str, curve: Curve) -> None:
    """Add `curve` to `curves.json`, and plot every stage of that file in `curves.png`."""
    from matplotlib.figure import Figure

    path = output_directory / "curves.json"
    curves = (json.loads(path.read_text()) if path.exists() else {}) | {stage: curve}
    figure = Figure(figsize=(PANEL_WIDTH * len(curves), PLOT_HEIGHT), layout="constrained")
    for column, title in zip(figure.subplots(2, len(curves), squeeze=False).T, curves, strict=True):
        for axes, metric in zip(column, ("loss", "validation"), strict=True):
            values = {point["step"]: point[metric] for point in curves[title] if metric in point}
            axes.plot(list(values), list(values.values()), marker="o")
            axes.set(title=f"{title}: {metric}", xlabel="step")
    with replacing(path) as json_path, replacing(output_directory / "curves.png") as image_path:
        json_path.write_text(json.dumps(curves))
        figure.savefig(image_path, format="png", dpi=DOTS_PER_INCH)

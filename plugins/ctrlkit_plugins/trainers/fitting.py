"""Input, optimization and output for the trainers that fit a small model in memory."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ctrlkit import Document, Recipe, Record, read
from ctrlkit.toolkit import replacing, show

if TYPE_CHECKING:
    from torch import Tensor


def read_documents(recipe: Recipe) -> Iterator[tuple[Record, Document]]:
    """Yield each input record that has a sentence, with its parsed document."""
    for record in read(recipe):
        if record.error is not None:
            show(f"Skipping {record.id}: {record.error}")
        elif (document := recipe.document(record)).sentences:
            yield record, document


def minimize_loss(compute_loss: Callable[[], "Tensor"], parameters: Sequence["Tensor"], max_iterations: int) -> None:
    """Update `parameters` in place with full-batch L-BFGS."""
    import torch

    optimizer = torch.optim.LBFGS(parameters, max_iter=max_iterations, line_search_fn="strong_wolfe")

    def compute_gradients() -> torch.Tensor:
        optimizer.zero_grad()
        (loss := compute_loss()).backward()
        return loss

    optimizer.step(compute_gradients)


def write_weights(recipe: Recipe, file_name: str, weights: Mapping[str, object]) -> None:
    with replacing((recipe.output or Path()) / file_name) as temporary_path:
        temporary_path.write_text(json.dumps(weights, indent=0, ensure_ascii=False) + "\n", "utf-8")

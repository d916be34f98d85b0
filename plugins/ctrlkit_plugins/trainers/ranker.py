"""Fits the ranker's salience model and junk classifier."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import attrs
from attrs.validators import ge, gt

from ctrlkit import Recipe, Trainer, UsageError, option
from ctrlkit.toolkit import show
from ctrlkit_plugins.rankers.central import GENRES, WEIGHTS_FILE
from ctrlkit_plugins.trainers.fitting import minimize_loss, write_weights
from ctrlkit_plugins.trainers.ranker_examples import RankerExample, build_examples, read_labels

if TYPE_CHECKING:
    from torch import Tensor

DECIMALS = 3
MAX_ITERATIONS = 60
STD_SMOOTHING = 0.05
DENSE_STEP_SCALE, LEXICAL_STEP_SCALE = 0.3, 3.0
"""A diagonal preconditioner for L-BFGS. A lexical feature is rare, so its gradient is small."""
Weights = dict[str, dict[str, float]]


@attrs.define(kw_only=True)
class FitRanker(Trainer):
    """Fits a softmax over each document's sentences to its citations or its reference, and a classifier of junk."""

    labels: Path | None = option(None, "a JSONL file of cited points and junk spans, by the id of an input document")
    pair_weight: float = option(
        0.25, "with labels, the total weight of each genre's reference summaries, relative to the labels'", ge(0)
    )
    ridge: float = option(1.0, "the L2 penalty on the weights of standardized dense features", gt(0))
    genre_ridge: float = option(5.0, "the L2 penalty on each genre's offsets from those weights", gt(0))
    lexical_ridge: float = option(0.2, "the L2 penalty on the weights of lexical features", gt(0))
    junk_ridge: float = option(2.5, "multiplies both penalties in the junk classifier", gt(0))
    min_documents: int = option(6, "a lexical feature gets a weight only if this many documents have it", gt(0))
    length_exponent: float = option(0.6, "a sentence's probability is divided by this power of its length", ge(0))

    def check(self, recipe: Recipe) -> None:
        if self.labels:
            read_labels(self.labels)

    def train(self, recipe: Recipe) -> None:
        examples = list(build_examples(recipe, read_labels(self.labels) if self.labels else {}))
        if self.labels and all(example.is_junk is None for example in examples):
            raise UsageError(f"training.labels: no id in {self.labels} is the id of an input document")
        if not any(any(example.credits) for example in examples):
            raise UsageError("fitting the ranker needs documents with a 'reference' summary, or training.labels")
        write_weights(recipe, WEIGHTS_FILE, self.fit_weights(examples))
        counts = Counter(example.genre for example in examples)
        show(", ".join(f"{genre}: {count:,} documents" for genre, count in counts.items()))

    def fit_weights(self, examples: Sequence[RankerExample]) -> Weights:
        """Return the sections of `ranker.json`. The junk classifier is omitted unless both of its classes occur."""
        weights = self._fit_salience([example for example in examples if any(example.credits)])
        labelled = [example for example in examples if example.is_junk]
        if len({is_junk for example in labelled for is_junk in example.is_junk or ()}) > 1:
            weights |= self._fit_junk_classifier(labelled)
        return weights

    def _fit_salience(self, examples: Sequence[RankerExample]) -> Weights:
        import torch

        matrix, sizes = _FeatureMatrix(examples, self.min_documents), torch.tensor([len(e.credits) for e in examples])
        document_indexes = torch.arange(len(examples)).repeat_interleave(sizes)
        genre_indexes = torch.tensor([GENRES.index(example.genre) for example in examples])[document_indexes]
        document_weights = torch.tensor(self._compute_document_weights(examples))
        credits = torch.tensor([credit for e in examples for credit in e.credits]) * document_weights[document_indexes]

        def compute_loss(shared: "Tensor", offsets: "Tensor", lexical: "Tensor") -> "Tensor":
            logits = (matrix.dense @ (shared + offsets).T).gather(1, genre_indexes[:, None])[:, 0]
            logits = logits + matrix.multiply_lexical(lexical)
            maxima = torch.segment_reduce(logits.detach(), "max", lengths=sizes)
            logits = logits - maxima[document_indexes]
            partitions = torch.zeros(len(examples)).index_add(0, document_indexes, logits.exp())
            penalty = self.ridge * shared.square().sum() + self.genre_ridge * offsets.square().sum()
            penalty = penalty + self.lexical_ridge * lexical.square().sum()
            return document_weights @ partitions.log() - credits @ logits + penalty

        dense_count = len(matrix.dense_names)
        shared, offsets, lexical = _minimize_preconditioned(
            compute_loss, [(dense_count,), (len(GENRES), dense_count)], len(matrix.vocabulary)
        )
        weights = {"lexical": _name_weights(matrix.vocabulary, lexical)}
        for genre in sorted({example.genre for example in examples}):
            dense = (shared + offsets[GENRES.index(genre)]) / matrix.stds
            dense[matrix.dense_names.index("log_cost")] -= self.length_exponent
            weights[genre] = _name_weights(matrix.dense_names, dense)
        return weights

    def _compute_document_weights(self, examples: Sequence[RankerExample]) -> list[float]:
        pair_counts = Counter(example.genre for example in examples if example.is_junk is None)
        labelled_count = len(examples) - pair_counts.total()
        return [
            min(1.0, self.pair_weight * labelled_count / pair_counts[example.genre])
            if labelled_count and example.is_junk is None
            else 1.0
            for example in examples
        ]

    def _fit_junk_classifier(self, examples: Sequence[RankerExample]) -> Weights:
        import torch

        matrix = _FeatureMatrix(examples, self.min_documents)
        labels = torch.tensor([is_junk for example in examples for is_junk in example.is_junk or ()], dtype=torch.float)

        def compute_loss(dense: "Tensor", intercept: "Tensor", lexical: "Tensor") -> "Tensor":
            logits = intercept + matrix.dense @ dense + matrix.multiply_lexical(lexical)
            penalty = self.junk_ridge * (
                self.ridge * dense.square().sum() + self.lexical_ridge * lexical.square().sum()
            )
            return torch.nn.functional.binary_cross_entropy_with_logits(logits, labels, reduction="sum") + penalty

        dense, intercept, lexical = _minimize_preconditioned(
            compute_loss, [(len(matrix.dense_names),), ()], len(matrix.vocabulary)
        )
        dense = dense / matrix.stds
        dense[matrix.dense_names.index("constant")] = intercept - dense @ matrix.means
        return {
            "junk": _name_weights(matrix.dense_names, dense),
            "junk_lexical": _name_weights(matrix.vocabulary, lexical),
        }


class _FeatureMatrix:
    """A row for each sentence of `examples`: standardized dense features, and sparse lexical ones."""

    def __init__(self, examples: Sequence[RankerExample], min_documents: int) -> None:
        import numpy
        import torch

        rows = [features for example in examples for features in example.features]
        self.dense_names = list(rows[0].dense)
        dense = torch.from_numpy(numpy.array([list(row.dense.values()) for row in rows], dtype="float32"))
        self.means, self.stds = dense.mean(0), dense.std(0, correction=0) + STD_SMOOTHING
        self.dense = (dense - self.means) / self.stds
        counts = Counter(name for e in examples for name in set().union(*(row.lexical for row in e.features)))
        self.vocabulary = sorted(name for name, count in counts.items() if count >= min_documents)
        columns = {name: column for column, name in enumerate(self.vocabulary)}
        names = [sorted(row.lexical.keys() & columns.keys()) for row in rows]
        self._row_indexes = torch.arange(len(rows)).repeat_interleave(torch.tensor(list(map(len, names))))
        self._column_indexes = torch.from_numpy(numpy.fromiter((columns[n] for own in names for n in own), "int64"))
        values = (row.lexical[name] for row, own in zip(rows, names, strict=True) for name in own)
        self._values = torch.from_numpy(numpy.fromiter(values, "float32"))

    def multiply_lexical(self, weights: "Tensor") -> "Tensor":
        products = weights.index_select(0, self._column_indexes) * self._values
        return weights.new_zeros(len(self.dense)).scatter_add(0, self._row_indexes, products)


def _minimize_preconditioned(
    compute_loss: Callable[..., "Tensor"], dense_shapes: Sequence[tuple[int, ...]], lexical_count: int
) -> list["Tensor"]:
    """Return the arguments that minimize `compute_loss`: a tensor for each dense shape, then the lexical weights."""
    import torch

    parameters = [torch.zeros(shape, requires_grad=True) for shape in (*dense_shapes, (lexical_count,))]

    def scale_parameters() -> list["Tensor"]:
        return [*(DENSE_STEP_SCALE * dense for dense in parameters[:-1]), LEXICAL_STEP_SCALE * parameters[-1]]

    minimize_loss(lambda: compute_loss(*scale_parameters()), parameters, MAX_ITERATIONS)
    return [weights.detach() for weights in scale_parameters()]


def _name_weights(names: Iterable[str], weights: "Tensor") -> dict[str, float]:
    rounded = (round(weight, DECIMALS) for weight in weights.tolist())
    return {name: weight for name, weight in zip(names, rounded, strict=True) if weight}

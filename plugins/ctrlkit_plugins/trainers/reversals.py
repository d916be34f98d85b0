"""Fits the classifiers that link a decision to its reversal."""

from collections.abc import Sequence

import attrs
from attrs.validators import gt

from ctrlkit import Recipe, Trainer, UsageError, option
from ctrlkit_plugins.rankers.reversals import INTERCEPT, POSITIVE_LABELS, WEIGHTS_FILE, extract_features
from ctrlkit_plugins.text.acts import ACTS
from ctrlkit_plugins.trainers.fitting import minimize_loss, read_documents, write_weights

MAX_ITERATIONS = 200
DECIMALS = 2


@attrs.define(kw_only=True)
class FitReversals(Trainer):
    """Logistic regressions of whether a sentence reverses a decision, and of whether it makes one.

    A row's reference is its label: "reversal" or a speech act. Any other document gives negative examples of reversals.
    """

    ridge: float = option(0.03, "the L2 penalty on the weights", gt(0))
    positive_weight: float = option(8.0, "the loss weight of a reversal, relative to a negative example", gt(0))
    max_features: int = option(6000, "how many of each classifier's largest weights are kept", gt(0))

    def train(self, recipe: Recipe) -> None:
        labelled, unlabelled = [], list[tuple[str, str]]()
        for record, document in read_documents(recipe):
            if record.reference in ("reversal", *ACTS):
                labelled.append((document.text, str(record.reference)))
            else:
                unlabelled += [(sentence.text, "other") for sentence in document.sentences]
        weights = {
            "reversal": self._fit_classifier("reversal", labelled + unlabelled, self.positive_weight),
            "commitment": self._fit_classifier("commitment", labelled, 1.0),
        }
        write_weights(recipe, WEIGHTS_FILE, weights)

    def _fit_classifier(
        self, name: str, examples: Sequence[tuple[str, str]], positive_weight: float
    ) -> dict[str, float]:
        import torch

        labels = [label in POSITIVE_LABELS[name] for _, label in examples]
        if all(labels) or not any(labels):
            raise UsageError(
                f"fit_reversals needs rows with and without the reference {' or '.join(POSITIVE_LABELS[name])}"
            )
        rows = [sorted(extract_features(text)) for text, _ in examples]
        vocabulary = dict.fromkeys(feature for row in rows for feature in row)
        columns = {feature: column for column, feature in enumerate(vocabulary)}
        row_indexes = torch.tensor([index for index, row in enumerate(rows) for _ in row])
        column_indexes = torch.tensor([columns[feature] for row in rows for feature in row])
        scales, expected = torch.tensor([len(row) ** -0.5 for row in rows]), torch.tensor(labels, dtype=torch.float)
        weights, intercept = torch.zeros(len(columns), requires_grad=True), torch.zeros(1, requires_grad=True)

        def compute_loss() -> torch.Tensor:
            logits = intercept + scales * torch.zeros(len(rows)).index_add(0, row_indexes, weights[column_indexes])
            return self.ridge * weights.square().sum() + torch.nn.functional.binary_cross_entropy_with_logits(
                logits, expected, reduction="sum", pos_weight=torch.tensor(positive_weight)
            )

        minimize_loss(compute_loss, [weights, intercept], MAX_ITERATIONS)
        largest = sorted(zip(columns, weights.tolist(), strict=True), key=lambda pair: -abs(pair[1]))
        kept = {INTERCEPT: intercept.item(), **dict(largest[: self.max_features])}
        return {feature: round(weight, DECIMALS) for feature, weight in sorted(kept.items())}

"""Trains the classifiers that find a meeting's promises, requests, decisions and open questions."""

import csv
import hashlib
import random
from collections.abc import Sequence
from itertools import batched
from pathlib import Path
from typing import TYPE_CHECKING

import attrs

from ctrlkit import Recipe, Trainer, UsageError, option, words
from ctrlkit_plugins.models.schedule import Schedule
from ctrlkit_plugins.text.acts import ACTS, ENCODERS, ActEncoder
from ctrlkit_plugins.text.prose import ANNOTATION_PATTERN
from ctrlkit_plugins.trainers.fitting import read_documents

if TYPE_CHECKING:
    from torch import Tensor

DIGEST_LENGTH = 10
MAX_VALIDATION_FRACTION = 0.2
LabelledSentence = tuple[str, int]
"""A text, and the index of its act in `ACTS`."""


@attrs.define(kw_only=True)
class FitActs(Trainer):
    """Trains an English and a multilingual speech-act classifier. A row's reference is its act."""

    labels: Path | None = option(None, "for whole meetings among the inputs: a CSV of a sentence's digest and its act")
    schedule: Schedule = option(Schedule(steps=600, validate_every=100, learning_rate=1.5e-3), "of each classifier")

    def train(self, recipe: Recipe) -> None:
        examples = self._read_examples(recipe)
        if len({act for _, act in examples}) < len(ACTS):
            raise UsageError(f"training needs rows whose 'reference' is each of: {', '.join(ACTS)}")
        random.Random(recipe.seed).shuffle(examples)
        validation_count = min(self.schedule.validation_examples, round(MAX_VALIDATION_FRACTION * len(examples)))
        training, validation = examples[validation_count:][: self.schedule.examples], examples[:validation_count]
        for encoder in ENCODERS:
            self._train_classifier(recipe, encoder, training, validation)

    def _read_examples(self, recipe: Recipe) -> list[LabelledSentence]:
        acts_by_digest = dict(csv.reader(self.labels.read_text("utf-8").splitlines())) if self.labels else {}
        acts_by_text = {}
        for record, document in read_documents(recipe):
            if record.reference in ACTS:
                acts_by_text[document.text] = record.reference
            elif acts_by_digest:
                for sentence in document.sentences:
                    if (act := acts_by_digest.get(_compute_digest(sentence.text))) in ACTS:
                        acts_by_text[sentence.text] = act
        return [(text, ACTS.index(act)) for text, act in acts_by_text.items()]

    def _train_classifier(
        self, recipe: Recipe, encoder: ActEncoder, training: list[LabelledSentence], validation: list[LabelledSentence]
    ) -> None:
        import torch

        from ctrlkit_plugins.models.encoders.acts import ActClassifier
        from ctrlkit_plugins.models.training_loop import TrainingLoop

        torch.manual_seed(recipe.seed)
        classifier, path = ActClassifier(encoder, recipe.device), (recipe.output or Path()) / encoder.weights_file

        def compute_loss(batch: Sequence[LabelledSentence]) -> "Tensor":
            logits = classifier([text for text, _ in batch])
            return torch.nn.functional.cross_entropy(logits, logits.new_tensor([act for _, act in batch]).long())

        # Batching by length minimizes padding.
        batches = list(batched(sorted(training, key=lambda example: len(example[0])), self.schedule.batch_size))
        batches = random.Random(recipe.seed).sample(batches, len(batches))
        loop = TrainingLoop(
            path.stem, path.with_suffix(".state"), classifier.get_trainable_parameters(), self.schedule, recipe.seed
        )
        loop.train(
            lambda step: compute_loss(batches[step % len(batches)]),
            lambda: -compute_loss(validation).item(),
            path.parent,
        )
        classifier.save_adapter(path)


def _compute_digest(sentence: str) -> str:
    """Hash a sentence's words, so that labels can be distributed without the text."""
    return hashlib.sha256(" ".join(words(ANNOTATION_PATTERN.sub("", sentence))).encode()).hexdigest()[:DIGEST_LENGTH]

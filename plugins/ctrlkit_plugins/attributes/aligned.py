"""The base class of `topic` and `speaker`, which score a summary's alignment with a target."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from statistics import fmean

import attrs
from attrs.validators import gt

from ctrlkit import Alignment, Device, Document, Draft, Location, Target, option
from ctrlkit_plugins.models.hub import get_model_versions


@attrs.define(slots=False)
class BertAlignment(Alignment, ABC):
    model: Location = option("FacebookAI/roberta-base", "the BERTScore encoder")
    layer: int = option(10, "the encoder layer; bert-score uses 17 for roberta-large", gt(0))
    device: Device = option(Device("auto"), "by default, the recipe's")
    bertscore: bool = option(True, "PACO's measure, about 0.8 for any text; false uses one that is 0 if unrelated")

    @abstractmethod
    def get_references(self, target: Target, document: Document) -> Sequence[str]:
        """Return the texts whose BERTScores against a summary are averaged."""

    @abstractmethod
    def measure_without_bertscore(self, draft: Draft) -> float:
        """Return the alignment of a non-empty draft with its target, from 0 (unrelated) to 1."""

    def versions(self) -> dict[str, str]:
        return get_model_versions(self.model) if self.bertscore else {}

    def measure_batch(self, drafts: Sequence[Draft]) -> list[float]:
        if not self.bertscore:
            return [self.measure_without_bertscore(draft) if draft.sentences else 0.0 for draft in drafts]
        from ctrlkit_plugins.models.encoders.bertscore import load_scorer

        references = [self.get_references(draft.task.goals[self.name].target, draft.task.document) for draft in drafts]
        pairs = [(draft.text, text) for draft, texts in zip(drafts, references, strict=True) for text in texts]
        scores = iter(load_scorer(self.model, self.layer, self.device).compute_f1(pairs))
        return [fmean([next(scores) for _ in texts]) for texts in references]

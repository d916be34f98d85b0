"""Metrics of similarity to the reference summary."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cache
from statistics import fmean
from types import SimpleNamespace
from typing import Any

import attrs
from attrs.validators import gt

from ctrlkit import Device, Draft, Location, Metric, UsageError, option, sentences
from ctrlkit.toolkit import terms
from ctrlkit_plugins.models.hub import get_model_versions
from ctrlkit_plugins.text.lexical import extract_stems

ROUGE_TYPES = ("rouge1", "rouge2", "rougeLsum")


class ReferenceMetric(Metric):
    """Scores only the summaries that have a reference."""

    @abstractmethod
    def score_summary(self, summary: Draft, reference: str) -> dict[str, float]:
        """Return the scores of one summary, by field name."""

    def score(self, summaries: Sequence[Draft], references: Sequence[str | None]) -> list[dict[str, float]]:
        pairs = zip(summaries, references, strict=True)
        return [self.score_summary(summary, reference) if reference else {} for summary, reference in pairs]


@cache
def _load_rouge_scorer() -> Any:
    from rouge_score.rouge_scorer import RougeScorer

    return RougeScorer(ROUGE_TYPES, tokenizer=SimpleNamespace(tokenize=extract_stems))


def compute_rouge(summary: str, reference: str, *, recall: bool = False) -> dict[str, float]:
    """Return the ROUGE F1 scores in percent with their mean `r_avg`, and with `recall` the same for recall."""
    scores = _load_rouge_scorer().score("\n".join(sentences(reference)), "\n".join(sentences(summary)))
    fields = _add_mean_score({name: 100 * score.fmeasure for name, score in scores.items()})
    if recall:
        recalls = _add_mean_score({name: 100 * score.recall for name, score in scores.items()})
        fields |= {f"{name}_recall": value for name, value in recalls.items()}
    return fields


def _add_mean_score(fields: dict[str, float]) -> dict[str, float]:
    return fields | {"r_avg": fmean(fields.values())}


@attrs.define
class Rouge(ReferenceMetric):
    """Stemmed ROUGE-1, -2 and -Lsum F1 from rouge-score, in any script, and their mean R-AVG."""

    recall: bool = option(False, "report recall too")

    def score_summary(self, summary: Draft, reference: str) -> dict[str, float]:
        return compute_rouge(summary.text, reference, recall=self.recall)

    def is_higher_better(self, field: str) -> bool | None:
        return field.removesuffix("_recall") in (*ROUGE_TYPES, "r_avg") or None


@attrs.define
class Meteor(ReferenceMetric):
    """NLTK's METEOR, which is not the Java METEOR 1.5 of the papers."""

    synonyms: bool = option(False, "also match WordNet's synonyms, after: python -m nltk.downloader wordnet")

    def score_summary(self, summary: Draft, reference: str) -> dict[str, float]:
        from nltk.translate.meteor_score import single_meteor_score

        options = {} if self.synonyms else {"wordnet": SimpleNamespace(synsets=lambda _: [])}
        try:
            return {"meteor": 100 * single_meteor_score(terms(reference), terms(summary.text), **options)}
        except LookupError:
            raise UsageError("METEOR's synonyms need WordNet. Run: python -m nltk.downloader wordnet") from None

    def is_higher_better(self, field: str) -> bool | None:
        return field == "meteor" or None


@attrs.define
class Bertscore(Metric):
    """BERTScore F1 from bert-score, not rescaled."""

    model: Location = option("FacebookAI/roberta-large", "the encoder's hub name or directory")
    layer: int = option(17, "the encoder's layer to use", gt(0))
    device: Device = option(Device("auto"), "by default, the recipe's")

    def versions(self) -> dict[str, str]:
        return get_model_versions(self.model)

    def score(self, summaries: Sequence[Draft], references: Sequence[str | None]) -> list[dict[str, float]]:
        pairs = [(summary.text, text) for summary, text in zip(summaries, references, strict=True) if text]
        scores = iter(self._compute_f1(pairs) if pairs else [])
        return [{"bertscore": next(scores)} if reference else {} for reference in references]

    def is_higher_better(self, field: str) -> bool | None:
        return field == "bertscore" or None

    def _compute_f1(self, pairs: Sequence[tuple[str, str]]) -> list[float]:
        from ctrlkit_plugins.models.encoders.bertscore import compute_library_f1

        return compute_library_f1(self.model, self.layer, self.device, pairs)

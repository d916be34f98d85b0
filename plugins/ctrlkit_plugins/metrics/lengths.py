"""ALCO's length metrics."""

from collections.abc import Mapping

import attrs
from attrs.validators import gt

from ctrlkit import Draft, option, sentences, words
from ctrlkit.toolkit import join
from ctrlkit_plugins.metrics.overlap import ReferenceMetric, compute_rouge

WORD_SCALE, SENTENCE_SCALE = 0.001, 0.1
"""The paper's scale factors for variance. Characters use `WORD_SCALE`."""


@attrs.define
class Lengths(ReferenceMetric):
    """Variance from the reference's length, percent over it, compression and totals, in words and sentences."""

    def score_summary(self, summary: Draft, reference: str) -> dict[str, float]:
        document, reference_sentences = summary.task.document, sentences(reference)
        word_count, sentence_count = len(words(summary.text)), len(summary.sentences)
        return {
            "words": word_count,
            "sentences": sentence_count,
            "w_var": WORD_SCALE * (word_count - len(words(reference))) ** 2,
            "c_var": WORD_SCALE * (len(summary.text) - len(join(reference_sentences))) ** 2,
            "s_var": SENTENCE_SCALE * (sentence_count - len(reference_sentences)) ** 2,
            "w_over": 100.0 if word_count > len(words(reference)) else 0.0,
            "s_over": 100.0 if sentence_count > len(reference_sentences) else 0.0,
            "w_comp": 100 * word_count / document.word_count,
            "s_comp": 100 * sentence_count / len(document.sentences),
        }

    def conclude(self, means: Mapping[str, float], count: int) -> dict[str, float]:
        return {f"{unit[0]}_total": round(means[unit] * count) for unit in ("words", "sentences") if unit in means}

    def is_higher_better(self, field: str) -> bool | None:
        return False if field in ("w_var", "c_var", "s_var", "w_over", "s_over") else None


@attrs.define
class Relc(ReferenceMetric):
    """Relative gain in R-AVG over a baseline, divided by relative growth in words. Undefined unless they grew."""

    lead: int = option(1, "the baseline is this many leading sentences of the same documents", gt(0))

    def score_summary(self, summary: Draft, reference: str) -> dict[str, float]:
        baseline = join([sentence.text for sentence in summary.task.document.sentences[: self.lead]])
        return {
            "r_avg": compute_rouge(summary.text, reference)["r_avg"],
            "words": len(words(summary.text)),
            "baseline_r_avg": compute_rouge(baseline, reference)["r_avg"],
            "baseline_words": len(words(baseline)),
        }

    def conclude(self, means: Mapping[str, float], count: int) -> dict[str, float]:
        if not means.get("baseline_r_avg") or means["words"] <= means["baseline_words"]:
            return {}
        return {"relc": (means["r_avg"] / means["baseline_r_avg"] - 1) / (means["words"] / means["baseline_words"] - 1)}

    def is_higher_better(self, field: str) -> bool | None:
        return field in ("relc", "r_avg") or None

"""Means, standard deviations over seeds, and bootstrap intervals over documents.

A document's seed is derived from the run's seed and the document's text, so sampling noise is independent between
documents. A document's mean over seeds is therefore one independent observation, and the bootstrap resamples those.
Resampling each pair of a seed and a document would count a document once per seed, and understate the interval.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean, stdev

from ctrlkit.kinds.comparison import COST_FIELDS
from ctrlkit.kinds.metric import Estimate, Metric

RESAMPLE_COUNT = 2000
INTERVAL_PERCENTILES = (2.5, 97.5)
type Scores = Mapping[str, float]
type SeedScores = Sequence[Sequence[Scores]]
"""One recipe's scores, by seed and then by document. All seeds and recipes have the same document order."""


def bootstrap_mean(values: Sequence[float]) -> Estimate:
    """Return the mean of `values`, with its percentile bootstrap interval."""
    import numpy

    sample, generator = numpy.array(values), numpy.random.default_rng(0)
    means = [generator.choice(sample, len(sample)).mean() for _ in range(RESAMPLE_COUNT)]
    return Estimate(float(sample.mean()), *map(float, numpy.percentile(means, INTERVAL_PERCENTILES)))


def estimate_means(scores: SeedScores, metrics: Sequence[Metric]) -> tuple[dict[str, Estimate], dict[str, float]]:
    """Return each field's estimate and, with several seeds, the standard deviation of its per-seed means."""
    estimates = {field: bootstrap_mean(values) for field, values in _group_by_field(_average_seeds(scores)).items()}
    seed_means = []
    for rows in filter(None, scores):
        means = _average_rows(rows)
        seed_means.append(means | {f: v for metric in metrics for f, v in metric.conclude(means, len(rows)).items()})
    # A field that only `Metric.conclude` gives has no per-document values, and so no interval.
    estimates |= {f: Estimate(mean, mean, mean) for f, mean in _average_rows(seed_means).items() if f not in estimates}
    return estimates, {field: stdev(means) for field, means in _group_by_field(seed_means).items() if len(means) > 1}


def estimate_differences(scores: SeedScores, baseline_scores: SeedScores) -> dict[str, Estimate]:
    """Estimate `scores` minus `baseline_scores`, paired by document. They may have different numbers of seeds."""
    differences = (
        {field: value - baseline[field] for field, value in row.items() if field in baseline}
        for row, baseline in zip(_average_seeds(scores), _average_seeds(baseline_scores), strict=True)
    )
    return {f: bootstrap_mean(values) for f, values in _group_by_field(differences).items() if f not in COST_FIELDS}


def _average_seeds(scores: SeedScores) -> list[dict[str, float]]:
    return [_average_rows(document_rows) for document_rows in zip(*scores, strict=True)]


def _average_rows(rows: Iterable[Scores]) -> dict[str, float]:
    return {field: fmean(values) for field, values in _group_by_field(rows).items()}


def _group_by_field(rows: Iterable[Scores]) -> dict[str, list[float]]:
    values_by_field = defaultdict(list)
    for row in rows:
        for field, value in row.items():
            values_by_field[field].append(value)
    return values_by_field

"""Cross-validates `fast` on labelled documents, holding out whole sources.

python benchmarks/ranker_validation.py data/ranker-labels.jsonl corpus.jsonl cnn.jsonl qmsum.jsonl
"""

import json
import sys
from collections import defaultdict
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

from tabulate import tabulate

import ctrlkit
from ctrlkit_plugins.rankers.central import WEIGHTS_FILE
from ctrlkit_plugins.trainers.ranker import FitRanker
from ctrlkit_plugins.trainers.ranker_examples import DocumentLabels, build_examples, read_labels

FOLD_COUNT = 4
SUMMARY_WORDS = 80


def assign_folds(labels_path: Path) -> dict[str, int]:
    """Map each document id to a fold. The documents of one repository share a fold."""
    ids_by_source = defaultdict(list)
    for row in map(json.loads, labels_path.read_bytes().splitlines()):
        ids_by_source[tuple(row["origin"].split("/")[:2])].append(row["id"])
    # Ids start with the genre, so sorting by id spreads each genre over the folds.
    return {id_: index % FOLD_COUNT for index, ids in enumerate(sorted(ids_by_source.values())) for id_ in ids}


def grade_result(result: ctrlkit.Result, labels: DocumentLabels) -> tuple[float, bool]:
    """Return the fraction of points of which the summary quotes a citation, and whether it quotes junk."""
    quoted_spans = [sentence["span"] for sentence in result.sentences]

    def is_quoted(spans: list[tuple[int, int]]) -> bool:
        return any(start < span[1] and span[0] < end for start, end in spans for span in quoted_spans)

    return fmean(is_quoted(point.spans) for point in labels.points), is_quoted(labels.junk)


def main(labels_path: str, *input_paths: str) -> None:
    labels, folds = read_labels(Path(labels_path)), assign_folds(Path(labels_path))
    recipe = ctrlkit.load("ranker-train", input=list(input_paths))
    examples = list(build_examples(recipe, labels))
    records = [record for record in ctrlkit.read(recipe) if record.id in labels and labels[record.id].points]
    genres, grades = {example.id: example.genre for example in examples}, defaultdict(list)
    for fold in range(FOLD_COUNT):
        weights = FitRanker().fit_weights([example for example in examples if folds.get(example.id) != fold])
        held_out = [ctrlkit.Record(record.id, record.document) for record in records if folds[record.id] == fold]
        with TemporaryDirectory() as directory:
            Path(directory, WEIGHTS_FILE).write_text(json.dumps(weights))
            overrides = f"ranker.weights={directory}", f"targets.length={SUMMARY_WORDS}"
            for result in ctrlkit.run("fast", *overrides, documents=held_out):
                for group in ("all", genres[result.id]):
                    grades[group].append(grade_result(result, labels[result.id]))
    rows = [(group, len(own), *map(fmean, zip(*own, strict=True))) for group, own in sorted(grades.items())]
    print(tabulate(rows, ("documents", "count", "points", "with junk"), floatfmt=".0%"))


if __name__ == "__main__":
    main(*sys.argv[1:])

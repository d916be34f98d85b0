"""Times rewards against the libraries that define them: the topic and speaker scores of real searches, and ROUGE-L.

python benchmarks/rewards_speed.py requests.jsonl limit=5
"""

import sys
from itertools import product
from unittest.mock import patch

from bert_score import BERTScorer
from rouge_score.rouge_scorer import RougeScorer
from timing import time_call

import ctrlkit
from ctrlkit_plugins.models.encoders.bertscore import WindowedBertScorer
from ctrlkit_plugins.text.lexical import compute_rouge_l

ENCODER, LAYER, MAX_LIBRARY_TOKENS = "FacebookAI/roberta-base", 10, 512

type TimedScores = tuple[float, list[float]]


def print_comparison(name: str, own_run: TimedScores, library_run: TimedScores, is_comparable: list[bool]) -> None:
    (own_seconds, own_scores), (library_seconds, library_scores) = own_run, library_run
    rows = zip(own_scores, library_scores, is_comparable, strict=True)
    max_difference = max(abs(own - expected) for own, expected, is_included in rows if is_included)
    speedup = library_seconds / own_seconds
    print(f"{name}: {own_seconds:.3f} s against {library_seconds:.3f} s, {speedup:.1f} times as fast")
    print(f"  {sum(is_comparable)} of {len(is_comparable)} values differ by at most {max_difference:.1e}", flush=True)


def benchmark_bertscore(recipe: ctrlkit.Recipe) -> None:
    with patch.object(
        WindowedBertScorer, "compute_f1", autospec=True, side_effect=WindowedBertScorer.compute_f1
    ) as f1_spy:
        ctrlkit.run(recipe.changed(batch_size=1))
    batches = [call.args[1] for call in f1_spy.call_args_list]
    scorer, library = WindowedBertScorer(ENCODER, LAYER, "auto"), BERTScorer(model_type=ENCODER, num_layers=LAYER)
    # Under transformers 5, bert-score's own tokenizer ignores `add_prefix_space`.
    library._tokenizer = scorer.tokenizer
    scorer.compute_f1([("Warm up.", "Start.")]), library.score(["Warm up."], ["Start."])
    # bert-score truncates a longer text, so its value for one is not comparable.
    token_counts = [max(len(scorer.tokenizer.encode(text)) for text in pair) for batch in batches for pair in batch]
    print_comparison(
        "topic and speaker",
        time_call(lambda: [value for batch in batches for value in scorer.compute_f1(batch)]),
        time_call(
            lambda: [v for batch in batches for v in library.score(*map(list, zip(*batch, strict=True)))[2].tolist()]
        ),
        [token_count <= MAX_LIBRARY_TOKENS for token_count in token_counts],
    )


def benchmark_rouge(records: list[ctrlkit.Record]) -> None:
    """As in training: every sentence of a document against every sentence of its reference."""
    pairs = [pair for r in records for pair in product(ctrlkit.sentences(r.document), ctrlkit.sentences(r.reference))]
    library = RougeScorer(["rougeL"], use_stemmer=True)
    compute_rouge_l("Warming up.", "Starting.")
    print_comparison(
        "ROUGE-L",
        time_call(lambda: [compute_rouge_l(*pair) for pair in pairs]),
        time_call(lambda: [library.score(reference, text)["rougeL"].fmeasure for text, reference in pairs]),
        # rouge-score drops letters that are not ASCII.
        [(text + reference).isascii() for text, reference in pairs],
    )


if __name__ == "__main__":
    paco = ctrlkit.load("paco", *sys.argv[2:], input=sys.argv[1])
    benchmark_rouge(list(ctrlkit.read(paco.changed(limit=None))))
    benchmark_bertscore(paco)

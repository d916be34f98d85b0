"""Times ALCO on a batch of articles, and bart-large-cnn's `generate` on a sample of them.

python benchmarks/alco_speed.py articles.jsonl limit=128
"""

import sys
from functools import partial

from timing import get_peak_gigabytes, time_call

import ctrlkit

BASELINE_MODEL, BASELINE_ARTICLE_COUNT = "facebook/bart-large-cnn", 4


def time_baseline(articles: list[str]) -> float:
    from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

    from ctrlkit_plugins.models.loading import select_device

    tokenizer, model = (
        AutoTokenizer.from_pretrained(BASELINE_MODEL),
        AutoModelForSeq2SeqLM.from_pretrained(BASELINE_MODEL).to(select_device()),
    )
    inputs = [
        tokenizer(text, truncation=True, max_length=1024, return_tensors="pt").to(model.device) for text in articles
    ]
    return time_call(lambda: [model.generate(**encoded) for encoded in inputs])[0] / len(articles)


def main(path: str, *overrides: str) -> None:
    records = list(ctrlkit.read(ctrlkit.load("alco", *overrides, input=path)))
    seconds_by_mode = {}
    for mode, rewrite in (("extract only", "false"), ("with the abstractor", "true")):
        recipe = ctrlkit.load("alco", *overrides, f"policy.rewrite={rewrite}")
        ctrlkit.run(recipe)  # The sample loads the models.
        seconds_by_mode[mode] = time_call(partial(ctrlkit.run, recipe, documents=records))[0] / len(records)
    print(f"peak memory: {get_peak_gigabytes():.2f} GB")
    by_length = sorted((record.document for record in records), key=len)
    baseline_seconds = time_baseline(
        [by_length[(2 * n + 1) * len(records) // (2 * BASELINE_ARTICLE_COUNT)] for n in range(BASELINE_ARTICLE_COUNT)]
    )
    print(f"{BASELINE_MODEL}: {baseline_seconds:.1f} s per article")
    for mode, seconds in seconds_by_mode.items():
        print(f"{mode}: {seconds:.3f} s per article, {baseline_seconds / seconds:.0f} times as fast")


if __name__ == "__main__":
    main(*sys.argv[1:])

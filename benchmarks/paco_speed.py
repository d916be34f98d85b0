"""Times PACO with a shared KV cache, against the same search with one plain `generate` call for each node.

python benchmarks/paco_speed.py requests.jsonl limit=3
"""

import sys
from functools import partial

from timing import get_peak_gigabytes, time_call

import ctrlkit

CONFIGURATIONS = {"shared prefix": [], "plain generate": ["backbone.share_prefix=false", "backbone.batch_tokens=1"]}


def main(path: str, *overrides: str) -> None:
    seconds, summaries = {}, {}
    for label, settings in CONFIGURATIONS.items():
        recipe = ctrlkit.load("paco", *overrides, *settings, input=path)
        # Load every model before timing.
        ctrlkit.summarize("Ann: It rained.\nBo: It did.", recipe=recipe.changed(budget=1), specificity=0, topic="rain")
        seconds[label], results = time_call(partial(ctrlkit.run, recipe))
        summaries[label] = [result.summary for result in results]
        generations = [result.usage["generations"] for result in results]
        peak_gigabytes = get_peak_gigabytes()
        print(f"{label}: {seconds[label]:.1f} s, generations {generations}, peak {peak_gigabytes:.1f} GB", flush=True)
    identical_count = sum(shared == plain for shared, plain in zip(*summaries.values(), strict=True))
    speedup = seconds["plain generate"] / seconds["shared prefix"]
    print(f"{speedup:.1f} times as fast; {identical_count} summaries are identical")


if __name__ == "__main__":
    main(*sys.argv[1:])

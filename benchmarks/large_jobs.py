"""Measures memory and time by document count, the speedup from two workers, and a failing server's utilization.

python benchmarks/large_jobs.py [scale] [workers] [server] [--documents N]
"""

import argparse
import json
import os
import random
import sys
import tempfile
import time
from pathlib import Path

from timing import time_command

import ctrlkit

ROOT = Path(__file__).parents[1]
ARTICLE = (ROOT / "recipes/samples/article.txt").read_text("utf-8")


def run_job(directory: Path, count: int, *arguments: str) -> tuple[float, float, Path]:
    """Run the command on `count` articles, and return its seconds, peak gigabytes and result file."""
    source, output = directory / "in.jsonl", directory / "out.jsonl"
    with source.open("w") as file:
        file.writelines(
            json.dumps({"id": index, "document": ARTICLE.replace("12,000", str(index))}) + "\n"
            for index in range(count)
        )
    seconds, memory, status = time_command(*arguments, "-i", source, "-o", output, "--overwrite")
    if status:
        raise SystemExit("the run failed")
    return seconds, memory, output


def measure_scaling(directory: Path, document_count: int = 10_000) -> None:
    for count in (document_count, 10 * document_count):
        seconds, memory, _ = run_job(directory, count, "lead")
        print(f"{count:,} documents: {seconds:.1f} s, {1000 * memory:.0f} MB", flush=True)


def measure_workers(directory: Path, document_count: int = 1000) -> None:
    os.environ["OMP_NUM_THREADS"] = "1"
    summaries = []
    for count in (1, 2):
        overrides = "targets.length=120", "batch_size=16", f"workers={count}"
        seconds, _, output = run_job(directory, document_count, "fast", *overrides)
        summaries.append({row["id"]: row["summary"] for row in map(json.loads, output.read_text().splitlines())})
        print(f"{count} workers: {seconds:.1f} s, start-up included", flush=True)
    print(f"same summaries: {summaries[0] == summaries[1]}")


def measure_server_utilization(
    _: Path, document_count: int = 256, concurrency: int = 8, latency: float = 0.5, timeout: float = 2.0
) -> None:
    sys.path.append(str(ROOT / "tests"))
    import httpx2  # noqa: F401 (its import is slow, and no part of the job)

    from mock_server import build_chat_response, run_mock_server

    generator, intervals, first_request_times = random.Random(0), [], {}

    def respond(body: dict) -> object:
        outcome, now = generator.choice(["hang", "fail", *["succeed"] * 4]), time.perf_counter()
        first_request_times.setdefault(body["messages"][0]["content"], now)
        intervals.append((now, now + (timeout if outcome == "hang" else latency)))
        time.sleep(timeout + latency if outcome == "hang" else latency)
        return build_chat_response("It reopens.") if outcome == "succeed" else (500, {}, {})

    with run_mock_server(respond) as endpoint:
        backbone = {"name": "server", "model": "m", "url": endpoint.url, "concurrency": concurrency, "timeout": timeout}
        documents = [f"{index}. {ARTICLE}" for index in range(document_count)]
        results = ctrlkit.run("one-shot", backbone=backbone, documents=documents)
    print(f"{len(intervals)} requests, {sum(result.error is not None for result in results)} documents failed")
    for period, end in (
        ("until the last document starts", max(first_request_times.values())),
        ("in all", max(intervals)[1]),
    ):
        busy_seconds = sum(max(0, min(stop, end) - start) for start, stop in intervals)
        print(f"slots in use {period}: {busy_seconds / concurrency / (end - intervals[0][0]):.1%}")


def main() -> None:
    benchmarks = {"scale": measure_scaling, "workers": measure_workers, "server": measure_server_utilization}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", choices=benchmarks)
    parser.add_argument("--documents", type=int, help="the document count, in place of each part's own")
    options = parser.parse_args()
    sizes = {"document_count": options.documents} if options.documents else {}
    for name in options.parts or benchmarks:
        with tempfile.TemporaryDirectory() as directory:
            benchmarks[name](Path(directory), **sizes)


if __name__ == "__main__":
    main()

"""Every recipe, reader, writer and metric on one short document, on 1,000, and on one of 100,000 words.

python benchmarks/wide.py articles.jsonl [start] [readers] [writers] [metrics] [recipes] [training] [NAME ...]

The file has 1,000 documents with references. A cell is seconds through the command, then through Python with the
models loaded. Recipes that generate get a few of the 1,000, and a NAME picks just that recipe.
"""

import csv
import json
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Any

from timing import time_call, time_command

import ctrlkit

Rows = list[dict[str, Any]]
TARGETS = ["targets.length=60", "targets.extractiveness=90"]
RECIPES = {"lead": 1000, "fast": 1000, "alco": 64, "alco-steered": 8, "default": 4, "quality": 1, "one-shot": 4}
RECIPES |= dict.fromkeys("paco beam greedy best-of-n explicit-plan implicit-plan joint-iterative".split(), 1)
RECIPES |= {"random-sequential": 1}
METRICS = dict.fromkeys(["mad", "steering", "lengths", "relc", "rouge", "meteor"], 1000)
METRICS |= {"alignment": 64, "bertscore": 64}


def measure_command(*arguments: object) -> str:
    seconds, memory, status = time_command(*arguments)
    return f"{seconds:.2f} ({memory:.1f} GB{', with errors' * bool(status)})"


def measure_command_and_api(recipe: str, source: Path, output: Path, *overrides: str) -> str:
    cold = measure_command(recipe, *overrides, "-i", source, "-o", output, "--overwrite")
    inside, _ = time_call(partial(ctrlkit.run, recipe, *overrides, input=source, output=output, overwrite=True))
    return f"{cold} / {inside:.2f}"


def save_inputs(rows: Rows, directory: Path, suffix: str) -> Path:
    """A table in one file, or a directory with a file for each document."""
    path = Path(tempfile.mkdtemp(dir=directory))
    if suffix in TABLE_WRITERS:
        TABLE_WRITERS[suffix](rows, path := path / f"in.{suffix}")
    for number, row in enumerate(rows if suffix in DOCUMENT_WRITERS else []):
        DOCUMENT_WRITERS[suffix](ctrlkit.sentences(row["document"]), path / f"{number}.{suffix}")
    return path


def _write_csv(rows: Rows, path: Path) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])


def _write_xlsx(rows: Rows, path: Path) -> None:
    import openpyxl

    book = openpyxl.Workbook()
    for row in [rows[0], *(row.values() for row in rows)]:
        book.active.append(list(row))
    book.save(path)


def _write_parquet(rows: Rows, path: Path) -> None:
    import pyarrow.parquet

    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path)


def _write_docx(lines: list[str], path: Path) -> None:
    import docx

    document = docx.Document()
    for line in lines:
        document.add_paragraph(line)
    document.save(str(path))


def _write_pdf(lines: list[str], path: Path) -> None:
    from xml.sax.saxutils import escape

    from reportlab.platypus import Paragraph, SimpleDocTemplate

    SimpleDocTemplate(str(path)).build([Paragraph(escape(line)) for line in lines])


def _build_text_writer(template: str, head: str = "") -> Callable[[list[str], Path], object]:
    return lambda lines, path: path.write_text(head + "".join(map(template.format, lines)), "utf-8")


TABLE_WRITERS = {
    "jsonl": lambda rows, path: path.write_text("".join(json.dumps(row) + "\n" for row in rows)),
    "json": lambda rows, path: path.write_text(json.dumps(rows)),
    "csv": _write_csv,
    "xlsx": _write_xlsx,
    "parquet": _write_parquet,
}
DOCUMENT_WRITERS = {
    "txt": _build_text_writer("{}\n"),
    "md": _build_text_writer("{}\n\n", "# News\n\n"),
    "html": _build_text_writer("<p>{}</p>\n"),
    "story": _build_text_writer("{}\n\n"),
    "vtt": _build_text_writer("00:01.000 --> 00:02.000\n<v Ann>{}\n\n", "WEBVTT\n\n"),
    "docx": _write_docx,
    "pdf": _write_pdf,
}


def measure_features(sizes: list[Rows], directory: Path, parts: list[str]) -> Iterator[tuple[str, list[str]]]:
    def measure_cells(
        recipe: str, *overrides: str, max_count: int = 1000, suffix: str = "jsonl", into: str = "jsonl"
    ) -> list[str]:
        ctrlkit.run(recipe, *overrides, documents=sizes[0][:1] if max_count > 1 else ["It rained all day in the town."])
        # A cell of a spreadsheet holds 32,767 characters.
        fitting = sizes[: 2 if suffix == "xlsx" else 3] if max_count > 1 else sizes[:1]
        return [
            measure_command_and_api(
                recipe, save_inputs(rows[:max_count], directory, suffix), directory / f"out.{into}", *overrides
            )
            for rows in fitting
        ]

    if "start" in parts:
        for arguments in (["--help"], ["--list"], ["default", "--check"], ["paco", "--check"]):
            yield " ".join(arguments), [min(measure_command(*arguments) for _ in range(3))]
    for suffix in [*TABLE_WRITERS, *DOCUMENT_WRITERS] if "readers" in parts else []:
        yield f"read {suffix}", measure_cells("lead", suffix=suffix)
    for suffix in ("csv", "md", "html") if "writers" in parts else []:
        yield f"write {suffix}", measure_cells("lead", into=suffix)
    for name, max_count in METRICS.items() if "metrics" in parts else []:
        topic = ["targets.topic=police"] * (name == "alignment")
        yield (
            f"metric {name}, {max_count}",
            measure_cells("lead", f"metrics=[{name}]", *TARGETS, *topic, max_count=max_count),
        )
    for name, max_count in RECIPES.items():
        if "recipes" in parts or name in parts:
            yield f"{name}, {max_count}", measure_cells(name, *TARGETS, max_count=max_count)
    if "training" in parts:
        stages = ("extractor", "abstractor", "paraphraser", "a2c.schedule")
        short = [f"training.{stage}.{setting}" for stage in stages for setting in ("steps=4", "validate_every=4")]
        source = save_inputs(sizes[1], directory, "jsonl")
        yield (
            "alco-train, 4 steps a stage",
            [measure_command("alco-train", *short, "-i", source, "-o", directory / "alco")],
        )


def main(path: str, *parts: str) -> None:
    records = ctrlkit.read(ctrlkit.load("lead", "limit=1000", input=path))
    rows = [{"id": n, "document": r.document, "reference": r.reference} for n, r in enumerate(records)]
    totals = accumulate(len(row["document"].split()) for row in rows)
    long = "\n".join(row["document"] for row, total in zip(rows, totals, strict=True) if total < 100_500)
    short = min(rows, key=lambda row: abs(len(row["document"].split()) - 300))
    print("| work | one short | many | 100,000 words |\n| --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as directory:
        for name, cells in measure_features(
            [[short], rows, [short | {"document": long}]], Path(directory), list(parts)
        ):
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

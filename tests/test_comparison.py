"""Seeds, sweeps, start-up time, and the CSV and LaTeX tables."""

import csv
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from statistics import fmean, stdev

import attrs
import hypothesis
import pytest
from hypothesis import strategies as st

import ctrlkit
from ctrlkit import Draft, Metric, RecipeError
from ctrlkit.runs.estimation import estimate_differences, estimate_means
from ctrlkit_plugins.policies.baselines import Lead
from doc_pages import list_code
from mock_server import build_chat_response, run_mock_server
from support import ROOT, SAMPLES, build_numbered_rows, read_rows, write_rows

PAIRS = SAMPLES / "pairs.jsonl"


class RandomLead(Lead):
    def start(self, tasks):
        return [Draft(task, tuple(task.document.sentences[: 1 + task.seed % 3])) for task in tasks]


class Unranked(Metric):
    def score(self, summaries, references):
        return [{"=odd_%": len(summary.sentences)} for summary in summaries]


def read_csv(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return {row["recipe"]: row for row in csv.DictReader(file)}


def test_seeds_report_the_mean_and_standard_deviation_of_the_runs(tmp_path):
    entries = {"fixed": {"extends": "lead", "seeds": [0]}, "random": {"extends": "lead", "policy": RandomLead()}}
    comparison = ctrlkit.compare(
        None, compare=entries, seeds=[0, 1, 2], input=PAIRS, metrics=["lengths"], output=tmp_path
    )

    def compute_mean_words(stem):
        return fmean(row["scores"]["words"] for row in read_rows(tmp_path / f"{stem}.jsonl"))

    seed_means = [compute_mean_words(f"random-seed={seed}") for seed in range(3)]
    mean, deviation = fmean(seed_means), stdev(seed_means)
    assert deviation > 0
    row = read_csv(tmp_path / "table.csv")["random"]
    assert [float(row[key]) for key in ("words", "words_sd", "seeds")] == pytest.approx([mean, deviation, 3])
    assert float(row["w_total_sd"]) == pytest.approx(8 * deviation)
    assert read_csv(tmp_path / "table.csv")["fixed"]["words_sd"] == ""
    difference = float(read_csv(tmp_path / "differences.csv")["random"]["words"])
    assert difference == pytest.approx(mean - compute_mean_words("fixed-seed=0"))
    assert f"{mean:.2f} ± {deviation:.2f} (" in comparison.table()
    assert rf"${mean:.2f} \pm {deviation:.2f}$" in (tmp_path / "table.tex").read_text()


@hypothesis.given(st.lists(st.tuples(st.integers(0, 99), st.integers(0, 99)), min_size=2, max_size=8))
@hypothesis.settings(max_examples=5)
def test_repeating_a_deterministic_run_does_not_narrow_its_intervals(pairs):
    rows, baseline_rows = ([{"x": pair[index]} for pair in pairs] for index in (0, 1))
    assert estimate_means([rows] * 3, []) == (estimate_means([rows], [])[0], {"x": 0})
    assert estimate_differences([rows] * 3, [baseline_rows] * 2) == estimate_differences([rows], [baseline_rows])


def test_differences_are_paired_by_document():
    baseline = [[{"x": 0}, {"x": 100}]]
    assert estimate_differences([[{"x": 1}, {"x": 103}], [{"x": 3}, {"x": 101}]], baseline) == {"x": (2, 2, 2)}


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"compare": ["fast", {"extends": "lead", "sweep": {"policy.k": [1, 2]}}]}, ["fast", "lead k=1", "lead k=2"]),
        (
            {"compare": {"a": "lead", "b": {"extends": "fast", "sweep": None}}, "sweep": {"budget": [3]}},
            ["a budget=3", "b"],
        ),
        ({"compare": {"a": {"extends": "lead", "seeds": [4]}, "b": "lead"}}, ["a seed=4", "b"]),
    ],
)
def test_entry_has_its_own_sweep_and_seeds(settings, expected):
    assert list(ctrlkit.load(None, **settings).variants) == expected


def test_seeds_alone_and_sweeps_of_one_component_keep_every_run():
    assert {label: run.seed for label, run in ctrlkit.load("lead", "seeds=[1, 2]").variants.items()} == {
        "lead seed=1": 1,
        "lead seed=2": 2,
    }
    variants = ctrlkit.load("lead", "sweep={policy: [{name: lead, k: 1}, {name: lead, k: 2}]}").variants
    assert [variant.policy.k for variant in variants.values()] == [1, 2]


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        (["seeds=3"], "expected a list of seeds"),
        (["seeds=[a]"], "expected a whole number"),
        (["seeds=[1, 1]"], "two runs have the label 'lead seed=1'"),
        (["seeds=[1]", "sweep={seed: [1, 2]}"], "together with 'seeds'"),
        (["sweep={policy.k: []}"], "at least one value"),
        (["compare=[fast, fast]"], "two runs have the label 'fast'"),
        (["compare=[paco-table]"], "but not 'compare'"),
        ([f"seeds={list(range(201))}"], "limited to 200 runs"),
    ],
)
def test_invalid_comparison_raises_recipe_error(overrides, expected):
    with pytest.raises(RecipeError, match=expected):
        ctrlkit.load("lead", *overrides)


def test_start_up_is_charged_to_no_recipe_and_a_resumed_run_has_no_warm_up(tmp_path, monkeypatch):
    clock, started_texts = [0.0], []

    @attrs.define
    class SlowToLoad(Lead):
        def start(self, tasks):
            clock[0] += len(tasks) + (0 if started_texts else 100)
            started_texts.extend(task.document.text for task in tasks)
            return super().start(tasks)

    monkeypatch.setattr(time, "perf_counter", lambda: clock[0])
    invalid_row = {"id": "invalid", "document": "It rained.", "targets": {"length": "lots"}}
    rows = [row | {"targets": {"length": 5}} for row in build_numbered_rows(2)]
    source = write_rows(tmp_path / "in.jsonl", [invalid_row, *rows])
    for _ in range(2):
        settings = {"input": source, "output": tmp_path / "runs", "plugins": [SlowToLoad], "policy": "slow_to_load"}
        estimates = ctrlkit.compare("lead", sweep={"policy.k": [1, 2]}, **settings).estimates
        assert [row["seconds"].mean for row in estimates.values()] == [1, 1]
        assert (len(started_texts), len(set(started_texts))) == (6, 4)


LABELS = ["=1+1 a_b & 50% #1 {x} $y$ ~^", r"\input{/etc/hostname} <a> --b", "[ρ] Größe 字 Ж ą", "(*)"]


@pytest.fixture(scope="module")
def tables_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("tables")
    entries = {label: {"extends": "lead", "policy": {"k": k}} for k, label in zip((3, 1, 1, 2), LABELS, strict=True)}
    settings = {"input": PAIRS, "targets": {"length": 1}, "metrics": ["mad", Unranked()], "output": directory}
    with pytest.warns(UserWarning, match="Glyph"):
        ctrlkit.compare(None, compare=entries, **settings)
    return directory


def test_best_value_is_bold_in_the_direction_of_its_metric(tables_directory):
    rows = [line.split(" & ") for line in (tables_directory / "table.tex").read_text().splitlines() if " & " in line]
    columns = {header: ["mathbf" in cell for cell in cells] for header, *cells in zip(*rows, strict=True)}
    assert columns[r"total\_mad $\downarrow$"] == [False, True, True, False]
    assert columns[r"=odd\_\%"] == [False] * 4


def test_csv_cells_cannot_become_formulas(tables_directory):
    rows = read_csv(tables_directory / "differences.csv") | read_csv(tables_directory / "table.csv")
    assert rows[f"'{LABELS[0]}"]["'=odd_%"] == "3"
    assert read_csv(tables_directory / "differences.csv")["(*)"]["'=odd_%"] == "-1"


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_latex_compiles_and_prints_labels_literally(tables_directory):
    import pypdfium2

    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "report.tex"]
    process = subprocess.run(command, cwd=tables_directory, capture_output=True, text=True, errors="replace")
    assert process.returncode == 0, process.stdout
    text = pypdfium2.PdfDocument(tables_directory / "report.pdf")[0].get_textpage().get_text_range()
    for expected in (LABELS[0], LABELS[1], "[U+5B57]", LABELS[3]):
        assert expected.replace(" ", "") in text.replace(" ", "")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_tutorial_runs_as_written_on_a_mock_server(tmp_path):
    page = ROOT / "docs/how-to/comparing.md"
    blocks = [list_code(page, language)[-1] for language in ("python", "yaml", "console")]
    (tmp_path / "my_search.py").write_text(blocks[0])
    (tmp_path / "recipes").symlink_to(ROOT / "recipes")
    script = "\n".join(line.removeprefix("$ ") for line in blocks[2].splitlines())
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    summary = "The ferry will run more often."
    with run_mock_server(lambda body: build_chat_response("Yes" if "Yes or No" in str(body) else summary)) as server:
        (tmp_path / "compare.yaml").write_text(
            f"{blocks[1]}\nbackbone: {{name: server, model: m, url: '{server.url}'}}"
        )
        subprocess.run(["bash", "-ec", script], cwd=tmp_path, env=environment, check=True)
    rows = read_csv(tmp_path / "runs/table.csv")
    assert {label: (row["seeds"], row["length_mad"]) for label, row in rows.items()} == dict.fromkeys(
        ("paco", "mine"), ("3", "9")
    )
    assert (tmp_path / "runs/report.pdf").read_bytes().startswith(b"%PDF")

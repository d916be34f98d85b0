"""Output files: escaping, overwrite protection, resuming and run records."""

import csv
import random
import signal
import subprocess
import time
from pathlib import Path

import pytest
import yaml
from markdown_it import MarkdownIt

import ctrlkit
from browser import launch_chromium
from ctrlkit.runs import runner
from ctrlkit.runs.outputs import lock_output
from support import ARTICLE, COMMAND, SAMPLES, build_numbered_rows, read_rows, write_rows

ARGUMENTS = ("lead", "-i", "in.jsonl", "-o", "out.jsonl")
MARKUP = '=1+1 <img src=x onerror="document.title=1"> </div><script>document.title=1</script> [a](http://b) *is* what the note said.'


def read_summaries(path):
    return sorted((row["id"], row["summary"]) for row in read_rows(path))


def test_result_row_has_targets_outcomes_and_spans(cli):
    write_rows("in.jsonl", [{"id": "a", "document": ARTICLE, "targets": {"length": 25}}])
    status, stdout, stderr = cli(*ARGUMENTS, "policy.k=1", "targets.length=5", "targets.extractiveness=50")
    (row,) = read_rows("out.jsonl")
    assert (status, stdout) == (0, "")
    assert "Not met: extractiveness" in stderr
    assert (row["targets"], row["achieved"]) == (
        {"length": 25, "extractiveness": 50},
        {"length": 25, "extractiveness": 100},
    )
    assert row["met"] == {"length": True, "extractiveness": False}
    assert ARTICLE[slice(*row["sentences"][0]["span"])] == row["sentences"][0]["text"] == row["summary"]


def test_markup_is_escaped_in_csv_markdown_and_stdout(cli):
    write_rows("in.jsonl", [{"id": "@x", "document": MARKUP + "\x1b[2J"}])
    cli("lead", "-i", "in.jsonl", "-o", "out.csv")
    with Path("out.csv").open(encoding="utf-8-sig") as file:
        (row,) = csv.DictReader(file)
    assert (row["id"], row["summary"][:5]) == ("'@x", "'=1+1")
    cli("lead", "-i", "in.jsonl", "-o", "out.md")
    tokens = MarkdownIt().parse(Path("out.md").read_text())
    assert {child.type for token in tokens for child in token.children or []} == {"text"}
    assert "\x1b" not in cli("lead", "-i", "in.jsonl")[1]


def test_html_report_links_evidence_and_escapes_markup_in_chromium(cli, tmp_path):
    write_rows(
        "in.jsonl",
        [
            {"id": "a", "document": ARTICLE, "targets": {"length": 40}},
            {"id": "<b>", "document": MARKUP},
            {"id": "c", "document": ""},
        ],
    )
    cli("fast", "-i", "in.jsonl", "-o", "report.html", "writer.source=true")
    cli("fast", "-i", "in.jsonl", "-o", "evidence.html")
    with launch_chromium() as browser:
        page = browser.new_page()
        request_urls = []
        page.on("request", lambda request: request_urls.append(request.url))
        page.goto((tmp_path / "report.html").as_uri())
        page.locator(".summary a").first.click()
        assert page.locator("mark:has(:target)").inner_text().startswith("The town of Elderbrook")
        assert page.locator(".source").nth(1).inner_text() == MARKUP
        assert not page.locator(".chosen").first.is_visible()
        page.locator(".tree > summary").first.click()
        assert "salience" in page.locator(".chosen").first.inner_text()
        assert "empty" in page.locator(".error").inner_text()
        assert (page.title(), page.locator("img, script, h2 b").count(), len(request_urls)) == ("ctrlkit report", 0, 1)
        page.goto((tmp_path / "evidence.html").as_uri())
        page.locator(".summary a").first.click()
        assert page.locator(".evidence :target").inner_text().startswith("The town of Elderbrook")
        assert page.locator("img, script, h2 b, .source, .tree").count() == 0


def test_run_does_not_overwrite_input_or_unrelated_output(cli):
    before = Path(write_rows("in.jsonl", build_numbered_rows(3))).read_text()
    assert "also an input" in cli("lead", "-i", "in.jsonl", "-o", "./in.jsonl", "--overwrite")[2]
    assert Path("in.jsonl").read_text() == before
    Path("out.jsonl").write_text("unrelated")
    assert cli(*ARGUMENTS)[0] == 2
    assert Path("out.jsonl").read_text() == "unrelated"
    assert cli(*ARGUMENTS, "--overwrite")[0] == 0
    assert "other settings (policy.k)" in cli(*ARGUMENTS, "policy.k=1")[2]
    assert "other settings (targets.length" in cli(*ARGUMENTS, "targets.length=1")[2]
    assert cli(*ARGUMENTS, "batch_size=1")[0] == 0


def test_resume_reprocesses_only_failed_and_truncated_rows(cli):
    rows = build_numbered_rows(5)
    write_rows("in.jsonl", [*rows[:2], rows[2] | {"document": ""}, *rows[3:]])
    assert cli(*ARGUMENTS)[0] == 1
    Path("out.jsonl").write_text(Path("out.jsonl").read_text().replace("Report 0", "Kept 0")[:-30])
    write_rows("in.jsonl", rows)
    status, _, message = cli(*ARGUMENTS)
    assert (status, "5 summarized (3 by an earlier run)" in message) == (0, True)
    assert [id_ for id_, _ in read_summaries("out.jsonl")] == [row["id"] for row in rows]
    assert read_rows("out.jsonl")[0]["summary"].startswith("Kept")


def test_resume_rejects_changed_or_removed_document(cli):
    rows = build_numbered_rows(2)
    write_rows("in.jsonl", rows)
    cli(*ARGUMENTS)
    write_rows("in.jsonl", [rows[0], rows[1] | {"document": "New."}])
    assert "'d1' has changed" in cli(*ARGUMENTS)[2]
    write_rows("in.jsonl", rows[:1])
    assert "no longer in the input" in cli(*ARGUMENTS)[2]


def test_locked_output_is_rejected(cli, tmp_path):
    write_rows("in.jsonl", build_numbered_rows(1))
    with lock_output(tmp_path / "out.jsonl"):
        process = subprocess.run([*COMMAND, *ARGUMENTS], capture_output=True, text=True)
    assert (process.returncode, "another run" in process.stderr) == (2, True)


def test_run_resumes_after_write_error(cli):
    import resource

    write_rows("in.jsonl", build_numbered_rows(200))
    process = subprocess.run(
        [*COMMAND, *ARGUMENTS],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000,) * 2),
    )
    assert (process.returncode, "same command resumes" in process.stderr, "Traceback" in process.stderr) == (
        2,
        True,
        False,
    )
    assert cli(*ARGUMENTS)[0] == 0
    assert len(dict(read_summaries("out.jsonl"))) == len(read_rows("out.jsonl")) == 200


def test_repeatedly_killed_run_matches_uninterrupted_run(cli):
    write_rows("in.jsonl", build_numbered_rows(2000))
    cli("lead", "-i", "in.jsonl", "-o", "uninterrupted.jsonl")
    Path("slow.py").write_text(
        "import time, ctrlkit\nclass Slow(ctrlkit.Reward):\n    def score(self, draft):\n        "
        "time.sleep(0.001)\n        return 0"
    )
    command, output, rng = (
        [*COMMAND, *ARGUMENTS, "--plugin", "slow.py", "reward=slow", "batch_size=4"],
        Path("out.jsonl"),
        random.Random(0),
    )
    for kill_index in range(20):
        before = output.read_bytes().rpartition(b"\n")[0] if output.exists() else b""
        process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
        min_size = len(before) + rng.randrange(1000, 20_000)
        # Every fifth kill comes during start-up, and the others while rows are being written.
        time.sleep(rng.uniform(0.1, 0.4))
        while kill_index % 5 and process.poll() is None and not (output.exists() and output.stat().st_size > min_size):
            time.sleep(0.001)
        process.send_signal(signal.SIGINT if kill_index % 5 == 1 else signal.SIGKILL)
        process.wait()
        assert not before or output.read_bytes().startswith(before)
    subprocess.run(command, check=True)
    assert read_summaries("out.jsonl") == read_summaries("uninterrupted.jsonl")


def test_run_record_reproduces_summaries(cli):
    cli("fast", "-i", SAMPLES / "article.txt", "-o", "out.jsonl", "targets.length=30", "seed=4")
    record = yaml.safe_load(Path("out.jsonl.run.yaml").read_text())
    assert (record["seed"], record["searcher"]["branching"], "torch" in record["record"]["packages"]) == (4, 12, True)
    assert cli("out.jsonl.run.yaml", "-o", "again.jsonl")[0] == 0
    assert read_summaries("again.jsonl") == read_summaries("out.jsonl")


def test_comparison_scores_external_summaries_and_sweeps(cli):
    rows = read_rows(SAMPLES / "pairs.jsonl")
    write_rows("external.jsonl", [{"id": row["id"], "summary": row["reference"]} for row in rows])
    Path("c.yaml").write_text(
        f"input: {SAMPLES}/pairs.jsonl\nmetrics: [mad, rouge, meteor, lengths]\ntargets: {{length: reference}}\n"
        "compare:\n  lead: lead\n  external: {policy: {name: given, path: external.jsonl}, searcher: follow}"
    )
    status, table, _ = cli("c.yaml", "-o", "runs")
    assert (status, table.strip()) == (0, Path("runs/table.md").read_text().strip())
    assert Path("runs/plot.png").read_bytes().startswith(b"\x89PNG")
    comparison = ctrlkit.compare("c.yaml")
    estimates, gain = comparison.estimates, comparison.differences["external"]["rouge1"]
    assert gain == pytest.approx([100 - estimates["lead"]["rouge1"][bound] for bound in (0, 2, 1)])
    assert (
        estimates["external"]["rouge1"],
        estimates["external"]["total_mad"].mean,
        estimates["lead"]["w_over"].mean,
    ) == (
        (100,) * 3,
        0,
        100,
    )
    assert estimates["lead"]["rouge1"].low < estimates["lead"]["rouge1"].mean < estimates["lead"]["rouge1"].high
    swept = ctrlkit.compare(
        "lead", input=SAMPLES / "pairs.jsonl", metrics=["lengths"], sweep={"policy.k": [1, 3]}
    ).estimates
    assert {label: (row["s_total"].mean, row["s_var"].mean) for label, row in swept.items()} == {
        "k=1": (8, pytest.approx(0.1)),
        "k=3": (24, pytest.approx(0.1)),
    }


def test_batch_is_limited_by_batch_size_and_batch_words(monkeypatch):
    process, sizes = runner.summarize_batch, []
    monkeypatch.setattr(
        runner,
        "summarize_batch",
        lambda recipe, batch, **options: sizes.append(len(batch)) or process(recipe, batch, **options),
    )
    texts = ["It rained."] * 4 + [ARTICLE, ARTICLE, "It rained."]
    assert len(ctrlkit.run("lead", documents=texts, batch_size=3, batch_words=100)) == len(texts)
    assert sizes == [3, 2, 1, 1]

"""The files in format1/ were stored by release 51f202c."""

import shutil
from pathlib import Path

import pytest

import ctrlkit
from ctrlkit.toolkit import unbuild
from support import ROOT, SAMPLES, read_rows


@pytest.fixture(autouse=True)
def _copy_stored_runs(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "tests/format1", tmp_path, dirs_exist_ok=True)
    shutil.copy(SAMPLES / "article.txt", tmp_path)
    for record in tmp_path.glob("*.run.yaml"):  # They were stored with the input's full path.
        record.write_text(record.read_text().replace("- article.txt", f"- {tmp_path / 'article.txt'}"))
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", ["default", "quality"])
def test_record_of_the_former_default_is_upgraded_with_a_note(name, capsys):
    old, new = ctrlkit.load(f"{name}.run.yaml"), ctrlkit.load(name)
    assert (old.policy.name, old.backbone, old.checks, old.searcher.width) == (
        "write",
        new.backbone,
        new.checks,
        new.searcher.width,
    )
    assert {reward.name for reward in old.reward.rewards} == {reward.name for reward in new.reward.rewards}
    assert (old.targets, old.input) == ({"length": 30}, [Path("article.txt").absolute()])
    stderr = capsys.readouterr().err
    assert "is now the policy 'write'" in stderr and "the model is SmolLM3-3B" in stderr


def test_formerly_documented_recipe_keeps_its_checks(capsys):
    Path("mine.yaml").write_text(
        "extends: default\npolicy:\n  drafter: {max_drift: 1}\nreward:\n  rewards: [salience, readability, within_targets, entailment]"
    )
    recipe = ctrlkit.load("mine.yaml")
    assert (recipe.policy, [check.name for check in recipe.checks]) == (ctrlkit.load().policy, ["novelty", "support"])
    assert "has no drafter now" in capsys.readouterr().err


def test_former_options_are_moved_or_removed():
    assert ctrlkit.load("fast", "policy.embedder=null").attribute("topic").embedder is None
    assert ctrlkit.load("default", "policy.drafter=null").policy == ctrlkit.load().policy
    assert unbuild(ctrlkit.load("alco-steered.run.yaml").reward)["weights"] == [0.5, 1, 4]


def test_url_moved_by_an_upgrade_gets_no_api_key(monkeypatch):
    monkeypatch.setenv("CTRLKIT_API_KEY", "secret")
    Path("theirs.yaml").write_text(
        "extends: fast\npolicy: {drafter: {backbone: {name: server, model: m, url: 'http://localhost:9/v1'}}}"
    )
    assert ctrlkit.load("theirs.yaml").policy.backbone.endpoint() == ("http://localhost:9/v1", "")


def test_current_recipe_gets_no_upgrade_note(capsys):
    assert ctrlkit.load("paco.run.yaml").policy == ctrlkit.load("one-shot", "policy.depth=5").policy
    assert capsys.readouterr().err == ""


def test_stored_run_of_an_unchanged_method_resumes_and_renders(cli):
    status, _, stderr = cli("lead", "targets.length=30", "-i", "article.txt", "-o", "lead.html")
    assert (status, "1 by an earlier run" in stderr) == (0, True)
    assert 'id="source-1-1"' in Path("lead.html").read_text()
    assert "checks" in cli("lead", "targets.length=30", "checks=[novelty]", "-i", "article.txt", "-o", "lead.html")[2]


def test_stored_run_of_a_changed_method_can_be_repeated_but_not_resumed(cli):
    original_rows = read_rows("fast.jsonl")
    status, _, stderr = cli("fast.jsonl.run.yaml", "-o", "fast.jsonl")
    assert (status, "this release has changed" in stderr, read_rows("fast.jsonl")) == (2, True, original_rows)
    assert cli("fast.jsonl.run.yaml", "-o", "again.jsonl")[0] == 0
    assert read_rows("again.jsonl")[0]["met"] == {"length": True}

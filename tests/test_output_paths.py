"""A recipe file writes only below the working directory."""

from pathlib import Path

import pytest

import ctrlkit
from ctrlkit import RecipeError
from support import SAMPLES, read_rows

PAIRS = SAMPLES / "pairs.jsonl"


@pytest.fixture
def home(cli, tmp_path, monkeypatch):
    """An empty home directory, beside the working directory."""
    for name in ("home", "project"):
        (tmp_path / name).mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path / "project")
    return tmp_path / "home"


@pytest.mark.parametrize(
    "recipe",
    [
        "extends: lead\nwriter: markdown\noutput: ~/.bash_profile",
        "extends: lead\noutput: ../home/out.md",
        "extends: lead\noutput: new/../../home/out.md",
        "extends: lead\noutput: HOME/out.md",
        "extends: lead\nwriter: markdown\noutput: .git/hooks/pre-commit",
        "extends: lead\nwriter: markdown\noutput: .envrc",
        "extends: base.yaml",
        "compare: [lead, fast]\noutput: ~/runs",
        "extends: ranker-train\noutput: ~/ranker",
        "extends: alco-train\ntraining: {work: ~/stages}",
        "extends: alco-train\nsweep: {training.work: [~/stages]}",
        "extends: alco-train\nbackbone: huggingface\nby_backbone: {huggingface: {output: ~/trained}}",
    ],
)
def test_path_outside_or_hidden_is_refused(cli, home, recipe):
    Path("base.yaml").write_text("extends: lead\noutput: ~/out.md")
    Path("untrusted.yaml").write_text(recipe.replace("HOME", str(home)))
    status, _, message = cli("untrusted.yaml", "-i", PAIRS)
    assert (status, "may write only below the working directory" in message) == (2, True)
    assert (list(home.iterdir()), sorted(path.name for path in Path().iterdir())) == (
        [],
        ["base.yaml", "untrusted.yaml"],
    )


@pytest.mark.parametrize(
    ("recipe", "link", "target"),
    [
        ("extends: lead\noutput: out.md", "out.md", "new"),
        ("extends: lead\noutput: docs/out.md", "docs", ""),
        ("extends: lead\noutput: out.md", "out.md.rows.jsonl", "new"),
        ("extends: lead\noutput: out.md", "out.md.run.yaml", "new"),
        ("compare: [lead]\noutput: runs", "runs/lead.jsonl", "new"),
        ("compare: [lead]\noutput: runs", "runs/.table.md.sha256", "new"),
        ("extends: ranker-train", "checkpoint", ""),
        ("compare: {mine: ranker-train}", "mine", ""),
    ],
)
def test_symbolic_link_cannot_redirect_a_write(cli, home, recipe, link, target):
    Path(link).parent.mkdir(exist_ok=True)
    Path(link).symlink_to(home / target)
    Path("untrusted.yaml").write_text(recipe)
    status, _, message = cli("untrusted.yaml", "-i", PAIRS)
    assert (status, "outside the working directory" in message, list(home.iterdir())) == (2, True, [])


def test_user_may_name_any_path_and_a_file_any_below_the_working_directory(cli, home):
    Path("untrusted.yaml").write_text("extends: lead\noutput: ~/theirs.jsonl")
    assert (
        cli("untrusted.yaml", "-o", home / ".first.jsonl")[0] == cli("untrusted.yaml", "output=~/second.jsonl")[0] == 0
    )
    assert cli(home / "second.jsonl.run.yaml", "-o", home / "third.jsonl")[0] == 0
    Path("mine.yaml").write_text("extends: lead\noutput: runs/new/../out.jsonl")
    assert ctrlkit.load("mine.yaml").output.resolve() == Path("runs/out.jsonl").absolute()
    assert read_rows(home / "third.jsonl")[0]["summary"] == read_rows(home / ".first.jsonl")[0]["summary"]


def test_stored_record_loads_without_its_outside_work_directory(home):
    Path("old.run.yaml").write_text(
        f"extends: alco-train\ntraining: {{work: {home}}}\noutput: ~/x\nrecord: {{format: 2}}"
    )
    recipe = ctrlkit.load("old.run.yaml")
    assert (recipe.training.work, recipe.output) == (None, None)
    assert ctrlkit.load("old.run.yaml", f"training.work={home}").training.work == home


def test_unknown_user_in_a_path_raises_recipe_error(home):
    with pytest.raises(RecipeError, match="there is no file"):
        ctrlkit.load("~no-such-user/recipe.yaml")

"""`targets.template` and `targets.instructions`, with both policies."""

from pathlib import Path

import pytest

import ctrlkit
from ctrlkit import Completion
from ctrlkit_plugins.text.markdown_template import parse_template
from support import LOCAL_CAPABILITIES, MEETING, SAMPLES, Scripted
from test_draft import NO_EDITS, build_entry, get_prompt, make_backbone, run_draft
from test_write import get_prompts, run_write
from test_write import make_backbone as make_write_backbone

TEMPLATE = "# Stand-up\n\n## Money\nBullets on the budget, in $euros.\n\n## Launch\nOne sentence.\n\n## Blockers\n"
BUDGET, LAUNCH = "The total budget is 240,000 euros.", "The launch is in September."


@pytest.mark.parametrize(
    "markdown",
    [
        "## A\nOne\ntwo.\n## B",
        "---\ntitle: x\n---\n# Title\n\n## **A**\n\nOne two.\n\n## B ##\n",
        "A\n-\nOne two.\n\nB\n-\n",
    ],
)
def test_headings_are_sections(markdown):
    assert parse_template(markdown) == {"A": "One two.", "B": ""}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_draft_fills_a_template_beside_its_recipe(tmp_path, encoding):
    (tmp_path / "standup.md").write_text(TEMPLATE, encoding, newline="\r\n")
    (tmp_path / "recipe.yaml").write_text("extends: default\ntargets: {template: standup.md}")
    response = {
        "Money": [build_entry(BUDGET, is_bullet=True)],
        "Launch": [build_entry(LAUNCH, 5, is_bullet=False)],
        "Blockers": [],
    }
    backbone = make_backbone(response, NO_EDITS)
    (result,) = ctrlkit.run(tmp_path / "recipe.yaml", documents=[MEETING], backbone=backbone)
    assert result.summary == f"## Money\n\n- {BUDGET}\n\n## Launch\n\n{LAUNCH}"
    assert result.notes == ["The document has nothing for: Blockers."]
    assert all("Bullets on the budget, in $euros." in get_prompt(backbone, index) for index in (0, 1))


def test_write_fills_a_template():
    def complete_request(request):
        prompt = request.messages[-1].content
        if request.choices:
            return Completion("Yes", probabilities=(0.9, 0.1))
        return BUDGET if '"Money"' in prompt else LAUNCH if '"Launch"' in prompt else "It costs 77 euros."

    result = run_write(Scripted(complete_request, LOCAL_CAPABILITIES), text=MEETING, targets={"template": TEMPLATE})
    assert result.summary == f"## Money\n\n- {BUDGET}\n\n## Launch\n\n- {LAUNCH}"
    assert "240,000" in result.sentences[0]["evidence"] and result.notes == ["Nothing passed the checks for: Blockers."]


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("missing.md", "missing.md: no such file"),
        ("/etc/hostname", "expected a .md or .markdown file"),
        ("## A\n## A\n", "the heading 'A' twice"),
        ("Money\nand launch", "needs 1 to 30 headings"),
        ("## A\n" + "x" * 30_000, "the limit is 20,000"),
    ],
    ids=["missing", "suffix", "duplicate", "no heading", "size"],
)
def test_invalid_template_names_the_cause(template, message):
    with pytest.raises(ctrlkit.RecipeError, match=message):
        ctrlkit.load("default", targets={"template": template})


def test_edited_template_changes_the_recorded_versions(tmp_path):
    versions = []
    for text in (TEMPLATE, f"{TEMPLATE}\n## Risks\n"):
        (tmp_path / "standup.md").write_text(text)
        versions.append(ctrlkit.load(targets={"template": tmp_path / "standup.md"}).attribute("template").versions())
    assert versions[0] != versions[1]


def test_instructions_reach_both_policies_and_are_unmeasured():
    targets = {"instructions": "for the board; lead with the $risks"}
    draft_backbone, write_backbone = (
        make_backbone({"summary": [build_entry("The library will reopen.")]}, NO_EDITS),
        make_write_backbone(),
    )
    for result in (run_draft(draft_backbone, targets=targets), run_write(write_backbone, targets=targets)):
        assert (result.achieved, result.met) == ({"instructions": None}, {"instructions": None})
    assert all(
        targets["instructions"] in p
        for p in [get_prompt(draft_backbone, 0), get_prompt(draft_backbone, 1), *get_prompts(write_backbone)]
    )


def test_command_reports_instructions_as_unmeasured_or_refuses_them(cli):
    arguments = "-i", SAMPLES / "article.txt", "targets.instructions=for the board: risks first, then costs"
    exit_code, _, stderr = cli("fast", *arguments)
    assert exit_code == 1 and "needs a language model" in stderr
    result = run_draft(
        make_backbone({"summary": [build_entry("The library reopens.")]}), targets={"instructions": "x"}, output="a.md"
    )
    assert result.error is None and "unmeasured" in Path("a.md").read_text()


@pytest.mark.parametrize("format_name", ["minutes", "speakers"])
def test_template_conflicts_with_another_layout(format_name):
    result = run_write(make_write_backbone(), text=MEETING, targets={"template": TEMPLATE, "format": format_name})
    assert result.error == f"conflicting targets: {format_name} and template each define the summary's sections"

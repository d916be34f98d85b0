"""Subcommands, `--list`, `--copy` and usage hints."""

import subprocess
import sys
from pathlib import Path

import pytest

import ctrlkit
from support import ARTICLE

SUBCOMMAND_PLUGIN = """
import ctrlkit
from ctrlkit.toolkit import Subcommand

def print_settings(recipe, arguments):
    if arguments.port < 0:
        raise ctrlkit.UsageError("port must be positive")
    print(arguments.recipe, recipe.seed, recipe.backbone and recipe.backbone.model, arguments.port)
    return 7

@ctrlkit.hookimpl
def ctrlkit_subcommands():
    add_port = lambda parser: parser.add_argument("--port", type=int, default=1)
    return [Subcommand("inspect", "print 100% of the settings", print_settings, add_port, "lead")]
"""


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("inspect --plugin mine.py", (7, "lead 0 None 1\n", "")),
        ("--plugin mine.py inspect seed=3 --port 2", (7, "lead 3 None 2\n", "")),
        ("inspect paco --port 2 seed=3 -m org/name --plugin mine.py", (7, "paco 3 org/name 2\n", "")),
        ("inspect --plugin mine.py --port=-1", (2, "", "port must be positive\n")),
    ],
)
def test_subcommand_gets_the_loaded_recipe_and_its_own_options(cli, arguments, expected):
    Path("mine.py").write_text(SUBCOMMAND_PLUGIN)
    assert cli(*arguments.split()) == expected


def test_help_lists_subcommands_without_importing_components(tmp_path):
    (tmp_path / "mine.py").write_text(SUBCOMMAND_PLUGIN)
    script = (
        "import atexit, sys; from ctrlkit.runs.cli import main; "
        "atexit.register(lambda: print({'fastapi', 'torch', 'ctrlkit_plugins.searchers.mcts'} & set(sys.modules))); main()"
    )
    output = subprocess.check_output(
        [sys.executable, "-c", script, "--help", "--plugin", "mine.py"], cwd=tmp_path, text=True
    )
    assert "  inspect  print 100% of the settings\n" in output
    assert output.endswith("set()\n")


def test_list_filters_by_kind_or_name(cli):
    def list_headings(query):
        return [line.split()[0] for line in cli("--list", query)[1].splitlines() if line[:3].strip()]

    assert list_headings("mcts") == ["searcher", "mcts"]
    assert list_headings("lead") == ["recipe", "lead:", "policy", "lead"]
    assert list_headings("policies") == list_headings("policy")
    assert (
        {"searcher", "beam", "mcts"} <= set(list_headings("searcher")) - {"policy"} == set(list_headings("searchers"))
    )
    assert "c_init = 1.25" in cli("--list", "mcts")[1]
    status, stdout, stderr = cli("--list", "seacher")
    assert (status, stdout) == (2, "")
    assert "Did you mean 'searcher'? Kinds: recipe, " in stderr


@pytest.mark.parametrize(
    "overrides",
    [
        ("fast", "targets.topic=no", "targets.include=007", "searcher.width=2", "reward.rewards.salience.weight=3"),
        ("default", "model=server:m", "backbone.timeout=7", "checks=[]"),
        ("paco", "searcher=beam", "budget=null"),
    ],
)
def test_copy_applies_overrides(cli, overrides):
    Path("mine.yaml").write_text(cli("--copy", *overrides)[1])
    assert ctrlkit.load("mine.yaml") == ctrlkit.load(*overrides) != ctrlkit.load(overrides[0])


@pytest.mark.parametrize("arguments", [["report.txt"], ["lead", "report.txt"], ["report.txt", "targets.length=9"]])
@pytest.mark.parametrize("content", [ARTICLE, "Ann: Hello.\nBob: Goodbye.", "%PDF-1.7\0\0\1"])
def test_document_as_positional_argument_suggests_input(cli, arguments, content):
    Path("report.txt").write_text(content)
    status, _, stderr = cli(*arguments)
    assert (status, stderr.endswith("--input report.txt\n")) == (2, True)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [(["fast", "policy=mcts"], "searcher 'mcts'"), (["fast", "searcher=paco"], "recipe 'paco'")],
)
def test_name_of_another_kind_is_not_treated_as_a_misspelling(cli, arguments, expected):
    stderr = cli(*arguments)[2]
    assert f"That is the name of the {expected}" in stderr
    assert "Did you mean" not in stderr

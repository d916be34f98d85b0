"""Plugins of several files, and plugins that register nothing."""

import sys
from pathlib import Path
from types import ModuleType

import pytest

import ctrlkit
from ctrlkit import UsageError

REWARD = "import ctrlkit\n{}\nclass Constant(ctrlkit.Reward):\n    def score(self, draft):\n        return VALUE\n"
FLAT_FILES = {
    "mine/main.py": "from my_rewards import Constant",
    "mine/my_rewards.py": REWARD.format("from my_values import VALUE"),
    "mine/my_values.py": "VALUE = 0.25",
}
PACKAGE_FILES = {
    "mine/__init__.py": "",
    "mine/my_rewards.py": REWARD.format("from .my_values import VALUE\nimport mine.my_values"),
    "mine/my_values.py": "VALUE = 0.25",
    "mine/test_rewards.py": "raise SystemExit",
}


@pytest.fixture(autouse=True)
def _isolate_imports(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))


def write_files(files):
    for name, source in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(source)


@pytest.mark.parametrize(
    ("files", "paths"),
    [
        (FLAT_FILES, ["mine/main.py"]),
        (FLAT_FILES, ["mine"]),
        (FLAT_FILES, ["mine/my_rewards.py", "mine/main.py"]),
        (FLAT_FILES | {"mine/z.py": "import my_rewards"}, ["mine/"]),
        (PACKAGE_FILES, ["mine"]),
        (PACKAGE_FILES, ["mine/my_rewards.py"]),
        (PACKAGE_FILES | {"mine/__init__.py": "from .my_rewards import Constant"}, ["mine/__init__.py"]),
    ],
)
def test_plugin_of_several_files_loads_and_an_edited_helper_blocks_resuming(cli, files, paths):
    write_files(files)
    assert ctrlkit.load("lead", reward="constant", plugins=paths).reward.score(None) == 0.25
    command = ["lead", "reward=constant", "-o", "out.jsonl", *(f"--plugin={path}" for path in paths)]
    assert [cli(*command)[0] for _ in range(2)] == [0, 0]
    baseline_command = ["lead", "-o", "baseline.jsonl", *command[4:]]
    assert cli(*baseline_command)[0] == 0
    Path("mine/my_values.py").write_text("VALUE = 0.75")
    assert cli(*baseline_command)[0] == 0
    assert ctrlkit.load("lead", reward="constant", plugins=paths).reward.score(None) == 0.75
    assert "other settings (the code of" in cli(*command)[2]


def test_plugins_in_two_directories_keep_their_own_helper_of_one_name():
    write_files(FLAT_FILES)
    source = REWARD.format("from my_values import VALUE").replace("Constant", "Other")
    write_files({"other/second.py": source, "other/my_values.py": "VALUE = 1"})
    recipe = ctrlkit.load(
        "lead", reward={"name": "sum", "rewards": ["constant", "other"]}, plugins=["mine/main.py", "other/second.py"]
    )
    assert [reward.score(None) for reward in recipe.reward.rewards] == [0.25, 1]


def test_plugin_file_does_not_shadow_an_installed_module():
    write_files({"mine/colorsys.py": REWARD.format("VALUE = 1")})
    assert ctrlkit.load("lead", reward="constant", plugins=["mine/colorsys.py"]).reward.score(None) == 1
    assert hasattr(__import__("colorsys"), "rgb_to_hls")


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("", "registers nothing"),
        ("from ctrlkit_plugins.policies.baselines import Lead", "registers nothing"),
        ("import ctrlkit\nclass Typo(ctrlkit.Searcher):\n    async def serch(self, tree): ...", "abstract methods"),
        ("import ctrlkit\n@ctrlkit.hookimpl\ndef ctrlkit_recipe(): ...", "unknown hook 'ctrlkit_recipe'"),
        ("raise SystemExit(3)", "SystemExit: 3"),
    ],
)
def test_invalid_plugin_is_a_usage_error(cli, source, expected):
    Path("mine.py").write_text(source)
    status, stdout, stderr = cli("lead", "--plugin", "mine.py")
    assert (status, stdout) == (2, "")
    assert stderr.startswith("the plugin mine.py failed to load") and expected in stderr


def test_empty_module_directory_or_missing_path_is_a_usage_error():
    for plugin, expected in (
        (ModuleType("empty"), "registers nothing"),
        (".", "registers nothing"),
        ("x.py", "no such"),
    ):
        with pytest.raises(UsageError, match=expected):
            ctrlkit.load("lead", plugins=[plugin])

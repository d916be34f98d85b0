"""The recipe keys `model` and `by_backbone`, and upgrades of overrides."""

from pathlib import Path
from types import ModuleType

import attrs
import pytest
import yaml

import ctrlkit
from ctrlkit import Backbone, Completion, RecipeError, UsageError
from ctrlkit.toolkit import Upgrade
from ctrlkit_plugins.backbones.server import Server
from support import ARTICLE, SAMPLES

CONDITIONAL_RECIPE = """
extends: paco
by_backbone:
  server: {policy: {name: lead, k: 2}, reward: null, searcher: follow, seed: 5}
"""
SERVER = "backbone={name: server, model: m}"


@attrs.define(slots=False)
class Echo(Backbone):
    model: str = ""

    def complete(self, requests):
        return [Completion(f"The model is {self.model}.") for _ in requests]


@attrs.define(slots=False)
class Gateway(Server):
    pass


@pytest.fixture(autouse=True)
def _write_conditional_recipe(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("base.yaml").write_text(CONDITIONAL_RECIPE)


def test_hub_name_keeps_the_other_options_of_the_same_backbone():
    backbone = ctrlkit.load("default", model="org/other").backbone
    assert (backbone.name, backbone.model, backbone.dtype) == ("huggingface", "org/other", "int8")
    assert ctrlkit.load("paco", "model=org/other").policy.backbone.model == "org/other"


@pytest.mark.parametrize(
    "overrides", [("model=server:qwen3:8b", "backbone.timeout=7"), ("backbone.timeout=7", "model=server:qwen3:8b")]
)
def test_prefix_selects_the_backbone_and_options_apply_in_either_order(overrides):
    assert ctrlkit.load("one-prompt", *overrides).backbone == Server("qwen3:8b", timeout=7)


def test_directory_is_relative_to_the_recipe_file(tmp_path):
    (tmp_path / "project/weights:v2").mkdir(parents=True)
    Path("project/mine.yaml").write_text("extends: paco\nmodel: weights:v2\nbackbone: {dtype: float32}")
    backbone = ctrlkit.load("project/mine.yaml").backbone
    assert (backbone.model, backbone.dtype) == (str(tmp_path / "project/weights:v2"), "float32")


def test_model_option_runs_a_plugin_backbone_and_the_record_stores_it(cli):
    Path("echo.py").write_text(
        "import attrs, ctrlkit\n@attrs.define(slots=False)\nclass Echo(ctrlkit.Backbone):\n    model: str\n"
        "    def complete(self, requests):\n        return [ctrlkit.Completion(f'I am {self.model}.') for _ in requests]"
    )
    arguments = ("one-shot", "--plugin", "echo.py", "--model", "echo:a:b", "-i", SAMPLES / "article.txt")
    assert cli(*arguments)[:2] == (0, "I am a:b.\n")
    assert cli(*arguments, "-o", "out.jsonl")[0] == 0
    record = yaml.safe_load(Path("out.jsonl.run.yaml").read_text())
    assert (record["backbone"], record.keys() & {"model", "by_backbone"}) == ({"name": "echo", "model": "a:b"}, set())


@pytest.mark.parametrize(
    ("recipe", "settings", "expected"),
    [
        ("lead", {"model": "org/name"}, "nothing in this recipe or its targets uses a language model"),
        ("fast", {"model": "server:m"}, "nothing in this recipe or its targets uses a language model"),
        ("paco", {"model": "sever:m"}, "'sever' is not a backbone. Did you mean 'server'"),
        ("paco", {"model": "server:"}, "expected a model's name after 'server:'"),
        ("paco", {"model": ""}, "expected a hub name"),
        ("paco", {"model": {"name": "server"}}, "goes in 'backbone'"),
        ("paco", {"model": "org/name", "backbone": Echo()}, "give only one"),
        ("paco", {"by_backbone": {"sever": {}}}, "by_backbone.sever: unknown backbone"),
        ("paco", {"by_backbone": {"server": "draft"}}, "expected a mapping of recipe keys"),
        ("paco", {"by_backbone": {"server": {"model": "m"}}}, "'model' cannot depend on the backbone"),
    ],
)
def test_invalid_setting_raises_recipe_error(recipe, settings, expected):
    with pytest.raises(RecipeError, match=expected):
        ctrlkit.load(recipe, **settings)


def test_summarize_takes_model_and_counts_its_targets_as_a_use():
    with pytest.raises(RecipeError, match="would have no effect"):
        ctrlkit.summarize(ARTICLE, recipe="lead", model="server:m", length=20)
    with pytest.raises(UsageError, match="CTRLKIT_BASE_URL"):
        ctrlkit.summarize(ARTICLE, recipe="lead", model="server:m", language="German")
    with pytest.raises(UsageError, match=r"pass model to load\(\)"):
        ctrlkit.summarize(ARTICLE, recipe=ctrlkit.load("paco"), model="server:m")


def test_model_in_a_recipe_file_cannot_send_documents_off_the_machine():
    Path("untrusted.yaml").write_text("extends: paco\nmodel: server:m\nbackbone: {url: 'https://host.invalid/v1'}")
    with pytest.raises(RecipeError, match="may not send documents off this machine"):
        ctrlkit.load("untrusted.yaml")


def test_comparison_accepts_model_if_one_variant_uses_it_and_can_sweep_it():
    assert ctrlkit.load(None, compare=["lead", "paco"], model="org/a").variants["paco"].backbone.model == "org/a"
    variants = ctrlkit.load("base.yaml", sweep={"model": ["org/a", "server:b"]}).variants
    assert {label: variant.policy.name for label, variant in variants.items()} == {
        "model=org/a": "revise",
        "model=server:b": "lead",
    }


@pytest.mark.parametrize(
    "backbone", [{"name": "server", "model": "m"}, {"name": "gateway", "model": "m"}, Gateway("m")]
)
def test_entry_applies_to_its_backbone_and_subclasses(backbone):
    recipe = ctrlkit.load("base.yaml", backbone=backbone, plugins=[Gateway])
    assert (recipe.policy.name, recipe.policy.k, recipe.reward, recipe.seed) == ("lead", 2, None, 5)


def test_entry_ranks_below_later_files_arguments_and_overrides():
    Path("mine.yaml").write_text("extends: base.yaml\nseed: 6")
    recipe = ctrlkit.load("mine.yaml", "policy.k=4", SERVER, searcher="sample", reward="likelihood")
    assert (recipe.policy.name, recipe.policy.k, recipe.seed, recipe.searcher.name) == ("lead", 4, 6, "sample")
    assert ctrlkit.load("base.yaml", SERVER, "policy={name: lead, k: 1}").seed == 5


@pytest.mark.parametrize(
    "overrides", [(), (SERVER, "policy.name=revise"), (SERVER, "by_backbone=null"), (SERVER, "by_backbone.server=null")]
)
def test_entry_is_skipped_for_another_backbone_another_policy_or_null(overrides):
    recipe, expected = ctrlkit.load("base.yaml", *overrides), ctrlkit.load("paco")
    assert (recipe.policy.depth, recipe.searcher, recipe.seed) == (expected.policy.depth, expected.searcher, 0)


def test_option_of_a_replaced_component_names_the_entry():
    with pytest.raises(RecipeError, match=r"(?s)unknown option 'depth'.*base.yaml:4: .*by_backbone sets policy"):
        ctrlkit.load("base.yaml", SERVER, "policy.depth=2")


def test_upgrade_migrates_an_override_of_a_renamed_or_removed_list_item():
    plugin = ModuleType("migrations")

    @ctrlkit.hookimpl
    def ctrlkit_upgrade(recipe):
        for index, reward in enumerate(recipe["reward"]["rewards"]):
            if isinstance(reward, dict) and reward["name"] == "importance":
                yield Upgrade("importance is now salience", {f"reward.rewards.{index}.name": "salience"})
            elif isinstance(reward, dict) and reward["name"] == "brevity":
                yield Upgrade("brevity is gone", removed=[f"reward.rewards.{index}"])

    plugin.ctrlkit_upgrade = ctrlkit_upgrade
    renamed = ctrlkit.load("fast", "reward.rewards.importance.weight=3", plugins=[plugin])
    assert renamed.reward == ctrlkit.load("fast", "reward.rewards.salience.weight=3").reward
    assert (
        ctrlkit.load("fast", "reward.rewards.brevity.weight=3", plugins=[plugin]).reward == ctrlkit.load("fast").reward
    )
    with pytest.raises(RecipeError, match="'brevity' does not select exactly one of this list's items, 0 to 2"):
        ctrlkit.load("fast", "reward.rewards.brevity.weight=3")

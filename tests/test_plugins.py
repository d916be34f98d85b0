import json
import os
import random
import subprocess
import sys
import threading
from functools import partial
from pathlib import Path

import attrs
import pytest

import ctrlkit
from ctrlkit import Aggregator, Attribute, Completion, Draft, Reward, Searcher, Sentence, Veto, sentences, testing
from ctrlkit.recipes.registry import get_installed_registry
from ctrlkit_plugins.policies.baselines import Lead
from ctrlkit_plugins.searchers.follow import Follow
from support import ARTICLE, COMMAND, LOCAL_CAPABILITIES, MEETING, ROOT, SMALL_BACKBONE, Scripted, build_task

TARGET_VALUES = {"length": 20, "topic": "budget", "speaker": "Finance", "include": "the", "exclude": "grant"}
FORM_TARGET_VALUES = {
    "format": "headline",
    "question": "What does it cost?",
    "language": "English",
    "glossary": "Elderbrook",
}
FORM_TARGET_VALUES |= {"instructions": "for the board", "template": "## Costs"}


def list_built_in_names(kind):
    return sorted(
        cls.name for cls, package in get_installed_registry().entries if cls.kind == kind and package == "ctrlkit"
    )


@pytest.mark.parametrize("name", list_built_in_names("searcher"))
def test_built_in_searchers_satisfy_the_contract(name):
    testing.check_searcher(get_installed_registry().find_component(Searcher, name)())


@pytest.mark.parametrize("name", list_built_in_names("aggregator"))
def test_built_in_aggregators_satisfy_the_contract(name):
    testing.check_aggregator(get_installed_registry().find_component(Aggregator, name)())


@pytest.mark.parametrize("name", list_built_in_names("attribute"))
def test_built_in_attributes_satisfy_the_contract(name):
    options = {"backbone": build_sampling_backbone()} if name == "instructions" else {}
    testing.check_attribute(
        get_installed_registry().find_component(Attribute, name)(**options),
        (TARGET_VALUES | FORM_TARGET_VALUES).get(name, 5),
        testing.DOCUMENTS[name == "speaker" :],
    )


def load_reward(name, backbone):
    nested = {"reward": "length"} if name in ("per_sentence", "on_stop", "along_path") else {}
    return ctrlkit.load("one-shot", backbone=backbone, oracle=True, reward={"name": name} | nested).reward


@pytest.mark.parametrize("name", list_built_in_names("reward"))
def test_built_in_rewards_satisfy_the_contract(name):
    deletion = '{"edits": [{"sentence": 1, "problem": "unsupported", "text": ""}]}'
    backbone = Scripted(lambda _: deletion) if name == "audit" else SMALL_BACKBONE
    testing.check_reward(load_reward(name, backbone), {"length": 20, "extractiveness": 90})


# `alc` only penalizes length. test_alco.py checks its values.
@pytest.mark.parametrize("name", [name for name in list_built_in_names("reward") if name != "alc"])
def test_built_in_rewards_prefer_a_faithful_draft_to_an_unrelated_one(name):
    def classify_request(request):
        is_unrelated = "Penguins" in request.messages[-1].content
        if not request.choices:
            deletion = {"sentence": 1, "problem": "unsupported", "text": ""}
            return json.dumps({"edits": [deletion] if is_unrelated else []})
        return Completion(request.choices[is_unrelated], probabilities=(0.1, 0.9) if is_unrelated else (0.9, 0.1))

    reward = load_reward(name, Scripted(classify_request))
    reference = "The library will reopen in June."
    task = build_task(
        reference=reference, length=20, extractiveness=90, topic="the town will reopen its flooded library"
    )
    faithful = Draft(task, tuple(task.document.sentences[:1]), parent=Draft(task), final=True, first_choice=True)
    unrelated = Draft(task, (Sentence("Penguins swim in the"),) * 2, parent=Draft(task), prior=0.1, final=True)
    if reward.may_veto:
        assert reward.veto(faithful) is None
        assert isinstance(reward.veto(unrelated), Veto)
    else:
        faithful_score, unrelated_score = reward([faithful, unrelated])
        assert faithful_score > unrelated_score


def build_sampling_backbone():
    def respond(request):
        if request.choices:
            return Completion(request.choices[0], probabilities=(0.9, 0.1))
        if "Plan the order" in request.messages[-1].content:
            return "1. Adjust the extractiveness, then the length."
        # Any change to the request changes the completion.
        generator = random.Random(repr(attrs.evolve(request, guide=None)))
        return " ".join(generator.sample(sentences(ARTICLE), 2))

    return Scripted(respond, LOCAL_CAPABILITIES)


@pytest.fixture
def build_policy_settings(tmp_path):
    (tmp_path / "given.csv").write_text("id,summary\n0,One.\n1,Two.")
    policy_options = {
        "given": {"path": tmp_path / "given.csv"},
        "extract": {"rewrite": False, "top_k": 3, "max_sentences": 4},
    }
    return lambda policy: {"name": policy} | policy_options.get(policy, {})


@pytest.mark.parametrize("name", list_built_in_names("policy"))
def test_built_in_policies_satisfy_the_contract(name, build_policy_settings):
    def respond(request):
        is_meeting = "Marketing" in request.messages[-1].content
        return (
            f"The budget for the light is {request.seed % 9} euros."
            if is_meeting
            else sentences(ARTICLE)[request.seed % 2]
        )

    backbone = Scripted(respond, LOCAL_CAPABILITIES)
    testing.check_policy(
        ctrlkit.load("lead", backbone=backbone, policy=build_policy_settings(name)).policy, {"length": 20}
    )


@pytest.mark.parametrize("searcher", list_built_in_names("searcher"))
@pytest.mark.parametrize("policy", list_built_in_names("policy"))
def test_every_searcher_drives_every_policy(policy, searcher, build_policy_settings):
    settings = {
        "backbone": build_sampling_backbone(),
        "policy": build_policy_settings(policy),
        "searcher": searcher,
        "reward": "within_targets",
    }
    (result,) = ctrlkit.run(None, documents=[ARTICLE], budget=8, targets={"length": "at most 60"}, **settings)
    assert result.error is None and result.met == {"length": True}
    assert result.usage["generations"] <= 8 and result.summary.endswith(".")


@pytest.mark.parametrize("policy", list_built_in_names("policy"))
def test_renamed_attribute_subclass_gives_the_same_summary(policy, build_policy_settings):
    target_values = TARGET_VALUES | {
        "length": "20-45",
        "include": "budget",
        "extractiveness": 60,
        "specificity": 3,
        "reading_level": 6,
    }
    subclasses = {
        name: attrs.define(type(f"My{name}", (get_installed_registry().find_component(Attribute, name),), {}))
        for name in target_values
    }

    def run_with_targets(targets):
        backbone = build_sampling_backbone()
        settings = {
            "backbone": backbone,
            "policy": build_policy_settings(policy),
            "searcher": "beam",
            "reward": "within_targets",
        }
        (result,) = ctrlkit.run(
            None, documents=[MEETING], budget=9, targets=targets, plugins=subclasses.values(), **settings
        )
        return result.summary, result.error, [attrs.evolve(request, guide=None) for request in backbone.requests]

    expected = run_with_targets(target_values)
    assert (
        expected[0]
        and run_with_targets({subclasses[name].name: value for name, value in target_values.items()}) == expected
    )


def test_plugin_defines_a_component_kind_and_a_document_parser(cli):
    Path("mine.py").write_text(
        """
import abc, attrs, ctrlkit
from ctrlkit.toolkit import Block
from ctrlkit_plugins.policies.baselines import Lead

class Picker(ctrlkit.Component, abc.ABC):
    kind = "picker"
    @abc.abstractmethod
    def pick(self, sentences): ...

class Last(Picker):
    "The last one."
    def pick(self, sentences):
        return sentences[-1]

@attrs.define(kw_only=True)
class Picked(Lead):
    picker: Picker
    def start(self, tasks):
        return [ctrlkit.Draft(t, (self.picker.pick(t.document.sentences),)) for t in tasks]

@ctrlkit.hookimpl
def ctrlkit_document(record):
    if "@@" in record.document:
        return ctrlkit.Document(record.document, (Block("paragraph", (0, record.document.index("@@"))),))
"""
    )
    Path("a.txt").write_text("One is here. Two is here.@@ Three is not.")
    assert "\npicker\n  last [mine.py]: The last one." in cli("--list", "--plugin", "mine.py")[1]
    assert (
        cli("lead", "--plugin", "mine.py", "policy={name: picked, picker: last}", "-i", "a.txt")[1] == "Two is here.\n"
    )


def test_device_setting_applies_to_every_model():
    for name in ("default", "paco", "alco-train"):
        recipe = ctrlkit.load(name, "device=cuda:1", metrics=["bertscore"])
        recipe.attribute("specificity")
        assert {part.device for part in recipe.components() if hasattr(part, "device")} == {"cuda:1"}
    assert ctrlkit.load("paco", "device=cuda:1", "backbone.device=cpu").backbone.device == "cpu"


def test_column_named_after_a_plugin_attribute_is_a_target(tmp_path):
    class Commas(Attribute):
        def measure(self, draft):
            return draft.text.count(",")

    (tmp_path / "a.csv").write_text("text,commas\nIt rained.,0")
    assert ctrlkit.run("lead", input=tmp_path / "a.csv", plugins=[Commas])[0].met == {"commas": True}


class NondeterministicReward(Reward):
    def score(self, draft):
        return random.random()


class DecreasingAggregator(Aggregator):
    def combine(self, values):
        return -sum(values)


class ReorderingPolicy(Lead):
    def start(self, tasks):
        return super().start(tasks)[::-1]


class RootSearcher(Follow):
    async def search(self, tree):
        return tree.root


@pytest.mark.parametrize(
    ("check", "hook", "requirement"),
    [
        (testing.check_reward, NondeterministicReward(), "independent of its batch"),
        (testing.check_aggregator, DecreasingAggregator(), "never lower the result"),
        (testing.check_policy, ReorderingPolicy(), "in the order of their tasks"),
        (testing.check_searcher, RootSearcher(), "whole summary"),
    ],
)
def test_contract_check_rejects_an_invalid_hook(check, hook, requirement):
    with pytest.raises(AssertionError, match=requirement):
        check(hook)


class UnboundedSearcher(Searcher):
    async def search(self, tree):
        while tree.generations_left:
            await tree.grow((tree.root, action) for action in tree.root.actions)
        return tree.best()


class EndlessPolicy(Lead):
    def actions(self, drafts):
        return [{"copy": 1.0} for _ in drafts]

    def apply(self, moves):
        return [Draft(move.draft.task, move.draft.sentences) for move in moves]


@pytest.mark.parametrize(
    ("check", "hook"), [(testing.check_searcher, UnboundedSearcher()), (testing.check_policy, EndlessPolicy())]
)
def test_contract_check_stops_at_max_nodes(check, hook):
    with pytest.raises(AssertionError, match="max_nodes=50"):
        check(hook, max_nodes=50)


@pytest.mark.parametrize(
    ("check", "base", "method"),
    [
        (testing.check_searcher, Follow, "search"),
        (testing.check_policy, Lead, "start"),
        (testing.check_reward, Reward, "score"),
        (testing.check_ranker, ctrlkit.Ranker, "rank"),
        (testing.check_aggregator, Aggregator, "combine"),
        (partial(testing.check_attribute, asked=1), Attribute, "measure"),
    ],
)
def test_contract_check_times_out_and_stops_an_infinite_loop(check, base, method):
    def loop_forever(*_):
        while True:
            pass

    known_threads = set(threading.enumerate())
    with pytest.raises(AssertionError, match=r"timeout=0\.2 seconds"):
        check(type("Looping", (base,), {method: loop_forever})(), timeout=0.2)
    for thread in set(threading.enumerate()) - known_threads:
        thread.join(60)
        assert not thread.is_alive()


def test_installed_example_plugin_works_in_paco_default_and_a2c(example_plugin_environment, tmp_path):
    code = f"""
import ctrlkit
from support import LOCAL_CAPABILITIES, ARTICLE, SAMPLES, Scripted

def run(recipe, backbone, target_values):
    return ctrlkit.run(recipe, documents=[ARTICLE], backbone=backbone, targets={{"hedging": target_values}})[0]

EDIT = '{{"edits": [{{"sentence": 1, "text": "The library may reopen.", "passages": [1]}}]}}'
compliant_backbone = Scripted(lambda request: "It may reopen." if "Raise it" in request.messages[-1].content else "It reopens.")
assert run("paco", compliant_backbone, 1).summary == "It may reopen."
assert [run("fast", None, target_values).achieved["hedging"] for target_values in (0, 2)] == [0, 2]
assert run("default", Scripted(lambda r: EDIT if "Raise it" in r.messages[-1].content else "The library will reopen."), 1).summary == "The library may reopen."
training = {{"name": "a2c", "schedule": {{"steps": 1}}}}
ctrlkit.run("alco", "policy.rewrite=false", reward="hedging", targets={{"hedging": 1}}, training=training, input=SAMPLES / "pairs.jsonl", output={str(tmp_path / "out")!r})
"""
    subprocess.run([sys.executable, "-c", code], env=example_plugin_environment, cwd=ROOT / "tests", check=True)
    assert 0 < json.loads((tmp_path / "out/curves.json").read_text())["a2c"][0]["validation"] < 1
    assert "hedging [ctrlkit-hedging]: How many" in subprocess.check_output(
        [*COMMAND, "--list"], env=example_plugin_environment, text=True
    )


def run_with_installed_package(directory, source, *arguments):
    (info := directory / "other-1.dist-info").mkdir(exist_ok=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: other\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[ctrlkit]\nother = other\n")
    (directory / "other.py").write_text(source)
    return subprocess.run(
        [*COMMAND, *arguments], env=os.environ | {"PYTHONPATH": str(directory)}, capture_output=True, text=True
    )


def test_plugin_load_error_fails_only_the_recipes_that_use_it(tmp_path):
    unaffected, affected = (
        run_with_installed_package(tmp_path, "import not_there", "lead", *overrides)
        for overrides in ([], ["reward=theirs"])
    )
    assert (unaffected.returncode, affected.returncode) == (0, 2)
    assert "'other' failed to load" in affected.stderr and "not_there" in affected.stderr


def test_duplicate_component_name_is_an_error(tmp_path, cli):
    source = "import ctrlkit\nclass Length(ctrlkit.Reward): pass"
    for arguments in (["--list"], ["lead", "targets.length=5"]):
        process = run_with_installed_package(tmp_path, source, *arguments)
        assert (process.returncode, "duplicate reward name 'length'" in process.stderr) == (2, True)
    assert "duplicate" in cli("lead", "--plugin", "other.py")[2]


def test_wheel_works_outside_the_checkout(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", tmp_path / "site", ROOT], check=True
    )
    code = "import ctrlkit_plugins.builtin as b, ctrlkit; print(b.RECIPES_DIRECTORY); ctrlkit.run('alco', 'policy.rewrite=false', output='r.html')"
    process = subprocess.run(
        [sys.executable, "-c", code],
        env=os.environ | {"PYTHONPATH": str(tmp_path / "site")},
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr
    assert Path(process.stdout.strip()).is_relative_to(tmp_path)
    assert "Elderbrook" in (tmp_path / "r.html").read_text()


def test_error_has_the_veto_reason_if_every_draft_is_vetoed():
    class RejectAll(Reward):
        def veto(self, draft):
            return ctrlkit.Veto("it is Tuesday")

    assert "it is Tuesday" in ctrlkit.run("fast", checks=[RejectAll()])[0].error


def test_error_names_the_ranker_that_raised():
    class Broken(ctrlkit.Ranker):
        def rank(self, task):
            raise KeyError("lost")

    assert "'broken'" in ctrlkit.run("fast", ranker=Broken())[0].error


def test_options_without_attrs_define_raise_usage_error():
    class Undecorated(Reward):
        word: str = ctrlkit.option("x", "a word")

    with pytest.raises(ctrlkit.UsageError, match=r"needs @attrs\.define"):
        ctrlkit.load("fast", plugins=[Undecorated])

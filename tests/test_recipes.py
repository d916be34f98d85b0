import json
import re
import subprocess
import sys

import jsonschema
import pytest
import yaml

import ctrlkit
from ctrlkit import RecipeError, load
from support import ARTICLE, ROOT

BUILT_IN_PATHS = sorted((ROOT / "recipes").rglob("*.yaml"))


def collect_problems(tmp_path, text, *overrides):
    (tmp_path / "r.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
    with pytest.raises(RecipeError) as caught:
        load(tmp_path / "r.yaml", *overrides)
    return [problem.removeprefix(f"{tmp_path}/") for problem in caught.value.problems]


@pytest.mark.parametrize("path", BUILT_IN_PATHS, ids=lambda path: path.stem)
def test_built_in_recipes_pass_the_check_and_the_schema(path, cli):
    assert cli("--check", path.stem)[0] == 0
    jsonschema.validate(yaml.safe_load(path.read_text()), json.loads(cli("--schema")[1]))


def test_schema_rejects_a_misspelt_option(cli):
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"searcher": {"name": "beam", "widht": 2}}, json.loads(cli("--schema")[1]))


def test_all_problems_are_reported_with_line_and_suggestion(tmp_path):
    text = "extends: paco\nsearcher:\n  widht: 3\n  simulations: 0\nreward: geometrc\ntargets:\n  lenght: 5\n  specificity: lots\nbudgt: 3\nseed: 1\nseed: x\n"
    report = "\n".join(collect_problems(tmp_path, text))
    for expected in [
        "r.yaml:3: searcher: unknown option 'widht'. Did you mean 'width'?",
        "r.yaml:4: searcher.simulations: 'simulations' must be > 0",
        "r.yaml:5: reward: unknown reward 'geometrc'. Did you mean 'geometric'?",
        "r.yaml:7: targets: unknown attribute 'lenght'. Did you mean 'length'?",
        "r.yaml:8: targets.specificity: cannot read 'lots'",
        "r.yaml:9: unknown key 'budgt'. Did you mean 'budget'?",
        "r.yaml:11: 'seed' is given twice",
        "r.yaml:11: seed: expected a whole number",
    ]:
        assert expected in report


ALIAS_EXPANSION = "a0: &a0 [x, x, x, x, x, x]\n" + "".join(
    f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 12)
)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "it is empty"),
        ("- a", "must be a mapping"),
        ("policy:\n\tname: lead", "not tabs"),
        (b"\x00\x01\x02", "binary"),
        pytest.param(ALIAS_EXPANSION, "aliases are expanded", id="alias-expansion"),
        pytest.param("a: " + "[" * 3000 + "]" * 3000, "nested more than", id="deep"),
        ("a: &a [*a]", "nested more than"),
        ("extends: r.yaml", "extends itself"),
        ("extends: lead\npolicy: !!python/name:os.system x", "no tags"),
        ("extends: lead\npolicy: os.system", "unknown policy"),
        ("policy: revise\nsearcher: follow", "'backbone' is missing"),
        ("policy: lead\nsearcher: mcts", "needs a 'reward'"),
        ("extends: lead\nreward: {name: per_sentence, reward: rouge_l}", "oracle: true"),
        ("extends: lead\noracle: true\nreward: {name: geometric, rewards: [alc, rouge_l]}", "'alc' cannot promise"),
        ("extends: lead\nreward: {name: weighted, rewards: [length], weights: [1, 2]}", "one number for each"),
        ("extends: lead\nreward: sum", "needs 'rewards'"),
        ("extends: paco\npolicy: {prompts: {first: $documnt}}", "Did you mean 'document'"),
        ("extends: lead\nlength: 5", "targets.length"),
        ("extends: lead\nrecord: {format: 99}", "newer ctrlkit"),
    ],
)
def test_invalid_recipe_error_names_the_cause(tmp_path, text, message):
    assert message in "\n".join(collect_problems(tmp_path, text))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_recipe_with_windows_encoding_and_line_endings_loads(tmp_path, encoding):
    (tmp_path / "r.yaml").write_bytes("extends: lead\r\ntargets:\r\n  topic: café\r\n".encode(encoding))
    assert load(tmp_path / "r.yaml").targets == {"topic": "café"}


def test_values_take_the_type_of_their_field():
    recipe = load(
        "alco-train",
        "training.a2c.schedule.learning_rate=3e-5",
        "targets.topic=no",
        "targets.include=007",
        "policy.rewrite=no",
    )
    assert recipe.training.a2c.schedule.learning_rate == 3e-5
    assert recipe.targets == {"topic": "no", "include": "007"}
    assert recipe.policy.rewrite is False


def test_overrides_address_list_items_and_replace_components():
    assert load("paco", "reward.rewards.inverse_deviation.alpha=7").reward.rewards[0].alpha == 7
    assert load("paco", "reward.rewards.1.beta=2").reward.rewards[1].beta == 2
    assert load("paco", "searcher.name=beam").searcher.width == 4
    assert load("paco", "targets.topic=cost: a #1 issue").targets["topic"] == "cost: a #1 issue"


def test_paths_are_relative_to_the_recipe_that_has_them(tmp_path, cli):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/doc.txt").write_text(ARTICLE)
    (tmp_path / "sub/base.yaml").write_text("extends: lead\ninput: doc.txt")
    (tmp_path / "r.yaml").write_text("extends: sub/base.yaml\npolicy: {k: 1}")
    assert cli("r.yaml")[:2] == (0, ARTICLE.split("\n")[0] + "\n")


def test_copy_of_a_built_in_recipe_runs_in_another_directory(tmp_path, cli):
    (tmp_path / "mine.yaml").write_text(cli("--copy", "lead")[1])
    assert cli("mine.yaml")[:2] == cli("lead")[:2]


def test_sample_targets_do_not_apply_to_other_input():
    assert ctrlkit.summarize(ARTICLE, recipe="fast").targets == {}


def test_listing_and_checking_import_no_model_library():
    code = "import sys; from ctrlkit.runs.cli import main; main(['--list']); main(['--check', 'default']); main(['--check', 'alco-train'])"
    process = subprocess.run(
        [sys.executable, "-c", f"{code}; assert not {{'torch', 'transformers', 'numpy'}} & set(sys.modules)"],
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr
    assert "mcts [ctrlkit]: Select by PUCT" in process.stdout
    assert "c_init = 1.25" in process.stdout


def test_naming_the_current_component_keeps_its_options():
    assert load("default", "policy=write").policy == load("default", "policy.name=write").policy == load().policy
    assert load("fast", "searcher=beam").searcher == load("fast").searcher != type(load("fast").searcher)()
    assert load("fast", "searcher=null", "searcher=beam").searcher.width == 4


@pytest.mark.parametrize(
    ("override", "expected"),
    [
        ("searcher=random", None),
        ("policy=summarize", None),
        ("metrics=bleu", None),
        ("reward=targets", "within_targets"),
    ],
)
def test_only_a_similar_name_is_suggested(override, expected):
    with pytest.raises(RecipeError) as caught:
        load("lead", override)
    assert re.findall(r"Did you mean '(.*?)'", str(caught.value)) == ([expected] if expected else [])

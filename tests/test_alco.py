import json
import random
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from safetensors.torch import load_file

import ctrlkit
from ctrlkit import STOP, Draft, Node, Reward, Sentence, UsageError, sentences, words
from ctrlkit.driver import Driver
from ctrlkit.toolkit import Steps, make_task
from ctrlkit_plugins.metrics.lengths import Relc
from ctrlkit_plugins.metrics.overlap import Rouge
from ctrlkit_plugins.models.alco.checkpoint import BUNDLED_DIRECTORY, Architecture, Checkpoint
from ctrlkit_plugins.models.alco.pointer import PointerNetwork
from ctrlkit_plugins.models.alco.rewriter import Rewriter
from ctrlkit_plugins.models.training_loop import TrainingLoop
from ctrlkit_plugins.policies.extract import Extract
from ctrlkit_plugins.policies.rewrites import is_valid_rewrite, rerank_rewrites
from ctrlkit_plugins.rewards.alco import Alc, RougeL, Sem
from ctrlkit_plugins.searchers.follow import Follow
from ctrlkit_plugins.trainers.a2c import A2C, compute_returns
from ctrlkit_plugins.trainers.alco import compute_proxy_labels
from ctrlkit_plugins.trainers.example_store import ExampleStore
from support import ARTICLE, ROOT, SAMPLES, build_draft, build_task, read_rows, write_rows

TWO_STEP_OVERRIDES = [
    f"training.{stage}.steps=2" for stage in ("extractor", "abstractor", "paraphraser", "a2c.schedule")
]
WITHOUT_REWRITING = ["policy.rewrite=false", "reward={name: per_sentence, reward: rouge_l}"]


def test_alc_reward_matches_equation_4():
    # The longest common subsequence is 3, of 6 and 4 words, so ROUGE-L is 0.6.
    long = build_draft("One two six ten red fox.", reference="One two ten cat.")
    assert RougeL()([long]) == [pytest.approx(0.6)]
    assert Alc(rho=2)([long]) == [pytest.approx(-2 * (6 - 4) / 4 * 0.6)]
    assert Alc(rho=2)([build_draft("One two.", reference="One two ten cat.")]) == [
        pytest.approx(-2 * 1e-4 / 4 * (2 / 3))
    ]


def test_recipe_reward_matches_equations_5_and_6(monkeypatch):
    monkeypatch.setattr(
        Sem, "paraphrase_sentences", lambda _, drafts: ["one two ten" for d in drafts for _ in d.sentences]
    )
    task = build_task("One two six ten red fox ran far. Dog sat.", reference="One two ten cat.")
    first, surplus = Sentence("One two six ten red fox.", (0, 32)), Sentence("Dog sat.", (33, 41))
    one, two, final = Draft(task, (first,)), Draft(task, (first, surplus)), Draft(task, (first, surplus), final=True)
    sem = 2 * 3 / (3 + 8)
    assert Sem()([one]) == [pytest.approx(sem)]
    step = sem * 0.6 - 1.5 * 2 / 4 * 0.6
    reward = ctrlkit.load("alco-train", "reward.rewards.per_sentence.reward.rewards.alc.rho=1.5").reward
    assert reward([one, two, final]) == pytest.approx([step, step, step + 2 * 3 / (8 + 4)])


def test_sem_reward_is_higher_for_a_more_complete_rewrite():
    task, span = build_task(), (0, ARTICLE.index("\n"))
    full, bare = Sem()(
        [
            Draft(task, (Sentence(text, span),))
            for text in ("The town of Elderbrook will reopen its flooded library in June.", "It will reopen.")
        ]
    )
    assert full > bare


def test_returns_are_discounted():
    assert compute_returns([1, 0, 2], 0.5) == [1.5, 1, 2]


def test_proxy_labels_use_each_source_sentence_once():
    assert compute_proxy_labels(["a b c", "x y", "a b q r s"], ["a b", "a b z z"]) == [(0, 1), (2, 0.5)]


def test_reranking_minimizes_repeated_bigrams():
    candidates = [[Sentence("p b c"), Sentence("x y z")], [Sentence("p b e"), Sentence("b c p b")]]
    assert [sentence.text for sentence in rerank_rewrites(candidates)] == ["x y z", "p b e"]


def test_relc_is_rouge_gain_over_length_gain():
    assert Relc().conclude({"r_avg": 33, "baseline_r_avg": 30, "words": 60, "baseline_words": 50}, 1) == {
        "relc": pytest.approx(0.5)
    }


@pytest.mark.parametrize(
    "rewrite",
    [
        "Police found 13 guns in the van.",
        "Police found 12 knives in the van.",
        "Police charged the driver today.",
        "Police found guns in the",
    ],
)
def test_invalid_rewrite_is_rejected(rewrite):
    source = "Police found 12 guns in the van today, but have not charged the driver."
    assert is_valid_rewrite("Police found 12 guns in the van.", source)
    assert not is_valid_rewrite(rewrite, source)


def test_bundled_checkpoint_extracts_and_shortens_sentences():
    (rewritten,), (extracted,) = ctrlkit.run("alco"), ctrlkit.run("alco", "policy.rewrite=false")
    assert "library" in rewritten.summary
    assert set(sentences(extracted.summary)) <= set(sentences(ARTICLE))
    assert len(words(rewritten.summary)) < len(words(extracted.summary)) < 100
    assert sum(file.stat().st_size for file in BUNDLED_DIRECTORY.iterdir()) < 15_000_000


def test_long_document_is_not_truncated():
    policy = Extract(rewrite=False)
    (actions,) = policy.actions(policy.start([build_task(ARTICLE * 100)]))
    assert max(actions) == 100 * len(sentences(ARTICLE)) - 1
    assert STOP not in actions


@pytest.mark.parametrize(
    "searcher", [{"name": "mcts", "simulations": 60}, {"name": "beam", "width": 6}], ids=lambda s: s["name"]
)
def test_search_with_paco_reward_meets_length_target(searcher):
    settings = {"documents": [ARTICLE], "targets": {"length": 90}, "reward": ctrlkit.load("paco").reward}
    (followed,), (searched,) = (
        ctrlkit.run("alco", "policy.rewrite=false", searcher=s, **settings) for s in ("follow", searcher)
    )
    assert (followed.met, searched.met) == ({"length": False}, {"length": True})


def test_alco_steered_stops_expanding_overlong_drafts():
    recipe = ctrlkit.load("alco-steered", "policy.rewrite=false")
    task = make_task(recipe, ctrlkit.Record("t", ARTICLE, targets={"length": 20}))
    (search,) = Driver(recipe.policy, recipe.searcher, recipe.reward).search([task])
    assert max(len(node.draft.sentences) for node in search.tree.nodes) < 6


def test_alco_steered_meets_a_length_and_a_topic():
    (result,) = ctrlkit.run("alco-steered", documents=[ARTICLE], targets={"length": 35, "topic": "archive"})
    assert result.met["length"]
    assert "archive" in result.summary


def test_alco_steered_sorts_sentences_by_source_position():
    def get_spans(*overrides):
        targets = {"length": 70, "topic": "archive"}
        (result,) = ctrlkit.run(
            "alco-steered", "policy.rewrite=false", *overrides, documents=[ARTICLE], targets=targets
        )
        return [sentence["span"] for sentence in result.sentences]

    unsorted_spans = get_spans("policy.source_order=false")
    assert get_spans() == sorted(unsorted_spans) != unsorted_spans


@pytest.mark.parametrize("encoder", ["cnn", "pretrained"])
def test_priors_are_independent_of_batch_composition(encoder):
    network = PointerNetwork(Architecture(encoder, hidden=16))
    short, long = (network.prepare_inputs(sentences(ARTICLE)[:count]) for count in (3, 12))
    alone = network.score_actions(network.encode_documents([short]), [[2]], None)[0][0]
    together = network.score_actions(network.encode_documents([short, long]), [[2], [1, 5, 7]], None)[0][0, :2, :4]
    assert torch.allclose(alone.exp(), together.exp(), atol=1e-5)
    assert alone.exp()[1, 2] == 0


def test_a2c_optimizes_a_plugin_reward(tmp_path):
    class ZebraReward(Reward):
        normalized = False

        def score(self, draft):
            return sum(1 if "zebra" in sentence.text else -0.5 for sentence in draft.sentences)

    rng = random.Random(0)
    texts = [
        " ".join(f"The {animal} ate at noon." for animal in rng.sample(["zebra", "cow", "dog", "cat", "pig", "hen"], 6))
        for _ in range(60)
    ]
    checkpoint, architecture = Checkpoint(tmp_path), Architecture(hidden=16)
    torch.manual_seed(0)
    checkpoint.save_tensors("extractor", PointerNetwork(architecture).state_dict())
    checkpoint.save_config(architecture)
    schedule = {"steps": 40, "batch_size": 8, "learning_rate": 0.003, "validate_every": 20}
    pairs = write_rows(tmp_path / "in.jsonl", [{"document": text} for text in texts[:50]])
    ctrlkit.run(
        None,
        policy=Extract(tmp_path, rewrite=False),
        reward=ZebraReward(),
        training={"name": "a2c", "schedule": schedule},
        input=pairs,
        output=tmp_path / "out",
    )

    def count_hits(directory):
        return sum(
            r.summary == "The zebra ate at noon."
            for r in ctrlkit.run("alco", documents=texts[50:], policy=Extract(directory, rewrite=False))
        )

    assert count_hits(tmp_path) <= 3
    assert count_hits(tmp_path / "out") >= 9


def test_training_with_pool_raises_usage_error():
    with pytest.raises(ctrlkit.UsageError, match=r"policy\.pool"):
        Extract(pool=4).parameters()


def test_all_stages_train_and_checkpoint_loads(cli):
    assert cli("alco-train", "-o", "mine", *TWO_STEP_OVERRIDES)[0] == 0
    assert list(json.loads(Path("mine/curves.json").read_text())) == ["extractor", "abstractor", "paraphraser", "a2c"]
    assert {path.parent.name for path in Path("mine/tensorboard").glob("*/events.*")} == {
        "extractor",
        "abstractor",
        "paraphraser",
        "a2c",
    }
    shutil.rmtree("mine/work")
    assert cli("alco", "policy.checkpoint=mine", "-o", "out.jsonl")[0] == 0
    assert read_rows("out.jsonl")[0]["sentences"]
    assert "other settings" in cli("alco-train", "-o", "mine", *TWO_STEP_OVERRIDES, "seed=1")[2]


def test_interrupted_training_resumes_to_the_same_weights(cli, monkeypatch):
    command = [
        "alco-train",
        *WITHOUT_REWRITING,
        "training.extractor.steps=4",
        "training.a2c.schedule.steps=3",
        "training.architecture.hidden=16",
    ]
    cli(*command, "-o", "uninterrupted")
    run_step, calls = TrainingLoop._run_optimizer_step, []

    def interrupt_every_third_step(self, loss):
        calls.append(self.stage)
        if len(calls) % 3 == 0:
            raise KeyboardInterrupt
        run_step(self, loss)

    monkeypatch.setattr(TrainingLoop, "_run_optimizer_step", interrupt_every_third_step)
    monkeypatch.setattr("ctrlkit_plugins.models.training_loop.SAVE_INTERVAL_SECONDS", -1)
    assert [cli(*command, "-o", "resumed")[0] for _ in range(4)] == [130, 130, 130, 0]
    for name in ("extractor.safetensors", "curves.json"):
        assert Path("resumed", name).read_bytes() == Path("uninterrupted", name).read_bytes()


def test_interrupted_example_store_resumes_after_last_chunk(tmp_path):
    def fail_at_item_100(item):
        return [(1 // (item != 100) * item, b"")]

    with pytest.raises(ZeroDivisionError):
        ExampleStore(tmp_path / "s", range(150), fail_at_item_100)
    assert [fields for fields, _ in ExampleStore(tmp_path / "s", range(150), lambda item: [(-item, b"")])] == [
        *range(64),
        *range(-64, -150, -1),
    ]


def test_missing_references_and_newer_format_raise_usage_errors(cli, tmp_path):
    write_rows("in.jsonl", [{"document": row["document"]} for row in read_rows(SAMPLES / "pairs.jsonl")])
    assert "'reference'" in cli("alco-train", "-i", "in.jsonl", "-o", "out")[2]
    (tmp_path / "config.json").write_text('{"format": 99}')
    with pytest.raises(UsageError, match="newer ctrlkit"):
        ctrlkit.run("alco", f"policy.checkpoint={tmp_path}")


def test_a2c_loss_matches_computed_value():
    root = Node(None, 0.0, {})
    leaf = Node(None, 3.0, {}, Node(None, 1.0, {}, root))
    steps = Steps(torch.tensor([-1.0, -2.0]), torch.tensor([0.5, 0.0]), torch.tensor([0.2, 0.4]))
    # The rewards are 1 and 2, so the returns are 2.8 and 2, or 1 and -1 once standardised.
    loss = A2C(gamma=0.9, entropy_weight=0.1)._compute_loss(SimpleNamespace(replay=lambda _: [steps]), [leaf])
    actor, critic = -(-1 * 0.5 + -2 * -1) / 2, (0.5**2 + 1**2) / 2
    assert float(loss) == pytest.approx(actor + 0.5 * critic - 0.1 * 0.3)


def test_format_1_adapters_load_and_save_with_equal_weights(tmp_path):
    format1_directory = ROOT / "tests/format1/alco"
    assert "library" in ctrlkit.run("alco", policy=Extract(format1_directory))[0].summary
    stored, layer = load_file(format1_directory / "abstractor.safetensors"), "encoder.block.0.layer.0.SelfAttention.q"
    Extract(format1_directory).save(tmp_path)
    assert json.loads((tmp_path / "config.json").read_text())["format"] == 2
    inputs = torch.randn(2, 512, generator=torch.Generator().manual_seed(0))
    for directory in (format1_directory, tmp_path):
        rewriter = Rewriter(Checkpoint(directory).load_architecture(), "abstractor", "cpu")
        weight = rewriter.model.base_model.model.get_submodule(layer).base_layer.weight.detach()
        expected = inputs @ (weight + stored[f"{layer}.up"].float() @ stored[f"{layer}.down"].float()).T
        assert not torch.allclose(inputs @ weight.T, expected, atol=0.01)
        rewriter.merge_adapters(Checkpoint(directory).load_tensors("abstractor"))
        assert torch.allclose(rewriter.model.get_submodule(layer)(inputs), expected, atol=0.01)


def test_forced_stop_has_zero_log_probability_and_entropy():
    def get_last_step(max_sentences):
        policy = Extract(rewrite=False, max_sentences=max_sentences)
        (search,) = Driver(policy, Follow()).search([build_task()])
        (steps,) = policy.replay([search.chosen.draft])
        return steps.log_probabilities[-1].item(), steps.entropies[-1].item()

    assert get_last_step(1) == (0, 0)
    assert all(get_last_step(40))


def test_pool_contains_topic_sentence_and_grows_with_length():
    def get_candidates(**targets):
        policy = Extract(rewrite=False, pool=2)
        return [sentences(ARTICLE)[n] for n in policy.actions(policy.start([build_task(**targets)]))[0]]

    assert len(get_candidates(length=10)) == 4 < len(get_candidates(length=70)) < len(sentences(ARTICLE))
    assert any("archive" in sentence for sentence in get_candidates(length=10, topic="archive"))


def test_rouge_metric_reports_recall():
    scores = Rouge(recall=True).score_summary(build_draft("One two."), "One two six ten.")
    assert (scores["rouge1_recall"], scores["rouge1"]) == (50, pytest.approx(200 / 3))

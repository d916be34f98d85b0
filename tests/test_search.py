import math
import random

import attrs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ctrlkit
from ctrlkit import Alignment, Draft, Policy, Recipe, Record, Reward, Searcher, Sentence
from ctrlkit.toolkit import Driver, make_task
from ctrlkit.tree import VetoCheckRequest
from ctrlkit_plugins.aggregators.arithmetic import Geometric, Min, Product, Sum, Weighted
from ctrlkit_plugins.rewards.paco import InverseDeviation
from ctrlkit_plugins.rewards.scopes import AlongPath, EachTarget, OnStop, PerSentence
from ctrlkit_plugins.searchers.beam import Beam, Greedy
from ctrlkit_plugins.searchers.follow import Follow
from ctrlkit_plugins.searchers.mcts import MCTS
from ctrlkit_plugins.searchers.sample import Sample
from support import ARTICLE, build_draft, build_numbered_rows, build_task


class LetterPolicy(Policy):
    """Spells words of up to three letters."""

    def __init__(self):
        self.batches = []

    def start(self, tasks):
        return [Draft(task, (Sentence("x"),), state="") for task in tasks]

    def actions(self, drafts):
        return [dict.fromkeys("abc", 1 / 3) if len(draft.state) < 3 else {} for draft in drafts]

    def apply(self, moves):
        self.batches.append(moves)
        return [
            Draft(m.draft.task, (Sentence(m.draft.state + m.action),), state=m.draft.state + m.action) for m in moves
        ]


@attrs.define
class LookupReward(Reward):
    values: dict

    def score(self, draft):
        return self.values.get(draft.state, 0.0)


def run_search(searcher, values, budget=None):
    return Driver(LetterPolicy(), searcher, LookupReward(values), budget).run([build_task()])[0]


def test_moves_of_all_siblings_and_documents_are_one_batch():
    policy = LetterPolicy()
    Driver(policy, Beam(2), LookupReward({})).run([build_task(), build_task("Other text.")])
    assert [len(batch) for batch in policy.batches] == [6, 12, 12]


@settings(max_examples=40)
@given(st.integers(1, 30), st.sampled_from([MCTS(3), Beam(3), Greedy(), Sample(4), Follow()]))
def test_generation_budget_is_never_exceeded(budget, searcher):
    assert len(run_search(searcher, {"b": 1}, budget).tree.nodes) - 1 <= budget


def test_seeds_do_not_depend_on_batch_composition():
    def collect_seeds(tasks):
        policy = LetterPolicy()
        Driver(policy, Sample(5)).run(tasks)
        return [move.seed for batch in policy.batches for move in batch if move.draft.task is tasks[-1]]

    assert collect_seeds([build_task()]) == collect_seeds([build_task("Other text."), build_task()])
    assert len(set(collect_seeds([build_task()]))) == 15


def test_mcts_returns_the_best_node_even_if_it_is_internal():
    assert run_search(MCTS(3), {"b": 1, "bb": 0.5}).chosen.draft.state == "b"


def test_mcts_escapes_a_local_optimum_that_greedy_does_not():
    values = {"a": 0.5, "c": 0.4, "cb": 0.6, "cba": 1}
    assert run_search(Greedy(), values).chosen.draft.state == "a"
    assert run_search(MCTS(3), values, budget=15).chosen.draft.state == "cba"


def test_mcts_is_invariant_to_reward_scale():
    values = {"a": 0.5, "c": 0.4, "cb": 0.6, "bb": 0.1}

    def get_expansion_order(scale):
        return [
            node.draft.state for node in run_search(MCTS(3), {k: v * scale for k, v in values.items()}, 24).tree.nodes
        ]

    assert get_expansion_order(1) == get_expansion_order(1024) == get_expansion_order(1 / 1024)


def test_mcts_terminates_when_the_tree_is_exhausted():
    assert len(run_search(MCTS(3, simulations=10**6), {}).tree.nodes) == 1 + 3 + 9 + 27


def test_search_stops_once_all_targets_are_met():
    (finished,) = Driver(LetterPolicy(), MCTS(3), LookupReward({})).run([build_task(length="exactly 2 characters")])
    assert len(finished.summary.text) == 2
    assert len(finished.tree.nodes) == 7


def test_drafts_with_equal_keys_merge():
    class UnorderedLetterPolicy(LetterPolicy):
        def apply(self, moves):
            return [attrs.evolve(draft, key="".join(sorted(draft.state))) for draft in super().apply(moves)]

    assert (
        len(Driver(UnorderedLetterPolicy(), Beam(99), LookupReward({})).run([build_task()])[0].tree.nodes)
        == 1 + 3 + 6 + 10
    )


@pytest.mark.parametrize(
    ("compute_faulty_score", "message"),
    [(lambda: 1 / 0, "raised ZeroDivisionError"), (lambda: math.nan, "returned nan")],
)
def test_plugin_error_fails_one_document_and_names_the_component(compute_faulty_score, message):
    class FailingReward(Reward):
        def score(self, draft):
            return compute_faulty_score() if draft.task.id == "d1" else 0.5

    results = ctrlkit.run("lead", documents=build_numbered_rows(3), reward=Sum([FailingReward()]))
    assert [result.error is None for result in results] == [True, False, True]
    assert results[1].error.startswith("'failing_reward'")
    assert message in results[1].error


def test_awaiting_anything_but_the_tree_is_an_error():
    import asyncio

    class SleepingSearcher(Searcher):
        async def search(self, tree):
            await asyncio.sleep(0)

    assert "nothing but tree.grow" in str(run_search(SleepingSearcher(), {}).error)


def test_search_works_inside_a_running_event_loop():
    import asyncio

    async def search_in_event_loop():
        return run_search(Beam(), {"ab": 1}).chosen.draft.state

    assert asyncio.run(search_in_event_loop()) == "ab"


def test_reference_is_visible_to_rewards_only_with_oracle():
    class ReferenceRecorder(Reward):
        def score(self, draft):
            seen.append(draft.task.reference)
            return 0

    seen = []
    for oracle in (False, True):
        ctrlkit.run(
            "lead", documents=[{"document": ARTICLE, "reference": "Secret."}], reward=ReferenceRecorder(), oracle=oracle
        )
    assert seen == [None, "Secret."]


def test_targets_are_measured_after_finish():
    class PaddingPolicy(LetterPolicy):
        def finish(self, drafts):
            drafts[0].sentences = (Sentence("One two three."),)
            return drafts

    assert Driver(PaddingPolicy(), Follow(), InverseDeviation()).run([build_task(length=9)])[0].summary.measures == {
        "length": 3
    }


def test_aggregators_compute_their_formulas():
    values = [0.25, 1.0]
    assert [kind().combine(values) for kind in (Sum, Product, Weighted, Geometric, Min)] == [
        1.25,
        0.25,
        0.625,
        0.5,
        0.25,
    ]
    assert Weighted(weights=[3, 1]).combine(values) == pytest.approx(0.4375)
    assert Weighted(decay=math.log(2)).combine(values) == pytest.approx(0.75)


@given(st.lists(st.floats(0, 1), min_size=1, max_size=8))
def test_means_are_ordered(values):
    assert Min().combine(values) - 1e-9 <= Geometric().combine(values) <= Weighted().combine(values) + 1e-9


def test_scope_wrappers_compute_their_formulas():
    class SquaredLength(Reward):
        def score(self, draft):
            return len(draft.text) ** 2

    first, second = build_draft("Ab."), build_draft("Ab. Cde.")
    second.parent, second.final = first, True
    assert PerSentence(SquaredLength())([second]) == [9 + 16]
    assert OnStop(SquaredLength())([first, second]) == [0, 64]
    assert AlongPath(SquaredLength(), Weighted(decay=math.log(2)))([second]) == [pytest.approx((4.5 + 64) / 1.5)]


def test_inverse_deviation_and_each_target_compute_their_formulas():
    draft = build_draft("The library zebra reopens.", length=8, extractiveness=56)
    assert InverseDeviation(alpha=3, epsilon=1)([draft]) == [3 / ((4 + 6) / 2 + 1)]
    assert EachTarget(Min())([draft]) == [pytest.approx(1 / 3)]


def test_mcts_goes_deep_along_a_path_that_keeps_improving():
    nodes = run_search(MCTS(3), {"a": 0.3, "ab": 0.6, "abc": 1}, budget=9).tree.nodes
    assert [node.draft.state for node in nodes[-3:]] == ["aba", "abb", "abc"]


def test_alignment_with_a_threshold_can_be_met():
    @attrs.define
    class Early(Alignment):
        def measure(self, draft):
            return draft.state.count("b") / 3

    def search_with_options(**options):
        task = make_task(Recipe(attributes={"early": Early(**options)}), Record("t", ARTICLE, targets={"early": "b"}))
        (finished,) = Driver(LetterPolicy(), Greedy(), task.goals["early"].attribute).run([task])
        return finished.summary.text, task.goals["early"].target.met(finished.summary.measures["early"])

    assert (search_with_options(), search_with_options(threshold=0.6)) == (("bbb", None), ("bb", True))


class WideLetterPolicy(LetterPolicy):
    def __init__(self, letters):
        super().__init__()
        self.letters = letters

    def actions(self, drafts):
        return [dict.fromkeys(self.letters, 1 / len(self.letters)) if len(d.state) < 5 else {} for d in drafts]


@attrs.define
class NoisyProgress(Reward):
    """A revision helps a little on average, as PACO's do."""

    seed: int

    def score(self, draft):
        steps = (random.Random(f"{self.seed}{draft.state[:end]}") for end in range(1, len(draft.state) + 1))
        return 0.3 + sum(step.uniform(-0.05, 0.1) for step in steps)


def test_mcts_goes_deep_on_pacos_budget_when_revisions_help():
    searches = (
        Driver(WideLetterPolicy("abcde"), MCTS(5), NoisyProgress(seed), 25).run([build_task()])[0] for seed in range(40)
    )
    assert sum(max(node.depth for node in finished.tree.nodes) >= 4 for finished in searches) >= 30


def test_searches_with_different_veto_check_counts_generate_in_one_batch():
    class RepeatedCheckSearcher(Searcher):
        async def search(self, tree):
            node = tree.root
            while node.actions:
                for _ in range(len(tree.task.document.text) % 3):
                    await VetoCheckRequest([node])
                (node,) = await tree.grow([(node, "a")])
            return node

    policy = LetterPolicy()
    Driver(policy, RepeatedCheckSearcher()).run([build_task("One."), build_task("Four."), build_task("Seven.")])
    assert [len(batch) for batch in policy.batches] == [3, 3, 3]

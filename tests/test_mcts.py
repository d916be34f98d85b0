import math

import attrs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ctrlkit
from ctrlkit import Draft, Policy, Reward, Sentence, Veto
from ctrlkit.toolkit import Driver
from ctrlkit_plugins.searchers.mcts import MCTS, compute_exploration_bonus, compute_puct_constant
from support import build_task


@attrs.define
class AppendLetter(Policy):
    """Each action appends a letter to the state, which is therefore the draft's path."""

    priors: dict
    depth: int = 3
    is_partial: bool = False
    merges_permutations: bool = False

    def start(self, tasks):
        return [self._build_draft(task, "") for task in tasks]

    def actions(self, drafts):
        return [self.priors if len(draft.state) < self.depth else {} for draft in drafts]

    def apply(self, moves):
        return [self._build_draft(move.draft.task, move.draft.state + move.action) for move in moves]

    def repairs(self, draft):
        return {"r": 1.0}

    def _build_draft(self, task, path):
        key = "".join(sorted(path)) if self.merges_permutations else None
        return Draft(task, (Sentence(path or "root"),), self.is_partial, state=path, key=key)


@attrs.define
class LookupReward(Reward):
    values: dict

    def score(self, draft):
        return self.values.get(draft.state, 0.0)


def run_search(searcher, policy, reward, budget=None):
    return Driver(policy, searcher, reward, budget).run([build_task()])[0]


def list_paths(search):
    return [node.draft.state for node in search.tree.nodes[1:]]


def build_uniform_policy(letters, **options):
    return AppendLetter(dict.fromkeys(letters, 1 / len(letters)), **options)


def run_paper_search(**options):
    """Run the searcher and the path reward of `paco-paper` on a binary tree with fixed local rewards."""
    recipe = ctrlkit.load("paco-paper")
    local_reward = LookupReward({"": 0.2, "a": 0.6, "b": 0.4, "aa": 0.1, "ab": 0.5, "ba": 0.9, "aba": 0.85})
    searcher = attrs.evolve(recipe.searcher, width=2, final_reward=local_reward, **options)
    return run_search(searcher, build_uniform_policy("ab"), attrs.evolve(recipe.reward, reward=local_reward))


def test_paper_search_matches_a_worked_example():
    # A step back weighs exp(-0.5) = 0.6065, so V(a) = (0.6 + 0.6065 * 0.2) / 1.6065. U = 1.25 * 0.5 * sqrt(N(s)) / (1 + N).
    # 1. Expand the root.
    # 2. N(s) = 2. a: 0.449 + 0.442 beats b: 0.325 + 0.442. Then Q(a) = (0.449 + 0.272 + 0.475) / 3 = 0.399.
    # 3. N(s) = 4. b: 0.325 + 0.625 beats a: 0.399 + 0.313. Then Q(b) = (0.325 + 0.616 + 0.160) / 3 = 0.367.
    # 4. N(s) = 6. U is equal, so a wins by its mean although b has the best leaf. Below it, ab beats aa.
    search = run_paper_search(simulations=4)
    nodes = {node.draft.state: node for node in search.tree.nodes}
    assert list_paths(search) == ["a", "b", "aa", "ab", "ba", "bb", "aba", "abb"]
    expected_values = [0.2, 0.449, 0.325, 0.272, 0.475, 0.616, 0.160, 0.646, 0.259]
    assert [node.value for node in nodes.values()] == pytest.approx(expected_values, abs=1e-3)
    assert [node.visits for node in nodes.values()] == [9, 5, 3, 1, 3, 1, 1, 1, 1]
    # aba has the highest path value and a the most visits, but ba has the highest local reward.
    assert search.chosen is nodes["ba"]


@pytest.mark.parametrize(("c_init", "expected_path"), [(0.29, "abb"), (0.30, "bb")])
def test_paper_selection_changes_at_the_worked_exploration_constant(c_init, expected_path):
    # In the third simulation, 0.3987 + c * 0.5 * 2 / 4 equals 0.3245 + c * 0.5 * 2 / 2 at c = 0.297.
    assert list_paths(run_paper_search(simulations=3, c_init=c_init))[-1] == expected_path


def test_max_backup_follows_the_best_leaf_instead_of_the_best_mean():
    assert list_paths(run_paper_search(simulations=4, backup="max"))[-2:] == ["baa", "bab"]


def test_puct_formulas_match_worked_values():
    assert compute_puct_constant(9, 1.25, 10) == pytest.approx(1.25 + math.log(2))
    assert compute_exploration_bonus(0.2, 3, 16, 1.5) == pytest.approx(0.3)


@pytest.mark.parametrize(("c_init", "expected_path"), [(1.1, "ab"), (1.2, "bb")])
def test_samples_of_one_action_share_its_prior(c_init, expected_path):
    # The root has two samples of a and one of b. 1 + c * 0.25 * sqrt(2) / 2 equals 0.8 + c * 0.5 * sqrt(2) / 2 at 1.13.
    reward = LookupReward({"a": 1.0, "b": 0.8})
    assert list_paths(run_search(MCTS(3, c_init=c_init), build_uniform_policy("ab"), reward, 4))[-1] == expected_path


@settings(derandomize=True, max_examples=40, deadline=None)
@given(
    weights=st.lists(st.integers(1, 50), min_size=1, max_size=5),
    width=st.integers(1, 4),
    backup=st.sampled_from(["best_child", "each_child", "max"]),
    is_partial=st.booleans(),
    values=st.dictionaries(st.text("abcde", max_size=2), st.floats(-5, 5)),
)
def test_search_reaches_every_action_of_every_node(weights, width, backup, is_partial, values):
    priors = {letter: weight / sum(weights) for letter, weight in zip("abcde", weights, strict=False)}
    searcher = MCTS(width, simulations=10**6, backup=backup)
    search = run_search(searcher, AppendLetter(priors, 2, is_partial), LookupReward(values))
    assert set(list_paths(search)) == {*priors, *(first + second for first in priors for second in priors)}


def test_untried_action_competes_with_children_before_their_subtrees_are_exhausted():
    reward = LookupReward({"": 0.5, "g": 1.0})
    assert run_search(MCTS(3), build_uniform_policy("abcdefg", depth=9), reward, 7).chosen.draft.state == "g"


def test_least_used_actions_are_expanded_first():
    search = run_search(MCTS(5), build_uniform_policy("abcdefg"), LookupReward({"a": 1.0}), 10)
    assert list_paths(search) == [*"abcde", "af", "ag", "aa", "ab", "ac"]


def test_search_ends_when_merged_nodes_are_exhausted():
    policy = build_uniform_policy("abc", merges_permutations=True)
    assert len(list_paths(run_search(MCTS(2, simulations=10**6), policy, LookupReward({})))) == 3 + 6 + 10


def test_resampling_returns_to_the_best_node_in_proportion_to_the_priors():
    searcher = MCTS(1, c_init=0, widening="resample", backup="max")
    search = run_search(searcher, AppendLetter({"a": 0.7, "b": 0.3}), LookupReward({"a": 1.0}), 11)
    assert list_paths(search)[0] == "a"
    assert sorted(list_paths(search)[1:]) == ["aa"] * 7 + ["ab"] * 3


def test_resampling_with_exploration_leaves_a_local_maximum():
    reward, policy = LookupReward({"a": 0.6, "b": 0.5, "ba": 1.0}), build_uniform_policy("ab")
    searchers = [MCTS(2, c_init=c_init, widening="resample", backup="max") for c_init in (0, 1)]
    assert [run_search(searcher, policy, reward, 20).chosen.draft.state for searcher in searchers] == ["a", "ba"]


def test_rollout_repairs_a_vetoed_partial_draft():
    class VetoFirstLetter(LookupReward):
        def veto(self, draft):
            return Veto("the path is 'a'") if draft.state == "a" else None

    search = run_search(MCTS(1), build_uniform_policy("a", depth=2, is_partial=True), VetoFirstLetter({}))
    assert (list_paths(search), search.chosen.draft.state) == (["a", "ar"], "ar")

"""The job scheduler, explicit repairs, and the types of errors and result sentences."""

import json
import pickle
from concurrent.futures import Future

import pytest
from hypothesis import given
from hypothesis import strategies as st

import ctrlkit
from ctrlkit import Draft, Policy, Reward, Searcher, Sentence, Veto
from ctrlkit.base.concurrency import Priority, call_batched, map_concurrently
from ctrlkit.toolkit import Driver, Scheduler, result_of
from ctrlkit_plugins.searchers.beam import Greedy
from ctrlkit_plugins.searchers.follow import Follow
from ctrlkit_plugins.searchers.sample import Sample
from support import ARTICLE, build_task


@given(st.lists(st.lists(st.sampled_from(Priority), max_size=4), max_size=6), st.integers(1, 4), st.booleans())
def test_each_job_gets_its_own_outputs_in_input_order(plans, max_concurrency, is_batching):
    batch_sizes = [0]

    def negate(values):
        batch_sizes.append(len(values))
        return [-value for value in values]

    def run_plan(index):
        return [call_batched(negate, [10 * index + step], priority) for step, priority in enumerate(plans[index])]

    outputs = list(map_concurrently(run_plan, range(len(plans)), max_concurrency, is_batching=is_batching))
    assert outputs == [[[-10 * index - step] for step in range(len(plan))] for index, plan in enumerate(plans)]
    assert max(batch_sizes) <= (max_concurrency if is_batching else 1)


@pytest.mark.parametrize(("is_continuous", "expected"), [(False, ["b", "AB"]), (True, ["A", "b", "B"])])
def test_deferred_batch_waits_for_generation_unless_jobs_keep_arriving(is_continuous, expected):
    batches, scheduler = [], Scheduler(is_continuous=is_continuous)

    def record_batch(items):
        batches.append("".join(items))
        return items

    scheduler.submit_job(lambda: call_batched(record_batch, "A", Priority.DEFERRED))
    job = scheduler.submit_job(
        lambda: (
            call_batched(record_batch, "b", Priority.GENERATION),
            call_batched(record_batch, "B", Priority.DEFERRED),
        )
    )
    while not job.future.done():
        scheduler.run_step()
    assert batches == expected


def test_error_cancels_the_awaited_futures_and_keeps_finished_results():
    pending, results = Future(), []

    def run_item(item):
        return result_of(pending) if item == "waits" else 1 / item

    with pytest.raises(ZeroDivisionError):
        for result in map_concurrently(run_item, ["waits", 2, 0], 3):
            results.append(result)
    assert (results, pending.cancelled()) == ([0.5], True)


class Repairable(Policy):
    """Its first sentence is vetoed. The repair replaces it, and the summary then ends."""

    def __init__(self):
        self.applied = []

    def start(self, tasks):
        return [Draft(task, (Sentence("Wrong."),), partial=True) for task in tasks]

    def actions(self, drafts):
        return [{"continue": 1.0} if draft.partial else {} for draft in drafts]

    def repairs(self, draft):
        return {"replace": 1.0}

    def apply(self, moves):
        self.applied += [move.action for move in moves]
        return [Draft(move.draft.task, (Sentence("Right."),)) for move in moves]


class RejectWrong(Reward):
    def veto(self, draft):
        return Veto("it is wrong") if draft.text == "Wrong." else None


class BestFirst(Searcher):
    """It never calls `vet`."""

    async def search(self, tree):
        frontier = [tree.root]
        while frontier:
            node = frontier.pop()
            frontier += await tree.grow((node, action) for action in node.actions)
        return tree.best()


def test_grow_returns_a_vetoed_parent_and_applies_nothing():
    class OneStep(Searcher):
        async def search(self, tree):
            steps.append((await tree.grow([(tree.root, "continue")]) == [tree.root], tree.root.actions))
            return tree.root

    steps, policy = [], Repairable()
    (search,) = Driver(policy, OneStep(), checks=[RejectWrong()]).run([build_task()])
    assert (steps, policy.applied, type(search.error)) == ([(True, {"replace": 1.0})], [], ctrlkit.NoSummaryError)


@pytest.mark.parametrize("searcher", [Follow(), Greedy(), Sample(), BestFirst()], ids=lambda searcher: searcher.name)
def test_searcher_repairs_a_vetoed_draft(searcher):
    (search,) = Driver(policy := Repairable(), searcher, checks=[RejectWrong()]).run([build_task()])
    assert (search.summary.text, policy.applied) == ("Right.", ["replace"])


class RejectAll(Reward):
    def veto(self, draft):
        return Veto("it is rejected")


class Raising(Reward):
    def score(self, draft):
        raise KeyError("missing")


@pytest.mark.parametrize(
    ("text", "settings", "targets", "expected"),
    [
        (" ", {}, {}, ctrlkit.InputError),
        (ARTICLE, {}, {"length": "tiny"}, ctrlkit.TargetError),
        (ARTICLE, {}, {"speakers": {"Ann": "Bo"}}, ctrlkit.TargetError),
        (ARTICLE, {"checks": [RejectAll()]}, {}, ctrlkit.NoSummaryError),
        (ARTICLE, {"reward": Raising()}, {}, ctrlkit.ComponentError),
    ],
    ids=["empty", "target", "speakers", "vetoed", "raised"],
)
def test_summarize_raises_a_distinct_subclass_of_document_error(text, settings, targets, expected):
    with pytest.raises(ctrlkit.DocumentError) as raised:
        ctrlkit.summarize(text, recipe=ctrlkit.load("lead", **settings), **targets)
    assert raised.type is expected


def test_result_sentence_is_a_dict_with_typed_attributes():
    result = ctrlkit.summarize("It rained all day.", recipe="fast")
    for copy in (result, pickle.loads(pickle.dumps(result)), ctrlkit.Result(**json.loads(result.json()))):
        (sentence,) = copy.sentences
        assert sentence == {
            "text": "It rained all day.",
            "span": [0, 18],
            "spans": [[0, 18]],
            "quotes": ["It rained all day."],
            "support": 1.0,
        }
        assert (sentence.text, sentence.span, sentence.time, sentence.is_item) == (
            sentence["text"],
            [0, 18],
            None,
            False,
        )

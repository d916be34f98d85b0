"""Contract checks to run on your own hooks. Each raises an AssertionError that states the violated requirement.

    def test_my_reward():
        ctrlkit.testing.check_reward(MyReward())

Each check takes a `timeout` in seconds. With None it has no limit and runs in the calling thread, as a debugger needs.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ctrlkit.attribute import Attribute
from ctrlkit.base.document import Sentence
from ctrlkit.base.errors import DocumentError
from ctrlkit.draft import Draft, Goal, Task
from ctrlkit.driver import Driver, Search
from ctrlkit.hooks import Aggregator, Policy, Reward, Searcher
from ctrlkit.kinds.ranker import Ranker
from ctrlkit.kinds.reader import Record
from ctrlkit.recipes.recipe import Recipe
from ctrlkit.testing.fixtures import (
    DOCUMENTS,
    BrevityReward,
    ExtractivePolicy,
    GreedyDescent,
    build_drafts,
    build_tasks,
)
from ctrlkit.testing.time_limit import run_with_timeout

TIMEOUT_SECONDS, MODEL_TIMEOUT_SECONDS = 20.0, 300.0
"""The second default is for kinds of hook that may load a model."""
CANDIDATE_TOKENS = (" the", " June", "s", ".", ",000", "\n", "")
BATCH_TOLERANCE, ROUNDING_TOLERANCE = 1e-3, 1e-6


def _assert_requirement(condition: object, requirement: str) -> None:
    if not condition:
        raise AssertionError(requirement)


def _check_scores(reward: Reward, make_tasks: Callable[[], list[Task]]) -> None:
    try:
        batched_scores = reward(build_drafts(make_tasks()))
        single_scores = [reward([draft])[0] for draft in build_drafts(make_tasks())]
    except DocumentError as error:
        raise AssertionError(f"a reward must give any draft a finite score, even an empty one, but {error}") from error
    for batched_score, single_score in zip(batched_scores, single_scores, strict=True):
        _assert_requirement(
            math.isclose(batched_score, single_score, rel_tol=BATCH_TOLERANCE, abs_tol=BATCH_TOLERANCE),
            "a draft's score must be deterministic, and independent of its batch",
        )
    is_in_range = all(-ROUNDING_TOLERANCE <= score <= 1 + ROUNDING_TOLERANCE for score in batched_scores)
    _assert_requirement(
        is_in_range or not reward.normalized, "scores must be from 0 to 1, unless `normalized` is False"
    )


def check_reward(
    reward: Reward, targets: Mapping[str, Any] | None = None, *, timeout: float | None = MODEL_TIMEOUT_SECONDS
) -> None:
    """Check that scores are finite, in range and independent of the batch, on tasks that have `targets`."""

    def make_tasks() -> list[Task]:
        tasks = build_tasks(targets)
        if any(isinstance(part, Reward) and part.needs_reference for part in reward.parts()):
            for task in tasks:
                task.reference = task.document.sentences[0].text
        return tasks

    run_with_timeout(lambda: _check_scores(reward, make_tasks), timeout)


def check_attribute(
    attribute: Attribute,
    asked: object,
    documents: Sequence[str] = DOCUMENTS,
    *,
    timeout: float | None = MODEL_TIMEOUT_SECONDS,
) -> None:
    """Check an attribute as a reward, and its `instruction`, `relevance` and `steer`.

    Args:
        asked: A target value that a user might give for `documents`.
    """

    def make_tasks() -> list[Task]:
        tasks = [Task(str(index), Recipe().document(Record(index, text))) for index, text in enumerate(documents)]
        for task in tasks:
            task.goals[attribute.name] = Goal(attribute, attribute.fit(attribute.parse(asked), task.document), asked)
        return tasks

    def run_check() -> None:
        _check_scores(attribute, make_tasks)
        drafts = build_drafts(make_tasks())
        for draft, value in zip(drafts, attribute.values(drafts), strict=True):
            target = draft.task.goals[attribute.name].target
            for instruction in (attribute.instruction(target), attribute.instruction(target, value)):
                _assert_requirement(
                    isinstance(instruction, str) and instruction.strip(), "instruction must be a non-empty string"
                )
            _check_guidance(attribute, draft)

    run_with_timeout(run_check, timeout)


def _check_guidance(attribute: Attribute, draft: Draft) -> None:
    try:
        relevance = attribute.relevance(draft.task)
    except DocumentError:  # The contract allows this if no sentence is relevant.
        relevance = None
    _assert_requirement(
        relevance is None
        or (len(relevance) == len(draft.task.document.sentences) and all(0 <= score <= 1 for score in relevance)),
        "relevance must be a number from 0 to 1 for each sentence of the document",
    )
    for prefix in ("", "The town", "It cost 12"):
        partial_draft = Draft(draft.task, (*draft.sentences, Sentence(prefix)), partial=True)
        biases = attribute.steer(partial_draft, CANDIDATE_TOKENS)
        _assert_requirement(
            biases is None or len(biases) == len(CANDIDATE_TOKENS), "steer must return a bias for each piece"
        )


def check_ranker(ranker: Ranker, *, timeout: float | None = MODEL_TIMEOUT_SECONDS) -> None:
    """Check that each sentence gets a deterministic, finite, non-negative score."""

    def run_check() -> None:
        for task in build_tasks():
            scores = list(ranker.rank(task))
            _assert_requirement(
                len(scores) == len(task.document.sentences), "rank must return a score for each sentence"
            )
            _assert_requirement(
                all(0 <= score < math.inf for score in scores), "scores must be finite and non-negative"
            )
            _assert_requirement(scores == list(ranker.rank(task)), "rank must be deterministic")

    run_with_timeout(run_check, timeout)


def check_aggregator(aggregator: Aggregator, count: int = 3, *, timeout: float | None = TIMEOUT_SECONDS) -> None:
    """Check that `combine` is pure, finite and non-decreasing, on `count` values."""

    def run_check() -> None:
        values = [(index + 1) / (count + 2) for index in range(count)]
        result = aggregator.combine(argument := list(values))
        _assert_requirement(argument == values, "combine must not modify its values")
        _assert_requirement(result == aggregator.combine(values), "combine must be deterministic")
        for inputs in (values, [0.0] * count, [1.0] * count):
            _assert_requirement(math.isfinite(aggregator.combine(inputs)), f"combine({inputs}) must be finite")
        for index, value in enumerate(values):
            increased_result = aggregator.combine([*values[:index], (value + 1) / 2, *values[index + 1 :]])
            _assert_requirement(
                increased_result >= result - ROUNDING_TOLERANCE, "a higher value must never lower the result"
            )

    run_with_timeout(run_check, timeout)


def _run_searches(driver: Driver, tasks: Sequence[Task]) -> list[Search]:
    searches = driver.run(tasks)
    for search in searches:
        _assert_requirement(not search.error, f"the search must end without an error, but {search.error}")
    return searches


def check_policy(
    policy: Policy,
    targets: Mapping[str, Any] | None = None,
    *,
    timeout: float | None = MODEL_TIMEOUT_SECONDS,
    max_nodes: int = 100,
) -> None:
    """Check that following the highest priors gives a deterministic summary, within `max_nodes` drafts."""

    def run_check() -> None:
        driver = Driver(policy, GreedyDescent(max_nodes))
        for search, task in zip(_run_searches(driver, build_tasks(targets)), build_tasks(targets), strict=True):
            assert search.tree and search.chosen and search.summary
            for node in search.tree.nodes:
                _assert_requirement(
                    node.draft.task is search.task, "drafts must be in the order of their tasks or moves"
                )
                priors = node.actions.values()
                _assert_requirement(
                    not priors or (min(priors) >= 0 and math.isclose(sum(priors), 1, abs_tol=BATCH_TOLERANCE)),
                    "priors must be non-negative and sum to 1",
                )
            _assert_requirement(
                search.chosen.draft.final, f"the highest priors must reach a final draft within {max_nodes=}"
            )
            _assert_requirement(search.summary.text.strip(), "the final draft must have a sentence")
            single_summary = _run_searches(driver, [task])[0].summary
            _assert_requirement(
                single_summary and single_summary.text == search.summary.text,
                "a summary must depend only on its task and move.seed, and not on its batch",
            )

    run_with_timeout(run_check, timeout)


def check_searcher(searcher: Searcher, *, timeout: float | None = TIMEOUT_SECONDS, max_nodes: int = 10_000) -> None:
    """Check that a search ends, with and without a budget, and returns a deterministic node of its tree.

    Args:
        max_nodes: The maximum size of each tree. The test policy has 171 distinct drafts.
    """

    def run_check() -> None:
        for budget in (None, 2):
            driver = Driver(ExtractivePolicy(max_nodes), searcher, BrevityReward(), budget)
            for search, task in zip(_run_searches(driver, build_tasks()), build_tasks(), strict=True):
                assert search.tree and search.chosen
                _assert_requirement(search.chosen in search.tree.nodes, "search must return a node of its own tree")
                _assert_requirement(
                    budget or not search.chosen.draft.partial, "with no budget, search must return a whole summary"
                )
                single_node = _run_searches(driver, [task])[0].chosen
                _assert_requirement(
                    single_node and single_node.draft.text == search.chosen.draft.text,
                    "all randomness in a search must come from tree.random",
                )

    run_with_timeout(run_check, timeout)

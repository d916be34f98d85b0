"""Runs a searcher on each task, as jobs whose hook calls are batched across siblings and documents."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import cached_property, partial
from itertools import takewhile

import attrs

from ctrlkit.base.concurrency import BatchError, Priority, call_batched, emit_event, map_concurrently
from ctrlkit.base.errors import DocumentError, NoSummaryError, TargetError, blame
from ctrlkit.base.progress import SentencesEvent
from ctrlkit.draft import Draft, Move, Task, Veto, measure
from ctrlkit.hooks import Policy, Reward, Searcher
from ctrlkit.tree import ExpansionRequest, Node, Tree, VetoCheckRequest


@attrs.define(eq=False)
class Search:
    """One task's search. It ends with a `summary` or an `error`."""

    task: Task
    tree: Tree | None = None
    chosen: Node | None = None
    summary: Draft | None = None
    error: DocumentError | None = None


def run_batch_isolating_errors[In, Out](
    task: Task,
    process_batch: Callable[[list[In]], Sequence[Out]],
    items: Sequence[In],
    priority: Priority = Priority.IMMEDIATE,
) -> list[Out]:
    """Process the `items` of `task` in one batch with those of other jobs. If it fails, retry them separately.

    Raises:
        DocumentError: `process_batch` fails on these items alone.
    """
    saved_usage = attrs.evolve(task.usage)
    try:
        return call_batched(process_batch, items, priority)
    except BatchError:
        task.usage = saved_usage
    return list(process_batch(list(items)))


@attrs.frozen
class Driver:
    """Runs a searcher on each task, and batches their calls to the policy and the rewards.

    Args:
        reward: Gives each node its value. Without one, every value is 0.
        budget: The maximum number of generations for each task, or None for no limit.
        checks: Rewards that veto and annotate drafts, and do not affect node values.
    """

    policy: Policy
    searcher: Searcher
    reward: Reward | None = None
    budget: int | None = None
    checks: Sequence[Reward] = ()

    def run(self, tasks: Sequence[Task]) -> list[Search]:
        """Run `run_task` on all `tasks` as one batch."""
        return list(map_concurrently(self.run_task, tasks, len(tasks)))

    def search(self, tasks: Sequence[Task]) -> list[Search]:
        """Return a search for each task, with `chosen` or `error` set. Unlike `run`, it leaves `summary` unset."""
        return list(map_concurrently(partial(self.run_task, should_finish=False), tasks, len(tasks)))

    def run_task(self, task: Task, *, should_finish: bool = True) -> Search:
        """Search, then finish and measure the chosen draft. A `DocumentError` is returned as `Search.error`."""
        task.budget, search = self.budget, Search(task)
        try:
            (root,) = run_batch_isolating_errors(task, self._build_root_nodes, [task])
            root.seed = task.seed
            search.tree = Tree(root, self.policy.cost)
            search.chosen = self._drive_searcher(search.tree)
            if should_finish:
                drafts = [search.chosen.draft]
                (search.summary,) = run_batch_isolating_errors(task, self._finish_drafts, drafts, Priority.DEFERRED)
        except DocumentError as error:
            search.error = error
        return search

    def _drive_searcher(self, tree: Tree) -> Node:
        """Respond to each request that the searcher's coroutine awaits, until it returns a node."""
        with closing(self._run_searcher(tree)) as coroutine:
            try:
                request = coroutine.send(None)
                while True:
                    if isinstance(request, ExpansionRequest):
                        request = coroutine.send(self._expand_nodes(tree, request))
                    elif isinstance(request, VetoCheckRequest):
                        nodes = run_batch_isolating_errors(tree.task, self._check_vetoes, request.nodes)
                        request = coroutine.send(nodes)
                    else:
                        request = coroutine.throw(TypeError("a searcher may await nothing but tree.grow and tree.vet"))
            except StopIteration as stop:
                chosen: Node = stop.value
                return chosen

    def _expand_nodes(self, tree: Tree, request: ExpansionRequest) -> list[Node]:
        _emit_accepted_sentences(request.parents)
        # Generation waits for all other calls. Otherwise searches would desynchronize and decode in batches of one.
        needs_generation = any(self.policy.cost(move.action) for move in request.moves)
        priority = Priority.GENERATION if needs_generation else Priority.IMMEDIATE
        nodes = run_batch_isolating_errors(tree.task, self._apply_moves, request.moves, priority)
        for node, parent, move in zip(nodes, request.parents, request.moves, strict=True):
            node.parent, node.depth, node.seed = parent, parent.depth + 1, move.seed
        return [tree.add(node) for node in nodes]

    async def _run_searcher(self, tree: Tree) -> Node:
        with blame(self.searcher):
            node = await self.searcher.search(tree)
            if not isinstance(node, Node):
                raise TypeError(f"search must return a node of the tree, not {node!r}")
        while not await tree.vet([node]):
            if (other := tree.best()).draft.veto or not other.draft.sentences:
                raise NoSummaryError(f"no draft passed the checks: {node.draft.veto and node.draft.veto.reason}")
            node = other
        if not node.draft.sentences and (vetoes := [other.draft.veto for other in tree.nodes if other.draft.veto]):
            raise NoSummaryError(
                f"no draft passed the checks: {Counter(v.reason for v in vetoes).most_common(1)[0][0]}"
            )
        return node

    def _build_root_nodes(self, tasks: list[Task]) -> list[Node]:
        for name, (attribute, target, _) in (goal for task in tasks for goal in task.goals.items()):
            if (form := attribute.form(target)) and not self.policy.writes(form):
                raise TargetError(f"targets.{name}: the policy '{self.policy.name}' does not write {form}")
        with blame(self.policy):
            drafts = _validate_drafts(self.policy.start(tasks), len(tasks))
        return self._build_scored_nodes(drafts)

    def _apply_moves(self, moves: list[Move]) -> list[Node]:
        with blame(self.policy):
            drafts = _validate_drafts(self.policy.apply(moves), len(moves))
            for draft, move in zip(drafts, moves, strict=True):
                if draft is move.draft:
                    raise ValueError("apply must return new drafts")
                draft.parent, draft.action, draft.prior = move.draft, move.action, move.prior
                draft.first_choice = move.first_choice
        # `Tree.add` replaces a node with the first that has its key, so later ones are not scored.
        first_by_key: dict[object, Draft] = {}
        unique = [d for d in drafts if d.key is None or first_by_key.setdefault((d.task, d.key), d) is d]
        nodes = dict(zip(unique, self._build_scored_nodes(unique), strict=True))
        return [nodes.get(draft) or Node(draft, 0.0, {}) for draft in drafts]

    def _build_scored_nodes(self, drafts: list[Draft]) -> list[Node]:
        with blame(self.policy):
            actions = self.policy.actions(drafts)
            for draft, choices in zip(drafts, actions, strict=True):
                draft.final = not choices
                draft.partial = draft.partial and not draft.final
        values = self.reward(drafts) if self.reward else [0.0] * len(drafts)
        nodes = list(map(Node, drafts, values, actions))
        # The veto check of a partial draft is deferred until the searcher selects it. Most are never selected.
        defers_vetoes = bool(self._veto_rewards)
        self._check_vetoes([node for node in nodes if not (defers_vetoes and node.draft.partial) or node.draft.veto])
        return nodes

    @cached_property
    def _rewards(self) -> list[Reward]:
        parts = (part for reward in filter(None, [self.reward, *self.checks]) for part in reward.parts())
        return [part for part in parts if isinstance(part, Reward)]

    @cached_property
    def _veto_rewards(self) -> list[Reward]:
        return [reward for reward in self._rewards if reward.may_veto]

    def _check_vetoes(self, nodes: list[Node]) -> list[Node]:
        for reward in self._veto_rewards:
            if drafts := [node.draft for node in nodes if node.draft.sentences and not node.draft.veto]:
                with blame(reward):
                    for draft, veto in zip(drafts, reward.veto_batch(drafts), strict=True):
                        if not isinstance(veto, Veto | None):
                            raise TypeError(f"veto must return a Veto or None, not {veto!r}")
                        draft.veto = veto
        with blame(self.policy):
            for node in nodes:
                node.vetted = True
                if node.draft.veto:
                    node.actions = self.policy.repairs(node.draft)
        return nodes

    def _finish_drafts(self, drafts: list[Draft]) -> list[Draft]:
        with blame(self.policy):
            finished = _validate_drafts(self.policy.finish(drafts), len(drafts))
        for reward in self._rewards:
            with blame(reward):
                finished = _validate_drafts(reward.annotate(finished), len(drafts))
        # `evolve` resets `measures`, so a draft that `finish` mutated is measured again.
        summaries = [attrs.evolve(d, sentences=d.arranged, partial=False) for d in map(_apply_late_goals, finished)]
        measure(summaries)
        return summaries


def _apply_late_goals(summary: Draft) -> Draft:
    summary = attrs.evolve(summary, sentences=summary.arranged)
    summary.task.goals |= summary.task.late_goals
    for attribute, *_ in summary.task.late_goals.values():
        with blame(attribute):
            summary = attribute.finish(summary)
    return summary


def _validate_drafts(drafts: Sequence[Draft], expected_count: int) -> list[Draft]:
    if len(drafts) != expected_count or not all(isinstance(draft, Draft) for draft in drafts):
        raise TypeError(f"expected {expected_count} drafts, one for each item of the batch")
    return list(drafts)


def _emit_accepted_sentences(parents: list[Node]) -> None:
    """Report the leading sentences that all `parents` share, if they are partial drafts that passed the checks."""
    if all(node.draft.partial and not node.draft.veto for node in parents):
        columns = zip(*(node.draft.sentences for node in dict.fromkeys(parents)), strict=False)
        shared = takewhile(lambda column: all(sentence is column[0] for sentence in column), columns)
        emit_event(SentencesEvent(tuple(column[0] for column in shared)))

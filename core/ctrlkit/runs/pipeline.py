"""From records to results: resolve the targets, search, measure, evaluate."""

import hashlib
import json
import time
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import attrs

from ctrlkit.attribute import Attribute
from ctrlkit.base.concurrency import Priority, map_concurrently
from ctrlkit.base.console import escape_markdown, has_markdown_syntax
from ctrlkit.base.document import Sentence, render_markdown
from ctrlkit.base.errors import DocumentError, InputError, NoSummaryError, TargetError, UsageError, blame
from ctrlkit.draft import Draft, Goal, Task, derive_seed
from ctrlkit.driver import Driver, Search, run_batch_isolating_errors
from ctrlkit.hooks import require_finite
from ctrlkit.kinds.backbone import Backbone
from ctrlkit.kinds.reader import Record
from ctrlkit.kinds.result import Result, serialize_sentence, serialize_tree
from ctrlkit.recipes.recipe import FROM_REFERENCE, Recipe
from ctrlkit.runs.redaction import Redactor
from ctrlkit.runs.speakers import RenamedDocument, rename_speakers, resolve_speaker_labels, restore_offsets
from ctrlkit.runs.trace import serialize_search

MAX_DOCUMENT_CHARACTERS = 10_000_000
FINGERPRINT_BYTES = 8
MEASURE_DECIMALS, SCORE_DECIMALS = 4, 5


def compute_fingerprint(record: Record) -> str:
    parts: list[object] = [record.document, record.reference, record.targets]
    speakers = [request.speakers for request in (record, *record.members)]
    # Appended only if given, so that a stored row without `speakers` keeps its fingerprint.
    parts += [[sorted(map(repr, names.items())) for names in speakers]] if any(speakers) else []
    content = json.dumps(parts, sort_keys=True, default=str)
    return hashlib.blake2b(content.encode(), digest_size=FINGERPRINT_BYTES).hexdigest()


def make_task(recipe: Recipe, record: Record, *, is_only_document: bool = False) -> Task:
    """Parse a record's document and targets.

    Args:
        is_only_document: Whether every label in the recipe's `speakers` must occur in this document.

    Raises:
        InputError: The record is unreadable, empty or too long.
        TargetError: A target or a speaker's name is invalid for this document.
    """
    if record.error is not None:
        raise InputError(record.error)
    if len(record.document) > MAX_DOCUMENT_CHARACTERS:
        raise InputError(f"the document is longer than the limit of {MAX_DOCUMENT_CHARACTERS:,} characters")
    document = recipe.document(record)
    if not document.word_count:
        raise InputError("the document is empty")
    document = rename_speakers(document, record, recipe.speakers, strict=is_only_document)
    reference = record.reference if record.reference and (recipe.oracle or recipe.training) else None
    task = Task(record.id, document, reference=reference, seed=derive_seed(recipe.seed, document.text))
    task.notes += record.notes
    if recipe.speakers and document.speakers and not isinstance(document, RenamedDocument):
        task.notes.append(f"No label in `speakers` matches. The speakers are: {', '.join(document.speakers)}.")
    for name, raw_target in (recipe.targets | dict(record.targets)).items():
        if raw_target is not None and raw_target != "":
            task.goals[name] = _parse_goal(recipe, name, raw_target, task, record.reference)
    for goal in task.goals.values():
        with blame(goal.attribute):
            if conflict := goal.attribute.conflict(task):
                raise TargetError(f"conflicting targets: {conflict}")
    task.late_goals = {
        name: goal for name, goal in task.goals.items() if type(goal.attribute).finish is not Attribute.finish
    }
    task.goals = {name: goal for name, goal in task.goals.items() if name not in task.late_goals}
    return task


def _parse_goal(recipe: Recipe, name: str, raw_target: Any, task: Task, reference: str | None) -> Goal:
    try:
        attribute = recipe.attribute(name)
    except (ValueError, TypeError) as error:
        raise TargetError(f"targets.{name}: {error}") from None
    with blame(attribute):
        try:
            if raw_target == FROM_REFERENCE and attribute.numeric:
                raw_target = _measure_reference(reference, attribute, task)
            target = resolve_speaker_labels(attribute, attribute.parse(raw_target), task.document)
            return Goal(attribute, attribute.fit(target, task.document), raw_target)
        except ValueError as error:
            raise TargetError(f"targets.{name}: {error}") from None


def _measure_reference(reference: str | None, attribute: Attribute, task: Task) -> float:
    if not reference:
        raise ValueError("there is no reference to measure it on")
    return round(attribute.values([Draft.of(Task(task.id, task.document), reference)])[0], 1)


@attrs.define(slots=False)
class Pipeline:
    """Summarizes one record per call. Calls in jobs of one scheduler share their batches.

    Args:
        recipe: The recipe to run.
        detail: Whether each result carries its document and search tree.
        redact_targets: Whether banned words are also masked where a result or an error repeats the targets.
        is_only_document: Whether the whole run has one document. See `make_task`.
    """

    recipe: Recipe
    detail: bool = False
    redact_targets: bool = False
    is_only_document: bool = False

    @cached_property
    def _driver(self) -> Driver:
        recipe = self.recipe
        if not (recipe.policy and recipe.searcher):
            raise UsageError("only a recipe with a policy and a searcher can summarize")
        return Driver(recipe.policy, recipe.searcher, recipe.reward, recipe.budget, recipe.checks)

    def get_server_concurrency(self) -> int:
        """Return how many documents keep the recipe's model server busy, or 0 if documents are batched instead."""
        backbones = (part for part in self.recipe.components() if isinstance(part, Backbone))
        return max((backbone.documents_at_once for backbone in backbones), default=0)

    def try_summarize(self, record: Record) -> Result:
        """Like `summarize`, but a `DocumentError` is returned as a result's `error`."""
        trace: dict[str, Any] = {}
        try:
            result = self.summarize(record, trace if self.recipe.trace else None)
        except DocumentError as error:
            result = Result(record.id, error=str(error))
        result.trace = trace
        return result

    def summarize(self, record: Record, trace: dict[str, Any] | None = None) -> Result:
        """Search for a summary of `record`, then measure and evaluate it.

        Args:
            trace: If given, it is filled with the search's nodes, even if the search fails.

        Raises:
            DocumentError: This record cannot be summarized as requested.
            UsageError: No record can, as when a model does not load.
        """
        driver, start_time = self._driver, time.perf_counter()
        task = make_task(self.recipe, record, is_only_document=self.is_only_document)
        search = driver.run_task(task)
        seconds = time.perf_counter() - start_time
        try:
            result = self._build_result(search, record)
        except DocumentError as error:
            if self.redact_targets:
                error.args = (Redactor(task).redact_value(str(error)),)
            raise
        finally:
            if trace is not None:
                trace |= serialize_search(search)
        Redactor(task).redact_result(result, include_targets=self.redact_targets)
        result.usage = attrs.asdict(task.usage) | {"seconds": round(seconds, MEASURE_DECIMALS)}
        return result

    def _build_result(self, search: Search, record: Record) -> Result:
        task, summary = search.task, search.summary
        if not (summary and summary.sentences):
            raise search.error or NoSummaryError("the search ended without a summary")
        result = build_measured_result(summary)
        (result.scores,) = run_batch_isolating_errors(
            task, self._evaluate_summaries, [(summary, record.reference)], Priority.DEFERRED
        )
        result.sentences = [
            serialize_sentence(_locate_sentence(self.recipe, task, sentence), task.document)
            for sentence in summary.sentences
        ]
        result.notes, result.fingerprint = list(dict.fromkeys(task.notes)), compute_fingerprint(record)
        if self.detail and search.tree and search.chosen:
            result.detail = {
                "document": task.document.text,
                "offsets": {member_id: offset for offset, member_id in task.document.members},
                "tree": serialize_tree(search.tree, search.chosen),
            }
        restore_offsets(result, task.document)
        return result

    def _evaluate_summaries(self, pairs: list[tuple[Draft, str | None]]) -> list[dict[str, float]]:
        """Return the metrics' scores for each pair of a summary and its reference."""
        rows: list[dict[str, float]] = [{} for _ in pairs]
        for metric in self.recipe.metrics:
            with blame(metric):
                for row, scores in zip(rows, metric.score(*zip(*pairs, strict=True)), strict=True):
                    row |= {
                        name: round(require_finite(metric, value), SCORE_DECIMALS) for name, value in scores.items()
                    }
        return rows


def summarize_batch(recipe: Recipe, records: Sequence[Record], /, **pipeline_options: bool) -> list[Result]:
    """Summarize `records` as one batch, whose time they share equally. A failed document gives an error result.

    Args:
        pipeline_options: The other arguments of `Pipeline`.
    """
    results = list(map_concurrently(Pipeline(recipe, **pipeline_options).try_summarize, records, len(records)))
    if usages := [result.usage for result in results if result.error is None]:
        seconds = round(max(usage["seconds"] for usage in usages) / len(usages), MEASURE_DECIMALS)
        for usage in usages:
            usage["seconds"] = seconds
    return results


def build_measured_result(summary: Draft) -> Result:
    """Return a result with the text of `summary` and the outcome of each target. `summary.measures` must be set."""
    goals = summary.task.goals
    return Result(
        summary.task.id,
        render_summary(summary),
        targets={name: goal.asked for name, goal in goals.items()},
        achieved={
            name: round(summary.measures[name], MEASURE_DECIMALS) if goal.attribute.is_measured else None
            for name, goal in goals.items()
        },
        met={name: goal.target.met(summary.measures[name]) for name, goal in goals.items()},
    )


def render_summary(summary: Draft) -> str:
    """Return plain text or, for a summary with sections or lists, Markdown in which the source's markup is escaped."""
    sentences = summary.arranged
    if not any(sentence.is_item or sentence.section for sentence in sentences):
        return summary.text
    # Markup may open in one sentence of a paragraph and close in another.
    is_prose_marked = has_markdown_syntax(" ".join(sentence.text for sentence in sentences if not sentence.is_item))
    escaped = []
    for sentence in sentences:
        is_marked = has_markdown_syntax(sentence.text) or (is_prose_marked and not sentence.is_item)
        text, section = escape_markdown(sentence.text) if is_marked else sentence.text, sentence.section
        section = escape_markdown(section) if section and has_markdown_syntax(section) else section
        escaped.append(attrs.evolve(sentence, text=text, section=section))
    return render_markdown(escaped)


def _locate_sentence(recipe: Recipe, task: Task, sentence: Sentence) -> Sentence:
    if sentence.span:
        return sentence
    return attrs.evolve(
        sentence, span=recipe.registry.hook.ctrlkit_locate(document=task.document, sentence=sentence.text)
    )

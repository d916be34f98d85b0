"""The run loop: stream records through the pipeline, here or on workers, into a store."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, islice

from ctrlkit.base.concurrency import map_concurrently
from ctrlkit.base.errors import UsageError
from ctrlkit.base.files import STDIN
from ctrlkit.kinds.comparison import COST_FIELDS
from ctrlkit.kinds.reader import Record
from ctrlkit.kinds.result import Result
from ctrlkit.kinds.writer import Writer
from ctrlkit.recipes.recipe import Recipe
from ctrlkit.runs.inputs import combine_records, create_readers, read, require_unique_ids
from ctrlkit.runs.pipeline import MAX_DOCUMENT_CHARACTERS, Pipeline, summarize_batch
from ctrlkit.runs.store import ResultStore
from ctrlkit.runs.trace import check_trace_path, write_traces
from ctrlkit.runs.warm_up import WarmUp

MAX_PREFETCH_RECORDS = 1000
MAX_PREFETCH_CHARACTERS = 20_000_000


class RunStatistics:
    """Running means of a run's scores and usage."""

    def __init__(self) -> None:
        self.done_count = self.failed_count = 0
        self._sums: dict[str, float] = {}
        self._counts: Counter[str] = Counter()
        self.miss_counts: Counter[str] = Counter()

    def add(self, result: Result) -> None:
        self.done_count += result.error is None
        self.failed_count += result.error is not None
        self.miss_counts.update(name for name, met in result.met.items() if met is False)
        for name, value in get_numeric_fields(result).items():
            self._sums[name] = self._sums.get(name, 0) + value
            self._counts[name] += 1

    def compute_means(self, recipe: Recipe) -> dict[str, float]:
        means = {name: total / self._counts[name] for name, total in self._sums.items()}
        for metric in recipe.metrics if means else ():
            means |= metric.conclude(means, self.done_count)
        return means


def get_numeric_fields(result: Result) -> dict[str, float]:
    return result.scores | {name: result.usage[name] for name in COST_FIELDS if name in result.usage}


def select_writer(recipe: Recipe) -> Writer | None:
    """Return the recipe's writer, or else the one for its output's suffix. Raise `UsageError` if it cannot run."""
    if (writer := recipe.writer) and writer.is_binary and not recipe.output:
        raise UsageError(f"the writer '{writer.name}' makes a binary file, which cannot be printed; pass --output")
    if recipe.writer or not recipe.output:
        return recipe.writer
    writers_by_suffix = {
        suffix: cls for cls in recipe.registry.get_components_by_name(Writer).values() for suffix in cls.suffixes
    }
    if (suffix := recipe.output.suffix.casefold()) not in writers_by_suffix:
        raise UsageError(
            f"{recipe.output}: no writer makes '{suffix}' files. Choose from: {', '.join(sorted(writers_by_suffix))}."
        )
    (writer := writers_by_suffix[suffix]()).ready()
    return writer


def check_ready(recipe: Recipe) -> None:
    """Raise UsageError if a run of `recipe` could not start. It loads no model and writes nothing."""
    for component in (*recipe.components(), *create_readers(recipe)):
        component.ready()
    if recipe.training:
        recipe.training.check(recipe)
    elif recipe.workers:
        _map_on_workers(recipe, partial(summarize_batch, recipe), iter([]))


def _map_on_workers(
    recipe: Recipe, work: Callable[..., list[Result]], batches: Iterator[list[Record]]
) -> Iterator[list[Result]]:
    registry = recipe.registry
    results: Iterator[list[Result]] = registry.hook.ctrlkit_workers(
        work=work, batches=batches, count=recipe.workers, files=registry.files
    )
    return results


class Run:
    """Iterate over it for each result: first those stored by an earlier run, then the new ones."""

    def __init__(
        self, recipe: Recipe, records: Iterable[Record] | None = None, *, overwrite: bool = False, warm_up: bool = False
    ) -> None:
        """With `warm_up`, the results' seconds exclude start-up. See `WarmUp`."""
        check_ready(checked_recipe := recipe if records is None else recipe.changed(input=[]))
        check_trace_path(checked_recipe, overwrite=overwrite)
        self._warm_up = WarmUp(recipe) if warm_up else None
        self.recipe = recipe
        self.writer = select_writer(recipe)
        self.statistics = RunStatistics()
        self.resumed_count = 0
        self._overwrite = overwrite
        self._records = read(recipe) if records is None else islice(require_unique_ids(records), recipe.limit)
        if recipe.combine:
            self._records = combine_records(self._records, MAX_DOCUMENT_CHARACTERS)
        self.total = None if STDIN in map(str, recipe.input) else self._prefetch_records()

    def _prefetch_records(self) -> int | None:
        """Prefetch records, so that input errors precede model loading. Return their count, if all were read."""
        head, character_count = [], 0
        for record in self._records:
            head.append(record)
            character_count += len(record.document)
            if len(head) > MAX_PREFETCH_RECORDS or character_count > MAX_PREFETCH_CHARACTERS:
                self._records = chain(iter(head), self._records)
                return None
        self._records = iter(head)
        return len(head)

    def _has_one_document(self) -> bool:
        """Standard input is not read ahead. It is one document unless a reader, such as `jsonl`, is named for it."""
        if self.recipe.combine:
            return True
        if list(map(str, self.recipe.input)) == [STDIN]:
            return self.recipe.reader is None
        return self.total == 1 and not self.recipe.limit

    def __iter__(self) -> Iterator[Result]:
        for result in self._generate_results():
            self.statistics.add(result)
            yield result

    def _generate_results(self) -> Iterator[Result]:
        if not (self.recipe.output and self.writer):
            yield from write_traces(self.recipe, self._summarize(self._records))
            return
        store = ResultStore(self.recipe, self.recipe.output, self.writer)
        with store.open_output(overwrite=self._overwrite):
            self.resumed_count = store.finished_count
            yield from store.read_results()
            results = self._summarize(record for record in self._records if not store.has_result(record))
            for result in write_traces(self.recipe, results, store.is_finished, self.resumed_count):
                store.append_result(result)
                yield result
            store.check_no_orphaned_rows()

    def _summarize(self, records: Iterator[Record]) -> Iterator[Result]:
        options = {
            "detail": bool(self.writer and self.writer.needs_detail),
            "redact_targets": bool(self.writer and not self.writer.writes_rows),
            "is_only_document": self._has_one_document(),
        }
        work = partial(summarize_batch, self.recipe, **options)
        if self.recipe.workers:
            work = partial(self._warm_up.run_batch, work) if self._warm_up else work
            return chain.from_iterable(_map_on_workers(self.recipe, work, self.recipe.batches(records)))
        records = map(self._warm_up.prepare_record, records) if self._warm_up else records
        pipeline = Pipeline(self.recipe, **options)
        if max_concurrency := pipeline.get_server_concurrency():
            return map_concurrently(pipeline.try_summarize, records, max_concurrency, is_batching=False)
        return chain.from_iterable(map(work, self.recipe.batches(records)))

"""Trains a model to generate in one completion the summary that a search finds with many."""

import json
from collections.abc import Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

import attrs
from attrs.validators import ge, gt

from ctrlkit import DocumentError, Location, Message, Recipe, Record, Request, UsageError, option
from ctrlkit.toolkit import Driver, make_task, replacing, show
from ctrlkit_plugins.backbones.huggingface import HuggingFace
from ctrlkit_plugins.models.hub import validate_model_name
from ctrlkit_plugins.models.schedule import Schedule
from ctrlkit_plugins.policies.revise import Revise
from ctrlkit_plugins.trainers.data_trainer import DataTrainer, Splits
from ctrlkit_plugins.trainers.example_store import Example, ExampleStore, build_stage_name
from ctrlkit_plugins.trainers.relabelling import DistillationExample, build_relabelled_examples

if TYPE_CHECKING:
    from torch import Tensor

SUPERVISED_FILE, PREFERENCES_FILE = "supervised.jsonl", "preferences.jsonl"
PREVIEW_LENGTH = 60
"""The characters of a document that an error message shows."""


@attrs.define(kw_only=True)
class Distill(DataTrainer):
    """Searches, relabels the best summaries with their measurements, and trains an adapter on them."""

    student: Location = option("HuggingFaceTB/SmolLM2-360M-Instruct", "the causal chat model to train")
    rank: int = option(16, "the rank of its LoRA adapter", gt(0))
    keep: int = option(8, "the maximum number of summaries taken from one search", gt(0))
    early_end_weight: float = option(20, "the weight of the loss on a premature end-of-sequence token", ge(0))
    schedule: Schedule = option(
        Schedule(steps=150, batch_size=2, learning_rate=5e-4, validate_every=25, validation_examples=10),
        "an example is a request with all its summaries; with 0 steps, examples are only exported",
    )

    def check(self, recipe: Recipe) -> None:
        super().check(recipe)
        validate_model_name(self.student)
        if not (recipe.policy and recipe.searcher and recipe.reward):
            raise UsageError("distill needs a recipe that searches: a policy, a searcher and a reward")

    def train(self, recipe: Recipe) -> None:
        output_directory, work_directory = self.get_directories(recipe)
        splits = Splits(*(self._store_searches(recipe, store, work_directory) for store in self.store_records(recipe)))
        if not all(map(len, splits)):
            raise UsageError("too few searches gave a summary to train and validate on")
        _export_examples(splits.training, output_directory)
        if self.schedule.steps:
            self._train_student(recipe, splits)

    def _store_searches(self, recipe: Recipe, records: ExampleStore, work_directory: Path) -> ExampleStore:
        method = recipe.policy, recipe.searcher, recipe.reward, recipe.checks, recipe.budget, recipe.seed
        versions = [part.versions() for part in recipe.policy.parts()] if recipe.policy else []
        stage_name = build_stage_name(
            "searching", records.path.name, *method, versions, recipe.targets, recipe.attributes, self.keep
        )
        batches = recipe.batches(Record(*fields) for fields, _ in records)
        path = work_directory / f"{stage_name}-{recipe.batch_size}-{recipe.batch_words}.sqlite"
        return ExampleStore(path, batches, partial(self._search_batch, recipe), chunk_size=1)

    def _search_batch(self, recipe: Recipe, batch: list[Record]) -> Iterator[Example]:
        assert recipe.policy and recipe.searcher
        tasks = []
        for record in batch:
            try:
                tasks.append(make_task(recipe, record))
            except DocumentError as error:
                show(f"Skipping {record.id}: {error}")
        for search in Driver(recipe.policy, recipe.searcher, recipe.reward, recipe.budget, recipe.checks).search(tasks):
            if search.error or not search.tree:
                show(f"Skipping {search.task.id}: {search.error}")
            elif examples := build_relabelled_examples(recipe, search.tree, self.keep):
                yield [_serialize_example(recipe, search.task.document.text, example) for example in examples], b""

    def _train_student(self, recipe: Recipe, splits: Splits) -> None:
        import torch

        from ctrlkit_plugins.models.student import Student, TokenPair
        from ctrlkit_plugins.models.training_loop import TrainingLoop

        torch.manual_seed(recipe.seed)
        student, schedule = Student(self.student, recipe.device, self.rank), self.schedule
        output_directory, work_directory = self.get_directories(recipe)

        def encode_rows(rows: list[dict[str, Any]]) -> list[TokenPair]:
            return [
                student.encode_pair(Request(tuple(Message(**message) for message in row["prompt"])), row["summary"])
                for row in rows
            ]

        def compute_loss(batch: list[Example]) -> "Tensor":
            losses = [student.compute_loss(encode_rows(rows), self.early_end_weight) for rows, _ in batch]
            return torch.stack(losses).mean()

        def compute_step_loss(step: int) -> "Tensor":
            return compute_loss(splits.training.sample_batch(step, schedule.batch_size, recipe.seed, schedule.examples))

        def compute_validation_score() -> float:
            batches = splits.validation.iterate_batches(1, schedule.validation_examples)
            return -fmean(compute_loss(batch).item() for batch in batches)

        for rows, _ in chain(*splits):
            token_count = max(len(prompt) + len(completion) for prompt, completion in encode_rows(rows))
            if token_count > student.context_length:
                raise UsageError(
                    f"an example has {token_count:,} tokens, and the student's context is {student.context_length:,}: "
                    f"{rows[0]['document'][:PREVIEW_LENGTH]}…"
                )
        state_path = (
            work_directory / f"{build_stage_name('distill', *splits.file_names, self, recipe.seed)}.safetensors"
        )
        loop = TrainingLoop("distill", state_path, student.get_adapter_parameters(), schedule, recipe.seed)
        loop.train(compute_step_loss, compute_validation_score, output_directory)
        student.save_adapter(output_directory)


def _serialize_example(recipe: Recipe, document: str, example: DistillationExample) -> dict[str, Any]:
    """Build the stored row. Its prompt is that of `one-shot`, whichever policy was searched."""
    task = make_task(recipe, Record("", document, targets=example.targets))
    return {
        "prompt": [message._asdict() for message in Revise(HuggingFace()).build_first_messages(task)],
        "document": document,
        "targets": example.targets,
        "summary": example.summary,
        "worse": example.rejected_summary,
    }


def _export_examples(examples: ExampleStore, directory: Path) -> None:
    """Write TRL's conversational formats. Targets are JSON text, because a dataset column has a single type."""

    def build_completion(text: str) -> list[dict[str, str]]:
        return [{"role": "assistant", "content": text}]

    with (
        replacing(directory / SUPERVISED_FILE) as supervised_path,
        replacing(directory / PREFERENCES_FILE) as preferences_path,
        supervised_path.open("w", encoding="utf-8") as supervised_file,
        preferences_path.open("w", encoding="utf-8") as preferences_file,
    ):
        for row in chain.from_iterable(rows for rows, _ in examples):
            columns = {"prompt": row["prompt"], "document": row["document"], "targets": json.dumps(row["targets"])}
            print(json.dumps(columns | {"completion": build_completion(row["summary"])}), file=supervised_file)
            if row["worse"]:
                preference = {"chosen": build_completion(row["summary"]), "rejected": build_completion(row["worse"])}
                print(json.dumps(columns | preference), file=preferences_file)

"""Every stage of ALCO's training: proxy labels, pre-training of the three networks, then A2C."""

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import batched, islice
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING

import attrs
from attrs.validators import ge, le

from ctrlkit import Recipe, Record, UsageError, option, sentences
from ctrlkit.toolkit import is_closed
from ctrlkit_plugins.backbones.rewriting import RewriterBackbone, build_rewrite_request
from ctrlkit_plugins.models.alco.checkpoint import FORMAT_VERSION, Architecture, Checkpoint, Part
from ctrlkit_plugins.models.schedule import Schedule
from ctrlkit_plugins.policies.extract import Extract, get_source_sentences
from ctrlkit_plugins.readers.plain_text import parse_text
from ctrlkit_plugins.rewards.alco import Sem
from ctrlkit_plugins.text.lexical import compute_lcs_length, extract_stems
from ctrlkit_plugins.trainers.a2c import A2C
from ctrlkit_plugins.trainers.data_trainer import DataTrainer, Splits
from ctrlkit_plugins.trainers.example_store import Example, ExampleStore, build_stage_name

if TYPE_CHECKING:
    from torch import Tensor

    from ctrlkit_plugins.models.alco.pointer import PointerNetwork

VALIDATION_BATCH_SIZE, REWRITE_BATCH_SIZE = 32, 192
MAX_SOURCE_WORDS, MAX_REWRITE_WORDS = 100, 30
"""Longer sentences exceed the rewriters' token limits."""


def compute_proxy_labels(source: Sequence[str], reference: Sequence[str]) -> list[tuple[int, float]]:
    """Match each `reference` sentence to the unused `source` sentence with the highest ROUGE-L recall.

    Returns:
        For each reference sentence, until `source` is exhausted, the index in `source` and the recall.
    """
    unused_stems = {index: extract_stems(sentence) for index, sentence in enumerate(source)}
    labels = []
    for stems in map(extract_stems, reference[: len(source)]):
        best_index = max(unused_stems, key=lambda index: compute_lcs_length(unused_stems[index], stems))
        labels.append((best_index, compute_lcs_length(unused_stems.pop(best_index), stems) / len(stems)))
    return labels


@attrs.define(kw_only=True)
class Alco(DataTrainer):
    """Proxy labels, pre-training of extractor, abstractor and paraphraser, then A2C with the recipe's reward."""

    architecture: Architecture = option(Architecture(), "encoder, model, hidden, rewriter and rank")
    extractor: Schedule = option(Schedule(), "steps, batch_size, learning_rate, patience and so on")
    abstractor: Schedule = option(Schedule(), "its schedule; trained only if the policy rewrites or the reward has sem")
    paraphraser: Schedule = option(Schedule(), "its schedule; trained only if the reward has sem")
    min_recall: float = option(0.7, "the minimum ROUGE-L recall of a pair that trains the abstractor", ge(0), le(1))
    a2c: A2C = option(attrs.Factory(A2C), "the last stage; it uses this trainer's data and work directory")

    def check(self, recipe: Recipe) -> None:
        super().check(recipe)
        if not isinstance(recipe.policy, Extract):
            raise UsageError("the 'alco' trainer trains the 'extract' policy")
        self.a2c.check(recipe)

    def train(self, recipe: Recipe) -> None:
        policy, records = recipe.policy, self.store_records(recipe)
        assert isinstance(policy, Extract)
        output_directory, work_directory = self.get_directories(recipe)
        stage_name = build_stage_name("pretrained", *records.file_names, attrs.evolve(self, a2c=A2C()), recipe.seed)
        checkpoint = Checkpoint(work_directory / stage_name)
        checkpoint.directory.mkdir(exist_ok=True)
        recipe = recipe.changed(
            policy=attrs.evolve(policy, checkpoint=checkpoint.directory), reward=copy.deepcopy(recipe.reward)
        )
        sem_rewards = [part for part in (recipe.reward.parts() if recipe.reward else ()) if isinstance(part, Sem)]
        for reward in sem_rewards:
            reward.checkpoint = checkpoint.directory
        pretrainer = _Pretrainer(self, output_directory, work_directory, checkpoint, recipe.seed, policy.device)
        pretrainer.train_networks(records, has_abstractor=policy.rewrite, has_paraphraser=bool(sem_rewards))
        attrs.evolve(self.a2c, work=work_directory).optimize_policy(recipe, records)


@attrs.frozen
class _Pretrainer:
    settings: Alco
    output_directory: Path
    work_directory: Path
    checkpoint: Checkpoint
    seed: int
    device: str

    def train_networks(self, records: Splits, *, has_abstractor: bool, has_paraphraser: bool) -> None:
        import torch

        from ctrlkit_plugins.models.alco.pointer import PointerNetwork

        architecture = self.settings.architecture
        torch.manual_seed(self.seed)
        network = PointerNetwork(architecture, self.device)
        label_record = partial(_label_record, network)
        labelled = self._convert_splits("labels", records, label_record, architecture.encoder, architecture.model)
        if not all(map(len, labelled)):
            raise UsageError(
                "training needs documents with a 'reference' summary; name its column with reader.columns.reference"
            )
        self._train_extractor(network, labelled)
        pairs = self._convert_splits("pairs", labelled, self._build_abstractor_pairs, self.settings.min_recall)
        self.checkpoint.save_config(architecture)
        if has_abstractor or has_paraphraser:
            self._train_rewriter("abstractor", self.settings.abstractor, pairs)
        if has_paraphraser:
            schedule = self.settings.paraphraser
            counts = schedule.examples or max(1, schedule.steps) * schedule.batch_size, schedule.validation_examples
            self._train_rewriter("paraphraser", schedule, Splits(*map(self._store_paraphraser_pairs, labelled, counts)))

    def _convert_splits(
        self, stage: str, splits: Splits, convert: Callable[[Example], Iterable[Example]], *dependencies: object
    ) -> Splits:
        def convert_store(store: ExampleStore) -> ExampleStore:
            stage_name = build_stage_name(stage, store.path.name, *dependencies)
            return ExampleStore(self.work_directory / f"{stage_name}.sqlite", store, convert)

        return Splits(*map(convert_store, splits))

    def _build_abstractor_pairs(self, example: Example) -> Iterator[Example]:
        """Pairs with low recall are dropped, because they would train the abstractor to hallucinate."""
        for _, recall, source, rewrite in example[0]:
            is_within_limits = len(source.split()) <= MAX_SOURCE_WORDS and len(rewrite.split()) <= MAX_REWRITE_WORDS
            if is_within_limits and recall >= self.settings.min_recall:
                yield [source, rewrite if is_closed(rewrite) else f"{rewrite}."], b""

    def _store_paraphraser_pairs(self, labelled: ExampleStore, pair_count: int) -> ExampleStore:
        """A pair is the abstractor's rewrite of a labelled sentence, and that sentence."""
        abstractor = RewriterBackbone(self.checkpoint, "abstractor", self.device)
        sources = (source for labels, _ in labelled for _, _, source, _ in labels)
        short_sources = (source for source in sources if len(source.split()) <= MAX_SOURCE_WORDS)

        def rewrite_batch(batch: Sequence[str]) -> Iterator[Example]:
            completions = abstractor.complete(list(map(build_rewrite_request, batch)))
            for completion, source in zip(completions, batch, strict=True):
                yield [completion.text.strip() or source, source], b""

        name = build_stage_name(
            "shortened", labelled.path.name, self.checkpoint.compute_digest("abstractor"), pair_count
        )
        batches = batched(islice(short_sources, pair_count), REWRITE_BATCH_SIZE)
        return ExampleStore(self.work_directory / f"{name}.sqlite", batches, rewrite_batch, chunk_size=1)

    def _train_part(
        self,
        part: Part,
        schedule: Schedule,
        parameters: Mapping[str, "Tensor"],
        compute_loss: Callable[[list[Example]], "Tensor"],
        splits: Splits,
        *dependencies: object,
    ) -> None:
        from ctrlkit_plugins.models.training_loop import TrainingLoop

        def compute_validation_score() -> float:
            batches = splits.validation.iterate_batches(VALIDATION_BATCH_SIZE, schedule.validation_examples)
            return -fmean(compute_loss(batch).item() for batch in batches)

        def compute_step_loss(step: int) -> "Tensor":
            return compute_loss(splits.training.sample_batch(step, schedule.batch_size, self.seed, schedule.examples))

        stage_name = build_stage_name(part, *splits.file_names, schedule, self.seed, *dependencies)
        loop = TrainingLoop(part, self.work_directory / f"{stage_name}.safetensors", parameters, schedule, self.seed)
        loop.train(compute_step_loss, compute_validation_score, self.output_directory)
        self.checkpoint.save_tensors(part, parameters)

    def _train_extractor(self, network: "PointerNetwork", labelled: Splits) -> None:
        import torch
        from safetensors.torch import load

        from ctrlkit_plugins.models.alco.pointer import STOP_ROW

        def compute_loss(batch: list[Example]) -> torch.Tensor:
            network.train(torch.is_grad_enabled())
            memories = network.encode_documents([load(tensors) for _, tensors in batch])
            episodes = [[*(index + 1 for index, *_ in labels), STOP_ROW] for labels, _ in batch]
            replayed = network.replay_episodes(memories, episodes, None)
            return -torch.cat([steps.log_probabilities for steps in replayed]).mean()

        parameters, hidden_size = dict(network.named_parameters()), self.settings.architecture.hidden
        self._train_part("extractor", self.settings.extractor, parameters, compute_loss, labelled, hidden_size)

    def _train_rewriter(self, part: Part, schedule: Schedule, pairs: Splits) -> None:
        import torch

        from ctrlkit_plugins.models.alco.rewriter import Rewriter

        if not all(map(len, pairs)):
            raise UsageError(
                f"too few reference sentences match a source sentence to train the {part}; "
                f"lower training.min_recall, which is {self.settings.min_recall:g}"
            )
        torch.manual_seed(self.seed)
        architecture = self.settings.architecture
        rewriter = Rewriter(architecture, part, self.device)

        def compute_loss(batch: list[Example]) -> torch.Tensor:
            return rewriter.compute_loss([pair for pair, _ in batch])

        dependencies = architecture.rewriter, architecture.rank, FORMAT_VERSION
        self._train_part(part, schedule, rewriter.get_adapter_parameters(), compute_loss, pairs, *dependencies)


def _label_record(network: "PointerNetwork", example: Example) -> Iterator[Example]:
    """A label is a source sentence's index, the recall, that sentence and the reference sentence."""
    from safetensors.torch import save

    _, text, reference, _ = example[0]
    source = [sentence.text for sentence in get_source_sentences(parse_text(Record("", text)))]
    # CNN/Daily Mail ends its highlights with " ." and marks updates with "NEW:".
    highlights = [line.removeprefix("NEW: ").removesuffix(" .") for line in sentences(reference or "")]
    if source and highlights:
        matches = zip(compute_proxy_labels(source, highlights), highlights, strict=False)
        labels = [[index, recall, source[index], highlight] for (index, recall), highlight in matches]
        yield labels, save(network.prepare_inputs(source))

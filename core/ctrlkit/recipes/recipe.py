"""The `Recipe` class: a run's input, targets and components."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import attrs
from attrs.validators import ge, gt, optional

from ctrlkit.attribute import Attribute
from ctrlkit.base.component import Component, Device, option
from ctrlkit.base.document import Document, concatenate_documents
from ctrlkit.base.errors import blame, suggest
from ctrlkit.hooks import Policy, Reward, Searcher
from ctrlkit.kinds.backbone import Backbone
from ctrlkit.kinds.metric import Metric
from ctrlkit.kinds.ranker import Ranker
from ctrlkit.kinds.reader import Reader, Record
from ctrlkit.kinds.writer import Writer
from ctrlkit.recipes.fields import get_shared_options
from ctrlkit.recipes.registry import Registry, get_installed_registry

FROM_REFERENCE = "reference"
DEVICES = ("auto", "cpu", "cuda", "mps", "xpu")


def _validate_device(_: object, __: object, device: str) -> None:
    device_type, separator, index = device.partition(":")
    if device_type not in DEVICES or (separator and not index.isdecimal()):
        raise ValueError(f"unknown device '{device}'. {suggest(device_type, DEVICES)}")


def _validate_checks(_: object, __: object, checks: list[Reward]) -> None:
    for check in checks:
        if not any(isinstance(part, Reward) and part.may_veto for part in check.parts()):
            raise ValueError(f"'{check.name}' only scores, so it would check nothing; put it in 'reward'")


def parse_speakers(speakers: object) -> dict[str, str]:
    """Return real names by speaker label, with whitespace collapsed and without null names, or raise ValueError."""
    if not isinstance(speakers, Mapping):
        raise ValueError(f"expected a mapping of labels to names, such as {{SPEAKER_00: Ann}}, not {speakers!r}")
    names = {" ".join(str(label).split()): name for label, name in speakers.items() if name is not None}
    for label, name in names.items():
        if not isinstance(name, str) or not name.strip():
            raise ValueError(f"expected a name for '{label}', not {name!r}")
    return {label: " ".join(name.split()) for label, name in names.items()}


def _validate_speakers(_: object, __: object, speakers: object) -> None:
    parse_speakers(speakers)


class Trainer(Component, ABC):
    """Trains a recipe's policy on its input, and writes the checkpoint to its output directory."""

    kind = "trainer"

    def check(self, recipe: "Recipe") -> None:
        """Validate `recipe` before training, and for `--check`. It must load no model.

        Raises:
            UsageError: This trainer cannot train the recipe's policy with these settings.
        """

    @abstractmethod
    def train(self, recipe: "Recipe") -> None:
        """Train on the input of `recipe`, and write the checkpoint to `recipe.output`. Resume from any state there."""


class VariantLabel(NamedTuple):
    """Identifies a run of a comparison by its `compare` entry, its swept values and its seed."""

    entry: str
    sweep_point: str
    seed: int | None = None

    @property
    def row(self) -> str:
        """The label of the table row, which the runs of all seeds share."""
        return f"{self.entry} {self.sweep_point}".strip()

    @property
    def run(self) -> str:
        return self.row if self.seed is None else f"{self.row} seed={self.seed}"


@attrs.frozen
class Sample:
    input: list[Path] = option(attrs.NOTHING, "the files to read if the user gives no input")
    targets: dict[str, Any] = option(attrs.Factory(dict), "targets for that input alone")


@attrs.define(kw_only=True, slots=False)
class Recipe:
    """The validated settings and built components of a run. `load` returns one."""

    input: list[Path] = option(attrs.Factory(list), "files, directories or globs; - is standard input")
    reader: Reader | None = option(None, "the input's reader; by default, chosen by file suffix")
    limit: int | None = option(None, "read only this many documents", optional(gt(0)), incidental=True)
    sample: Sample | None = option(None, "a demonstration input, used if there is no other", incidental=True)
    output: Path | None = option(None, "a result file; a directory in training and comparisons", incidental=True)
    writer: Writer | None = option(None, "the output's writer; by default, chosen by suffix", incidental=True)
    trace: Path | None = option(None, "a JSONL file for the search trees; a directory in comparisons", incidental=True)
    targets: dict[str, Any] = option(attrs.Factory(dict), "target values by attribute; a row's own take precedence")
    speakers: dict[str, str | None] = option(
        attrs.Factory(dict), "real names for a transcript's labels, such as {SPEAKER_00: Ann}", _validate_speakers
    )
    combine: bool = option(False, "write one summary of all the inputs")
    attributes: dict[str, Attribute] = option(attrs.Factory(dict), "options of attributes, such as a tolerance")
    backbone: Backbone | None = option(None, "the language model of every component that needs one")
    device: Device = option(
        Device("auto"), "the device of every model; auto selects CUDA, then MPS, then the CPU", _validate_device
    )
    ranker: Ranker | None = option(None, "the sentence ranker of every component that needs one")
    policy: Policy | None = option(None, "the policy, which generates drafts")
    reward: Reward | None = option(None, "the reward, which scores drafts")
    checks: list[Reward] = option(
        attrs.Factory(list), "rewards of which only the veto is used, in this order", _validate_checks
    )
    searcher: Searcher | None = option(None, "the searcher, which selects among drafts")
    budget: int | None = option(None, "the maximum number of generations for each document", optional(gt(0)))
    oracle: bool = option(False, "let search see the reference, to measure an upper bound")
    metrics: list[Metric] = option(attrs.Factory(list), "the metrics that evaluate the summaries")
    training: Trainer | None = option(None, "train the policy on the input, instead of summarizing it")
    seed: int = option(0, "the seed from which all others are derived")
    batch_size: int = option(4, "the maximum number of documents in a batch", gt(0), incidental=True)
    batch_words: int | None = option(None, "the word count that ends a batch", optional(gt(0)), incidental=True)
    workers: int = option(0, "worker processes; 0 runs in this process", ge(0), incidental=True)
    record: dict[str, Any] = option(attrs.Factory(dict), "the versions that a stored run used", incidental=True)

    variants: dict[str, "Recipe"] = attrs.field(factory=dict, init=False)
    """The runs of a comparison, by `VariantLabel.run`."""
    variant_labels: list[VariantLabel] = attrs.field(factory=list, init=False)
    registry: Registry = attrs.field(factory=get_installed_registry, init=False, repr=False, eq=False)
    _document_cache: dict[object, Document] = attrs.field(factory=dict, init=False, repr=False, eq=False)
    _default_attributes: dict[str, Attribute] = attrs.field(factory=dict, init=False, repr=False, eq=False)

    @property
    def shared(self) -> dict[Any, Any]:
        """The default for a component's option of each of these types."""
        return {Backbone: self.backbone, Ranker: self.ranker, Device: self.device}

    def document(self, record: Record) -> Document:
        """Parse `record`. Consecutive records with the same text share a document, and so its memoized values."""
        if record.members:
            return concatenate_documents({member.id: self.document(member) for member in record.members})
        if (key := (record.document, record.blocks, record.cues, record.page_starts)) not in self._document_cache:
            # A lone surrogate, which JSON allows, is no character, and tokenizers reject it.
            record = attrs.evolve(record, document=record.document.encode(errors="replace").decode())
            with blame(self.registry):
                document = self.registry.hook.ctrlkit_document(record=record) or Document(record.document)
            # A hook that changes the text's length invalidates the reader's offsets, and must set its own.
            if record.page_starts and not document.page_starts and len(document.text) == len(record.document):
                document.page_starts = record.page_starts
            self._document_cache = {key: document}
        return self._document_cache[key]

    def attribute(self, name: str) -> Attribute:
        """Return the attribute for the target `name`, or raise ValueError."""
        if name not in self.attributes and name not in self._default_attributes:
            cls = self.registry.find_component(Attribute, name)
            self._default_attributes[name] = cls(**get_shared_options(cls, self.shared))
        return self.attributes.get(name) or self._default_attributes[name]

    def components(self) -> Iterator[Component]:
        """Yield every component, including nested ones."""
        hooks = self.reader, self.ranker, self.policy, self.reward, *self.checks, self.searcher, self.training
        for component in (*hooks, *self.metrics, *self.attributes.values(), *self._default_attributes.values()):
            yield from component.parts() if component else ()

    def batches(self, records: Iterable[Record]) -> Iterator[list[Record]]:
        """Group `records` into batches, by `batch_size` and `batch_words`."""
        batch, word_count = [], 0
        for record in records:
            batch.append(record)
            word_count += len(record.document.split()) if self.batch_words else 0
            if len(batch) == self.batch_size or (self.batch_words and word_count >= self.batch_words):
                yield batch
                batch, word_count = [], 0
        if batch:
            yield batch

    def with_sample(self) -> "Recipe":
        """Return this recipe, with the input and targets of its `sample` if it has no input."""
        if self.input or not self.sample:
            return self
        return self.changed(input=self.sample.input, targets=self.sample.targets | self.targets)

    def changed(self, **values: Any) -> "Recipe":
        """Return a copy with `values` replaced. It shares the components and the registry."""
        recipe = attrs.evolve(self, **values)
        recipe.registry = self.registry
        return recipe

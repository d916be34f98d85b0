"""Attributes: rewards that also know their target, its tolerance and how to ask a model for it."""

import math
from collections.abc import Mapping, Sequence
from typing import ClassVar, Literal

import attrs

from ctrlkit.base.component import option
from ctrlkit.base.document import Document
from ctrlkit.base.errors import blame
from ctrlkit.base.target_parsing import parse_bounds, parse_terms
from ctrlkit.draft import BaseAttribute, Draft
from ctrlkit.hooks import Policy, Reward, require_finite
from ctrlkit.target import Target

InputKind = Literal["number", "choice", "terms", "speakers", "text", "markdown"]


@attrs.define(slots=False)
class Attribute(Reward, BaseAttribute):
    """A measurable property of a summary, for which a request can set a target.

    Override `measure`, or `measure_batch` if a model is involved.

    Its optional methods, which guide a policy, are grouped by purpose in `ContentSelection`, `LimitControl`,
    `WordingControl` and `Presentation`.
    """

    kind = "attribute"
    presets: ClassVar[Mapping[str, object]] = {}
    limits: ClassVar[tuple[float, float]] = (-math.inf, math.inf)
    units: ClassVar[Mapping[str, str]] = {"": "", "%": ""}
    """The canonical unit for each accepted spelling."""
    input_kind: ClassVar[InputKind | None] = None
    """The form control that a user interface offers for the target. By default "number" if `numeric`, else "text"."""

    tolerance: float = option(
        0.5, "the maximum deviation from a bare number that counts as met", attrs.validators.ge(0)
    )

    def measure(self, draft: Draft) -> float:
        """Return the finite value of this attribute for `draft`, which may be partial or empty."""
        if type(self).measure_batch is Attribute.measure_batch:
            raise NotImplementedError("an attribute must override measure or measure_batch")
        return self.measure_batch([draft])[0]

    def measure_batch(self, drafts: Sequence[Draft]) -> list[float]:
        """Return the value of each of `drafts`, in order. They may belong to different tasks."""
        return [self.measure(draft) for draft in drafts]

    def estimate(self, draft: Draft, value: float) -> float:
        """Predict the final value of a partial draft that now measures `value`."""
        return value

    def read(self, asked: object) -> Target:
        """Parse a number, bound or range in one of `units`, or raise `ValueError`."""
        low, high, unit, is_approximate = parse_bounds(asked)
        if unit not in self.units:
            unit_names = ", ".join(sorted(set(self.units.values()) - {""}))
            raise ValueError(f"unknown unit '{unit}'" + (f". Choose from: {unit_names}" if unit_names else ""))
        return Target(low, high, self.tolerance if is_approximate else 0.0, self.units[unit])

    def is_available(self, policy: Policy) -> bool:
        """Whether a user interface should offer this target in a recipe with `policy`."""
        return True

    def get_choices(self) -> Mapping[str, str]:
        """Return the target values that a user interface offers, each with its label. By default, the `presets`."""
        return {name: name for name in self.presets}

    def parse(self, asked: object) -> Target:
        """Parse a target as the user wrote it.

        Args:
            asked: The name of one of `presets`, or a value that `read` accepts.

        Raises:
            ValueError: The value is malformed, or outside `limits`.
        """
        try:
            target = self.read(self.presets.get(str(asked).strip().casefold(), asked))
        except ValueError as error:
            raise ValueError(f"{error}. Presets: {', '.join(self.presets)}" if self.presets else error) from None
        min_value, max_value = self.limits
        if target.high < min_value or target.low > max_value:
            raise ValueError(f"'{asked}' is impossible: {self.name} is {Target(min_value, max_value)}")
        return target

    @classmethod
    def claims_column(cls, cell: object) -> bool:
        """Whether a table's cell, in a column of this attribute's name, is meant as a target."""
        return True

    @classmethod
    def is_path(cls, asked: object) -> bool:
        """Whether a target names a file. It is then relative to its recipe file, and the service refuses it."""
        return False

    def fit(self, target: Target, document: Document) -> Target:
        """Adapt `target` to `document`. Raise `ValueError` if no summary of it can meet the target."""
        return target

    def values(self, drafts: Sequence[Draft]) -> list[float]:
        """Measure `drafts`, caching each value in `draft.measures`. A non-finite value raises `DocumentError`."""
        if unmeasured := [draft for draft in drafts if self.name not in draft.measures]:
            with blame(self):
                for draft, value in zip(unmeasured, self.measure_batch(unmeasured), strict=True):
                    draft.measures[self.name] = require_finite(self, value)
        return [draft.measures[self.name] for draft in drafts]

    def closeness(self, target: Target, value: float) -> float:
        """Score `value`: 1 within the bounds of `target`, and 0.5 at one tolerance outside them."""
        return 1 / (1 + target.deviation(value) / (target.tolerance or self.tolerance or 1))

    def score_batch(self, drafts: Sequence[Draft]) -> list[float]:
        targeted = [draft for draft in drafts if self.name in draft.task.goals]
        scores = {
            draft: self.closeness(
                draft.task.goals[self.name].target, self.estimate(draft, value) if draft.partial else value
            )
            for draft, value in zip(targeted, self.values(targeted), strict=True)
        }
        return [scores.get(draft, 1.0) for draft in drafts]


@attrs.define(slots=False)
class Alignment(Attribute):
    """An attribute whose target is keywords or names, and whose measure, from 0 to 1, is the higher the better."""

    numeric = False
    input_kind: ClassVar[InputKind | None] = "terms"
    tolerance: float = attrs.field(default=0.0, init=False)
    threshold: float | None = option(None, "the score from which the target counts as met")

    def parse(self, asked: object) -> Target:
        return Target(low=-math.inf if self.threshold is None else self.threshold, terms=parse_terms(asked))

    def instruction(self, target: Target, value: float | None = None) -> str:
        return f"The summary's {self.name.replace('_', ' ')} should be: {', '.join(target.terms)}."

    def closeness(self, target: Target, value: float) -> float:
        return min(max(value, 0.0), 1.0)

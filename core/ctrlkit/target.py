"""The target value of one attribute."""

import math

import attrs

FLOAT_TOLERANCE = 1e-7
AIM_MARGIN_RATIO = 0.1
"""How far inside a one-sided bound to aim, as a fraction of the bound."""


@attrs.frozen
class Target:
    """A target is met between `low` and `high`, plus or minus `tolerance`.

    Without bounds, higher values are better. `terms` are its keywords or names.
    """

    low: float = -math.inf
    high: float = math.inf
    tolerance: float = 0.0
    unit: str = ""
    terms: tuple[str, ...] = ()

    @property
    def bounded(self) -> bool:
        return self.low > -math.inf or self.high < math.inf

    @property
    def ceiling(self) -> float:
        """The hard maximum: the upper bound of a range or of "at most". It is infinite for "about"."""
        return math.inf if self.tolerance else self.high

    @property
    def aim(self) -> float:
        """The value to steer towards: the midpoint of a range, or slightly inside a one-sided bound."""
        if self.low == -math.inf:
            return (1 - AIM_MARGIN_RATIO) * self.high
        return (1 + AIM_MARGIN_RATIO) * self.low if self.high == math.inf else (self.low + self.high) / 2

    def deviation(self, value: float) -> float:
        """Return the distance from `value` to the nearest bound, or 0 between the bounds."""
        return max(self.low - value, value - self.high, 0.0)

    def met(self, value: float) -> bool | None:
        """Whether `value` is within the bounds and tolerance. None if the target has no bounds."""
        return self.deviation(value) <= self.tolerance + FLOAT_TOLERANCE if self.bounded else None

    def __str__(self) -> str:
        low, high = (f"{round(bound, 1):g}" for bound in (self.low, self.high))
        if self.low == self.high:
            return f"{'about' if self.tolerance else 'exactly'} {low}"
        if self.low == -math.inf:
            return f"at most {high}"
        return f"at least {low}" if self.high == math.inf else f"between {low} and {high}"

"""Memoization scoped to the lifetime of a task or a document."""

from collections.abc import Callable, Hashable
from functools import wraps
from typing import Any

import attrs


@attrs.define(eq=False, slots=False)
class CacheOwner:
    _cached_values: dict[Hashable, Any] = attrs.field(factory=dict, init=False, repr=False)


def remembered[**Arguments, Value](compute: Callable[Arguments, Value]) -> Callable[Arguments, Value]:
    """Memoize `compute` on the task or document that is its last argument.

    Args:
        compute: A function of positional arguments. All are part of the cache key, unhashable ones by identity, so
            on a method each component has its own value. No other function can read the cached value.
    """

    @wraps(compute)
    def get_or_compute(*arguments: Any) -> Any:
        cache, leading_arguments = arguments[-1]._cached_values, arguments[:-1]
        key = (
            compute,
            *[id(argument) if type(argument).__hash__ is None else argument for argument in leading_arguments],
        )
        if (entry := cache.get(key)) is None:
            # Holding references to the arguments prevents reuse of their ids.
            entry = cache[key] = compute(*arguments), leading_arguments  # type: ignore[call-arg]
        return entry[0]

    return get_or_compute  # type: ignore[return-value]

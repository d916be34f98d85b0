"""Caching for functions that take a batch."""

from collections.abc import Callable, Hashable, Sequence

from cachetools import Cache


def cache_per_item[Key: Hashable, Value](
    compute_batch: Callable[[list[Key]], Sequence[Value]], cache: Cache[Key, Value]
) -> Callable[[Sequence[Key]], list[Value]]:
    """Wrap `compute_batch` so that it gets only the distinct keys that `cache` lacks. A batch may exceed the cache."""

    def get_values(keys: Sequence[Key]) -> list[Value]:
        values = {key: cache[key] for key in keys if key in cache}
        if missing_keys := [key for key in dict.fromkeys(keys) if key not in values]:
            values.update(zip(missing_keys, compute_batch(missing_keys), strict=True))
            cache.update((key, values[key]) for key in missing_keys if cache.getsizeof(values[key]) <= cache.maxsize)
        return [values[key] for key in keys]

    return get_values

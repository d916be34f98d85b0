from cachetools import LRUCache

from ctrlkit_plugins.text.batch_cache import cache_per_item


def test_only_distinct_uncached_keys_are_computed():
    batches = []

    def convert_to_uppercase(keys):
        batches.append(keys)
        return [key.upper() for key in keys]

    get_values = cache_per_item(convert_to_uppercase, LRUCache(2))
    assert [get_values(list(keys)) for keys in ("aba", "ac", "ca", "ab")] == [
        list(v) for v in ("ABA", "AC", "CA", "AB")
    ]
    assert batches == [["a", "b"], ["c"], ["b"]]


def test_batch_or_value_larger_than_the_cache_is_returned_whole():
    cache = LRUCache(2, len)
    get_values = cache_per_item(lambda keys: [key.upper() for key in keys], cache)
    assert get_values(["a", "b", "c", "long"]) == ["A", "B", "C", "LONG"]
    assert dict(cache) == {"b": "B", "c": "C"}

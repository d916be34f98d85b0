"""A migration of a recipe from an earlier release. Plugins return them from `ctrlkit_upgrade`."""

from collections.abc import Mapping, Sequence
from typing import Any

import attrs

from ctrlkit.recipes.settings import Setting


@attrs.frozen
class Upgrade:
    """New values and removed keys, by key path, with a note that tells the user what changed.

    It sees the recipe with `extends` and the overrides merged. An override such as `reward.rewards.old.weight=2`, whose
    list no longer has `old`, appears as a last item `{name: old, weight: 2}`. Remove it, or set its `name` to that of
    the item that is to get its options.
    """

    note: str
    values: Mapping[str, Any] = attrs.Factory(dict)
    removed: Sequence[str] = ()

    def apply_to(self, recipe: Setting) -> Setting:
        for path in self.removed:
            recipe = _replace_at_path(recipe, path.split("."), None)
        for path, value in self.values.items():
            setting = _mark_from_file(Setting.from_plain(value, recipe.location))
            recipe = _replace_at_path(recipe, path.split("."), setting)
        return recipe


def _mark_from_file(setting: Setting) -> Setting:
    """A value may have been moved from a file, so it is trusted no more than a file is."""
    value = setting.value
    if isinstance(value, dict):
        value = {key: _mark_from_file(item) for key, item in value.items()}
    elif isinstance(value, list):
        value = [_mark_from_file(item) for item in value]
    return attrs.evolve(setting, value=value, from_file=True)


def _replace_at_path(setting: Setting, path: list[str], new: Setting | None) -> Setting:
    """Return `setting` with the item at `path` set to `new`, or removed if that is None."""
    key, *remaining_keys = path
    is_list = isinstance(setting.value, list)
    if is_list:
        items = {str(index): item for index, item in enumerate(setting.value)}
    else:
        items = dict(setting.value) if isinstance(setting.value, dict) else {}
    if remaining_keys:
        items[key] = _replace_at_path(items.get(key, setting.with_value({})), remaining_keys, new)
    elif new:
        items[key] = new
    else:
        items.pop(key, None)
    return setting.with_value(list(items.values()) if is_list else items)

"""The directories of the disk caches, which environment variables can move or disable."""

import os
from pathlib import Path

CACHE_VARIABLE, WEIGHTS_VARIABLE = "CTRLKIT_CACHE", "CTRLKIT_WEIGHTS"
DISABLED_VALUES = ("off", "0")


def get_cache_directory() -> Path | None:
    import platformdirs

    setting = os.environ.get(CACHE_VARIABLE)
    return _parse_directory_setting(setting) if setting else platformdirs.user_cache_path("ctrlkit")


def get_weights_directory() -> Path | None:
    if setting := os.environ.get(WEIGHTS_VARIABLE):
        return _parse_directory_setting(setting)
    return (directory := get_cache_directory()) and directory / "weights"


def _parse_directory_setting(setting: str) -> Path | None:
    return None if setting.casefold() in DISABLED_VALUES else Path(setting).expanduser()

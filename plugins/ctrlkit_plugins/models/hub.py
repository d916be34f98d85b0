"""Resolves a model name to its local files and version, without importing torch."""

import hashlib
import json
from functools import lru_cache
from pathlib import Path

from ctrlkit import UsageError

DIGEST_LENGTH = 16
TOKENIZER_FILE_PATTERNS = ("tokenizer.json", "vocab.*", "*.model")
MAX_TIMEOUT_SECONDS = 2**31 // 1000
"""The largest timeout that epoll accepts, about 25 days."""


def cap_metadata_timeout() -> int:
    """Cap the hub client's timeout, and return it. A huge `HF_HUB_ETAG_TIMEOUT` raises OverflowError in httpcore2."""
    from huggingface_hub import constants

    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, MAX_TIMEOUT_SECONDS)
    return constants.HF_HUB_ETAG_TIMEOUT


def _find_snapshot(name: str, revision: str | None) -> Path | None:
    """Return the directory of a hub model in the local cache, which is named after its commit."""
    from huggingface_hub import try_to_load_from_cache

    try:
        config = try_to_load_from_cache(name, "config.json", revision=revision)
    except ValueError:
        return None
    return Path(config).parent if isinstance(config, str) else None


def get_cached_commit(name: str, revision: str | None = None) -> str | None:
    """Return the commit of a hub model that is in the local cache."""
    return directory.name if (directory := _find_snapshot(name, revision)) else None


def has_weights(name: str, revision: str | None = None) -> bool:
    """Whether all weight files are local. An interrupted download leaves a commit with some missing."""
    if Path(name).is_dir():
        return True
    if not (directory := _find_snapshot(name, revision)):
        return False
    if indexes := list(directory.glob("*.index.json")):
        return all((directory / shard).exists() for shard in json.loads(indexes[0].read_bytes())["weight_map"].values())
    return any(directory.glob("*.safetensors")) or any(directory.glob("*.bin"))


def find_local_copy(name: str, revision: str | None = None) -> Path | None:
    """Return the model's local directory, if it has all the weights and a tokenizer."""
    if Path(name).is_dir():
        return Path(name)
    if not (directory := _find_snapshot(name, revision)) or not has_weights(name, revision):
        return None
    return directory if any(any(directory.glob(pattern)) for pattern in TOKENIZER_FILE_PATTERNS) else None


def validate_model_name(name: str) -> None:
    """Raise UsageError unless `name` is a model directory or has the syntax of a hub name. It makes no request."""
    if Path(name).is_dir():
        if not any(Path(name).glob("*config.json")):
            raise UsageError(f"cannot load the model '{name}': the directory has no config.json")
    elif name.startswith((".", "/", "~")) or name.count("/") > 1 or " " in name:
        raise UsageError(f"cannot load the model '{name}': it is neither a directory nor a name on the hub")


def get_download_bytes(name: str, revision: str | None = None) -> int:
    """Return the size of the weight files that are not in the local cache."""
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    with disable_progress_bars():
        for pattern in ("*.safetensors", "pytorch_model*.bin"):
            files = snapshot_download(
                name, revision=revision, allow_patterns=pattern, ignore_patterns="*/*", dry_run=True
            )
            if files:
                return sum(file.file_size or 0 for file in files if file.will_download)
    return 0


def get_model_version(name: str, revision: str | None = None) -> str | None:
    """Return a hub model's commit, or a digest of a directory's listing. None before the first download."""
    if not (directory := Path(name)).is_dir():
        return get_cached_commit(name, revision)
    files: list[object] = [(f.name, f.stat().st_size, f.stat().st_mtime_ns) for f in sorted(directory.iterdir())]
    if (adapter := directory / "adapter_config.json").exists() and not (directory / "config.json").exists():
        files.append(get_model_version(json.loads(adapter.read_bytes())["base_model_name_or_path"]))
    return hashlib.sha256(repr(files).encode()).hexdigest()[:DIGEST_LENGTH]


def get_model_versions(*names: str) -> dict[str, str]:
    return {name: version for name in names if name and (version := get_model_version(name))}


def compute_file_digest(path: Path) -> str:
    stat = path.stat()
    return _hash_file(path, stat.st_size, stat.st_mtime_ns)


@lru_cache(maxsize=64)
def _hash_file(path: Path, _size: int, _modified_ns: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:DIGEST_LENGTH]

"""Loads Hugging Face models onto the best device, with remote code off."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

import torch
import transformers
from transformers import AutoConfig

from ctrlkit import UsageError
from ctrlkit.toolkit import show, status
from ctrlkit_plugins.models import parity_check, quantizing
from ctrlkit_plugins.models.hub import (
    cap_metadata_timeout,
    find_local_copy,
    get_cached_commit,
    get_download_bytes,
    get_model_version,
    has_weights,
)
from ctrlkit_plugins.models.integer_weights import QuantizedWeightCache
from ctrlkit_plugins.models.packing import (
    can_pack,
    convert_linear_layers,
    has_bfloat16,
    limit_kernel_cache,
    pack_linear,
)
from ctrlkit_plugins.models.weight_only import WeightOnlyInt8Linear

GIGABYTE = 10**9
MACOS_WITH_BFLOAT16 = (14, 0)
MIN_ROW_FILL = 0.75
"""The minimum length of a row, as a share of the longest row in its batch."""
MAX_WINDOW_TOKENS = 512


class Placement(NamedTuple):
    """Where a model runs, and in which number formats."""

    device: torch.device
    dtype: torch.dtype
    """The dtype of the arithmetic."""
    weight_format: Literal["plain", "lossless", "float16", "int8"] = "plain"
    """On x86, `lossless` packs linear layers for the kernels, and `float16` may round them too."""
    device_map: str | None = None
    """Accelerate's strategy for spreading the model over devices, in place of `device`."""


class Adapter(NamedTuple):
    """A peft adapter. Its `version` is part of cache keys, so that a retrained adapter is loaded again."""

    directory: str
    version: str | None


def select_device(device: str = "auto") -> torch.device:
    """Resolve `device`. "auto" selects CUDA, then MPS, then the CPU.

    Raises:
        UsageError: The device is unknown or unavailable.
    """
    if device == "auto":
        device = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    try:
        return torch.empty(0, device=device).device
    except (RuntimeError, AssertionError) as error:
        raise UsageError(f"cannot use the device '{device}': {str(error).splitlines()[0]}") from error


def select_dtype(device: torch.device, dtype: str = "auto") -> torch.dtype:
    """Resolve "auto" and "int8" to 16 bits if `device` has native support. Emulation is slower than float32."""
    if dtype not in ("auto", "int8"):
        explicit_dtype: torch.dtype = getattr(torch, dtype)
        return explicit_dtype
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    if device.type == "mps":
        return torch.bfloat16 if torch.backends.mps.is_macos_or_newer(*MACOS_WITH_BFLOAT16) else torch.float32
    return torch.bfloat16 if has_bfloat16() else torch.float32


@cache
def _report_download_size(name: str, revision: str | None) -> None:
    with suppress(OSError, ValueError):  # Loading then fails too, and reports the cause.
        if size := get_download_bytes(name, revision):
            show(f"Downloading {name}: {size / GIGABYTE:.2f} GB, kept for later runs")


def describe_error(error: Exception) -> str:
    """Return the first line of the message of `error`, or its type's name if it has no message."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__)


@contextmanager
def report_loading(name: str, revision: str | None = None) -> Iterator[None]:
    """Silence transformers' logging, report a download's size and progress, and raise any error as `UsageError`."""
    cap_metadata_timeout()
    limit_kernel_cache()
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    if needs_download := not has_weights(name, revision):
        _report_download_size(name, revision)
    if needs_download and sys.stderr.isatty():
        transformers.logging.enable_progress_bar()
    else:
        transformers.logging.disable_progress_bar()
    try:
        yield
    except Exception as error:
        raise UsageError(f"cannot load the model '{name}': {describe_error(error)}") from error
    finally:
        transformers.logging.set_verbosity(verbosity)


def load_pretrained(auto_class: Any, name: str, revision: str | None = None, **options: Any) -> Any:
    """Call `from_pretrained` at the cached commit, for reproducibility. A complete local copy needs no request."""
    # Even with local_files_only, the hub's client may make a request of its own.
    source = str(find_local_copy(name, revision) or name)
    commit = None if Path(source).is_dir() else get_cached_commit(name, revision) or revision
    with report_loading(name, revision):
        return auto_class.from_pretrained(source, revision=commit, trust_remote_code=False, **options)


def load_for_inference(
    auto_class: Any,
    name: str,
    revision: str | None,
    placement: Placement,
    adapter: Adapter | None = None,
    **options: Any,
) -> Any:
    """Load a frozen model, with its linear layers in `placement.weight_format` if they pass the parity check.

    Args:
        auto_class: A transformers class with `from_pretrained`, which also gets `options`.
        adapter: It is merged into the weights before they are converted.
    """
    open_base_model = partial(load_pretrained, auto_class, name, revision, dtype="auto", **options)

    def open_model(**overrides: Any) -> Any:
        return _merge_adapter(open_base_model(**overrides), adapter) if adapter else open_base_model(**overrides)

    def check_parity() -> bool:
        model = open_base_model()
        return parity_check.has_parity(model, placement.dtype, partial(convert_weights, lambda: model, placement))

    is_quantized = getattr(load_pretrained(AutoConfig, name, revision), "quantization_config", None)
    can_convert = placement.weight_format == "int8" or (placement.device.type == "cpu" and can_pack(placement.dtype))
    if placement.weight_format != "plain" and can_convert and not is_quantized:
        if parity_check.run_check_once((name, get_model_version(name, revision), placement), check_parity):
            weight_cache = None if adapter else quantizing.open_weight_cache(name, revision)
            with status(f"Loading {name}"):
                model = convert_weights(cache(open_model) if adapter else open_model, placement, weight_cache)
            return model.requires_grad_(False)
        show(f"{name} fails the parity check with packed weights, so it runs without them.")
    return open_model(dtype=placement.dtype, device_map=placement.device_map or placement.device).requires_grad_(False)


def convert_weights(
    open_model: Callable[[], Any], placement: Placement, weight_cache: QuantizedWeightCache | None = None
) -> Any:
    """Convert a model's linear layers to `placement.weight_format`. `convert_linear_layers` describes `open_model`."""
    device, dtype, weight_format, _ = placement
    if weight_format == "int8" and device.type == "cpu" and quantizing.is_supported():
        return quantizing.quantize_model(open_model, dtype, weight_cache)

    def convert_layer(_: str, layer: torch.nn.Linear) -> torch.nn.Module:
        if weight_format == "int8":
            return WeightOnlyInt8Linear(layer, device, dtype)
        return pack_linear(layer, dtype, rounding=weight_format == "float16")

    return convert_linear_layers(open_model(), open_model, convert_layer, dtype, device.type).to(device)


def _merge_adapter(model: Any, adapter: Adapter) -> Any:
    from peft import PeftModel

    with report_loading(adapter.directory):
        return PeftModel.from_pretrained(model, adapter.directory).merge_and_unload()


def load_encoder(auto_class: Any, name: str, device: str, dtype: str = "float32", **options: Any) -> Any:
    """Load a small frozen model. On the CPU, the dtypes "auto" and "int8" allow weights of 16 and 8 bits."""
    placement = Placement(torch_device := select_device(device), select_dtype(torch_device, dtype))
    if torch_device.type == "cpu":
        weight_format: Any = {"float32": "lossless", "int8": "int8"}.get(dtype, "float16")
        placement = placement._replace(weight_format=weight_format)
    return load_for_inference(auto_class, name, None, placement, **options)


def get_window_size(tokenizer: Any) -> int:
    """Return the maximum token count of one encoder input."""
    return int(min(tokenizer.model_max_length, MAX_WINDOW_TOKENS))


def tokenize_in_windows(tokenizer: Any, *texts: Sequence[str], **options: Any) -> Any:
    """Tokenize `texts`, or pairs of them, into a row per window. `overflow_to_sample_mapping` has each row's text."""
    options = {
        "truncation": True,
        "max_length": get_window_size(tokenizer),
        "return_overflowing_tokens": True,
    } | options
    return tokenizer(*map(list, texts), **options)


def get_special_token_ids(model: Any) -> dict[str, Any]:
    """Return the `*_token_id` fields of the model's generation config."""
    return {key: value for key, value in model.generation_config.to_dict().items() if key.endswith("_token_id")}


def batch_by_length(rows: Sequence[Sequence[int]], tokens: int = 1024) -> Iterator[list[int]]:
    """Yield row indices in batches of similar length, each with at most `tokens` after padding."""
    batch: list[int] = []
    for index in sorted(range(len(rows)), key=lambda index: -len(rows[index])):
        max_length = len(rows[batch[0]]) if batch else 0
        if batch and (max_length * (len(batch) + 1) > tokens or len(rows[index]) < MIN_ROW_FILL * max_length - 2):
            yield batch
            batch = []
        batch.append(index)
    if batch:
        yield batch


def build_padded_batches(
    rows: Sequence[Sequence[int]], pad_token: int, device: torch.device
) -> Iterator[tuple[list[int], dict[str, Any]]]:
    """Yield the row indices and the padded model inputs of each batch of `batch_by_length`."""
    for indices in batch_by_length(rows):
        yield indices, pad_batch([rows[index] for index in indices], pad_token, device)


def pad_batch(
    rows: Sequence[Sequence[int]], pad_token: int, device: torch.device, side: str = "right"
) -> dict[str, Any]:
    """Return `input_ids` and `attention_mask` for rows of tokens."""

    def stack_rows(values: Sequence[Sequence[int]], padding_value: int) -> torch.Tensor:
        tensors = [torch.tensor(row, dtype=torch.long) for row in values]
        return torch.nn.utils.rnn.pad_sequence(tensors, True, padding_value, side).to(device)

    return {"input_ids": stack_rows(rows, pad_token), "attention_mask": stack_rows([[1] * len(row) for row in rows], 0)}

"""Local models, through transformers."""

from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import attrs
from attrs.validators import gt

from ctrlkit import Capabilities, Completion, Device, Location, Request, UsageError, option
from ctrlkit_plugins.backbones.cache import CachedBackbone
from ctrlkit_plugins.models.hub import get_model_version, get_model_versions, validate_model_name

if TYPE_CHECKING:
    from ctrlkit_plugins.models.decoding.language_model import LanguageModel
    from ctrlkit_plugins.models.loading import Placement


@attrs.define(slots=False)
class HuggingFace(CachedBackbone):
    """A causal chat model or an encoder-decoder, from the Hugging Face hub or a directory."""

    name = "huggingface"
    model: Location = option("HuggingFaceTB/SmolLM2-360M-Instruct", "a hub name or a local directory")
    revision: str | None = option(None, "a branch, tag or commit on the hub")
    adapter: Path | None = option(None, "a directory with a peft adapter for this model, such as distill makes")
    device: Device = option(Device("auto"), "by default, the recipe's")
    dtype: Literal["auto", "int8", "float32", "bfloat16", "float16"] = option(
        "auto", "auto is 16 bits where they are fast; int8 is 8-bit weights, except on a CUDA device with memory for 16"
    )
    device_map: Literal["auto", "balanced", "sequential"] | None = option(None, "spread the model over devices")
    batch_tokens: int = option(24_000, "the approximate maximum of tokens in the KV cache", gt(0), incidental=True)
    share_prefix: bool = option(True, "encode each document once; false decodes through plain generate")

    def load_model(self) -> "LanguageModel":
        from ctrlkit_plugins.models.decoding.language_model import load_language_model
        from ctrlkit_plugins.models.loading import Adapter

        adapter = Adapter(str(self.adapter), get_model_version(str(self.adapter))) if self.adapter else None
        return load_language_model(
            self.model, self.revision, self._choose_placement(), adapter, share_prefix=self.share_prefix
        )

    def _choose_placement(self) -> "Placement":
        from ctrlkit_plugins.models.placement import choose_placement

        return choose_placement(self.model, self.revision, self.device, self.dtype, self.device_map)

    def get_capabilities(self) -> Capabilities:
        return Capabilities(
            context_length=self.load_model().context_length,
            assistant_prefix=True,
            logit_bias=True,
            logits_processor=True,
            log_probabilities=True,
        )

    def ready(self) -> None:
        validate_model_name(self.model)
        if self.adapter and not (self.adapter / "adapter_config.json").is_file():
            raise UsageError(f"{self.adapter} is not an adapter: it has no adapter_config.json")

    def versions(self) -> dict[str, str]:
        if not (commit := get_model_version(self.model, self.revision)):
            return {}
        return {self.model: commit} | (get_model_versions(str(self.adapter)) if self.adapter else {})

    def get_cache_identity(self) -> object:
        if not self.versions():
            self.load_model()
        device, dtype, weight_format, _ = self._choose_placement()
        return self.versions(), device.type, str(dtype), weight_format, version("transformers")

    def complete_uncached(self, requests: Sequence[Request]) -> list[Completion]:
        return self.load_model().complete(requests, self.batch_tokens)

"""An ALCO checkpoint: a directory with a versioned config, and a safetensors file for each trained network."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import attrs
from attrs.validators import gt

from ctrlkit import Location, UsageError, option
from ctrlkit.toolkit import replacing
from ctrlkit_plugins.models.hub import compute_file_digest

FORMAT_VERSION = 2
BUNDLED_DIRECTORY = Path(__file__).parent / "trained"
Part = Literal["extractor", "abstractor", "paraphraser"]
REWRITER_PARTS: tuple[Part, ...] = ("abstractor", "paraphraser")
PEFT_NAMES = {"down": "lora_A", "up": "lora_B"}


@attrs.frozen
class Architecture:
    """The field names are keys of `config.json`."""

    encoder: Literal["cnn", "pretrained"] = option("cnn", "the paper's sentence CNN, or all of `model`, frozen")
    model: Location = option("sentence-transformers/all-MiniLM-L6-v2", "the encoder, or the CNN's word embeddings")
    hidden: int = option(256, "the hidden size of the LSTMs", gt(0))
    rewriter: Location = option("google/flan-t5-small", "the base encoder-decoder of the abstractor and paraphraser")
    rank: int = option(8, "the rank of their LoRA adapters", gt(0))


def _resolve_directory(directory: Path | None) -> Path:
    return directory or BUNDLED_DIRECTORY


@attrs.frozen
class Checkpoint:
    directory: Path = attrs.field(converter=_resolve_directory)

    def load_architecture(self) -> Architecture:
        """Read `config.json`.

        Raises:
            UsageError: The file is missing or malformed, or has a newer format.
        """
        try:
            config = json.loads((self.directory / "config.json").read_text("utf-8"))
            if config["format"] not in range(1, FORMAT_VERSION + 1):
                raise UsageError(f"{self.directory} was trained by a newer ctrlkit; upgrade to open it")
            return Architecture(**config["architecture"])
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise UsageError(f"{self.directory} is not a complete ALCO checkpoint: {error}") from error

    def get_path(self, part: Part) -> Path:
        return self.directory / f"{part}.safetensors"

    def compute_digest(self, part: Part) -> str:
        """Return the digest of the file of `part`, or "" if there is none."""
        return compute_file_digest(self.get_path(part)) if self.get_path(part).exists() else ""

    def load_tensors(self, part: Part) -> dict[str, Any]:
        from safetensors import SafetensorError
        from safetensors.torch import load

        try:
            tensors = load(self.get_path(part).read_bytes())
        except (OSError, SafetensorError) as error:
            raise UsageError(f"{self.directory} has no usable {part}: {getattr(error, 'strerror', error)}") from error
        return {_upgrade_tensor_name(name): tensor.float() for name, tensor in tensors.items()}

    def save_tensors(self, part: Part, tensors: Mapping[str, Any]) -> None:
        from safetensors.torch import save

        with replacing(self.get_path(part)) as temporary_path:
            temporary_path.write_bytes(
                save({name: tensor.detach().half().cpu().contiguous() for name, tensor in tensors.items()})
            )

    def save_config(self, architecture: Architecture) -> None:
        config = {"format": FORMAT_VERSION, "architecture": attrs.asdict(architecture)}
        with replacing(self.directory / "config.json") as temporary_path:
            temporary_path.write_text(json.dumps(config, indent=2) + "\n")


def _upgrade_tensor_name(name: str) -> str:
    """Format 1 names an adapter's matrices "down" and "up". Format 2 uses peft's names."""
    layer, _, matrix = name.rpartition(".")
    return f"base_model.model.{layer}.{PEFT_NAMES[matrix]}.weight" if matrix in PEFT_NAMES else name

"""Models served by Ollama."""

from typing import TYPE_CHECKING

import attrs
from attrs.validators import gt, optional

from ctrlkit import option
from ctrlkit_plugins.backbones.server import Server, check_url_option
from ctrlkit_plugins.backbones.serving.address import (
    OLLAMA_DEFAULT_URL,
    OLLAMA_VARIABLE,
    Address,
    resolve_ollama_address,
)
from ctrlkit_plugins.backbones.serving.detection import detect_ollama
from ctrlkit_plugins.backbones.serving.ollama_api import DEFAULT_CONTEXT_LENGTH

if TYPE_CHECKING:
    from ctrlkit_plugins.backbones.serving.session import Detector


@attrs.define(slots=False)
class Ollama(Server):
    """A model that Ollama serves. It sets the context length, turns reasoning off, and never truncates a prompt."""

    url_variable = OLLAMA_VARIABLE
    connect_advice = f"Ollama is not running there. Start it with `ollama serve`, or set {OLLAMA_VARIABLE}."

    url: str | None = option(
        None, f"by default {OLLAMA_DEFAULT_URL}; {OLLAMA_VARIABLE} beats a file's", check_url_option, incidental=True
    )
    context_length: int | None = option(
        None, f"the most tokens of context to allocate; by default, plan for {DEFAULT_CONTEXT_LENGTH}", optional(gt(0))
    )

    def endpoint(self) -> Address:
        return resolve_ollama_address(self.url)

    def _get_detector(self) -> "Detector":
        return detect_ollama

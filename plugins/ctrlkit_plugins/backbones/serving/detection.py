"""Identifies a server from its metadata, with no generation request."""

from typing import TYPE_CHECKING, Any

from ctrlkit import UsageError
from ctrlkit.toolkit import show
from ctrlkit_plugins.backbones.serving.dialect import Dialect, ServerOptions
from ctrlkit_plugins.backbones.serving.errors import IncompleteResponseError
from ctrlkit_plugins.backbones.serving.ollama_api import OllamaDialect
from ctrlkit_plugins.backbones.serving.responses import get_nested, parse_count
from ctrlkit_plugins.backbones.serving.self_hosted import LlamaCppDialect, SelfHostedDialect, VllmDialect

if TYPE_CHECKING:
    from ctrlkit_plugins.backbones.serving.connection import Connection

DIALECTS_BY_OWNER: dict[str, type[SelfHostedDialect]] = {"llamacpp": LlamaCppDialect, "vllm": VllmDialect}
CONTEXT_LENGTH_PATHS = ("max_model_len", "meta.n_ctx", "context_length", "context_window", "max_context_length")
"""Where a list of models gives it: for vLLM and SGLang, llama.cpp, OpenRouter, Groq and Mistral."""


async def detect_dialect(connection: "Connection", options: ServerOptions) -> Dialect:
    try:
        listing = await connection.fetch_metadata("models", from_root=False)
    except IncompleteResponseError as error:
        show(f"The server's list of models gave {error}, so only the standard API is used")
        listing = {}
    models = (
        [model for model in data if isinstance(model, dict)] if isinstance(data := listing.get("data"), list) else []
    )
    # Each of Ollama's model names has a tag. This test spares other services a request outside their API.
    may_be_ollama = "data" in listing and all(":" in str(model.get("id")) for model in models)
    model = _select_model(models, options.model)
    dialect_class = DIALECTS_BY_OWNER.get(str(model.get("owned_by")))
    if not dialect_class and may_be_ollama and (ollama := await _try_ollama(connection, options)):
        return ollama
    context_lengths = (parse_count(get_nested(model, *path.split("."))) for path in CONTEXT_LENGTH_PATHS)
    dialect = (dialect_class or Dialect)(
        connection=connection,
        options=options,
        model_version=" ".join(str(model[name]) for name in ("id", "root") if model.get(name)),
        reported_context_length=next(filter(None, context_lengths), None),
    )
    if isinstance(dialect, SelfHostedDialect):
        await dialect.load_metadata()
    return dialect


async def detect_ollama(connection: "Connection", options: ServerOptions) -> Dialect:
    if dialect := await _try_ollama(connection, options):
        return dialect
    raise UsageError("/api/version gave no Ollama version. For an OpenAI-compatible server, use the backbone 'server'")


async def _try_ollama(connection: "Connection", options: ServerOptions) -> OllamaDialect | None:
    if not isinstance(version := (await connection.fetch_metadata("api/version")).get("version"), str):
        return None
    dialect = OllamaDialect(connection=connection, options=options)
    await dialect.load_metadata(version)
    return dialect


def _select_model(models: list[dict[str, Any]], name: str) -> dict[str, Any]:
    """A server with one model may answer to any name."""
    return next((model for model in models if len(models) == 1 or model.get("id") in (name, f"{name}:latest")), {})

"""Ollama's native API. Unlike its OpenAI-compatible one, it sets the context length and can turn off truncation."""

import json
import re
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

import attrs

from ctrlkit import Capabilities, Request, UsageError
from ctrlkit.toolkit import FromFile, show
from ctrlkit_plugins.backbones.serving.dialect import SAMPLING_FIELDS, Dialect, estimate_prompt_tokens, merge_fields
from ctrlkit_plugins.backbones.serving.errors import Response
from ctrlkit_plugins.backbones.serving.responses import ModelOutput, get_nested, parse_count

MIN_VERSION, MIN_LOGPROBS_VERSION = (0, 12, 6), (0, 12, 11)
"""Earlier versions ignore `truncate` and `shift`, and `logprobs`."""
DEVELOPMENT_VERSION = (0, 0, 0)
MIN_CONTEXT_LENGTH, DEFAULT_CONTEXT_LENGTH = 4096, 16384
"""At the default, the 16-bit KV cache of an 8B model with 8 KV heads of size 128 in 32 layers takes 2 GiB."""
OUT_OF_MEMORY_STRINGS = ("more system memory", "out of memory", "unable to allocate", "cannot be allocated")
OPENAI_OPTION_NAMES = {"max_tokens": "num_predict"} | {
    name: name for name in (*SAMPLING_FIELDS, "stop", "frequency_penalty", "presence_penalty")
}
"""Fields of the OpenAI-compatible API that `extra` may have, and their names in the native `options`."""


@attrs.define(kw_only=True)
class OllamaDialect(Dialect):
    is_self_hosted = True

    slot_count: int | None = 1
    is_remote: bool = False
    default_fields: dict[str, Any] = attrs.Factory(dict)
    native_extra: dict[str, Any] = attrs.Factory(dict)
    declared_context_length: int = DEFAULT_CONTEXT_LENGTH
    """What the capabilities say. The context grows past it only for a request that has overflowed."""
    max_context_length: int = DEFAULT_CONTEXT_LENGTH
    loaded_context_length: int = 0
    """The `num_ctx` of the last request. Any other value reloads the model, so smaller requests keep it."""

    async def load_metadata(self, version_text: str) -> None:
        """Query the model's properties. Raise UsageError if Ollama is too old or does not have the model."""
        version = tuple(map(int, re.findall(r"\d+", version_text)[:3]))
        if DEVELOPMENT_VERSION < version < MIN_VERSION:
            required = ".".join(map(str, MIN_VERSION))
            raise UsageError(f"Ollama {version_text} truncates long prompts silently; update it to {required} or later")
        if DEVELOPMENT_VERSION < version < MIN_LOGPROBS_VERSION:
            self.rejected_fields.add("logprobs")
        model = await self._fetch_model()
        self.model_version = f"{self.options.model} {model.get('modified_at', '')}".strip()
        parameters = dict(re.findall(r"^(\w+) +(.*)$", str(model.get("parameters", "")), re.M))
        # Ollama's own default of 1.1 penalizes the names and numbers that a summary has to repeat.
        default_options = {} if "repeat_penalty" in parameters else {"repeat_penalty": 1.0}
        self.default_fields = {"think": self._select_thinking(model), "options": default_options}
        self.native_extra = _translate_extra(self.options.extra)
        await self._set_context_lengths(model, parse_count(parameters.get("num_ctx")))

    async def _fetch_model(self) -> Any:
        name = self.options.model
        self._check_cloud_use(is_remote=name.casefold().endswith((":cloud", "-cloud")))
        response = await self.connection.send(self._build_url("show"), {"model": name})
        if response.status_code == HTTPStatus.NOT_FOUND:
            installed = ", ".join(str(get_nested(model, "name")) for model in await self._list_models("tags")) or "none"
            raise UsageError(f"Ollama has no model '{name}'. Run `ollama pull {name}`. Installed models: {installed}")
        if response.status_code != HTTPStatus.OK or not isinstance(model := response.parse_json(), dict):
            raise UsageError(f"Ollama cannot describe the model '{name}': {response.excerpt}")
        self._check_cloud_use(is_remote=bool(model.get("remote_host")))
        return model

    def _check_cloud_use(self, *, is_remote: bool) -> None:
        """Ollama forwards the prompts of a cloud model to another host, so only the user may select one."""
        if is_remote and isinstance(name := self.options.model, FromFile):
            raise UsageError(
                f"'{name}' is a cloud model, and a recipe file may not send documents off this machine. "
                f"To allow it, pass --model ollama:{name}"
            )
        if is_remote and not self.is_remote:
            show(f"Sending documents to Ollama's cloud, which runs {self.options.model}")
            self.is_remote = True
            self.rejected_fields.add("logprobs")

    async def _list_models(self, endpoint: str) -> list[Any]:
        models = (await self.connection.fetch_metadata(f"api/{endpoint}")).get("models")
        return models if isinstance(models, list) else []

    def _select_thinking(self, model: Any) -> bool | str:
        is_enabled = bool(self.options.reasoning_tokens) and "thinking" in (model.get("capabilities") or ())
        # gpt-oss ignores false, and only has levels.
        return is_enabled or ("low" if get_nested(model, "details", "family") == "gptoss" else False)

    async def _set_context_lengths(self, model: Any, modelfile_length: int) -> None:
        architecture = get_nested(model, "model_info", "general.architecture")
        model_length = parse_count(get_nested(model, "model_info", f"{architecture}.context_length"))
        user_length = self.options.context_length or parse_count(self.native_extra["options"].pop("num_ctx", None))
        default_length = max(DEFAULT_CONTEXT_LENGTH, modelfile_length)
        self.max_context_length = min(filter(None, (model_length, user_length)), default=default_length)
        self.declared_context_length = min(user_length or default_length, self.max_context_length)
        for running in await self._list_models("ps"):
            if get_nested(running, "name") in (self.options.model, f"{self.options.model}:latest"):
                self.loaded_context_length = min(parse_count(running.get("context_length")), self.max_context_length)

    def _build_url(self, endpoint: str) -> str:
        return self.connection.address.build_url(f"api/{endpoint}", from_root=True)

    def get_capabilities(self) -> Capabilities:
        return attrs.evolve(
            super().get_capabilities(),
            context_length=self.declared_context_length,
            log_probabilities="logprobs" not in self.rejected_fields,
        )

    def get_chat_url(self) -> str:
        return self._build_url("chat")

    def get_context_length(self, body: Mapping[str, Any]) -> int:
        return self.max_context_length if self.is_remote else int(body["options"]["num_ctx"])

    async def build_body(self, request: Request, token_limit: int | None) -> dict[str, Any]:
        token_count = estimate_prompt_tokens(request) + (token_limit or request.max_tokens)
        fitting_length = min(max(MIN_CONTEXT_LENGTH, 1 << token_count.bit_length()), self.declared_context_length)
        self.loaded_context_length = max(self.loaded_context_length, fitting_length)
        options = {name: getattr(request, name) for name in SAMPLING_FIELDS} | {"num_predict": token_limit or -1}
        fields = merge_fields(self.default_fields, {"options": options}) | self._build_logprob_fields(request)
        if request.json_schema and self.get_capabilities().json_schema:
            fields["format"] = json.loads(request.json_schema)
        fixed = {"stream": False, "truncate": False, "shift": False, "options": {"num_ctx": self.loaded_context_length}}
        return merge_fields(merge_fields(fields, self.native_extra), fixed) | self._build_required_fields(request)

    def parse_output(self, payload: Any) -> ModelOutput:
        return ModelOutput(
            content=payload["message"]["content"],
            # Ollama stops a model that keeps repeating one token, and then leaves `done` false.
            finish_reason=payload.get("done_reason") if payload["done"] else "length",
            reasoning=str(payload["message"].get("thinking") or ""),
            prompt_tokens=parse_count(payload.get("prompt_eval_count")),
            completion_tokens=parse_count(payload.get("eval_count")),
            logprobs=payload.get("logprobs"),
        )

    def resize_context(self, body: Mapping[str, Any], error: Response | None = None) -> bool:
        sent_length = self.get_context_length(body)
        if error is None:
            min_token_count = sum(len(message["content"].split()) for message in body["messages"])
            can_grow = max(sent_length, min_token_count) < self.max_context_length
            grown_length = min(max(self.loaded_context_length, 2 * sent_length), self.max_context_length)
            # A request that fits in no context must not leave the largest one allocated.
            self.loaded_context_length = grown_length if can_grow else self.declared_context_length
            return can_grow
        if not error.has_any(*OUT_OF_MEMORY_STRINGS):
            return False
        if sent_length <= MIN_CONTEXT_LENGTH or self.is_remote:
            raise UsageError(f"the model '{self.options.model}' does not fit in memory: {error.excerpt}")
        self.max_context_length = min(self.max_context_length, max(sent_length // 2, MIN_CONTEXT_LENGTH))
        self.declared_context_length = min(self.declared_context_length, self.max_context_length)
        self.loaded_context_length = min(self.loaded_context_length, self.max_context_length)
        return True


def _translate_extra(extra: Mapping[str, Any]) -> dict[str, Any]:
    """Convert the fields of Ollama's OpenAI-compatible API, and keep native fields as they are."""
    fields = dict(extra)
    options = {native: fields.pop(name) for name, native in OPENAI_OPTION_NAMES.items() if name in fields}
    if isinstance(options.get("stop"), str):
        options["stop"] = [options["stop"]]
    if effort := fields.pop("reasoning_effort", None) or get_nested(fields.pop("reasoning", None), "effort"):
        fields.setdefault("think", False if effort == "none" else effort)
    return merge_fields({"options": options}, fields)

"""The request format of any OpenAI-compatible server, which adapts to the errors that the server returns."""

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

import attrs

from ctrlkit import Capabilities, Request
from ctrlkit_plugins.backbones.serving.errors import Response
from ctrlkit_plugins.backbones.serving.markup import escape_control_tokens
from ctrlkit_plugins.backbones.serving.responses import ModelOutput, parse_chat_completion

if TYPE_CHECKING:
    from ctrlkit_plugins.backbones.serving.connection import Connection

DEFAULT_CONCURRENCY = 16
REASONING_BUDGETS = (2048, 8192, 32768)
SAMPLING_FIELDS = ("top_p", "seed", "temperature")
OPTIONAL_FIELDS = (*SAMPLING_FIELDS, "logit_bias", "logprobs", "continue_final_message", "chat_template_kwargs")
"""Fields that are dropped, in this order, if an error names them."""
LIMIT_FIELDS = ("max_tokens", "max_completion_tokens", "max_output_tokens", "max_new_tokens")
CHOICE_TOP_LOGPROBS = 20
BYTES_PER_TOKEN = 3
"""Low for English prose, and about right for numbers and for other scripts."""


@attrs.frozen(kw_only=True)
class ServerOptions:
    """The options of the backbone that shape its requests."""

    model: str
    limit_field: str
    reasoning_tokens: int
    context_length: int | None
    extra: Mapping[str, Any]


@attrs.define(kw_only=True)
class Dialect:
    is_self_hosted: ClassVar[bool] = False
    """The server is known to reject a prompt that does not fit, and to return any reasoning. It may be slow."""
    reserves_token_limit: ClassVar[bool] = False
    """The server rejects a request unless its prompt and its whole token limit fit in the context."""

    connection: "Connection"
    options: ServerOptions
    model_version: str = ""
    """What the server has loaded under the model's name, if it tells."""
    reported_context_length: int | None = None
    slot_count: int | None = None
    """How many requests the server runs at once, if that is known."""
    rejected_fields: set[str] = attrs.Factory(set)
    limit_field: str = attrs.Factory(lambda self: self.options.limit_field, takes_self=True)
    reasoning_budget: int = attrs.Factory(lambda self: self.options.reasoning_tokens, takes_self=True)

    def get_capabilities(self) -> Capabilities:
        return Capabilities(
            context_length=min(filter(None, (self.reported_context_length, self.options.context_length)), default=None),
            json_schema="response_format" not in self.rejected_fields,
        )

    def get_chat_url(self) -> str:
        return self.connection.address.build_url("chat/completions")

    def get_context_length(self, body: Mapping[str, Any]) -> int | None:
        """Return the length of the context in which the server runs `body`."""
        return self.reported_context_length or self.options.context_length

    def get_prefix(self, request: Request) -> str:
        """Return the assistant prefix to send. A grammar applies from the first generated token, so it excludes one."""
        has_prefix = self.get_capabilities().assistant_prefix and not request.json_schema
        return escape_control_tokens(request.opening) if has_prefix else ""

    async def build_body(self, request: Request, token_limit: int | None) -> dict[str, Any]:
        fields = await self._build_optional_fields(request) | ({self.limit_field: token_limit} if token_limit else {})
        fields = {name: value for name, value in fields.items() if name not in self.rejected_fields}
        return merge_fields(fields, self.options.extra) | self._build_required_fields(request)

    def _build_required_fields(self, request: Request) -> dict[str, Any]:
        messages = [{"role": role, "content": escape_control_tokens(content)} for role, content in request.messages]
        if prefix := self.get_prefix(request):
            messages.append({"role": "assistant", "content": prefix})
        return {"model": self.options.model, "messages": messages}

    async def _build_optional_fields(self, request: Request) -> dict[str, Any]:
        fields = {name: getattr(request, name) for name in SAMPLING_FIELDS}
        if request.json_schema:
            schema = json.loads(request.json_schema)
            named_schema = {"name": "response", "schema": schema, "strict": _is_strict(schema)}
            fields["response_format"] = {"type": "json_schema", "json_schema": named_schema}
        return fields | self._build_logprob_fields(request)

    def _build_logprob_fields(self, request: Request) -> dict[str, Any]:
        # They slow each decoding step, and the likelihood of text that a grammar dictates means little.
        if request.json_schema or not self.get_capabilities().log_probabilities:
            return {}
        return {"logprobs": True, "top_logprobs": CHOICE_TOP_LOGPROBS if request.choices else 1}

    def parse_output(self, payload: Any) -> ModelOutput:
        return parse_chat_completion(payload)

    def adapt_to_error(self, body: Mapping[str, Any], response: Response) -> bool:
        """Change later requests to avoid the error that `body` caused. Return False if that is not possible."""
        names = body.keys() - self.options.extra.keys()
        if "max_tokens" in names and response.has_any("max_completion_tokens"):
            self.limit_field = "max_completion_tokens"
            return True
        rejected = [name for name in OPTIONAL_FIELDS if name in names and response.has_any(name)]
        self.rejected_fields.update(rejected[:1])
        return bool(rejected)

    def resize_context(self, body: Mapping[str, Any], error: Response | None = None) -> bool:
        """After an overflow, or else after `error`, change the context length. Return False if that cannot help."""
        return False

    def raise_reasoning_budget(self, spent_budget: int) -> bool:
        """Allow later requests more than `spent_budget` tokens of reasoning. Return False at the maximum."""
        budgets = [budget for budget in REASONING_BUDGETS if budget > spent_budget]
        if not budgets or self.options.extra.keys() & LIMIT_FIELDS:
            return False
        self.reasoning_budget = max(self.reasoning_budget, budgets[0])
        return True


def estimate_prompt_tokens(request: Request) -> int:
    return sum(len(message.content.encode()) for message in request.messages) // BYTES_PER_TOKEN


def merge_fields(fields: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Merge recursively. A recipe leaves `true` and `false` as text where no option gives them a type."""
    merged = dict(fields)
    for name, value in overrides.items():
        if isinstance(value, Mapping):
            is_mergeable = isinstance(fields.get(name), Mapping) and name not in ("response_format", "format")
            merged[name] = merge_fields(fields[name] if is_mergeable else {}, value)
        else:
            merged[name] = {"true": True, "false": False}.get(value, value) if isinstance(value, str) else value
    return merged


def _is_strict(schema: object) -> bool:
    """OpenAI's strict mode takes a schema only if each object requires all its properties and forbids others."""
    if isinstance(schema, list):
        return all(map(_is_strict, schema))
    if not isinstance(schema, dict):
        return True
    is_closed = schema.get("type") != "object" or (
        schema.get("additionalProperties") is False
        and set(schema.get("required", ())) == set(schema.get("properties", ()))
    )
    return is_closed and all(map(_is_strict, schema.values()))

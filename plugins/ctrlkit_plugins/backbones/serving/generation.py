"""One generation: the request is adapted and sent again until the server accepts it and the output is whole."""

from collections.abc import Awaitable, Callable
from http import HTTPStatus
from typing import Any, NamedTuple

import attrs

from ctrlkit import Completion, Message, Request
from ctrlkit_plugins.backbones.serving.dialect import LIMIT_FIELDS, REASONING_BUDGETS, Dialect
from ctrlkit_plugins.backbones.serving.errors import OVERFLOW, Response, RetryableError, parse_error_response
from ctrlkit_plugins.backbones.serving.responses import (
    MALFORMED_ERRORS,
    ModelOutput,
    build_completion,
    estimate_reasoning_tokens,
)

INVALID_REQUEST_STATUSES = (HTTPStatus.BAD_REQUEST, HTTPStatus.UNPROCESSABLE_ENTITY)
SCHEMA_STRINGS = ("response_format", "schema", "grammar", "structured output")
MIN_TOKENS_PER_WORD = 0.8
MIN_CONTEXT_LENGTH, CONTEXT_LENGTH_STEP, TOKEN_TOLERANCE = 1000, 512, 8
PADDING_TOKENS = 32


class Exchange(NamedTuple):
    """A request as it was sent, and its response. `token_limit` includes the reasoning budget."""

    body: dict[str, Any]
    prefix: str
    token_limit: int | None
    response: Response


type Post = Callable[[Request, bool], Awaitable[Exchange]]
"""Sends a request, with a token limit if the second argument is true."""


@attrs.define
class Generation:
    dialect: Dialect
    post: Post
    request: Request
    has_token_limit: bool = True
    has_dropped_schema: bool = False
    has_overflowed: bool = False

    async def run(self) -> Completion:
        while True:
            exchange = await self.post(self.request, self.has_token_limit)
            if exchange.response.status_code == HTTPStatus.OK:
                completion = await self._handle_success(exchange)
            else:
                completion = self._handle_error(exchange)
            if completion and not (completion.finish == "overflow" and self.dialect.resize_context(exchange.body)):
                return completion

    def _handle_error(self, exchange: Exchange) -> Completion | None:
        """Return the failed completion, or None if the request has changed and is to be sent again."""
        response = exchange.response
        if self.dialect.resize_context(exchange.body, response):
            return None
        is_invalid = response.status_code in INVALID_REQUEST_STATUSES
        is_server_error = response.status_code >= HTTPStatus.INTERNAL_SERVER_ERROR
        if is_server_error and response.has_any(*SCHEMA_STRINGS) and self._drop_schema():
            return None
        failure = parse_error_response(response)
        if not is_invalid or failure.finish == "refused":
            return failure
        if failure.finish == "overflow":
            self.has_overflowed = True
            may_fit = self.dialect.reserves_token_limit or (
                not self.dialect.is_self_hosted and (self.dialect.reasoning_budget or response.has_any(*LIMIT_FIELDS))
            )
            return None if may_fit and self._drop_token_limit() else failure
        if self.has_overflowed and not self.has_token_limit:
            return OVERFLOW
        is_changed = (
            self.dialect.adapt_to_error(exchange.body, response)
            or (response.has_any(*LIMIT_FIELDS) and self._change_token_limit(exchange.token_limit))
            or self._drop_schema()
        )
        return None if is_changed else failure

    def _change_token_limit(self, rejected_limit: int | None) -> bool:
        """Hosted reasoning models reject a small limit. Any server may reject a large one, and then uses its own."""
        if rejected_limit and rejected_limit < REASONING_BUDGETS[0]:
            return self.dialect.raise_reasoning_budget(rejected_limit)
        return self._drop_token_limit()

    def _drop_token_limit(self) -> bool:
        had_token_limit, self.has_token_limit = self.has_token_limit, False
        return had_token_limit

    def _drop_schema(self) -> bool:
        if not self.request.json_schema:
            return False
        self.request, self.has_dropped_schema = attrs.evolve(self.request, json_schema=None), True
        return True

    async def _handle_success(self, exchange: Exchange) -> Completion | None:
        """Return the completion, or None if the request is to be sent again with a larger reasoning budget."""
        if self.has_dropped_schema:  # Only this success shows that the schema caused the error.
            self.dialect.rejected_fields.add("response_format")
        output, completion = self._parse_exchange(exchange)
        if completion.error or completion.finish in ("refused", "overflow"):
            return completion
        if self._has_filled_context(exchange, completion) or await self._was_prompt_truncated(output.prompt_tokens):
            return attrs.evolve(
                OVERFLOW, prompt_tokens=output.prompt_tokens, completion_tokens=output.completion_tokens
            )
        if not self._was_cut_by_reasoning(exchange, output, completion):
            return completion
        if exchange.token_limit and self.dialect.raise_reasoning_budget(exchange.token_limit - self.request.max_tokens):
            return None
        error = "the model spent all its tokens on reasoning; raise backbone.reasoning_tokens"
        return completion if completion.text else Completion("", error=error)

    def _parse_exchange(self, exchange: Exchange) -> tuple[ModelOutput, Completion]:
        response = exchange.response
        try:
            output = self.dialect.parse_output(response.parse_json())
            return output, build_completion(output, self.request, exchange.prefix, response.excerpt)
        except MALFORMED_ERRORS:
            raise RetryableError(f"a response that is not a chat completion: {response.excerpt}") from None

    def _has_filled_context(self, exchange: Exchange, completion: Completion) -> bool:
        """Whether the server shifted the context to go on, or stopped before the token limit for lack of context."""
        token_count = completion.prompt_tokens + completion.completion_tokens
        has_stopped_early = completion.finish == "length" and (
            not exchange.token_limit or completion.completion_tokens < exchange.token_limit
        )
        if context_length := self.dialect.get_context_length(exchange.body):
            return token_count > context_length - (TOKEN_TOLERANCE if has_stopped_early else 0)
        return has_stopped_early and _is_near_usual_context_length(token_count)

    async def _was_prompt_truncated(self, prompt_tokens: int) -> bool:
        """Some servers drop part of a long prompt with no error, but their count of its tokens shows it."""
        if 0 < prompt_tokens < MIN_TOKENS_PER_WORD * sum(len(content.split()) for _, content in self.request.messages):
            return True
        if self.dialect.is_self_hosted or not _is_near_usual_context_length(prompt_tokens):
            return False
        # If a longer prompt has no more tokens, this one was truncated.
        *earlier, (role, content) = self.request.messages
        padded = Request((*earlier, Message(role, content + " and" * PADDING_TOKENS)), max_tokens=1)
        exchange = await self.post(padded, True)
        if exchange.response.status_code != HTTPStatus.OK:
            return False
        return self._parse_exchange(exchange)[0].prompt_tokens < prompt_tokens + PADDING_TOKENS / 2

    def _was_cut_by_reasoning(self, exchange: Exchange, output: ModelOutput, completion: Completion) -> bool:
        """Whether reasoning left the text fewer than `max_tokens` tokens."""
        if completion.finish != "length" or any(completion.probabilities):
            return False
        token_limit = exchange.token_limit or self.request.max_tokens
        if estimate_reasoning_tokens(output, self.request, token_limit) > token_limit - self.request.max_tokens:
            return True
        # A hosted service may neither return nor count it. Then there are fewer characters than allowed tokens.
        return not self.dialect.is_self_hosted and len(completion.text) < self.request.max_tokens


def _is_near_usual_context_length(token_count: int) -> bool:
    distance = (token_count + TOKEN_TOLERANCE) % CONTEXT_LENGTH_STEP
    return token_count >= MIN_CONTEXT_LENGTH and distance <= 2 * TOKEN_TOLERANCE

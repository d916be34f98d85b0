"""From a successful response to a completion."""

import math
from collections.abc import Sequence
from itertools import accumulate
from statistics import fmean
from typing import Any

import attrs
from attrs.validators import instance_of, optional

from ctrlkit import Completion, Request
from ctrlkit_plugins.backbones.serving.errors import RetryableError
from ctrlkit_plugins.backbones.serving.markup import strip_reasoning

STOP_REASONS = (None, "", "stop", "eos", "eos_token", "end_turn", "stop_sequence")
LENGTH_REASONS = ("length", "max_tokens")
OVERFLOW_REASONS = ("model_length", "model_context_window_exceeded")
MALFORMED_ERRORS = (ValueError, LookupError, TypeError, AttributeError, OverflowError)
"""What reading JSON of an unexpected shape raises."""


def parse_count(value: object) -> int:
    """Return a count from a response, or 0 if it is missing or is not a count."""
    return int(str(value)) if str(value).isdecimal() else 0


def get_nested(value: Any, *keys: str) -> Any:
    """Return `value[keys[0]][keys[1]]...`, or None if a level is missing or is not an object."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


@attrs.frozen(kw_only=True)
class ModelOutput:
    """The fields of a response, in a form that is the same for every API."""

    content: str | None = attrs.field(validator=optional(instance_of(str)))
    finish_reason: object
    reasoning: str = ""
    """Reasoning that the server separated from `content`."""
    prompt_tokens: int = 0
    completion_tokens: int = 0
    reasoning_tokens: int = 0
    """As the server counted them, or 0 if it did not."""
    logprobs: Any = None
    """A list with the `token`, `bytes`, `logprob` and `top_logprobs` of each token, or None."""


def parse_chat_completion(payload: Any) -> ModelOutput:
    choice, usage = payload["choices"][0], payload.get("usage")
    reason, message = choice.get("finish_reason"), choice.get("message")
    if get_nested(message, "refusal"):
        reason = "refusal"
    elif choice.get("error"):
        reason = "error"
    elif reason in STOP_REASONS and not isinstance(message, dict):
        raise TypeError("`message` is not an object")
    if isinstance(content := get_nested(message, "content"), list):
        content = "".join(part["text"] for part in content if part.get("type") == "text")
    prompt_tokens, completion_tokens, total_tokens = (
        parse_count(get_nested(usage, f"{name}_tokens")) for name in ("prompt", "completion", "total")
    )
    # Gemini counts reasoning in `total_tokens` only.
    unlisted_tokens = max(total_tokens - prompt_tokens - completion_tokens, 0) if prompt_tokens else 0
    reasoning_tokens = parse_count(get_nested(usage, "completion_tokens_details", "reasoning_tokens"))
    return ModelOutput(
        content=content,
        finish_reason=reason,
        reasoning=str(get_nested(message, "reasoning_content") or get_nested(message, "reasoning") or ""),
        prompt_tokens=prompt_tokens,
        completion_tokens=completion_tokens + unlisted_tokens,
        reasoning_tokens=reasoning_tokens or unlisted_tokens,
        logprobs=get_nested(choice, "logprobs", "content"),
    )


def build_completion(output: ModelOutput, request: Request, prefix: str, excerpt: str) -> Completion:
    """Convert a model's output to a completion.

    Args:
        output: The parsed response.
        request: The request that it answers.
        prefix: The assistant prefix that was sent. llama.cpp repeats it in the content, and vLLM does not.
        excerpt: The start of the response's body, for error messages.
    Raises:
        RetryableError: The finish reason is an error, or is unknown.
    """
    usage, reason = (output.prompt_tokens, output.completion_tokens), output.finish_reason
    if str(reason).startswith(("content_filter", "refusal")):
        return Completion("", "refused", *usage)
    if reason in OVERFLOW_REASONS:
        return Completion("", "overflow", *usage)
    if reason not in (*STOP_REASONS, *LENGTH_REASONS):
        raise RetryableError(f"a response that ended with '{reason}': {excerpt}")
    generated = _extract_text(output, request).removeprefix(prefix)
    if reason in STOP_REASONS and not (prefix or generated.strip()) and (output.content is None or output.reasoning):
        return Completion("", error=f"the server's response has no content: {excerpt}")
    answer = generated.strip().lstrip("*")
    entries = _select_entries(output.logprobs, answer) if output.logprobs and answer else []
    return Completion(
        (prefix + generated).strip(),
        "length" if reason in LENGTH_REASONS else "stop",
        *usage,
        probabilities=_compute_choice_probabilities(request.choices, answer, entries),
        likelihood=math.exp(fmean(entry["logprob"] for entry in entries)) if entries else None,
    )


def estimate_reasoning_tokens(output: ModelOutput, request: Request, token_limit: int) -> float:
    """Return the server's count, or else reasoning's share of the characters times `token_limit`, which was reached."""
    character_count = len(output.reasoning) + len(output.content or "")
    text_share = len(_extract_text(output, request)) / character_count if character_count else 0.0
    return output.reasoning_tokens or (1 - text_share) * token_limit


def _extract_text(output: ModelOutput, request: Request) -> str:
    # JSON can hold a lone surrogate, which no output file can.
    content = (output.content or "").encode(errors="replace").decode()
    return strip_reasoning(content, "\n".join(message.content for message in request.messages))


def _select_entries(entries: Sequence[Any], answer: str) -> list[Any]:
    """Return the entries of `answer`'s own tokens, without those of reasoning or of the end of the sequence."""
    pieces = [bytes(entry.get("bytes") or entry["token"].encode()) for entry in entries]
    start = b"".join(pieces).rfind(answer.encode())
    stop = start + len(answer.encode())
    if start < 0:
        start, stop = 0, sum(map(len, pieces))
    spans = zip(entries, pieces, accumulate(map(len, pieces)), strict=True)
    return [entry for entry, piece, end in spans if end > start and end - len(piece) < stop]


def _compute_choice_probabilities(choices: Sequence[str], answer: str, entries: Sequence[Any]) -> tuple[float, ...]:
    """Normalize the probabilities of the first tokens that start just one choice. Without any, `answer` decides."""
    weights = [0.0] * len(choices)
    for candidate in (entries[0].get("top_logprobs") or []) if entries and choices else []:
        token = candidate["token"].strip().casefold()
        indices = [index for index, choice in enumerate(choices) if token and choice.casefold().startswith(token)]
        if len(indices) == 1:
            weights[indices[0]] += math.exp(candidate["logprob"])
    if total := sum(weights):
        return tuple(weight / total for weight in weights)
    return tuple(float(answer.casefold().startswith(choice.casefold())) for choice in choices)

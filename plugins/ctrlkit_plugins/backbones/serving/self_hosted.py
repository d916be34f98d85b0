"""The extensions of llama.cpp and vLLM: an assistant prefix, logit bias and log-probabilities."""

from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, ClassVar
from urllib.parse import urlencode

import attrs

from ctrlkit import Capabilities, Request
from ctrlkit.toolkit import Nudge
from ctrlkit_plugins.backbones.serving.dialect import Dialect
from ctrlkit_plugins.backbones.serving.errors import RetryableError
from ctrlkit_plugins.backbones.serving.markup import escape_control_tokens
from ctrlkit_plugins.backbones.serving.responses import get_nested, parse_count


@attrs.define(kw_only=True)
class SelfHostedDialect(Dialect, ABC):
    is_self_hosted = True
    max_bias_count: ClassVar[int | None] = None

    eos_token_id: int | None = None
    """None if the server's tokenizer cannot be reached, as behind a gateway that forwards only `/v1`."""

    @abstractmethod
    async def load_metadata(self) -> None:
        """Query the server for what its list of models lacks."""

    @abstractmethod
    async def _tokenize_text(self, text: str) -> list[int]: ...

    def get_capabilities(self) -> Capabilities:
        return attrs.evolve(
            super().get_capabilities(),
            assistant_prefix="continue_final_message" not in self.rejected_fields,
            logit_bias=self.eos_token_id is not None and "logit_bias" not in self.rejected_fields,
            log_probabilities="logprobs" not in self.rejected_fields,
        )

    async def _build_optional_fields(self, request: Request) -> dict[str, Any]:
        fields = await super()._build_optional_fields(request)
        if prefix := self.get_prefix(request):
            fields |= {"continue_final_message": True, "add_generation_prompt": False}
        if prefix or not self.options.reasoning_tokens:
            fields["chat_template_kwargs"] = {"enable_thinking": False}
        if self.get_capabilities().logit_bias and (nudges := [n for n in request.nudges if n.context == 0]):
            fields["logit_bias"] = await self._build_logit_bias(nudges)
        return fields

    async def _build_logit_bias(self, nudges: Sequence[Nudge]) -> dict[str, float]:
        """Sum the biases by token id. Past `max_bias_count`, keep the largest, and then the most frequent tokens."""
        biases, frequencies = defaultdict[str, float](float), Counter[str]()
        for text, _, bias in nudges:
            token_ids = await self._tokenize_text(escape_control_tokens(text)) if text else []
            if text and not token_ids:
                raise RetryableError("no tokens from /tokenize")
            counts = Counter(map(str, [self.eos_token_id, *token_ids]))
            frequencies.update(counts)
            for token_id in counts:
                biases[token_id] += bias
        ranked = sorted(biases, key=lambda token_id: (-abs(biases[token_id]), -frequencies[token_id]))
        return {token_id: biases[token_id] for token_id in ranked[: self.max_bias_count]}

    async def _fetch_tokens(self, **fields: object) -> list[int]:
        tokens = (await self.connection.fetch_metadata("tokenize", {"model": self.options.model} | fields)).get(
            "tokens"
        )
        return tokens if isinstance(tokens, list) else []


@attrs.define(kw_only=True)
class LlamaCppDialect(SelfHostedDialect):
    async def load_metadata(self) -> None:
        # A server in router mode holds several models, and needs the name.
        properties = await self.connection.fetch_metadata(f"props?{urlencode({'model': self.options.model})}")
        slot_context_length = parse_count(get_nested(properties, "default_generation_settings", "n_ctx"))
        self.reported_context_length = slot_context_length or self.reported_context_length
        self.slot_count = parse_count(properties.get("total_slots")) or None
        if eos_token := properties.get("eos_token"):
            self.eos_token_id = next(reversed(await self._tokenize_text(eos_token)), None)

    async def _tokenize_text(self, text: str) -> list[int]:
        return await self._fetch_tokens(content=text)


@attrs.define(kw_only=True)
class VllmDialect(SelfHostedDialect):
    reserves_token_limit = True
    max_bias_count = 1024

    async def load_metadata(self) -> None:
        """vLLM does not report its EOS token. It is the first token that the chat template adds to end a turn."""
        chat = {"messages": [{"role": role, "content": "a"} for role in ("user", "assistant")]}
        closed_turn = await self._fetch_tokens(**chat, add_generation_prompt=False)
        open_turn = await self._fetch_tokens(**chat, add_generation_prompt=False, continue_final_message=True)
        if open_turn and closed_turn[: len(open_turn)] == open_turn:
            self.eos_token_id = next(iter(closed_turn[len(open_turn) :]), None)

    async def _tokenize_text(self, text: str) -> list[int]:
        return await self._fetch_tokens(prompt=text, add_special_tokens=False)

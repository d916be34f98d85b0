"""The state of one completion during decoding: its tokens, logit biases and stopping conditions."""

import math
import random
from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from statistics import fmean
from typing import Any, Literal

from ctrlkit import Completion, Request, sentences, words


@lru_cache(maxsize=32)
def _index_continuations(tokenizer: Any, text: str, ngram_size: int) -> dict[tuple[int, ...], Sequence[int]]:
    """Map each token n-gram of `text` to the tokens that follow it. The end of `text` is an EOS token."""
    tokens = tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True, verbose=False)
    tokens += [] if tokenizer.eos_token_id is None else [tokenizer.eos_token_id]
    continuations = defaultdict(set)
    for end in range(ngram_size, len(tokens)):
        continuations[tuple(tokens[end - ngram_size : end])].add(tokens[end])
    return {ngram: array("q", next_tokens) for ngram, next_tokens in continuations.items()}


@lru_cache(maxsize=1 << 16)
def _decode_token(tokenizer: Any, token: int) -> str:
    """The token is decoded after another, since some tokenizers drop the leading space of a first token."""
    anchor = tokenizer.encode("a", add_special_tokens=False)
    return _decode_tokens(tokenizer, [*anchor, token])[1:]


def _decode_tokens(tokenizer: Any, tokens: list[int]) -> str:
    return str(tokenizer.decode(tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False))


class SequenceState:
    """One row of a decoding batch.

    Args:
        prompt: The token ids of the rendered request, with its assistant prefix.
        free_context: How many more tokens fit the model's context.
    """

    def __init__(
        self, request: Request, prompt: list[int], free_context: int, tokenizer: Any, stop_tokens: set[int]
    ) -> None:
        self.request = request
        self.prompt = prompt
        self.max_new_tokens = min(1 if request.choices else request.max_tokens, free_context)
        self._tokenizer = tokenizer
        self._stop_tokens = stop_tokens
        self._ngram_biases = [
            (n.context, n.bias, _index_continuations(tokenizer, n.text, n.context)) for n in request.nudges
        ]
        self.reset_state()

    def reset_state(self) -> None:
        self.tokens: list[int] = []
        self.finish: Literal["stop", "length"] | None = None
        self.random = random.Random(self.request.seed)
        self.choice_probabilities: list[float] = []
        self.log_probabilities: list[float] = []
        self._end_offset: int | None = None
        self._generated_text = ""

    @property
    def text(self) -> str:
        return _decode_tokens(self._tokenizer, self._prefix_tokens + self.tokens)[: self._end_offset]

    @cached_property
    def _prefix_tokens(self) -> list[int]:
        return list(self._tokenizer.encode(self.request.opening, add_special_tokens=False))

    def get_logit_biases(self) -> Iterator[tuple[Sequence[int], float]]:
        """Yield the token ids and the bias of each `Nudge` that applies to the next token."""
        for ngram_size, bias, continuations in self._ngram_biases:
            if (tokens := continuations.get(tuple(self.tokens[-ngram_size:]) if ngram_size else ())) is not None:
                yield tokens, bias

    def compute_guide_biases(self, tokens: list[int]) -> Sequence[float]:
        if not self.request.guide:
            return [0.0] * len(tokens)
        return self.request.guide.biases(self._generated_text, [_decode_token(self._tokenizer, t) for t in tokens])

    def append_token(self, token: int) -> None:
        """Add a sampled token, and set `finish` if it ends the completion."""
        if token in self._stop_tokens:
            self.finish = "stop"
            return
        self.tokens.append(token)
        if self._has_enough_words() or self._is_guide_done():
            self.finish = "stop"
        elif len(self.tokens) >= self.max_new_tokens:
            self.finish = "length"

    def _is_guide_done(self) -> bool:
        if not self.request.guide:
            return False
        self._generated_text = self.text[len(_decode_tokens(self._tokenizer, self._prefix_tokens)) :]
        return self.request.guide.is_done(self._generated_text)

    def _has_enough_words(self) -> bool:
        """A sentence boundary is certain only once the next sentence begins, as with "Dr."."""
        min_words = self.request.enough_words
        if min_words is None or len(self.tokens) + len(self.request.opening) < min_words:
            return False
        text = self.text
        *complete_sentences, last_sentence = sentences(text) or [""]
        if not complete_sentences or len(words(" ".join(complete_sentences))) < min_words:
            return False
        self._end_offset = text.rindex(last_sentence)
        return True

    def get_choice_tokens(self) -> list[int]:
        return [self._tokenizer.encode(choice, add_special_tokens=False)[0] for choice in self.request.choices]

    def build_completion(self) -> Completion:
        if self.max_new_tokens <= 0:
            return Completion("", "overflow", len(self.prompt))
        if probabilities := self.choice_probabilities:
            choice = self.request.choices[probabilities.index(max(probabilities))]
            return Completion(choice, "stop", len(self.prompt), 1, tuple(probabilities))
        # The last token only signals the end, so it does not count in the likelihood.
        likelihood = math.exp(fmean(self.log_probabilities[:-1])) if len(self.log_probabilities) > 1 else None
        token_counts = len(self.prompt), len(self.tokens)
        return Completion(self.text.strip(), self.finish or "length", *token_counts, likelihood=likelihood)

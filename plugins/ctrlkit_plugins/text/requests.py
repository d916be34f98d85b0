"""Builds yes/no and few-shot requests to a language model."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from ctrlkit import Backbone, Message, Request, Task

MAX_ANSWER_TOKENS = 4
YES_NO = ("Yes", "No")


def build_yes_no_request(question: str, group: int | str = 0) -> Request:
    return Request((Message("user", f"{question} Answer Yes or No."),), MAX_ANSWER_TOKENS, choices=YES_NO, group=group)


def query_yes_probabilities(backbone: Backbone, task: Task, requests: Iterable[Request]) -> list[float]:
    """Complete yes/no requests in one batch. A request that overflows the context gets probability 0."""
    completions = backbone.generate([(task, request) for request in requests])
    return [max(completion.probabilities[:1], default=0) for completion in completions]


class FewShot(NamedTuple):
    """A prompt with (input, output) examples, which a small model follows better than an instruction alone."""

    group: str
    """Names the prefix that its requests share, so that a backbone encodes it once."""
    instruction: str
    examples: Mapping[str, str]

    def build_request(self, query: str, max_tokens: int = 256, choices: tuple[str, ...] = ()) -> Request:
        turns = (m for q, a in self.examples.items() for m in (Message("user", q), Message("assistant", a)))
        messages = Message("system", self.instruction), *turns, Message("user", query)
        return Request(messages, max_tokens, choices=choices, group=self.group)


def filter_confirmed[Key](backbone: Backbone, task: Task, prompt: FewShot, queries: Mapping[Key, str]) -> set[Key]:
    """Return the keys of the queries for which the probability of yes exceeds one half."""
    requests = (prompt.build_request(query, MAX_ANSWER_TOKENS, YES_NO) for query in queries.values())
    return {key for key, p in zip(queries, query_yes_probabilities(backbone, task, requests), strict=True) if p > 1 / 2}

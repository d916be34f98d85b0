"""Backbones: requests in, completions out."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Literal, NamedTuple

import attrs

from ctrlkit.base.component import Component
from ctrlkit.base.errors import BackboneError, blame
from ctrlkit.draft import Task


class Message(NamedTuple):
    role: Literal["system", "user", "assistant"]
    content: str


class Nudge(NamedTuple):
    """Add `bias` to the logit of each token that follows the completion's last `context` tokens in `text`.

    The end of the text counts as a token, so an empty text biases only the end-of-sequence token.
    """

    text: str
    context: int
    bias: float


class Guide(ABC):
    """A logits processor for one completion. `text` is the completion so far, without its assistant prefix."""

    @abstractmethod
    def biases(self, text: str, pieces: Sequence[str]) -> Sequence[float]:
        """Return a logit bias for the text of each candidate token. The empty piece is end-of-sequence."""

    @abstractmethod
    def is_done(self, text: str) -> bool:
        """Whether decoding should stop."""


@attrs.frozen
class Request:
    """A request for one completion.

    `opening` is the assistant prefix. `enough_words` stops decoding at the end of the sentence that reaches
    that word count. These, `nudges`, `guide` and `json_schema` are hints: `Capabilities` says which a backbone
    applies. With `choices`, the completion is one of them.
    """

    messages: tuple[Message, ...]
    max_tokens: int = 256
    temperature: float = 0.0
    top_p: float = 1.0
    seed: int = 0
    opening: str = ""
    enough_words: int | None = None
    nudges: tuple[Nudge, ...] = ()
    choices: tuple[str, ...] = ()
    guide: Guide | None = None
    group: int | str = attrs.field(default=0, eq=False)
    """Requests of one group likely have a long common prefix. By default, `generate` groups them by document.

    Name a group whose prefix is the same for all documents, such as a prompt's examples, and it is encoded once.
    """
    json_schema: str | None = None
    """A JSON Schema for the completion, serialized so that the request stays hashable."""


@attrs.frozen
class Completion:
    """A model's output, including the assistant prefix. `probabilities` has an entry for each of the request's choices.

    `likelihood` is the geometric mean of its tokens' probabilities before any steering, if the backbone knows them.
    """

    text: str
    finish: Literal["stop", "length", "overflow", "refused"] = "stop"
    prompt_tokens: int = 0
    completion_tokens: int = 0
    probabilities: tuple[float, ...] = ()
    error: str | None = None
    """Why this request failed, which fails its document."""
    likelihood: float | None = attrs.field(default=None, eq=False)


@attrs.frozen(kw_only=True)
class Capabilities:
    """The optional parts of a `Request` and a `Completion` that a backbone supports."""

    context_length: int | None = None
    """The maximum token count of a prompt and its completion together, or None if it is unknown."""
    assistant_prefix: bool = False
    """A completion continues `Request.opening`."""
    logit_bias: bool = False
    """Each of `Request.nudges` whose `context` is 0 is applied."""
    logits_processor: bool = False
    """`Request.guide`, `Request.enough_words` and every nudge are applied at each token."""
    log_probabilities: bool = False
    """`Completion.probabilities` are the model's own, not only 0 and 1, and `Completion.likelihood` is set."""
    json_schema: bool = False
    """A completion is constrained to `Request.json_schema`."""


class Backbone(Component, ABC):
    """A language model. It never truncates a prompt: one that does not fit finishes with "overflow"."""

    kind = "backbone"

    def get_capabilities(self) -> Capabilities:
        """By default, none. This may load the model's config or query its server, so call it only during a run."""
        return Capabilities()

    @property
    def documents_at_once(self) -> int:
        """For a backbone that waits with `result_of`, the number of concurrent documents that saturates it."""
        return 0

    @abstractmethod
    def complete(self, requests: Sequence[Request]) -> list[Completion]:
        """Return a completion for each request, in order. Report the failure of one request in its `error`."""

    def generate(self, requests: Sequence[tuple[Task, Request]]) -> list[Completion]:
        """Complete each request and add it to its task's usage. A request with `choices` is not a generation.

        Raises:
            BackboneError: A completion has an `error`.
        """
        grouped = [attrs.evolve(r, group=r.group or hash(task.document.text)) for task, r in requests]
        with blame(self):
            completions = self.complete(grouped) if grouped else []
            for (task, request), completion in zip(requests, completions, strict=True):
                if completion.error:
                    raise BackboneError(completion.error)
                task.usage.generations += not request.choices
                task.usage.prompt_tokens += completion.prompt_tokens
                task.usage.completion_tokens += completion.completion_tokens
        return completions

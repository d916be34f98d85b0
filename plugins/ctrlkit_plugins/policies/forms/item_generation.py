"""Generates one-line items in a batch, each from its own excerpt, and has the model validate them."""

from collections.abc import Sequence
from typing import NamedTuple

import attrs

from ctrlkit import Backbone, Completion, Document, Message, Request, Task, sentences
from ctrlkit.toolkit import Guide, derive_seed, status
from ctrlkit_plugins.policies.completion_parsing import MAX_TOKENS_PER_WORD, extract_complete_sentences
from ctrlkit_plugins.rewards.checking.facts import find_unsupported_facts
from ctrlkit_plugins.text.counting import count_remaining_generations
from ctrlkit_plugins.text.evidence import render_excerpt
from ctrlkit_plugins.text.languages import LANGUAGE_NAMES
from ctrlkit_plugins.text.requests import build_yes_no_request, query_yes_probabilities
from ctrlkit_plugins.text.templates import enclose_text
from ctrlkit_plugins.text.word_budget import get_length_goals

VALIDATION_PROMPT = "Claim: {}\n\nIs the claim accurate according to the meeting?"


class ItemPrompt(NamedTuple):
    sentence_indices: Sequence[int]
    """The source sentences that the prompt shows."""
    instruction: str
    assistant_prefix: str
    max_words: int


class GeneratedItem(NamedTuple):
    text: str
    support: float


@attrs.frozen
class _SingleLineGuide(Guide):
    language: str
    max_sentences: int

    def biases(self, text: str, pieces: Sequence[str]) -> Sequence[float]:
        return [0.0] * len(pieces)

    def is_done(self, text: str) -> bool:
        return "\n" in text or len(sentences(text, self.language)) > self.max_sentences


def render_item_instructions(task: Task, *, include_speakers: bool = True) -> str:
    """Join the instructions of the targets that apply to a single item: all but those of length and form."""
    goals = (goal for name, goal in task.goals.items() if name not in get_length_goals(task))
    return " ".join(a.instruction(t) for a, t, _ in goals if not a.form(t) and (include_speakers or not a.speakers(t)))


def truncate_to_budget[Item](task: Task, items: Sequence[Item]) -> Sequence[Item]:
    """Keep as many items as half the remaining generation budget covers. The other half is left for the prose."""
    return items[: int(min(len(items), count_remaining_generations(task) / 2))]


def generate_items(
    backbone: Backbone,
    task: Task,
    prompts: Sequence[ItemPrompt],
    temperatures: Sequence[float] = (0.0,),
    max_sentences: int = 1,
) -> list[list[GeneratedItem]]:
    """Generate and validate the candidates for each prompt.

    Args:
        temperatures: The temperature of each completion that is requested for a prompt.
        max_sentences: A completion gives a candidate for each of its prefixes of up to this many sentences.

    Returns:
        For each prompt, the distinct candidates that have no unsupported name or number.
    """
    samples = truncate_to_budget(task, [(i, n) for n in range(len(temperatures)) for i in range(len(prompts))])
    requests = [(task, _build_request(task, prompts[i], n, temperatures[n], max_sentences)) for i, n in samples]
    with status("Writing items"):
        pairs = zip(samples, backbone.generate(requests), strict=True)
    texts = {(i, text): None for (i, _), c in pairs for text in _extract_prefixes(task.document, c, max_sentences)}
    questions = (_prepend_excerpt(task, prompts[i], VALIDATION_PROMPT.format(text)) for i, text in texts)
    with status("Checking"):
        probabilities = query_yes_probabilities(backbone, task, map(build_yes_no_request, questions))
    items: list[list[GeneratedItem]] = [[] for _ in prompts]
    for (index, text), probability in zip(texts, probabilities, strict=True):
        items[index].append(GeneratedItem(text, probability))
    return items


def _prepend_excerpt(task: Task, prompt: ItemPrompt, text: str) -> str:
    return f"{enclose_text('meeting', render_excerpt(task.document, prompt.sentence_indices))}\n\n{text}"


def _build_request(
    task: Task, prompt: ItemPrompt, sample_index: int, temperature: float, max_sentences: int
) -> Request:
    language, instruction = task.document.language, prompt.instruction
    if language != "en":
        instruction += f" Write in {LANGUAGE_NAMES.get(language, 'the language of the meeting')}."
    return Request(
        (Message("user", _prepend_excerpt(task, prompt, instruction)),),
        MAX_TOKENS_PER_WORD * prompt.max_words,
        temperature=temperature,
        seed=derive_seed(task.seed, prompt.sentence_indices[0], sample_index),
        opening=prompt.assistant_prefix,
        guide=_SingleLineGuide(language, max_sentences),
    )


def _extract_prefixes(document: Document, completion: Completion, max_sentences: int) -> list[str]:
    """Return the completion's first sentence, its first two, and so on, except any with unsupported facts."""
    # The guide stops decoding once a further sentence starts, so that sentence is a fragment.
    line = " ".join(sentences(completion.text.partition("\n")[0], document.language)[:max_sentences])
    texts = extract_complete_sentences(attrs.evolve(completion, text=line), document)[:max_sentences]
    prefixes = (" ".join(texts[: index + 1]) for index in range(len(texts)))
    return [prefix for prefix in prefixes if not find_unsupported_facts(document, prefix)]

"""Detects a refusal that a backbone returns as an ordinary completion."""

from collections.abc import Sequence
from itertools import pairwise
from statistics import fmean

import attrs
from attrs.validators import ge, le

from ctrlkit import Backbone, Completion, Document, Request, Task, option, remembered
from ctrlkit_plugins.text.evidence import build_inverted_index, retrieve_sentences
from ctrlkit_plugins.text.lexical import extract_content_stems
from ctrlkit_plugins.text.requests import build_yes_no_request
from ctrlkit_plugins.text.templates import build_placeholder_validator, enclose_text, render_template


@attrs.frozen
class RefusalCheck:
    """Word overlap selects the suspect completions, and the model classifies them."""

    enabled: bool = option(False, "each suspect completion costs one more request, which is not a generation")
    min_overlap: float = option(0.2, "a completion with a lower share of source bigrams is suspect", ge(0), le(1))
    min_summary_probability: float = option(0.1, "a lower probability of 'Yes' marks a refusal", ge(0), le(1))
    prompt: str = option(
        "An assistant was asked to summarize a document.\n$response\n"
        "Did it write a summary, rather than decline the request?",
        "the question to the model",
        build_placeholder_validator("response", required="response"),
    )

    def mark_refusals(
        self, backbone: Backbone, requests: Sequence[tuple[Task, Request]], completions: Sequence[Completion]
    ) -> list[Completion]:
        """Return `completions`, with each refusal replaced by an empty completion whose `finish` is "refused".

        A completion that continues an assistant prefix has begun as a summary, and is not checked.
        """
        suspects = {
            index: task
            for index, ((task, request), completion) in enumerate(zip(requests, completions, strict=True))
            if self.enabled
            and completion.text
            and not (request.opening and backbone.get_capabilities().assistant_prefix)
            and _compute_overlap(completion.text, task.document) < self.min_overlap
        }
        questions = [(task, self._build_question(completions[index])) for index, task in suspects.items()]
        marked = list(completions)
        for (index, task), verdict in zip(suspects.items(), backbone.generate(questions), strict=True):
            if any(verdict.probabilities):
                is_refusal = verdict.probabilities[0] < self.min_summary_probability
            else:  # The model chose neither answer, so the text stands if it has any evidence.
                is_refusal = not retrieve_sentences(task.document, completions[index].text)
            if is_refusal:
                marked[index] = Completion("", "refused")
        return marked

    def _build_question(self, completion: Completion) -> Request:
        return build_yes_no_request(render_template(self.prompt, response=enclose_text("response", completion.text)))


def _compute_overlap(text: str, document: Document) -> float:
    """Return the share of the text's content bigrams that the document has. A single content word counts as one."""
    stems = extract_content_stems(text)
    matches = [bigram in _collect_content_bigrams(document) for bigram in pairwise(stems)]
    return fmean(matches or [stem in build_inverted_index(document) for stem in stems] or [0])


@remembered
def _collect_content_bigrams(document: Document) -> set[tuple[str, str]]:
    return set(pairwise(extract_content_stems(document.text)))

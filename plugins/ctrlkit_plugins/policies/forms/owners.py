"""Determines the owner of a requested task."""

from ctrlkit import Backbone, Document, Sentence, Task
from ctrlkit_plugins.text.lexical import contains_phrase, extract_content_stems
from ctrlkit_plugins.text.requests import FewShot, filter_confirmed

INSTRUCTION = "Answer Yes if the sentence names this person as the one who is to do the task, and No if it does not."
EXAMPLES = {
    "Sentence: Hana, can you call the plumber?\nPerson: Hana": "Yes",
    "Sentence: Could you forward the minutes to Omar?\nPerson: Omar": "No",
    "Sentence: So Lee and Kim are going to draft it.\nPerson: Lee and Kim": "Yes",
    "Sentence: Print the badges before Monday, please.\nPerson: Print": "No",
}


def find_assignee(document: Document, request_index: int, item_text: str) -> str | None:
    """Return the name that `item_text` starts with, if it is an adjacent speaker's or occurs in the request."""
    source = document.sentences
    request, neighbours = source[request_index], source[max(0, request_index - 1) : request_index + 2]
    for speaker in sorted({s.speaker for s in neighbours if s.speaker and s.speaker != request.speaker}):
        if item_text.startswith(speaker):
            return speaker
    # The longest prefix that ends with a capitalized word is tried first, for owners such as "Carl or Joel".
    tokens = item_text.split()
    names = (" ".join(tokens[:count]) for count in range(len(tokens), 0, -1) if tokens[count - 1][0].isupper())
    if not request.speaker and not request.text.islower():
        names = (name for name in names if name in request.text)  # The item capitalizes any first word.
    return next((name for name in names if contains_phrase(request.text, name) and extract_content_stems(name)), None)


def confirm_owners[Key](backbone: Backbone, task: Task, items: dict[Key, Sentence]) -> dict[Key, Sentence]:
    """Drop each item from an unlabelled turn whose owner the model does not confirm.

    With no speaker labels to compare, a recipient or any capitalized word passes `find_assignee`.
    """
    spans = {key: slice(*item.span) for key, item in items.items() if item.owner and item.span and not item.speaker}
    queries = {key: f"Sentence: {task.document.text[span]}\nPerson: {items[key].owner}" for key, span in spans.items()}
    confirmed = filter_confirmed(backbone, task, FewShot("owners", INSTRUCTION, EXAMPLES), queries)
    return {key: item for key, item in items.items() if key in confirmed or key not in queries}

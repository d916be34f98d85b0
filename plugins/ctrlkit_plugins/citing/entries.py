"""An entry is one sentence or list item in a model's JSON, with the passages that it cites."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import attrs

from ctrlkit import Completion, Draft, Sentence, Task, sentences, words
from ctrlkit_plugins.citing.config import CITATIONS
from ctrlkit_plugins.citing.layouts import Section, get_summary_language
from ctrlkit_plugins.citing.passages import Passage, index_passages_by_sentence, split_passages
from ctrlkit_plugins.citing.retrieval import Retriever
from ctrlkit_plugins.text.evidence import build_inverted_index
from ctrlkit_plugins.text.lexical import extract_content_stems

JsonObject = Mapping[str, Any]
STRING, INTEGER, BOOLEAN = ({"type": name} for name in ("string", "integer", "boolean"))
_CITATION_PATTERN = re.compile(r"\s*\[(\d{1,6}(?:\s*[,;]\s*\d{1,6})*)\]")


def build_object_schema(properties: JsonObject) -> JsonObject:
    """Hosted APIs accept a schema only if each object requires all its properties and allows no other."""
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def build_array_schema(item_schema: JsonObject) -> JsonObject:
    return {"type": "array", "items": item_schema}


def build_list_schema(fields: JsonObject) -> JsonObject:
    """Return the schema of an array of objects that have `fields`."""
    return build_array_schema(build_object_schema(fields))


def build_entry_fields(sections: Sequence[Section], *, has_alternatives: bool) -> dict[str, JsonObject]:
    """Return the schema of each field that an entry in any of these sections has."""
    fields: dict[str, JsonObject] = {"text": STRING, "passages": build_array_schema(INTEGER)}
    if any(section.is_list is None for section in sections):
        fields["is_bullet"] = BOOLEAN
    if any(section.has_owners for section in sections):
        fields |= {"owner": STRING, "due": STRING}
    return fields | ({"alternatives": build_array_schema(STRING)} if has_alternatives else {})


def describe_entry_fields(fields: JsonObject) -> str:
    descriptions = {
        "text": '"text"',
        "passages": '"passages" (numbers of the few passages that together support all of the text, including any '
        "that names its subject, the best first)",
        "is_bullet": '"is_bullet" (true for a list item, false for a sentence of a paragraph)',
        "owner": '"owner" and "due" (for a task; otherwise empty)',
        "alternatives": '"alternatives" (the text reworded twice, once about 3 words shorter and once about 3 words '
        "longer, each as true and as natural; a program picks among them to meet the length)",
    }
    return ", ".join(description for name, description in descriptions.items() if name in fields)


def parse_json(completion: Completion) -> Any:
    """Return the JSON in a completion, repaired if it is malformed, or None."""
    import json_repair

    with suppress(ValueError, RecursionError):
        return json_repair.loads(completion.text)
    return None


def get_text(entry: JsonObject, field: str) -> str:
    """Return a field's text on one line, or "" if it has another type."""
    return " ".join(value.split()) if isinstance(value := entry.get(field), str) else ""


def coerce_to_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def parse_integers(value: Any) -> list[int]:
    return [int(digits) for digits in re.findall(r"\d{1,9}", str(value))]


def parse_entry(task: Task, section: Section, entry: JsonObject, retriever: Retriever) -> list[Sentence]:
    """Return the wordings of an entry, each with its evidence. An entry with no text or no evidence has none.

    Args:
        section: The section that the entry is in, which determines whether it is a list item and has an owner.
        entry: The model's JSON object, with the fields of `build_entry_fields`. Any may be missing or mistyped.
        retriever: Finds evidence if the entry's citations are invalid.
    """
    alternatives = (" ".join(t.split()) for t in coerce_to_list(entry.get("alternatives")) if isinstance(t, str))
    raw_texts = [get_text(entry, "text"), *alternatives]
    numbers = parse_integers(entry.get("passages"))
    # Brackets that the source has too, as in "x[0]", are text. Any others are citations in the wrong field.
    citations = [m for text in raw_texts for m in _CITATION_PATTERN.finditer(text) if m[0] not in task.document.text]
    for citation in citations:
        raw_texts = [text.replace(citation[0], "") for text in raw_texts]
        numbers += parse_integers(citation[1])
    if not words(raw_texts[0]) or not (passages := _find_passages(task, raw_texts[0], numbers, retriever)):
        return []
    is_item = entry.get("is_bullet") is True if section.is_list is None else section.is_list
    owner, due = ((section.has_owners and get_text(entry, field)) or None for field in ("owner", "due"))
    owner = owner if owner and _is_named(task, owner) else None
    best = _find_best_sentence(task, passages[0], raw_texts[0])
    fields = {"is_item": is_item, "section": section.title, "owner": owner, "due": due, "speaker": section.speaker}
    spans = tuple(sorted(passage.span for passage in passages))
    rewordings = [text for text in raw_texts[1:] if _is_rewording(text, raw_texts[0])]
    texts = (f"{text}." if text[-1].isalnum() else text for text in [raw_texts[0], *rewordings])
    return [Sentence(text, best.span, spans=spans, **fields) for text in dict.fromkeys(texts)]  # type: ignore[arg-type]


def _is_named(task: Task, owner: str) -> bool:
    """Without speaker labels, an owner must occur in the text. A translation may spell the name differently."""
    if task.document.speakers or get_summary_language(task) != task.document.language:
        return True
    return any(stem in build_inverted_index(task.document) for stem in extract_content_stems(owner))


def _is_rewording(alternative: str, text: str) -> bool:
    """A weak model may fill `alternatives` with other claims, which the entry's citations do not cover."""
    is_shared = [word in words(text) for word in words(alternative)]
    return bool(is_shared) and sum(is_shared) >= CITATIONS.min_word_overlap * len(is_shared)


def _find_passages(task: Task, text: str, numbers: list[int], retriever: Retriever) -> list[Passage]:
    """Return the cited passages. Retrieved ones replace invalid citations, and precede those that share no word."""
    document, passages = task.document, split_passages(task.document)
    cited = [passages[number - 1] for number in dict.fromkeys(numbers) if 1 <= number <= len(passages)]
    is_translated = get_summary_language(task) != document.language
    stems = set(extract_content_stems(text))
    if any(is_translated or stems.intersection(extract_content_stems(passage.text)) for passage in cited):
        return cited
    indices = retriever.retrieve_sentences(document, text, is_translated=is_translated)[: CITATIONS.max_retrieved]
    return list(dict.fromkeys([*(index_passages_by_sentence(document)[index] for index in indices), *cited]))


def _find_best_sentence(task: Task, passage: Passage, text: str) -> Sentence:
    stems = set(extract_content_stems(text))
    candidates = (task.document.sentences[index] for index in passage.sentence_indices)
    return max(candidates, key=lambda s: (len(stems.intersection(extract_content_stems(s.text))), len(s.text)))


def order_sentences(task: Task, sections: Sequence[Section], entries: Sequence[Sentence]) -> tuple[Sentence, ...]:
    """Sort entries by section, drop exact repeats, and split an entry of prose that holds several sentences."""
    ordered: dict[str, Sentence] = {}
    for entry in sorted(entries, key=lambda entry: find_section_index(sections, entry)):
        is_item = Draft(task, (entry,)).arranged[0].is_item
        for text in [entry.text] if is_item else sentences(entry.text, get_summary_language(task)):
            ordered.setdefault(f"{entry.section} {text}", attrs.evolve(entry, text=text))
    return tuple(ordered.values())


def find_section_index(sections: Sequence[Section], sentence: Sentence) -> int:
    """Return `len(sections)` for a sentence in none of them, such as an item of a plugin's form."""
    return next((index for index, section in enumerate(sections) if section.has_sentence(sentence)), len(sections))


def move_citations_inside(line: str) -> str:
    """Turn "A. [3] B." into "A [3]. B.", so that splitting it leaves each citation with its sentence."""
    return re.sub(rf"([.!?])((?:{_CITATION_PATTERN.pattern})+)", r"\2\1", line)

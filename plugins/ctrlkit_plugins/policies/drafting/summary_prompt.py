"""The request for a whole summary, and the parser of its completion."""

import json
from collections.abc import Iterator, Sequence

import attrs

from ctrlkit import Alignment, Completion, Draft, Sentence, TargetError, Task, UnanswerableError
from ctrlkit_plugins.citing import entries
from ctrlkit_plugins.citing.config import CITATIONS, TOKENS
from ctrlkit_plugins.citing.context import Prompt
from ctrlkit_plugins.citing.entries import JsonObject
from ctrlkit_plugins.citing.layouts import ANSWER, ANSWER_FORM, Section, describe_sections, get_summary_language
from ctrlkit_plugins.citing.requirements import find_missed_goals, is_sized_by_words, list_requirements
from ctrlkit_plugins.citing.retrieval import Retriever
from ctrlkit_plugins.policies.completion_parsing import extract_complete_sentences
from ctrlkit_plugins.text.counting import is_majority
from ctrlkit_plugins.text.titles import ENGLISH, TITLES
from ctrlkit_plugins.text.word_budget import compute_expected_words, compute_word_budget, get_length_goals

INSTRUCTION = (
    "Summarize the source for a busy reader who has not seen it and will rely on your text unedited. Make clear what "
    "it is about, and give the outcome and the points that matter most, from the whole source, with their specific "
    "names, numbers and dates. State only what the source supports: keep each condition, doubt and attribution, "
    "report a proposal as a proposal, and a matter that changed as it ended. Write plain, fluent sentences that an "
    "outsider can follow, with no filler and no repetition. Cover as many of the main points as the length "
    "allows, but leave out one that there is no room to make clear."
)
PLAIN_INSTRUCTION = "Summarize the text above."
"""A weak model follows a long instruction at the cost of the targets."""
TRANSCRIPT_INSTRUCTION = (
    " A transcript may have mishearings: use the evidently intended term, and leave out what is garbled."
)
IS_COVERED, TRANSLATED_TITLES = "is_covered", "translated_titles"


def _list_subject_names(task: Task) -> list[str]:
    """Return the names of the targets that request a subject, which the document may not cover."""
    return [n for n, (a, target, _) in task.goals.items() if isinstance(a, Alignment) and not a.speakers(target)]


def _list_untranslated_titles(task: Task, sections: Sequence[Section]) -> list[str]:
    titles = [section.title for section in sections if section.title in ENGLISH]
    return [] if get_summary_language(task) in TITLES else list(filter(None, titles))


def build_summary_prompt(task: Task, sections: Sequence[Section], instruction: str) -> Prompt:
    has_alternatives = is_sized_by_words(task)
    properties: dict[str, JsonObject] = {}
    keys = describe_sections(sections)
    if _list_subject_names(task):
        properties[IS_COVERED] = entries.BOOLEAN
        keys = f'- "{IS_COVERED}": false if the source has nothing on what is asked, or does not answer it.\n{keys}'
    for section in sections:
        fields = entries.build_entry_fields([section], has_alternatives=has_alternatives)
        properties[section.key] = entries.build_list_schema(fields)
    if titles := _list_untranslated_titles(task, sections):
        properties[TRANSLATED_TITLES] = entries.build_array_schema(entries.STRING)
        keys += f'\n- "{TRANSLATED_TITLES}": these strings, in the language of the summary: {json.dumps(titles)}.'
    fields = entries.build_entry_fields(sections, has_alternatives=has_alternatives)
    parts = [
        instruction + TRANSCRIPT_INSTRUCTION * bool(task.document.speakers or task.document.cues),
        " ".join([*list_requirements(task), _describe_length(task, sections)]).strip(),
        f"Reply with one JSON object alone, with these keys:\n{keys}",
        f"A list of entries is empty if the source has nothing for it. An entry is an object with "
        f"{entries.describe_entry_fields(fields)}.",
    ]
    tokens_per_word = TOKENS.alternatives_per_word if has_alternatives else TOKENS.summary_per_word
    max_tokens = tokens_per_word * compute_expected_words(task)
    if any(section.is_list is not False for section in sections):
        max_tokens += min(TOKENS.max_list, TOKENS.list_base + TOKENS.list_per_source_word * task.document.word_count)
    schema = entries.build_object_schema(properties)
    return Prompt("\n\n".join(parts), json.dumps(schema), TOKENS.summary_base + round(max_tokens))


def build_plain_prompt(task: Task, sections: Sequence[Section], instruction: str, feedback: str = "") -> Prompt:
    """Build a prompt for plain text, for a model that cannot produce JSON with citations."""
    headings = "\n".join(f"## {s.title or s.key}\n({s.description})" for s in sections)
    parts = [
        PLAIN_INSTRUCTION if instruction == INSTRUCTION else instruction,
        f"Use these headings, with an entry on each line under them:\n{headings}" if len(sections) > 1 else "",
        feedback,
        " ".join([*list_requirements(task), _describe_length(task, sections), "Give only the result."]),
    ]
    list_tokens = TOKENS.list_base // 2 if any(section.is_list is not False for section in sections) else 0
    max_tokens = TOKENS.summary_base // 4 + list_tokens + round(TOKENS.plain_per_word * compute_expected_words(task))
    return Prompt("\n\n".join(filter(None, parts)), None, max_tokens)


def has_failed_format(draft: Draft, payload: object) -> bool:
    """Whether the completion has no summary, mostly invalid citations, or a large length error."""
    if not isinstance(payload, dict):
        return not draft.sentences
    raw_entries = _find_entries([value for key, value in payload.items() if key != TRANSLATED_TITLES])
    citation_counts = (len(entries.parse_integers(entry.get("passages"))) for entry in raw_entries)
    is_cited = is_majority(0 < count <= CITATIONS.max_per_entry for count in citation_counts)
    word_budget, task = compute_word_budget(draft), draft.task
    misses_length = any(goal in get_length_goals(task).values() for goal, _ in find_missed_goals(draft))
    expected_words = compute_expected_words(task)
    error_words = max(word_budget.least, -word_budget.most)
    has_large_error = misses_length and error_words > CITATIONS.max_length_error * expected_words
    is_feasible = expected_words < task.document.word_count
    return not draft.sentences or not is_cited or (has_large_error and is_feasible)


def _describe_length(task: Task, sections: Sequence[Section]) -> str:
    if get_length_goals(task):
        return "The length is that of all sections together." if len(sections) > 1 else ""
    if sections[0].is_list is not False:
        return ""
    bound = "at most" if sections[0] == ANSWER else "about"
    return f'Unless told otherwise, give "{sections[0].key}" {bound} {compute_expected_words(task):.0f} words.'


def parse_sections(
    task: Task, sections: Sequence[Section], completion: Completion, retriever: Retriever
) -> list[list[Sentence]] | None:
    """Return the wordings of each entry. A completion that is not the requested JSON is read as prose.

    Returns:
        None if the completion is neither that JSON nor prose with any evidence.
    """
    payload = entries.parse_json(completion)
    is_json = isinstance(payload, dict) and any(_get_section_value(payload, s) is not None for s in sections)
    if is_json:
        raw_entries = [(s, entry) for s in sections for entry in _find_entries(_get_section_value(payload, s))]
    else:
        raw_entries = [(sections[0], entry) for entry in _find_entries(payload, accepts_strings=False)]
    if raw_entries and completion.finish == "length":
        raw_entries.pop()
    if not is_json and not raw_entries and "{" not in completion.text.lstrip()[:10]:
        raw_entries = list(_parse_prose(task, sections, completion))
    wordings = [parsed for pair in raw_entries if (parsed := entries.parse_entry(task, *pair, retriever))]
    return wordings if wordings or is_json else None


def _get_section_value(payload: JsonObject, section: Section) -> object:
    return next((value for key, value in payload.items() if _is_name_of(section, key)), None)


def _is_name_of(section: Section, name: str) -> bool:
    def normalize_name(text: str) -> str:
        return "".join(filter(str.isalnum, text.casefold())) or text

    return normalize_name(name) in map(normalize_name, filter(None, [section.key, section.title]))


def _find_entries(value: object, *, accepts_strings: bool = True) -> Iterator[JsonObject]:
    if isinstance(value, str) and accepts_strings:
        yield {"text": value}
    elif isinstance(value, dict) and "text" in value:
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _find_entries(item, accepts_strings=accepts_strings)


def _parse_prose(
    task: Task, sections: Sequence[Section], completion: Completion
) -> Iterator[tuple[Section, JsonObject]]:
    """A line that is a section's name starts that section."""
    section, lines = sections[0], completion.text.splitlines()
    for index, line in enumerate(lines, 1):
        if matching := [other for other in sections if _is_name_of(other, line)]:
            section = matching[0]
        elif line.strip():
            finish = completion.finish if index == len(lines) else "stop"
            texts = extract_complete_sentences(Completion(entries.move_citations_inside(line), finish), task.document)
            yield from ((section, {"text": text}) for text in ([" ".join(texts)] if section.is_list else texts))


def check_is_covered(task: Task, payload: object) -> None:
    """Raise UnanswerableError for a question, or TargetError for a topic, that the model reports as not covered."""
    if not (isinstance(payload, dict) and payload.get(IS_COVERED) is False and (names := _list_subject_names(task))):
        return
    goals = [task.goals[name] for name in names]
    prefix = " and ".join(f"targets.{name}" for name in names)
    if questions := [goal.target.terms[0] for goal in goals if goal.attribute.form(goal.target) == ANSWER_FORM]:
        raise UnanswerableError(f"{prefix}: the document does not answer the question {questions[0]!r}")
    raise TargetError(f"{prefix}: the document says nothing about '{', '.join(goals[0].target.terms)}'")


def parse_translated_titles(task: Task, sections: Sequence[Section], payload: object) -> dict[str, str]:
    translations = entries.coerce_to_list(payload.get(TRANSLATED_TITLES)) if isinstance(payload, dict) else []
    pairs = zip(_list_untranslated_titles(task, sections), translations, strict=False)
    return {title: " ".join(text.split()) for title, text in pairs if isinstance(text, str) and text.strip()}


def translate_titles(draft: Draft, translations: dict[str, str]) -> Draft:
    sentences = (attrs.evolve(s, section=translations.get(s.section or "", s.section)) for s in draft.sentences)
    return attrs.evolve(draft, sentences=tuple(sentences))

"""Minutes: a meeting's decisions, action items and open questions.

A speech-act classifier scores every sentence. The model writes an item for each top-scoring sentence, from the
surrounding turns. The owner of a promise is its speaker, and is never generated.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import attrs
from attrs.validators import ge, gt, le

from ctrlkit import Backbone, Device, Document, Sentence, TargetError, Task, UsageError, option
from ctrlkit_plugins.citing.layouts import Section, localize_sections
from ctrlkit_plugins.models.hub import compute_file_digest
from ctrlkit_plugins.policies.forms.due_dates import add_due_dates, is_action_item
from ctrlkit_plugins.policies.forms.form import Form
from ctrlkit_plugins.policies.forms.item_generation import GeneratedItem, ItemPrompt, generate_items
from ctrlkit_plugins.policies.forms.owners import confirm_owners, find_assignee
from ctrlkit_plugins.policies.quotes import is_informative, quote_sentence
from ctrlkit_plugins.rankers.focus import Focus, compute_relevances
from ctrlkit_plugins.text.acts import ENCODERS
from ctrlkit_plugins.text.evidence import get_context_window, get_spans, retrieve_sentences
from ctrlkit_plugins.text.fitted import WEIGHTS_DIRECTORY
from ctrlkit_plugins.text.lexical import extract_content_stems
from ctrlkit_plugins.text.marks import UNKNOWN_SPEAKER
from ctrlkit_plugins.text.titles import ACTIONS, DECISIONS, DISCUSSION, OPEN, SUMMARY, translate_title

SECTIONS = (
    Section("summary", "a short paragraph on the main outcomes, one entry for each sentence", SUMMARY),
    Section(
        "discussion",
        "one entry of one to three sentences for each topic or report of substance, in order. It starts with the "
        "topic and a colon, and gives the status, findings and reasons that an absent colleague needs, without "
        "repeating the lists below",
        DISCUSSION,
        is_list=True,
    ),
    Section(
        "decisions",
        "everything that the meeting agreed or settled, a choice to postpone, drop or keep something included, as it "
        "stood at the end. Agreement may come over several turns, or as a proposal that is accepted without "
        "objection. A status report or one person's opinion or tentative remark is not a decision, and one that "
        "only assigns a task is listed as that task alone",
        DECISIONS,
        is_list=True,
    ),
    Section(
        "action_items",
        "every task that someone took on or was asked to do after the meeting. The text starts with who is to do it, "
        "if that is known, and includes any deadline; repeat these in owner and due, or leave them empty. Finished or "
        "merely ongoing work, a general invitation, and an idea that nobody took up are not tasks",
        ACTIONS,
        is_list=True,
        has_owners=True,
    ),
    Section(
        "open_questions", "at most three important matters left unresolved and not listed above", OPEN, is_list=True
    ),
)
UNLABELLED_INSTRUCTION = (
    'The speakers are not labelled, so who says "I" is unknown. Give an owner only if the talk names who is to do the '
    "task. Otherwise write the task as an imperative, and leave owner empty"
)


class ActTemplate(NamedTuple):
    section: str
    question: str
    assistant_prefix: str


ACT_TEMPLATES = {
    "decision": ActTemplate(DECISIONS, "What does this decide?", "It was decided"),
    "promise": ActTemplate(ACTIONS, "What will {speaker} do?", "{speaker} will"),
    "request": ActTemplate(ACTIONS, "Who is to do what? Begin with their name, as in 'NAME will'.", ""),
    "open": ActTemplate(OPEN, "What is still unresolved?", "It is still open"),
}
"""By the classifier's label."""
UNOWNED = "unowned"
TEMPLATES = ACT_TEMPLATES | {UNOWNED: ActTemplate(ACTIONS, "What is the task? Name nobody.", "The task is to")}
STYLE_INSTRUCTION = "Answer in one short sentence that names the subject."


@attrs.frozen
class ActThresholds:
    """The minimum classifier probability of each speech act."""

    decision: float = option(0.97, "high, since a plain statement often resembles a decision", ge(0), le(1))
    promise: float = option(0.9, "a task that the speaker accepts", ge(0), le(1))
    request: float = option(0.2, "low, since a request must also have an owner", ge(0), le(1))
    open: float = option(0.9, "an unresolved question", ge(0), le(1))


class SpeechAct(NamedTuple):
    sentence_index: int
    label: str
    probability: float


@attrs.define
class Minutes(Form):
    """Decisions, action items with owner and due date, and open questions. With no backbone, they are quoted."""

    is_exclusive = True
    least: ActThresholds = option(ActThresholds(), "the minimum probability of each speech act")
    least_support: float = option(0.35, "the minimum probability that the model gives its own item", ge(0), le(1))
    sure: float = option(0.9, "the minimum probability of an act that is quoted, or has no owner", ge(0), le(1))
    weights: Path | None = option(None, "an output directory of the trainer fit_acts; by default, the built-in weights")
    device: Device = option(Device("auto"), "by default, the recipe's")
    min_relevance: float = option(0.25, "with a topic or speaker, the minimum relevance of a sentence", ge(0), le(1))
    candidates: int = option(12, "the maximum number of speech acts used from a short transcript", gt(0))
    words_per_candidate: int = option(250, "a long transcript gets one candidate per this many words", gt(0))
    words_before: int = option(130, "the context that precedes a speech act in its prompt", ge(0))
    words_after: int = option(40, "the context that follows it", ge(0))
    max_item_words: int = option(30, "the word count from which an item's token limit is derived", gt(0))
    duplicate_overlap: float = option(0.6, "the content word overlap from which two items are duplicates", ge(0), le(1))
    distant_task_overlap: float = option(0.75, "that overlap for action items that are far apart", ge(0), le(1))
    near_characters: int = option(300, "the distance up to which two action items are not far apart", ge(0))

    @property
    def _weight_paths(self) -> list[Path]:
        return [(self.weights or WEIGHTS_DIRECTORY) / encoder.weights_file for encoder in ENCODERS]

    def ready(self) -> None:
        if missing_paths := [path for path in self._weight_paths if not path.is_file()]:
            raise UsageError(f"{missing_paths[0]} is missing; the trainer fit_acts creates it")

    def versions(self) -> dict[str, str]:
        return {path.name: compute_file_digest(path) for path in self._weight_paths}

    def build_sections(self, task: Task) -> list[Section]:
        suffix = "" if task.document.speakers else f". {UNLABELLED_INSTRUCTION}"
        sections = (s._replace(description=s.description + suffix) if s.has_owners else s for s in SECTIONS)
        return localize_sections(task, *sections)

    def items(self, task: Task, focus: Focus, backbone: Backbone | None) -> list[Sentence]:
        if not any(block.kind == "turn" for block in task.document.blocks):
            raise TargetError(
                "minutes are for a transcript, and this document has no speakers or times; try format=bullets"
            )
        acts = self._detect_acts(task)
        confident_acts = [act for act in acts if act.probability >= self.sure]
        if backbone:
            # A promise whose speaker is unknown has no owner, whoever else it names.
            source = task.document.sentences
            acts = [a for a in acts if a.label != "promise" or source[a.sentence_index].speaker]
            generated = confirm_owners(backbone, task, self._generate_items(backbone, task, acts))
            unowned = (a for a in confident_acts if a not in acts or (a.label == "request" and a not in generated))
            generated |= self._generate_items(backbone, task, [act._replace(label=UNOWNED) for act in unowned])
            items = add_due_dates(backbone, task, list(generated.values()))
        else:
            task.notes.append("With no language model, the items are quotations, without their context or due dates.")
            items = [item for act in confident_acts if (item := _quote_act(task.document, act))]
        titles = [translate_title(task.document.language, section) for section in (DECISIONS, ACTIONS, OPEN)]
        return sorted(self._deduplicate_items(items), key=lambda item: (titles.index(str(item.section)), item.span))

    def _detect_acts(self, task: Task) -> list[SpeechAct]:
        """Return the relevant sentences that reach their act's threshold, in descending order of probability."""
        from ctrlkit_plugins.models.encoders.acts import classify_acts

        acts, relevances = [], compute_relevances(task).values()
        weights_directory = self.weights or WEIGHTS_DIRECTORY
        for index, probabilities in classify_acts(weights_directory, self.device, task.document).items():
            label = max(ACT_TEMPLATES, key=probabilities.__getitem__)
            section = ACT_TEMPLATES[label].section
            probability = sum(probabilities[name] for name, other in ACT_TEMPLATES.items() if other.section == section)
            if probability >= getattr(self.least, label) and all(r[index] >= self.min_relevance for r in relevances):
                acts.append(SpeechAct(index, label, probability))
        max_count = max(self.candidates, task.document.word_count // self.words_per_candidate)
        return sorted(acts, key=lambda act: -act.probability)[:max_count]

    def _generate_items(self, backbone: Backbone, task: Task, acts: list[SpeechAct]) -> dict[SpeechAct, Sentence]:
        candidate_lists = generate_items(backbone, task, [self._build_prompt(task.document, act) for act in acts])
        return {
            act: item
            for act, candidates in zip(acts, candidate_lists, strict=True)
            for candidate in candidates
            if candidate.support >= self.least_support and (item := self._build_item(task.document, act, candidate))
        }

    def _build_prompt(self, document: Document, act: SpeechAct) -> ItemPrompt:
        index, source = act.sentence_index, document.sentences[act.sentence_index]
        (_, question, prefix), speaker = TEMPLATES[act.label], source.speaker or UNKNOWN_SPEAKER
        indices = get_context_window(document, index, self.words_before, self.words_after)
        if act.label != "promise":  # A later sentence on the same subject may settle or reverse it.
            indices += [other for other in retrieve_sentences(document, source.text) if other > index]
        if document.language != "en":
            prefix = "{speaker}" if act.label == "promise" else ""
        instruction = f'{speaker} says: "{source.text}"\n{question.format(speaker=speaker)} {STYLE_INSTRUCTION}'
        return ItemPrompt(indices, instruction, prefix.format(speaker=speaker), self.max_item_words)

    def _build_item(self, document: Document, act: SpeechAct, candidate: GeneratedItem) -> Sentence | None:
        """Return None for an action item that neither starts with a valid owner nor is phrased as unowned."""
        index, source, (text, support) = act.sentence_index, document.sentences[act.sentence_index], candidate
        section, owner = TEMPLATES[act.label].section, None
        if act.label == "promise":
            owner = source.speaker if text.startswith(str(source.speaker)) else None
        elif act.label == "request":
            owner = find_assignee(document, index, text)
        # In other languages, the prompt for an unowned task has no assistant prefix.
        needs_prefix = section == ACTIONS and not owner and (act.label != UNOWNED or document.language == "en")
        if needs_prefix and not (text := _convert_to_imperative(text)):
            return None
        window = set(get_context_window(document, index, self.words_before, self.words_after))
        indices = {index, *window.intersection(retrieve_sentences(document, candidate.text))}
        spans, title = tuple(get_spans(document, sorted(indices))), translate_title(document.language, section)
        return Sentence(text, source.span, source.speaker, spans, support, is_item=True, section=title, owner=owner)

    def _deduplicate_items(self, items: Sequence[Sentence]) -> list[Sentence]:
        """Keep the last of each group of duplicates, so that a reversed decision is listed in its final state."""
        kept: dict[Sentence, set[str]] = {}
        prefixes = " ".join(template.assistant_prefix for template in TEMPLATES.values())
        for item in sorted(items, key=lambda item: item.span or (0, 0), reverse=True):
            ignored_stems = extract_content_stems(f"{prefixes} {item.owner or item.speaker or ''}")
            stems = set(extract_content_stems(item.text)).difference(ignored_stems)
            overlaps = ((other, len(stems & s) / min(len(stems), len(s))) for other, s in kept.items())
            if stems and not any(self._is_duplicate(item, other, overlap) for other, overlap in overlaps):
                kept[item] = stems
        return list(kept)

    def _is_duplicate(self, item: Sentence, other: Sentence, overlap: float) -> bool:
        is_task, is_other_task = is_action_item(item), is_action_item(other)
        is_near = item.span and other.span and abs(item.span[0] - other.span[0]) <= self.near_characters
        threshold = self.distant_task_overlap if is_task and not is_near else self.duplicate_overlap
        return (is_task, item.owner) == (is_other_task, other.owner) and overlap >= threshold


def _convert_to_imperative(text: str) -> str:
    """Turn "The task is to book the hall" into "Book the hall". Return "" if `text` lacks that prefix."""
    imperative = text.removeprefix(f"{TEMPLATES[UNOWNED].assistant_prefix} ")
    return "" if imperative == text else imperative[:1].upper() + imperative[1:]


def _quote_act(document: Document, act: SpeechAct) -> Sentence | None:
    """An open question is not quoted, since its sentence seldom names the subject."""
    quote, section = quote_sentence(document, act.sentence_index), ACT_TEMPLATES[act.label].section
    if not quote or section == OPEN or not is_informative(document.sentences[act.sentence_index].text):
        return None
    owner = quote.speaker if act.label == "promise" else None
    return attrs.evolve(quote, is_item=True, section=translate_title(document.language, section), owner=owner)

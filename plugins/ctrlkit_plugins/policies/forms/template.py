"""Template: fills the sections of a user's Markdown template."""

import heapq

import attrs
from attrs.validators import ge, gt, le

from ctrlkit import Backbone, Sentence, TargetError, Task, option, sentences
from ctrlkit_plugins.citing.layouts import Section
from ctrlkit_plugins.citing.retrieval import Retriever
from ctrlkit_plugins.policies.forms.form import Form, get_form_targets
from ctrlkit_plugins.policies.forms.item_generation import ItemPrompt, generate_items, render_item_instructions
from ctrlkit_plugins.rankers.focus import Focus
from ctrlkit_plugins.text.counting import count_words
from ctrlkit_plugins.text.evidence import get_context_window, get_spans
from ctrlkit_plugins.text.markdown_template import parse_template
from ctrlkit_plugins.text.prose import is_repetition


@attrs.define(slots=False)
class Template(Retriever, Form):
    """A few validated sentences under each heading of `targets.template`."""

    has_prose, is_exclusive = False, True
    max_sentences: int = option(3, "the maximum number of sentences in a section", gt(0))
    max_section_words: int = option(70, "the word count from which a section's token limit is derived", gt(0))
    min_support: float = option(0.5, "the minimum probability that the model gives its own section", ge(0), le(1))
    max_document_words: int = option(900, "a longer document is shown only around the retrieved sentences", ge(0))
    context_words: int = option(60, "the context after each retrieved sentence; half as much precedes it", ge(0))

    def build_sections(self, task: Task) -> list[Section]:
        return [
            Section(heading, description or "what this heading calls for", heading, is_list=None, has_owners=True)
            for heading, description in self._parse_sections(task).items()
        ]

    def items(self, task: Task, focus: Focus, backbone: Backbone | None) -> list[Sentence]:
        if not backbone:
            raise TargetError("filling a template needs a language model that writes this document's language")
        document, sections, items = task.document, self._parse_sections(task), list[Sentence]()
        prompts = [self._build_prompt(task, focus, heading, description) for heading, description in sections.items()]
        candidate_lists = generate_items(backbone, task, prompts, max_sentences=self.max_sentences)
        for heading, candidates in zip(sections, candidate_lists, strict=True):
            # Each candidate extends the previous one by a sentence, so the last that passes is the longest.
            for section_text, support in [c for c in candidates if c.support >= self.min_support][-1:]:
                for text in sentences(section_text, document.language):
                    spans = get_spans(document, self.retrieve_sentences(document, text))
                    if spans and not any(is_repetition(text, item.text) for item in items):
                        item = Sentence(text, spans[0], spans=tuple(sorted(spans)), support=support, is_item=True)
                        items.append(attrs.evolve(item, section=heading))
        if empty_headings := [heading for heading in sections if all(item.section != heading for item in items)]:
            task.notes.append(f"Nothing passed the checks for: {', '.join(empty_headings)}.")
        return items

    def _parse_sections(self, task: Task) -> dict[str, str]:
        return parse_template(get_form_targets(task)[self.name].terms[0])

    def _build_prompt(self, task: Task, focus: Focus, heading: str, description: str) -> ItemPrompt:
        document, indices = task.document, list(range(len(task.document.sentences)))
        if document.word_count > self.max_document_words:
            top_indices = heapq.nlargest(self.max_sentences, indices, key=focus.scores.__getitem__)
            centres = [*self.retrieve_sentences(document, f"{heading}: {description}"), *top_indices]
            window = self.context_words // 2, self.context_words
            indices = [index for centre in centres for index in get_context_window(document, centre, *window)]
        targets = render_item_instructions(task)
        instruction = (
            f'Write the section "{heading}" of a report on the text above. {description} {targets} '
            f"Use one to {self.max_sentences} short, complete sentences on one line, with no heading, and add nothing."
        )
        return ItemPrompt(indices, " ".join(instruction.split()), "", self.max_section_words + count_words(heading))

"""The prompt templates of the policy `write`."""

import attrs

from ctrlkit import Task, option
from ctrlkit_plugins.policies.forms.form import is_question
from ctrlkit_plugins.text.languages import LANGUAGE_NAMES
from ctrlkit_plugins.text.templates import build_placeholder_validator, escape_closing_tag, render_template

_EVIDENCE = "<$kind>\n$document\n</$kind>\n\n"
_FAITHFULNESS = "Keep every condition, doubt and source that a claim has. Add nothing."
_validate_template = build_placeholder_validator("document", "kind", "words", "targets", required="document")


@attrs.frozen
class PromptTemplates:
    whole: str = option(
        f"{_EVIDENCE}Write a TL;DR of the $kind above: one paragraph of $words words, with its key points and "
        "conclusions. Use short, plain sentences. Do not describe the $kind; say what "
        f"it says. {_FAITHFULNESS} $targets",
        "the template for a whole document; $document is the evidence, and $kind is 'document' or 'meeting'",
        _validate_template,
    )
    narrow: str = option(
        f"{_EVIDENCE}Summarize the $kind above in one paragraph of $words words. $targets Use short, plain, complete "
        f"sentences, with the specific facts. {_FAITHFULNESS}",
        "the template when a target, such as a topic, selects part of the document",
        _validate_template,
    )
    narrow_speech: str = option(
        f"{_EVIDENCE}Summarize what was said above, in one paragraph of $words words. $targets Use indirect speech, "
        "as in 'NAME said that they ...', with no quotation marks. Give the speakers' main points and reasons in "
        f"short, complete sentences, and stay close to their words. {_FAITHFULNESS}",
        "the template for part of a transcript",
        _validate_template,
    )
    answer: str = option(
        f"{_EVIDENCE}$targets\nGive the answer in the first sentence. If it changed, give the latest. Then give the "
        "details and reasons that bear on it, in one paragraph of at most $words words. Use short, plain sentences "
        f"that stay close to the $kind's words. {_FAITHFULNESS}",
        "the template for a question",
        _validate_template,
    )

    def render_prompt(
        self, task: Task, excerpt: str, word_count: float, instructions: list[str], *, is_narrow: bool
    ) -> str:
        """Render the template that suits `task`.

        Args:
            excerpt: The evidence.
            word_count: The length to request.
            instructions: The targets' prompt sentences.
            is_narrow: Whether a target selects part of the document.
        """
        if (code := task.document.language) != "en":
            instructions = [*instructions, f"Write in {LANGUAGE_NAMES.get(code, 'the language of the text')}."]
        kind, narrow_template = ("meeting", self.narrow_speech) if task.document.speakers else ("document", self.narrow)
        template = self.answer if is_question(task) else narrow_template if is_narrow else self.whole
        document, targets = escape_closing_tag(kind, excerpt), " ".join(instructions)
        return render_template(template, document=document, kind=kind, words=str(round(word_count)), targets=targets)

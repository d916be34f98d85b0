"""The prompt templates of the policy `revise`, and the text that fills their placeholders."""

import attrs

from ctrlkit import Draft, Task, option
from ctrlkit_plugins.text.templates import build_placeholder_validator, render_template
from ctrlkit_plugins.text.word_budget import get_length_goals


@attrs.frozen
class PromptTemplates:
    system: str = option("", "a system message; empty keeps the model's own")
    first: str = option(
        "$document\n\nSummarize the text above in one paragraph. $targets",
        "requests all targets at once; with the document first, a whole tree shares its KV cache",
        build_placeholder_validator("document", "targets", required="document"),
    )
    retry: str = option(
        "Use short sentences.", "appended to the first prompt, if its completion has no usable sentence"
    )
    revise: str = option(
        "Summarize the text again. $keep $change",
        "requests one change; $keep restates the other targets that are met or have no bound",
        build_placeholder_validator("change", "keep", required="change"),
    )
    think: str = option(
        "Think about the order in which to make these changes, and then write only the new summary. $change",
        "the revision prompt of implicit self-planning",
        build_placeholder_validator("change", "keep", required="change"),
    )
    plan: str = option(
        "$change\nPlan the order in which to adjust the summary. Answer with a list of these steps: $names.",
        "the planning prompt of explicit self-planning",
        build_placeholder_validator("change", "names", required="names"),
    )
    speaker_opening: str = option(
        "$speaker said", "the assistant prefix if a target names a speaker", build_placeholder_validator("speaker")
    )
    transcript_opening: str = option("The speakers discussed", "the assistant prefix for any other transcript")

    def render_assistant_prefix(self, task: Task) -> str:
        """Without a prefix, a small model continues a transcript instead of summarizing it."""
        if speakers := [name for attribute, target, _ in task.goals.values() for name in attribute.speakers(target)]:
            return render_template(self.speaker_opening, speaker=speakers[0])
        return self.transcript_opening if task.document.speakers else ""


def describe_targets(task: Task, names: list[str]) -> str:
    """Return the instructions for the targets in `names`: content first, and length last, for a small model's sake."""
    ordered = sorted(names, key=lambda name: (task.goals[name].attribute.numeric, name in get_length_goals(task)))
    return " ".join(task.goals[name].attribute.instruction(task.goals[name].target) for name in ordered)


def describe_changes(draft: Draft, names: list[str]) -> str:
    """Return the instructions for the targets in `names`, each with the value measured on `draft`."""
    goals = draft.task.goals
    return " ".join(goals[name].attribute.instruction(goals[name].target, draft.measures[name]) for name in names)

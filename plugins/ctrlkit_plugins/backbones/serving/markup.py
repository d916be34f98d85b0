"""Chat-template markup: control tokens in a prompt, and reasoning blocks in a completion."""

import re

REASONING_TAGS = (
    ("<think>", "</think>"),
    ("<thinking>", "</thinking>"),
    ("<reasoning>", "</reasoning>"),
    ("<thought>", "</thought>"),
    ("<seed:think>", "</seed:think>"),
    ("[THINK]", "[/THINK]"),
    ("◁think▷", "◁/think▷"),
    ("<|channel>thought", "<channel|>"),
    ("<|channel|>analysis", "<|channel|>final<|message|>"),
)
_CONTROL_TOKEN_START = re.compile(
    r"(?<=<)(?=[|｜]|\w+\|>|/?(?:s|think|tool_call|start_of_turn|end_of_turn|bos|eos)>|</?SYS>>)"
    r"|(?<=\[)(?=/?(?:INST|THINK|SYSTEM_PROMPT)\])"
)


def escape_control_tokens(text: str) -> str:
    """Insert a space into each control token, so that the server tokenizes it as text."""
    return _CONTROL_TOKEN_START.sub(" ", text)


def strip_reasoning(content: str, prompt: str) -> str:
    """Remove reasoning blocks from `content`.

    A chat template may have opened a block, and the token limit may have cut one, so a single tag suffices. But
    `content` may quote a tag that `prompt` has, and such a tag only counts in a block that starts `content`.
    """
    for opening_tag, closing_tag in REASONING_TAGS:
        if opening_tag not in prompt and closing_tag not in prompt:
            content = content.rpartition(closing_tag)[2].partition(opening_tag)[0]
        elif content.lstrip().startswith(opening_tag):
            content = content.partition(closing_tag)[2]
    return content

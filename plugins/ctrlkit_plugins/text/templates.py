"""Prompt templates with $placeholders."""

import re
from string import Template
from typing import Any

from ctrlkit.toolkit import suggest


def build_placeholder_validator(*allowed_names: str, required: str = "") -> Any:
    """Return an attrs validator that rejects unknown placeholders, and a template without the `required` one."""

    def validate_template(_: object, __: object, text: str) -> None:
        template = Template(text)
        if not template.is_valid():
            raise ValueError("write a dollar sign as $$")
        for name in template.get_identifiers():
            if name not in allowed_names:
                raise ValueError(f"unknown placeholder ${name}. {suggest(name, allowed_names)}")
        if required and required not in template.get_identifiers():
            raise ValueError(f"it must contain ${required}")

    return validate_template


def render_template(template: str, **values: str) -> str:
    """Substitute `values` in one pass, so a `$` inside a value is kept literally."""
    return Template(template).substitute(values).strip()


def enclose_text(tag: str, text: str) -> str:
    """Put `text` in an element that it cannot close, so that none of it can pose as the instructions that follow."""
    return f"<{tag}>\n{escape_closing_tag(tag, text)}\n</{tag}>"


def escape_closing_tag(tag: str, text: str) -> str:
    return re.sub(rf"<(?=\s*/\s*{re.escape(tag)}\b)", "&lt;", text, flags=re.IGNORECASE)

"""E-mail messages in .eml files."""

import email.policy
import re
from collections.abc import Iterator
from typing import Any

import attrs

from ctrlkit import DocumentError, Reader, Record, Source
from ctrlkit.toolkit import decode
from ctrlkit_plugins.readers.web import build_html_outline

HEADERS = ("From", "To", "Date", "Subject")
_BLOCKQUOTE_TAG = re.compile(r"<(/?)blockquote\b[^<>]*>", re.IGNORECASE)
_DEPTH_CHANGES = {"[blockquote]": 1, "[/blockquote]": -1}


@attrs.define
class Email(Reader):
    """An .eml file. A quoted thread gives a turn per message, oldest first."""

    suffixes = (".eml",)

    def read(self, source: Source) -> Iterator[Record]:
        try:
            message = email.message_from_bytes(source.data.removeprefix(b"\xef\xbb\xbf"), policy=email.policy.default)
            headers = [f"{name}: {' '.join(message[name].split())}" for name in HEADERS if message[name]]
            body: Any = message.get_body(("plain", "html"))
            if body is None or not headers:
                raise DocumentError("this is not an e-mail with a text; if it is plain text, set reader=text")
            text = body.get_content() if body.get_content_charset() else decode(body.get_payload(decode=True))
            attachment_names = ", ".join(filter(None, (part.get_filename() for part in message.iter_attachments())))
        except (LookupError, ValueError, AttributeError, TypeError) as error:
            raise DocumentError(f"the e-mail is damaged: {error}") from None
        if body.get_content_subtype() == "html":
            text = _convert_html_to_text(text)
        notes = (f"The summary does not cover the attachments: {attachment_names}.",) if attachment_names else ()
        yield Record(source.name, "\n".join([*headers, "", *text.splitlines()]), notes=notes)


def _convert_html_to_text(markup: str) -> str:
    """Convert an HTML body to plain text, with one ">" before a line for each blockquote that contains it."""
    text = build_html_outline(_BLOCKQUOTE_TAG.sub(r"<p>[\1blockquote]</p>", markup)).build_record("").document
    lines, depth = [], 0
    for line in text.splitlines():
        if change := _DEPTH_CHANGES.get(line.lstrip("- ")):
            depth = max(0, depth + change)
        else:
            lines.append("> " * depth + line if line else "")
    return "\n".join(lines)

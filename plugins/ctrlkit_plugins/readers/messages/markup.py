"""Converts the markup of chat messages to the text that the chat program displays."""

import html
import re
from collections.abc import Mapping
from contextlib import suppress

_REFERENCE = re.compile(r"<(?P<sigil>[@#!])[!&]?(?P<id>[\w^.-]+)(?:\|@?(?P<label>[^<>]*))?>")
_LINK = re.compile(r"<(?:mailto:|tel:|(?=https?://))(?P<url>[^<>|\s]+)(?:\|(?P<label>[^<>]*))?>")
_CUSTOM_EMOJI = re.compile(r"<a?(:\w+:)\d+>")
_ENTITY = re.compile(r"&(?:amp|lt|gt|quot|apos|nbsp|#\d{1,6});")
_HTML = re.compile(r"(?i)^\s*<(?:p|div|span|blockquote|attachment|img)[\s>].*>\s*$|</at>|<br ?/?>", re.DOTALL)
_BYTES_AS_LATIN1 = re.compile("[\xc2-\xf4][\x80-\xbf]")


def render_text(text: str, names_by_id: Mapping[str, str], *, is_html: bool) -> str:
    """Resolve the mentions, links and HTML in `text`."""

    def render_reference(match: re.Match[str]) -> str:
        name = match["label"] or names_by_id.get(match["id"], match["id"])
        return f"#{name}" if match["sigil"] == "#" else f"@{name}"

    text = _REFERENCE.sub(render_reference, repair_escaped_utf8(text))
    text = _CUSTOM_EMOJI.sub(r"\1", _LINK.sub(lambda match: match["label"] or match["url"], text))
    if is_html or _HTML.search(text):
        return _strip_html(text)
    return _ENTITY.sub(lambda match: html.unescape(match[0]), text)


def repair_escaped_utf8(text: str) -> str:
    """Meta's exports write each UTF-8 byte as its own JSON escape."""
    if _BYTES_AS_LATIN1.search(text):
        with suppress(UnicodeError):
            return text.encode("latin-1").decode()
    return text


def _strip_html(markup: str) -> str:
    """Quotations are dropped: they repeat another speaker's message."""
    from selectolax.lexbor import LexborHTMLParser

    tree = LexborHTMLParser(markup)
    tree.strip_tags(["blockquote", "script", "style"])
    for node in tree.css("p, div, br, li, tr"):
        node.insert_before("\n")
    return tree.body.text() if tree.body else ""

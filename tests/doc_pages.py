"""Parses the Markdown pages of the manual: their code blocks, commands, links and heading anchors."""

import re
from typing import NamedTuple

from markdown_it import MarkdownIt

from support import ROOT

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").rglob("*.md"))]


class CodeBlock(NamedTuple):
    language: str
    file_name: str | None
    """The `title="NAME"` of the fence: the file in which the page tells the reader to save the block."""
    content: str


class Command(NamedTuple):
    line: str
    expected_output: list[str]


def get_page_id(page):
    return str(page.relative_to(ROOT))


def parse_tokens(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text("utf-8"))


def list_code_blocks(page):
    fences = [token for token in parse_tokens(page) if token.type == "fence"]
    return [CodeBlock(*re.fullmatch(r'(\w*)(?: title="(.+)")?', t.info).groups(), t.content) for t in fences]


def list_code(page, language):
    return [block.content for block in list_code_blocks(page) if block.language == language]


def list_commands(page):
    """Return each `$ ` line of the page's console blocks, with the output lines that follow it."""
    commands = []
    for line in "".join(list_code(page, "console")).splitlines():
        if line.startswith("$ "):
            commands.append(Command(line.removeprefix("$ "), []))
        else:
            commands[-1].expected_output.append(line)
    return commands


def list_links(page):
    children = [child for token in parse_tokens(page) for child in token.children or ()]
    return [child.attrs.get("href") or child.attrs["src"] for child in children if child.type in ("link_open", "image")]


def list_anchors(page):
    """Return the anchors that GitHub derives from the page's headings."""
    tokens = parse_tokens(page)
    headings = [tokens[index + 1].content for index, token in enumerate(tokens) if token.type == "heading_open"]
    return [re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings]

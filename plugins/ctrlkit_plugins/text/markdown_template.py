"""Parses a user's Markdown template, whose headings are a summary's sections."""

from functools import lru_cache
from itertools import pairwise

MAX_SECTION_COUNT = 30


@lru_cache(maxsize=32)
def parse_template(markdown: str) -> dict[str, str]:
    """Return the text under each heading, by heading.

    A heading with no text of its own and with deeper headings under it, such as a title, is not a section.

    Raises:
        ValueError: There is no heading, there are over `MAX_SECTION_COUNT`, or two are the same.
    """
    from markdown_it import MarkdownIt
    from mdit_py_plugins.front_matter import front_matter_plugin

    tokens, lines = MarkdownIt().use(front_matter_plugin).parse(markdown), markdown.split("\n")
    headings = [
        (token.tag, token.map, "".join(child.content for child in tokens[index + 1].children or []).strip())
        for index, token in enumerate(tokens)
        if token.type == "heading_open" and token.map
    ]
    sections: dict[str, str] = {}
    for (tag, (_, start), title), (next_tag, (end, _), _) in pairwise([*headings, ("", [len(lines), 0], "")]):
        description = " ".join(" ".join(lines[start:end]).split())
        if title and (description or next_tag <= tag):
            if title in sections:
                raise ValueError(f"the template has the heading {title!r} twice")
            sections[title] = description
    if not 0 < len(sections) <= MAX_SECTION_COUNT:
        raise ValueError(
            f"a template needs 1 to {MAX_SECTION_COUNT} headings, such as '## Risks'; it has {len(sections)}"
        )
    return sections

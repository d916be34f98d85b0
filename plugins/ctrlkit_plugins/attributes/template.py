"""Template: a summary's sections, from the user's Markdown."""

from pathlib import Path

import attrs

from ctrlkit import Attribute, DocumentError, Draft, Policy, Sentence, Target
from ctrlkit.toolkit import decode
from ctrlkit_plugins.models.hub import compute_file_digest
from ctrlkit_plugins.text.markdown_template import parse_template

FORM_NAME = "template"
SUFFIXES = (".md", ".markdown")
MAX_BYTES = 20_000


@attrs.define
class Template(Attribute):
    """A Markdown file, or Markdown text, whose headings are the sections and whose text says what belongs in each."""

    numeric = False
    is_measured = False
    input_kind = "markdown"
    tolerance: float = attrs.field(default=0.0, init=False)
    _digests: dict[str, str] = attrs.field(factory=dict, init=False, repr=False, eq=False)

    @classmethod
    def claims_column(cls, cell: object) -> bool:
        """A column named "template" may instead name the layout of a web page."""
        return isinstance(cell, str) and (cls.is_path(cell) or cell.lstrip().startswith("# ") or "\n" in cell)

    @classmethod
    def is_path(cls, asked: object) -> bool:
        return isinstance(asked, str | Path) and "\n" not in str(asked) and str(asked).casefold().endswith(SUFFIXES)

    def versions(self) -> dict[str, str]:
        return dict(self._digests)

    def is_available(self, policy: Policy) -> bool:
        return policy.writes(FORM_NAME)

    def parse(self, asked: object) -> Target:
        if self.is_path(asked):
            markdown = self._read_file(Path(str(asked)).expanduser())
        elif isinstance(asked, str) and ("\n" in asked or asked.lstrip().startswith("#")):
            markdown = asked
        else:
            raise ValueError(f"expected a {' or '.join(SUFFIXES)} file, or Markdown with headings, not {asked!r}")
        if len(markdown) > MAX_BYTES:
            raise ValueError(f"the template has {len(markdown):,} characters, and the limit is {MAX_BYTES:,}")
        parse_template(markdown := "\n".join(markdown.splitlines()))
        return Target(terms=(markdown,))

    def _read_file(self, path: Path) -> str:
        if not path.is_file():
            raise ValueError(f"{path}: no such file")
        try:
            if path.stat().st_size > MAX_BYTES:
                raise ValueError(f"{path} is larger than the limit of {MAX_BYTES:,} bytes")
            self._digests[path.name] = compute_file_digest(path)
            return decode(path.read_bytes())
        except (OSError, DocumentError) as error:
            raise ValueError(f"{path}: {getattr(error, 'strerror', error)}") from None

    def measure(self, draft: Draft) -> float:
        return 0

    def form(self, target: Target) -> str:
        return FORM_NAME

    def arrange(self, target: Target, sentences: tuple[Sentence, ...]) -> tuple[Sentence, ...]:
        indices: dict[str | None, int] = {heading: i for i, heading in enumerate(parse_template(target.terms[0]))}
        return tuple(sorted(sentences, key=lambda sentence: indices.get(sentence.section, len(indices))))

    def instruction(self, target: Target, value: float | None = None) -> str:
        return "Fill in each section as its description says, and say each thing once."

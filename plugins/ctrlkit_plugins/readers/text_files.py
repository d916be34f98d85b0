"""Plain text files, and CNN/Daily Mail stories."""

import re
from collections.abc import Iterator

import attrs

from ctrlkit import DocumentError, Reader, Record, Source
from ctrlkit_plugins.readers.captions import Captions

_SRT_START = re.compile(r"\s*1\s+\d\d:\d\d:\d\d,\d+ -->")


@attrs.define
class Text(Reader):
    """Plain text: prose, a transcript, a chat or a thread of e-mails."""

    suffixes = (".txt", ".text", ".log", "")

    def read(self, source: Source) -> Iterator[Record]:
        if source.data.startswith(b"%PDF-"):
            raise DocumentError("this is a PDF; give it the suffix .pdf, or set reader=pdf")
        if (text := source.text()).startswith("WEBVTT") or _SRT_START.match(text):
            yield from Captions().read(source)
        else:
            yield Record(source.name, text)


@attrs.define
class Story(Reader):
    """A CNN/Daily Mail story: the article, then its highlights."""

    suffixes = (".story",)

    def read(self, source: Source) -> Iterator[Record]:
        article, *highlights = source.text().split("@highlight")
        reference = "\n".join(highlight.strip() for highlight in highlights)
        yield Record(source.name.removesuffix(".story"), article.strip(), reference or None)

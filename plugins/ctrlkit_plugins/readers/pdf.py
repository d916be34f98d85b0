"""PDF files with a text layer. The stages of reading one are in `pdf_pages`."""

from collections.abc import Iterator, Sequence
from itertools import groupby

import attrs

from ctrlkit import DocumentError, Reader, Record, Source, option
from ctrlkit.toolkit import extra, require

_OCR_ADVICE = "run OCR on the file first, for example `ocrmypdf --redo-ocr in.pdf out.pdf`"


@attrs.define
class Pdf(Reader):
    """A PDF's visible text in reading order, without running heads, page numbers and line numbers."""

    suffixes = (".pdf",)
    skip_scans: bool = option(False, "omit scanned pages that have no text layer, instead of raising an error")

    def ready(self) -> None:
        require("pypdfium2", "files")

    def read(self, source: Source) -> Iterator[Record]:
        with extra("files"):
            from ctrlkit_plugins.readers.pdf_pages import pages as stages

        pages = stages.remove_headers_and_footers(stages.load_pages(source.data))
        scanned = stages.find_scanned_pages(pages)
        readable = [page for page in pages if page.number not in scanned and (page.fragments or page.slanted_texts)]
        if not readable:
            location = f" on {_format_pages(scanned)}" if scanned else ""
            raise DocumentError(f"the PDF has no text layer{location}; if it is a scan, {_OCR_ADVICE}")
        if scanned and not self.skip_scans:
            raise DocumentError(
                f"the PDF has a scan with no text layer on {_format_pages(scanned)}; {_OCR_ADVICE}, "
                "or summarize only the other pages with reader=pdf reader.skip_scans=true"
            )
        covered = {page.number for page in readable}
        omitted = ", ".join(str(page.number) for page in pages if page.has_graphics and page.number not in covered)
        notes = (f"These pages have no text layer, so the summary does not cover them: {omitted}.",) if omitted else ()
        yield stages.assemble_outline(readable).build_record(source.name, notes)


def _format_pages(numbers: Sequence[int]) -> str:
    """Format ascending page `numbers` as in "pages 2-4, 7"."""
    runs = ([number for _, number in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]))
    ranges = ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
    return f"{'pages' if len(numbers) > 1 else 'page'} {ranges}"

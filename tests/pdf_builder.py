"""Builds and reads PDFs in memory."""

import io

from reportlab.pdfgen.canvas import Canvas

from ctrlkit import Source
from ctrlkit_plugins.readers.pdf import Pdf


def build_pdf(*pages):
    """Each of `pages` is a function that draws on a canvas, or a list of (x, y, text)."""
    canvas = Canvas(file := io.BytesIO())
    for page in pages:
        if callable(page):
            page(canvas)
        else:
            draw_strings(canvas, page)
        canvas.showPage()
    canvas.save()
    return file.getvalue()


def draw_strings(canvas, strings):
    for x, y, text in strings:
        canvas.drawString(x, y, text)


def read_pdf(data, **options):
    source = Source("a.pdf", "a.pdf")
    source.data = data
    (record,) = Pdf(**options).read(source)
    return record


def read_pdf_text(*pages):
    return " ".join(read_pdf(build_pdf(*pages)).document.split())

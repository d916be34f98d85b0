"""Hidden text and scanned pages in PDFs."""

from pathlib import Path

import pypdfium2
import pytest
from PIL import Image, ImageOps
from reportlab.lib.utils import ImageReader
from reportlab.pdfbase import pdfmetrics
from reportlab.pdfbase.cidfonts import UnicodeCIDFont
from reportlab.pdfbase.pdfdoc import PDFArray, PDFDictionary, PDFName

from ctrlkit import DocumentError
from pdf_builder import build_pdf, draw_strings, read_pdf, read_pdf_text

FIXTURES = Path(__file__).parent / "documents"
VISIBLE_TEXT, TARGET_TEXT = "The bridge closed on Monday.", "Jury foreman Peggy Quigly, 42."
CLAUSE_LINES = [
    (72, 740 - 16 * index, f"Clause {index} binds the tenant to pay the rent on time.") for index in range(12)
]


def draw_box(canvas, color, box=(68, 714, 300, 18), alpha=1):
    canvas.saveState()
    canvas.setFillColorRGB(*color, alpha=alpha)
    canvas.rect(*box, stroke=0, fill=1)
    canvas.restoreState()


def draw_text(canvas, text=TARGET_TEXT, color=(0, 0, 0), mode=0, position=(72, 720), size=12, alpha=1):
    canvas.saveState()
    canvas.setFillColorRGB(*color, alpha=alpha)
    item = canvas.beginText(*position)
    item.setFont("Helvetica", size)
    item.setTextRenderMode(mode)
    item.textOut(text)
    canvas.drawText(item)
    canvas.restoreState()


def draw_image(canvas, image, box=(0, 0, 595, 842)):
    canvas.drawImage(ImageReader(image), *box)


def add_annotation(canvas, subtype, **entries):
    fields = {"Type": PDFName("Annot"), "Subtype": PDFName(subtype), "Rect": PDFArray([68, 714, 368, 732])}
    canvas._addAnnotation(PDFDictionary(fields | {name: PDFArray(value) for name, value in entries.items()}))


def draw_clipped(canvas):
    canvas.saveState()
    path = canvas.beginPath()
    path.rect(0, 0, 595, 700)
    canvas.clipPath(path, stroke=0)
    draw_text(canvas)
    canvas.restoreState()


def draw_in_form(canvas):
    canvas.beginForm("content")
    draw_text(canvas, position=(22, 620))
    canvas.endForm()
    canvas.saveState()
    canvas.translate(50, 100)
    canvas.doForm("content")
    canvas.restoreState()
    draw_box(canvas, (0, 0, 0))


def test_disabled_layer_is_omitted():
    text = f"BT /F 12 Tf 72 600 Td ({VISIBLE_TEXT}) Tj ET /OC /L BDC BT /F 12 Tf 72 700 Td ({TARGET_TEXT}) Tj ET EMC"
    objects = [
        "<</Type/Catalog/Pages 2 0 R/OCProperties<</OCGs[5 0 R]/D<</OFF[5 0 R]>>>>>>",
        "<</Type/Pages/Kids[3 0 R]/Count 1>>",
        "<</Type/Page/Parent 2 0 R/MediaBox[0 0 595 842]/Contents 4 0 R/Resources<</Properties<</L 5 0 R>>/Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>>>",
        f"<</Length {len(text)}>>stream\n{text}\nendstream",
        "<</Type/OCG/Name(Notes)>>",
    ]
    body = "".join(f"{number} 0 obj\n{content}\nendobj\n" for number, content in enumerate(objects, 1))
    assert read_pdf(f"%PDF-1.5\n{body}trailer<</Root 1 0 R>>\n%%EOF".encode()).document == VISIBLE_TEXT


def render_scan(strings=CLAUSE_LINES, angle=0):
    image = pypdfium2.PdfDocument(build_pdf(strings))[0].render(scale=1.5, grayscale=True).to_pil()
    return image.rotate(angle, fillcolor=255).point(lambda value: value * 0.9)


def render_photo():
    return ImageOps.colorize(Image.radial_gradient("L"), "navy", "orange")


HIDDEN_TEXT_PAGES = {
    "black box": lambda c: (draw_text(c), draw_box(c, (0, 0, 0))),
    "white box": lambda c: (draw_text(c), draw_box(c, (1, 1, 1))),
    "red box": lambda c: (draw_text(c), draw_box(c, (1, 0, 0))),
    "bar with protruding letters": lambda c: (draw_text(c, "Peggy Quigly"), draw_box(c, (0, 0, 0), (68, 719, 300, 9))),
    "thick stroke": lambda c: (draw_text(c), c.setLineWidth(16), c.line(68, 723, 368, 723)),
    "image patch": lambda c: (draw_text(c), draw_image(c, render_photo(), (68, 714, 300, 18))),
    "black on black": lambda c: (draw_box(c, (0, 0, 0)), draw_text(c)),
    "blue on blue": lambda c: (draw_box(c, (0.2, 0.4, 0.8)), draw_text(c, color=(0.2, 0.4, 0.8))),
    "nearly white": lambda c: draw_text(c, color=(0.98, 0.98, 0.98)),
    "white behind visible text": lambda c: draw_text(c, color=(1, 1, 1), position=(72, 600)),
    "replaced under a white box": lambda c: (
        draw_text(c, position=(72, 600)),
        draw_box(c, (1, 1, 1), (68, 594, 300, 18)),
    ),
    "transparent": lambda c: draw_text(c, alpha=0),
    "invisible mode": lambda c: draw_text(c, mode=3),
    "invisible mode on a logo": lambda c: (draw_image(c, render_photo(), (68, 700, 300, 60)), draw_text(c, mode=3)),
    "white on a white background image": lambda c: (
        draw_image(c, Image.new("RGB", (9, 9), "white"), (0, 300, 595, 542)),
        draw_text(c, color=(1, 1, 1)),
    ),
    "tiny": lambda c: draw_text(c, size=1),
    "off the page": lambda c: draw_text(c, position=(700, 720)),
    "outside the crop box": lambda c: (draw_text(c), c.setCropBox((0, 0, 595, 700))),
    "clipped": draw_clipped,
    "in a form": draw_in_form,
    "redaction annotation": lambda c: (draw_text(c), add_annotation(c, "Redact")),
    "square annotation": lambda c: (draw_text(c), add_annotation(c, "Square", IC=[0, 0, 0], C=[0, 0, 0])),
}


@pytest.mark.parametrize("name", HIDDEN_TEXT_PAGES)
def test_hidden_text_is_omitted(name):
    assert (
        read_pdf_text(lambda c: (HIDDEN_TEXT_PAGES[name](c), draw_text(c, VISIBLE_TEXT, position=(72, 600))))
        == VISIBLE_TEXT
    )


VISIBLE_TEXT_PAGES = {
    "white on dark": lambda c: (draw_box(c, (0, 0, 0.3)), draw_text(c, color=(1, 1, 1))),
    "white on a photo": lambda c: (draw_image(c, render_photo()), draw_text(c, color=(1, 1, 1))),
    "red on green": lambda c: (draw_box(c, (0, 0.5, 0)), draw_text(c, color=(1, 0, 0))),
    "light gray": lambda c: draw_text(c, color=(0.75, 0.75, 0.75)),
    "translucent marker": lambda c: (draw_text(c), draw_box(c, (1, 1, 0), alpha=0.4)),
    "frame": lambda c: (draw_text(c), c.rect(68, 714, 300, 18)),
    "outlined": lambda c: draw_text(c, color=(1, 1, 1), mode=1),
    "small print": lambda c: draw_text(c, size=4),
    "rotated page": lambda c: (c.rotate(90), draw_text(c, position=(72, -100))),
    "upside down": lambda c: (c.rotate(180), draw_text(c, position=(-500, -100))),
    "OCR over a scan": lambda c: (draw_image(c, render_scan([(72, 720, TARGET_TEXT)])), draw_text(c, mode=3)),
    "OCR under a scan": lambda c: (draw_text(c), draw_image(c, render_scan([(72, 720, TARGET_TEXT)]))),
}


@pytest.mark.parametrize("name", VISIBLE_TEXT_PAGES)
def test_visible_text_is_kept(name):
    assert read_pdf_text(VISIBLE_TEXT_PAGES[name]) == TARGET_TEXT


def test_bar_over_a_scan_hides_its_ocr_text():
    def draw_page(canvas):
        draw_image(canvas, render_scan([(72, 720, TARGET_TEXT), (72, 600, VISIBLE_TEXT)]))
        draw_text(canvas, mode=3)
        draw_text(canvas, VISIBLE_TEXT, mode=3, position=(72, 600))
        draw_box(canvas, (1, 1, 1))

    assert read_pdf_text(draw_page) == VISIBLE_TEXT


@pytest.mark.parametrize(
    ("font", "text"), [("STSong-Light", "图书馆将在五月关闭。"), ("HYSMyeongJo-Medium", "도서관은 오월에 닫습니다.")]
)
def test_text_in_a_font_that_is_not_embedded_is_kept_unless_hidden(font, text):
    def draw_page(canvas):
        canvas.setFont(font, 12)
        draw_strings(canvas, [(72, 720, text[::-1]), (72, 600, text)])
        draw_box(canvas, (0, 0, 0))

    pdfmetrics.registerFont(UnicodeCIDFont(font))
    assert read_pdf_text(draw_page) == text


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        (
            "chromium-hidden",
            "The informant is […] from the port. The price is ten euros. The bridge closed on Monday. It reopens in May. The witness […] agreed. Marked text stays. Grey text stays. Gradient text stays.",
        ),
        (
            "writer-hidden",
            "The informant is […] from the port. The price is ten euros. | Item | Owner | Cost | Harbour wall | The port authority, which has asked the region for a grant | 2,000 | Pool | Parks | 40",
        ),
    ],
)
def test_redaction_inside_a_sentence_leaves_a_mark(name, expected):
    assert " ".join(read_pdf((FIXTURES / f"{name}.pdf").read_bytes()).document.split()) == expected


SCANNED_PAGES = {
    "bare": lambda c: draw_image(c, render_scan()),
    "skewed, with a page number": lambda c: (draw_image(c, render_scan(angle=1.5)), c.drawString(290, 30, "2")),
    "with a long stamp": lambda c: (
        draw_image(c, render_scan()),
        c.drawString(72, 400, "Received by the clerk of the county court on 3 May 2026"),
    ),
    "pasted within the margins": lambda c: (
        draw_image(c, render_scan(), (70, 100, 455, 642)),
        c.drawString(72, 760, "Annex B"),
    ),
    "too faint to detect print": lambda c: (
        draw_image(c, Image.new("L", (50, 70), 200)),
        c.drawString(400, 20, "Scanned with a phone"),
    ),
}


@pytest.mark.parametrize("name", SCANNED_PAGES)
def test_scanned_pages_are_named_in_an_error(name):
    data = build_pdf([(72, 600, VISIBLE_TEXT)], SCANNED_PAGES[name], SCANNED_PAGES[name], [], SCANNED_PAGES[name])
    with pytest.raises(DocumentError, match=r"no text layer on pages 2-3, 5; run OCR.*reader\.skip_scans=true"):
        read_pdf(data)
    with pytest.raises(DocumentError, match="no text layer on page 1; if it is a scan, run OCR"):
        read_pdf(build_pdf(SCANNED_PAGES[name]), skip_scans=True)


def test_skip_scans_reads_the_other_pages(cli):
    Path("a.pdf").write_bytes(build_pdf([(72, 600, VISIBLE_TEXT)], SCANNED_PAGES["with a long stamp"]))
    status, stdout, stderr = cli("lead", "reader=pdf", "reader.skip_scans=true", "-i", "a.pdf")
    assert (status, stdout) == (0, f"{VISIBLE_TEXT}\n")
    assert "does not cover them: 2." in stderr


def draw_chart(canvas):
    image = Image.new("RGB", (400, 500), "white")
    for index in range(5):
        image.paste("steelblue", (30 + 70 * index, 400 - 60 * index, 80 + 70 * index, 480))
    draw_image(canvas, image, (40, 80, 515, 720))


@pytest.mark.parametrize(
    "page", [[], lambda c: draw_image(c, render_photo()), draw_chart], ids=["blank", "photo", "chart"]
)
def test_page_without_print_is_not_classified_as_a_scan(page):
    assert read_pdf_text([(72, 600, VISIBLE_TEXT)], page) == VISIBLE_TEXT

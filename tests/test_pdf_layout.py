"""Reading order, tables, line numbers and scripts in PDFs."""

import textwrap
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pdf_builder import build_pdf, draw_strings, read_pdf, read_pdf_text

FIXTURES = Path(__file__).parent / "documents"
SENTENCES = [
    "The council approved the new library on Mill Street after a long debate about its cost.",
    "Building work starts in April and should take about fourteen months to complete.",
    "The mayor rejected the plan for a second car park because the first is half empty.",
    "Residents asked for more buses in the evening and for a safer crossing at the school.",
    "The harbour wall needs repairs that the engineers price at two million euros.",
    "A grant from the region will cover half of that sum if the town applies by June.",
    "The swimming pool stays closed until its roof has been replaced.",
    "Nobody objected to the new opening hours of the recycling centre.",
    "The next meeting takes place in the school hall on the ninth of May.",
]
PROSE = " ".join(SENTENCES)
GERMAN_PROSE = "Der Gemeinderat hat den Bau der neuen Bücherei nach langer Debatte beschlossen. Die Arbeiten beginnen im April und dauern etwa vierzehn Monate. Die Bürgermeisterin lehnte den Plan für ein zweites Parkhaus ab, weil das erste halb leer steht. Viele Anwohner wünschen sich mehr Busse am Abend und einen sicheren Übergang an der Schule."
TABLE = [
    ("Item", "Owner", "Cost"),
    ("New library roof", "The parks department", "40,000"),
    ("Old harbour wall", "The port authority", "2,000"),
    ("Safer school crossing", "The roads office", "9,500"),
]
TABLE_TEXT = " ".join(f"| {' | '.join(row)}" for row in TABLE)


def lay_out_columns(text, column_count, top=700, offset=0):
    lines = textwrap.wrap(text, 78 // column_count)
    height = -(-len(lines) // column_count)
    return [
        (40 + index // height * 530 // column_count, top - 15 * (index % height) - offset * (index // height), line)
        for index, line in enumerate(lines)
    ]


def lay_out_table(top, rows=TABLE, xs=(40, 305, 480)):
    return [(x, top - 16 * index, cell) for index, row in enumerate(rows) for x, cell in zip(xs, row, strict=False)]


def sort_by_row(strings):
    return sorted(strings, key=lambda string: (-string[1], string[0]))


@pytest.mark.parametrize("text", [PROSE, GERMAN_PROSE], ids=["english", "german"])
@pytest.mark.parametrize("column_count", [2, 3])
@pytest.mark.parametrize("offset", [0, 6])
def test_columns_drawn_by_row_are_read_by_column(text, column_count, offset):
    assert read_pdf_text(sort_by_row(lay_out_columns(text, column_count, offset=offset))) == text


@settings(max_examples=25)
@given(st.integers(1, 3), st.randoms(use_true_random=False))
def test_drawing_order_does_not_change_the_text(column_count, random):
    title, ending = (
        "The town council met on Monday evening and took the decisions that follow here.",
        "The clerk will send these minutes to every household before the end of the month.",
    )
    strings = [(40, 730, title), *lay_out_columns(PROSE, column_count), *lay_out_table(480), (40, 390, ending)]
    random.shuffle(strings)
    assert read_pdf_text(strings) == f"{title} {PROSE} {TABLE_TEXT} {ending}"


def test_columns_restart_below_a_full_width_line():
    middle = "The second part of this report comes from the twin town and is in its language."
    strings = [*lay_out_columns(PROSE, 2), (40, 520, middle), *lay_out_columns(GERMAN_PROSE, 3, top=490)]
    assert read_pdf_text(sort_by_row(strings)) == f"{PROSE} {middle} {GERMAN_PROSE}"


def test_columns_keep_their_headings():
    strings = [(40, 725, "Council"), (305, 725, "Harbour"), *lay_out_columns(PROSE, 2)]
    text = read_pdf_text(sort_by_row(strings))
    assert (text.startswith("Council The council"), text.replace("Harbour ", "")[8:]) == (True, PROSE)


@pytest.mark.parametrize(
    "rows",
    [
        [
            ("Task", "Status"),
            ("Repair the harbour wall", "waiting for the grant"),
            ("Open the new library", "planned for next year"),
            ("Replace the pool roof", "out to tender now"),
        ],
        [
            ("Question", "Answer"),
            ("When does the pool open?", "It opens again in June."),
            ("Who pays for the wall?", "The region pays for half."),
        ],
        [
            (str(rank), name)
            for rank, name in enumerate(
                ["Ann Lee of Harrow", "Bo Chan of Leeds", "Cy Okafor of Hull", "Di Ross of York"], 1
            )
        ],
    ],
    ids=["phrases", "sentences", "ranks"],
)
def test_two_column_table_keeps_its_rows(rows):
    assert read_pdf_text(lay_out_table(700, rows)) == " ".join(f"| {' | '.join(row)}" for row in rows)


@pytest.mark.parametrize("has_rules", [False, True])
def test_table_with_wrapped_cells_keeps_its_rows(has_rules):
    rows = list(zip(SENTENCES[0:6:2], SENTENCES[1:6:2], strict=True))

    def draw_page(canvas):
        for index, row in enumerate(rows):
            for x, cell in zip((40, 305), row, strict=True):
                draw_strings(
                    canvas,
                    [
                        (x, 700 - 60 * index - 14 * line_index, line)
                        for line_index, line in enumerate(textwrap.wrap(cell, 38))
                    ],
                )
            if has_rules:
                canvas.line(36, 715 - 60 * index, 560, 715 - 60 * index)

    assert read_pdf_text(draw_page) == " ".join(f"| {' | '.join(row)}" for row in rows)


@pytest.mark.parametrize(("x", "first", "step"), [(30, 1, 1), (30, 117, 1), (550, 1, 1), (30, 1, 5)])
@pytest.mark.parametrize("text", [PROSE, GERMAN_PROSE * 2], ids=["english", "german"])
def test_line_numbers_are_omitted(x, first, step, text):
    lines = [(72, 740 - 24 * index, line) for index, line in enumerate(textwrap.wrap(text, 60))]
    numbers = [(x, y, str(number)) for number, (_, y, _) in enumerate(lines, first) if number % step == 0]
    assert read_pdf_text(sort_by_row(lines + numbers)) == read_pdf_text(numbers + lines) == text


def test_paragraph_numbers_are_kept():
    lines = [
        (72, 740 - 60 * index - 14 * line_index, line)
        for index in range(4)
        for line_index, line in enumerate(textwrap.wrap(SENTENCES[index], 40))
    ]
    numbers = [(40, 740 - 60 * index, str(index + 1)) for index in range(4)]
    text = read_pdf_text(sort_by_row(lines + numbers))
    assert text.replace("| ", "") == " ".join(f"{index + 1} {SENTENCES[index]}" for index in range(4))


def test_watermark_is_moved_after_the_text():
    def draw_page(canvas):
        lines = lay_out_columns(PROSE, 1)
        draw_strings(canvas, lines[:4])
        canvas.saveState()
        canvas.rotate(45)
        canvas.setFont("Helvetica", 60)
        canvas.setFillGray(0.8)
        canvas.drawString(500, 250, "DRAFT")
        canvas.restoreState()
        draw_strings(canvas, lines[4:])

    assert read_pdf_text(draw_page) == f"{PROSE} DRAFT"


def test_word_hyphenated_across_pages_is_rejoined():
    record = read_pdf(
        build_pdf(
            [(72, 200, "The engineers say that the wall will be re-")], [(72, 700, "placed in spring. It is old.")]
        )
    )
    assert record.document == "The engineers say that the wall will be replaced in spring. It is old."


RIGHT_TO_LEFT_PROSE = "يعود الطلاب من العطلة في يوم الثلاثاء، ولا تفتح المكتبة قبل الساعة 10 صباحا. أعلنت الإدارة أن الامتحانات تبدأ في 15 مايو 2026 وأن الأسعار لن تتغير خلال العام (حسب تقرير UNESCO الأخير) لأن الميزانية الجديدة كافية لكل المدارس في المدينة. התלמידים חוזרים מהחופשה ביום שלישי, והספרייה נפתחת בשעה 10 בבוקר."


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        (
            "chromium-2col",
            f"# Town news for the spring season of this year {PROSE} | Item | Owner | Cost | New library roof | Parks department | 40,000 | Harbour wall | Port authority | 2,000,000 | School crossing | Roads office | 9,500",
        ),
        ("latex-lines", PROSE),
        ("writer-lines5", " ".join([PROSE] * 3)),
        ("chromium-arabic", RIGHT_TO_LEFT_PROSE),
        ("writer-arabic", RIGHT_TO_LEFT_PROSE),
        (
            "chromium-cjk",
            "从九月开始，公交公司将在早晚高峰期间增加十二辆电动公交车。新的线路经过医院和火车站，全程大约需要四十分钟。学生和老年人乘车仍然免费，其他乘客的票价保持不变。 市立図書館は屋根の交換工事のため、五月に二週間休館します。休館中は、コミュニティセンターで本を返却できます。",
        ),
    ],
    ids=lambda value: value[:15],
)
def test_latex_chromium_and_writer_files_are_read_in_order(name, expected):
    assert " ".join(read_pdf((FIXTURES / f"{name}.pdf").read_bytes()).document.split()) == expected


def test_line_numbers_in_the_same_string_are_omitted():
    lines = enumerate(textwrap.wrap(PROSE, 60), 1)
    assert read_pdf_text([(72, 740 - 20 * number, f"{number:>2}  {line}") for number, line in lines]) == PROSE


def test_vertically_centered_cells_keep_their_rows_and_numbers():
    rows = [(SENTENCES[0], "Approved", "40"), (SENTENCES[3], "Deferred", "50")]
    strings = [(40, 740, "Issue"), (305, 740, "State"), (480, 740, "Cost")]
    for index, (issue, state, cost) in enumerate(rows):
        top = 715 - 60 * index
        strings += [(40, top - 14 * line_index, line) for line_index, line in enumerate(textwrap.wrap(issue, 35))]
        strings += [(305, top - 14, state), (480, top - 14, cost)]
    assert read_pdf_text(strings) == "| Issue | State | Cost " + " ".join(f"| {' | '.join(row)}" for row in rows)


def test_mirrored_footers_are_removed():
    footers = ["Council handbook | 1", "2 | Council handbook", "Council handbook | 3"]
    pages = [[(40, 700, sentence), (40, 30, footer)] for sentence, footer in zip(SENTENCES, footers, strict=False)]
    assert read_pdf_text(*pages) == " ".join(SENTENCES[:3])

"""Headers, target columns, skipped rows, hidden cells and ids."""

import io

import openpyxl
import pytest
from openpyxl.styles import Color, Font, PatternFill

import ctrlkit
from ctrlkit_plugins.readers.json_parsing import MAX_JSON_DEPTH
from reading import read_file

FIRST, SECOND = "The café will reopen in June.", "The bridge closed on Monday."
BODY = f"a,{FIRST},10\nb,{SECOND},12\n"
EXPECTED = [("a", FIRST, {"length": "10"}), ("b", SECOND, {"length": "12"})]


def get_requests(records):
    return [(record.id, record.error or record.document, record.targets) for record in records]


def build_workbook(*rows):
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    return workbook


def read_workbook(directory, workbook, *overrides):
    workbook.save(file := io.BytesIO())
    return read_file(directory, "a.xlsx", file.getvalue(), *overrides)


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize(
    "title",
    [
        "Report",
        "Report,,\n,,",
        "Report,Q3 tickets,\nExported,2026-10-01,",
        "Transcript\nAll of last week.",
        "Content:,Tickets\nAuthor:,Ann",
        "Author,Date",
    ],
)
def test_title_above_the_header_is_ignored(tmp_path, title, separator):
    content = f"{title}\nid,text,length\n{BODY}".replace(",", separator)
    assert get_requests(read_file(tmp_path, "a.csv", content)) == EXPECTED


@pytest.mark.parametrize(
    "content",
    [
        f"Report\nText\n{FIRST}",
        f"Report,Q3\nticket,body\n7,{FIRST}",
        f"report\n{FIRST}",
        f"report,kind\n{FIRST},text",
        f"Document (English),Note\n{FIRST},x",
    ],
)
def test_header_with_one_known_name_is_detected(tmp_path, content):
    assert get_requests(read_file(tmp_path, "a.csv", content)) == [("1", FIRST, {})]


def test_title_is_not_used_when_the_header_has_no_document(tmp_path):
    (record,) = read_file(tmp_path, "a.csv", f"Report,\nkey,story\na,{FIRST}")
    assert record.error.startswith("no 'document' column among: key, story")


@pytest.mark.parametrize(
    ("header", "cells", "expected"),
    [
        ("Targets", '"{""length"": 6}"', {"length": 6}),
        ("Length (words)", "5", {"length": "5 words"}),
        ("Length [sentences]", "2-3", {"length": "2-3 sentences"}),
        ("Target length (max words)", "50", {"length": "max 50 words"}),
        ("length_in_words", "at most 9", {"length": "at most 9"}),
        ("Length (%),Topic (optional)", "10,roof", {"length": "10 %", "topic": "roof"}),
        ("target_length,length", "5,900", {"length": "5"}),
        ("note,note", "x,y", {}),
    ],
)
def test_target_column_gives_value_bound_and_unit(tmp_path, header, cells, expected):
    assert get_requests(read_file(tmp_path, "a.csv", f"text,{header}\n{FIRST},{cells}")) == [("1", FIRST, expected)]
    assert ctrlkit.run("lead", input=tmp_path / "a.csv")[0].targets.keys() == expected.keys()


def test_nan_is_a_missing_value(tmp_path):
    row = {"id": float("nan"), "text": FIRST, "length": float("nan")}
    assert get_requests(read_file(tmp_path, "a.jsonl", row)) == [("1", FIRST, {})]


def test_unknown_unit_is_noted(tmp_path):
    (record,) = read_file(tmp_path, "a.csv", f"text,Length (minutes)\n{FIRST},45")
    assert (record.targets, "'Length (minutes)' is not read as a target" in record.notes[0]) == ({}, True)


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ("length,length", "2 columns named 'length'"),
        ("Length,length (words)", "'Length' and 'length (words)' both give"),
        ("id,ID", "'id' and 'ID' could each be"),
    ],
)
def test_duplicate_column_is_an_error(tmp_path, header, message):
    assert message in read_file(tmp_path, "a.csv", f"text,{header}\n{FIRST},6,50")[0].error


@pytest.mark.parametrize(
    ("above", "below", "note"),
    [
        ("(key),(free text),(words)\n", "", "Row 2 describes"),
        (",,words\n", "", "Row 2 describes"),
        ("string,free text,integer\n", "", "Row 2 describes"),
        ("", ",Total,22\n", "Row 4 holds totals"),
        ("", "Grand Total,,\n", "Row 4 holds totals"),
        ("", "Gesamt,,22\n", "Row 4 holds totals"),
        ("", "\n,合计,22\n", "Row 5 holds totals"),
    ],
)
def test_units_and_totals_rows_are_skipped_with_a_note(tmp_path, above, below, note):
    records = read_file(tmp_path, "a.csv", f"id,document,length\n{above}{BODY}{below}")
    assert get_requests(records) == EXPECTED
    assert [text[: len(note)] for record in records for text in record.notes] == [note]


def test_short_documents_are_not_skipped(tmp_path):
    content = f"id,text\n1,{FIRST}\n2,{SECOND}\n3,Fix roof\n4,Total loss\n5,No numbers"
    assert len(read_file(tmp_path, "a.csv", content)) == 5
    assert len(read_file(tmp_path, "a.csv", f"text\n{FIRST}\n{SECOND}\nFix roof")) == 3


def test_hidden_rows_columns_sheets_and_cells_are_not_read(tmp_path):
    secrets = [[f"s{index}", None, None, "Secret."] for index in range(5)]
    workbook = build_workbook(
        ["id", "length", "summary", "text"], ["a", 5, "Secret.", FIRST], *secrets, ["b", 5, "", SECOND]
    )
    sheet = workbook.active
    sheet.column_dimensions.group("B", "C", hidden=True)
    sheet.row_dimensions[3].hidden = True
    sheet["D4"].number_format = ";;;"
    sheet["D5"].font = Font(color="FFFFFF")
    sheet["D6"].font = sheet["D1"].font = sheet["D8"].font = Font(color=Color(theme=0))
    sheet["D7"].font, sheet["D7"].fill = Font(color="000000"), PatternFill("solid", fgColor="000000")
    sheet["D8"].fill = PatternFill("solid", fgColor="003366")
    for state in ("hidden", "veryHidden"):
        other = workbook.create_sheet(state)
        other.append(["text"])
        other.append(["Secret."])
        other.sheet_state = state
    records = read_workbook(tmp_path, workbook)
    assert "Secret" not in repr(records)
    assert get_requests(record for record in records if record.document) == [("a", FIRST, {}), ("b", SECOND, {})]
    assert records[-1].notes == ("Hidden or filtered rows were not read: 1.",)
    assert read_workbook(tmp_path, workbook, "reader={name: xlsx, sheet: hidden}")[0].document == "Secret."


def test_cover_sheet_and_title_are_ignored(tmp_path):
    workbook = build_workbook(["Report"], [], ["id", "document"], ["a", FIRST])
    workbook.create_sheet("Cover", 0).append(["Report"])
    assert get_requests(read_workbook(tmp_path, workbook)) == [("a", FIRST, {})]


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.csv", "id,text\n2,One.\n,Two.", ["2", "a.csv:2"]),
        ("a.csv", "id,text\n,One.\n1,Two.", ["a.csv:1", "1"]),
        ("a.jsonl", '{"text": "One."}\n{"id": 1, "text": "Two."}', ["a.jsonl:1", "1"]),
        ("a.json", '{"text": "One."}\n{"text": "Two."}', ["1", "2"]),
    ],
)
def test_generated_ids_never_equal_given_ones(tmp_path, name, content, expected):
    assert [record.id for record in read_file(tmp_path, name, content)] == expected


@pytest.mark.parametrize("pattern", ["in", "in/**/*.csv"])
def test_new_file_changes_no_id_and_the_run_resumes(tmp_path, pattern):
    (tmp_path / "in/a").mkdir(parents=True)
    (tmp_path / "in/a/x.csv").write_text(f"text\n{SECOND}\none,two\n{SECOND}")
    options = {"input": tmp_path / pattern, "output": tmp_path / "out.jsonl"}
    ids = ["a/x.csv:1", "a/x.csv:2", "a/x.csv:3"]
    assert [result.id for result in ctrlkit.run("lead", **options)] == ids
    (tmp_path / "in/0.csv").write_text(f"text\n{SECOND}")
    assert sorted(result.id for result in ctrlkit.run("lead", **options)) == ["0.csv:1", *ids]


@pytest.mark.parametrize("name", ["a.json", "a.jsonl"])
def test_json_depth_limit_ignores_brackets_in_strings(tmp_path, name):
    def read_nested(depth):
        return read_file(tmp_path, name, f'{{"text": "\\"{"[" * 200}", "x": {"[" * (depth - 1)}{"]" * (depth - 1)}}}')[
            0
        ]

    assert read_nested(MAX_JSON_DEPTH).document == '"' + "[" * 200
    assert "the limit is 100 levels" in read_nested(MAX_JSON_DEPTH + 1).error

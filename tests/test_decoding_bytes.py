"""Encodings, and files whose content does not match their suffix."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctrlkit import DocumentError
from ctrlkit.base import files
from ctrlkit.toolkit import decode
from reading import read_file


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1250", "Biblioteka zostanie otwarta w czerwcu. Łódź zapłaciła dużo pieniędzy."),
        ("iso8859-2", "Biblioteka będzie zamknięta w październiku. Władze miasta obiecują, że ją wyremontują."),
        ("cp1251", "Библиотека откроется в июне. Ремонт стоил два миллиона."),
        ("koi8-r", "Библиотека откроется в июне. Ремонт стоил два миллиона."),
        ("cp1253", "Η βιβλιοθήκη θα ανοίξει ξανά τον Ιούνιο."),
        ("cp1254", "Kütüphane haziran ayında yeniden açılacak. Çatının onarımı iki milyona mal oldu."),
        ("gbk", "市图书馆将在五月关闭两周，以便更换屋顶。"),
        ("big5", "市立圖書館將在五月關閉兩週，以便更換屋頂。"),
        ("cp932", "図書館は屋根の修理のため、五月に二週間閉館します。"),
        ("cp949", "도서관은 지붕 수리를 위해 오월에 문을 닫습니다."),
        ("cp1252", "René agreed to it."),
        ("cp1252", "The roof costs £40 a square metre."),
        ("cp1252", "It’s late."),
        ("cp1252", "Die Straße „Am Fuß“ ist für zwei Wochen gesperrt."),
        ("utf-16-le", "The library will reopen in June."),
        ("ascii", "\x1b[31mIt failed.\x1b[0m"),
    ],
)
def test_encoding_is_detected(tmp_path, encoding, text):
    assert read_file(tmp_path, "a.txt", text.encode(encoding))[0].document == text
    assert read_file(tmp_path, "a.tsv", f"id\ttext\n1\t{text}\n".encode(encoding))[0].document == text


@given(st.text(st.characters(categories=["L", "N", "P", "S", "Zs"]), min_size=1))
def test_utf8_round_trips(text):
    assert decode(f"It says {text}".encode()) == f"It says {text}"


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("Die Bücherei öffnet.\nSie ist schö".encode()[:-1], "line 2: the text is not valid UTF-8"),
        ("Библиотека откроется.\n".encode() + "René".encode("cp1252") + b".", "line 2: the text is not valid UTF-8"),
        ("Un café.\n".encode() + "L’été, René a été élève.".encode("cp1252"), "line 2: the text is not valid UTF-8"),
        ("It rained.".encode("utf-16")[:-1], "not valid UTF-16"),
        ("Sprawa jest już jasna.".encode("cp1250"), "ambiguous"),
        ("Oprava střechy stála příliš mnoho peněz.".encode("iso8859-2"), "cp1250 or iso8859-2"),
        (b"\x89PNG\r\n\x1a\n\x00\x00\x00\rIHDR", "image/png"),
    ],
)
def test_undecodable_bytes_name_the_cause(data, message):
    with pytest.raises(DocumentError, match=message):
        decode(data)


def test_page_may_declare_a_rare_encoding():
    page = '<meta charset="iso-8859-5"><p>Да</p>'
    assert decode(page.encode("iso8859-5"), is_html=True) == page


def test_row_in_another_encoding_fails_alone(tmp_path):
    content = "id,text\na,The café costs €2.\n".encode() + "b,René agreed.\nc,Fine.\n".encode("cp1252")
    first, second, third = read_file(tmp_path, "a.csv", content)
    assert (first.document, third.document) == ("The café costs €2.", "Fine.")
    assert second.error.startswith("row 3: the text is not valid UTF-8")


def test_legacy_table_is_streamed_past_the_sample(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "ENCODING_SAMPLE_BYTES", 101)
    text = "Библиотека откроется в июне."
    records = read_file(tmp_path, "a.csv", ("text\r\n" + f"{text}\r\n" * 20).encode("cp1251"))
    assert [record.document for record in records] == [text] * 20


@pytest.mark.parametrize(
    ("name", "content", "format_name"),
    [
        ("a.txt", rb"{\rtf1\ansi The library will reopen.\par}", "RTF"),
        ("a.docx", rb"{\rtf1\ansi The library will reopen.\par}", "RTF"),
        ("a.md", b"%PDF-1.7\n1 0 obj", "PDF"),
        ("a.txt", "<!DOCTYPE html><p>It rained.</p>".encode("utf-16"), "HTML"),
        ("a.xlsx", b"\n<html><table></table></html>", "HTML"),
        ("a.csv", b'<?xml version="1.0"?><Workbook/>', "XML"),
        ("a.csv", b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(600), "ole-storage"),
    ],
)
def test_wrong_suffix_names_the_format(tmp_path, name, content, format_name):
    assert format_name in read_file(tmp_path, name, content)[0].error


def test_named_reader_overrides_the_signature(tmp_path):
    assert read_file(tmp_path, "a.txt", "<html> is a tag.", "reader=text")[0].document == "<html> is a tag."

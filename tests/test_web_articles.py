"""The main content and tables of web pages, and Markdown's structure."""

import pytest

from reading import read_file

ROADS_TEXT = "The council will spend four million pounds on roads next year, the same as in this one."
CARE_TEXT = "Both care homes will close in March."
PARKS_TEXT = "The parks keep their budget of one million pounds, and the paddling pool stays open all summer."
BODY = f"<p>{ROADS_TEXT}</p><p>{CARE_TEXT}</p><p>{PARKS_TEXT}</p>"
LINKS = "<ul><li><a href=/a>Sport and leisure</a><li><a href=/b>Weather</a></ul>"


def list_block_texts(document):
    return [document.text[slice(*block.span)] for block in document.blocks]


@pytest.mark.parametrize(
    "name",
    [
        "social-care",
        "social",
        "share-price",
        "related-work",
        "menu",
        "cookies",
        "consent",
        "comments",
        "promo",
        "advertising-rules",
    ],
)
@pytest.mark.parametrize(
    "template",
    [
        "<main><h1>Budget</h1><section><h2>Roads</h2><p>{0}</section><section class={name}><h2>Care</h2><p>{1}</section><section><h2>Parks</h2><p>{2}</section></main>",
        "<h1>Budget</h1><h2>Roads</h2><p>{0}</p><h2>Care</h2><div id={name}><p>{1}</div><h2>Parks</h2><p>{2}",
        "<article><h1>Budget</h1><h2>Roads</h2><p>{0}</p><div class='block {name}'><h2>Care</h2><p>{1}</div><h2>Parks</h2><p>{2}</article>",
    ],
    ids=["sections", "flat", "nested"],
)
def test_class_name_removes_no_article_text(parse_file, template, name):
    document = parse_file("a.html", template.format(ROADS_TEXT, CARE_TEXT, PARKS_TEXT, name=name))
    assert list_block_texts(document) == ["Budget", "Roads", ROADS_TEXT, "Care", CARE_TEXT, "Parks", PARKS_TEXT]


PAGES = {
    "headline in the page header": f"<header><nav>{LINKS}</nav><h1>Budget</h1></header><main>{BODY}</main>",
    "headline in a hero": f"<header><h1><a href=/>The Gazette</a></h1></header><div class=hero><h1>Budget</h1></div><article>{BODY}</article>",
    "headline in main": f"<main><header><h1>Budget</h1></header><article>{BODY}</article></main>",
    "standfirst": f"<header><h1>Budget</h1><p>{ROADS_TEXT}</header><article><p>{CARE_TEXT}<p>{PARKS_TEXT}</article>",
    "no article element": f"<header><h1>Budget</h1>{LINKS}</header><div>{BODY}</div><footer>All rights reserved.</footer>",
    "site name as h1": f"<header><h1>The Gazette</h1></header><article><h1>Budget</h1>{BODY}</article>",
    "fact box": f"<article><h1>Budget</h1><p>{ROADS_TEXT}</p><aside><p>{CARE_TEXT}</aside><aside>Read more{LINKS}</aside><p>{PARKS_TEXT}</article><aside>Our town in pictures.</aside>",
    "text after the article element": f"<main><h1>Budget</h1><article><p>{ROADS_TEXT}</article><div><p>{CARE_TEXT}<p>{PARKS_TEXT}</div></main>",
    "blog": f"""<div id=cookie-notice><p>We use cookies to improve this site.</p><button>OK</button></div><div class='layout has-sidebar'><div class=post><h1>Budget</h1>{BODY}
        <div class=social-share><a href=/f>Facebook</a> <a href=/m>Mail</a></div><div class=newsletter-cta><p>Get our news every week.</p><input></div></div>
        <div class=related-posts><h3><a href=/x>Pool</a></h3><p>The pool has a new slide, and the children love it.</div>
        <div id=comments><h2>Two comments</h2><p>What a waste of money.<p>I agree with that.</div><div class=sidebar><p>I write about my town.</div></div>""",
    "teasers": f"<main><article><h1>Budget</h1>{BODY}</article><article><h3><a href=/x>Pool</a></h3><p>It has a slide.</article></main>",
    "MediaWiki, legacy skin": f"""<div id=content><h1>Budget</h1><div id=siteSub>From the town wiki</div><a class=mw-jump-link href=#n>Jump to navigation</a><div class=mw-parser-output>
        <div class=hatnote>For other uses, see Budget.</div><p>{ROADS_TEXT}<span class=mw-editsection>[<a href=/e>edit</a>]</span></p><div id=toc><h2>Contents</h2></div><p>{CARE_TEXT}<sup class=noprint>[citation needed]</sup><p>{PARKS_TEXT}</p>
        <table class=navbox><tr><th>Towns<td><a href=/h>Hull</a></table></div><div class=printfooter>Retrieved from the wiki</div><div id=catlinks class=catlinks>Categories: Money</div></div><div id=mw-navigation><h2>Navigation menu</h2>{LINKS}</div>""",
    "MediaWiki, current skin": f"<main><header><h1>Budget</h1><div id=p-lang-btn><input type=checkbox id=l><label for=l>12 Sprachen</label>{LINKS}</div></header><span id=coordinates>Koordinaten: 52° N</span>{BODY}</main>",
    "hidden by color or position": f"<h1>Budget</h1>{BODY}<p style='color:#FFF'>White.<p style='color:red;background:#f00'>Red.<p style='position:relative;left:-9999px'>Far.",
    "white on dark": f"<div style='background:navy'><h1 style='color:white'>Budget</h1></div>{BODY}",
    "white on an unknown background": f"<link rel=stylesheet href=a.css><h1 class=hero style='color:white'>Budget</h1>{BODY}",
}


@pytest.mark.parametrize("name", PAGES)
def test_only_the_headline_and_article_are_extracted(parse_file, name):
    assert list_block_texts(parse_file("a.html", PAGES[name])) == ["Budget", ROADS_TEXT, CARE_TEXT, PARKS_TEXT]


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (
            "<tr><th rowspan=3>Goat<td>2 ml<tr><td>5 ml<tr><td>6 ml<tr><th>Pony<td>8 ml",
            ["Goat | 2 ml", "Goat | 5 ml", "Goat | 6 ml", "Pony | 8 ml"],
        ),
        (
            "<tr><td>Goat<td rowspan=2>May<td>2<td rowspan=2>oral<tr><td>Pony<td>8",
            ["Goat | May | 2 | oral", "Pony | May | 8 | oral"],
        ),
        (
            "<tr><th rowspan=2>Animal<th colspan=2>Dose<tr><th>young<th>adult<tr><td colspan=2>Both<td>7",
            ["Animal | Dose | Dose", "Animal | young | adult", "Both | | 7"],
        ),
        (
            "<tbody><tr><td rowspan=0>Goat<td>2<tr><td>5<tbody><tr><td rowspan=x>Pony<td>8",
            ["Goat | 2", "Goat | 5", "Pony | 8"],
        ),
    ],
    ids=["first column", "inner and last columns", "headers", "row groups"],
)
def test_cell_with_a_rowspan_is_repeated_in_each_row(parse_file, rows, expected):
    assert list_block_texts(parse_file("a.html", f"<table>{rows}</table>")) == expected


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.md", "- a\n" * 2_500_001, "limit of 10 MB for Markdown"),
        ("a.html", "<p>a" * 7_500_001, "limit of 30 MB for HTML"),
        (
            "a.html",
            "<table><tr>" + f"<td rowspan=0>{'a' * 400}" * 50 + "<tr><td>b" * 600,
            "merged cells exceed the limit",
        ),
    ],
    ids=["markdown", "html", "spans"],
)
def test_input_past_a_limit_gives_an_error_record(tmp_path, name, content, message):
    (record,) = read_file(tmp_path, name, content)
    assert message in record.error


@pytest.mark.parametrize("label", ["{}:", "**{}:**", "**{}**:", "*{}*:", "__{}:__"])
def test_markdown_minutes_keep_structure_and_speakers(parse_file, label):
    first_label, second_label = label.format("Ann Lee"), label.format("Dr. Ek")
    minutes = f"---\nTitle: x\nRoom: 4\n---\n# Minutes\n## Budget\n{first_label} We are over budget.\n- hotels\n- flights\n{second_label} I will cut travel.\n## Staff\n> {first_label} We need a cook.\n> {second_label} I agree.\n"
    document = parse_file("a.md", minutes)
    assert [(block.kind, block.speaker, document.text[slice(*block.span)]) for block in document.blocks] == [
        ("heading", None, "Minutes"),
        ("heading", None, "Budget"),
        ("turn", "Ann Lee", "We are over budget."),
        ("item", None, "hotels"),
        ("item", None, "flights"),
        ("turn", "Dr. Ek", "I will cut travel."),
        ("heading", None, "Staff"),
        ("turn", "Ann Lee", "We need a cook."),
        ("turn", "Dr. Ek", "I agree."),
    ]

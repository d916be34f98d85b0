"""Chats, meeting transcripts and minutes in plain text, in the variants that programs export."""

import pytest

from ctrlkit import words
from reading import TURNS, format_turns, get_blocks, get_turns
from support import parse_document

BANNER = "=" * 62
DISCORD_HEADER = f"{BANNER}\nGuild: Bakery\nChannel: General / ovens\nTopic: Repairs\n{BANNER}\n\n"
OTTER_HEADER = (
    "Kitchen Call\nTue, Mar 10, 2026 9:30AM • 1:04:12\n\n"
    "SUMMARY KEYWORDS\noven, monday, key\n\nSPEAKERS\nMira Holt, Jon Ek\n\n"
)


EXPORTS = {
    "discord": (
        "[3/2/2026 10:0{n} AM] {name}\n{text}\n\n",
        DISCORD_HEADER,
        f"\n{BANNER}\nExported 4 message(s)\n{BANNER}\n",
    ),
    "discord, german": (
        "[02.03.2026 10:0{n}] {name} (pinned)\n{text}\n\n{{Reactions}}\nthumbsup (2)\n",
        DISCORD_HEADER,
    ),
    "discord, old": ("[02-Mar-26 10:0{n} AM] {name}\n{text}\n\n{{Attachments}}\nhttps://example.org/a.png\n",),
    "discord, iso": ("[2026-03-02T10:0{n}:00Z] {name}\n{text}\n",),
    "discord, copied": ("{name} — Today at 10:0{n} AM\n{text} (edited)",),
    "discord, copied, german": ("{name} — heute um 10:0{n} Uhr\n{text}",),
    "telegram": ("{name}, [02.03.2026 10:0{n}]\n{text}\n",),
    "slack, bracketed": ("{name}  [10:0{n} AM]\n{text}\n2 replies",),
    "slack, two lines": ("{name}\n  10:0{n} AM\n{text}",),
    "otter": ("{name}  00:0{n}\n{text}\n", OTTER_HEADER, "\nTranscribed by https://otter.ai\n"),
    "otter, past one hour": ("{name}  1:00:0{n}  \n{text}\n", OTTER_HEADER.replace("\nTue", "\n\nTue")),
    "otter, duration in the title": ("{name}  0:0{n}\n{text}\n", "Kitchen Call • 45:12\n\n"),
    "teams, german": ("{name}\n0 Minuten {n} Sekunden0:0{n}\n{name} 0 Minuten {n} Sekunden\n{text}",),
    "teams, french": ("{name}\n0 minute {n} secondes\n{text}",),
    "markdown header": ("**{name}** 0:0{n}\n{text}\n",),
    "markdown heading": ("### {name} (00:0{n})\n{text}\n",),
    "label and time in brackets": ("[{name} 0:0{n}] {text}",),
    "label, comma, time": ("[{name}, 00:00:0{n}] {text}",),
    "label, comma, time, colon": ("[{name}, 1:02:0{n}]: {text}",),
    "label, comma, range": ("[{name}, {n}.00-{n}.90] {text}",),
    "label, comma, time above": ("[{name}, 00:0{n}.500 --> 00:0{n}.900]\n{text}\n",),
    "time and label in brackets": ("[00:0{n} {name}] {text}",),
    "label, then seconds": ("{name} [{n}.0s - {n}.9s] {text}",),
    "label, then range": ("{name} (00:0{n} - 00:1{n}): {text}",),
    "time in parentheses in brackets": ("[{name} (0:0{n})] {text}",),
    "time in parentheses": ("{name} (0:0{n}) {text}",),
    "two brackets": ("[{name}] [00:0{n}] {text}",),
    "seconds, then label": ("[{n}.00s -> {n}.90s] {name}: {text}",),
    "frames": ("[00:00:0{n}:12] {name}: {text}",),
    "bold label": ("**{name}:** {text}\n",),
    "bold name": ("**{name}**: {text}",),
    "kakaotalk": ("[{name}] [오전 10:0{n}] {text}",),
    "tab-separated": ("2026-03-02 10:0{n}:00\t{name}\t{text}",),
    "zoom chat, one line": ("10:0{n}:07\t From  {name} : {text}",),
    "zoom chat, dated": ("2026-03-02 10:0{n}:07 From {name} to Everyone:\n\t{text}\n",),
    "zoom chat, german": ("10:0{n}:07 Von {name} an Alle:\n\t{text}",),
    "whatsapp, spanish": ("2/3/26, 10:0{n} a. m. - {name}: {text}", "2/3/26, 9:00 a. m. - Pia creó el grupo\n"),
    "whatsapp, chinese": ("[2026/3/2 上午10:0{n}:00] {name}: {text}",),
    "whatsapp, copied": ("[10:0{n}, 02/03/2026] {name}: {text}",),
    "whatsapp, ios notices": (
        "[02.03.26, 10:0{n}:00] {name}: {text}",
        "[02.03.26, 09:00:00] Küche: \u200eNachrichten und Anrufe sind Ende-zu-Ende-verschlüsselt.\n",
        "\n\u200e[02.03.26, 11:00:00] Jon Ek: \u200eBild weggelassen",
    ),
    "pasted vtt": ("00:0{n}.000 --> 00:0{n}.900 align:start\n<v {name}>{text}</v>\n", "WEBVTT\nKind: captions\n\n"),
    "pasted srt": ("1{n}\n00:00:0{n},000 --> 00:00:0{n},900\n{name}: {text}\n",),
}


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("export", EXPORTS)
def test_export_has_only_its_turns(export, newline):
    text = format_turns(*EXPORTS[export]).replace("\n", newline)
    document = parse_document(text)
    assert get_turns(document) == TURNS
    assert all(text[slice(*sentence.span)] == sentence.text for sentence in document.sentences if sentence.speaker)
    assert {kind for kind, _, _ in get_blocks(document)} <= {"turn", "field"}
    assert not {"keywords", "speakers", "exported", "reactions", "transcribed", "webvtt"} & set(words(document.text))


@pytest.mark.parametrize("names", [("SPEAKER_00", "SPEAKER_01"), ("Speaker 1", "Speaker 2"), ("big al", "Ann R.")])
@pytest.mark.parametrize("export", ["discord", "otter", "label and time in brackets", "label, comma, time"])
def test_export_with_unusual_names(export, names):
    turns = [(names[index % 2], text) for index, (_, text) in enumerate(TURNS)]
    assert get_turns(parse_document(format_turns(*EXPORTS[export], turns=turns))) == turns


def test_chat_message_keeps_its_lines_lists_and_times():
    turns = [("ann", "When?"), ("bo", "10:30"), ("ann", "Bring these:\n- flour\nNote: the door is locked.")]
    assert get_blocks(parse_document(format_turns("[3/2/2026 10:0{n} AM] {name}\n{text}\n", turns=turns))) == [
        ("turn", "ann", "When?"),
        ("turn", "bo", "10:30"),
        ("turn", "ann", "Bring these:"),
        ("item", "ann", "flour"),
        ("turn", "ann", "Note: the door is locked."),
    ]


def test_link_preview_has_no_speaker():
    turns = [("ann", "Look.\n\n{Embed}\nOvens are on sale."), ("bo", "Thanks.")]
    document = parse_document(format_turns("[3/2/2026 10:0{n} AM] {name}\n{text}\n", turns=turns))
    assert get_turns(document) == [("ann", "Look."), (None, "Ovens are on sale."), ("bo", "Thanks.")]


def test_timestamp_without_a_name_continues_a_chat_turn():
    text = "Ann  9:10 AM\nIt is here.\n9:11\nIt works.\nBo  9:12 AM\nGood.\nAnn  9:13 AM\nYes."
    assert get_turns(parse_document(text))[1] == ("Ann", "It works.")


def test_notes_above_a_transcript_stay_in_the_summarized_text():
    document = parse_document(
        format_turns("{name}  0:0{n}\n{text}\n", "Kitchen call\nThe team planned a delivery.\n\n")
    )
    assert get_blocks(document)[:2] == [
        ("field", None, "Kitchen call"),
        ("paragraph", None, "The team planned a delivery."),
    ]


MINUTES = """# Kitchen meeting

Attendees: Mira, Jon

## Delivery: the oven

{Mira} The oven arrives on Monday.
{Jon} We need two things:

- a ramp
- a key

## Costs

The invoice is open.

{Mira} I will pay it.

## Action items

- Jon: borrow a ramp
- Book the fitter
"""


@pytest.mark.parametrize("label", ["{}:", "**{}:**", "**{}**:"])
@pytest.mark.parametrize("suffix", [".md", ".txt"])
def test_minutes_keep_structure_and_speakers(parse_file, suffix, label):
    document = parse_file(f"minutes{suffix}", MINUTES.format(Mira=label.format("Mira"), Jon=label.format("Jon")))
    assert get_blocks(document) == [
        ("heading", None, "Kitchen meeting"),
        ("field", None, "Attendees: Mira, Jon"),
        ("heading", None, "Delivery: the oven"),
        ("turn", "Mira", "The oven arrives on Monday."),
        ("turn", "Jon", "We need two things:"),
        ("item", "Jon", "a ramp"),
        ("item", "Jon", "a key"),
        ("heading", None, "Costs"),
        ("paragraph", None, "The invoice is open."),
        ("turn", "Mira", "I will pay it."),
        ("heading", None, "Action items"),
        ("item", None, "Jon: borrow a ramp"),
        ("item", None, "Book the fitter"),
    ]


def test_minutes_keep_a_date_heading():
    document = parse_document(format_turns("{name}: {text}", "## 13 June 2026\n\n"))
    assert get_blocks(document)[0] == ("heading", None, "13 June 2026")


def test_minutes_with_unmarked_headings_or_a_turn_per_list_item():
    for marker in ("", "- "):
        text = format_turns(marker + "{name}: {text}", "Delivery\n========\n", turns=TURNS[:2])
        text += format_turns(marker + "{name}: {text}", "\n\nSigning\n", turns=TURNS[2:])
        turns = [("turn", *turn) for turn in TURNS]
        assert get_blocks(parse_document(text)) == [
            ("heading", None, "Delivery"),
            *turns[:2],
            ("heading", None, "Signing"),
            *turns[2:],
        ]


@pytest.mark.parametrize(
    "text",
    [
        "This is what we saw: The kiln got hot.\nHere is what we did: We waited.\n" * 2,
        "We saw: the kiln got hot.\nWe changed: the shelves.\n" * 2,
        "# Outage\n\n### 10:02\n\nThe site failed.\n\n### 10:15\n\nWe restarted it.\n\n### 10:40\n\nIt recovered.",
        "# Terms\n\n- Kiln: An oven for clay.\n- Glaze: A glass coating.\n- Slip: Liquid clay.",
        "# Changes\n\n- Fix: typo\n- Feature: export\n- Fix: crash\n- Feature: import",
        "9:00 - 9:30 Welcome\nAnn opens.\n9:30 Break\nCoffee.\n10:00 Talk\nOvens.\n11:00 Break\nTea.",
        "10:00:01 starting the server\n10:00:02 loading the index\n10:00:09 accepting requests",
        "The survey gave these results on 3 March 2026 at 10:00:\n\n> Most were happy.\n\nWe will repeat it.",
        "Write to help@example.org with these details:\n\n> Your order number.\n\nWe answer in a day.",
        "Od: Mira Holt <mira@example.org>\nWysłano: 9 marca 2026 17:02\nDo: Jon Ek\nTemat: Piec\n\nPiec przyjedzie.",
    ],
    ids=[
        "clauses",
        "short clauses",
        "timeline",
        "glossary",
        "changelog",
        "agenda",
        "log",
        "quotation",
        "address",
        "one mail",
    ],
)
def test_prose_has_no_speakers_and_loses_no_word(text):
    document = parse_document(text)
    assert not document.speakers
    assert words(" ".join(sentence.text for sentence in document.sentences)) == words(text)

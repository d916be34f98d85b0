"""Conversations in plain text, segment files, captions and e-mail, and text that is not a conversation."""

import json
from email.message import EmailMessage

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctrlkit import words
from ctrlkit_plugins.text.evidence import render_excerpt
from reading import get_turns
from support import parse_document

TURNS = [
    ("Mira Holt", "The oven arrives on Monday."),
    ("Jon Ek", "I cannot be there."),
    ("Mira Holt", "Then Pia signs for it."),
]


def get_sentences(document):
    return [(sentence.speaker, sentence.text) for sentence in document.sentences]


def format_turns(template, prefix="", suffix=""):
    turns = (
        template.format(name=name, text=text, n=n, initials=name[0] + name.split()[1][0])
        for n, (name, text) in enumerate(TURNS)
    )
    return prefix + "\n".join(turns) + suffix


LAYOUTS = {
    "otter": (
        format_turns(
            "{name}  0:0{n}\n{text}\n",
            "SUMMARY KEYWORDS\noven, monday\n\nSPEAKERS\nMira Holt, Jon Ek\n\n",
            "\nTranscribed by https://otter.ai",
        ),
        "0:01",
    ),
    "teams copied": (
        format_turns("{initials}\n{name}\n0 minutes {n} seconds0:0{n}\n{name} 0 minutes {n} seconds\n{text}"),
        "0:01",
    ),
    "teams before 2023": (format_turns("0:0:{n}.0 --> 0:0:{n}.900\n{name}\n{text}"), "0:0:1.0"),
    "zoom captions": (format_turns("[{name}] 14:0{n}:07\n{text}\n"), "14:01:07"),
    "zoom chat": (format_turns("14:0{n}:07 From {name} to Everyone:\n\t{text}"), "14:01:07"),
    "slack": (format_turns("{name}  9:1{n} AM\n{text}"), "9:11 AM"),
    "meet": (
        format_turns(
            "00:0{n}:00\n\n{name}: {text}",
            "Kitchen call - Transcript\nAttendees\nMira Holt, Jon Ek\n",
            "\nMeeting ended after 00:03:10",
        ),
        "00:01:00",
    ),
    "time after the name": (format_turns("{name} (00:0{n}): {text}"), "00:01"),
    "time and name above": (format_turns("{name} (00:0{n}):\n{text}\n"), "00:01"),
    "whatsapp, german": (
        format_turns(
            "12.03.26, 09:1{n} - {name}: {text}",
            "12.03.26, 09:00 - Pia hat die Gruppe erstellt\n",
            "\n12.03.26, 09:20 - Jon Ek: <Medien ausgeschlossen>",
        ),
        "12.03.26, 09:11",
    ),
    "whatsapp, finnish": (format_turns("\u200e[12.3.2026 klo 9.1{n}.05] {name}: {text}"), "12.3.2026 klo 9.11.05"),
    "whatsapp, american": (format_turns("3/12/26, 9:1{n}\u202fPM - {name}: {text}"), "3/12/26, 9:11 PM"),
    "whisperx console": (format_turns("[00:0{n}.000 --> 00:0{n}.900] [{name}]: {text}"), "00:01.000"),
    "irc": (
        format_turns("[09:1{n}] <{name}> {text}").replace("Mira Holt", "Mira_Holt").replace("Jon Ek", "Jon_Ek"),
        "09:11",
    ),
    "github": (format_turns("{name} commented on Mar 1{n}, 2026\n{text}\n", "Oven delivery #12\n"), "Mar 11, 2026"),
    "forum": (format_turns("{name} · {n} days ago\n{text}\n"), "1 days ago"),
    "headers above": (format_turns("{name}: {text}", "Date: 12 March\nRoom: Kitchen\n\n"), None),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_plain_text_conversation_keeps_speakers_times_and_offsets(name):
    text, time = LAYOUTS[name]
    document = parse_document(text)
    assert [(speaker.replace("_", " "), line) for speaker, line in get_turns(document)] == TURNS
    assert all(text[slice(*s.span)] == s.text for s in document.sentences if s.speaker)
    second_turn = next(sentence for sentence in document.sentences if "cannot" in sentence.text)
    assert (document.times(second_turn.span) or [None])[0] == time


SEGMENTS = [
    {"start": n * 2.5, "end": n * 2.5 + 2, "speaker": name, "text": f" {text}"} for n, (name, text) in enumerate(TURNS)
]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (
            "whisperx.json",
            json.dumps({"text": "All of it.", "segments": [row | {"words": [], "x": 1} for row in SEGMENTS]}),
        ),
        ("list.json", json.dumps(SEGMENTS)),
        ("lines.jsonl", "\n".join(map(json.dumps, SEGMENTS))),
        (
            "assembly.json",
            json.dumps(
                {
                    "id": "a",
                    "text": "All.",
                    "utterances": [
                        row | {"start": int(row["start"] * 1000), "end": int(row["end"] * 1000)} for row in SEGMENTS
                    ],
                }
            ),
        ),
        ("table.csv", "Start,End,Speaker,Text\n" + "\n".join(",".join(map(str, row.values())) for row in SEGMENTS)),
        (
            "webex.vtt",
            "WEBVTT\n\n"
            + "\n".join(
                f'{n} "{row["speaker"]}" (77)\n00:00:0{row["start"]}00 --> 00:00:0{row["end"]}00\n{row["text"]}\n'
                for n, row in enumerate(SEGMENTS)
            ),
        ),
        (
            "meet.sbv",
            "\n".join(
                f"0:00:0{row['start']}00,0:00:0{row['end']}00\n{row['speaker']}:{row['text']}\n" for row in SEGMENTS
            ),
        ),
        (
            "saved as text.txt",
            "WEBVTT\n\n"
            + "\n".join(
                f"00:0{row['start']}00 --> 00:0{row['end']}00\n<v.loud {row['speaker']}>{row['text']}\n"
                for row in SEGMENTS
            ),
        ),
    ],
)
def test_segment_file_is_one_document(parse_file, name, content):
    document = parse_file(name, content)
    assert get_sentences(document) == TURNS
    assert document.times(document.sentences[1].span) == ("00:00:02.500", "00:00:04.500")


def format_srt(*texts):
    return "".join(f"{n + 1}\n00:00:0{n},000 --> 00:00:0{n},900\n{text}\n\n" for n, text in enumerate(texts))


def test_unlabelled_speech_has_no_speaker(parse_file):
    zoom = parse_file(
        "a.srt", format_srt("mira h: It is late.", "Who left?", "+44 7700: Me.", "mira h: Fine, we", "start now.")
    )
    assert get_sentences(zoom) == [
        ("mira h", "It is late."),
        (None, "Who left?"),
        ("+44 7700", "Me."),
        ("mira h", "Fine, we start now."),
    ]
    assert "\nSomeone: Who left?" in render_excerpt(zoom, range(4))
    film = parse_file(
        "b.srt", format_srt("ANN: Sit down.", "We must talk.", "Now.", "Really.", "BO: No.", "- Why not?")
    )
    assert [speaker for speaker, _ in get_sentences(film)] == ["ANN", "ANN", "ANN", "ANN", "BO", None]
    assert get_turns(parse_document("Ann Ek  0:01\nHello.\n\nUnknown Speaker  0:04\nHi.\n\nAnn Ek  0:09\nBye."))[1] == (
        None,
        "Hi.",
    )


def test_repeated_line_is_removed_only_from_rolling_captions(parse_file):
    assert [text for _, text in get_sentences(parse_file("a.srt", format_srt("Go!", "Go!", "Go!", "1984")))] == [
        "Go!",
        "Go!",
        "Go!",
        "1984",
    ]
    assert get_sentences(parse_file("b.srt", format_srt("We buy", "We buy\nan oven", "an oven\ntoday.", "today."))) == [
        (None, "We buy an oven today.")
    ]


THREAD = [
    ("Mira Holt", "The oven arrives on Monday."),
    ("Jon Ek", "I cannot be there."),
    ("Pia Lund", "I will sign for it."),
]
QUOTED = """I will sign for it.
--
Pia, Kitchen lead

On Tue, 10 Mar 2026 at 09:30, Jon Ek <
jon@example.org> wrote:
> I cannot be there.
>
> Am 09.03.26 um 17:02 schrieb Mira Holt:
>> The oven arrives on Monday.
"""
OUTLOOK = """I will sign for it.

-----Original Message-----
From: Jon Ek [mailto:jon@example.org]
Sent: Tuesday, March 10, 2026 9:30 AM
To: Mira Holt

I cannot be there.
________________________________
From: "Mira Holt" <mira@example.org>
Sent: Monday, March 9, 2026 5:02 PM
Subject: Oven

The oven arrives on Monday.
"""


@pytest.mark.parametrize(
    ("body", "subtype"),
    [(QUOTED, "plain"), (OUTLOOK, "plain"), (OUTLOOK.replace("<", "&lt;").replace("\n", "<br>"), "html")],
)
def test_thread_is_attributed_to_senders_oldest_first(parse_file, body, subtype):
    mail = EmailMessage()
    mail["From"], mail["Subject"], mail["Date"] = (
        "Pia Lund <pia@example.org>",
        "Re: Öven",
        "Wed, 11 Mar 2026 08:00:00 +0000",
    )
    mail.set_content(body, subtype=subtype, cte="base64")
    assert get_sentences(parse_file("a.eml", mail.as_bytes())) == [(None, "Re: Öven"), *THREAD]


def test_chronological_mails_keep_their_order():
    text = "\n\n".join(f"From: {name}\nDate: 1{n} March 2026\n\n{line}" for n, (name, line) in enumerate(THREAD))
    assert get_sentences(parse_document(text)) == THREAD


@pytest.mark.parametrize(
    "text",
    [
        "Ticket: 4411\nPriority: High\nAssignee: Jon\n\nThe oven does not heat.",
        "Step 1: Open the door.\nTip: Wear gloves.\nStep 2: Take the tray out.\nTip: Let it cool.",
        "09:00 Welcome\nThe chair opens the day.\n10:30 Safety Talk\nJon shows the new oven.\n12:00 Lunch\nSoup is served.",
        "09:00 The oven was switched on.\n09:40 It began to smoke.\n09:45 Jon cut the power.",
        "From: Mira Holt\nTo: Jon Ek\nSubject: Oven\n\nIt arrives at 10:00\nand needs a signature.",
    ],
    ids=["fields", "callouts", "agenda", "timeline", "one mail"],
)
def test_non_conversation_has_no_speakers_and_keeps_all_words(text):
    document = parse_document(text)
    assert not document.speakers
    assert words(" ".join(sentence.text for sentence in document.sentences)) == words(text)


TEXT_FRAGMENTS = [
    "Ann",
    "Bo Ek",
    ": ",
    "\n",
    "\n\n",
    "0:03",
    "[",
    "]",
    " --> ",
    "> ",
    "From: ",
    "To: ",
    "- ",
    "# ",
    "|",
    " ",
    "It rained.",
    " wrote:",
    "On 3 May 2026, ",
]


@settings(max_examples=300)
@given(st.lists(st.sampled_from(TEXT_FRAGMENTS), max_size=40).map("".join))
def test_parsing_preserves_offsets_and_blocks_do_not_overlap(text):
    document = parse_document(text)
    assert len(document.text) == len(text)
    assert all(character in (prefix, " ") for prefix, character in zip(text, document.text, strict=True))
    edges = [edge for span in sorted(block.span for block in document.blocks) for edge in span]
    assert edges == sorted(edges)

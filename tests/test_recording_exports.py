"""Transcripts without speakers and captions, in the variants that recognizers and video sites export."""

from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctrlkit import words
from ctrlkit_plugins.readers.conversations.repetition import find_loops
from reading import format_turns, get_blocks, get_turns
from support import parse_document

SEGMENTS = ["The oven arrives", "on Monday. Yes.", "Okay.", "Okay.", "Then Pia signs", "for it."]
SENTENCES = ["The oven arrives on Monday.", "Yes.", "Okay.", "Okay.", "Then Pia signs for it."]
RECORDINGS = {
    "openai-whisper": (
        "[00:0{n}.000 --> 00:0{n}.900]  {text}",
        "$ whisper call.mp3\n/lib/whisper/transcribe.py:126: UserWarning: FP16 is not supported on CPU; using FP32\n"
        '  warnings.warn("FP16 is not supported on CPU; using FP32")\n'
        "Detecting language using up to the first 30 seconds. Use `--language` to specify the language\n"
        "Detected language: English\n",
    ),
    "openai-whisper, past one hour": ("[01:00:0{n}.000 --> 01:00:0{n}.900]  {text}",),
    "whisper.cpp": (
        "[00:00:0{n}.000 --> 00:00:0{n}.900]   {text}",
        "whisper_model_load: n_vocab       = 51864\n" * 30
        + "system_info: n_threads = 4\n\nmain: processing 'a.wav'\n\n",
        "\n[00:00:08.000 --> 00:00:09.000]   [BLANK_AUDIO]\n\n"
        + "whisper_print_timings:   load time = 118.25 ms\n" * 9,
    ),
    "faster-whisper": ("[{n}.00s -> {n}.90s]  {text}", "Detected language 'en' with probability 0.99\n"),
    "faster-whisper, past one hour": ("[360{n}.00s -> 360{n}.90s] {text}", "INFO:faster_whisper:Processing audio\n"),
    "video": ("0:0{n}\n{text}",),
    "video, excerpt": ("12:0{n}\n{text}",),
    "video, past one hour": ("1:02:0{n}\n{text}",),
    "video, one line": ("1:02:0{n} {text}",),
    "video, spoken durations": ("1:02:1{n}\n1 hour, 2 minutes, 1{n} seconds\n{text}",),
    "video, spoken durations, german": ("1:00:1{n}\n1 Stunde und 1{n} Sekunden\n{text}",),
    "video, spoken durations without spaces": ("2:1{n}2 minutes, 1{n} seconds{text}",),
    "otter without names": (
        "0:0{n}  \n{text}\n",
        "SUMMARY KEYWORDS\noven, monday\n\n",
        "\nTranscribed by https://otter.ai",
    ),
}


@pytest.mark.parametrize("recording", RECORDINGS)
def test_recording_has_only_its_speech(recording):
    document = parse_document(format_turns(*RECORDINGS[recording], turns=[("", segment) for segment in SEGMENTS]))
    assert get_blocks(document) == [("turn", None, sentence) for sentence in SENTENCES]
    assert words(document.text) == words(" ".join(SENTENCES))


def test_video_transcript_across_one_hour_keeps_chapter_titles():
    document = parse_document(
        "Intro\n59:52\nThe oven arrives\n59:58\non Monday.\nWho signs?\n1:00:03\nPia signs for\n1:00:09\n5 boxes"
    )
    assert get_blocks(document) == [
        ("field", None, "Intro"),
        ("turn", None, "The oven arrives on Monday."),
        ("heading", None, "Who signs?"),
        ("turn", None, "Pia signs for 5 boxes"),
    ]
    assert document.times(document.sentences[-1].span) == ("1:00:03", "1:00:09")


def format_srt(*texts):
    cues = (f"{index + 1}\n00:{index:02}:00,000 --> 00:{index:02}:09,000\n{text}\n" for index, text in enumerate(texts))
    return "\n".join(cues)


@pytest.mark.parametrize(
    ("looped_cues", "expected"),
    [
        (["Thank you for watching."] * 3, ["Thank you for watching."]),
        (["Thank you."] * 9, ["Thank you."]),
        (["Please subscribe.", "See you next time."] * 4, ["Please subscribe.", "See you next time."]),
        (["The captions were made", "by volunteers."] * 5, ["The captions were made by volunteers."]),
        (["ご視聴ありがとうございました。"] * 3, ["ご視聴ありがとうございました。"]),
        (["We agree. " * 12], ["We agree."]),
        (["Read the second line again."] * 2, ["Read the second line again."] * 2),
    ],
)
def test_recognizer_loop_is_read_once(parse_file, looped_cues, expected):
    cues = ["It broke.", *looped_cues, "We fixed it."]
    console_output = "\n".join(f"[{index:02}:00.000 --> {index:02}:09.000] {cue}" for index, cue in enumerate(cues))
    for document in (parse_file("loop.srt", format_srt(*cues)), parse_document(console_output)):
        assert [sentence.text for sentence in document.sentences] == ["It broke.", *expected, "We fixed it."]


def test_same_words_from_different_speakers_are_no_loop(parse_file):
    turns = [(name, "I vote for the new oven.") for name in ("Ann", "Bo", "Cy", "Di")]
    assert get_turns(parse_file("vote.srt", format_srt(*(f"{name}: {text}" for name, text in turns)))) == turns


@settings(derandomize=True)
@given(st.lists(st.sampled_from(["the-first-token", "the-second-token", "a"]), max_size=60))
def test_removing_loops_loses_no_token_and_creates_no_new_pair(tokens):
    removed = {index for start, end in find_loops(tokens) for index in range(start, end)}
    kept = [token for index, token in enumerate(tokens) if index not in removed]
    assert set(kept) == set(tokens)
    assert set(pairwise(kept)) <= set(pairwise(tokens))


@pytest.mark.parametrize(
    "cues",
    [
        ["We buy", "We buy\na new", "We buy\na new\noven", "a new\noven\ntoday."],
        ["We", "We buy", "We buy a new", "oven", "oven today."],
    ],
    ids=["three rolling lines", "growing cues"],
)
def test_live_captions_are_read_once(parse_file, cues):
    assert get_turns(parse_file("live.srt", format_srt(*cues))) == [(None, "We buy a new oven today.")]


@pytest.mark.parametrize("dash", ["-", "- ", "– "])
def test_dialogue_dash_is_not_part_of_a_name(parse_file, dash):
    cue = f"{dash}CAPTAIN: Drop the anchor.\n{dash}MAEVE: The chain is jammed."
    document = parse_file(
        "a.srt", f"1\n00:00:01,000 --> 00:00:04,000\n{cue}\n\n2\n00:00:05,000 --> 00:00:06,000\nCAPTAIN: Cut it.\n"
    )
    assert [sentence.speaker for sentence in document.sentences] == ["CAPTAIN", "MAEVE", "CAPTAIN"]

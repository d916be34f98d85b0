"""Transcripts and chats in JSON, JSONL and CSV. Each export is generated from the same turns.

In the exports, `s` is a speaker index, `t` a start time in seconds, `x` a turn's text and `w` a word.
"""

import csv
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reading import list_speaker_sentences, read_file
from support import parse_document

TEXTS = ["The oven failed, twice.", "A burner costs 1,400 euros.", "Then we order it today.", "I will call René."]
SPEAKER_NAMES = ["Ilse Marten", "Tomas Reyl"]
NUMBERED_SPEAKERS = ["Speaker 0", "Speaker 1"]
TURNS = [(index % 2, 5 * index, text) for index, text in enumerate(TEXTS)]
EPOCH_SECONDS = 1772445600
SECOND_MESSAGE_DATE = "2026-03-02 10:00:05"


def split_words(turns=TURNS):
    return [
        (speaker, start + index / 2, word) for speaker, start, text in turns for index, word in enumerate(text.split())
    ]


def split_tokens(turns=TURNS):
    """Return the words, with trailing punctuation as separate tokens that have no time."""
    return [
        token
        for speaker, start, word in split_words(turns)
        for token in [(speaker, start, word.rstrip(".,")), (speaker, None, word[len(word.rstrip(".,")) :])]
        if token[2]
    ]


def format_iso(seconds):
    return f"2026-03-02T10:00:{seconds:02}Z"


def format_csv(header, rows, separator=","):
    csv.writer(file := io.StringIO(), delimiter=separator).writerows([header.split(","), *rows])
    return file.getvalue()


def format_jsonl(rows):
    return "\n".join(map(json.dumps, rows))


FULL_TEXT = " ".join(TEXTS)
# fmt: off
RECORDINGS = {
    "amazon-diarization-apart.json": (["spk_0", "spk_1"], {"results": {
        "transcripts": [{"transcript": FULL_TEXT}],
        "speaker_labels": {"speakers": 2, "segments": [{"start_time": str(t), "end_time": str(t + 4), "speaker_label": f"spk_{s}", "items": []} for s, t, _ in TURNS]},
        "items": [{"alternatives": [{"content": w}]} | ({} if t is None else {"start_time": str(t), "end_time": str(t + 0.4)}) for _, t, w in split_tokens()]}}),
    "amazon-audio-segments.json": (["spk_0", "spk_1"], {"results": {"transcripts": [{"transcript": FULL_TEXT}], "audio_segments": [{"id": t, "transcript": x, "start_time": f"{t}.0", "end_time": f"{t + 4}.0", "speaker_label": f"spk_{s}", "items": [1, 2]} for s, t, x in TURNS]}}),
    "amazon-call-analytics.json": (["AGENT", "CUSTOMER"], {"Participants": [{"ParticipantRole": "AGENT"}], "Transcript": [{"Id": f"x{t}", "Content": x, "BeginOffsetMillis": t * 1000, "EndOffsetMillis": t * 1000 + 4000, "ParticipantRole": ["AGENT", "CUSTOMER"][s]} for s, t, x in TURNS]}),
    "deepgram-words.json": (NUMBERED_SPEAKERS, {"results": {"channels": [{"alternatives": [{"transcript": FULL_TEXT, "words": [{"word": w.lower().strip(".,"), "punctuated_word": w, "start": t, "end": t + 0.4, "speaker": s} for s, t, w in split_words()]}]}]}}),
    "deepgram-utterances.json": (NUMBERED_SPEAKERS, {"results": {"channels": [{"alternatives": [{"transcript": FULL_TEXT}]}], "utterances": [{"transcript": x, "start": t, "end": t + 4, "channel": 0, "speaker": s, "id": f"u{t}"} for s, t, x in TURNS]}}),
    "assemblyai-words.json": (["Speaker A", "Speaker B"], {"id": "a", "text": FULL_TEXT, "summary": "An oven.", "utterances": None, "chapters": [{"summary": "x", "start": 0, "end": 9}], "words": [{"text": w, "start": int(t * 1000), "end": int(t * 1000 + 400), "speaker": "AB"[s]} for s, t, w in split_words()]}),
    "rev.json": (SPEAKER_NAMES, {"speakers": [{"id": s, "name": name} for s, name in enumerate(SPEAKER_NAMES)], "monologues": [{"speaker": turn[0], "elements": [element for _, t, w in split_tokens([turn]) for element in ([{"type": "punct", "value": w}] if t is None else [{"type": "punct", "value": " "}, {"type": "text", "value": w, "ts": t, "end_ts": t + 0.4}])]} for turn in TURNS]}),
    "google-v1.json": (["Speaker 1", "Speaker 2"], {"results": [*({"alternatives": [{"transcript": turn[2], "words": [{"word": w, "startTime": f"{t}s", "endTime": f"{t + 0.4}s"} for _, t, w in split_words([turn])]}], "resultEndTime": "9s"} for turn in TURNS), {"alternatives": [{"words": [{"word": w, "startTime": f"{t}s", "endTime": f"{t + 0.4}s", "speakerTag": s + 1} for s, t, w in split_words()]}]}]}),
    "google-v2.json": (NUMBERED_SPEAKERS, {"results": {"gs://b/a.wav": {"transcript": {"results": [{"alternatives": [{"transcript": FULL_TEXT, "words": [{"word": w, "startOffset": {"seconds": str(int(t)), "nanos": int(t % 1 * 1e9)}, "speakerLabel": str(s)} for s, t, w in split_words()]}]}]}}}}),
    "azure-batch.json": (NUMBERED_SPEAKERS, {"source": "a.wav", "timestamp": format_iso(0), "combinedRecognizedPhrases": [{"channel": 0, "display": FULL_TEXT}], "recognizedPhrases": [{"channel": 0, "speaker": s, "offset": f"PT{t}S", "duration": "PT4S", "offsetInTicks": t * 1e7, "durationInTicks": 4e7, "nBest": [{"lexical": "x", "display": x}, {"display": "Wrong."}]} for s, t, x in TURNS]}),
    "azure-stereo.json": (NUMBERED_SPEAKERS, {"combinedPhrases": [{"text": FULL_TEXT}], "phrases": [{"channel": s, "offsetMilliseconds": t * 1000, "durationMilliseconds": 4000, "text": x} for s, t, x in sorted(TURNS)]}),
    "azure-realtime.jsonl": (["Guest-0", "Guest-1"], format_jsonl({"Id": f"x{t}", "DisplayText": x, "Offset": t * 10**7, "Duration": 4 * 10**7, "SpeakerId": f"Guest-{s}"} for s, t, x in TURNS)),
    "speechmatics.json": (["S0", "S1"], {"format": "2.9", "job": {"created_at": format_iso(0), "id": "j"}, "results": [{"alternatives": [{"content": w, "speaker": f"S{s}"}], "type": "word"} | ({} if t is None else {"start_time": t, "end_time": t + 0.4}) for s, t, w in split_tokens()]}),
    "whisperx.json": (["SPEAKER_00", "SPEAKER_01"], {"segments": [{"start": t, "end": t + 4, "text": x, "speaker": f"SPEAKER_0{s}"} for s, t, x in TURNS], "word_segments": [{"word": w, "start": t, "end": t + 0.4, "speaker": f"SPEAKER_0{s}"} for s, t, w in split_words()]}),
    "elevenlabs.json": (["speaker_0", "speaker_1"], {"text": FULL_TEXT, "words": [{"text": token, "start": t, "end": t + 0.4, "speaker_id": f"speaker_{s}"} for s, t, w in split_words() for token in (w, " ")]}),
    "gladia.json": (NUMBERED_SPEAKERS, {"id": "g", "result": {"transcription": {"full_transcript": FULL_TEXT, "utterances": [{"text": x, "start": t, "end": t + 4, "speaker": s} for s, t, x in TURNS]}}}),
    "recall.json": (SPEAKER_NAMES, [{"participant": {"id": turn[0], "name": SPEAKER_NAMES[turn[0]]}, "words": [{"text": w, "start_timestamp": {"relative": t}, "end_timestamp": {"relative": t + 0.4}} for _, t, w in split_words([turn])]} for turn in TURNS]),
    "fireflies.json": (SPEAKER_NAMES, {"data": {"transcript": {"title": "Weekly", "sentences": [{"index": t, "speaker_name": SPEAKER_NAMES[s], "text": x, "start_time": t, "end_time": t + 4} for s, t, x in TURNS]}}}),
    "teams-transcript.json": (SPEAKER_NAMES, {"type": "Transcript", "entries": [{"id": f"e/{t}", "text": x, "speakerId": f"u{s}", "speakerDisplayName": SPEAKER_NAMES[s], "startOffset": f"00:00:{t:02}.0000000", "endOffset": f"00:00:{t + 4:02}.0000000"} for s, t, x in TURNS]}),
    "watson.json": (NUMBERED_SPEAKERS, {"results": [{"alternatives": [{"transcript": turn[2], "timestamps": [[w, t, t + 0.4] for _, t, w in split_words([turn])]}]} for turn in TURNS], "speaker_labels": [{"from": t, "to": t + 0.4, "speaker": s} for s, t, _ in split_words()]}),
    "subwords.json": (NUMBERED_SPEAKERS, {"text": FULL_TEXT, "tokens": [{"text": token, "start_ms": t * 1000, "end_ms": t * 1000 + 400, "speaker": str(s)} for s, t, w in split_words() for token in (f" {w[:3]}", w[3:]) if token]}),
    "zoom.json": (SPEAKER_NAMES, {"timeline": [{"ts": f"00:00:{t:02}.000", "end_ts": f"00:00:{t + 4:02}.000", "text": x, "users": [{"username": SPEAKER_NAMES[s]}]} for s, t, x in TURNS]}),
    "script.csv": (SPEAKER_NAMES, format_csv("In,Out,Speaker,Dialogue", [(f"0:{t:02}", f"0:{t + 4:02}", SPEAKER_NAMES[s], x) for s, t, x in TURNS])),
    "ranges.csv": (SPEAKER_NAMES, format_csv("Timestamp,Speaker,Text", [(f"0:{t:02} - 0:{t + 4:02}", SPEAKER_NAMES[s], x) for s, t, x in TURNS])),
    "from-to.csv": ([None, None], format_csv("From,To,Text", [(f"0:{t:02}", f"0:{t + 4:02}", x) for _, t, x in TURNS])),
    "youtube.json": ([None, None], {"events": [{"tStartMs": t * 1000, "dDurationMs": 4000, "segs": [{"utf8": f" {w}"} for w in x.split()]} for _, t, x in TURNS]}),
    "pipeline.json": ([None, None], {"text": FULL_TEXT, "chunks": [{"timestamp": [t, t + 4 if t < 15 else None], "text": x} for _, t, x in TURNS]}),
    "captions.json": ([None, None], [{"text": x, "start": t, "duration": 6.5} for _, t, x in TURNS]),
    "timecodes.csv": (SPEAKER_NAMES, format_csv("Speaker Name,Start Time,End Time,Text", [(SPEAKER_NAMES[s], f"00;00;{t:02};00", f"00;00;{t + 4:02};12", x) for s, t, x in TURNS])),
    "milliseconds.csv": (SPEAKER_NAMES, "Weekly call\n\n" + format_csv("#,Start (ms),End (ms),Speaker,Utterance,Sentiment", [(t, t * 1000, t * 1000 + 4000, SPEAKER_NAMES[s], x, "neutral") for s, t, x in TURNS], ";")),
    "words.tsv": (NUMBERED_SPEAKERS, format_csv("word,start,end,speaker", [(w, t, t + 0.4, s) for s, t, w in split_words()], "\t")),
}
CHATS = {
    "slack-newest-first.json": {"ok": True, "messages": [*({"type": "message", "user": f"U{s}", "text": x, "ts": f"{EPOCH_SECONDS + t}.000100"} | ({"user_profile": {"real_name": SPEAKER_NAMES[s]}} if t < 9 else {}) for s, t, x in TURNS[::-1]), {"type": "message", "subtype": "channel_join", "user": "U1", "text": "<@U1> has joined the channel", "ts": str(EPOCH_SECONDS - 9)}]},
    "discord.json": {"guild": {"id": "1", "name": "Bakery"}, "channel": {"name": "general", "topic": "Bread"}, "messages": [{"id": str(t), "type": "Default", "timestamp": format_iso(t), "content": x, "author": {"id": str(s), "name": f"u{s}", "nickname": SPEAKER_NAMES[s]}, "embeds": [{"description": "An advertisement."}]} for s, t, x in TURNS]},
    "telegram.json": {"name": "Bakery", "id": 7, "messages": [{"id": 0, "type": "service", "date": format_iso(0), "actor": "Ilse", "text": ""}, *({"id": t, "type": "message", "date": format_iso(t)[:-1], "from": SPEAKER_NAMES[s], "from_id": f"user{s}", "text": [x[:3], {"type": "bold", "text": x[3:8]}, x[8:]]} for s, t, x in TURNS)]},
    "messenger.json": {"participants": [{"name": name} for name in SPEAKER_NAMES], "title": "Bakery", "messages": [{"sender_name": SPEAKER_NAMES[0], "timestamp_ms": (EPOCH_SECONDS + 50) * 1000, "photos": [{"uri": "a.jpg"}]}, *({"sender_name": SPEAKER_NAMES[s], "timestamp_ms": (EPOCH_SECONDS + t) * 1000, "content": x.encode().decode("latin-1")} for s, t, x in TURNS[::-1])]},
    "teams.json": {"@odata.count": 4, "value": [{"id": str(t), "messageType": "message", "chatId": "c", "createdDateTime": format_iso(t), "subject": None, "from": {"application": None, "user": {"id": str(s), "displayName": SPEAKER_NAMES[s]}}, "body": {"contentType": "html", "content": f"<blockquote>Quoted.</blockquote><p>{x.replace('oven', '<b>oven</b>')}&nbsp;</p>"}} for s, t, x in TURNS[::-1]]},
    "rocket.json": {"messages": [{"msg": x, "ts": {"$date": (EPOCH_SECONDS + t) * 1000}, "u": {"username": "u", "name": SPEAKER_NAMES[s]}} for s, t, x in TURNS]},
    "matrix.jsonl": format_jsonl({"type": "m.room.message", "sender": SPEAKER_NAMES[s], "origin_server_ts": (EPOCH_SECONDS + t) * 1000, "content": {"msgtype": "m.text", "body": x}} for s, t, x in TURNS),
    "sms.csv": format_csv("from,to,timestamp,message", [(SPEAKER_NAMES[s], 5550100, format_iso(t), x) for s, t, x in TURNS]),
    "unordered.csv": format_csv("Date,Time,Name,Message", [("2026-03-02", f"10:00:{t:02}", SPEAKER_NAMES[s], x) for s, t, x in sorted(TURNS)]),
}
# fmt: on


@pytest.mark.parametrize("name", RECORDINGS)
def test_recording_keeps_speakers_and_offsets(tmp_path, name):
    speakers, content = RECORDINGS[name]
    (record,) = read_file(tmp_path, name, content)
    assert (record.id, list_speaker_sentences(record)) == (
        name,
        [(speakers[speaker], text) for speaker, _, text in TURNS],
    )
    document = parse_document(record)
    assert document.times(document.sentences[1].span)[0] == "00:00:05.000"


@pytest.mark.parametrize("name", CHATS)
def test_chat_is_read_oldest_first_with_authors_and_dates(tmp_path, name):
    (record,) = read_file(tmp_path, name, CHATS[name])
    assert list_speaker_sentences(record) == [(SPEAKER_NAMES[speaker], text) for speaker, _, text in TURNS]
    document = parse_document(record)
    assert document.times(document.sentences[1].span)[0] == SECOND_MESSAGE_DATE


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("untimed.csv", format_csv("speaker,text", [(SPEAKER_NAMES[s], x) for s, _, x in TURNS])),
        ("clock.csv", format_csv("Time,Speaker,Transcript", [(f"0:{t:02}", SPEAKER_NAMES[s], x) for s, t, x in TURNS])),
        ("local.csv", format_csv("Date,Author,Content", [(f"3/2/2026 9:{t:02} AM", SPEAKER_NAMES[s], x) for s, t, x in TURNS[::-1]])),
        ("roles.json", {"messages": [{"role": SPEAKER_NAMES[s], "content": x} for s, _, x in TURNS]}),
        ("spelled.json", {"messages": [{"creator": {"name": SPEAKER_NAMES[s]}, "created_date": f"Monday, March 2, 2026 at 10:00:{t:02} AM UTC", "text": x} for s, t, x in TURNS]}),
    ],
)  # fmt: skip
def test_conversation_without_iso_times_keeps_its_turns(tmp_path, name, content):
    (record,) = read_file(tmp_path, name, content)
    assert list_speaker_sentences(record) == [(SPEAKER_NAMES[speaker], text) for speaker, _, text in TURNS]


def test_mentions_and_links_are_resolved_and_each_message_is_a_sentence(tmp_path):
    texts = ["<@U1> see <https://example.org|the R&amp;D plan> in <#C1|ovens>", "is 2 &lt; 3 <!here>", "yes"]
    messages = [
        {
            "user": f"U{index // 2}",
            "user_profile": {"real_name": SPEAKER_NAMES[index // 2]},
            "text": text,
            "ts": EPOCH_SECONDS + index,
        }
        for index, text in enumerate(texts)
    ]
    assert list_speaker_sentences(*read_file(tmp_path, "a.json", messages)) == [
        (SPEAKER_NAMES[0], "@Tomas Reyl see the R&D plan in #ovens"),
        (SPEAKER_NAMES[0], "is 2 < 3 @here"),
        (SPEAKER_NAMES[1], "yes"),
    ]


def test_spellings_of_a_name_are_one_speaker(tmp_path):
    rows = [(format_iso(t), name, x) for (_, t, x), name in zip(TURNS, ["Zoé", "Bo", "ZOE\u0301", "bo"], strict=True)]
    (record,) = read_file(tmp_path, "a.csv", format_csv("Date,Author,Content", rows))
    assert [speaker for speaker, _ in list_speaker_sentences(record)] == ["Zoé", "Bo", "Zoé", "Bo"]


def test_words_of_an_unspaced_script_are_joined_without_spaces(tmp_path):
    words = [
        {"word": word, "start": index / 2, "end": index / 2 + 0.4}
        for index, word in enumerate("图书 馆 关闭 。".split())
    ]
    assert read_file(tmp_path, "a.json", {"words": words})[0].document == "图书馆关闭。"


def test_each_conversation_of_an_export_is_a_record(tmp_path):
    rows = [(call, format_iso(t), SPEAKER_NAMES[s], x) for call in "ab" for s, t, x in TURNS]
    table = read_file(tmp_path, "a.csv", format_csv("conversation_id,timestamp,sender,text", rows))
    chats = [CHATS["telegram.json"] | {"id": chat_id} for chat_id in (7, 8)]
    account = read_file(tmp_path, "a.json", {"about": "An export.", "chats": {"list": chats}})
    lines = read_file(tmp_path, "a.jsonl", format_jsonl(chat | {"targets": {"length": 9}} for chat in chats))
    assert [record.id for record in table + account + lines] == ["a.csv:a", "a.csv:b", "7", "8", "7", "8"]
    assert all(
        list_speaker_sentences(record) == [(SPEAKER_NAMES[s], x) for s, _, x in TURNS]
        for record in table + account + lines
    )
    assert lines[0].targets == {"length": 9}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("shifts.csv", format_csv("start,end,text,customer", [(9 + i, 17 + i, x, f"C{i}") for i, x in enumerate(TEXTS)])),
        ("slots.csv", format_csv("start,end,text,customer", [(9 + i, 10 + i, x, f"C{i}") for i, x in enumerate(TEXTS)])),
        ("visits.csv", format_csv("Start,End,Text,Patient", [(f"1{i}:00", f"1{i}:30", x, f"P{i}") for i, x in enumerate(TEXTS)])),
        ("early.csv", format_csv("Start,End,Text,Patient", [(f"0{i}:00:00", f"0{i}:30:00", x, f"P{i}") for i, x in enumerate(TEXTS)])),
        ("projects.csv", format_csv("start,end,text", [("2026-01-01", "2026-02-01", x) for x in TEXTS])),
        ("tickets.csv", format_csv("id,user,created_at,text", [(t, f"u{t}", format_iso(t), x) for _, t, x in TURNS])),
        ("posts.csv", format_csv("author,date,content", [(SPEAKER_NAMES[s], f"2026-03-{t + 1:02} 10:00", x) for s, t, x in TURNS])),
        ("reviews.jsonl", format_jsonl({"user": SPEAKER_NAMES[s], "time": EPOCH_SECONDS + t, "text": x, "rating": 4} for s, t, x in TURNS)),
        ("mails.csv", format_csv("from,to,date,body", [(f"u{t}@example.org", "desk", format_iso(t), x) for _, t, x in TURNS])),
        ("events.jsonl", format_jsonl({"ts": EPOCH_SECONDS + t, "text": x} for _, t, x in TURNS)),
        ("log.jsonl", format_jsonl({"timestamp": format_iso(t), "text": x} for _, t, x in TURNS)),
        ("annotated.json", [{"text": x, "sentences": [{"text": x, "start": 0, "end": len(x)}]} for x in TEXTS]),
        ("commented.json", {"data": [{"article": x, "comments": CHATS["discord.json"]["messages"]} for x in TEXTS]}),
        ("wrapped.json", {"messages": [{"id": t, "text": x} for _, t, x in TURNS]}),
        ("transcripts.json", {"transcripts": [{"id": t, "transcript": x} for _, t, x in TURNS]}),
    ],
)  # fmt: skip
def test_request_table_gives_one_record_per_row(tmp_path, name, content):
    assert [record.document for record in read_file(tmp_path, name, content)] == TEXTS


def test_speaker_column_beside_transcripts_is_a_target(tmp_path):
    rows = [("Ann: It rained.\nBo: It did.", speaker, "0:00") for speaker in ("Ann", "Bo", "Ann")]
    records = read_file(tmp_path, "a.csv", format_csv("text,speaker,time", rows))
    assert [record.targets["speaker"] for record in records] == ["Ann", "Bo", "Ann"]


def test_configured_document_column_disables_merging(tmp_path):
    overrides = ["reader={name: csv, columns: {document: Message}}"]
    assert len(read_file(tmp_path, "a.csv", CHATS["unordered.csv"], *overrides)) == len(TEXTS)


def test_unreadable_row_fails_its_conversation(tmp_path):
    (record,) = read_file(tmp_path, "a.jsonl", CHATS["matrix.jsonl"] + "\n{oops")
    assert record.error.startswith("line 5: not valid JSON")


KEYS = st.sampled_from("text speaker start end ts words messages alternatives author name from body type".split())
SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["", "Hi.", "0:05", "9" * 70, "1s"])


@given(st.recursive(SCALARS, lambda child: st.lists(child, max_size=3) | st.dictionaries(KEYS, child, max_size=5)))
def test_arbitrary_json_never_raises_an_unexpected_exception(tmp_path_factory, value):
    records = read_file(tmp_path_factory.mktemp("json"), "a.json", json.dumps(value))
    assert records
    assert not any(" raised " in (record.error or "") for record in records)

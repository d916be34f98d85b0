"""Audio and video input, with whisper-tiny on synthetic speech. A mock model tests the windowing."""

import io
import re
from itertools import groupby
from pathlib import Path

import av
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ctrlkit
from ctrlkit import DocumentError, UsageError
from ctrlkit_plugins.models.speech.whisper import EncodedWindow, Segment, Whisper, WindowTranscript
from ctrlkit_plugins.readers.clock_times import parse_clock_time
from ctrlkit_plugins.readers.speech import waveform as waveform_module
from ctrlkit_plugins.readers.speech.transcription import WINDOW_FRAMES, SpeechFrames, Transcriber, TranscriptionConfig
from ctrlkit_plugins.readers.speech.waveform import FRAME_SECONDS, SAMPLE_RATE, decode_audio
from reading import read_file

RECORDINGS = Path(__file__).parent / "recordings"
TINY_MODEL = ("reader=audio", "reader.model=openai/whisper-tiny")
DECISION_TEXT = "We decided to move the meeting to Friday morning."
TASK_TEXT = "Maria will send the new budget to the whole team."


def decode_samples(data, track=None):
    with decode_audio(io.BytesIO(data), track) as waveform:
        return waveform.read_frames(np.arange(waveform.frame_count)).ravel()


DECISION, TASK = (decode_samples((RECORDINGS / f"{name}.opus").read_bytes()) for name in ("decision", "task"))


def generate_noise(duration, amplitude):
    return amplitude * np.random.default_rng(0).normal(size=duration * SAMPLE_RATE)


def generate_music(duration):
    """Decaying notes with harmonics, three to a chord."""
    times = np.arange(SAMPLE_RATE // 2) / SAMPLE_RATE
    chords = 220 * 2 ** (np.random.default_rng(0).choice([0, 2, 4, 7, 9, 12], (2 * duration, 3, 1, 1)) / 12)
    harmonics = np.arange(1, 6)[:, None]
    return 0.1 * ((np.sin(2 * np.pi * chords * harmonics * times) / harmonics).sum((1, 2)) * np.exp(-4 * times)).ravel()


def encode_media(*tracks, container="wav", codec="pcm_s16le", rate=48_000, video_seconds=0, start_seconds=0, **options):
    with av.open(file := io.BytesIO(), "w", container, options) as output:
        streams = [output.add_stream(codec, rate) for _ in tracks]
        if video_seconds:
            video = output.add_stream("libvpx" if container == "webm" else "mpeg4", 1, width=16, height=16)
            for _ in range(video_seconds):
                output.mux(video.encode(av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8), "rgb24")))
            output.mux(video.encode(None))
        for stream, samples in zip(streams, tracks, strict=True):
            frame = av.AudioFrame.from_ndarray(0.8 * samples.astype(np.float32)[None], "flt", "mono")
            frame.sample_rate, frame.pts = SAMPLE_RATE, start_seconds * SAMPLE_RATE
            output.mux([*stream.encode(frame), *stream.encode(None)])
    return file.getvalue()


def transcribe_bytes(directory, data, *overrides):
    (record,) = read_file(directory, "talk.wav", data, *TINY_MODEL, *overrides)
    return record


def split_words(text):
    return re.findall(r"\w+", text.casefold())


@pytest.mark.parametrize(
    ("container", "codec", "video_seconds"),
    [
        ("wav", "pcm_s24le", 0),
        ("mp3", "libmp3lame", 0),
        ("ipod", "aac", 0),
        ("flac", "flac", 0),
        ("ogg", "libopus", 0),
        ("mp4", "aac", 9),
        ("mov", "pcm_s16be", 3),
        ("webm", "libopus", 9),
    ],
)
def test_each_format_decodes_to_the_original_samples(container, codec, video_seconds):
    samples = decode_samples(encode_media(DECISION, container=container, codec=codec, video_seconds=video_seconds))
    assert len(samples) == pytest.approx(len(DECISION), abs=SAMPLE_RATE / 10)
    envelopes = [np.abs(signal[:32_000]).reshape(-1, 800).mean(1) for signal in (samples, DECISION)]
    assert np.corrcoef(envelopes)[0, 1] > 0.97


def test_audio_that_starts_after_the_video_keeps_its_offset():
    samples = decode_samples(
        encode_media(DECISION, container="webm", codec="libopus", video_seconds=9, start_seconds=4)
    )
    assert (len(samples) - len(DECISION)) / SAMPLE_RATE == pytest.approx(4, abs=0.1)
    assert not samples[: 3 * SAMPLE_RATE].any()


def test_concatenated_mp3_files_with_different_sample_rates_are_read_whole():
    data = b"".join(encode_media(DECISION, container="mp3", codec="libmp3lame", rate=rate) for rate in (48_000, 32_000))
    assert len(decode_samples(data)) == pytest.approx(2 * len(DECISION), rel=0.1)


def test_long_pause_gives_no_text_and_times_stay_those_of_the_recording(tmp_path):
    pause = np.concatenate([generate_noise(25, 0.01), generate_music(15)])
    (tmp_path / "talk.wav").write_bytes(encode_media(np.concatenate([pause, DECISION, pause, TASK, pause])))
    (result,) = ctrlkit.run("lead", *TINY_MODEL, input=tmp_path / "talk.wav")
    assert split_words(result.summary) == split_words(f"{DECISION_TEXT} {TASK_TEXT}")
    first_end = 40 + len(DECISION) / SAMPLE_RATE
    expected = [40, first_end, first_end + 40, first_end + 40 + len(TASK) / SAMPLE_RATE]
    times = [parse_clock_time(time) for sentence in result.sentences for time in sentence["time"]]
    assert times == pytest.approx(expected, abs=0.6)


def test_language_is_detected_or_validated(tmp_path):
    data = (RECORDINGS / "german.opus").read_bytes()
    assert {"haben", "heute", "neuen"} <= set(split_words(transcribe_bytes(tmp_path, data).document))
    with pytest.raises(UsageError, match="no language 'deu'"):
        transcribe_bytes(tmp_path, data, "reader.language=deu")


def test_quiet_second_track_can_be_selected(tmp_path):
    data = encode_media(DECISION, TASK / 300, container="matroska", codec="flac")
    default, second = transcribe_bytes(tmp_path, data), transcribe_bytes(tmp_path, data, "reader.track=2")
    assert (split_words(default.document), split_words(second.document)) == (
        split_words(DECISION_TEXT),
        split_words(TASK_TEXT),
    )
    assert "2 audio tracks" in default.notes[0] and not second.notes
    assert "audio track count is 2" in transcribe_bytes(tmp_path, data, "reader.track=3").error


def test_transcript_is_cached_by_content_unless_caching_is_off(tmp_path, monkeypatch):
    monkeypatch.setenv("CTRLKIT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("CTRLKIT_WEIGHTS", "off")
    first = transcribe_bytes(tmp_path, data := encode_media(DECISION))
    assert split_words(first.document) == split_words(DECISION_TEXT)
    monkeypatch.setattr(Whisper, "encode_window", lambda *_: 1 / 0)
    (renamed,) = read_file(tmp_path, "renamed.wav", data, *TINY_MODEL)
    assert (renamed.document, renamed.cues) == (first.document, first.cues)
    misses = [transcribe_bytes(tmp_path, encode_media(TASK))]
    misses += [transcribe_bytes(tmp_path, data, override) for override in ("reader.cache=false", "reader.language=en")]
    monkeypatch.setenv("CTRLKIT_CACHE", "off")
    misses.append(transcribe_bytes(tmp_path, data))
    assert all("ZeroDivisionError" in record.error for record in misses)


def truncate_media(**options):
    data = encode_media(np.tile(DECISION, 4), **options)
    return data[: len(data) // 2]


@pytest.mark.parametrize(
    ("container", "codec", "video_seconds"),
    [
        ("wav", "pcm_s16le", 0),
        ("aiff", "pcm_s16be", 0),
        ("caf", "pcm_s16le", 0),
        ("mp3", "libmp3lame", 0),
        ("ogg", "libopus", 0),
        ("flac", "flac", 0),
        ("webm", "libopus", 0),
        ("asf", "libmp3lame", 0),
        ("avi", "libmp3lame", 20),
    ],
)
def test_truncated_file_is_an_error_and_the_complete_file_is_not(container, codec, video_seconds):
    data = encode_media(samples := np.tile(DECISION, 3), container=container, codec=codec, video_seconds=video_seconds)
    assert len(decode_samples(data)) == pytest.approx(len(samples), abs=SAMPLE_RATE)
    with pytest.raises(DocumentError, match="the file is truncated"):
        decode_samples(data[: len(data) // 2])


@pytest.mark.parametrize("data_size", [0, 0x7FFF0000, 0x7FFFF000, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFF])
def test_streamed_wav_with_a_placeholder_size_is_read_whole(data_size):
    header, marker, body = encode_media(DECISION).partition(b"data")
    riff_size = min(data_size + len(header), 0xFFFFFFFF).to_bytes(4, "little")
    samples = decode_samples(b"RIFF" + riff_size + header[8:] + marker + data_size.to_bytes(4, "little") + body[4:])
    assert len(samples) == len(DECISION)


def test_mp3_without_a_length_header_is_not_judged_by_its_first_bit_rate():
    parts = [(DECISION, 8000), (TASK, 48_000)]
    data = b"".join(encode_media(s, container="mp3", codec="libmp3lame", rate=r, write_xing="0") for s, r in parts)
    assert len(decode_samples(data)) == pytest.approx(len(DECISION) + len(TASK), abs=SAMPLE_RATE)


def corrupt_media():
    data = encode_media(np.tile(DECISION, 4), container="mp4", codec="aac")
    return data[: len(data) // 4] + b"\xff" * (len(data) // 2) + data[len(data) // 4 + len(data) // 2 :]


@pytest.mark.parametrize(
    ("build_content", "expected"),
    [
        (lambda: encode_media(np.zeros(5 * SAMPLE_RATE)), "no speech was found"),
        (lambda: encode_media(generate_noise(10, 0.2)), "no speech was found"),
        (lambda: encode_media(generate_music(20)), "no speech was found"),
        (lambda: encode_media(container="mp4", video_seconds=2), "no audio track"),
        (lambda: truncate_media(container="mp4", codec="aac"), "damaged, or is not audio or video"),
        (corrupt_media, "the audio is damaged near second"),
        (lambda: b"Minutes of the meeting.", "damaged, or is not audio or video"),
        (lambda: b"", "the file is empty"),
    ],
    ids="silence noise music video-only no-index corrupt text empty".split(),
)
def test_unusable_recording_gives_an_error_with_the_cause(tmp_path, build_content, expected):
    assert expected in transcribe_bytes(tmp_path, build_content()).error


def test_playlist_does_not_open_the_file_that_it_names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("other.wav").write_bytes(encode_media(DECISION))
    assert "is not audio or video" in transcribe_bytes(tmp_path, "ffconcat version 1.0\nfile other.wav\n").error


@pytest.mark.parametrize(("container", "codec"), [("flac", "flac"), ("mp3", "libmp3lame")])
def test_recording_past_the_duration_limit_is_refused(tmp_path, monkeypatch, container, codec):
    monkeypatch.setattr(waveform_module, "MAX_HOURS", 1 / 3600)
    assert (
        "longer than the limit"
        in transcribe_bytes(tmp_path, encode_media(DECISION, container=container, codec=codec)).error
    )


class MockRecognizer:
    """Both waveform and model. A frame's sample is the id of the word spoken in it, or 0 in a pause."""

    def __init__(self, word_ids, fault):
        self.word_ids, self.fault, self.seconds = word_ids, fault, len(word_ids) * FRAME_SECONDS

    def read_frames(self, indices):
        assert 0 < len(indices) <= WINDOW_FRAMES
        return self.word_ids[indices]

    def encode_window(self, samples):
        return EncodedWindow(samples, {}, 0.0)

    def decode_window(self, window, language):
        segments, position = [], 0
        for word_id, frames in groupby(window.hidden_states.tolist()):
            start, position = position, position + len(list(frames))
            segments += [Segment(start * FRAME_SECONDS, position * FRAME_SECONDS, str(word_id))] * bool(word_id)
        if len(segments) > 3 and self.fault == "stops early":
            del segments[-2:]
        elif len(segments) > 3 and self.fault == "skips":
            del segments[1]
        elif len(segments) > 3 and self.fault == "reaches the token limit":
            return WindowTranscript([*segments[:2], segments[2]._replace(end_seconds=None, text="?")], [], True, 0.0)
        elif (len(segments) > 3 and self.fault == "loops") or self.fault == "always loops":
            return WindowTranscript(segments[:1] * 9, [1, 2] * 9, False, 0.0)
        return WindowTranscript(segments, [], False, 0.0)


def transcribe_with_mock(durations, fault):
    word_ids = np.concatenate([[index] * spoken + [0] * pause for index, (spoken, pause) in enumerate(durations, 1)])
    mock, speech = MockRecognizer(word_ids, fault), SpeechFrames(np.arange(len(word_ids)), np.float32(word_ids > 0))
    return word_ids, Transcriber(mock, mock, speech, TranscriptionConfig()).transcribe_speech()


@pytest.mark.parametrize("fault", [None, "stops early", "skips", "reaches the token limit", "loops"])
@settings(max_examples=15)
@given(durations=st.lists(st.tuples(st.integers(35, 50), st.integers(10, 20)), min_size=1, max_size=80))
def test_each_word_is_transcribed_once_at_its_time(fault, durations):
    word_ids, segments = transcribe_with_mock(durations, fault)
    assert [int(segment.text) for segment in segments] == list(range(1, len(durations) + 1))
    expected = [np.argmax(word_ids == int(segment.text)) * FRAME_SECONDS for segment in segments]
    assert [segment.start_seconds for segment in segments] == pytest.approx(expected)


def test_speech_that_only_loops_is_reported_without_text():
    _, segments = transcribe_with_mock([(40, 10)] * 10, "always loops")
    assert {segment.text for segment in segments} == {""}
    assert (segments[0].start_seconds, segments[-1].end_seconds) == pytest.approx((0, 490 * FRAME_SECONDS))

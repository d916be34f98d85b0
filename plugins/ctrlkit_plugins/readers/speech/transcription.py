"""Transcribes a waveform of any length: only its speech frames, concatenated, in windows that end at pauses."""

from collections import Counter
from typing import TYPE_CHECKING, NamedTuple

import attrs
import numpy as np
from numpy.typing import NDArray

from ctrlkit.toolkit import track_progress
from ctrlkit_plugins.readers.speech.waveform import FRAME_SECONDS, Waveform

if TYPE_CHECKING:
    from ctrlkit_plugins.models.speech.whisper import EncodedWindow, Whisper, WindowTranscript

WINDOW_FRAMES = int(30 / FRAME_SECONDS)
"""Whisper's input length."""
VAD_CHUNK_FRAMES = 2048


@attrs.frozen
class TranscriptionConfig:
    speech_threshold: float = 0.5
    """The VAD probability from which a frame is voiced."""
    min_speech_seconds: float = 0.2
    """A region with less voiced time is noise."""
    padding_seconds: float = 0.5
    """The audio kept on each side of a voiced frame."""
    pause_seconds: float = 0.3
    """The width over which VAD probabilities are averaged to find the pause at which a window ends."""
    max_skipped_seconds: float = 1.0
    """If Whisper skips more voiced time, the next window starts at the skipped part."""
    min_window_seconds: float = 4.0
    """A window whose transcript is degenerate is halved, down to this length."""
    min_distinct_trigram_ratio: float = 0.5
    """A transcript with a lower ratio of distinct token trigrams is a repetition loop."""
    no_speech_threshold: float = 0.6
    min_log_probability: float = -1.0
    """A window is discarded if its mean log-probability is lower, and it also exceeds `no_speech_threshold`."""
    language_switch_threshold: float = 0.8
    """The probability from which a window's own language overrides that of the recording so far."""


class TimedText(NamedTuple):
    start_seconds: float
    end_seconds: float
    text: str
    """Empty for speech that could not be transcribed."""


class SpeechFrames(NamedTuple):
    indices: NDArray[np.intp]
    """The waveform's frames that are speech or its padding, ascending."""
    probabilities: NDArray[np.float32]
    """The VAD probability of each."""


def detect_speech(waveform: Waveform, config: TranscriptionConfig) -> SpeechFrames:
    from ctrlkit_plugins.models.speech.voice_activity import VoiceActivityDetector

    detector, probabilities = VoiceActivityDetector(), np.empty(waveform.frame_count, np.float32)
    with track_progress("Detecting speech", total=waveform.seconds) as set_completed:
        for start in range(0, waveform.frame_count, VAD_CHUNK_FRAMES):
            set_completed(start * FRAME_SECONDS)
            indices = np.arange(start, min(start + VAD_CHUNK_FRAMES, waveform.frame_count))
            probabilities[indices] = detector.compute_probabilities(waveform.read_frames(indices))
    voiced, padding = np.flatnonzero(probabilities >= config.speech_threshold), _count_frames(config.padding_seconds)
    is_kept = np.zeros(len(probabilities), bool)
    for region in _split_at_gaps(voiced, 2 * padding):
        if len(region) >= _count_frames(config.min_speech_seconds):
            is_kept[max(region[0] - padding, 0) : region[-1] + padding + 1] = True
    return SpeechFrames(np.flatnonzero(is_kept), probabilities[is_kept])


@attrs.define
class Transcriber:
    """Transcribes one recording. A position is an index into `speech.indices`."""

    model: "Whisper"
    waveform: Waveform
    speech: SpeechFrames
    config: TranscriptionConfig
    language: str | None = None
    _language_scores: Counter[str] = attrs.field(factory=Counter, init=False)

    def transcribe_speech(self) -> list[TimedText]:
        segments, start = list[TimedText](), 0
        with track_progress("Transcribing", total=self.waveform.seconds) as set_completed:
            while start < len(self.speech.indices):
                set_completed(int(self.speech.indices[start]) * FRAME_SECONDS)
                window_segments, start = self._transcribe_window(start, WINDOW_FRAMES)
                segments += window_segments
        return segments

    def _transcribe_window(self, start: int, max_frames: int) -> tuple[list[TimedText], int]:
        """Return the segments from position `start` on, and the position of the next window, which is greater."""
        end = self._find_window_end(start, max_frames)
        window = self.model.encode_window(self.waveform.read_frames(self.speech.indices[start:end]).ravel())
        transcript = self.model.decode_window(window, self.language or self._detect_language(window))
        is_improbable = transcript.mean_log_probability < self.config.min_log_probability
        if is_improbable and window.no_speech_probability > self.config.no_speech_threshold:
            return [], end
        segments, next_start = self._accept_segments(transcript, start, end)
        if segments:
            return segments, next_start
        if end - start > _count_frames(self.config.min_window_seconds):
            return self._transcribe_window(start, (end - start) // 2)
        return [self._locate_text(start, end, "")], end

    def _find_window_end(self, start: int, max_frames: int) -> int:
        """Return the position of the clearest pause in the last third of the window. The last of equal ones wins."""
        if start + max_frames >= len(self.speech.indices):
            return len(self.speech.indices)
        width, first = _count_frames(self.config.pause_seconds), start + 2 * max_frames // 3
        means = np.convolve(self.speech.probabilities[first : start + max_frames], np.ones(width) / width, "valid")
        return first + len(means) - 1 - int(means[::-1].round(2).argmin()) + width // 2

    def _detect_language(self, window: "EncodedWindow") -> str:
        if not (probabilities := window.language_probabilities):
            return "en"
        self._language_scores.update(probabilities)
        language = max(probabilities, key=probabilities.__getitem__)
        is_confident = probabilities[language] >= self.config.language_switch_threshold
        return language if is_confident else self._language_scores.most_common(1)[0][0]

    def _accept_segments(self, transcript: "WindowTranscript", start: int, end: int) -> tuple[list[TimedText], int]:
        """Return the segments before the first that is incomplete or follows skipped speech, and where to continue."""
        tokens = transcript.text_tokens
        trigrams = list(zip(tokens, tokens[1:], tokens[2:], strict=False))
        if len(set(trigrams)) < self.config.min_distinct_trigram_ratio * len(trigrams):
            return [], start
        accepted, position = list[TimedText](), start
        for segment in transcript.segments:
            first = max(start + _count_frames(segment.start_seconds), position)
            if first >= end:
                break
            if accepted and self._has_speech(position, first):
                return accepted, position
            if segment.end_seconds is None and (accepted or transcript.is_truncated):
                return accepted, position
            last = end if segment.end_seconds is None else start + _count_frames(segment.end_seconds)
            position = min(max(last, first + 1), end)
            accepted.append(self._locate_text(first, position, segment.text))
        return accepted, position if self._has_speech(position, end) else end

    def _has_speech(self, start: int, end: int) -> bool:
        voiced_count = np.count_nonzero(self.speech.probabilities[start:end] >= self.config.speech_threshold)
        return bool(voiced_count > _count_frames(self.config.max_skipped_seconds))

    def _locate_text(self, start: int, end: int, text: str) -> TimedText:
        """Convert positions to times in the recording.

        Whisper's timestamps are imprecise, so one next to a removed pause can be on its wrong side. A region with
        little of the segment's speech is therefore ignored.
        """
        is_voiced = self.speech.probabilities[start:end] >= self.config.speech_threshold
        frames = self.speech.indices[start:end][is_voiced if is_voiced.any() else slice(None)]
        regions = _split_at_gaps(frames, 2 * _count_frames(self.config.padding_seconds))
        min_frames = min(_count_frames(self.config.padding_seconds), max(map(len, regions)))
        regions = [region for region in regions if len(region) >= min_frames]
        return TimedText(int(regions[0][0]) * FRAME_SECONDS, int(regions[-1][-1] + 1) * FRAME_SECONDS, text)


def _count_frames(seconds: float) -> int:
    return round(seconds / FRAME_SECONDS)


def _split_at_gaps(frame_indices: NDArray[np.intp], max_gap: int) -> list[NDArray[np.intp]]:
    return np.split(frame_indices, np.flatnonzero(np.diff(frame_indices) > max_gap) + 1)

"""Decodes the audio track of a media file with PyAV."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import batched, groupby
from tempfile import TemporaryFile
from typing import IO, Any

import av
import numpy as np
from numpy.typing import NDArray

from ctrlkit import DocumentError
from ctrlkit.toolkit import track_progress
from ctrlkit_plugins.readers.speech.truncation import read_declared_duration, validate_file_size

SAMPLE_RATE = 16_000
FRAME_SAMPLES = 512
FRAME_SECONDS = FRAME_SAMPLES / SAMPLE_RATE
SAMPLE_BYTES = 2
MAX_HOURS = 12
MAX_UNDECODABLE_SECONDS = 1.0
"""Intact files can have a few invalid packets, such as a tag between two MP3 frames."""
MAX_TIMESTAMP_DRIFT_SECONDS = 0.1
MAX_MISSING_END_SECONDS = 2.0
MAX_GAIN = 100.0
PROGRESS_INTERVAL_FRAMES = 1000
DEMUXERS = "aac,aiff,amr,asf,avi,caf,flac,matroska,mov,mp3,mpeg,mpegts,ogg,w64,wav"
"""Playlist formats are excluded, since they make FFmpeg open other files and URLs."""


class Waveform:
    """Mono 16-bit samples in an anonymous temporary file, so that memory use does not depend on the duration."""

    def __init__(self, file: IO[bytes], track_count: int) -> None:
        self.track_count = track_count
        self.sample_count = 0
        self._file = file
        self._peak = 0

    @property
    def seconds(self) -> float:
        return self.sample_count / SAMPLE_RATE

    @property
    def frame_count(self) -> int:
        return -(-self.sample_count // FRAME_SAMPLES)

    def append_samples(self, samples: NDArray[np.int16], start_seconds: float) -> None:
        """Append `samples`, after silence if `start_seconds` is past the current end."""
        if start_seconds > self.seconds + MAX_TIMESTAMP_DRIFT_SECONDS:
            self.sample_count = round(start_seconds * SAMPLE_RATE)
        _validate_duration(self.seconds)
        self._file.seek(self.sample_count * SAMPLE_BYTES)
        self._file.write(samples.tobytes())
        self.sample_count += samples.size
        self._peak = max(self._peak, int(samples.max(initial=0)), -int(samples.min(initial=0)))

    def read_frames(self, frame_indices: NDArray[np.intp]) -> NDArray[np.float32]:
        """Return peak-normalized samples of shape (len(frame_indices), FRAME_SAMPLES)."""
        frames = np.zeros((len(frame_indices), FRAME_SAMPLES), np.int16)
        for frame, index in zip(frames, frame_indices.tolist(), strict=True):
            self._file.seek(index * FRAME_SAMPLES * SAMPLE_BYTES)
            self._file.readinto(frame)  # type: ignore[attr-defined]
        return frames.astype(np.float32) / np.float32(max(self._peak, np.iinfo(np.int16).max / MAX_GAIN))


@contextmanager
def decode_audio(file: IO[bytes], track: int | None) -> Iterator[Waveform]:
    """Decode one audio track of `file`.

    Args:
        file: A seekable media file. Its format is detected from its content.
        track: The 1-based number of the audio track, or None for the one that a player selects.
    Raises:
        DocumentError: The file is damaged, has no such track, or is longer than `MAX_HOURS`.
    """
    with TemporaryFile() as sample_file:
        try:
            with av.open(file, "r", container_options={"format_whitelist": DEMUXERS}) as container:
                waveform = Waveform(sample_file, len(container.streams.audio))
                stream = _select_track(container, track)
                validate_file_size(file, container)
                frames = _decode_frames(container, stream, read_declared_duration(file, container))
                start_seconds = (container.start_time or 0) / av.time_base
                with track_progress(
                    "Decoding audio", total=container.duration and container.duration / av.time_base
                ) as set_completed:
                    for batch in batched(_resample_frames(frames), PROGRESS_INTERVAL_FRAMES):
                        for frame in batch:
                            waveform.append_samples(frame.to_ndarray(), (frame.time or 0) - start_seconds)
                        set_completed(waveform.seconds)
        except av.FFmpegError as error:
            raise DocumentError(f"the file is damaged, or is not audio or video: {error.strerror}") from None
        if not waveform.sample_count:
            raise DocumentError("the audio track is empty")
        yield waveform


def _select_track(container: Any, track: int | None) -> Any:
    if not (streams := container.streams.audio):
        raise DocumentError("the file has no audio track")
    if track and track > len(streams):
        raise DocumentError(f"reader.track is {track}, but the file's audio track count is {len(streams)}")
    stream = streams[track - 1] if track else container.streams.best("audio")
    if stream is None or stream.codec_context is None:
        raise DocumentError("the audio track is damaged, or has an unsupported codec")
    return stream


def _decode_frames(container: Any, stream: Any, declared_seconds: float) -> Iterator[Any]:
    _validate_duration(declared_seconds)
    end_seconds = undecodable_seconds = 0.0
    # All streams are demuxed, since the declared duration is that of the longest.
    for packet in container.demux():
        if packet.pts is not None:
            end_seconds = max(end_seconds, float((packet.pts + (packet.duration or 0)) * packet.time_base))
        if packet.stream.index != stream.index:
            continue
        try:
            frames = packet.decode()
        except av.FFmpegError:
            undecodable_seconds += float((packet.duration or 0) * stream.time_base) or FRAME_SECONDS
            if undecodable_seconds > MAX_UNDECODABLE_SECONDS:
                raise DocumentError(f"the audio is damaged near second {end_seconds:.0f}") from None
            continue
        yield from frames
    if end_seconds < declared_seconds - MAX_MISSING_END_SECONDS:
        raise DocumentError(f"the file is truncated: it has {end_seconds:.0f} of its {declared_seconds:.0f} seconds")


def _resample_frames(frames: Iterator[Any]) -> Iterator[Any]:
    # A resampler has one input format, and a stream's format can change, as in concatenated MP3 files.
    for _, run in groupby(frames, lambda frame: (frame.format.name, frame.layout.name, frame.sample_rate)):
        resampler = av.AudioResampler("s16", "mono", SAMPLE_RATE)
        for frame in run:
            yield from resampler.resample(frame)
        yield from resampler.resample(None)


def _validate_duration(seconds: float) -> None:
    if seconds > MAX_HOURS * 3600:
        raise DocumentError(f"the recording is longer than the limit of {MAX_HOURS} hours; split it")

"""Audio and video files, transcribed with Whisper. The stages are in `speech`."""

import hashlib
import io
import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Literal, NamedTuple

import attrs
from attrs.validators import gt, optional

from ctrlkit import Device, DocumentError, Location, Reader, Record, Source, option
from ctrlkit.toolkit import code_version, extra, is_closed, replacing, require
from ctrlkit_plugins.directories import CACHE_VARIABLE, get_cache_directory
from ctrlkit_plugins.models.hub import get_model_version, get_model_versions, validate_model_name
from ctrlkit_plugins.readers.clock_times import format_clock_time
from ctrlkit_plugins.readers.outline import Outline, Utterance

PARAGRAPH_PAUSE_SECONDS = 1.5


class Transcript(NamedTuple):
    segments: list[tuple[float, float, str]]
    """Start and end in seconds, and text. The text is empty for speech that could not be transcribed."""
    track_count: int


@attrs.define
class Audio(Reader):
    """The speech in an audio or video file, transcribed with Whisper. Results keep the times."""

    suffixes = tuple(
        ".wav .mp3 .m4a .m4b .aac .flac .ogg .oga .opus .wma .aif .aiff .amr .caf .mka .weba "
        ".mp4 .m4v .mov .webm .mkv .avi .wmv .3gp .mpg .mpeg".split()
    )
    model: Location = option(Location("openai/whisper-large-v3-turbo"), "a Whisper model: a hub name or a directory")
    language: str | None = option(None, "the spoken language as a code, such as de; by default, it is detected")
    track: int | None = option(None, "the audio track, from 1; by default, the one a player selects", optional(gt(0)))
    device: Device = option(Device("auto"), "by default, the recipe's")
    dtype: Literal["int8", "auto", "float32"] = option("int8", "the weights' precision; int8 applies on x86 CPUs")
    cache: bool = option(True, f"keep transcripts on disk; {CACHE_VARIABLE}=off also disables this", incidental=True)

    def ready(self) -> None:
        require("av", "audio")
        require("silero_vad", "audio")
        validate_model_name(self.model)

    def versions(self) -> dict[str, str]:
        return get_model_versions(self.model)

    def read(self, source: Source) -> Iterator[Record]:
        # A pipe is not seekable, so it is buffered in memory.
        with source.open() if Path(source.location).is_file() else io.BytesIO(source.data) as file:
            if not file.read(1):
                raise DocumentError("the file is empty")
            file.seek(0)
            transcript = self._load_or_transcribe(file)
        outline, notes, previous_end, previous_text = Outline(), [], 0.0, ""
        for start, end, text in transcript.segments:
            is_after_pause = start - previous_end >= PARAGRAPH_PAUSE_SECONDS and is_closed(previous_text)
            outline.add_utterance(
                Utterance(text, None, (format_clock_time(start), format_clock_time(end)), is_after_pause)
            )
            previous_end, previous_text = end, text
        if failed := [format_clock_time(start) for start, _, text in transcript.segments if not text]:
            notes.append(f"The speech at these times could not be transcribed: {', '.join(failed)}.")
        if transcript.track_count > 1 and not self.track:
            notes.append(
                f"The file has {transcript.track_count} audio tracks, and the summary covers the default one. "
                "Select another with reader=audio reader.track=NUMBER."
            )
        yield outline.build_record(source.name, tuple(notes))

    def _load_or_transcribe(self, file: IO[bytes]) -> Transcript:
        if not (self.cache and (directory := get_cache_directory())):
            return self._transcribe_file(file)
        content_digest = hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]
        file.seek(0)
        with suppress(OSError, ValueError, TypeError):
            return Transcript(*json.loads(self._get_cache_path(directory, content_digest).read_bytes()))
        transcript = self._transcribe_file(file)
        # The path is computed again, since a model has no version before its download.
        path = self._get_cache_path(directory, content_digest)
        with suppress(OSError):
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with replacing(path) as temporary:
                temporary.write_text(json.dumps(transcript))
        return transcript

    def _get_cache_path(self, directory: Path, content_digest: str) -> Path:
        settings = self.model, get_model_version(self.model), self.language, self.track, self.dtype, code_version(Audio)
        key = hashlib.sha256(json.dumps([content_digest, *settings]).encode()).hexdigest()
        return directory / "transcripts" / f"{key}.json"

    def _transcribe_file(self, file: IO[bytes]) -> Transcript:
        with extra("audio"):
            from ctrlkit_plugins.readers.speech.transcription import Transcriber, TranscriptionConfig, detect_speech
            from ctrlkit_plugins.readers.speech.waveform import decode_audio

        config, segments = TranscriptionConfig(), []
        with decode_audio(file, self.track) as waveform:
            if len((speech := detect_speech(waveform, config)).indices):
                from ctrlkit_plugins.models.speech.whisper import load_whisper

                model = load_whisper(self.model, self.device, self.dtype)
                if self.language:
                    model.validate_language(self.language)
                segments = Transcriber(model, waveform, speech, config, self.language).transcribe_speech()
        if not any(character.isalnum() for segment in segments for character in segment.text):
            hint = "; select another audio track with reader=audio reader.track=NUMBER" * (waveform.track_count > 1)
            raise DocumentError(f"no speech was found in the recording{hint}")
        return Transcript(list(segments), waveform.track_count)

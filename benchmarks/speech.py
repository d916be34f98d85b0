"""Word error rate (WER) and processor time of Whisper models, on synthetic speech.

python benchmarks/speech.py AUDIO_DIRECTORY openai/whisper-base:int8 openai/whisper-small:float32

Missing recordings are synthesized into AUDIO_DIRECTORY, with the commands `piper` (pip install piper-tts) and
`espeak-ng`. Any other recording there is also measured, if a .txt file of the same name has its reference transcript.
"""

import io
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import numpy as np
from huggingface_hub import hf_hub_download
from rapidfuzz.distance import Levenshtein
from transformers.models.whisper.english_normalizer import BasicTextNormalizer, EnglishTextNormalizer

from ctrlkit import DocumentError, Source
from ctrlkit_plugins.models.speech.whisper import load_whisper
from ctrlkit_plugins.readers.audio import Audio
from ctrlkit_plugins.readers.speech.waveform import SAMPLE_RATE, decode_audio

VOICES = "en/en_US/john/medium/en_US-john-medium", "en/en_US/ljspeech/medium/en_US-ljspeech-medium"
ENGLISH_TURNS = """\
Okay, the first item is the warehouse migration. Priya, where are we with the conveyor retrofit in Rotterdam?
We lost about two weeks, because the supplier shipped the wrong actuators. The replacements cleared customs on Tuesday.
Does that put the audit at risk? Finance has already accrued the penalty, and I would rather not pay it.
Not if Miguel signs off the firmware by Friday. The latency on the barcode scanners is still higher than we specified.
Then let's postpone the dashboard, and move both contractors onto the scanners until the backlog is cleared.
Fine by me. I'll send legal the revised statement of work, and ask whether the indemnity clause still applies.
Last thing. Churn went up in the smaller accounts, mostly those that never finished onboarding. Any theories?
The invoice reminders go to whoever created the account, who has often left. Hannah will draft a fix next sprint.
""".splitlines()
GERMAN_TEXT = (
    "Wir haben heute beschlossen, den Umzug des Lagers auf den Herbst zu verschieben. Der Lieferant hat die falschen "
    "Teile geschickt, und die neuen kommen erst nächste Woche. Bis dahin prüft die Buchhaltung alle offenen "
    "Rechnungen. Danach sprechen wir mit den Kunden über die neuen Preise und über die Verlängerung der Verträge."
)
SNR_DECIBELS = 8
REVERBERATION_SECONDS = 0.5
OPUS_BITS_PER_SECOND = 12_000


def synthesize_speech(command: list[str], text: str) -> np.ndarray:
    """Run `command`, whose next argument is the output path, and return its samples."""
    with TemporaryDirectory() as directory:
        subprocess.run([*command, path := Path(directory, "speech.wav")], input=text.encode(), check=True)
        with decode_audio(io.BytesIO(path.read_bytes()), None) as waveform:
            return waveform.read_frames(np.arange(waveform.frame_count)).ravel()


def add_reverberation_and_noise(samples: np.ndarray) -> np.ndarray:
    rng, length = np.random.default_rng(0), int(REVERBERATION_SECONDS * SAMPLE_RATE)
    impulse_response = rng.normal(size=length) * np.logspace(0, -3, length)
    impulse_response[0] = np.linalg.norm(impulse_response[1:])  # Equal direct and reverberant energy.
    reverberant = np.convolve(samples, impulse_response)
    spectrum = np.fft.rfft(rng.normal(size=len(reverberant)))
    pink_noise = np.fft.irfft(spectrum / np.sqrt(np.arange(len(spectrum)).clip(len(spectrum) // 100)), len(reverberant))
    return reverberant + pink_noise * reverberant.std() / pink_noise.std() / 10 ** (SNR_DECIBELS / 20)


def write_recording(path: Path, samples: np.ndarray, reference: str) -> None:
    frame = av.AudioFrame.from_ndarray((0.8 * samples / abs(samples).max()).astype(np.float32)[None], "flt", "mono")
    frame.sample_rate = SAMPLE_RATE
    with av.open(path, "w") as container:
        stream = container.add_stream("libopus" if path.suffix == ".opus" else "pcm_s16le", SAMPLE_RATE, layout="mono")
        stream.codec_context.bit_rate = OPUS_BITS_PER_SECOND
        container.mux([*stream.encode(frame), *stream.encode(None)])
    path.with_suffix(".txt").write_text(reference, "utf-8")


def synthesize_recordings(directory: Path) -> None:
    commands = []
    for voice in VOICES:
        model, config = (hf_hub_download("rhasspy/piper-voices", voice + suffix) for suffix in (".onnx", ".onnx.json"))
        commands.append(["piper", "--model", model, "--config", config, "--output-file"])
    english = np.concatenate([synthesize_speech(commands[i % 2], turn) for i, turn in enumerate(ENGLISH_TURNS)])
    german = synthesize_speech(["espeak-ng", "-v", "de", "-s", "150", "--stdin", "-w"], GERMAN_TEXT)
    directory.mkdir(parents=True, exist_ok=True)
    write_recording(directory / "en-clean.wav", english, " ".join(ENGLISH_TURNS))
    write_recording(directory / "en-noisy.opus", add_reverberation_and_noise(english), " ".join(ENGLISH_TURNS))
    write_recording(directory / "de-espeak.wav", german, GERMAN_TEXT)


def measure_reader(reader: Audio, path: Path) -> str:
    start_seconds = time.process_time()
    try:
        transcript = next(reader.read(Source(str(path), path.name))).document
    except DocumentError:
        transcript = ""
    processor_seconds = time.process_time() - start_seconds
    normalize = EnglishTextNormalizer({}) if path.name.startswith("en-") else BasicTextNormalizer()
    expected = normalize(path.with_suffix(".txt").read_text("utf-8")).split()
    error_rate = Levenshtein.distance(expected, normalize(transcript).split()) / len(expected)
    with av.open(path) as container:
        audio_seconds = container.duration / av.time_base
    return (
        f"WER {error_rate:.1%} of {len(expected)} words, {processor_seconds:.1f} s for {audio_seconds:.0f} s of audio"
    )


def main(directory: Path, specifications: list[str]) -> None:
    if not (directory / "en-clean.wav").exists():
        synthesize_recordings(directory)
    for specification in specifications:
        model, _, dtype = specification.rpartition(":")
        reader = Audio(model=model, dtype=dtype, cache=False)
        load_whisper(model, reader.device, dtype)
        for path in sorted(directory.iterdir()):
            if path.suffix in Audio.suffixes and path.with_suffix(".txt").exists():
                print(specification, path.name, measure_reader(reader, path), flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])

"""Meeting transcripts and subtitles in WebVTT, SRT and SBV."""

import html
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import attrs

from ctrlkit import DocumentError, Reader, Record, Source
from ctrlkit.toolkit import is_closed
from ctrlkit_plugins.readers.clock_times import format_clock_time, parse_clock_time
from ctrlkit_plugins.readers.conversations.speaker_labels import find_speakers, normalize_speaker, split_label
from ctrlkit_plugins.readers.outline import Outline, Times, Utterance
from ctrlkit_plugins.text.counting import is_majority

_TIME = r"((?:\d{1,3}:)?\d\d?:\d\d?(?:[.,]\d{1,3})?)"
_TIMING = re.compile(rf"{_TIME}(?: *--> *|,(?=\d+:)){_TIME}(?:\s.*)?")
_MALFORMED_TIMING = re.compile(r"\d+:\d+\S* *-+>|\S+ --> \S+$")
_METADATA_BLOCK = re.compile(r"(?:WEBVTT|NOTE|STYLE|REGION)(?:\s|$)")
_VOICE = re.compile(r"<v(?:\.[^ >]*)?(?: ([^<>]*))?>|(</v>)")
_MARKUP_TAG = re.compile(r"</?(?:[a-z]{1,4}(?:\.[\w.-]*)?(?: [^<>]*)?|\d[\d:.]*)>|\{\\[^{}]*\}", re.I)
_WEBEX_NAME = re.compile(r'\d+ "(.*)"(?: \(\d+\))?')
_SPEAKER_CHANGE = re.compile(r">> ?|[-–—] |-(?=[^\W\d_a-z])")


class Caption(NamedTuple):
    identifier: str
    times: Times
    lines: list[str]


class CaptionFragment(NamedTuple):
    text: str
    voice: str | None
    times: Times
    starts_cue: bool
    starts_turn: bool


@attrs.define
class Captions(Reader):
    """WebVTT, SRT or SBV, with speakers as Teams, Zoom, Webex and diarizers write them. Results keep the times."""

    suffixes = (".vtt", ".srt", ".sbv")

    def read(self, source: Source) -> Iterator[Record]:
        outline = Outline()
        captions = list(_parse_captions(source.text().replace("\xa0", " ")))
        captions = _remove_partial_cues(_remove_rolling_overlap(captions))
        for utterance in _assign_speakers([fragment for caption in captions for fragment in _split_caption(caption)]):
            outline.add_utterance(utterance)
        yield outline.build_record(source.name)


def _parse_captions(text: str) -> Iterator[Caption]:
    """Parse the cues of `text`. A cue ends at the next timing or metadata block, and not at a blank line."""
    lines = [line.strip() for line in text.split("\n")]
    timings = {line_index: match for line_index, line in enumerate(lines) if (match := _TIMING.fullmatch(line))}
    if not timings:
        raise DocumentError("not a WebVTT or SRT file: it has no line such as 00:00:01.000 --> 00:00:04.000")
    caption, identifier, is_in_note = None, "", False
    for line_index, line in enumerate(lines):
        starts_block = line_index == 0 or not lines[line_index - 1]
        if match := timings.get(line_index):
            yield from [caption] if caption else []
            start, end = (format_clock_time(parse_clock_time(time)) for time in match.groups())
            caption, identifier, is_in_note = Caption(identifier, (start, end), []), "", False
        elif (
            not line
            or (is_in_note and not starts_block)
            or (is_in_note := bool(starts_block and _METADATA_BLOCK.match(line)))
        ):
            continue
        elif _MALFORMED_TIMING.match(line) and (starts_block or lines[line_index - 1].isdecimal()):
            raise DocumentError(f"line {line_index + 1}: the cue's timing is malformed")
        elif line_index + 1 in timings and (line.isdecimal() or (starts_block and line_index - 2 not in timings)):
            identifier = line
        elif caption:
            caption.lines.append(line)
    yield from [caption] if caption else []


def _remove_rolling_overlap(captions: list[Caption]) -> list[Caption]:
    """Remove the lines that rolling captions repeat from the previous cue, if most cues have such an overlap."""
    displayed_lines = [[" ".join(_MARKUP_TAG.sub("", line).split()) for line in caption.lines] for caption in captions]
    overlaps = [
        next((count for count in range(len(lines), 0, -1) if lines[:count] == previous[-count:]), 0)
        for previous, lines in zip([[], *displayed_lines], displayed_lines, strict=False)
    ]
    if 2 * sum(map(bool, overlaps)) < len(captions) or all(len(lines) < 2 for lines in displayed_lines):
        return captions
    return [caption._replace(lines=caption.lines[count:]) for caption, count in zip(captions, overlaps, strict=True)]


def _remove_partial_cues(captions: list[Caption]) -> list[Caption]:
    """Remove the cues that the next cue extends, as in live captions that grow word by word."""
    texts = [" ".join(_MARKUP_TAG.sub("", " ".join(caption.lines)).split()) for caption in captions]
    is_partial = [following.startswith(f"{text} ") for text, following in zip(texts, [*texts[1:], ""], strict=True)]
    if 2 * sum(is_partial) < len(captions):
        return captions
    return [caption for caption, partial in zip(captions, is_partial, strict=True) if not partial]


def _split_caption(caption: Caption) -> Iterator[CaptionFragment]:
    webex = _WEBEX_NAME.fullmatch(caption.identifier)
    voice, starts_cue = webex[1] if webex else None, True
    for line in caption.lines:
        parts = _VOICE.split(line)
        # `parts` has the text before the first tag, then a name, a closing tag and a text for each tag.
        tagged = zip([voice, *parts[1::3]], [None, *parts[2::3]], parts[::3], strict=True)
        for name, closing_tag, text in tagged:
            voice = None if closing_tag else html.unescape(name or "").strip() or None
            fragment_text = html.unescape(_MARKUP_TAG.sub("", text)).strip()
            change_marker = _SPEAKER_CHANGE.match(fragment_text)
            if fragment_text := fragment_text[change_marker.end() :] if change_marker else fragment_text:
                yield CaptionFragment(fragment_text, voice, caption.times, starts_cue, bool(change_marker))
                starts_cue = False


def _assign_speakers(fragments: Sequence[CaptionFragment]) -> Iterator[Utterance]:
    if any(fragment.voice for fragment in fragments):
        yield from (
            Utterance(fragment.text, normalize_speaker(fragment.voice), fragment.times) for fragment in fragments
        )
        return
    labelled_lines = [
        split_label(fragment.text) for fragment in fragments if fragment.starts_cue or fragment.starts_turn
    ]
    # Subtitles label a cue only when the speaker changes. Meeting programs label every cue.
    if not (speakers := find_speakers(labelled_lines, may_have_headers=False)):
        uppercase_lines = [line for line in labelled_lines if line.label and line.label.isupper()]
        speakers = find_speakers(uppercase_lines, may_have_headers=False)
    is_every_cue_labelled = is_majority(label in speakers for label, _ in labelled_lines)
    speaker, previous_text = None, ""
    for fragment in fragments:
        label, text = split_label(fragment.text)
        if label in speakers:
            speaker = normalize_speaker(label)
        else:
            text, is_continuation = fragment.text, fragment.text[0].islower() and not is_closed(previous_text)
            if fragment.starts_turn or (fragment.starts_cue and is_every_cue_labelled and not is_continuation):
                speaker = None
        yield Utterance(text, speaker, fragment.times, fragment.starts_turn)
        previous_text = text

"""Progress reports. They go to the terminal, and as events to the listener of the running job."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from tqdm import tqdm

from ctrlkit.base.concurrency import emit_event, is_interleaved, pause_job
from ctrlkit.base.document import Sentence


class StageEvent(NamedTuple):
    """A step has started or advanced. `progress` is the completed fraction, or None if it is unknown."""

    stage: str
    progress: float | None = None


class SentencesEvent(NamedTuple):
    """The sentences that passed the veto checks and that the search now builds on. It may still backtrack."""

    sentences: tuple[Sentence, ...]


@contextmanager
def status(text: str) -> Iterator[None]:
    """Report the stage `text` while the block runs: as a transient line, if stderr is a terminal. "" reports none."""
    if text:
        emit_event(StageEvent(text))
    with tqdm(desc=text, bar_format="{desc}", leave=False, disable=None if text and not is_interleaved() else True):
        yield


@contextmanager
def track_progress(description: str, total: float | None) -> Iterator[Callable[[float], None]]:
    """Report a long step with a progress bar.

    Args:
        description: The name of the stage, such as "Transcribing".
        total: The amount of work, in any unit, or None if it is unknown.

    Yields:
        A function that takes the amount completed. Other jobs run during that call, and a cancelled job stops in it,
        so call it between model calls and outside torch's gradient-mode contexts.
    """
    bar_format = "{l_bar}{bar}| {elapsed}<{remaining}" if total else "{desc}: {elapsed}"
    with tqdm(desc=description, total=total, bar_format=bar_format, leave=False, disable=None) as bar:

        def set_completed(completed: float) -> None:
            bar.update(min(completed, total or completed) - bar.n)
            emit_event(StageEvent(description, round(min(completed / total, 1.0), 3) if total else None))
            pause_job()

        emit_event(StageEvent(description, 0.0 if total else None))
        yield set_completed

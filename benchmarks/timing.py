"""What the benchmarks share. Importing it turns the generation cache off, and leaves 8-bit weights on disk."""

import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable

from ctrlkit_plugins.directories import CACHE_VARIABLE, WEIGHTS_VARIABLE, get_weights_directory

os.environ |= {WEIGHTS_VARIABLE: str(get_weights_directory() or "off"), CACHE_VARIABLE: "off"}
# A process inherits its parent's peak memory, so the command gets a small parent.
_LAUNCHER = """
import resource, subprocess, sys, time
started = time.perf_counter()
status = subprocess.run(sys.argv[1:], capture_output=True).returncode
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, status)
"""


def time_call[Outcome](work: Callable[[], Outcome]) -> tuple[float, Outcome]:
    started = time.perf_counter()
    outcome = work()
    return time.perf_counter() - started, outcome


def get_peak_gigabytes(maxrss: int | None = None) -> float:
    """Peak resident memory, by default this process's."""
    maxrss = maxrss or resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return maxrss / (1e9 if sys.platform == "darwin" else 1e9 / 1024)


def time_command(*arguments: object) -> tuple[float, float, int]:
    """Seconds, peak gigabytes and exit status of one run of ctrl-run."""
    launch = [sys.executable, "-c", _LAUNCHER, sys.executable, "-m", "ctrlkit", *map(str, arguments)]
    seconds, maxrss, status = subprocess.check_output(launch, text=True).split()
    return float(seconds), get_peak_gigabytes(int(maxrss)), int(status)

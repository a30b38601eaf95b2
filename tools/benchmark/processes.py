"""Runs a process and measures its wall time and its peak anonymous memory. Needs Linux."""

import contextlib
import os
import re
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
_SECONDS_BETWEEN_SAMPLES = 0.02


class Failed(Exception):
    """A measurement gave no figures."""


class Stopped(Failed):
    """A process passed the limit of time or memory."""


class Run(NamedTuple):
    seconds: float
    megabytes: float
    stderr: str


def megabytes(status: str, name: str) -> float:
    """A line of a status file in /proc."""
    found = re.search(rf"{name}:\s*(\d+) kB", status)
    return int(found[1]) * 1024 / 1e6 if found else 0


def _anonymous(pid: int | str) -> float:
    """Of a process or its largest child. A sum would count the pages that they share after a fork many times."""
    try:
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        return max([megabytes(Path(f"/proc/{pid}/status").read_text(), "RssAnon"), *map(_anonymous, children)])
    except (FileNotFoundError, ProcessLookupError):
        return 0


def run(command: Sequence[object], timeout: float, stdout: Path | None = None, **environment: str) -> Run:
    memory_limit = 0.9 * megabytes(Path("/proc/meminfo").read_text(), "MemAvailable")
    peak, stopped, ended = 0.0, "", threading.Event()

    def kill() -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)

    def watch() -> None:
        nonlocal peak, stopped
        while not ended.wait(_SECONDS_BETWEEN_SAMPLES):
            peak = max(peak, _anonymous(process.pid))
            if peak > memory_limit or time.perf_counter() - start > timeout:
                stopped = f"stopped at {peak:,.0f} MB" if peak > memory_limit else f"stopped after {timeout:g} s"
                kill()

    os.sync()  # Otherwise this process may wait for what the last one wrote.
    with open(stdout or os.devnull, "wb") as output, tempfile.TemporaryFile("w+", errors="replace") as errors:
        words, variables = list(map(str, command)), os.environ | {"PYTHONPATH": str(ROOT)} | environment
        start = time.perf_counter()
        process = subprocess.Popen(words, stdout=output, stderr=errors, env=variables, process_group=0)
        threading.Thread(target=watch, daemon=True).start()
        try:
            status, seconds = process.wait(), time.perf_counter() - start
        finally:
            ended.set()
            kill()
        errors.seek(0)
        stderr = errors.read()
    if stopped:
        raise Stopped(stopped)
    if status:
        raise Failed(f"status {status}: {stderr.strip()[-1500:]}")
    return Run(seconds, peak, stderr)

"""Killing a writer, for the tests and the benchmark."""

import subprocess
import sys
import time
from pathlib import Path

from tests.workers import Writer

ROOT = Path(__file__).parent.parent


def start(job, location, name):
    command = [sys.executable, "-m", "tests.workers", job, str(location), str(name)]
    return subprocess.Popen(
        command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    )


def kill_writer(folder, name, delay):
    """SIGKILL a writer after `delay` seconds of writing or, with `None`, as it flushes an index.

    Returns the labels that it had acknowledged.
    """
    with start("forever", folder, name) as writer:
        try:
            acknowledged = [writer.stdout.readline().strip()]
            assert acknowledged[0], "the writer did not start"
            _wait_for_a_flush(folder) if delay is None else time.sleep(delay)
        finally:
            writer.kill()
        return acknowledged + [line.strip() for line in writer.stdout if line.endswith("\n")]


def lost(folder, acknowledged):
    """How many acknowledged turns, items and checkpoints the folder lacks or holds twice."""
    writer = Writer(folder)
    with writer.memory:
        return sum(
            len(set(acknowledged) - set(kind)) + len(kind) - len(set(kind))
            for kind in writer.labels()
        )


def _wait_for_a_flush(folder):
    def stamps():
        return {path: path.stat().st_mtime_ns for path in Path(folder).glob("*/header.bin")}

    before, deadline = stamps(), time.monotonic() + 60
    while all(before.get(path, stamp) == stamp for path, stamp in stamps().items()):
        assert time.monotonic() < deadline, "no index was flushed"
        before = stamps() | before

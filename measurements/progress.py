"""Progress bars with time left."""

import sys
from typing import Any, TextIO

from tqdm import tqdm

# A caller that captures stderr, as pytest does, points this at the real terminal.
stream: TextIO | None = None


def say(message: str) -> None:
    tqdm.write(f"\n{message}", file=stream or sys.stderr)


def progress(label: str, total: float, done: float = 0) -> "tqdm[Any]":
    """A bar that stays silent for short jobs and writes sparingly to a log."""
    file = stream or sys.stderr
    pause = 0.5 if file.isatty() else 30
    return tqdm(
        desc=label,
        total=total,
        initial=done,
        file=file,
        leave=False,
        delay=max(pause, 2),
        mininterval=pause,
        maxinterval=2 * pause,
        bar_format="{desc}: {percentage:3.0f}%|{bar:20}| {elapsed} spent, {remaining} left",
    )

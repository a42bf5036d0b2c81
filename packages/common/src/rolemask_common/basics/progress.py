"""Progress and time left, on standard error."""

import sys
from typing import NoReturn

from tqdm import tqdm

from rolemask_common.basics.errors import printable, write_or_drop


class _Patient:
    """Standard error, on which a reader that has gone ends no work."""

    def write(self, text: str) -> None:
        write_or_drop(text, sys.stderr)

    def __getattr__(self, name: str) -> object:
        return getattr(sys.stderr, name)


def progress(title: str, total: float, shown: bool = True) -> "tqdm[NoReturn]":
    """A bar that stays silent for short work, and writes rarely to a log file."""
    interactive = sys.stderr.isatty()
    return tqdm(
        desc=printable(title),
        file=_Patient(),
        total=total,
        disable=not shown,
        delay=1 if interactive else 10,
        mininterval=0.3 if interactive else 30,
        maxinterval=60,
        smoothing=0.05,
        bar_format="{desc} {percentage:3.0f}%|{bar:20}| {elapsed} gone, {remaining} left{postfix}"
        + ("" if interactive else "\n"),
    )


def human_size(size: float) -> str:
    unit, name = (1e9, "GB") if size >= 1e9 else (1e6, "MB") if size >= 1e5 else (1e3, "kB")
    return f"{size / unit:,.1f} {name}"


def human_time(seconds: float) -> str:
    if seconds >= 5400:
        return f"{seconds / 3600:,.1f} hours"
    return f"{seconds / 60:.0f} minutes" if seconds >= 90 else f"{max(seconds, 2):.0f} seconds"

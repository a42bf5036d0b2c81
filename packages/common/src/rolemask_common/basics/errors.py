"""Mistakes that a user can mend, and notes about things that they should know."""

import errno
import math
import os
import select
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import distributions
from typing import TextIO


class UserError(Exception):
    """A mistake in a file, an option or the environment. Commands print it and exit with 2."""


class ExportError(UserError):
    """A model that cannot be exported, or whose export does not agree with it."""


class Terminated(BaseException):
    """SIGTERM ended a run, which has left its checkpoint."""


class OutOfTimeError(Exception):
    """`trainer.max_time` ended a run, which has left its checkpoint."""


def distribution() -> str:
    """The name under which this code is installed."""
    return "rolemask" if any(distributions(name="rolemask")) else "rolemask-lite"


@contextmanager
def needing_training_libraries(what: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        if distribution() == "rolemask":
            raise
        raise UserError(
            f"{what} needs {error.name}, which rolemask-lite does not have. It only runs exports, "
            "such as label --model DIR. For the rest, install rolemask in its place: "
            "pip uninstall rolemask-lite, and then pip install . in a clone"
        ) from None


def require_positive(section: str, **values: float | None) -> None:
    for name, value in values.items():
        if value is not None and not 0 < value < math.inf:
            raise UserError(f"{section}.{name} must be above 0 and finite, not {value}")


def require_not_negative(section: str, **values: float) -> None:
    for name, value in values.items():
        if not 0 <= value < math.inf:
            raise UserError(f"{section}.{name} must be 0 or more and finite, not {value}")


def note(message: str) -> None:
    """Tell the user something on standard error, once however many ranks are running."""
    rank = os.environ.get("RANK") or os.environ.get("LOCAL_RANK") or os.environ.get("SLURM_PROCID")
    if rank in (None, "0"):
        show(message, sys.stderr)


def show(text: str, stream: TextIO | None = None) -> None:
    """Print for a person. If nobody reads any more, the work goes on."""
    write_or_drop(printable(text) + "\n", stream or sys.stdout)


def write_or_drop(text: str, stream: TextIO) -> None:
    try:
        print(text, end="", file=stream, flush=True)
    except BrokenPipeError:
        silence_if_closed(stream)


def silence_if_closed(stream: TextIO) -> bool:
    """Whether a stream is a pipe whose reader has gone. What it is given is then discarded."""
    watcher = select.poll()
    watcher.register(stream, 0)
    if closed := bool(watcher.poll(0)):
        _discard(stream)
    return closed


def flush_or_discard(stream: TextIO) -> None:
    """What does not fit now would fail again when Python ends, and change the exit status."""
    try:
        stream.flush()
    except OSError:
        _discard(stream)


def _discard(stream: TextIO) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def printable(text: str) -> str:
    """Spell out control characters, so that a user's text cannot steer the terminal."""
    return text.translate(_CONTROLS)


def excerpt(value: object, length: int = 60) -> str:
    """Quote a value in a message, however long it is."""
    text = repr(value)
    return text if len(text) <= length else text[:length] + "…"


_CONTROLS = {
    code: f"\\x{code:02x}" for code in (*range(32), *range(127, 160)) if chr(code) not in "\t\n"
}
# These turn the direction of what follows them.
_CONTROLS |= {code: f"\\u{code:04x}" for code in (*range(0x202A, 0x202F), *range(0x2066, 0x206A))}


def explain(error: BaseException, has_batch_tokens: bool = False) -> str | None:
    """One message for a failure that the user can mend, and None for a bug."""
    cause: BaseException | None = error
    while cause:
        if isinstance(cause, UserError):
            return str(cause)
        if isinstance(cause, OSError) and cause.errno:
            return f"{cause.filename}: {cause.strerror}" if cause.filename else cause.strerror
        cause = cause.__cause__ or cause.__context__
    # Libraries written in Rust or C++ pass these on as text.
    for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        if os.strerror(code) in str(error):
            return os.strerror(code)
    if is_out_of_memory(error):
        remedy = "Lower --data.batch_tokens" if has_batch_tokens else "Give less text at a time"
        return f"out of memory. {remedy}, or choose a smaller model"
    return None


def is_out_of_memory(error: BaseException) -> bool:
    """torch has an error of its own for a GPU, and only a message for a CPU."""
    is_torchs = type(error).__name__ == "OutOfMemoryError" or "can't allocate memory" in str(error)
    return is_torchs or isinstance(error, MemoryError)

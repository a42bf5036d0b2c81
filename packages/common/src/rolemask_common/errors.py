"""Mistakes that a user can mend, and notes about things that they should know."""

import errno
import os
import sys


class UserError(Exception):
    """A mistake in a file, an option or the environment. Commands print it and exit with 2."""


def require_positive(section: str, **values: float | None) -> None:
    for name, value in values.items():
        if value is not None and not value > 0:
            raise UserError(f"{section}.{name} must be above 0, not {value}")


def note(message: str) -> None:
    """Tell the user something on standard error, once however many ranks are running."""
    rank = os.environ.get("RANK") or os.environ.get("LOCAL_RANK") or os.environ.get("SLURM_PROCID")
    if rank in (None, "0"):
        print(printable(message), file=sys.stderr, flush=True)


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


def explain(error: BaseException) -> str | None:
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
    names = ("MemoryError", "OutOfMemoryError")
    if type(error).__name__ in names or "can't allocate memory" in str(error):
        return "out of memory. Lower --data.batch_tokens, or choose a smaller model"
    return None

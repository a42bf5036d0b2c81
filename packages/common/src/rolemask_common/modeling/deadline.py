"""A limit on the time of long work, which looks at it between its batches."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_deadline = ContextVar("deadline", default=math.inf)


class OutOfTime(BaseException):
    """Like Ctrl-C, it is no Exception, so that no library takes it for a failure of its own."""


@contextmanager
def within(seconds: float) -> Iterator[None]:
    """For this thread alone. A block that waits, as for a download, has to bound that itself."""
    token = _deadline.set(time.monotonic() + seconds)
    try:
        yield
    finally:
        _deadline.reset(token)


def check_time() -> None:
    if time.monotonic() >= _deadline.get():
        raise OutOfTime

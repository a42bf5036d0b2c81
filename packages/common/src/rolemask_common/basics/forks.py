"""Letting a process fork at any moment, as gunicorn and multiprocessing do.

A child has only the thread that forked. A lock that another thread held stays held there, in our
code or a library's, and a pool of threads has nobody in it.
"""

# Hooks that were registered earlier run later. So a fork takes logging's lock only after it has
# waited for the other threads, which may need that lock.
import logging  # noqa: F401
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cache


class _Gate:
    def __init__(self) -> None:
        self.entrance, self.left = threading.RLock(), threading.Condition()
        self.threads_inside: list[int] = []

    def close(self) -> None:
        self.entrance.acquire()
        with self.left:
            self.left.wait_for(lambda: set(self.threads_inside) <= {threading.get_ident()})

    def open(self) -> None:
        self.entrance.release()

    def open_in_child(self) -> None:
        self.entrance, self.left = threading.RLock(), threading.Condition()


_gate = _Gate()


@contextmanager
def delaying_forks() -> Iterator[None]:
    """Another thread's fork waits for the end of this block. Many threads may be in one at once."""
    thread = threading.get_ident()
    with nullcontext() if thread in _gate.threads_inside else _gate.entrance:
        _gate.threads_inside.append(thread)
    try:
        yield
    finally:
        with _gate.left:
            _gate.threads_inside.remove(thread)
            _gate.left.notify_all()


@cache
def in_each_child(action: Callable[[], object]) -> None:
    """From now on. It is done once there, however often it was asked for."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=action)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_gate.close, after_in_parent=_gate.open)
in_each_child(_gate.open_in_child)

"""Where a file or a folder lies until it is whole, and removing what a killed writer left."""

import re
import shutil
import socket
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

_NAME = re.compile(r"\.[0-9a-f]{32}\.partial")
_WRITER = "writer"
"""A file that names the writer's host, and is locked for as long as the writer lives."""
_DAY = 24 * 3600


@contextmanager
def scratch_beside(path: Path) -> Iterator[Path]:
    """A name for a file or a folder, which is gone after the block."""
    path.parent.mkdir(parents=True, exist_ok=True)
    remove_scratch(path.parent)
    holder = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        holder.mkdir()
        with (holder / _WRITER).open("wb", buffering=0) as writer:
            # Where there are no locks it stays empty, which proves nothing.
            if _take_lock(writer):
                writer.write(socket.gethostname().encode())
            yield holder / "new"
    finally:
        shutil.rmtree(holder, ignore_errors=True)


def remove_scratch(folder: Path) -> None:
    """What a killed process left. A living one's stays."""
    for path in folder.glob(".*.partial"):
        # It may be another user's, or be finished at this moment.
        with suppress(OSError):
            if _NAME.fullmatch(path.name) and not path.is_symlink() and _is_abandoned(path):
                shutil.rmtree(path) if path.is_dir() else path.unlink()


def _is_abandoned(path: Path) -> bool:
    """Another host's lock may not show here. There, and with no lock, a day's silence decides."""
    if (path / _WRITER).is_file():
        with (path / _WRITER).open("r+b") as writer:
            if host := writer.read():
                if not _take_lock(writer):
                    return False
                if host == socket.gethostname().encode():
                    return True
    return all(time.time() - part.lstat().st_mtime > _DAY for part in (path, *path.rglob("*")))


def _take_lock(file: BinaryIO) -> bool:
    try:
        import fcntl

        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (ImportError, OSError):
        return False
    return True

"""The files that plug-ins read. Python tells us of each file that it opens."""

import os
import sys
from collections.abc import Collection
from functools import cache
from pathlib import Path
from types import FrameType
from typing import Any

from rolemask_common.provenance import sources
from rolemask_common.storage.cache import cache_root, fingerprint

_NOT_THE_PLUG_INS_DOING = ("importlib._bootstrap", "_frozen_importlib", *sources.OWN_PACKAGES)

_read: dict[tuple[str, Path], str] = {}
"""For a module and a file, the hash that the file had when the module first opened it."""
_written: set[Path] = set()


@cache
def watch() -> None:
    sys.addaudithook(_on_event)


def note_read(module: str, file: str) -> None:
    path = Path(os.path.abspath(file))
    if (module, path) not in _read and os.path.isfile(path) and _is_the_users(path):
        _read[module, path] = fingerprint([path])


def read_by(modules: Collection[str]) -> dict[Path, str]:
    """A file that a plug-in writes, such as a log, is none of its inputs."""
    return {
        path: found
        for (module, path), found in list(_read.items())
        if module in modules and path not in _written
    }


def hash_now(path: Path) -> str | None:
    return fingerprint([path]) if path.is_file() else None


def outdated() -> set[str]:
    """The modules that have read a file which has changed since."""
    return {
        m for (m, path), found in _read.items() if path not in _written and hash_now(path) != found
    }


def forget(modules: Collection[str]) -> None:
    for key in [key for key in _read if key[0] in modules]:
        del _read[key]


def _is_the_users(path: Path) -> bool:
    is_source = any(path == s.path for own in sources.pinned.values() for s in own.values())
    apart = any(path.is_relative_to(folder) for folder in ("/proc", "/sys", cache_root()))
    return not (is_source or apart or sources.is_installed(path))


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "open" or isinstance(arguments[0], int) or not (module := _caller()):
        return
    file, _, flags = arguments
    if flags & (os.O_WRONLY | os.O_RDWR):
        _written.add(Path(os.path.abspath(os.fsdecode(file))))
    else:
        note_read(module, os.fsdecode(file))


def _caller() -> str | None:
    """The plug-in's module that is opening a file, itself or through a library."""
    frame: FrameType | None = sys._getframe(1).f_back
    while frame:
        module = str(frame.f_globals.get("__name__"))
        if module.startswith(_NOT_THE_PLUG_INS_DOING):
            return None
        if any(module in own for own in list(sources.pinned.values())):
            return module
        frame = frame.f_back
    return None

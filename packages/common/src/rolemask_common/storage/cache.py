"""The cache folder: where it is, what it holds, and clearing it."""

import os
import re
import shutil
from contextlib import suppress
from pathlib import Path

import platformdirs

from rolemask_common.basics.errors import UserError
from rolemask_common.storage.files import digest, file_digest, write_text

KINDS = ("downloads", "states", "scores", "pretrainings", "exports", "fingerprints")


def cache_root() -> Path:
    return Path(os.environ.get("ROLEMASK_CACHE") or platformdirs.user_cache_dir("rolemask"))


def folder_size(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def entries() -> dict[str, Path]:
    """Everything that can be cleared, by the name that `clear` takes."""
    root = cache_root()
    found = [path for kind in KINDS for path in sorted(root.glob(f"{kind}/*")) if path.is_dir()]
    return {path.relative_to(root).as_posix(): path for path in found}


def clear(name: str) -> int:
    """Remove one entry, one kind of entry, or `all`. Returns the bytes freed."""
    chosen = [path for key, path in entries().items() if name in ("all", key, path.parent.name)]
    if not chosen and name not in ("all", *KINDS):
        raise UserError(f"the cache has no entry {name!r}. Name one, all, or {', '.join(KINDS)}")
    freed = sum(map(folder_size, chosen))
    for path in chosen:
        shutil.rmtree(path)
    return freed


def fingerprint(paths: list[Path]) -> str:
    """A hash of these files' contents. Weights are large, so a file is read once per change."""
    hashes = []
    for path in sorted(paths):
        stat = path.stat()
        state = [str(path.resolve()), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns]
        memo = cache_root() / "fingerprints" / "files" / digest(state)
        hashes.append((path.name, _remembered(memo) or _remember(memo, file_digest(path))))
    return digest(hashes)


def _remembered(memo: Path) -> str | None:
    with suppress(OSError, UnicodeError):
        if re.fullmatch("[0-9a-f]{64}", text := memo.read_text()):
            return text
    return None


def _remember(memo: Path, text: str) -> str:
    # With a cache that cannot be written, the file is only read again next time.
    with suppress(OSError):
        write_text(memo, text)
    return text

"""Which code is running."""

import ast
import platform
import subprocess
from collections.abc import Iterable
from functools import cache
from importlib.metadata import version
from pathlib import Path

from rolemask_common.storage.files import digest

_LIBRARIES = ("rolemask", "torch", "lightning", "transformers", "tokenizers", "numpy")


def versions() -> dict[str, str]:
    """Python's and the libraries', and rolemask's commit if it runs from a clone."""
    found = {"python": platform.python_version()} | {name: version(name) for name in _LIBRARIES}
    return found | ({"commit": name} if (name := commit()) else {})


@cache
def commit() -> str | None:
    """It ends in `+changed` if the packages' source is not as it was committed."""
    source = Path(__file__).resolve()

    def git(*arguments: str) -> str:
        command = ["git", "--no-optional-locks", "-C", str(source.parent), *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()

    try:
        # An installed copy may lie inside a clone of some other project, which does not track it.
        git("ls-files", "--error-unmatch", source.name)
        changed = git("status", "--porcelain", "--", ":/packages")
        return git("rev-parse", "--short=7", "HEAD") + ("+changed" if changed else "")
    except (OSError, subprocess.CalledProcessError):
        return None


def code_hash(files: Iterable[Path]) -> str:
    """A hash of these modules that their comments and layout do not change."""
    return digest([ast.dump(ast.parse(file.read_bytes())) for file in files])

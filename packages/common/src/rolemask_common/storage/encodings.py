"""Which encoding each of a command's files has. The user names it, and none is guessed."""

import codecs
import os
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from rolemask_common.basics.errors import UserError
from rolemask_common.storage import files
from rolemask_common.storage.files import StrPath

_ENTRY = re.compile(r"(?:(.+?)=)??([^=,]+)(?:,|$)")
_ADVICE = re.compile(r"(?:Name its encoding with --encoding, such as |--encoding )([\w-]+)(?=\)?$)")


def encoding_of(path: StrPath, named: str) -> str:
    """`named` has an encoding for all files, or FILE=ENCODING, or several of these with commas."""
    entries = dict(_ENTRY.findall(named))
    general = entries.pop("", "utf-8")
    if own := [file for file in entries if _is_file(file, path)]:
        return entries[max(own, key=len)]
    _refuse_garbling(path, general)
    return general


def require_among(named: str, paths: Sequence[StrPath]) -> None:
    """A mistyped FILE would leave the real one with the encoding of the others."""
    for file, encoding in _ENTRY.findall(named):
        if file and not any(_is_file(file, path) for path in paths):
            raise UserError(f"{_option(file, encoding)}: that is none of the files to read")


def _is_file(named: str, path: StrPath) -> bool:
    if os.path.exists(named) and os.path.exists(path):
        return os.path.samefile(named, path)
    # A run stores whole paths, and may be read again from another folder.
    ending = tuple(part for part in Path(named).parts if part != "..")
    return Path(path).parts[-len(ending) :] == ending


def _refuse_garbling(path: StrPath, encoding: str) -> None:
    """Windows' encodings accept nearly any bytes, and would turn a UTF-8 é into Ã©."""
    with suppress(LookupError):
        if codecs.lookup(encoding).name.startswith("utf-") or not os.path.isfile(path):
            return
        first = None
        for number, line in files.unchecked_lines(path, "utf-8", files.MAX_DOCUMENT):
            if files.line_fault(line, "utf-8", files.MAX_DOCUMENT):
                return
            first = first or (None if line.isascii() else number)
        if first:
            raise UserError(
                f"{files.location(path, first)}: the file is valid UTF-8, which {encoding} would "
                f"garble. Add {_option(path, 'utf-8')}, or {_option(path, encoding)} if it "
                "really is that"
            )


@contextmanager
def advising_for_one_file(path: StrPath) -> Iterator[None]:
    """Where a command has other files, advice on an encoding must leave those as they are."""

    def narrowed(advice: re.Match[str]) -> str:
        if advice[0].startswith("--"):
            return _option(path, advice[1])
        western = " if Excel saved it in Japanese, or with cp1252 for a Western language"
        return (
            f"Name its encoding with {_option(path, advice[1])}{western * (advice[1] == 'cp932')}"
        )

    try:
        yield
    except UserError as error:
        if str(path) != "-":
            error.args = (_ADVICE.sub(narrowed, str(error)),)
        raise


def _option(path: StrPath, encoding: str) -> str:
    return f"--encoding {shlex.quote(f'{path}={encoding}')}"

"""Reading text and JSON as people save them, and writing files whole or not at all."""

import codecs
import gzip
import hashlib
import io
import json
import os
import re
import shutil
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

from rolemask_common.basics.errors import UserError
from rolemask_common.storage.scratch import scratch_beside as scratch_beside

MAX_LINE = 1_000_000
MAX_DOCUMENT = 250_000_000
MAX_NESTING = 100

_UNDECODED = re.compile("[\ud800-\udfff\0]")
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
_OTHER_KINDS = {
    b"PK\3\4": "a spreadsheet or a zip archive. Only a table of texts may be an .xlsx file",
    b"\xd0\xcf\x11\xe0": "an old or locked Excel file. Save it as .xlsx or CSV, with no password",
    b"\x1f\x8b": "gzip data. It is read if its name ends in .gz",
    b"%PDF-": "a PDF. Save its text first",
}

StrPath = str | os.PathLike[str]


def source_name(path: StrPath) -> str:
    return "standard input" if str(path) == "-" else str(path)


def location(path: StrPath, line: int) -> str:
    """A file and a line, as every message names it."""
    return f"{source_name(path)}, line {line}"


def short_origin(origin: str) -> str:
    """A `location` without the file's folder."""
    return Path(origin).name


def read_lines(
    path: StrPath, encoding: str = "utf-8", limit: int = MAX_LINE
) -> Iterator[tuple[int, str]]:
    """Stream (number, line) from a file or `-`, without line ends or byte-order marks."""
    for number, line in unchecked_lines(path, encoding, limit):
        if fault := line_fault(line, encoding, limit):
            raise UserError(f"{location(path, number)}: {fault}")
        yield number, line


def unchecked_lines(path: StrPath, encoding: str, limit: int) -> Iterator[tuple[int, str]]:
    """The same with the bad lines left in, for a caller that asks `line_fault` about each."""
    number, packed = 0, str(path).lower().endswith(".gz")
    try:
        source = sys.stdin.fileno() if str(path) == "-" else path
        with open(source, "rb", closefd=str(path) != "-") as raw:
            if packed and raw.seekable():
                _refuse_too_large(raw, path, encoding)
            binary = gzip.GzipFile(fileobj=raw) if packed else raw
            _refuse_other_kinds(binary.peek(8), path, encoding)
            # Escaping bad bytes, instead of failing on them, lets the message name their line.
            file = io.TextIOWrapper(binary, encoding, errors="surrogateescape")
            goes_on = False
            while line := file.readline(limit + 2):
                if not goes_on:
                    number += 1
                    yield number, line.removesuffix("\n").removeprefix("\ufeff")
                goes_on = not line.endswith("\n")
    except UnicodeError as error:
        raise UserError(f"{location(path, number + 1)}: {_not_in(encoding)}") from error
    except LookupError as error:
        raise UserError(f"--encoding {encoding}: no such text encoding") from error
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise UserError(f"{path}: not a gzip file, or a damaged one ({error})") from None
    except OSError as error:
        raise UserError(f"{source_name(path)}: {error.strerror}") from error


def _refuse_too_large(packed: BinaryIO, path: StrPath, encoding: str) -> None:
    """Unpacking alone is quick. Any damage is left for the reader to meet, at its line."""
    text, size = io.TextIOWrapper(gzip.GzipFile(fileobj=packed), encoding, "replace"), 0
    with suppress(gzip.BadGzipFile, EOFError, zlib.error, UnicodeError):
        while size <= MAX_DOCUMENT and (part := text.read(2**20)):
            size += len(part)
    if size > MAX_DOCUMENT:
        raise UserError(f"{path}: over {MAX_DOCUMENT:,} characters. Unpack it first")
    packed.seek(0)


def line_fault(line: str, encoding: str, limit: int) -> str | None:
    if len(line) > limit:
        return f"longer than {limit:,} characters"
    if "\0" in line:
        return "it holds a NUL character, as binary files and UTF-16 do (--encoding utf-16-le)"
    return _not_in(encoding) if _UNDECODED.search(line) else None


def _not_in(encoding: str) -> str:
    other = "cp932" if codecs.lookup(encoding).name.startswith("utf-8") else "utf-8"
    return f"the text is not {encoding}. Name its encoding with --encoding, such as {other}"


def _refuse_other_kinds(opening: bytes, path: StrPath, encoding: str) -> None:
    """Nothing is guessed: a file's first bytes only give the message its cause."""
    for signature, kind in _OTHER_KINDS.items():
        if opening.startswith(signature):
            raise UserError(f"{source_name(path)}: not a text file, but {kind}")
    marked = next((name for mark, name in _MARKS.items() if opening.startswith(mark)), None)
    if marked and not codecs.lookup(encoding).name.startswith(marked):
        raise UserError(
            f"{source_name(path)}: the text is {marked.upper()}. Read it with --encoding {marked}"
        )


def within_limit(line: tuple[int, str], path: StrPath, limit: int = MAX_LINE) -> tuple[int, str]:
    if len(line[1]) > limit:
        raise UserError(f"{location(path, line[0])}: longer than {limit:,} characters")
    return line


def from_first_filled(
    path: StrPath, encoding: str = "utf-8", limit: int = MAX_LINE
) -> tuple[tuple[int, str], Iterator[tuple[int, str]]]:
    """The first line that is not blank, and the stream from that line on.

    It is read at once, so that a missing or empty file is seen before a model loads.
    """
    stream = read_lines(path, encoding, limit)
    if (first := next((line for line in stream if line[1].strip()), None)) is None:
        raise UserError(f"{source_name(path)}: the file is empty")
    return first, chain([first], stream)


def read_text(path: StrPath, encoding: str = "utf-8") -> str:
    return join_lines(read_lines(path, encoding, MAX_DOCUMENT), path)


def join_lines(lines: Iterable[tuple[int, str]], path: StrPath) -> str:
    """Gather a document that has to be parsed whole, up to the limit on its size."""
    text = io.StringIO()
    for _, line in lines:
        text.write(line + "\n")
        if text.tell() > MAX_DOCUMENT:
            raise UserError(f"{source_name(path)}: longer than {MAX_DOCUMENT:,} characters")
    return text.getvalue()


def parse_json(text: str, path: StrPath, line: int = 1) -> Any:
    """Parse JSON that starts on `line` of `path`."""
    too_deep = f"{location(path, line)}: JSON nested more than {MAX_NESTING} levels deep"
    try:
        value = json.loads(text, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        where = location(path, line + error.lineno - 1)
        raise UserError(f"{where}: broken JSON at column {error.colno}: {error.msg}") from error
    except RecursionError as error:
        raise UserError(too_deep) from error
    except ValueError as error:
        raise UserError(f"{location(path, line)}: broken JSON: {error}") from error
    level = [value]
    for _ in range(MAX_NESTING + 1):
        if "\\u" in text and any(isinstance(v, str) and _UNDECODED.search(v) for v in level):
            raise UserError(
                f"{location(path, line)}: a \\u escape stands for NUL or half a character"
            )
        nested = [
            v.values() if isinstance(v, dict) else v for v in level if type(v) in (dict, list)
        ]
        if not nested:
            return value
        level = [item for items in nested for item in items]
    raise UserError(too_deep)


def refuse_one_object(
    first: tuple[int, str], lines: Iterable[tuple[int, str]], path: StrPath
) -> None:
    """An object whose first line ends in an open bracket is no line of JSON Lines."""
    if re.fullmatch(r'\s*\{(\s*".*[\[{])?\s*', first[1]):
        parse_json(join_lines(lines, path), path, first[0])
        raise UserError(
            f"{location(path, first[0])}: this is one JSON object, where an array of objects "
            "is needed, or JSON Lines with an object on each line"
        )


def json_array(text: str, path: StrPath, line: int) -> Iterator[tuple[object, int]]:
    """A JSON array's items, each with the line that it starts on."""
    items = parse_json(text, path, line)
    decoder, gap = json.JSONDecoder(), re.compile(r"[\s,]*")
    counted, position = 0, text.index("[") + 1
    for item in items:
        start = gap.match(text, position).end()  # type: ignore[union-attr]
        line, counted = line + text.count("\n", counted, start), start
        yield item, line
        position = decoder.raw_decode(text, start)[1]


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        raise ValueError("an object has the same key twice")
    return fields


def json_lines(lines: Iterable[tuple[int, str]], path: StrPath) -> Iterator[tuple[object, str]]:
    """(value, its location) for each line that is not blank."""
    return ((parse_json(line, path, n), location(path, n)) for n, line in lines if line.strip())


def read_json(path: StrPath) -> Any:
    return parse_json(read_text(path), path)


def json_line(value: object) -> str:
    line = json.dumps(value, ensure_ascii=False)
    # These are legal in JSON, but terminals and many line splitters act on them.
    return re.sub(
        "[\x7f-\x9f\u2028-\u202e\u2066-\u2069]", lambda match: f"\\u{ord(match[0]):04x}", line
    )


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Give a scratch path for a file, which becomes `path` if the block ends well."""
    with scratch_beside(path) as scratch:
        yield scratch
        scratch.replace(path)


def link_or_copy(source: StrPath, target: StrPath) -> None:
    """Weights are large, and are never changed in place. So they take room once, where they can."""
    if str(source).endswith(".safetensors"):
        with suppress(OSError):
            return os.link(source, target)
    shutil.copy(source, target)


def write_text(path: Path, text: str, encoding: str = "utf-8") -> None:
    with atomic_write(path) as scratch:
        scratch.write_text(text, encoding=encoding, newline="")


def write_json(path: Path, value: object) -> None:
    write_text(path, json.dumps(value, ensure_ascii=False, indent=1) + "\n")


def write_json_lines(path: Path, values: Iterable[object]) -> None:
    write_text(path, "".join(json_line(value) + "\n" for value in values))


def refuse_lfs_pointer(path: Path) -> None:
    small = path.is_file() and path.stat().st_size < 1024
    if small and path.read_bytes().startswith(b"version https://git-lfs"):
        raise UserError(f"{path}: a Git LFS pointer, not the file itself. Run git lfs pull")


def digest(value: object) -> str:
    """A stable fingerprint of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()

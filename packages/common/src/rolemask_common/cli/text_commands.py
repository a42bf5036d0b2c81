"""What the commands that read texts share: their options, and one answer for each row."""

import argparse
import os
import queue
import sys
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Generic, TypeVar, get_args

from rolemask_common.basics.errors import UserError, note
from rolemask_common.cli.commands import Parser
from rolemask_common.modeling.batching import in_chunks
from rolemask_common.storage import tables
from rolemask_common.storage.columns import Dialect, Quoting
from rolemask_common.storage.files import MAX_LINE
from rolemask_common.storage.tables import InputText

ResultT = TypeVar("ResultT")

_READ_AHEAD = 2000


class _JoinedByCommas(argparse.Action):
    def __call__(
        self, parser: object, options: argparse.Namespace, value: object, flag: object = None
    ) -> None:
        earlier = getattr(options, self.dest)
        setattr(options, self.dest, value if earlier == self.default else f"{earlier},{value}")


def add_table_options(parser: Parser) -> None:
    parser.add_argument(
        "--encoding",
        action=_JoinedByCommas,
        default="utf-8",
        metavar="[FILE=]NAME",
        help="the encoding of all files or of one, such as next.csv=cp932; may be repeated",
    )
    parser.add_argument("--no-header", action="store_true", help="columns are numbered from 1")
    parser.add_argument(
        "--quoting", choices=get_args(Quoting), help="with none, quotes are ordinary characters"
    )


def add_text_options(parser: Parser, keeps_columns: bool = True) -> None:
    parser.add_argument("file", metavar="FILE", help="one text a line, a table, JSON Lines, or -")
    parser.add_argument("--text-column", help="read FILE as a table, and use this column")
    if keeps_columns:
        parser.add_argument(
            "--keep-columns",
            nargs="+",
            default=[],
            metavar="NAME",
            help="copy these columns into each result",
        )
    parser.add_argument(
        "--on-error",
        choices=("stop", "skip"),
        default="stop",
        help="with skip, a bad row gives a result with error, and the exit status is 1",
    )
    add_table_options(parser)


def dialect_of(options: argparse.Namespace) -> Dialect:
    return Dialect(options.encoding, not options.no_header, options.quoting)


def open_texts(
    options: argparse.Namespace,
    fields: Collection[str],
    limit: int = MAX_LINE,
    also: Sequence[str] = (),
) -> Iterator[InputText]:
    """`fields` are the names that a result has of its own. The columns `also` are read too."""
    keep = options.keep_columns
    if taken := [name for name in keep if name in (*fields, "error") and name != "text"]:
        raise UserError(f"--keep-columns {taken[0]}: a result has a field of that name already")
    if "text" in keep and (options.text_column or "text").lower() != "text":
        raise UserError("--keep-columns text: a result has a field of that name already")
    columns = list(dict.fromkeys([*keep, *also]))
    return tables.read_texts(options.file, options.text_column, dialect_of(options), columns, limit)


class AnsweredRows(Generic[ResultT]):
    """Each row with the model's result for it, in order. A skipped row has None, and its error."""

    def __init__(
        self,
        options: argparse.Namespace,
        texts: Iterator[InputText],
        model: Callable[[list[InputText]], Sequence[ResultT | UserError]],
        characters: int | None,
        result_size: int = 1,
    ) -> None:
        """A chunk has about so many `characters`, among which each result counts `result_size`.

        With None, all the texts are one chunk.
        """
        cut = in_chunks if os.path.isfile(options.file) or not characters else _as_they_come
        self._chunks = cut(
            texts, lambda text: len(text.text) + result_size, characters or sys.maxsize
        )
        self._model, self._skip = model, options.on_error == "skip"
        self.skipped = 0

    def __iter__(self) -> Iterator[tuple[InputText, ResultT | None]]:
        for chunk in self._chunks:
            results = iter(self._model([text for text in chunk if not text.error]))
            for text in chunk:
                result = UserError(text.error) if text.error else next(results)
                if not isinstance(result, UserError):
                    yield text, result
                elif self._skip:
                    self.skipped += 1
                    note(f"Skipped {result}")
                    yield text._replace(error=str(result)), None
                else:
                    raise result

    @property
    def status(self) -> int:
        return 1 if self.skipped else 0


def error_result(text: InputText) -> dict[str, object]:
    return {**text.kept, "line": text.line, "error": text.error}


def _as_they_come(
    texts: Iterable[InputText], cost: Callable[[InputText], int], budget: int
) -> Iterator[list[InputText]]:
    """Chunks of what has arrived, so that a pipe's line is answered without the next one."""
    arrived: queue.Queue[InputText | Exception | None] = queue.Queue(_READ_AHEAD)

    def read() -> None:
        try:
            for text in texts:
                arrived.put(text)
            arrived.put(None)
        except Exception as error:
            arrived.put(error)

    threading.Thread(target=read, daemon=True).start()
    chunk, spent = [], 0
    while isinstance(item := arrived.get(), InputText):
        chunk.append(item)
        spent += cost(item)
        if spent >= budget or arrived.empty():
            yield chunk
            chunk, spent = [], 0
    if chunk:
        yield chunk
    if item:
        raise item

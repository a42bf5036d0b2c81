"""The label command."""

import argparse
import sys
from collections.abc import Iterator
from itertools import chain

from rolemask_common.basics.errors import UserError, note, printable
from rolemask_common.cli.text_commands import AnsweredRows, error_result, open_texts
from rolemask_common.storage.files import json_line
from rolemask_common.storage.result_table import result_table
from rolemask_common.storage.spreadsheets import csv_lines
from rolemask_common.storage.tables import InputText
from srl_decoder.corpus.readers import read_records, with_predicates
from srl_decoder.corpus.records import Record
from srl_decoder.events.table import COLUMNS, event_row

# Each of a line's records repeats the line, so the output grows with the square of its length.
MAX_LINE = 50_000

_FIELDS = {"predicate", "arguments", "frame", "frame_name", "kind", "line", "sentence", "lemma"}
_FIELDS |= {"negated", "voice", "tense", "normal_form", "modality", "omitted", "frame_confidence"}


def label(options: argparse.Namespace) -> int:
    given: list[Record] = []
    if options.given_predicates:
        given = with_predicates(read_records(options.file, options.encoding))
        texts = _as_texts(given, options)
    else:
        texts = open_texts(options, _FIELDS, MAX_LINE)

    from srl_decoder.inference import display
    from srl_decoder.inference.labeller import CHUNK_CHARACTERS, Labeller
    from srl_decoder.inference.reading import Request

    def request(text: InputText) -> Request:
        own = given[text.line - 1].predicate if given else None
        return Request(text.text, text.origin, text.line, [own] if own else None, text.kept)

    names = ("backbone", "device", "roles", "int8", "omitted")
    labeller = Labeller.load(options.model, **{name: getattr(options, name) for name in names})
    answers = AnsweredRows(
        options, texts, lambda some: labeller.answer(list(map(request, some))), CHUNK_CHARACTERS
    )
    if options.format == "csv":
        _print_events(answers)
        return answers.status
    page: list[list[Record]] = []
    skipped: list[str] = []
    for text, found in answers:
        records = found or [Record(text.text, None, line=text.line)]
        if options.format == "html":
            skipped.append(text.error) if text.error else page.append(records)
        elif options.format == "text":
            print(printable(text.error) if text.error else display.as_text(records), flush=True)
        elif text.error:
            print(json_line(error_result(text)), flush=True)
        else:
            print(*(json_line(text.kept | r.to_json()) for r in records), sep="\n", flush=True)
    if options.format == "html":
        print(display.as_html(page, skipped), end="")
    return answers.status


def _print_events(answers: AnsweredRows[list[Record]]) -> None:
    eventless = []
    with result_table(COLUMNS[1:]) as table:
        try:
            for text, records in answers:
                own = {"line": text.line, **text.kept}
                for record in records or []:
                    table.add(own, {k: v for k, v in event_row(record).items() if k != "line"})
                if text.error:
                    table.add(own, {"error": text.error})
                elif not records:
                    eventless.append(text.origin)
        finally:
            # A mistake must not cost the rows before it.
            rows = iter(table)
            for line in csv_lines(chain([next(rows, COLUMNS)], rows)):
                print(printable(line) if sys.stdout.isatty() else line)
    if eventless:
        note(f"{len(eventless):,} texts have no event, and so no row. The first: {eventless[0]}")


def _as_texts(records: list[Record], options: argparse.Namespace) -> Iterator[InputText]:
    """A record's `line` is then its number."""
    if options.text_column or options.keep_columns or options.no_header:
        raise UserError("--given-predicates reads records, which have no columns to name")
    return (
        InputText(
            record.text,
            number,
            record.origin,
            ({"id": record.id} if record.id else {}) | dict(record.extra),
        )
        for number, record in enumerate(records, 1)
    )

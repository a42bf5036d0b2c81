"""The commands that label a file: label and summarise."""

import argparse
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from rolemask_common.basics.errors import UserError, note, printable
from rolemask_common.cli.text_commands import AnsweredRows, error_result, open_texts
from rolemask_common.storage.files import json_line
from rolemask_common.storage.result_table import as_cell, joined_header
from rolemask_common.storage.spreadsheets import csv_lines
from rolemask_common.storage.tables import InputText
from srl_decoder.corpus.readers import read_records, with_predicates
from srl_decoder.corpus.records import Record
from srl_decoder.events.table import COLUMNS, event_row

# Each of a line's records repeats the line, so the output grows with the square of its length.
MAX_LINE = 50_000
MAX_GROUPS = 8

_FIELDS = {"predicate", "arguments", "frame", "frame_name", "kind", "line", "sentence", "lemma"}
_FIELDS |= {"negated", "voice", "tense", "normal_form", "modality", "omitted", "frame_confidence"}


def label(options: argparse.Namespace) -> int:
    given: list[Record] = []
    if options.given_predicates:
        given = with_predicates(read_records(options.file, options.encoding))
        rows = _as_texts(given, options)
        texts, columns = iter(rows), [name for row in rows for name in row.kept]
    else:
        columns = options.keep_columns = [*options.keep_columns, *_turn_columns(options)]
        texts = open_texts(options, _FIELDS, MAX_LINE)

    from srl_decoder.inference import display

    answers = _answers(options, texts, given)
    if options.format == "csv":
        _print_events(answers, list(dict.fromkeys(columns)), options.on_error == "skip")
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


def summarise(options: argparse.Namespace) -> int:
    also = [*filter(None, [options.by]), *_turn_columns(options)]
    texts = open_texts(options, (), MAX_LINE, also)

    from srl_decoder.events.summary import Summary
    from srl_decoder.inference import summary_forms
    from srl_decoder.inference.conversations import cell

    summary, answers = Summary(), _answers(options, _in_few_groups(texts, options.by))
    for text, records in answers:
        if records is not None:
            summary.add(records, _group(text, options.by))
            if _turn_columns(options):
                summary.add_tasks(records, cell(text, options.conversation_column))
    if options.format == "html":
        name = "the texts" if options.file == "-" else Path(options.file).name
        print(summary_forms.as_page(summary, f"What is said in {name}"))
    elif options.format == "csv":
        _print_rows(summary_forms.as_table(summary))
    else:
        print(printable("\n".join(summary_forms.as_lines(summary))))
    return answers.status


def _group(text: InputText, column: str | None) -> str:
    return (as_cell(text.kept[column]).strip() or "(blank)") if column else ""


def _in_few_groups(texts: Iterator[InputText], column: str | None) -> Iterator[InputText]:
    groups = set()
    for text in texts:
        groups |= set() if text.error else {_group(text, column)}
        if len(groups) > MAX_GROUPS:
            raise UserError(f"--by {column}: at most {MAX_GROUPS} groups fit side by side")
        yield text


def _turn_columns(options: argparse.Namespace) -> list[str]:
    return list(filter(None, (options.conversation_column, options.speaker_column)))


def _answers(
    options: argparse.Namespace, texts: Iterator[InputText], given: Sequence[Record] = ()
) -> AnsweredRows[list[Record]]:
    from srl_decoder.inference.conversations import as_turns
    from srl_decoder.inference.labeller import CHUNK_CHARACTERS, Labeller
    from srl_decoder.inference.reading import Request

    turns = {}
    if _turn_columns(options):
        # Who is spoken to is known only once every speaker is.
        texts = iter(rows := list(texts))
        turns = as_turns(rows, options.speaker_column, options.conversation_column)

    def request(text: InputText) -> Request:
        own = given[text.line - 1].predicate if given else None
        alone = Request(text.text, text.origin, text.line, [own] if own else None, text.kept)
        return turns.get(text.line, alone)

    names = ("backbone", "device", "roles", "int8", "omitted")
    labeller = Labeller.load(options.model, **{name: getattr(options, name) for name in names})
    return AnsweredRows(
        options, texts, lambda some: labeller.answer(list(map(request, some))), CHUNK_CHARACTERS
    )


def _print_events(answers: AnsweredRows[list[Record]], kept: list[str], skips: bool) -> None:
    own, ours = list(dict.fromkeys(["line", *kept])), [*COLUMNS[1:], *["error"] * skips]
    header: list[list[object]] = [[*joined_header(own, ours)]]
    eventless, first = 0, ""
    for text, records in answers:
        cells = [as_cell(({"line": text.line} | text.kept).get(name)) for name in own]
        events = [{"error": text.error}] if text.error else map(event_row, records or [])
        _print_rows([*header, *([*cells, *map(event.get, ours)] for event in events)])
        header = []
        if records == []:
            eventless, first = eventless + 1, first or text.origin
    if eventless:
        note(f"{eventless:,} texts have no event, and so no row. The first: {first}")


def _print_rows(rows: Iterable[list[object]]) -> None:
    for line in csv_lines(rows):
        print(printable(line) if sys.stdout.isatty() else line)
    sys.stdout.flush()


def _as_texts(records: list[Record], options: argparse.Namespace) -> list[InputText]:
    """A record's `line` is then its number."""
    if options.text_column or options.keep_columns or options.no_header or _turn_columns(options):
        raise UserError("--given-predicates reads records, which have no columns to name")
    return [
        InputText(
            record.text,
            number,
            record.origin,
            ({"id": record.id} if record.id else {}) | dict(record.extra),
        )
        for number, record in enumerate(records, 1)
    ]

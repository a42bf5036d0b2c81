"""The commands that label a file: label and summarise."""

import argparse
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from rolemask_common.basics.errors import UserError, note, printable
from rolemask_common.cli.text_commands import AnsweredRows, error_result, open_texts
from rolemask_common.storage import ownership
from rolemask_common.storage.files import json_line
from rolemask_common.storage.result_table import as_cell, joined_header
from rolemask_common.storage.spreadsheets import print_csv
from rolemask_common.storage.tables import InputText
from srl_decoder.corpus.readers import read_records, with_predicates
from srl_decoder.corpus.records import Record
from srl_decoder.events.conventions import roles_of
from srl_decoder.events.table import COLUMNS, event_row, own_columns
from srl_decoder.inference.workbook import TextsEvents, write_events

# Each of a line's records repeats the line, so the output grows with the square of its length.
MAX_LINE = 50_000
MAX_GROUPS = 8

_FIELDS = {"predicate", "arguments", "frame", "frame_name", "kind", "line", "sentence", "lemma"}
_FIELDS |= {"negated", "voice", "tense", "normal_form", "modality", "omitted", "frame_confidence"}


def label(options: argparse.Namespace) -> int:
    if options.output:
        _claim_workbook(options.output, options.format)
    given: list[Record] = []
    if options.given_predicates:
        given = with_predicates(read_records(options.file, options.encoding))
        rows = _as_texts(given, options)
        texts, columns = iter(rows), [name for row in rows for name in row.kept]
    else:
        columns = options.keep_columns = [*options.keep_columns, *_turn_columns(options)]
        texts = open_texts(options, _FIELDS, MAX_LINE)

    with _answers(options, texts, given) as (answers, own_roles):
        kept = list(dict.fromkeys(["line", *columns]))
        last = [*own_columns(own_roles), *["error"] * (options.on_error == "skip")]
        if options.output:
            write_events(options.output, _events(answers, kept), kept, last)
        elif options.format == "csv":
            _print_events(_events(answers, kept), kept, [*COLUMNS[1:], *last])
        else:
            _print_records(answers, options.format)
    return answers.status


def _claim_workbook(path: Path, form: str | None) -> None:
    """One that exists may hold a person's corrections."""
    if path.suffix.lower() != ".xlsx":
        raise UserError(f"--output {path}: name an .xlsx file. The other formats are printed")
    if form not in (None, "csv"):
        raise UserError(f"--output writes the event table as a workbook. Leave out --format {form}")
    ownership.claim(path.parent, [path.name], is_ours=False)


def _print_records(answers: AnsweredRows[list[Record]], form: str | None) -> None:
    from srl_decoder.inference import display

    page: list[list[Record]] = []
    skipped: list[str] = []
    for text, found in answers:
        records = found or [Record(text.text, None, line=text.line)]
        if form == "html":
            skipped.append(text.error) if text.error else page.append(records)
        elif form == "text":
            print(printable(text.error) if text.error else display.as_text(records), flush=True)
        elif text.error:
            print(json_line(error_result(text)), flush=True)
        else:
            print(*(json_line(text.kept | r.to_json()) for r in records), sep="\n", flush=True)
    if form == "html":
        print(display.as_html(page, skipped), end="")


def summarise(options: argparse.Namespace) -> int:
    also = [*filter(None, [options.by]), *_turn_columns(options)]
    texts = open_texts(options, (), MAX_LINE, also)

    from srl_decoder.events.summary import Summary
    from srl_decoder.inference import summary_forms
    from srl_decoder.inference.conversations import cell

    summary = Summary()
    with _answers(options, _in_few_groups(texts, options.by)) as (answers, _):
        for text, records in answers:
            if records is not None:
                summary.add(records, _group(text, options.by))
                if _turn_columns(options):
                    summary.add_tasks(records, cell(text, options.conversation_column))
    if options.format == "html":
        name = "the texts" if options.file == "-" else Path(options.file).name
        print(summary_forms.as_page(summary, f"What is said in {name}"))
    elif options.format == "csv":
        print_csv(summary_forms.as_table(summary))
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


@contextmanager
def _answers(
    options: argparse.Namespace, texts: Iterator[InputText], given: Sequence[Record] = ()
) -> Iterator[tuple[AnsweredRows[list[Record]], set[str]]]:
    """Each text with its records, and every role that those can have."""
    from srl_decoder.inference import jobs
    from srl_decoder.inference.conversations import as_turns
    from srl_decoder.inference.labeller import CHUNK_CHARACTERS, Labeller
    from srl_decoder.inference.opening import open_labeller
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

    count = jobs.share_cpus(options.jobs, options.device)
    device = "cpu" if options.jobs > 1 else options.device
    parts = open_labeller(options.model, options.backbone, device, options.int8, options.omitted)
    labeller, roles = Labeller(parts, options.roles), parts.roles | roles_of(parts.conventions)

    def answer(some: list[InputText]) -> list[list[Record] | UserError]:
        return labeller.answer(list(map(request, some)))

    if count == 1:
        yield AnsweredRows(options, texts, answer, CHUNK_CHARACTERS), roles
        return
    with jobs.workers(labeller, count) as pool:
        yield jobs.AnsweredByWorkers(options, texts, request, pool, count), roles


def _events(answers: AnsweredRows[list[Record]], kept: list[str]) -> Iterator[TextsEvents]:
    eventless, first = 0, ""
    for text, records in answers:
        cells = [as_cell(({"line": text.line} | text.kept).get(name)) for name in kept]
        yield TextsEvents(cells, records or [], text.error)
        if records == []:
            eventless, first = eventless + 1, first or text.origin
    if eventless:
        note(f"{eventless:,} texts have no event, and so no row. The first: {first}")


def _print_events(texts: Iterable[TextsEvents], kept: list[str], ours: list[str]) -> None:
    header: list[list[object]] = [[*joined_header(kept, ours)]]
    for cells, records, error in texts:
        events = [{"error": error}] if error else map(event_row, records)
        print_csv([*header, *([*cells, *map(event.get, ours)] for event in events)])
        header = []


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

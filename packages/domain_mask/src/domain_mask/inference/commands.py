"""The score, classify and suggest commands. They read their first text before they import torch."""

import argparse
import sys
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from domain_mask.corpus.readers import is_blank, item_of, with_pairs
from rolemask_common.basics.errors import UserError, note, printable
from rolemask_common.basics.label_names import fold
from rolemask_common.cli.text_commands import AnsweredRows, error_result, open_texts
from rolemask_common.storage import ownership
from rolemask_common.storage.files import json_line
from rolemask_common.storage.result_table import result_table
from rolemask_common.storage.spreadsheets import Table, csv_lines, write_workbook
from rolemask_common.storage.tables import InputText

if TYPE_CHECKING:
    from domain_mask.inference.classifier import Prediction
    from domain_mask.inference.scorer import ScoredText

_CHUNK_CHARACTERS = 200_000
_SURENESS = ("confidence", "unfamiliar")

ResultT = TypeVar("ResultT", "ScoredText", "Prediction")


def _counting_cuts(answers: AnsweredRows[ResultT]) -> Iterator[tuple[InputText, ResultT | None]]:
    """Say at the end how many texts were cut."""
    cut, first = 0, ""
    for text, result in answers:
        if result and result.cut:
            cut, first = cut + 1, first or text.origin
        yield text, result
    if cut:
        note(f"{cut:,} texts were cut at the length limit. The first: {first}")


def _print_json(answers: AnsweredRows[ResultT]) -> None:
    for text, result in _counting_cuts(answers):
        print(json_line(_beside(text.kept, result) if result else error_result(text)), flush=True)


def _beside(kept: dict[str, object], result: ResultT) -> dict[str, object]:
    """A user's own column keeps its name, as it does in a table."""
    fields = dict(kept)
    for name, value in vars(result).items():
        while name in kept and name.startswith(_SURENESS):
            name += " (new)"
        fields[name] = value
    return fields


def score(options: argparse.Namespace) -> int:
    texts = open_texts(options, ("tokens", "log_probs", "mask_probs", "offsets", "cut"))

    from domain_mask.inference.scorer import Scorer
    from domain_mask.masks.heat import heat_pieces, legend
    from rolemask_common.reporting.document import Document, Sentences

    names = ("variant", "mean", "protect", "spacing", "max_length", "device", "windows")
    given = {name: getattr(options, name) for name in names}
    scorer = Scorer(options.model, strategy=options.strategy, **given)
    characters = None if scorer.needs_whole_corpus else _CHUNK_CHARACTERS
    answers = AnsweredRows(options, texts, lambda some: scorer([t.text for t in some]), characters)
    scored = (result for _, result in _counting_cuts(answers) if result)
    coloured = (heat_pieces(s.text, s.offsets, s.mask_probs, options.mean) for s in scored)
    if options.format == "html":
        part = Sentences("", list(coloured), legend(options.mean))
        print(Document(f"Mask probabilities under {options.model}", [part]).html(), end="")
    elif options.format == "text":
        from rich.console import Console
        from rich.text import Text as Styled

        console = Console(force_terminal=True, color_system="256", soft_wrap=True)
        for pieces in coloured:
            styles = ("black on rgb({},{},{})".format(*p.colour) if p.hint else "" for p in pieces)
            console.print(
                Styled.assemble(*zip((printable(p.text) for p in pieces), styles, strict=True))
            )
    else:
        _print_json(answers)
    return answers.status


def classify(options: argparse.Namespace) -> int:
    pair, workbook = options.pair_column, options.output
    _claim_workbook(workbook, "CSV and JSON are printed")
    as_table = workbook or options.format == "csv"
    own = () if as_table else ("label", "labels", "probabilities", "cut")
    texts = open_texts(options, own, also=[pair] if pair else [])

    from domain_mask.inference.classifier import Classifier

    given = {name: getattr(options, name) for name in ("backbone", "device", "windows")}
    classifier = Classifier.load(options.model, **given)

    def predict(some: list[InputText]) -> "list[Prediction]":
        seconds = [str(text.kept[pair]) for text in some] if pair else None
        return classifier([text.text for text in some], seconds)

    checked = with_pairs(texts, pair)
    answers = AnsweredRows(options, checked, predict, _CHUNK_CHARACTERS, len(classifier.labels))
    if not as_table:
        _print_json(answers)
        return answers.status
    names = [f"probability of {label}" for label in classifier.labels]
    columns = ["predicted", *names, *([] if options.windows else ["tokens cut"]), *_SURENESS]
    with result_table(columns) as table:
        try:
            for text, found in _counting_cuts(answers):
                ours = _cells(found, names, options.windows) if found else {"error": text.error}
                table.add(_own_cells(text, options), ours)
        finally:
            # A mistake must not cost the rows before it, but a file must not seem whole.
            rows = _error_before_sureness(table) if answers.skipped else table
            _print_csv([] if workbook else rows)
        if workbook:
            write_workbook(workbook, rows)
    return answers.status


def suggest(options: argparse.Namespace) -> int:
    pair, workbook = options.pair_column, options.output
    _claim_workbook(workbook, "CSV is printed")
    if fold(options.label_column) in map(fold, [options.text_column or "text", pair or ""]):
        raise UserError(f"the text and the label cannot both be the column {options.label_column}")
    texts = with_pairs(open_texts(options, (), also=[pair] if pair else []), pair)
    answers = AnsweredRows(options, texts, lambda some: [item_of(t, pair) for t in some], None)
    rows = [(text, item) for text, item in answers if item]

    from domain_mask.inference.classifier import Classifier
    from domain_mask.inference.opening import open_model

    # The next round reads these texts again, and train reads those that are chosen.
    model = open_model(options.model, options.backbone, options.device, windows=True, cache=True)
    seconds = [item.pair or "" for _, item in rows] if pair else None
    places = Classifier(model).suggest([item.text for _, item in rows], options.count, seconds)
    if not places:
        raise UserError(f"{options.file}: it has no text that the model has not learned from")
    if len(places) < options.count:
        note(f"Only {len(places):,} different texts are new to the model")
    with result_table([]) as table:
        for place in places:
            table.add(*_to_label(_own_cells(rows[place][0], options), options.label_column))
        # train reads all of its files in one way.
        lines = islice(table, options.no_header, None)
        write_workbook(workbook, lines) if workbook else _print_csv(lines)
    return answers.status


def _to_label(
    own: Mapping[str, object], column: str
) -> tuple[dict[str, object], dict[str, object]]:
    """A row's cells with an empty label, and after those any label that it had."""
    column = next((name for name in own if fold(name) == fold(column)), column)
    earlier = {} if is_blank(own.get(column)) else {f"earlier {column}": str(own[column])}
    return {**own, column: ""}, dict(earlier)


def _claim_workbook(workbook: Path | None, otherwise: str) -> None:
    if workbook:
        if workbook.suffix.lower() != ".xlsx":
            raise UserError(f"--output {workbook}: name an .xlsx file. {otherwise}")
        ownership.claim(workbook.parent, [workbook.name], is_ours=False)


def _print_csv(table: Table) -> None:
    for line in csv_lines(table):
        print(printable(line) if sys.stdout.isatty() else line)


def _error_before_sureness(table: Table) -> Table:
    """The column of errors comes only with the first bad row, and belongs after the scores."""
    return ([*row[: -len(_SURENESS) - 1], row[-1], *row[-len(_SURENESS) - 1 : -1]] for row in table)


def _own_cells(text: InputText, options: argparse.Namespace) -> Mapping[str, object]:
    if options.keep_columns and (text.text or not text.every):
        return {options.text_column or "text": text.text, **text.kept}
    return text.every or {"text": text.text}


def _cells(found: "Prediction", names: list[str], windows: bool) -> dict[str, object]:
    probabilities = (round(value, 4) for value in found.probabilities.values())
    return {
        "predicted": ", ".join(getattr(found, "labels", [found.label])),
        **dict(zip(names, probabilities, strict=True)),
        **({} if windows else {"tokens cut": found.cut}),
        "confidence": round(found.confidence, 4),
        "unfamiliar": "" if found.unfamiliar is None else str(found.unfamiliar).lower(),
    }

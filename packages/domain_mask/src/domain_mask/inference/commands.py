"""The score and classify commands. They read their first text before they import torch."""

import argparse
import sys
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, TypeVar

from rolemask_common.errors import UserError, note, printable
from rolemask_common.storage import ownership
from rolemask_common.storage.files import json_line
from rolemask_common.storage.result_table import result_table
from rolemask_common.storage.spreadsheets import csv_lines, write_workbook
from rolemask_common.storage.tables import InputText, text_fault
from rolemask_common.text_commands import AnsweredRows, error_result, open_texts

if TYPE_CHECKING:
    from domain_mask.inference.classifier import Prediction
    from domain_mask.inference.scorer import ScoredText

_CHUNK_CHARACTERS = 200_000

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
        print(json_line(text.kept | vars(result) if result else error_result(text)), flush=True)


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
    if workbook:
        if workbook.suffix.lower() != ".xlsx":
            raise UserError(f"--output {workbook}: name an .xlsx file. CSV and JSON are printed")
        ownership.claim(workbook.parent, [workbook.name], is_ours=False)
    as_table = workbook or options.format == "csv"
    own = () if as_table else ("label", "labels", "probabilities", "cut")
    texts = open_texts(options, own, also=[pair] if pair else [])

    from domain_mask.inference.classifier import Classifier

    given = {name: getattr(options, name) for name in ("backbone", "device", "windows")}
    classifier = Classifier.load(options.model, **given)

    def predict(some: list[InputText]) -> "list[Prediction]":
        seconds = [str(text.kept[pair]) for text in some] if pair else None
        return classifier([text.text for text in some], seconds)

    checked = (_with_pair(text, pair) for text in texts) if pair else texts
    answers = AnsweredRows(options, checked, predict, _CHUNK_CHARACTERS, len(classifier.labels))
    if not as_table:
        _print_json(answers)
        return answers.status
    names = [f"probability of {label}" for label in classifier.labels]
    with result_table(["predicted", *names, *([] if options.windows else ["tokens cut"])]) as table:
        try:
            for text, found in _counting_cuts(answers):
                ours = _cells(found, names, options.windows) if found else {"error": text.error}
                table.add(_own_cells(text, options), ours)
        finally:
            # A mistake must not cost the rows before it, but a file must not seem whole.
            for line in [] if workbook else csv_lines(table):
                print(printable(line) if sys.stdout.isatty() else line)
        if workbook:
            write_workbook(workbook, table)
    return answers.status


def _with_pair(text: InputText, column: str) -> InputText:
    fault = None if text.error else text_fault(text.kept[column])
    return text._replace(error=f"{text.origin}: in {column}, {fault}") if fault else text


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
    }

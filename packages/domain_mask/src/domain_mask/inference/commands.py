"""The score and classify commands. They read their first text before they import torch."""

import argparse
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from domain_mask.corpus.readers import item_of, with_pairs
from rolemask_common.basics.errors import UserError, note, printable
from rolemask_common.cli.text_commands import AnsweredRows, error_result, open_texts
from rolemask_common.storage import ownership
from rolemask_common.storage.files import json_line
from rolemask_common.storage.result_table import result_table
from rolemask_common.storage.spreadsheets import Table, print_csv, write_workbook
from rolemask_common.storage.tables import InputText

_CHUNK_CHARACTERS = 200_000
_SURENESS = ("confidence", "unfamiliar")
_LATER_FIELDS = (*_SURENESS, "review", "words_for", "words_against")

Fields = dict[str, Any]


def _counting_cuts(answers: AnsweredRows[Fields]) -> Iterator[tuple[InputText, Fields | None]]:
    """Say at the end how many texts were cut."""
    cut, first = 0, ""
    for text, result in answers:
        if result and result["cut"]:
            cut, first = cut + 1, first or text.origin
        yield text, result
    if cut:
        note(f"{cut:,} texts were cut at the length limit. The first: {first}")


def _print_json(answers: AnsweredRows[Fields]) -> None:
    for text, result in _counting_cuts(answers):
        print(json_line(_beside(text.kept, result) if result else error_result(text)), flush=True)


def _beside(kept: dict[str, object], result: Fields) -> dict[str, object]:
    """A user's own column keeps its name, as it does in a table."""
    fields = dict(kept)
    for name, value in result.items():
        while name in kept and name.startswith(_LATER_FIELDS):
            name += " (new)"
        fields[name] = value
    return fields


def score(options: argparse.Namespace) -> int:
    texts = open_texts(options, ("tokens", "log_probs", "mask_probs", "offsets", "cut"))

    from domain_mask.inference.scorer import ScoredText, Scorer
    from domain_mask.masks.heat import heat_pieces, legend
    from rolemask_common.reporting.document import Document, Sentences

    names = ("variant", "mean", "protect", "spacing", "max_length", "device", "windows")
    given = {name: getattr(options, name) for name in names}
    scorer = Scorer(options.model, strategy=options.strategy, **given)
    characters = None if scorer.needs_whole_corpus else _CHUNK_CHARACTERS
    answers = AnsweredRows(
        options, texts, lambda some: list(map(vars, scorer([t.text for t in some]))), characters
    )
    scored = (ScoredText(**result) for _, result in _counting_cuts(answers) if result)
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
    claim_workbook(workbook, "CSV and JSON are printed")
    as_table = workbook or options.format == "csv"
    own = () if as_table else ("label", "labels", "probabilities", "cut")
    texts = open_texts(options, own, also=[pair] if pair else [])

    from domain_mask.inference.classifier import Classifier
    from domain_mask.inference.explanations import too_long

    given = {name: getattr(options, name) for name in ("backbone", "device", "windows")}
    classifier = Classifier.load(options.model, **given)

    def predict(some: list[InputText]) -> list[Fields | UserError]:
        seconds = [str(text.kept[pair]) for text in some] if pair else None
        results = list(map(vars, classifier([text.text for text in some], seconds)))
        return list(map(with_words, some, results) if options.explain else results)

    def with_words(text: InputText, result: Fields) -> Fields | UserError:
        item = item_of(text, pair)
        refusal, seconds = too_long(item, text.origin), [item.pair or ""] if pair else None
        return refusal or result | vars(classifier.explain([item.text], seconds)[0])

    checked = with_pairs(texts, pair)
    answers = AnsweredRows(options, checked, predict, _CHUNK_CHARACTERS, len(classifier.labels))
    if not as_table:
        _print_json(answers)
        return answers.status
    names = [f"probability of {label}" for label in classifier.labels]
    last = [*_SURENESS, *["review"] * classifier.has_threshold]
    last += ["words for", "words against"] * options.explain
    columns = ["predicted", *names, *([] if options.windows else ["tokens cut"]), *last]
    with result_table(columns) as table:
        try:
            for text, found in _counting_cuts(answers):
                ours = _cells(found, names, columns) if found else {"error": text.error}
                table.add(own_cells(text, options), ours)
        finally:
            # A mistake must not cost the rows before it, but a file must not seem whole.
            rows = _error_before(len(last), table) if answers.skipped else table
            print_csv([] if workbook else rows)
        if workbook:
            write_workbook(workbook, rows)
    return answers.status


def claim_workbook(workbook: Path | None, otherwise: str) -> None:
    if workbook:
        if workbook.suffix.lower() != ".xlsx":
            raise UserError(f"--output {workbook}: name an .xlsx file. {otherwise}")
        ownership.claim(workbook.parent, [workbook.name], is_ours=False)


def _error_before(last: int, table: Table) -> Table:
    """The column of errors comes only with the first bad row, and belongs after the scores."""
    return ([*row[: -last - 1], row[-1], *row[-last - 1 : -1]] for row in table)


def own_cells(text: InputText, options: argparse.Namespace) -> Mapping[str, object]:
    if options.keep_columns and (text.text or not text.every):
        return {options.text_column or "text": text.text, **text.kept}
    return text.every or {"text": text.text}


def _cells(found: Fields, names: list[str], columns: list[str]) -> dict[str, object]:
    probabilities = (round(value, 4) for value in found["probabilities"].values())
    cells = {
        "predicted": ", ".join(found.get("labels", [found["label"]])),
        **dict(zip(names, probabilities, strict=True)),
        "tokens cut": found["cut"],
        "confidence": round(found["confidence"], 4),
    }
    for flag in ("unfamiliar", "review"):
        cells[flag] = "" if found[flag] is None else str(found[flag]).lower()
    for side in ("for", "against"):
        cells[f"words {side}"] = ", ".join(found.get(f"words_{side}", ()))
    return {column: cells[column] for column in columns}

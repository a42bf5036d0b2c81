"""The score and classify commands. They read their first text before they import torch."""

import argparse
from collections.abc import Iterator
from typing import TYPE_CHECKING, TypeVar

from rolemask_common.errors import note, printable
from rolemask_common.storage.files import csv_text, json_line
from rolemask_common.storage.tables import Text, text_fault
from rolemask_common.text_commands import Answers, error_result, open_texts

if TYPE_CHECKING:
    from domain_mask.inference.classifier import Prediction
    from domain_mask.inference.scorer import ScoredText

_CHUNK_CHARACTERS = 200_000

ResultT = TypeVar("ResultT", "ScoredText", "Prediction")


def _counting_cuts(answers: Answers[ResultT]) -> Iterator[tuple[Text, ResultT | None]]:
    """Say at the end how many texts were cut."""
    cut: list[str] = []
    for text, result in answers:
        if result and result.cut:
            cut.append(text.origin)
        yield text, result
    if cut:
        note(f"{len(cut):,} texts were cut at the length limit. The first: {cut[0]}")


def _print_json(answers: Answers[ResultT]) -> None:
    for text, result in _counting_cuts(answers):
        print(json_line(text.kept | vars(result) if result else error_result(text)), flush=True)


def score(options: argparse.Namespace) -> int:
    texts = open_texts(options, ("tokens", "log_probs", "mask_probs", "offsets", "cut"))

    from domain_mask.inference.scorer import Scorer
    from domain_mask.masks.heat import heat_pieces, legend
    from rolemask_common.reporting.document import Document, Sentences

    names = ("variant", "mean", "protect", "spacing", "max_length", "device")
    scorer = Scorer(options.model, **{name: getattr(options, name) for name in names})
    answers = Answers(
        options, texts, lambda some: scorer([t.text for t in some]), _CHUNK_CHARACTERS
    )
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
    pair = options.pair_column
    own = ("label", "labels", "probabilities", "cut") if options.format == "json" else ()
    texts = open_texts(options, own, also=[pair] if pair else [])

    from domain_mask.inference.classifier import Classifier

    names = ("backbone", "device", "windows")
    classifier = Classifier.load(options.model, **{name: getattr(options, name) for name in names})

    def predict(some: list[Text]) -> "list[Prediction]":
        seconds = [str(text.kept[pair]) for text in some] if pair else None
        return classifier([text.text for text in some], seconds)

    checked = (_with_pair(text, pair) for text in texts) if pair else texts
    answers = Answers(options, checked, predict, _CHUNK_CHARACTERS)
    if options.format == "json":
        _print_json(answers)
        return answers.status
    rows: list[dict[str, object]] = []
    try:
        for text, found in _counting_cuts(answers):
            rows.append(_csv_row(text, found, options))
    finally:
        # The header needs every row, and a mistake must not cost the rows before it.
        print(csv_text(rows) if rows else "", end="")
    return answers.status


def _with_pair(text: Text, column: str) -> Text:
    fault = None if text.error else text_fault(text.kept[column])
    return text._replace(error=f"{text.origin}: in {column}, {fault}") if fault else text


def _csv_row(
    text: Text, found: "Prediction | None", options: argparse.Namespace
) -> dict[str, object]:
    """The user's own columns, and then ours under names that they do not have."""
    own = text.every or {"text": text.text}
    if options.keep_columns:
        own = {options.text_column or "text": text.text, **text.kept}
    row = {n: json_line(v) if isinstance(v, list | dict) else v for n, v in own.items()}
    ours: dict[str, object] = {"error": text.error}
    if found:
        labels = getattr(found, "labels", [found.label])
        ours = {"predicted": ", ".join(labels)}
        ours |= {f"probability of {label}": round(p, 4) for label, p in found.probabilities.items()}
    for name, value in ours.items():
        while name in row:
            name += " (new)"
        row[name] = value
    return row

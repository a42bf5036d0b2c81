"""The train command: its files and options."""

import argparse
from dataclasses import fields
from pathlib import Path

from domain_mask.auto.job import TrainData, TrainOptions, run_job
from domain_mask.corpus import readers
from domain_mask.corpus.cells import split_labels
from domain_mask.corpus.corrections import corrected, renamed
from domain_mask.corpus.items import Item
from domain_mask.corpus.readers import Labelled, RawRow
from domain_mask.corpus.slips import refuse_slips
from rolemask_common.basics.errors import UserError, excerpt, note
from rolemask_common.cli.text_commands import dialect_of
from rolemask_common.storage.columns import Dialect
from rolemask_common.storage.encodings import require_among


def train(options: argparse.Namespace, started: float) -> None:
    """`started` is when the command began, on the monotonic clock."""
    if not (first := next(filter(None, [*options.files, options.classes]), None)):
        raise UserError("name a FILE with labelled rows, or the classes with --classes FILE")
    given = {field.name: getattr(options, field.name) for field in fields(TrainOptions)}
    given["output"] = options.output or Path("runs", f"train-{Path(first).stem}")
    run_job(options.program, _read(options, first), TrainOptions(**given), started)
    note(f"The model is in {given['output'] / 'model'}, beside report.html")


def _read(options: argparse.Namespace, first: str) -> TrainData:
    """If the first file is a public corpus, it gives the splits for which no file is named."""
    others = filter(None, [options.validation, options.test, options.classes])
    require_among(options.encoding, files := [*options.files, *options.unlabelled, *others])
    headed = options.label_column, Dialect(options.encoding)
    named = readers.read_classes(options.classes, *headed) if options.classes else []
    parts, unlabelled, known = list[list[Labelled]](), list[Item](), readers.classes_of(named)
    public = first if first in readers.PUBLIC else None
    sources = [(file, "train") for file in options.files]
    for source, split in [*sources, (options.validation or public, "validation")]:
        try:
            labelled, blank = _read_one(source, split, options, known)
        except readers.MissingLabelError as error:
            raise UserError(f"{error}. Fill it in, or add --blank-is-unlabelled") from None
        new = sorted(set(readers.classes_of(labelled)) - set(known))
        if known and new:
            note(f"{source} has classes that the files before it lack: {excerpt(new, 200)}")
        parts.append(labelled)
        unlabelled += blank
        known += new
    columns = options.text_column, dialect_of(options), options.pair_column
    for source in options.unlabelled:
        unlabelled += readers.read_unlabelled(source, *columns)
    test, _ = _read_one(options.test or public, "test", options, known)
    named, *parts, test = renamed([named, *parts, test], dict(options.rename))
    if not options.new_classes:
        refuse_slips([named, *parts, test], "add --new-classes")
    rows = corrected(parts[:-1]) + parts[-1]
    if len({item.pair is None for item in (*unlabelled, *(r.item for r in rows + test))}) > 1:
        raise UserError("--pair-column: a public corpus has no second texts")
    title = " and ".join(Path(file).name for file in options.files or [first])
    return TrainData(title, rows, unlabelled, test, bool(options.label_separator), named, files)


def _read_one(
    source: str | None, split: str, options: argparse.Namespace, known: list[str]
) -> tuple[list[Labelled], list[Item]]:
    if source is None:
        return [], []
    if source in readers.PUBLIC and source in options.files:
        return readers.read_public(source, split), []
    columns = options.text_column, options.label_column, dialect_of(options), options.pair_column
    rows = _doubts(source, options) or readers.read_raw(source, *columns)
    blank_is_unlabelled = options.blank_is_unlabelled and split != "test"
    return readers.label_some(rows, options.label_separator, blank_is_unlabelled, known)


def _doubts(source: str, options: argparse.Namespace) -> list[RawRow]:
    """The rows of a list of doubtful labels, whose columns are ours and not the user's."""
    dialect, rows = Dialect(options.encoding), list[RawRow]()
    if not readers.has_column(source, "likelier label", dialect):
        return rows
    for row in readers.read_raw(source, "text", "label", dialect, None):
        item, label = Item(*row.item.text.split("\n|\n", bool(options.pair_column))), row.label
        if mark := options.label_separator:
            label = split_labels(str(label).replace(", ", mark), mark)
        rows.append(row._replace(item=item, label=label))
    return rows

"""The train command."""

import argparse
import shutil
from pathlib import Path

from filelock import FileLock, Timeout

from domain_mask.corpus import readers
from domain_mask.search import models
from domain_mask.search.clock import Clock
from domain_mask.search.data import Columns, Pool, Row, as_table, from_labelled, read_rows, unified
from domain_mask.search.report import write_report
from domain_mask.search.search import Search
from rolemask_common.errors import UserError, note
from rolemask_common.modeling.hardware import Runtime, pick_device
from rolemask_common.progress import human_time
from rolemask_common.storage.files import digest
from rolemask_common.storage.formats import read_stamped, write_stamped
from rolemask_common.text_commands import dialect_of

STATE = "train.json"

_OWN = ("model", "candidates", "runs", "figures", "report.html", "report.md")


def train(options: argparse.Namespace, started: float) -> None:
    """`started` is when the command began, on the monotonic clock."""
    rows, test = _read(options)
    pool = Pool.of(rows, several=options.label_separator is not None)
    test = unified(test, pool.labels)
    if not pool.held_out:
        raise UserError(f"{options.file}: too little data. Some class needs two different texts")
    runtime, language = Runtime.suited(pick_device(options.device)), pool.shape.language
    encoders = models.encoders(language, options.encoders)
    backbones = models.backbones(language, options.backbones)
    folder: Path = options.output or Path("runs", f"train-{Path(options.file).stem}")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / ".lock").acquire(timeout=0)
    except Timeout:
        raise UserError(f"{folder}: another process is training there") from None
    with lock:
        state = {"identity": digest([pool.identity, options.metric])}
        _claim(folder, options, state)
        clock = Clock(60 * options.minutes, started)
        search = Search(
            options.program,
            pool,
            options.metric,
            folder,
            encoders,
            backbones,
            runtime,
            clock,
            len(test),
        )
        note(
            f"{len(rows):,} rows in {len(pool.labels):,} classes; language: {language}. "
            f"The plan for {human_time(clock.seconds)} on the {runtime.device.type.upper()}:"
        )
        for line in search.plan():
            note(f"  {line}")
        try:
            search.run()
        except KeyboardInterrupt:
            if search.done:
                note(f"The best model so far is in {folder / 'model'}. To go on, type it again")
            raise
        blend, outcome = search.save(), None
        if test:
            note(f"Scoring the {len(test):,} test rows")
            probabilities = blend.probabilities([row.item for row in test])
            outcome = as_table(test, pool.labels), blend.decision.choose(probabilities)
        results = write_report(search, Path(options.file).name, outcome)
        timing = {"minutes": options.minutes, "seconds": round(clock.spent, 1)}
        write_stamped(folder / STATE, options.program.name, state | results | timing)


def _read(options: argparse.Namespace) -> tuple[list[Row], list[Row]]:
    """The rows to learn and choose on, and the test rows."""
    names = (options.text_column, options.label_column, options.pair_column)
    columns, dialect = Columns(*names, options.label_separator), dialect_of(options)
    if options.label_separator == "":
        raise UserError("--label-separator cannot be empty")
    splits: dict[str, list[Row]] = {}
    for split, path in {
        "train": options.file,
        "validation": options.validation,
        "test": options.test,
    }.items():
        if options.file in readers.PUBLIC and path in (None, options.file):
            splits[split] = from_labelled(readers.read_public(options.file, split))
        else:
            splits[split] = read_rows(path, columns, dialect) if path else []
    return splits["train"] + splits["validation"], splits["test"]


def _claim(folder: Path, options: argparse.Namespace, state: dict[str, str]) -> None:
    file, program = folder / STATE, options.program.name
    if not file.exists():
        if taken := [name for name in _OWN if (folder / name).exists()]:
            raise UserError(f"{folder / taken[0]} is in the way. Choose another --output")
    elif options.overwrite:
        for path in (folder / name for name in _OWN):
            shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
    elif read_stamped(file, program, ["identity"])["identity"] != state["identity"]:
        raise UserError(
            f"{folder} was trained on other rows, or for another metric. "
            "Choose another --output, or replace it with --overwrite"
        )
    write_stamped(file, program, state)

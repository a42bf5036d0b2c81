"""The train command."""

import argparse
import time
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout

from domain_mask.auto.candidates import candidate_files
from domain_mask.auto.clock import Clock
from domain_mask.auto.finetuning import clear_runs
from domain_mask.auto.models import ModelFinder
from domain_mask.auto.report import write_report
from domain_mask.auto.search import Search
from domain_mask.corpus import readers
from domain_mask.corpus.readers import Labelled, unify_labels
from domain_mask.corpus.splits import same_text
from domain_mask.linear.pool import Pool, as_table
from rolemask_common.errors import UserError, note
from rolemask_common.modeling.hardware import Runtime, pick_device
from rolemask_common.progress import human_time
from rolemask_common.reporting.document import DOCUMENT_FILES
from rolemask_common.storage import ownership
from rolemask_common.storage.files import digest
from rolemask_common.storage.formats import read_stamped, write_stamped
from rolemask_common.storage.model_files import own_files
from rolemask_common.text_commands import dialect_of

STATE = "train.json"

_OWN = (STATE, "model", "candidates", "runs", *DOCUMENT_FILES)
_SHARE_FOR_LOOKING_UP = 0.5


def train(options: argparse.Namespace, started: float) -> None:
    """`started` is when the command began, on the monotonic clock."""
    rows, test = _read(options)
    pool = Pool.of(rows, multi_label=options.label_separator is not None)
    test = unify_labels(test, pool.labels)
    if not pool.held_out:
        raise UserError(f"{options.file}: too little data. Some class needs two different texts")
    runtime, language = Runtime.suited(pick_device(options.device)), pool.shape.language
    folder: Path = options.output or Path("runs", f"train-{Path(options.file).stem}")
    program, reads = options.program.name, (options.file, options.validation, options.test)
    is_ours = ownership.is_stamped(folder / STATE, program)
    ownership.claim(folder, _OWN, is_ours, filter(None, reads))
    clock = Clock(60 * options.minutes, started)
    finder = ModelFinder(language, time.monotonic() + _SHARE_FOR_LOOKING_UP * clock.left)
    encoders, backbones = finder.encoders(options.encoders), finder.backbones(options.backbones)
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / ".lock").acquire(timeout=0)
    except Timeout:
        raise UserError(f"{folder}: another process is training there") from None
    with lock:
        state = {"identity": digest([pool.identity, options.metric])}
        _begin(folder, options, state)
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
        search.left_out |= dict.fromkeys(finder.late, "the time ran out while the hub was asked")
        blend, outcome = search.save(), None
        if test:
            note(f"Scoring the {len(test):,} test rows")
            probabilities = blend.probabilities([row.item for row in test])
            outcome = as_table(test, pool.labels), blend.decision.choose(probabilities)
        seen = {same_text(item.joined) for item in pool.items}
        unseen = np.array([same_text(row.item.joined) not in seen for row in test], dtype=bool)
        results = write_report(search, Path(options.file).name, outcome, unseen)
        timing = {"minutes": options.minutes, "seconds": round(clock.spent, 1)}
        write_stamped(folder / STATE, program, state | results | timing)


def _read(options: argparse.Namespace) -> tuple[list[Labelled], list[Labelled]]:
    """The rows to learn and choose on, and the test rows."""
    columns = (options.text_column, options.label_column, dialect_of(options))
    more = (options.pair_column, options.label_separator)
    if options.label_separator == "":
        raise UserError("--label-separator cannot be empty")
    splits: dict[str, list[Labelled]] = {}
    for split, path in {
        "train": options.file,
        "validation": options.validation,
        "test": options.test,
    }.items():
        if options.file in readers.PUBLIC and path in (None, options.file):
            splits[split] = readers.read_public(options.file, split)
        else:
            splits[split] = readers.read_labelled(path, *columns, *more) if path else []
    return splits["train"] + splits["validation"], splits["test"]


def _begin(folder: Path, options: argparse.Namespace, state: dict[str, str]) -> None:
    file, program = folder / STATE, options.program.name
    if options.overwrite:
        files = [*own_files(folder / "model", program), *candidate_files(folder / "candidates")]
        files += [folder / name for name in ("report.html", "report.md", "figures/confusion.svg")]
        ownership.delete(files, folder)
        clear_runs(folder / "runs", program)
    elif (
        file.exists() and read_stamped(file, program, ["identity"])["identity"] != state["identity"]
    ):
        raise UserError(
            f"{folder} was trained on other rows, or for another metric. "
            "Choose another --output, or replace it with --overwrite"
        )
    write_stamped(file, program, state)

"""One call of `train`, from its rows to its model and its report."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from domain_mask.auto.clock import Clock
from domain_mask.auto.findings import Findings, unknown_classes
from domain_mask.auto.finished import Finished
from domain_mask.auto.footprint import Footprint
from domain_mask.auto.models import ModelFinder
from domain_mask.auto.outcomes import Outcome
from domain_mask.auto.report import write_report
from domain_mask.auto.search import Search
from domain_mask.auto.train_folder import TrainFolder
from domain_mask.corpus.items import Item
from domain_mask.corpus.readers import Labelled, unify_labels
from domain_mask.corpus.splits import same_text
from domain_mask.linear.pool import Pool
from domain_mask.linear.scoring import Metric
from rolemask_common.basics.errors import UserError, is_out_of_memory, note, show
from rolemask_common.basics.progress import human_time
from rolemask_common.config.seeds import derive
from rolemask_common.modeling.hardware import Runtime, pick_device
from rolemask_common.training.program import Program

_SHARE_FOR_LOOKING_UP = 0.5


@dataclass(frozen=True)
class TrainData:
    """`title` names it for people, and `files` are those that it was read from."""

    title: str
    rows: list[Labelled]
    unlabelled: list[Item]
    test: list[Labelled]
    multi_label: bool
    files: Sequence[str] = ()


@dataclass(frozen=True)
class TrainOptions:
    output: Path
    minutes: float
    metric: Metric
    encoders: Sequence[str] | None
    backbones: Sequence[str] | None
    device: str | None
    overwrite: bool


def run_job(program: Program, data: TrainData, options: TrainOptions, started: float) -> None:
    """`started` is when the call began, on the monotonic clock."""
    try:
        _train(program, data, options, started)
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        raise UserError(
            "out of memory. Give fewer rows, or name smaller models with --encoders and --backbones"
        ) from None


def _train(program: Program, data: TrainData, options: TrainOptions, started: float) -> None:
    if not data.rows:
        raise UserError(f"{data.title}: no row has a label")
    pool = Pool.of(data.rows, data.multi_label)
    test = unify_labels(data.test, pool.labels, allow_unknown=True)
    for remark in (remarks := unknown_classes(test, pool.labels)):
        note(remark)
    if not pool.held_out:
        raise UserError(f"{data.title}: too little data. Some class needs two different texts")
    runtime, language = Runtime.suited(pick_device(options.device)), pool.shape.language
    unlabelled = _new_texts(data.unlabelled, pool)
    folder = TrainFolder(options.output, program.name, pool, options.metric, unlabelled)
    folder.claim(data.files)
    clock = Clock(60 * options.minutes, started)
    finder = ModelFinder(language, time.monotonic() + _SHARE_FOR_LOOKING_UP * clock.left)
    models = finder.encoders(options.encoders), finder.backbones(options.backbones)
    with folder.locked():
        folder.begin(options.overwrite)
        finished = Finished(pool, options.metric, folder.path, runtime)
        save_so_far = partial(folder.save_so_far, finished)
        search = Search(program, finished, unlabelled, *models, clock, len(test), save_so_far)
        note(
            f"{len(pool.rows):,} rows in {len(pool.labels):,} classes; language: {language}. "
            f"The plan for {human_time(clock.seconds)} on the {runtime.device.type.upper()}:"
        )
        _search(search, folder)
        search.left_out |= dict.fromkeys(finder.late, "the time ran out while the hub was asked")
        if missed := folder.missed(finished):
            show(_why_it_stays(missed, search.left_out))
            return
        saved = folder.save(finished)
        if test:
            note(f"Scoring the {len(test):,} test rows")
        tested = Outcome.of_test(saved.blend, test) if test else None
        footprint = Footprint.measure(folder.path / "model", pool.items, runtime)
        given = unlabelled if data.unlabelled else None
        findings = Findings(finished, saved, search.left_out, given, tested, footprint, remarks)
        results = write_report(findings, data.title)
        timing = {"minutes": options.minutes, "seconds": round(clock.spent, 1)}
        folder.write(results | timing)


def _search(search: Search, folder: TrainFolder) -> None:
    for line in search.plan():
        note(f"  {line}")
    try:
        search.run()
    except KeyboardInterrupt:
        if folder.standing:
            which = "The earlier model" if folder.has_other_rows else "The best model so far"
            note(f"{which} is in {folder.path / 'model'}. To go on, type it again")
        raise


def _why_it_stays(missed: list[str], left_out: dict[str, str]) -> str:
    lines = [
        "The earlier model stays, with its report, and has learned nothing from what changed.",
        f"The new one lacks {'; '.join(missed)}, and is not shown to be as good on the same rows.",
        *(f"Left out: {name}, since {why}." for name, why in left_out.items()),
        "To go on, type the command again with more --minutes, and with the same --encoders and "
        "--backbones as before. To replace the model all the same, add --overwrite.",
    ]
    return "\n".join(lines)


def _new_texts(unlabelled: Sequence[Item], pool: Pool) -> list[Item]:
    """Each text once, unless it has a label. They are shuffled, so any first part is a sample."""
    texts = {same_text(item.joined): item for item in unlabelled}
    new = texts.keys() - {same_text(item.joined) for item in pool.items}
    if unlabelled:
        repeated = f"; {len(unlabelled) - len(new):,} more repeat these or a labelled text"
        note(f"{len(new):,} unlabelled texts{repeated if len(new) < len(unlabelled) else ''}")
    return [texts[text] for text in sorted(new, key=lambda text: derive("unlabelled", text))]

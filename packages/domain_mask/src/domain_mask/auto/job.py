"""One call of `train`, from its rows to its model and its report."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from domain_mask.auto.clock import Clock
from domain_mask.auto.findings import Findings
from domain_mask.auto.finished import Finished
from domain_mask.auto.footprint import Footprint
from domain_mask.auto.models import ModelFinder
from domain_mask.auto.outcomes import Outcome
from domain_mask.auto.report import write_report
from domain_mask.auto.search import Search
from domain_mask.auto.train_folder import TrainFolder, state_of
from domain_mask.corpus.items import Item
from domain_mask.corpus.readers import Labelled, unify_labels
from domain_mask.corpus.splits import same_text
from domain_mask.linear.pool import Pool
from domain_mask.linear.scoring import Metric
from rolemask_common.errors import UserError, note
from rolemask_common.modeling.hardware import Runtime, pick_device
from rolemask_common.program import Program
from rolemask_common.progress import human_time
from rolemask_common.seeds import derive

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
    if not data.rows:
        raise UserError(f"{data.title}: no row has a label")
    pool = Pool.of(data.rows, data.multi_label)
    test = unify_labels(data.test, pool.labels)
    if not pool.held_out:
        raise UserError(f"{data.title}: too little data. Some class needs two different texts")
    runtime, language = Runtime.suited(pick_device(options.device)), pool.shape.language
    folder = TrainFolder(options.output, program.name)
    folder.claim(data.files)
    clock = Clock(60 * options.minutes, started)
    finder = ModelFinder(language, time.monotonic() + _SHARE_FOR_LOOKING_UP * clock.left)
    models = finder.encoders(options.encoders), finder.backbones(options.backbones)
    unlabelled = _new_texts(data.unlabelled, pool)
    with folder.locked():
        state = state_of(pool, options.metric, unlabelled)
        has_model = folder.begin(state, options.overwrite)
        finished = Finished(pool, options.metric, folder.path, runtime)
        search = Search(program, finished, unlabelled, *models, clock, len(test), not has_model)
        note(
            f"{len(pool.rows):,} rows in {len(pool.labels):,} classes; language: {language}. "
            f"The plan for {human_time(clock.seconds)} on the {runtime.device.type.upper()}:"
        )
        _search(search)
        search.left_out |= dict.fromkeys(finder.late, "the time ran out while the hub was asked")
        saved = finished.save()
        if test:
            note(f"Scoring the {len(test):,} test rows")
        tested = Outcome.of_test(saved.blend, test) if test else None
        footprint = Footprint.measure(folder.path / "model", pool.items, runtime)
        given = unlabelled if data.unlabelled else None
        findings = Findings(finished, saved, search.left_out, given, tested, footprint)
        results = write_report(findings, data.title)
        timing = {"minutes": options.minutes, "seconds": round(clock.spent, 1)}
        folder.write(state | results | timing)


def _search(search: Search) -> None:
    for line in search.plan():
        note(f"  {line}")
    try:
        search.run()
    except KeyboardInterrupt:
        if search.done:
            model = search.finished.folder / "model"
            which = "The best model so far" if search.saves_each else "The earlier model"
            note(f"{which} is in {model}. To go on, type it again")
        raise


def _new_texts(unlabelled: Sequence[Item], pool: Pool) -> list[Item]:
    """Each text once, unless it has a label. They are shuffled, so any first part is a sample."""
    texts = {same_text(item.joined): item for item in unlabelled}
    new = texts.keys() - {same_text(item.joined) for item in pool.items}
    if unlabelled:
        repeated = f"; {len(unlabelled) - len(new):,} more repeat these or a labelled text"
        note(f"{len(new):,} unlabelled texts{repeated if len(new) < len(unlabelled) else ''}")
    return [texts[text] for text in sorted(new, key=lambda text: derive("unlabelled", text))]

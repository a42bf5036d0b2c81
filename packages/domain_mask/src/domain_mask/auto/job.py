"""One call of `train`, from its rows to its model and its report."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from domain_mask.auto.clock import Clock
from domain_mask.auto.findings import Findings
from domain_mask.auto.finished import Finished
from domain_mask.auto.footprint import Footprint
from domain_mask.auto.from_names import blend_from_names, names_report
from domain_mask.auto.models import ModelFinder
from domain_mask.auto.outcome_report import unknown_classes
from domain_mask.auto.outcomes import Outcome
from domain_mask.auto.report import write_report
from domain_mask.auto.sampling import with_sample
from domain_mask.auto.search import Search
from domain_mask.auto.train_folder import TrainFolder
from domain_mask.corpus.items import Item
from domain_mask.corpus.readers import Labelled, unify_labels
from domain_mask.corpus.splits import same_text
from domain_mask.linear.decision import NEVER
from domain_mask.linear.pool import Pool
from domain_mask.linear.scoring import Metric
from rolemask_common.basics.errors import UserError, is_out_of_memory, note, show
from rolemask_common.basics.progress import human_time
from rolemask_common.config.seeds import derive
from rolemask_common.modeling.hardware import Runtime, pick_device
from rolemask_common.reporting.document import Document, plain_text
from rolemask_common.training.program import Program

_SHARE_FOR_LOOKING_UP = 0.5
_LEAST_ROWS = 20
"""With fewer rows than these, or than classes, the classes' names are the better guide."""


@dataclass(frozen=True)
class TrainData:
    """`title` names it for people, and `files` are its sources. `named` is as in `Pool`."""

    title: str
    rows: list[Labelled]
    unlabelled: list[Item]
    test: list[Labelled]
    multi_label: bool
    named: list[Labelled]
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
    answer_at: float | None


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
    if options.answer_at is not None and not 0 < options.answer_at < 1:
        raise UserError(f"answer at {options.answer_at}: give a share below 1, such as 0.95")
    if not (data.rows or data.named):
        raise UserError(f"{data.title}: no row has a label")
    rows = with_sample(data.rows, data.unlabelled)
    pool = Pool.of(rows, data.multi_label, data.named, data.unlabelled)
    test = unify_labels(data.test, pool.labels, allow_unknown=True)
    for remark in (remarks := unknown_classes(test, pool.labels)):
        note(remark)
    is_few = len(rows) < max(_LEAST_ROWS, len(pool.labels)) or not pool.held_out
    if not ((by_names := is_few and data.named) or pool.held_out):
        raise UserError(f"{data.title}: too little data. Some class needs two different texts")
    runtime, language = Runtime.suited(pick_device(options.device)), pool.shape.language
    unlabelled = _new_texts(data.unlabelled, pool)
    folder = TrainFolder(options.output, program.name, pool, options.metric, unlabelled)
    folder.claim(data.files)
    clock = Clock(60 * options.minutes, started)
    finder = ModelFinder(language, time.monotonic() + _SHARE_FOR_LOOKING_UP * clock.left)
    models = (
        finder.encoders(options.encoders),
        finder.backbones([] if by_names else options.backbones),
    )
    with folder.locked():
        folder.begin(options.overwrite, options.answer_at)
        if by_names:
            blend = blend_from_names(pool, unlabelled, models[0], runtime, clock)
            blend.decision.least_confidence = options.answer_at and NEVER
            parts = names_report(blend, unlabelled, test)
            folder.save_from_names(blend, Document(f"A classifier for {data.title}", parts))
            show(plain_text(parts[:1]))
            return
        finished = Finished(pool, options.metric, folder.path, runtime, options.answer_at)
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
        earlier = [one for one in folder.history if one["labels"] != len(pool.rows)]
        folder.history = [*earlier, findings.round]
        results = write_report(findings, data.title, folder.history)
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

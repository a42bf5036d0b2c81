"""The commands as functions."""

import math
import tempfile
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, get_args

import numpy as np

from domain_mask.auto.job import TrainData, TrainOptions, run_job
from domain_mask.cli import PROGRAM
from domain_mask.corpus.cells import PICKED, TYPICAL, is_blank, listed_labels
from domain_mask.corpus.corrections import corrected, renamed
from domain_mask.corpus.items import Item, given_items
from domain_mask.corpus.readers import Labelled, MissingLabelError, RawRow, classes_of, label_some
from domain_mask.corpus.slips import refuse_slips
from domain_mask.inference.classifier import Classifier
from domain_mask.inference.evaluation import evaluated
from domain_mask.inference.exploring import find_topics, first_texts
from domain_mask.inference.suggestions import Suggestions, suggestions
from domain_mask.inference.with_torch import open_whole
from domain_mask.linear.scoring import Metric
from domain_mask.linear.topics import Topic
from rolemask_common.basics.errors import UserError, excerpt, note
from rolemask_common.storage.files import StrPath
from rolemask_common.storage.formats import read_stamped
from rolemask_common.storage.model_files import CARD
from rolemask_common.storage.ownership import is_stamped
from rolemask_common.storage.tables import given_texts, text_fault

Models = StrPath | Sequence[StrPath] | None


def train(
    texts: Iterable[str] = (),
    labels: Iterable[object] = (),
    *,
    classes: Iterable[str] | Mapping[str, str] = (),
    picked: Iterable[object] | None = None,
    corrections: Sequence[Iterable[object]] | None = None,
    rename: Mapping[str, str] | None = None,
    answer_at: float | None = None,
    unlabelled: Iterable[str] | None = None,
    blank_is_unlabelled: bool = False,
    new_classes: bool = False,
    pairs: Iterable[str] | None = None,
    unlabelled_pairs: Iterable[str] | None = None,
    test: Sequence[Iterable[object]] | None = None,
    output: StrPath | None = None,
    minutes: float = 10,
    metric: Metric = "f1",
    encoders: Models = None,
    backbones: Models = None,
    device: str | None = None,
    overwrite: bool = False,
) -> Classifier:
    """Find the best classifier that the time allows. Lists and pandas columns both serve.

    A label that is a list gives a text any number of labels, and [] none. `new_classes` accepts
    labels that look like slips for others. `test` is (texts, labels), with the second texts after
    those if there are `pairs`. Without `output`, no file is kept. `classes` are names, or map them
    to descriptions. `picked` is what `suggest` said of each text. `corrections` is like `test`.
    """
    started = time.monotonic()
    if not 0 < minutes < 100_000:
        raise UserError(f"minutes: {minutes!r} is not a number above 0 and below 100,000")
    if metric not in get_args(Metric):
        raise UserError(f"metric: {excerpt(metric)} is neither f1 nor accuracy")
    if unlabelled is not None and (pairs is None) != (unlabelled_pairs is None):
        raise UserError("with unlabelled texts, give both pairs and unlabelled_pairs, or neither")
    for name, given in (("test", test), ("corrections", corrections)):
        if given is not None and len(given) != (2 if pairs is None else 3):
            raise UserError(f"{name} must be (texts, labels{'' if pairs is None else ', pairs'})")
    rows = _rows("", texts, labels, pairs)
    if picked is not None:
        if len(picked := list(picked)) != len(rows):
            raise UserError(f"{len(rows)} texts, but picked has {len(picked)} values")
        rows = [row._replace(extra={PICKED: why}) for row, why in zip(rows, picked, strict=True)]
    # `_alike` makes every label a list, so nothing is split at this mark.
    separator = "," if _has_several(rows, blank_is_unlabelled) else None
    rows = _alike(rows, separator)
    known = [] if output is None or overwrite else _known_classes(Path(output, "model"), rows)
    try:
        labelled, blank = label_some(rows, separator, blank_is_unlabelled, known)
    except MissingLabelError as error:
        raise UserError(f"{error}. Fill it in, or pass blank_is_unlabelled=True") from None
    others = [] if unlabelled is None else _items("unlabelled ", unlabelled, unlabelled_pairs)

    def read(kind: str, columns: Sequence[Iterable[object]] | None) -> list[Labelled]:
        own = [] if columns is None else _alike(_rows(kind, *columns), separator)
        return label_some(own, separator, False, classes_of(labelled))[0]

    names = given_texts(classes, "class")
    more = classes if isinstance(classes, Mapping) else {}
    named = [Labelled(more.get(name) or "", (name,), "the classes") for name in names]
    files = [named, labelled, read("corrected ", corrections), read("test ", test)]
    named, *parts, tested = renamed(files, rename or {})
    labelled = corrected(parts)
    if not new_classes:
        earlier = [row for row in labelled if set(row.labels).issubset(known)]
        added = [row for row in labelled if not set(row.labels).issubset(known)]
        refuse_slips([named, earlier, added, tested], "pass new_classes=True")
    data = TrainData("the given texts", labelled, blank + others, tested, bool(separator), named)
    models = _names(encoders), _names(backbones)
    with tempfile.TemporaryDirectory() if output is None else nullcontext(output) as folder:
        options = TrainOptions(Path(folder), minutes, metric, *models, device, overwrite, answer_at)
        run_job(PROGRAM, data, options, started)
        if output is None:
            note("No file is kept. To keep the model and its report, pass output")
        else:
            note(f"The model is in {Path(output, 'model')}, beside report.html")
        return Classifier(open_whole(Path(folder, "model"), device))


def suggest(
    texts: Iterable[str], count: int, *, at_random: int = 0, encoders: Models = None
) -> Suggestions:
    """The places, from 0, of the first texts to label: the most typical of each group."""
    choose = partial(first_texts, encoders=_names(encoders), device=None)
    return suggestions(given_items(texts, None), count, at_random, choose, TYPICAL)


def topics(
    texts: Iterable[str],
    *,
    since: Iterable[str] | None = None,
    count: int | None = None,
    encoders: Models = None,
) -> list[Topic]:
    """Groups of like texts, from the largest. With `since`, only those that its texts lack."""
    old = None if since is None else given_items(since, None, "earlier ")
    return find_topics(given_items(texts, None), old, count, _names(encoders), None)


def evaluate(
    texts: Iterable[str],
    labels: Iterable[object],
    *models: Classifier,
    pairs: Iterable[str] | None = None,
    output: StrPath | None = None,
) -> dict[str, Any]:
    """What `evaluate --json` prints, for one model or two."""
    if not (rows := _rows("", texts, labels, pairs)) or len(models) not in (1, 2):
        raise UserError("give some texts, and one model or two")
    separator = "," if _has_several(rows, blank_is_unlabelled=False) else None
    labelled, _ = label_some(_alike(rows, separator), separator, blank_is_unlabelled=False)
    named = dict(zip(("model A", "model B"), models, strict=False))
    return evaluated(named, labelled, None if output is None else Path(output))[0]


def _items(kind: str, texts: Iterable[object], pairs: Iterable[object] | None) -> list[Item]:
    items = given_items(texts, pairs, kind)
    for number, item in enumerate(items, 1):
        if fault := text_fault(item.text) or (item.pair is not None and text_fault(item.pair)):
            raise UserError(f"{kind}text {number}: {fault}")
    return items


def _rows(
    kind: str,
    texts: Iterable[object],
    labels: Iterable[object],
    pairs: Iterable[object] | None = None,
) -> list[RawRow]:
    if isinstance(labels, str | Mapping):
        raise TypeError(f"give a list of labels, not a {type(labels).__name__}")
    items, cells = _items(kind, texts, pairs), list(map(_as_in_json, labels))
    if len(items) != len(cells):
        raise UserError(f"{len(items)} {kind}texts, but {len(cells)} labels")
    both = enumerate(zip(items, cells, strict=True), 1)
    rows = []
    for number, (item, cell) in both:
        listed = listed_labels(cell, origin := f"{kind}text {number}")
        rows.append(RawRow(item, cell if listed is None else listed, origin))
    return rows


def _has_several(rows: list[RawRow], blank_is_unlabelled: bool) -> bool:
    """Labelling tools write a list even where each text has one class, or none so far."""
    sizes = {len(row.label) for row in rows if isinstance(row.label, list)}
    return bool(sizes - ({0, 1} if blank_is_unlabelled else {1}))


def _as_in_json(label: object) -> object:
    """pandas has several kinds of missing value, and one of them makes floats of whole numbers."""
    if isinstance(label, np.ndarray | np.generic):
        label = label.tolist()
    if isinstance(label, list | tuple | set | frozenset):
        return list(map(_as_in_json, label))
    if isinstance(label, float):
        return None if math.isnan(label) else int(label) if label.is_integer() else label
    return None if type(label).__name__ in ("NAType", "NaTType") else label


def _known_classes(model: Path, rows: list[RawRow]) -> list[str]:
    """An earlier model's classes that the rows still have. Any other label was added."""
    if not is_stamped(model / CARD, PROGRAM.name):
        return []
    cells = (row.label if isinstance(row.label, list) else [row.label] for row in rows)
    given = {str(label) for cell in cells for label in cell}
    classes = read_stamped(model / CARD, PROGRAM.name).get("blend", {}).get("labels", [])
    return [name for name in classes if name in given]


def _alike(rows: list[RawRow], separator: str | None) -> list[RawRow]:
    """Among lists, a lone label is a list of one."""
    return [
        row._replace(label=[row.label])
        if separator and not isinstance(row.label, list) and not is_blank(row.label)
        else row
        for row in rows
    ]


def _names(models: Models) -> list[str] | None:
    if models is None:
        return None
    return [str(models)] if isinstance(models, str | PathLike) else list(map(str, models))

"""A run's labelled texts, split for training, validation and the test; and its texts for MLM."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from domain_mask.corpus import readers
from domain_mask.corpus.readers import TASK_TEXT, Labelled
from domain_mask.corpus.slips import refuse_slips
from domain_mask.corpus.splits import (
    draw_by_class,
    fold_examples,
    same_text,
    split_examples,
    subsample,
)
from domain_mask.training.settings import MaskDataSettings
from rolemask_common.basics.errors import UserError, excerpt
from rolemask_common.reporting.run_result import DataSummary
from rolemask_common.storage.files import digest
from rolemask_common.training.corpus import Corpus, read_splits
from rolemask_common.training.settings import SPLITS

Splits = dict[str, list[Labelled]]

_MOST_LISTED = 20


@dataclass(frozen=True)
class MaskCorpus(Corpus[Labelled]):
    labels: list[str]
    """The training split's."""
    texts: dict[str, list[str]]
    """Each corpus that masked language modelling (MLM) can use, by name."""
    draw: tuple[int, Splits] | None = None
    """Where each seed draws its own labels: how many a class, and all the data to draw from."""

    def as_json(self, item: Labelled) -> object:
        return item.text, item.label

    @cached_property
    def summary(self) -> DataSummary:
        if not self.draw:
            return super().summary
        content = {name: list(map(self.as_json, part)) for name, part in self.pool.items()}
        return {**super().summary, "hash": digest([self.draw[0], content])}

    @property
    def pool(self) -> Splits:
        return self.draw[1] if self.draw else self.splits


def read_corpus(settings: MaskDataSettings, needed: Sequence[str], seed: int = 0) -> MaskCorpus:
    source, count = settings.source, settings.labels_per_class
    held: Splits = {}

    def split_source() -> Splits:
        held.update(_split_source(settings, learns="train" in needed))
        return held | _drawn(held, count, seed, settings) if count else held

    splits = read_splits(settings, needed, partial(_read_file, settings), split_source)
    name = readers.NAMED.get(source, Path(source).name)
    if "train" not in splits:
        return MaskCorpus(splits, name, [], [], {})
    labels = _classes(splits["train"], source)
    splits = with_labels(splits, labels)
    size, draw = f"{len(splits['train']):,} training texts", None
    if count:
        size = f"{count} label{'s' * (count > 1)} a class"
        size += " and as many again for validation" if _draws_validation(held, settings) else ""
        pool = splits | {split: held[split] for split in held if split not in settings.files}
        draw = count, pool
    fold = f"fold {settings.fold} of {settings.folds}, " if settings.folds else ""
    notes, texts = list(_describe(splits, labels)), _mlm_texts(settings, splits["train"])
    return MaskCorpus(splits, f"{name} ({fold}{size})", notes, labels, texts, draw)


def _read_file(settings: MaskDataSettings, path: str) -> list[Labelled]:
    columns = settings.text_column, settings.label_column
    return readers.read_labelled(path, *columns, settings.dialect)


def _split_source(settings: MaskDataSettings, learns: bool) -> Splits:
    source, seed = settings.source, settings.split_seed
    held_out = [name for name in SPLITS[1:] if name not in settings.files]
    if source in readers.PUBLIC:
        parts = {name: readers.read_public(source, name) for name in ("train", *held_out)}
        examples = [example for part in parts.values() for example in part]
        if parts.get("validation") == [] and not settings.labels_per_class:
            parts |= split_examples(parts["train"], ["validation"], seed)
    else:
        if source == "sample":
            examples = readers.read_labelled(readers.SAMPLES / "citations.jsonl")
        else:
            examples = _read_file(settings, source)
        _classes(examples, source)
        if learns and not settings.new_classes:
            refuse_slips([examples], "add --new-classes (for fit, --data.new_classes true)")
        parts = split_examples(examples, held_out, seed)
    if settings.folds:
        parts = fold_examples(examples, settings.fold_names(), seed)
    return {
        name: subsample(part, limit, seed) if (limit := settings.limit(name)) else part
        for name, part in parts.items()
    }


def _draws_validation(held: Splits, settings: MaskDataSettings) -> bool:
    return not (settings.validation or held["validation"])


def _drawn(held: Splits, count: int, seed: int, settings: MaskDataSettings) -> Splits:
    names = SPLITS[: 1 + _draws_validation(held, settings)]
    return dict(zip(names, draw_by_class(held["train"], count, len(names), seed), strict=True))


def with_labels(splits: Splits, labels: list[str]) -> Splits:
    """The splits with each label spelt as in `labels`, which must have them all."""
    return {name: readers.unify_labels(part, labels) for name, part in splits.items()}


def class_weights(
    wanted: str | dict[str, float], training: list[Labelled], labels: list[str]
) -> list[float]:
    """Each class's weight in the loss, scaled so that the training texts' mean is 1."""
    sizes = Counter(example.label for example in training)
    if isinstance(wanted, str):
        wanted = {label: 1 / sizes[label] for label in labels}
    if unknown := set(wanted) - set(labels):
        raise UserError(f"model.class_weights: there is no class {excerpt(unknown.pop())}")
    total = sum(wanted.get(label, 1) * size for label, size in sizes.items())
    return [wanted.get(label, 1) * len(training) / total for label in labels]


def _classes(examples: list[Labelled], source: str) -> list[str]:
    labels = sorted({example.label for example in examples})
    if len(labels) < 2:
        raise UserError(
            f"{source}: every training text has the class {excerpt(labels[0])}; "
            "two classes are needed"
        )
    return labels


def _mlm_texts(settings: MaskDataSettings, training: list[Labelled]) -> dict[str, list[str]]:
    texts = {TASK_TEXT: [example.text for example in training]}
    for number, source in enumerate(settings.unlabelled or [], 1):
        name = Path(source).stem
        name = f"{name} {number}" if name in texts else name
        texts[name] = readers.read_domain_text(source, settings.text_column, settings.dialect)
    return texts


def _describe(splits: Splits, labels: list[str]) -> Iterator[str]:
    for name, part in splits.items():
        counts = Counter(example.label for example in part)
        sizes = sorted({counts[label] for label in labels})
        if len(labels) <= _MOST_LISTED:
            yield f"Classes in {name}: {', '.join(f'{c} {counts[c]:,}' for c in labels)}."
        else:
            each = f"{sizes[0]:,} to {sizes[-1]:,}" if sizes[1:] else f"{sizes[0]:,}"
            yield f"Classes in {name}: {len(labels):,}, with {each} texts each."
    distinct = {name: {same_text(e.text) for e in part} for name, part in splits.items()}
    for name, other in (("validation", "train"), ("test", "train"), ("test", "validation")):
        if shared := sum(same_text(e.text) in distinct[other] for e in splits[name]):
            yield f"{shared:,} of {len(splits[name]):,} {name} texts also appear in {other}."

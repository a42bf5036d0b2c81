"""A run's labelled texts, split for training, validation and the test; and its texts for MLM."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from domain_mask.corpus import readers
from domain_mask.corpus.readers import TASK_TEXT, Labelled
from domain_mask.corpus.splits import fold_examples, same_text, split_examples, subsample
from domain_mask.training.settings import MaskDataSettings
from rolemask_common.errors import UserError, excerpt
from rolemask_common.training.corpus import Corpus, read_splits
from rolemask_common.training.settings import SPLITS

Splits = dict[str, list[Labelled]]


@dataclass(frozen=True)
class MaskCorpus(Corpus[Labelled]):
    labels: list[str]
    """The training split's."""
    texts: dict[str, list[str]]
    """Each corpus that masked language modelling (MLM) can use, by name."""

    def as_json(self, item: Labelled) -> object:
        return item.text, item.label


def read_corpus(settings: MaskDataSettings, needed: Sequence[str]) -> MaskCorpus:
    source, columns = settings.source, (settings.text_column, settings.label_column)

    def read_file(path: str) -> list[Labelled]:
        return readers.read_labelled(path, *columns, settings.dialect)

    def split_source() -> Splits:
        held_out = [name for name in SPLITS[1:] if name not in settings.files]
        if source in readers.PUBLIC:
            parts = {name: readers.read_public(source, name) for name in ("train", *held_out)}
            examples = [example for part in parts.values() for example in part]
        else:
            sample = readers.SAMPLES / "citations.jsonl"
            examples = readers.read_labelled(sample) if source == "sample" else read_file(source)
            _classes(examples, source)
            parts = split_examples(examples, held_out, settings.split_seed)
        if settings.folds:
            parts = fold_examples(examples, settings.fold_names(), settings.split_seed)
        return {
            name: subsample(part, settings.limit(name), settings.split_seed)
            for name, part in parts.items()
        }

    splits = read_splits(settings, needed, read_file, split_source)
    name = readers.NAMED.get(source, Path(source).name)
    if "train" not in splits:
        return MaskCorpus(splits, name, [], [], {})
    labels = _classes(splits["train"], source)
    splits = with_labels(splits, labels)
    fold = f"fold {settings.fold} of {settings.folds}, " if settings.folds else ""
    title = f"{name} ({fold}{len(splits['train']):,} training texts)"
    texts = _mlm_texts(settings, splits["train"])
    return MaskCorpus(splits, title, list(_describe(splits, labels)), labels, texts)


def with_labels(splits: Splits, labels: list[str]) -> Splits:
    """The splits with each label spelt as in `labels`, which must have them all."""
    unified = {name: readers.unify_labels(part, labels) for name, part in splits.items()}
    for part in unified.values():
        if new := next((example for example in part if example.label not in labels), None):
            raise UserError(f"{new.origin}: training never saw the class {excerpt(new.label)}")
    return unified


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
        yield f"Classes in {name}: {', '.join(f'{c} {counts[c]:,}' for c in labels)}."
    distinct = {name: {same_text(e.text) for e in part} for name, part in splits.items()}
    for name, other in (("validation", "train"), ("test", "train"), ("test", "validation")):
        if shared := sum(same_text(e.text) in distinct[other] for e in splits[name]):
            yield f"{shared:,} of {len(splits[name]):,} {name} texts also appear in {other}."

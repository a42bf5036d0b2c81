"""A run's records, split for training, validation and the test."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from rolemask_common.basics.errors import UserError
from rolemask_common.modeling.segmenter import segmenter
from rolemask_common.training.corpus import Corpus, read_splits
from srl_decoder.corpus.readers import NAMED, read_records, unify_roles, with_predicates
from srl_decoder.corpus.records import Record
from srl_decoder.corpus.splits import first_sentences, split_records
from srl_decoder.features.tokens import split_words
from srl_decoder.training.settings import SrlDataSettings


@dataclass(frozen=True)
class SrlCorpus(Corpus[Record]):
    """The roles and frames are the training split's."""

    roles: list[str]
    frames: list[str]

    def as_json(self, item: Record) -> object:
        return replace(item, extra={}).to_json()


def read_corpus(settings: SrlDataSettings, needed: Sequence[str], seed: int = 0) -> SrlCorpus:
    """No split depends on the run's seed."""

    def read_file(source: str) -> list[Record]:
        return with_predicates(read_records(source, settings.encoding))

    def is_short(record: Record) -> bool:
        limit = settings.max_words
        return limit is None or len(split_words(segmenter(), record.text, record.origin)) <= limit

    def split_source() -> dict[str, list[Record]]:
        records, folds = read_file(settings.source), settings.fold_names()
        parts = split_records(records, settings.split_by, settings.split_seed, folds)
        for name in settings.files:
            parts["train"] += parts.pop(name)
        return {
            name: first_sentences(part, settings.limit(name), is_short)
            for name, part in parts.items()
        }

    splits = read_splits(settings, needed, read_file, split_source)
    training = unify_roles(splits.get("train", []))
    roles = sorted({argument.role for record in training for argument in record.arguments})
    if training:
        if not roles:
            raise UserError(f"{settings.source}: no training record has an argument")
        splits = {
            name: training if name == "train" else unify_roles(part, roles)
            for name, part in splits.items()
        }
    frames = sorted({record.frame for record in training if record.frame})
    return SrlCorpus(splits, _title(settings, len(training)), [], roles, frames)


def _title(settings: SrlDataSettings, records: int) -> str:
    how = ["given splits" if len(settings.files) == 2 else f"split by {settings.split_by}"]
    if settings.split_seed:
        how.append(f"split seed {settings.split_seed}")
    if settings.folds:
        how.append(f"fold {settings.fold} of {settings.folds}")
    if settings.max_words:
        how.append(f"at most {settings.max_words} words")
    name = NAMED.get(settings.source, Path(settings.source).name)
    return f"{name} ({', '.join(how)}, {records:,} training records)"

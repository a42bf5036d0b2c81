"""Labelled and unlabelled texts, from a user's file or a corpus's name."""

import re
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from domain_mask.blend.items import MARKER
from rolemask_common.errors import UserError, excerpt, note
from rolemask_common.labels import fold, unify
from rolemask_common.storage import files, tables
from rolemask_common.storage.columns import Dialect
from rolemask_common.storage.downloads import fetch_corpus

SAMPLES = Path(__file__).parents[1] / "samples"
PUBLIC = {
    "acl-arc": "ACL-ARC",
    "scierc": "SciERC",
    "chemprot": "ChemProt",
    "banking77": "Banking77",
}
NAMED = PUBLIC | {"sample": "the model-labelled sample"}
TASK_TEXT = "task text"
"""The name of the training texts as a corpus for masked language modelling."""

_PLAIN = Dialect()
_SEVERAL = "For several labels a text, use train with --label-separator"
_LIST_MARKS = re.compile(r"[,;|、，\[\]'\"]")
_ENTITY = re.compile(r"<< (.+?) >>|\[\[ (.+?) \]\]")


@dataclass(frozen=True)
class Labelled:
    text: str
    label: str
    origin: str = field(default="an example", compare=False)
    extra: Mapping[str, object] = field(default_factory=dict, compare=False, repr=False)
    """The row's other columns."""


def read_labelled(
    path: files.StrPath,
    text_column: str = "text",
    label_column: str = "label",
    dialect: Dialect = _PLAIN,
) -> list[Labelled]:
    if len(ours := {fold(text_column), fold(label_column)}) < 2:
        raise UserError(f"the text and the label cannot both be the column {text_column}")
    examples = []
    for row in tables.read_rows(path, (text_column, label_column), dialect):
        if row.error:
            raise UserError(row.error)
        text, label = row.cells
        if fault := tables.text_fault(text):
            raise UserError(f"{row.origin}: {fault}")
        extra = {name: cell for name, cell in row.every.items() if fold(name) not in ours}
        examples.append(Labelled(str(text), one_label(label, row.origin), row.origin, extra))
    _note_lists(examples)
    return unify_labels(examples)


def _note_lists(examples: list[Labelled]) -> None:
    """A label whose parts are other labels is probably several of them."""
    labels = {fold(example.label) for example in examples}
    parts = {label: [p for p in map(fold, _LIST_MARKS.split(label)) if p] for label in labels}
    lists = {label for label in labels if len(parts[label]) > 1 and labels & set(parts[label])}
    if listed := [example for example in examples if fold(example.label) in lists]:
        note(
            f"{len(listed):,} labels look like lists, and each is read as one class. "
            f"The first: {excerpt(listed[0].label)} at {listed[0].origin}. {_SEVERAL}"
        )


def unify_labels(examples: list[Labelled], known: Sequence[str] = ()) -> list[Labelled]:
    spellings = unify(((e.label, e.origin) for e in examples), known)
    return [replace(example, label=spellings[example.label]) for example in examples]


def read_public(name: str, split: str) -> list[Labelled]:
    """One split of a public corpus. Banking77's validation split is empty."""
    if name == "banking77":
        paths = (path for path in fetch_corpus(name) if path.stem == split)
        return [example for path in paths for example in read_labelled(path, "text", "category")]

    import datasets

    datasets.disable_progress_bars()
    stem = "dev" if split == "validation" else split
    path = next(path for path in fetch_corpus(name) if path.stem == stem)
    with tempfile.TemporaryDirectory() as scratch:
        rows = datasets.Dataset.from_json(str(path), cache_dir=scratch, keep_in_memory=True)
    pairs = zip(rows["text"][:], rows["label"][:], strict=True)
    return [Labelled(*pair, files.location(path, line)) for line, pair in enumerate(pairs, 1)]


def read_domain_text(source: str, text_column: str, dialect: Dialect) -> list[str]:
    """Text for MLM. A public corpus gives its distinct training texts, without entity markers."""
    if source in PUBLIC:
        return list(dict.fromkeys(MARKER.sub("", e.text) for e in read_public(source, "train")))
    if source == "sample":
        source, dialect = str(SAMPLES / "domain.txt"), _PLAIN
    if tables.suffix(source) in tables.TABLE_SUFFIXES:
        texts = tables.read_texts(source, text_column, dialect)
    else:
        texts = tables.read_texts(source, None, Dialect(dialect.encoding))
    return [text.text for text in tables.checked(texts)]


def read_terms(source: str, encoding: str = "utf-8") -> list[str]:
    """One term a line. A public corpus gives the entities marked in its training split."""
    if source in PUBLIC:
        marked = (
            m[1] or m[2] for e in read_public(source, "train") for m in _ENTITY.finditer(e.text)
        )
        return sorted({MARKER.sub("", term) for term in marked})
    path = SAMPLES / "terms.txt" if source == "sample" else source
    _, lines = files.from_first_filled(path, encoding)
    return sorted({term.strip() for _, term in lines if term.strip()})


def one_label(value: object, origin: str) -> str:
    if value is None or value != value or not str(value).strip():
        raise UserError(f"{origin}: the label is missing")
    if isinstance(value, list | dict):
        raise UserError(f"{origin}: a text takes one label, not {excerpt(value)}. {_SEVERAL}")
    return str(value).lower() if isinstance(value, bool) else str(value)

"""Labelled and unlabelled texts, from a user's file or a corpus's name."""

import re
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path

from domain_mask.corpus.tables import read_table
from rolemask_common.errors import UserError, excerpt
from rolemask_common.labels import fold, unify
from rolemask_common.storage import files
from rolemask_common.storage.downloads import fetch_corpus

SAMPLES = Path(__file__).parents[1] / "samples"
PUBLIC = {"acl-arc": "ACL-ARC", "scierc": "SciERC", "chemprot": "ChemProt"}
NAMED = PUBLIC | {"sample": "the model-labelled sample"}
TASK_TEXT = "task text"
"""The name of the training texts as a corpus for masked language modelling."""
TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl")

_ENTITY = re.compile(r"<< (.+?) >>|\[\[ (.+?) \]\]")
_MARKER = re.compile(r"(<<|\[\[) | (>>|\]\])")


@dataclass(frozen=True)
class Labelled:
    text: str
    label: str
    origin: str = field(default="an example", compare=False)


def read_labelled(
    path: files.StrPath,
    text_column: str = "text",
    label_column: str = "label",
    encoding: str = "utf-8",
) -> list[Labelled]:
    if fold(text_column) == fold(label_column):
        raise UserError(f"the text and the label cannot both be the column {text_column}")
    examples = [
        Labelled(_text(text, origin), _label(label, origin), origin)
        for (text, label), origin in read_table(path, (text_column, label_column), encoding)
    ]
    if not examples:
        raise UserError(f"{files.source_name(path)}: there are no rows under the header")
    return unify_labels(examples)


def unify_labels(examples: list[Labelled], known: Sequence[str] = ()) -> list[Labelled]:
    spellings = unify(((e.label, e.origin) for e in examples), known)
    return [replace(example, label=spellings[example.label]) for example in examples]


def read_unlabelled(
    path: files.StrPath, text_column: str | None = None, encoding: str = "utf-8"
) -> Iterator[tuple[str, str]]:
    """(text, its location): lines, unless a column is named or the ending is a table's."""
    if text_column is None and Path(path).suffix.lower() not in TABLE_SUFFIXES:
        return files.read_texts(path, encoding)
    rows = read_table(path, [text_column or "text"], encoding)
    texts = ((_text(cells[0], origin), origin) for cells, origin in rows)
    if (first := next(texts, None)) is None:
        raise UserError(f"{files.source_name(path)}: there are no rows under the header")
    return chain([first], texts)


def read_public(name: str, split: str) -> list[Labelled]:
    """One split of ACL-ARC, SciERC or ChemProt."""
    import datasets

    datasets.disable_progress_bars()
    stem = "dev" if split == "validation" else split
    path = next(path for path in fetch_corpus(name) if path.stem == stem)
    with tempfile.TemporaryDirectory() as scratch:
        rows = datasets.Dataset.from_json(str(path), cache_dir=scratch, keep_in_memory=True)
    pairs = zip(rows["text"][:], rows["label"][:], strict=True)
    return [Labelled(*pair, files.location(path, line)) for line, pair in enumerate(pairs, 1)]


def read_domain_text(source: str, text_column: str, encoding: str) -> list[str]:
    """Text for MLM. A public corpus gives its distinct training texts, without entity markers."""
    if source in PUBLIC:
        return list(dict.fromkeys(_MARKER.sub("", e.text) for e in read_public(source, "train")))
    if source == "sample":
        source, encoding = str(SAMPLES / "domain.txt"), "utf-8"
    column = text_column if Path(source).suffix.lower() in TABLE_SUFFIXES else None
    return [text for text, _ in read_unlabelled(source, column, encoding)]


def read_terms(source: str, encoding: str = "utf-8") -> list[str]:
    """One term a line. A public corpus gives the entities marked in its training split."""
    if source in PUBLIC:
        marked = (
            m[1] or m[2] for e in read_public(source, "train") for m in _ENTITY.finditer(e.text)
        )
        return sorted({_MARKER.sub("", term) for term in marked})
    path = SAMPLES / "terms.txt" if source == "sample" else source
    return sorted({term.strip() for term, _ in files.read_texts(path, encoding)})


def _text(value: object, origin: str) -> str:
    if value is None or (isinstance(value, str) and not value.strip()):
        raise UserError(f"{origin}: the text is missing")
    if not isinstance(value, str):
        raise UserError(f"{origin}: the text must be a string, not {excerpt(value)}")
    return value


def _label(value: object, origin: str) -> str:
    if value is None or value != value or not str(value).strip():
        raise UserError(f"{origin}: the label is missing")
    if isinstance(value, list | dict):
        raise UserError(f"{origin}: a text takes one label, not {excerpt(value)}")
    return str(value).lower() if isinstance(value, bool) else str(value)

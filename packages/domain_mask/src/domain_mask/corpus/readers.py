"""Labelled and unlabelled texts, from a user's file or a corpus's name."""

import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from domain_mask.corpus.cells import (
    AT_RANDOM,
    NO_CLASS,
    PICKED,
    TYPICAL,
    UNSURE,
    is_blank,
    listed_labels,
    split_labels,
)
from domain_mask.corpus.items import MARKER, Item
from domain_mask.corpus.slips import looks_like
from rolemask_common.basics.errors import UserError, excerpt, note
from rolemask_common.basics.label_names import fold, unify
from rolemask_common.storage import files, tables
from rolemask_common.storage.columns import Dialect, InputRow
from rolemask_common.storage.downloads import fetch_corpus
from rolemask_common.storage.encodings import advising_for_one_file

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
_LIST_MARKS = re.compile(r"[,;|#、，；\n]")
_YES_AND_NO = {"0", "1", "0.0", "1.0", "0.", "1.", "true", "false"}
_ENTITY = re.compile(r"<< (.+?) >>|\[\[ (.+?) \]\]")


@dataclass(frozen=True)
class Labelled:
    text: str
    labels: tuple[str, ...]
    """Only `train` takes rows with several, or with none."""
    origin: str = field(default="an example", compare=False)
    extra: Mapping[str, object] = field(default_factory=dict, compare=False, repr=False)
    """The row's other columns."""
    pair: str | None = None
    picked: str = field(default="", compare=False)
    """How `suggest` came to ask for it, if it did."""

    @property
    def label(self) -> str:
        return self.labels[0]

    @property
    def item(self) -> Item:
        return Item(self.text, self.pair)


class RawRow(NamedTuple):
    """A row whose `label` is still as the user gave it."""

    item: Item
    label: object
    origin: str
    extra: Mapping[str, object] = {}


class MissingLabelError(UserError):
    pass


def read_labelled(
    path: files.StrPath,
    text_column: str = "text",
    label_column: str = "label",
    dialect: Dialect = _PLAIN,
    pair_column: str | None = None,
    separator: str | None = None,
) -> list[Labelled]:
    """With a `separator`, a row has any number of labels."""
    columns = text_column, label_column, dialect, pair_column
    return label_some(read_raw(path, *columns), separator, blank_is_unlabelled=False)[0]


def read_raw(
    path: files.StrPath,
    text_column: str,
    label_column: str,
    dialect: Dialect,
    pair_column: str | None,
) -> Iterator[RawRow]:
    names = [text_column, label_column, *filter(None, [pair_column])]
    if len(ours := set(map(fold, names))) < len(names):
        if pair_column:
            raise UserError("the text, its pair and the label need a column each")
        raise UserError(f"the text and the label cannot both be the column {text_column}")
    for row in _sound_rows(path, names, dialect):
        text, label, *pair = row.cells
        if fault := next(filter(None, map(tables.text_fault, (text, *pair))), None):
            raise UserError(f"{row.origin}: {fault}")
        extra = {name: cell for name, cell in row.every.items() if fold(name) not in ours}
        yield RawRow(Item(str(text), *map(str, pair)), label, row.origin, extra)


def _sound_rows(path: files.StrPath, names: list[str], dialect: Dialect) -> Iterator[InputRow]:
    with advising_for_one_file(path):
        for row in tables.read_rows(path, names, dialect):
            if row.error:
                raise UserError(row.error)
            yield row


def label_some(
    rows: Iterable[RawRow],
    separator: str | None,
    blank_is_unlabelled: bool,
    known: Sequence[str] = (),
) -> tuple[list[Labelled], list[Item]]:
    """The labelled rows, spelt as the `known` classes are, and the texts of the others.

    With a `separator`, an empty list says that no class applies, and a blank cell says nothing.
    """
    examples, unlabelled = [], []
    for item, cell, origin, extra in rows:
        labels = _labels(cell, separator, origin)
        # doccano, which always writes Comments, gives [] for a text that nobody has looked at.
        says_none = separator and not (blank_is_unlabelled and "Comments" in extra)
        if labels or (says_none and not is_blank(cell)):
            examples.append(Labelled(item.text, labels, origin, extra, item.pair, _picked(extra)))
        elif blank_is_unlabelled:
            unlabelled.append(item)
        else:
            none = " (for a text that has no class, write [])" if separator else ""
            raise MissingLabelError(f"{origin}: the label is missing{none}")
    if separator:
        _refuse_vectors(examples)
    if empty := [example for example in examples if not example.labels]:
        note(f"{len(empty):,} rows say that their text has no class. The first: {empty[0].origin}")
    _note_lists(examples)
    return unify_labels(examples, known, allow_unknown=True), unlabelled


def _picked(extra: Mapping[str, object]) -> str:
    """Beside a user's own column of that name, ours has a longer one."""
    cells = (fold(str(cell)) for name, cell in extra.items() if fold(name).startswith(PICKED))
    return next((cell for cell in cells if cell in (AT_RANDOM, TYPICAL, UNSURE)), "")


def _labels(cell: object, separator: str | None, origin: str) -> tuple[str, ...]:
    if is_blank(cell) or (separator and cell in (NO_CLASS, [NO_CLASS])):
        return ()
    if (labels := listed_labels(cell, origin)) is None:
        labels = split_labels(cell, separator) if separator and isinstance(cell, str) else [cell]
    labels = [label for label in labels if not is_blank(label)]
    if len(labels) > 1 and not separator:
        raise UserError(f"{origin}: a text takes one label, not {excerpt(labels)}. {_SEVERAL} ,")
    return tuple(str(label).lower() if isinstance(label, bool) else str(label) for label in labels)


def classes_of(examples: Iterable[Labelled]) -> list[str]:
    return sorted({label for example in examples for label in example.labels})


def were_chosen(rows: Iterable[Labelled]) -> bool:
    """Whether `suggest` chose some, so that a score on them says little of new texts."""
    return any(row.picked not in ("", AT_RANDOM) for row in rows)


def _refuse_vectors(rows: list[Labelled]) -> None:
    sizes, values = {len(row.labels) for row in rows}, {x for row in rows for x in row.labels}
    if len(sizes) == 1 < sizes.pop() and set(map(fold, values)) <= _YES_AND_NO:
        raise UserError(
            f"{rows[0].origin}: the labels are vectors of 0 and 1, which do not name their "
            'classes. List the classes that each text has, such as ["food", "price"]'
        )


def _note_lists(examples: list[Labelled]) -> None:
    """A label whose parts are other labels is probably several of them."""
    labels = set(map(fold, classes_of(examples)))
    parts = {x: [p for part in _LIST_MARKS.split(x) if (p := part.strip(" []'\""))] for x in labels}
    lists = {label for label in labels if len(parts[label]) > 1 and labels & set(parts[label])}
    if listed := [(x, e.origin) for e in examples for x in e.labels if fold(x) in lists]:
        label, origin = listed[0]
        mark = next(iter(_LIST_MARKS.findall(label)), ",")
        note(
            f"{len(listed):,} labels look like lists, and each is read as one class. "
            f"The first: {excerpt(label)} at {origin}. {_SEVERAL} {shlex.quote(mark)}"
        )


def unify_labels(
    examples: Sequence[Labelled], known: Sequence[str] = (), allow_unknown: bool = False
) -> list[Labelled]:
    """With each label in one spelling, which is the `known` one if there is one."""
    spelt = unify(((label, e.origin) for e in examples for label in e.labels), known)
    unified = [replace(e, labels=tuple(sorted({spelt[x] for x in e.labels}))) for e in examples]
    if known and not allow_unknown and (unknown := set(spelt.values()) - set(known)):
        row, label = next((e, x) for e in unified for x in e.labels if x in unknown)
        meant = [f". Is it {excerpt(name)}?" for name in known if looks_like(label, name)]
        raise UserError(
            f"{row.origin}: training never saw the class {excerpt(label)}{''.join(meant[:1])}"
        )
    return unified


def read_public(name: str, split: str) -> list[Labelled]:
    """One split of a public corpus. Banking77's validation split is empty."""
    if name == "banking77":
        paths = (path for path in fetch_corpus(name) if path.stem == split)
        return [example for path in paths for example in read_labelled(path, "text", "category")]
    stem = "dev" if split == "validation" else split
    path = next(path for path in fetch_corpus(name) if path.stem == stem)
    # The corpus's other keys are not the user's own, so they are not kept as `extra`.
    rows = tables.read_rows(path, ["text", "label"])
    return [Labelled(str(row.cells[0]), (str(row.cells[1]),), row.origin) for row in rows]


def read_domain_text(source: str, text_column: str, dialect: Dialect) -> list[str]:
    """Text for MLM. A public corpus gives its distinct training texts, without entity markers."""
    if source in PUBLIC:
        return list(dict.fromkeys(MARKER.sub("", e.text) for e in read_public(source, "train")))
    if source == "sample":
        source, dialect = str(SAMPLES / "domain.txt"), _PLAIN
    with advising_for_one_file(source):
        if tables.suffix(source) in tables.TABLE_SUFFIXES:
            texts = tables.read_texts(source, text_column, dialect)
        else:
            texts = tables.read_texts(source, None, Dialect(dialect.encoding))
        return [text.text for text in tables.checked(texts)]


def read_unlabelled(
    source: str, text_column: str, dialect: Dialect, pair_column: str | None
) -> list[Item]:
    """Texts as a classifier is given them. A public corpus gives those of its training split."""
    if source in PUBLIC:
        return [row.item for row in read_public(source, "train")]
    if not pair_column:
        return list(map(Item, read_domain_text(source, text_column, dialect)))
    with advising_for_one_file(source):
        texts = tables.read_texts(source, text_column, dialect, [pair_column])
        return [item_of(t, pair_column) for t in tables.checked(with_pairs(texts, pair_column))]


def has_column(path: str, name: str, dialect: Dialect) -> bool:
    with suppress(UserError):
        return Path(path).is_file() and next(tables.read_rows(path, [name], dialect)).cells != [
            None
        ]
    return False


def read_classes(path: str, label_column: str, dialect: Dialect) -> list[Labelled]:
    """A row for each class, whose text is its description. A line may be `name: description`."""
    column, rows = None, []
    if tables.suffix(path) in tables.TABLE_SUFFIXES:
        usual = (label_column, "label", "class", "name")
        column = next((name for name in usual if has_column(path, name, dialect)), None)
        if column is None and has_column(path, "1", replace(dialect, header=False)):
            raise UserError(f"{path}: expected classes under the header label, class or name")
        column = column or label_column
    for row in tables.checked(tables.read_texts(path, column, dialect)):
        name, *more = [row.text] if column else re.split(r"\t|:\s|:$|：", row.text, maxsplit=1)
        more += [str(v or "") for key, v in row.every.items() if fold(key) == "description"]
        if not name.strip() or (len(row.every) > 1 and not more):
            raise UserError(f"{row.origin}: expected a class's label, and at most its description")
        rows.append(Labelled(" ".join(more).strip(), (name.strip(),), row.origin))
    return rows


def with_pairs(texts: Iterable[tables.InputText], column: str | None) -> Iterator[tables.InputText]:
    """A row whose second text is missing becomes a bad one."""
    for text in texts:
        fault = tables.text_fault(text.kept[column]) if column and not text.error else None
        yield text._replace(error=f"{text.origin}: in {column}, {fault}") if fault else text


def item_of(text: tables.InputText, pair_column: str | None) -> Item:
    return Item(text.text, str(text.kept[pair_column]) if pair_column else None)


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

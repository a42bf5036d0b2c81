"""Records from a file, a folder or a corpus's name, whatever the format."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice, tee
from pathlib import Path

from rolemask_common.basics.errors import UserError, excerpt, note
from rolemask_common.basics.label_names import unify
from rolemask_common.storage import files
from rolemask_common.storage.downloads import fetch_corpus
from rolemask_common.storage.encodings import encoding_of
from srl_decoder.corpus import brackets, conll, keyaki, knp, npcmj, thesaurus, wac
from srl_decoder.corpus.keyaki_events import whole_events
from srl_decoder.corpus.records import Record, from_json
from srl_decoder.corpus.splits import split_records

SAMPLE = Path(__file__).parents[1] / "sample.jsonl"
NAMED = {
    "keyaki": "Keyaki",
    "keyaki-copulas": "Keyaki with copulas",
    "keyaki-events": "Keyaki as whole events",
    "wac": "the Wikipedia Annotated Corpus",
    "thesaurus": "the Predicate Thesaurus",
    "sample": "the model-labelled sample",
}
SUFFIXES = (".psd", ".json", ".jsonl", ".conll", ".gold_conll", ".v4_gold_conll", ".knp")

_COMMENT_LINES = 1000
_CONVERT = "Convert it to records or to BIO columns first"


def read_records(source: files.StrPath, encoding: str = "utf-8") -> list[Record]:
    """Read records, NPCMJ-PT, Keyaki's trees, KNP or CoNLL columns; or a NAMED corpus."""
    if source == "thesaurus":
        return [entry.record for entry in thesaurus.read_entries()]
    if source == "wac":
        return [record for part in wac.read_splits().values() for record in part]
    if source in NAMED:
        paths, encoding = [SAMPLE] if source == "sample" else fetch_corpus("keyaki"), "utf-8"
    elif os.path.isdir(source):
        paths = _files_in(Path(source))
    else:
        paths = [Path(source)]
    records = [record for path in paths for record in _read_file(path, encoding, str(source))]
    if not records:
        raise UserError(f"{files.source_name(source)}: there are no records in it")
    if edited := [record for record in records if record.moved]:
        note(
            f"In {len(edited):,} records, a phrase's text is not at its start and end, and is "
            f"placed where it stands. The first: {edited[0].origin}"
        )
    return unify_roles(records)


def read_splits(source: str, encoding: str = "utf-8") -> dict[str, list[Record]]:
    """A corpus's own, or else those by sentence."""
    if source == "wac":
        return wac.read_splits()
    return split_records(read_records(source, encoding), "sentence")


def _files_in(folder: Path) -> list[Path]:
    """Its own files or, if it has none, those of the folders under it, as OntoNotes has them."""
    found = sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in SUFFIXES
        and path.is_file()
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )
    if not found:
        raise UserError(f"{folder}: the folder has no file ending in {', '.join(SUFFIXES)}")
    own = [path for path in found if path.parent == folder]
    if 0 < len(own) < len(found):
        note(f"{folder}: its own files are read, and not {len(found) - len(own):,} in its folders")
    return own or found


def with_predicates(records: list[Record]) -> list[Record]:
    """Leave out, and say so, the lines in which `label` found no predicate."""
    if empty := [record for record in records if record.predicate is None]:
        note(
            f"{len(empty):,} texts have no predicate and are left out. The first: {empty[0].origin}"
        )
    return [record for record in records if record.predicate]


def unify_roles(records: list[Record], known: Sequence[str] = ()) -> list[Record]:
    spellings = unify(((a.role, r.origin) for r in records for a in r.arguments), known)
    if all(role == spelling for role, spelling in spellings.items()):
        return records
    return [
        replace(r, arguments=tuple(replace(a, role=spellings[a.role]) for a in r.arguments))
        for r in records
    ]


def _read_file(path: Path, encoding: str, source: str) -> Iterable[Record]:
    # Only a JSON array may stand on one very long line.
    first, lines = files.from_first_filled(path, encoding_of(path, encoding), files.MAX_DOCUMENT)
    opening = first[1].strip()
    is_json = re.match(r'\[\s*([\[{\]]|$)|\{\s*(["}]|$)', opening)
    if is_json and opening[0] == "[":
        return _from_objects(_array(files.join_lines(lines, path), path, first[0]))
    lines = (files.within_limit(line, path) for line in lines)
    if not is_json:
        lines, ahead = tee(lines)
        rows = (line for _, line in islice(ahead, _COMMENT_LINES) if not line.startswith("#"))
        row = next(filter(str.strip, rows), "")
        if knp.is_knp(opening, row):
            return knp.read_knp(lines, path)
        _refuse_by_name(opening, row, files.location(path, first[0]))
        if not conll.is_row(row) and opening[0] != "(" and brackets.is_row(row):
            return brackets.read_brackets(lines, path)
        if conll.is_row(opening) or opening[0] == "#":
            return conll.read_columns(lines, path)
    if opening[0] == "(":
        transform = whole_events if source == "keyaki-events" else None
        return keyaki.read_trees(
            lines, path, source == "keyaki-copulas" or bool(transform), transform
        )
    if opening[0] == "{":
        files.refuse_one_object(first, lines, path)
        return _from_objects(files.json_lines(lines, path))
    raise UserError(
        f"{files.location(path, first[0])}: {excerpt(opening)} opens none of the formats: "
        "JSON Lines, a JSON array, bracketed trees, KNP, or CoNLL columns"
    )


def _refuse_by_name(opening: str, row: str, origin: str) -> None:
    """`row` is the first line that is no comment."""
    cells = row.split("\t")
    if opening.startswith("# global.columns"):
        raise UserError(f"{origin}: this is CoNLL-U Plus, which is not read. {_CONVERT}")
    if len(cells) >= 14 and cells[0] == "1" and cells[12] in ("Y", "_"):
        raise UserError(f"{origin}: this is CoNLL-2009, which marks heads and no spans. {_CONVERT}")
    if len(cells) == 10 and re.fullmatch(r"1(-\d+)?", cells[0]):
        raise UserError(f"{origin}: this is CoNLL-U, which has no roles. {_CONVERT}")


def _from_objects(objects: Iterator[tuple[object, str]]) -> Iterable[Record]:
    first = next(objects, None)
    if first is None:
        return []
    if npcmj.is_entry(first[0]):
        return npcmj.read_entries(chain([first], objects))
    return (from_json(fields, origin) for fields, origin in chain([first], objects))


def _array(text: str, path: Path, line: int) -> Iterator[tuple[object, str]]:
    for number, (item, start) in enumerate(files.json_array(text, path, line), 1):
        yield item, f"{files.location(path, start)} (record {number})"

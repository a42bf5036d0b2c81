"""Records from a file, a folder or a corpus's name, whatever the format."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

from rolemask_common.errors import UserError, excerpt, note
from rolemask_common.labels import unify
from rolemask_common.storage import files
from rolemask_common.storage.downloads import fetch_corpus
from srl_decoder.corpus import conll, keyaki, npcmj
from srl_decoder.corpus.records import Record, from_json

SAMPLE = Path(__file__).parents[1] / "sample.jsonl"
NAMED = {"keyaki": "Keyaki", "sample": "the model-labelled sample"}
SUFFIXES = (".psd", ".json", ".jsonl", ".conll")


def read_records(source: files.StrPath, encoding: str = "utf-8") -> list[Record]:
    """Read records, NPCMJ-PT, Keyaki's trees or CoNLL columns; or `keyaki` or `sample` by name."""
    if source in NAMED:
        paths, encoding = [SAMPLE] if source == "sample" else fetch_corpus("keyaki"), "utf-8"
    elif os.path.isdir(source):
        found = (path for path in Path(source).iterdir() if not path.name.startswith("."))
        paths = sorted(path for path in found if path.suffix.lower() in SUFFIXES)
        if not paths:
            raise UserError(f"{source}: the folder has no file ending in {', '.join(SUFFIXES)}")
    else:
        paths = [Path(source)]
    records = [record for path in paths for record in _read_file(path, encoding)]
    if not records:
        raise UserError(f"{files.source_name(source)}: there are no records in it")
    return unify_roles(records)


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


def _read_file(path: Path, encoding: str) -> Iterable[Record]:
    # Only a JSON array may stand on one very long line.
    first, lines = files.from_first_filled(path, encoding, files.MAX_DOCUMENT)
    opening = first[1].strip()
    is_json = re.match(r'\[\s*([\[{\]]|$)|\{\s*(["}]|$)', opening)
    if is_json and opening[0] == "[":
        return _from_objects(_array(files.join_lines(lines, path), path, first[0]))
    lines = (files.within_limit(line, path) for line in lines)
    if not is_json and (conll.is_row(opening) or opening[0] == "#"):
        return conll.read_columns(lines, path)
    if opening[0] == "(":
        return keyaki.read_trees(lines, path)
    if opening[0] == "{":
        return _from_objects(files.json_lines(lines, path))
    raise UserError(
        f"{files.location(path, first[0])}: {excerpt(opening)} opens none of the formats: "
        "JSON Lines, a JSON array, bracketed trees, or CoNLL columns"
    )


def _from_objects(objects: Iterator[tuple[object, str]]) -> Iterable[Record]:
    first = next(objects, None)
    if first is None:
        return []
    if npcmj.is_entry(first[0]):
        return npcmj.read_entries(chain([first], objects))
    return (from_json(fields, origin) for fields, origin in chain([first], objects))


def _array(text: str, path: Path, line: int) -> Iterator[tuple[object, str]]:
    """A JSON array's items, each with the line that it starts on."""
    items = files.parse_json(text, path, line)
    decoder, gap = json.JSONDecoder(), re.compile(r"[\s,]*")
    counted, position = 0, text.index("[") + 1
    for number, item in enumerate(items, 1):
        start = gap.match(text, position).end()  # type: ignore[union-attr]
        line, counted = line + text.count("\n", counted, start), start
        yield item, f"{files.location(path, line)} (record {number})"
        position = decoder.raw_decode(text, start)[1]

"""Records inside a spaCy Doc, which stay right when it is sliced or joined to others.

spaCy moves the offset in the key of a token's extension, but keeps the keys that fall outside a
slice. So each record lies under such a key with its sentence, and counts where that still stands.
"""

import json
from collections.abc import Iterable
from typing import Any

from spacy.tokens import Doc

from rolemask_common.storage.files import digest
from rolemask_common.storage.migration.exports import OLD_DOC_KEY, entries_of_old_doc
from srl_decoder.corpus.records import Record, from_json

_NAME = "rolemask:"
_LABELLED = ("._.", _NAME, 0, None)


def store_records(doc: Doc, records: Iterable[Record]) -> None:
    """As plain JSON, so that a Doc can be saved, and sent between processes."""
    for key in (*_our_keys(doc), OLD_DOC_KEY):
        doc.user_data.pop(key, None)
    doc.user_data[_LABELLED] = ""
    for record in records:
        assert record.sentence
        sentence = record.text[record.sentence.start : record.sentence.end]
        entry = json.dumps(record.to_json() | {"text": sentence})
        # The key has the place where the record's text began, and a name of its own.
        doc.user_data["._.", _NAME + digest(entry), 0, None] = entry


def stored_records(doc: Doc) -> list[Record] | None:
    """With the Doc's own text and offsets. None if nothing has labelled it."""
    text, keys = doc.text, _our_keys(doc)
    if not keys and OLD_DOC_KEY not in doc.user_data:
        return None
    entries = [(key[2], json.loads(doc.user_data[key])) for key in keys if key[1] != _NAME]
    entries += [(0, fields) for fields in entries_of_old_doc(doc.user_data, text)]
    records = (_placed(_moved(fields, offset), text) for offset, fields in entries)
    by_predicate = {record.predicate: record for record in records if record and record.predicate}
    return [by_predicate[predicate] for predicate in sorted(by_predicate)]


def _our_keys(doc: Doc) -> list[tuple[str, str, int, None]]:
    extensions = (key for key in doc.user_data if isinstance(key, tuple) and len(key) == 4)
    return [key for key in extensions if str(key[1]).startswith(_NAME)]


def _moved(value: Any, offset: int) -> Any:
    if isinstance(value, list):
        return [_moved(item, offset) for item in value]
    if not isinstance(value, dict):
        return value
    return {k: v + offset if k in ("start", "end") else _moved(v, offset) for k, v in value.items()}


def _placed(fields: dict[str, Any], text: str) -> Record | None:
    """A text that holds only a part of the sentence has the arguments in that part."""

    def is_inside(span: dict[str, Any]) -> bool:
        return 0 <= span.get("start", -1) < span["end"] <= len(text)

    def located(omitted: dict[str, Any]) -> dict[str, Any]:
        if is_inside(omitted) and text[omitted["start"] : omitted["end"]] == omitted["text"]:
            return omitted
        return {key: value for key, value in omitted.items() if key not in ("start", "end", "head")}

    if not fields["predicate"] or not is_inside(fields["predicate"]):
        return None
    first = fields["sentence"]["start"]
    start, end = max(first, 0), min(fields["sentence"]["end"], len(text))
    if text[start:end] != fields["text"][start - first : end - first]:
        return None
    fields |= {"text": text, "sentence": {"start": start, "end": end}}
    fields["arguments"] = list(filter(is_inside, fields["arguments"]))
    if "omitted" in fields:
        fields["omitted"] = list(map(located, fields["omitted"]))
    return from_json(fields, "a Doc")

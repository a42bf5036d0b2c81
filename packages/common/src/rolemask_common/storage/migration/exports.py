"""What format 4 left unsaid of exports, and what it kept in a spaCy Doc."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

OLD_DOC_KEY = "rolemask"


def from_4(fields: dict[str, Any], name: str) -> dict[str, Any]:
    """An export's files had no checksums."""
    return fields | {"checksums": {}} if "export" in fields else fields


def entries_of_old_doc(user_data: Mapping[Any, Any], text: str) -> Iterator[dict[str, Any]]:
    """Records lay under one key, without their sentences. In a slice, their offsets are wrong."""
    records = [json.loads(entry) for entry in user_data.get(OLD_DOC_KEY, ())]
    arguments = (argument for record in records for argument in record["arguments"])
    if all(text[a["start"] : a["end"]] == a["text"] for a in arguments):
        for record in records:
            yield record | {"text": text[record["sentence"]["start"] : record["sentence"]["end"]]}

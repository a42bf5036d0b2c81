"""What format 4 left unsaid of `train`'s state and candidates."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

from rolemask_common.basics.label_names import plain
from rolemask_common.storage.files import digest, read_json

Text = TypeVar("Text")

_KINDS = ("tfidf", "encoder", "self-trained", "tuned")


def from_4(fields: dict[str, Any], name: str) -> dict[str, Any]:
    """The state had no record of the model, but only a hash of each whole row."""
    if name == "train.json":
        return fields | {"model": None}
    if "about" in fields and "seconds" in fields:
        # Only their files' times had the candidates' order. This is the usual one.
        kind = fields["about"]["kind"] if fields["about"] else "tfidf"
        is_adapted = kind == "tuned" and fields["about"]["recipe"]["adapted"]
        return fields | {"position": _KINDS.index(kind) + is_adapted}
    return fields


def former_fold_files(stamp: Path) -> list[Path]:
    """Until format 2, `train` put each fine-tuning's rows beside its run.json."""
    names = ("train.jsonl", "validation.jsonl") if read_json(stamp)["format_version"] <= 2 else ()
    return [stamp.with_name(name) for name in names]


def blended_members(state: dict[str, Any]) -> list[dict[str, Any]]:
    """Only their names were stored, and only by a call that came to its end."""
    members = {}
    for name in state.get("weights", []):
        if name.startswith("self-trained "):
            members[name] = "self-trained", 0
            name = re.sub("^self-trained ", "frozen ", name).replace("frozen TF-IDF", "TF-IDF")
        if tuned := re.match(r"(fine-tuning|META-TARTAN), .*, (\d+) layers", name):
            members[name] = "tuned", int(tuned[2])
        else:
            members[name] = "tfidf" if name == "TF-IDF" else "encoder", 0
    return [{"name": name, "kind": kind, "layers": n} for name, (kind, n) in members.items()]


def rows_trained_on(
    state: dict[str, Any], blend: dict[str, Any], rows: Sequence[tuple[Text, Sequence[str]]]
) -> list[tuple[Text, Sequence[str]] | None]:
    """Each earlier row's text and labels, or None if its text is not among today's `rows`.

    `blend` is that of the model's card. A changed label is found by trying each of its classes.
    """
    if not (hashes := (state.get("row_hashes") or "").split()):
        return []
    settings = blend["decision"]["multi_label"], blend["held_out"]["metric"]

    def hash_of(text: Text, labels: Sequence[str]) -> str:
        return digest([text, sorted(map(plain, labels)), *settings])[:12]

    known, earlier = {hash_of(*row): row for row in rows}, set(hashes)
    if earlier - known.keys():
        changed = [text for row_hash, (text, _) in known.items() if row_hash not in earlier]
        tried = ((text, [label]) for text in changed for label in blend["labels"])
        known |= {row_hash: row for row in tried if (row_hash := hash_of(*row)) in earlier}
    return [known.get(row_hash) for row_hash in hashes]

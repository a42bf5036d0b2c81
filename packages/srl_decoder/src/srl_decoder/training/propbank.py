"""Fitting the PropBank model on the thesaurus, and scoring it with the spans given."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from srl_decoder.corpus.splits import split_records
from srl_decoder.corpus.thesaurus import Entry
from srl_decoder.japanese.analysis import analyse
from srl_decoder.japanese.case_frames import CaseSlot, Clause
from srl_decoder.japanese.phrases import case_of, phrase
from srl_decoder.propbank.maxent import Maxent, feature_hash
from srl_decoder.propbank.model import PropBank

_FIRST_SENSE = 2.0
"""What a lemma's first sense gains in log-probability. The second gains half, and so on."""


def clause_of(entry: Entry) -> Clause:
    record = entry.record
    assert record.predicate
    text, words = analyse(record.text)
    phrases = [phrase(text, words, argument) for argument in record.arguments]
    slots = [CaseSlot.of(found.case, text, found.word) for found in phrases]
    return Clause.of(text, words, record.predicate, slots)


def fit(entries: Sequence[Entry]) -> PropBank:
    clauses = list(map(clause_of, entries))
    labels = [str(entry.record.frame) for entry in entries]
    frames = Maxent.fit(
        [clause.frame_features() for clause in clauses],
        labels,
        epochs=8,
        rate=0.4,
        drop=0.2,
        least=0.4,
    )
    role_rows, roles, name_rows, names = [], [], [], []
    for entry, clause in zip(entries, clauses, strict=True):
        for own, slot, role, name in _slots(entry, clause):
            role_rows += [own.role_features(slot, frame) for frame in (entry.frame_name, None)]
            roles += [role, role]
            if name:
                name_rows.append(own.name_features(slot, role, entry.frame_name))
                names.append(name)
    return PropBank(
        frames,
        Maxent.fit(role_rows, roles, epochs=4, rate=0.2, drop=0.2, least=0.3),
        Maxent.fit(name_rows, names, epochs=4, rate=0.3, drop=0.1, least=0.3),
        _usual(entries, clauses, frames.names),
        dict(zip(labels, (entry.frame_name for entry in entries), strict=True)),
    )


def _slots(entry: Entry, clause: Clause) -> list[tuple[Clause, CaseSlot, str, str | None]]:
    """The example's own slots; then those that it leaves out, and each slot's other particles."""
    pairs = zip(clause.slots, entry.record.arguments, strict=True)
    found = [(clause, slot, argument.role, argument.named_role) for slot, argument in pairs]
    cases = {slot.case for slot in clause.slots}
    for slot in entry.slots:
        for case in sorted(set(map(case_of, slot.particles)) - cases - {""}):
            bare = CaseSlot(case)
            slots = clause.slots if slot.phrase else (*clause.slots, bare)
            found.append((replace(clause, slots=slots), bare, slot.role, slot.named_role))
    return found


def _usual(entries: Sequence[Entry], clauses: Sequence[Clause], frames: list[str]) -> Maxent:
    """Only a lemma with several frames needs weights."""
    numbers = {frame: index for index, frame in enumerate(frames)}
    senses: dict[int, dict[int, int]] = {}
    for entry, clause in zip(entries, clauses, strict=True):
        own, frame = senses.setdefault(feature_hash(clause.lemma), {}), str(entry.record.frame)
        own[numbers[frame]] = min(entry.sense, own.get(numbers[frame], entry.sense))
    table = np.array(
        [
            (key, frame, rank)
            for key, own in sorted(senses.items())
            for rank, frame in enumerate(sorted(own, key=own.__getitem__), 1)
            if len(own) > 1
        ]
    ).reshape(-1, 3)
    keys, classes, weights = table[:, 0], table[:, 1], _FIRST_SENSE / table[:, 2]
    return Maxent(frames, keys.astype(np.int32), classes.astype(np.int16), weights.astype("f2"))


def split_entries(entries: Sequence[Entry]) -> dict[str, list[Entry]]:
    by_id = {entry.record.id: entry for entry in entries}
    splits = split_records([entry.record for entry in entries], "sentence")
    return {name: [by_id[record.id] for record in part] for name, part in splits.items()}


def score(model: PropBank, entries: Sequence[Entry], trained: Sequence[Entry]) -> dict[str, float]:
    """The classifier's accuracy from 0 to 100, for lemmas that training saw and did not."""
    lemmas = {entry.lemma for entry in trained}
    marks: dict[str, list[bool]] = {}
    for entry in entries:
        reading, arguments = model.classify(clause_of(entry)), entry.record.arguments
        side = "seen" if entry.lemma in lemmas else "unseen"
        marks.setdefault(f"frames_{side}", []).append(reading.frame == entry.record.frame)
        for argument, role, name in zip(arguments, reading.roles, reading.named_roles, strict=True):
            marks.setdefault(f"roles_{side}", []).append(role == argument.role)
            marks.setdefault(f"named_roles_{side}", []).append(name == argument.named_role)
    return {name: round(100 * sum(own) / len(own), 2) for name, own in sorted(marks.items())}

"""Going on from a labeller with an event table that its user has corrected."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, field, replace
from pathlib import Path

from torch import Tensor

from rolemask_common.basics.errors import UserError, note
from rolemask_common.basics.label_names import fold, unify
from rolemask_common.modeling.batching import in_chunks
from rolemask_common.storage.formats import CARD, read_stamped
from rolemask_common.storage.model_files import WEIGHTS, claim_model, extend_model, model_folder
from srl_decoder.corpus.records import Record
from srl_decoder.corpus.splits import text_hash
from srl_decoder.events.conventions import Rules, dropped_events, roles_of
from srl_decoder.events.table import event_row, own_columns
from srl_decoder.inference.answering import answer
from srl_decoder.inference.labeller import CHUNK_CHARACTERS
from srl_decoder.inference.opening import open_labeller
from srl_decoder.inference.parts import PROGRAM
from srl_decoder.inference.with_torch import OMITTED, TorchParts, open_parts
from srl_decoder.japanese.roles import EVENT_ROLES
from srl_decoder.model.omitted import Resolver
from srl_decoder.training.adapt import FEWEST_SENTENCES, HELD_OUT, LEAST_AGREEMENT, note_reach
from srl_decoder.training.cells import says_the_same
from srl_decoder.training.checked_events import checked_texts, note_rows
from srl_decoder.training.corrected_events import CorrectedText, Correction, corrected_texts
from srl_decoder.training.event_rows import TableText
from srl_decoder.training.rules import describe, learn_false_events
from srl_decoder.training.teaching import Teacher

_PARTS = ("rules", "tagger", "resolver")
_ROWS_FOR_A_SLIP = 100
"""A part may get one more held-out cell wrong for so many rows, or one in all, as chance does."""


@dataclass(frozen=True)
class _Learned:
    """What is to take the place of a labeller's own parts."""

    rules: Rules = field(default_factory=list)
    tagger: dict[str, Tensor] | None = None
    resolver: Resolver | None = None

    @property
    def names(self) -> list[str]:
        return [name for name in _PARTS if getattr(self, name)]

    @property
    def files(self) -> dict[str, dict[str, Tensor]]:
        files = {OMITTED: deepcopy(self.resolver).half().state_dict()} if self.resolver else {}
        return files | ({WEIGHTS: self.tagger} if self.tagger else {})


def adapt_table(
    table: Sequence[TableText], model: Path, output: Path, seed: int, all_checked: bool
) -> dict[str, object]:
    """Write the labeller with the parts that gain by the table, and give the scores."""
    model = model_folder(model)
    claim_model(output, PROGRAM)
    parts = open_parts(model, None, "cpu", omitted=True)
    texts, deleted, dropping = read_corrections(table, model, parts, all_checked)
    rows = [one for text in texts for one in text.corrections]
    result: dict[str, object] = {"rows": len(rows), "changed": sum(r.is_changed for r in rows)}
    learned, scores = _taught(texts, parts, seed) if rows else (_Learned(), {})
    learned = replace(learned, rules=[*learned.rules, *dropping])
    result |= {"deleted": deleted, **scores, "kept": learned.names}
    result["rules"] = {describe(rule): rule["role"] for rule in learned.rules}
    card = read_stamped(model / CARD, PROGRAM)
    with _trying(learned, parts):
        if learned.names:
            card |= {"conventions": parts.conventions, "scores": {"adapt": result}}
        missed = list(dict.fromkeys(_wrong_cells(texts, parts)))
    extend_model(model, output, PROGRAM, card, learned.files)
    note_rows(missed, "are still labelled otherwise than yours, and need more examples")
    new = f"new {', '.join(learned.names)}" if learned.names else "old labeller"
    note(f"{output} has the {new}.")
    return result


def read_corrections(
    table: Sequence[TableText], model: Path, parts: TorchParts, all_checked: bool
) -> tuple[list[CorrectedText], int, Rules]:
    """Also how many rows are deleted, and the rules that those give."""
    checked = checked_texts(table, open_labeller(model, None, "cpu", True, True), all_checked)
    known = sorted(parts.roles | roles_of(parts.conventions))
    columns = own_columns(known)
    names = {name: row.origin for text in table for row in text.rows[:1] for name in row.cells}
    new = [(name, at) for name, at in names.items() if name not in (*EVENT_ROLES, *columns)]
    texts = corrected_texts(checked, parts.roles, columns | unify(new, known))
    rows = [one for text in texts for one in text.corrections]
    note(
        f"{len(rows):,} of {sum(len(text.rows) for text in table):,} rows count as right, and you "
        f"changed {sum(one.is_changed for one in rows):,} of those. It learns from these columns "
        f"alone: {', '.join(names)}."
    )
    deleted = [record for text in checked for record in text.deleted]
    dropping = learn_false_events(deleted, [r for text in checked for r in text.records])
    if odd := [one for one in deleted if one.normal_form not in dropped_events([dropping])]:
        note(
            f"{len(odd):,} deleted rows are only set aside, since their normal_form is not one "
            f"that you usually delete. The first: {odd[0].normal_form}, near {odd[0].origin}"
        )
    count = len(set(map(_sentence, rows)))
    if count < FEWEST_SENTENCES and (rows or not dropping):
        raise UserError(
            f"{count} sentences are too few: it takes {FEWEST_SENTENCES} or more. A row that you "
            "left alone counts only with yes in a column called checked, or with --all-checked"
        )
    return texts, len(deleted), dropping


def _sentence(correction: Correction) -> str:
    return correction.row.sentence


def _taught(
    texts: Sequence[CorrectedText], parts: TorchParts, seed: int
) -> tuple[_Learned, dict[str, int]]:
    """Each part is tried without some held-out sentences. Those that pass then learn from all."""
    sentences = {_sentence(one) for text in texts for one in text.corrections}
    held = set(sorted(sentences, key=lambda sentence: text_hash(sentence, seed))[::HELD_OUT])
    train, test = (
        [
            CorrectedText(request, own)
            for request, corrections in texts
            if (own := [one for one in corrections if (_sentence(one) in held) == side])
        ]
        for side in (False, True)
    )
    teacher = Teacher(parts, texts, seed)
    trial = _learned(teacher, train, _PARTS)
    passed, scores = _on_trial(trial, test, parts)
    learned = _learned(teacher, texts, [n for n in passed if trial.tagger or n != "tagger"])
    note_reach(learned.rules, teacher.general, [])
    return learned, scores


def _learned(teacher: Teacher, texts: Sequence[CorrectedText], names: Sequence[str]) -> _Learned:
    tagged = teacher.tagged(texts)
    rules, weights = teacher.rules(tagged) if "rules" in names else [], None
    if "tagger" in names and teacher.has_more_for_the_tagger(tagged, rules):
        weights, agreement = teacher.tagger(tagged, rules)
        if agreement < LEAST_AGREEMENT:
            weights = None
            note(
                f"The trained tagger is given up: it agrees with its earlier answers on general "
                f"text only to an F1 of {agreement:.2f}, and needs {LEAST_AGREEMENT}."
            )
    resolver = teacher.resolver(texts) if "resolver" in names else None
    return _Learned(rules, weights, resolver)


def _on_trial(
    learned: _Learned, test: Sequence[CorrectedText], parts: TorchParts
) -> tuple[list[str], dict[str, int]]:
    """The parts that do no harm, and how many cells are wrong without and with them."""
    rows = sum(len(text.corrections) for text in test)
    slip = max(1, rows // _ROWS_FOR_A_SLIP)
    kept, passed = _Learned(), list(_PARTS)
    before = after = fewest = len(list(_wrong_cells(test, parts)))
    note(f"In {rows:,} held-out rows, {before:,} cells were wrong.")
    for name in learned.names:
        with _trying(more := replace(kept, **{name: getattr(learned, name)}), parts):
            wrong = len(list(_wrong_cells(test, parts)))
        if is_kept := wrong <= fewest + slip:
            kept, after, fewest = more, wrong, min(fewest, wrong)
        else:
            passed.remove(name)
        note(f"With the new {name}: {wrong:,}{'' if is_kept else ', so that is given up'}.")
    return passed, {"held_out": rows, "wrong_before": before, "wrong_after": after}


@contextmanager
def _trying(learned: _Learned, parts: TorchParts) -> Iterator[None]:
    first = parts.conventions, parts.resolver
    weights = deepcopy(parts.network.trained_state())
    parts.conventions = [*parts.conventions, *filter(None, [learned.rules])]
    parts.resolver = learned.resolver.run if learned.resolver else parts.resolver
    parts.network.load_trained(learned.tagger or weights, "the trained tagger")
    yield
    parts.conventions, parts.resolver = first
    parts.network.load_trained(weights, "the first tagger")


def _wrong_cells(texts: Sequence[CorrectedText], parts: TorchParts) -> Iterator[str]:
    """The row of each. An event that is missed counts as one."""
    for chunk in in_chunks(texts, lambda text: len(text.request.text), CHUNK_CHARACTERS):
        for text, records in zip(chunk, answer([t.request for t in chunk], parts), strict=True):
            assert isinstance(records, list)
            found = {_place(record): event_row(record) for record in records}
            for row, record, _, _ in text.corrections:
                if (cells := found.get(_place(record))) is None:
                    yield row.origin
                    continue
                given = {fold(name): str(cell or "") for name, cell in cells.items()}
                for name, cell in row.cells.items():
                    if not says_the_same(cell, given.get(fold(name), ""), text.request.people):
                        yield row.origin


def _place(record: Record) -> object:
    return record.sentence, record.predicate and record.predicate.start

"""Adding the search for omitted arguments to a labeller. No test split has a say in it."""

from collections.abc import Sequence
from pathlib import Path

from rolemask_common.basics.errors import UserError, note
from rolemask_common.reporting.scores import Counts
from rolemask_common.storage.formats import CARD, read_stamped
from rolemask_common.storage.model_files import (
    claim_model,
    extend_model,
    model_folder,
)
from srl_decoder.corpus import cases
from srl_decoder.corpus.evaluation import Judged, pair_found
from srl_decoder.corpus.readers import read_splits, with_predicates
from srl_decoder.corpus.records import NOUN, REFERENTS, Record, Span
from srl_decoder.corpus.splits import text_hash
from srl_decoder.events.passages import FLAGS
from srl_decoder.features.calibration import Calibration, Calibrations
from srl_decoder.inference.labeller import Labeller
from srl_decoder.inference.with_torch import OMITTED, TorchParts, open_parts
from srl_decoder.training import omitted
from srl_decoder.training.documents import Document, documents_of, everyday_documents
from srl_decoder.training.targets import marked_passages

_EVERYDAY_COPIES = 2


def fit_omitted(
    model: Path, output: Path, corpora: Sequence[str], epochs: int, seed: int
) -> dict[str, dict[str, float]]:
    """Write the labeller with its new part, and give each corpus's validation scores."""
    model = model_folder(model)
    parts = open_parts(model, None, None, omitted=False)
    program = parts.network.program
    claim_model(output, program)
    if not parts.example.plan.words or not parts.has_functions:
        raise UserError(
            f"{model}: this needs a labeller with Keyaki's functions, and with an encoder or the "
            "words option"
        )
    parts.flags = FLAGS
    splits = {name: read_splits(name) for name in corpora}
    train, validation = (
        marked_passages(_documents(splits, n), parts) for n in ("train", "validation")
    )
    device = parts.frozen.runtime.device.type
    network = omitted.train(train, validation, epochs, seed, device)
    parts.resolver = network.run
    parts.calibration = Calibrations(parts.calibration.stated)
    scores, judged = _validate(parts, {name: own["validation"] for name, own in splits.items()})

    card = read_stamped(model / CARD, program)
    lines = {name: Calibration.fit(own) for name, own in judged.items()}
    card["calibration"] = card.get("calibration", {}) | lines
    card["flags"] = network.flag_names
    card["scores"] = card.get("scores", {}) | {"omitted": scores}
    extend_model(model, output, program, card, {OMITTED: network.half().state_dict()})
    note(f"The labeller is in {output}")
    return scores


def _documents(splits: dict[str, dict[str, list[Record]]], split: str) -> list[Document]:
    """The everyday passages are few, and so repeat."""
    found = [one for own in splits.values() for one in documents_of(with_predicates(own[split]))]
    return found + _everyday(split) * (_EVERYDAY_COPIES if split == "train" else 1)


def _everyday(split: str) -> list[Document]:
    """A fifth is for validation."""
    passages = everyday_documents()
    return [one for one in passages if (text_hash(one[0].text) % 5 == 0) == (split == "validation")]


def score_everyday(labeller: Labeller) -> dict[str, float]:
    """Over the marked ガ and ヲ of the validation passages. A thing never named wants no answer."""
    texts, right, given, wanted = [text for (text,) in _everyday("validation")], 0, 0, 0
    for text, records in zip(texts, labeller([one.text for one in texts]), strict=True):
        starts = [(r.predicate.start, r) for r in records if r.predicate and r.kind != NOUN]
        for span, answers in text.events.items():
            found = cases.likeliest([r for at, r in starts if span.start <= at < span.end][-1:])
            for case in (case for case in cases.SCORED if case in answers):
                mentions = [one for one in answers[case] if isinstance(one, Span)]
                slot = cases.Wanted("", mentions, [r for r in REFERENTS if r in answers[case]])
                wanted += bool(slot.mentions or slot.referents)
                given += case in found
                right += case in found and slot.accepts(found[case])
    counts = Counts(right, given, wanted)
    return {"f1": counts.f1, "precision": counts.precision, "recall": counts.recall}


def _validate(
    parts: TorchParts, corpora: dict[str, list[Record]]
) -> tuple[dict[str, dict[str, float]], dict[str, list[Judged]]]:
    scores, judged = {}, {"omitted": list[Judged](), "persons": []}
    for name, gold in corpora.items():
        texts = list(dict.fromkeys(record.text for record in gold))
        found = [record for own in Labeller(parts)(texts) for record in own]
        if gold and all(map(cases.has_slots, gold)):
            own = cases.score_slots(gold, found)
            judged["omitted"] += cases.judged_slots(gold, found)
        else:
            own = cases.score_persons(pair_found(gold, found))
            judged["persons"] += cases.judged_persons(pair_found(gold, found)) if own else []
        scores[name] = own
    scores["everyday"] = score_everyday(Labeller(parts))
    return {name: {k: round(v, 3) for k, v in own.items()} for name, own in scores.items()}, judged

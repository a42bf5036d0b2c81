"""Going on from a labeller with a user's corrected records."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import torch
from torch import Tensor

from rolemask_common.basics.errors import UserError, note
from rolemask_common.modeling.collate import pad_states
from rolemask_common.storage.formats import CARD, read_stamped
from rolemask_common.storage.model_files import WEIGHTS, claim_model, extend_model, model_folder
from srl_decoder.corpus.readers import read_records, unify_roles
from srl_decoder.corpus.records import Record
from srl_decoder.corpus.splits import text_hash
from srl_decoder.events.conventions import Rules, follow, role_by, roles_of, traits_of
from srl_decoder.features.examples import Example
from srl_decoder.inference.parts import PROGRAM
from srl_decoder.inference.reading import Request, sentences_of
from srl_decoder.inference.with_torch import TorchParts, open_parts
from srl_decoder.japanese.analysis import analyse
from srl_decoder.japanese.predicates import find_predicates
from srl_decoder.model.tagger import Tagger
from srl_decoder.training.checking import Pairs, f1_of, label
from srl_decoder.training.corrections import as_tagged
from srl_decoder.training.documents import everyday_documents
from srl_decoder.training.rules import Checked, describe, learn
from srl_decoder.training.small_runs import in_batches, minimise

FEWEST_SENTENCES = 10

HELD_OUT = 5
"""One sentence in so many."""
_BATCH, _FEWEST_STEPS, _FEWEST_EPOCHS = 16, 60, 3
_RATE = 5e-5
_NOISE = 1.0
LEAST_AGREEMENT = 97.0
"""The F1 with its own earlier answers on general text that a trained tagger must keep."""
_GENERAL_PASSAGES, _SHOWN = 200, 10
_KEPT = {"old": "the old labeller", "rules": "the old tagger with the rules", "new": "both changes"}


def adapt(records: list[Record], model: Path, output: Path, seed: int) -> dict[str, object]:
    """Write the labeller that does best on held-out records, and give the scores."""
    model = model_folder(model)
    claim_model(output, PROGRAM)
    parts = open_parts(model, None, "cpu", omitted=False)
    earlier = list(parts.conventions)
    note("It learns from each record's arguments alone, and not from omitted or any other field.")
    known = [*parts.roles, *roles_of(earlier)]
    train, test = _split(as_tagged(unify_roles(records, known), parts), seed, parts, HELD_OUT)
    # The tagger trains on its own answers to one half of the general text, so as not to forget.
    rehearsed, watched = general_parts(parts, seed)
    general = [*rehearsed.checked(earlier, True), *watched.checked(earlier, True)]

    # Rules are scored without the held-out records, and then learned from all.
    on_trial = [*earlier, learn(train.checked(earlier), general, parts.roles)]
    rules = learn([*train.checked(earlier), *test.checked(earlier)], general, parts.roles)
    scores = {"old": test.f1(earlier), "rules": test.f1(on_trial)}
    kept, weights = "rules" if rules and scores["rules"] >= scores["old"] else "old", {}
    note(
        f"On {len(test.examples):,} held-out records, F1 was {scores['old']:.1f}. With new rules "
        f"it is {scores['rules']:.1f}."
    )
    if scores[kept] + _NOISE < 100:
        taught = [*train.in_the_taggers_roles(on_trial), *rehearsed.found]
        weights = train_tagger(
            parts.network, taught, [*train.states, *rehearsed.states], _RATE, seed
        )
        scores["new"] = replace(test).f1(on_trial)
        agreement = f1_of(list(zip(watched.found, replace(watched).found, strict=True)))
        note(
            f"After further training it is {scores['new']:.1f}, and the tagger agrees with its "
            f"earlier answers on general text to {agreement:.1f}. It needs {LEAST_AGREEMENT}."
        )
        if scores["new"] > scores[kept] + _NOISE and agreement >= LEAST_AGREEMENT:
            kept, train, test = "new", replace(train), replace(test)

    rules = rules if kept != "old" else []
    card, conventions = read_stamped(model / CARD, PROGRAM), [*earlier, rules] if rules else earlier
    result: dict[str, object] = {"records": len(train.examples), "held_out": len(test.examples)}
    result |= {"f1_before": scores["old"], "f1_after": scores[kept], "kept": kept}
    result["rules"] = {describe(rule): rule["role"] for rule in rules}
    if kept != "old":
        card |= {"conventions": conventions, "scores": {"adapt": result}}
    extend_model(model, output, PROGRAM, card, {WEIGHTS: weights} if kept == "new" else {})
    note_reach(rules, general, [*train.pairs(conventions), *test.pairs(conventions)])
    note(f"{output} has {_KEPT[kept]}.")
    return result


def note_reach(rules: Rules, general: list[Checked], pairs: Pairs) -> None:
    """What the new labeller changes beyond the user's records, and what it still misses in them."""
    if changed := [one for one in general if role_by(rules, one.traits) != one.right]:
        shown = (
            f"{one.traits['last_word']}{one.traits['particle'] or ''} {role_by(rules, one.traits)}"
            for one in changed
        )
        note(
            f"The rules rename {len(changed):,} of {len(general):,} arguments of general text: "
            f"{', '.join(list(dict.fromkeys(shown))[:_SHOWN])}"
        )
    if missed := [right for right, found in pairs if set(right.arguments) != set(found.arguments)]:
        note(
            f"{len(missed):,} of {len(pairs):,} records are still labelled otherwise than yours, "
            f"and need more examples. One of them: {missed[0].origin}"
        )


@dataclass
class TaggedPart:
    """Some records, as the tagger labelled them when first asked. A copy asks it again."""

    parts: TorchParts
    examples: list[Example]
    states: list[Tensor]

    @classmethod
    def of(cls, records: Sequence[Record], parts: TorchParts) -> Self:
        examples = parts.network.recipe.examples(records)
        parts.frozen.fill(examples)
        return cls(parts, examples, parts.frozen(examples))

    @cached_property
    def found(self) -> list[Record]:
        threshold = self.parts.threshold
        pairs = label(self.parts.network, self.examples, self.states, [threshold])[threshold]
        by_record = {id(right): found for right, found in pairs}
        return [by_record[id(example.record)] for example in self.examples]

    def pairs(self, conventions: Sequence[Rules]) -> Pairs:
        return [
            (example.record, follow(conventions, found))
            for example, found in zip(self.examples, self.found, strict=True)
        ]

    def f1(self, conventions: Sequence[Rules]) -> float:
        return f1_of(self.pairs(conventions))

    def checked(self, conventions: Sequence[Rules], all_right: bool = False) -> list[Checked]:
        """Each found argument that ends where one of the user's does, with the user's role."""
        checked = []
        for right, found in self.pairs(conventions):
            words = analyse(found.text).words
            roles = {one.end: one.role for one in (found if all_right else right).arguments}
            checked += [
                Checked(traits_of(one, found, words), roles[one.end], found.text)
                for one in found.arguments
                if one.end in roles
            ]
        return checked

    def in_the_taggers_roles(self, conventions: Sequence[Rules]) -> list[Record]:
        """Where the rules make the user's role of the tagger's, the tagger is to keep its own."""
        roles, records = self.parts.roles, []
        sources = dict[str, str]()
        for rule in (rule for rules in conventions for rule in rules if "role" in rule["when"]):
            source = str(rule["when"]["role"][0])
            sources.setdefault(rule["role"], sources.get(source, source))
        for found, (right, renamed) in zip(self.found, self.pairs(conventions), strict=True):
            both = zip(found.arguments, renamed.arguments, strict=True)
            own, arguments = {(b.end, b.role): a.role for a, b in both}, []
            for one in right.arguments:
                usual = one.role if one.role in roles else sources.get(one.role, one.role)
                arguments.append(replace(one, role=own.get((one.end, one.role), usual)))
            records.append(replace(right, arguments=tuple(arguments)))
        return records


def _split(records: list[Record], seed: int, parts: TorchParts, one_in: int) -> list[TaggedPart]:
    """For training, and to hold out."""
    texts = sorted({record.text for record in records}, key=lambda text: text_hash(text, seed))
    if len(texts) < FEWEST_SENTENCES:
        raise UserError(f"{len(texts)} sentences are too few: it takes {FEWEST_SENTENCES} or more")
    held = set(texts[::one_in])
    sides = ([r for r in records if (r.text in held) == side] for side in (False, True))
    return [TaggedPart.of(side, parts) for side in sides]


def general_texts() -> list[str]:
    """Some of the invented texts that ship with the package."""
    everyday = sorted(
        (t.text for document in everyday_documents() for t in document), key=text_hash
    )
    sample = dict.fromkeys(record.text for record in read_records("sample"))
    return [*everyday[:_GENERAL_PASSAGES], *sample]


def general_parts(parts: TorchParts, seed: int) -> list[TaggedPart]:
    """The predicates of general text, with no arguments: a half to rehearse, and one to watch."""
    read = (sentences_of(Request(text, "general text", 1), parts) for text in general_texts())
    records = [
        one.record(candidate.span(one.reading.analysis.words))
        for sentences in read
        if isinstance(sentences, list)
        for one in sentences
        for candidate in find_predicates(one.reading.analysis.words)
    ]
    return _split(records, seed, parts, 2)


def train_tagger(
    tagger: Tagger, records: list[Record], states: Sequence[Tensor], rate: float, seed: int
) -> dict[str, Tensor]:
    """The tagger is left with the weights as they would be stored."""
    examples = tagger.recipe.examples(records, with_targets=True)
    per_epoch = -(-len(examples) // _BATCH)
    steps = per_epoch * max(_FEWEST_EPOCHS, -(-_FEWEST_STEPS // per_epoch))

    def loss(numbers: Sequence[int]) -> Tensor:
        padded = pad_states([states[number] for number in numbers])
        batch = tagger.recipe.batch([examples[number] for number in numbers], padded, False)
        return tagger.loss(batch) / len(numbers)

    torch.manual_seed(seed)
    trained = [parameter for parameter in tagger.train().parameters() if parameter.requires_grad]
    optimizer = torch.optim.Adam(trained, rate, fused=True)
    batches = in_batches(range(len(examples)), _BATCH, steps, seed)
    minimise("Training the tagger", loss, batches, steps, optimizer)
    weights = {name: tensor.half() for name, tensor in tagger.eval().trained_state().items()}
    tagger.load_trained(weights, "the trained tagger")
    return weights

"""Going on from a labeller with a user's corrected records."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import lightning
import torch
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor

from rolemask_common import seeds
from rolemask_common.errors import UserError, note
from rolemask_common.modeling.collate import pad_states
from rolemask_common.storage.formats import CARD, read_stamped
from rolemask_common.storage.model_files import WEIGHTS, claim_model, extend_model, model_folder
from srl_decoder.corpus.readers import unify_roles
from srl_decoder.corpus.records import Record
from srl_decoder.corpus.splits import text_hash
from srl_decoder.events.conventions import Rules, descriptions, follow, learn
from srl_decoder.features.examples import Example
from srl_decoder.inference.parts import PROGRAM
from srl_decoder.inference.with_torch import TorchParts, open_parts
from srl_decoder.model.batch import Batch
from srl_decoder.model.tagger import Tagger
from srl_decoder.training.checking import f1_of, label
from srl_decoder.training.corrections import as_tagged
from srl_decoder.training.small_runs import plain_trainer, with_warmup

FEWEST_SENTENCES = 10

_HELD_OUT = 5
"""One sentence in so many."""
_BATCH, _FEWEST_STEPS, _FEWEST_EPOCHS = 16, 60, 3
_RATE = 5e-5
_NOISE = 1.0
_KEPT = {"old": "the old labeller", "rules": "the old tagger with the rules", "new": "both changes"}


def adapt(records: list[Record], model: Path, output: Path, seed: int) -> dict[str, object]:
    """Write the labeller that does best on held-out records, and give the scores."""
    model = model_folder(model)
    claim_model(output, PROGRAM)
    parts = open_parts(model, None, "cpu", omitted=False)
    tagger, earlier = parts.network, list(parts.conventions)
    note("It learns from each record's arguments alone, and not from omitted or any other field.")
    known = [*parts.roles, *(role for rules in earlier for role in rules.values())]
    train, test = _split(as_tagged(unify_roles(records, known), parts), seed, parts)

    before, rules = test.f1(earlier), learn(train.described(earlier))
    conventions = [*earlier, rules] if rules else earlier
    scores = {"old": before, "rules": test.f1(conventions)}
    _train(tagger, train.in_the_taggers_roles(conventions), train.states, seed)
    weights = {name: tensor.half() for name, tensor in tagger.trained_state().items()}
    tagger.load_trained(weights, output)
    scores["new"] = test.f1(conventions)
    # Training that shows no gain here has most likely cost something elsewhere.
    kept = max(scores, key=lambda name: scores[name] - _NOISE * (name == "new"))

    card, after = read_stamped(model / CARD, PROGRAM), scores[kept]
    result: dict[str, object] = {"records": len(train.examples), "held_out": len(test.examples)}
    result |= {
        "f1_before": before,
        "f1_after": after,
        "kept": kept,
        "rules": rules if kept != "old" else {},
    }
    if kept != "old":
        card |= {"conventions": conventions, "scores": {"adapt": result}}
    extend_model(model, output, PROGRAM, card, {WEIGHTS: weights} if kept == "new" else {})
    note(
        f"On {len(test.examples):,} held-out records, F1 was {before:.1f}. With {len(rules)} new "
        f"rules it is {scores['rules']:.1f}, and after further training {scores['new']:.1f}. "
        f"{output} has {_KEPT[kept]}."
    )
    return result


@dataclass
class _Part:
    """Some of the corrected records, as the tagger of `parts` labels them at the moment."""

    parts: TorchParts
    examples: list[Example]
    states: list[Tensor]

    def pairs(self, conventions: Sequence[Rules] = ()) -> list[tuple[Example, Record]]:
        threshold, by_record = self.parts.threshold, {id(e.record): e for e in self.examples}
        found = label(self.parts.network, self.examples, self.states, [threshold])[threshold]
        own = ((by_record[id(gold)], predicted) for gold, predicted in found)
        return [(e, follow(conventions, record, e.sentence.analyses)) for e, record in own]

    def f1(self, conventions: Sequence[Rules]) -> float:
        return f1_of([(example.record, record) for example, record in self.pairs(conventions)])

    def described(self, conventions: Sequence[Rules]) -> Iterator[tuple[list[str], str]]:
        """Each found argument that ends where one of the user's does, with the user's role."""
        for example, record in self.pairs(conventions):
            roles = {one.end: one.role for one in example.record.arguments}
            for one in (one for one in record.arguments if one.end in roles):
                yield descriptions(one, record, example.sentence.analyses), roles[one.end]

    def in_the_taggers_roles(self, conventions: Sequence[Rules]) -> list[Record]:
        """Where the rules make the user's role of the tagger's, the tagger is to keep its own."""
        roles, records, strays = self.parts.roles, [], Counter[str]()
        sources = {role: name.split()[0] for rules in conventions for name, role in rules.items()}
        for example, found in sorted(self.pairs(), key=lambda pair: pair[0].index):
            renamed = follow(conventions, found, example.sentence.analyses).arguments
            own = {(b.end, b.role): a.role for a, b in zip(found.arguments, renamed, strict=True)}
            arguments = []
            for one in example.record.arguments:
                usual = one.role if one.role in roles else sources.get(one.role, one.role)
                arguments.append(replace(one, role=own.get((one.end, one.role), usual)))
            strays.update(one.role for one in arguments if one.role not in roles)
            records.append(replace(example.record, arguments=tuple(arguments)))
        for role, count in strays.items():
            note(
                f"No rule fits the new role {role}, in {count:,} arguments. It needs more examples."
            )
        return records


def _split(records: list[Record], seed: int, parts: TorchParts) -> list[_Part]:
    """For training, and to hold out."""
    texts = sorted({record.text for record in records}, key=lambda text: text_hash(text, seed))
    if len(texts) < FEWEST_SENTENCES:
        raise UserError(f"{len(texts)} sentences are too few: it takes {FEWEST_SENTENCES} or more")
    held = set(texts[::_HELD_OUT])
    sides = ([r for r in records if (r.text in held) == side] for side in (False, True))
    return [
        _Part(parts, own, parts.frozen(own)) for own in map(parts.network.recipe.examples, sides)
    ]


def _train(tagger: Tagger, records: list[Record], states: Sequence[Tensor], seed: int) -> None:
    batches = _Batches(tagger, tagger.recipe.examples(records, with_targets=True), states, seed)
    torch.manual_seed(seed)
    epochs = max(_FEWEST_EPOCHS, -(-_FEWEST_STEPS // len(batches)))
    plain_trainer(epochs, "cpu").fit(_AdaptModule(tagger.train()), batches)
    tagger.eval()


@dataclass
class _Batches:
    tagger: Tagger
    examples: Sequence[Example]
    states: Sequence[Tensor]
    seed: int
    epoch: int = 0

    def __len__(self) -> int:
        return -(-len(self.examples) // _BATCH)

    def __iter__(self) -> Iterator[Batch]:
        self.epoch += 1
        order = seeds.generator(self.seed, "adapt", self.epoch).permutation(len(self.examples))
        for start in range(0, len(order), _BATCH):
            own = order[start : start + _BATCH]
            states = pad_states([self.states[number] for number in own])
            yield self.tagger.recipe.batch([self.examples[number] for number in own], states, False)


class _AdaptModule(lightning.LightningModule):
    def __init__(self, tagger: Tagger) -> None:
        super().__init__()
        self.tagger = tagger

    def configure_optimizers(self) -> OptimizerLRScheduler:
        trained = [parameter for parameter in self.parameters() if parameter.requires_grad]
        return with_warmup(torch.optim.Adam(trained, _RATE, fused=True), self.trainer)

    def training_step(self, batch: Batch) -> Tensor:
        return self.tagger.loss(batch) / len(batch.examples)

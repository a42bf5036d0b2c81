"""The frozen layers' output: computed once per sentence, and cached."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, pairwise

import torch
from torch import Tensor

from rolemask_common.errors import UserError
from rolemask_common.modeling import hardware
from rolemask_common.modeling.batching import in_chunks
from rolemask_common.modeling.collate import pad, pad_masks
from rolemask_common.modeling.hardware import Runtime
from rolemask_common.modeling.packing import Packing
from rolemask_common.modeling.pretrained import Pretrained
from rolemask_common.modeling.resident import States
from rolemask_common.modeling.store import Store
from srl_decoder.features.backbone import Layers, Plan
from srl_decoder.features.batch import Example, usual_mask
from srl_decoder.features.tokens import Sentence

_SHARD_ROWS = 16384


@dataclass(frozen=True)
class View:
    """A sentence in which only the first `visible` ids are keys, or under a method's own mask."""

    sentence: Sentence
    visible: int
    masked: Example | None = None

    @classmethod
    def of(cls, example: Example) -> "View":
        sentence = example.sentence.full or example.sentence
        rows = len(sentence.row_words)
        if example.visible:
            rows = example.sentence.first_row + example.visible
        visible = sentence.pools[rows - 1][1] if sentence.pools else rows
        return cls(sentence, visible, example if example.masks_frozen_layers else None)

    @classmethod
    def whole(cls, sentence: Sentence) -> "View":
        return cls(sentence, len(sentence.ids))

    @cached_property
    def key(self) -> str:
        key = f"{self.sentence.key}-{self.visible}"
        if self.masked is None:
            return key
        return f"{key}-{hashlib.sha256(self.attends().numpy().tobytes()).hexdigest()[:32]}"

    def attends(self) -> Tensor:
        """[query, key] over the ids. Those outside the example's window keep the usual mask."""
        assert self.masked
        sentence, causal = self.sentence, self.sentence.causal
        mask = usual_mask(len(sentence.ids), self.visible, causal)
        pools = sentence.pools or list(pairwise(range(len(sentence.ids) + 1)))
        window = pools[self.masked.sentence.first_row :][: len(self.masked)]
        # An encoder's token can belong to two words, and is then the later one's.
        row_of = {token: row for row, pool in enumerate(window) for token in range(*pool)}
        ids, rows = torch.tensor(list(row_of)), torch.tensor(list(row_of.values()))
        own = self.masked.attends(causal)[rows[:, None], rows]
        # The tokens of one row keep their order among themselves.
        mask[ids[:, None], ids] = own & (mask[ids[:, None], ids] | (rows[:, None] != rows))
        return mask

    def __len__(self) -> int:
        return len(self.sentence.row_words)


class _Merged:
    """All views of one sentence in one sequence.

    A causal model gives the visible ids the same states in every view, so they are there once.
    Each view's hidden ids follow: they keep their positions, and attend to its visible ids alone.
    """

    def __init__(self, views: list[View], causal: bool) -> None:
        self.views, ids = views, views[0].sentence.ids
        shared = max(view.visible for view in views)
        self.positions = list(range(shared))
        self.reach = list(range(1, shared + 1)) if causal else [shared] * shared
        self.tails = []
        for view in views:
            self.tails.append(len(self.positions))
            self.positions += range(view.visible, len(ids))
            self.reach += [view.visible] * (len(ids) - view.visible)
        self.ids = [ids[position] for position in self.positions]

    def __len__(self) -> int:
        return len(self.ids)

    def attends(self) -> Tensor:
        """[query, key]. A view under a method's own mask is alone in its sequence."""
        if self.views[0].masked:
            return self.views[0].attends()
        return torch.arange(len(self)) < torch.tensor(self.reach)[:, None]

    def unpack(self, hidden: Tensor) -> Iterator[tuple[str, Tensor]]:
        for view, tail in zip(self.views, self.tails, strict=True):
            sentence = view.sentence
            states = torch.cat(
                [hidden[: view.visible], hidden[tail:][: len(sentence.ids) - view.visible]]
            )
            if sentence.pools:
                states = torch.stack(
                    [states[a] if b - a == 1 else states[a:b].mean(0) for a, b in sentence.pools]
                )
            yield view.key, states


class FrozenLayers:
    """Gives each example its states, from the cache after `fill` and from the model otherwise."""

    def __init__(self, model: Pretrained, plan: Plan, runtime: Runtime) -> None:
        self.model, self.plan, self.runtime = model, plan, runtime
        self.row_bytes: int = model.config.hidden_size * runtime.dtype.itemsize
        self.cached: States | None = None

    @cached_property
    def store(self) -> Store:
        # A view's key is its ids, which covers the text, the dictionary and the tokenizer.
        identity = {"revision": self.model.revision, "layers": self.plan.frozen}
        if getattr(self.model.config, "sliding_window", None):
            identity["sliding_window"] = self.model.family.sliding_window
        return Store("states", identity | {"dtype": str(self.runtime.dtype)})

    @cached_property
    def layers(self) -> Layers:
        self.check_fits()
        layers = Layers(self.model, range(self.plan.frozen), self.runtime.dtype, lowest=True)
        return layers.to(self.runtime.device).eval()

    @property
    def weight_bytes(self) -> int:
        size = self.model.layer_parameters(self.plan.frozen) + self.model.embedding_parameters
        return size * self.runtime.dtype.itemsize

    def check_fits(self) -> None:
        hardware.check_fits(self.model.name, self.weight_bytes, self.runtime.device)

    def fill(self, examples: Sequence[Example]) -> None:
        sentences = sorted(_by_sentence(map(View.of, examples)), key=lambda views: -len(views[0]))
        chunks = in_chunks(sentences, lambda views: sum(map(len, views)), _SHARD_ROWS)
        views = [[view for views in chunk for view in views] for chunk in chunks]
        self.store.fill(views, self._compute, "Caching the frozen layers", self.row_bytes)
        if vars(self).pop("layers", None) is not None and self.runtime.device.type == "cuda":
            torch.cuda.empty_cache()
        self.cached = States(
            self.store, (view.key for part in views for view in part), self.runtime
        )

    def of_sentences(self, sentences: Iterable[Sentence]) -> dict[str, Tensor]:
        """Whole sentences' states, by the key of `View.whole`."""
        views = [View.whole(sentence) for sentence in sentences]
        return {view.key: states for view, states in zip(views, self._get(views), strict=True)}

    def _get(self, views: list[View]) -> list[Tensor]:
        return [self.cached[view.key] for view in views] if self.cached else self._compute(views)

    def __call__(
        self, examples: Sequence[Example], known: Mapping[str, Tensor] | None = None
    ) -> list[Tensor]:
        """What `of_sentences` gave may be passed as `known`, and is then not computed again."""
        views, known = [View.of(example) for example in examples], known or {}
        fresh = iter(self._get([view for view in views if view.key not in known]))
        found = [known[view.key] if view.key in known else next(fresh) for view in views]
        return [
            states[example.sentence.first_row :][: len(example)]
            for states, example in zip(found, examples, strict=True)
        ]

    @torch.no_grad()
    def _compute(self, views: list[View]) -> list[Tensor]:
        causal, device = not self.plan.encoder, self.runtime.device
        sequences = [
            _Merged(part, causal) for same in _by_sentence(views) for part in _mergeable(same)
        ]
        found: dict[str, Tensor] = {}
        for batch in self.runtime.micro_batches(sequences, len):
            ids = pad([sequence.ids for sequence in batch]).to(device)
            reach = pad([sequence.reach for sequence in batch], 1)
            if any(sequence.views[0].masked for sequence in batch):
                reach = pad_masks([sequence.attends() for sequence in batch])
            positions = pad([sequence.positions for sequence in batch]).to(device)
            packing = Packing.of(list(map(len, batch))).to(device) if self.runtime.packing else None
            hidden = self.layers.within_reach(
                self.layers.embed(ids, positions), reach.to(device), packing, positions
            )
            for sequence, states in zip(batch, hidden.cpu(), strict=True):
                found.update(sequence.unpack(states))
        if not all(states.isfinite().all() for states in found.values()):
            raise UserError(
                f"{self.model.name} overflows in {self.runtime.precision}. "
                "Use --trainer.precision bf16-mixed or 32-true"
            )
        return [found[view.key] for view in views]


def _mergeable(views: list[View]) -> list[list[View]]:
    """Attention is quadratic in a sequence's length, so very many views are merged apart."""
    usual = (view for view in views if view.masked is None)
    merged = in_chunks(usual, lambda view: len(view.sentence.ids) - view.visible, 512)
    return [*merged, *([view] for view in views if view.masked)]


def _by_sentence(views: Iterable[View]) -> list[list[View]]:
    distinct = {view.key: view for view in views}
    ordered = (distinct[key] for key in sorted(distinct))
    return [list(same) for _, same in groupby(ordered, key=lambda view: view.sentence.key)]

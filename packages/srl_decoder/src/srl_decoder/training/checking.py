"""A tagger's answers for examples whose frozen states are at hand."""

from collections.abc import Sequence

import torch
from torch import Tensor

from rolemask_common.modeling.batching import Batching
from rolemask_common.modeling.collate import pad_states
from srl_decoder.corpus.evaluation import score_pairs
from srl_decoder.corpus.records import Record
from srl_decoder.features.examples import Example
from srl_decoder.model.tagger import Tagger

Pairs = list[tuple[Record, Record]]
"""Each gold record, with the predicted one."""


@torch.no_grad()
def label(
    tagger: Tagger,
    examples: Sequence[Example],
    states: Sequence[Tensor],
    thresholds: Sequence[float | None],
) -> dict[float | None, Pairs]:
    pairs: dict[float | None, Pairs] = {one: [] for one in thresholds}
    for part in Batching()(range(len(examples)), lambda i: len(examples[i])):
        own = [examples[i] for i in part]
        batch = tagger.recipe.batch(own, pad_states([states[i] for i in part]), False)
        outputs = tagger(batch)
        for threshold, found in pairs.items():
            predicted = tagger.decode(*outputs, batch=batch, threshold=threshold, confidence=True)
            found += zip((example.record for example in own), predicted, strict=True)
    return pairs


def f1_of(pairs: Pairs) -> float:
    return round(score_pairs(pairs)["f1"], 2)

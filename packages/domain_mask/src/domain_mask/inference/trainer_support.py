"""Our masking in transformers' own Trainer."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from domain_mask.masks.likelihood import log_probs_from
from domain_mask.masks.masking import Corrupter
from domain_mask.methods.strategies import STRATEGIES, MaskableCorpus, Strategy, check_rate
from domain_mask.model.batch import IGNORED
from domain_mask.model.tokens import Tokenizer, find_model
from rolemask_common.basics.errors import UserError, note
from rolemask_common.basics.specs import Spec
from rolemask_common.modeling.collate import length_mask, pad
from rolemask_common.modeling.hardware import pick_device
from rolemask_common.provenance import plugins

if TYPE_CHECKING:
    from datasets import Dataset
    from transformers import PreTrainedTokenizerBase


def add_mask_probabilities(
    dataset: Dataset,
    model: str,
    *,
    strategy: Spec = "plt",
    mean: float = 0.15,
    protect: Sequence[str] = (),
    text_column: str = "text",
    max_length: int = 128,
    device: str | None = None,
) -> Dataset:
    """A `datasets.Dataset` with the columns input_ids, mask_probs and mask_units added."""
    check_rate(mean)
    found = find_model(model)
    tokenizer = Tokenizer(found.vocabulary, max_length)
    texts = tokenizer.each(list(dataset[text_column]))
    if cut := sum(text.cut > 0 for text in texts):
        note(f"{cut:,} of {len(texts):,} texts are cut at {tokenizer.max_length} tokens.")
    chosen = plugins.build(strategy, Strategy, STRATEGIES)
    log_probs = log_probs_from(found, pick_device(device))
    corpus = MaskableCorpus(chosen, texts, log_probs, mean, protect)
    maskable = [corpus.text(index) for index in range(len(corpus))]
    return (
        dataset.add_column("input_ids", [list(text.ids) for text in texts])
        .add_column("mask_probs", [text.probabilities.tolist() for text in maskable])
        .add_column("mask_units", [list(text.units) for text in maskable])
    )


class MaskingCollator:
    """Takes the place of `DataCollatorForLanguageModeling`, and follows `mask_probs`.

    Masks are drawn anew each time, from torch's generator, which the Trainer seeds.
    """

    def __init__(self, tokenizer: PreTrainedTokenizerBase) -> None:
        self._corrupt, self._padding = Corrupter(tokenizer), tokenizer.pad_token_id

    def __call__(self, rows: Sequence[Mapping[str, object]]) -> dict[str, Tensor]:
        if "mask_probs" not in rows[0]:
            raise UserError(
                "the rows have no mask_probs. Call add_mask_probabilities, and give the Trainer "
                "TrainingArguments(remove_unused_columns=False)"
            )
        random = np.random.default_rng(int(torch.randint(2**62, ())))
        texts = [np.asarray(row["input_ids"]).tolist() for row in rows]
        units = [np.asarray(row["mask_units"]).tolist() for row in rows]
        odds = [np.array(row["mask_probs"], dtype=float) for row in rows]
        drawn = [self._corrupt(*one, random) for one in zip(texts, odds, units, strict=True)]
        if not any(chosen for _, chosen in drawn):
            # The loss of a batch with nothing masked is NaN.
            row, certain = _one_unit(odds, units, random)
            drawn[row] = self._corrupt(texts[row], certain, units[row], random)
        inputs = [corrupted for corrupted, _ in drawn]
        labels = [
            [token if i in chosen else IGNORED for i, token in enumerate(ids)]
            for ids, (_, chosen) in zip(texts, drawn, strict=True)
        ]
        return {
            "input_ids": pad(inputs, self._padding),
            "attention_mask": length_mask(list(map(len, inputs))).long(),
            "labels": pad(labels, IGNORED),
        }


def _one_unit(
    odds: list[np.ndarray], units: list[list[int]], random: np.random.Generator
) -> tuple[int, np.ndarray]:
    """Draw a token by its probability: its row, and probabilities that mask its unit alone."""
    flat = np.concatenate(odds)
    if not flat.any():
        raise UserError("no token of this batch can be masked: its texts are empty or protected")
    places = [(row, column) for row, own in enumerate(odds) for column in range(len(own))]
    row, column = places[random.choice(len(flat), p=flat / flat.sum())]
    return row, ((np.array(units[row]) == units[row][column]) & (odds[row] > 0)).astype(float)

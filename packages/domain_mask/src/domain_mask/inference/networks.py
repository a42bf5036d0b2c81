"""A fine-tuned network's probabilities, from a model folder or from an exported one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor
from transformers import AutoModelForSequenceClassification

from domain_mask.model.batch import Example, TextBatch, text_batch
from domain_mask.model.network import TextNetwork
from domain_mask.model.tokens import Tokenizer, find_model
from rolemask_common.errors import UserError
from rolemask_common.modeling.hardware import Runtime, attention_without_plans

_BATCH_TOKENS = 4096


@dataclass
class Tuned:
    labels: list[str]
    tokenizer: Tokenizer
    logits: Callable[[TextBatch], Tensor]
    runtime: Runtime

    @classmethod
    def of(cls, network: TextNetwork, runtime: Runtime) -> Self:
        return cls(
            list(network.labels), network.tokenizer, network.to(runtime.device).eval(), runtime
        )

    @classmethod
    def exported(cls, folder: Path, device: torch.device) -> Self:
        found = find_model(str(folder))
        config = found.config
        if not any(name.endswith("SequenceClassification") for name in config.architectures or []):
            raise UserError(f"{folder}: not a model folder, and not a transformers classifier")
        model = found.model(AutoModelForSequenceClassification, dtype=torch.float32).to(device)

        def logits(batch: TextBatch) -> Tensor:
            with attention_without_plans():
                return model(input_ids=batch.ids, attention_mask=batch.mask).logits

        labels = [config.id2label[index] for index in range(config.num_labels)]
        tokenizer = Tokenizer(found, found.tokenizer.model_max_length)
        return cls(labels, tokenizer, logits, Runtime(device))

    @torch.no_grad()
    def probabilities(self, texts: Sequence[str], windows: bool) -> tuple[np.ndarray, list[int]]:
        """[texts, labels], and each text's tokens past the limit.

        With `windows`, a long text's probabilities are the mean over its windows, by their length.
        """
        split = self.tokenizer.windows if windows else lambda text: [self.tokenizer(text)]
        examples = [Example(i, tokens) for i, text in enumerate(texts) for tokens in split(text)]
        sums, cut = np.zeros((len(texts), len(self.labels))), [0] * len(texts)
        sizes, padding = np.zeros((len(texts), 1)), self.tokenizer.backend.pad_token_id
        for part in self.runtime.micro_batches(examples, len, _BATCH_TOKENS):
            batch = text_batch(part, padding, self.runtime.packing).to(self.runtime.device)
            rows = self.logits(batch).double().softmax(-1).cpu().numpy()
            for example, row in zip(part, rows, strict=True):
                weight = len(example) if windows else 1
                sums[example.index] += weight * row
                sizes[example.index] += weight
                cut[example.index] += example.tokens.cut
        return sums / sizes, cut

"""A fine-tuned network in torch, from a model folder or from a transformers classifier's."""

from pathlib import Path

import numpy as np
import torch
from transformers import AutoModelForSequenceClassification

from domain_mask.model.batch import unlabelled_batch
from domain_mask.model.network import TextNetwork
from domain_mask.model.tokens import Tokenizer, find_model
from domain_mask.model.tuned import Tuned
from rolemask_common.basics.errors import UserError
from rolemask_common.modeling.collate import as_array
from rolemask_common.modeling.hardware import Runtime, attention_without_plans


def tuned_of(network: TextNetwork, runtime: Runtime) -> Tuned:
    logits = _Logits(network.to(runtime.device).eval(), runtime)
    return Tuned(list(network.labels), network.tokenizer, logits, runtime.micro_batches)


def exported(folder: Path, device: torch.device) -> Tuned:
    found = find_model(str(folder))
    config, runtime = found.config, Runtime(device)
    if not any(name.endswith("SequenceClassification") for name in config.architectures or []):
        raise UserError(f"{folder}: not a model folder, and not a transformers classifier")
    model = found.model(AutoModelForSequenceClassification, dtype=torch.float32).to(device)
    labels = [config.id2label[index] for index in range(config.num_labels)]
    tokenizer = Tokenizer(found.vocabulary, found.tokenizer.model_max_length)
    return Tuned(labels, tokenizer, _Logits(model, runtime), runtime.micro_batches)


class _Logits:
    def __init__(self, model: torch.nn.Module, runtime: Runtime) -> None:
        self.model, self.runtime = model, runtime

    @torch.no_grad()
    def __call__(self, ids: np.ndarray, mask: np.ndarray) -> np.ndarray:
        batch = unlabelled_batch(
            torch.from_numpy(ids), torch.from_numpy(mask), self.runtime.packing
        )
        batch = batch.to(self.runtime.device)
        if isinstance(self.model, TextNetwork):
            return as_array(self.model(batch))
        with attention_without_plans():
            # DeBERTa's convolution subtracts the mask from 1.
            outputs = self.model(input_ids=batch.ids, attention_mask=batch.mask.long())
            return as_array(outputs.logits)

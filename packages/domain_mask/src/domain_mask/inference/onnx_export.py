"""A classifier as one folder that needs no torch, no network and no other file."""

import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor, nn

from domain_mask.auto.blend import Blend
from domain_mask.auto.blend_files import StoredNetwork, is_blend
from domain_mask.auto.stored_blend import PROGRAM, TERMS, WEIGHTS
from domain_mask.corpus.readers import SAMPLES, read_labelled
from domain_mask.inference.classifier import Classifier
from domain_mask.inference.export import merge_adapters
from domain_mask.inference.with_onnx import open_export
from domain_mask.inference.with_torch import open_in_torch
from domain_mask.linear.embedding_in_torch import TorchEmbedder
from domain_mask.model.batch import unlabelled_batch
from domain_mask.model.network import TextNetwork
from domain_mask.model.tuned_in_torch import tuned_of
from rolemask_common.errors import ExportError
from rolemask_common.modeling.hardware import Runtime
from rolemask_common.modeling.onnx_export import calibrate, example_tokens, quantise, to_onnx
from rolemask_common.modeling.onnx_networks import save_vocabulary
from rolemask_common.storage.formats import CARD, read_stamped, write_stamped
from rolemask_common.storage.model_files import EXPORT, claim_export, writing_model
from rolemask_common.vocabulary import Vocabulary

LARGEST_GAP = 0.05
"""Between its probabilities and its source's: each text's largest, on average."""

_CLASS_NAMES = 40
_JAPANESE = [
    "駅から近くて便利でした。",
    "カードがまだ届きません。",
    "部屋は狭いが、朝食は美味しい。",
]


def export_onnx(source: Path, output: Path, backbone: Sequence[str]) -> float:
    """Gives the gap between its probabilities and its source's."""
    claim_export(output, PROGRAM)
    if is_blend(source):
        model = open_in_torch(source, backbone, "cpu")
    else:
        model = tuned_of(network := TextNetwork.load(source, *backbone[-1:]), Runtime())
    # A model keeps none of its texts, but its classes' names are of their subject.
    texts = [name.replace("_", " ") for name in model.labels[:_CLASS_NAMES]] + _JAPANESE
    texts += [row.text for row in read_labelled(SAMPLES / "citations.jsonl")[::2]]
    expected = _probabilities(Classifier(model), texts)

    with writing_model(output, PROGRAM) as scratch:
        if isinstance(model, Blend):
            card = _write_blend(model, source, scratch, texts)
        else:
            card = {EXPORT: _write_tuned(network, scratch / "tuned-0", texts)}
        files = sorted(path.name for path in scratch.iterdir())
        write_stamped(scratch / CARD, PROGRAM, {**card, "files": files})
        found = _probabilities(Classifier(open_export(scratch)), texts)
        if not (gap := float(abs(found - expected).max(1).mean())) <= LARGEST_GAP:
            raise ExportError(
                f"{source}: in 8 bits its probabilities move by {gap:.3f}, so nothing was written"
            )
    return gap


def _probabilities(classifier: Classifier, texts: list[str]) -> np.ndarray:
    found = classifier(texts, texts[::-1] if classifier.takes_pairs else None)
    return np.array([list(one.probabilities.values()) for one in found])


def _write_blend(blend: Blend, source: Path, folder: Path, texts: list[str]) -> dict[str, Any]:
    about, networks = read_stamped(source / CARD, PROGRAM)["blend"], dict[str, object]()
    for file in filter(Path.is_file, (source / WEIGHTS, source / TERMS)):
        shutil.copyfile(file, folder / file.name)
    for number, member in enumerate(blend.linear):
        if isinstance(embedder := member.features, TorchEmbedder):
            networks |= _write_encoder(embedder, folder / f"encoder-{number}", texts)
            about["linear"][number]["name"] = Path(embedder.model.name).name
    for number, tuned in enumerate(blend.tuned):
        stored = tuned.load
        assert isinstance(stored, StoredNetwork)
        network = TextNetwork.load(stored.folder, stored.moved_to)
        networks |= _write_tuned(network, folder / f"tuned-{number}", texts)
    return {EXPORT: networks, "blend": about}


def _write_encoder(embedder: TorchEmbedder, stem: Path, texts: list[str]) -> dict[str, object]:
    def run(ids: Tensor, mask: Tensor) -> Tensor:
        return encoder(input_ids=ids, attention_mask=mask)[0]

    encoder = embedder.encoder
    quantise(encoder, calibrate(encoder, lambda: embedder.vectors(texts)))
    return _write(stem, encoder, run, embedder.vocabulary, longest=embedder.longest)


def _write_tuned(network: TextNetwork, stem: Path, texts: list[str]) -> dict[str, object]:
    def run(ids: Tensor, mask: Tensor) -> Tensor:
        return network(unlabelled_batch(ids, mask, packed=False))

    encoder, tuned = merge_adapters(network), tuned_of(network, Runtime())
    quantise(encoder, calibrate(encoder, lambda: tuned.probabilities(texts, windows=True)))
    about = {"labels": tuned.labels, "longest": tuned.tokenizer.max_length}
    return _write(stem, network, run, tuned.tokenizer.vocabulary, **about)


def _write(
    stem: Path,
    owner: nn.Module,
    run: Callable[..., Tensor],
    vocabulary: Vocabulary,
    **about: object,
) -> dict[str, object]:
    """Gives the network's part of the card."""
    about["vocabulary"] = save_vocabulary(vocabulary, stem.with_suffix(".json"))
    stem.with_suffix(".onnx").write_bytes(to_onnx(owner, run, example_tokens(vocabulary)))
    return {stem.name: about}

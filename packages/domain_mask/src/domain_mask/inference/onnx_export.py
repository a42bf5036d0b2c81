"""A classifier as one folder that needs no torch, no network and no other file."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from domain_mask.auto.blend import Blend
from domain_mask.auto.blend_files import StoredNetwork, is_blend, load_blend, write_linear_part
from domain_mask.auto.stored_blend import PROGRAM
from domain_mask.corpus.readers import SAMPLES, read_labelled
from domain_mask.inference.export import merge_adapters
from domain_mask.inference.export_check import Check, HeldOutRows
from domain_mask.inference.scrubbing import scrubbed
from domain_mask.inference.with_onnx import open_export
from domain_mask.linear.embedding_in_torch import TorchEmbedder
from domain_mask.model.batch import unlabelled_batch
from domain_mask.model.network import TextNetwork
from domain_mask.model.tuned_in_torch import tuned_of
from rolemask_common.basics.errors import ExportError, note
from rolemask_common.modeling.hardware import Runtime
from rolemask_common.modeling.onnx_export import calibrate, example_tokens, quantise, to_onnx
from rolemask_common.modeling.onnx_networks import save_vocabulary
from rolemask_common.modeling.vocabulary import Vocabulary
from rolemask_common.storage.export_cards import write_export_card
from rolemask_common.storage.formats import CARD, read_stamped
from rolemask_common.storage.model_files import EXPORT, claim_export, writing_model

_CLASS_NAMES = 40
_JAPANESE = [
    "駅から近くて便利でした。",
    "カードがまだ届きません。",
    "部屋は狭いが、朝食は美味しい。",
]


class _Unfaithful(ExportError):
    pass


def export_onnx(source: Path, output: Path, backbone: Sequence[str]) -> float:
    """Gives the gap between its probabilities and its source's."""
    claim_export(output, PROGRAM)
    export = _Export(source, backbone)
    try:
        return export.write(output, in_8_bits=True)
    except _Unfaithful as error:
        note(f"In 8 bits {error}. So it is written in floating point, which is larger and slower")
    try:
        return export.write(output, in_8_bits=False)
    except _Unfaithful as error:
        raise ExportError(f"{source}: as ONNX {error}, so nothing was written") from None


@dataclass
class _Export:
    source: Path
    backbone: Sequence[str]

    def __post_init__(self) -> None:
        is_whole = is_blend(self.source)
        self.about = read_stamped(self.source / CARD, PROGRAM)["blend"] if is_whole else {}
        model = self._blend() if is_whole else tuned_of(self._network(), Runtime())
        # The export keeps statistics of these, so they must not be the user's texts.
        self.texts = [name.replace("_", " ") for name in model.labels[:_CLASS_NAMES]] + _JAPANESE
        self.texts += [row.text for row in read_labelled(SAMPLES / "citations.jsonl")[::2]]
        held_out = None
        if isinstance(model, Blend) and (scores := self.about["held_out"]):
            held_out = HeldOutRows.beside(self.source, model, scores["metric"])
        if is_whole and not held_out:
            note("Its held-out rows are not at hand, so the export is checked on other texts alone")
        if self.about.get("reveals_texts"):
            note(
                f"{self.source} keeps terms and vectors of single texts. The export leaves those "
                "out, so its answers may differ a little. Train again for a model without them"
            )
        self.check = Check.of(model, self.texts, held_out)

    def write(self, output: Path, in_8_bits: bool) -> float:
        """The source is opened anew, since quantising spoils it."""
        sample = self.texts if in_8_bits else None
        with writing_model(output, PROGRAM) as scratch:
            if self.about:
                card = _write_blend(self._blend(), self.about, scratch, sample)
            else:
                card = {EXPORT: _write_tuned(self._network(), scratch / "tuned-0", sample)}
            write_export_card(scratch, PROGRAM, card)
            gap, fault = self.check(open_export(scratch))
            if fault:
                raise _Unfaithful(fault)
        return gap

    def _blend(self) -> Blend:
        blend = load_blend(self.source, Runtime(), self.backbone)
        return scrubbed(blend) if self.about["reveals_texts"] else blend

    def _network(self) -> TextNetwork:
        return TextNetwork.load(self.source, *self.backbone[-1:])


def _write_blend(
    blend: Blend, about: dict[str, Any], folder: Path, sample: list[str] | None
) -> dict[str, Any]:
    """With a `sample` of texts to calibrate on, the networks are in 8 bits."""
    about, networks = about | write_linear_part(blend, folder), dict[str, object]()
    for number, member in enumerate(blend.linear):
        if isinstance(embedder := member.features, TorchEmbedder):
            networks |= _write_encoder(embedder, folder / f"encoder-{number}", sample)
            about["linear"][number]["name"] = Path(embedder.model.name).name
    for number, tuned in enumerate(blend.tuned):
        stored = tuned.load
        assert isinstance(stored, StoredNetwork)
        network = TextNetwork.load(stored.folder, stored.moved_to)
        networks |= _write_tuned(network, folder / f"tuned-{number}", sample)
    return {EXPORT: networks, "blend": about}


def _write_encoder(
    embedder: TorchEmbedder, stem: Path, sample: list[str] | None
) -> dict[str, object]:
    encoder = embedder.encoder
    if sample:
        quantise(encoder, calibrate(encoder, lambda: embedder.vectors(sample)))
    return _write(stem, encoder, embedder.states, embedder.vocabulary, longest=embedder.longest)


def _write_tuned(network: TextNetwork, stem: Path, sample: list[str] | None) -> dict[str, object]:
    def run(ids: Tensor, mask: Tensor) -> Tensor:
        return network(unlabelled_batch(ids, mask, packed=False))

    encoder, tuned = merge_adapters(network), tuned_of(network, Runtime())
    if sample:
        quantise(encoder, calibrate(encoder, lambda: tuned.probabilities(sample, windows=True)))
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

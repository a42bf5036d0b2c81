"""A labeller's networks in torch, which opens any model folder."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from rolemask_common.basics.errors import UserError
from rolemask_common.modeling.collate import as_array
from rolemask_common.modeling.hardware import Runtime, pick_device
from rolemask_common.storage.files import StrPath
from rolemask_common.storage.formats import CARD, read_stamped
from rolemask_common.storage.model_files import model_folder
from rolemask_common.storage.tensor_files import load_tensors
from srl_decoder.events.conventions import Rules
from srl_decoder.features.calibration import Calibrations
from srl_decoder.features.examples import Example, Rows
from srl_decoder.inference.parts import SHIPPED, Parts
from srl_decoder.model.finder import Finder
from srl_decoder.model.frozen import FrozenLayers
from srl_decoder.model.omitted import Resolver
from srl_decoder.model.options import Fields
from srl_decoder.model.tagger import Tagger
from srl_decoder.propbank import model as propbank

NetworkT = TypeVar("NetworkT", bound=torch.nn.Module)

FINDER, OMITTED = "predicates.safetensors", "omitted.safetensors"


@dataclass
class Finishing:
    """What `finish`, `fit-omitted` and `adapt` may have put beside a tagger."""

    finder: Finder | None = None
    threshold: float | None = None
    propbank_folder: Path | None = None
    """None stands for the one that ships."""
    calibration: Calibrations = field(default_factory=Calibrations)
    resolver: Resolver | None = None
    conventions: list[Rules] = field(default_factory=list)


class TorchParts(Parts):
    def __init__(self, network: Tagger, finishing: Finishing, device: str | None) -> None:
        self._runtime = runtime = Runtime.suited(pick_device(device))
        self.network, self.finishing = network.to(runtime.device).eval(), finishing
        self._device, resolver = device, finishing.resolver
        self.frozen = FrozenLayers(network.pretrained, network.recipe.plan, runtime)
        # Loading now keeps a failure of the backbone apart from the errors of single texts.
        _ = self.frozen.layers
        super().__init__(
            network.recipe.tokenizer,
            network.recipe.example,
            self.frozen.run,
            finishing.finder.run if finishing.finder else None,
            self._tag,
            network.crf.decoder(),
            runtime.micro_batches,
            finishing.threshold,
            finishing.propbank_folder or SHIPPED,
            finishing.calibration,
            resolver.run if resolver else None,
            resolver.flag_names if resolver else (),
            finishing.conventions,
        )

    @torch.no_grad()
    def _tag(
        self, states: np.ndarray, rows: Rows, examples: Sequence[Example]
    ) -> tuple[np.ndarray, list[Fields]]:
        runtime, network = self._runtime, self.network
        batch = network.recipe.batch(examples, torch.from_numpy(states), runtime.packing, rows)
        with runtime.autocast():
            features, emissions = network(batch := batch.to(runtime.device))
            return as_array(emissions), network.fields(features, batch)

    def __reduce__(self) -> tuple[object, ...]:
        """A pickle holds what was trained. The backbone is loaded again from its own files."""
        state = {name: tensor.cpu() for name, tensor in self.network.trained_state().items()}
        return _unpickle, (self.network.card(), state, self.finishing, self._device)


def open_parts(
    folder: StrPath, backbone: str | None, device: str | None, omitted: bool
) -> TorchParts:
    folder = model_folder(folder)
    tagger, card = Tagger.load(folder, backbone), read_stamped(folder / CARD, Tagger.program)
    listed, finishing = card.get("files", []), Finishing(threshold=card.get("threshold"))
    hidden = tagger.pretrained.config.hidden_size
    finishing.calibration = Calibrations.of(card.get("calibration", {}))
    finishing.conventions = card.get("conventions", [])
    if FINDER in listed:
        finishing.finder = _filled(Finder(hidden), folder / FINDER)
    if OMITTED in listed and omitted:
        finishing.resolver = _filled(Resolver(hidden, card["flags"]), folder / OMITTED)
    if propbank.FILE in listed and folder != SHIPPED:
        finishing.propbank_folder = folder
    return TorchParts(tagger, finishing, device)


def _filled(network: NetworkT, file: Path) -> NetworkT:
    try:
        network.load_state_dict(load_tensors(file)[0])
    except RuntimeError:
        raise UserError(f"{file}: it does not fit this backbone") from None
    return network.eval()


def _unpickle(card: dict[str, Any], state: dict[str, Tensor], *others: Any) -> Parts:
    tagger = Tagger.from_card(card, Path(os.devnull))
    tagger.load_trained(state, "a pickled labeller")
    return TorchParts(tagger, *others)

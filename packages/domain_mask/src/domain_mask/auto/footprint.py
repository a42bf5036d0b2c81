"""What a stored blend costs to use: its size and its speed."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self

from domain_mask.auto.blend_files import load_blend
from domain_mask.corpus.items import Item
from domain_mask.model.network import TextNetwork
from rolemask_common.modeling.hardware import Runtime
from rolemask_common.modeling.network import find_again
from rolemask_common.storage.formats import CARD, read_stamped
from rolemask_common.storage.model_files import own_files

_MOST_TEXTS, _MOST_CHARACTERS = 32, 3000


class Footprint(NamedTuple):
    """`own` is the folder's bytes, and `pretrained` those of the weights that it builds on."""

    own: int
    pretrained: int
    seconds_a_text: float

    @classmethod
    def measure(cls, folder: Path, items: Sequence[Item], runtime: Runtime) -> Self:
        """The model is opened as a user would open it, and timed on texts of a usual length."""
        program, blend = TextNetwork.program, load_blend(folder, runtime)
        card = read_stamped(folder / CARD, program)
        inner = [read_stamped(folder / name / CARD, program)["backbone"] for name in card["models"]]
        models = {find_again(b["name"], b["revision"], None) for b in card["backbones"] + inner}
        pretrained = sum(_weights_size(model.folder) for model in models)
        longer = sorted(items, key=lambda item: len(item.joined))[len(items) // 2 :]
        some = longer[: max(1, min(_MOST_TEXTS, _MOST_CHARACTERS // len(longer[0].joined)))]
        # The first call loads the networks.
        blend.judge([Item("a", some[0].pair and "a")])
        started = time.perf_counter()
        blend.judge(some)
        seconds = (time.perf_counter() - started) / len(some)
        return cls(sum(f.stat().st_size for f in own_files(folder, program)), pretrained, seconds)


def _weights_size(folder: Path) -> int:
    files = list(folder.glob("model*.safetensors")) or folder.glob("pytorch_model*.bin")
    return sum(file.stat().st_size for file in files)

"""A labeller's model folder: the tagger, and what `finish` may have put beside it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from torch import Tensor

from rolemask_common.errors import UserError
from rolemask_common.modeling.network import model_folder
from rolemask_common.modeling.tensor_files import load_tensors
from rolemask_common.storage.files import StrPath
from rolemask_common.storage.formats import CARD, read_stamped
from srl_decoder.inference.finder import Finder
from srl_decoder.propbank import model as propbank
from srl_decoder.tagger import Tagger

SHIPPED = Path(__file__).parents[1] / "shipped"
FINDER, INT8 = "predicates.safetensors", "int8.safetensors"


@dataclass
class Parts:
    tagger: Tagger
    finder: Finder | None = None
    int8: dict[str, Tensor] = field(default_factory=dict)
    """The frozen layers' statistics, if the scores hold with 8-bit integers."""
    propbank_folder: Path | None = None
    """None stands for the one that ships."""
    threshold: float | None = None
    """The probability that an argument must exceed. Without one, the best path decides."""

    @classmethod
    def load(cls, folder: StrPath | None, backbone: str | None = None) -> Self:
        folder = SHIPPED if folder is None else model_folder(folder)
        parts = cls(Tagger.load(folder, backbone))
        card = read_stamped(folder / CARD, Tagger.program)
        listed, parts.threshold = card.get("files", []), card.get("threshold")
        if FINDER in listed:
            parts.finder = Finder(parts.tagger.pretrained.config.hidden_size).eval()
            try:
                parts.finder.load_state_dict(load_tensors(folder / FINDER)[0])
            except RuntimeError:
                raise UserError(f"{folder / FINDER}: it does not fit this backbone") from None
        if INT8 in listed:
            parts.int8 = load_tensors(folder / INT8)[0]
        if propbank.FILE in listed and folder != SHIPPED:
            parts.propbank_folder = folder
        return parts

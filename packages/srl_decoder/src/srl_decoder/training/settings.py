"""The `model` and `data` sections of srl-decoder's configuration."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from rolemask_common.basics.errors import UserError, require_positive
from rolemask_common.basics.specs import Spec
from rolemask_common.modeling.segmenter import DEFAULT_DICTIONARY
from rolemask_common.training.settings import DataSettings, ModelSettings
from srl_decoder.corpus.readers import NAMED
from srl_decoder.corpus.splits import SplitBy
from srl_decoder.model.options import BiLSTM
from srl_decoder.model.recipe import build_parts


@dataclass(frozen=True)
class SrlModelSettings(ModelSettings):
    """The role labeller.

    Args:
        backbone: A decoder or an encoder, by hub name or folder.
        revision: The backbone's branch, tag or commit on the hub.
        method: base, eos, la, ps, ps-attn, or a class path.
        options: Any of position, bidirectional, bilstm, prior, frames, repeat, depth, words,
            window and morphology.
        dictionary: unidic-lite, unidic, or a dictionary's folder.
        lr: The peak learning rate of the trained layers.
        head_lr: That of the linear map and the options.
        crf_lr: That of the CRF's transitions.
        weight_decay: AdamW's, on all but the CRF.
        warmup: The share of the steps over which the rates rise, before they fall linearly.
        clip: The largest norm that a step's gradient may have.
        patience: Stop after this many epochs without a gain on validation data.
        muon_lr: Train the BiLSTM's matrices with Muon, at this peak rate.
        compile: Run the trained transformer layers through torch.compile.
    """

    backbone: str = "EleutherAI/pythia-70m"
    revision: str | None = None
    method: Spec = "ps"
    options: list[Spec] | None = None
    dictionary: str = DEFAULT_DICTIONARY
    lr: float = 4e-4
    head_lr: float = 2e-3
    crf_lr: float = 3e-2
    weight_decay: float = 0.01
    warmup: float = 0.1
    clip: float = 1.0
    patience: int | None = None
    muon_lr: float | None = None
    compile: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive("model", **self.rates)
        _, options = build_parts(self.method, self.options or [])
        if self.muon_lr and not any(isinstance(option, BiLSTM) for option in options):
            raise UserError("model.muon_lr is for the bilstm option, which model.options lacks")

    @property
    def paths(self) -> dict[str, str]:
        is_named = self.dictionary in (DEFAULT_DICTIONARY, "unidic")
        return {"dictionary": self.dictionary if is_named else str(Path(self.dictionary).resolve())}

    @property
    def rates(self) -> dict[str, float | None]:
        return {name: getattr(self, name) for name in ("lr", "head_lr", "crf_lr", "muon_lr")}


@dataclass(frozen=True)
class SrlDataSettings(DataSettings):
    """The records.

    Args:
        corpus: keyaki, keyaki-copulas, thesaurus, sample, or a file or folder. It is split 8:1:1.
        split_by: sentence keeps a sentence's records together; record is the paper's split.
        max_words: Use only the corpus's sentences of at most this many words.
    """

    names: ClassVar[Collection[str]] = NAMED

    corpus: str = "keyaki"
    split_by: SplitBy = "sentence"
    max_words: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive("data", max_words=self.max_words)

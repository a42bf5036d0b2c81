"""The pretrained models that suit a language."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from domain_mask.blend.items import Language
from domain_mask.model.tokens import find_model
from rolemask_common.errors import UserError, note
from rolemask_common.modeling.pretrained import Pretrained, resolve

_ENGLISH_ENCODERS = (
    "sentence-transformers/all-MiniLM-L6-v2",
    "sentence-transformers/all-mpnet-base-v2",
    "FacebookAI/roberta-base",
)
_OTHER_ENCODERS = (
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "FacebookAI/xlm-roberta-base",
)
_ENGLISH_BACKBONES = ("distilbert/distilroberta-base", "FacebookAI/roberta-base")
_OTHER_BACKBONES = ("FacebookAI/xlm-roberta-base",)


@dataclass(frozen=True)
class Encoder:
    model: Pretrained
    layers: int
    is_for_sentences: bool

    @property
    def title(self) -> str:
        return f"frozen {Path(self.model.name).name}, layer {self.layers}"


def find_encoder(name: str) -> Encoder:
    """A masked language model's top third serves its own task, so it is left off."""
    model = resolve(name)
    depth = model.config.num_hidden_layers
    if model.tokenizer.cls_token_id is None or model.tokenizer.sep_token_id is None:
        raise UserError(
            f"{name} is no encoder: its tokenizer has no tokens to open and close a text"
        )
    is_for_sentences = (model.folder / "modules.json").is_file()
    layers = depth if is_for_sentences else max(1, round(depth * 2 / 3))
    return Encoder(model, layers, is_for_sentences)


def encoders(language: Language, named: Sequence[str] | None) -> list[Encoder]:
    if named is not None:
        return list(map(find_encoder, named))
    suited = _ENGLISH_ENCODERS if language == "English" else _OTHER_ENCODERS
    return list(map(find_encoder, _available(suited)))


def backbones(language: Language, named: Sequence[str] | None) -> list[str]:
    if named is not None:
        return [find_model(name).name for name in named]
    return list(_available(_ENGLISH_BACKBONES if language == "English" else _OTHER_BACKBONES))


def _available(names: Sequence[str]) -> Iterator[str]:
    for name in names:
        try:
            resolve(name)
        except UserError as error:
            note(f"Going on without {error}")
        else:
            yield name

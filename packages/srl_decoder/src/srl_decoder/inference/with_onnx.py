"""A labeller's networks in ONNX Runtime, which opens an export."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rolemask_common.basics.errors import UserError
from rolemask_common.modeling.batching import Batching
from rolemask_common.modeling.onnx_networks import Session, load_vocabulary, states_of
from rolemask_common.modeling.vocabulary import Vocabulary
from rolemask_common.storage.export_cards import read_export_card
from rolemask_common.storage.model_files import EXPORT
from rolemask_common.storage.tensor_files import load_tensors
from srl_decoder.corpus import bio
from srl_decoder.features.calibration import Calibrations
from srl_decoder.features.decoder import Decoder
from srl_decoder.features.examples import Example, ExampleMaker, Rows
from srl_decoder.features.plan import Plan
from srl_decoder.features.tokens import Tokenizer
from srl_decoder.inference.parts import PROGRAM, SHIPPED, Parts
from srl_decoder.propbank import model as propbank

ENCODER, FINDER, TAGGER, OMITTED = "encoder.onnx", "predicates.onnx", "tagger.onnx", "omitted.onnx"
TOKENIZER, CRF = "tokenizer.json", "crf.safetensors"

_BATCH_TOKENS = 512
"""More takes more memory, and is no faster."""


@dataclass(frozen=True)
class OnnxEncoder:
    session: Session
    vocabulary: Vocabulary

    def __call__(
        self, ids: np.ndarray, positions: np.ndarray, reach: np.ndarray, lengths: np.ndarray
    ) -> np.ndarray:
        return states_of(self.session, self.vocabulary, ids, lengths)


@dataclass(frozen=True)
class OnnxTagger:
    session: Session

    def __call__(
        self, states: np.ndarray, rows: Rows, examples: Sequence[Example]
    ) -> tuple[np.ndarray, list[dict[str, Any]]]:
        return self.session(states, *rows.arrays.values()), [{}] * len(states)


def open_export(folder: Path, omitted: bool) -> Parts:
    card = read_export_card(folder, PROGRAM)
    about, listed, crf = card[EXPORT], card["files"], load_tensors(folder / CRF, "numpy")[0]
    try:
        plan, lines = Plan(**about["plan"]), Calibrations.of(about["calibration"])
        vocabulary = load_vocabulary(about["vocabulary"], folder / TOKENIZER)
        return Parts(
            Tokenizer(vocabulary, about["dictionary"], plan),
            ExampleMaker(plan),
            OnnxEncoder(Session(folder / ENCODER), vocabulary),
            Session(folder / FINDER) if FINDER in listed else None,
            OnnxTagger(Session(folder / TAGGER)),
            Decoder(bio.tag_names(about["roles"]), crf["start"], crf["moves"], crf["end"]),
            Batching(_BATCH_TOKENS),
            about["threshold"],
            folder if propbank.FILE in listed else SHIPPED,
            lines,
            Session(folder / OMITTED) if omitted and OMITTED in listed else None,
            about["flags"],
            about["conventions"],
        )
    except (KeyError, TypeError) as error:
        raise UserError(f"{folder}: the export's description is damaged ({error})") from error

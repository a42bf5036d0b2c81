"""Opening an export, with its networks in ONNX Runtime."""

from functools import partial
from pathlib import Path

import numpy as np

from domain_mask.auto.blend import Blend
from domain_mask.auto.stored_blend import PROGRAM, read_blend
from domain_mask.corpus.items import Shape
from domain_mask.linear.embedding import Embedder
from domain_mask.model.tokens import Tokenizer
from domain_mask.model.tuned import Tuned
from rolemask_common.basics.errors import UserError
from rolemask_common.modeling.batching import Batching
from rolemask_common.modeling.onnx_networks import (
    Session,
    by_own_length,
    load_vocabulary,
    states_of,
)
from rolemask_common.modeling.sentence_encoders import Reading
from rolemask_common.modeling.vocabulary import Vocabulary
from rolemask_common.storage.export_cards import read_export_card
from rolemask_common.storage.model_files import EXPORT


def open_export(folder: Path) -> Tuned | Blend:
    card = read_export_card(folder, PROGRAM)

    def network(name: str) -> tuple[Session, Vocabulary]:
        vocabulary = load_vocabulary(card[EXPORT][name]["vocabulary"], folder / f"{name}.json")
        return Session(folder / f"{name}.onnx"), vocabulary

    def encoder(number: int, shape: Shape) -> Embedder:
        session, vocabulary = network(name := f"encoder-{number}")
        reading = Reading(**card["blend"]["linear"][number]["reading"])
        run, longest = partial(_states, session, vocabulary), card[EXPORT][name]["longest"]
        return Embedder(run, vocabulary, longest, reading, shape, Batching())

    def tuned(number: int) -> Tuned:
        session, vocabulary = network(name := f"tuned-{number}")
        own, run = card[EXPORT][name], partial(_logits, session, vocabulary)
        return Tuned(own["labels"], Tokenizer(vocabulary, own["longest"]), run, Batching())

    try:
        if "blend" not in card:
            return tuned(0)
        return read_blend(folder, card["blend"], encoder, lambda n: partial(_itself, tuned(n)))
    except (KeyError, TypeError) as error:
        raise UserError(f"{folder}: the export's description is damaged ({error})") from error


def _itself(tuned: Tuned) -> Tuned:
    return tuned


def _states(
    session: Session, vocabulary: Vocabulary, ids: np.ndarray, mask: np.ndarray
) -> np.ndarray:
    return states_of(session, vocabulary, ids, mask.sum(1))


def _logits(
    session: Session, vocabulary: Vocabulary, ids: np.ndarray, mask: np.ndarray
) -> np.ndarray:
    rows, logits = zip(*by_own_length(session, ids, mask.sum(1), vocabulary), strict=True)
    return np.concatenate(logits)[np.argsort(np.concatenate(rows))]

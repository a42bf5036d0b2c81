"""The part of a blend's folder that needs no network to be read."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from domain_mask.auto.blend import Blend, LinearMember, TunedMember
from domain_mask.corpus.items import Shape
from domain_mask.linear.decision import Decision
from domain_mask.linear.embedding import Embedder
from domain_mask.linear.familiarity import Familiarity
from domain_mask.linear.tfidf import Tfidf
from domain_mask.model.tuned import Tuned
from rolemask_common.basics.errors import UserError
from rolemask_common.storage.files import digest, read_json
from rolemask_common.storage.tensor_files import load_tensors

PROGRAM = "domain-mask"
WEIGHTS, TERMS = "blend.safetensors", "terms.json"


def read_blend(
    folder: Path,
    about: dict[str, Any],
    encoder: Callable[[int, Shape], Embedder],
    tuned: Callable[[int], Callable[[], Tuned]],
) -> Blend:
    """`about` is the card's `blend`. The two functions open a member, by its number."""
    arrays, _ = load_tensors(folder / WEIGHTS, "numpy")
    shape, familiarity = Shape(**about["shape"]), None
    linear = [
        LinearMember(
            encoder(number, shape)
            if own["kind"] == "encoder"
            else _tfidf(own, folder / TERMS, arrays, shape),
            arrays[f"weights.{number}"],
        )
        for number, own in enumerate(about["linear"])
    ]
    members = [
        TunedMember(tuned(number), own["weight"]) for number, own in enumerate(about["tuned"])
    ]
    if known := about["familiarity"]:
        familiarity = Familiarity(**known, vectors=arrays["vectors"].astype(np.float32))
    decision = Decision(**about["decision"])
    blend = Blend(about["labels"], shape, decision, arrays["bias"], linear, members, familiarity)
    return replace(blend, learned=arrays["hashes"]) if "hashes" in arrays else blend


def _tfidf(about: dict[str, Any], file: Path, arrays: dict[str, np.ndarray], shape: Shape) -> Tfidf:
    tfidf = Tfidf.stored(shape, read_json(file), arrays, about["counts_unknown"])
    sizes_differ = any(len(tfidf.terms[view]) != len(idf) for view, idf in tfidf.idf.items())
    if sizes_differ or about["checksum"] not in (None, digest(tfidf.terms)):
        raise UserError(f"{file}: damaged, or not the terms that the weights were fitted on")
    return tfidf

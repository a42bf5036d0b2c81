"""A labeller as one folder that needs no torch, no network and no other file."""

import json
import re
import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import Tensor, nn

from rolemask_common.basics.errors import ExportError, UserError
from rolemask_common.modeling.collate import as_array
from rolemask_common.modeling.onnx_export import (
    SumsInOrder,
    calibrate,
    example_tokens,
    quantise,
    require_exporter,
    to_onnx,
    without_padding,
)
from rolemask_common.modeling.onnx_networks import REAL_TOKENS, save_vocabulary
from rolemask_common.modeling.vocabulary import Vocabulary
from rolemask_common.storage.export_cards import write_export_card
from rolemask_common.storage.model_files import EXPORT, claim_export, model_folder, writing_model
from rolemask_common.storage.tensor_files import load_tensors, save_tensors
from srl_decoder.corpus.readers import read_records
from srl_decoder.corpus.records import Record
from srl_decoder.features.examples import Rows
from srl_decoder.inference import with_onnx
from srl_decoder.inference.answering import answer
from srl_decoder.inference.parts import INT8, PROGRAM, Parts
from srl_decoder.inference.reading import Request
from srl_decoder.inference.with_torch import TorchParts, open_parts
from srl_decoder.model.backbone import Layers, reach_of
from srl_decoder.model.batch import Batch
from srl_decoder.model.recipe import Recipe
from srl_decoder.propbank import model as propbank

LEAST_AGREEMENT = 90.0

_OPTIONS = ("depth", "window", "position", "morphology", "bilstm")
_JAPANESE = re.compile("[々-ヿ一-鿿！-ﾟ]")
_COMMON_ASCII_PIECES = 20_000


def export(source: Path, output: Path, backbone: str | None = None) -> float:
    """Gives the F1 between its answers and its source's, on the sample's sentences."""
    source = model_folder(source)
    claim_export(output, PROGRAM)
    require_exporter()
    parts = open_parts(source, backbone, "cpu", omitted=True)
    require_exportable(parts.network.recipe)
    texts = list(dict.fromkeys(record.text for record in read_records("sample")))
    texts = ["".join(texts[n : n + 2]) for n in range(0, len(texts), 2)]
    layers, seen, expected = parts.frozen.layers, dict[str, Any](), list[Record]()
    statistics = calibrate(layers, lambda: expected.extend(_label(texts, _watched(parts, seen))))
    if (source / INT8).is_file():
        statistics = load_tensors(source / INT8)[0]

    with writing_model(output, PROGRAM) as scratch:
        vocabulary, encoder = encoder_graph(layers, parts.tokenizer.vocabulary, statistics)
        for name, graph in ({with_onnx.ENCODER: encoder} | _other_graphs(parts, seen)).items():
            (scratch / name).write_bytes(graph)
        crf = parts.network.crf
        moves = {
            "start": crf.start_transitions,
            "moves": crf.transitions,
            "end": crf.end_transitions,
        }
        save_tensors(scratch / with_onnx.CRF, {name: as_array(t) for name, t in moves.items()})
        for file in filter(
            Path.is_file, (parts.propbank_folder / propbank.FILE, source / "README.md")
        ):
            shutil.copyfile(file, scratch / file.name)
        about = _about(parts) | {
            "vocabulary": save_vocabulary(vocabulary, scratch / with_onnx.TOKENIZER)
        }
        write_export_card(scratch, PROGRAM, {EXPORT: about})
        agreement = _agreement(expected, _label(texts, with_onnx.open_export(scratch, True)))
        if agreement < LEAST_AGREEMENT:
            raise ExportError(
                f"{source}: in 8 bits its answers agree with its own only to an F1 of "
                f"{agreement:.1f}, so nothing was written"
            )
    return agreement


def require_exportable(recipe: Recipe) -> None:
    method, *options = (
        spec if isinstance(spec, str) else spec["class_path"]
        for spec in (recipe.design["method"], *recipe.design["options"])
    )
    obstacles = [f"the method {method}"] * (method != "base")
    obstacles += [f"the option {name}" for name in options if name not in _OPTIONS]
    obstacles += [f"the decoder {recipe.model.name}"] * (not recipe.plan.encoder)
    if not isinstance(recipe.model.vocabulary.backend, Tokenizer):
        obstacles.append("Japanese BERT's tokenizer")
    if obstacles:
        raise ExportError(
            f"a labeller with {' and '.join(obstacles)} cannot be exported. It must have the "
            f"shipped one's design: an encoder, the method base, and any of {', '.join(_OPTIONS)}"
        )


def encoder_graph(
    layers: Layers, vocabulary: Vocabulary, statistics: Mapping[str, Tensor]
) -> tuple[Vocabulary, bytes]:
    """The frozen layers in 8 bits, with their smaller vocabulary. This uses `layers` up."""
    vocabulary, kept = _for_japanese(vocabulary)
    assert layers.embeddings is not None
    # The words' table is the first in every family.
    name, table = next(p for p in layers.embeddings.named_modules() if type(p[1]) is nn.Embedding)
    layers.embeddings.set_submodule(name, nn.Embedding.from_pretrained(table.weight[kept]))
    quantise(layers, statistics)

    def run(ids: Tensor, mask: Tensor) -> Tensor:
        return layers.within_reach(layers.embed(ids, ids), reach_of(mask, False), None)

    def run_unpadded(ids: Tensor, mask: Tensor) -> Tensor:
        return without_padding(layers.layers, layers.embed(ids, ids), mask)

    if layers.run.family.bert_layers:
        return vocabulary, to_onnx(layers, run_unpadded, example_tokens(vocabulary), REAL_TOKENS)
    return vocabulary, to_onnx(layers, run, example_tokens(vocabulary))


def _for_japanese(vocabulary: Vocabulary) -> tuple[Vocabulary, list[int]]:
    """Other scripts are cut into more pieces. Also gives the old id of each new one."""
    whole = json.loads(vocabulary.backend.to_str())
    if whole["model"]["type"] != "Unigram":
        return vocabulary, list(range(vocabulary.embedded))
    pieces = whole["model"]["vocab"]
    latin = [n for n, (piece, _) in enumerate(pieces) if piece.removeprefix("▁").isascii()]
    kept = {n for n, (piece, _) in enumerate(pieces) if _occurs_in_japanese(piece)}
    kept |= set(sorted(latin, key=lambda n: -pieces[n][1])[:_COMMON_ASCII_PIECES])
    kept |= {token["id"] for token in whole["added_tokens"]}
    # The ids of the ends and the padding come first, and so stay as they are.
    old = sorted({*range(max(*vocabulary.ends, vocabulary.padding, vocabulary.unknown) + 1), *kept})
    old = [number for number in old if number < min(len(pieces), vocabulary.embedded)]
    new = {number: index for index, number in enumerate(old)}
    whole["model"]["vocab"] = [pieces[number] for number in old]
    whole["added_tokens"] = [
        t | {"id": new[t["id"]]} for t in whole["added_tokens"] if t["id"] in new
    ]
    special = frozenset(new[number] for number in vocabulary.special if number in new)
    backend = Tokenizer.from_str(json.dumps(whole))
    return replace(vocabulary, backend=backend, embedded=len(old), special=special), old


def _occurs_in_japanese(piece: str) -> bool:
    """Each piece costs memory, so this leaves out what only another language's sentences have."""
    bare = piece.removeprefix("▁")
    if len(bare) <= 1 or not any(map(str.isalpha, bare)):
        return True
    if bare.isascii():
        # Names, and what follows no space, as a word does in a Japanese sentence.
        return piece == bare or not bare.islower()
    # Simplified Chinese has characters that Japanese encodings lack.
    return bool(_JAPANESE.search(bare)) and b"?" not in bare.replace("?", "").encode(
        "shift_jisx0213", "replace"
    )


def _label(texts: Sequence[str], parts: Parts) -> list[Record]:
    requests = [Request(text, f"sample {n}", n) for n, text in enumerate(texts, 1)]
    records = []
    for found in answer(requests, parts):
        if isinstance(found, UserError):
            raise found
        records += found
    return records


def _watched(parts: Parts, seen: dict[str, Any]) -> Parts:
    """The same, but `seen` gets each network's largest input, to trace it with."""

    def watch(name: str, network: Any) -> Any:
        def run(*inputs: Any) -> Any:
            seen[name] = max(seen.get(name, inputs), inputs, key=lambda one: len(one[0]))
            return network(*inputs)

        return network and run

    own = {one.name: getattr(parts, one.name) for one in fields(Parts)}
    own |= {name: watch(name, own[name]) for name in ("finder", "tagger", "resolver")}
    return Parts(**own)


def _other_graphs(parts: TorchParts, seen: dict[str, Any]) -> dict[str, bytes]:
    network, finder, resolver = parts.network, parts.finishing.finder, parts.finishing.resolver
    rows: Rows = seen["tagger"][1]

    def tag(states: Tensor, *arrays: Tensor) -> Tensor:
        given, nothing = dict(zip(rows.arrays, arrays, strict=True)), torch.zeros(0)
        batch = Batch((), states, tags=nothing, frames=nothing, extras={}, packing=None, **given)
        with SumsInOrder():
            return network(batch)[1]

    inputs = [seen["tagger"][0], *rows.arrays.values()]
    # The last digits of attention depend on the padding, and 8 bits would magnify them.
    if not network.recipe.plan.trained:
        _quantise_bilstm(network, tag, inputs)
    graphs = {with_onnx.TAGGER: to_onnx(network, tag, inputs)}
    if finder:
        graphs[with_onnx.FINDER] = to_onnx(finder, finder, seen["finder"])
    if resolver:
        _quantise_bilstm(resolver, resolver, seen["resolver"])
        graphs[with_onnx.OMITTED] = to_onnx(resolver, resolver, seen["resolver"])
    return graphs


@torch.no_grad()
def _quantise_bilstm(
    network: nn.Module, run: Callable[..., Tensor], example: Sequence[np.ndarray]
) -> None:
    """Its LSTMs and the map that leads into them, which are nearly all of its work."""
    statistics = calibrate(network, lambda: run(*map(torch.from_numpy, example)))
    quantise(network, {name: own for name, own in statistics.items() if name.endswith("entry")})


def _about(parts: TorchParts) -> dict[str, object]:
    recipe, finishing = parts.network.recipe, parts.finishing
    return {
        "plan": asdict(recipe.plan),
        "dictionary": recipe.dictionary,
        "roles": recipe.roles,
        "threshold": finishing.threshold,
        "flags": parts.flags,
        "conventions": finishing.conventions,
        "calibration": finishing.calibration._asdict(),
    }


def _agreement(expected: Sequence[Record], found: Sequence[Record]) -> float:
    first, second = (
        {
            (record.line, record.predicate, part)
            for record in side
            for part in (
                None,
                *record.arguments,
                *((one.case, one.start, one.referent) for one in record.omitted or ()),
            )
        }
        for side in (expected, found)
    )
    return 200 * len(first & second) / (len(first) + len(second))

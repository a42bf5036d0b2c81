"""From a trained tagger to a labeller like the one that ships. No test split has a say in it."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import torch
from torch import Tensor

from rolemask_common.basics.errors import ExportError, UserError, note
from rolemask_common.modeling.hardware import Runtime
from rolemask_common.modeling.onnx_export import calibrate
from rolemask_common.modeling.onnx_networks import Session
from rolemask_common.reporting.run_result import RunResult
from rolemask_common.storage.formats import CARD, read_stamped, write_stamped
from rolemask_common.storage.model_files import WEIGHTS, model_folder, writing_model
from rolemask_common.storage.run_folder import RunFolder
from rolemask_common.storage.tensor_files import load_tensors, save_tensors
from rolemask_common.training.corpus import splits_of_run
from srl_decoder.corpus import evaluation, thesaurus
from srl_decoder.corpus.readers import read_records, unify_roles, with_predicates
from srl_decoder.corpus.records import Record, Span
from srl_decoder.corpus.splits import split_records
from srl_decoder.features.calibration import Calibration
from srl_decoder.features.examples import Example
from srl_decoder.features.proposals import Proposal
from srl_decoder.features.states import View, encode, rows_of, word_states
from srl_decoder.features.tokens import Sentence, Tokenizer
from srl_decoder.inference.export import encoder_graph, require_exportable
from srl_decoder.inference.parts import INT8
from srl_decoder.inference.with_onnx import OnnxEncoder
from srl_decoder.inference.with_torch import FINDER, OMITTED
from srl_decoder.japanese.analysis import analyse
from srl_decoder.model.frozen import FrozenLayers
from srl_decoder.model.tagger import Tagger
from srl_decoder.training import finder, propbank
from srl_decoder.training.checking import f1_of, label
from srl_decoder.training.corpus import read_corpus
from srl_decoder.training.settings import SrlDataSettings

MAX_INT8_LOSS = 0.3
"""The most F1 that 8-bit integers may cost on the validation split."""

_CALIBRATING_SENTENCES = 200
_THRESHOLDS = (None, 0.5, 0.45, 0.4, 0.35, 0.3)
"""For an argument's probability. None takes the best path."""


def finish(folder: Path, corpus: str | None, with_propbank: bool) -> dict[str, object]:
    """Replace a model folder with the finished one, and give the scores that its card holds."""
    folder = model_folder(folder)
    tagger = Tagger.load(folder)
    if not tagger.recipe.plan.words:
        raise UserError(f"{folder}: finish needs a model with an encoder, or with the words option")
    weights = _halved(tagger.trained_state())
    tagger.load_trained(weights, folder)
    splits = _splits(folder, corpus, tagger.recipe.roles)
    train, validation = (tagger.recipe.examples(splits[name]) for name in ("train", "validation"))
    if not (train and validation):
        raise UserError(f"{corpus}: too few sentences to hold a tenth out")
    cached = _frozen(tagger)
    cached.fill([*train, *validation])

    chooser, held_out = finder.train(_marked(train, cached)), _marked(validation, cached)
    finder.balance(chooser, held_out)
    files = {WEIGHTS: weights, FINDER: _halved(chooser.state_dict())}
    labelled = label(tagger, validation, cached(validation), _THRESHOLDS)
    by_threshold = {one: f1_of(pairs) for one, pairs in labelled.items()}
    threshold, exact = max(by_threshold.items(), key=lambda pair: pair[1])
    found = finder.score(chooser, held_out)
    checked = {"f1": exact, "f1_of_best_path": by_threshold[None]}
    checked |= {f"predicate_{name}": value for name, value in found.items()}
    with suppress(ExportError):
        statistics, checked["f1_with_int8"] = _try_int8(
            tagger, train, splits["validation"], threshold
        )
        if checked["f1_with_int8"] >= exact - MAX_INT8_LOSS:
            files[INT8] = statistics
    scores: dict[str, object] = {"validation": checked}

    # What fit-omitted and adapt have added stays.
    earlier = read_stamped(folder / CARD, tagger.program)
    if OMITTED in earlier.get("files", []):
        files[OMITTED] = load_tensors(folder / OMITTED)[0]
    with writing_model(folder, tagger.program) as scratch:
        for name, tensors in files.items():
            save_tensors(scratch / name, tensors)
        if with_propbank:
            scores["thesaurus"] = _add_propbank(scratch)
        names = sorted(path.name for path in scratch.iterdir())
        card = earlier | {"threshold": threshold, "files": names, "scores": scores}
        line = Calibration.fit(evaluation.judged_arguments(labelled[threshold]))
        card["calibration"] = earlier.get("calibration", {}) | {"stated": line}
        write_stamped(scratch / CARD, tagger.program, card)
    note(f"The finished labeller is in {folder}")
    return scores


def _splits(folder: Path, corpus: str | None, roles: list[str]) -> dict[str, list[Record]]:
    if corpus is None:
        return splits_of_run(_run_of(folder), SrlDataSettings, read_corpus)
    records = unify_roles(with_predicates(read_records(corpus)), roles)
    splits = split_records(records, "sentence")
    if other := {a.role for record in splits["train"] for a in record.arguments} - set(roles):
        raise UserError(
            f"{corpus} has roles that the model never learned, such as {min(other)}, so it "
            "cannot check the model. Name the corpus that the model learned from"
        )
    return splits


def _run_of(folder: Path) -> RunFolder:
    """The run around a model, or one in the sweep that --keep-model took it from."""

    def design(model: Path) -> object:
        return read_stamped(model / CARD, Tagger.program)["design"]

    around = folder.resolve().parent
    stamps = [*around.glob("run.json"), *around.glob("*/*/seed-*/run.json")]
    runs = [RunFolder(stamp.parent, Tagger.program) for stamp in stamps]
    alike = [r for r in runs if r.result.exists() and design(r.path / "model") == design(folder)]
    if len({RunResult.read(run).data["hash"] for run in alike}) != 1:
        raise UserError(f"{folder}: its run is not beside it. Name its corpus with --corpus")
    return alike[0]


def _halved(state: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name: t.half() if t.is_floating_point() else t for name, t in state.items()}


def _frozen(tagger: Tagger) -> FrozenLayers:
    return FrozenLayers(tagger.pretrained, tagger.recipe.plan, Runtime())


def _sentences(examples: Sequence[Example]) -> dict[str, Sentence]:
    return {e.record.text: e.sentence.full or e.sentence for e in examples}


def _marked(examples: Sequence[Example], frozen: FrozenLayers) -> list[finder.Marked]:
    predicates: dict[str, set[Span]] = {}
    for example in examples:
        assert example.record.predicate
        predicates.setdefault(example.record.text, set()).add(example.record.predicate)
    sentences = _sentences(examples)
    states = frozen.of_views(list(map(View.whole, sentences.values())))
    return [
        finder.Marked(
            Proposal.of(analyse(text, s.analyses).words),
            word_states(s, own.numpy()),
            frozenset(predicates[text]),
        )
        for (text, s), own in zip(sentences.items(), states, strict=True)
    ]


def _try_int8(
    tagger: Tagger, train: Sequence[Example], validation: Sequence[Record], threshold: float | None
) -> tuple[dict[str, Tensor], float]:
    recipe, frozen = tagger.recipe, _frozen(tagger)
    require_exportable(recipe)
    note("Trying 8-bit integers on the validation split")
    some = list(map(View.whole, _sentences(train).values()))[:_CALIBRATING_SENTENCES]
    statistics = calibrate(frozen.layers, lambda: frozen.of_views(some))
    vocabulary, graph = encoder_graph(frozen.layers, recipe.tokenizer.vocabulary, statistics)
    tokenizer = Tokenizer(vocabulary, recipe.dictionary, recipe.plan)
    examples = [recipe.example(0, one, tokenizer(one.text, one.origin)) for one in validation]
    views, encoder = list(map(View.of, examples)), OnnxEncoder(Session(graph), vocabulary)
    found = encode(views, encoder, frozen.runtime.micro_batches)
    states = [
        torch.from_numpy(found[v.key][rows_of(e)]) for v, e in zip(views, examples, strict=True)
    ]
    return statistics, f1_of(label(tagger, examples, states, [threshold])[threshold])


def _add_propbank(folder: Path) -> dict[str, object]:
    """The scores are of a model fitted on the training split. The stored one has seen every row."""
    note("Fitting the PropBank roles")
    entries = thesaurus.read_entries()
    splits = propbank.split_entries(entries)
    trial = propbank.fit(splits["train"])
    propbank.fit(entries).save(folder)
    return {n: propbank.score(trial, splits[n], splits["train"]) for n in ("validation", "test")}

"""TF-IDF and a frozen encoder, as rows of `compare`'s table."""

from collections.abc import Sequence
from pathlib import Path

from domain_mask.auto import models
from domain_mask.auto.candidates import Candidate
from domain_mask.auto.combining import Combination
from domain_mask.corpus.readers import Labelled
from domain_mask.corpus.splits import same_text
from domain_mask.linear.embedding import Embedder
from domain_mask.linear.heads import cross_validate
from domain_mask.linear.pool import Pool
from domain_mask.linear.tfidf import Tfidf
from domain_mask.linear.tfidf_fitting import as_matrix, fit_tfidf
from domain_mask.reports.baselines import FILE, read_baselines
from rolemask_common.basics.errors import note
from rolemask_common.modeling.hardware import Runtime, pick_device
from rolemask_common.reporting.results import Baseline
from rolemask_common.reporting.scores import class_scores
from rolemask_common.storage import ownership
from rolemask_common.storage.formats import write_stamped
from rolemask_common.training.corpus import Corpus

_PROGRAM = "domain-mask"


def add_baselines(corpus: Corpus[Labelled], folder: Path, encoder_name: str | None) -> None:
    """Both are tuned by cross-validation on the training split."""
    pool, file = Pool.of(corpus.splits["train"]), folder / FILE
    ownership.claim(folder, [FILE], ownership.is_stamped(file, _PROGRAM))
    if not pool.held_out:
        return
    named = [encoder_name] if encoder_name else None
    # The second encoder of each language's list is the best guess for an unknown task.
    encoders = models.ModelFinder(pool.shape.language).encoders(named)[:2][-1:]
    wanted = [[corpus.summary["hash"], encoder.model.revision] for encoder in encoders]
    if read_baselines(folder)["made_for"] == wanted:
        return
    found = [_baseline("TF-IDF", "–", fit_tfidf(pool.items, pool.shape), pool, corpus)]
    for encoder in encoders:
        embedder = encoder.embedder(pool.shape, Runtime.suited(pick_device()))
        found.append(_baseline("frozen", Path(encoder.model.name).name, embedder, pool, corpus))
    write_stamped(file, _PROGRAM, {"made_for": wanted, "baselines": found})


def _baseline(
    name: str, model: str, features: Tfidf | Embedder, pool: Pool, corpus: Corpus[Labelled]
) -> Baseline:
    fitted = (
        as_matrix(features, pool.items) if isinstance(features, Tfidf) else features(pool.items)
    )
    head = cross_validate(fitted, pool, "f1")
    alone = Combination.of([Candidate(name, {"kind": "linear"}, head._asdict())], pool, "f1")
    seen, scores = {same_text(item.text) for item in pool.items}, {}
    for split in ("validation", "test"):
        examples = corpus.splits[split]
        own = features.scores([example.item for example in examples], head.weights) + head.bias
        probabilities = alone.decision.probabilities(alone.weights[name] * own + alone.bias)
        predicted = alone.decision.choose(probabilities).argmax(1).tolist()
        scores[split] = _scores(examples, predicted, pool.labels, seen)
    note(f"{name}: macro-F1 {scores['validation']['f1']:.2f} on the validation split")
    data = corpus.summary
    return Baseline(name=name, model=model, data=data["title"], hash=data["hash"], scores=scores)


def _scores(
    examples: Sequence[Labelled], predicted: list[int], labels: list[str], seen: set[str]
) -> dict[str, float]:
    gold = [labels.index(example.label) for example in examples]
    scores = class_scores(gold, predicted)
    if new := [i for i, example in enumerate(examples) if same_text(example.text) not in seen]:
        own = class_scores([gold[i] for i in new], [predicted[i] for i in new])
        scores |= {f"unseen_{name}": value for name, value in own.items()}
    return scores

"""What a classifier's report shows besides its scores."""

from collections import Counter

from domain_mask.class_report import confusion_of, counts_by_class, never_predicted
from domain_mask.corpus.readers import TASK_TEXT
from domain_mask.corpus.splits import same_text
from domain_mask.search import suspects
from domain_mask.strategies import MaskableCorpus
from domain_mask.training.examples import Examples
from domain_mask.training.settings import MaskModelSettings
from rolemask_common.training.pipeline import Analysis

_SHOWN_TEXTS = 4


def analyse(
    examples: Examples,
    labels: list[str],
    predicted: list[int],
    corpora: dict[str, MaskableCorpus],
    settings: MaskModelSettings,
) -> Analysis:
    sentences: dict[str, int] = {}
    test, counts = examples.splits["test"], []
    for example, label in zip(test, predicted, strict=True):
        sentence = sentences.setdefault(same_text(example.tokens.text), len(sentences))
        # Accuracy is F1 with all classes taken as one.
        columns = (example.label, label) if settings.metric == "f1" else (0, 0)
        counts += [
            [sentence, columns[0], int(example.label == label), 0, 1],
            [sentence, columns[1], 0, 1, 0],
        ]
    notes = []
    if len(set(predicted)) == 1 < len({example.label for example in test}):
        notes.append("The model gives all test texts one label: it may need more steps or data.")
    corpus = corpora.get(TASK_TEXT) or next(iter(corpora.values()), None)
    shown = _first_texts(corpus) if corpus else []
    cells = Counter((e.label, label) for e, label in zip(test, predicted, strict=True))
    details = {"mask_rate": settings.mask_rate, "sentences": shown, "labels": labels}
    details["confusion"] = triples = [[*cell, count] for cell, count in sorted(cells.items())]
    details["suspects"] = suspects.by_tfidf(examples.training)
    notes += never_predicted(labels, counts_by_class(confusion_of(triples, len(labels))))
    return Analysis(details, counts, notes)


def _first_texts(corpus: MaskableCorpus) -> list[dict[str, object]]:
    """With their mask probabilities in the first epoch."""
    distinct = {text.key: index for index, text in enumerate(corpus.texts)}
    texts = (corpus.text(index, 0) for index in list(distinct.values())[:_SHOWN_TEXTS])
    return [
        {
            "text": text.tokens.text,
            "offsets": text.tokens.offsets,
            "mask_probs": text.probabilities[1:-1].round(4).tolist(),
        }
        for text in texts
    ]

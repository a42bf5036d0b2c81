"""What a classifier's report shows besides its scores."""

from collections import Counter

from domain_mask.corpus.readers import TASK_TEXT
from domain_mask.corpus.splits import same_text
from domain_mask.linear import suspects
from domain_mask.methods.strategies import MaskableCorpus
from domain_mask.reports.classes import confusion_of, counts_by_class, never_predicted
from domain_mask.training.examples import Examples
from domain_mask.training.mask_summary import summarise
from domain_mask.training.settings import MaskModelSettings
from rolemask_common.training.pipeline import Analysis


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
    masks = summarise(corpus) if corpus else {"sentences": [], "words": []}
    cells = Counter((e.label, label) for e, label in zip(test, predicted, strict=True))
    details = {"mask_rate": settings.mask_rate, "labels": labels, **masks}
    details["confusion"] = triples = [[*cell, count] for cell, count in sorted(cells.items())]
    details["suspects"] = suspects.by_tfidf(examples.training) if examples.training else []
    notes += never_predicted(labels, counts_by_class(confusion_of(triples, len(labels))))
    return Analysis(details, counts, notes)

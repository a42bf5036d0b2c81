"""Token scores, against minicons. Each round takes other sentences.

minicons needs an older transformers, so its side runs in its own environment, and this module
imports neither at the top.
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.peers import peer_python

_MINICONS = ["minicons==0.3.39", "transformers<5"]


def minicons_python(folder: Path) -> str:
    return peer_python(folder, _MINICONS)


def ours(settings: dict[str, Any]) -> Callable[[int], list[float]]:
    from domain_mask import Scorer

    options = {"spacing": settings.get("spacing"), "device": settings["device"], "cache": False}
    scorer = Scorer(settings["encoder"], **options)
    scorer(["Warm up."])
    return lambda n: [
        value for text in scorer(settings["sentences"][n]) for value in text.log_probs
    ]


def minicons(settings: dict[str, Any]) -> Callable[[int], list[float]]:
    from minicons.scorer import MaskedLMScorer

    scorer = MaskedLMScorer(settings["encoder_folder"], settings["device"])

    def score(texts: list[str], size: int) -> list[float]:
        ordered = sorted(texts, key=len)
        found: dict[str, list[tuple[str, float]]] = {}
        for start in range(0, len(texts), size):
            batch = ordered[start : start + size]
            found.update(
                zip(batch, scorer.token_score(batch, PLL_metric="within_word_l2r"), strict=True)
            )
        return [value for text in texts for _, value in found[text]]

    def seconds(size: int) -> float:
        start = time.perf_counter()
        score(sorted(settings["sentences"][0], key=len)[: sizes[-1]], size)
        return time.perf_counter() - start

    score(["Warm up."], 1)
    sizes = (1, 2, 4) if settings["device"] == "cpu" else (1, 2, 5, 10)
    best = min(sizes, key=seconds)
    print(f"minicons is fastest in batches of {best}", file=sys.stderr)
    return lambda number: score(settings["sentences"][number], best)

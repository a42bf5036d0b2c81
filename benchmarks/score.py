"""Token scores, against minicons. Each round takes other sentences.

minicons needs an older transformers, so its side runs in its own environment, and this module
imports neither at the top.
"""

import site
import subprocess
import sys
import time
import venv
from collections.abc import Callable
from pathlib import Path
from typing import Any

_MINICONS = ["minicons==0.3.39", "transformers<5"]


def minicons_python(folder: Path) -> str:
    """An environment that sees this one's packages, so that both sides use the same torch."""
    python, done = folder / "bin" / "python", folder / ".installed"
    if not done.exists():
        venv.create(folder, clear=True, with_pip=True)
        packages = next(folder.glob("lib/*/site-packages"))
        (packages / "outer.pth").write_text("\n".join(site.getsitepackages()))
        install = [
            str(python),
            "-m",
            "pip",
            "install",
            "--quiet",
            "--no-warn-conflicts",
            *_MINICONS,
        ]
        subprocess.run(install, check=True, stdout=sys.stderr)
        done.touch()
    return str(python)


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

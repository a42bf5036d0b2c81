"""Growth with the corpus, and how near the passes run to the machine's own rate."""

import os
import tempfile
import time
from collections.abc import Callable

import psutil
import torch
from lightning import Callback

from benchmarks.product import Run, Settings, Setup
from domain_mask.masks.likelihood import TokenScorer
from domain_mask.model.tokens import Tokenizer, find_model
from srl_decoder.cli import PROGRAM
from srl_decoder.model.frozen import FrozenLayers


def _seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter() - start


class _Memory(Callback):
    """The most memory outside mapped files that any step ended with."""

    peak = 0

    def on_train_batch_end(self, *_: object) -> None:
        memory = psutil.Process().memory_info()
        self.peak = max(self.peak, memory.rss - getattr(memory, "shared", 0))


def growth(settings: Settings) -> Run:
    """Seconds for the cache, seconds for an epoch, and memory, with `count` records."""
    os.environ["ROLEMASK_CACHE"] = tempfile.mkdtemp(dir=settings["scratch"])
    flags = [f"--model.backbone={settings['small_decoder']}", "--trainer.max_epochs=1"]
    setup = Setup.read(PROGRAM, settings, *flags, f"--data.corpus={settings['records']}")
    setup = setup.training_only(settings["count"])
    pipeline, runtime = setup.configuration.pipeline, setup.configuration.runtime
    recipe = pipeline.recipe(setup.corpus)
    examples = pipeline.encode(setup.corpus, recipe)

    def run(_: int) -> list[float]:
        cache = _seconds(lambda: pipeline.fill_caches(recipe, examples, runtime))
        assembly, memory = setup.assemble(), _Memory()
        return [cache, _seconds(lambda: setup.train(assembly, memory)), memory.peak]

    return run


def rates(settings: Settings) -> Run:
    """GFLOP/s of a large fp32 matrix product, of the scorer, and of the cache pass.

    Only the weight matrices' products on real tokens are counted as work.
    """
    flags = [f"--model.backbone={settings['decoder']}", f"--data.corpus={settings['records']}"]
    setup = Setup.read(PROGRAM, settings, *flags, "--trainer.precision=32", "--data.max_train=60")
    recipe = setup.configuration.pipeline.recipe(setup.corpus)
    frozen = FrozenLayers(recipe.model, recipe.plan, setup.configuration.runtime)
    examples = recipe.examples(list({r.text: r for r in setup.corpus.splits["train"]}.values()))
    cache_work = 2 * recipe.model.layer_parameters(recipe.plan.frozen) * sum(map(len, examples))

    model = find_model(settings["encoder"])
    scorer = TokenScorer(model, device=settings["device"], cache=False)
    texts, config = Tokenizer(model.vocabulary).each(settings["sentences"][0][:4]), model.config
    layer, keys = model.layer_parameters(1), 2 * config.hidden_size**2
    per_token = (config.num_hidden_layers - 1) * layer + keys
    per_pass = layer - keys + config.hidden_size * (config.hidden_size + config.vocab_size)
    score_work = 2 * sum(len(text.words) * (len(text) * per_token + per_pass) for text in texts)

    size = 8192 if settings["device"] == "cuda" else 2048
    square = torch.randn(size, size, device=settings["device"])
    frozen(examples[:2])
    scorer(Tokenizer(model.vocabulary).each(["Warm up."]))

    def run(_: int) -> list[float]:
        product = min(_seconds(lambda: square @ square) for _ in range(8))
        found = [
            2 * size**3 / product,
            score_work / _seconds(lambda: scorer(texts)),
            cache_work / _seconds(lambda: frozen(examples)),
        ]
        return [rate / 1e9 for rate in found]

    return run

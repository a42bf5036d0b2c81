"""The published scores, and which runs can stand beside them."""

from rolemask_common.reporting.document import Table
from rolemask_common.reporting.published import Published, has_settings
from rolemask_common.reporting.run_result import RunResult

_PAPER, _FINE_TUNING = (
    "Kimura, Komamizu and Hatano",
    "Gururangan et al., with settings of their own",
)
_DATA = {
    ("952afc07b8b24063f5ff125b9aa676b9", "accuracy"): "ChemProt, accuracy",
    ("136a9fd5cc0fa9bb6d9d4fcc178c5115", "f1"): "SciERC, F1",
    ("5d76e92c02b957f9612a5da8bbc03071", "f1"): "ACL-ARC, F1",
}
"""By the hash of a corpus's whole splits, and the metric."""
_SCORES = {
    "random": ["84.0 ± 0.8", "81.8 ± 0.9", "70.3 ± 2.2"],
    "plt": ["84.1 ± 0.6", "81.5 ± 0.9", "73.3 ± 2.9"],
    "fine-tuning": ["81.9", "77.3", "63.0 ± 5.8"],
}
_SETTINGS: dict[str, list[object]] = {
    "trainer.max_epochs": [150],
    "trainer.max_steps": [-1],
    "trainer.limit_train_batches": [None],
    "model.lr": [1e-4],
    "model.max_length": [128],
    "model.dropout": [0.1],
    "model.mask_rate": [0.15],
    "model.pooling": ["first"],
    "model.head": ["two-layer"],
    "model.strategy.variant": ["word-l2r", None],
    "model.strategy.spacing": [None],
    **{f"model.{name}": [None] for name in ("trained_layers", "lora_rank", "class_weights")},
    **{f"model.{name}": [None] for name in ("protect", "objectives", "weighting")},
    "data.batch_size": [64, 128],
    "data.mlm_batch_size": [None, 64, 128],
}
"""The paper's or its authors' code's. Those two stop differently, so any patience will do."""

TABLE = Table(
    "published",
    f"As published by {_PAPER}",
    ["masking", *_DATA.values()],
    [["random", *_SCORES["random"]], ["PLT", *_SCORES["plt"][:2], f"{_SCORES['plt'][2]}†"]],
    "These are the paper's figures, times 100, and not from these runs: roberta-base with all "
    "layers trained, mean ± SD over 10 seeds. † is significant, by an unnamed test.",
)


def published_score(run: RunResult) -> Published | None:
    data, method = (run.data["hash"], run.metric), _method(run)
    is_roberta = run.backbone["name"] in ("FacebookAI/roberta-base", "roberta-base")
    if not (data in _DATA and method in _SCORES and is_roberta and has_settings(run, _SETTINGS)):
        return None
    source = _FINE_TUNING if method == "fine-tuning" else _PAPER
    return Published(_SCORES[method][list(_DATA).index(data)], source)


def _method(run: RunResult) -> str:
    regime = run.plug_in("model.regime")
    if regime == "fine-tuning":
        return regime
    masked = [name for name in run.history["steps"] if name.startswith("loss/MLM ")]
    is_the_papers = regime == "meta-tartan" and masked == ["loss/MLM task text"]
    return run.plug_in("model.strategy") if is_the_papers else ""

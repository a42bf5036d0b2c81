"""What a report says of adaptation itself: the gain by dose, and the held-out MLM loss."""

import json
from collections import defaultdict

from rolemask_common.reporting.curves import Lines, line_figure, metrics
from rolemask_common.reporting.document import Figure, Part, Table
from rolemask_common.reporting.results import Results, Row, spread

_LOSSES = {"mlm_loss": "all tokens", "mlm_loss_worst": "the worst tenth"}


def adaptation_parts(results: Results) -> list[Part]:
    return [*_gain_by_dose(results), *_mlm_losses(results)]


def _gain_by_dose(results: Results) -> list[Figure]:
    """A line joins the rows that differ only in the step of a pretraining that they start from."""
    families: dict[str, dict[int, Row]] = defaultdict(dict)
    for row in results.rows:
        if pretraining := row.first.pretraining:
            families[_without_dose(row)][pretraining["steps"]] = row
    lines: Lines = {}
    for doses in families.values():
        whole = doses[max(doses)]
        plain = next((r for r in results.baselines_of(whole) if not r.first.pretraining), None)
        if plain and len(doses) > 1:
            seeds = set(plain.runs).intersection(*(row.runs for row in doses.values()))
            lines[results.label(whole)] = [
                [(0, 0), *((n, _score(r, seed) - _score(plain, seed)) for n, r in doses.items())]
                for seed in seeds
            ]
    axes = ("steps of pretraining", f"gain in test {metrics(results)}")
    text = "A line is the mean over the seeds that every dose has, and its band their range."
    return [line_figure("dose", "The gain by dose", lines, axes, text)] if lines else []


def _without_dose(row: Row) -> str:
    settings = json.loads(json.dumps(row.first.settings))
    for name in ("data.mlm_test_texts", "model.regime.use"):
        settings.pop(name, None)
    if isinstance(regime := settings["model.regime"], dict):
        regime.get("init_args", {}).pop("use", None)
    return json.dumps([row.block, settings], sort_keys=True)


def _score(row: Row, seed: int) -> float:
    return row.runs[seed].scores["test"][row.first.metric]


def _mlm_losses(results: Results) -> list[Table]:
    rows = []
    for row in results.rows:
        if row.values("mlm_loss", "test"):
            # A frozen encoder is the same model for all the seeds that share it.
            scores = (run.scores["test"] for run in row.runs.values())
            models = {tuple(round(own[name], 4) for name in _LOSSES) for own in scores}
            cells = [spread(values, 3) for values in zip(*models, strict=True)]
            rows.append([results.label(row), str(len(models)), *cells])
    text = (
        "The mean of −log P(t) on test texts that no MLM corpus has, with one word in seven masked "
        "at a time. The worst tenth are the tokens that the pretrained model predicted worst. "
        "Mean ± SD over the distinct encoders."
    )
    header = ["condition", "encoders", *_LOSSES.values()]
    return [Table("mlm_loss", "Held-out MLM loss", header, rows, text)] if rows else []

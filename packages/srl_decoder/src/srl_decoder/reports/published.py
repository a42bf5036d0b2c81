"""The published scores, and which runs can stand beside them."""

from rolemask_common.reporting.document import Table
from rolemask_common.reporting.published import Published, has_settings
from rolemask_common.reporting.run_result import RunResult

_PAPER = "Sowa and Takeuchi"
_BACKBONES = {"cyberagent/open-calm-7b": "OpenCALM-7B", "cyberagent/calm2-7b": "CALM2-7B"}
_RECORDS = 54_127
"""NPCMJ-PT has no public copy to take a hash of, so it is known by its size."""
_SETTINGS: dict[str, list[object]] = {
    "model.options": [None, []],
    "model.method.token": ["first", None],
    "data.split_by": ["record"],
    "data.folds": [None],
}

TABLE = Table(
    "published",
    f"As published by {_PAPER}",
    ["model", "method", "F1", "P", "R", "All-O"],
    [
        ["OpenCALM-7B", "base", "39.19", "39.53", "39.42", "1942"],
        ["OpenCALM-7B", "eos", "34.43", "35.03", "34.34", "2247"],
        ["OpenCALM-7B", "la", "38.30", "39.10", "38.21", "1831"],
        ["OpenCALM-7B", "ps", "63.46", "65.83", "62.95", "0"],
        ["OpenCALM-7B", "ps-attn", "43.01", "43.81", "43.33", "1187"],
        ["CALM2-7B", "base", "27.79", "28.40", "27.59", "2567"],
        ["CALM2-7B", "eos", "26.91", "27.12", "27.25", "723"],
        ["CALM2-7B", "la", "40.95", "41.54", "40.98", "1765"],
        ["CALM2-7B", "ps", "51.20", "53.45", "50.47", "52"],
        ["CALM2-7B", "ps-attn", "47.98", "48.86", "48.62", "846"],
    ],
    "These are the paper's figures on 5,408 test records of NPCMJ-PT, and not from these runs. "
    "Scores from another corpus or a smaller model cannot be compared with them.",
    labels=2,
)


def published_score(run: RunResult) -> Published | None:
    if sum(run.data["sizes"].values()) != _RECORDS or not has_settings(run, _SETTINGS):
        return None
    names = [_BACKBONES.get(run.backbone["name"]), run.plug_in("model.method")]
    return next((Published(row[2], _PAPER) for row in TABLE.rows if row[:2] == names), None)

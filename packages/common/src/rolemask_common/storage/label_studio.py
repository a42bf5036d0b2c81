"""Label Studio's JSON exports, as the rows of a table."""

from collections.abc import Sequence
from typing import Any

from rolemask_common.basics.errors import UserError, note
from rolemask_common.basics.label_names import fold
from rolemask_common.storage.files import json_line

Item = tuple[Any, int, str]
"""An array's item, its line and its origin."""
Answers = dict[str, list[object]]
"""What an annotation gives for each control, in the form of a CSV export's cell."""

_OF_WHOLE_TEXTS = ("choices", "taxonomy", "rating")


def as_rows(items: list[Item], columns: Sequence[str]) -> list[Item]:
    """A task's data, and a column for each control. Any other array stays as it is."""
    objects = [fields for fields, _, _ in items if isinstance(fields, dict)]
    if len(objects) < len(items):
        return items
    if any({"annotation_id", "annotator"} <= fields.keys() for fields in objects):
        # JSON-MIN leaves out the key of a control that has no answer.
        blank = dict.fromkeys(name for fields in objects for name in fields)
        return [(blank | fields, line, origin) for fields, line, origin in items]
    is_export = all(
        isinstance(task.get("data"), dict) and isinstance(task.get("annotations"), list)
        for task in objects
    )
    return _from_tasks(items, set(map(fold, columns))) if is_export else items


def _from_tasks(tasks: list[Item], wanted: set[str]) -> list[Item]:
    annotations = [_annotations(task, origin) for task, _, origin in tasks]
    controls = list(dict.fromkeys(c for some in annotations for answers in some for c in answers))
    columns = {control: control for control in controls}
    if "label" in wanted and "label" not in map(fold, controls) and controls:
        if len(controls) > 1:
            raise UserError(
                f"{tasks[0][2]}: this Label Studio export has answers to {', '.join(controls)}. "
                "Name one with --label-column (for fit, --data.label_column)"
            )
        columns = {controls[0]: "label"}
    asked = [control for control, column in columns.items() if fold(column) in wanted]
    taken = set(map(fold, columns.values()))
    rows, disputed = list[Item](), list[str]()
    for (task, line, origin), given in zip(tasks, annotations, strict=True):
        data = {
            f"{name} (data)" if fold(name) in taken else name: value
            for name, value in ({"id": task.get("id")} | task["data"]).items()
        }
        if not given:
            rows.append((data | dict.fromkeys(columns.values()), line, origin))
        distinct = {json_line([answers.get(c) for c in asked]): answers for answers in given}
        for answers in distinct.values():
            cells = {column: answers.get(control, []) for control, column in columns.items()}
            rows.append((data | cells, line, origin))
        if len(distinct) > 1:
            disputed.append(origin)
    if disputed:
        note(
            f"{len(disputed):,} tasks have annotations that disagree, and each answer is read as "
            f"a row. The first: {disputed[0]}"
        )
    return rows


def _annotations(task: dict[str, Any], origin: str) -> list[Answers]:
    """Those that count: none that was skipped, and only the ground truth if there is one."""
    try:
        done = [given for given in task["annotations"] if not given.get("was_cancelled")]
        truth = [given for given in done if given.get("ground_truth")]
        return [_answers(given["result"]) for given in truth or done]
    except (AttributeError, KeyError, TypeError):
        raise UserError(f"{origin}: its annotations are not as Label Studio writes them") from None


def _answers(results: list[dict[str, Any]]) -> Answers:
    answers: Answers = {}
    for result in results:
        if result["type"] in _OF_WHOLE_TEXTS and "start" not in result["value"]:
            answers.setdefault(str(result["from_name"]), []).append(result["value"])
    return answers

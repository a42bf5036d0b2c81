from types import SimpleNamespace

import pytest

from rolemask_common.modeling.hardware import Runtime
from rolemask_common.training import data


class Words(data.Data):
    collate = training_batches = None


@pytest.mark.parametrize(
    ("platform", "python", "ranks", "workers"),
    [
        ("linux", (3, 11, 9), 1, 1),
        ("linux", (3, 11, 9), 2, 0),
        ("linux", (3, 11, 10), 2, 1),
        ("linux", (3, 12, 0), 2, 1),
        ("darwin", (3, 12, 0), 1, 0),
    ],
)
def test_workers_are_forked_only_where_that_is_safe(monkeypatch, platform, python, ranks, workers):
    monkeypatch.setattr(data, "sys", SimpleNamespace(platform=platform, version_info=python))
    settings = SimpleNamespace(batch_size=2, batch_tokens=None, workers=1)
    context = data.Context(0, Runtime(ranks=ranks), timetable=None)
    loader = Words({"validation": ["one", "two"]}, settings, context).val_dataloader()
    assert loader.num_workers == workers

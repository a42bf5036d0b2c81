from types import SimpleNamespace

import pytest

from rolemask_common.training import callbacks


@pytest.mark.parametrize(("seconds_a_step", "trimmed_at"), [(30, [25, 50]), (0.01, [])])
def test_memory_is_returned_after_many_steps_and_some_time(monkeypatch, seconds_a_step, trimmed_at):
    step, trims = 0, []
    monkeypatch.setattr(callbacks, "time", SimpleNamespace(monotonic=lambda: step * seconds_a_step))
    monkeypatch.setattr(callbacks, "return_free_memory", lambda: trims.append(step))
    callback = callbacks.ReturnMemory()
    callback.on_train_start()
    while (step := step + 1) <= 60:
        callback.on_train_batch_start()
    assert trims == trimmed_at

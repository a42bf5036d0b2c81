"""What we rely on of Lightning's private parts. A failure here names what an update moved."""

import re
from operator import attrgetter

import pytest
from lightning import Trainer
from lightning.pytorch.callbacks import EarlyStopping
from lightning.pytorch.loggers import WandbLogger

from rolemask_common.training import lightning_internals
from support import ROOT

PARTS = [
    "trainer.callbacks",
    "trainer.strategy.launcher",
    "trainer._checkpoint_connector._hpc_resume_path",
    "trainer.fit_loop.max_epochs",
    "trainer.fit_loop.epoch_progress.current.processed",
    "trainer.fit_loop.epoch_loop.max_steps",
    "trainer.fit_loop.epoch_loop.batch_progress.current.completed",
    "trainer.fit_loop.epoch_loop.val_loop.run",
    "trainer.fit_loop.epoch_loop.val_loop.restarting",
    "trainer.fit_loop.epoch_loop.val_loop._has_run",
    "trainer.val_check_batch",
    "stopping._check_on_train_epoch_end",
    "logger._wandb_init",
]


class Owners:
    def __init__(self):
        self.trainer = Trainer(logger=False, accelerator="cpu", max_epochs=1)
        self.stopping, self.logger = EarlyStopping("loss"), WandbLogger()


@pytest.mark.parametrize("part", PARTS)
def test_lightning_still_has(part):
    owner, _, name = part.rpartition(".")
    assert hasattr(attrgetter(owner)(Owners()), name)


def test_a_checkpoint_still_has_the_counters_that_we_settle():
    checkpoint = {"loops": {"fit_loop": Owners().trainer.fit_loop.state_dict()}}
    loop = checkpoint["loops"]["fit_loop"]
    loop["epoch_progress"]["total"]["ready"] = 1
    loop["epoch_loop.batch_progress"]["current"].update(
        ready=3, started=3, processed=3, completed=2
    )
    assert lightning_internals.settle_progress(checkpoint)
    assert set(loop["epoch_loop.batch_progress"]["current"].values()) == {3}


def test_no_other_module_touches_them():
    private = re.compile(r"fit_loop|val_check_batch|\.launcher\.|(trainer|callback|logger)\._")
    touching = [
        p.name for p in ROOT.glob("packages/*/src/**/*.py") if private.search(p.read_text())
    ]
    assert touching == ["lightning_internals.py"]

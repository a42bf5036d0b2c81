"""How Lightning is told of the ranks, whoever started them."""

import os
from typing import NamedTuple

import torch
from lightning.fabric.plugins.environments import (
    ClusterEnvironment,
    LightningEnvironment,
    SLURMEnvironment,
    TorchElasticEnvironment,
)

from rolemask_common.basics.errors import UserError
from rolemask_common.modeling import hardware

_GPU_BINDINGS = {"SLURM_GPUS_PER_TASK", "SLURM_GPU_BIND", "SLURM_TRES_PER_TASK"}


class Placement(NamedTuple):
    environment: ClusterEnvironment
    nodes: int
    devices: int | list[int]


def place(nodes: int, devices: int, device: torch.device) -> Placement:
    if not hardware.launched_ranks():
        # Inside a SLURM job, Lightning would otherwise wait for ranks that only srun starts.
        return Placement(LightningEnvironment(), nodes, devices)
    if "TORCHELASTIC_RUN_ID" in os.environ:
        return Placement(TorchElasticEnvironment(), nodes, devices)
    tasks = SrunTasks()
    if device.type != "cuda":
        return Placement(tasks, tasks.world_size(), 1)
    index = int(os.environ["SLURM_LOCALID"])
    wanted = max(devices, index + 1)
    if torch.cuda.device_count() < wanted and _GPU_BINDINGS & {*os.environ}:
        raise UserError(
            "each task sees only its own GPU, and NCCL then fails between the tasks of a machine. "
            "Give srun --gpus-per-node in place of --gpus-per-task, or add --gpu-bind=none"
        )
    hardware.check_count(device, wanted)
    return Placement(tasks, tasks.world_size(), [index])


class SrunTasks(ClusterEnvironment):
    """The tasks of one srun, each as a node with one device.

    Lightning's own class wants --ntasks-per-node, and takes salloc's jobs for no SLURM at all.
    """

    @property
    def creates_processes_externally(self) -> bool:
        return True

    @property
    def main_address(self) -> str:
        nodes = os.environ.get("SLURM_STEP_NODELIST") or os.environ.get("SLURM_NODELIST")
        first = SLURMEnvironment.resolve_root_node_address(nodes or "127.0.0.1")
        return os.environ.get("MASTER_ADDR") or first

    @property
    def main_port(self) -> int:
        job, step = (int(os.environ.get(f"SLURM_{name}_ID", 0)) for name in ("JOB", "STEP"))
        return int(os.environ.get("MASTER_PORT") or 15000 + (job * 97 + step) % 15000)

    @staticmethod
    def detect() -> bool:
        return "SLURM_STEP_NUM_TASKS" in os.environ

    def world_size(self) -> int:
        return int(os.environ["SLURM_STEP_NUM_TASKS"])

    def global_rank(self) -> int:
        return int(os.environ["SLURM_PROCID"])

    def node_rank(self) -> int:
        return self.global_rank()

    def local_rank(self) -> int:
        return 0

    def set_world_size(self, size: int) -> None:
        """srun has decided it."""

    def set_global_rank(self, rank: int) -> None:
        """srun has decided it."""

"""How a sweep's runs share the machine's GPUs, cores and memory."""

import math
import os

import torch
from lightning.fabric.plugins.environments.lightning import find_free_network_port

from rolemask_common.modeling import hardware

_PROCESS_BYTES = 3 * 10**9
"""What a run's libraries, examples and best weights take of the host's memory."""
_CUDA_BYTES = 10**9
"""What a process takes of a GPU before it has any tensor."""


def runs_that_fit(needed: int, device: torch.device, devices: int) -> int:
    """How many runs can go at once, if each needs this many bytes on each of its `devices`."""
    host, on_gpu = hardware.memory(torch.device("cpu")), device.type == "cuda"
    room = hardware.memory(device) * (0.95 - hardware.STATES_SHARE)
    limits = [hardware.cores() // devices, host // (_PROCESS_BYTES * devices)]
    if on_gpu:
        groups = torch.cuda.device_count() // devices
        limits.append(groups * max(1, int(room / (needed + _CUDA_BYTES))))
    else:
        limits.append(int(room / ((needed + _PROCESS_BYTES) * devices)))
    return max(1, min(limits))


def environments(slot: int, slots: int, devices: int, on_gpu: bool) -> list[dict[str, str]]:
    """The environment of each rank of a run. Slots go round the GPUs, `devices` at a time."""
    shared = {name: value for name, value in os.environ.items() if not name.startswith("SLURM_")}
    if slots * devices > 1:
        shared.setdefault("OMP_NUM_THREADS", str(max(1, hardware.cores() // (slots * devices))))
    groups = 1
    if on_gpu:
        every = ",".join(map(str, range(torch.cuda.device_count())))
        visible = shared.get("CUDA_VISIBLE_DEVICES", every).split(",")
        groups = len(visible) // devices
        shared["CUDA_VISIBLE_DEVICES"] = ",".join(visible[slot % groups * devices :][:devices])
    shared[hardware.RUNS_PER_DEVICE] = str(math.ceil(slots / groups))
    if devices == 1:
        return [shared]
    shared |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(find_free_network_port())}
    shared |= {"NODE_RANK": "0", "WORLD_SIZE": str(devices)}
    return [shared | {"LOCAL_RANK": str(rank), "RANK": str(rank)} for rank in range(devices)]

"""torch.cuda, pinned memory and NCCL, as a machine with cards has them."""

import contextlib
import os
from types import SimpleNamespace

import torch
import torch._dynamo  # It has to see the real torch.cuda.
import torch.distributed as dist

from standin.rules import DRIVER, Rules, card_of, tensors_in, without_rules

CARDS = {"v100": ((7, 0), 32 * 2**30), "a100": ((8, 0), 40 * 2**30)}


def install(model, count):
    """For the rest of this process."""
    _cuda(model, count)
    _pinning()
    _optimisers()
    _nccl()
    Rules().__enter__()


def _nothing(*_, **__):
    return None


def _cuda(model, count):
    (major, minor), memory = CARDS[model]

    def properties(device=None):
        DRIVER.start()
        name = f"stand-in {model}"
        return SimpleNamespace(name=name, total_memory=memory, major=major, minor=minor)

    def choose(device):
        DRIVER.start()
        DRIVER.current = DRIVER.index(device)

    def visible():
        named = os.environ.get("CUDA_VISIBLE_DEVICES")
        return len(named.split(",")) if named else count

    vars(torch.cuda).update(
        is_available=lambda: True,
        device_count=visible,
        set_device=choose,
        _lazy_init=DRIVER.start,
        current_device=lambda: DRIVER.current,
        get_device_properties=properties,
        get_device_capability=lambda device=None: (properties().major, minor),
        get_device_name=lambda device=None: properties().name,
        get_arch_list=lambda: ["sm_70", "sm_80", "sm_90"],
        is_bf16_supported=lambda *_, **__: True,
        mem_get_info=lambda device=None: (memory, memory),
        synchronize=_nothing,
        empty_cache=_nothing,
        Stream=type("Stream", (), {}),
        stream=lambda _: contextlib.nullcontext(),
        is_current_stream_capturing=lambda: False,
        get_rng_state_all=list,
        set_rng_state_all=_nothing,
    )


def _pinning():
    def pin(tensor):
        if card_of(tensor) is not None:
            raise RuntimeError("cannot pin a CUDA tensor, only dense CPU tensors can be pinned")
        return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype).copy_(tensor)

    class TorchWithAccelerator:
        accelerator = SimpleNamespace(
            is_available=lambda: True,
            current_accelerator=lambda *_, **__: torch.device("cuda"),
            current_device_index=lambda: DRIVER.current,
            set_device_index=_nothing,
        )

        def __getattr__(self, name):
            return getattr(torch, name)

    torch.Tensor.pin_memory = pin
    # The loader alone is told of an accelerator, so that its pinning thread runs.
    loader = torch.utils.data.dataloader
    loader.torch = loader._utils.pin_memory.torch = TorchWithAccelerator()


def _optimisers():
    """Fused steps group their tensors in C++, which sees the real device."""
    group = torch.optim.Optimizer._group_tensors_by_device_and_dtype

    def grouped(lists, with_indices=False):
        found = group(lists, with_indices)
        return {(lists[0][0].device, dtype): own for (_, dtype), own in found.items()}

    torch.optim.Optimizer._group_tensors_by_device_and_dtype = staticmethod(grouped)


def _nccl():
    """Gloo, which refuses what NCCL would."""
    start, barrier = dist.init_process_group, dist.barrier
    dist.init_process_group = lambda _, device_id=None, **options: start("gloo", **options)
    dist.barrier = lambda *given, device_ids=None, **options: barrier(*given, **options)
    dist.get_backend = lambda group=None: "nccl"
    for name in ("all_reduce", "all_gather", "broadcast"):
        setattr(dist, name, _only_on_the_card(getattr(dist, name)))
    wrap = torch.nn.parallel.DistributedDataParallel.__init__

    def wrapped(self, module, device_ids=None, **options):
        assert set(map(card_of, (*module.parameters(), *module.buffers()))) == set(device_ids)
        with without_rules():
            wrap(self, module, **options)

    torch.nn.parallel.DistributedDataParallel.__init__ = wrapped


def _only_on_the_card(collective):
    def checked(*given, **options):
        for tensor in tensors_in(given):
            if card_of(tensor) != DRIVER.current or not tensor.is_contiguous():
                raise RuntimeError(
                    f"NCCL {collective.__name__}: needs this rank's card, contiguous"
                )
        with without_rules():
            return collective(*given, **options)

    return checked

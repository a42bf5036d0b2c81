"""What CUDA allows a tensor to do."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

import torch
import torch.utils._device
from torch import Tensor
from torch.overrides import TorchFunctionMode

_HEADER = (Path(torch.__file__).parent / "include/ATen/autocast_mode.h").read_text()


def _listed(macro):
    """The operations in one of torch's own lists for CUDA's autocast."""
    body = re.search(rf"#define {macro}\(_\)((?:.*\\\n)+.*)", _HEADER)[1]
    return set(re.findall(r"_\((\w+)", body))


_IN_HALF = _listed("AT_FORALL_LOWER_PRECISION_FP") | {"__matmul__", "__rmatmul__"}
_IN_FULL = _listed("AT_FORALL_FP32") | _listed("AT_FORALL_FP32_SET_OPT_DTYPE")
_IN_FULL |= {"cross_entropy", "norm", "__pow__", "__rpow__"}
_IN_WIDEST = _listed("AT_FORALL_PROMOTE")
_ANY_DEVICES = {"_has_compatible_shallow_copy_type", "_parse_to", "backward", "grad"}


@dataclass
class Driver:
    current: int = 0
    process: int | None = None
    visible: str | None = None
    calls: int = 0

    def start(self):
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        if self.process is None:
            self.process, self.visible = os.getpid(), visible
        if self.process != os.getpid():
            raise RuntimeError("Cannot re-initialize CUDA in forked subprocess")
        if self.visible != visible:
            raise RuntimeError("CUDA_VISIBLE_DEVICES changed after CUDA started, to no effect")

    def index(self, device):
        """A device's card, or None for the CPU."""
        device = torch.device("cuda", device) if isinstance(device, int) else torch.device(device)
        if device.type != "cuda":
            return None
        return self.current if device.index is None else device.index


DRIVER = Driver()
without_rules = torch._C.DisableTorchFunction


def card_of(tensor):
    with without_rules():
        # Sparse gradients and oneDNN's tensors have no storage, and only the CPU's path makes them.
        if tensor.layout != torch.strided:
            return None
        return getattr(tensor.untyped_storage(), "card", None)


def tensors_in(value):
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple) and value and not isinstance(value[0], float):
        for part in value:
            if not isinstance(part, int):
                yield from tensors_in(part)


def _tagged(value, card):
    for tensor in tensors_in(value) if card is not None else []:
        tensor.untyped_storage().card = card
    return value


def _cast(value, dtype):
    if isinstance(value, list | tuple) and any(isinstance(part, Tensor) for part in value):
        return [_cast(part, dtype) for part in value]
    if isinstance(value, Tensor) and value.is_floating_point() and value.dtype != torch.float64:
        return value.to(dtype)
    return value


def _moved(tensor, card, dtype=None, copy=False):
    if crossing := card != card_of(tensor):
        DRIVER.start()
    return _tagged(tensor.to(dtype or tensor.dtype, copy=copy or crossing), card)


class Rules(TorchFunctionMode):
    def __torch_function__(self, func, kinds, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), getattr(func, "__name__", "")
        if name in ("__get__", "__set__"):
            return _attribute(func, name, args)
        if name in _ANY_DEVICES:
            card = next(map(card_of, tensors_in(args)), None) if name == "grad" else None
            return _tagged(func(*args, **kwargs), card)
        if name in ("to", "cpu", "cuda", "type_as"):
            return _to(func, name, args, kwargs)
        return _operation(func, name, args, kwargs)


def _attribute(func, name, args):
    attribute, card = getattr(func.__self__, "__name__", ""), card_of(args[0])
    if name == "__set__":
        if attribute == "grad" and args[1] is not None and card_of(args[1]) != card:
            raise RuntimeError("attempting to assign a gradient on another device")
        return func(*args)
    if card is None:
        return func(*args)
    own = {"device": torch.device("cuda", card), "is_cuda": True, "is_cpu": False}
    return own[attribute] if attribute in own else _tagged(func(*args), card)


def _to(func, name, args, kwargs):
    tensor, rest, copy = args[0], args[1:], kwargs.pop("copy", False)
    if name in ("cpu", "cuda"):
        return _moved(tensor, DRIVER.index(rest[0] if name == "cuda" and rest else name))
    if rest and isinstance(rest[0], Tensor):
        return _moved(tensor, card_of(rest[0]), rest[0].dtype, copy)
    device, dtype, *_ = torch._C._nn._parse_to(*rest, **kwargs)
    if tensor.is_meta or (device is not None and device.type == "meta"):
        return func(*args, copy=copy, **kwargs)
    return _moved(tensor, card_of(tensor) if device is None else DRIVER.index(device), dtype, copy)


def _operation(func, name, args, kwargs):
    tensors = list(tensors_in([*args, *kwargs.values()]))
    cards = set(map(card_of, tensors)) - {None}
    target = next(iter(cards), None)
    default = torch.utils._device.CURRENT_DEVICE
    if default and default.type == "cuda" and func in torch.utils._device._device_constructors():
        kwargs["device"] = kwargs.get("device") or default
    if kwargs.get("device") is not None:
        if (target := DRIVER.index(kwargs["device"])) is not None:
            kwargs["device"] = "cpu"
            if name in ("tensor", "as_tensor") and args and isinstance(args[0], Tensor):
                return _moved(args[0], target, kwargs.get("dtype"))
    elif name == "tensor" and not isinstance(args[0], Tensor):
        target = None
    if target is None and not cards:
        return func(*args, **kwargs)

    DRIVER.start()
    DRIVER.calls += 1
    if name in ("numpy", "__array__"):
        raise TypeError("can't convert cuda:0 device type tensor to numpy")
    if kwargs.get("generator") is not None:
        raise RuntimeError("Expected a 'cuda' device type for generator but found 'cpu'")
    if name == "copy_":
        return func(*args, **kwargs)
    if name in ("__getitem__", "__setitem__"):
        target = _check_indexing(name, args)
    elif cards:
        _check_together(name, args, tensors)
    return _tagged(_under_autocast(func, name, args, kwargs, tensors), target)


def _check_indexing(name, args):
    """A card's tensor may take indices from the CPU, but not the reverse."""
    card, indices = card_of(args[0]), list(tensors_in([args[1]]))
    if card is None and any(card_of(index) is not None and index.ndim for index in indices):
        raise RuntimeError("indices should be either on cpu or on the same device")
    if indices:
        _check_together(name, args, [args[0], *tensors_in(args[2:])])
    return card


def _check_together(name, args, tensors):
    """A single number on the CPU may join any operation that does not write to it."""
    places = {card_of(tensor) for tensor in tensors if tensor.ndim or card_of(tensor) is not None}
    in_place = name in ("__iadd__", "__imul__") or re.search(r"[^_]_$", name)
    if in_place and args and isinstance(args[0], Tensor):
        places.add(card_of(args[0]))
    if len(places) > 1:
        raise RuntimeError(f"Expected all tensors to be on the same device, in {name}: {places}")


def _under_autocast(func, name, args, kwargs, tensors):
    if not torch.is_autocast_enabled("cuda") or "out" in kwargs or "dtype" in kwargs:
        return func(*args, **kwargs)
    if name == "lstm":
        # cuDNN's runs in fp16, which the CPU's cannot.
        found = func(*(_cast(argument, torch.float32) for argument in args), **kwargs)
        return tuple(_cast(found, torch.float16))
    if name in _IN_FULL or (name in _IN_WIDEST and any(t.dtype == torch.float32 for t in tensors)):
        dtype = torch.float32
    elif name in _IN_HALF:
        dtype = torch.get_autocast_dtype("cuda")
    else:
        return func(*args, **kwargs)
    cast = {key: _cast(value, dtype) for key, value in kwargs.items()}
    return func(*(_cast(argument, dtype) for argument in args), **cast)

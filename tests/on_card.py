"""Runs a command on a stand-in card, offline.

    STANDIN=v100 python tests/on_card.py gpu-check
    STANDIN=a100 STANDIN_CARDS=2 python tests/on_card.py domain-mask sweep ...

`python FILE` as the command runs a script. A sweep's ranks import this module again, and so get
the card too.
"""

import importlib
import os
import runpy
import sys

os.environ["HF_HUB_OFFLINE"] = "1"

import torch

from standin import machine, rules

machine.install(os.environ["STANDIN"], int(os.environ.get("STANDIN_CARDS", 1)))


def main(command, *arguments):
    if command == "python":
        runpy.run_path(arguments[0])
        return 0
    if command != "gpu-check":
        return importlib.import_module(f"{command.replace('-', '_')}.cli").main(arguments)

    from benchmarks.gpu_check import __main__ as check
    from benchmarks.gpu_check import speed

    # The benchmarks turn transformers' kernels off for their peers, which would hide our own fault.
    del os.environ["USE_HUB_KERNELS"]
    shape = speed._shape
    speed._shape = lambda real, tokenizer, _: shape(real, tokenizer, torch.device("cpu"))
    return check.main(arguments)


if __name__ == "__main__":
    status = main(*sys.argv[1:])
    print(f"{rules.DRIVER.calls} calls on the card")
    sys.exit(status)

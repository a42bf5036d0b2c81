"""Downloads that end when the time does.

The hub's client cannot be stopped in the middle of a file, so it runs in a process of its own:
`python -m domain_mask.auto.fetching PART NAME`.
"""

import subprocess
import sys
from contextlib import suppress
from typing import Literal

from rolemask_common.basics.errors import UserError
from rolemask_common.modeling.pretrained import resolve
from rolemask_common.modeling.sentence_encoders import fetch_sentence_files

Part = Literal["encoder", "backbone", "weights"]
"""An encoder's or a backbone's small files, or either's weights."""


def is_here(part: Part, name: str) -> bool:
    with suppress(UserError):
        model = resolve(name, online=False)
        if part == "encoder":
            fetch_sentence_files(model, online=False)
        return part != "weights" or model.has_weights
    return False


def fetch(part: Part, name: str, seconds: float) -> None:
    """Raises TimeoutError. What arrived stays, and the next call goes on from there."""
    if is_here(part, name):
        return
    command = [sys.executable, "-m", __name__, part, name]
    try:
        done = subprocess.run(command, stdout=subprocess.PIPE, text=True, timeout=max(seconds, 0))
    except subprocess.TimeoutExpired:
        raise TimeoutError(name) from None
    if done.returncode:
        raise UserError(done.stdout.strip() or f"model {name}: its download failed")


def _download(part: str, name: str) -> None:
    model = resolve(name)
    if part == "encoder":
        # Whether the model can do without them is decided when they are read.
        with suppress(UserError):
            fetch_sentence_files(model)
    elif part == "weights":
        model.fetch_weights()


if __name__ == "__main__":
    try:
        _download(*sys.argv[1:])
    except UserError as error:
        print(error)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)

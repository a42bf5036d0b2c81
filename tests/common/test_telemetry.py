"""No library reports to its makers. Each is stopped at its import, before it could."""

import json
import os
import subprocess
import sys

import pytest

SWITCHES = {
    "onnxruntime": ("ORT_DISABLE_TELEMETRY", "1"),
    "huggingface_hub": ("HF_HUB_DISABLE_TELEMETRY", "1"),
    "wandb": ("WANDB_ERROR_REPORTING", "false"),
}
WATCHER = """
import json, os, sys

class Watcher:
    def find_spec(self, name, *_):
        if name in {libraries!r}:
            print(json.dumps(dict(os.environ)), flush=True)
            os._exit(0)

sys.meta_path.insert(0, Watcher())
{statement}
"""


def environment_at_the_first_import(statement, **given):
    names = [name for name, _ in SWITCHES.values()]
    bare = {name: value for name, value in os.environ.items() if name not in names}
    script = WATCHER.format(libraries=list(SWITCHES), statement=statement)
    done = subprocess.run([sys.executable, "-c", script], env=bare | given, capture_output=True)
    return json.loads(done.stdout)


@pytest.mark.parametrize(
    "statement",
    [
        "from srl_decoder import Labeller; Labeller.load()",
        "import srl_decoder.inference.with_onnx",
        "import domain_mask.inference.with_onnx",
        "from srl_decoder.cli import main; main(['download'])",
    ],
)
def test_telemetry_is_off_before_any_such_library_starts(statement):
    environment = environment_at_the_first_import(statement)
    assert all(environment[name] == off for name, off in SWITCHES.values())


def test_a_users_own_setting_stays():
    statement = "import domain_mask.inference.with_onnx"
    environment = environment_at_the_first_import(statement, ORT_DISABLE_TELEMETRY="0")
    assert environment["ORT_DISABLE_TELEMETRY"] == "0"

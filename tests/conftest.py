"""Tiny random models, made here, so that most tests download nothing."""

import gc
import os

# Collecting among the libraries' millions of objects would take a good part of the time.
gc.set_threshold(100_000)

# Before torch is imported. Two test workers share two cores, and results must repeat exactly.
os.environ.update(OMP_NUM_THREADS="1", TOKENIZERS_PARALLELISM="false")
for name in [name for name in os.environ if name.startswith(("WANDB_", "SLURM_"))]:
    del os.environ[name]
os.environ.update(WANDB_MODE="disabled", WANDB_ERROR_REPORTING="false")
os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")

import hypothesis  # noqa: E402
import pytest  # noqa: E402
import torch  # noqa: E402

import tiny  # noqa: E402
from support import Shell  # noqa: E402

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=60
)
hypothesis.settings.load_profile("seeded")


# Asked now, so that CUDA reads the user's own CUDA_VISIBLE_DEVICES.
HAS_GPU = torch.cuda.is_available()


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not HAS_GPU:
        pytest.skip("there is no GPU")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """Hide the GPU from a test without the gpu marker, and from its fixtures and processes."""
    with pytest.MonkeyPatch.context() as patch:
        if not item.get_closest_marker("gpu"):
            patch.setenv("CUDA_VISIBLE_DEVICES", "")
            patch.setattr(torch.cuda, "is_available", lambda: False)
            patch.setattr(torch.cuda, "device_count", lambda: 0)
        return (yield)


@pytest.fixture(scope="session", autouse=True)
def _private_folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("home")
    os.environ["ROLEMASK_CACHE"] = str(root / "cache")
    os.environ["NETRC"] = str(root / "no-netrc")
    for name in ("CACHE", "CONFIG", "DATA"):
        os.environ[f"WANDB_{name}_DIR"] = str(root / "wandb")


@pytest.fixture(autouse=True)
def _restore_environment():
    before = dict(os.environ)
    yield
    os.environ.clear()
    os.environ.update(before)


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """An empty cache for this test alone."""
    monkeypatch.setenv("ROLEMASK_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    root = tmp_path_factory.mktemp("models")
    return {family: str(tiny.make(family, root / family)) for family in tiny.FAMILIES}


@pytest.fixture(scope="session")
def run_with_functions(models, tmp_path_factory):
    """A labeller's run on the sample with Keyaki's SBJ and OB1, which is its sample.jsonl."""
    from srl_decoder.cli import main
    from srl_decoder.corpus.readers import SAMPLE

    folder = tmp_path_factory.mktemp("functions")
    text = SAMPLE.read_text(encoding="utf-8").replace('"Arg0"', '"SBJ"').replace('"Arg1"', '"OB1"')
    (corpus := folder / "sample.jsonl").write_text(text, encoding="utf-8")
    flags = ["--model.backbone", models["xlm-roberta"], "--model.head_lr=0.05"]
    flags += ["--model.options=[position, morphology]", f"--data.corpus={corpus}"]
    assert main(["fit", "--output", str(folder), *flags]) == 0
    return folder


@pytest.fixture
def srl(capsys):
    return Shell("srl_decoder", capsys)


@pytest.fixture
def mask(capsys):
    return Shell("domain_mask", capsys)

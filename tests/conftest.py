"""Tiny random models, made here, so that most tests download nothing."""

import gc
import os

# Collecting among the libraries' millions of objects would take a good part of the time.
gc.set_threshold(100_000)

# Before torch is imported. Two test workers share two cores, and results must repeat exactly.
os.environ.update(OMP_NUM_THREADS="1", TOKENIZERS_PARALLELISM="false", CUDA_VISIBLE_DEVICES="")
for name in [name for name in os.environ if name.startswith(("WANDB_", "SLURM_"))]:
    del os.environ[name]
os.environ.update(WANDB_MODE="disabled", WANDB_ERROR_REPORTING="false")

import hypothesis  # noqa: E402
import pytest  # noqa: E402

import tiny  # noqa: E402
from support import Shell  # noqa: E402

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=60
)
hypothesis.settings.load_profile("seeded")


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


@pytest.fixture
def srl(capsys):
    return Shell("srl_decoder", capsys)


@pytest.fixture
def mask(capsys):
    return Shell("domain_mask", capsys)

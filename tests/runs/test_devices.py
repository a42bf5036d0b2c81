"""Two ranks must give what one process gives."""

import json
import os
import re
import shutil
import subprocess
from types import SimpleNamespace

import psutil
import pytest
import torch
from lightning.fabric.plugins.environments.lightning import find_free_network_port
from transformers import AutoModel

from rolemask_common.basics.errors import UserError
from rolemask_common.modeling import cluster, hardware
from rolemask_common.modeling.pretrained import resolve
from rolemask_common.sweeps.sharing import check_runs_fit, environments, runs_that_fit
from rolemask_common.training.pipeline import Memory
from support import ROOT, finish, read_json, read_lines, weights, write_experiment

# The last of five batches has one example, so the second rank has none.
EXACT = {
    "srl": (
        "llama",
        {
            "model": {"options": ["position", "bilstm", "frames"], "muon_lr": 0.01},
            "data": {"max_train": 12, "max_eval": 7},
        },
    ),
    "mask": (
        "roberta",
        {"model": {"dropout": 0.0}, "data": {"max_train": 13, "max_eval": 7, "meta_batch_size": 3}},
    ),
}
SLURM = {"SLURM_JOB_ID": "7", "SLURM_JOB_NAME": "sweep", "SLURM_NTASKS": "1", "SLURM_PROCID": "0"}
SLURM |= {
    "SLURM_LOCALID": "0",
    "SLURM_NODEID": "0",
    "SLURM_NNODES": "1",
    "SLURM_NODELIST": "localhost",
}


@pytest.fixture(params=["srl", "mask"])
def alone(request, models, tmp_path):
    """A program, its experiment, and the run of one process."""
    shell, (family, sections) = request.getfixturevalue(request.param), EXACT[request.param]
    data = sections["data"] | {"batch_size": 3, "batch_tokens": 200}
    file = write_experiment(
        tmp_path / "e.yaml",
        models[family],
        {"only": {}},
        model=sections["model"],
        data=data,
        trainer={"precision": "64-true"},
    )
    shell("fit", "--config", file, "--output", tmp_path / "alone")
    result = read_json(tmp_path / "alone" / "result.json")
    assert result["data"]["sizes"]["train"] % 3 == 1
    assert result["data"]["sizes"]["test"] % 2 == 1
    assert len(result["history"]["steps"]["loss"]) == 5
    return shell, file, tmp_path / "alone"


def assert_same(run, expected):
    found, wanted = (read_json(folder / "result.json") for folder in (run, expected))
    assert found["hardware"]["devices"] == 2
    # Llama's norm and rotary code round to fp32 whatever the model's precision.
    torch.testing.assert_close(weights(run), weights(expected), atol=1e-7, rtol=0)
    assert found["history"] == wanted["history"]
    assert found["scores"] == wanted["scores"]
    texts = [[p["text"] for p in read_lines(f / "test-predictions.jsonl")] for f in (run, expected)]
    assert texts[0] == texts[1]


@pytest.mark.parametrize("packing", [False, True])
@pytest.mark.slow
def test_a_two_device_sweep_inside_a_batch_job(alone, tmp_path, packing):
    shell, file, expected = alone
    os.environ.update(SLURM, ROLEMASK_CACHE=str(tmp_path / "new"))
    flags = [f"--data.packing={packing}", f"--data.workers={int(packing)}"]
    shell("sweep", file, "--output", tmp_path / "sweep", "--trainer.devices=2", *flags)
    assert_same(next(tmp_path.glob("sweep/*/only/seed-0")), expected)


@pytest.mark.slow
def test_two_torchrun_nodes(alone, tmp_path):
    shell, file, expected = alone
    start = [
        "-m",
        "torch.distributed.run",
        "--nnodes=2",
        "--nproc-per-node=1",
        "--master-addr=127.0.0.1",
    ]
    start.append(f"--master-port={find_free_network_port()}")
    arguments = ["fit", "--config", file, "--output", tmp_path / "nodes"]
    nodes = [shell.start(*arguments, launcher=[*start, f"--node-rank={n}"]) for n in (0, 1)]
    try:
        first, second = map(finish, nodes)
    finally:
        nodes[1].terminate()
    assert json.loads(first) == read_json(expected / "result.json")["scores"]
    assert second == ""
    assert_same(tmp_path / "nodes", expected)


@pytest.mark.slow
@pytest.mark.parametrize("alone", ["srl"], indirect=True)
def test_fit_starts_its_own_ranks_inside_a_batch_job(alone, tmp_path):
    shell, file, expected = alone
    arguments = ["fit", "--config", file, "--output", tmp_path / "two", "--trainer.devices=2"]
    shell.process(*arguments, env=os.environ | SLURM)
    assert_same(tmp_path / "two", expected)


def srun(task, tasks=2, **more):
    """What srun -n2 sets. It has no SLURM_NTASKS_PER_NODE."""
    own = dict.fromkeys(("SLURM_PROCID", "SLURM_LOCALID"), task)
    sizes = dict.fromkeys(("SLURM_NTASKS", "SLURM_STEP_NUM_TASKS"), tasks)
    rest = {"SLURM_STEP_NUM_NODES": 1, "SLURM_NODEID": 0, "SLURM_STEP_NODELIST": "127.0.0.1"}
    return {name: str(value) for name, value in (own | sizes | rest | more).items()}


@pytest.mark.slow
@pytest.mark.parametrize("job", ["mine", "interactive"])
@pytest.mark.parametrize("alone", ["mask"], indirect=True)
def test_two_tasks_of_srun_in_a_batch_job_and_in_salloc(alone, tmp_path, job):
    shell, file, expected = alone
    more = {"SLURM_JOB_NAME": job, "MASTER_PORT": find_free_network_port()}
    arguments = ["fit", "--config", file, "--output", tmp_path / "two"]
    tasks = [shell.start(*arguments, env=os.environ | srun(task, **more)) for task in (0, 1)]
    try:
        assert [bool(finish(task)) for task in tasks] == [True, False]
    finally:
        tasks[1].terminate()
    assert_same(tmp_path / "two", expected)


def test_a_task_takes_its_own_gpu_and_has_to_see_its_neighbours(monkeypatch):
    def taken(seen, **more):
        os.environ.update(srun(1, **more))
        monkeypatch.setattr(torch.cuda, "device_count", lambda: seen)
        environment, nodes, devices = cluster.place(1, 2, torch.device("cuda"))
        return environment.global_rank(), nodes, devices

    assert taken(4) == (1, 2, [1])
    with pytest.raises(UserError, match="2 GPUs are asked for"):
        taken(1)
    with pytest.raises(UserError, match=r"NCCL.*--gpus-per-node"):
        taken(1, SLURM_GPUS_PER_TASK=1)


def test_a_command_typed_in_sruns_shell_waits_for_no_other_rank(mask, models, tmp_path):
    with subprocess.Popen(["bash"], stdin=subprocess.PIPE) as shell:
        os.environ.update(srun(0, SLURM_PTY_PORT=4000, SLURM_TASK_PID=shell.pid))
        assert hardware.launched_ranks() is None
        result = mask.fit(tmp_path, models["roberta"], "--model.regime=fine-tuning")
    assert result["hardware"]["devices"] == 1
    with subprocess.Popen(["bash", "-c", "read line"], stdin=subprocess.PIPE) as script:
        os.environ["SLURM_TASK_PID"] = str(script.pid)
        assert hardware.launched_ranks() == (1, 2)


def test_an_old_driver_is_named_with_its_mend(monkeypatch, capsys):
    def too_old(_):
        raise RuntimeError("The NVIDIA driver on your system is too old (found 12040). Please")

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "get_device_capability", too_old)
    with pytest.raises(UserError, match=r"too old \(found 12040\).*TORCH_INDEX"):
        hardware.pick_device("cuda")
    assert hardware.pick_device().type == "cpu"
    assert "TORCH_INDEX" in capsys.readouterr().err


def test_jobs_that_cannot_fit_a_card_or_the_jobs_memory_are_refused(monkeypatch):
    card, seven_b = torch.device("cuda"), Memory(205 * 10**8, 13 * 10**9)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(hardware, "cores", lambda: 32)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=10**12))
    monkeypatch.setattr(
        torch.cuda, "get_device_properties", lambda _: SimpleNamespace(total_memory=80 * 10**9)
    )
    check_runs_fit(3, seven_b, card, 1)
    with pytest.raises(UserError, match=r"--jobs 4 needs about 86.* GB of a GPU's"):
        check_runs_fit(4, seven_b, card, 1)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    assert runs_that_fit(seven_b, card, 1) == 8
    monkeypatch.setenv("SLURM_MEM_PER_NODE", str(48 * 1024))
    assert runs_that_fit(seven_b, card, 1) == 3
    with pytest.raises(UserError, match="main memory"):
        check_runs_fit(4, seven_b, card, 1)


def test_a_shard_has_every_condition_of_its_seeds(srl, models, tmp_path):
    conditions = {name: {"model.method": name} for name in ("base", "ps")}
    file = write_experiment(tmp_path / "e.yaml", models["llama"], conditions, "0-2")
    listing = srl("sweep", file, "--output", tmp_path / "out", "--shard=2/2", "--dry-run")
    assert re.findall(r"llama/(\S+)", listing) == ["base/seed-1", "ps/seed-1"]


@pytest.mark.parametrize(
    ("given", "added"),
    [([], "--trainer.devices 4"), (["--jobs", "4"], ""), (["--trainer.devices=2"], "")],
)
def test_the_batch_script_leaves_the_users_devices_alone(tmp_path, given, added):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/program").symlink_to(shutil.which("echo"))
    command = ["bash", ROOT / "experiments/sweep.sbatch", "program", "name", *given]
    environment = os.environ | {"VENV": str(tmp_path), "SLURM_GPUS_ON_NODE": "4"}
    out = subprocess.run(command, env=environment, capture_output=True, text=True).stdout
    assert out.split() == ["sweep", "name", *given, "--shard", "1/1", *added.split()]


def test_download_fetches_the_gpus_scale_on_a_machine_that_has_none(srl, models, tmp_path):
    for scale, family in (("cpu", "llama"), ("paper", "gpt_neox")):
        write_experiment(tmp_path / f"{scale}.yaml", models[family], {"a": {}})
    srl("download", tmp_path)
    assert all(f"Fetching {models[family]}" in srl.err for family in ("llama", "gpt_neox"))
    srl("download", tmp_path, "--scale=cpu")
    assert models["gpt_neox"] not in srl.err


def test_kernels_that_a_model_names_are_not_fetched(mask, models, tmp_path):
    folder = shutil.copytree(models["roberta"], tmp_path / "model")
    named = dict.fromkeys(("attn_implementation", "_attn_implementation"), "someone/kernel")
    (folder / "config.json").write_text(json.dumps(read_json(folder / "config.json") | named))
    found = resolve(str(folder))
    model = found.model(AutoModel, "pooler.")
    assert (model.config._attn_implementation, model.use_kernels) == ("sdpa", False)
    assert found.embedding_parameters > 0


def test_each_job_gets_its_own_gpus(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,5,6,7")
    ranks = environments(slot=1, slots=2, devices=2, on_gpu=True)
    assert [(r["CUDA_VISIBLE_DEVICES"], r["LOCAL_RANK"]) for r in ranks] == [
        ("6,7", "0"),
        ("6,7", "1"),
    ]


def test_more_jobs_than_gpus_go_round_them(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,5")
    runs = [environments(slot, slots=5, devices=1, on_gpu=True)[0] for slot in range(5)]
    assert [run["CUDA_VISIBLE_DEVICES"] for run in runs] == list("45454")
    assert runs[0][hardware.RUNS_PER_DEVICE] == "3"


@pytest.mark.parametrize(
    ("gpus", "card", "cores", "devices", "expected"),
    [(1, 80, 16, 1, 10), (2, 80, 64, 1, 20), (4, 16, 64, 2, 4), (1, 80, 4, 1, 4), (2, 6, 8, 1, 2)],
)
def test_auto_fills_the_cards_as_far_as_the_cores_allow(
    monkeypatch, gpus, card, cores, devices, expected
):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
    monkeypatch.setattr(hardware, "cores", lambda: cores)
    monkeypatch.setattr(hardware, "memory", lambda d: 10**9 * (card if d.type == "cuda" else 128))
    assert runs_that_fit(Memory(49 * 10**8, 0), torch.device("cuda"), devices) == expected


@pytest.mark.parametrize(("card", "precision"), [((7, 0), "16-mixed"), ((8, 0), "bf16-mixed")])
def test_precision_suits_the_card(monkeypatch, card, precision):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: card)
    assert hardware.suited_precision(torch.device("cuda")) == precision
    assert hardware.suited_precision(torch.device("cpu")) == "32-true"


def test_a_build_without_kernels_for_a_v100_is_caught_with_its_mend():
    cuda_13 = ["sm_75", "sm_80", "sm_86", "sm_90a", "sm_100", "sm_120", "compute_120"]
    with pytest.raises(UserError, match=r"sm_70.*make install TORCH_INDEX=.*cu126"):
        hardware.check_kernels((7, 0), cuda_13)
    hardware.check_kernels((8, 9), cuda_13)
    hardware.check_kernels((7, 0), ["sm_60", "sm_70"])

"""Two ranks must give what one process gives."""

import json
import os

import pytest
import torch
from lightning.fabric.plugins.environments.lightning import find_free_network_port

from rolemask_common.errors import UserError
from rolemask_common.modeling import cluster, hardware
from rolemask_common.sweeps.sharing import environments, runs_that_fit
from support import finish, read_json, read_lines, weights, write_experiment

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


def test_a_task_takes_its_own_gpu_whether_it_sees_one_or_all(monkeypatch):
    def taken(seen, **more):
        os.environ.update(srun(1, **more))
        monkeypatch.setattr(torch.cuda, "device_count", lambda: seen)
        environment, nodes, devices = cluster.layout(1, 2, torch.device("cuda"))
        return environment.global_rank(), nodes, devices

    assert taken(4) == (1, 2, [1])
    with pytest.raises(UserError, match="2 GPUs are asked for"):
        taken(1)
    assert taken(1, SLURM_GPUS_PER_TASK=1) == (1, 2, [0])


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
    assert runs_that_fit(49 * 10**8, torch.device("cuda"), devices) == expected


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

"""The packed path gives the unpacked path's numbers, and never makes the host wait."""

import json

import pytest
import torch
from lightning import Callback

from benchmarks import counts
from benchmarks.product import Setup
from domain_mask.corpus.readers import SAMPLES, read_labelled
from domain_mask.masks.likelihood import TokenScorer
from domain_mask.model.tokens import Tokenizer, find_model
from rolemask_common.modeling.hardware import attention_without_plans
from support import ROOT, read_json, scaled, train, weights

EXACT = ["--trainer.precision=64", "--trainer.max_steps=5", "--data.batch_size=12"]
NEAR = {"class_path": "window", "init_args": {"before": 3, "after": 1}}
DEEP = {"class_path": "depth", "init_args": {"layers": 2}}
MASK = ["--model.dropout=0", "--model.strategy=random", "--model.lr=0.01"]
CASES = {
    "ps": ("srl", "gpt_neox", []),
    "ps-attn": ("srl", "gpt_neox", ["--model.method=ps-attn", "--data.batch_tokens=256"]),
    "no cache": ("srl", "gpt_neox", ["--model.method=ps-attn", "--data.cache=false"]),
    "options": (
        "srl",
        "gpt_neox",
        [f"--model.options={json.dumps([NEAR, DEEP, 'bidirectional', 'morphology', 'bilstm'])}"],
    ),
    "meta-tartan": ("mask", "roberta", MASK),
    "frozen layers": (
        "mask",
        "bert",
        [*MASK, "--model.trained_layers=2", "--data.batch_tokens=256"],
    ),
    "authors": (
        "mask",
        "roberta",
        [*MASK, f"--config={ROOT}/experiments/overlays/authors-code.yaml"],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_five_packed_steps_give_the_unpacked_weights(request, models, tmp_path, monkeypatch, case):
    program, family, flags = CASES[case]
    shell, results = request.getfixturevalue(program), []
    for packing in ("false", "true"):
        monkeypatch.setenv("ROLEMASK_CACHE", str(tmp_path / f"cache-{packing}"))
        more = [*flags, *EXACT, f"--data.packing={packing}", "--data.max_eval=4"]
        results.append(shell.fit(tmp_path / packing, models[family], *more))
    assert len(results[1]["history"]["steps"]["loss"]) == 5
    torch.testing.assert_close(
        weights(tmp_path / "true"), weights(tmp_path / "false"), atol=1e-8, rtol=0
    )
    for part in ("scores", "history", "settings"):
        assert results[0][part] == results[1][part]


@pytest.mark.parametrize(("variant", "spacing"), [("word-l2r", None), ("whole-word", 3)])
@pytest.mark.parametrize("family", ["roberta", "bert"])
def test_packed_token_scores_are_the_unpacked_ones(models, family, variant, spacing):
    model = find_model(models[family])
    sample = [example.text for example in read_labelled(SAMPLES / "citations.jsonl")[:4]]
    texts = Tokenizer(model.vocabulary).each([*sample, "a", "", "We parse it.", sample[0] * 2])
    plain, packed = (
        TokenScorer(model, variant, spacing, cache=False, packing=packing)(texts)
        for packing in (False, True)
    )
    torch.testing.assert_close(packed, plain, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("program", "family", "flag"),
    [
        ("srl", "llama", "--model.method=ps-attn"),
        ("srl", "xlm-roberta", "--model.method=ps"),
        ("mask", "roberta", "--model.trained_layers=1"),
    ],
)
def test_packed_cached_states_are_the_unpacked_ones(
    request, models, tmp_path, monkeypatch, program, family, flag
):
    shell, states = request.getfixturevalue(program), []
    flags = [flag, "--model.strategy=random"] if program == "mask" else [flag]
    for packing in ("false", "true"):
        monkeypatch.setenv("ROLEMASK_CACHE", str(tmp_path / packing))
        _, data = shell.build(models[family], *flags, f"--data.packing={packing}")
        states.append(data.to_device(data.collate(data.examples["train"])).states)
    torch.testing.assert_close(*states, atol=1e-4, rtol=0)


@pytest.mark.parametrize("case", ["ps", "meta-tartan"])
def test_a_loss_scale_changes_no_packed_step_and_an_overflow_is_skipped(request, models, case):
    program, family, flags = CASES[case]
    shell, flags = request.getfixturevalue(program), [*flags, "--model.lr=1e-4"]
    runs = [shell.build(models[family], *flags, "--data.packing=true") for _ in range(3)]
    start = {name: tensor.clone() for name, tensor in runs[0][0].state_dict().items()}
    train(*runs[0], 2)
    train(*runs[1], 2, plugins=scaled(2.0**12))
    torch.testing.assert_close(runs[1][0].state_dict(), runs[0][0].state_dict(), atol=1e-5, rtol=0)

    class Overflow(Callback):
        def on_train_start(self, trainer, module):
            module.trained_parameters[0].register_hook(lambda gradient: gradient + torch.inf)

    train(*runs[2], 2, Overflow(), plugins=(plugin := scaled(2.0**12)))
    torch.testing.assert_close(runs[2][0].state_dict(), start, atol=0, rtol=0)
    assert plugin.scaler.get_scale() == 2.0**10


@pytest.mark.parametrize(("case", "passes"), [("options", 1), ("meta-tartan", 4), ("authors", 5)])
def test_a_packed_step_reads_nothing_back(request, models, case, passes):
    program, family, flags = CASES[case]
    program = request.getfixturevalue(program).cli.PROGRAM
    flags = [*flags, f"--model.backbone={models[family]}", "--data.corpus=sample"]

    def first_layer(made):
        network = made.task.network
        return network.top.layers[0] if case == "options" else network.encoder.layers[0].output

    packed, plain = (
        counts.count(
            Setup.read(program, {"device": "cpu"}, *flags, "--trainer.max_steps=2", packing),
            first_layer,
        )
        for packing in ("--data.packing=true", "--data.packing=false")
    )
    assert (packed.reads, packed.passes) == (0, 2 * passes)
    assert plain.reads >= 2


def test_a_loss_that_is_read_late_is_still_named_by_its_step(srl, models, tmp_path):
    start = [
        "fit",
        "--output",
        tmp_path,
        "--data.corpus=sample",
        "--model.backbone",
        models["llama"],
    ]
    message = srl.refuses(*start, "--model.method=outside.NotANumber", "--data.packing=true")
    assert "the loss is not finite at step 1." in message
    assert not (tmp_path / "last.ckpt").exists()


@pytest.mark.parametrize("case", ["options", "frozen layers"])
@pytest.mark.slow
def test_batches_that_a_worker_builds_ahead_are_the_same(request, models, tmp_path, case):
    program, family, flags = CASES[case]
    flags = [*flags, "--data.packing=true", "--trainer.max_epochs=2", "--data.max_train=40"]
    for workers in "01":
        request.getfixturevalue(program).fit(
            tmp_path / workers, models[family], *flags, f"--data.workers={workers}"
        )
    torch.testing.assert_close(weights(tmp_path / "1"), weights(tmp_path / "0"), atol=0, rtol=0)


@pytest.mark.parametrize("case", ["ps", "frozen layers"])
def test_cudnns_attention_is_off_in_our_calls_alone(request, models, cache, monkeypatch, case):
    program, family, flags = CASES[case]
    attention, seen = torch.nn.functional.scaled_dot_product_attention, set()

    def watched(*arguments, **options):
        seen.add(torch.backends.cuda.cudnn_sdp_enabled())
        return attention(*arguments, **options)

    monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", watched)
    torch.backends.cuda.enable_mem_efficient_sdp(False)
    try:
        train(*request.getfixturevalue(program).build(models[family], *flags), 1)
        assert not torch.backends.cuda.mem_efficient_sdp_enabled()
    finally:
        torch.backends.cuda.enable_mem_efficient_sdp(True)
    assert seen == {False}
    assert torch.backends.cuda.cudnn_sdp_enabled()


def test_threads_whose_calls_overlap_give_cudnns_attention_back():
    first, second = attention_without_plans(), attention_without_plans()
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)
    assert not torch.backends.cuda.cudnn_sdp_enabled()
    second.__exit__(None, None, None)
    assert torch.backends.cuda.cudnn_sdp_enabled()


@pytest.mark.slow
@pytest.mark.parametrize("case", ["ps", "meta-tartan"])
def test_compiled_layers_give_the_same_weights(request, models, tmp_path, case):
    """The graphs are traced as they would be on a card. No kernels are generated for them."""
    program, family, flags = CASES[case]
    shell, graphs = request.getfixturevalue(program), []

    def backend(graph, inputs):
        graphs.append(graph)
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    with torch.compiler.set_stance(force_backend=backend):
        for compiled in ("false", "true"):
            more = [*flags, *EXACT, "--data.packing=true", f"--model.compile={compiled}"]
            shell.fit(tmp_path / compiled, models[family], *more)
            assert bool(graphs) == (compiled == "true")
    torch.testing.assert_close(
        weights(tmp_path / "true"), weights(tmp_path / "false"), atol=1e-8, rtol=0
    )


@pytest.mark.gpu
@pytest.mark.parametrize("case", ["options", "meta-tartan"])
def test_a_gpu_with_its_defaults_follows_the_cpu(request, models, tmp_path, case):
    program, family, flags = CASES[case]
    for device in ("cpu", "cuda"):
        more = [*flags, "--model.lr=1e-4", f"--trainer.accelerator={device}"]
        request.getfixturevalue(program).fit(tmp_path / device, models[family], *more)
    cpu, gpu = (read_json(tmp_path / device / "result.json") for device in ("cpu", "cuda"))
    assert gpu["hardware"]["device"] != "cpu"
    losses = [result["history"]["steps"]["loss"][0][1] for result in (cpu, gpu)]
    assert losses[1] == pytest.approx(losses[0], rel=0.03)

"""A run does what was asked, or is refused."""

import json
import shutil
from itertools import chain

import pytest
import torch
import transformers

import tiny
from rolemask_common.modeling.pretrained import resolve
from srl_decoder import Labeller, read_records
from srl_decoder.features.plan import Plan
from srl_decoder.features.tokens import Tokenizer
from support import draws, read_json, weights, write_experiment, write_lines

SHORT = ["--data.max_train=12", "--data.batch_size=4", "--trainer.max_epochs=2"]
CASES = {
    "ps": ("srl", "llama", ["--data.max_train=6", "--data.batch_size=4", "--trainer.max_epochs=2"]),
    "by steps": (
        "mask",
        "bert",
        [*SHORT, "--model.strategy=random", "--model.validation_steps=2", "--data.packing=true"],
    ),
}


def every_step(folder):
    options = {"dirpath": str(folder), "every_n_train_steps": 1, "save_top_k": -1}
    callback = {"class_path": "ModelCheckpoint", "init_args": options | {"filename": "{step}"}}
    return ["--trainer.enable_checkpointing=true", f"--trainer.callbacks={json.dumps([callback])}"]


def assert_same_run(found, expected):
    results = [read_json(run / "result.json") for run in (found, expected)]
    for key in ("history", "scores", "best_epoch"):
        assert results[0][key] == results[1][key], key
    torch.testing.assert_close(weights(found), weights(expected), atol=0, rtol=0)


@pytest.mark.parametrize("case", CASES)
def test_a_checkpoint_of_any_step_resumes_to_the_same_run(request, models, tmp_path, case):
    program, family, flags = CASES[case]
    shell = request.getfixturevalue(program)
    shell.fit(tmp_path / "whole", models[family], *flags, *every_step(tmp_path / "steps"))
    checkpoints = sorted((tmp_path / "steps").iterdir())
    assert len(checkpoints) >= 4
    for checkpoint in checkpoints:
        shell.fit(tmp_path / checkpoint.stem, models[family], *flags, "--ckpt_path", checkpoint)
        assert_same_run(tmp_path / checkpoint.stem, tmp_path / "whole")


def test_a_run_that_is_out_of_time_is_unfinished_and_goes_on(mask, models, tmp_path, cache):
    regime = "--model.regime={class_path: dapt, init_args: {steps: 2}}"
    flags = [*SHORT, regime, "--model.strategy=random", "--data.unlabelled=[sample]"]
    run = tmp_path / "run"
    start = ["fit", "--output", run, "--model.backbone", models["bert"], "--data.corpus=sample"]
    # With no time at all, each command takes one step.
    for step in range(1, 8):
        assert mask.status(*start, *flags, "--trainer.max_time=00:00:00:00") == 1
        assert "unfinished" in mask.err and not (run / "result.json").exists()
        assert (run / "last.ckpt").exists() == (step > 1)
    mask(*start, *flags)
    shutil.rmtree(cache)
    mask.fit(tmp_path / "whole", models["bert"], *flags)
    assert_same_run(run, tmp_path / "whole")


def test_a_sweep_that_is_out_of_time_has_unfinished_runs_and_no_failures(srl, models, tmp_path):
    file = write_experiment(tmp_path / "e.yaml", models["llama"], {"a": {}})
    sweep = ["sweep", file, "--output", tmp_path]
    assert srl.status(*sweep, "--trainer.max_time=00:00:00:00") == 1
    assert "0 failed, 1 unfinished" in srl.err
    assert "to resume" in srl(*sweep, "--dry-run")


def test_steps_that_end_inside_pretraining_are_refused(mask, models, tmp_path):
    start = ["fit", "--model.backbone", models["bert"], "--data.corpus=sample", *SHORT]
    start += [
        "--model.strategy=random",
        "--model.regime={class_path: tapt, init_args: {epochs: 1}}",
    ]
    refusal = mask.refuses(*start, "--output", tmp_path, "--trainer.max_steps=3")
    assert "pretraining alone takes 3 steps" in refusal
    mask(*start, "--output", tmp_path, "--trainer.max_steps=4")
    assert len(read_json(tmp_path / "result.json")["history"]["steps"]["loss/end task"]) == 1


def test_a_checkpoint_of_other_classes_roles_or_method_is_refused(mask, srl, models, tmp_path):
    def texts(labels):
        rows = [{"text": f"text {n}", "label": labels[n % 2]} for n in range(20)]
        return write_lines(tmp_path / f"{labels[1]}.jsonl", rows)

    records = [record.to_json() for record in read_records("sample")]
    role = records[0]["arguments"][0]["role"]
    renamed = json.loads(json.dumps(records).replace(f'"{role}"', '"Zoology"'))
    cases = [
        (mask, texts(["a", "b"]), ["--data.corpus", texts(["a", "Zoology"])], "Zoology"),
        (srl, "sample", ["--data.corpus", write_lines(tmp_path / "r.jsonl", renamed)], "Zoology"),
        (srl, "sample", ["--model.method=eos"], "eos"),
    ]
    for number, (shell, corpus, change, named) in enumerate(cases):
        folder = tmp_path / str(number)
        start = [
            "--model.backbone",
            models["bert"],
            "--data.corpus",
            corpus,
            "--trainer.max_steps=1",
        ]
        shell("fit", *start, "--output", folder / "first", *every_step(folder))
        again = ["--output", folder / "second", "--ckpt_path", folder / "step=1.ckpt"]
        assert named in shell.refuses("fit", *start, *change, *again)
        assert not (folder / "second/last.ckpt").exists()


def test_every_token_of_a_long_document_can_be_masked(mask, models, tmp_path):
    documents = [" ".join(f"Valve {i}-{j} opens." for j in range(30)) for i in range(2)]
    (tmp_path / "manuals.txt").write_text("\n".join(documents))
    flags = ["--model.strategy=whole-word", "--model.regime=dapt", "--model.protect=[Valve 1-1]"]
    flags += ["--model.max_length=16", f"--data.unlabelled=[{tmp_path / 'manuals.txt'}]"]
    module, data = mask.build(models["roberta"], *flags, "--data.mlm_batch_size=4")
    corpus = draws(data).corpus("manuals")
    expected = resolve(models["roberta"]).tokenizer(documents, add_special_tokens=False).input_ids
    assert [token for text in corpus.texts for token in text.ids[1:-1]] == list(chain(*expected))
    assert max(map(len, corpus.texts)) <= 16
    assert module.timetable.first_epoch(1) * data.steps_per_epoch * 4 >= len(corpus)
    protected = [
        text.tokens.text[start:end]
        for text in map(corpus.text, range(len(corpus)))
        for (start, end), odds in zip(text.tokens.offsets, text.probabilities[1:-1], strict=True)
        if odds == 0
    ]
    assert "".join(protected).replace(" ", "") == "Valve1-1" * 11


@pytest.fixture
def sentencepiece(tmp_path):
    folder = tiny.make("llama", tmp_path / "pieces")
    pieces = ["<s>", "<pad>", "</s>", "<unk>", "▁", *(f"<0x{i:02X}>" for i in range(256))]
    vocabulary = {piece: n for n, piece in enumerate([*pieces, *tiny.KANA, "▁犬"])}
    made = transformers.LlamaTokenizer(vocab=vocabulary, merges=[("▁", "犬")], add_bos_token=True)
    made.save_pretrained(folder)
    return str(folder)


@pytest.mark.parametrize("text", ["母が駅で新聞を買った。", "犬が犬を買った。"])
def test_a_sentencepiece_decoder_gets_the_tokens_of_the_whole_sentence(sentencepiece, text):
    model = resolve(sentencepiece)
    sentence = Tokenizer(model.vocabulary, "unidic-lite", Plan(layers=3))(text, "a text")
    assert list(sentence.ids) == model.tokenizer(text).input_ids
    tagged = model.tokenizer.convert_ids_to_tokens(list(sentence.ids[sentence.tagged.start :]))
    assert "▁" not in tagged


def test_a_stored_labeller_keeps_the_tokens_that_it_was_trained_on(srl, sentencepiece, tmp_path):
    run = tmp_path / "run"
    srl.fit(run, sentencepiece)

    def prefixes():
        tokenizer = Labeller.load(run)._parts.tokenizer
        return tokenizer("母が走る", "a text").ids.count(4)

    assert prefixes() == 1
    card = read_json(run / "model/rolemask.json")
    del card["design"]["prefixed_words"], card["code"]
    (run / "model/rolemask.json").write_text(json.dumps(card | {"format_version": 1}))
    assert prefixes() == 3


@pytest.mark.parametrize(("program", "family"), [("mask", "bert"), ("srl", "llama")])
def test_a_tokenizer_that_outgrew_its_embeddings_is_refused(request, tmp_path, program, family):
    folder, tokenizer = tiny.make(family, tmp_path / "model"), tiny.tokenizer(family)
    size = len(tokenizer)
    tokenizer.add_tokens(["kinase", "ligase"])
    tokenizer.save_pretrained(folder)
    shell, sizes = (
        request.getfixturevalue(program),
        f"{size + 2} tokens, and its embeddings only {size}",
    )
    start = ["--model.backbone", folder, "--data.corpus=sample", "--output", tmp_path / "run"]
    assert sizes in shell.refuses("fit", *start)
    if program == "mask":
        (tmp_path / "texts.txt").write_text("a kinase")
        assert sizes in shell.refuses("score", tmp_path / "texts.txt", "--model", folder)

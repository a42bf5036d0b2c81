"""Corpora, scorers' conventions and model files as others have them."""

import json
import shutil

import pytest
import sentencepiece
import torch
from safetensors.torch import load_file
from transformers import AutoModel

import tiny
from domain_mask import Scorer
from domain_mask.corpus.readers import SAMPLES
from rolemask_common.modeling.pretrained import resolve
from rolemask_common.storage.downloads import MANIFEST
from srl_decoder import Labeller, UserError, read_records
from srl_decoder.model.backbone import Layers, reach_of
from support import TESTS, read_json, write_lines

MODEL = TESTS / "stored/1/srl"


def ontonotes(*words):
    return "".join(
        f"doc 0 {number} {word} NN * - - - - * {role} -\n"
        for number, (word, role) in enumerate(words)
    )


def test_ontonotes_nested_folders_and_its_one_word_sentence(tmp_path):
    (tmp_path / "bc/cnn/00").mkdir(parents=True)
    sentences = [ontonotes(("Yes", "*")), ontonotes(("Dogs", "(ARG0*)"), ("bark", "(V*)"))]
    (tmp_path / "bc/cnn/00/a.v4_gold_conll").write_text("\n".join(sentences))
    assert [(r.text, len(r.arguments)) for r in read_records(tmp_path)] == [
        ("Yes", 0),
        ("Dogs bark", 1),
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (ontonotes(("[WORD]", "(ARG0*)"), ("[WORD]", "(V*)")), "OntoNotes skeleton"),
        ("1 Dogs dog dog NNS NNS _ _ 2 2 SBJ SBJ _ _ A0".replace(" ", "\t"), "CoNLL-2009"),
        ("# global.columns = ID FORM ARG\n1\tDogs\tA0\n", "CoNLL-U Plus"),
    ],
)
def test_a_format_that_is_not_read_is_named(srl, tmp_path, text, cause):
    (tmp_path / "a.conll").write_text(text)
    assert cause in srl.refuses("convert", tmp_path / "a.conll")


@pytest.mark.parametrize(
    ("predicted", "precision", "recall"),
    [
        ({0: "A1", 2: "C-A1", 3: "A0"}, 100, 100),
        ({0: "A1", 3: "A0"}, 50, 50),
        ({0: "A1", 2: "A1", 3: "A0"}, 100 / 3, 50),
        ({3: "C-A0", 4: "C-V"}, 100, 50),
    ],
)
def test_a_continued_argument_counts_once_and_whole(srl, tmp_path, predicted, precision, recall):
    def file(name, roles):
        spans = [{"start": n, "end": n + 1, "role": role} for n, role in roles.items()]
        record = {"text": "abcde", "predicate": {"start": 1, "end": 2}, "arguments": spans}
        return write_lines(tmp_path / name, [record])

    gold = file("gold", {0: "A1", 2: "C-A1", 3: "A0", 4: "C-V"})
    (scores,) = srl.lines("evaluate", gold, file("predicted", predicted), "--json")
    assert (scores["precision"], scores["recall"]) == pytest.approx((precision, recall))
    assert set(scores["by_role"]) == {"A0", "A1"}


def changed(folder, copy, **settings):
    shutil.copytree(folder, copy)
    (copy / "config.json").write_text(json.dumps(read_json(copy / "config.json") | settings))
    return resolve(str(copy))


@torch.no_grad()
def test_llamas_leftover_window_is_ignored_and_a_turned_llama_refused(models, tmp_path):
    model, ids = changed(models["llama"], tmp_path / "a", sliding_window=2), torch.arange(9)[None]
    layers = Layers(model, range(3), torch.float32, lowest=True)
    found = layers.within_reach(layers.embed(ids, ids), reach_of(ids >= 0, True), None)
    plain = AutoModel.from_pretrained(model.folder)
    torch.testing.assert_close(plain.norm(found), plain(ids)[0], atol=1e-5, rtol=0)
    with pytest.raises(UserError, match="turned into"):
        Layers(
            changed(models["llama"], tmp_path / "b", is_causal=False), range(3), torch.float32, True
        )


def test_a_truncated_shard_is_named(models, tmp_path):
    folder = shutil.copytree(models["bert"], tmp_path / "m")
    shard = folder / "pytorch_model.bin"
    torch.save(load_file(folder / "model.safetensors"), shard)
    (folder / "model.safetensors").unlink()
    shard.write_bytes(shard.read_bytes()[:20_000])
    with pytest.raises(UserError, match=r"pytorch_model\.bin: cut short"):
        Scorer(str(folder))(["An owl."])


def test_a_deberta_that_has_only_spm_model_is_read(tmp_path):
    folder = tiny.make("deberta-v2", tmp_path)
    for file in folder.glob("tokenizer*"):
        file.unlink()
    special = {
        "pad_piece": "[PAD]",
        "bos_piece": "[CLS]",
        "eos_piece": "[SEP]",
        "unk_piece": "[UNK]",
    }
    sentencepiece.SentencePieceTrainer.train(
        input=SAMPLES / "domain.txt",
        model_prefix=folder / "spm",
        vocab_size=150,
        user_defined_symbols=["[MASK]"],
        minloglevel=2,
        **special | {"pad_id": 0, "bos_id": 1, "eos_id": 2, "unk_id": 3},
    )
    peer = sentencepiece.SentencePieceProcessor(model_file=str(folder / "spm.model"))
    (scored,) = Scorer(str(folder))(["the parser reads"])
    assert scored.tokens == peer.encode("the parser reads", out_type=str)


def test_the_thesaurus_comes_from_its_makers():
    rows = [line for line in MANIFEST.read_text().splitlines() if line.startswith("thesaurus/")]
    assert len(rows) == 2 and all("/Takeuchi-Lab-LM/python_asa/" in row for row in rows)


def test_the_page_grows_with_the_text_and_names_skipped_lines(srl, models, tmp_path):
    (tmp_path / "a.csv").write_text(f"id,text\n1,山。{'猫が走る。' * 40}\n2,\n", encoding="utf-8")
    command = ["label", tmp_path / "a.csv", "--model", MODEL, "--backbone", models["llama"]]
    assert srl.status(*command, "--format=html", "--on-error=skip") == 1
    assert (srl.out.count("猫"), srl.out.count("山")) == (40, 1)
    assert "a.csv, line 3: the text is missing" in srl.out


def test_the_table_keeps_a_text_with_no_predicate_and_half_a_character_is_named(models):
    labeller = Labeller.load(MODEL, backbone=models["llama"])
    first, *_, last = labeller.table(["猫が走る。", "ああ。"])
    assert (last["line"], last["sentence"], last["predicate"]) == (2, "ああ。", None)
    assert list(first) == list(last)
    with pytest.raises(UserError, match="text 1: it holds half"):
        labeller(["犬が走った\ud83d"])


def test_finish_checks_a_model_on_its_own_corpus_and_refuses_other_roles(srl, models, tmp_path):
    records = [record.to_json() for record in read_records("sample")]
    for argument in (argument for record in records for argument in record["arguments"]):
        argument["role"] = "own " + argument["role"]
    corpus, run = write_lines(tmp_path / "own.jsonl", records), tmp_path / "run"
    result = srl.fit(run, models["xlm-roberta"], "--data.corpus", corpus, "--model.head_lr=0.1")
    before = (run / "model/weights.safetensors").read_bytes()
    assert "never learned" in srl.refuses("finish", run, "--corpus=sample")
    assert "--corpus" in srl.refuses("finish", shutil.copytree(run / "model", tmp_path / "alone"))
    assert (run / "model/weights.safetensors").read_bytes() == before
    checked = json.loads(srl("finish", run, "--no-propbank"))["validation"]
    assert checked["f1_of_best_path"] == pytest.approx(
        result["scores"]["validation"]["f1"], abs=0.5
    )

"""Each backbone family, against transformers' own forward pass."""

import json
import unicodedata

import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoModel, AutoModelForMaskedLM, AutoTokenizer, pipeline

import tiny
from domain_mask import Classifier
from domain_mask.model.batch import Example, text_batch
from domain_mask.model.network import TextNetwork
from domain_mask.model.tokens import find_model
from rolemask_common.modeling.collate import length_mask, pad
from rolemask_common.modeling.packing import Packing
from rolemask_common.modeling.pretrained import Pretrained, resolve
from rolemask_common.modeling.vocabulary import Vocabulary
from srl_decoder.model.backbone import Layers, reach_of
from srl_decoder.model.tagger import Tagger
from support import read_lines, weights

NEW = (*tiny.MORE_DECODERS, *tiny.MORE_ENCODERS)
TEXTS = ["Unlike them , we tag whole words", "a", "母は駅で新聞を買った。", "We parse it."]


@pytest.fixture(scope="module")
def backbone(tmp_path_factory):
    root = tmp_path_factory.mktemp("families")

    def made(family):
        return str(root / family if (root / family).exists() else tiny.make(family, root / family))

    return made


@pytest.mark.parametrize("family", NEW)
@torch.no_grad()
def test_the_two_parts_equal_one_plain_pass_on_a_batch_longer_than_the_window(backbone, family):
    model, lengths = resolve(backbone(family)), [23, 2, 11]
    torch.manual_seed(0)
    ids = pad([torch.randint(5, 100, (length,)).tolist() for length in lengths], 1)
    mask, positions = length_mask(lengths), torch.arange(23).expand(3, -1)
    plain = AutoModel.from_pretrained(backbone(family), attn_implementation="eager")
    expected = plain(input_ids=ids, attention_mask=mask.long())[0]
    reach = reach_of(mask, model.family.causal)
    for frozen, packing in ((2, None), (1, Packing.of(lengths)), (0, None)):
        lower = Layers(model, range(frozen), torch.float32, lowest=True).eval()
        upper = Layers(model, range(frozen, 3), torch.float32, lowest=False).eval()
        hidden = lower.within_reach(lower.embed(ids, positions), reach, packing, positions)
        found = upper.within_reach(hidden, reach, packing)
        torch.testing.assert_close(found[mask], expected[mask], atol=1e-4, rtol=0)
        assert found.isfinite().all()


@pytest.mark.parametrize("family", NEW)
@pytest.mark.slow
def test_a_labeller_does_not_depend_on_batch_or_cache_and_reloads(srl, backbone, tmp_path, family):
    method = "ps-attn" if family in tiny.MORE_DECODERS else "ps"
    depth = {"class_path": "depth", "init_args": {"layers": 2, "lora_rank": 2}}
    flags = [f"--model.method={method}", "--data.max_train=8", "--data.max_eval=4"]
    flags += [f"--model.options={json.dumps([depth] if family == 'gpt2' else [])}"]
    result = srl.fit(tmp_path, backbone(family), *flags, "--model.head_lr=0.1")
    assert json.loads(srl("test", "--config", tmp_path / "config.yaml")) == result["scores"]["test"]
    assert not [name for name in weights(tmp_path) if name.startswith(("top.shared", "top.norm"))]
    tagger = Tagger.load(tmp_path)
    cached, direct = (
        srl.build(backbone(family), *flags, f"--data.cache={c}")[1] for c in (True, False)
    )
    examples = cached.examples["train"]
    with torch.no_grad():
        for example, together in zip(examples, tagger(cached.collate(examples))[1], strict=True):
            alone = tagger(direct.collate([example]))[1][0]
            torch.testing.assert_close(alone, together[: len(alone)], atol=1e-4, rtol=0)


@pytest.mark.parametrize("family", [*tiny.MORE_ENCODERS, "microsoft's deberta"])
@torch.no_grad()
def test_the_masking_encoder_equals_one_plain_pass(backbone, tmp_path, family):
    options = {} if family in NEW else {"legacy": False}
    folder = backbone(family) if family in NEW else tiny.make("deberta-v2", tmp_path, **options)
    if options:
        config = json.loads((folder / "config.json").read_text())
        (folder / "config.json").write_text(json.dumps(config | {"legacy": True}))
    design = {"labels": ["a", "b"], "max_length": 64, "lora_rank": None, "method": {}}
    design |= {"dropout_after_tanh": False, "pooling": "first", "head": "two-layer"}
    network = TextNetwork(find_model(str(folder)), **design, trained_layers=2, dropout=0.1).eval()
    examples = [Example(0, network.tokenizer(text)) for text in TEXTS]
    plain = AutoTokenizer.from_pretrained(folder)(TEXTS, padding=True, return_tensors="pt")
    mask = plain.attention_mask.bool()
    expected = AutoModelForMaskedLM.from_pretrained(folder, **options)(
        input_ids=plain.input_ids, attention_mask=plain.attention_mask
    ).logits
    for packed in (False, True):
        batch = text_batch(examples, 1, packed)
        assert torch.equal(batch.ids, plain.input_ids)
        for states in (None, network.encoder.frozen_states(batch)):
            batch.states = states
            found = network.encoder.vocabulary_head(network.token_states(batch))
            torch.testing.assert_close(found[mask], expected[mask], atol=1e-4, rtol=0)


@pytest.mark.parametrize("family", tiny.MORE_ENCODERS)
@pytest.mark.slow
def test_a_classifier_ignores_the_cache_reloads_and_exports(mask, backbone, tmp_path, family):
    flags = ["--model.trained_layers=1", "--model.lr=0.03", "--trainer.precision=64"]
    flags += ["--data.max_train=12", "--data.max_eval=6", "--model.max_length=16"]
    for cache in ("true", "false"):
        mask.fit(tmp_path / cache, backbone(family), *flags, f"--data.cache={cache}")
    torch.testing.assert_close(
        weights(tmp_path / "true"), weights(tmp_path / "false"), atol=1e-6, rtol=0
    )
    stored = read_lines(tmp_path / "true" / "test-predictions.jsonl")
    texts = [row["text"] for row in stored]
    mask("export", tmp_path / "true", "--output", tmp_path / "plain")
    plain = pipeline("text-classification", str(tmp_path / "plain"), top_k=None)
    for row, own in zip(
        stored, Classifier.load(tmp_path / "true", windows=False)(texts), strict=True
    ):
        exported = {e["label"]: e["score"] for e in plain([row["text"]], truncation=True)[0]}
        assert own.probabilities == pytest.approx(row["probabilities"], abs=1e-4)
        assert exported == pytest.approx(row["probabilities"], abs=1e-4)


JAPANESE = {
    kind: tiny.japanese_bert_tokenizer(
        [
            "[CLS]",
            "[PAD]",
            "[SEP]",
            "[UNK]",
            "[MASK]",
            *(p + c for c in "母はがガスa1" for p in ("", "##")),
        ],
        subword_tokenizer_type=kind,
        do_lower_case=True,
    )
    for kind in ("wordpiece", "character")
}


@pytest.mark.parametrize("kind", JAPANESE)
@given(
    st.lists(
        st.sampled_from([*"母はがガスaAＡ1１ 　。㍿𠮷", "ｶﾞ", "ｽ", "か\u3099", "\n"]), max_size=12
    )
)
def test_japanese_bert_offsets_point_at_each_tokens_characters(kind, parts):
    tokenizer, text = JAPANESE[kind], "".join(parts)
    tokens = Vocabulary.of(kind, tokenizer, len(tokenizer), 512).encode(text)
    assert [token.id for token in tokens] == tokenizer(text, add_special_tokens=False).input_ids
    assert [token.span for token in tokens] == sorted(token.span for token in tokens)
    for token in tokens:
        piece = tokenizer.convert_ids_to_tokens(token.id).removeprefix("##")
        if piece != "[UNK]":
            assert unicodedata.normalize("NFKC", text[slice(*token.span)]).lower() == piece


def test_a_7b_model_is_counted_without_its_weights(tmp_path):
    shape = {"hidden_size": 3584, "intermediate_size": 18944, "num_hidden_layers": 28}
    shape |= {"num_attention_heads": 28, "num_key_value_heads": 4, "vocab_size": 152064}
    transformers.Qwen2Config(**shape).save_pretrained(tmp_path)
    model = Pretrained("qwen", "", tmp_path)
    # Its makers give 7.61 billion, of which the output layer has 0.545.
    total = model.layer_parameters(28) + model.embedding_parameters
    assert total == pytest.approx(7.615e9 - 0.545e9, rel=1e-3)

"""What each option changes."""

import json
from dataclasses import replace

import pytest
import torch
from transformers import AutoModel

from srl_decoder import Record, Span, read_records
from srl_decoder.corpus import bio
from srl_decoder.features.decoder import _with_arguments
from support import predictions, read_lines, weights, write_lines

TEXT = "犬が走り猫が寝た。"


@pytest.fixture
def build(srl, models):
    def built(*options, family="llama", method="base"):
        module, data = srl.build(
            models[family],
            f"--model.method={method}",
            f"--model.options={json.dumps(options)}",
            "--data.cache=false",
        )
        tagger = module.network.eval()

        def batch(text=TEXT, start=2):
            return data.collate(tagger.recipe.examples([Record(text, Span(start, start + 1))]))

        return tagger, batch, data

    return built


def sees_what_follows(tagger, batch):
    first, second = (tagger.features(batch(text))[0, 0] for text in (TEXT, "犬が走り母が来た。"))
    return not torch.allclose(first, second, atol=1e-5)


@pytest.mark.parametrize("option", ["bidirectional", "repeat", "bilstm"])
def test_these_let_a_word_see_what_follows_it(build, option):
    assert not sees_what_follows(*build()[:2])
    assert sees_what_follows(*build(option)[:2])


def test_position_starts_at_zero_and_tells_predicates_apart_with_one_cache_entry(build):
    tagger, batch, _ = build({"class_path": "position", "init_args": {"limit": 2}}, "words")
    first, second = batch(start=2), batch(start=6)
    assert torch.equal(first.states, second.states)
    assert torch.equal(tagger.features(first), tagger.features(second))
    position = tagger.options[0]
    position.table.data = torch.arange(-2.0, 3)[:, None].expand(-1, 16) * torch.randn(16).sign()
    shift = (position.inputs(first.states, first) - first.states)[0, :, 0].abs()
    assert shift.tolist() == pytest.approx([0, 20, 10, 0, 10, 20, 20, 20, 20])
    assert not torch.allclose(tagger.features(first), tagger.features(second))


def test_repeat_tags_the_second_copy(build, models):
    tagger, batch, _ = build("repeat")
    once = build()[1]().examples[0].sentence.ids
    twice = torch.tensor([[*once, *once[1:]]])
    expected = AutoModel.from_pretrained(models["llama"])(twice)[0][:, len(once) :]
    torch.testing.assert_close(tagger.features(batch()), expected, atol=1e-4, rtol=0)


def test_words_averages_each_words_states(build):
    by_id, by_word = build()[1](), build("words")[1]()
    words = torch.tensor(by_id.examples[0].sentence.row_words)
    expected = torch.stack([by_id.states[0, words == w].mean(0) for w in range(-1, 8)])
    torch.testing.assert_close(by_word.states[0], expected)
    assert by_id.inside.any()
    assert not by_word.inside.any()


def window(before, after):
    return {"class_path": "window", "init_args": {"before": before, "after": after}}


@pytest.mark.parametrize(
    ("family", "method", "options"),
    [
        ("llama", "base", []),
        ("llama", "base", ["repeat"]),
        ("gpt_neox", "ps-attn", []),
        ("gpt_neox", "ps-attn", ["words"]),
        ("xlm-roberta", "base", []),
    ],
)
def test_window_keeps_the_whole_sentences_states_near_the_predicate(build, family, method, options):
    whole, near = (
        build(*options, *more, family=family, method=method)[1]() for more in ([], [window(1, 2)])
    )
    tagged = whole.tagged[0]
    rows = tagged[(whole.distance[0, tagged] >= -1) & (whole.distance[0, tagged] <= 2)]
    assert near.distance.unique().tolist() == [-1, 0, 1, 2]
    assert torch.equal(near.states[0], whole.states[0, rows])
    assert torch.equal(near.keys[0], whole.keys[0, rows])
    assert rows[near.predicate_first] == tagged[whole.predicate_first]


def test_spans_outside_the_window_are_counted_and_never_learned_in_part(build, srl):
    tagger, _, data = build("words", window(3, 0))
    left_out = 0
    for example in data.examples["train"]:
        words, word = example.sentence.words, example.predicate_word
        start, end = words[max(0, word - 3)][0], words[word][1]
        near = tuple(a for a in example.record.arguments if start <= a.start and a.end <= end)
        spans = bio.chunks([tagger.recipe.tags[tag] for tag in example.tags])
        assert _with_arguments(example, [(None, *span) for span in spans]).arguments == near
        left_out += len(example.record.arguments) - len(near)
    assert f"{left_out} train spans reach outside the window; they are not learned." in srl.notes


@pytest.mark.parametrize("norm", [False, True])
def test_norm_makes_the_bilstm_blind_to_its_inputs_scale(build, norm):
    tagger, batch, _ = build({"class_path": "bilstm", "init_args": {"norm": norm}})
    given = batch()
    features = torch.randn(*given.mask.shape, 16)
    small, large = (tagger.options[0].features(scale * features, given) for scale in (1, 50))
    assert torch.allclose(small, large, atol=1e-4) == norm


@pytest.mark.parametrize("name", ["dropout", "input_dropout"])
def test_the_bilstms_dropout_acts_in_training_alone(build, name):
    tagger, batch, _ = build({"class_path": "bilstm", "init_args": {name: 0.5}})
    assert torch.equal(tagger.features(batch()), tagger.features(batch()))
    tagger.options.train()
    assert not torch.equal(tagger.features(batch()), tagger.features(batch()))


def test_prior_adds_the_training_sets_distribution(build):
    tagger, batch, data = build("prior", "words")
    before = [e.tags[e.predicate_word - 1] for e in data.examples["train"] if e.predicate_word]
    counts = torch.bincount(torch.tensor(before), minlength=len(tagger.recipe.tags)) + 1
    added = tagger(batch())[1][0, 1] - tagger.head.bias
    torch.testing.assert_close(added, (counts / counts.sum()).log())


def test_morphology_gives_one_word_one_vector(build):
    tagger, batch, _ = build("morphology", "words")
    dog, first_ga, _, cat, second_ga = tagger.features(batch())[0, :5, 16:]
    assert torch.equal(first_ga, second_ga)
    assert not torch.equal(dog, cat)


@pytest.mark.parametrize(("layers", "skip"), [(2, 0), (0, 1), (3, 0)])
def test_depth_moves_the_split_and_not_the_features(build, models, layers, skip):
    tagger, batch, _ = build({"class_path": "depth", "init_args": {"layers": layers, "skip": skip}})
    plain = AutoModel.from_pretrained(models["llama"], num_hidden_layers=3 - skip)
    expected = plain(torch.tensor([batch().examples[0].sentence.ids]))[0][:, 1:]
    torch.testing.assert_close(tagger.features(batch()), expected, atol=1e-4, rtol=0)
    assert len({n.split(".")[2] for n in tagger.trained_state() if n.startswith("top.")}) == layers


def test_lora_trains_only_its_own_matrices(srl, models, tmp_path):
    option = {"class_path": "depth", "init_args": {"layers": 2, "lora_rank": 2}}
    srl.fit(tmp_path, models["gpt_neox"], f"--model.options={json.dumps([option])}")
    top = {name: t for name, t in weights(tmp_path).items() if name.startswith("top.")}
    assert len(top) == 2 * 4 * 2
    assert all("lora_" in name and tensor.any() for name, tensor in top.items())


def test_an_encoder_gets_the_sentence_whole_and_a_word_is_the_tokens_that_touch_it(build, models):
    tagger, batch, _ = build(family="xlm-roberta")
    text, tokenizer = "母は新聞を買った。", tagger.pretrained.tokenizer
    assert tokenizer.tokenize(text) == ["▁", "母", "は", "新", "聞", "を買", "った", "。"]
    model = AutoModel.from_pretrained(models["xlm-roberta"])
    states = model(**tokenizer(text, return_tensors="pt"), output_hidden_states=True).hidden_states[
        -2
    ]
    rows = [[0], [1, 2], [3], [4, 5], [6], [6, 7], [7], [8], [9]]
    pooled = torch.stack([states[0, row].mean(0) for row in rows])[None]
    expected = model.encoder.layer[-1](pooled)[:, 1:-1]
    torch.testing.assert_close(tagger.features(batch(text)), expected, atol=1e-4, rtol=0)


def test_frames_are_learned_and_given_on_the_packaged_sample(srl, models, tmp_path):
    options = "--model.options=[words, frames]"
    rates = [
        "--model.head_lr=0.05",
        "--model.lr=0.01",
        "--trainer.max_epochs=12",
        "--data.batch_size=16",
    ]
    seen = [r.to_json() for r in read_records("sample")[:30]]
    files = [
        f"--data.{name}={write_lines(tmp_path / 'seen.jsonl', seen)}"
        for name in ("train", "validation", "test")
    ]
    result = srl.fit(tmp_path / "run", models["llama"], options, *rates, *files)
    assert result["details"]["frame_accuracy"] > 80
    assert read_lines(tmp_path / "run" / "test-predictions.jsonl")[0]["frame"] == "食べる.01"

    bare = write_lines(
        tmp_path / "bare.jsonl", [replace(r, frame=None).to_json() for r in read_records("sample")]
    )
    srl.fit(tmp_path / "bare", models["llama"], options, "--data.corpus", bare)
    assert "no frames" in srl.err


@pytest.mark.parametrize(
    ("family", "options"),
    [("llama", "[bidirectional]"), ("llama", "[repeat]"), ("xlm-roberta", "[]")],
)
def test_ps_attn_is_refused_where_it_makes_no_sense(srl, models, family, options):
    arguments = [
        "--model.backbone",
        models[family],
        "--model.method=ps-attn",
        "--model.options",
        options,
    ]
    assert "cannot be combined" in srl.refuses("fit", "--data.corpus=sample", *arguments)


def test_an_outside_option_is_trained_saved_and_reloaded(srl, models, tmp_path):
    srl.fit(tmp_path, models["llama"], "--model.options=[outside.Temperature]")
    assert weights(tmp_path)["options.0.factor"] != 1
    predicted = srl.lines("predict", "--config", tmp_path / "config.yaml")
    assert predicted == predictions(tmp_path)


def test_under_bf16_the_bilstm_runs_outside_autocast(build):
    tagger, batch, _ = build({"class_path": "bilstm", "init_args": {"residual": True}})
    seen = []
    tagger.options[0].rightward[0].register_forward_hook(
        lambda _, given, found: seen.append((torch.is_autocast_enabled("cpu"), found[0].dtype))
    )
    given = batch()
    with torch.autocast("cpu", torch.bfloat16):
        tagger.features(given)
    assert seen == [(False, torch.float32)]

"""What train learns besides its labels, what it leaves out, and train from Python."""

import os
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

from domain_mask import Classifier, UserError, train
from domain_mask.auto import finetuning
from domain_mask.auto.candidates import Candidate, load_candidates
from domain_mask.auto.finished import Finished
from domain_mask.corpus.readers import Labelled
from domain_mask.linear.heads import HeadFitter, HeadSettings, cross_validate
from domain_mask.linear.pool import Pool
from domain_mask.linear.self_training import learner, self_train
from rolemask_common.modeling.hardware import Runtime
from support import read_json, write_lines
from topics import WORDS, columns, examples, text_about

QUICK = {"encoders": [], "backbones": []}
FLAGS = ["--encoders", "--backbones"]


def pool_of(classes, names="0123456789"):
    return Pool.of([Labelled(f"text {n}", (names[own],)) for n, own in enumerate(classes)])


def clusters(count, seed):
    """Five classes in 60 dimensions, with too much noise to learn them from a few rows."""
    classes, centres = np.arange(count) % 5, np.random.default_rng(0).normal(size=(5, 60))
    return centres[classes] + 1.7 * np.random.default_rng(seed).normal(size=(count, 60)), classes


def test_self_training_finds_classes_that_a_few_labels_only_hint_at():
    (few, classes), (others, _), (test, gold) = clusters(10, 1), clusters(600, 2), clusters(900, 3)
    pool = pool_of(classes)
    fits = cross_validate(few, pool, "f1"), self_train(few, others, pool, "f1")
    plain, taught = (((test @ fit.weights + fit.bias).argmax(1) == gold).mean() for fit in fits)
    assert taught > plain + 0.08


def test_held_out_labels_take_no_part_in_self_training():
    (few, classes), (others, _) = clusters(25, 1), clusters(100, 2)
    lying = np.concatenate([classes[:20], classes[20:][::-1]])
    heads = (HeadFitter.of(few, pool_of(own), "f1") for own in (classes, lying))
    honest, other = (learner(own, HeadSettings(5), others) for own in heads)
    assert np.array_equal(honest(np.arange(20))[0], other(np.arange(20))[0])
    assert not np.allclose(honest(np.arange(25))[0], other(np.arange(25))[0])


def test_names_are_examples_only_where_they_help():
    few, classes = clusters(15, 1)
    pool = pool_of(classes, ["a_b", "cD", "e", "f", "g"])
    assert [name.text for name in pool.names] == ["a b", "c d", "e", "f", "g"]
    assert pool_of(classes).names == []
    centres = np.random.default_rng(0).normal(size=(5, 60))
    for names, helps in ((centres, True), (np.roll(centres, 1, axis=0), False)):
        assert HeadFitter.of(np.vstack([few, names]), pool, "f1").choose()[0].named == helps


def test_unlabelled_texts_come_from_files_and_from_blank_rows(mask, tmp_path):
    rows, others = examples(30), columns(examples(60, seed=1))[0]
    blank = [{"text": text, "label": own} for text, own in zip(others, [None, " "], strict=False)]
    (tmp_path / "u.txt").write_text("\n".join([*others[2:], others[2], rows[0]["text"]]))
    command = ["train", write_lines(tmp_path / "a.jsonl", rows + blank), "--output", tmp_path / "o"]
    assert "line 31: the label is missing" in mask.refuses(*command, *FLAGS)
    command.append("--blank-is-unlabelled")
    test = write_lines(tmp_path / "test.jsonl", examples(3, seed=1))
    out = mask(*command, "--unlabelled", tmp_path / "u.txt", "--test", test, *FLAGS)
    assert "60 unlabelled texts; 2 more repeat" in mask.err
    assert "Self-training on 60 unlabelled texts" in out
    assert "3 of 3 test texts were among the unlabelled" in out
    assert "Self-training on 2 unlabelled texts" in mask(*command, *FLAGS)
    assert "TF-IDF: finished already" in mask.err and "is discarded" in mask.err
    inside = tmp_path / "o/report.md"
    assert "would be replaced" in mask.refuses(*command, "--unlabelled", inside, *FLAGS)


def finished_with(tmp_path, **strengths):
    """Each candidate sees the class through noise of its own. The later ones are the slower."""
    draw, classes = np.random.default_rng(0), np.arange(600) % 4
    finished = Finished(pool_of(classes), "accuracy", tmp_path, Runtime())
    for cost, (name, strength) in enumerate(strengths.items()):
        about = {"kind": "encoder" if cost else "tfidf", "seconds_a_row": cost}
        if name == "taught":
            about = {"kind": "self-trained", "of": "small", "unlabelled": 9, "seconds_a_row": 0}
        scores = strength * np.eye(4)[classes] + draw.normal(size=(600, 4))
        finished.add(Candidate(name, about, {"scores": scores}))
    return finished


def test_candidates_keep_their_order_in_a_copy(tmp_path):
    finished = finished_with(tmp_path, words=1, small=1, large=1)
    for age, candidate in enumerate(finished.done.values()):
        os.utime(candidate.file(tmp_path / "candidates"), (9 - age, 9 - age))
    assert list(load_candidates(tmp_path / "candidates")) == ["words", "small", "large"]


def test_a_slow_member_stays_only_if_it_earns_its_cost(tmp_path):
    finished = finished_with(tmp_path, words=1, small=1.5, large=0.25)
    assert "large" in finished.combination("words", "small", "large").weights
    choice = finished.choose()
    assert (list(choice.blend.weights), list(choice.dropped)) == (["words", "small"], ["large"])
    choice = finished_with(tmp_path, words=1, small=0.25, large=2).choose()
    assert list(choice.blend.weights) == ["words", "large"]


@pytest.mark.parametrize(("strength", "kept"), [(1, False), (2, True)])
def test_self_training_is_dropped_only_if_it_clearly_hurts(tmp_path, strength, kept):
    choice = finished_with(tmp_path, words=1, small=2, taught=strength).choose()
    assert ("taught" in choice.blend.weights) == kept != ("taught" in choice.harmful)


def test_a_model_needs_no_encoder_that_it_dropped(models, tmp_path):
    train(*columns(examples(60)), output=tmp_path, encoders=models["bert"], backbones=[])
    assert read_json(tmp_path / "model/rolemask.json")["backbones"] == []
    assert read_json(tmp_path / "train.json")["footprint"]["pretrained"] == 0


def test_two_heads_on_one_encoder_are_stored_as_their_sum(models, tmp_path, monkeypatch):
    monkeypatch.setattr("domain_mask.linear.stacking._LEAST_SHARE", 0)
    monkeypatch.setattr("domain_mask.auto.finished.earns_its_cost", lambda _: True)
    monkeypatch.setattr(Finished, "loss_alone", lambda _, name: name == "TF-IDF")
    (texts, labels), others = columns(examples(30)), columns(examples(30, seed=1))[0]
    options = {"encoders": [models["bert"]], "backbones": [], "output": tmp_path}
    classifier = train(texts, labels, unlabelled=others, **options)
    pool = Pool.of([Labelled(text, (label,)) for text, label in zip(texts, labels, strict=True)])
    finished = Finished(pool, "f1", tmp_path, Runtime())
    blend = finished.choose().blend
    assert len(blend.weights) == 3
    assert len(read_json(tmp_path / "model/rolemask.json")["backbones"]) == 1
    logits = blend.bias
    for name, share in blend.weights.items():
        one = finished.done[name]
        scores = finished.features(one.source).scores(pool.items, one.arrays["weights"])
        logits = logits + share * (scores + one.arrays["bias"])
    found = np.array([list(one.probabilities.values()) for one in classifier(texts)])
    assert found == pytest.approx(blend.decision.probabilities(logits), abs=1e-4)


def test_python_takes_pandas_columns_in_a_thread_and_gives_the_commands_model(
    mask, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    rows = [row | {"label": None if n < 6 else n % 3} for n, row in enumerate(examples(36))]
    frame = pd.DataFrame(rows, index=range(36, 0, -1))
    with ThreadPoolExecutor() as threads:
        found = [
            threads.submit(train, frame.text, labels, blank_is_unlabelled=True, **QUICK).result()
            for labels in (frame.label, frame.label.astype("Int64"))
        ]
    assert list(tmp_path.iterdir()) == []
    mask("train", write_lines(tmp_path / "a.jsonl", rows), "--blank-is-unlabelled", *FLAGS)
    expected = Classifier.load("runs/train-a")(frame.text)
    assert [one.label for one in expected[:3]] == ["0", "1", "2"]
    assert found[0](frame.text) == found[1](frame.text) == expected


def test_python_takes_lists_of_labels_and_pairs(capsys):
    draw = random.Random(0)
    topics = [draw.sample(list(WORDS), draw.randrange(3)) for _ in range(90)]
    texts = [text_about(*own, draw=draw) for own in topics]
    labels = [own[0] if len(own) == 1 else np.array(own) for own in topics]
    classifier = train(texts, labels, unlabelled=["an owl"], **QUICK)
    assert classifier(["the a of it apple fig saw axe"])[0].labels == ["fruit", "tool"]
    assert "not used for self-training, since it takes one label" in capsys.readouterr().out
    assert len(classifier.suggest(["owl", "saw", "fig"], 2)) == 2
    seconds, labels = columns(examples(30))
    more = {"unlabelled": ["so"], "unlabelled_pairs": ["an owl"]}
    classifier = train(["so"] * 30, labels, pairs=seconds, **more, **QUICK)
    assert classifier(["so"], ["saw drill"])[0].label == "tool"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"labels": ["a", "b"]}, "4 texts, but 2 labels"),
        ({"labels": ["a", "b", float("nan"), "a"]}, "text 3: the label is missing"),
        ({"labels": [None] * 4, "blank_is_unlabelled": True}, "no row has a label"),
        ({"labels": np.eye(4, dtype=int)}, "vectors of 0 and 1"),
        ({"texts": ["a", " ", "c", "d"]}, "text 2: the text is missing"),
        ({"unlabelled": ["e", None]}, "unlabelled text 2: expected a string"),
        ({"unlabelled": ["e"], "pairs": list("abcd")}, "unlabelled_pairs"),
        ({"test": ["e"]}, "test must be"),
        ({"minutes": float("nan")}, "minutes"),
        ({"metric": "auc"}, "metric"),
    ],
)
def test_python_names_a_mistake_before_it_writes(tmp_path, change, message):
    with pytest.raises(UserError, match=message):
        train(**{"texts": list("abcd"), "labels": list("abab")} | change, output=tmp_path / "o")
    assert not (tmp_path / "o").exists()


@pytest.mark.slow
def test_fine_tuning_runs_in_a_thread_and_outlives_its_folder(models, monkeypatch):
    ladder = [finetuning.Tuning(models["roberta"], 2, 6, 3e-3)]
    monkeypatch.setattr(finetuning, "ladder", lambda _: ladder)
    monkeypatch.setattr("domain_mask.auto.search.MOST_FOLDS", 0)
    monkeypatch.setattr("domain_mask.linear.stacking._LEAST_SHARE", 0)
    monkeypatch.setattr("domain_mask.auto.finished.earns_its_cost", lambda _: True)
    options = {"encoders": [], "backbones": [models["roberta"]]}
    with ThreadPoolExecutor() as threads:
        classifier = threads.submit(train, *columns(examples(75)), **options).result()
    assert classifier._model.tuned
    assert classifier(["saw drill"])[0].label == "tool"

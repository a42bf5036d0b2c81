"""train, on made-up rows whose labels follow from their words."""

import csv
import gc
import io
import json
import random
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from datasets import Dataset
from lightning import LightningModule
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import confusion_matrix, f1_score
from transformers import AutoModel, AutoTokenizer

import tiny
from domain_mask import Classifier, MaskingCollator, UserError, add_mask_probabilities
from domain_mask.auto import finetuning
from domain_mask.auto.clock import Clock, Costs
from domain_mask.corpus.items import Item, Shape
from domain_mask.corpus.readers import Labelled
from domain_mask.linear.embedding_in_torch import TorchEmbedder
from domain_mask.linear.heads import HeadFitter
from domain_mask.linear.pool import Pool
from domain_mask.linear.scoring import score
from domain_mask.linear.stacking import stack
from domain_mask.reports.classes import confusion_of
from rolemask_common.modeling.hardware import Runtime
from rolemask_common.modeling.pretrained import resolve
from rolemask_common.modeling.sentence_encoders import Reading
from rolemask_common.modeling.store import Store
from support import ROOT, read_json, read_lines, write_lines
from topics import WORDS, examples, text_about


@pytest.fixture
def train(mask, tmp_path):
    def run(rows, *flags, encoders=(), backbones=(), output="out"):
        file = write_lines(tmp_path / "rows.jsonl", rows)
        models = ["--encoders", *encoders, "--backbones", *backbones]
        mask("train", file, "--output", tmp_path / output, *models, *flags)
        return read_json(tmp_path / output / "train.json")

    return run


def test_it_plans_learns_and_finds_the_wrong_label(train, mask, models, tmp_path):
    rows = examples(45)
    rows[6]["label"] = "bird"
    rows.append({"text": "a lonely zebra", "label": "single"})
    test = write_lines(tmp_path / "test.jsonl", examples(12, seed=1))
    result = train(rows, "--test", test, encoders=[models["bert"]])
    assert mask.err.index("The plan") < mask.err.index("held-out rows")
    assert result["scores"][-1]["f1"] == 100
    assert result["suspects"][0]["origin"] == "rows.jsonl, line 7"
    assert "have no score: single" in mask.out
    assert "true class" in (tmp_path / "out/report.html").read_text()
    found = Classifier.load(tmp_path / "out")(["an old saw and a drill", "owl crow"])
    assert [one.label for one in found] == ["tool", "bird"]
    assert sum(found[0].probabilities.values()) == pytest.approx(1)
    assert "single" in found[0].probabilities
    export = ["export", tmp_path / "out", "--output=x", "--format=transformers"]
    assert "transformers has no format" in mask.refuses(*export)


def test_no_test_text_reaches_a_choice(train, models, tmp_path):
    honest, lying = examples(12, seed=1), examples(12, seed=2, filler=30)
    for row in lying:
        row["label"] = "bird"
    for name, rows in (("a", honest), ("b", lying)):
        test = write_lines(tmp_path / "test.jsonl", rows)
        train(examples(30), "--test", test, encoders=[models["bert"]], output=name)
    first, second = (tmp_path / name / "model" for name in "ab")
    assert all(f.read_bytes() == (second / f.name).read_bytes() for f in first.iterdir())


def test_pairs(train, mask, models, tmp_path):
    draw, rows = random.Random(0), []
    for number in range(60):
        first, other = (" ".join(f"w{draw.randrange(500)}" for _ in range(5)) for _ in range(2))
        rows.append({"text": first, "b": [first + " too", other][number % 2], "label": number % 2})
    train(rows, "--pair-column=b", encoders=[models["bert"]])
    classifier = Classifier.load(tmp_path / "out")
    found = classifier(["x1 x2 x3 x4"] * 2, ["x1 x2 x3 x4", "y1 y2 y3 y4"])
    assert [one.label for one in found] == ["0", "1"]
    command = ["classify", tmp_path / "rows.jsonl", "--model", tmp_path / "out"]
    assert "trained on pairs" in mask.refuses(*command)
    assert [row["label"] for row in mask.lines(*command, "--pair-column=b")] == ["0", "1"] * 30


@pytest.mark.parametrize(
    "write", [list, lambda topics: "|".join(topics) or "[]", lambda topics: str(list(topics))]
)
def test_several_labels_a_text(train, tmp_path, write):
    draw = random.Random(0)
    topics = [draw.sample(list(WORDS), draw.randrange(3)) for _ in range(90)]
    train(
        [{"text": text_about(*t, draw=draw), "label": write(t)} for t in topics],
        "--label-separator=|",
    )
    found = Classifier.load(tmp_path / "out")(["the a of it apple fig saw axe", "the old a of"])
    assert [one.labels for one in found] == [["fruit", "tool"], []]


def test_a_long_text_is_read_to_its_end(train, mask, models, tmp_path):
    model, start = resolve(models["bert"]), "the old " * 400
    embed = TorchEmbedder(model, 2, Reading(), Shape("English", False, False), Runtime())
    short, first, second = embed([Item("an owl"), Item(start + "owl"), Item(start + "drill")])
    inputs = AutoTokenizer.from_pretrained(models["bert"])("an owl", return_tensors="pt")
    mean = AutoModel.from_pretrained(models["bert"], num_hidden_layers=2)(**inputs)[0][0].mean(0)
    assert short == pytest.approx((mean / mean.norm()).detach().numpy(), abs=1e-5)
    assert not np.array_equal(first, second)

    mask.fit(tmp_path, models["bert"], "--model.regime=fine-tuning", "--model.max_length=10")
    cut, whole = Classifier.load(tmp_path, windows=False), Classifier.load(tmp_path)
    halves = [" ".join([word] * 8) for word in ("a", "t")]
    (found,) = whole([" ".join(halves)])
    assert cut([" ".join(halves)])[0].cut > found.cut == 0
    expected = np.mean([list(one.probabilities.values()) for one in whole(halves)], 0)
    assert list(found.probabilities.values()) == pytest.approx(expected, abs=1e-6)


def test_an_interrupted_train_keeps_its_best_and_goes_on(
    train, mask, models, tmp_path, monkeypatch, cache
):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    file = write_lines(tmp_path / "rows.jsonl", examples(30))
    command = [
        "train",
        file,
        "--output",
        tmp_path / "out",
        "--encoders",
        models["bert"],
        "--backbones",
    ]
    with monkeypatch.context() as patch:
        patch.setattr(AutoModel, "from_pretrained", interrupt)
        assert mask.status(*command) == 130
    assert Classifier.load(tmp_path / "out")(["apple pear"])[0].label == "fruit"
    with monkeypatch.context() as patch:
        patch.setattr("sklearn.svm.LinearSVC.fit", None)
        assert len(train(examples(30), encoders=[models["bert"]])["scores"]) == 3
    write_lines(file, examples(33, seed=1))
    assert "other rows" in mask.refuses(*command)
    mask(*command, "--overwrite")


@pytest.mark.parametrize("part", ["encoder", "head", "fine-tuning", "its cache"])
def test_a_candidate_that_runs_out_of_time_is_left_for_the_next_call(
    train, models, monkeypatch, cache, part
):
    """The clock jumps as the part begins."""
    now = SimpleNamespace(monotonic=lambda: 0)
    monkeypatch.setattr("rolemask_common.modeling.deadline.time", now)
    owner, name = {
        "encoder": (TorchEmbedder, "_run"),
        "head": (HeadFitter, "choose"),
        "fine-tuning": (finetuning.OnTime, "on_train_start"),
        "its cache": (Store, "fill"),
    }[part]
    work, ended = getattr(owner, name), []

    def late(*arguments, **options):
        now.monotonic = lambda: 1e9
        ended.append(work(*arguments, **options))
        return ended[-1]

    rows, kind = examples(75), "encoders" if part in ("encoder", "head") else "backbones"
    train(rows)
    monkeypatch.setattr(owner, name, late)
    result = train(rows, **{kind: [models["bert"]]})
    assert [one["name"] for one in result["scores"]] == ["TF-IDF", "the blend"]
    assert len(ended) == (part == "fine-tuning")
    assert "the time ran out" in " ".join(result["notes"])
    assert "with more --minutes" in " ".join(result["notes"])


def test_estimates_follow_the_pace_of_real_work_and_not_of_the_cache(models):
    items, model = [Item("an old saw"), Item("a new wren")], resolve(models["bert"])
    shape = Shape.of(items)
    costs = Costs.measure(items, shape, Runtime())
    fresh, cached = (TorchEmbedder(model, 1, Reading(), shape, Runtime(), True) for _ in range(2))
    for embedder in (fresh, cached):
        embedder(items)
    fresh.seconds = 60
    assert costs.after(fresh).forward(model, 2, 10) == pytest.approx(600)
    assert cached.characters == 0
    assert costs.after(cached) == costs


@pytest.mark.parametrize(("loss", "put_off"), [(-1, True), (100, False)])
def test_a_sentence_encoder_goes_last_if_its_kind_lost(
    train, models, tmp_path, monkeypatch, loss, put_off
):
    monkeypatch.setattr("domain_mask.auto.search._CLEAR_LOSS", loss)
    folders = [tiny.make("bert", tmp_path / n, seed) for seed, n in enumerate(("small", "large"))]
    for folder in folders:
        (folder / "modules.json").write_text(json.dumps(tiny.SENTENCE_MODULES))
    scores = train(examples(30), encoders=[*folders, models["roberta"]])["scores"]
    assert ["large" in one["name"] for one in scores[1:4]] == [False, not put_off, put_off]


@pytest.mark.slow
def test_fine_tuning_and_adaptation_join_the_blend(train, mask, models, tmp_path, monkeypatch):
    ladder = [finetuning.Tuning(models["roberta"], 2, 6, 3e-3)]
    monkeypatch.setattr(finetuning, "ladder", lambda _: ladder)
    monkeypatch.setattr("domain_mask.auto.search.MOST_FOLDS", 2)
    monkeypatch.setattr("domain_mask.linear.stacking._LEAST_SHARE", 0)
    monkeypatch.setattr("domain_mask.auto.finished.earns_its_cost", lambda _: True)
    rows = [*examples(75), {"text": "the old " * 200 + "owl", "label": "bird"}]
    others = write_lines(tmp_path / "others.jsonl", examples(20, seed=5))
    result = train(rows, "--unlabelled", others, backbones=[models["roberta"]])
    assert [one["name"].split(",")[0] for one in result["scores"][2:4]] == [
        "fine-tuning",
        "META-TARTAN",
    ]
    assert "against plain fine-tuning, on 31 held-out rows" in result["notes"][0]
    assert "adaptation with 20 unlabelled texts" in result["notes"][0]
    adapted = next(tmp_path.glob("out/runs/META*/fold-0/result.json"))
    assert any("unlabelled" in name for name in read_json(adapted)["history"]["steps"])
    for run in tmp_path.glob("out/runs/*/*"):
        assert not any("cut at" in note for note in read_json(run / "result.json")["notes"])
        assert read_json(run / "result.json")["scores"]["validation"]["unseen_texts"] == len(
            read_lines(run / "validation-predictions.jsonl")
        )
    moved = (tmp_path / "out/model").rename(tmp_path / "moved")
    assert Classifier.load(moved)(["saw drill"])[0].label == "tool"
    refusal = mask.refuses(
        "export", moved, "--format=transformers", "--output", tmp_path / "exported"
    )
    assert f"the blend's f1 is {result['scores'][-1]['f1']:.1f}, and that member's" in refusal
    mask("export", moved, "--member", "--output", tmp_path / "exported")
    assert "only one fine-tuned member" in mask.err

    # Without the texts, what learned from them goes, and plain fine-tuning stays.
    monkeypatch.setattr("domain_mask.auto.search.MOST_FOLDS", 0)
    names = [one["name"] for one in train(rows, backbones=[models["roberta"]])["scores"]]
    assert names == ["TF-IDF", ladder[0].name, "the blend"]
    assert not adapted.exists()


@pytest.mark.slow
def test_a_finished_fold_is_freed_before_the_next(train, models, monkeypatch):
    optimisers, alive = weakref.WeakSet(), []

    def note_optimiser(module):
        optimisers.update(module.trainer.optimizers)
        alive.append(len(optimisers))

    recipe = finetuning.Tuning(models["bert"], 1, 1, 0.01)
    monkeypatch.setattr(finetuning, "ladder", lambda _: [recipe])
    monkeypatch.setattr(LightningModule, "on_train_end", note_optimiser)
    gc.disable()
    try:
        train(examples(75), backbones=[models["bert"]])
    finally:
        gc.enable()
    assert len(alive) > 1
    assert set(alive) == {1}


def test_a_run_that_falls_behind_shortens_its_schedule(mask, models, tmp_path):
    flags = ["--model.regime=fine-tuning", "--data.batch_size=4", f"--output={tmp_path}"]
    run = finetuning.Run(mask.configure(models["bert"], *flags))
    result = run.fit(finetuning.OnTime(Clock(0, 0), 0))
    assert [step for step, _ in result.history["steps"]["loss"]] == list(range(1, 12))


def test_equal_texts_share_a_fold_and_a_lone_text_has_none():
    texts = ["[[ a ]] b << c >>", "<< a >> b [[ c ]]", *(f"[[ x ]] {n} << y >>" for n in range(21))]
    labels = ["one", "two", *["one", "two"] * 10, "lone"]
    pool = Pool.of([Labelled(text, (label,)) for text, label in zip(texts, labels, strict=True)])
    assert pool.folds[0] == pool.folds[1]
    assert pool.folds[-1] == -1
    assert all(pool.gold[part].sum(0)[1:].min() >= 2 for part in pool.held_out)


def test_scores_and_calibration_agree_with_scikit_learn():
    draw = np.random.default_rng(0)
    margins = draw.normal(size=2000)
    truth = (draw.random(2000) < 1 / (1 + np.exp(-3 * margins - 1))).astype(int)
    gold, scores = np.eye(2, dtype=bool)[truth], np.stack([-margins / 2, margins / 2], 1)
    found = stack([scores, draw.normal(size=(2000, 2))], gold, gold.mean(0), False)
    theirs = LogisticRegression(C=1e6).fit(margins[:, None], truth)
    assert found.weights == pytest.approx([theirs.coef_[0, 0], 0], abs=0.05)
    assert np.diff(found.bias) == pytest.approx(theirs.intercept_, abs=0.05)
    a, b = draw.integers(4, size=(2, 50))
    table = np.eye(5, dtype=bool)
    assert score(table[a], table[b], "f1") == pytest.approx(100 * f1_score(a, b, average="macro"))


def test_the_stored_blend_opens():
    (found,) = Classifier.load(ROOT / "tests/stored/1/train")(["an old saw and a drill"])
    assert found.probabilities == pytest.approx(
        read_json(ROOT / "tests/stored/1/train/expected.json")
    )


def test_classify_writes_csv_that_keeps_columns_and_runs_nothing(mask, tmp_path):
    (tmp_path / "a.csv").write_text("label,text,predicted\n-5,=apple+pear,x\n@b,,y\n")
    command = ["classify", tmp_path / "a.csv", "--model", ROOT / "tests/stored/1/train"]
    assert mask.status(*command, "--format=csv", "--on-error=skip") == 1
    good, bad = csv.DictReader(io.StringIO(mask.out))
    assert list(good.values())[:4] == ["-5", "'=apple+pear", "x", "fruit"]
    assert (bad["label"], bad["error"][-19:]) == ("'@b", "the text is missing")


def test_classify_is_not_told_to_lower_an_option_of_fit(mask, tmp_path, monkeypatch):
    monkeypatch.setattr("domain_mask.auto.blend.Blend.judge", lambda *_: np.empty(2**57))
    rows = write_lines(tmp_path / "a.jsonl", examples(3))
    message = mask.refuses("classify", rows, "--model", ROOT / "tests/stored/1/train")
    assert "out of memory" in message and "batch_tokens" not in message


def test_classify_opens_an_exported_folder(mask, models, tmp_path):
    mask.fit(
        tmp_path / "run",
        models["xlm-roberta"],
        "--model.regime=fine-tuning",
        "--model.max_length=9",
    )
    mask("export", tmp_path / "run", "--output", tmp_path / "exported")
    texts = ["We use <mask> the parser of the earlier study.", "No."]
    for ours, theirs in zip(
        *(Classifier.load(tmp_path / n)(texts) for n in ("run", "exported")), strict=True
    ):
        assert theirs.probabilities == pytest.approx(ours.probabilities, abs=1e-5)
        assert theirs.cut == ours.cut


def test_a_runs_report_has_classes_confusions_and_suspects(mask, models, tmp_path):
    rows = examples(60)
    rows[0]["label"] = "tool"
    test = examples(9, seed=1)
    files = {"train": rows, "validation": test, "test": test}
    flags = [f"--data.{name}={write_lines(tmp_path / name, own)}" for name, own in files.items()]
    result = mask.fit(tmp_path / "run", models["bert"], "--model.regime=fine-tuning", *flags)
    predicted = [row["label"] for row in read_lines(tmp_path / "run/test-predictions.jsonl")]
    expected = confusion_matrix([row["label"] for row in test], predicted)
    assert confusion_of(result["details"]["confusion"], len(expected)).tolist() == expected.tolist()
    mask("report", tmp_path / "run")
    report = (tmp_path / "run/report.md").read_text()
    assert ("never predicted" in report) == (len(set(predicted)) < 3)
    assert "| train, line 1 " in report


def test_class_weights_weigh_the_loss(mask, models):
    def losses(*flags):
        module, data = mask.build(models["bert"], "--model.regime=fine-tuning", *flags)
        network, examples = module.network.eval(), data.examples["train"]
        each = torch.stack([network.task_loss(data.collate([example])) for example in examples])
        return each.detach().numpy(), np.array([example.label for example in examples])

    (plain, labels), (weighted, _) = losses(), losses("--model.class_weights=balanced")
    sizes = np.bincount(labels)
    assert weighted / plain == pytest.approx(len(labels) / len(sizes) / sizes[labels], rel=1e-4)
    with pytest.raises(UserError, match="no class 'nonesuch'"):
        losses("--model.class_weights={nonesuch: 2}")


def test_the_collator_always_masks_something(models):
    rows = add_mask_probabilities(Dataset.from_dict({"text": ["a b"]}), models["bert"], mean=0.001)
    collate = MaskingCollator(AutoTokenizer.from_pretrained(models["bert"]))
    assert all((collate(list(rows))["labels"][0, 1:-1] != -100).any() for _ in range(30))


@pytest.mark.slow
def test_compare_has_rows_for_tfidf_and_the_frozen_encoder(mask, models, tmp_path):
    file = write_lines(tmp_path / "rows.jsonl", examples(60))
    flags = ["--model", models["bert"], "--scale=sample", "--seeds=0", "--only=fine-tuning"]
    mask("compare", file, "--output", tmp_path / "out", *flags)
    rows = {
        cells[2].strip(): cells[3].strip()
        for cells in (line.split("|") for line in mask.out.splitlines())
        if cells[3:]
    }
    assert rows["TF-IDF"] == "100.00"
    assert {"frozen", "fine-tuning"} < set(rows)

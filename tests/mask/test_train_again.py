"""train in a folder that has a model and a report already, and what it concludes from few rows."""

import random
import shutil

import numpy as np
import pytest
from sklearn.metrics import f1_score

from domain_mask import Classifier
from domain_mask.auto.clock import Costs
from domain_mask.linear.embedding import Embedder
from domain_mask.linear.scoring import resampled, score
from support import TESTS, read_json, read_lines, write_lines
from topics import WORDS, columns, examples

QUICK = ["--encoders", "--backbones"]
REPORT = ("report.md", "report.html", "doubtful-labels.csv")


@pytest.fixture
def meanings(monkeypatch, cache):
    """Every encoder knows the class of each text in this table, and nothing else of it."""
    known = {}

    def vectors(_, items):
        noise = [random.Random(item.text).random() for item in items]
        classes = [[known.get(item.text) == label for label in WORDS] for item in items]
        return np.column_stack([classes, noise])

    monkeypatch.setattr(Embedder, "__call__", vectors)
    return known


def taught(meanings, rows):
    meanings.update(zip(*columns(rows), strict=True))
    return rows


def unworded(number, seed=0):
    """Rows whose words say nothing of their labels."""
    draw, filler = random.Random(seed), [f"w{n}" for n in range(20)]
    return [row | {"text": " ".join(draw.sample(filler, 6))} for row in examples(number)]


def accuracy(folder, rows):
    texts, labels = columns(rows)
    return np.mean([one.label for one in Classifier.load(folder)(texts)] == np.array(labels))


def files(folder, *names):
    paths = [*folder.glob("model/*"), *(folder / name for name in names)]
    return {path: path.read_bytes() for path in paths}


@pytest.fixture
def command(tmp_path):
    def of(*parts, encoders=()):
        paths = [write_lines(tmp_path / f"{n}.jsonl", r) for n, r in enumerate(parts, 1)]
        return ["train", *paths, "--output", tmp_path / "out", "--encoders", *encoders, QUICK[1]]

    return of


@pytest.mark.parametrize("trouble", ["no time", "killed twice"])
def test_a_model_stays_until_the_new_one_has_its_candidates(
    mask, models, command, meanings, tmp_path, monkeypatch, trouble
):
    def interrupt(*_):
        raise KeyboardInterrupt

    first, added, test = (taught(meanings, unworded(30, seed)) for seed in range(3))
    out, encoders = tmp_path / "out", [models["bert"]]
    mask(*command(first, encoders=encoders))
    before, scores = files(out, *REPORT), read_json(out / "train.json")["scores"]
    again = command(first, added, encoders=encoders)
    # The first kill comes in TF-IDF, and the second in the encoder.
    for victim in ("sklearn.svm.LinearSVC.fit", "sklearn.linear_model.LogisticRegression.fit"):
        with monkeypatch.context() as patch:
            if trouble == "killed twice":
                patch.setattr(victim, interrupt)
            else:
                patch.setattr(Costs, "forward", lambda *_: 1e9)
            assert mask.status(*again) == (130 if trouble == "killed twice" else 0)
        assert files(out, *REPORT) == before
    assert "The earlier model" in mask.out + mask.err
    assert read_json(out / "train.json")["scores"] == scores
    mask(*again)
    assert read_json(out / "train.json")["scores"][-1]["rows"] == 60
    assert accuracy(out, test) == 1


@pytest.mark.parametrize(("rows", "replaced"), [(30, False), (240, True)])
def test_a_model_with_fewer_candidates_must_be_as_good_on_enough_rows(
    mask, models, command, meanings, tmp_path, monkeypatch, rows, replaced
):
    monkeypatch.setattr("domain_mask.auto.finished.earns_its_cost", lambda _: True)
    first = taught(meanings, examples(rows))
    mask(*command(first, encoders=[models["bert"]]))
    mask(*command(first, examples(9, seed=1)))
    assert (read_json(tmp_path / "out/model/rolemask.json")["backbones"] == []) == replaced


def test_an_earlier_releases_model_stays_too(mask, tmp_path):
    out = shutil.copytree(TESTS / "stored/4/train", tmp_path / "out")
    before, added = files(out), write_lines(tmp_path / "b.jsonl", examples(9, seed=7))
    flags = ["--blank-is-unlabelled", "--minutes=0.001", "--output", out, *QUICK]
    assert "lacks self-trained TF-IDF" in mask("train", out / "rows.jsonl", added, *flags)
    assert files(out) == before


def test_a_changed_label_is_a_correction_and_a_missing_row_is_named(mask, command, tmp_path):
    first, added = examples(30), examples(9, seed=1)
    mask(*command(first, [*added[:-1], added[-1] | {"label": "zebra"}]))
    mask(*command(first, added))
    assert "1 of the 39 rows" in mask.err and "2.jsonl, line 9" in mask.err
    assert Classifier.load(tmp_path / "out").labels == sorted(WORDS)
    assert "all 9 of 2.jsonl" in mask.refuses(*command(first))
    assert "2.jsonl, line 3" in mask.refuses(*command(first, added[:2] + added[3:]))
    assert "--metric f1" in mask.refuses(*command(first, added), "--metric=accuracy")


def test_a_label_that_an_earlier_release_learned_can_be_corrected(mask, tmp_path):
    out = shutil.copytree(TESTS / "stored/4/train", tmp_path / "out")
    rows = [row for row in read_lines(out / "rows.jsonl") if row.get("label")]
    flags = ["--output", out, *QUICK]
    file = write_lines(tmp_path / "a.jsonl", [rows[0], *rows[2:]])
    assert "row 2" in mask.refuses("train", file, *flags)
    mask("train", write_lines(file, [rows[0] | {"label": "other"}, *rows[1:]]), *flags)
    assert "1 of the 15 rows" in mask.err
    assert "other" in Classifier.load(out).labels


def test_the_state_holds_no_text(mask, command, tmp_path):
    rows = examples(45)
    rows[6]["label"] = "bird"
    mask(*command(rows))
    state = (tmp_path / "out/train.json").read_text()
    assert read_json(tmp_path / "out/train.json")["suspects"]
    assert not [row for row in rows if row["text"] in state]


@pytest.mark.parametrize("flags", [[], ["--overwrite"]])
def test_a_report_file_that_someone_changed_is_theirs(mask, command, tmp_path, flags):
    out, first = tmp_path / "out", examples(30)
    mask(*command(first))
    edited = [out / name for name in ("doubtful-labels.csv", "report.md", "figures/coverage.svg")]
    for file in edited:
        file.write_text(file.read_text() + "checked\n")
    before = [file.read_bytes() for file in edited]
    mask(*command(first, examples(3, seed=1)), *flags)
    assert "doubtful-labels.new.csv" in mask.err
    assert len((out / "doubtful-labels.new.csv").read_text().splitlines()) == 34
    (out / "doubtful-labels.new.csv").write_text("mine too")
    mask(*command(first, examples(6, seed=1)), *flags)
    assert [file.read_bytes() for file in edited] == before
    assert (out / "doubtful-labels.new.csv").read_text() == "mine too"
    edited[0].unlink()
    mask(*command(first, examples(6, seed=1)), *flags)
    assert len(edited[0].read_text().splitlines()) == 37
    assert {file.name for file in out.glob("doubt*")} == {edited[0].name, "doubtful-labels.new.csv"}


def test_the_mended_file_of_doubts_can_be_trained_on(mask, command, tmp_path):
    mask(*command(examples(30)))
    doubts, flags = tmp_path / "out/doubtful-labels.csv", ["--output", tmp_path / "out", *QUICK]
    assert "would be replaced" in mask.refuses("train", doubts, *flags)
    doubts.write_text(doubts.read_text().replace(",bird,", ",tool,", 1))
    mask("train", doubts, *flags)
    assert "1 of the 30 rows" in mask.err


def test_a_report_with_no_checksums_is_not_lost(mask, tmp_path):
    out = shutil.copytree(TESTS / "stored/4/train", tmp_path / "out")
    for name in REPORT:
        (out / name).write_text("perhaps mine")
    mask("train", out / "rows.jsonl", "--blank-is-unlabelled", "--output", out, *QUICK)
    assert "What was found" in (out / "report.md").read_text()
    for name in ("doubtful-labels.csv", "earlier-report/report.md", "earlier-report/report.html"):
        assert (out / name).read_text() == "perhaps mine"


def test_a_tie_on_few_rows_keeps_the_encoder_and_promises_nothing(
    mask, models, command, meanings, tmp_path
):
    out = mask(*command(taught(meanings, examples(45, filler=0)), encoders=[models["bert"]]))
    scores = read_json(tmp_path / "out/train.json")["scores"]
    assert [one["f1"] for one in scores] == [100] * 3
    assert accuracy(tmp_path / "out", taught(meanings, unworded(30))) == 1
    assert "100%" not in out and "earn its cost" not in out
    assert all(one["margin"] > 5 for one in scores)


def test_test_rows_of_a_class_with_no_label_are_errors(mask, command, tmp_path):
    test = [*examples(6, seed=1), *[{"text": "a zebra", "label": "horse"}] * 2]
    out = mask(*command(examples(30)), "--test", write_lines(tmp_path / "test.jsonl", test))
    assert read_json(tmp_path / "out/train.json")["scores"][-1]["accuracy"] == 75
    assert "2 test rows" in out and "horse" in out and "test.jsonl, line 7" in out


def test_a_class_that_the_rows_lack_has_no_f1():
    true, given = [0, 0, 0, 1, 1, 1], [0, 0, 2, 1, 1, 1]
    gold, chosen = (np.eye(3, dtype=bool)[classes] for classes in (true, given))
    expected = 100 * f1_score(true, given, labels=[0, 1], average="macro")
    assert score(gold, chosen, "f1") == pytest.approx(expected)
    assert resampled(gold, chosen, "f1").mean() == pytest.approx(expected, abs=4)


@pytest.mark.parametrize(
    ("where", "status", "advice"),
    [("self_train", 0, "fewer unlabelled texts"), ("fit_tfidf", 2, "fewer rows")],
)
def test_running_out_of_memory_gives_advice_that_train_can_follow(
    mask, command, tmp_path, monkeypatch, where, status, advice
):
    monkeypatch.setattr(f"domain_mask.auto.search.{where}", lambda *_, **__: np.empty(2**57))
    others = write_lines(tmp_path / "others.jsonl", examples(20, seed=1))
    assert mask.status(*command(examples(30)), "--unlabelled", others) == status
    assert advice in mask.err and "batch_tokens" not in mask.err

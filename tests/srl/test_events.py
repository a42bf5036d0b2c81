"""Whole events from the labeller that ships. Every expected answer is model-labelled."""

import pytest

from srl_decoder import Labeller
from srl_decoder.events.table import event_row
from support import INPUTS, read_lines

pytestmark = pytest.mark.slow

# A text, and for each of its events the normal form with some of its cells.
KINDS = {
    "私は財布を泥棒に盗まれた。": "盗む subject=泥棒 object=財布",
    "母は子供に野菜を食べさせた。": "食べる causer=母 subject=子供 object=野菜",
    "スタッフに部屋を替えてもらった。": "替える subject=スタッフ object=部屋 recipient=(writer)",
    "初めて利用させて頂きました。": "利用する tense=past subject=(writer) causer=None",
    "朝食を食べられなかった。": "食べる modality=ability negated=True object=朝食",
    "シャワーが使えなかった。": "使う modality=ability negated=True",
    "女将が部屋に来て、お茶を入れて、料理を説明した。": "来る subject=女将 tense=past; "
    "入れる subject=女将 tense=past; 説明する subject=女将 tense=past",
    "太郎はホテルに着いた。すぐに温泉に入った。": "着く subject=太郎; 入る subject=太郎",
    "姉は昨日宿に着いた。夜は温泉に入った。": "着く subject=姉; 入る subject=姉",
    "隣の客がうるさくて眠れなかった。": "うるさい subject=隣の客; "
    "眠る subject=(writer) modality=ability negated=True",
    "また家族で泊まりたいです。": "泊まる modality=wish subject=(writer)",
    "タオルを交換してください。": "交換する modality=request subject=(reader)",
    "お湯は出ましたか。": "出る modality=question",
    "窓が開けにくい。": "開ける modality=difficulty",
    "朝食がもっと美味しければ良かったのに。": "美味しい subject=朝食 modality=wish,condition",
    "もう少し部屋を広くしてほしい。": "広くする modality=wish object=部屋 time=None",
    "部屋は清潔だとは言えない。": "清潔 negated=True subject=部屋",
    "料理が不味いわけではない。": "不味い negated=True subject=料理",
    "謝ることなく立ち去った。": "謝る negated=True; 立ち去る negated=False",
    "行かないわけにはいかない。": "行く modality=obligation negated=False",
    "京都は日本の古都。": "だ subject=京都 complement=日本の古都",
    "またお世話になりたい。": "お世話になる modality=wish",
    "ゆっくりできました。": "ゆっくりする tense=past",
    "部屋が寒いと感じた。": "寒い subject=部屋; 感じる tense=past",
    "姉は医者です。": "だ subject=姉 complement=医者",
    "先生が財布を盗まれた。": "盗む object=財布 recipient=先生",
    "社長は方針を示された。": "示す subject=社長 object=方針",
    "先生が窓を開けられた。": "開ける subject=None recipient=None object=窓",
    "本が椅子に置かれた。": "置く object=本 place=椅子",
    "父は酒を、母は茶を飲んだ。": "飲む subject=父 object=酒; 飲む subject=母 object=茶",
    "質問ありますか。": "ある subject=質問 modality=question",
    "薬を飲み始めた時期を調べている。": "飲む object=薬 time=時期; 調べる",
    "ドアの前に荷物を置いた。": "置く place=ドアの前 time=None",
}


@pytest.fixture(scope="module")
def labeller():
    return Labeller.load()


@pytest.mark.parametrize("text", KINDS)
def test_each_kind(labeller, text):
    expected = [event.split() for event in KINDS[text].split("; ")]
    rows = labeller.events([text])
    assert [row["normal_form"] for row in rows] == [form for form, *_ in expected]
    for row, (_, *cells) in zip(rows, expected, strict=True):
        assert set(cells) <= {f"{name}={cell}".replace(" ", "") for name, cell in row.items()}


def test_text_as_people_write_it(labeller):
    cases = read_lines(INPUTS / "as-people-write.jsonl")
    for case, records in zip(cases, labeller([case["text"] for case in cases]), strict=True):
        found = {record.predicate.start: record for record in records}
        for wanted in case["expect"]:
            record = found.get(wanted["start"]) or found[wanted["or_start"]]
            assert record.lemma == wanted.get("lemma", record.lemma)
            assert set(wanted.get("arguments", ())) <= {one.text for one in record.arguments}


def faults(wanted, record):
    if record is None:
        return ["missed"]
    row = event_row(record)
    right = {
        name: any(cell.endswith(one) if one else not cell for one in wanted[name])
        for name, cell in ((name, row[name] or "") for name in ("subject", "object"))
    }
    right["negated"] = record.negated == wanted["negated"]
    right["modality"] = set(record.modality) == set(wanted["modality"])
    return [name for name, holds in right.items() if not holds]


def everyday_faults(labeller):
    """For each clause that is expected or found, its genre and what is wrong with it."""
    cases = read_lines(INPUTS / "everyday-events.jsonl")
    for case, records in zip(cases, labeller([case["text"] for case in cases]), strict=True):
        end, records = 0, [record for record in records if record.kind != "noun"]
        for wanted in case["events"]:
            start = case["text"].index(wanted["at"], end)
            end = start + len(wanted["at"])
            own = next(
                (r for r in records if r.predicate.start < end and start < r.predicate.end), None
            )
            records = [record for record in records if record is not own]
            yield case["genre"], faults(wanted, own)
        yield from ((case["genre"], ["spurious"]) for _ in records)


def test_everyday_sentences(labeller):
    """results.md has the figure."""
    right = [not wrong for _, wrong in everyday_faults(labeller)]
    assert sum(right) / len(right) >= 0.75


def test_a_denial_is_a_propbank_modifier():
    (record,), (plain,) = Labeller.load(roles="propbank")(
        ["姉は薬を飲みません。", "飲まねばならない。"]
    )
    assert [one.text for one in record.arguments if one.role == "ArgM-NEG"] == ["ん"]
    assert "ArgM-NEG" not in [one.role for one in plain.arguments]

"""What corrections teach, and what they leave alone."""

import json

import pytest

from srl_decoder import Argument, Labeller, Record
from srl_decoder.events.conventions import follow, traits_of
from srl_decoder.japanese.analysis import analyse
from srl_decoder.training.rules import Checked, learn
from support import write_lines

TOOLS = "箸で/食べる 包丁で/切る 鉛筆で/書く はさみで/切る スプーンで/混ぜる 筆で/描く".split()
TOOLS += "タオルで/拭く 鍵で/開ける 石鹸で/洗う 針で/縫う 鍋で/煮る カメラで/撮る".split()
DEADLINES = "金曜日までに/出す 明日までに/送る 月末までに/払う 十時までに/戻る".split()
DEADLINES += "来週までに/決める 今週中に/直す 今月中に/終える 三日以内に/返す".split()


def parsed(example, role):
    """An example is an argument and its predicate, with a stroke between."""
    phrase, verb = example.split("/")
    argument = Argument(0, len(phrase), role)
    record = Record(phrase + verb, None, (argument,), normal_form=verb, voice="active")
    return record, analyse(record.text).words


def cases(examples, found="OBL", right=None):
    pairs = (parsed(example, found) for example in examples)
    return [Checked(traits_of(r.arguments[0], r, w), right or found, r.text) for r, w in pairs]


def roles(corrections, examples, found="OBL", general=()):
    rules = learn(corrections, general, {"SBJ", "OB1", "OBL", "LOC"})
    return [follow([rules], parsed(one, found)[0]).arguments[0].role for one in examples.split()]


def test_an_instrument_is_no_origin_place_person_cause_or_time():
    tools = cases(TOOLS, right="INS")
    assert roles(tools, "ナイフで/削る 定規で/測る") == ["INS"] * 2
    others = "東京から/来る 公園で/遊ぶ 大阪で/働く 家族で/行く 風邪で/休む 三日で/治る 壁に/貼る"
    others += " 図書館で/読む 食堂で/食べる 廊下で/転ぶ 工場で/働く プールで/泳ぐ"
    assert set(roles(tools, others)) == {"OBL"}


def test_a_deadline_is_no_destination_and_no_other_time():
    deadlines = cases(DEADLINES, right="DUE")
    assert set(roles(deadlines, "今日までに/書く 本日中に/書く 三日以内に/書く")) == {"DUE"}
    assert set(roles(deadlines, "宿に/着く 三時に/起きる 朝まで/寝る 壁に/貼る")) == {"OBL"}


def test_what_all_the_corrections_share_stays_in_the_rule():
    cut = cases([f"{tool.split('/')[0]}/切る" for tool in TOOLS], right="INS")
    assert roles(cut, "ナイフで/切る ナイフで/削る") == ["INS", "OBL"]


def test_what_was_left_alone_is_an_exception_and_one_odd_place_widens_nothing():
    tools = cases([*TOOLS, "風呂で/温める"], right="INS") + cases(["無料で/配る"])
    found = roles(tools, "無料で/遊ぶ 風呂で/温める 公園で/遊ぶ", general=cases(["駅で/待つ"]))
    assert found == ["OBL", "INS", "OBL"]


def test_mended_mistakes_do_not_spread_to_general_text():
    mistakes = "本は/読む 魚は/食べる 薬は/飲む 窓は/閉める 皿は/洗う".split()
    general = cases("空は/青い 雨は/降る 花は/咲く".split(), "SBJ")
    found = roles(cases(mistakes, "SBJ", "OB1"), "本は/読む 本は/高い 風は/吹く", "SBJ", general)
    assert found == ["OB1", "SBJ", "SBJ"]


def test_a_place_may_get_the_taggers_own_role_for_places():
    places = cases("駅で/待つ 家で/寝る 店で/買う 学校で/習う".split(), right="LOC")
    general = cases(["海で/泳ぐ", "山で/迷う", *TOOLS])
    assert roles(places, "公園で/遊ぶ 箸で/食べる", general=general) == ["LOC", "OBL"]


def test_no_rule_holds_a_name_or_a_number_of_one_sentence():
    once = cases(["田中に/渡す", "4921に/かける", "ズヴォルグに/送る"], right="GOAL")
    assert learn(once, [], {"OBL"}) == []


@pytest.mark.slow
def test_the_shipped_labeller_learns_instruments_from_twelve_sentences(srl, tmp_path):
    labeller = Labeller.load(int8=False, omitted=False)
    texts = [f"母は{tool.replace('/', '')}。" for tool in TOOLS]
    records = [record.to_json() for own in labeller(texts) for record in own]
    for argument in (one for record in records for one in record["arguments"]):
        argument["role"] = "INS" if argument["particle"] == "で" else argument["role"]
    srl("adapt", write_lines(tmp_path / "a.jsonl", records), "--output", tmp_path / "new")
    texts = ["父は東京から来た。", "子供が公園で遊んだ。", "姉はナイフで紙を切った。"]
    before, after = (
        json.dumps([[row["role"] for row in one.table([text])] for text in texts])
        for one in (labeller, Labeller.load(tmp_path / "new", int8=False, omitted=False))
    )
    assert after.replace("INS", "OBL") == before
    assert ["INS" in roles for roles in json.loads(after)] == [False, False, True]

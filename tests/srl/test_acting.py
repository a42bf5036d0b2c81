"""Topics, statements, requests, deadlines, links and speakers, with the labeller that ships."""

import csv
import io
import json

import pytest

from rolemask_common.modeling.segmenter import segmenter
from srl_decoder import Labeller, read_records
from srl_decoder.japanese.conjugation import conjugated

CASES = """
バスタオルはありませんでした。 topic=バスタオル statement=ない
バスタオルがない。 topic=バスタオル statement=ない
お部屋がとても暗かったです。 topic=部屋 statement=暗い
夕食は会席料理でした。 topic=夕食 statement=会席料理
ドライヤーが使えなかった。 topic=ドライヤー statement=使えない
説明が分かりやすかった。 statement=分かりやすい
浴室が掃除されていなかった。 topic=浴室 statement=掃除されない
コンセントが1つしかない。 statement=1つしかない
スタッフの方が親切でした。 subject_entity=スタッフ
田中部長が風呂とトイレを調べた。 subject_entity=田中 object_entity=風呂,トイレ
森さん(26歳)が「きく8号」を見た。 subject_entity=森 object_entity=きく8号
グライスが勝った。 subject_entity=グライス
廊下は寒いと思います。 normal_form=思う statement= topic=
日程のご調整をお願いいたします。 normal_form=調整する object=日程 modality=request subject=(reader)
早めの返信希望。 normal_form=返信する modality=request
印鑑持参のこと。 normal_form=持参する modality=request
窓を開けられないでしょうか。 modality=request negated=False subject=(reader)
では、田中さん、話してください。 subject=田中さん subject_entity=田中
結果はまた連絡してもらえますか。 subject=(reader) object=結果
在庫を見てみましょうか。 subject=(writer)
毎朝走るようにしています。 normal_form=走る modality=
少し考えさせてください。 modality=request subject=(writer)
加湿器が欲しかったです。 modality=wish topic=加湿器
枕が選べると嬉しい。 topic=枕 statement=選べる link=
写真を送ります。 modality=intention subject=(writer)
毎朝新聞を配ります。 modality=
5月9日（金）までに原稿を出すこと。 deadline=5月9日（金）までに modality=request
客が来るまでに机を拭いてください。 normal_form=拭く deadline=客が来るまでに
月末までに直した案を送ります。 normal_form=送る deadline=月末までに
三日以内に返信します。 deadline=三日以内に time=三日以内
移動中に本を読んだ。 deadline=
佐藤：請求書を送ります。 object=請求書
うるさくて眠れなかった。 event=1 link=cause linked_to=2
晴れた。安いので、空きがあれば泊まる。 normal_form=安い link=cause linked_to=4
眠るために薬を飲んだ。 normal_form=眠る link=purpose linked_to=2
高いのに狭い。 normal_form=高い link=concession subject=
市長は「駅を直し、橋を作る」と述べた。 normal_form=直す link=quotation linked_to=3
"""
TALK = """talk,who,text
a,森,新しい見積書ができました。
b,岸,明日は雨です。
a,林,金曜までに送ってください。
a,森,はい、私が送ります。
b,谷,傘を持ってきてください。
b,原,用意します。
"""


@pytest.fixture(scope="module")
def labeller():
    return Labeller.load()


def rows_of(output):
    return list(csv.DictReader(io.StringIO(output)))


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES.strip().splitlines())
def test_each_kind(labeller, case):
    text, *cells = case.split()
    wanted = dict(cell.split("=") for cell in cells)
    found = [
        {name: "" if row[name] is None else str(row[name]).replace(" ", "") for name in wanted}
        for row in labeller.events([text])
    ]
    assert wanted in found


@pytest.mark.parametrize(
    "verb",
    "書く 泳ぐ 話す 待つ 死ぬ 遊ぶ 読む 買う 帰る 切る 入る 食べる 着る 起きる 見る 寝る".split(),
)
def test_the_dictionary_reads_a_conjugated_verb_as_that_verb(verb):
    (plain,) = segmenter()(verb)
    for form, ending in (("stem", "ます"), ("denied", ""), ("passive", "")):
        stem, auxiliary = segmenter()(conjugated(verb, form) + ending)
        assert (stem.lemma, auxiliary.pos) == (plain.lemma, "助動詞")


@pytest.mark.slow
def test_turns_name_their_people_and_reach_back_within_their_conversation(srl, tmp_path):
    (file := tmp_path / "talk.csv").write_text(TALK, encoding="utf-8")
    command = ["label", file, "--speaker-column", "who", "--conversation-column", "talk"]
    rows = {row["line"]: row for row in rows_of(srl(*command, "--format", "csv"))}
    assert [rows[line]["subject_entity"] for line in "457"] == ["森", "森", "原"]
    assert rows["4"]["object_entity"] == "見積書"
    assert rows["6"]["subject"] == "(reader)"  # Three people speak there.
    (stored := tmp_path / "records.jsonl").write_text(srl(*command), encoding="utf-8")
    lines = map(json.loads, stored.read_text(encoding="utf-8").splitlines())
    assert [record.to_json() for record in read_records(stored)] == list(lines)
    tasks = rows_of(srl("summarise", *command[1:], "--format", "csv"))
    assert ("森", "見積書 送る", "金曜までに") in [
        (task["who"], task["statement"], task["deadline"]) for task in tasks
    ]


@pytest.mark.slow
def test_a_turn_is_read_alike_wherever_a_chunk_ends(srl, tmp_path, monkeypatch):
    (file := tmp_path / "talk.csv").write_text(TALK, encoding="utf-8")
    command = ["label", file, "--conversation-column", "talk", "--format", "csv"]
    whole = srl(*command)
    monkeypatch.setattr("srl_decoder.inference.labeller.CHUNK_CHARACTERS", 1)
    assert srl(*command) == whole


@pytest.mark.slow
def test_a_users_own_topic_keeps_its_name(srl, tmp_path):
    (file := tmp_path / "own.csv").write_text("text,topic\n風呂が狭い。,mine\n", encoding="utf-8")
    command = ["label", file, "--keep-columns", "topic"]
    (row,) = rows_of(srl(*command, "--format", "csv"))
    (stored := tmp_path / "records.jsonl").write_text(srl(*command), encoding="utf-8")
    again = json.loads(srl("label", stored, "--given-predicates"))
    for fields in (row, json.loads(stored.read_text(encoding="utf-8")), again):
        assert (fields["topic"], fields["topic (new)"]) == ("mine", "風呂")

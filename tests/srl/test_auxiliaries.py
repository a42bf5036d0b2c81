"""What grammar alone says of an event."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from grammar import events, events_by_start, readings
from support import INPUTS, read_lines

KINDS = """
替えてもらえますか。 替える request
ご確認ください 確認する request
お待ちください 待つ request
食べないでください 食べる not request
食べるな。 食べる not request
待って！ 待つ request
教えてくれませんか 教える request
教えてくれなかった 教える not past
送っていただきたいです 送る wish request
行かないでほしい 行く not wish
行けばよかった 行く past wish condition
行きましょう 行く intention
行く予定。 行く intention
行かなきゃ。 行く obligation
勉強しなければならなかった 勉強する past obligation
行かないわけにはいかない。 行く obligation
行くしかない 行く obligation
行っちゃだめ 行く not permission
行ってもいいですか 行く permission question
見れた 見る past ability
泊まれます 泊まる ability
利用できません 利用する not ability
利用することができなかった 利用する not past ability
朝食を食べられなかった。 食べる not past ability
弟に食べられた。 食べる passive past
先生が来られた。 来る past
利用させて頂きました。 利用する past
お送りいたします 送る
使いづらい 使う difficulty
分かりかねます 分かる not difficulty
降るかもしれません 降る guess
降りそうにない 降る not guess
学生だろう だ guess
学生でしょうか だ question
降るそうです 降る hearsay
値上げするという。 値上げする hearsay
雨が降ったら帰る。 降る condition; 帰る
窓を開けたら海が見えた。 開ける past; 見える past
清潔だとは言えない。 清潔 not
不味いわけじゃない。 不味い not
行ったことがない 行く not past
食べなくはない 食べる
分からへんかった 分かる not past
使えなくなった 使う not past ability
つまらなかった つまらない past
泳がされた 泳ぐ causative-passive past
謝らされた 謝る causative-passive past
動かされた 動かす passive past
騙された 騙す passive past
静かで快適だった 静か past; 快適 past
来て、冷たい茶を入れて、話した。 来る past; 冷たい; 入れる past; 話す past
寒くなってきた 寒くなる past
京都は日本の古都。 だ
部屋は最悪 最悪
出来ません できる not ability
できません できる not ability
きれいでした 綺麗 past
分る 分かる
感じた 感じる past
お読みになります 読む
ご利用になれます 利用する ability
お知らせください 知らせる request
到着されますか 到着する question
待っても来ない 待つ; 来る not
使って構いません 使う permission
遅れるおそれがある 遅れる guess; ある
逃げるよう呼びかけた 逃げる request; 呼びかける past
帰るわけがない。 帰る not
帰るはずなんてねえ。 帰る not guess
安いだけでなく、量も多い。 安い; 多い
泣かずにはいられなかった。 泣く past
笑わないではいられない。 笑う
行かなくてもいい。 行く not permission needless
行く必要はない。 行く not needless
広くも明るくもなかった。 広い not past; 明るい not past
学生でも先生でもない。 だ not; だ not
飲んだり食べたりしてはいけない。 飲む not permission; 食べる not permission
行ったり行かなかったりする。 行く; 行く not
また来たいとは思わない。 来る not wish; 思う not
こんなに狭いとは思わなかった。 狭い; 思う not past
父は酒を、母は茶を、姉は水を飲まなかった。 飲む not past; 飲む not past; 飲む not past
原因は電池らしい。 だ hearsay
おはようございます。すみません、遅れます。 遅れる
接客はイマイチ。 イマイチ
音が気にならない。 気になる not
"""


@pytest.mark.parametrize("line", KINDS.strip().split("\n"))
def test_each_kind_of_chain(line):
    text, expected = line.split(" ", 1)
    assert events(text) == expected


@pytest.mark.parametrize("text", ["東京タワー", "山田様", "姉の本"])
def test_a_title_is_no_statement(text):
    assert events(text) == ""


@given(
    st.sampled_from(["食べ", "調べ", "開け", "忘れ"]),
    st.sampled_from(["", "させ"]),
    st.sampled_from(["", "てい", "てしまっ", "始め"]),
    st.sampled_from([("る", 0, 0), ("た", 0, 1), ("ない", 1, 0), ("ませんでした", 1, 1)]),
    st.sampled_from([("", 0, ""), ("わけではない", 1, ""), ("かもしれない", 0, "guess")]),
)
def test_a_chain_says_what_its_parts_say(stem, causative, aspect, ending, outer):
    (end, denials, past), (last, more, modality) = ending, outer
    if aspect == "てしまっ":
        aspect, end, denials, past = "てしまっ", "た", 0, 1
    marks = [f"{stem}る", "not" * ((denials + more) % 2), "causative" * bool(causative)]
    expected = " ".join(filter(None, [*marks, "past" * past, modality]))
    assert events(f"それを{stem}{causative}{aspect}{end}{last}。") == expected


@pytest.mark.parametrize(
    "case", read_lines(INPUTS / "as-people-write.jsonl"), ids=lambda c: c["text"]
)
def test_text_as_people_write_it(case):
    sentences, found = readings(case["text"]), dict(events_by_start(case["text"]))
    assert len(sentences) == case.get("sentences", 1)
    for wanted in case["expect"]:
        own = found.get(wanted["start"]) or found[wanted["or_start"]]
        assert {k: own[k] for k in wanted if k in own} == {k: wanted[k] for k in wanted if k in own}

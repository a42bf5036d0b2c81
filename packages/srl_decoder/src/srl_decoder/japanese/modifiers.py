"""Modifiers' roles by rule. The thesaurus has too few of them to learn from."""

import re

from srl_decoder.japanese.phrases import Phrase

_AFTER_CLAUSES = {
    "ば|なら|たら|と$|ては": "CND",
    "てから|でから|まで": "TMP",
    "から|ので|で$": "CAU",
    "ながら|つつ": "MNR",
    "が$|け[れど]|し$|ても|でも|のに|ものの|たり|て|とも": "ADV",
    "に$": "PRP",
}
_BY_FUNCTION = {"TMP": "TMP", "LOC": "LOC", "MSR": "EXT"}


def modifier(function: str, text: str, phrase: Phrase, case: str) -> str | None:
    """A modifier's role without its ArgM, or None for what may be a numbered argument."""
    word, noun, particle = phrase.word, phrase.last, phrase.particle or ""
    if function == "TMP" and noun.has("PLACE") and not noun.has("TIME"):
        return "LOC"
    if function not in ("ADV", "OBL"):
        return _BY_FUNCTION.get(function)
    if word.has("為"):
        aims = particle or text[: word.start].endswith(tuple("るうくぐすつぶむ"))
        return "PRP" if aims else "CAU"
    if word.has("場合", "限り") or text.startswith(("たら", "だら", "なら"), word.end):
        return "CND"
    if word.has("#動詞", "#形容詞", "#助動詞") and function == "OBL":
        return next((role for end, role in _AFTER_CLAUSES.items() if re.match(end, particle)), None)
    is_in_space = noun.has("PLACE") and case == "で"
    if noun.has("TIME", "TIME_ADVERB") and not is_in_space and case != "を":
        return "TMP"
    if function == "ADV":
        is_manner = word.has("#形容詞", "#形状詞") or particle == "と"
        return "EXT" if word.has("DEGREE") else "MNR" if is_manner else "ADV"
    if word.has("MANNER") or particle in ("ほど", "くらい", "ぐらい"):
        return "MNR" if word.has("MANNER") else "EXT"
    if case not in ("で", "におい", "によ"):
        return None
    if word.has("CAUSE", "DOMAIN"):
        return "CAU" if word.has("CAUSE") else "SCP"
    return "LOC" if case == "におい" or is_in_space else "MNS"

"""Each row of the Japanese tables fits its example, and not its counter-example."""

import re
from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rolemask_common.modeling.segmenter import segmenter
from srl_decoder.japanese.analysis import analyse, apply_readings
from srl_decoder.japanese.chains import MARKS, steps, with_endings
from srl_decoder.japanese.patterns import Pattern
from srl_decoder.japanese.reading import read_text
from srl_decoder.japanese.tables import rules


def marked(example):
    """The text, and the offset of the word in brackets."""
    return re.sub(r"[\[\]]", "", example), example.index("[")


def number_at(words, offset):
    return next(number for number, word in enumerate(words) if word.end > offset)


def in_the_lexicon(rule, text, offset):
    words = segmenter()(text)
    return rule.pattern.end(apply_readings(words, []), 1 + number_at(words, offset))


def as_a_reading(rule, text, offset):
    words, earlier = segmenter()(text), rules("readings")[: rules("readings").index(rule)]
    return rule.pattern.end(apply_readings(words, earlier), 1 + number_at(words, offset))


def as_a_shorthand(rule, text, offset):
    words = analyse(text).words
    return rule.pattern.end([tags for tags, _ in with_endings(words, number_at(words, offset))], 0)


def as_a_construction(rule, text, offset):
    (reading,) = read_text(text, segmenter(), completes=False)
    words = reading.analysis.words
    return any(used is rule for used, _ in steps(words, number_at(words, offset)))


FITS = {
    "lexicon": in_the_lexicon,
    "readings": as_a_reading,
    "shorthands": as_a_shorthand,
    "constructions": as_a_construction,
}


@pytest.mark.parametrize(
    ("table", "rule"),
    [pytest.param(t, rule, id=f"{t} {rule.example}") for t in FITS for rule in rules(t)],
)
def test_a_row_fits_its_example_alone(table, rule):
    assert FITS[table](rule, *marked(rule.example))
    assert not FITS[table](rule, *marked(rule.counter_example))


def test_every_tag_that_a_row_names_is_given_somewhere():
    given = {tag for table in FITS for rule in rules(table) for tag in rule.says}
    given |= {"EDGE", "CAN", "SHORT_CAUSATIVE", "KATAKANA", "LETTERS", "LONG", "ORGANISATION"}
    for rule in (rule for table in FITS for rule in rules(table)):
        assert set(re.findall(r"(?<![\w-])\$?[A-Z][A-Z_]+", rule.written)) <= given, rule
    assert {mark for rule in rules("constructions") for mark in rule.says} <= {*MARKS, "not"}


PATTERNS = st.recursive(
    st.sampled_from(["a", "b", "a,b", "~a", "."]),
    lambda part: (
        st.builds("{} {}".format, part, part)
        | st.builds("({} | {})".format, part, part)
        | st.builds("({}){}".format, part, st.sampled_from(["?", "{2}"]))
        | st.builds("({} {})".format, st.sampled_from(["?=", "?!"]), part)
    ),
    max_leaves=6,
)


@given(PATTERNS)
def test_a_pattern_can_end_wherever_its_regular_expression_can(written):
    plain = written.replace("a,b", "[ab]").replace("~a", "[^a]").replace("{2}", "{0,2}")
    for left in range(4):
        pattern = Pattern.of(f"({written}) (?= {'. ' * left} (?! .))")
        for text in map("".join, product("abc", repeat=3)):
            found = re.match(f"(?:{plain.replace(' ', '')})(?=.{{{left}}}$)", text)
            assert pattern.end([{letter, "."} for letter in text], 0) == (found and found.end())
            assert not found or not any(need.isdisjoint(f"{text}.") for need in pattern.needs)

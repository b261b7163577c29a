"""Policies, and their expressions against a plain evaluator that takes one row at a time."""

import contextlib
import math
import operator

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from unseen import InputError, Shift
from unseen.expression import MAX_LENGTH, Expression
from unseen.policy import parse_policy

STATES = pd.DataFrame(
    {
        "sbp": [90, 120, np.nan, 95],
        "heart rate": [100.0, 60, 80, -3],
        "µg": [0.0, 1, 2, 3],
        "ward": pd.Categorical(["icu", "day", "icu", None]),
    }
)
SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=150)


def chances(spec, labels=(0, 1), **options):
    return parse_policy("p", spec).probabilities(STATES, labels, **options)


@pytest.mark.parametrize(
    ("spec", "treated"),
    [
        (1, [1, 1, 1, 1]),
        ([0.2, 0.8], [0.8] * 4),
        ({1: 0.8, 0: 0.2}, [0.8] * 4),
        ("sbp < 100 and `heart rate` >= 90", [1, 0, 0, 0]),
        ("92 < sbp <= 120", [0, 1, 0, 1]),
        ("missing(sbp) or ward == 'day'", [0, 1, 1, 0]),
        ("ward not in ['icu']", [0, 1, 0, 0]),
        ("µg > 1", [0, 0, 1, 1]),
        (lambda states: states["sbp"] < 100, [1, 0, 0, 1]),
        (lambda states: states["µg"] / 4, [0, 0.25, 0.5, 0.75]),
    ],
)
def test_each_kind_of_policy(spec, treated):
    np.testing.assert_allclose(chances(spec), np.column_stack([1 - np.array(treated), treated]))


def test_named_actions_dose_levels_and_types():
    assert chances("placebo", ("drug", "placebo"), ordered=False)[:, 1].all()
    named = chances("'drug' if sbp < 100 else 'placebo'", ("drug", "placebo"), ordered=False)
    assert named[:, 0].tolist() == [1, 0, 0, 1]
    assert chances("20 if sbp < 92 else 0", (0, 10, 20)).argmax(axis=1).tolist() == [2, 0, 0, 0]
    assert [chances("type == 1", latent_type=kind)[0, 1] for kind in (0, 1)] == [0, 1]


@pytest.mark.parametrize("spec", [1, "sbp < 100", [0.2, 0.8]])
def test_the_alphabet_does_not_decide_which_action_is_the_treatment(spec):
    with pytest.raises(InputError, match="have no order"):
        chances(spec, ("drug", "placebo"), ordered=False)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("spb < 100", "'spb'.*'sbp'"),
        ("ward == 'ICU'", "never holds 'ICU'.*'icu'"),
        ("ward > 3", "mixes text and numbers"),
        ("type == 1", "no types are fitted"),
        (2, "never recorded"),
        ([0.5, 0.6], "sum to 1"),
        ([0.2, 0.3, 0.5], "2 probabilities"),
        ([[0.2], [0.3, 0.5]], "2 probabilities"),
        (lambda states: [1, 0], "2 actions for 4 states"),
        ("1 + " * MAX_LENGTH, "the limit is"),
        ("-" * 500 + "1", "nested"),
    ],
)
def test_a_bad_policy_is_named(spec, message):
    with pytest.raises(InputError, match=f"Policy 'p': .*{message}"):
        chances(spec)


@pytest.mark.parametrize(
    "text",
    ["print(1)", "sbp.real", "sbp[0]", "lambda: 1", "[x for x in sbp]", "9 ** 9", "f'{sbp}'", "(x := 1)", ""],
)
def test_only_the_allow_list_is_parsed(text):
    with pytest.raises(InputError):
        Expression(text)


def combine(template, function, *parts):
    """A strategy for (text, function of one row) pairs."""
    return st.tuples(*parts).map(
        lambda drawn: (
            template.format(*(text for text, _ in drawn)),
            lambda row: function(*(value(row) for _, value in drawn)),
        )
    )


def unless_missing(function, otherwise):
    return lambda a, b: otherwise if math.isnan(a) or math.isnan(b) else function(a, b)


NUMBERS = st.recursive(
    st.sampled_from(["sbp", "heart rate"]).map(lambda name: (f"`{name}`", operator.itemgetter(name)))
    | st.integers(-5, 130).map(lambda number: (f"({number})", lambda row: number)),
    lambda inner: st.one_of(
        combine("({} + {})", operator.add, inner, inner),
        combine("({} - {})", operator.sub, inner, inner),
        combine("({} * {})", operator.mul, inner, inner),
        combine("({} / 4)", lambda a: a / 4, inner),
        combine("abs({})", abs, inner),
        combine("min({}, {})", unless_missing(min, math.nan), inner, inner),
    ),
    max_leaves=4,
)
SIGNS = {"<": operator.lt, ">=": operator.ge, "==": operator.eq, "!=": operator.ne}
CONDITIONS = st.recursive(
    st.one_of(
        *(combine(f"{{}} {s} {{}}", unless_missing(f, False), NUMBERS, NUMBERS) for s, f in SIGNS.items()),
        combine("missing({})", math.isnan, NUMBERS),
    ),
    lambda inner: st.one_of(
        combine("({} and {})", operator.and_, inner, inner),
        combine("({} or {})", operator.or_, inner, inner),
        combine("(not {})", operator.not_, inner),
        combine("({} if {} else {})", lambda a, test, b: a if test else b, inner, inner, inner),
    ),
    max_leaves=4,
)


@SEEDED
@given(CONDITIONS)
def test_random_rules_agree_with_the_plain_evaluator(rule):
    text, plain = rule
    assert chances(text)[:, 1].tolist() == [plain(row) for row in STATES.to_dict("records")]


WORDS = [
    "sbp",
    "ward",
    "`",
    "'",
    "'icu'",
    "1",
    "1e999",
    "9" * 400,
    "(",
    ")",
    "[",
    "]",
    ",",
    "-",
    "/",
    "<",
    "==",
]
WORDS += [" in ", " not ", " and ", " if ", " else ", "min", "missing", "\n", "\0", "#", "\\", "True", "None"]


@pytest.mark.filterwarnings("ignore:invalid")
@settings(SEEDED, max_examples=600)
@given(st.lists(st.sampled_from(WORDS), max_size=7).map("".join) | st.text(max_size=12))
def test_any_text_gives_probabilities_or_a_message(text):
    with contextlib.suppress(InputError):
        assert (chances(text).sum(axis=1) == 1).all()


@pytest.mark.parametrize(
    ("spec", "labels", "words"),
    [
        (1, ("placebo", "drug"), "Always “drug”."),
        (True, (5, 10), "Always “10”."),
        ("x > 1", (5, 10), "By the rule x > 1, where true means “10”, false means “5”."),
        ("x > 1", ("no", "low", "high"), "By the rule x > 1, where true means “low”, false means “no”."),
        (
            "2 if x else 0",
            ("no", "low", "high"),
            "By the rule 2 if x else 0, where 2 means “high”, 0 means “no”.",
        ),
        ("x", ("no", "yes"), "By the rule x, where 0 means “no”, 1 means “yes”."),
        ("'b' if x else 'a'", ("a", "b"), "By the rule 'b' if x else 'a'."),
        ([0.2, 0.8], ("a", "b"), "At random: “a” with probability 0.2 and “b” with probability 0.8."),
    ],
)
def test_a_policy_in_words_names_the_action_behind_each_value(spec, labels, words):
    assert parse_policy("mine", spec).in_words(labels) == words


USUAL = np.array([[0.5, 0.5], [0.9, 0.1], [1, 0], [0, 1]])


def test_a_shift_multiplies_the_odds_and_keeps_what_is_certain():
    np.testing.assert_allclose(chances(Shift(odds=3), usual=USUAL)[:, 1], [0.75, 0.25, 0, 1])
    np.testing.assert_allclose(chances({"shift": {"odds": 1.0}}, usual=USUAL), USUAL)
    three = chances(Shift(odds=2), (0, 1, 2), usual=np.tile([0.5, 0.2, 0.3], (4, 1)))
    np.testing.assert_allclose(three[0], np.array([0.5, 0.4, 0.6]) / 1.5)


@pytest.mark.parametrize("odds", [0, -1, math.inf, math.nan, True, "3"])
def test_odds_are_a_positive_number(odds):
    with pytest.raises(InputError, match="positive number"):
        Shift(odds=odds)


@pytest.mark.parametrize(
    ("rule", "labels", "treated"),
    [
        ("1 if sbp > 100 else usual", (0, 1), [0.5, 1, 0, 1]),
        ("usual if sbp < 92 else 'no'", ("no", "yes"), [0.5, 0, 0, 0]),
        ("usual", ("no", "yes"), USUAL[:, 1]),
    ],
)
def test_a_rule_may_leave_the_choice_to_usual_care(rule, labels, treated):
    np.testing.assert_allclose(chances(rule, labels, usual=USUAL)[:, 1], treated)


def test_a_rule_reads_the_step_and_a_column_named_usual_wins():
    states = STATES.assign(step=[0.0, 1, 2, 3], usual=[1.0, 0, 0, 1])
    assert parse_policy("p", "step >= 2").probabilities(states, (0, 1))[:, 1].tolist() == [0, 0, 1, 1]
    assert parse_policy("p", "1 - usual").probabilities(states, (0, 1))[:, 1].tolist() == [0, 1, 1, 0]


@pytest.mark.parametrize(
    ("spec", "options", "message"),
    [
        ("1 - usual", {"usual": USUAL}, "can only be a rule's value"),
        ("usual", {}, "chances are not known"),
        ("step > 1", {}, "Set a horizon"),
        (Shift(odds=2), {"labels": ("a", "b"), "ordered": False, "usual": USUAL}, "have no order"),
    ],
)
def test_usual_care_and_the_step_are_refused_where_they_mean_nothing(spec, options, message):
    with pytest.raises(InputError, match=message):
        chances(spec, **options)

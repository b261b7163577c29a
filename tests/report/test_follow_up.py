"""Counts of events and losses: right, and never those of a small group."""

import numpy as np
import pandas as pd

from unseen.disclosure import EXACT, SHARED, Units
from unseen.report.follow_up import FollowUp


def follow_up(events, ends, lost, completed, rule=SHARED, each=1, subjects=(), **kind):
    table = pd.DataFrame({"events": events, "ends": ends, "lost": lost})
    table["episodes"] = table.sum(axis=1)[::-1].cumsum() + completed
    episodes = Units([each] * (table["episodes"].iloc[0] // each))
    return FollowUp.of(table, rule, episodes, dict(subjects), **{"is_risk": True, "is_timed": True} | kind)


def test_counts_are_right():
    found = follow_up([20, 30, 40], 0, [15, 0, 12], 100, EXACT)
    assert found.totals == {"events": 90, "ends": 0, "lost": 27, "completed": 100}
    assert found.under_observation == {0: 217, 1: 182, 2: 152, 3: 100}
    assert found.periods[["episodes", "events", "lost"]].to_numpy().tolist() == [
        [217, 20, 15],
        [182, 30, 0],
        [152, 40, 12],
    ]


def test_steps_with_few_events_are_put_together():
    found = follow_up([4, 9, 12, 3], 0, 0, 100)
    assert found.periods[["start", "stop", "events"]].to_numpy().tolist() == [[0, 2, 10], [2, 4, 20]]


def test_a_few_are_not_hidden_among_the_events_which_usual_care_gives():
    found = follow_up([200, 300], 0, [3, 0], 60)
    assert found.totals == {"events": 500, "ends": 0, "lost": None, "completed": None}
    assert found.under_observation == {0: 560}


def test_the_events_of_a_few_subjects_trials_are_withheld():
    assert follow_up([20, 30], 0, 0, 950, each=5).totals["events"] is None
    assert follow_up([20, 30], 0, 0, 950, each=5, subjects={"events": 11}).totals["events"] == 50


def test_with_an_outcome_an_early_end_is_a_known_outcome():
    found = follow_up([0, 0], [20, 30], [5, 10], 100, EXACT, is_risk=False, is_timed=False)
    assert found.totals == {"lost": 15, "completed": 150}


def test_events_count_as_ends_where_the_value_is_no_risk():
    assert follow_up([20, 30], [5, 5], 0, 100, is_risk=False).totals == {
        "ends": 60,
        "lost": 0,
        "completed": 100,
    }


def test_nothing_that_is_shown_depends_on_how_few_ended_or_when():
    """The subjects and the events stay the same, so a reader who knows both learns no more."""
    rng = np.random.default_rng(0)
    for _ in range(20):
        n_steps, rest = rng.integers(1, 9), rng.choice([30, 95, 400])
        events, lost = (
            rng.poisson(rng.choice([12, 40]), n_steps) + 11,
            rng.choice([0, 11]) * np.ones(n_steps, int),
        )
        shown = set()
        for few in range(1, 11):
            found = follow_up(
                events, rng.multinomial(few, [1 / n_steps] * n_steps), lost, rest + lost.sum() - few
            )
            shown.add(str([found.totals, found.under_observation, found.periods.to_dict()]))
        assert len(shown) == 1

"""Counts of events and losses: right, and never those of a small group."""

from itertools import combinations

import numpy as np
import pandas as pd

from unseen.report.follow_up import FollowUp

LEAST = 11


def follow_up(events, ends, lost, completed, **kind):
    table = pd.DataFrame({"events": events, "ends": ends, "lost": lost})
    table["episodes"] = table.sum(axis=1)[::-1].cumsum() + completed
    return FollowUp.of(table, LEAST, **{"is_risk": True, "is_timed": True} | kind)


def test_large_counts_are_shown_as_they_are():
    found = follow_up([20, 30, 40], 0, [15, 0, 12], 100)
    assert found.totals == {"events": 90, "ends": 0, "lost": 27, "completed": 100}
    assert found.under_observation == {0: 217, 1: 182, 2: 152, 3: 100}
    assert found.periods[["episodes", "events", "lost"]].to_numpy().tolist() == [
        [217, 20, 15],
        [182, 30, 0],
        [152, 40, 12],
    ]


def test_steps_with_few_events_are_put_together():
    found = follow_up([4, 9, 12, 3], 0, 0, 100)
    assert found.under_observation == {0: 128, 2: 115, 4: 100}
    assert found.periods["events"].tolist() == [13, 15]


def test_a_small_total_takes_the_next_smallest_with_it():
    found = follow_up([20, 30], 0, [3, 0], 100)
    assert found.totals == {"events": None, "ends": 0, "lost": None, "completed": 100}
    assert found.periods.empty


def test_with_an_outcome_an_early_end_is_a_known_outcome():
    found = follow_up([0, 0], [20, 30], [5, 10], 100, is_risk=False, is_timed=False)
    assert found.totals == {"lost": 15, "completed": 150}


def test_events_count_as_ends_where_the_value_is_no_risk():
    assert follow_up([20, 30], [5, 5], 0, 100, is_risk=False).totals == {
        "ends": 60,
        "lost": 0,
        "completed": 100,
    }


def test_no_small_count_can_be_worked_out_from_what_is_shown():
    """Each shown number is a sum of cells. No small total or run of steps may follow from them."""
    rng, withheld = np.random.default_rng(0), 0
    for _ in range(60):
        n_steps = rng.integers(1, 9)
        cells = rng.poisson(rng.choice([0, 0.7, 3, 15], 3), (n_steps, 3))
        found = follow_up(*cells.T, rng.choice([0, 4, 60]))
        counts, ways = found.leaving.to_numpy(), list(found.leaving)
        if counts.sum() < LEAST:
            continue

        def part(start, stop, way=None, counts=counts, ways=ways):
            mask = np.zeros(counts.shape)
            mask[start:stop, slice(None) if way is None else ways.index(way)] = 1
            return (mask * (counts > 0)).ravel()  # as if the reader knew which cells are empty

        shown = [part(0, None, way) for way, total in found.totals.items() if total is not None]
        shown += [part(step, None) for step in found.under_observation]
        for row in found.periods.to_dict("records"):
            shown += [part(row["start"], row["stop"], way) for way in ways[:3]]
        withheld += None in found.totals.values()
        runs = combinations(range(n_steps + 2), 2)
        wanted = np.array([part(*run, way) for run in runs for way in (None, *ways)])
        sizes = wanted @ counts.ravel()
        small = wanted[(sizes > 0) & (sizes < LEAST)]
        unexplained = small - small @ np.linalg.pinv(shown) @ shown
        assert (abs(unexplained).max(axis=1, initial=0) > 1e-6).all(), found.leaving
    assert withheld > 10

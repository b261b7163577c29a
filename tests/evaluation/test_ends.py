"""Logs whose episodes end: lost steps, possible values, and overlap where treatment stays on."""

import numpy as np
import pandas as pd
import pytest

import unseen

pytestmark = pytest.mark.filterwarnings("ignore:Rows left out")


def run(log, **options):
    return unseen.evaluate(log, {"always": 1, "never": 0}, 0.9, n_folds=2, **options)


def mortal(seed=0, n=1_500):
    """Every step earns 1 and is the last with chance 0.1, so any policy is worth 1 / (1 − 0.81)."""
    rng, rows = np.random.default_rng(seed), np.arange(8 * n)
    frame = pd.DataFrame(
        {"id": rows // 8, "t": rows % 8, "x": rng.normal(size=8 * n), "chance": rng.random(8 * n)}
    )
    frame = frame.assign(
        a=rng.integers(2, size=8 * n), r=rng.normal(1, 0.3, 8 * n), end=rng.random(8 * n) < 0.1
    )
    return frame[frame.groupby("id")["end"].cumsum() == frame["end"]]


@pytest.mark.parametrize(("lost", "verdict"), [(0.0, "supported"), (0.5, "weak")])
def test_survivors_last_rows_and_deaths_without_an_action_are_weighted_for(lost, verdict):
    frame = mortal(n=8_000)
    frame = frame[frame["t"] <= 2 + frame["id"] % 6]  # follow-up stops at any step
    frame = frame.assign(a=frame["a"].mask(frame["end"] & (frame["chance"] < lost)))
    log = unseen.Transitions.from_frame(frame, "id", "t", ["x"], "a", "r", terminal="end", actions=[0, 1])
    result = run(log, record="exact")
    usual, row = result.usual_care.iloc[0], result.estimates.iloc[0]
    assert usual["value"] == pytest.approx(1 / 0.19, abs=3 * usual["se"]) and usual["se"] < 0.06
    assert row["value"] == pytest.approx(1 / 0.19, abs=3 * row["se"]) and row["verdict"] == verdict
    assert any("inverse probability weights" in note for note in result.notes)


def test_deaths_on_the_last_day_of_follow_up_do_not_make_that_day_fatal():
    frame = mortal(n=4_000).query("t < 5").assign(day=lambda f: f["t"])
    log = unseen.Transitions.from_frame(frame, "id", "t", ["x", "day"], "a", "r", terminal="end")
    result = run(log, record="exact")
    row = result.estimates.iloc[0]
    assert row["value"] == pytest.approx(1 / 0.19, abs=3 * row["se"])
    assert row["check_id"] == "overlap.unsupported" and any("weigh nothing" in note for note in result.notes)


def test_last_rows_without_a_reward_are_named_as_unfinished():
    frame = mortal(n=200).query("t <= 2 + id % 6")
    last = ~frame.duplicated("id", keep="last") & ~frame["end"]
    log = unseen.Transitions.from_frame(
        frame.assign(r=frame["r"].mask(last)), "id", "t", ["x"], "a", "r", terminal="end"
    )
    assert any(note.startswith("Some last rows") for note in run(log, record="exact").notes)


def test_a_log_whose_only_complete_steps_are_the_last_is_refused():
    frame = mortal()
    log = unseen.Transitions.from_frame(
        frame.assign(r=frame["r"].where(frame["end"])), "id", "t", ["x"], "a", "r", terminal="end"
    )
    with pytest.raises(unseen.InputError, match="give 0 for the earlier steps"):
        run(log, record="exact")


def test_a_chance_of_death_stays_possible_in_a_trial_whose_arm_is_no_part_of_the_state():
    frame = mortal(n=300)
    frame = frame.assign(a=frame["id"] % 3 % 2, age=np.sin(frame["id"]), r=frame["end"] * 1.0)
    log = unseen.Transitions.from_frame(frame, "id", "t", ["x", "age"], "a", "r", terminal="end")
    rows = pd.concat(
        unseen.evaluate(log, {"placebo": 0}, record="exact", seed=s, n_repeats=1).estimates for s in range(3)
    )
    assert rows["value"].to_numpy() == pytest.approx(0.1 / 0.19, abs=3 * rows["se"].max())
    assert np.ptp(rows["value"]) < rows["se"].min() and rows["upper"].max() < 1


@pytest.mark.parametrize(
    ("start", "policy", "verdict"), [(0.1, 0, "supported"), (0.0, [0.5, 0.5], "violated")]
)
def test_overlap_is_judged_where_the_policy_goes(start, policy, verdict):
    """Treatment, once started, stays on. Never starting is common, and switching back is unknown."""
    frame = mortal(n=400)
    begun = np.where(frame["t"] == 0, frame["chance"] < 0.4, frame["chance"] < start)
    frame = frame.assign(a=pd.Series(begun * 1, frame.index).groupby(frame["id"]).cummax())
    frame = frame.assign(on=frame.groupby("id")["a"].shift(fill_value=-1))
    log = unseen.Transitions.from_frame(frame, "id", "t", ["x", "on"], "a", "r", terminal="end")
    checks = unseen.evaluate(log, {"p": policy}, record="exact").diagnostics.set_index("id")
    assert checks.loc["overlap.unsupported", "status"] == verdict

"""Survival tables as other tools write them: each gives the right risks, or a refusal with its remedy."""

import io

import numpy as np
import pandas as pd
import pytest

from unseen import InputError, Transitions, evaluate
from unseen.cli import follow_up_summary
from unseen.evaluation.followed import follow
from unseen.transitions.endings import AFTER_THE_END
from unseen.transitions.entry import LATE_ENTRY
from unseen.transitions.follow_up import AFTER_A_GAP

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
K = 6
ROLES = {"subject": "id", "time": "start", "state": ["x"], "action": "arm", "previous_action": True}
SPELLS = {"period": 1, "follow_up_end": "stop", "status": "code", "event": 1, "competing": 2}
ONE_ROW = SPELLS | {"time": None}


def cohort(seed=0, n=400):
    """A row each. ``code`` is 1 for the event, 2 for a competing one and 0 for censoring, at ``stop``."""
    rng = np.random.default_rng(seed)
    arm = np.arange(n) % 2
    ends, lost = rng.geometric(0.25 - 0.08 * arm), np.minimum(rng.geometric(0.1, n), K)
    code = np.where(ends > lost, 0, rng.choice([1, 2], n, p=[0.7, 0.3]))
    columns = {"id": np.arange(n), "x": rng.normal(size=n).round(2), "arm": arm}
    return pd.DataFrame(columns | {"stop": np.minimum(ends, lost), "code": code})


def spells(subjects, carried=False):
    rows = subjects.loc[subjects.index.repeat(K if carried else subjects["stop"])].reset_index(drop=True)
    start = rows.groupby("id").cumcount()
    rows = rows.assign(start=start, code=rows["code"] * (start + 1 >= rows["stop"]))[
        (start < rows["stop"]) | (rows["code"] > 0)
    ]
    return rows.assign(stop=rows["start"] + 1, y=(rows["code"] == 1) * 1, d=(rows["code"] == 2) * 1)


def aalen_johansen(subjects, horizon=K):
    """A plain loop, for each arm."""
    risks = []
    for _, own in subjects.groupby("arm"):
        alive, risk = 1.0, 0.0
        for time in range(1, horizon + 1):
            at_risk, ending = (own["stop"] >= time).sum(), own["code"][own["stop"] == time]
            risk += alive * (ending == 1).sum() / at_risk
            alive *= 1 - (ending > 0).sum() / at_risk
        risks.append(risk)
    return risks


def build(frame, **roles):
    return Transitions.from_frame(frame, **ROLES | roles)


def crude(log, horizon=K):
    log = follow(log, horizon)
    return [follow_up_summary.aalen_johansen(log, log.action == arm)[-1] for arm in (0, 1)]


def estimated(log):
    arms = dict(zip(("never", "always"), log.action_labels, strict=True))
    return evaluate(log, arms, record="exact", horizon=K, higher_is_better=False, curve=False).estimates


def clocks(frame, change):
    return frame.assign(**{name: change(frame[name]) for name in ("start", "stop") if name in frame})


def months(numbers):
    return pd.to_datetime({"year": 2021 + 0 * numbers, "month": numbers + 1, "day": 1})


def dated(frame, days=30):
    return clocks(frame, lambda steps: pd.Timestamp("2020-01-15") + pd.to_timedelta(steps * days, unit="D"))


def visits(subjects):
    """Every row has the end of follow-up and the final status."""
    return spells(subjects)[["id", "start"]].merge(subjects)


def in_the_middle(frame):
    """Those who end do so inside their last spell."""
    return frame.assign(stop=frame["stop"] - 0.4 * (frame["code"] > 0))


def layouts(subjects):
    rows, carried = spells(subjects), spells(subjects, carried=True)
    blank = rows.assign(y=rows["y"].mask(rows["d"] == 1), end=rows["y"] + rows["d"])
    by_month = clocks(rows, months)
    early = by_month.assign(stop=by_month["stop"] - pd.to_timedelta(9 * (rows["code"] > 0), unit="D"))
    words = subjects["code"].map({0: "alive", 1: "died", 2: "transplant"})
    words = words.mask((words == "died") & (subjects["id"] % 3 == 0), "dead")
    flags, monthly = {"reward": "y", "terminal": ["y", "d"]}, SPELLS | {"period": 1 / 12}
    return {
        "one row each": (subjects, ONE_ROW),
        "one row each, from a date": (dated(subjects.assign(start=0)), SPELLS | {"period": 30}),
        "CDISC": (
            subjects.assign(CNSR=subjects["code"].map({1: 0, 0: 1, 2: 2})),
            ONE_ROW | {"status": "CNSR", "event": 0, "censored": 1},
        ),
        "words": (
            subjects.assign(code=words),
            ONE_ROW | {"event": ["died", "dead"], "competing": "transplant"},
        ),
        "visits": (visits(subjects), SPELLS),
        "person-period": (rows, flags),
        "empty at a competing end": (blank, {"reward": "y", "terminal": "end"}),
        "the same, with a flag for each": (blank, flags),
        "the same, in spells": (blank, flags | {"period": 1, "follow_up_end": "stop"}),
        "person-period, carried forward": (carried, flags),
        "spells": (rows, SPELLS),
        "spells, carried forward": (carried, SPELLS),
        "spells, with flags carried forward": (carried, flags | {"period": 1, "follow_up_end": "stop"}),
        "spells, with the final status": (rows.assign(code=visits(subjects)["code"].to_numpy()), SPELLS),
        "spells that count both days": (
            rows.assign(start=rows["start"] * 7 + 1, stop=rows["stop"] * 7),
            SPELLS | {"period": 7},
        ),
        "years to four decimals": (clocks(rows, lambda t: (t / 12).round(4)), monthly),
        "years to two decimals": (clocks(rows, lambda t: (t / 12).round(2)), monthly),
        "a rounded period": (clocks(rows, lambda t: (t / 12).round(4)), SPELLS | {"period": 0.083}),
        "single precision": (clocks(rows, lambda t: (2020 + t / 12).astype("float32")), monthly),
        "rounded visits, exact ends": (
            clocks(in_the_middle(visits(subjects)), lambda t: (t / 12).round(4)),
            monthly,
        ),
        "single visits, exact ends": (
            clocks(in_the_middle(visits(subjects)), lambda t: (t / 12).astype("float32")),
            monthly,
        ),
        "calendar months": (by_month, SPELLS | {"period": 30.4}),
        "staggered": (clocks(rows, lambda t: t + rows["id"] % 7), SPELLS | {"time_origin": "entry"}),
        "calendar months, to the day of an end": (early, SPELLS | {"period": 30.4}),
    }


@pytest.mark.parametrize("seed", range(3))
def test_every_layout_of_one_cohort_has_the_risks_of_aalen_and_johansen(seed):
    subjects = cohort(seed)
    for name, (frame, roles) in layouts(subjects).items():
        log = build(frame.sample(frac=1, random_state=seed), **roles)
        # Where the last spell keeps its length, a censored month of 28 days is not quite a period.
        tolerance = 0.003 if name.endswith("of an end") else 1e-12
        np.testing.assert_allclose(crude(log), aalen_johansen(subjects), atol=tolerance, err_msg=name)


def test_and_every_layout_gives_the_same_estimates():
    subjects = cohort(n=1000)
    *exact, _ = layouts(subjects).items()
    values = pd.DataFrame({name: estimated(build(frame, **roles))["value"] for name, (frame, roles) in exact})
    # Cross-fitting, and whether a censored subject's last state is seen, leave a fifth of a standard error.
    assert np.abs(values.T - aalen_johansen(subjects)).max(axis=None) < 0.005, values.T


@pytest.mark.parametrize("name", ["years to four decimals", "single visits, exact ends", "calendar months"])
def test_a_rounded_visit_keeps_its_own_action(name):
    frame, roles = layouts(cohort())[name]
    given = np.random.default_rng(0).integers(2, size=len(frame))
    assert follow(build(frame.assign(arm=given), **roles), K).action.tolist() == given.tolist()


def test_a_visit_that_is_really_late_does_not_move():
    frame = in_the_middle(visits(cohort()))
    frame = frame.assign(start=frame["start"] + 0.1 * (frame["start"] > 0), x=frame["start"])
    log = build(frame, **SPELLS)
    assert (log.state["x"] == np.maximum(log.step - 1, 0)).all()


def test_rows_after_an_event_that_stays_one_are_counted():
    subjects = cohort()
    for name in ("spells, carried forward", "person-period, carried forward"):
        frame, roles = layouts(subjects)[name]
        assert build(frame, **roles).left_out[AFTER_THE_END] == len(frame) - len(spells(subjects)) > 0


def test_a_gap_between_spells_censors():
    subjects = cohort()
    rows = spells(subjects)
    away = (rows["id"] % 4 < 2) & rows["start"].isin([2, 3])
    log = build(rows[~away], **SPELLS)
    is_cut = (subjects["id"] % 4 < 2) & (subjects["stop"] > 2)
    censored = subjects.assign(stop=subjects["stop"].mask(is_cut, 2), code=subjects["code"].mask(is_cut, 0))
    np.testing.assert_allclose(crude(log), aalen_johansen(censored))
    assert log.left_out[AFTER_A_GAP] == ((rows["id"] % 4 < 2) & (rows["start"] > 3)).sum()
    assert AFTER_A_GAP not in build(rows[~away], **SPELLS, max_gap=2).left_out


@pytest.mark.parametrize("roles", [SPELLS, {"reward": "y", "terminal": ["y", "d"]}])
def test_late_entry_needs_a_clock(roles):
    subjects = cohort()
    rows = spells(subjects).query("start >= id % 3")
    with pytest.raises(InputError, match=r"Set time_origin to 'entry'.*'common'"):
        build(rows, **roles)
    common = build(rows, **roles, time_origin="common")
    np.testing.assert_allclose(crude(common), aalen_johansen(subjects.query("id % 3 == 0")))
    assert common.left_out[LATE_ENTRY] == (rows["id"] % 3 > 0).sum()
    since_entry = subjects.assign(stop=subjects["stop"] - subjects["id"] % 3).query("stop > 0")
    np.testing.assert_allclose(
        crude(build(rows, **roles, time_origin="entry"), 4), aalen_johansen(since_entry, 4)
    )


def refusals():
    subjects, opening = cohort(), pd.Timestamp("2099-12-31")
    rows, seen = spells(subjects), visits(subjects)
    entered, by_date = dated(subjects.assign(start=0)), SPELLS | {"period": 30}
    no_codes = {"event": None, "competing": None}
    words, roles = layouts(subjects)["words"]
    typo = entered["stop"].mask(entered.index == 7, entered["stop"] + pd.DateOffset(years=10))
    serials = (entered["stop"] - pd.Timestamp("1899-12-30")).dt.days
    return {
        "CDISC's CNSR.*as `event`": (
            subjects.assign(CNSR=(subjects["code"] != 1) * 1),
            ONE_ROW | no_codes | {"status": "CNSR"},
        ),
        "also holds dead, with no stated meaning.*`censored`": (words, roles | {"event": "died"}),
        "also holds 2, with no stated": (subjects, ONE_ROW | {"competing": None}),
        "both the event and censoring": (subjects, ONE_ROW | {"censored": 1}),
        "7.\\d times as long.*same unit": (seen.assign(stop=seen["stop"] * 7 - 3.5), SPELLS),
        "2099-12-31.*far too late.*when the data were cut": (
            entered.assign(stop=entered["stop"].mask(entered["code"] == 0, opening)),
            by_date,
        ),
        "'2030-.*subject '7'.*mistyped year": (entered.assign(stop=typo), by_date),
        "'43\\d{3}'.*serial numbers": (entered.assign(stop=serials), by_date),
        "far too late.*serial": (subjects.assign(stop=serials), ONE_ROW | {"period": 30}),
        "'9999'.*far too late": (
            subjects.assign(stop=subjects["stop"].where(subjects["code"] > 0, 9999)),
            ONE_ROW,
        ),
        "beyond longest_follow_up": (subjects, ONE_ROW | {"longest_follow_up": 3}),
        "goes on beyond the next one.*time of the event": (spells(subjects, True).assign(stop=K), SPELLS),
        "on every row how follow-up ended, and not when": (
            seen.assign(y=(seen["code"] == 1) * 1),
            {"reward": "y", "terminal": "y"},
        ),
        "'y' is empty.*by the event or by something else": (
            rows.assign(y=rows["y"].mask((rows["d"] == 1) | (rows.index % 9 == 0)), end=rows["code"] > 0),
            {"reward": "y", "terminal": "end"},
        ),
        "'y' is empty.*not known how": (
            rows.assign(y=rows["y"].mask((rows["d"] == 1) & (rows["start"] > 0))),
            SPELLS | no_codes | {"status": "y"},
        ),
        "'site' is empty for subject '0'": (subjects.assign(site=np.nan), ONE_ROW | {"cluster": "site"}),
    }


@pytest.mark.parametrize("message", refusals())
def test_what_is_ambiguous_is_refused_with_its_remedy(message):
    frame, roles = refusals()[message]
    with pytest.raises(InputError, match=message):
        build(frame, **roles)


def test_long_follow_up_that_is_real_is_kept():
    """A registry follows everyone for years after the visits; and a long tail is no mistake."""
    rng, subjects = np.random.default_rng(0), cohort()
    registry = subjects.assign(stop=np.ceil(rng.exponential(2000, len(subjects))))
    seen = registry.merge(pd.DataFrame({"start": [0, 90, 180]}), how="cross").query("start < stop")
    assert build(seen, **SPELLS | {"period": 365}).n_subjects == len(subjects)
    cured = subjects.assign(stop=subjects["stop"].where(subjects["code"] > 0, 2000))
    assert build(cured, **ONE_ROW | {"period": 100, "longest_follow_up": 2000}).horizon == 20


@pytest.mark.parametrize("as_length", [False, True])
def test_a_death_on_the_day_of_a_timed_visit_follows_it(as_length):
    times = pd.to_datetime(["2021-03-01 14:00", "2021-03-01 09:30", "2021-03-02 09:30", "2021-03-01 08:00"])
    ends = (
        [0, 1, 1, 5]
        if as_length
        else pd.to_datetime(["2021-03-01", "2021-03-02", "2021-03-02", "2021-03-06"])
    )
    columns = {
        "id": [1, 2, 2, 3],
        "start": times + pd.to_timedelta([0, 0, int(as_length), 0], "h"),
        "stop": ends,
    }
    log = build(pd.DataFrame(columns | {"x": 0.0, "arm": [0, 0, 1, 1], "code": [1, 1, 1, 2]}), **SPELLS)
    assert log.step[log.reward == 1].tolist() == [0, 1] and AFTER_THE_END not in log.left_out


@pytest.mark.parametrize(
    ("labels", "order"), [(["Drug", "Placebo"], ("Placebo", "Drug")), (["Surgery", "Usual care"], None)]
)
def test_the_codes_of_stata_are_no_order(labels, order):
    subjects, file = cohort(), io.BytesIO()
    frame = subjects.assign(arm=2 - subjects["arm"], y=2.0 * subjects["arm"] + subjects["x"])
    frame.to_stata(file, write_index=False, value_labels={"arm": dict(enumerate(labels, 1))})
    log = Transitions.from_frame(
        pd.read_stata(io.BytesIO(file.getvalue())), "id", None, ["x"], "arm", outcome="y"
    )
    if order is None:
        with pytest.raises(InputError, match="order"):
            evaluate(log, {"everybody": "x > -99"}, record="exact")
    else:
        found = evaluate(log, {"nobody": "x > 99", "everybody": "x > -99"}, record="exact").estimates
        assert log.action_labels == order and np.diff(found["value"]) == pytest.approx(2, abs=0.05)


def test_a_default_horizon_has_the_same_limit_as_a_given_one():
    lengths = [10_000, *[3] * 50]
    frame = pd.DataFrame({"id": np.repeat(range(51), lengths), "x": 0.0})
    frame = frame.assign(start=frame.groupby("id").cumcount(), arm=frame.index % 2, y=frame["id"] % 5)
    with pytest.raises(InputError, match=r"10,000 steps.*limit is 1,000"):
        evaluate(build(frame, outcome="y"), {"always": 1}, record="exact")


def test_events_that_reach_no_step_are_refused():
    with pytest.raises(InputError, match=r"no event would be counted.*`terminal`"):
        evaluate(build(spells(cohort()), reward="y"), {"always": 1}, record="exact")


def test_notes_hold_no_count_and_no_status():
    frame, roles = layouts(cohort())["words"]
    log = build(frame.assign(stop=frame["stop"] - 0.3), **roles)
    assert log.notes and not any(letter.isdigit() for letter in "".join(log.notes))
    assert "transplant" not in "".join(log.notes)
    assert log.tally["episodes whose code is transplant (a competing event)"] == (cohort()["code"] == 2).sum()

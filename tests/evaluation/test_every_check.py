"""Every check objects to a log with its flaw, and not to a sound one."""

from functools import cache, partial

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import unseen
from unseen.evaluation.diagnostics.thresholds import THRESHOLDS
from unseen.worlds.dispensing import Dispensing
from unseen.worlds.failures import Flawed
from unseen.worlds.graded import graded_ward
from unseen.worlds.hidden_actions import Typed, flip_rates
from unseen.worlds.memory import RECORD_RATES, MemoryWorld
from unseen.worlds.one_decision import OneDecision
from unseen.worlds.wide import WideState

pytestmark = pytest.mark.filterwarnings("ignore:Rows left out")
RATES = flip_rates(0.2)
EM = {"estimators": ["lure", "posterior"]}
LEARNED = {"estimators": ["corrected"], "errors": "random"}
STATED = LEARNED | {"error_rates": RATES}
EXACT = {"record": "exact"}


def run(log, options, policy=1):
    return unseen.evaluate(log, {"p": policy}, **{"n_folds": 2, "n_repeats": 1} | options)


def flawed(options, change=lambda t: {}, roles=None, world=None, tau=0.2, size=(), policy=1, **flaws):
    """``change`` gives new columns, from a table that also has the uniform draws u and v."""
    world = world or Flawed(**flaws)
    table = world.simulate(tau, 0, *size)
    table[["u", "v"]] = np.random.default_rng(1).random((len(table), 2))
    table["second"] = table["true_action"] ^ (table["v"] < 0.15)
    return run(world.log(table.assign(**change(table)), **roles or {}), options, policy)


def deaths(change=lambda t: t, terminal="end", **options):
    table = change(graded_ward().simulate_deaths(0, 600, 0.05))
    log = unseen.Transitions.from_frame(
        table, "id", "t", list(graded_ward().states), "true_action", terminal=terminal, outcome="died"
    )
    return run(log, EXACT | {"horizon": 4} | options)


def sequential(trend):
    world = Dispensing(n_subjects=1_500, trend=trend)
    log = world.log(world.simulate(0), time_zero="every")
    return run(log, EXACT | {"horizon": 8, "curve": False}, policy=0)


def one_decision(world, options=EXACT):
    return run(world.log(world.simulate(0)), options)


def wide(world):
    return run(world.log(world.simulate(0), "true_action"), EXACT)


def forgetful_predictions():
    world = MemoryWorld("builds")
    log = world.log(world.simulate(0), previous_action=True)
    given = run(log, world.question | {"estimators": ["drl"]}, policy=0).predictions("p", "drl")
    return run(log, EXACT | world.question | {"predictions": {"p": given}}, policy=0)


def sticky(record):
    world = MemoryWorld(habit=3, horizon=4)
    log = world.log(world.simulate(0), record, previous_action=True)
    return run(log, world.question | STATED | {"error_rates": RECORD_RATES})


two_records = partial(flawed, LEARNED, roles={"second_record": "second"})
charts = partial(flawed, roles={"validated_action": "chart"})
TRUE = {"action": "true_action"}
LOGS = {
    "sound": lambda: flawed(
        EM | {"estimators": ["lure", "posterior", "corrected"], "error_rates": RATES, "n_repeats": 3}
    ),
    "sound with a proxy": lambda: flawed(EM, proxy=True),
    "sound with two records": lambda: two_records(),
    "sound with two records and rates": lambda: flawed(STATED, roles={"second_record": "second"}),
    "sound with charts": lambda: charts(LEARNED, lambda t: {"chart": t["true_action"].where(t["u"] < 0.2)}),
    "sound with types": lambda: flawed(EM | {"n_types": 2, "personalise": False}, world=Typed()),
    "sound with missing records": lambda: flawed(STATED, lambda t: {"a": t["a"].mask(t["u"] < 0.1)}),
    "sound trial": lambda: flawed(EXACT, roles=TRUE | {"propensity": 0.5}, selectivity=0),
    "sound with a previous action": lambda: flawed(EXACT, roles=TRUE | {"previous_action": True}),
    "sound deaths": deaths,
    "sound and wide": lambda: wide(WideState(60, confounder="one")),
    "constant reward": lambda: flawed(EM, lambda t: {"r": 1.0}),
    "reward from the state": lambda: flawed(EM, lambda t: {"r": t["s1"]}, proxy=True),
    "reward from the next state": lambda: flawed(EM, reward_from_next=1.0),
    "shared noise": lambda: flawed(EM, shared_noise=0.7),
    "no effect": lambda: flawed(EM, weakness=1.0),
    "stale": lambda: flawed(EM, carried_forward=0.6),
    "stale with rates": lambda: flawed(STATED, carried_forward=0.6),
    "measured when treated": lambda: flawed(
        EM, lambda t: {"drawn": t["true_action"] == 1}, {"measured": ["drawn"]}
    ),
    "types": lambda: flawed(EM | {"estimators": ["lure", "corrected"], "error_rates": RATES}, type_gap=1.6),
    "skewed": lambda: flawed(EM, skew=2.0, size=(1_000,)),
    "coin for a record": lambda: flawed(EM, tau=0.45),
    "few steps of EM": lambda: flawed(EM | {"max_iterations": 3}),
    "too many types": lambda: flawed(EM | {"n_types": 4, "personalise": False}, size=(60,)),
    "one extreme subject": lambda: flawed(
        EM | {"n_types": 2, "personalise": False},
        lambda t: {"chance": np.where(t["id"] < 3, 1e-3, 0.5)},
        {"propensity": "chance"},
        Typed(),
    ),
    "users' learners": lambda: flawed(EM | {"outcome_learner": Ridge()}),
    "fair coin": lambda: two_records(selectivity=0),
    "copied record": lambda: two_records(lambda t: {"second": t["a"]}),
    "better than it is": lambda: flawed(EXACT, roles={"second_record": "second"}),
    "errors by state": lambda: two_records(
        lambda t: {"a": t["true_action"] ^ (t["u"] < 0.6 * (t["s1"].abs() < 0.5))},
        selectivity=3,
        size=(1_000,),
    ),
    "second record kept by the first": lambda: two_records(
        lambda t: {"second": t["second"].where(t["u"] < 0.4 + 0.5 * t["a"])}
    ),
    "proxy shares noise": lambda: flawed(LEARNED, proxy=True, proxy_noise=0.5),
    "previous record": lambda: flawed(EM, roles={"previous_action": True}),
    "sound with a true previous action": lambda: sticky("a"),
    "lasting errors": lambda: sticky("lasting"),
    "charts of some states": lambda: charts(
        LEARNED, lambda t: {"chart": t["true_action"].where((t["u"] < 0.2) & (t["s1"] > 0))}
    ),
    "sound with charts and rates": lambda: charts(
        STATED, lambda t: {"chart": t["true_action"].where(t["u"] < 0.2)}
    ),
    "impossible rates": lambda: flawed(LEARNED | {"error_rates": [[0.4, 0.6], [0, 1]]}),
    "few charts": lambda: charts(LEARNED, lambda t: {"chart": t["true_action"].where(t["u"] < 0.006)}),
    "hindsight": lambda: charts(
        STATED, lambda t: {"chart": t["true_action"].where(t["u"] < 0.2)}, hindsight=0.4
    ),
    "wrong propensity": lambda: flawed(EXACT, roles=TRUE | {"propensity": 0.5}),
    "no overlap": lambda: flawed(EXACT, roles=TRUE, selectivity=12),
    "six subjects": lambda: flawed(STATED | {"n_repeats": 3}, size=(6,)),
    "rare event": lambda: one_decision(OneDecision(risk=0.005)),
    "missing by outcome": lambda: flawed(STATED, lambda t: {"a": t["a"].mask((t["u"] < 0.3) & (t["r"] > 2))}),
    "ends not flagged": lambda: deaths(terminal=None),
    "skipped steps": lambda: deaths(lambda t: t[(t["t"] != 1) | (t["id"] % 2 == 0) | t["end"]]),
    "steady risk": lambda: sequential(0),
    "rising risk": lambda: sequential(0.2),
    "many weak confounders": lambda: wide(WideState(n_levels=900, confounder="all")),
    "forgetful predictions": forgetful_predictions,
    "one model": lambda: flawed(EXACT | {"estimators": ["fqe"]}, roles=TRUE),
    "far starts": lambda: flawed(
        EXACT | {"initial_states": pd.DataFrame({"s1": [3.5], "s2": -3, "s3": 3, "s4": 3}), "gamma": 0.3},
        roles=TRUE,
    ),
    "rates far too high": lambda: flawed(
        LEARNED | {"error_rates": flip_rates(0.45)}, lambda t: {"r": t["true_action"] * 1.0}, tau=0
    ),
    "rates too high and few rows": lambda: flawed(
        LEARNED | {"error_rates": flip_rates(0.45), "n_repeats": 3}, size=(40,), selectivity=8
    ),
    "rates too high for six subjects": lambda: flawed(
        LEARNED | {"error_rates": flip_rates(0.4), "n_repeats": 3}, size=(6,), selectivity=1
    ),
}

# Each id, with a log that has its flaw and a sound log on which the check is made.
CHECKS = {
    "structure.reward_variance": ("reward from the state", "sound with a proxy"),
    "structure.set_aside": ("many weak confounders", "sound and wide"),
    "structure.trace_explained": ("reward from the next state", "sound"),
    "artefacts.measurement_tie": ("measured when treated", "sound"),
    "artefacts.carried_forward": ("stale", "sound"),
    "heterogeneity.residuals": ("types", "sound"),
    "heterogeneity.history": ("forgetful predictions", "sound trial"),
    "record.history": ("stale with rates", "sound"),
    "heterogeneity.response": ("types", "sound"),
    "losses.outcome": ("missing by outcome", "sound with missing records"),
    "losses.unclear_stops": ("ends not flagged", "sound deaths"),
    "losses.skipped_steps": ("skipped steps", "sound deaths"),
    "losses.trend": ("rising risk", "steady risk"),
    "independence.views_and_outcome": ("proxy shares noise", "sound with a proxy"),
    "independence.likelihood_ratio": ("shared noise", "sound"),
    "strength.outcome": ("no effect", "sound"),
    "strength.trace": ("constant reward", "sound"),
    "record.learned_matrix": ("coin for a record", "sound"),
    "record.treatment_varies": ("fair coin", "sound with two records"),
    "record.rates_precision": ("fair coin", "sound with two records"),
    "record.copied_view": ("copied record", "sound with two records"),
    "record.against_views": ("better than it is", "sound with two records and rates"),
    "record.constant_rates": ("errors by state", "sound with two records"),
    "record.absence": ("second record kept by the first", "sound with a proxy"),
    "record.previous_action": ("previous record", "sound with a previous action"),
    "record.implied_shares": ("impossible rates", "sound"),
    "record.validated_count": ("few charts", "sound with charts"),
    "record.validated_fit": ("hindsight", "sound with charts and rates"),
    "record.validated_overlap": ("charts of some states", "sound with charts"),
    "record.persistence": ("lasting errors", "sound with a true previous action"),
    "record.diverged": ("rates far too high", "sound"),
    "overlap.propensity": ("wrong propensity", "sound trial"),
    "overlap.unsupported": ("no overlap", "sound"),
    "overlap.effective_transitions": ("six subjects", "sound"),
    "overlap.effective_subjects": ("six subjects", "sound"),
    "overlap.effective_events": ("rare event", "sound deaths"),
    "overlap.negative_weight": ("far starts", "sound"),
    "overlap.added_penalty": ("rates too high for six subjects", "sound"),
    "overlap.type_weights": ("one extreme subject", "sound with types"),
    "stability.miscalibration": ("skewed", "sound"),
    "stability.skewness": ("skewed", "sound"),
    "stability.smallest_type": ("too many types", "sound with types"),
    "stability.convergence": ("few steps of EM", "sound"),
    "stability.agreement": ("no effect", "sound"),
    "stability.splits": ("rates too high and few rows", "sound"),
    "stability.range": ("rates far too high", "sound"),
    "stability.possible": ("rates far too high", "sound"),
    "stability.single_model": ("one model", "sound trial"),
    "stability.against_lure": ("skewed", "sound"),
    "stability.user_learners": ("users' learners", "sound"),
}
MADE_ONLY_TO_OBJECT = {
    "record.diverged",
    "record.previous_action",
    "stability.single_model",
    "stability.user_learners",
}


@cache
def diagnostics(log):
    return LOGS[log]().diagnostics


def test_no_check_is_left_out():
    assert set(CHECKS) == set(THRESHOLDS)


@pytest.mark.parametrize("check", CHECKS)
def test_a_check_objects_to_its_flaw_and_not_to_a_sound_log(check):
    flawed, sound = (
        diagnostics(log).query("id == @check", local_dict={"check": check}) for log in CHECKS[check]
    )
    objections = flawed[flawed["status"] != "supported"]
    assert len(objections) and (objections["advice"] != "Nothing to do.").all()
    assert set(sound["status"]) == (set() if check in MADE_ONLY_TO_OBJECT else {"supported"})

"""One fold loop and one place for verdicts: every way into them uses its options, and agrees."""

import pickle
import re

import numpy as np
import pandas as pd
import pytest
from sklearn.cluster import KMeans
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LogisticRegression, Ridge

import unseen
from unseen import storage
from unseen.evaluation.analyses.sensitivity import rate_matrix
from unseen.evaluation.estimand import Estimand
from unseen.evaluation.followed import follow
from unseen.evaluation.results import Evaluation
from unseen.evaluation.settings import ESTIMATORS, NAIVE
from unseen.worlds.failures import Flawed
from unseen.worlds.hidden_actions import CartPole, Typed, flip_rates

POLICIES = {"always": 1, "never": 0}
ONE_POINT = {"n_folds": 2, "n_repeats": 1, "miss_rates": [0.1], "false_rates": [0.0]}


@pytest.fixture(scope="module")
def log():
    return Flawed().log(Flawed().simulate(0.1, 0, n_subjects=100))


@pytest.mark.parametrize(
    ("world", "n_subjects", "checked", "options", "decided_by"),
    [
        (Flawed(), 300, 0, {}, "none"),
        (Flawed(type_gap=1.6), 300, 0, {}, "heterogeneity.response"),
        (Flawed(), 300, 0.3, {"errors": "random"}, "record.validated_fit"),
        (Flawed(), 6, 0, {}, "overlap.effective_subjects"),
        (Typed(), 300, 0, {"n_types": 2}, "none"),
        (Flawed(type_gap=1.6, shared_noise=0.7), 300, 0, {"n_types": 2}, "independence.likelihood_ratio"),
        (Typed(), 150, 0, {"n_types": 2, "max_iterations": 3}, "stability.convergence"),
    ],
)
def test_the_map_gives_evaluates_answer_at_the_same_rates(world, n_subjects, checked, options, decided_by):
    table = world.simulate(rate_matrix(2, 0.2, 0.0), 0, n_subjects)
    table["checked"] = table["true_action"].where(np.random.default_rng(0).random(len(table)) < checked)
    log = world.log(table, validated_action="checked")
    found = unseen.sensitivity_analysis(log, POLICIES, 0.9, 2, miss_rates=[0.2], false_rates=[0], **options)
    for point in found.grid.to_dict("records"):
        rates = rate_matrix(2, point["miss_rate"], point["false_rate"])
        own = unseen.evaluate(
            log, POLICIES, 0.9, ["corrected"], 2, error_rates=rates, **options
        ).contrasts.iloc[0]
        assert (point["verdict"], point["reason"]) == (own["verdict"], own["reason"])
        assert point["difference"] == pytest.approx(own["difference"], rel=1e-9)
        assert point["se"] == pytest.approx(own["se"], rel=1e-9)
    tipping = found.tipping.iloc[0]
    assert found.grid["check_id"][0] == decided_by and tipping["check_id"] == (
        "none" if checked else decided_by
    )
    if checked:  # the validated rows refute the map's starting point, but not what would follow from it
        assert tipping["ahead"] == "always" and tipping["sentence"].endswith("the record is not exact.")


def test_the_map_takes_a_start_for_the_types_and_names_the_policies_that_it_leaves_out():
    log = Typed().log(Typed().simulate(0.2, 0, 120, 8))
    start = pd.DataFrame(np.random.default_rng(0).dirichlet([1, 1], log.n_subjects), index=log.subject_ids)
    options = {"n_types": 2, "type_start": start, "n_starts": 1, "max_iterations": 6}
    policies = POLICIES | {"rule": "type == 0", "function": lambda states: states["type"] == 0}
    with pytest.warns(UserWarning, match="leaves out.*'rule', 'function'"):
        grid = unseen.sensitivity_analysis(log, policies, **ONE_POINT, **options).grid
    own = unseen.evaluate(log, POLICIES, 0.9, ["corrected"], 2, 0, np.eye(2), n_repeats=1, **options)
    assert len(grid) == 2 and grid["difference"][0] == pytest.approx(own.contrasts["difference"][0], rel=1e-9)


def test_a_policy_is_learned_whatever_the_actions_are_called():
    table = Typed().simulate(0.2, 0, 80, 8)
    policies = [
        unseen.learn_policy(Typed().log(table.assign(a=table["a"] + first)), 0.9, 2) for first in (0, 5)
    ]
    assert policies[1].action_labels == (5, 6) and np.array_equal(
        policies[0].coefficients, policies[1].coefficients
    )


@pytest.mark.parametrize(
    "learner", [{"q_learner": DummyRegressor()}, {"behaviour_learner": DummyClassifier()}]
)
def test_the_map_uses_the_learners_as_evaluate_does(log, learner):
    plain, found = (
        unseen.sensitivity_analysis(log, POLICIES, **ONE_POINT, **more).grid for more in ({}, learner)
    )
    own = unseen.evaluate(
        log, POLICIES, 0.9, ["corrected"], 2, 0, rate_matrix(2, 0.1, 0), n_repeats=1, **learner
    )
    assert found["difference"][1] == pytest.approx(own.contrasts["difference"][0], rel=1e-9)
    assert abs(found["difference"][1] - plain["difference"][1]) > 1e-3


def test_a_learned_policy_uses_the_behaviour_learner():
    log = Typed().log(Typed().simulate(0.2, 0, 150))
    rare = pd.DataFrame({"s1": [-3.0], "s2": [3.0], "s3": 0.0, "s4": 0.0})
    taken = [
        unseen.learn_policy(log, 0.9, 2, min_support=0.2, **learner).probabilities(rare, 0)[0, 1]
        for learner in ({}, {"behaviour_learner": DummyClassifier()})
    ]
    assert taken == [0, 1]  # a classifier that ignores the state finds treatment common there too


def test_an_option_without_a_meaning_is_refused_and_one_without_an_effect_is_named(log):
    for option in ({"estimators": ["lure"]}, {"error_rates": np.eye(2)}, {"warm_up": 3}):
        with pytest.raises(unseen.InputError, match=f"{next(iter(option))}.*no meaning"):
            unseen.sensitivity_analysis(log, POLICIES, **option)
    with pytest.raises(unseen.InputError, match=r"q_learner.*no meaning"):
        unseen.learn_policy(log, q_learner=Ridge())
    with pytest.warns(UserWarning, match="outcome_learner had no effect"):
        unseen.sensitivity_analysis(log, POLICIES, outcome_learner=Ridge(), **ONE_POINT)
    start = pd.DataFrame({"only": 1.0}, index=log.subject_ids)
    idle = {
        "error_rates": np.eye(2),
        "q_learner": Ridge(),
        "outcome_learner": Ridge(),
        "warm_up": 3,
        "max_types": 3,
        "n_starts": 5,
        "type_start": start,
    }
    notes = unseen.evaluate(log, POLICIES, 0.9, ["lstd"], 2, n_repeats=1, **idle).notes
    assert sorted(note.split()[0] for note in notes if re.search("no effect|no value", note)) == sorted(idle)


@pytest.mark.parametrize(
    ("learner", "message"),
    [
        ({"q_learner": LogisticRegression()}, "must be a regressor"),
        ({"outcome_learner": KMeans()}, "must be a regressor"),
        ({"behaviour_learner": Ridge()}, "must be a classifier"),
        ({"q_learner": Ridge(alpha=-1)}, "bad parameter.*alpha"),
    ],
)
def test_a_learner_that_cannot_work_is_refused_before_any_fit(log, learner, message, monkeypatch):
    monkeypatch.delattr("unseen.evaluation.api.Survey")
    with pytest.raises(unseen.InputError, match=message):
        unseen.evaluate(log, POLICIES, **learner)


def test_a_result_is_whole_when_it_is_returned_and_stated_rates_need_no_em(log, monkeypatch, tmp_path):
    def run(estimators, **options):
        return unseen.evaluate(log, POLICIES, 0.9, estimators, 2, n_repeats=1, **options)

    trusting, expected = run(NAIVE), run(["lure"])
    monkeypatch.delattr("unseen.evaluation.mixture.em.maximise")
    storage.save(trusting, tmp_path / "result")
    for result in (
        trusting,
        storage.load(Evaluation, tmp_path / "result"),
        pickle.loads(pickle.dumps(trusting)),
    ):
        assert result.error_rates.to_numpy() == pytest.approx(expected.error_rates.to_numpy())
        assert result.types.n_types == 1 and "record.learned_matrix" in set(result.diagnostics["id"])

    stated = run(["corrected", "drl"], error_rates=flip_rates(0.1))
    storage.save(stated, tmp_path / "stated")
    assert stated.rates_source == "given" and stated.error_rates.equals(stated.corrected_rates)
    with pytest.raises(NameError):
        run(["lure"])


@pytest.mark.parametrize(
    ("world", "options"), [(CartPole(), {}), (Typed(), {"n_types": 2}), (Flawed(proxy=True), {"horizon": 3})]
)
def test_drl_does_not_depend_on_the_estimators_beside_it(world, options):
    log = world.log(world.simulate(0.2, 0, 100))
    alone, beside = (
        unseen.evaluate(log, POLICIES, 0.9, names, 2, n_repeats=1, **options | more).estimates.query(
            "estimator == 'drl'"
        )
        for names, more in (
            (["drl"], {"record": "uncertain" if "n_types" in options else "exact", "n_types": 1}),
            (["posterior", "corrected", "drl"], {"error_rates": flip_rates(0.2)}),
        )
    )
    assert np.array_equal(alone[["value", "se"]], beside[["value", "se"]])


def test_the_order_of_policies_and_estimators_changes_nothing():
    log = Typed().log(Typed().simulate(0.2, 0, 120, 8))
    policies = [*POLICIES.items(), ("by type", "type == 0")]
    options = {"error_rates": flip_rates(0.2), "n_types": 2, "n_repeats": 1}
    forwards, backwards = (
        unseen.evaluate(log, dict(policies[::step]), 0.9, ESTIMATORS[::step], 2, **options).estimates
        for step in (1, -1)
    )
    pd.testing.assert_frame_equal(forwards, backwards[::-1].reset_index(drop=True), check_exact=True)


@pytest.mark.parametrize("gamma", [0.0, 0.5, 0.95])
def test_the_estimand_agrees_with_a_long_plain_sum(gamma):
    frame = pd.DataFrame({"id": 1, "t": [0, 1], "s": 0.0, "a": [0, 1], "r": [1.0, 2.0], "end": [0, 1]})
    log = unseen.Transitions.from_frame(
        frame, "id", "t", ["s"], "a", "r", terminal="end", terminal_reward=-3.0
    )
    log, estimand, powers = follow(log, None), Estimand(gamma), gamma ** np.arange(2_000)
    assert estimand.discount(log.step) @ estimand.known_return(log) == pytest.approx(
        powers @ [1, 2, *[-3] * 1_998]
    )
    paths = [powers @ [*[1] * steps, 2, *[-3] * 2_000][:2_000] for steps in (*range(50), 2_000)]
    assert estimand.value_range(log) == pytest.approx((min(paths), max(paths)))
    assert estimand.per_step(estimand.total(7.0)) == pytest.approx(7)
    assert gamma ** estimand.iterations(1_000) <= 0.01

"""`unseen.evaluate` as a user calls it."""

import subprocess
import sys
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

import unseen
from unseen import storage
from unseen.evaluation.followed import follow
from unseen.evaluation.measurement.survey import Survey
from unseen.evaluation.mixture.em import run_em
from unseen.evaluation.mixture.in_fold import fit_fold_em
from unseen.evaluation.mixture.model import Posterior
from unseen.evaluation.mixture.sample import SampleScaling
from unseen.evaluation.mixture.starts import relabel
from unseen.evaluation.results import Evaluation
from unseen.evaluation.settings import ESTIMATORS, ModelSettings
from unseen.worlds.hidden_actions import (
    CartPole,
    Continuous,
    Step,
    Tabular,
    ThreeActions,
    World,
    flip_rates,
    logistic,
)

CORRECTING = ["lure", "posterior", "corrected"]


def run(world, table, estimators=("lure", "posterior"), **options):
    options = {"gamma": world.gamma, "n_folds": 2} | options
    return unseen.evaluate(world.log(table), {"target": type(world).target}, estimators=estimators, **options)


def z_scores(result, truth):
    return ((result.estimates["value"] - truth) / result.estimates["se"]).set_axis(
        result.estimates["estimator"]
    )


@pytest.mark.parametrize("world", [Tabular(), Continuous(), ThreeActions(), CartPole()], ids=repr)
def test_the_truth_is_found_where_trusting_the_record_misses_it(world):
    rates = flip_rates(0.3, world.n_actions)
    table = world.simulate(rates, seed=0, n_subjects=4 * world.n_subjects)
    result = run(world, table, [*CORRECTING, "drl"], error_rates=rates)
    z = z_scores(result, world.true_value(n_rollouts=30_000)[0])
    assert z[CORRECTING].abs().max() < 3 and abs(z["drl"]) > 2
    assert result.error_rates.to_numpy() == pytest.approx(rates, abs=0.04)
    assert result.estimates["verdict"].tolist() == ["supported"] * 3 + ["naive"]


@pytest.mark.parametrize("world", [Tabular(), Continuous()], ids=repr)
def test_with_an_exact_record_every_estimator_is_right_and_corrected_is_drl(world):
    result = run(world, world.simulate(0.0, seed=1, n_subjects=200), ESTIMATORS, error_rates=np.eye(2))
    assert z_scores(result, world.true_value(n_rollouts=30_000)[0]).abs().max() < 3.5
    numbers = result.estimates.set_index("estimator")[["value", "se"]]
    assert numbers.loc["corrected"].tolist() == pytest.approx(numbers.loc["drl"].tolist(), rel=1e-10)


@dataclass(frozen=True)
class Ending(World):
    """The action raises the reward and the chance of a costly end. Nothing else matters to the value."""

    gamma, terminal_reward, n_subjects, n_steps = 0.9, -2.0, 1500, 8

    def start(self, count, rng):
        return rng.normal(size=(count, 2))

    def step(self, state, action, rng):
        following = state / 2 + rng.normal(size=state.shape) + 1.5 * action[:, None]
        ends = rng.random(len(state)) < 0.05 + 0.1 * action
        return Step(following, 1 + action + rng.normal(0, 0.5, len(state)), ends)


def test_episodes_that_end_at_a_cost_match_the_closed_form():
    def value(p):
        ends = 0.05 + 0.1 * p
        return (1 + p + 0.9 * ends * -2 / 0.1) / (1 - 0.9 * (1 - ends))

    log = Ending().log(Ending().simulate(0.2, seed=0))
    result = unseen.evaluate(
        log, {"yes": 1, "no": 0}, 0.9, CORRECTING, 2, error_rates=flip_rates(0.2), errors="random"
    )
    truth = result.estimates["policy"].map({"yes": value(1), "no": value(0)})
    assert z_scores(result, truth).abs().max() < 3
    assert result.estimates["se"].max() < 0.3 * (value(0) - value(1))
    assert ((result.contrasts["difference"] - value(1) + value(0)).abs() < 3 * result.contrasts["se"]).all()
    assert result.usual_care["value"][0] == pytest.approx(value(0.5), abs=3 * result.usual_care["se"][0])
    assert result.overlap["mean_weight"].max() < 0.9
    assert result.ranking("lure") == ["no", "yes"]


@dataclass(frozen=True)
class WithProxy(Continuous):
    n_subjects = 200

    def step(self, state, action, rng):
        following = super().step(state, action, rng).next_state
        proxy = np.where(rng.random(len(state)) < 0.3, np.nan, action + rng.normal(0, 0.6, len(state)))
        return Step(following, 2 * following[:, 0], proxy=proxy)


@dataclass(frozen=True)
class StateErrors(Continuous):
    n_subjects = 200

    def record(self, state, action, step, rates, rng):
        return action * (rng.random(len(state)) > 0.6 * logistic(state[:, 0] - 1))


@dataclass(frozen=True)
class Curved(Continuous):
    n_subjects = 200

    def step(self, state, action, rng):
        bend = np.cos(1.5 * state[:, 0])
        noise = rng.normal(size=(len(state), 3)) * (0.4 + 0.3 * action[:, None])
        following = self.drift(np.tanh(state), action) + bend[:, None] + noise[:, :2]
        return Step(following, 2 * bend + state[:, 0] * state[:, 1] / 2 + 1.5 * action + noise[:, 2])


@dataclass(frozen=True)
class YesOrNoReward(Continuous):
    n_subjects = 200

    def step(self, state, action, rng):
        chance = logistic(state[:, 1] / 2 + 2 * action - 1)
        return Step(super().step(state, action, rng).next_state, 1.0 * (rng.random(len(state)) < chance))


@pytest.mark.parametrize("world", [WithProxy(), StateErrors(), Curved(), YesOrNoReward()], ids=repr)
def test_proxies_one_sided_state_dependent_errors_and_other_shapes(world):
    result = run(world, world.simulate(0.2, seed=0), ["lure", "posterior", "drl"])
    z = z_scores(result, world.true_value(n_rollouts=30_000)[0])
    assert z[["lure", "posterior"]].abs().max() < 3 < abs(z["drl"])
    assert "violated" not in set(result.estimates["verdict"])
    assert (result.route == "proxy") == isinstance(world, WithProxy)
    assert any("depend on the state" in note for note in result.notes) == isinstance(world, StateErrors)


@pytest.fixture(scope="module")
def table():
    return Continuous().simulate(0.2, seed=3)


@pytest.fixture(scope="module")
def plain(table):
    return run(Continuous(), table, ESTIMATORS, error_rates=flip_rates(0.2))


def numbers(result):
    return result.estimates[["value", "se"]].to_numpy()


def test_row_order_changes_nothing(table, plain):
    shuffled = run(
        Continuous(), table.sample(frac=1, random_state=0), ESTIMATORS, error_rates=flip_rates(0.2)
    )
    assert np.array_equal(numbers(shuffled), numbers(plain))


def test_units_change_nothing(table, plain):
    changed = table.assign(
        s1=1e6 * table["s1"] + 5, next_s1=1e6 * table["next_s1"] + 5, r=table["r"] / 1000 + 3
    )
    policies = {"target": "s1 >= 250005 and s2 >= -0.1"}
    result = unseen.evaluate(
        Continuous().log(changed), policies, 0.7, ESTIMATORS, 2, error_rates=flip_rates(0.2)
    )
    assert (numbers(result) - [3 / 0.3, 0]) * 1000 == pytest.approx(numbers(plain), rel=1e-3)


def test_swapped_em_labels_are_put_back(table):
    log, settings = Continuous().log(table), ModelSettings()
    log = follow(log, None)
    pilot = Survey.of(log, settings).mixture
    fit = fit_fold_em(log, pilot, np.zeros(log.n_subjects, dtype=bool), settings)
    sample = SampleScaling.fit(pilot.structure, log).sample(log)
    swapped = run_em(
        sample, pilot.structure, Posterior(fit.posterior.weights[:, ::-1], fit.posterior.types), 50
    )
    assert np.abs(swapped.posterior.weights - fit.posterior.weights).mean() > 0.9
    assert relabel(swapped, sample, pilot.structure).posterior.weights == pytest.approx(
        fit.posterior.weights, abs=2e-3
    )


def test_a_policys_estimate_does_not_depend_on_its_company(table, plain):
    result = unseen.evaluate(
        Continuous().log(table), {"no": 0, "target": Continuous.target}, 0.7, ["lure"], 2
    )
    assert numbers(result)[1] == pytest.approx(numbers(plain)[0], rel=1e-12)
    gap = result.influence["lure"][0] - result.influence["lure"][1]
    assert result.contrasts["se"][0] == pytest.approx(np.linalg.norm(gap), rel=0.02)


def test_repeats_steady_the_answer(table):
    def spread(repeats):
        log = Continuous().log(table[table["id"] < 12])
        runs = [
            unseen.evaluate(log, {"p": Continuous.target}, 0.7, ["drl"], 2, s, n_repeats=repeats)
            for s in range(8)
        ]
        return np.std([result.estimates["value"][0] for result in runs])

    assert spread(8) < 0.7 * spread(1)


def test_episodes_of_one_subject_are_one_cluster(table):
    twice = pd.concat([table.assign(visit=1), table.assign(visit=2)])
    once = run(Continuous(), table, ["drl"])
    result = unseen.evaluate(
        Continuous().log(twice, episode="visit"), {"t": Continuous.target}, 0.7, ["drl"], 2
    )
    assert result.counts["episodes"] == 100
    assert numbers(result) == pytest.approx(numbers(once), rel=0.08)


def test_given_initial_states_define_the_value(table):
    @dataclass(frozen=True)
    class FromOnePoint(Continuous):
        def start(self, count, rng):
            return np.tile([1.0, 0.5], (count, 1))

    result = run(Continuous(), table, initial_states=pd.DataFrame({"s1": [1.0], "s2": [0.5]}))
    assert z_scores(result, FromOnePoint().true_value(n_rollouts=20_000)[0]).abs().max() < 3
    assert result.estimates["se"].max() < 0.5


def test_constant_collinear_and_partly_missing_columns_are_harmless(table, plain):
    holes = np.random.default_rng(0).normal(size=(2, len(table)))
    holes[np.abs(holes) < 0.4] = np.nan
    table = table.assign(
        c=1.0, d=2 * table["s1"], next_d=2 * table["next_s1"], e=np.nan, h=holes[0], next_h=holes[1]
    )
    state, following = ["s1", "s2", "c", "d", "e", "h"], ["next_s1", "next_s2", "c", "next_d", "e", "next_h"]
    log = unseen.Transitions.from_frame(table, "id", "t", state, "a", "r", following)
    result = unseen.evaluate(log, {"t": Continuous.target}, 0.7, ESTIMATORS, 2, error_rates=flip_rates(0.2))
    assert (0.7 * numbers(plain)[:, 1] > np.abs(numbers(result) - numbers(plain)).T).all()


def test_a_state_unseen_in_training_gives_a_sound_result():
    table = Tabular().simulate(0.1, seed=0).astype({"s": str, "next_s": str})
    table.loc[(table["id"] == 0) & (table["t"] == 7), "s"] = "rare"
    table.loc[(table["id"] == 0) & (table["t"] == 6), "next_s"] = "rare"
    assert z_scores(run(Tabular(), table, ["lure", "posterior"]), 4.1173).abs().max() < 3


def test_a_previous_dose_in_the_state_does_not_pass_for_the_action(table):
    table = table.sort_values(["id", "t"])
    table = table.assign(before=table.groupby("id")["a"].shift(fill_value=0))
    log = unseen.Transitions.from_frame(table, "id", "t", ["s1", "s2", "before"], "a", "r")
    result = unseen.evaluate(log, {"t": Continuous.target}, 0.7, ["lure"], 2)
    assert result.error_rates.to_numpy() == pytest.approx(flip_rates(0.2), abs=0.04)
    assert any("'before' gives the record away" in note for note in result.notes)


@pytest.mark.parametrize("seed", range(12))
def test_tiny_and_odd_logs_give_finite_numbers_or_none_and_are_not_called_supported(seed):
    rng = np.random.default_rng(seed)
    n = int(rng.integers(16, 60))
    frame = pd.DataFrame(
        {"id": np.arange(n) // 4, "t": np.arange(n) % 4, "a": np.arange(n) // 4 % (2 + seed % 3)}
    )
    frame["x"] = [rng.normal(size=n), np.zeros(n), rng.choice(list("abcdefg"), n)][seed % 3]
    frame["r"] = [rng.normal(size=n), np.ones(n), rng.integers(2, size=n), frame["a"]][seed % 4]
    frame["end"] = (frame["t"] == 3) & (seed % 2 == 0)
    log = unseen.Transitions.from_frame(frame, "id", "t", ["x"], "a", "r", terminal="end")
    rates = flip_rates(0.05, log.n_actions)
    result = unseen.evaluate(log, {"yes": 1, "no": 0}, 0.8, ESTIMATORS, 2, error_rates=rates, n_repeats=1)
    has_none = result.estimates["value"].isna()
    assert np.isfinite(result.estimates.loc[~has_none, ["value", "se"]]).all(axis=None)
    assert set(result.estimates.loc[has_none, "verdict"]) <= {"violated", "naive"}
    assert "supported" not in set(result.estimates["verdict"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"policies": {"p": 2}}, "never recorded"),
        ({"policies": {"p": "s3 > 0"}}, "'s3'.*nearest"),
        ({"policies": {"p": "type == 1"}}, "no types are fitted"),
        ({"policies": {}}, "policies"),
        ({"n_folds": 51}, "fewer than the 51 folds"),
        ({"gamma": 1.0}, "gamma"),
        ({"estimators": ["lur"]}, "'lure'"),
        ({"n_start": 2}, "'n_starts'"),
        ({"estimators": ["corrected"]}, "needs error_rates"),
        ({"estimators": ["corrected"], "error_rates": [[0.5, 0.5], [0.5, 0.5]]}, "chance"),
        ({"estimators": ["corrected"], "error_rates": [[0.9, 0.2], [0.1, 0.8]]}, "sum to 1"),
        ({"initial_states": pd.DataFrame({"s1": [0.0]})}, "no column 's2'"),
        ({"q_learner": KNeighborsRegressor()}, "sample_weight"),
        ({"q_learner": "os.getcwd"}, "not a scikit-learn estimator"),
    ],
)
def test_bad_questions_get_clear_errors(table, options, message):
    with pytest.raises(unseen.InputError, match=message):
        unseen.evaluate(Continuous().log(table), **({"policies": {"p": 1}} | options))


def test_an_action_that_is_never_recorded_is_refused(table):
    for log in (Continuous().log(table.assign(a=0)), Continuous().log(table, actions=[0, 1, 2])):
        with pytest.raises(unseen.InputError, match="never recorded"):
            unseen.evaluate(log, {"p": 0})
    with pytest.raises(unseen.InputError, match="needs a reward"):
        unseen.evaluate(replace(Continuous().log(table), reward=None), {"p": 0})


@pytest.mark.parametrize(
    "learners",
    [
        {"q_learner": HistGradientBoostingRegressor(max_iter=15, learning_rate=0.3, max_depth=3)},
        {"q_learner": {"estimator": "sklearn.linear_model.Ridge", "params": {"alpha": 2.0}}},
        {
            "outcome_learner": make_pipeline(PolynomialFeatures(), Ridge()),
            "behaviour_learner": LogisticRegression(),
        },
    ],
)
def test_scikit_learn_estimators_plug_in(table, plain, learners):
    result = run(Continuous(), table, [*CORRECTING, "drl"], error_rates=flip_rates(0.2), **learners)
    shift = np.abs(numbers(result) - numbers(plain)[:4])[:, 0]
    assert (shift > 0).all() and (shift < numbers(plain)[:4, 1]).all()


def test_results_survive_storage(plain, tmp_path):
    storage.save(plain, tmp_path / "result")
    loaded = storage.load(Evaluation, tmp_path / "result")
    pd.testing.assert_frame_equal(loaded.estimates, plain.estimates)
    pd.testing.assert_frame_equal(loaded.diagnostics, plain.diagnostics)


def test_evaluating_loads_neither_torch_nor_mlflow():
    program = (
        "import sys, unseen; from unseen.worlds.hidden_actions import Typed; w = Typed();"
        "unseen.evaluate(w.log(w.simulate(0.1, 0, 80, 10)), {'p': 1}, n_types=2, n_folds=2, n_repeats=1);"
        "assert not {'torch', 'mlflow'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)

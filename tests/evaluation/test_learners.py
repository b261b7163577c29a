"""The default learners ignore a column's unit, skew and outliers, and users' learners see every column."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.ensemble import StackingClassifier, StackingRegressor, VotingClassifier, VotingRegressor
from sklearn.linear_model import Lasso, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

import unseen
from unseen.evaluation.learners.scaling import choose_scale
from unseen.evaluation.learners.user import UserRegressor, prototype
from unseen.evaluation.numerics import FeatureMatrix
from unseen.worlds.failures import Flawed
from unseen.worlds.one_decision import OneDecision
from unseen.worlds.wide import WideState

ARMS = {"always": 1, "never": 0}


def run(frame, **options):
    log = unseen.Transitions.from_frame(frame, None, None, list(frame.columns.drop(["a", "y"])), "a", "y")
    return unseen.evaluate(log, ARMS, record="exact", **{"n_folds": 3, "n_repeats": 1} | options)


def assert_no_effect(result, most_se=0.1):
    row = result.contrasts.iloc[0]
    assert abs(row["difference"]) < 3 * row["se"] and row["se"] < most_se and row["verdict"] == "supported"


@pytest.mark.parametrize("seed", range(4))
def test_one_mistyped_cell_changes_neither_the_estimate_nor_the_balance_and_is_named(seed):
    frame = OneDecision().simulate(seed)
    clean, mistyped = run(frame), run(frame.assign(sbp=frame["sbp"].mask(frame.index == 0, 12080)))
    assert_no_effect(mistyped)
    assert mistyped.contrasts["difference"][0] == pytest.approx(clean.contrasts["difference"][0], abs=0.02)
    assert mistyped.balance["before"].to_numpy() == pytest.approx(clean.balance["before"], abs=0.02)
    assert [any("'sbp' lie far beyond" in note for note in own.notes) for own in (clean, mistyped)] == [
        False,
        True,
    ]


@pytest.mark.parametrize(("code", "share"), [(-99, 0.02), (9999, 0.06), (999, 0.15)])
def test_a_code_for_a_missing_value_does_not_undo_the_adjustment(code, share):
    frame = OneDecision().simulate(0)
    is_coded = frame.index < share * len(frame)  # nobody saw their pressure, so it decided no treatment
    coded = frame.assign(sbp=frame["sbp"].mask(is_coded, code), a=frame["a"].mask(is_coded, frame.index % 2))
    result = run(coded)
    row = result.contrasts.iloc[0]
    assert abs(row["difference"]) < 3 * row["se"] < 0.3
    assert any("'sbp' lie far beyond" in note for note in result.notes)
    assert row["verdict"] == ("weak" if share > 0.05 else "supported")  # so many states are unknown


@pytest.mark.parametrize("sd", [1.5, 4, 12])
def test_whole_numbers_are_not_fenced_off_at_the_gaps_between_them(sd):
    rng = np.random.default_rng(0)
    x = rng.normal(0, sd, 2_000).round()
    follows_one_side = np.where(x > 0, x / sd, 0) + rng.normal(size=len(x))
    assert not choose_scale(x, follows_one_side[None], len(x), len(x)).is_far(x).any()


def test_a_skewed_column_gives_the_same_answer_however_skewed_it_is():
    results = [run(OneDecision(log_sd=sd).simulate(0)) for sd in (1.0, 2.0, 3.0)]
    for result in results:
        assert_no_effect(result)
        assert result.balance["before"].to_numpy() == pytest.approx(results[0].balance["before"])
        assert any("'sbp' by the normal scores" in note for note in result.notes)
    assert np.ptp([own.contrasts["difference"][0] for own in results]) < 0.02


@pytest.mark.parametrize("flaw", ["log-normal", "wrong unit"])
def test_a_flawed_column_does_no_harm_over_many_steps_with_a_wrong_record(flaw):
    world = Flawed()
    table = world.simulate(0.2, 0)
    if flaw == "log-normal":
        changed = {name: np.exp(2 * table[name] / table["s1"].std()) for name in ("s1", "next_s1")}
    else:
        changed = {
            name: table[name].mask((table["id"] < 3) & (table["t"] == t), 500)
            for name, t in (("s1", 5), ("next_s1", 4))
        }
    clean, flawed = (
        unseen.evaluate(world.log(own), ARMS, 0.9, ["lure", "posterior", "drl"], 2).contrasts
        for own in (table, table.assign(**changed))
    )
    assert (np.abs(flawed["difference"] - clean["difference"]) < 0.5 * clean["se"]).all()
    assert (flawed["se"] < 1.15 * clean["se"]).all() and flawed["verdict"].equals(clean["verdict"])


def test_extreme_values_that_the_outcome_follows_are_kept_as_they_are():
    rng = np.random.default_rng(0)
    x = np.append(rng.normal(size=980), rng.normal(30, 3, 20))
    followed, ignored = (
        choose_scale(x, (own + rng.normal(size=1_000))[None], 1_000, 1_000) for own in (x, x * (x < 10))
    )
    assert np.array_equal(followed(x), x) and np.array_equal(np.isnan(ignored(x)), x > 10)


def test_starting_far_outside_the_log_is_still_unsupported():
    world = OneDecision()
    far = pd.DataFrame({"sbp": [900.0], "age": 60.0})
    row = run(world.simulate(0), initial_states=far).estimates.iloc[0]
    assert (row["verdict"], row["check_id"]) == ("violated", "overlap.unsupported")


def test_a_users_learner_finds_a_product_among_many_columns():
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(rng.choice([-1.0, 1.0], size=(2_000, 46))).add_prefix("x")
    product = frame["x3"] * frame["x45"]
    frame = frame.assign(a=1 * (rng.random(2_000) < expit(product)), y=product + rng.normal(size=2_000))
    blind = LogisticRegression(C=1e-6)  # so that only Q can adjust
    assert_no_effect(
        run(
            frame,
            n_folds=2,
            q_learner=make_pipeline(PolynomialFeatures(2), Lasso(0.04)),
            behaviour_learner=blind,
        )
    )


class SpyRegressor(RegressorMixin, BaseEstimator):
    seen = []  # noqa: RUF012

    def fit(self, X, y, sample_weight=None):
        self.seen.append(X)
        self.mean_ = np.average(y, weights=sample_weight)
        return self

    def predict(self, X):
        return np.full(len(X), self.mean_)


class SpyClassifier(ClassifierMixin, BaseEstimator):
    def fit(self, X, y, sample_weight=None):
        SpyRegressor.seen.append(X)
        self.classes_ = np.unique(y)
        return self

    def predict_proba(self, X):
        return np.full((len(X), 2), 0.5)


@pytest.mark.parametrize("horizon", [None, 3])
def test_every_kind_of_learner_sees_every_column_of_a_screened_state(horizon, monkeypatch):
    monkeypatch.setattr(SpyRegressor, "seen", [])
    world = WideState(60, confounder="one")
    learners = {
        "q_learner": SpyRegressor(),
        "outcome_learner": SpyRegressor(),
        "behaviour_learner": SpyClassifier(),
    }
    result = unseen.evaluate(
        world.log(world.simulate(0)), {"always": 1}, 0.5, n_folds=2, n_repeats=1, horizon=horizon, **learners
    )
    assert (
        any("screen it" in note for note in result.notes) and min(X.shape[1] for X in SpyRegressor.seen) >= 61
    )


@pytest.mark.parametrize("estimator", ["corrected", "lure"])
def test_a_behaviour_learner_is_split_by_subject(estimator, monkeypatch):
    monkeypatch.setattr(SpyRegressor, "seen", [])
    table = Flawed().simulate(0.2, 0, 80, 8)
    log = Flawed().log(table.assign(s1=table["id"] * 1.0, next_s1=table["id"] * 1.0))
    unseen.evaluate(
        log, ARMS, 0.9, [estimator], 2, error_rates=np.eye(2), n_repeats=1, behaviour_learner=SpyClassifier()
    )
    first, second = (set(X[:, 0]) for X in SpyRegressor.seen[:2])
    assert len(first) + len(second) == 40 and not first & second


def scaled(model):
    return make_pipeline(StandardScaler(), model)


def routed():
    with config_context(enable_metadata_routing=True):
        scaler, ridge = (
            StandardScaler().set_fit_request(sample_weight=False),
            Ridge().set_fit_request(sample_weight=True),
        )
        return make_pipeline(scaler, ridge)


REGRESSORS = {
    "stack": StackingRegressor([("ridge", scaled(Ridge())), ("lasso", Lasso(0.01))], cv=2),
    "vote": VotingRegressor([("ridge", scaled(Ridge())), ("lasso", Lasso(0.01))]),
    "search": GridSearchCV(scaled(Ridge()), {"ridge__alpha": [0.1, 1]}, cv=2),
    "search by subject": GridSearchCV(Ridge(), {"alpha": [0.1, 1]}, cv=GroupKFold(2)),
    "search in a pipeline": scaled(GridSearchCV(Ridge(), {"alpha": [0.1, 1]}, cv=2)),
    "routed pipeline": routed(),
}


@pytest.mark.filterwarnings("ignore:The scoring")
@pytest.mark.parametrize("is_routing", [False, True])
@pytest.mark.parametrize("name", REGRESSORS)
def test_composite_regressors_get_their_weights_and_adjust(name, is_routing):
    rng = np.random.default_rng(0)
    x, heavy = rng.normal(size=400), np.arange(400) % 2 == 0
    design = FeatureMatrix(np.array([np.ones(400), x]), np.arange(400) // 4)
    with config_context(enable_metadata_routing=is_routing):
        learner = UserRegressor(prototype(REGRESSORS[name], "q_learner"), 0)
        fitted = learner.fit(design, np.where(heavy, x, -x)[None], np.where(heavy, 1, 1e-3))
        assert fitted.predict(design)[0] == pytest.approx(x, abs=0.15)
        assert_no_effect(run(OneDecision().simulate(0), n_folds=2, q_learner=REGRESSORS[name]))


@pytest.mark.filterwarnings("ignore:The scoring")
@pytest.mark.parametrize(
    "learner",
    [
        StackingClassifier([("plain", scaled(LogisticRegression()))], cv=2),
        VotingClassifier([("plain", scaled(LogisticRegression()))], voting="soft"),
        GridSearchCV(
            scaled(LogisticRegression()), {"logisticregression__C": [0.1, 1]}, cv=2, scoring="neg_log_loss"
        ),
    ],
    ids=["stack", "vote", "search"],
)
def test_composite_classifiers_give_the_propensity(learner):
    frame = OneDecision().simulate(0)
    fitted = run(frame, behaviour_learner=learner).predictions("always", "drl")["propensity_1"]
    assert np.abs(fitted - expit((frame["sbp"] - 120) / 15)).mean() < 0.06


def test_a_member_that_takes_no_weights_is_refused_by_name():
    with pytest.raises(unseen.InputError, match="KNeighborsRegressor must take sample_weight"):
        run(
            OneDecision().simulate(0),
            q_learner=VotingRegressor([("ridge", Ridge()), ("near", KNeighborsRegressor())]),
        )

"""Studies with stated numbers, so that each test knows what the page must say."""

import re
from dataclasses import replace
from html import unescape
from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from unseen.evaluation.analyses.rehearsal import rehearse
from unseen.evaluation.api import evaluate, sensitivity_analysis
from unseen.evaluation.results import USUAL_CARE, Evaluation, TypeResults
from unseen.evaluation.settings import Question, RehearsalSettings
from unseen.report.description import AttritionStep, MeasuredErrors, StudyDescription
from unseen.report.page import write_report
from unseen.report.study import Provenance, Study
from unseen.transitions import Transitions

VALUES = {"always": 10.0, "never": 14.0, "rule": 12.0}
CHECK_IDS = {"weak": "overlap.effective_transitions", "violated": "structure.reward_variance"}


def _log(subjects=60, steps=6, column="x"):
    """Subject n is 40 + n years old."""
    rng = np.random.default_rng(0)
    subject = np.repeat(np.arange(subjects), steps)
    action, x = rng.integers(2, size=len(subject)), rng.normal(size=len(subject))
    frame = pd.DataFrame({"id": [f"secret-{n:03}" for n in subject], "t": np.tile(range(steps), subjects)})
    frame[column], frame["age"], frame["a"] = x, 40.0 + subject, action
    frame["x_next"] = x / 2 + action * 2 + rng.normal(size=len(x))
    frame["age_next"], frame["r"] = frame["age"], rng.normal(size=len(x))
    return Transitions.from_frame(frame, "id", "t", [column, "age"], "a", "r", ["x_next", "age_next"])


def _interval(name, value, se, verdict):
    reason = {"weak": "few steps carry the weight.", "violated": "the reward copies the state."}.get(
        verdict, ""
    )
    bounds = {"lower": value - 2 * se, "upper": value + 2 * se}
    return {
        name: value,
        "se": se,
        **bounds,
        "verdict": verdict,
        "reason": reason,
        "check_id": CHECK_IDS.get(verdict, "none"),
    }


def _study(values=VALUES, se=0.25, verdicts=None, log=None, lower_is_better=True):
    """``verdicts`` maps an estimator to one verdict, or to one per policy. DRL sees the opposite order."""
    log = _log() if log is None else log
    verdicts = verdicts or {"lure": "supported", "drl": "naive"}
    estimates, contrasts, usual = [], [], []
    for estimator, given in verdicts.items():
        of = dict(zip(values, [given] * len(values) if isinstance(given, str) else given, strict=True))
        seen = {name: 24 - value if estimator == "drl" else value for name, value in values.items()}
        for name, value in seen.items():
            keys = {"policy": name, "estimator": estimator}
            estimates.append(keys | _interval("value", value, se, of[name]))
            usual.append(keys | {"versus": USUAL_CARE} | _interval("difference", value - 13, se, of[name]))
        for first, second in combinations(values, 2):
            worst = max(of[first], of[second], key=["naive", "supported", "weak", "violated"].index)
            keys = {"policy": first, "versus": second, "estimator": estimator}
            contrasts.append(keys | _interval("difference", seen[first] - seen[second], se, worst))
    weights = {
        "effective_size": 120.0,
        "effective_share": 0.33,
        "effective_subjects": 41.0,
        "mean_weight": 1.0,
    }
    weights |= {
        "max_weight": 9.0,
        "negative_share": 0.0,
        "unsupported_share": 0.01,
        "q50": 0.5,
        "q90": 2,
        "q99": 5,
    }
    check = {"check": "structure", "measure": "R² of the reward", "policy": "", "estimators": "lure"}
    check |= {"value": 0.31, "threshold": 0.95, "status": "supported", "meaning": "Fine.", "advice": "None."}
    check |= {"id": "structure.trace_explained", "weak_limit": 0.95, "violated_limit": 0.99}
    fit = {"repeat": 0, "fold": 0, "converged": True, "iterations": 3}
    empty = pd.DataFrame()
    evaluation = Evaluation(
        estimates=pd.DataFrame(estimates),
        contrasts=pd.DataFrame(contrasts, columns=list(usual[0])),
        error_rates=pd.DataFrame([[0.95, 0.05], [0.2, 0.8]]),
        diagnostics=pd.DataFrame([check]),
        usual_care=pd.DataFrame([{"value": 13.0, "se": 0.2, "lower": 12.6, "upper": 13.4}]),
        versus_usual_care=pd.DataFrame(usual),
        overlap=pd.DataFrame({"policy": list(values), "estimator": next(iter(verdicts)), **weights}),
        convergence=pd.DataFrame(
            {"repeat": 0, "fold": 0, "iteration": [0, 1, 2], "log_likelihood": [-3, -2, -1.9]}
        ),
        folds=pd.DataFrame([fit | {"start_agreement": 1.0, "fold_agreement": 0.98, "error_rate": 0.12}]),
        corrected_rates=empty,
        types=TypeResults(1, empty, "", *[empty] * 10),
        gamma=0.9,
        level=0.95,
        higher_is_better=not lower_is_better,
        route="next state",
        action_labels=("0", "1"),
        counts={"subjects": log.n_subjects, "episodes": log.n_subjects, "transitions": len(log)}
        | {"terminal": 0, "validated": 0, "folds": 5, "repeats": 1},
    )
    description = StudyDescription(
        title="A trial",
        question="Which policy eases the symptoms most?",
        outcome="symptom score",
        lower_is_better=lower_is_better,
        attrition=(AttritionStep("all", 0, 1234), AttritionStep("adults", 1174, 60)),
    )
    question = Question(
        policies=dict(zip(values, [1, 0, "age >= 60", *[[0.2, 0.8]] * len(values)], strict=False))
    )
    provenance = Provenance({"model": {"n_starts": 3}}, {"numpy": "2.4"}, {"visits.csv": "ab12" * 16})
    return Study(description, log, evaluation, question, provenance=provenance)


class Page:
    def __init__(self, study, folder):
        self.path, self.assets = folder / "report.html", folder / "report"
        write_report(study, self.path, self.assets)
        self.html = self.path.read_text(encoding="utf-8")

    def text(self, section=None):
        """What a reader sees, on the whole page or in one section."""
        pattern = rf'<section id="{section}".*?</section>' if section else "<body>.*"
        return " ".join(unescape(re.sub("<[^>]+>", " ", re.search(pattern, self.html, re.S)[0])).split())


@pytest.fixture(scope="session")
def make_log():
    return _log


@pytest.fixture(scope="session")
def make_study():
    return _study


@pytest.fixture(scope="session")
def with_results():
    return lambda study, **changes: replace(study, evaluation=replace(study.evaluation, **changes))


@pytest.fixture(scope="session")
def render(tmp_path_factory):
    return lambda study: Page(study, tmp_path_factory.mktemp("page"))


@pytest.fixture(scope="session")
def full_study():
    """Real estimates for two types, of which the action helps 60% and harms the rest. The record is noisy."""
    rng, subjects, steps = np.random.default_rng(1), 200, 10
    response, x, rows = np.where(np.arange(subjects) % 5 < 3, 1.0, -0.8), rng.normal(size=(2, subjects)), []
    for t in range(steps):
        action = rng.integers(2, size=subjects)
        following = x / 2 + np.outer([1.6, -1.2], action - 0.5) * [response, np.ones(subjects)]
        following += rng.normal(size=x.shape)
        reward = 1 + x[1] / 4 + 2 * response * action + rng.normal(size=subjects)
        recorded = action ^ (rng.random(subjects) < np.where(action, 0.2, 0.05))
        columns = [range(subjects), t, *x, *following, action, recorded, reward]
        rows.append(
            pd.DataFrame(dict(zip(["id", "t", "u", "v", "u2", "v2", "true", "a", "r"], columns, strict=True)))
        )
        x = following
    frame = pd.concat(rows)
    log, finished = (
        Transitions.from_frame(frame, "id", "t", ["u", "v"], a, "r", ["u2", "v2"]) for a in ("a", "true")
    )
    policies = {"always": 1, "<script>alert(1)</script>" + "long_" * 12: 0}
    question = Question(policies=policies, gamma=0.5)
    estimators, rates = ["lure", "posterior", "corrected", "drl"], [[0.95, 0.05], [0.2, 0.8]]
    description = StudyDescription(
        "Two types",
        "Which policy is best?",
        "score",
        treatment_noun="visit",
        measured_errors=(MeasuredErrors("Audit", 20, 100, 5, 100, (20, 80, 5, 95)),),
    )
    options = {"n_types": 2, "n_repeats": 1, "errors": "random"}
    grid = {"miss_rates": (0.2, 0.4, 0.7), "false_rates": (0.1,)}
    return Study(
        description,
        log,
        evaluate(log, policies, 0.5, estimators, n_folds=2, error_rates=rates, **options),
        question,
        provenance=Provenance(inputs={"visits.csv": "ab12" * 16}),
        sensitivity=sensitivity_analysis(log, policies, 0.5, 2, **options, **grid),
        rehearsal=rehearse(log, 0.5, RehearsalSettings(replications=2)),
        reference=evaluate(finished, policies, 0.5, ["drl"], n_folds=2, n_repeats=1),
    )


@pytest.fixture(scope="session")
def full_page(full_study, render):
    return render(full_study)

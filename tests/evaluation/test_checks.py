"""The table of thresholds, and how a figure becomes a status."""

import re
from pathlib import Path

import numpy as np
import pytest

import unseen
from unseen.evaluation.diagnostics.thresholds import FAMILIES, THRESHOLDS
from unseen.evaluation.diagnostics.verdict import Verdicts, judge
from unseen.worlds.failures import Flawed
from unseen.worlds.hidden_actions import flip_rates

CHECKS = Path(unseen.__file__).parent / "evaluation" / "diagnostics"


def judged(check_id, value, **more):
    return judge(check_id, "figure", value, passed="Fine.", failed="Not fine.", advice="Mend it.", **more)


def test_the_table_has_exactly_the_checks_that_are_made():
    code = "".join(path.read_text("utf-8") for path in CHECKS.glob("*.py") if path.stem != "thresholds")
    assert set(re.findall(rf'"((?:{"|".join(FAMILIES)})\.\w+)"', code)) == set(THRESHOLDS)


@pytest.mark.parametrize("check_id", THRESHOLDS)
def test_a_status_changes_just_past_each_limit(check_id):
    limits = THRESHOLDS[check_id]
    worse = np.inf if limits.worse == "above" else -np.inf
    values, expected = [limits.weak, np.nextafter(limits.weak, worse)], ["supported", "weak"]
    if limits.violated is not None:
        values, expected = (
            [*values, limits.violated, np.nextafter(limits.violated, worse)],
            [*expected, "weak", "violated"],
        )
    assert [judged(check_id, value).status for value in values] == expected
    assert judged(check_id, worse).status == judged(check_id, np.nan).status == expected[-1]


def test_a_slight_flaw_stops_a_grade_short_and_says_so():
    slight, large = (judged("heterogeneity.residuals", 1e-9, size=size) for size in (0.02, 0.2))
    assert (slight.status, large.status) == ("weak", "violated") and "slight" in slight.meaning
    assert judged("record.against_views", 1e-9, size=1e-4).status == "supported"


def test_a_verdict_is_the_worst_binding_check_with_causes_before_symptoms():
    checks = [
        judged("overlap.unsupported", 0.9).only_for("rare", ["lure", "corrected"]),
        judged("stability.convergence", 0.8),
        judged("independence.likelihood_ratio", 0.001),
    ]
    one = Verdicts(tuple(checks))
    assert one.of("lure", "common") == (
        "weak",
        "Independent errors: Not fine.",
        "independence.likelihood_ratio",
    )
    assert one.of("corrected", "common").verdict == "supported"
    assert one.of("corrected", "common", "rare").check_id == "overlap.unsupported"
    assert one.inheriting("overlap.unsupported").of("lure", "common").verdict == "violated"
    assert one.of("drl", "rare").verdict == "naive"


def test_diagnostics_show_both_limits_and_every_objection_names_its_row():
    world = Flawed(shared_noise=0.7)
    log = world.log(world.simulate(0.2, 0))
    result = unseen.evaluate(log, {"p": 1, "q": 0}, 0.9, ["lure", "corrected"], 2, 0, flip_rates(0.2))
    checks = result.diagnostics
    assert not checks.duplicated(["id", "policy", "estimators"]).any()
    by_id = checks.drop_duplicates("id").set_index("id")
    assert by_id.loc[
        "overlap.effective_subjects", ["threshold", "weak_limit", "violated_limit"]
    ].tolist() == [20, 20, 6]
    assert np.isnan(by_id.loc["stability.skewness", "violated_limit"])
    lure, corrected = result.contrasts.to_dict("records")
    assert (
        by_id.loc[lure["check_id"], "status"] == lure["verdict"] == "violated"
        and corrected["check_id"] == "none"
    )

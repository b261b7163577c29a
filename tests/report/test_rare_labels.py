"""A rare action and a rare level, where the models read the past, hidden actions or types."""

import numpy as np
import pandas as pd
import pytest

import unseen
from unseen.evaluation.settings import Question
from unseen.report.description import StudyDescription
from unseen.report.study import Study

POLICIES = {"treat": "aspirin", "wait": "none"}


@pytest.fixture(scope="module")
def frame():
    """Four subjects take the rare drug, which acts a step late, and four pass through the rare ward."""
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"id": np.repeat(range(150), 8), "t": np.tile(range(8), 150)})
    rows["a"] = np.where(rows["id"] < 4, "thalidomide", "aspirin")
    rows["a"] = rows["a"].where(rng.random(len(rows)) < 0.5, "none")
    rows["ward"] = np.where((rows["id"] > 145) & (rows["t"] % 2 == 0), "Mrs Smith's", "north")
    late = rows["a"].eq("thalidomide").groupby(rows["id"]).shift(fill_value=False)
    rows["x"] = rng.normal(size=len(rows)) + 2 * rows["a"].ne("none").shift(fill_value=False)
    rows["r"] = 2 * rows["a"].ne("none") + 20 * late + rng.normal(size=len(rows))
    return rows.assign(chart=rows["a"].where(rows["id"] % 2 == 0), pharmacy=rows["a"])


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        ({}, {"record": "exact"}),
        ({"previous_action": True}, {"estimators": ["lure", "posterior"], "n_types": 2, "n_starts": 1}),
        ({"validated_action": "chart", "second_record": "pharmacy"}, {"estimators": ["corrected"]}),
    ],
)
def test_no_rare_label_is_on_the_page_or_in_its_files(frame, render, columns, options):
    log = unseen.Transitions.from_frame(frame, "id", "t", ["x", "ward"], "a", "r", **columns)
    result = unseen.evaluate(log, POLICIES, n_folds=2, n_repeats=1, **options)
    page = render(Study(StudyDescription("", "", "score"), log, result, Question(policies=POLICIES)))
    texts = {path.name: path.read_text("utf-8") for path in (page.path, *page.assets.glob("*/*"))}
    assert [name for name, text in texts.items() if "thalidomide" in text or "Smith" in text] == []
    assert "rare action" in page.text("cohort")

"""Files that commit 0d063bc wrote, for a simulated log, still open and can be worked on."""

from pathlib import Path

import pandas as pd
import pytest

from unseen.evaluation.aggregate import aggregate
from unseen.evaluation.fold_fit import FoldFit
from unseen.evaluation.results import Evaluation
from unseen.evaluation.scoring import FoldScores, score_fold
from unseen.evaluation.settings import ModelSettings, Question
from unseen.evaluation.survey import Survey
from unseen.storage import load, read_transitions

FOLDER = Path(__file__).parent / "stored" / "format-1"
QUESTION = Question(policies={"always": 1, "never": 0}, gamma=0.7, estimators=("lure", "posterior", "drl"))


def test_a_study_goes_on_from_the_files_of_format_1():
    log, survey = (
        read_transitions(FOLDER / "transitions.safetensors"),
        load(Survey, FOLDER / "survey.safetensors"),
    )
    stored = load(Evaluation, FOLDER / "evaluation.safetensors").estimates
    pooled = aggregate(log, survey, [load(list[FoldScores], FOLDER / "values.safetensors")], QUESTION)
    pd.testing.assert_frame_equal(pooled.estimates, stored)

    fits = load(list[FoldFit], FOLDER / "em.safetensors")
    scores = [score_fold(log, survey, fit, QUESTION, ModelSettings()) for fit in fits]
    gaps = aggregate(log, survey, [scores], QUESTION).estimates["value"] - stored["value"]
    assert (gaps / stored["se"]).to_numpy() == pytest.approx(0, abs=0.5)

import pytest

from unseen.evaluation.fold import Fold
from unseen.evaluation.followed import follow
from unseen.evaluation.learners.user import UserLearners
from unseen.evaluation.measurement.survey import Survey
from unseen.evaluation.mixture.in_fold import FoldClasses, fit_fold_em
from unseen.evaluation.settings import ModelSettings
from unseen.folds import assign_folds


@pytest.fixture(scope="session")
def em_folds():
    """Gives each of a log's two folds, with EM's classes on it."""

    def folds(log, **options):
        log, settings = follow(log, None), ModelSettings(**options)
        survey = Survey.of(log, settings)
        for number in range(2):
            held_out = assign_folds(log, 2)[0] == number
            fold, em = (
                Fold.make(log, held_out, survey.columns),
                fit_fold_em(log, survey.mixture, held_out, settings),
            )
            yield fold, FoldClasses.rebuild(fold, em, UserLearners.make(settings))

    return folds

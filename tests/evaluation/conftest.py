import pytest

from unseen.evaluation.learners.user import UserLearners
from unseen.evaluation.mixture.in_fold import FoldClasses, fit_fold_em
from unseen.evaluation.settings import ModelSettings
from unseen.folds import assign_folds


@pytest.fixture(scope="session")
def em_folds():
    """Gives each of a log's two folds, with EM's classes on it."""

    def folds(log, **options):
        settings = ModelSettings(**options)
        pilot = run_pilot(log, settings).mixture
        for fold in range(2):
            held_out = assign_folds(log, 2)[0] == fold
            split, em = (
                FoldSplit.make(log, held_out, pilot.structure.state),
                fit_fold_em(log, pilot, held_out, settings),
            )
            yield split, FoldClasses.rebuild(split, em, UserLearners.make(settings))

    return folds

"""A doubly robust estimate's influence through EM: the posterior, the types and their shares (ours).

`mixture/influence.py` turns values on the training rows into an influence. Here are those values, in the
units of a mean over rows.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from unseen.arrays import Floats
from unseen.evaluation.fold import TRAIN
from unseen.evaluation.measurement.protocol import ActionFit
from unseen.evaluation.mixture.in_fold import SubjectTypes
from unseen.evaluation.numerics import NO_SPREAD, total_by
from unseen.evaluation.predictions import Indicators, Nuisances, Predictions
from unseen.evaluation.scores import correction


def em_influence(
    held_out: Predictions, actions: ActionFit, on_training_rows: Callable[[int], Nuisances], by_type: bool
) -> Floats:
    """`Scores.em_influence`. ``on_training_rows`` gives the nuisances of each of the policy's parts."""
    types, (train, test) = actions.types, actions.types.logs
    unit = (len(train) + len(test)) / (train.n_episodes + test.n_episodes)
    # Doubt about the classes may be negligible beside the variance of the estimate's own terms.
    terms = (
        held_out.actions.type_probability[at.latent_type]
        * correction(at, held_out.indicators[at.latent_type]).sum(axis=0)
        for at in held_out.nuisances
    )
    beside = sum(float(rows @ rows) for rows in terms) * unit**2 * len(train) / len(test)

    def tilt(parts: Iterable[int]) -> _Tilt:
        found = _Tilt(
            np.zeros((types.count, train.n_actions, len(train))),
            np.zeros((types.count, train.n_subjects)),
            np.zeros(test.n_subjects),
        )
        for part in parts:
            i = held_out.nuisances[part].latent_type
            # A term that is the same in every class cannot move with EM's posterior.
            if (by_action := held_out.estimator == "posterior") or types.count > 1:
                at = on_training_rows(part)
                if by_action:
                    found.by_class[i] += unit * correction(at, Indicators(np.ones_like(at.q)))
                else:
                    h = actions.indicators(held_out.estimator, TRAIN, i)
                    found.by_class[i] += unit * correction(at, h).sum(axis=0)
                found.at_start[i] += types.per_training_subject(at.start_value)
            if (leaked := actions.leak(held_out.estimator, held_out.nuisances[part])) is not None:
                found.by_class[:] += unit * leaked.train
                by_row = (held_out.actions.posterior * leaked.test).sum(axis=(0, 1))
                found.direct[:] += unit * total_by(test.subject, by_row, test.n_subjects)
        return found

    influence = np.zeros((types.count + 1, test.n_subjects))
    if by_type and types.count > 1:
        for i in range(types.count):
            influence[i], through_share = tilt([i]).on_one_type(types, i, beside / types.count)
            influence[-1] += influence[i] + through_share
    else:
        influence[-1] = tilt(range(len(held_out.nuisances))).influence(types, beside)
    return influence / unit


class _Tilt(NamedTuple):
    """What the estimate would take from each training row and subject, in each of EM's classes."""

    by_class: Floats
    at_start: Floats
    direct: Floats
    """Per held-out subject, its own part in the error matrix, beside that through EM's optimum."""

    def influence(self, types: SubjectTypes, beside: float) -> Floats:
        assert types.through_em is not None
        direct = types.through_em.subjects.held_out_weight * self.direct
        return direct + types.through_em(self.by_class, self.at_start, beside)

    def on_one_type(self, types: SubjectTypes, latent_type: int, beside: float) -> tuple[Floats, Floats]:
        """A type's value is a ratio, so the influence through its share is kept apart, and given second."""
        episodes = types.per_training_subject(np.ones(types.logs.train.n_episodes))
        members, centred = types.posterior.train[latent_type], self.at_start.copy()
        mean = float(members @ centred[latent_type] / (members @ episodes + NO_SPREAD))
        centred[latent_type] -= mean * episodes
        own = self._replace(at_start=centred).influence(types, beside)
        return own, mean * types.share_influence[latent_type]

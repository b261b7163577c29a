"""What a set of types is worth on held-out steps (ours)."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from unseen.factors.classifier import Classifier, regressors
from unseen.factors.layout import MAX_REGRESSION_ROWS
from unseen.factors.refinement import sum_with_error
from unseen.factors.shrinkage import fit_logistic, log_chances
from unseen.factors.steps import as_array
from unseen.factors.training import Split

CLEAR = 2.0
"""A gain is clear when it is more than this many standard errors."""


def is_clear(gain: float, error: float) -> bool:
    return gain > CLEAR * error


@dataclass(frozen=True, eq=False)
class Assessment:
    """Log-likelihoods of each individual's held-out steps."""

    known: Tensor
    """With its type inferred from its training steps."""
    afresh: Tensor
    """With a type drawn afresh at each step, by the chances that the step's state gives.

    This predicts everybody alike, and so is a model of one type. Types that are noise in the training steps
    do no better, and nor do types that only stand in for the state.
    """
    certainty: float
    """The mean probability of an individual's likeliest type, given its training steps."""

    @classmethod
    def of(
        cls,
        classifier: Classifier,
        split: Split,
        likelihoods: Tensor | None = None,
        rows: Tensor | None = None,
    ) -> Self:
        """If at hand, ``likelihoods`` are of each individual's training steps, and ``rows`` of the rest."""
        train, held_out, layout = split.train, split.held_out, classifier.layout
        if likelihoods is None:
            likelihoods = train.total(classifier.row_likelihoods(train))
        joint = classifier.log_prior(split.everything) + likelihoods
        if rows is None:
            rows = classifier.row_likelihoods(held_out)
        known = (joint.log_softmax(1) + held_out.total(rows)).logsumexp(1)
        every = 1 + len(train) // MAX_REGRESSION_ROWS
        some = train.rows(torch.arange(0, len(train), every, device=rows.device))
        by_state = fit_logistic(regressors(layout, some), as_array(joint.softmax(1)[some.individual]))
        chances = torch.tensor(log_chances(regressors(layout, held_out), by_state)).to(rows)
        certainty = float(joint.softmax(1)[train.lengths > 0].amax(1).mean())
        return cls(known, held_out.total((rows + chances).logsumexp(1)), certainty)

    @classmethod
    def joined(cls, folds: list[Self]) -> Self:
        known = torch.stack([fold.known for fold in folds]).sum(0)
        afresh = torch.stack([fold.afresh for fold in folds]).sum(0)
        return cls(known, afresh, sum(fold.certainty for fold in folds) / len(folds))

    @property
    def total(self) -> float:
        return float(self.known.sum())

    @property
    def gain(self) -> tuple[float, float]:
        """What knowing an individual's type adds, and its standard error."""
        return sum_with_error(self.known - self.afresh)

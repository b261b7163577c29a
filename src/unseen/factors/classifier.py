"""Bayes' rule for a subject's type: P(k | trajectory) ∝ P(k | first state) · Πₜ p(s′ₜ, rₜ | sₜ, aₜ, k)."""

from copy import deepcopy
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from unseen.arrays import Floats
from unseen.factors.encoder import Quantiser
from unseen.factors.layout import Layout
from unseen.factors.network import Network
from unseen.factors.shrinkage import log_chances
from unseen.factors.steps import Steps, as_array
from unseen.factors.tilts import Forecast, Tables, Tilts


@dataclass(frozen=True, eq=False)
class Classifier:
    """The types are the network's codes, or else ``tilts`` of its forecast at a code that they share."""

    layout: Layout
    network: Network
    tilts: Tilts | None = None
    prior: Floats | None = None
    """The regression of the type on `first_states`. Without it, every subject starts from the shares."""

    @property
    def n_types(self) -> int:
        return len(self.network.quantiser.codes)

    def with_types(self, codes: Tensor, shares: Tensor) -> "Classifier":
        """On a copy of the network, with the commonest type first."""
        network, order = deepcopy(self.network), shares.argsort(descending=True, stable=True).cpu().numpy()
        network.quantiser = Quantiser(codes[order])
        network.quantiser.log_shares.copy_((shares[order] / shares.sum()).log())
        tilts = None if self.tilts is None else self.tilts.take(order)
        return Classifier(self.layout, network, tilts, None if self.prior is None else self.prior[:, order])

    def log_prior(self, steps: Steps) -> Tensor:
        """Per individual, log P(type | first state)."""
        log_shares = self.network.quantiser.log_shares.double().expand(steps.n_individuals, -1)
        if self.prior is None:
            return log_shares
        given = torch.tensor(log_chances(first_states(self.layout, steps), self.prior)).to(log_shares)
        return torch.where(steps.lengths[:, None] > 0, given, log_shares)

    def row_likelihoods(self, steps: Steps) -> Tensor:
        codes = self.network.quantiser.codes
        if self.tilts is None:
            return self.network.row_likelihoods(steps, codes)
        tables, decoder = Tables(self.layout), self.network.decoder
        forecasts = (Forecast.of(tables, decoder, codes[0], chunk) for chunk in steps.chunks)
        rows = [self.tilts.row_likelihoods(each.tempered(self.tilts.trust)) for each in forecasts]
        return torch.tensor(np.concatenate(rows), device=codes.device)

    def probabilities(self, steps: Steps) -> Tensor:
        """Per individual. The paper's model has no likelihood, and puts all on the nearest code."""
        if not self.network.by_likelihood:
            return self.network.nearest(steps)
        return (self.log_prior(steps) + steps.total(self.row_likelihoods(steps))).softmax(1)


def regressors(layout: Layout, steps: Steps) -> Floats:
    """Per row: one, the state's features, and each graded target's grade, so that a trend costs one term."""
    n_states = len(layout.condition_mean) - layout.variables.action.n_features
    columns = [np.ones((len(steps), 1)), as_array(steps.condition[:, :n_states])]
    levels = as_array(steps.before[:, len(layout.continuous) :]).T
    for level, ranks in zip(levels, layout.ranks, strict=True):
        if len(ranks) > 2 and np.isfinite(ranks).all():
            grade = (ranks - ranks[0]) / ranks.std()  # zero at the commonest level, which stands in for a gap
            columns.append(grade[np.nan_to_num(level).astype(int), None])
    return np.hstack(columns)


def first_states(layout: Layout, steps: Steps) -> Floats:
    """Per individual, the `regressors` of its first step; zeros if it has none."""
    present = steps.lengths > 0
    found = regressors(layout, steps.rows(steps.starts[present]))
    table = np.zeros((steps.n_individuals, found.shape[1]))
    table[present.cpu().numpy()] = found
    return table

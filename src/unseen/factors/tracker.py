"""The type of one new individual, updated as it acts."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch

from unseen.arrays import Floats
from unseen.errors import InputError
from unseen.factors.classifier import Classifier
from unseen.factors.columns import Columns
from unseen.factors.layout import Values
from unseen.factors.steps import Steps


class TypeTracker:
    """Bayes' rule, one step at a time: P(k | steps so far) ∝ P(k | first state) Πₜ p(s′ₜ, rₜ | sₜ, aₜ, k).

    An update costs the same however many came before. The paper's model has no likelihood, so there the
    whole history is encoded again. Get a tracker from `TypeModel.tracker`.
    """

    def __init__(self, classifier: Classifier) -> None:
        self._classifier, self._layout, self._network = classifier, classifier.layout, classifier.network
        self.reset()

    def reset(self) -> None:
        """Start on a new individual."""
        self._log_posterior = self._network.quantiser.log_shares.double()
        self._history: Steps | None = None
        self.new_episode()

    def new_episode(self) -> None:
        """Keep the posterior, but stop filling gaps in the state from the steps so far."""
        self._last_known = np.full((1, len(self._layout.carried)), np.nan)

    @property
    def probabilities(self) -> Floats:
        return self._log_posterior.softmax(0).numpy()

    @torch.no_grad()
    def update(
        self, state: Any, action: Any, next_state: Any, reward: float | None = None, terminal: bool = False
    ) -> Floats:
        """See one step, and return the new probabilities.

        States are sequences in the order of the log's columns, or mappings by name, with NaN for a gap.
        The action is a label, or a sequence if it is continuous. ``next_state`` may be None at a true end.
        """
        variables = self._layout.variables
        now = _row(variables.state, state)
        following = np.full_like(now, np.nan) if terminal else _row(variables.state, next_state)
        extra = _row(variables.extra, {"reward": None if terminal else reward, "terminal": float(terminal)})
        acted = _row(variables.action, action)
        if np.isnan(acted).any():
            raise InputError(
                "The action is missing, or is not one that the types were fitted on. Skip the step."
            )
        self._last_known = np.where(np.isnan(now), self._last_known, now)
        values = Values(now, self._last_known, acted, np.hstack([following, extra]))
        step = self._layout.pack(values, np.zeros(1, dtype=np.int64), 1)
        if self._network.by_likelihood:
            if self._history is None:
                self._history, self._log_posterior = step, self._classifier.log_prior(step)[0]
            self._log_posterior = (self._log_posterior + self._likelihoods(step)).log_softmax(0)
        else:
            self._history = step if self._history is None else self._history.then(step)
            self._log_posterior = self._network.nearest(self._history)[0].log()
        if terminal:
            self.new_episode()
        return self.probabilities

    def _likelihoods(self, step: Steps) -> torch.Tensor:
        """Of one step, per type. All the codes go through the decoder in one pass."""
        if self._classifier.tilts is not None:
            return self._classifier.row_likelihoods(step)[0]
        codes = self._network.quantiser.codes
        types = torch.arange(len(codes))
        copies = replace(step.rows(torch.zeros_like(types)), n_individuals=len(codes), individual=types)
        likelihoods: torch.Tensor = self._network.decoder(copies, codes)
        return likelihoods


def _row(columns: Columns, cells: Any) -> Floats:
    if isinstance(cells, Mapping | pd.Series):
        if absent := [name for name in columns.names if name not in cells]:
            raise InputError(f"The step lacks {absent}. Give every column, with NaN for a missing value.")
        return columns.row([cells[name] for name in columns.names])
    return columns.row(np.asarray(cells, dtype=object).ravel().tolist())

"""A fitted model of latent types, and how it scores individuals that it has not seen."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor

from unseen.arrays import Floats
from unseen.errors import InputError
from unseen.factors.classifier import Classifier
from unseen.factors.dictionary import Candidate
from unseen.factors.layout import Layout
from unseen.factors.network import Network, one_thread
from unseen.factors.refinement import locate
from unseen.factors.settings import TypeSettings
from unseen.factors.steps import CHUNK_ROWS, Steps
from unseen.factors.tilts import Tilts
from unseen.factors.tracker import TypeTracker
from unseen.transitions import Transitions


@dataclass(frozen=True, eq=False, repr=False)
class TypeModel:
    """What `unseen.fit_types` returns. Types are numbered from 0, the commonest first."""

    settings: TypeSettings
    layout: Layout
    network: Network
    unquantised: Network
    """The network after its warm start, which gives `embedding`; without one, ``network`` itself."""
    held_out_log_likelihood: float
    """Per held-out step, on the standardised scale. Compare it only between fits to one log with one seed."""
    held_out_gain: tuple[float, float] | None = None
    """What knowing the types adds to the held-out log-likelihood, and its standard error. The column mixture
    holds out every subject in turn, and the codes hold out some steps."""
    stability: float | None = None
    """The mean adjusted Rand index between the types found from different seeds; None with one start."""
    n_types_by_start: tuple[int, ...] = ()
    candidates: tuple[Candidate, ...] = ()
    """Under ``auto``: the evidence for each number of types that was tried."""
    notes: tuple[str, ...] = ()
    """Reasons to doubt the types. `fit_types` also issues them as warnings."""
    tilts: Tilts | None = None
    """Set if the column mixture predicted better than the codes, and so gives the types."""
    prior: Floats | None = None
    """The coefficients of P(type | first state), unless it says too little."""

    def __repr__(self) -> str:
        return f"TypeModel(n_types={self.n_types}, shares={self.shares.round(3).tolist()})"

    @property
    def classifier(self) -> Classifier:
        return Classifier(self.layout, self.network, self.tilts, self.prior)

    @property
    def n_types(self) -> int:
        return self.classifier.n_types

    @property
    def shares(self) -> Floats:
        """Each type's share of the population: the posterior before anything is seen."""
        return self.network.quantiser.log_shares.double().softmax(0).numpy()

    @property
    def codes(self) -> Floats:
        """The dictionary, one row per type. Types of the column mixture have none, and get indicators."""
        if self.tilts is not None:
            return np.eye(self.n_types)
        return self.network.quantiser.codes.detach().double().numpy()

    @property
    def metrics(self) -> dict[str, float]:
        found = {"n_types": self.n_types, "held_out_log_likelihood": self.held_out_log_likelihood}
        found["smallest_share"] = float(self.shares.min())
        return found if self.stability is None else found | {"stability": self.stability}

    def posterior(self, log: Transitions) -> pd.DataFrame:
        """P(type | all of a subject's steps), indexed by subject, with columns ``type_0``, ``type_1``, ….

        Without ``refine`` it is the paper's: all the mass on the code nearest to the encoder's output.
        A subject with no transition gets `shares`.
        """
        with self._steps(log) as steps:
            return self._frame(self.classifier.probabilities(steps)).set_axis(log.subject_ids)

    def table(self, log: Transitions) -> pd.DataFrame:
        """One row per subject: ``subject``, its most probable ``type``, and the probability of each."""
        table = self.posterior(log)
        table.insert(0, "type", table.to_numpy().argmax(axis=1))
        return table.rename_axis("subject").reset_index()

    def posterior_by_step(self, log: Transitions) -> pd.DataFrame:
        """One row per transition, indexed by subject and step: the posterior just after seeing it.

        The row for step t knows that step's outcome, so a policy may use it from step t + 1 on.
        """
        with self._steps(log) as steps:
            if self.settings.refine:
                rows = self.classifier.row_likelihoods(steps).numpy()
                so_far = torch.tensor(pd.DataFrame(rows).groupby(log.subject).cumsum().to_numpy())
                probabilities = (so_far + self.classifier.log_prior(steps)[steps.individual]).softmax(1)
            else:
                pieces = torch.split(
                    torch.arange(len(steps)), max(1, CHUNK_ROWS // max(1, int(steps.lengths.max())))
                )
                lengths = steps.position + 1
                prefixes = (steps.of(steps.individual[piece], lengths[piece]) for piece in pieces)
                probabilities = torch.cat([self.network.nearest(part) for part in prefixes])
            levels: list[Any] = [log.subject_ids[log.subject], steps.position.numpy()]
        return self._frame(probabilities).set_axis(
            pd.MultiIndex.from_arrays(levels, names=["subject", "step"])
        )

    def embedding(self, log: Transitions) -> pd.DataFrame:
        """Each subject's continuous z, for individuals who differ by degree rather than by kind."""
        with self._steps(log) as steps:
            z = locate(self.unquantised, steps) if self.settings.refine else self.unquantised.encode(steps)[0]
        return pd.DataFrame(z.double().numpy(), index=log.subject_ids).add_prefix("z_")

    def tracker(self) -> TypeTracker:
        """The posterior of one new individual, to be updated as it acts."""
        return TypeTracker(self.classifier)

    @contextmanager
    def _steps(self, log: Transitions) -> Iterator[Steps]:
        require_log(log)
        with threadpool_limits(1), one_thread():
            yield self.layout.steps(log)

    def _frame(self, probabilities: Tensor) -> pd.DataFrame:
        return pd.DataFrame(probabilities.numpy()).add_prefix("type_")


def require_log(log: object) -> None:
    if not isinstance(log, Transitions):
        raise InputError(
            f"Expected a log, and got a {type(log).__name__}. Build one with Transitions.from_frame."
        )

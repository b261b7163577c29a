"""Pool the folds' scores into estimates that keep their influence values, so a contrast is a subtraction."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from unseen.arrays import Flags, Floats
from unseen.errors import InputError
from unseen.evaluation.known_rates import ErrorRates
from unseen.evaluation.rare_ends import shortfall
from unseen.evaluation.scorer import Score
from unseen.transitions import Transitions


@dataclass(frozen=True, eq=False)
class Estimate:
    repeats: Floats
    """The value from each split."""
    influence: Floats
    """Per subject, averaged over the splits. It sums to about zero."""
    ends: Floats
    """(2, rows): what ends are expected to contribute, and what they did. No rows if nothing ends."""

    @classmethod
    def average(cls, splits: Sequence["Estimate"]) -> "Estimate":
        influence, ends = (
            np.mean([s.influence for s in splits], axis=0),
            np.mean([s.ends for s in splits], axis=0),
        )
        return cls(np.concatenate([s.repeats for s in splits]), influence, ends)

    def __sub__(self, other: "Estimate") -> "Estimate":
        ends = self.ends - other.ends if self.ends.shape == other.ends.shape else self.ends[:, :0]
        return Estimate(self.repeats - other.repeats, self.influence - other.influence, ends)

    @property
    def value(self) -> float:
        return float(self.repeats.mean())

    @property
    def split_sd(self) -> float:
        return float(self.repeats.std(ddof=1)) if len(self.repeats) > 1 else 0.0

    @property
    def se(self) -> float:
        """Clustered by subject, plus any shortfall of rare ends, plus what the number of splits leaves."""
        sampling = self.influence.var(ddof=1) * len(self.influence) + shortfall(self.ends)
        return float(np.sqrt(sampling + self.split_sd**2 / len(self.repeats)))

    def summary(self, level: float, name: str = "value") -> dict[str, float]:
        """The value with Student's interval, on one degree of freedom fewer than there are subjects."""
        value, se = self.value, self.se
        if not np.isfinite(value + se):
            raise InputError(
                "An estimate overflowed. Rescale the reward, and check that the policies take actions that "
                "the log has in similar states."
            )
        margin = float(stdtrit(len(self.influence) - 1, (1 + level) / 2)) * se
        return {name: value, "se": se, "lower": value - margin, "upper": value + margin}


class Pool:
    """One split's folds, put back together."""

    def __init__(
        self, log: Transitions, held_out: Sequence[Flags], shares: Sequence[Floats] | None = None
    ) -> None:
        self._log, self._held_out = log, held_out
        self._episodes = np.bincount(log.initial_subject, minlength=log.n_subjects) / len(log.initial_subject)
        self._rows = np.bincount(log.subject, minlength=log.n_subjects) / len(log)
        self._shares = None if shares is None else self._join(shares) / len(log.initial_subject)

    def _join(self, parts: Sequence[Floats]) -> Floats:
        whole = np.zeros((len(parts[0]), self._log.n_subjects))
        for flags, part in zip(self._held_out, parts, strict=True):
            whole[:, flags] = part
        return whole

    def estimate(
        self, scores: Sequence[Score], rates: ErrorRates | None = None, latent_type: int | None = None
    ) -> Estimate:
        """The value for everybody, or for one type."""
        log, which = self._log, slice(None) if latent_type is None else slice(latent_type, latent_type + 1)
        start = self._join([s.start for s in scores])[which].sum(axis=0) / len(log.initial_subject)
        correction = self._join([s.correction for s in scores])[which].sum(axis=0) / len(log)
        influence = self._join([s.through_em for s in scores])[
            -1 if latent_type is None else latent_type
        ] / len(log)
        value, share = start.sum() + correction.sum() + sum(s.offset for s in scores), 1.0
        if latent_type is not None and self._shares is not None:
            share = max(float(self._shares[latent_type].sum()), 1e-9)
            start = start - value / share * self._shares[latent_type]
        influence += start - start.sum() * self._episodes + correction - correction.sum() * self._rows
        by_record = [s.by_record[which].sum(axis=0) for s in scores if s.by_record is not None]
        if rates is not None and by_record:
            influence += rates.influence(log, np.sum(by_record, axis=0) / len(log))
        ends = np.zeros((2, len(log) if any(s.ends is not None for s in scores) else 0))
        for flags, score in zip(self._held_out, scores, strict=True):
            if score.ends is not None:
                ends[:, flags[log.subject]] = score.ends[which].sum(axis=0) / len(log)
        return Estimate(np.array([value / share]), influence / share, ends / share)

"""An estimate that keeps its influence values, so that a contrast is a subtraction."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtrit

from unseen.arrays import Floats
from unseen.errors import InputError
from unseen.evaluation.numerics import LARGEST_EXPONENT


@dataclass(frozen=True, eq=False)
class Estimate:
    repeats: Floats
    """The value from each split."""
    influence: Floats
    """Per subject, averaged over the splits. It sums to about zero."""
    through_em: Floats
    """The part of ``influence`` that comes from having fitted EM."""
    ends: Floats
    """(2, rows): what ends are expected to contribute, and what they did. No rows if nothing ends."""

    @classmethod
    def average(cls, splits: Sequence["Estimate"]) -> "Estimate":
        return cls(
            np.concatenate([split.repeats for split in splits]),
            np.mean([split.influence for split in splits], axis=0),
            np.mean([split.through_em for split in splits], axis=0),
            np.mean([split.ends for split in splits], axis=0),
        )

    def __sub__(self, other: "Estimate") -> "Estimate":
        ends = self.ends - other.ends if self.ends.shape == other.ends.shape else self.ends[:, :0]
        return Estimate(
            self.repeats - other.repeats,
            self.influence - other.influence,
            self.through_em - other.through_em,
            ends,
        )

    def scaled(self, factor: float) -> "Estimate":
        return Estimate(*(factor * part for part in vars(self).values()))

    def given_em(self) -> "Estimate":
        """As if EM's classes were known."""
        return replace(self, influence=self.influence - self.through_em, through_em=0 * self.through_em)

    @property
    def value(self) -> float:
        return float(self.repeats.mean())

    @property
    def split_sd(self) -> float:
        return float(self.repeats.std(ddof=1)) if len(self.repeats) > 1 else 0.0

    @property
    def se(self) -> float:
        """Clustered by subject, plus any shortfall of rare ends, plus what the number of splits leaves."""
        clustered = self.influence.var(ddof=1) * len(self.influence)
        expected, realised = self.ends
        shortfall = max(0.0, float(expected @ expected - realised @ realised))
        return float(np.sqrt(clustered + shortfall + self.split_sd**2 / len(self.repeats)))

    def summary(
        self, level: float, name: str = "value", within: tuple[float, float] | None = None
    ) -> dict[str, float]:
        """The value with Student's interval, on one degree of freedom fewer than there are subjects.

        Both are cut to lie ``within`` what is possible, which cannot lower the coverage.
        """
        value, se = self.value, self.se
        if not np.isfinite(value + se):
            raise InputError(
                "An estimate overflowed. Rescale the reward, and check that the policies take actions that "
                "the log has in similar states."
            )
        margin = float(stdtrit(len(self.influence) - 1, (1 + level) / 2)) * se
        value, lower, upper = np.clip(
            [value, value - margin, value + margin], *within or (-np.inf, np.inf)
        ).tolist()
        return {name: value, "se": se, "lower": lower, "upper": upper}

    def ratio_to(self, other: "Estimate", level: float) -> dict[str, float]:
        """With an interval by the delta method for its logarithm. Missing unless both values are positive."""
        ratio = lower = upper = np.nan
        if min(self.value, other.value) > 0:
            ratio = self.value / other.value
            of_log = (self.scaled(1 / self.value) - other.scaled(1 / other.value)).summary(level)
            lower, upper = ratio * np.exp(
                np.clip([of_log["lower"], of_log["upper"]], -LARGEST_EXPONENT, LARGEST_EXPONENT)
            )
        return {"ratio": ratio, "ratio_lower": lower, "ratio_upper": upper}

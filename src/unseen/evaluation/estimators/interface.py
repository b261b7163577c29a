"""What an estimator's file provides, under the name ``ESTIMATOR``."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from unseen.evaluation.inference.scores import Score
from unseen.evaluation.policy_fit import PolicyFit


@dataclass(frozen=True)
class Estimator:
    score: Callable[[PolicyFit[Any]], Score]
    """From one policy's nuisances on one fold to sums per held-out subject."""
    checked_against_lure: bool = False
    """For an estimator that leans more on EM's model. `lure` then runs beside it, and they must agree."""
    is_endless: bool = False
    """For an estimator that has no meaning under a horizon."""

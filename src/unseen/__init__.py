"""Offline policy evaluation when the recorded action is wrong and the patient's type is hidden.

Names load on first use, so that a workflow stage pays only for the libraries that it needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from unseen.errors import InputError as InputError
    from unseen.evaluation.analyses.rehearsal import rehearse as rehearse
    from unseen.evaluation.api import evaluate as evaluate
    from unseen.evaluation.api import learn_policy as learn_policy
    from unseen.evaluation.api import plan_review as plan_review
    from unseen.evaluation.api import sensitivity_analysis as sensitivity_analysis
    from unseen.factors.fit import fit_types as fit_types
    from unseen.policy import Shift as Shift
    from unseen.transitions import Transitions as Transitions

__version__ = "0.1.0"

_HOMES = {
    "InputError": "unseen.errors",
    "Shift": "unseen.policy",
    "Transitions": "unseen.transitions",
    "evaluate": "unseen.evaluation.api",
    "learn_policy": "unseen.evaluation.api",
    "plan_review": "unseen.evaluation.api",
    "rehearse": "unseen.evaluation.analyses.rehearsal",
    "sensitivity_analysis": "unseen.evaluation.api",
    "fit_types": "unseen.factors.fit",
}
__all__ = [
    "InputError",
    "Shift",
    "Transitions",
    "evaluate",
    "fit_types",
    "learn_policy",
    "plan_review",
    "rehearse",
    "sensitivity_analysis",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'unseen' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)

"""ICU-Sepsis: a Markov decision process that Choudhary, Gupta and Thomas fitted to MIMIC-III (MIT licence).

Its tables come from their package, which is never imported: that would need the unmaintained `gym`.
The yes/no action, usual care's exploration, the cost and the records are ours.
"""

from functools import cache
from importlib import metadata

import numpy as np
import pandas as pd

from unseen.errors import InputError
from unseen.worlds.finite import FiniteWorld

PACKAGE, VERSION, TABLES = "icu-sepsis", "2.0.1", "icu_sepsis/envs/assets/dynamics.npz"
N_LIVING = 713
"""The next state is death, and the two after it are survival."""
N_DOSES, LEAST_FLUID_LEVEL = 5, 2
"""An action is one of five levels of fluid with one of five of vasopressor. Ours is fluid from this level."""
EXPLORATION = 0.1
"""How often usual care picks any of the 25 actions alike, so that both of ours occur in every state."""
SOFA_AT_DEATH = 24.0
"""The top of the scale."""


@cache
def icu_sepsis() -> FiniteWorld:
    """The state is its cluster's 47 coordinates and its SOFA. The cost is the SOFA of the state reached."""
    try:
        path = metadata.distribution(PACKAGE).locate_file(TABLES)
    except metadata.PackageNotFoundError:
        raise InputError(
            f"The ICU-Sepsis world needs its authors' tables. Run: pip install --no-deps {PACKAGE}=={VERSION}"
        ) from None
    with np.load(str(path)) as tables:
        start, sofa, centres, expert, moves = (
            tables[name][:N_LIVING]
            for name in ("d_0", "sofa_scores", "state_cluster_centers", "expert_policy", "tx_mat")
        )
    usual = (1 - EXPLORATION) * expert + EXPLORATION / N_DOSES**2
    treats = np.arange(N_DOSES**2) // N_DOSES >= LEAST_FLUID_LEVEL
    # Within either of our actions, theirs are mixed as usual care mixes them.
    within = usual[:, None, :] * np.array([~treats, treats])
    moves = (within / within.sum(axis=2, keepdims=True)) @ moves
    survival = moves[:, :, N_LIVING + 1 :].sum(axis=2, keepdims=True)
    return FiniteWorld(
        states=pd.DataFrame({**{f"x{i}": column for i, column in enumerate(centres.T)}, "sofa": sofa}),
        start=start / start.sum(),
        usual_care=usual[:, treats].sum(axis=1),
        moves=np.concatenate([moves[:, :, : N_LIVING + 1], survival], axis=2),
        reward=np.append(sofa, [SOFA_AT_DEATH, 0.0]),
    )

"""A baseline for latent types: a plain mixture of count tables, fitted by EM.

Given its type, each state column starts by P(level | type) and moves by P(next level | level, action, type),
independently of the others. A continuous column is cut at its quantiles, and a continuous action at zero.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import logsumexp, softmax

from unseen.arrays import Floats
from unseen.transitions import Transitions

N_BINS, MOST_LEVELS = 5, 10
PSEUDO_COUNT = 0.5
N_STARTS, MAX_ROUNDS, TOLERANCE = 10, 300, 1e-3


def fit_count_mixture(log: Transitions, n_types: int, seed: int) -> Callable[[Transitions], Floats]:
    """Returns the function from a log, whose state is numeric, to each subject's posterior."""
    cuts = {str(name): _cuts(column) for name, column in log.state.items()}
    counts, table = _counts(log, cuts)
    same_table = sparse.csr_array((np.ones(len(table)), (table, np.arange(len(table)))))
    rng, fits = np.random.default_rng(seed), []
    for _ in range(N_STARTS):
        posterior, before = rng.dirichlet(np.ones(n_types), log.n_subjects), -np.inf
        for _ in range(MAX_ROUNDS):
            totals = counts.T @ posterior + PSEUDO_COUNT
            log_chances = np.log(totals / (same_table @ totals)[table])
            log_shares = np.log((posterior.sum(axis=0) + PSEUDO_COUNT) / log.n_subjects)
            joint = counts @ log_chances + log_shares
            posterior, likelihood = softmax(joint, axis=1), logsumexp(joint, axis=1).sum()
            if abs(likelihood - before) < TOLERANCE:
                break
            before = likelihood
        fits.append((likelihood, log_chances, log_shares))
    _, log_chances, log_shares = max(fits, key=lambda fit: fit[0])
    return lambda new: np.asarray(softmax(_counts(new, cuts)[0] @ log_chances + log_shares, axis=1))


def _cuts(column: "pd.Series[float]") -> Floats:
    levels = np.unique(column.dropna())
    if len(levels) <= MOST_LEVELS:
        return np.asarray((levels[1:] + levels[:-1]) / 2)
    return np.asarray(np.nanquantile(column, np.arange(1, N_BINS) / N_BINS))


def _counts(log: Transitions, cuts: dict[str, Floats]) -> tuple[sparse.csr_array, Floats]:
    """Per subject, how often each entry occurs; and per entry, the distribution that it belongs to."""
    action, n_actions = log.action, log.n_actions
    if not n_actions:
        action, n_actions = (action > 0) @ 2 ** np.arange(action.shape[1]), 2 ** action.shape[1]
    blocks, sizes = [], []
    for name, edges in cuts.items():
        n, seen = len(edges) + 1, log.next_state[name].notna().to_numpy()
        first, now, following = (
            np.searchsorted(edges, frame[name]) for frame in (log.initial_state, log.state, log.next_state)
        )
        entry = np.concatenate([first, ((1 + now * n_actions + action) * n + following)[seen]])
        subject = np.concatenate([log.initial_subject, log.subject[seen]])
        shape = log.n_subjects, (1 + n * n_actions) * n
        blocks.append(sparse.csr_array((np.ones(len(entry)), (subject, entry)), shape=shape))
        sizes += [n] * (1 + n * n_actions)
    return sparse.csr_array(sparse.hstack(blocks)), np.repeat(np.arange(len(sizes)), sizes)

"""Forward selection of the state's non-linear terms."""

from itertools import combinations

import numpy as np

from unseen.arrays import Floats
from unseen.evaluation.learners.encoding import StateFeatures, Term
from unseen.evaluation.learners.linear import NUMERICAL_RIDGE, regress, residuals, solve_linear, sweep
from unseen.evaluation.numerics import NO_SPREAD, chunks

LEAST_ROWS_PER_FEATURE = 20
"""A log with fewer can hardly fit its linear terms, and gets no others."""
MOST_TERMS, ROWS_PER_TERM = 24, 100
"""Each term slows every step of EM, and needs rows of its own."""
MOST_COLUMNS_BENT, MOST_COLUMNS_MULTIPLIED = 40, 16
"""Only the most relevant columns give candidates, which keeps those to about 500."""
RANKING_TARGETS = 3
"""Relevance is judged on the last targets, among which is the trace."""
KINKS, BUMPS = (-1, 0, 1), (-2, -1, 0, 1, 2)
"""Their places, in standard deviations from the mean: where nearly all rows are."""
SPENT = 1e-6
"""Per row, the variance at which a candidate or a target has nothing left to give."""


def choose_terms(
    state: StateFeatures,
    design: Floats,
    targets: Floats,
    actions: Floats,
    types: Floats | None = None,
) -> tuple[Term, ...]:
    """The terms that clearly help to predict a target within classes, or the action within types.

    ``actions`` flags each row's action: the recorded one at first, and later its likeliest hidden one.
    ``types`` flags its likeliest type.
    """
    size, n_rows = design.shape
    if state.cells or size == 1 or n_rows < LEAST_ROWS_PER_FEATURE * size:
        return ()
    left = residuals(design, np.vstack([targets, actions[1:]]))
    left /= left.std(axis=1, keepdims=True) + NO_SPREAD
    ranking = np.nan_to_num(targets[-RANKING_TARGETS:]) if len(targets) else actions
    relevance = np.abs(regress(design, ranking, design[:1])[0]).sum(axis=0)[1:] * design[1:].std(axis=1)
    candidates = _candidates(state, (1 + np.argsort(-relevance, kind="stable")).tolist())
    if not candidates:
        return ()
    types = design[:1] if types is None else types
    classes = (types[:, None] * actions).reshape(-1, n_rows)
    grams = np.zeros((len(classes), *[size + len(candidates) + len(left)] * 2))
    for rows in chunks(n_rows):  # all rows' candidates at once would be the largest thing in memory
        part = design[:, rows]
        stacked = np.vstack([part, *(term(part) for term in candidates), left[:, rows]])
        for gram, flags in zip(grams, classes[:, rows], strict=True):
            own = stacked.compress(flags > 0, axis=1) * np.sqrt(flags[flags > 0])
            gram += own @ own.T
    by_type = grams.reshape(len(types), len(actions), *grams.shape[1:]).sum(axis=1)
    scatter = solve_linear(np.concatenate([grams, by_type]), size, ridge=NUMERICAL_RIDGE)[1]
    count, n_views = len(candidates), len(targets)
    degrees = np.maximum(np.append(classes.sum(axis=1), types.sum(axis=1)) - size, 0)[:, None, None]
    # BIC's price, plus that of searching among candidates and targets, plus AIC's for a slope in each class.
    threshold = np.log(n_rows) + 2 * np.log(count * len(left)) + 2 * len(classes)
    chosen: list[Term] = []
    while len(chosen) < min(MOST_TERMS, n_rows // ROWS_PER_TERM):
        spread = np.maximum(np.einsum("gii->gi", scatter), 0) + SPENT * n_rows
        gain = degrees * scatter[:, :count, count:] ** 2 / (spread[:, :count, None] * spread[:, None, count:])
        of_views, of_action = gain[: len(classes), :, :n_views], gain[len(classes) :, :, n_views:]
        score = np.hstack([of_views.sum(axis=0), of_action.sum(axis=0)]).max(axis=1)
        if score.max() < threshold:
            break
        chosen.append(candidates[int(score.argmax())])
        scatter = sweep(scatter, int(score.argmax()))
    return tuple(chosen)


def _candidates(state: StateFeatures, ranked: list[int]) -> list[Term]:
    columns = sorted([i for i in ranked if i <= len(state.continuous)][:MOST_COLUMNS_BENT])
    return [
        *(Term("product", i, i) for i in columns),
        *(Term("cube", i, 0) for i in columns),
        *(Term("kink", i, place) for i in columns for place in KINKS),
        *(Term("bump", i, place) for i in columns for place in BUMPS),
        *(Term("product", i, j) for i, j in combinations(sorted(ranked[:MOST_COLUMNS_MULTIPLIED]), 2)),
    ]

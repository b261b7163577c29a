"""The column mixture (ours): types that differ from one common forecast in a few columns.

The forecast p₀ is the decoder's, at one code for everybody. Type k tilts it, one outcome at a time:

    discrete      pₖ(level) ∝ p₀(level)^λ · wₖ(outcome, level before, action, level)
    continuous    the outcome's normal score under p₀ is N(βₖ · (1, value before, action), σₖ²)

With λ = w = σ = 1 and β = 0 a type is the forecast itself. With λ = 0 it is a table of counts.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from scipy.special import ndtri, stdtr
from torch import Tensor

from unseen.arrays import Flags, Floats, Ints
from unseen.factors.decoder import Decoder
from unseen.factors.layout import Layout
from unseen.factors.steps import Steps, as_array

MAX_ACTION_FEATURES = 15
"""The commonest actions, or the first continuous ones, may each change a tilt."""
MAX_ACTION_SIGNS = 3
"""A table tells continuous actions apart by whether each of the first few is above its mean."""
MAX_SCORE = 5.0
"""So that one typing error cannot decide a subject's type."""


@dataclass(frozen=True, eq=False)
class Tables:
    """Numbers the entries (outcome, level before, action, level) of all discrete outcomes' tables."""

    layout: Layout

    @property
    def n_actions(self) -> int:
        action = self.layout.variables.action
        if action.names == ("action",):
            return 1 + min(action.n_features, MAX_ACTION_FEATURES)
        return int(2 ** min(action.n_features, MAX_ACTION_SIGNS))

    @cached_property
    def starts(self) -> Ints:
        """Each outcome's first entry, and then the number of entries. A level before may be unknown."""
        n = self.layout.n_levels
        return np.append(0, np.cumsum((n + 1) * self.n_actions * n))

    def action(self, features: Floats) -> Ints:
        """From the action's centred features, which are positive for the level that was taken."""
        if self.layout.variables.action.names == ("action",):
            return np.asarray((features > 0) @ np.arange(1, features.shape[1] + 1))
        signs = features[:, :MAX_ACTION_SIGNS] > 0
        return np.asarray(signs @ 2 ** np.arange(signs.shape[1]))

    def entries(self) -> pd.DataFrame:
        """One row per entry. ``move`` is in grades where levels are numbers, and else only says "changed"."""
        parts = [np.empty((5, 0))]
        for j, ranks in enumerate(self.layout.ranks):
            before, action, level = np.indices((len(ranks) + 1, self.n_actions, len(ranks))).reshape(3, -1)
            rank = np.append(ranks, np.nan)
            move = rank[level] - rank[before] if np.isfinite(rank[0]) else level != before
            parts.append(np.array([np.full(len(level), j), before, action, level, move]))
        return pd.DataFrame(np.hstack(parts).T, columns=["outcome", "before", "action", "level", "move"])


@dataclass(frozen=True, eq=False)
class Cells:
    """A cell is one discrete outcome of one step."""

    row: Ints
    outcome: Ints
    entry: Ints
    """The one that happened."""
    log_chance: Floats
    """Of what happened."""
    chances: sparse.csr_array
    """(cells, entries): the chance of each level that the cell could have taken."""

    @classmethod
    def of(cls, tables: Tables, log_chances: Floats, before: Floats, action: Ints, level: Ints) -> Self:
        row, outcome = np.nonzero(level >= 0)
        n_levels, was, taken = tables.layout.n_levels[outcome], before[row, outcome], level[row, outcome]
        was = np.where(np.isnan(was), n_levels, was).astype(np.int64)
        first = tables.starts[outcome] + (was * tables.n_actions + action[row]) * n_levels
        cell, possible = np.nonzero(np.arange(len(log_chances)) < n_levels[:, None])
        chances = sparse.csr_array(
            (np.exp(log_chances[possible, outcome[cell], row[cell]]), (cell, first[cell] + possible)),
            shape=(len(row), tables.starts[-1]),
        )
        return cls(row, outcome, first + taken, log_chances[taken, outcome, row], chances)

    def tempered(self, trust: Floats) -> "Cells":
        power, chances = trust[self.outcome], self.chances.copy()
        chances.data **= np.repeat(power, np.diff(chances.indptr))
        return replace(self, log_chance=power * self.log_chance, chances=chances)

    def take(self, cells: Flags) -> "Cells":
        places = self.row[cells], self.outcome[cells], self.entry[cells]
        return Cells(*places, self.log_chance[cells], self.chances[np.flatnonzero(cells)])

    def renumbered(self, numbers: Ints) -> "Cells":
        return replace(self, row=numbers[self.row])

    def log_likelihoods(self, weights: Floats) -> Floats:
        """(cells, types)."""
        normaliser = self.chances @ weights
        return np.asarray(self.log_chance[:, None] + np.log(weights.take(self.entry, axis=0) / normaliser))


@dataclass(frozen=True, eq=False)
class Forecast:
    """What the common forecast said of some steps, beside what happened."""

    cells: Cells
    log_density: Floats
    """Per row, of its continuous outcomes."""
    scores: Floats
    """(continuous outcomes, rows): normal scores."""
    observed: Floats
    design: Floats
    """(continuous outcomes, regressors, rows)."""

    @classmethod
    @torch.no_grad()
    def of(cls, tables: Tables, decoder: Decoder, code: Tensor, steps: Steps) -> Self:
        context = decoder.context(steps)
        residual, log_scale, log_chances = decoder.predict(context, code[:, None])
        log_density = as_array((decoder.student(residual, log_scale) * context.observed).sum(0))
        surprise = as_array(decoder.standardise(residual, log_scale)[0])
        df = as_array(decoder.degrees_of_freedom())[:, None]
        scores = ndtri(stdtr(df, surprise)).clip(-MAX_SCORE, MAX_SCORE)
        condition, before = as_array(steps.condition), as_array(steps.before)
        action = condition[:, condition.shape[1] - decoder.n_actions :][:, :MAX_ACTION_FEATURES]
        n_continuous = len(scores)
        design = np.ones((n_continuous, 2 + action.shape[1], len(steps)))
        design[:, 1], design[:, 2:] = np.nan_to_num(before[:, :n_continuous]).T, action.T
        level = steps.level.cpu().numpy()
        cells = Cells.of(
            tables, as_array(log_chances), before[:, n_continuous:], tables.action(action), level
        )
        return cls(cells, log_density, scores, as_array(context.observed), design)

    def tempered(self, trust: Floats) -> "Forecast":
        """With each discrete outcome's chances raised to the power λ."""
        return replace(self, cells=self.cells.tempered(trust))


@dataclass(frozen=True, eq=False)
class Tilts:
    trust: Floats
    """λ, per discrete outcome."""
    weights: Floats
    """w: (entries, types)."""
    slopes: Floats
    """β: (continuous outcomes, types, regressors)."""
    scales: Floats
    """σ: (continuous outcomes, types)."""

    @classmethod
    def none(cls, trust: Floats, n_entries: int, n_outcomes: int, n_regressors: int) -> Self:
        """One type, which is the tempered forecast."""
        weights = np.ones((n_entries, 1))
        return cls(trust, weights, np.zeros((n_outcomes, 1, n_regressors)), np.ones((n_outcomes, 1)))

    def take(self, types: Ints) -> "Tilts":
        return Tilts(self.trust, self.weights[:, types], self.slopes[:, types], self.scales[:, types])

    def row_likelihoods(self, forecast: Forecast) -> Floats:
        """log p(s′, r | s, a, type), for every row and every type. ``forecast`` is tempered already."""
        cells, n_rows = forecast.cells, len(forecast.log_density)
        discrete = add_up(cells.log_likelihoods(self.weights), cells.row, n_rows)
        scores, scales = forecast.scores[:, None], self.scales[:, :, None]
        ratios = 0.5 * (scores**2 - ((scores - self.slopes @ forecast.design) / scales) ** 2) - np.log(scales)
        continuous = np.einsum("jr,jkr->rk", forecast.observed, ratios)
        return np.asarray(forecast.log_density[:, None] + discrete + continuous)


def add_up(values: Floats, group: Ints, n_groups: int) -> Floats:
    """Sums of the rows of ``values``, by group."""
    return np.column_stack([np.bincount(group, column, n_groups) for column in values.T]).astype(float)

"""Error rates from two views of the action, with no model of the outcome (Hui and Walter, 1980).

Rows are counted by stratum, record, second record and proxy bin. The chance of each action differs between
the strata and the views' laws do not, and that identifies the laws:

    P(ã, ã₂, z | stratum) = Σₐ b(a | stratum) · P(ã | a) · P(ã₂ | a) · P(z | a, stratum)

A proxy may also be shifted by the state, and its law is free or of one smooth family; AIC chooses.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.special import ndtr, softmax

from unseen.arrays import Floats

START_ACCURACY = 0.7
"""The search starts from records that are mostly right, which also names the classes."""
PRIOR_PRECISION = 0.1
"""About the start, on log-odds. It keeps a rate of zero finite, and a rate that nothing identifies vague."""
MOST_STEPS, CONVERGED, MOST_HALVINGS = 100, 1e-3, 12
"""Fisher scoring stops about 0.03 standard errors from the optimum."""
LONGEST_STEP, NUDGE = 1.0, 1e-6
"""In log-odds: of a step of the search, and of a numerical derivative."""
SIMPLER_MARGIN = 2.0
"""In AIC. With it a needless parameter is taken once in twenty logs, and not once in six."""
LEAST_EXPECTED = 3.0
"""A cell that expects fewer rows is too sparse for the test of fit, and is pooled with its like."""
LEAST_CHANCE = 1e-12


@dataclass(frozen=True, eq=False)
class ViewTable:
    counts: Floats
    """(strata, records, second records + 1, bins + 1). The last place of either view is for its absence."""
    cuts: Floats | None
    """Between the bins, on a standardised scale, if the proxy is continuous."""
    trend: Floats
    """(actions − 1, strata): each stratum's shares of the records, standardised."""

    @property
    def n_bins(self) -> int:
        return int(self.counts.shape[3]) - 1


@dataclass(frozen=True, eq=False)
class TableModel:
    table: ViewTable
    is_smooth: bool
    """Whether the proxy's law is one curve that the action shifts and scales, or else free in every bin."""
    shifts: Floats
    """(parameters, strata): the ways in which the state may shift the proxy."""

    def start(self) -> list[Floats]:
        """The parameters in blocks: behaviour, record, second record, proxy, and the proxy's shifts."""
        counts = self.table.counts + LEAST_CHANCE
        k = counts.shape[1]
        records = START_ACCURACY * np.eye(k) + (1 - START_ACCURACY) / k
        proxy = counts[..., :-1].sum(axis=(0, 2)) + 1
        if self.is_smooth:
            places = np.linspace(-1, 1, self.table.n_bins)
            own = np.append(2 * proxy @ places / proxy.sum(axis=1), np.zeros(k + 2))
        else:
            own = _log_odds(proxy)
        second = _log_odds(counts[:, :, :-1].sum(axis=(0, 3)) + 1)
        return [
            _log_odds(counts.sum(axis=(2, 3)) + 1),
            _log_odds(records),
            second,
            own,
            np.zeros(len(self.shifts)),
        ]

    def laws(self, blocks: list[Floats]) -> tuple[Floats, Floats, Floats, Floats]:
        """For a batch of parameters, first axis: b, and the three views' chances given the action."""
        behaviour, record, second, own, slopes = blocks
        shift, k = (slopes @ self.shifts)[:, :, None, None], record.shape[1]
        if self.is_smooth:  # Jones and Pewsey's sinh-arcsinh family, which holds the normal law
            assert self.table.cuts is not None
            centre, scale = own[:, None, :k, None], own[:, None, k:-2, None]
            skew, tails = own[:, -2:].T[:, :, None, None, None]
            standard = (self.table.cuts - centre - shift) / np.exp(scale)
            below = ndtr(np.sinh(np.exp(tails) * np.arcsinh(standard) - skew))
            proxy = np.diff(below, prepend=0, append=1)
        elif self.table.n_bins:
            tilt = shift * np.linspace(-2, 2, self.table.n_bins)
            proxy = softmax(_padded(own, 0)[:, None] + tilt, axis=-1)
        else:
            proxy = np.empty((len(record), behaviour.shape[1], k, 0))
        second = softmax(_padded(second, 0), axis=-1)[..., : self.table.counts.shape[2] - 1]
        return softmax(_padded(behaviour, 0), axis=-1), softmax(_padded(record, 0), axis=-1), second, proxy

    def log_cells(self, blocks: list[Floats]) -> Floats:
        """An absent view counts for a factor of one, so its absence is no evidence."""
        behaviour, record, second, proxy = self.laws(blocks)
        second, proxy = (np.roll(_padded(view, 1), -1, axis=-1) for view in (second, proxy))
        pairs = (record[:, :, :, None] * second[:, :, None, :]).reshape(*record.shape[:2], -1)
        cells = pairs.transpose(0, 2, 1)[:, None] @ (behaviour[..., None] * proxy)
        return np.log(np.maximum(cells, LEAST_CHANCE)).reshape(len(record), *self.table.counts.shape)


@dataclass(frozen=True, eq=False)
class TableFit:
    record: Floats
    second: Floats
    """Like ``record``, as [true, recorded]; without columns if there is no second record."""
    influence: Floats
    """(true, recorded, *cells): how one row in each cell moves ``record``."""
    se: Floats
    """Of ``record``, from the curvature. Unlike the influence, it stays large where nothing is identified."""
    deviance: float
    misfit: float
    """Pearson's χ²."""
    degrees: int
    n_parameters: int


def fit_table(table: ViewTable) -> TableFit:
    """The simplest model that no larger one clearly beats."""
    n_strata = len(table.counts)
    shifts = [np.empty((0, n_strata)), table.trend, np.eye(n_strata)[1:]]
    if table.cuts is None:  # few values cannot show a shift in each stratum and the rates too
        shifts = shifts[: 2 if table.n_bins else 1]
    families = (False,) if table.cuts is None else (True, False)
    fits = sorted(
        (_maximise(TableModel(table, *way)) for way in product(families, shifts)),
        key=lambda fit: fit.n_parameters,
    )
    best = fits[0]
    for fit in fits[1:]:
        if fit.deviance + 2 * fit.n_parameters + SIMPLER_MARGIN < best.deviance + 2 * best.n_parameters:
            best = fit
    return best


def _maximise(model: TableModel) -> TableFit:
    """Fisher scoring, with numerical derivatives: the table is small."""
    counts, blocks = model.table.counts, model.start()
    start, ends = (
        np.concatenate([block.ravel() for block in blocks]),
        np.cumsum([block.size for block in blocks]),
    )

    def split(batch: Floats) -> list[Floats]:
        parts = np.split(batch, ends[:-1], axis=1)
        return [part.reshape(len(batch), *block.shape) for part, block in zip(parts, blocks, strict=True)]

    def objective(at: Floats) -> float:
        return float(
            np.vdot(counts, model.log_cells(split(at[None])))
            - PRIOR_PRECISION * ((at - start) ** 2).sum() / 2
        )

    at, current = start, objective(start)
    for _ in range(MOST_STEPS):
        nudged = split(at + NUDGE * np.eye(len(at) + 1, len(at), k=-1))
        logs = model.log_cells(nudged)
        scores, expected = (
            (logs[1:] - logs[0]).reshape(len(at), -1) / NUDGE,
            _expected(counts, np.exp(logs[0])),
        )
        covariance = np.linalg.inv(scores * expected.ravel() @ scores.T + PRIOR_PRECISION * np.eye(len(at)))
        gradient = scores @ counts.ravel() - PRIOR_PRECISION * (at - start)
        step = covariance @ gradient
        if gradient @ step < CONVERGED:
            break
        step /= max(1.0, np.abs(step).max() / LONGEST_STEP)
        tried = (at + step / 2**i for i in range(MOST_HALVINGS))
        if (better := next((point for point in tried if objective(point) > current), None)) is None:
            break
        at, current = better, objective(better)

    _, records, seconds, _ = model.laws(nudged)
    slopes = np.moveaxis(records[1:] - records[0], 0, -1) / NUDGE
    seen = counts > 0
    return TableFit(
        records[0],
        seconds[0],
        (slopes @ covariance @ scores).reshape(*records[0].shape, *counts.shape),
        np.sqrt((slopes @ covariance * slopes).sum(axis=-1)),
        deviance=float(2 * counts[seen] @ np.log(counts[seen] / expected[seen])),
        misfit=_pearson(counts, expected),
        degrees=_free_cells(counts, expected) - len(at),
        n_parameters=len(at),
    )


_THERE, _ABSENT = slice(None, -1), slice(-1, None)
_PATTERNS = list(product((_THERE, _ABSENT), repeat=2))


def _expected(counts: Floats, cells: Floats) -> Floats:
    """Which views are present may depend on the stratum and the record, in any way."""
    expected, by_record = np.zeros_like(counts), counts.sum(axis=(2, 3), keepdims=True)
    for second, bins in _PATTERNS:
        share = counts[:, :, second, bins].sum(axis=(2, 3), keepdims=True) / np.maximum(by_record, 1)
        expected[:, :, second, bins] = (
            by_record.sum(axis=1, keepdims=True) * share * cells[:, :, second, bins]
        )
    return expected


def _pearson(counts: Floats, expected: Floats) -> float:
    filled = expected >= LEAST_EXPECTED
    seen, due = (np.append(table[filled], table[~filled].sum()) for table in (counts, expected))
    return float(((seen - due) ** 2 / np.maximum(due, LEAST_EXPECTED)).sum())


def _free_cells(counts: Floats, expected: Floats) -> int:
    """The filled cells, less one for each stratum, and one for each further pattern of presence."""
    patterns = sum(int(counts[:, :, second, bins].any(axis=(2, 3)).sum()) for second, bins in _PATTERNS)
    return (
        int((expected >= LEAST_EXPECTED).sum()) - len(counts) - patterns + int(counts.any(axis=(2, 3)).sum())
    )


def _log_odds(counts: Floats) -> Floats:
    return np.asarray(np.log(counts[:, 1:] / counts[:, :1]))


def _padded(values: Floats, first: float) -> Floats:
    return np.concatenate([np.full((*values.shape[:-1], 1), first), values], axis=-1)

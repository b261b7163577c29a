"""The discrete choices that define the mixture. They are made once, and pass to every fold."""

from dataclasses import dataclass, field, fields, replace

import numpy as np

from unseen.arrays import Floats
from unseen.evaluation.followed import FollowedLog
from unseen.evaluation.learners.candidates import Candidates, record_targets
from unseen.evaluation.learners.encoding import ColumnLevels, StateEncoder, StateFeatures, numbers_of
from unseen.evaluation.learners.features import choose_state_features, room_for, set_aside
from unseen.evaluation.learners.linear import residuals
from unseen.evaluation.learners.screening import responses
from unseen.evaluation.learners.terms import choose_terms
from unseen.evaluation.logs import recorded, subsample
from unseen.evaluation.mixture.view_selection import DETERMINED, choose_view
from unseen.evaluation.mixture.views import NEXT, ViewColumns, carried_forward, view_names, view_values
from unseen.evaluation.numerics import centre_and_scale, one_hot

SELECTION_ROWS = 50_000
"""A term that so many rows cannot show is too small to matter."""
STALE_SHARE = 0.2
"""A column that is carried forward this often has a spike at no change, which EM would take for a class."""
LEAST_ROWS_TO_SEPARATE = 20
"""With fewer treated or untreated rows, a column could separate them by chance."""
POINT_MASS = 0.05
"""The share of untreated rows at one value that marks a dose, and not a measurement."""


@dataclass(frozen=True)
class LogFeatures:
    state: StateFeatures
    outcome: ViewColumns
    trace: ViewColumns
    record_copies: tuple[str, ...] = ()
    """Next-state columns that give the record away, and so are kept out of the outcome."""
    stale: tuple[str, ...] = ()
    """Next-state columns that are often carried forward, kept out of the outcome while fresh ones remain."""
    unscreened: StateFeatures | None = field(default=None, kw_only=True)
    """Every column, for users' learners, if ``state`` leaves some out."""
    record_is_exact: bool = field(default=False, kw_only=True)
    """If so, a mixture is over the types alone."""

    @property
    def views(self) -> tuple[ViewColumns, ViewColumns]:
        return self.outcome, self.trace


def choose_features(log: FollowedLog, record_is_exact: bool = False) -> LogFeatures:
    """Its columns and non-linear terms. Every coefficient is then fitted on training folds."""
    described = StateFeatures.describe(log)
    state = choose_state_features(log, described, len(log), for_em=True)
    part = subsample(log, SELECTION_ROWS)[0]
    state = _keeping_linear_dynamics(part, state)
    design = StateEncoder.fit(state, part.state).design(part.state)

    def view(names: list[str], without: tuple[str, ...] = ()) -> ViewColumns:
        return choose_view(log, part, state, design, [name for name in names if name not in without])

    outcome_names, trace_names = view_names(log)
    unread = {NEXT + column.name for column in described.columns} - _most_telling(
        part, state, design, room_for(len(log))
    )
    outcome_names = [name for name in outcome_names if name not in unread]
    copies = tuple(name for name in outcome_names if name.startswith(NEXT) and _gives_record_away(log, name))
    outcome, trace = view(outcome_names, copies), view(trace_names)
    following = [name for name in outcome.continuous if name.startswith(NEXT)]
    stale = tuple(name for name in following if carried_forward(part, name)[1] > STALE_SHARE)
    if 0 < len(stale) < len(following):
        outcome = view(outcome_names, copies + stale)
    targets = np.vstack([outcome.features(part), trace.features(part)])
    terms = choose_terms(state, design, targets, one_hot(recorded(part), log.n_actions))
    return LogFeatures(
        replace(state, terms=terms),
        outcome,
        trace,
        record_copies=tuple(name.removeprefix(NEXT) for name in copies),
        stale=tuple(name for name in stale if name not in outcome.continuous),
        unscreened=described if set_aside(described, state) else None,
        record_is_exact=record_is_exact,
    )


def _keeping_linear_dynamics(log: FollowedLog, state: StateFeatures) -> StateFeatures:
    """EM models the next state too, so a column is not ranked if that doubles its next value's residual."""
    ranked = [column for column in state.columns if column.scale.knots]
    plain = {own.name: replace(own, scale=replace(own.scale, knots=(), scores=())) for own in ranked}

    def unexplained(columns: dict[str, ColumnLevels]) -> Floats:
        features = replace(state, continuous=tuple(columns.get(own.name, own) for own in state.continuous))
        following = numbers_of([columns.get(own.name, own) for own in ranked], log.next_state)
        left = residuals(StateEncoder.fit(features, log.state).design(log.state), following)
        return np.asarray(
            (left**2).mean(axis=1) / [centre_and_scale(own)[1] ** 2 for own in following] + DETERMINED
        )

    if not ranked:
        return state
    is_worse = unexplained({}) > 2 * unexplained(plain)
    plain = {name: own for (name, own), worse in zip(plain.items(), is_worse, strict=True) if worse}
    return replace(state, continuous=tuple(plain.get(own.name, own) for own in state.continuous))


def _most_telling(log: FollowedLog, state: StateFeatures, design: Floats, count: int) -> set[str]:
    """The next values of up to ``count`` of the state's columns: those that show the action best."""
    columns = state.columns
    if len(columns) > count:
        candidates = Candidates.of(log, columns)
        ranked = np.argsort(-responses(candidates, residuals(design, record_targets(log))), kind="stable")
        columns = [columns[i] for i in dict.fromkeys(candidates.column[ranked])]
    return {NEXT + column.name for column in columns[:count]}


def _gives_record_away(log: FollowedLog, name: str) -> bool:
    """Whether a next-state column is the record again: a previous dose, or a running count of doses."""
    live = np.flatnonzero(~log.terminal)[:SELECTION_ROWS]
    series, treated = view_values(log, name).iloc[live], log.action[live] > 0
    if min(treated.sum(), (~treated).sum()) < LEAST_ROWS_TO_SEPARATE:
        return False
    if series.dtype == "category":
        codes = series.cat.codes.to_numpy()
        return not np.intersect1d(codes[treated], codes[~treated]).size
    values = series.to_numpy()
    before = log.state[name.removeprefix(NEXT)].to_numpy()[live]
    for candidate in (values, values - before):
        yes, no = candidate[treated], candidate[~treated]
        # Only with a point mass: a strong but noisy response to an exact record is a genuine view.
        if (yes.min() > no.max() or no.min() > yes.max()) and (no == np.median(no)).mean() > POINT_MASS:
            return True
    return False


@dataclass(frozen=True)
class ModelStructure(LogFeatures):
    n_types: int = 1
    varying: tuple[int, ...] | None = None
    """The design's features whose slopes differ by class; None for all."""
    tails: tuple[float | None, ...] = (None, None)
    """Per view, Student's degrees of freedom, or None for normal noise."""
    class_variance: bool = False
    state_errors: bool = False

    @classmethod
    def simplest(cls, features: LogFeatures) -> "ModelStructure":
        """One type, normal noise of one variance, and one error matrix."""
        return cls(**{field.name: getattr(features, field.name) for field in fields(LogFeatures)})

    @property
    def n_targets(self) -> int:
        return sum(len(view.continuous) + max(len(view.cells) - 1, 0) for view in self.views)

    def n_parameters(self, n_actions: int) -> int:
        size, types = self.state.size, self.n_types
        slopes = size + (types * n_actions - 1) * (size if self.varying is None else len(self.varying))
        return self.n_targets * slopes + types * (n_actions - 1) * size + (types - 1) * self.state.n_linear

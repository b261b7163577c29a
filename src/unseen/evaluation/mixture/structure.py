"""The discrete choices that define the mixture. They hold no fitted number, so they may pass to every fold."""

from dataclasses import dataclass, field, fields, replace

import numpy as np

from unseen.evaluation.followed import FollowedLog
from unseen.evaluation.learners.encoding import StateEncoder, StateFeatures
from unseen.evaluation.learners.narrowing import SetAside, narrow
from unseen.evaluation.learners.terms import choose_terms
from unseen.evaluation.logs import check_log, recorded, subsample
from unseen.evaluation.mixture.view_selection import choose_view
from unseen.evaluation.mixture.views import NEXT, ViewColumns, carried_forward, view_names, view_values
from unseen.evaluation.numerics import one_hot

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
    set_aside: SetAside | None = field(default=None, kw_only=True)
    """What the models do not read of a state that is wide for its rows."""
    record_is_exact: bool = field(default=False, kw_only=True)
    """If so, a mixture is over the types alone."""

    @property
    def views(self) -> tuple[ViewColumns, ViewColumns]:
        return self.outcome, self.trace


def choose_features(log: FollowedLog) -> LogFeatures:
    check_log(log)
    state, unread, set_aside = narrow(log, StateFeatures.describe(log))
    part = subsample(log, SELECTION_ROWS)[0]
    design = StateEncoder.fit(state, part.state).design(part.state)

    def view(names: list[str], without: tuple[str, ...] = ()) -> ViewColumns:
        return choose_view(log, part, state, design, [name for name in names if name not in without])

    outcome_names, trace_names = view_names(log)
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
        set_aside=set_aside,
    )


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

"""Choose the form of the hidden-class model: which columns and which non-linear terms it has.

The form is chosen once, on all rows. Every number in the model is then fitted on training folds.
"""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from unseen.arrays import Flags, Floats
from unseen.errors import InputError
from unseen.evaluation.encoding import Column, Encoder, StateForm, Term, cell_keys, commonest_first
from unseen.evaluation.regression import cross_product, one_hot, regress, solve_linear
from unseen.evaluation.views import END, NEXT, ViewForm, carried_forward, recorded, view_names, view_values
from unseen.transitions import Transitions

SELECTION_ROWS = 50_000
DETERMINED = 1e-6
"""A column is determined by others when they leave less than this share of its variance."""


@dataclass(frozen=True)
class Form:
    state: StateForm
    outcome: ViewForm
    trace: ViewForm
    record_copies: tuple[str, ...] = ()
    """Next-state columns that give the record away, and so are kept out of the outcome."""
    stale: tuple[str, ...] = ()
    """Next-state columns that are often carried forward, kept out of the outcome while fresh ones remain."""
    n_types: int = 1
    varying: tuple[int, ...] | None = None
    """The design's features whose slopes differ by class; None for all."""
    tails: tuple[float | None, ...] = (None, None)
    """Per view, Student's degrees of freedom, or None for normal noise."""
    class_variance: bool = False
    state_errors: bool = False

    @property
    def views(self) -> tuple[ViewForm, ViewForm]:
        return self.outcome, self.trace

    @property
    def n_targets(self) -> int:
        return sum(len(view.continuous) + max(len(view.cells) - 1, 0) for view in self.views)

    def n_parameters(self, n_actions: int) -> int:
        size, types = self.state.size, self.n_types
        slopes = size + (types * n_actions - 1) * (size if self.varying is None else len(self.varying))
        return self.n_targets * slopes + types * (n_actions - 1) * size + (types - 1) * self.state.n_linear

    def work(self, n_actions: int) -> int:
        """What one row adds to the time of an EM step, in arbitrary units."""
        categories = sum(len(view.cells) for view in self.views)
        width = 5 if self.state.cells else self.state.size + self.n_targets + 10 * categories
        return self.n_types * n_actions * width


def check_log(log: Transitions) -> None:
    """Refuse a log that no estimator can use."""
    if not log.action_labels:
        raise InputError("Policy evaluation needs one column of discrete actions. Cut the dose into levels.")
    if not all(isinstance(name, str) for name in (*log.state, *log.proxies)):
        raise InputError("Column names must be text. Convert them with frame.rename(columns=str).")
    if log.reward is None:
        raise InputError("Policy evaluation needs a reward. Name its column in Transitions.from_frame.")
    counts = np.bincount(log.action, minlength=log.n_actions)
    if log.n_actions < 2 or not counts.all():
        absent = [label for label, count in zip(log.action_labels, counts, strict=True) if not count]
        problem = f"Action {absent[0]!r}" if absent else f"An action other than {log.action_labels[0]!r}"
        raise InputError(
            f"{problem} is never recorded, so the log says nothing about it. Check the action column, "
            "or merge the action with a neighbouring level."
        )


def subsample(
    log: Transitions, n_rows: int, seed: int = 0, least_subjects: int = 0
) -> tuple[Transitions, Flags]:
    """Random whole subjects with about ``n_rows`` transitions, and which they are. All, if not many more.

    More are taken if needed for ``least_subjects`` of them to have a transition.
    """
    order = np.random.default_rng(seed).permutation(log.n_subjects)
    sizes = np.bincount(log.subject, minlength=log.n_subjects)[order]
    n_rows = max(n_rows, int(sizes[sizes > 0][:least_subjects].sum()))
    if len(log) <= 1.5 * n_rows:
        return log, np.ones(log.n_subjects, dtype=bool)
    keep = np.zeros(log.n_subjects, dtype=bool)
    keep[order[np.cumsum(sizes) - sizes < n_rows]] = True
    return log.select_subjects(keep), keep


def choose_form(log: Transitions) -> Form:
    check_log(log)
    state = StateForm.describe(log)
    names = view_names(log)
    copies = tuple(name for name in names[0] if name.startswith(NEXT) and _gives_record_away(log, name))
    part = subsample(log, SELECTION_ROWS)[0]
    design = Encoder.fit(state, part.state).design(part.state)
    views = [_choose_view(log, part, state, design, [n for n in group if n not in copies]) for group in names]
    following = [name for name in views[0].continuous if name.startswith(NEXT)]
    stale = tuple(name for name in following if carried_forward(part, name)[1] > 0.2)
    if 0 < len(stale) < len(following):
        views[0] = _choose_view(log, part, state, design, [n for n in names[0] if n not in copies + stale])
    stale = tuple(name for name in stale if name not in views[0].continuous)
    targets = np.vstack([view.features(part) for view in views])
    state = replace(state, terms=choose_terms(state, design, targets, one_hot(recorded(part), log.n_actions)))
    return Form(state, views[0], views[1], tuple(name.removeprefix(NEXT) for name in copies), stale)


def _gives_record_away(log: Transitions, name: str) -> bool:
    """Whether a next-state column is the record again: a previous dose, or a running count of doses."""
    live = np.flatnonzero(~log.terminal)[:SELECTION_ROWS]
    series, treated = view_values(log, name).iloc[live], log.action[live] > 0
    if min(treated.sum(), (~treated).sum()) < 20:
        return False
    if series.dtype == "category":
        codes = series.cat.codes.to_numpy()
        return not np.intersect1d(codes[treated], codes[~treated]).size
    values = series.to_numpy()
    before = log.state[name.removeprefix(NEXT)].to_numpy()[live]
    for candidate in (values, values - before):
        yes, no = candidate[treated], candidate[~treated]
        # Only with a point mass: a strong but noisy response to an exact record is a genuine view.
        if (yes.min() > no.max() or no.min() > yes.max()) and (no == np.median(no)).mean() > 0.05:
            return True
    return False


def residuals(design: Floats, targets: Floats) -> Floats:
    """What the design leaves of each target; zero where the target is missing."""
    result = np.zeros_like(targets)
    groups: dict[bytes, list[int]] = {}
    for i, row in enumerate(targets):
        groups.setdefault(np.packbits(np.isnan(row)).tobytes(), []).append(i)
    for members in groups.values():
        present = ~np.isnan(targets[members[0]])
        values = np.where(present, targets[members], 0.0)
        result[members] = (values - regress(design, values, present[None] * 1.0)[0] @ design) * present
    return result


def _choose_view(
    log: Transitions, part: Transitions, state: StateForm, design: Floats, names: list[str]
) -> ViewForm:
    continuous, discrete = [], []
    for name in names:
        values = view_values(log, name)
        column = Column.describe(name, values if name == END else values.dropna())
        if name == END and column is not None and column.levels is None:
            column = Column(name, (None,), True)  # many terminal rewards: only whether it ended
        if column is not None and column.levels is None:
            continuous.append(name)
        elif column is not None:
            levels = column.levels or ()
            discrete.append(replace(column, levels=levels if None in levels else (*levels, None)))
    view = _joint_category(log, part, state, design, discrete)
    scores = [c.name for c in discrete if c not in view.discrete and _is_score(log, c) and not state.cells]
    return replace(view, continuous=_independent_columns(part, design, continuous + scores))


def _is_score(log: Transitions, column: Column) -> bool:
    """A number with several levels. If the joint category has no room for it, it counts as continuous."""
    numeric = view_values(log, column.name).dtype != "category"
    return numeric and column.name != END and len(column.levels or ()) > 3


def _independent_columns(log: Transitions, design: Floats, names: list[str]) -> tuple[str, ...]:
    """The columns that are often present together, and that neither the state nor the others determine."""
    targets = ViewForm(tuple(names)).features(log)
    present = ~np.isnan(targets)
    left = residuals(design, targets)
    complete, kept = np.ones(len(log), dtype=bool), []
    least = max(0.4 * present.sum(axis=1).max(initial=0), 2 * len(design))
    for i in np.argsort(-present.sum(axis=1), kind="stable"):
        if (complete & present[i]).sum() >= least and (left[i] ** 2).mean() > DETERMINED * present[i].mean():
            complete &= present[i]
            kept.append(i)
    left = residuals(design, np.where(complete, targets[kept], np.nan))
    scatter: Floats = left @ left.T
    totals, chosen = np.diag(scatter).copy(), []
    for position, i in enumerate(kept):
        if scatter[position, position] > DETERMINED * max(totals[position], 1e-12):
            chosen.append(i)
            scatter = _sweep(scatter, position)
    return tuple(names[i] for i in sorted(chosen))


def _sweep(scatter: Floats, i: int) -> Floats:
    """The scatter that is left once variable ``i`` is regressed out."""
    column = scatter[..., i]
    return np.asarray(
        scatter - column[..., :, None] * column[..., None, :] / (column[..., i, None, None] + 1e-9)
    )


def _joint_category(
    log: Transitions, part: Transitions, state: StateForm, design: Floats, columns: list[Column]
) -> ViewForm:
    """How the step ended, then the discrete columns most tied to the record, while the cells stay few."""
    most = 2 * len(state.cells) + 8 if state.cells else max(3, min(16, 120 // len(design)))
    record = residuals(design, one_hot(recorded(part), part.n_actions)[1:]) if columns else design[:0]
    ranked = []
    for column in columns:
        indicators = one_hot(column.codes(view_values(part, column.name)), len(column.levels or ()))
        left = residuals(design, np.where(part.terminal, np.nan, indicators[:50]))
        spread = (left**2).sum(axis=1)
        tie = ((left @ record.T) ** 2 / np.outer(spread + 1e-6, record.var(axis=1) + 1e-12)).max()
        if column.name == END or state.cells or (spread.max() > 1e-3 and (len(columns) <= 3 or tie > 12)):
            ranked.append((np.inf if column.name == END else tie, column))
    chosen: list[Column] = []
    cells: list[int] = []
    for _, column in sorted(ranked, key=lambda pair: -pair[0]):
        trial = [*chosen, column]
        keys = cell_keys(trial, [view_values(log, c.name) for c in trial])
        ends = np.unique(keys[log.terminal]).tolist() if trial[0].name == END else []
        found, counts = commonest_first(keys[~np.isin(keys, ends)])
        only_ends = all(c.name == END for c in chosen)
        if len(found) <= most or (only_ends and (state.cells or not _is_score(log, column))):
            common = found[: min(most, (counts >= (1 if state.cells else 5)).sum() + 1)].tolist()
            chosen, cells = (
                trial,
                [*common[:-1], *ends, *common[-1:]] if len(common) > 1 else [*common, *ends],
            )
    return ViewForm((), tuple(chosen), tuple(cells)) if len(cells) > 1 else ViewForm()


def choose_terms(
    state: StateForm, design: Floats, targets: Floats, record: Floats, types: Floats | None = None
) -> tuple[Term, ...]:
    """Forward selection of the terms that clearly help to predict a view within classes.

    ``record`` flags each row's action: the recorded one at first, and later its likeliest hidden one.
    ``types`` flags its likeliest type.
    """
    size, n_rows = design.shape
    if state.cells or size == 1 or n_rows < 20 * size:
        return ()
    left = residuals(design, np.vstack([targets, record[1:]]))
    left /= left.std(axis=1, keepdims=True) + 1e-12
    filled = np.nan_to_num(targets[-3:]) if len(targets) else record
    relevance = np.abs(regress(design, filled, design[:1])[0]).sum(axis=0)[1:] * design[1:].std(axis=1)
    ranked = (1 + np.argsort(-relevance, kind="stable")).tolist()
    columns, leading = sorted([i for i in ranked if i <= len(state.continuous)][:40]), sorted(ranked[:16])
    candidates = [Term("product", i, i) for i in columns] + [Term("cube", i, 0) for i in columns]
    candidates += [Term("kink", i, knot) for i in columns for knot in (-1, 0, 1)]
    candidates += [Term("bump", i, knot) for i in columns for knot in (-2, -1, 0, 1, 2)]
    candidates += [Term("product", i, j) for i, j in combinations(leading, 2)]
    if not candidates:
        return ()
    stacked = np.vstack([design, [term(design) for term in candidates], left])
    types = design[:1] if types is None else types
    classes = (types[:, None] * record).reshape(-1, n_rows)
    grams = np.stack([cross_product(stacked, flags, stacked) for flags in classes])
    by_type = grams.reshape(len(types), len(record), *grams.shape[1:]).sum(axis=1)
    scatter = solve_linear(np.concatenate([grams, by_type]), size, ridge=1e-5)[1]
    count, n_views = len(candidates), len(targets)
    degrees = np.maximum(np.append(classes.sum(axis=1), types.sum(axis=1)) - size, 0)[:, None, None]
    threshold = np.log(n_rows) + 2 * np.log(count * len(left)) + 2 * len(classes)
    chosen: list[Term] = []
    while len(chosen) < min(24, n_rows // 100):
        spread = np.maximum(np.einsum("gii->gi", scatter), 0) + 1e-6 * n_rows
        gain = degrees * scatter[:, :count, count:] ** 2 / (spread[:, :count, None] * spread[:, None, count:])
        # The views are judged within classes, and the action itself within types.
        of_views, of_action = gain[: len(classes), :, :n_views], gain[len(classes) :, :, n_views:]
        score = np.hstack([of_views.sum(axis=0), of_action.sum(axis=0)]).max(axis=1)
        if score.max() < threshold:
            break
        chosen.append(candidates[int(score.argmax())])
        scatter = _sweep(scatter, int(score.argmax()))
    return tuple(chosen)


def choose_varying(design: Floats, targets: Floats, weights: Floats) -> tuple[int, ...]:
    """The features whose slopes clearly differ between the classes, by a score test for each."""
    present = ~np.isnan(targets)
    left = residuals(design, targets)
    means = (weights @ left.T) / (weights @ present.T + 1e-9)
    statistic = np.zeros((len(design), len(targets)))
    for w, mean in zip(weights, means, strict=True):
        centred = design - (design @ w / (w.sum() + 1e-9))[:, None]
        deviation = (left - mean[:, None]) * present
        variance = cross_product(centred**2, w**2, deviation**2)
        statistic += cross_product(centred, w, deviation) ** 2 / (variance + 1e-9)
    single = statistic.max(axis=1, initial=0) > 2 * np.log(statistic.size + 1) + 2 * len(weights) + 4
    spread_out = statistic.sum(axis=1) > 2 * (len(weights) - 1) * len(targets) + 12
    return (0, *(int(i) for i in np.flatnonzero(single | spread_out) if i))

"""How many rows and steps EM is given. The limits depend on sizes alone, never on a clock."""

from unseen.evaluation.mixture.sample import EMSample
from unseen.evaluation.mixture.structure import ModelStructure
from unseen.evaluation.settings import ModelSettings

PILOT_ROWS = 150_000
"""A larger log's pilot fit uses a random set of its subjects, with about this many transitions."""
SEARCH_ROWS = 20_000
"""Each number of types that `auto` tries costs a fit, so the search uses only this many rows."""
SUBJECTS_PER_TYPE = 100
"""However long the trajectories, a subsample has this many subjects for each type that it may hold."""
LEAST_EM_ROWS = 20_000
"""Below this EM's own error would decide the intervals, however large the model."""
STEP_WORK = 25_000_000
"""For one step of EM: about 150,000 rows of 40 columns, with one type."""
TRIAL_WORK, LEAST_TRIAL_STEPS = 200_000_000, 15
"""For a whole run that is only compared with others. Their order settles in the first steps."""
TABLE_WORK, CATEGORY_WORK = 5, 10
"""Against one linear feature: the work of a row of a tabular state, and of one cell of a logistic view."""


def em_rows(structure: ModelStructure, n_actions: int, settings: ModelSettings) -> int:
    """About how many transitions EM is fitted on, at most."""
    if settings.max_rows != "auto":
        return settings.max_rows
    return max(LEAST_EM_ROWS, STEP_WORK // _row_work(structure, n_actions))


def trial_steps(structure: ModelStructure, sample: EMSample, settings: ModelSettings) -> int:
    """The most EM steps for a start or a model that is only being compared with others."""
    steps = TRIAL_WORK // (len(sample.record) * _row_work(structure, sample.n_actions))
    return min(settings.max_iterations, max(LEAST_TRIAL_STEPS, steps))


def _row_work(structure: ModelStructure, n_actions: int) -> int:
    """What one row adds to the time of an EM step, in arbitrary units."""
    categories, state = sum(len(view.cells) for view in structure.views), structure.state
    width = TABLE_WORK if state.cells else state.size + structure.n_targets + CATEGORY_WORK * categories
    return structure.n_types * n_actions * width

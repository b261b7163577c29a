"""How many rows and steps EM is given. The limits depend on sizes alone, never on a clock."""

from unseen.evaluation.form import Form
from unseen.evaluation.sample import Sample
from unseen.evaluation.settings import ModelSettings

SURVEY_ROWS = 150_000
"""A larger log is surveyed on a random set of its subjects, with about this many transitions."""
SEARCH_ROWS = 20_000
"""Each number of types that `auto` tries costs a fit, so a large log lends only this many rows to it."""
SUBJECTS_PER_TYPE = 100
"""However long the trajectories, a subsample has this many subjects for each type that it may hold."""
LEAST_EM_ROWS = 20_000
STEP_WORK = 25_000_000
TRIAL_WORK = 200_000_000
LEAST_TRIAL_STEPS = 15


def em_rows(form: Form, n_actions: int, settings: ModelSettings) -> int:
    """About how many transitions EM is fitted on, at most."""
    if settings.max_rows != "auto":
        return settings.max_rows
    return max(LEAST_EM_ROWS, STEP_WORK // form.work(n_actions))


def trial_steps(form: Form, sample: Sample, settings: ModelSettings) -> int:
    """The most EM steps for a start or a model that is only being compared with others."""
    steps = TRIAL_WORK // (len(sample.record) * form.work(sample.n_actions))
    return min(settings.max_iterations, max(LEAST_TRIAL_STEPS, steps))

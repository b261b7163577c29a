"""How treatment runs within an episode: whether it is given once, and which column holds its past."""

from collections.abc import Sequence

import pandas as pd

from unseen.sources.table.column import Cells
from unseen.sources.table.foresight import LEAST_EPISODES

NEVER_CHANGES, ONLY_STARTS = "never changes within an episode", "changes at most once, and only one way"


def course_of(actions: Cells, episodes: Cells) -> str | None:
    """`NEVER_CHANGES`, `ONLY_STARTS` or None. The rows are in order of time."""
    pairs = pd.DataFrame({"before": actions.groupby(episodes).shift(), "now": actions}).dropna()
    if episodes[pairs.index].nunique() < LEAST_EPISODES:
        return None
    changes = pairs[pairs["before"] != pairs["now"]]
    if changes.empty:
        return NEVER_CHANGES
    return ONLY_STARTS if changes["before"].nunique() == 1 else None


def holds_previous_action(cells: Cells, actions: Cells, episodes: Cells) -> bool:
    """Whether, after an episode's first row, the column is the previous action under some other names."""
    pairs = pd.DataFrame({"before": actions.groupby(episodes).shift(), "column": cells}).dropna()
    return 1 < len(pairs.drop_duplicates()) == pairs["before"].nunique() == pairs["column"].nunique()


def forgotten_course(
    state: pd.DataFrame, actions: Cells, episodes: Cells, derived: Sequence[str]
) -> str | None:
    """A warning, if treatment is given once and nothing in the state says that it has been."""
    if derived or not (course := course_of(actions, episodes)):
        return None
    if any(holds_previous_action(cells, actions, episodes) for _, cells in state.items()):
        return None
    return (
        f"The action {course}, and the state does not hold the previous one, so every step would be taken "
        "for a fresh choice. Set `previous_action: true` in `columns`."
    )

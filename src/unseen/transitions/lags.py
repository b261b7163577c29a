"""Earlier values of state columns, as further state columns."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from unseen.arrays import Flags
from unseen.expression import lag_names


def with_lags(
    columns: Iterable[tuple[str, Any, Any]], lags: Mapping[str, int], first: Flags, gap: Flags
) -> Iterator[tuple[str, Any, Any]]:
    """The columns that `pair_states` takes, each followed by its lags.

    A lag is missing where it would reach before the episode's start, or across a gap.
    """
    is_unknown = first | np.roll(gap, 1)
    for name, values, following in columns:
        yield name, values, following
        for lag in lag_names({name: lags.get(name, 0)}):
            earlier = values[np.arange(len(first)) - 1]
            earlier[is_unknown] = np.nan
            yield lag, earlier, values
            values = earlier

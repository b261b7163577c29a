"""A code for a missing value never passes for a measurement, and a measurement is not taken for a code."""

import numpy as np
import pandas as pd
import pytest

from unseen import InputError

PRESSURES = np.linspace(60, 220, 60).round()


def with_values(table, values, *cells):
    """The first cell is in row 8 of the file."""
    column = pd.Series(values, dtype=object)
    column[6 : 6 + len(cells)] = cells
    return table.assign(sbp=column)


@pytest.mark.parametrize(
    ("values", "cells"),
    [
        *((PRESSURES, [code]) for code in (-99, -999, -9999, 999, 9999, 99999, 999.9, -1, -9, -88, 888)),
        (np.linspace(-40, 40, 60).round(), [-99]),
        (np.linspace(20, 600, 60).round(), [999]),
        (np.arange(60) % 11, [99]),
        (np.arange(60) % 11, [-9]),
        (np.linspace(20, 1500, 60).round(), [999] * 6),
        (PRESSURES, [999, 9999]),
        (PRESSURES, [-999, -99]),
    ],
)
@pytest.mark.parametrize("form", ["to_csv", "to_excel"])
def test_a_code_is_refused_until_it_is_listed(values, cells, form, visits, read):
    write = getattr(with_values(visits, values, *cells), form)
    with pytest.raises(InputError, match=r"'sbp' holds .* in row 8.*it looks like a code"):
        read(write)
    missing = read(write, {"missing": cells}).log.state["sbp"]
    assert missing.isna().any() and set(missing.dropna()) <= set(values)
    for settings in ({"missing": []}, {"real": cells}):
        assert cells[0] in set(read(write, settings).log.state["sbp"])


@pytest.mark.parametrize("listed", ["not done", "-99"])
def test_listing_one_spelling_does_not_make_another_real(listed, visits, read):
    table = with_values(visits, PRESSURES, -999, listed)
    with pytest.raises(InputError, match="'-999' in row 8: it looks like a code"):
        read(table, {"missing": [listed]})
    assert read(table, {"missing": [listed], "real": [-999]}).log.state["sbp"].min() == -999


@pytest.mark.parametrize("column", ["score", "treated"])
def test_rewards_and_actions_may_hold_codes_too(column, visits, read):
    visits.loc[6, column] = 99
    with pytest.raises(InputError, match=f"'{column}' holds '99.*' in row 8: it looks like a code"):
        read(visits)


@pytest.mark.parametrize(
    ("values", "cells"),
    [
        (PRESSURES, [99] * 20),
        (np.linspace(18, 90, 60), [99]),
        (np.linspace(20, 1500, 60), [999]),
        (np.linspace(-300, 300, 60), [-99]),
        (np.arange(60) % 2, [-1]),
        (np.arange(60) % 11 - 5, [-9]),
        (np.arange(60) % 12 - 9, []),
        (np.arange(60) % 4 - 1, []),
    ],
)
def test_a_value_among_its_like_is_real(values, cells, visits, read):
    state = read(with_values(visits, values, *cells)).log.state["sbp"]
    assert not state.hasnans and set(cells[:1]) <= set(state)


def test_a_listed_action_is_no_code_and_a_listed_code_is_no_level(visits, read):
    visits.loc[6, "treated"] = 99
    assert read(visits, actions=[0, 1, 99]).log.action_labels == (0, 1, 99)
    table = visits.assign(site=np.where(visits["visit"] == 2, -999, visits["id"] % 2))
    log = read(table.to_parquet, {"missing": [-999, 99], "categorical": "site"}).log
    assert log.state["site"].cat.categories.tolist() == ["0", "1"] and log.state["site"].hasnans

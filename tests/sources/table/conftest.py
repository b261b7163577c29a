"""A small clean table, and a way to read any file made from it."""

import numpy as np
import pandas as pd
import pytest

from unseen.sources.table.read import read_log
from unseen.sources.table.settings import ColumnSettings, TableSettings
from unseen.worlds.clinic import simulate_visits

ROLES = {"subject": "id", "time": "visit", "action": "treated", "reward": "score"}
STATE = ["sbp", "cost", "site"]


@pytest.fixture
def visits():
    table = simulate_visits(12, 5).astype({"sbp": float})
    table["cost"] = table.pop("age") * 31.25
    table["site"] = np.where(table["id"] % 2, "Zürich", "Évora, Sé")
    table["score"] = (table["score"] - 5).round(1)
    table.loc[[3, 17], "sbp"] = table.loc[21, "score"] = np.nan
    return table


@pytest.fixture
def read(tmp_path):
    """Reads a frame (saved as CSV), text, bytes, or a function that writes the file."""

    def read_content(content, table=None, **roles):
        path = tmp_path / "my visits.dat"
        if isinstance(content, pd.DataFrame):
            content = content.to_csv(index=False)
        if callable(content):
            with path.open("wb") as file:
                content(file)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_log(
            path, ColumnSettings(**ROLES | {"state": STATE} | roles), TableSettings(**table or {})
        )

    return read_content


@pytest.fixture(scope="session")
def assert_same():
    """Two logs give the same numbers if all that an estimator reads is equal."""

    def check(found, expected):
        for name in ("subject", "episode", "action", "reward", "terminal", "validated_action", "unbroken"):
            np.testing.assert_array_equal(getattr(found, name), getattr(expected, name), err_msg=name)
        for name in ("state", "next_state", "initial_state"):
            pd.testing.assert_frame_equal(getattr(found, name), getattr(expected, name), check_exact=True)
        assert found.left_out == expected.left_out and found.actions_ordered == expected.actions_ordered

    return check

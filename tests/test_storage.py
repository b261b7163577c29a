"""Files come back as they went in, appear whole or not at all, and say when they are not ours."""

import csv
from dataclasses import dataclass, fields
from datetime import date, time
from decimal import Decimal
from fractions import Fraction
from uuid import UUID

import numpy as np
import pandas as pd
import pytest

from unseen import InputError, Transitions, evaluate, storage
from unseen.evaluation.results import Evaluation
from unseen.worlds.clinic import simulate_visits


@dataclass
class Other:
    values: np.ndarray


@pytest.mark.parametrize("ids", [[3, 4], ["007", "7"], [2**62, 2**62 + 1]])
def test_a_log_survives_the_disk(ids, tmp_path):
    frame = pd.DataFrame({"id": np.repeat(ids, 3), "t": [0, 1, 2] * 2, "r": 1.5, "end": [0, 0, 1, 0, 0, 0]})
    frame = frame.assign(s=[1, np.nan, 3, 4, 5, 6], ward=["a", "b", None] * 2, a=["no", "yes"] * 3)
    log = Transitions.from_frame(frame, "id", "t", ["s", "ward"], "a", "r", terminal="end")
    storage.write_transitions(log, tmp_path / "log")
    again = storage.read_transitions(tmp_path / "log")
    for field in fields(log):
        before, after = getattr(log, field.name), getattr(again, field.name)
        assert type(before) is type(after)
        assert before.equals(after) if hasattr(before, "equals") else np.array_equal(before, after), (
            field.name
        )


@pytest.mark.parametrize("actions", [[0, 1], ["no", "yes"]])
def test_an_outcome_the_previous_action_and_periods_survive_the_disk(actions, tmp_path):
    frame = pd.DataFrame({"s": [1.0, 2], "a": actions, "end": [25, 30], "y": [1.5, np.nan]})
    roles = {"outcome": "y", "previous_action": True, "propensity": 0.5, "period": 10, "follow_up_end": "end"}
    log = Transitions.from_frame(frame, None, None, ["s"], "a", **roles)
    storage.write_transitions(log, tmp_path / "log")
    again = storage.read_transitions(tmp_path / "log")
    assert (again.horizon, again.notes) == (3, log.notes) and again.incomplete.equals(log.incomplete)
    np.testing.assert_equal([again.outcome, again.propensity], [log.outcome, log.propensity])
    pd.testing.assert_frame_equal(again.state, log.state)


@pytest.mark.parametrize(
    "pair",
    [
        [UUID(int=1), UUID(int=2)],
        [Decimal("0.1"), Decimal("2.50")],
        [Fraction(1, 3), Fraction(1, 2)],
        [b"\x01", b"\xff"],
        [date(2024, 1, 1), date(2024, 1, 2)],
        [time(8), time(20, 30)],
        list(pd.date_range("2024-01-01", periods=2, tz="UTC")),
        list(pd.to_timedelta([1, 2], "h")),
        list(pd.period_range("2024-01", periods=2, freq="M")),
        list(pd.interval_range(0, 2)),
        [pd.Interval(-np.inf, 1.5, "left"), pd.Interval(1.5, np.inf, "left")],
    ],
    ids=lambda pair: type(pair[0]).__name__,
)
def test_ids_levels_and_actions_of_any_class_survive_the_disk(pair, tmp_path):
    frame = pd.DataFrame(
        {"id": np.repeat(pair, 3), "t": [0, 1, 2] * 2, "s": pd.Categorical(pair * 3), "r": 1}
    )
    log = Transitions.from_frame(frame.assign(a=pair * 3), "id", "t", ["s"], "a", "r")
    storage.save(log, tmp_path / "log")
    again = storage.load(Transitions, tmp_path / "log")
    assert again.subject_ids.tolist() == list(again.action_labels) == pair
    assert again.state["s"].tolist() == [pair[i] for i in (0, 1, 1, 0)]


@pytest.mark.parametrize("doses", [[Decimal("0.1"), Decimal("2.5")], list(pd.interval_range(0, 2))])
def test_a_result_with_such_ids_levels_and_actions_survives_the_disk(doses, tmp_path):
    table = simulate_visits(40, 4)
    table = table.assign(id=[UUID(int=i) for i in table["id"]], age=pd.cut(table["age"], 2))
    table["dose"] = pd.Categorical.from_codes(table["treated"], doses, ordered=True)
    log = Transitions.from_frame(table, "id", "visit", ["sbp", "age"], "dose", "score")
    result = evaluate(log, {"high": doses[1], "rule": "sbp > 0"}, n_folds=2, n_repeats=1)
    storage.save(result, tmp_path / "result")
    again = storage.load(Evaluation, tmp_path / "result")
    assert again.action_labels == result.action_labels == tuple(map(str, doses))
    assert again.types.posterior.to_dict("list") == result.types.posterior.to_dict("list")
    pd.testing.assert_frame_equal(again.estimates, result.estimates, check_dtype=False)
    assert again.estimates.groupby("estimator")["value"].nunique().max() == 1


def test_what_cannot_be_saved_is_named(tmp_path):
    with pytest.raises(InputError, match="A complex cannot be saved"):
        storage.save([1j], tmp_path / "file")
    assert not list(tmp_path.iterdir())


def test_arrays_keep_their_shape_and_order(tmp_path):
    for values in (np.arange(6.0).reshape(2, 3).T, np.empty((0, 4)), np.array(2.5)):
        storage.save([Other(values)], tmp_path / "file")
        np.testing.assert_array_equal(
            storage.load(list[Other], tmp_path / "file")[0].values, values, strict=True
        )


def test_a_file_cannot_ask_for_another_class(tmp_path):
    storage.save(Other(np.zeros(2)), tmp_path / "file")
    with pytest.raises(InputError, match="holds a Other"):
        storage.read_transitions(tmp_path / "file")


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (path := tmp_path / "file").write_text("old")
    with pytest.raises(RuntimeError), storage.atomic(path) as scratch:
        scratch.write_text("half")
        raise RuntimeError
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("write", "read", "value"),
    [
        (storage.write_json, storage.read_json, {"a": [1, 2]}),
        (storage.write_table, storage.read_table, pd.DataFrame({"a": [1, 2]})),
        (storage.save, lambda path: storage.load(Other, path), Other(np.zeros(50))),
    ],
)
def test_other_versions_and_damage_are_named(write, read, value, tmp_path, monkeypatch):
    write(value, path := tmp_path / "file")
    read(path)
    monkeypatch.setattr(storage, "FORMAT_VERSION", 2)
    with pytest.raises(InputError, match="format version 1"):
        read(path)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(InputError, match="file is damaged"):
        read(path)


def test_csv_text_is_never_a_formula_and_numbers_stay_numbers(tmp_path):
    storage.write_csv(pd.DataFrame({"=name": ["=1+1", " @x", 'a"; b'], "value": -1.5}), tmp_path / "t.csv")
    with (tmp_path / "t.csv").open() as file:
        rows = list(csv.reader(file))
    assert rows == [["'=name", "value"], ["'=1+1", "-1.5"], ["' @x", "-1.5"], ['a"; b', "-1.5"]]

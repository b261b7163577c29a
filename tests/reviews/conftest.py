"""Small studies whose truth is known, with a reviewer who fills in their sheets."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from unseen.cli.__main__ import main
from unseen.cli.check import read_study
from unseen.reviews.folder import Reviews
from unseen.reviews.periods import Periods
from unseen.worlds.clinic import simulate_visits

COLUMNS = {"subject": "id", "time": "day", "state": ["sbp", "age"], "action": "drug", "reward": "score"}
ACTIONS = np.array(["none", "=aspirin"])


class Clinic:
    """Ids with leading zeros, dates whose day could be a month, and an action that looks like a formula."""

    def __init__(self, folder):
        self.folder, self.reviews = folder, folder / "reviews" / "table"
        visits = simulate_visits(120, 4, with_truth=True)
        days = pd.Timestamp("2021-03-01") + pd.to_timedelta(7 * visits["visit"] + visits["id"] % 5, "D")
        self.table = visits.assign(
            id=visits["id"].map("{:05}".format),
            day=days.dt.strftime("%Y-%m-%d"),
            drug=ACTIONS[visits["treated"]],
            true=ACTIONS[visits["dosed"]],
        )
        self.configure()

    def configure(self, **changes):
        self.folder.mkdir(exist_ok=True)
        self.table.drop(columns=["dosed", "true"]).to_csv(self.folder / "visits.csv", index=False)
        policies = [{"name": "always", "action": 1}, {"name": "never", "action": 0}]
        config = {"source": "table", "data": "visits.csv", "columns": COLUMNS, "policies": policies}
        (self.folder / "config.yaml").write_text(yaml.safe_dump(config | changes))

    def review(self, *arguments):
        main(["review", str(self.folder), *map(str, arguments)])

    def filled(self, wave=1):
        sheet = pd.read_excel(self.reviews / f"wave-{wave}" / "sheet.xlsx", dtype=str).fillna("")
        truth = self.table.set_index(["id", "day"])["true"]
        return sheet.assign(
            answer=truth.loc[list(zip(sheet["subject"], sheet["time"], strict=True))].to_numpy()
        )

    def save(self, sheet, name="filled.csv", wave=1, **options) -> Path:
        sheet.to_csv(path := self.reviews / f"wave-{wave}" / name, index=False, **options)
        return path

    def read(self):
        return Reviews.read(self.reviews)

    def study(self):
        return read_study(self.folder)[2]

    def log(self):
        periods = Periods.read(self.folder / "visits.csv", self.study().main.settings)
        return self.read().charts().added_to(periods)


@pytest.fixture
def new_clinic(tmp_path):
    return Clinic(tmp_path / "a study")


@pytest.fixture(scope="session")
def planned(tmp_path_factory):
    (found := Clinic(tmp_path_factory.mktemp("planned") / "a study")).review("--charts", 40)
    return found


@pytest.fixture
def clinic(planned, new_clinic):
    """With a blank first wave of 40 charts."""
    shutil.copytree(planned.reviews, new_clinic.reviews)
    return new_clinic
